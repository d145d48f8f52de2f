"""Intervals of shares, the error that all replicates share, and comparisons without pairs."""

import itertools
import json

import numpy as np
import pytest
import xarray as xr
from scipy import stats

from svmstudy import analysis

SIZES = np.array([50, 200, 800])
BAYES, BAYES_SE = 0.1, 0.004


def fits(name, values, **attributes):
    attributes = {key: json.dumps(value) for key, value in attributes.items()}
    values = np.atleast_2d(values).astype(float)
    labels = {"replicate": np.arange(values.shape[1])}
    return xr.Dataset({name: (("n", "replicate"), values)}, labels, attributes)


def ends(found, prefix=""):
    return np.stack([found[f"{prefix}low"], found[f"{prefix}high"]], axis=-1)


@pytest.mark.parametrize("hits", [0, 1, 5, 10])
@pytest.mark.parametrize(
    ("field", "metric", "hit"),
    [
        ("right_model", "right_model", 1),
        ("mine", "mine", 1),
        ("status", "status == 5", 5),
        ("risk", "risk > 0.2", 0.3),
    ],
)
def test_a_share_has_wilsons_interval(field, metric, hit, hits):
    data = fits(field, [hit] * hits + [0] * (10 - hits) + [np.nan])
    found = analysis.summarize(data, metric, level=0.9)
    expected = stats.binomtest(hits, 10).proportion_ci(0.9, "wilson")
    assert ends(found)[0] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("field", "metric", "values"),
    [
        ("train_error", "train_error", [[0] * 4]),
        ("n_support", "n_support / 8", [[8] * 4]),
        ("mine", "mine", [[0] * 4, [0, 0.5, 1, 1]]),
    ],
)
def test_a_quantity_that_happens_to_be_0_or_1_is_no_share(field, metric, values):
    low, high = ends(analysis.summarize(fits(field, values), metric))[0]
    assert low == high


@pytest.mark.parametrize("law", [(0.9, 0.04, 0.01, 0.05), (0.02, 0.1, 0.03, 0.85), (0.25,) * 4])
def test_differences_and_ratios_of_shares_cover(law):
    """Over all outcomes of 15 pairs, in which both, the first, the second or neither hit."""
    counts = np.array([c for c in itertools.product(range(16), repeat=4) if sum(c) == 15])
    first, second = (
        fits("right_model", [np.repeat(hits, each) for each in counts])
        for hits in ([1, 1, 0, 0], [1, 0, 1, 0])
    )
    found, chance = (
        analysis.compare(first, second, "right_model"),
        stats.multinomial.pmf(counts, 15, law),
    )
    low, high = ends(found).T
    assert ((low >= -1) & (low < high) & (high <= 1)).all()
    assert chance @ ((low <= law[1] - law[2]) & (law[1] - law[2] <= high)) >= 0.94
    (low, high), ratio = ends(found, "ratio_").T, (law[0] + law[1]) / (law[0] + law[2])
    assert chance @ ((low <= ratio) & (ratio <= high)) >= 0.92 * chance @ ~np.isnan(low)


def test_methods_of_different_seeds_are_compared_as_independent_samples():
    x, y = np.random.default_rng(0).gamma(2, size=12), np.random.default_rng(1).gamma(1, size=30)
    with pytest.warns(UserWarning, match="the seeds are 1 and 2"):
        found = analysis.compare(
            fits("risk", x, spec={"seed": 1}), fits("risk", y, spec={"seed": 2}), "risk"
        )
    assert ends(found)[0] == pytest.approx(
        stats.ttest_ind(x, y, equal_var=False).confidence_interval()
    )
    relative = np.hypot(stats.sem(x) / x.mean(), stats.sem(y) / y.mean())
    assert found["ratio_se"] == pytest.approx(x.mean() / y.mean() * relative)


def studies(seed, scale=1.0, count=1500):
    """Independent studies along `dist_study`, each with its own estimate of the Bayes risk."""
    bayes = BAYES + BAYES_SE * np.random.default_rng(0).normal(size=count)
    excess = np.random.default_rng(seed).gamma(50, 1 / 50, size=(3, 60, count))
    excess *= scale * 2 / SIZES[:, None, None] ** 0.75
    dims = ("n", "replicate", "dist_study")
    return xr.Dataset(
        {"risk": (dims, bayes + excess), "excess_risk": (dims, excess)},
        {"n": SIZES, "replicate": np.arange(60), "dist_study": np.arange(count)}
        | {
            "bayes_risk": ("dist_study", bayes),
            "bayes_risk_se": ("dist_study", 0 * bayes + BAYES_SE),
        },
    )


@pytest.mark.parametrize(
    ("estimate", "names"),
    [
        (lambda data: analysis.summarize(data, "RISK"), ()),
        (lambda data: analysis.summarize(data, "100 * log(risk)"), ()),
        (lambda data: analysis.summarize(data, "risk / bayes_risk"), ()),
        (lambda data: analysis.summarize(data, "risk - bayes_risk"), ()),
        (lambda data: analysis.summarize(data, "excess_risk"), ()),
        (lambda data: analysis.quantiles(data, "risk", [0.5]), ()),
        (lambda data: analysis.rate(data, "risk"), ()),
        (lambda data: analysis.rate(data, "risk"), ("local_slope", "local_se")),
        (lambda data: analysis.compare(data, studies(2, 0.3), "risk"), ()),
        (lambda data: analysis.compare(data, studies(2, 0.3), "log(risk)"), ()),
        (lambda data: analysis.compare(data, studies(2, 0.3), "risk"), ("ratio", "ratio_se")),
    ],
)
def test_a_standard_error_is_the_spread_over_studies_that_each_estimate_the_bayes_risk(
    estimate, names
):
    found, (value, se) = estimate(studies(1)), names or ("estimate", "se")
    typical = np.sqrt((found[se] ** 2).mean("dist_study"))
    assert typical.values == pytest.approx(found[value].std("dist_study").values, rel=0.1)


def test_no_number_of_replicates_brings_an_error_below_that_of_the_bayes_risk():
    data = studies(1, count=2)
    assert np.isinf(analysis.replicates_needed(data, "risk", se=0.003)["estimate"]).all()
    needed = analysis.replicates_needed(data, "risk", se=0.00401)["estimate"]
    expected = data["risk"].var("replicate", ddof=1) / (0.00401**2 - BAYES_SE**2)
    assert (needed == np.ceil(expected)).all()
