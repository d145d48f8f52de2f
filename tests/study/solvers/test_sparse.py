"""Linear machines under each penalty, against Clarabel and HiGHS."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from svmstudy import InputError, Status, fit_path
from svmstudy.losses import LOSSES
from svmstudy.numerics.sorting import order_statistic


class Lines:
    """A user's loss with two kinks."""

    def value(self, z):
        return np.maximum(np.maximum(1 - z, 1 - 2 * z), 0)


class Squares:
    """A user's smooth loss, which has no formula for its conjugate."""

    def value(self, z):
        return np.maximum(2 - z, 0) ** 2

    def derivative(self, z):
        return -2 * np.maximum(2 - z, 0)

    def second_derivative(self, z):
        return 2.0 * (z < 2)


def lum(z, a, c):
    """The tail, which a margin may reach at the price of 1 for each unit that it moves."""
    move = cp.Variable(z.shape, nonneg=True)
    return move + cp.power(((1 + c) * (z + move) - c + a) / a, -a) / (1 + c)


CONIC = {
    "hinge": ("hinge", lambda z: cp.pos(1 - z)),
    "hinge 1.5": ({"name": "hinge", "q": 1.5}, lambda z: cp.pos(1 - z) ** 1.5),
    "hinge 2": ({"name": "hinge", "q": 2}, lambda z: cp.pos(1 - z) ** 2),
    "hinge 3": ({"name": "hinge", "q": 3}, lambda z: cp.pos(1 - z) ** 3),
    "absolute": ("absolute", lambda z: cp.abs(1 - z)),
    "absolute 1.25": ({"name": "absolute", "q": 1.25}, lambda z: cp.abs(1 - z) ** 1.25),
    "squared": ("squared", lambda z: (1 - z) ** 2),
    "arc_x4": ("arc_x4", lambda z: cp.abs(1 - z) ** 5),
    "logistic": ("logistic", lambda z: cp.logistic(-z)),
    "deviance": ("deviance", lambda z: cp.logistic(-2 * z)),
    "exponential": ("exponential", lambda z: cp.exp(-z)),
    "dwd": ("dwd", lambda z: lum(z, 1, 1)),
    "lum": ({"name": "lum", "a": 3, "c": 20}, lambda z: lum(z, 3, 20)),
    "huber": ({"name": "huber", "delta": 0.2}, lambda z: cp.huber(cp.pos(1 - z), 0.2) / 0.4),
    "pinball": ("pinball", lambda z: cp.maximum(1 - z, (z - 1) / 2)),
    "own lines": (Lines(), lambda z: cp.maximum(1 - z, 1 - 2 * z, 0)),
    "own squares": (Squares(), lambda z: cp.pos(2 - z) ** 2),
}
NET = {"name": "elastic_net", "l1_ratio": 0.3}
SLOPES = {
    "scad": lambda t, lam: np.minimum(lam, np.maximum(3.7 * lam - t, 0) / 2.7),
    "mcp": lambda t, lam: np.maximum(lam - t / 3, 0),
}


def sample(n, d, seed=0):
    """Features of unlike centres and units, of which the first two carry the signal."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, d))
    y = np.where(x[:, 0] - x[:, 1] + rng.standard_normal(n) > 0.3, 1, -1)
    return x * rng.uniform(0.5, 2, d) + rng.normal(0, 2, d), y, rng.uniform(0.2, 2, n)


def linear(x, y, loss="hinge", penalty="l1", lambdas=0.05, **options):
    return fit_path(x, y, loss=loss, kernel="linear", penalty=penalty, lambdas=lambdas, **options)


def mean_loss(loss, x, y, weight, beta, intercept):
    return np.mean(weight * LOSSES.build(loss).value(y * (x @ beta + intercept)))


def by_clarabel(conic, x, y, weight, l1, ridge=0.0):
    beta, b = cp.Variable(x.shape[1]), cp.Variable()
    total = weight @ conic(cp.multiply(y, x @ beta + b)) / len(y)
    total += cp.sum(cp.multiply(l1, cp.abs(beta))) + ridge * cp.sum_squares(beta)
    return cp.Problem(cp.Minimize(total)).solve(cp.CLARABEL), beta.value


def by_highs(x, y, weight, lam):
    n, d = x.shape
    signed = y[:, None] * np.hstack([x, -x, np.ones((n, 1)), -np.ones((n, 1))])
    cost = np.concatenate([np.full(2 * d, n * lam), [0, 0], weight])
    return linprog(cost, -np.hstack([signed, np.eye(n)]), -np.ones(n)).fun / n


@pytest.mark.slow
@pytest.mark.parametrize("name", CONIC)
@pytest.mark.parametrize(
    ("penalty", "shape", "l1", "ridge"),
    [("l1", (25, 40), 0.05, 0), (NET, (25, 40), 0.015, 0.035), ("none", (60, 3), 0, 0)],
    ids=["l1", "elastic_net", "none"],
)
def test_every_convex_pair_has_clarabels_objective(name, penalty, shape, l1, ridge):
    (loss, conic), (x, y, weight) = CONIC[name], sample(*shape)
    fits = linear(x, y, loss, penalty, [0.5, 0.05] if l1 else None, sample_weight=weight)
    assert (fits.status == Status.CERTIFIED).all()
    beta, (least, theirs) = fits.beta[-1], by_clarabel(conic, x, y, weight, l1, ridge)
    objective = mean_loss(loss, x, y, weight, beta, fits.intercept[-1])
    objective += l1 * np.abs(beta).sum() + ridge * beta @ beta
    assert fits.objective[-1] == pytest.approx(objective, rel=1e-10)
    assert objective == pytest.approx(least, rel=1e-6)
    assert not beta[np.abs(theirs) < 1e-8].any()


@pytest.mark.slow
@pytest.mark.parametrize("name", CONIC)
@pytest.mark.parametrize("penalty", SLOPES)
def test_a_concave_penaltys_fit_minimises_its_own_tangent_problem(name, penalty):
    (loss, conic), (x, y, weight), lam = CONIC[name], sample(60, 8), 0.08
    fits = linear(x, y, loss, penalty, lam, sample_weight=weight)
    assert fits.status[0] == Status.NO_CERTIFICATE
    size = np.abs(fits.beta[0])
    slopes = SLOPES[penalty](size, lam)
    of_loss = mean_loss(loss, x, y, weight, fits.beta[0], fits.intercept[0])
    least = by_clarabel(conic, x, y, weight, slopes)[0]
    assert of_loss + slopes @ size == pytest.approx(least, rel=1e-6)
    along = np.outer((np.arange(10**4) + 0.5) / 10**4, size)
    integral = SLOPES[penalty](along, lam).mean(axis=0) @ size
    assert fits.objective[0] == pytest.approx(of_loss + integral, rel=1e-7)


@pytest.mark.slow
def test_scad_takes_the_steps_of_local_linear_approximation_from_zero():
    (x, y, weight), lambdas = sample(50, 30), [0.3, 0.2, 0.15]
    fits = linear(x, y, "hinge", "scad", lambdas, sample_weight=weight)
    for lam, ours in zip(lambdas, fits.beta, strict=True):
        beta = np.zeros(30)
        for _ in range(8):
            slopes = SLOPES["scad"](np.abs(beta), lam)
            beta = by_clarabel(CONIC["hinge"][1], x, y, weight, slopes)[1]
        assert ours == pytest.approx(beta, abs=1e-5)


@st.composite
def tied_samples(draw):
    """0/1 or whole features, with repeated rows, and equal, opposite and constant columns."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n, d = draw(st.sampled_from([2, 5, 20, 60])), draw(st.sampled_from([1, 4, 30, 100]))
    x = rng.integers(0, draw(st.sampled_from([2, 4])), (n, d)).astype(float)
    x = x[rng.integers(n, size=n)] if draw(st.booleans()) else x
    x = np.hstack([x, x[:, :2], -x[:, :1], np.full((n, 1), 0.1)]) if draw(st.booleans()) else x
    y = np.where(rng.random(n) < draw(st.sampled_from([0.5, x[:, 0]])), 1, -1)
    y[:2] = -1, 1
    weight = rng.integers(1, 4, n) if draw(st.booleans()) else np.ones(n)
    return x, y, weight, 2.0 ** rng.integers(-8, 4, 3) / n


@pytest.mark.slow
@settings(max_examples=100)
@given(tied_samples())
def test_the_l1_hinge_on_tied_data_has_highs_objective(tied):
    x, y, weight, lambdas = tied
    fits = linear(x, y, lambdas=lambdas, sample_weight=weight)
    assert (fits.status == Status.CERTIFIED).all()
    assert fits.objective == pytest.approx([by_highs(x, y, weight, lam) for lam in lambdas], 1e-7)
    assert not fits.beta[:, np.ptp(x, axis=0) == 0].any()
    assert (np.abs(fits.beta[fits.beta != 0]) > 1e-9).all()


@pytest.mark.slow
@settings(max_examples=200)
@given(tied_samples(), st.sampled_from([*CONIC]), st.sampled_from(["l1", NET]))
def test_every_convex_fit_on_tied_data_is_certified(tied, name, penalty):
    x, y, weight, lambdas = tied
    fits = linear(x, y, CONIC[name][0], penalty, lambdas, sample_weight=weight)
    assert (fits.status == Status.CERTIFIED).all()


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_features_that_are_screened_out_would_not_have_entered(loss):
    """Wide enough that most correlations are bounded and not computed."""
    x, y, _ = sample(40, 8000)
    wide = linear(x, y, loss, lambdas=2.0 ** -np.arange(1, 6))
    used = wide.beta.any(axis=0)
    assert (wide.status == Status.CERTIFIED).all()
    narrow = linear(x[:, used], y, loss, lambdas=wide.lambdas)
    assert wide.objective == pytest.approx(narrow.objective, rel=1e-7)


@given(st.lists(st.integers(-5, 5), min_size=1))
def test_selection_finds_each_entry_of_the_sorted_values(values):
    found = [order_statistic(np.array(values, float), rank) for rank in range(len(values))]
    assert found == sorted(values)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("shape", [(40, 5), (15, 400)])
def test_an_elastic_net_with_no_l1_part_is_the_kernel_machine(loss, shape):
    x, y, _ = sample(*shape)
    ours = linear(x, y, loss, {"name": "elastic_net", "l1_ratio": 0})
    kernel = linear(x, y, loss, "l2")
    assert ours.objective == pytest.approx(kernel.objective, rel=2e-7)
    assert ours.beta == pytest.approx(kernel.beta, abs=1e-3)
    assert kernel.beta @ x.T + kernel.intercept == pytest.approx(kernel.decision_function(x))


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_the_unit_of_x_only_rescales_lambda(unit):
    x, y, _ = sample(40, 20)
    scaled = linear(x * unit, y, lambdas=0.05 * unit)
    assert scaled.beta * unit == pytest.approx(linear(x, y).beta, rel=1e-7)


@pytest.mark.parametrize("penalty", ["l1", "scad"])
def test_a_fit_does_not_depend_on_the_rest_of_the_path(penalty):
    (x, y, _), lambdas = sample(40, 60), [0.1, 0.4, 0.1, 0.2]
    alone = [linear(x, y, penalty=penalty, lambdas=lam).beta[0] for lam in lambdas]
    assert linear(x, y, penalty=penalty, lambdas=lambdas).beta == pytest.approx(np.array(alone))


@pytest.mark.parametrize("penalty", ["l1", "scad"])
def test_a_zero_weight_is_the_limit_of_small_ones(penalty):
    x, y, weight = sample(40, 6)
    fits = [
        linear(x, y, "squared", penalty, 0.1, sample_weight=np.where(weight < 1, small, 1))
        for small in (0, 1e-9)
    ]
    assert fits[0].beta == pytest.approx(fits[1].beta, abs=1e-6)


def test_costs_weight_the_classes():
    x, y, _ = sample(40, 20)
    weighted = linear(x, y, sample_weight=np.where(y > 0, 3, 1))
    assert linear(x, y, cost=[[0, 1], [3, 0]]).beta == pytest.approx(weighted.beta)


def test_the_columns_of_a_reduction_are_binary_fits():
    x, labels = sample(60, 10)[0], np.arange(60) % 3
    rest, pairs = (linear(x, labels, multiclass=name) for name in ("one_vs_rest", "pairwise"))
    assert rest.beta[..., 2] == pytest.approx(linear(x, labels == 2).beta)
    rows = labels != 1
    assert pairs.beta[..., 1] == pytest.approx(linear(x[rows], labels[rows] == 2).beta)


@pytest.mark.parametrize("loss", ["hinge", "logistic", "dwd", {"name": "hinge", "q": 1.5}], ids=str)
def test_no_penalty_determines_no_fit_on_a_separable_sample(loss):
    x, _, _ = sample(30, 2)
    with pytest.warns(RuntimeWarning, match="the sample is separable"):
        fits = linear(x, x[:, 0] > np.median(x[:, 0]), loss, "none", None)
    assert fits.status[0] == Status.NOT_SEPARABLE
    assert np.isnan(fits.beta).all()


def test_a_sample_separable_but_for_a_tie_has_a_hinge_fit_and_no_logistic_one():
    x, y = [-2, -1, 0, 0, 1, 2], [-1, -1, -1, 1, 1, 1]
    assert linear(x, y, "hinge", "none", None).objective == pytest.approx(2 / 6)
    with pytest.warns(RuntimeWarning, match="separable"):
        assert linear(x, y, "logistic", "none", None).status[0] == Status.NOT_SEPARABLE


def test_scad_finds_no_logistic_minimum_once_its_free_coefficients_separate():
    x, y, _ = sample(20, 60)
    with pytest.warns(RuntimeWarning, match="did not reach a local minimum"):
        assert linear(x, y, "logistic", "scad", 0.02).status[0] == Status.INEXACT


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kernel": "gaussian"}, 'needs kernel = "linear"'),
        ({"loss": "psi"}, "not convex"),
        ({"loss": "llw"}, "one_vs_rest"),
        ({"loss": "hard_margin", "lambdas": None}, "takes no penalty"),
        ({"penalty": "none"}, "pass lambdas=None"),
        ({"penalty": "scat"}, 'Did you mean "scad"'),
        ({"penalty": {"name": "scad", "a": 2}}, "above 2"),
    ],
)
def test_what_a_penalty_cannot_serve_is_refused(changes, message):
    usual = {"loss": "hinge", "kernel": "linear", "penalty": "l1", "lambdas": 0.1}
    with pytest.raises(InputError, match=message):
        fit_path(**{"x": np.eye(4), "y": [0, 1, 0, 1]} | usual | changes)
