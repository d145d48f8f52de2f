"""An oracle chooses on a second set of test points, and is scored on the first."""

import io
import json
import re

import numpy as np
import pytest
import xarray as xr

import svmstudy
from helpers import group_of, scored, study
from svmstudy import analysis, load_scenario

TWONORM = {"name": "twonorm", "dimension": 5}
GAUSSIAN = {"loss": "squared", "kernel": {"name": "gaussian", "sigma": 2.0}}
ORACLE = GAUSSIAN | {"select": "excess_risk"}


def mean_margin(f, p, x):
    return f * (2 * p - 1)


def second_set_of(names):
    return [name.removesuffix("_second_set") for name in names if name.endswith("_second_set")]


@pytest.mark.parametrize(
    ("method", "distribution", "expected"),
    [
        (ORACLE, TWONORM, ["excess_risk"]),
        (GAUSSIAN | {"rules": {"a": "auc", "b": "gckl + norm2"}}, TWONORM, ["gckl", "auc"]),
        (GAUSSIAN | {"n_lambda": 1, "threshold": [0, 0.2], "select": "f1"}, TWONORM, ["f1"]),
        (GAUSSIAN, TWONORM, []),
        (GAUSSIAN | {"select": {"metric": "risk", "over": "mean"}}, TWONORM, []),
        (GAUSSIAN | {"select": {"metric": "risk", "keep": "n_lambda"}}, TWONORM, []),
        (GAUSSIAN | {"select": "gckl_design"}, TWONORM, []),
        (ORACLE | {"n_lambda": 1}, TWONORM, []),
        (ORACLE | {"kernel": "linear"}, TWONORM, []),  # which has a closed form
        (ORACLE, {"name": "tent"}, []),
    ],
)
def test_only_a_noisy_choice_for_each_sample_is_scored_twice(method, distribution, expected):
    assert second_set_of(group_of(distribution, method).fields) == expected


@pytest.mark.parametrize(
    ("method", "distribution", "field"),
    [
        ({}, TWONORM, "risk"),
        ({}, {"name": "tent", "noise_features": 2}, "risk"),
        ({}, {"p": ["x1 * x2", "x1 * (1 - x2)", "1 - x1"], "dimension": 2}, "risk"),
        ({"kernel": "linear"}, {"name": "twonorm", "dimension": 300}, "gckl"),
        ({}, TWONORM, "auc"),
        ({}, TWONORM, "f1"),
        ({}, {"p": "x1", "dimension": 2, "test": {"p": "x1 * x2"}}, "risk"),
        ({"probability": "platt"}, TWONORM, "probability_mse"),
        ({"metrics": ["default", mean_margin]}, TWONORM, "mean_margin"),
    ],
)
def test_the_second_set_gives_the_same_mean_on_other_points_and_moves_no_field(
    method, distribution, field
):
    method = GAUSSIAN | {"n_lambda": [1, 4], "metrics": ["default", field]} | method
    method |= {"multiclass": "one_vs_rest"} if isinstance(distribution.get("p"), list) else {}
    plain = scored(method, distribution, 30, points=4096)[0]
    rule = {"metric": field, "better": "lower"}
    found = scored(method | {"select": rule}, distribution, 30, points=4096)[0]
    second = found.pop(f"{field}_second_set")
    np.testing.assert_equal(found, plain)
    assert (second != found[field]).all()
    assert second == pytest.approx(found[field], rel=0.1)


def test_an_oracles_mean_is_that_of_its_choices_on_many_more_points(run):
    method = ORACLE | {"n_lambda": {"from": 5, "to": -3, "base": 2}, "metrics": "excess_risk"}
    method["kernel"] = {"name": "gaussian", "sigma": [2.0, 4.0]}
    top = {"n": 40, "replicates": 16, "block": 16}
    few = run(study(method, TWONORM, points=128, **top))["d/m"].to_dataset().load()
    method["select"] = None
    exact = run(study(method, TWONORM, points=2**16, **top))["d/m"]["excess_risk"].load()

    def errors_in_standard_errors(tuned):
        error = tuned["excess_risk"] - exact.sel(sigma=tuned["sigma"], n_lambda=tuned["n_lambda"])
        return float(error.mean() / error.std() * 4)

    assert abs(errors_in_standard_errors(analysis.select(few))) < 2
    assert errors_in_standard_errors(analysis.select(few.drop_vars("excess_risk_second_set"))) < -3


@pytest.mark.parametrize(("noise", "warns"), [(0.001, False), (0.3, True)])
def test_a_table_brackets_the_exact_oracle_where_the_points_are_too_few(noise, warns):
    rng = np.random.default_rng(0)
    exact = 1 + 0.1 * rng.normal(size=(1, 400, 20)) + (np.arange(20) - 10) ** 2 / 200
    first, second = exact + noise * rng.normal(size=(2, *exact.shape))
    fields = {"risk": first, "risk_second_set": second, "status": 0 * exact}
    labels = {"n": [10], "replicate": range(400), "lam": range(1, 21)}
    risk = {"title": "risk", "better": "lower", "noisy": True, "second_set": "risk_second_set"}
    data = xr.Dataset({name: ([*labels], values) for name, values in fields.items()}, labels)
    tree = xr.DataTree.from_dict({"d/m": data.assign_attrs(measures=json.dumps({"risk": risk}))})
    said = " ".join(analysis.summary_table(tree, "risk", select="risk").warnings)
    found = re.search(r"choices score (\S+), .* between that and (\S+)\. Raise", said)
    assert bool(found) == warns
    assert not warns or float(found[2]) < exact.min(axis=-1).mean() < float(found[1])


def test_a_store_gains_the_second_set_and_says_until_then_that_its_mean_is_too_low(run, tmp_path):
    def scenario(**keys):
        return study(GAUSSIAN | {"n_lambda": [1, 4, 16]} | keys, TWONORM, points=128, replicates=4)

    formula = "excess_risk + norm2 / 1000"
    before = run(scenario(), store := tmp_path / "s.zarr")
    tuned = analysis.select(before["d/m"], formula)
    for table in (
        analysis.summary_table(before, select=formula),
        analysis.table(analysis.summarize(tuned, "risk")),
    ):
        assert "is too low. Run the scenario again" in " ".join(table.warnings)

    grown = run(scenario(rules={"oracle": formula}), store)
    data = grown["d/m"].to_dataset().load()
    xr.testing.assert_equal(data.drop_vars("excess_risk_second_set"), before["d/m"].to_dataset())
    xr.testing.assert_equal(data, run(scenario(select=formula))["d/m"].to_dataset())
    best = (data["excess_risk_second_set"] + data["norm2"] / 1000).argmin("n_lambda")
    assert (analysis.select(data)["risk"] == data["risk"].isel(n_lambda=best)).all()
    assert (analysis.select(data)["n_lambda"] != tuned["n_lambda"]).any()
    table = analysis.summary_table(grown)
    assert "too low" not in str(table)
    assert "on a second set of test points" in str(table)
    assert "excess_risk_second_set" in svmstudy.replay(store, "m", n=20, replicate=1)
    assert svmstudy.verify(store).ok

    wider = run(scenario(n_lambda=[16, 64]), store)  # without the rule
    assert wider["d/m"]["excess_risk_second_set"].notnull().all()


def test_every_piece_has_the_second_set_if_some_cell_needs_it(run, tmp_path):
    def scenario(dimension):
        return study(ORACLE, {"p": "x1", "dimension": dimension}, points=128, n=20)

    assert not second_set_of(run(scenario(1), store := tmp_path / "s.zarr")["d/m"].data_vars)
    assert analysis.select(run(scenario([1, 2]), store)["d/m"])["risk"].notnull().all()


def test_a_table_has_no_second_set_and_says_what_to_tune_by(run, tmp_path):
    rows = "".join(f"{i * 37 % 11},{i % 2}\n" for i in range(60))
    (file := tmp_path / "t.csv").write_text("a,y\n" + rows)
    scenario = study(GAUSSIAN | {"select": "risk"}, {"data": str(file), "response": "y"})
    assert not second_set_of(load_scenario(scenario).groups[0].fields)
    with pytest.warns(UserWarning, match="held-out rows of one table.* too low. Tune by cv_error"):
        analysis.export(run(scenario), io.StringIO(), tuned=True)
