"""A hash of a user's own code, so that an edit is noticed like any other change of a method.

It covers the object, and the functions, classes and constants of the user's that it refers to.
Comments, layout and unrelated code in the same file leave it alone.
"""

import ast
import copy
import dis
import hashlib
import importlib.util
import inspect
import linecache
import os
import site
import sys
import sysconfig
import warnings
from collections.abc import Iterator, Mapping
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from svmstudy import scenarios

SHIPPED = str(Path(scenarios.__file__).resolve().parent)
INSTALLED = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
)


def is_library(module_name: str | None) -> bool:
    """Whether a module is installed, as opposed to a user's script, notebook or file."""
    if not module_name or module_name.partition(".")[0] == "svmstudy":
        return True
    if module_name == "__main__" or module_name not in sys.modules:
        return False
    return is_installed(getattr(sys.modules[module_name], "__dict__", {}).get("__file__"))


@cache  # each run asks it of every module
def is_installed(file: str | None) -> bool:
    if not file or not file.endswith(".py"):
        return True
    if os.path.dirname(file) == SHIPPED:  # read as a module beside a user's scenario is
        return False
    # A cluster's module system gives each library a site-packages of its own, on PYTHONPATH.
    return file.startswith(INSTALLED) or "/site-packages/" in file


def fingerprint(found: Any) -> str:
    return _Walk(getattr(found, "__module__", None)).digest(found)[:16]


class _Walk:
    def __init__(self, origin: str | None) -> None:
        # Each value is held beside its digest, so that no other object takes its id.
        self.seen: dict[int, tuple[Any, str]] = {}
        self.depth = 0
        # A user's package counts as their code even when it is installed. scikit-learn does not.
        self.origin = None if (origin or "").startswith(("sklearn.", "svmstudy.")) else origin

    def is_own(self, module: str | None) -> bool:
        return module != "builtins" and (module == self.origin or not is_library(module))

    def digest(self, value: Any) -> str:
        if value is None or isinstance(value, str | bytes | int | float | complex | np.generic):
            return repr(value)
        if id(value) not in self.seen:
            self.seen[id(value)] = value, f"cycle to depth {self.depth}"
            self.depth += 1
            text = "\n".join(map(self.digest, self.parts(value)))
            self.depth -= 1
            self.seen[id(value)] = value, hashlib.sha256(text.encode()).hexdigest()
        return self.seen[id(value)][1]

    def parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return [*value]
        if type(value) is dict:
            return [*value.items()]
        match value:
            case np.ndarray() if value.dtype.names:  # the padding between fields is not data
                return [(name, value[name]) for name in value.dtype.names]
            case np.ndarray() if value.dtype.hasobject:
                return [value.shape, *value.flat]
            case np.ndarray():
                return [value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).digest()]
            case set() | frozenset():
                return sorted(map(self.digest, value))
            case ModuleType():
                public = [name for name in vars(value) if not name.startswith("__")]
                return [value.__name__, self.in_module(value, public)]
            case partial():
                return [value.func, value.args, _by_name(value.keywords)]
            case MethodType():
                return [value.__func__, value.__self__]
            case property() | cached_property():
                return [getattr(value, "fget", None), getattr(value, "func", None)]
            case type():
                return self.class_parts(value)
            case _ if hasattr(value, "__wrapped__"):  # static, cached or compiled functions
                own = self.function_parts(value) if inspect.isfunction(value) else []
                return [value.__wrapped__, *own]
            case FunctionType():
                return self.function_parts(value)
            case np.ufunc():
                return [value.__name__]
        return [type(value), *_state_of(value)]

    def class_parts(self, value: type) -> list[Any]:
        if not self.is_own(value.__module__):
            return [value.__qualname__]
        members = {
            name: member
            for name, member in vars(value).items()
            if not name.startswith(("__", "_abc_")) or self.is_written_out(name, member)
        }
        return [value.__bases__, _by_name(members)]

    def is_written_out(self, name: str, member: Any) -> bool:
        """Python and `dataclass` add special methods of their own, which vary with the version."""
        if name in ("__call__", "__init__"):
            return True
        function = inspect.unwrap(member) if callable(member) else None
        return (
            inspect.isfunction(function)
            and self.is_own(function.__module__)
            and not _is_generated(function.__code__)
        )

    def function_parts(self, function: FunctionType) -> list[Any]:
        code = function.__code__
        defaults = [function.__defaults__, _by_name(function.__kwdefaults__ or {})]
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        if not self.is_own(function.__module__):
            made_to_order = "<locals>" in function.__qualname__
            return [function.__qualname__, *(closure if made_to_order else ())]
        if _is_generated(code):
            return defaults
        names = sorted({name for inner in _with_inner_code(code) for name in inner.co_names})
        read, scope = _operands(code, "LOAD_GLOBAL", "LOAD_NAME"), function.__globals__
        used: list[tuple[Any, Any]] = [(name, scope[name]) for name in read if name in scope]
        used += [*enumerate(closure), *_imported_by(code)]
        narrowed = [(key, self.narrowed(value, names)) for key, value in used]
        return [_source_text(code), narrowed, defaults]

    def narrowed(self, value: Any, names: list[str], within: tuple[Any, ...] = ()) -> Any:
        """Of a module, only what a function names."""
        if not isinstance(value, ModuleType):
            return value
        held = [] if value in within else self.in_module(value, names)
        return value.__name__, [(k, self.narrowed(v, names, (*within, value))) for k, v in held]

    def in_module(self, module: ModuleType, names: list[str]) -> list[tuple[str, Any]]:
        held = vars(module) if self.is_own(module.__name__) else {}
        return [(name, held[name]) for name in sorted(names) if name in held]


def _operands(code: CodeType, *operations: str) -> list[str]:
    steps = (step for inner in _with_inner_code(code) for step in dis.get_instructions(inner))
    return sorted({step.argval for step in steps if step.opname in operations})


def _imported_by(code: CodeType) -> Iterator[tuple[str, ModuleType]]:
    """The user's modules that a function imports only as it runs."""
    for name in filter(None, _operands(code, "IMPORT_NAME")):
        top = name.partition(".")[0]
        if top in sys.modules:
            own = not is_library(top)
        else:
            spec = importlib.util.find_spec(top)
            own = spec is not None and not is_installed(spec.origin)
        if own:
            yield name, importlib.import_module(name)


def _is_generated(code: CodeType) -> bool:
    return code.co_qualname.startswith("__create_fn__") or code.co_name == "__annotate__"


def _by_name(named: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [(name, named[name]) for name in sorted(named)]


def _state_of(value: Any) -> list[Any]:
    """What a pickle of it would hold, since that is all that reaches the workers."""
    if hasattr(value, "get_params"):  # its pickle also holds the version of scikit-learn
        return [_by_name(vars(value))]
    family = getattr(
        sys.modules.get("scipy.stats"), type(value).__name__.removesuffix("_gen"), None
    )
    if type(family) is type(value):  # such as norm, whose state varies with SciPy's version
        return []
    if value is np.random.mtrand._rand:  # NumPy's global generator, which distributions hold
        return []
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # `pack` says so, if it must be sent
        if isinstance(value, Mapping):
            return [*value.items()]
        return [] if " at 0x" in repr(value) else [repr(value)]
    if isinstance(reduced, str):
        return [reduced]
    _, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    if isinstance(state, dict):
        kind = type(value)
        state = {
            name: held
            for name, held in sorted(state.items(), key=lambda pair: str(pair[0]))
            if not isinstance(getattr(kind, str(name), None), cached_property)
        } or None
    return [arguments, state, [*(items or ())], [*(pairs or ())]]


def _source_text(code: CodeType) -> Any:
    """The source printed anew. Bytecode, which differs between Pythons, stands in if there is no
    source, or if the file was edited since the import and so is not what would run."""
    linecache.checkcache(code.co_filename)
    tree, compiled = _read("".join(linecache.getlines(code.co_filename)))
    nodes = [node for node in ast.walk(tree) if _defines(node, code)] if code in compiled else []
    if not nodes:
        constants = [_source_text(c) if isinstance(c, CodeType) else c for c in code.co_consts]
        return [code.co_code, code.co_names, code.co_varnames, constants]
    innermost = copy.deepcopy(nodes[-1])
    for node in ast.walk(innermost):
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    return ast.unparse(innermost)


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_code(constant)


@lru_cache(maxsize=16)
def _read(text: str) -> tuple[ast.Module, list[CodeType]]:
    """A notebook compiles each statement alone, which gives other bytecode than a file does."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            units = [tree, *(ast.Module([statement], []) for statement in tree.body)]
            compiled = [compile(unit, "", "exec", dont_inherit=True) for unit in units]
    except (SyntaxError, ValueError):
        return ast.Module([], []), []
    return tree, [code for unit in compiled for code in _with_inner_code(unit)]


def _defines(node: ast.AST, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first_line = min([node.lineno, *(each.lineno for each in node.decorator_list)])
        return (node.name, first_line) == (code.co_name, code.co_firstlineno)
    if not isinstance(node, ast.Lambda) or code.co_name != "<lambda>":
        return False
    # Lambdas can share a line, so one is known by the columns of its instructions.
    spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if d]
    body: Any = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    inside = [start <= first and last <= end for first, last in spans]
    return node.lineno == code.co_firstlineno and bool(inside) and all(inside)
