"""What the benchmarks share. Importing it limits BLAS to one thread."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (its own BLAS must be loaded to be limited)
from threadpoolctl import threadpool_limits

from svmstudy.numerics import FloatArray

threadpool_limits(1)


def tent_sample(
    n: int, seed: int = 0, *, equidistant: bool = True
) -> tuple[FloatArray, FloatArray]:
    rng = np.random.default_rng(seed)
    x = np.linspace(0, 1, n) if equidistant else rng.random(n)
    return x[:, None], np.where(rng.random(n) < 1 - abs(1 - 2 * x), 1, -1)


def timed(work: Callable[[], Any], budget: float = 0.5) -> tuple[float, Any]:
    """The median CPU seconds of as many calls as fit the budget, and the last result."""
    times: list[float] = []
    while sum(times) < budget:
        started = time.process_time()
        result = work()
        times.append(time.process_time() - started)
    return float(np.median(times)), result


def in_turns(
    *works: Callable[[], Any], budget: float = 1.5, patience: float = np.inf
) -> FloatArray:
    """CPU seconds, with a row for each round and a column for each work. There are at least three
    rounds, unless fewer have taken `patience` seconds."""
    rounds: list[list[float]] = []
    while (len(rounds) < 3 and np.sum(rounds) < patience) or np.sum(rounds[1:]) < budget:
        rounds.append([timed(work, budget=0.02)[0] for work in works])
    return np.array(rounds)


def print_row(cells: Sequence[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(names)
    print_row(["---"] * len(names))
