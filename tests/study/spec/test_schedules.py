"""Any number may follow n. At each n the study is then the one with that number written out."""

import numpy as np
import pytest
import xarray as xr
from scipy.stats import norm
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import svmstudy
from helpers import chunk_files, estimator, group_of, scored, study
from svmstudy import InputError, analysis, load_scenario

TWO = {"name": "twonorm", "dimension": 2}
LINEAR = {"kernel": "linear", "n_lambda": 1}
CLASSES = {"classes": [{"design": "norm"}, {"design": {"name": "norm", "loc": 1}}]}


def gaussian(sigma):
    return {"kernel": {"name": "gaussian", "sigma": sigma}}


@pytest.mark.parametrize(
    ("written", "at_16"),
    [
        (gaussian("c * n^(-1 / (2 + d))") | {"constants": {"c": 3}}, gaussian(1.5)),
        ({"n_lambda": None, "lambda": "log2(n) / n"}, {"n_lambda": None, "lambda": 0.25}),
        ({"loss": {"name": "hinge", "q": "1 + 8/n"}}, {"loss": {"name": "hinge", "q": 1.5}}),
        ({"threshold": "4 / n"}, {"threshold": 0.25}),
        (gaussian("1 / 4"), gaussian(0.25)),
        (
            estimator(KNeighborsClassifier, parameters={"n_neighbors": "sqrt(n) + 0.6"}),
            estimator(KNeighborsClassifier, parameters={"n_neighbors": 5}),
        ),
        (
            estimator(make_pipeline(SVC()), parameters={"svc__gamma": "1/d", "svc__kernel": "rbf"}),
            estimator(make_pipeline(SVC(gamma=0.5))),
        ),
    ],
)
def test_a_method_equals_that_with_the_numbers_written_out(written, at_16):
    ours, theirs = (scored(LINEAR | keys, TWO, 16, points=64)[0] for keys in (written, at_16))
    np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize(
    ("written", "at_16"),
    [
        (TWO | {"dimension": "r * n", "constants": {"r": 0.3}}, TWO | {"dimension": 5}),
        (TWO | {"noise_features": "n / 8"}, TWO | {"noise_features": 2}),
        (TWO | {"sampling_shares": ["4/n", "1 - 4/n"]}, TWO | {"sampling_shares": [0.25, 0.75]}),
        (TWO | {"cost": {"false_negative": "n / 8"}}, TWO | {"cost": {"false_negative": 2}}),
        (
            {"name": "gaussians", "means": [0, "4 / sqrt(n)"], "shares": ["1 - 4/n", "4/n"]},
            {"name": "gaussians", "means": [0, 1], "shares": [0.75, 0.25]},
        ),
        (CLASSES | {"shares": ["1 - 4/n", "4/n"]}, CLASSES | {"shares": [0.75, 0.25]}),
        ({"p": "expit(x - n / 32)"}, {"p": "expit(x - n / 32)", "parameters": {"n": 16}}),
        (
            TWO | {"outliers": {"share": "2 / n", "name": "ringnorm"}, "test": {"a": "n / 32"}},
            TWO | {"outliers": {"share": 0.125, "name": "ringnorm"}, "test": {"a": 0.5}},
        ),
    ],
)
def test_a_distribution_gives_the_samples_and_scores_of_that_written_out(written, at_16):
    np.testing.assert_equal(*(scored(LINEAR, keys, 16, points=64) for keys in (written, at_16)))
    spelt = group_of(written, LINEAR).canonical()
    assert group_of(spelt["distribution"], LINEAR).canonical() == spelt


def test_a_parameter_of_own_code_is_whole_only_where_it_must_be():
    def method(x, y, size: int, power=1, mode="n", part=0):
        return None

    given = {"size": "n / 3", "power": "n / 3", "mode": "d", "part": "floor(n / 3)"}
    group = group_of(
        TWO, {"loss": None, "kernel": None, "n_lambda": None, "fit": method, "parameters": given}
    )
    bound = group.model(0, {}, 20).function.keywords
    assert bound == {"size": 7, "power": 20 / 3, "mode": "d", "part": 6}
    assert type(bound["part"]) is int
    forest = group_of(
        TWO, estimator(RandomForestClassifier, parameters={"min_samples_leaf": "n/50"})
    )
    assert [forest.model(0, {}, n).min_samples_leaf for n in (20, 120)] == [0.4, 2]


@pytest.mark.parametrize(
    ("method", "distribution", "message"),
    [
        (gaussian("1 - n / 30"), TWO, "methods.m: .* at n = 40: sigma must be positive"),
        ({"n_lambda": "30 - n"}, TWO, "at n = 40: the penalty's size must be positive"),
        ({"loss": {"name": "hinge", "q": "30 / n"}}, TWO, "at n = 40: q must"),
        (gaussian("1 / (n - 20)"), TWO, r'at n = 20: "1 / \(n - 20\)" comes to inf'),
        ({}, TWO | {"dimension": "n / 100"}, "distributions.d: at n = 20: dimension must be"),
        ({}, {"p": "expit(x3)", "dimension": "n / 10"}, "at n = 20: p names x3"),
        ({}, TWO | {"a": "1 / d"}, 'unknown variable "d"'),
        (gaussian("c / n"), TWO, 'kernel.sigma: expected a finite number.*unknown variable "c"'),
        (gaussian(["1 / n", "2 / n"]), TWO, "a grid cannot hold formulas"),
        ({"constants": {"c": [1, 2]}}, TWO, "constants.c: no formula uses it"),
        ({"constants": {"n": 1}}, TWO, "this name is taken"),
    ],
)
def test_an_illegal_value_is_refused_with_its_n(method, distribution, message):
    with pytest.raises(InputError, match=message):
        load_scenario(study(LINEAR | method, distribution))


def scheduled(ratios, widths, n, *metrics):
    method = gaussian("c * sqrt(d)") | {"n_lambda": None, "lambda": "k * c / n"}
    method |= {"constants": {"c": widths, "k": [1, 0.1]}, "metrics": ["default", *metrics]}
    population = {"name": "twonorm", "dimension": "r * n", "a": 0.5, "constants": {"r": ratios}}
    return study(method, population, n=n, points=64)


def test_the_values_are_coordinates_and_a_grown_store_equals_a_fresh_one(run, tmp_path, recwarn):
    run(scheduled(0.2, 1, [20], "curve"), store := tmp_path / "s.zarr")
    whole = scheduled([0.1, 0.2], [1, 2], [10, 20, 30], "curve")
    grown, fresh = (run(whole, out)["d/m"].to_dataset() for out in (store, None))
    xr.testing.assert_allclose(grown.transpose(*fresh.dims), fresh.transpose(*fresh.dims))
    assert fresh["d"].values.tolist() == [[1, 2], [2, 4], [3, 6]]
    assert (fresh["sigma"] == fresh["const_c"] * np.sqrt(fresh["d"])).all()
    assert abs(fresh["lam"] - fresh["const_k"] * fresh["const_c"] / fresh["n"]).max() < 1e-15
    assert fresh["bayes_risk"].values == pytest.approx(norm.cdf(-np.sqrt(fresh["d"].values) / 2))
    assert set(analysis.select(fresh)["risk"].dims) == {"n", "replicate", "dist_r"}
    assert svmstudy.replay(store, "m", n=10, replicate=1, dist_r=0.2)["x"].shape == (10, 2)
    assert svmstudy.sample(whole, "d", n=50, replicate=0, dist_r=0.2)[0].shape == (50, 10)
    assert svmstudy.verify(store).ok
    assert not [warning for warning in recwarn if warning.category is RuntimeWarning]


def test_a_vector_that_would_outgrow_its_store_is_refused(run, tmp_path):
    def scenario(*n):
        return study(LINEAR | {"metrics": ["risk", "beta"]}, TWO | {"dimension": "n / 5"}, n=n)

    run(scenario(20), store := tmp_path / "s.zarr")
    beta = run(scenario(10), store)["d/m"]["beta"]
    assert beta.count("feature").values.tolist() == [[2, 2], [4, 4]]
    with pytest.raises(InputError, match="the new sizes need a longer beta"):
        run(scenario(10, 30), store)


def test_the_attribute_dimension_keeps_up_with_new_sizes(run, tmp_path):
    for sizes, dimension in [([20], 4), ([10, 40], [2, 4, 8])]:
        tree = run(study(LINEAR, TWO | {"dimension": "n / 5"}, n=sizes), tmp_path / "s.zarr")
        assert tree["d/m"].attrs["dimension"] == dimension


def test_an_oracle_is_known_to_be_noisy_once_a_new_size_needs_test_points(run, tmp_path):
    method = {"loss": "squared", "kernel": "gaussian", "n_lambda": [1, 0.1], "metrics": "default"}
    for sizes, is_noisy in [([10], False), ([10, 20], True)]:
        tree = run(study(method, TWO | {"dimension": "n / 10"}, n=sizes), tmp_path / "s.zarr")
        assert ("bias_warning" in analysis.select(tree["d/m"], "risk").attrs) == is_noisy
    assert svmstudy.verify(tmp_path / "s.zarr").ok


def test_a_formula_in_place_of_a_stored_grid_is_refused_as_a_change(run, tmp_path):
    run(study(LINEAR | gaussian([1, 2]), TWO, points=64), store := tmp_path / "s.zarr")
    with pytest.raises(InputError, match="sigma"):
        run(study(LINEAR | gaussian("1 / n"), TWO, points=64), store)


def test_one_se_takes_the_largest_lambda_of_a_constant_that_the_kernel_shares(run):
    method = gaussian("c") | {"n_lambda": "c / 10", "constants": {"c": [0.5, 1, 2]}}
    method |= {"select": {"metric": "cv_error", "one_se": True}}
    fits = run(study(LINEAR | method, TWO, points=64))["d/m"].to_dataset().compute()
    least = fits.isel(const_c=fits["cv_error"].isel(const_c=[2, 1, 0]).argmin("const_c") * -1 + 2)
    near = fits["cv_error"] <= (least["cv_error"] + least["cv_error_se"]).variable + 1e-12
    expected = fits["const_c"].where(near).max("const_c")
    np.testing.assert_equal(analysis.select(fits)["const_c"].values, expected.values)


def test_rounds_widen_a_constant_and_a_repair_restores_a_lost_chunk(run, shared_workers, tmp_path):
    method = gaussian("c * sqrt(d)") | {"constants": {"c": [0.125, 0.25]}, "widen": 2}
    until = {"metric": "risk * n / d", "relative_error": 0.5}
    scenario = study(LINEAR | method, TWO | {"dimension": "n / 10"}, points=64, until=until)
    with pytest.warns(RuntimeWarning, match="optima remain at the largest const_c"):
        fits = run(scenario, store := tmp_path / "s.zarr")["d/m"].to_dataset().compute()
    assert fits["const_c"].values.tolist() == [0.125, 0.25, 0.5, 1]
    assert (fits["sigma"] == fits["const_c"] * np.sqrt(fits["n"] / 10)).all()
    max(chunk_files(store)).write_bytes(b"torn")
    svmstudy.verify(store, repair=True)
    xr.testing.assert_equal(svmstudy.open_results(store)["d/m"].to_dataset(), fits)
