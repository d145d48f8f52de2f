"""Every place where we correct Dask or dask-jobqueue, each with its reason."""

import asyncio
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker
from typing import Any

import dask
import distributed.utils
from distributed import Client, Future, KilledWorker, SpecCluster
from distributed.comm.core import CommClosedError
from distributed.core import Status

from .threads import ONE_THREAD, environment_kept

# Settings

LOOPBACK_HTTP = "127.0.0.1:0"  # Dask serves HTTP on every interface unless it is told an address
MEMORY_LIMIT = 0  # under a limit Dask would pause a large fit for good, having nothing to spill
# Dask has glibc hand freed memory back at once, and then every temporary array costs page faults.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
SETTINGS: dict[str, Any] = {
    "distributed.scheduler.allowed-failures": 0,  # the dispatcher does its own retries
    "distributed.scheduler.worker-ttl": None,  # a long LAPACK call holds the GIL
    "distributed.deploy.lost-worker-timeout": "1000d",  # it would close a worker that restarts
    # Dask's self-monitoring takes some per cent of a core, and of each worker's GIL.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.cycle": "10s",
    "distributed.admin.system-monitor.interval": "5s",
}

# Starting workers


@contextmanager
def main_not_rerun() -> Iterator[None]:
    """Each new worker would otherwise run the user's script again, if it has no __main__ guard."""
    main = sys.modules["__main__"]
    before = getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = before


@contextmanager
def interrupts_held() -> Iterator[None]:
    """Workers started meanwhile inherit the mask, so Ctrl-C reaches only the driver."""
    resource_tracker.ensure_running()  # which would otherwise lift the mask as it starts
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def worker_environment() -> Iterator[None]:
    """A nanny sets these in its own process before it starts a worker, and never unsets them."""
    key = "distributed.nanny.pre-spawn-environ"
    settings = dask.config.get(key) | ALLOCATOR
    with environment_kept(settings | ONE_THREAD), dask.config.set({key: settings}):
        os.environ.update(ONE_THREAD)  # since Dask lets the user's own value override a setting
        yield


def workers_from_fork_server() -> dask.config.set:
    """Of one that runs already. Dask would import pandas here, to see if a new one should."""
    distributed.utils._forkserver_preload_set = True
    return dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"})


async def scale_and_wait(cluster: Any, jobs: int) -> None:
    """`scale` alone submits in the background, where a refusal reaches nobody."""
    cluster.scale(jobs=jobs)
    await cluster


# Stopping workers


async def close_workers(cluster: SpecCluster, names: Iterable[str], **options: Any) -> None:
    """Dask would first call the scheduler, and leave the jobs running if that call were dropped."""
    workers = []
    async with cluster._lock:  # which is held while jobs are being submitted
        for name in list(names):
            cluster.worker_spec.pop(name, None)
            workers.append(cluster.workers.pop(name))
    await asyncio.gather(*(worker.close(**options) for worker in workers), return_exceptions=True)
    for worker in workers:
        worker.status = Status.closed  # a batch job forgets to, and closing the cluster asserts it


@contextmanager
def client_of(cluster: SpecCluster, **closing: Any) -> Iterator[Client]:
    """A client of a cluster of ours. It closes both, and `closing` goes to each worker's close."""
    with ExitStack() as stack:
        stack.enter_context(cluster)
        stack.callback(cluster.sync, close_workers, cluster, cluster.workers, **closing)
        yield stack.enter_context(connect(address=cluster))


# Dropped connections. Networks drop them, and so does Python 3.13, where OpenSSL's error from one
# closed TLS connection is blamed on the next that is read.

CONNECTION_ATTEMPTS = 5
GONE = "the Dask scheduler is gone. Finished work is stored, and the next run goes on from there"


class _Client(Client):
    def __init__(self, **where: Any) -> None:
        Client.__init__(self, **where, set_as_default=False)

    def __exit__(self, *_: object) -> None:
        with suppress(CommClosedError):  # only its goodbye was lost
            Client.close(self)


def connect(**where: Any) -> Client:
    for _ in range(CONNECTION_ATTEMPTS - 1):
        with suppress(CommClosedError):
            return _Client(**where)
    return _Client(**where)


@contextmanager
def loss_explained(client: Client) -> Iterator[None]:
    """A client that cannot reconnect closes, and then each of its methods fails in its own way."""
    try:
        yield
    except Exception:
        if client.status in ("closing", "closed"):
            raise ConnectionError(GONE) from None
        raise


def thread_count(client: Client, last_known: int) -> int:
    try:
        return last_known if client.status == "connecting" else sum(client.nthreads().values())
    except CommClosedError:
        return last_known
    except OSError:  # Dask has tried to connect for as long as its timeout
        raise ConnectionError(GONE) from None


def worker_died(future: "Future[Any]") -> bool:
    """Of a task that has ended. Its error is raised, and no worker is asked for anything."""
    try:
        if future.status in ("error", "cancelled"):
            future.result()
    except KilledWorker:
        return True
    except CancelledError as error:
        # After a lost connection Dask connects again, but has forgotten every task.
        if getattr(error, "reason", None) != "scheduler-connection-lost":
            raise ConnectionError(f"the scheduler dropped the run: {error}") from None
    return False
