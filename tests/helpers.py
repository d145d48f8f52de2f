"""What several test files share."""

import itertools
import os
import subprocess
import sys
import time

import numpy as np
import pytest
import xarray as xr

from launcher import Launched
from svmstudy import load_scenario, open_results
from svmstudy.experiment.paths import fit_trials, measure_trials, measure_vectors
from svmstudy.store.prepare import prepare_store

COMMAND = [sys.executable, "-P", "-m", "svmstudy"]

SMALL_TOML = """\
name = "small"
seed = 7
replicates = 4
block = 2
n = [17, 33, 65]

[distributions.tent]
p = "1 - abs(1 - 2*x)"

[methods.svm]
loss = "hinge"
kernel = { name = "gaussian", sigma = [0.1, 0.2] }
n_lambda = { from = 2, to = -4, step = 2, base = 2 }
"""
GROWN_TOML = (
    SMALL_TOML.replace("[0.1, 0.2]", "[0.1, 0.15, 0.2]")
    + """\
metrics = ["default", "train_loss"]
widen = true

[until]
metric = "risk"
absolute_error = 0.02
"""
)
TRAVELLING_TOML = """\
seed = 3
replicates = 8
block = 2
n = [20, 40]

[distributions.measured]
data = "measured.csv"
response = "kind"

[methods.own]
fit = "mine:centroids"

[methods.ridge]
loss = "squared"
kernel = "linear"
C = [0.1, 10]
"""
CENTROIDS = """\
import os, time

def centroids(x, y, rng):
    time.sleep(float(os.environ.get("PAUSE", 0)))
    above, below = x[y > 0].mean(axis=0), x[y < 0].mean(axis=0)
    beta = above - below + rng.normal(size=x.shape[1]) / 10
    return {"beta": beta, "intercept": -beta @ (above + below) / 2}
"""


def write_travelling_study(folder):
    """A scenario with a table and a method of its own, neither of which workers can read."""
    x = np.random.default_rng(0).normal(size=(300, 3))
    table = np.c_[x, x[:, 0] + x[:, 1] ** 2 > 1]
    np.savetxt(folder / "measured.csv", table, delimiter=",", header="a,b,c,kind", comments="")
    (folder / "mine.py").write_text(CENTROIDS)
    (folder / "s.toml").write_text(TRAVELLING_TOML)
    return folder / "s.toml"


def study(method=None, distribution=None, **top):
    """A small scenario whose one group is "d/m". A key set to None is left out."""
    method = {"loss": "hinge", "kernel": "spline", "n_lambda": [2**-4, 2**-10]} | (method or {})
    return {
        "seed": 1,
        "replicates": 2,
        "block": 2,
        "n": [20, 40],
        "distributions": {"d": distribution or {"name": "tent"}},
        "methods": {"m": {key: value for key, value in method.items() if value is not None}},
    } | top


def estimator(name, **keys):
    return {"loss": None, "kernel": None, "n_lambda": None, "estimator": name, **keys}


def scored(method, distribution, n, number=0, **top):
    """The fields of one path, and its sample."""
    return scored_in(load_scenario(study(method, distribution, n=n, **top)).groups[0], n, number)


def scored_in(group, n, number=0):
    """A group integrates its Bayes risk once, which can take longer than many fits."""
    replicate = group.replicate(0, n, number)
    trials = fit_trials(group, 0, [replicate], [{}])
    (values,) = measure_trials(trials, [*map(group.measure, group.fields)])
    vectors = {name: vector[0] for name, vector in measure_vectors(trials, group).items()}
    return dict(zip(group.fields, values.T, strict=True)) | vectors, *replicate.sample[:2]


def group_of(distribution, method=None, **top):
    """The default method runs on any distribution."""
    method = method or {"loss": "llw", "kernel": "linear"}
    return load_scenario(study(method, distribution, **top)).groups[0]


def tent_sample(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return x, np.where(rng.random(n) < 1 - abs(1 - 2 * x), 1, -1)


def start(*arguments, **options):
    return Launched(arguments, **options)


def cli(*arguments, expect=0, **options):
    process = start(*arguments, **options)
    out, err = process.communicate()
    assert process.returncode == expect, err
    assert "Traceback" not in err
    return subprocess.CompletedProcess(arguments, expect, out, err)


def wait_for(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return found


def chunk_files(store):
    return sorted(path for path in store.glob("*/*/result/c.*") if path.suffix != ".json")


def crashes_while_preparing(survived, store, scenario, replaced=()):
    """Lets so many renames through. False if preparing the store needed no more."""
    renames, rename = itertools.count(), os.replace

    def crashing(*paths):
        if next(renames) == survived:
            raise SystemExit
        rename(*paths)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "replace", crashing)
        try:
            prepare_store(store, load_scenario(scenario), replaced)
        except SystemExit:
            return True
    return False


def assert_equal(first, second):
    """Loaded first, since xarray would read a lazy store once more for each field."""
    xr.testing.assert_equal(first.compute(), second.compute())


def assert_identical(first, second):
    xr.testing.assert_identical(first.compute(), second.compute())


def assert_same_results(first, second):
    ours, theirs = open_results(first), open_results(second)
    assert [leaf.path for leaf in ours.leaves] == [leaf.path for leaf in theirs.leaves]
    for leaf in ours.leaves:
        found = leaf.to_dataset().compute()
        assert found["status"].notnull().all()
        assert_equal(found, theirs[leaf.path].to_dataset())


def overwrite(array, address, values, failures=()):
    array.commit(address, array.encode(address, values, [*failures]))


def contents(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
