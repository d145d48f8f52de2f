"""Imports go only down the layers of docs/architecture.md."""

import ast
import importlib.util
import re
import subprocess
import sys
import tomllib
from collections import Counter
from operator import attrgetter
from pathlib import Path

import pytest

import svmstudy

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"cli", "__main__"},
    {"finishing"},
    {"analysis.reporting"},
    {"analysis.figures", "analysis.plots"},
    {"analysis.tables"},
    {"analysis.estimates", "cluster"},
    {"operations"},
    {"execution"},
    {"store"},
    {"experiment"},
    {"spec"},
    {"measures", "estimators", "contracts", "fits", "pickles"},
    {"learners"},
    {"sources", "population", "solvers"},
    {"distributions", "losses", "kernels", "penalties"},
    {"components", "costs", "errors", "fit_status", "numerics", "paths", "randomness", "scenarios"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}
HEAVY = ("dask", "distributed", "xarray", "zarr")
FACADES = [ROOT / "study/__init__.py", ROOT / "analysis/__init__.py"]
FILES = [
    path for top in ("study", "analysis", "cluster") for path in sorted((ROOT / top).rglob("*.py"))
]


def module_of(path):
    top, *rest = path.relative_to(ROOT).with_suffix("").parts
    return ["svmstudy", *([] if top == "study" else [top]), *rest]


def names_used(text, package):
    """Imports, and attributes such as `svmstudy.run`, which import when they are read."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name != "svmstudy")
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "svmstudy":
            yield f"svmstudy.{node.attr}"


def depth_of(name):
    """A public name counts as the module that defines it."""
    _, *parts = name.split(".")
    for part in (parts[0], ".".join(parts[:2])):
        if part in DEPTH:
            return DEPTH[part]
    if parts == ["analysis"]:
        return DEPTH["analysis.reporting"]
    return depth_of(attrgetter(".".join(parts))(svmstudy).__module__)


def breaches(text, module):
    depth = depth_of(".".join(module))
    for name in names_used(text, ".".join(module[:-1])):
        top = name.partition(".")[0]
        above = top == "svmstudy" and depth_of(name) < depth
        if above or (depth >= DEPTH["experiment"] and top in HEAVY):
            yield name


def test_no_module_imports_from_above():
    found = {path: [*breaches(path.read_text(), module_of(path))] for path in {*FILES} - {*FACADES}}
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "line",
    [
        "from svmstudy import run",
        "from .. import open_results",
        "import svmstudy; svmstudy.replay",
        "from svmstudy.analysis import rate",
        "from ..store.chunks import Address",
        "import xarray",
    ],
)
def test_each_way_of_importing_from_above_is_seen(line):
    assert len([*breaches(line, ["svmstudy", "spec", "load"])]) == 1


@pytest.mark.slow
def test_a_worker_does_not_import_what_few_scenarios_use():
    script = "import sys, svmstudy.experiment.block; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    of_scipy = [f"scipy.{name}" for name in ("integrate", "optimize", "signal", "spatial", "stats")]
    assert not {*HEAVY, *of_scipy, "matplotlib", "pandas", "sklearn"}.intersection(loaded)


@pytest.mark.slow
def test_a_shard_does_not_import_what_only_reads_results():
    script = "import sys, svmstudy.cli, svmstudy.finishing.run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"dask.array", "pandas", "svmstudy.analysis", "xarray"}.intersection(loaded)


def test_no_two_public_classes_have_one_name():
    """The classes of `pickles` have the names that earlier releases gave them."""
    texts = [path.read_text() for path in FILES if path.name != "pickles.py"]
    names = Counter(name for text in texts for name in re.findall(r"^class ([A-Z]\w*)", text, re.M))
    assert [name for name, count in names.items() if count > 1] == []


def test_every_folder_of_code_is_in_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert {".".join(module_of(path)[:-1]) for path in FILES} | {"svmstudy.scenarios"} == {*listed}
