"""Numba, with a cache that many processes can share.

Numba's own cache needs a writable folder at import, and misses edits to a helper in another file.
It also numbers a function's variants as they arrive, with no lock, so one process can be handed
the code that another compiled for a different processor or for other types.
"""

import hashlib
import inspect
import os
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import IndexDataCacheFile, NullCache
from numba.core.compiler import CompileResult
from numba.extending import is_jitted
from numba.misc.appdirs import user_cache_dir

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {"nogil": True, "error_model": "numpy"}
UNCACHED = (
    "no folder for compiled code can be written, so each process compiles the solvers anew. "
    "Set NUMBA_CACHE_DIR to a folder of your own"
)


def compiled(function: Function) -> Function:
    """Compile with strict IEEE arithmetic, which compensated sums rely on.

    No `fastmath` flag is safe here: with reordered sums, freshly compiled code and the same code
    loaded from the cache round differently, and results would not repeat bit for bit.
    """
    dispatcher = numba.njit(**OPTIONS)(function)
    dispatcher._cache = Cache(function)
    return cast(Function, dispatcher)


class Cache(NullCache):  # type: ignore[misc]
    """Each variant has its own file, named by a hash of all that went into it. So no lock."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.file = Path(inspect.getfile(function))
        # Read at import, since the file may be edited before the first call.
        self.source = hashlib.sha256(self.file.read_bytes()).digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for entry in self._entries(signature, context.codegen()):
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                if (stored := entry.load(None)) is not None:
                    return CompileResult._rebuild(context, *stored)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses, which hold in this process alone
            return
        for entry in self._entries(signature, result.codegen):
            with suppress(OSError):
                os.makedirs(entry._cache_path, exist_ok=True)
                entry.flush()  # in case it was there, and damaged
                entry.save(None, result._reduce())
                return
        warnings.warn(UNCACHED, RuntimeWarning, stacklevel=1)

    def _entries(self, signature: Any, codegen: Any) -> list[Any]:
        tools = [sys.version, numba.__version__, np.__version__, OPTIONS, codegen.magic_tuple()]
        parts = [self.function.__module__, signature, tools, *self._ingredients(set())]
        name = f"{self.function.__name__}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:32]}"
        folders = [self.file.with_name("__pycache__"), Path(user_cache_dir("svmstudy"))]
        if numba.config.CACHE_DIR:
            folders = [Path(numba.config.CACHE_DIR, "svmstudy").absolute()]
        # With no home at all the user's folder starts with a literal "~".
        return [IndexDataCacheFile(str(each), name, None) for each in folders if each.is_absolute()]

    def _ingredients(self, seen: set["Cache"]) -> Iterator[bytes]:
        """The sources of the function and its compiled helpers, and the constants they name."""
        seen.add(self)
        yield self.source
        scope = self.function.__globals__
        codes = [self.function.__code__]
        for code in codes:
            codes += filter(inspect.iscode, code.co_consts)
            for value in (scope[name] for name in code.co_names if name in scope):
                if is_jitted(value) and value._cache not in seen:
                    yield from value._cache._ingredients(seen)
                elif isinstance(value, int | float | tuple | np.number | np.ndarray):
                    yield pickle.dumps(value)
