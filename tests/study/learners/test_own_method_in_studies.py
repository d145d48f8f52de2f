"""A user's function is stored, grown, summarised and replayed as a built-in method is."""

import time

import pytest

import svmstudy
from helpers import study
from own_methods import (
    TWO,
    as_dict,
    own,
)
from svmstudy import Status, analysis

WRAPPER = """
import svmstudy

def wrapped(x, y, lambdas, sample_weight, sigma):
    kernel = {"name": "gaussian", "sigma": sigma}
    return svmstudy.fit_path(
        x, y, loss="hinge", kernel=kernel, lambdas=lambdas, sample_weight=sample_weight
    )
"""


BOTH = """
seed = 1
replicates = 2
block = 1
n = 30
points = 256
[distributions.three]
name = "gaussians"
means = [[0, 0], [2, 0], [0, 2]]
cost = [[0, 3, 3], [1, 0, 1], [2, 2, 0]]
""" + "".join(
    f"""[methods.{label}]
{keys}
loss = "hinge"
lambda = LAMBDAS
multiclass = "pairwise"
standardize = true
metrics = ["default", "cv_error"]
"""
    for label, keys in [
        ("ours", 'kernel = { name = "gaussian", sigma = [1, 2] }'),
        ("own", 'fit = "wrapper_of_fit_path:wrapped"\nparameters = { sigma = [1, 2] }'),
    ]
)


@pytest.mark.slow
def test_a_wrapper_stores_what_the_machine_does_when_grown_by_shards(run, command, tmp_path):
    (tmp_path / "wrapper_of_fit_path.py").write_text(WRAPPER)
    file, store = tmp_path / "both.toml", tmp_path / "both.zarr"
    file.write_text(BOTH.replace("LAMBDAS", "[0.1, 0.01]"))
    run(file, store)
    file.write_text(BOTH.replace("LAMBDAS", "[0.3, 0.1, 0.03, 0.01]"))
    for shard in ("0/2", "1/2"):
        command("run", file, "--out", store, "--shard", shard, "--workers", 1)
    ours, wrapped = (svmstudy.open_results(store)[f"three/{label}"] for label in ("ours", "own"))
    assert ours["status"].size == 16
    assert (wrapped["status"] == Status.CERTIFIED).all()
    for field in ours.data_vars:
        assert wrapped[field].values == pytest.approx(ours[field].values, abs=1e-9), field


def test_summaries_show_what_it_returns_and_claim_no_gap_for_it(run, command, tmp_path):
    def counted(x, y, lam):
        return as_dict(x, y, lam) | {"rounds": 3}

    method = own(counted, C=1, loss="squared", metrics=["default", "rounds"])
    node = run(study(method, TWO, points=16), store := tmp_path / "s.zarr")["d/m"]
    assert "rounds" in command("summary", store).out
    assert analysis.health(node)["largest_gap"].isnull().all()


def test_it_grows_and_replays_although_its_seconds_do_not_repeat(run, tmp_path, recwarn):
    def shrunk(x, y, lam, factor=1.0):
        return as_dict(x, y, factor * lam) | {"size": factor * lam}

    def scenario(factors, *more):
        method = own(shrunk, C=[1, 2], parameters={"factor": factors})
        return study(method | {"metrics": ["seconds", *more], "select": "seconds"}, TWO, n=20)

    run(scenario([1.0, 2.0]), store := tmp_path / "s.zarr")
    whole = scenario([1.0, 2.0, 3.0], "size", "risk")
    grown, fresh = run(whole, store)["d/m"], run(whole)["d/m"]
    assert (grown["risk"] == fresh["risk"]).all()
    assert grown["size"].values == pytest.approx(
        (grown.est_factor * grown.lam + 0 * grown["size"]).transpose(*grown["size"].dims).values
    )
    assert ((grown["seconds"] > 0) & (grown["seconds"] < 0.1)).all()
    assert svmstudy.replay(store, "m", n=20, replicate=1, scenario=whole)["risk"].notnull().all()
    assert svmstudy.verify(store).ok
    assert not [warning for warning in recwarn if warning.category is RuntimeWarning]


def test_a_grid_of_thresholds_costs_no_refit_and_equals_each_alone(run, tmp_path):
    def counted(x, y, lam):
        return as_dict(x, y, lam) | {"stamp": time.perf_counter()}

    def scenario(threshold):
        method = own(counted, C=[1, 9], threshold=threshold, select="cv_error")
        return study(method | {"metrics": ["risk", "cv_error", "stamp"]}, TWO, n=30)

    swept = run(scenario([-0.5, 0, 0.5]))["d/m"]
    assert (swept["stamp"] == swept["stamp"].sel(threshold=0)).all()
    alone = run(scenario(0.5), store := tmp_path / "s.zarr")["d/m"]
    assert (alone["cv_error"] == swept["cv_error"].sel(threshold=0.5)).all()
    assert (run(scenario([-0.5, 0, 0.5]), store)["d/m"]["risk"] == swept["risk"]).all()
    assert "threshold" not in analysis.select(swept).dims
