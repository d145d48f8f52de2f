import numpy as np
import pytest
from scipy.integrate import quad
from sklearn.gaussian_process.kernels import RBF, Matern

from svmstudy.contracts import kernel_breaches
from svmstudy.kernels import KERNELS
from svmstudy.kernels.operators import make_gram

POINTS = np.random.default_rng(0).random((40, 3))


@pytest.mark.parametrize("name", KERNELS.factories)
@pytest.mark.parametrize("dimension", [1, 3])
def test_every_kernel_keeps_the_contract(name, dimension):
    assert not list(kernel_breaches(KERNELS.build(name), POINTS[:, :dimension]))


@pytest.mark.parametrize(("order", "value"), [(1, -0.10166667), (2, -0.0612875), (3, -0.06016026)])
def test_spline_kernel_has_its_check_values(order, value):
    kernel = KERNELS.build({"name": "spline", "order": order})
    assert kernel(np.array([[0.2]]), np.array([[0.7]]))[0, 0] == pytest.approx(value, abs=1e-8)


@pytest.mark.parametrize("order", [1, 2, 6])
def test_spline_kernel_spans_functions_of_integral_zero(order):
    kernel = KERNELS.build({"name": "spline", "order": order})
    integral = quad(lambda t: kernel(np.array([[0.3]]), np.array([[t]]))[0, 0], 0, 1, points=[0.3])
    assert integral[0] == pytest.approx(0, abs=1e-14)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"name": "gaussian"}, RBF(0.4)),
        ({"name": "laplace"}, Matern(0.4, nu=0.5)),
        *(({"name": "matern", "nu": nu}, Matern(0.4, nu=nu)) for nu in (1.5, 2.5)),
    ],
)
def test_radial_kernels_equal_scikit_learns(ours, theirs):
    assert KERNELS.build(ours | {"sigma": 0.4})(POINTS, POINTS[:7]) == pytest.approx(
        theirs(POINTS, POINTS[:7])
    )


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dimension", [1, 10])
def test_gaussian_kernel_is_exact_in_any_memory_layout(dimension, order):
    x = np.asarray(np.random.default_rng(2).random((50, dimension)), order=order)
    ours = KERNELS.build({"name": "gaussian", "sigma": 0.7})(x, x[::3])
    np.testing.assert_allclose(ours, RBF(0.7)(x, x[::3]), rtol=1e-14)


@pytest.mark.parametrize(
    ("kernel", "dimension"),
    [
        *(({"name": "spline", "order": m}, 1) for m in (1, 2, 3, 4, 7)),
        ({"name": "gaussian", "sigma": 0.09}, 1),
        ({"name": "gaussian", "sigma": 1.5}, 2),
        ({"name": "polynomial", "degree": 3, "offset": 0.5}, 3),
        ("linear", 3),
    ],
    ids=str,
)
def test_structured_operators_agree_with_the_dense_matrix(kernel, dimension):
    rng, kernel = np.random.default_rng(1), KERNELS.build(kernel)
    x, new = rng.random((600, dimension)), rng.random((50, dimension))
    x[:6, 0] = 0, 1, 0.5, 0.5, 0.5 + 1e-13, 1e-9
    fast, dense = make_gram(kernel, x), make_gram(kernel, x, "dense")
    assert not fast.is_dense
    coef, noise = rng.normal(size=(3, 600)), 10 ** rng.uniform(-5, 5, 600)
    assert fast.multiply(coef) == pytest.approx(dense.multiply(coef), abs=1e-11)
    assert fast.evaluator(new)(coef) == pytest.approx(dense.evaluator(new)(coef), abs=1e-9)
    solved = dense.factor(noise).solve(coef[0])
    assert fast.factor(noise).solve(coef[0]) == pytest.approx(solved, abs=1e-7 * abs(solved).max())
    assert fast.factor(noise).diagonal() == pytest.approx(dense.factor(noise).diagonal(), rel=1e-6)


def test_a_low_rank_factors_bound_covers_its_real_error():
    rng, kernel = np.random.default_rng(2), KERNELS.build({"name": "gaussian", "sigma": 0.09})
    x, coef = rng.random((1500, 1)), rng.choice([-1.0, 1.0], (20, 1500))
    gram, wide = make_gram(kernel, x), x.astype(np.longdouble)
    features = gram.features.astype(np.longdouble)
    left_out = (
        np.exp(-((wide - wide.T) ** 2) / (2 * np.longdouble(0.09) ** 2)) - features @ features.T
    )
    assert (np.abs(((coef @ left_out) * coef).sum(axis=1)) <= gram.uncertainty(coef)).all()
