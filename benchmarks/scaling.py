"""`lin2002` on more and more workers, beside a bare loop."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from common import print_header, print_row

import svmstudy
from svmstudy.execution.job import Chunk, Job
from svmstudy.execution.local import local_client
from svmstudy.experiment.block import compute_block
from svmstudy.store.chunks import Address
from svmstudy.store.prepare import prepare_store

REPLICATES_A_WORKER = 800


def bare_loop(store: Path) -> float:
    """One worker's blocks, computed and thrown away."""
    scenario = svmstudy.load_scenario("lin2002", replicates=REPLICATES_A_WORKER)
    job = Job(scenario.groups, prepare_store(store, scenario).arrays, {})
    started = time.perf_counter()
    for address in np.ndindex(job.arrays[0].chunk_counts):
        compute_block([job.outcome(Chunk(i, Address(*address))) for i in range(len(job.groups))])
    return time.perf_counter() - started


def rates(folder: Path, workers: int) -> tuple[float, float]:
    """Replicates a second, of a run and of bare loops in the same processes, after start-up."""
    replicates = workers * REPLICATES_A_WORKER
    with local_client(workers) as client:
        svmstudy.run("lin2002", out=folder / "warm", replicates=100 * workers, client=client)
        started = time.perf_counter()
        svmstudy.run("lin2002", out=folder / "timed", replicates=replicates, client=client)
        seconds = time.perf_counter() - started
        bare = client.gather(client.map(bare_loop, [folder / str(i) for i in range(workers)]))
    return replicates / seconds, replicates / np.mean(bare)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    print_header("workers", "replicates a second", "against the first row", "against bare loops")
    first = None
    for workers in parser.parse_args().workers:
        with tempfile.TemporaryDirectory() as temporary:
            ours, bare = rates(Path(temporary), workers)
        first = first or ours
        print_row([workers, f"{ours:.1f}", f"{ours / first:.2f}×", f"{ours / bare:.2f}×"])
