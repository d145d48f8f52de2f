"""A Dask cluster of processes on this machine, which listens on loopback only."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster

from . import workarounds


def allotted_cpus() -> int:
    """Those of the batch job, where there is one: a node's own count would oversubscribe it."""
    for name in (
        "SLURM_CPUS_PER_TASK",
        "SLURM_CPUS_ON_NODE",
        "NCPUS",
        "NSLOTS",
        "LSB_DJOB_NUMPROC",
    ):
        if os.environ.get(name, "").isdigit():
            return max(1, min(int(os.environ[name]), CPU_COUNT))
    return int(CPU_COUNT)


@contextmanager
def local_client(workers: int) -> Iterator[Client]:
    with ExitStack() as stack:
        stack.enter_context(workarounds.main_not_rerun())
        stack.enter_context(workarounds.worker_environment())
        stack.enter_context(dask.config.set(workarounds.SETTINGS))
        with workarounds.interrupts_held():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=workarounds.LOOPBACK_HTTP,
                scheduler_kwargs={"dashboard": False},
                memory_limit=workarounds.MEMORY_LIMIT,
                silence_logs=logging.CRITICAL,
            )
            # The fits in hand are not waited for. A chunk is whole or absent, so none is damaged.
            client = stack.enter_context(workarounds.client_of(cluster, timeout=0.3))
        yield client
