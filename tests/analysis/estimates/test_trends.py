"""Local slopes that rise or fall with n mean that a rate has not reached its limit."""

import json

import numpy as np
import pytest
import xarray as xr

from svmstudy import analysis
from svmstudy.analysis.reporting.findings import findings
from svmstudy.analysis.tables.views import views_of

SIZES = np.array([50, 100, 200, 400, 1000, 3000])
DRIFTING = 20 * SIZES**-1.5 + SIZES**-0.5 / 20
PREDICTED = xr.Dataset({"slope": -0.5, "tolerance": 0.05})


def curves(means, trials=1, replicates=200, noise=1.0):
    """Skewed scores, in independent trials along a kept dimension."""
    draws = np.random.default_rng(0).gamma(1.0, size=(len(SIZES), replicates, trials))
    values = means[:, None, None] * (1 + noise * (draws - 1))
    labels = {"n": SIZES, "replicate": range(replicates), "dist_trial": range(trials)}
    return xr.Dataset(
        {"excess_risk": ([*labels], values), "status": ([*labels], 0 * values)}, labels
    )


@pytest.mark.parametrize("replicates", [20, 200])
def test_a_power_law_is_seldom_said_to_have_a_trend(replicates):
    found = analysis.rate(curves(SIZES**-0.8, 3000, replicates), "excess_risk")
    assert 0.005 <= (found["trend"] < 0.01).mean() <= 0.02


@pytest.mark.parametrize("power", [0, 2])
def test_exact_scores_have_no_trend_from_rounding_or_a_declared_logarithm(power):
    data = curves(SIZES**-0.8 * np.log(SIZES) ** power, noise=0)
    found = analysis.rate(data, "excess_risk", log_power=power)
    assert found["trend"] > 0.99
    assert analysis.verdict(found, PREDICTED) == "faster than the bound"
    assert analysis.rate(data, "excess_risk", log_power=1)["trend"] < 1e-6


def test_a_drift_is_found_and_the_last_slope_has_its_error():
    found = analysis.rate(curves(DRIFTING, 1000), "excess_risk")
    assert (found["high"] < -0.55).all()
    assert (analysis.verdict(found, PREDICTED) == "limit not reached").mean() > 0.99
    assert (found["last_from"] == 400).all()
    truth = np.polyfit(np.log(SIZES[3:]), np.log(DRIFTING[3:]), 1)[0]
    assert 0.92 <= (abs(found["last_slope"] - truth) <= 1.96 * found["last_se"]).mean() <= 0.98


@pytest.mark.parametrize(("bend", "word"), [(0.005, "agrees"), (0.05, "limit not reached")])
def test_a_moving_slope_agrees_only_if_it_stays_within_the_tolerance(bend, word):
    x = np.log(SIZES) - np.log(SIZES).mean()
    found = analysis.rate(curves(np.exp(-0.5 * x + bend * x**2), noise=0.01), "excess_risk")
    assert found.attrs["trends"]
    assert analysis.verdict(found, PREDICTED) == word


def test_sizes_without_scores_take_no_part():
    data = curves(DRIFTING, 2)
    holed = analysis.rate(data.where((data["n"] < 3000) | (data["dist_trial"] == 1)), "excess_risk")
    short = analysis.rate(data, "excess_risk", n_max=1000)
    for name in ("trend", "last_slope", "last_se", "last_from"):
        assert holed[name][0].item() == pytest.approx(short[name][0].item())


def test_tables_figures_and_findings_give_the_slope_over_the_largest_sizes():
    expected = {"metric": "excess_risk", "slope": -0.5, "log_power": 0, "tolerance": 0.05}
    data = curves(DRIFTING, noise=0.01).assign_attrs(expected=json.dumps(expected))
    tree = xr.DataTree.from_dict({"d/m": data})
    rates, words = analysis.rate_table(tree), "from n = 400 the slope is -0.779"
    assert rates.frame["verdict"].tolist() == ["limit not reached"]
    for table in (rates, analysis.table(analysis.rate(data, "excess_risk"))):
        assert "has not reached its limit at dist_trial = 0" in table.warnings[0]
        assert words in table.warnings[0]
    views = views_of(tree)
    assert [words in line for line in findings(views, "excess_risk", views)] == [True, False]
    (label,) = analysis.plots.rates(data, "excess_risk").get_legend_handles_labels()[1]
    assert "limit not reached: slope -0.78 from n = 400" in label
