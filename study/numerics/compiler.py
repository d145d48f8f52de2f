"""Numba, with a cache that many processes can share.

Numba's own cache needs a writable folder at import, and misses edits to a helper in another file.
It also numbers a function's variants as they arrive, with no lock, so one process can be handed
the code that another compiled for a different processor or for other types. And it runs whatever
a damaged file holds.
"""

import hashlib
import inspect
import pickle
import sys
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.extending import is_jitted
from numba.misc.appdirs import user_cache_dir

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
IN_INSTALL = Path(__file__).with_name("__pycache__")
SUFFIX = ".compiled"
UNCACHED = (
    "no folder for compiled code can be written, so each process compiles the solvers anew. "
    "Set NUMBA_CACHE_DIR to a folder of your own"
)


def compiled(function: Function) -> Function:
    """Compile with strict IEEE arithmetic, which compensated sums rely on.

    No `fastmath` flag is safe here: with reordered sums, freshly compiled code and the same code
    loaded from the cache round differently, and results would not repeat bit for bit.

    Copy arrays in a loop. Numba's `a[:] = b` is slower, and takes over a second to compile.
    """
    dispatcher = numba.njit(**OPTIONS)(function)
    dispatcher._cache = Cache(function)
    dispatcher.get_call_template = partial(_template_by_types, dispatcher)
    return cast(Function, dispatcher)


def _template_by_types(dispatcher: Any, arguments: Any, keywords: Any) -> Any:
    """Numba would compile a helper once more for each constant that it is passed, even for the 0
    with which a counter starts."""
    types = tuple(map(numba.types.unliteral, arguments))
    return type(dispatcher).get_call_template(dispatcher, types, keywords)


def cache_folders() -> list[Path]:
    """All are read, and the first that can be is written."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "svmstudy").absolute()]
    # With no home at all the user's folder starts with a literal "~".
    return [each for each in (IN_INSTALL, Path(user_cache_dir("svmstudy"))) if each.is_absolute()]


def cached_variants() -> int:
    """How many are in the cache. The number grows while any process that shares it compiles."""
    count = 0
    for folder in cache_folders():
        with suppress(OSError):
            count += sum(file.suffix == SUFFIX for file in folder.iterdir())
    return count


class Cache(NullCache):  # type: ignore[misc]
    """Each variant has its own file, named by a hash of all that went into it. So no lock.

    A file is a checksum and then a pickle. One that fails its checksum counts as absent.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        # Read at import, since the file may be edited before the first call.
        self.source = hashlib.sha256(Path(inspect.getfile(function)).read_bytes()).digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for file in self._files(signature, context.codegen()):
            with suppress(OSError):
                checksum, _, code = file.read_bytes().partition(b"\n")
                if checksum == _checksum(file, code):
                    return CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses, which hold in this process alone
            return
        code = dumps(result._reduce())
        for file in self._files(signature, result.codegen):
            with suppress(OSError):
                _write_at_once(file, _checksum(file, code) + b"\n" + code)
                return
        warnings.warn(UNCACHED, RuntimeWarning, stacklevel=1)

    def _files(self, signature: Any, codegen: Any) -> list[Path]:
        tools = [sys.version, numba.__version__, np.__version__, OPTIONS, codegen.magic_tuple()]
        parts = [self.function.__module__, signature, tools, *self._ingredients(set())]
        name = f"{self.function.__name__}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:32]}"
        return [folder / f"{name}{SUFFIX}" for folder in cache_folders()]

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


def _checksum(file: Path, code: bytes) -> bytes:
    """With the name, so that the sound code of another variant does not pass."""
    return hashlib.sha256(file.name.encode() + code).hexdigest().encode()


def _write_at_once(file: Path, content: bytes) -> None:
    """Not through `tempfile`, whose files the other users of an install could not read."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(f".{uuid.uuid4().hex}")
    try:
        draft.write_bytes(content)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
