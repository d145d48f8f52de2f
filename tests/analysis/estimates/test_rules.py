"""Several tunings of one set of fits, and formulas of fields."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import svmstudy
from helpers import study
from svmstudy import InputError, analysis

CRITERION = "train_loss + log(n) * n_support / n"
RULES = {
    "oracle": "excess_risk",
    "holdout": "tuning_error",
    "criterion": "Train_Loss+LOG(n)*n_support/n",
    "cautious": {"metric": "cv_error", "one_se": True},
}
METHOD = {
    "kernel": {"name": "gaussian", "sigma": [0.1, 0.3]},
    "n_lambda": [8, 2, 0.5, 0.1],
    "metrics": ["default", "train_loss", "tuning_error", "cv_error", "n_support/n"],
}
SCENARIO = study(METHOD | {"rules": RULES}, replicates=6, n=[20, 30, 40])


@pytest.fixture(scope="module")
def store(stored):
    return stored(SCENARIO)


@pytest.fixture(scope="module")
def data(store):
    return svmstudy.open_results(store)["d/m"].to_dataset().load()


def rows_of(data):
    return [rows for _, rows in data.to_dataframe().reset_index().groupby(["n", "replicate"])]


def test_a_formula_tunes_and_is_summarised_like_a_field(data):
    by_hand = data.assign(
        mine=data["train_loss"] + np.log(data["n"]) * data["n_support"] / data["n"]
    )
    expected = analysis.select(by_hand, "mine", better="lower")
    for tuned in (analysis.select(data, CRITERION), analysis.select(data, rule="criterion")):
        xr.testing.assert_equal(tuned["risk"], expected["risk"])
        assert tuned.attrs["tuning"] == f"least {CRITERION} on each replicate"
    found = analysis.summarize(expected, "2^-1 * norm2 * lambda")["estimate"]
    by_hand = (expected["norm2"] * expected["lam"]).mean("replicate") / 2
    assert found.values == pytest.approx(by_hand.values)
    assert "an oracle" in analysis.select(data, "gap + risk").attrs["tuning"]


def test_one_se_takes_the_largest_lambda_near_the_best(data):
    chosen = analysis.select(data, "cautious")
    moved = 0
    for rows in rows_of(data):
        best = rows.round({"cv_error": 12}).sort_values(
            ["cv_error", "lam"], ascending=[True, False]
        )
        near = best[best["cv_error"] <= best.iloc[0][["cv_error", "cv_error_se"]].sum() + 1e-11]
        wanted = near[near["lam"] == near["lam"].max()].iloc[0]
        got = chosen.sel(n=wanted["n"], replicate=wanted["replicate"])
        assert (got["n_lambda"], got["sigma"]) == (wanted["n_lambda"], wanted["sigma"])
        moved += wanted["lam"] > best.iloc[0]["lam"]
    assert moved > 3


@pytest.mark.slow
def test_each_rule_is_a_competitor(data):
    store = xr.DataTree.from_dict({"d/m": data})
    labels = [f"m/{name}" for name in RULES]
    summary = analysis.summary_table(store)
    assert summary.frame["method"].unique().tolist() == labels
    assert "n_support / n" in summary.frame["metric"].tolist()
    assert f"Fits: {data['status'].size} certified." in summary.notes
    assert analysis.rate_table(store).frame["method"].tolist() == labels
    pairs = analysis.comparison_table(store, "risk", baseline="m/holdout").frame
    first, second = (analysis.select(data, name)["risk"] for name in ("oracle", "holdout"))
    found = pairs[pairs["method"] == "m/oracle"]["estimate"]
    assert found.values == pytest.approx((first - second).mean("replicate").values)
    assert analysis.summary_table(store, select="gckl").frame["method"].unique().tolist() == ["m"]
    analysis.export(store, text := io.StringIO(), tuned=True)
    assert pd.read_csv(io.StringIO(text.getvalue()))["method"].unique().tolist() == labels


def test_rules_change_freely_and_a_standard_error_that_was_not_stored_is_added(run, tmp_path):
    plain = {"metrics": ["default", "cv_error"], "select": {"metric": "risk", "keep": "n_lambda"}}
    run(study(plain), store := tmp_path / "s.zarr")
    tree = run(study(plain | {"rules": {"cv": "cv_error"}}), store)
    assert "n_lambda" in analysis.select(tree["d/m"]).dims
    assert "n_lambda" not in analysis.select(tree["d/m"], rule="cv").dims
    assert analysis.summary_table(run(study(plain), store)).frame["method"].nunique() == 1
    cautious = study(plain | {"rules": {"cv": RULES["cautious"]}})
    assert (run(cautious, store)["d/m"]["cv_error_se"] == run(cautious)["d/m"]["cv_error_se"]).all()


def test_a_missing_fit_gets_no_score_from_a_comparison(data):
    found = analysis.summarize(data.where(data["replicate"] > 1), "risk > 0")
    assert (found["replicates"] == 4).all()
    assert (found["estimate"] == 1).all()


@pytest.mark.parametrize("text", ["risk.sum()", "open('x', 'w')", "[risk][0]", "(lambda: risk)()"])
def test_a_formula_from_a_store_is_never_run_as_code(data, text):
    with pytest.raises(InputError, match=r"not allowed|unknown function|cannot read"):
        analysis.select(data.assign_attrs(select=json.dumps({"metric": text, "over": "mean"})))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("risk + train_los", 'rules.r: unknown metric "train_los"'),
        ("2 * curve", "several values for each fit"),
        ("n * lam", "names no field"),
        ("risk +", "cannot read the formula"),
        ({"metric": "gckl", "one_se": True}, "cv_error or cv_loss"),
    ],
)
def test_a_bad_rule_is_refused_before_a_run(rule, message):
    with pytest.raises(InputError, match=message):
        svmstudy.load_scenario(study({"rules": {"r": rule}}))


@pytest.mark.slow
def test_the_report_has_every_rule(store):
    page = analysis.report(store).read_text()
    assert all(f"<summary>m, {name}<" in page for name in RULES)
    assert "No single samples" not in page
