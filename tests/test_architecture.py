"""Imports go only down the layers of docs/architecture.md."""

import ast
import importlib.util
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"cli", "__main__"},
    {"analysis", "cluster"},
    {"operations"},
    {"execution"},
    {"store"},
    {"spec"},
    {"scoring", "population", "estimators", "contracts"},
    {"learners"},
    {"solvers"},
    {"distributions", "losses", "kernels"},
    {"components", "costs", "errors", "numerics", "paths", "fit_status", "scenarios"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}
FILES = [
    path for top in ("study", "analysis", "cluster") for path in sorted((ROOT / top).rglob("*.py"))
]


def module_of(path):
    top, *rest = path.relative_to(ROOT).with_suffix("").parts
    return ["svmstudy", *([] if top == "study" else [top]), *rest]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            name = "." * node.level + (node.module or "")
            base = importlib.util.resolve_name(name, ".".join(module_of(path)[:-1]))
            yield from (f"{base}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    "path",
    [path for path in FILES if path != ROOT / "study/__init__.py"],
    ids=lambda path: str(path.relative_to(ROOT)),
)
def test_a_module_imports_nothing_above_it(path):
    depth = DEPTH[module_of(path)[1]]
    for name in imports_of(path):
        top, part, *_ = [*name.split("."), None]
        if top == "svmstudy":
            assert DEPTH.get(part, depth) >= depth, name
        if depth >= DEPTH["spec"]:
            assert top not in ("dask", "distributed", "xarray", "zarr"), name


def test_every_folder_of_code_is_in_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert {".".join(module_of(path)[:-1]) for path in FILES} | {"svmstudy.scenarios"} == {*listed}
