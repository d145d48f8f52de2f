"""Each fast route reaches the optimum of an independent solver, on a problem that takes it."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from svmstudy import fit_path
from svmstudy.kernels import KERNELS
from svmstudy.losses import LOSSES

PATH = 2.0 ** np.arange(-4, 7, 2)


def classes(n, dimension, distance=1.2):
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], n)
    return rng.normal(size=(n, dimension)) + y[:, None] * distance / np.sqrt(dimension), y


def fitted(x, y, loss, kernel, **options):
    fits = fit_path(x, y, loss=loss, kernel=kernel, lambdas=0.5 / PATH / len(y), **options)
    assert not fits.status.any()
    return fits


@pytest.mark.parametrize(("dimension", "sigma"), [(20, 0.5), (20, 2.0), (5, 0.8), (2, 0.15)])
def test_a_narrow_kernel_gives_libsvms_fits_and_support(dimension, sigma):
    x, y = classes(300, dimension)
    weight = np.linspace(0.5, 2, 300)
    fits = fitted(x, y, "hinge", {"name": "gaussian", "sigma": sigma}, sample_weight=weight)
    for C, values, count in zip(PATH, fits.decision_function(x), fits.n_support, strict=True):
        theirs = SVC(C=C, gamma=0.5 / sigma**2, tol=1e-9).fit(x, y, weight)
        assert values == pytest.approx(theirs.decision_function(x), abs=1e-4)
        assert count == theirs.n_support_.sum()


@pytest.mark.parametrize("loss", ["hinge", "absolute"])
def test_a_narrow_kernel_on_repeated_points_is_certified_and_repeats_exactly(loss):
    x, y = classes(400, 10)
    x[200:] = x[:200]
    first, second = (fitted(x, y, loss, {"name": "gaussian", "sigma": 1.0}) for _ in range(2))
    assert np.array_equal(first.coef, second.coef)
    on_twins = np.abs(first.coef).reshape(len(PATH), 2, 200) / PATH[:, None, None]
    both_free = ((on_twins > 1e-9) & (on_twins < 1 - 1e-9)).all(axis=1)
    assert not both_free[:, y[:200] == y[200:]].any()
    K = KERNELS.build("gaussian")(x, x)
    dual = (first.coef @ y - ((first.coef @ K) * first.coef).sum(axis=1) / 2) / PATH
    assert 400 * first.objective == pytest.approx(dual, rel=1e-7)


@pytest.mark.parametrize("distance", [0.3, 1.2, 6])
def test_a_linear_hinge_path_on_working_sets_equals_that_on_the_whole_matrix(distance):
    x, y = classes(1100, 8, distance)
    sets, whole = (fitted(x, y, "hinge", "linear", operator=each) for each in ("auto", "dense"))
    assert sets.decision_function(x) == pytest.approx(whole.decision_function(x), abs=1e-6)
    assert sets.n_support.tolist() == whole.n_support.tolist()


@pytest.mark.parametrize("distance", [1.2, 6])
def test_a_linear_logistic_path_equals_scikit_learns(distance):
    x, y = classes(3000, 8, distance)
    for C, values in zip(
        PATH, fitted(x, y, "logistic", "linear").decision_function(x), strict=True
    ):
        theirs = LogisticRegression(C=C, solver="newton-cholesky", tol=1e-14).fit(x, y)
        assert values == pytest.approx(theirs.decision_function(x), abs=1e-5)


def test_a_squared_hinge_has_no_coefficient_beyond_the_margin():
    x, y = classes(2000, 8)
    fits = fitted(x, y, {"name": "hinge", "q": 2}, "linear")
    assert np.array_equal(fits.coef != 0, y * fits.decision_function(x) < 1)


@pytest.mark.parametrize("loss", ["squared", "logistic", {"name": "hinge", "q": 2}])
@pytest.mark.parametrize(("dimension", "sigma"), [(5, 3.0), (20, 6.0), (20, 1.5)])
def test_a_smooth_loss_on_a_large_dense_matrix_is_stationary(loss, dimension, sigma):
    x, y = classes(450, dimension)
    fits = fitted(x, y, loss, {"name": "gaussian", "sigma": sigma})
    f = fits.coef @ rbf_kernel(x, gamma=0.5 / sigma**2) + fits.intercept[:, None]
    wanted = -y * LOSSES.build(loss).derivative(y * f)
    assert fits.coef / PATH[:, None] == pytest.approx(wanted, abs=1e-5)
    assert fits.coef.sum(axis=1) == pytest.approx(0, abs=1e-9)
