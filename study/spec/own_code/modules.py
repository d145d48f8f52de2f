"""The files and the libraries that a user's modules need, found without running any."""

import ast
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import NamedTuple

from .fingerprint import is_installed


class Needs(NamedTuple):
    files: dict[str, bytes]  # by the path from which a scenario beside them imports them
    libraries: dict[str, str]  # with their versions here


def needs_of(modules: Iterable[str], folder: Path) -> Needs:
    """`folder` is the scenario's. A package of the user's goes whole, but only its Python files."""
    found, waiting = Needs({}, {}), [*dict.fromkeys(name.partition(".")[0] for name in modules)]
    installed = packages_distributions()
    for top in waiting:  # which grows
        if not top.isidentifier() or top in ("__main__", "svmstudy", *sys.stdlib_module_names):
            continue
        if (home := _home(top, folder)) is None:
            found.libraries.update({name: version(name) for name in installed.get(top, ())})
            continue
        for file in sorted(home.rglob("*.py")) if home.is_dir() else [home]:
            source = found.files[file.relative_to(home.parent).as_posix()] = file.read_bytes()
            waiting += [name for name in dict.fromkeys(_imports(source)) if name not in waiting]
    return found


def _home(top: str, folder: Path) -> Path | None:
    """Its file or its folder, unless it is installed."""
    if (folder / top / "__init__.py").is_file():
        return folder / top
    if (folder / f"{top}.py").is_file():
        return folder / f"{top}.py"
    loaded = getattr(sys.modules.get(top), "__spec__", None)
    if (spec := loaded or (top not in sys.modules and importlib.util.find_spec(top))) and (
        spec.origin and not is_installed(spec.origin)
    ):
        return Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
    is_bare_package = not (spec and spec.origin) and any((folder / top).glob("*.py"))
    return folder / top if is_bare_package else None


def _imports(source: bytes) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # a file of a package that nothing can import
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
