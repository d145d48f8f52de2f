"""One thread for each fit. More would oversubscribe the cores, and change the last bits."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

# Apple's Accelerate reads this as it loads. Neither threadpoolctl nor Dask limits it.
ONE_THREAD = {"VECLIB_MAXIMUM_THREADS": "1"}

_lock = threading.Lock()
_limits: list[Any] = []  # one for each task that runs, of which the first knows the old counts


@contextmanager
def environment_kept(names: Iterable[str]) -> Iterator[None]:
    """These variables get their values back."""
    before = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


@lru_cache(maxsize=1)
def _controller(modules: int) -> ThreadpoolController:
    """The search for libraries outlasts a small task, so it is made again only after imports."""
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """The BLAS limit is process-wide, so it is lifted only when the last task has ended."""
    controller = _controller(len(sys.modules))
    blas = controller.select(user_api="blas")
    # threadpoolctl ignores all other threads until the one that set a limit leaves a `with`.
    with _lock:
        _limits.append(blas.limit(limits=1))
        with blas.limit():
            pass
    try:
        with controller.select(user_api="openmp").limit(limits=1):
            yield
    finally:
        with _lock:
            last = _limits.pop()
            if not _limits:
                with last:  # which restores the counts as it ends
                    pass
