"""The distance kernels, own kernels like them, the 1-norm, and the median between classes."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from helpers import scored, study
from svmstudy import InputError, fit_path
from svmstudy.contracts import kernel_breaches
from svmstudy.kernels import KERNELS

RNG = np.random.default_rng(8)
X, POINTS = RNG.normal(size=(40, 3)) + 5, RNG.normal(size=(15, 3)) + 5
Y = np.where(np.sin(2 * X[:, 0]) + RNG.normal(size=40) / 2 > 0, 1, -1)
CLASSES = np.digitize(X[:, 0] + X[:, 1], [9.4, 10.6])
METRICS = {1: "cityblock", 2: "euclidean"}
TWONORM = {"name": "twonorm", "dimension": 3}


def root_distance(s, t):
    return -np.sqrt(cdist(s, t))


def fit(kernel, y=Y, loss="hinge", lambdas=(0.1, 0.004), **keys):
    return fit_path(X, y, loss=loss, kernel=kernel, lambdas=lambdas, **keys)


@pytest.mark.parametrize(
    ("kernel", "matrix"),
    [
        ({"name": "distance", "norm": 1}, lambda s, t: -cdist(s, t, "cityblock")),
        ("distance", lambda s, t: -cdist(s, t)),
        (root_distance, root_distance),
    ],
)
@pytest.mark.parametrize(
    ("loss", "value"), [("hinge", lambda z: cp.pos(1 - z)), ("logistic", lambda z: cp.logistic(-z))]
)
def test_a_conditionally_definite_fit_is_the_best_whose_coefficients_sum_to_zero(
    kernel, matrix, loss, value
):
    fits, K = fit(kernel, loss=loss), matrix(X, X)
    assert not fits.status.any()
    basis = np.linalg.svd(np.ones((1, len(X))))[2][1:].T
    root = np.linalg.cholesky(basis.T @ K @ basis)
    for lam, objective in zip(fits.lambdas, fits.objective, strict=True):
        theta, b = cp.Variable(len(root)), cp.Variable()
        risk = cp.mean(value(cp.multiply(Y, K @ basis @ theta + b)))
        problem = cp.Problem(cp.Minimize(risk + lam * cp.sum_squares(root.T @ theta)))
        assert objective == pytest.approx(problem.solve(cp.CLARABEL), rel=1e-6)
    f = fits.decision_function(POINTS)
    assert f == pytest.approx(fits.intercept[:, None] + fits.coef @ matrix(X, POINTS))
    assert np.array_equal(pickle.loads(pickle.dumps(fits)).decision_function(POINTS), f)


@pytest.mark.parametrize(
    ("loss", "scheme"), [("llw", None), ("hinge", "pairwise"), ("squared", "one_vs_rest")]
)
def test_k_classes_fit_as_with_the_kernel_of_brownian_motion(loss, scheme):
    def brownian(s, t):
        return np.linalg.norm(s, axis=1)[:, None] + np.linalg.norm(t, axis=1) - cdist(s, t)

    ours, theirs = (fit(each, CLASSES, loss, multiclass=scheme) for each in ("distance", brownian))
    assert not ours.status.any()
    assert ours.objective == pytest.approx(theirs.objective)
    assert ours.decision_function(POINTS) == pytest.approx(theirs.decision_function(POINTS))


def test_the_perceptron_kernel_separates_any_sample_and_the_stump_kernel_does_not():
    square, parity = [[0, 0], [0, 1], [1, 0], [1, 1]], [1, -1, -1, 1]
    keys = {"loss": "hard_margin", "lambdas": None}
    fits = fit_path(square, parity, kernel="distance", **keys)
    assert fits.decision_function(square)[0] == pytest.approx(parity)
    with pytest.warns(RuntimeWarning, match="not separable"):
        fit_path(square, parity, kernel={"name": "distance", "norm": 1}, **keys)


def test_the_contract_takes_a_conditionally_definite_kernel_and_not_its_negative():
    assert not [*kernel_breaches(KERNELS.build(root_distance), X)]
    assert [*kernel_breaches(KERNELS.build(cdist), X)]


@pytest.mark.parametrize("dimension", [1, 3])
def test_a_distance_kernel_is_scored_and_left_out_as_its_refits_are(dimension):
    method = {"kernel": "distance", "n_lambda": 2.0, "metrics": ["risk", "loo_loss"]}
    fields, x, y = scored(method, TWONORM | {"dimension": dimension}, 25)
    keys = {"loss": "hinge", "kernel": "distance", "lambdas": 2 / 25}
    f = [
        fit_path(x, y, sample_weight=1 - row, **keys).decision_function(x)[0] @ row
        for row in np.eye(25)
    ]
    assert fields["loo_loss"] == pytest.approx(np.maximum(1 - (2 * y - 1) * f, 0).mean())
    points = np.random.default_rng(0).normal(size=(40_000, dimension))
    fits, shift = fit_path(x, y, **keys), 2 / np.sqrt(dimension)
    sides = [np.mean(s * fits.decision_function(points + s * shift) < 0) for s in (1, -1)]
    assert fields["risk"] == pytest.approx(min(np.mean(sides), 1 - np.mean(sides)), abs=0.005)


@pytest.mark.parametrize("norm", [1, 2])
def test_laplace_is_the_exponential_of_the_distance_in_its_norm(norm):
    kernel = KERNELS.build({"name": "laplace", "sigma": 2, "norm": norm})
    assert kernel(X, POINTS) == pytest.approx(np.exp(-cdist(X, POINTS, METRICS[norm]) / 2))


def test_a_grid_of_norms_scores_each_as_it_is_scored_alone(run):
    def risks(norm):
        kernel = {"name": "laplace", "sigma": [1, 4], "norm": norm}
        return run(study({"kernel": kernel}, TWONORM, n=20))["d/m"]["gckl"]

    assert np.array_equal(risks([1, 2]).sel(norm=1).squeeze(), risks(1).squeeze())


@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize(("y", "scheme"), [(Y, None), (CLASSES, "pairwise")])
def test_median_between_is_over_the_pairs_of_different_classes(norm, y, scheme):
    median = np.median(cdist(X, X, METRICS[norm])[y[:, None] != y])
    table = {"name": "laplace", "norm": norm}
    for given, sigma in [
        ({"sigma": "median_between"}, median),
        ({"sigma": 0.5, "unit": "median_between"}, median / 2),
        ({"sigma": "median"}, np.median(cdist(X, X, METRICS[norm])[np.triu_indices(len(X), 1)])),
    ]:
        ours = pickle.loads(pickle.dumps(fit(table | given, y, multiclass=scheme)))
        theirs = fit(table | {"sigma": sigma}, y, multiclass=scheme)
        assert ours.decision_function(POINTS) == pytest.approx(theirs.decision_function(POINTS))


def test_the_replicates_of_a_fixed_design_each_have_their_own_median_between(run):
    method = {"kernel": {"name": "gaussian", "sigma": "median_between"}}
    design = {"name": "tent", "design": "equidistant"}
    together = run(study(method, design, n=20))["d/m"]["objective"].squeeze()
    for number in range(2):
        _, x, y = scored(method, design, 20, number)
        kernel = {"name": "gaussian", "sigma": np.median(cdist(x, x)[y[:, None] != y])}
        alone = fit_path(x, y, loss="hinge", kernel=kernel, lambdas=together["n_lambda"] / 20)
        assert together.isel(replicate=number).values == pytest.approx(alone.objective)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"name": "distance", "norm": 3}, "1 or 2"),
        ({"name": "matern", "norm": 1}, "only nu = 0.5"),
        ({"name": "gaussian", "sigma": "median", "unit": "median_between"}, "different medians"),
    ],
)
def test_a_norm_or_a_unit_that_cannot_serve_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        KERNELS.build(table)
