"""A simulation of a large cluster: real Dask workers in one process, which only wait.

The scheduler, the driver and the store are real, and share a process as they do under `--cluster`.
"""

import argparse
import asyncio
import logging
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import dask
import numpy as np
import psutil
from common import print_header, print_row
from distributed import Client, LocalCluster, Worker

import svmstudy
from svmstudy.execution import compute, workarounds
from svmstudy.execution.job import Chunk, Job
from svmstudy.execution.plan import Plan, Shard, missing_chunks
from svmstudy.operations.run import Workers, execute
from svmstudy.store.chunks import Files, encoded
from svmstudy.store.prepare import prepare_store

QUIET = {"dashboard_address": workarounds.LOOPBACK_HTTP, "dashboard": False}
AT_ONCE = 25  # workers that start together


def serve(address: str, count: int, block_seconds: float) -> None:
    @cache
    def scores(shape: tuple[int, ...]) -> bytes:
        """Coded once, since all these workers share one core."""
        return encoded(np.random.default_rng(0).random(shape))

    def wait(job: Job, chunks: Sequence[Chunk]) -> Iterator[dict[Chunk, Files]]:
        started = time.perf_counter()
        for done, chunk in enumerate(chunks, 1):  # by the clock, as a real worker has its own GIL
            time.sleep(max(started + done * block_seconds - time.perf_counter(), 0))
            array = job.arrays[chunk.group]
            yield {chunk: {array.key(chunk.address): scores(array.chunk_shape)}}

    compute.compute_chunks = wait
    logging.disable(logging.WARNING)
    sys.setswitchinterval(1)  # or a thousand threads would spend the core on asking for the GIL

    async def workers() -> None:
        options = {"nthreads": 1, "host": "127.0.0.1", "memory_limit": 0, **QUIET}
        started = []
        for first in range(0, count, AT_ONCE):
            batch = range(first, min(first + AT_ONCE, count))
            started += await asyncio.gather(*(Worker(address, **options) for _ in batch))
        await started[0].finished()

    # Each worker would count the open files of them all. Heartbeats go on.
    unwatched = {f"distributed.admin.{name}.interval": "1h" for name in ("system-monitor", "tick")}
    with dask.config.set(workarounds.SETTINGS | unwatched):
        asyncio.run(workers())


def measure(store: Path, workers: int, block_seconds: float, seconds: float) -> list[str]:
    blocks = round(workers * seconds / block_seconds)
    method = {"loss": "hinge", "kernel": "spline", "n_lambda": {"from": 0, "to": -19, "base": 2}}
    study = {"seed": 1, "n": 100, "block": 10, "replicates": 10 * blocks}
    study |= {"distributions": {"d": {"name": "tent"}}, "methods": {"m": method}}
    scenario, arrays = prepare_store(store, svmstudy.load_scenario(study))
    plan = Plan(arrays, missing_chunks(scenario, arrays, Shard()))
    options = {"host": "127.0.0.1", "scheduler_kwargs": QUIET, "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster) as client:
        arguments = cluster.scheduler_address, workers, block_seconds
        hosts = multiprocessing.get_context("spawn").Process(target=serve, args=arguments)
        hosts.start()
        try:
            while len(cluster.scheduler.workers) < workers:
                assert hosts.is_alive()
                time.sleep(0.2)
            started, cpu, seen = time.perf_counter(), time.process_time(), []

            def watch() -> None:
                done = 1 - plan.fits_left() / plan.fits
                seen.append((done, time.perf_counter(), psutil.Process().memory_info().rss))

            execute(scenario.groups, plan, Workers(lambda _: nullcontext(client), watch))
            took, cpu = time.perf_counter() - started, time.process_time() - cpu
        finally:
            hosts.kill()
        tasks = cluster.scheduler.n_tasks
    assert arrays[0].present().all()
    done, times, memory = np.transpose(seen)
    middle = np.ptp(np.interp([0.1, 0.9], done, times))
    busy = [f"{seconds / took:.2f}", f"{0.8 * seconds / middle:.2f}"]
    counts = [f"{workers:,}", f"{block_seconds:g} s", f"{blocks:,}", f"{tasks:,}"]
    return [*counts, *busy, f"{cpu / took:.0%}", f"{memory.max() / 1e6:.0f} MB"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=1000)
    parser.add_argument("--block-seconds", type=float, nargs="+", default=[5, 1])
    parser.add_argument("--seconds", type=float, default=300, help="of work for each worker")
    given = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    busy = ["speed", "from 10% to 90%"]
    print_header("workers", "a block", "blocks", "tasks", *busy, "driver's CPU", "its memory")
    for block_seconds in given.block_seconds:
        with tempfile.TemporaryDirectory() as folder, dask.config.set(workarounds.SETTINGS):
            print_row(measure(Path(folder, "s.zarr"), given.workers, block_seconds, given.seconds))
