"""Each example is a module whose `p` uses a constant written as 0.8."""

import importlib
import subprocess
import sys

import numpy as np
import pytest

from svmstudy.spec.own_code import CodeFinder
from svmstudy.spec.own_code.fingerprint import fingerprint, is_installed

IMPORTS = """
import collections, dataclasses, enum, functools, typing
import numpy as np, pandas as pd, scipy.interpolate, scipy.sparse, scipy.stats, xarray as xr
from sklearn.tree import DecisionTreeRegressor
"""
CONSTANTS = [
    "pd.Series({'a': 0.1, 'b': 0.8})",
    "pd.DataFrame({'a': [0.1, 0.8], 'b': ['s', 't']})",
    "xr.DataArray([1, 2], {'x': [0.1, 0.8]})",
    "{'a': 0.8}.get",
    "collections.defaultdict(lambda: 0.8)",
    "collections.deque([0.8] * 500)",
    "np.array([{'a': 0.8}])",
    "np.poly1d([0.8, 0.1])",
    "np.vectorize(lambda x: 0.8 * x)",
    "np.random.default_rng(int(10 * 0.8))",
    "scipy.stats.norm(0, 0.8).cdf",
    "scipy.stats.rv_histogram(([1, 2], [0, 0.8, 1]), density=True)()",
    "scipy.interpolate.CubicSpline([0, 0.5, 1], [0.1, 0.8, 0.2])",
    "scipy.sparse.csr_array([[0.8]])",
    "DecisionTreeRegressor().fit([[0], [1]], [0.1, 0.8])",
    "[np.sin, np.cos, np.sin if 0.8 > 0.5 else np.cos]",
    "dict(sorted({'a': 1, 'b': 2}.items(), reverse=0.8 > 0.5))",
]
CLASSES = [
    "class B:\n    def __getitem__(self, i): return 0.8",
    "class B(typing.NamedTuple):\n    a: int = 1\n    def f(self): return 0.8",
    "@dataclasses.dataclass(slots=True, frozen=True)\nclass B:\n    a: float = 0.8",
    "class E(enum.Enum):\n    a = 0.8\nB = lambda: E.a",
    "class A:\n    __slots__ = ['a']\n    def __init__(self, a): self.a = a\n"
    "class C(A):\n    __slots__ = []\nB = lambda c=C(0.8): c",
]
EXAMPLES = [
    *(f"B = {text}\ndef p(x): return B" for text in CONSTANTS),
    *(f"{text}\nb = B()\ndef p(x): return b" for text in CLASSES),
    "p = dict(\n    name=lambda x: 0.1\n    + 0.8 * x\n)['name']",
    "p = (lambda a: lambda x: a * x)(0.8)",
    "q, p = lambda x: 0.1, lambda x: 0.8",
    "@functools.cache\ndef q(k): return 0.8 if k == 0 else q(k - 1)\ndef p(x): return q(2)",
]


@pytest.fixture
def hash_of(tmp_path):
    def of(text):
        (tmp_path / "mine.py").write_text(IMPORTS + text)
        return fingerprint(CodeFinder(tmp_path).find("mine:p")[1])

    return of


@pytest.mark.parametrize("text", EXAMPLES)
def test_a_changed_value_is_noticed_and_a_comment_is_not(hash_of, text):
    assert hash_of(text) == hash_of(f"# moved down\n{text}")
    assert hash_of(text) != hash_of(text.replace("0.8", "0.2"))


@pytest.mark.slow
def test_another_process_gets_the_same_hashes(hash_of, tmp_path):
    ours = []
    for number, text in enumerate(EXAMPLES):
        (tmp_path / f"m{number}.py").write_text(IMPORTS + text)
        ours.append(fingerprint(CodeFinder(tmp_path).find(f"m{number}:p")[1]))
    script = (
        "from svmstudy.spec.own_code.fingerprint import fingerprint\n"
        f"for i in range({len(ours)}): print(fingerprint(__import__(f'm{{i}}').p))"
    )
    theirs = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert theirs.split() == ours


def test_the_hash_is_pinned(hash_of):
    """Stores record it, so a change here would stop them from being extended."""
    text = """
LAW, TABLE = scipy.stats.norm(0, 2), np.array([0.1, 0.8])
@dataclasses.dataclass
class p:
    width: float = 0.5
    def __call__(self, x): return LAW.cdf(x / self.width) @ TABLE + (lambda: 0.1)()
"""
    assert hash_of(text) == "260c7a9ba2a34edf"


def test_the_neighbours_of_a_lambda_are_no_part_of_it(hash_of):
    first = hash_of("p = dict(a=lambda x: 1, b=lambda x: x + 1, c=1)['b']")
    assert first == hash_of("p = dict(a=lambda x: 2,\n  b=lambda x: x\n + 1, c=3)['b']")


def test_a_global_that_shares_its_name_with_an_attribute_is_no_part_of_it(hash_of):
    assert len({hash_of(f"mean = {value}\ndef p(x): return x.mean()") for value in (1, 2)}) == 1


def test_a_constant_in_a_package_beside_the_scenario_is_noticed(hash_of, tmp_path):
    (tmp_path / "kit").mkdir()
    (tmp_path / "kit" / "__init__.py").touch()
    hashes = []
    for text in ("A = 1", "A = 1\nUNUSED = 5", "A = 22"):
        (tmp_path / "kit" / "values.py").write_text(text)
        hashes.append(hash_of("import kit.values\ndef p(x): return kit.values.A"))
    assert hashes[0] == hashes[1] != hashes[2]


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Imports as a script does, from a folder on its path."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def anew(name, text):
        (tmp_path / f"{name}.py").write_text(text)
        sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module(name)

    yield anew
    sys.modules.pop("late", None)


def test_an_import_inside_a_function_is_followed(imported):
    def p(x):
        from late import SLOPE

        return SLOPE * np.asarray(x)

    hashes = {imported("late", f"SLOPE = {slope}") and fingerprint(p) for slope in (1, 2, 2)}
    assert len(hashes) == 2


def test_code_that_was_edited_but_not_reloaded_does_not_pass_for_the_new_code(imported):
    stale = imported("late", "def p(x): return x + 0.1").p
    fresh = imported("late", "def p(x): return x - 0.1").p
    assert fingerprint(stale) != fingerprint(fresh)


def test_a_library_in_another_site_packages_is_not_own_code():
    assert is_installed("/opt/modules/scipy/1.15/lib/python3.11/site-packages/scipy/__init__.py")
    assert not is_installed("/projects/study/mine.py")
