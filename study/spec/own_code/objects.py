"""Finds a user's own objects, gives them a scenario's parameters, and packs them for workers."""

import importlib
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from ...components import coerce, parameters_of
from ...errors import InputError, require, unknown
from .fingerprint import is_installed, is_library

REFERENCE = re.compile(r"\s*(\w+(?:\.\w+)*?)(?:\.py)?\s*:\s*(\w+(?:\.\w+)*)\s*")


class CodeFinder:
    """Resolves "module:Object". Files in `folder` come first, and are read anew for each scenario.

    With `folder` None nothing is imported, which is how a store's spec is read.
    """

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.modules: dict[str, ModuleType] = {}

    def find(self, reference: str) -> tuple[str, Any]:
        """The reference in its plain spelling, and the object."""
        match = REFERENCE.fullmatch(reference)
        if not match:
            raise InputError(
                f'write code as "module:Object", in letters, digits and _ only; got "{reference}"'
            )
        require(self.folder, f'"{reference}" is code, which is only run from a scenario you give')
        module, name = match.groups()
        with self._beside_scenario(module.partition(".")[0]):
            try:
                found: Any = importlib.import_module(module)
            except (Exception, SystemExit) as error:
                raise InputError(f'cannot import "{module}": {located(error)}') from error
        for attribute in name.split("."):
            public = [known for known in dir(found) if not known.startswith("_")]
            require(hasattr(found, attribute), unknown(f"name in {module}", attribute, public))
            found = getattr(found, attribute)
        return f"{module}:{name}", found

    @contextmanager
    def _beside_scenario(self, top: str) -> Iterator[None]:
        """Keep the folder's modules out of `sys.modules`, so that an edit is seen on the next load,
        and two scenarios can each have their own `mine.py`."""
        assert self.folder is not None
        beside = (self.folder / f"{top}.py").exists() or (
            self.folder / top / "__init__.py"
        ).exists()
        hidden = {name: sys.modules.pop(name) for name in [top] if beside and name in sys.modules}
        sys.modules.update(self.modules)
        before, bytecode = set(sys.modules), sys.dont_write_bytecode
        sys.path.insert(0, str(self.folder))
        sys.dont_write_bytecode = beside or bytecode  # a .pyc misses edits within one second
        importlib.invalidate_caches()
        try:
            yield
        finally:
            sys.dont_write_bytecode = bytecode
            sys.path.remove(str(self.folder))
            for name in set(sys.modules) - before:
                file = getattr(sys.modules[name], "__file__", None)
                if file and Path(file).is_relative_to(self.folder) and not is_library(name):
                    self.modules[name] = sys.modules[name]
            for name in self.modules:
                sys.modules.pop(name, None)
            sys.modules.update(hidden)


def located(error: BaseException) -> str:
    """An exception, with the last line of the user's own code that it passed through."""
    text = f"{type(error).__name__}: {error}"
    for frame, line in reversed([*traceback.walk_tb(error.__traceback__)]):
        file, module = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
        if not (is_installed(file) or module.startswith("svmstudy")):
            late = isinstance(error, ModuleNotFoundError) and frame.f_code.co_name != "<module>"
            hint = ". Import a file beside the scenario at the top, outside any function"
            return f"{text} ({Path(file).name}, line {line}){hint if late else ''}"
    return text


def pack(value: Any) -> bytes:
    """A pickle that holds by value all code that is not installed."""
    own = [
        module
        for name, module in list(sys.modules.items())
        if name != "__main__" and getattr(module, "__name__", None) == name and not is_library(name)
    ]
    added = [m for m in own if m.__name__ not in cloudpickle.list_registry_pickle_by_value()]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise InputError(f"your own code cannot be sent to the workers: {error}") from error
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


def accepted_keys(found: Any) -> list[str] | None:
    if any(test(found) for test in (inspect.isclass, inspect.isfunction)):
        return None if inspect.getfullargspec(found).varkw else list(parameters_of(found))
    return list(found.get_params()) if hasattr(found, "get_params") else []


def make_own(found: Any, adopt: Callable[[Any], Any], /, **given: Any) -> Any:
    arguments = {key: _with_whole_keys(value) for key, value in given.items()}
    if str(getattr(found, "__module__", "")).startswith("sklearn."):
        arguments = {key: _with_estimators(key, value) for key, value in arguments.items()}
    if inspect.isclass(found):
        return adopt(found(**arguments))
    if hasattr(found, "get_params"):
        return adopt(unfitted(found).set_params(**arguments))
    if not arguments:
        return adopt(found)
    taken = accepted_keys(found)
    bound = partial(found, **{k: v for k, v in arguments.items() if taken is None or k in taken})
    vars(bound).update(vars(found))
    if "dimension" in arguments:  # which a distribution reads as an attribute
        vars(bound)["dimension"] = coerce(arguments["dimension"], int)
    return adopt(bound)


def _with_estimators(key: str, value: Any) -> Any:
    """Within a parameter of scikit-learn's, "sklearn.svm:SVC" is an estimator, and so is a table
    with that `name` and its parameters. Own code is left out, since it would not be hashed."""
    if isinstance(value, list):  # such as a pipeline's steps
        built = [_with_estimators("", each) for each in value]
        return tuple(built) if built and hasattr(built[-1], "get_params") else built
    table = dict(value) if isinstance(value, dict) else {"name": value}
    named = re.fullmatch(r"(sklearn(?:\.[a-z]\w*)*):(\w+)", str(table.pop("name", "")))
    if not named:
        require(
            value in (None, "drop", "passthrough") or not key.endswith("estimator"),
            f'"{key}" takes a class of scikit-learn, as {{ name = "sklearn.svm:SVC", C = 1 }}; got '
            f"{value!r:.80}. For any other, make the whole estimator in a file, and name that",
        )
        return value
    module = importlib.import_module(named[1])
    classes = {name: each for name, each in vars(module).items() if hasattr(each, "get_params")}
    require(named[2] in classes, unknown(f"estimator in {named[1]}", named[2], classes))
    known = parameters_of(classes[named[2]])
    for inner in table:
        require(inner in known, unknown(f"parameter of {named[2]}", inner, known))
    return make_own(classes[named[2]], validated, **table)


def validated(estimator: Any) -> Any:
    """scikit-learn would check its parameters only as it fits."""
    try:
        if hasattr(estimator, "_parameter_constraints"):
            estimator._validate_params()
    except ValueError as error:
        raise InputError(str(error)) from None
    return estimator


def _with_whole_keys(value: Any) -> Any:
    """TOML and JSON make every key text, and `class_weight` is keyed by the labels 0, 1 …"""
    if not isinstance(value, dict):
        return value
    return {int(key) if re.fullmatch(r"-?\d+", key) else key: v for key, v in value.items()}


def unfitted(found: Any) -> Any:
    if inspect.isclass(found) or not hasattr(found, "get_params"):
        return found
    from sklearn.base import clone  # slow to import, and only needed here

    return clone(found)
