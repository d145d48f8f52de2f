"""Numba, with a cache that many processes can share.

Numba's own cache needs a writable folder at import, and misses edits to a helper in another file.
It also numbers a function's variants as they arrive, with no lock, so one process can be handed
the code that another compiled for a different processor or for other types. And it runs whatever
a damaged file holds.
"""

import copy
import fcntl
import gc
import hashlib
import inspect
import os
import pickle
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps
from numba.extending import is_jitted
from numba.misc.appdirs import user_cache_dir

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
IN_INSTALL = Path(__file__).with_name("__pycache__")
SUFFIX = ".compiled"
CLAIMS = "compiling"  # a folder in the cache, with a locked file for each variant in the making
POLL_SECONDS = 0.05
MOST_COPIED = 2**25  # bytes of arguments, for a rehearsal
PATIENCE_SECONDS = 120.0  # with another process, which may have been suspended
UNCACHED = (
    "no folder for compiled code can be written, so each process compiles the solvers anew. "
    "Set NUMBA_CACHE_DIR to a folder of your own"
)

_thread = threading.local()


def compiled(function: Function) -> Function:
    """Compile with strict IEEE arithmetic, which compensated sums rely on.

    No `fastmath` flag is safe here: with reordered sums, freshly compiled code and the same code
    loaded from the cache round differently, and results would not repeat bit for bit.

    Copy arrays in a loop. Numba's `a[:] = b` is slower, and takes over a second to compile.
    """
    dispatcher = numba.njit(**OPTIONS)(function)
    dispatcher._cache = Cache(function)
    dispatcher.get_call_template = partial(_template_by_types, dispatcher)
    dispatcher.compile = partial(_compile_once, dispatcher)
    dispatcher._compile_for_args = partial(_help_or_compile, dispatcher)
    return cast(Function, dispatcher)


def _help_or_compile(dispatcher: Any, *arguments: Any) -> Any:
    """Numba calls this with the first arguments of new types."""
    is_small = sum(getattr(each, "nbytes", 0) for each in arguments) <= MOST_COPIED
    if is_small and _is_claimed(dispatcher, arguments):
        with _clock_stopped(), suppress(Exception), np.errstate(all="ignore"):
            _rehearse(dispatcher, copy.deepcopy(arguments))
    return type(dispatcher)._compile_for_args(dispatcher, *arguments)


def _rehearse(root: Any, arguments: tuple[Any, ...]) -> None:
    """While another process compiles a function, run it as Python, on copies and for no result.

    That shows which variants of its helpers it needs, and compiles those that nobody has begun.
    It raises as soon as the other is done.
    """
    next_look = 0.0

    def go_on() -> None:
        nonlocal next_look
        if time.monotonic() > next_look:
            if not _is_claimed(root, arguments) or time.monotonic() > deadline:
                raise InterruptedError
            next_look = time.monotonic() + POLL_SECONDS

    def watched_range(*ends: int) -> range:
        go_on()
        return range(*ends)

    def call(helper: Any, *given: Any) -> Any:
        go_on()
        return (as_python(helper) if _is_claimed(helper, given) else helper)(*given)

    @cache
    def as_python(dispatcher: Any) -> FunctionType:
        function = dispatcher.py_func
        scope = {
            name: partial(call, value) if is_jitted(value) else value
            for name, value in function.__globals__.items()
        }
        return FunctionType(function.__code__, scope | {"range": watched_range})

    deadline = time.monotonic() + PATIENCE_SECONDS
    as_python(root)(*arguments)


def _is_claimed(dispatcher: Any, arguments: tuple[Any, ...]) -> bool:
    signature = tuple(map(dispatcher.typeof_pyval, arguments))
    if signature in dispatcher.overloads:
        return False
    files = dispatcher._cache._files(signature, dispatcher.targetctx.codegen())
    return any(_is_held(_claim_on(file)) for file in files)


def _compile_once(dispatcher: Any, signature: Any) -> Any:
    """Of the processes that need a variant, the first compiles it and the others load it.

    None can wait in a circle: claims nest as calls do, and Numba's lock is always taken first.
    """
    with _clock_stopped(), global_compiler_lock, ExitStack() as stack:
        if signature not in dispatcher.overloads:
            stack.enter_context(dispatcher._cache.claim(signature, dispatcher.targetctx))
            if gc.isenabled():  # it would walk all that was imported, many times over
                gc.disable()
                stack.callback(gc.enable)
        return type(dispatcher).compile(dispatcher, signature)


def working_time() -> float:
    """A clock that stands still while this thread compiles, loads, or waits for compiled code."""
    return time.perf_counter() - float(getattr(_thread, "stopped", 0.0))


@contextmanager
def _clock_stopped() -> Iterator[None]:
    reading = working_time()
    try:
        yield
    finally:
        _thread.stopped = time.perf_counter() - reading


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


def is_compiling() -> bool:
    """Whether any process that shares the cache is. A killed one leaves a file, but no lock."""
    for folder in cache_folders():
        with suppress(OSError):
            if any(map(_is_held, (folder / CLAIMS).iterdir())):
                return True
    return False


def _claim_on(file: Path) -> Path:
    return file.parent / CLAIMS / file.stem


def _is_held(claim: Path) -> bool:
    with suppress(OSError), claim.open("rb") as file:
        return not _locked(file.fileno(), fcntl.LOCK_SH)
    return False


def _locked(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _claim(file: Path) -> Iterator[None]:
    claim = _claim_on(file)
    claim.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(claim, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not _locked(descriptor, fcntl.LOCK_EX) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        yield
    finally:
        with suppress(OSError):
            claim.unlink()
        os.close(descriptor)


class Cache(NullCache):  # type: ignore[misc]
    """Each variant has its own file, named by a hash of all that went into it. So a claim only
    saves work, and the cache is as sound on a file system that has no locks.

    A file is a checksum and then a pickle. One that fails its checksum counts as absent.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        # Read at import, since the file may be edited before the first call.
        self.source = hashlib.sha256(Path(inspect.getfile(function)).read_bytes()).digest()

    @contextmanager
    def claim(self, signature: Any, context: Any) -> Iterator[None]:
        """Waits while another process compiles this variant, and has others wait for this one."""
        files = self._files(signature, context.codegen())
        with ExitStack() as stack:
            for file in [] if any(map(os.path.exists, files)) else files:
                with suppress(OSError):
                    stack.enter_context(_claim(file))
                    break
            yield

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
