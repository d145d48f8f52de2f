"""Whole studies: against a bare loop of SVC fits, on one worker and two, and the cost of a task."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from common import print_header, print_row, tent_sample
from solvers import GAUSSIAN_GRID, SIGMAS, SPLINE_GRID, svc_paths

import svmstudy
from svmstudy.execution.job import Chunk, Job
from svmstudy.execution.local import local_client
from svmstudy.experiment.block import compute_block
from svmstudy.kernels import KERNELS
from svmstudy.store.chunks import Address
from svmstudy.store.prepare import prepare_store

LONG_STUDY = 3000  # replicates of lin2002, which take two workers over a minute
# A shared machine's speed drifts, so the two sides of each ratio take turns.
SHORT_ROUNDS, LONG_ROUNDS = 8, 3
EMPTY_TASKS = 1000


def wall_seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def svc_replicate(seed: int) -> float:
    """The 820 fits of one replicate, with the kernel matrices given."""
    seconds = 0.0
    for n in (33, 65, 129, 257):
        x, y = tent_sample(n, seed)
        for kernels, grid in ((["spline"], SPLINE_GRID), (SIGMAS, GAUSSIAN_GRID)):
            matrices = [KERNELS.build(kernel)(x, x) for kernel in kernels]
            started = time.perf_counter()
            svc_paths(matrices, y, grid)
            seconds += time.perf_counter() - started
    return seconds


def bare_loop(store: Path, replicates: int) -> float:
    """The study's blocks, computed and thrown away."""
    scenario = svmstudy.load_scenario("lin2002", replicates=replicates)
    job = Job(scenario.groups, prepare_store(store, scenario), {})
    started = time.perf_counter()
    for address in np.ndindex(job.arrays[0].chunk_counts):
        compute_block([job.outcome(Chunk(i, Address(*address))) for i in range(len(job.groups))])
    return time.perf_counter() - started


def bare_loops(folder: Path, count: int) -> float:
    """In workers' processes, so that the allocator is set as it is for tasks."""
    with local_client(count) as client:
        stores = [folder / str(number) for number in range(count)]
        return max(client.gather(client.map(bare_loop, stores, [LONG_STUDY // count] * count)))


def main(folder: Path) -> None:
    def study(name: str, replicates: int, **where: Any) -> float:
        return wall_seconds(
            lambda: svmstudy.run("lin2002", out=folder / name, replicates=replicates, **where)
        )

    times: dict[str, list[float]] = defaultdict(list)
    with local_client(1) as client:
        study("warm", 10, client=client)
        for seed in range(SHORT_ROUNDS):
            times["ours"].append(study(f"short{seed}", 200, client=client) / 200)
            times["svc"].append(svc_replicate(seed))
        started = time.process_time()  # the scheduler and the client are both in this process
        for _ in range(EMPTY_TASKS):
            client.submit(len, b"payload" * 1000, pure=False).result()
        task = (time.process_time() - started) / EMPTY_TASKS
    for turn in range(LONG_ROUNDS):
        times["bare"].append(bare_loops(folder / f"bare{turn}", 1))
        times["one"].append(study(f"one{turn}", LONG_STUDY, workers=1))
        times["two"].append(study(f"two{turn}", LONG_STUDY, workers=2))
        times["both"].append(bare_loops(folder / f"both{turn}", 2))

    print_header("work", "seconds", "against", "seconds", "ratio", "in single rounds")
    for name, key, rival, its_key in [
        ("a replicate of lin2002", "ours", "its SVC fits", "svc"),
        (f"{LONG_STUDY:,} replicates, two workers", "two", "one worker", "one"),
        (f"{LONG_STUDY:,} replicates, one worker", "one", "a bare loop", "bare"),
        ("two bare loops of half as many, at once", "both", "a bare loop", "bare"),
    ]:
        ours, theirs = np.mean(times[key]), np.mean(times[its_key])
        each = np.divide(times[its_key], times[key])
        ratios = [f"{theirs / ours:.3g}×", f"{each.min():.3g} to {each.max():.3g}"]
        print_row([name, f"{ours:.3g}", rival, f"{theirs:.3g}", *ratios])
    print(f"\nA task costs the scheduler and the client together {1e3 * task:.1f} ms of CPU time.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
