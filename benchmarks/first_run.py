"""What compiling adds to a first run: the CPU seconds that each worker spends on it.

The workers are bare processes, which start together on an empty cache and take a replicate of
every group, as they do in a run. Waiting takes no CPU, so on an idle machine a run waits for at
least the larger of their shares, and at most the sum.
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

from common import print_header, print_row

from svmstudy import load_scenario
from svmstudy.experiment.block import Outcome, compute_block


def replicate_seconds(name: str, together: Any) -> tuple[float, float]:
    """CPU and wall time."""
    scenario = load_scenario(name)
    together.wait()
    cpu, wall = time.process_time(), time.perf_counter()
    for group in scenario.groups:
        for cell in range(group.cells):
            compute_block([Outcome(group, group.fields, cell, scenario.sizes(group)[0], range(1))])
    return time.process_time() - cpu, time.perf_counter() - wall


def run(name: str, workers: int) -> list[tuple[float, float]]:
    context = get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(workers, context) as pool:
        barrier = manager.Barrier(workers)
        return [*pool.map(replicate_seconds, [name] * workers, [barrier] * workers)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="?", default="esl_orange")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder
        first, later = (run(options.scenario, options.workers) for _ in range(2))
    print_header("worker", "CPU added, s", "wall time added, s")
    for worker, (cold, warm) in enumerate(zip(first, later, strict=True)):
        print_row([worker, *(f"{a - b:.1f}" for a, b in zip(cold, warm, strict=True))])
