"""Lets the command's local workers start as copies of the driver, which spares each its imports.

A process can be copied safely only while it has one thread. So one copy is made at the very start,
and it serves as the fork server of `multiprocessing`, from which Dask then takes its workers.
"""

import ctypes
import gc
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import forkserver, util
from typing import Any

from .threads import environment_kept

POOL_SIZES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
MALLOPT = {"MALLOC_TRIM_THRESHOLD_": -1, "MALLOC_MMAP_THRESHOLD_": -3}  # from glibc's malloc.h


@contextmanager
def workers_forked() -> Iterator[None]:
    """Enter it before NumPy loads. Where no copy is safe, workers start as new interpreters."""
    with environment_kept(POOL_SIZES):
        os.environ.update(dict.fromkeys(POOL_SIZES, "1"))  # else BLAS starts threads as it loads
        from numba.core.registry import cpu_target

        from . import compute, workarounds  # noqa: F401

        cpu_target.target_context.refresh()  # Numba's own imports, at its first call
    server: Any = forkserver._forkserver
    with ExitStack() as stack:
        if sys.platform == "linux" and not server._forkserver_pid:
            with workarounds.interrupts_held():
                _start_as_copy(server)
            if server._forkserver_pid:
                stack.callback(_stop, server)
                stack.enter_context(workarounds.workers_from_fork_server())
        yield


def _start_as_copy(server: Any) -> None:
    """`multiprocessing` would start a new interpreter."""
    spawn, util.spawnv_passfds = util.spawnv_passfds, _fork
    try:
        with suppress(OSError):  # as when TMPDIR is too long for the name of a socket
            if len(os.listdir("/proc/self/task")) == 1:
                server.ensure_running()
    finally:
        util.spawnv_passfds = spawn


def _fork(path: Any, args: Sequence[Any], passfds: Sequence[int]) -> int:
    """In place of `python -c PROGRAM`."""
    sys.stdout.flush()
    sys.stderr.flush()
    if pid := os.fork():
        return pid
    try:
        gc.freeze()  # the collector would touch, and so copy, every page
        gc.set_threshold(700)  # Python's own, since a worker's garbage can hold large arrays
        _close_all_but({0, 1, 2, *passfds})
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        keep_freed_memory()
        exec(args[-1], {})
    finally:
        os._exit(0)


def _close_all_but(kept: set[int]) -> None:
    for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - kept:
        with suppress(OSError):  # one was that of the listing
            os.close(descriptor)


def keep_freed_memory() -> None:
    """glibc reads its variables only as a program starts."""
    from .workarounds import ALLOCATOR

    with suppress(AttributeError):  # another C library
        for name in ALLOCATOR.keys() - os.environ.keys():
            ctypes.CDLL(None).mallopt(MALLOPT[name], int(ALLOCATOR[name]))


def _stop(server: Any) -> None:
    """It is waited for, so that the workers' time counts as the command's."""
    os.kill(server._forkserver_pid, signal.SIGKILL)
    with suppress(FileNotFoundError):  # its socket, which a cleaner of /tmp may have taken
        server._stop()
