import numpy as np
import pytest
import xarray as xr
from scipy import stats

from helpers import study
from svmstudy import InputError, analysis, load_scenario, open_results
from svmstudy.store.prepare import prepare_store

SIZES = np.array([64, 128, 256, 512, 1024])
NAN = np.nan
INF = np.inf


def scores(values, **coords):
    dims = ("n", "replicate", *coords)
    labels = {"n": SIZES[: len(values)], "replicate": np.arange(np.shape(values)[1]), **coords}
    return xr.Dataset({"excess_risk": (dims, np.array(values, dtype=float))}, labels)


def simulated(seed, means, replicates=200, trials=1500):
    """Skewed scores, as excess risks are, in independent trials along a kept dimension."""
    noise = np.random.default_rng(seed).gamma(1.0, size=(len(means), replicates, trials))
    return scores(means[:, None, None] * noise, dist_trial=np.arange(trials))


def coverage(low, high, truth):
    return float(((low <= truth) & (truth <= high)).mean())


def test_intervals_of_means_cover():
    found = analysis.summarize(simulated(0, np.array([0.01])), "excess_risk")
    assert 0.92 <= coverage(found["low"], found["high"], 0.01) <= 0.98


@pytest.mark.parametrize("means", [SIZES**-0.8, SIZES**-0.8 + 0.005], ids=["straight", "curved"])
def test_intervals_of_slopes_cover_the_slope_over_the_sizes_run(means):
    found = analysis.rate(simulated(1, means), "excess_risk")
    slope = np.polyfit(np.log(SIZES), np.log(means), 1)[0]
    assert 0.92 <= coverage(found["low"], found["high"], slope) <= 0.98
    local = np.diff(np.log(means)) / np.log(2)
    assert 0.92 <= (abs(found["local_slope"].T - local) <= 1.96 * found["local_se"]).mean() <= 0.98


def test_lack_of_fit_has_its_level_on_a_line_and_finds_a_bend():
    def rejections(means):
        return (analysis.rate(simulated(2, means), "excess_risk")["lack_of_fit"] < 0.05).mean()

    assert 0.03 <= rejections(SIZES**-0.8) <= 0.08
    assert rejections(SIZES**-2.0 + 1e-5) > 0.95


def test_intervals_of_paired_differences_and_ratios_cover():
    shared = simulated(3, np.ones(1))
    first, second = shared + simulated(4, np.array([0.5])), shared + simulated(5, np.array([0.25]))
    found = analysis.compare(first, second, "excess_risk")
    assert 0.92 <= coverage(found["low"], found["high"], 0.25) <= 0.98
    assert 0.92 <= coverage(found["ratio_low"], found["ratio_high"], 1.2) <= 0.98
    assert found["se"].mean() == pytest.approx(np.sqrt(0.3125 / 200), rel=0.02)


def test_intervals_of_quantiles_cover():
    data = simulated(6, np.ones(1))
    found = analysis.quantiles(data, "excess_risk", [0.5, 0.9])
    assert found["estimate"].values == pytest.approx(
        np.moveaxis(np.quantile(data["excess_risk"], [0.5, 0.9], axis=1), 0, -1)
    )
    assert 0.94 <= coverage(found["low"], found["high"], stats.expon.ppf(found["q"])) <= 0.98


def test_the_replicates_needed_follow_from_the_variance():
    found = analysis.replicates_needed(
        simulated(7, np.ones(1), 2000, 300), "excess_risk", relative=0.01
    )
    assert found["estimate"].mean() == pytest.approx(10_000, rel=0.01)
    assert found["se"].mean() == pytest.approx(float(found["estimate"].std()), rel=0.2)


def test_a_declared_log_power_and_a_range_of_n_are_honoured():
    means = (SIZES / np.log(SIZES)) ** -0.8 * [9, 1, 1, 1, 1]
    found = analysis.rate(
        scores(np.outer(means, [0.9, 1.1])), "excess_risk", n_min=128, log_power=0.8
    )
    assert (found["estimate"], found["sizes"]) == (pytest.approx(-0.8), 4)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([[1, 2], [1, 2], [0, 0]], r"is 0 at n = 256 \(2 of 2"),
        ([[1, 2], [1, 2]], "needs 3 sizes"),
        ([[1, 2], [1, 2], [1, NAN]], "there are 2"),
    ],
)
def test_a_rate_is_refused_with_the_reason(values, cause):
    with pytest.raises(InputError, match=cause):
        analysis.rate(scores(values), "excess_risk")


@pytest.mark.parametrize("lazy", [False, True])
def test_selection_skips_nan_breaks_ties_upwards_and_counts_what_is_left_out(lazy):
    values = [[[3, 1, 1], [NAN, 2, 5], [NAN, NAN, NAN], [NAN, NAN, NAN], [1, 2, 9]]]
    data = scores(values, lam=[0.01, 0.1, 1.0])
    data["status"] = data["excess_risk"].copy(
        data=[[[0, 0, 1], [4, 0, 0], [4, 4, 4], [NAN] * 3, [0, 0, 0]]]
    )
    data = data.chunk(replicate=2, lam=1) if lazy else data
    tuned = analysis.select(data, "excess_risk")
    assert bool(tuned.chunks) == lazy
    np.testing.assert_array_equal(tuned["lam"], [[1.0, 0.1, NAN, NAN, 0.01]])
    found = analysis.summarize(tuned, "excess_risk").isel(n=0)
    assert [int(found[name]) for name in ("replicates", "inexact", "failed", "missing")] == [
        3,
        1,
        1,
        1,
    ]
    assert (found["estimate"], found["se"]) == (pytest.approx(4 / 3), pytest.approx(1 / 3))
    assert analysis.choices(tuned, "lam")["estimate"].values == pytest.approx(1 / 3)
    assert analysis.select(data, "excess_risk", over="mean")["lam"].values.tolist() == [0.1]


def test_selection_on_a_store_equals_numpy_and_keeps_what_it_is_told(run):
    method = {
        "kernel": {"name": "gaussian", "sigma": [0.1, 0.2, 0.4]},
        "n_lambda": [1, 0.1],
        "select": {"metric": "gckl", "keep": "sigma"},
    }
    node = run(study(method, replicates=6))["d/m"]
    tuned = analysis.select(node)
    assert (tuned["gckl"].values == node["gckl"].values.min(axis=-1)).all()
    assert (tuned["lam"] * tuned["n"]).values == pytest.approx(tuned["n_lambda"].values)
    assert "oracle" in tuned.attrs["tuning"]
    assert "oracle" not in analysis.select(node, "train_error").attrs["tuning"]


@pytest.mark.parametrize(
    ("method", "distribution", "metric", "slope", "log_power", "source"),
    [
        ({}, {}, "l2_squared", -0.8, 0, "Theorem 2.1"),
        ({}, {}, "sup_error", -0.3, 0, "Theorem 2.1"),
        ({}, {}, "excess_risk", -0.4, 0, "Lemma 4"),
        ({}, {"dimension": 2}, "l2_squared", -0.8, 1, "Theorem 2.1"),
        ({"lambda": {"decay": 0.5}}, {"dimension": 2}, "l2_squared", -0.5, 0, "Theorem 2.1"),
        ({"lambda": None, "C": 1}, {}, "l2_squared", -0.75, 0, "Theorem 2.1"),
        ({"loss": {"name": "hinge", "q": 2}}, {}, "l2_squared", -0.8, 0, "Theorem 2.2"),
        ({"loss": {"name": "hinge", "q": 2}}, {"p": "x"}, "l2_squared", NAN, 0, "reaches 0 or 1"),
        (
            {"kernel": {"name": "spline", "order": 1}, "lambda": {"decay": 2 / 3}},
            {},
            "l2_squared",
            NAN,
            0,
            "outside",
        ),
        ({"loss": "hinge"}, {}, "l2_squared", NAN, 0, "this loss"),
        ({"kernel": "gaussian"}, {}, "l2_squared", NAN, 0, "this kernel"),
        ({"lambda": [0.1, 0.01]}, {}, "l2_squared", NAN, 0, "tuned"),
        ({}, {"design": "equidistant"}, "l2_squared", NAN, 0, "random design"),
        (
            {"expected": {"metric": "l2_squared", "slope": -0.1}},
            {},
            "l2_squared",
            -0.1,
            0,
            "the scenario",
        ),
    ],
)
def test_predicted_slopes_are_those_of_the_theorems(
    tmp_path, method, distribution, metric, slope, log_power, source
):
    method = {"loss": "squared", "n_lambda": None, "lambda": {"scale": 0.01, "decay": 0.8}} | method
    scenario = study(method, {"p": "0.2 + 0.6*x1"} | distribution, n=9, points=16)
    prepare_store(tmp_path / "s.zarr", load_scenario(scenario))  # a prediction needs no fit
    node = open_results(tmp_path / "s.zarr")["d/m"]
    found = analysis.predicted_rate(analysis.select(node), metric)
    assert found["slope"] == pytest.approx(slope, nan_ok=True)
    assert found["log_power"] == log_power
    assert source in found["source"].item()


@pytest.mark.parametrize(
    ("estimate", "half", "word"),
    [
        (-0.83, 0.02, "agrees"),
        (-0.9, 0.02, "faster than the bound"),
        (-0.7, 0.02, "slower"),
        (-0.8, 0.2, "undecided"),
        (-0.86, 0.02, "undecided"),
    ],
)
def test_verdicts_use_the_tolerance(estimate, half, word):
    measured = xr.Dataset({"estimate": estimate, "low": estimate - half, "high": estimate + half})
    assert analysis.verdict(measured, xr.Dataset({"slope": -0.8, "tolerance": 0.05})).item() == word


@pytest.mark.slow
def test_no_fit_breaks_either_risk_bound(run):
    node = run(study({"loss": {"name": "hinge", "q": [1, 2, 3]}}, replicates=10))["d/m"]
    found = analysis.risk_bounds(node)
    assert not found["violations"].any()
    for_squares = np.sqrt(node["excess_surrogate_risk"].sel(loss_q=2)).mean("replicate")
    assert found["estimate"].sel(loss_q=2, quantity="psi_bound").values == pytest.approx(
        for_squares.values, rel=1e-4
    )


@pytest.mark.parametrize("lazy", [False, True])
def test_infinite_scores_count_in_every_estimate(lazy):
    data = scores([[1, 2, 3, INF, INF, NAN], [-INF, 1, 2, 3, 4, NAN]])
    data = data.chunk(replicate=2) if lazy else data
    found = analysis.quantiles(data, "excess_risk", [0.1, 0.25, 0.5, 0.6, 0.9])["estimate"]
    np.testing.assert_allclose(found, [[1.4, 2, 3, INF, INF], [-INF, 1, 2, 2.4, 3.6]])
    mean = analysis.summarize(data, "excess_risk")
    assert mean["estimate"].values.tolist() == [INF, -INF]
    assert mean["se"].isnull().all()
    difference = analysis.compare(data, data, "excess_risk")
    assert (difference["replicates"] == 5).all()
    assert difference["estimate"].isnull().all()


def test_a_quantile_at_a_whole_rank_is_untouched_by_its_neighbour():
    data = scores([[*range(8), *[INF] * 93]])  # in floating point, 0.07 * 100 is above 7
    assert analysis.quantiles(data, "excess_risk", [0.07])["estimate"] == 7


@pytest.mark.parametrize(("better", "best"), [("lower", 1), ("higher", 4)])
def test_an_infinite_score_can_be_the_best(better, best):
    data = scores([[[-INF, 0, INF]]], lam=[1, 2, 4])
    assert analysis.select(data, "excess_risk", better=better)["lam"] == best
