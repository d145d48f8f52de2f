import pickle
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.svm import SVC

from helpers import tent_sample
from svmstudy import Status, fit_path
from svmstudy.kernels import KERNELS
from svmstudy.losses import LOSSES

CONVEX = [
    *({"name": "hinge", "q": q} for q in (1, 1.05, 1.5, 2, 3)),
    *({"name": "absolute", "q": q} for q in (1, 1.3, 2)),
    *("arc_x4", "logistic", "deviance", "exponential"),
    *("dwd", {"name": "lum", "a": 3, "c": 0}, {"name": "huber", "delta": 0.2}, "pinball"),
]
KERNEL_CHOICES = [
    *({"name": "spline", "order": m} for m in (1, 2, 3)),
    *({"name": "gaussian", "sigma": sigma} for sigma in (0.05, 0.4)),
    *("linear", {"name": "polynomial", "degree": 3}, "laplace", {"name": "matern", "nu": 2.5}),
]


@st.composite
def problems(draw):
    """Often degenerate: tiny, with repeated x, pure noise or no noise."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n = draw(st.sampled_from([2, 3, 7, 30, 90]))
    x = rng.random((n, draw(st.sampled_from([1, 1, 2]))))
    x = np.round(x * 5) / 5 if draw(st.booleans()) else x
    p = draw(st.sampled_from([1 - abs(1 - 2 * x[:, 0]), x[:, 0] > 0.5, np.full(n, 0.5)]))
    y = np.where(rng.random(n) < p, 1, -1)
    y[:2] = -1, 1
    return {
        "x": x,
        "y": y,
        "loss": draw(st.sampled_from(CONVEX)),
        "kernel": draw(st.sampled_from(KERNEL_CHOICES)),
        "lambdas": 2.0 ** rng.integers(-14, 5, 3) / n,
        "sample_weight": 0.1 + 2 * rng.random(n) if draw(st.booleans()) else np.ones(n),
    }


@pytest.mark.slow
@settings(max_examples=150)
@given(problems())
def test_every_operator_certifies_the_same_objective(problem):
    automatic = fit_path(**problem)
    assert (automatic.status == Status.CERTIFIED).all()
    K = KERNELS.build(problem["kernel"])(problem["x"], problem["x"])
    h = automatic.coef @ K
    losses = LOSSES.build(problem["loss"]).value(problem["y"] * (h + automatic.intercept[:, None]))
    objective = (problem["sample_weight"] * losses).mean(axis=1)
    objective += problem["lambdas"] * (automatic.coef * h).sum(axis=1)
    assert automatic.objective == pytest.approx(objective, rel=1e-7)
    for operator in ("dense", "low_rank"):
        other = fit_path(**problem, operator=operator)
        assert (other.status == Status.CERTIFIED).all()
        assert other.objective == pytest.approx(automatic.objective, rel=2e-7)


@pytest.mark.parametrize("q", [1, 1.5, 4])
def test_objective_equals_a_conic_solvers(q):
    x, y = tent_sample(40)
    K = KERNELS.build({"name": "matern", "sigma": 0.3})(x[:, None], x[:, None])
    root, theta, b = np.linalg.cholesky(K), cp.Variable(40), cp.Variable()
    loss = cp.sum(cp.power(cp.pos(1 - cp.multiply(y, root @ theta + b)), q)) / 40
    best = cp.Problem(cp.Minimize(loss + 1e-3 * cp.sum_squares(theta))).solve(cp.CLARABEL)
    fits = fit_path(
        x, y, loss={"name": "hinge", "q": q}, kernel={"name": "matern", "sigma": 0.3}, lambdas=1e-3
    )
    assert fits.objective[0] == pytest.approx(best, rel=1e-6)


def test_hinge_equals_libsvm_at_a_mild_penalty():
    x, y = tent_sample(80)
    theirs = SVC(C=2.0, gamma=1 / (2 * 0.2**2), tol=1e-9).fit(x[:, None], y)
    ours = fit_path(x, y, loss="hinge", kernel={"name": "gaussian", "sigma": 0.2}, lambdas=1 / 320)
    assert ours.decision_function(x)[0] == pytest.approx(
        theirs.decision_function(x[:, None]), abs=1e-4
    )
    assert ours.n_support[0] == theirs.n_support_.sum()


def test_lambdas_come_back_in_the_order_given():
    (x, y), lambdas = tent_sample(60), [1e-6, 1e-2, 1e-8, 1e-2, 1e-4]
    path = fit_path(x, y, loss="hinge", kernel="spline", lambdas=lambdas)
    alone = [fit_path(x, y, loss="hinge", kernel="spline", lambdas=lam) for lam in lambdas]
    assert path.decision_function(x) == pytest.approx(
        np.vstack([one.decision_function(x) for one in alone]), abs=1e-6
    )


@pytest.mark.parametrize("loss", [*CONVEX, "sigmoid", "psi"], ids=str)
def test_a_zero_weight_drops_the_row_and_keeps_n_lambda(loss):
    x, y = tent_sample(50)
    weight = np.tile([1.0, 0, 2, 0.5, 1], 10)
    kept, common = weight > 0, {"loss": loss, "kernel": "spline"}
    whole = fit_path(x, y, lambdas=0.01 / 50, sample_weight=weight, **common)
    dropped = fit_path(x[kept], y[kept], lambdas=0.01 / 40, sample_weight=weight[kept], **common)
    assert whole.decision_function(x) == pytest.approx(dropped.decision_function(x), abs=1e-6)
    assert not whole.coef[0, ~kept].any()


def test_squared_hinge_equals_least_squares_when_no_margin_exceeds_one():
    x, y = tent_sample(100)
    squares = fit_path(x, y, loss="squared", kernel="spline", lambdas=3e-3).decision_function(x)
    assert (y * squares).max() < 1
    hinge = fit_path(x, y, loss={"name": "hinge", "q": 2}, kernel="spline", lambdas=3e-3)
    assert hinge.decision_function(x) == pytest.approx(squares, abs=1e-9)


def test_deviance_is_half_the_logistic_fit_at_a_quarter_of_lambda():
    x, y = tent_sample(70)
    deviance = fit_path(x, y, loss="deviance", kernel="spline", lambdas=4e-5)
    logistic = fit_path(x, y, loss="logistic", kernel="spline", lambdas=1e-5)
    assert 2 * deviance.decision_function(x) == pytest.approx(
        logistic.decision_function(x), abs=1e-6
    )


@pytest.mark.parametrize("operator", ["dense", "low_rank"])
def test_a_spectral_path_of_least_squares_solves_its_linear_system(operator):
    (x, y), lambdas, kernel = (
        tent_sample(60),
        np.logspace(-7, 0, 15),
        {"name": "gaussian", "sigma": 0.2},
    )
    weight = np.linspace(0.5, 2, 60)
    fits = fit_path(
        x,
        y,
        loss="squared",
        kernel=kernel,
        lambdas=lambdas,
        sample_weight=weight,
        operator=operator,
    )
    residual = y - fits.decision_function(x)
    assert residual == pytest.approx(60 * lambdas[:, None] * fits.coef / weight, abs=1e-7)


@pytest.mark.parametrize(
    "loss", ["hinge", {"name": "hinge", "q": 2}, "squared", "logistic"], ids=str
)
@pytest.mark.parametrize(
    "kernel",
    [{"name": "spline", "order": 1}, "spline", {"name": "gaussian", "sigma": 0.09}],
    ids=str,
)
@pytest.mark.slow
def test_a_large_random_design_is_certified_without_a_matrix(loss, kernel):
    x, y = tent_sample(20001)
    tracemalloc.start()
    fits = fit_path(x, y, loss=loss, kernel=kernel, lambdas=2.0**-13 / 20001)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fits.status[0] == Status.CERTIFIED
    assert peak < len(y) ** 2  # an eighth of the matrix
    assert np.sign(fits.decision_function([0.1, 0.5, 0.9])[0]).tolist() == [-1, 1, -1]


def test_coefficients_of_a_large_unsorted_sample_come_back_in_its_own_order():
    x, y = tent_sample(20_000)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    fits = fit_path(x, y, loss="squared", kernel="spline", lambdas=1e-4, sample_weight=weight)
    h = KERNELS.build("spline")(x.reshape(-1, 1)[:50], x.reshape(-1, 1)) @ fits.coef[0]
    residual = y[:50] - h - fits.intercept[0]
    assert fits.coef[0, :50] * 1e-4 * len(y) == pytest.approx(weight[:50] * residual, abs=1e-8)
    assert fits.norm2[0] == pytest.approx(fits.coef[0] @ fits.decision_function(x)[0])


@pytest.mark.parametrize(
    "kernel",
    ["spline", {"name": "spline", "order": 1}, {"name": "gaussian", "sigma": 0.03}],
    ids=str,
)
def test_a_fit_without_the_matrix_counts_the_same_support_vectors(kernel):
    x, y = tent_sample(850)
    common = {"loss": "hinge", "kernel": kernel, "lambdas": 2.0 ** -np.array([1, 7, 13]) / 850}
    counted = fit_path(x, y, **common).n_support
    assert counted == pytest.approx(fit_path(x, y, operator="dense", **common).n_support, rel=0.01)


@pytest.mark.parametrize("loss", ["hinge", "logistic", "squared", "psi"])
@pytest.mark.parametrize("label", [-1, 1])
def test_one_class_gives_the_constant_rule(loss, label):
    fits = fit_path([0.1, 0.4, 0.8], [label] * 3, loss=loss, kernel="spline", lambdas=[1e-3, 1])
    assert (fits.status == Status.ONE_CLASS).all()
    assert (fits.decision_function([0.0, 0.5]) == label).all()


def test_conflicting_labels_at_one_point_give_the_zero_function():
    fits = fit_path([0.3] * 6, [1, -1] * 3, loss="hinge", kernel="gaussian", lambdas=1e-4)
    assert fits.objective[0] == pytest.approx(1)
    assert fits.decision_function([0.3, 0.9]) == pytest.approx(np.zeros((1, 2)), abs=1e-9)


def test_hard_margin_of_two_points_is_their_bisector():
    fits = fit_path(
        [[0, 0], [2, 0], [5, 1]], [-1, 1, 1], loss="hard_margin", kernel="linear", lambdas=None
    )
    assert fits.objective[0] == pytest.approx(1)
    assert fits.decision_function([[1, 7], [3, 0]])[0] == pytest.approx([0, 2], abs=1e-9)


@pytest.mark.parametrize(("x", "kernel"), [([0, 1, 2], "linear"), ([0.5, 0.5, 0.9], "gaussian")])
def test_hard_margin_says_when_a_sample_is_not_separable(x, kernel):
    with pytest.warns(RuntimeWarning, match="not separable"):
        fits = fit_path(x, [1, -1, 1], loss="hard_margin", kernel=kernel, lambdas=None)
    assert fits.status[0] == Status.NOT_SEPARABLE
    assert np.isnan(fits.objective[0])


@pytest.mark.parametrize("name", ["sigmoid", "psi"])
def test_a_non_convex_fit_is_a_local_minimum_below_its_hinge_start(name):
    (x, y), lam, loss = tent_sample(80), 1e-5, LOSSES.build(name)
    K = KERNELS.build("spline")(x[:, None], x[:, None])

    def objective(coef, b):
        return loss.value(y * (K @ coef + b)).mean() + lam * coef @ K @ coef

    fits, hinge = (
        fit_path(x, y, loss=each, kernel="spline", lambdas=lam) for each in (name, "hinge")
    )
    assert fits.status[0] == Status.NO_CERTIFICATE
    assert fits.objective[0] == pytest.approx(objective(fits.coef[0], fits.intercept[0]))
    assert fits.objective[0] < objective(hinge.coef[0], hinge.intercept[0])
    for step in np.random.default_rng(0).normal(size=(200, 81)) * 1e-4:
        assert (
            objective(fits.coef[0] + step[1:], fits.intercept[0] + step[0])
            >= fits.objective[0] - 1e-9
        )


@pytest.mark.parametrize("loss", ["hinge", "logistic", "squared"])
def test_a_penalty_beyond_float64_is_inexact_and_not_nan(loss):
    x, y = tent_sample(80)
    with pytest.warns(RuntimeWarning, match="did not reach"):
        fits = fit_path(x, y, loss=loss, kernel="gaussian", lambdas=1e-22)
    assert fits.status[0] == Status.INEXACT
    assert np.isfinite(fits.decision_function(x)).all()


def test_fits_survive_a_pickle_without_their_matrix():
    x, y = tent_sample(300)
    fits = fit_path(x, y, loss="hinge", kernel="gaussian", lambdas=1e-3)
    assert len(pickle.dumps(fits)) < 20_000
    assert pickle.loads(pickle.dumps(fits)).decision_function(x) == pytest.approx(
        fits.decision_function(x), abs=1e-9
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x": [0.1, np.nan, 0.3]}, "x contains NaN"),
        ({"x": [0.1, np.inf, 0.3]}, "infinite"),
        ({"x": [0.1, 1.2, 0.3]}, "unit cube"),
        ({"x": [], "y": []}, "empty"),
        ({"y": [1, -1]}, "differ in length"),
        ({"y": [1, -1, 0]}, "y must hold"),
        ({"y": [0, 1, 2]}, "multiclass"),
        ({"lambdas": [1, 0]}, "positive"),
        ({"lambdas": None}, "needs lambdas"),
        ({"loss": "hard_margin"}, "no penalty"),
        ({"sample_weight": [1, -1, 1]}, "negative"),
        ({"sample_weight": [1, 1]}, "differ in length"),
        ({"loss": "hing"}, 'Did you mean "hinge"'),
        ({"loss": {"name": "hinge", "q": 0.5}}, "q must"),
        ({"kernel": {"name": "gaussian", "sigm": 1}}, 'Did you mean "sigma"'),
        ({"cost": [[1, 1], [1, 0]]}, "zero diagonal"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    good = {
        "x": [0.1, 0.2, 0.3],
        "y": [1, -1, 1],
        "loss": "hinge",
        "kernel": "spline",
        "lambdas": 1,
    }
    with pytest.raises(ValueError, match=cause):
        fit_path(**good | change)


def test_a_dense_problem_too_large_for_memory_is_refused_with_the_size_that_fits():
    x, y = tent_sample(2_000_000)
    with pytest.raises(ValueError, match=r"n up to [\d,]+ would fit"):
        fit_path(x, y, loss="logistic", kernel="laplace", lambdas=1)
