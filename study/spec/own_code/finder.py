"""Finds a user's own objects, and packs them for workers that cannot import them."""

import importlib
import io
import pickle
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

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


def pack(value: Any, pickler: type[pickle.Pickler] = cloudpickle.Pickler) -> bytes:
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
        pickler(packed := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
        return packed.getvalue()
    except Exception as error:
        raise InputError(f"your own code cannot be sent to the workers: {error}") from error
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
