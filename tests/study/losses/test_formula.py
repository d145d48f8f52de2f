"""A loss as a formula of z, and losses that go below zero."""

import pickle

import cvxpy as cp
import numpy as np
import pytest

from helpers import scored, study
from svmstudy import InputError, KernelClassifier, analysis, fit_path, load_scenario, population
from svmstudy.contracts import loss_breaches
from svmstudy.distributions.expression import ONE_ARGUMENT, evaluate
from svmstudy.losses import LOSSES

RNG = np.random.default_rng(11)
X = RNG.normal(size=(50, 2))
Y = np.where(X[:, 0] + RNG.normal(size=50) > 0, 1, -1)
SOFTPLUS = "log(1 + exp(a * (1 - z))) / a"
TWINS = [
    ("max(1 - z, 0)", "hinge"),
    ("max(0, 1 - z)^1.5", {"name": "hinge", "q": 1.5}),
    ("(1 - z)^2", "squared"),
    ("log(1 + exp(-z))", "logistic"),
    ("max(-z, 0) + log(exp(-abs(z)) + 1)", "logistic"),
    ("e^-z", "exponential"),
    ("where(z < 0.5, 1 - z, 1 / (4*z))", "dwd"),
    ("where(z < 0, 0.5 - z, max(1 - z, 0)^2 / 2)", "huber"),
    ("max(1 - z, (z - 1) / 2)", "pinball"),
    ("clip(1 - z, 0, 1)", "psi"),
    ("1 - tanh(z)", "sigmoid"),
]


def build(formula, **parameters):
    return LOSSES.build({"formula": formula, **parameters})


def fit(loss, kernel="gaussian", **keys):
    return fit_path(X, Y, loss=loss, kernel=kernel, lambdas=[0.1, 1e-3], **keys)


@pytest.mark.parametrize(("formula", "twin"), TWINS)
@pytest.mark.parametrize("shift", [0, -3])
def test_a_formula_fits_as_its_built_in_twin_also_when_it_is_lowered(formula, twin, shift):
    ours, theirs = fit({"formula": f"{formula} + {shift}"}), fit(twin)
    assert np.array_equal(ours.status, theirs.status)
    assert ours.objective == pytest.approx(theirs.objective + shift, abs=1e-8)
    f = pickle.loads(pickle.dumps(ours)).decision_function(X)
    assert f == pytest.approx(theirs.decision_function(X), abs=1e-4)


@pytest.mark.parametrize(("formula", "twin"), TWINS)
def test_a_lowered_formula_has_the_target_and_the_properties_of_its_twin(formula, twin):
    ours, theirs = build(f"{formula} - 3"), LOSSES.build(twin)
    p = np.array([1e-9, 0.01, 0.3, 0.5 if ours.convex else 0.49, 0.51, 0.8, 0.999])
    assert ours.target(p) == pytest.approx(theirs.target(p), rel=1e-7, abs=1e-7)
    assert ours.determines_p == theirs.determines_p
    assert not [*loss_breaches(ours)]
    found, known = population.properties(ours), population.properties(theirs)
    assert (found.convex, found.fisher_consistent) == (known.convex, known.fisher_consistent)


@pytest.mark.parametrize(
    "part",
    [
        *(f"{name}(0.5 + sin(z) / 4)" for name in sorted({*ONE_ARGUMENT} - {"floor", "ceil"})),
        "(2 + sin(z))^cos(z)",
        "z / (2 + z^2)",
        "exp(z) / (1 + exp(z)) + 3 / (exp(-2*z) + 1) - log(expit(z))",
        "min(z^2, 1, 2 - cos(z)) + (0.5 < z <= 2 or not z > -9) * (z - 0.5) * (z - 2) * (z > 0)",
    ],
)
def test_values_are_those_of_the_formula_and_derivatives_are_their_slopes(part):
    loss, z = build(f"{part} + z^2"), np.linspace(-3, 3, 42)
    written = f"{part} + z^2".replace("^", "**")
    assert loss.value(z) == pytest.approx(evaluate(written, {"z": z}), rel=1e-13)
    for function, slope in [
        (loss.value, loss.derivative),
        (loss.derivative, loss.second_derivative),
    ]:
        assert slope(z) == pytest.approx((function(z + 1e-6) - function(z - 1e-6)) / 2e-6, abs=1e-7)


@pytest.mark.parametrize(
    ("formula", "kinks", "structure"),
    [
        ("max(0.3 - z, 0) + max(0.3001 - z, 0) + max(z - 50, 0)", [0.3, 0.3001, 50], "box"),
        ("where(z < 0.9999, 0.99995 - z, 5000 * max(1 - z, 0)^2)", [0.9999, 1], "smooth"),
        ("min(exp(-z), 2)", [-np.log(2)], "smooth_nonconvex"),
    ],
)
def test_kinks_are_found_however_close_or_far(formula, kinks, structure):
    assert build(formula).kinks == pytest.approx(kinks, abs=1e-14)
    assert build(formula).structure == structure


def test_a_sharp_softplus_does_not_overflow():
    loss, z = build(SOFTPLUS, a=1000), np.array([-1e3, 1e3])
    assert (loss.value(z).tolist(), loss.derivative(z).tolist()) == ([1001, 0], [-1, 0])
    assert not fit({"formula": SOFTPLUS, "a": 1000}).status.any()


class Tilted:
    """Its minimum is negative, and lies between the margins that are probed."""

    def value(self, z):
        return np.exp(-z) + z / 3 - 2

    def derivative(self, z):
        return 1 / 3 - np.exp(-z)

    def second_derivative(self, z):
        return np.exp(-z)


@pytest.mark.parametrize("loss", [Tilted(), {"formula": "exp(-z) + z/3 - 2"}])
@pytest.mark.parametrize(("penalty", "size"), [("l2", cp.sum_squares), ("l1", cp.norm1)])
def test_a_negative_loss_reaches_the_minimum_that_cvxpy_finds(loss, penalty, size):
    assert LOSSES.build(loss).floor == pytest.approx((1 + np.log(3)) / 3 - 2, abs=1e-14)
    fits, beta, b = fit(loss, "linear", penalty=penalty), cp.Variable(2), cp.Variable()
    z = cp.multiply(Y, X @ beta + b)
    problem = cp.Problem(cp.Minimize(cp.mean(cp.exp(-z) + z / 3 - 2) + 0.1 * size(beta)))
    assert fits.objective[0] == pytest.approx(problem.solve(cp.CLARABEL), rel=1e-7)
    assert not fits.status.any()


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("abs(1 - z) + z^2 / 10", lambda z: cp.abs(1 - z) + z**2 / 10),
        ("max(exp(-z), 0.5) - 1", lambda z: cp.maximum(cp.exp(-z), 0.5) - 1),
        ("2 * max(1 - z, 0)^1.25", lambda z: 2 * cp.pos(1 - z) ** 1.25),
    ],
)
@pytest.mark.parametrize(("penalty", "size"), [("l2", cp.sum_squares), ("l1", cp.norm1)])
def test_a_curved_loss_with_a_corner_is_certified_at_its_minimum(formula, value, penalty, size):
    fits, beta, b = (
        fit({"formula": formula}, "linear", penalty=penalty),
        cp.Variable(2),
        cp.Variable(),
    )
    objective = cp.mean(value(cp.multiply(Y, X @ beta + b))) + 1e-3 * size(beta)
    least = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    assert fits.objective[1] == pytest.approx(least, abs=1e-7)
    assert not fits.status.any()


def test_the_dual_of_a_loss_with_a_corner_is_its_closed_form():
    loss, a = build("max(1 - z, 0) + max(1 - z, 0)^2"), np.array([0, 0.2, 0.5, 1, 1.7, 40])
    assert loss.dual(a) == pytest.approx(a - np.maximum(a - 1, 0) ** 2 / 4, abs=1e-13)


def test_a_lowered_loss_changes_only_the_fields_that_hold_the_loss():
    metrics = ["default", "loo_loss", "cv_loss", "probability_mae"]
    ours, theirs = (
        scored({"loss": loss, "metrics": metrics}, {"p": "0.1 + 0.8*x"}, 30)[0]
        for loss in ({"formula": "log(1 + exp(-z)) - 1"}, "logistic")
    )
    assert ours.keys() == theirs.keys()
    for name in ours.keys() - {"gap"}:
        shift = name in ("objective", "loo_loss", "cv_loss")
        assert ours[name] + shift == pytest.approx(theirs[name], rel=1e-5), name


def test_a_parameter_of_a_formula_is_a_kept_grid_of_a_study(run):
    loss = {"formula": "log(1 + exp(-a*z))", "a": [1, 2]}
    ours, theirs = (
        run(study({"loss": each}, {"p": "0.1 + 0.8*x"}, n=20))["d/m"].to_dataset().load()
        for each in (loss, "deviance")
    )
    assert "loss_a" in analysis.select(ours).dims
    found = analysis.risk_bounds(ours).sel(loss_a=2)
    for name, bound in analysis.risk_bounds(theirs).items():
        assert found[name].transpose(*bound.dims).values == pytest.approx(bound.values, rel=1e-4)


def test_the_spelling_of_a_formula_is_no_part_of_a_method():
    first, second = (
        load_scenario(study({"loss": {"formula": text}})).groups[0].method.canonical()
        for text in ("exp(-z)^2", "EXP( -z ) ** 2.0")
    )
    assert first == second


def test_a_search_reaches_the_parameters_of_a_formula():
    model = KernelClassifier({"formula": "log(1 + exp(-a*z))", "a": 1}).set_params(loss__a=2)
    expected = KernelClassifier("deviance").fit(X, Y).predict_proba(X)
    assert model.fit(X, Y).predict_proba(X) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ({"formula": "1 - z"}, "bounded below"),
        ({"formula": "-log(1 + max(z, 0))"}, "bounded below"),
        ({"formula": "z < 0"}, "jumps at z = 0"),
        ({"formula": "floor(z)^2"}, "floor or ceil"),
        ({"formula": "-log(z)"}, "is inf at z = 0"),
        ({"formula": "exp(-a*z)"}, 'unknown variable "a"'),
        ({"formula": "exp(-z)", "a": 1}, 'does not use "a"'),
        ({"formula": "exp(-a*z)", "a": 0}, "the same at every z"),
        ({"formula": "exp(-e*z)", "e": 1}, 'cannot be called "e"'),
        ({"formula": ["exp(-z)"]}, "a formula is text"),
    ],
)
def test_a_formula_that_is_no_loss_is_refused_before_any_work(loss, message):
    with pytest.raises(InputError, match=message):
        fit(loss)
    with pytest.raises(InputError, match=message):
        load_scenario(study({"loss": loss}))
