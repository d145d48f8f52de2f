"""Stored fields against SciPy's adaptive quadrature and root finder, on independent formulas."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import tanhsinh
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.neighbors import KNeighborsClassifier

import svmstudy
from helpers import estimator, scored, study
from svmstudy import fit_path, load_scenario
from svmstudy.learners.base import Fitted, Resolution
from svmstudy.losses import LOSSES
from svmstudy.measures import MEASURES
from svmstudy.measures.integration.line import LineIntegrator


def tent(x):
    return 1 - abs(1 - 2 * x)


def roots(function, low=0.0, high=1.0):
    grid = np.linspace(low, high, 20001)
    values = function(grid)
    changes = np.flatnonzero((values[:-1] * values[1:] < 0) & (abs(np.diff(values)) > 1e-9))
    return [
        brentq(lambda t: function(np.array([t]))[0], grid[i], grid[i + 1], xtol=1e-14)
        for i in changes
    ]


def integrate(integrand, cuts, low=0.0, high=1.0):
    edges = np.unique(np.concatenate([np.linspace(low, high, 41), cuts]))
    left, right = np.transpose([pair for pair in pairwise(edges) if pair[1] - pair[0] > 1e-13])

    def flat(t):
        return integrand(np.clip(t.ravel(), low, high)).reshape(t.shape)

    return tanhsinh(flat, left, right, atol=1e-14, rtol=1e-7, maxlevel=4).integral.sum()


def assert_close(found, exact):
    assert found == pytest.approx(exact, rel=1e-3, abs=1e-9)


CASES = {
    "smooth": ("hinge", "spline", 2.0**-10, "1 - abs(1 - 2*x)", tent, 257),
    "wiggly spline": ("hinge", "spline", 2.0**-25, "1 - abs(1 - 2*x)", tent, 129),
    "wiggly gaussian": (
        "hinge",
        {"name": "gaussian", "sigma": 0.03},
        2.0**-14,
        "1 - abs(1 - 2*x)",
        tent,
        129,
    ),
    "broken line": ("hinge", {"name": "spline", "order": 1}, 2.0**-9, "1 - abs(1 - 2*x)", tent, 20),
    "quintic": (
        {"name": "hinge", "q": 3},
        {"name": "spline", "order": 3},
        2.0**-24,
        "1 - abs(1 - 2*x)",
        tent,
        65,
    ),
    "log odds": (
        "logistic",
        {"name": "matern", "sigma": 0.2},
        2.0**-6,
        "1 - abs(1 - 2*x)",
        tent,
        65,
    ),
    "cusp": (
        "squared",
        {"name": "spline", "order": 1},
        0.5,
        "0.9 - 0.8*abs(2*x - 1)^0.55",
        lambda x: 0.9 - 0.8 * abs(2 * x - 1) ** 0.55,
        300,
    ),
    "jump": (
        "exponential",
        {"name": "polynomial", "degree": 5},
        1e-3,
        "where(x < 0.37, 0.2, 0.9)",
        lambda x: np.where(x < 0.37, 0.2, 0.9),
        80,
    ),
    "narrow bump": (
        "squared",
        "linear",
        1.0,
        "0.3 + 0.6*exp(-((x - 0.41)/0.001)^2)",
        lambda x: 0.3 + 0.6 * np.exp(-(((x - 0.41) / 0.001) ** 2)),
        50,
    ),
    "tiny excess": ("squared", "linear", 1.0, "0.1 + 0.8*x", lambda x: 0.1 + 0.8 * x, 200_000),
}


@pytest.mark.parametrize("case", CASES)
def test_one_dimensional_fields_equal_adaptive_quadrature(case):
    loss, kernel, n_lambda, formula, p, n = CASES[case]
    found, x, y = scored({"loss": loss, "kernel": kernel, "n_lambda": n_lambda}, {"p": formula}, n)
    fits, built = fit_path(x, y, loss=loss, kernel=kernel, lambdas=n_lambda / n), LOSSES.build(loss)

    def f(t):
        return fits.decision_function(t)[0]

    def safe_p(t):
        return np.clip(p(t), 1e-16, 1 - 1e-16)

    def risk(value, g, t):
        return p(t) * value(g) + (1 - p(t)) * value(-g)

    cuts = [root for level in (-1, 0, 1) for root in roots(lambda t, level=level: f(t) - level)]
    cuts += [*roots(lambda t: p(t) - 0.5), 0.25, 0.37, 0.405, 0.415, 0.5, 0.75, *x[:300, 0]]
    exact = {
        "excess_risk": lambda t: abs(2 * p(t) - 1) * ((f(t) > 0) != (p(t) > 0.5)),
        "risk": lambda t: np.where(f(t) > 0, 1 - p(t), p(t)),
        "gckl": lambda t: risk(lambda z: np.maximum(1 - z, 0), f(t), t),
        "l2_squared": lambda t: (f(t) - built.target(safe_p(t))) ** 2,
        "excess_surrogate_risk": lambda t: (
            risk(built.value, f(t), t) - risk(built.value, built.target(safe_p(t)), t)
        ),
    }
    for name, integrand in exact.items():
        assert_close(found[name][0], integrate(integrand, cuts))
    assert found["gckl_design"][0] == pytest.approx(exact["gckl"](x[:, 0]).mean())
    assert found["train_error"][0] == np.mean((f(x) > 0) != y)
    assert case != "tiny excess" or 0 < found["excess_risk"][0] < 1e-5


@pytest.mark.parametrize("half_width", [1e-2, 1e-4, 1e-6])
def test_an_island_between_quadrature_nodes_is_found(half_width):
    case = load_scenario(study(None, {"p": 0.1})).groups[0].case(0, {})

    class Parabola(Fitted):
        def values(self, points):
            return (half_width**2 - (points - 0.4321) ** 2)[None]

        def noise(self):
            return np.zeros(1)

        def resolution(self):
            return Resolution(np.zeros(1), False, np.inf, 1)

    integrator = LineIntegrator(case, case.line, MEASURES["risk"].integrands, [Parabola()])
    assert_close(integrator.totals().item(), 0.8 * 2 * half_width)


@pytest.mark.parametrize(
    ("loss", "least"),
    [("hinge", 1 / 2), ("squared", 2 / 3), ("logistic", 1 / 2), ("exponential", np.pi / 4)],
)
def test_least_surrogate_risks_of_the_tent_are_the_known_ones(loss, least):
    found, _, y = scored({"loss": loss, "kernel": "linear", "n_lambda": 1e12}, {"name": "tent"}, 31)
    constant = fit_path(np.zeros(31), y, loss=loss, kernel="linear", lambdas=1).intercept
    risk = LOSSES.build(loss).conditional_risk(constant, 0.5, 0.5)
    assert risk - found["excess_surrogate_risk"] == pytest.approx(least, rel=1e-5)


def test_an_unbounded_design_is_integrated_with_its_density():
    method = {"loss": "logistic", "kernel": {"name": "gaussian", "sigma": 0.5}, "n_lambda": 0.01}
    found, x, y = scored(method, {"p": "expit(2*x)", "design": {"name": "t", "df": 6}}, 100)
    fits, density = (
        fit_path(x, y, loss="logistic", kernel=method["kernel"], lambdas=1e-4),
        stats.t(6).pdf,
    )

    def f(t):
        return fits.decision_function(t)[0]

    cuts = [0, *roots(f, -9, 9), *np.linspace(-9, 9, 37)]
    excess = integrate(
        lambda t: density(t) * abs(np.tanh(t)) * ((f(t) > 0) != (t > 0)), cuts, -200, 200
    )
    assert_close(found["excess_risk"][0], excess)
    assert_close(
        found["l2_squared"][0],
        integrate(lambda t: density(t) * (f(t) - 2 * t) ** 2, cuts, -200, 200),
    )


@pytest.mark.parametrize("weighted", [True, False])
def test_risks_under_costs_and_bias_are_the_populations(weighted):
    distribution = {"name": "tent", "cost": {"false_negative": 2}, "sampling_shares": [0.7, 0.3]}
    found, x, y = scored(
        {"loss": "logistic", "n_lambda": 1e-3, "weighted": weighted}, distribution, 90
    )
    weight = np.where(y, 2 * 0.5 / 0.3, 0.5 / 0.7) if weighted else None
    fits = fit_path(x, y, loss="logistic", kernel="spline", lambdas=1e-3 / 90, sample_weight=weight)

    def f(t):
        return fits.decision_function(t)[0]

    cuts, shift = [*roots(f), 0.5], np.log(2 if weighted else 0.3 / 0.7)
    cost = integrate(lambda t: np.where(f(t) > 0, 1 - tent(t), 2 * tent(t)), cuts)
    assert_close(found["risk"][0], cost)
    assert_close(found["excess_risk"][0], cost - 1 / 3)
    l2 = integrate(lambda t: (f(t) - logit(np.clip(tent(t), 1e-16, 1 - 1e-16)) - shift) ** 2, cuts)
    assert_close(found["l2_squared"][0], l2)


@pytest.mark.parametrize(
    "method",
    [
        {"loss": "llw"},
        {"loss": "crammer_singer"},
        {"multiclass": "pairwise"},
        {"multiclass": "one_vs_rest"},
    ],
    ids=str,
)
def test_three_class_scores_equal_a_fine_midpoint_rule(method):
    method = {"loss": "hinge", "kernel": {"name": "gaussian", "sigma": 0.08}} | method
    extra = {"n_lambda": 1e-3, "metrics": ["default", "excess_risk_no_majority"]}
    found, x, y = scored(method | extra, {"name": "three_classes"}, 90)
    t = (np.arange(400_000) + 0.5) / 400_000
    f = fit_path(x, y, lambdas=1e-3 / 90, **method).decision_function(t)[0]
    first, last = 0.97 * np.exp(-3 * t), np.exp(-2.5 * (t - 1.2) ** 2)
    p = np.column_stack([first, 1 - first - last, last])
    regret = p.max(axis=1) - p[np.arange(len(t)), f.argmax(axis=1)]
    assert_close(found["excess_risk"][0], regret.mean())
    assert_close(found["excess_risk_no_majority"][0], (regret * (p.max(axis=1) < 0.5)).mean())
    if method["loss"] == "llw":
        risk = ((1 - p) * np.maximum(f + 0.5, 0)).sum(axis=1).mean()
        assert_close(found["excess_surrogate_risk"][0], risk - 0.59105)


def test_a_step_classifier_is_integrated_between_its_jumps():
    method = estimator("sklearn.neighbors:KNeighborsClassifier", parameters={"n_neighbors": 3})
    found, x, y = scored(method, {"name": "tent"}, 200)
    t = (np.arange(500_000) + 0.5) / 500_000
    predicted = KNeighborsClassifier(3).fit(x, y).predict(t[:, None])
    assert_close(found["risk"][0], np.where(predicted, 1 - tent(t), tent(t)).mean())


def test_the_sup_error_is_the_largest_distance_from_the_target():
    found, x, y = scored(
        {"loss": "squared", "n_lambda": 1e-3, "metrics": "sup_error"}, {"p": "expit(9*x - 4)"}, 200
    )
    t = np.linspace(0, 1, 100_001)
    f = fit_path(x, y, loss="squared", kernel="spline", lambdas=1e-3 / 200).decision_function(t)[0]
    assert_close(found["sup_error"][0], abs(f - 2 * expit(9 * t - 4) + 1).max())


@pytest.mark.parametrize("kernel", ["spline", "linear", {"name": "laplace", "sigma": 0.3}], ids=str)
def test_held_out_scores_equal_refits_with_zero_weights(kernel):
    method = {
        "loss": "squared",
        "kernel": kernel,
        "n_lambda": 0.01,
        "metrics": ["loo_loss", "loo_error", "cv_loss", "cv_error"],
    }
    found, x, y = scored(method, {"name": "tent"}, 30)
    folds = load_scenario(study()).groups[0].replicate(0, 30, 0).folds
    assert np.bincount(folds).tolist() == [6] * 5
    for prefix, parts in (("loo", np.arange(30)), ("cv", folds)):
        f = np.empty(30)
        for part in set(parts):
            fits = fit_path(
                x, y, loss="squared", kernel=kernel, lambdas=0.01 / 30, sample_weight=parts != part
            )
            f[parts == part] = fits.decision_function(x[parts == part])[0]
        assert found[f"{prefix}_loss"][0] == pytest.approx(np.mean((2 * y - 1 - f) ** 2))
        assert found[f"{prefix}_error"][0] == pytest.approx(np.mean((f > 0) != y))


@pytest.mark.parametrize(
    ("method", "distribution", "absent"),
    [
        ({"loss": "sigmoid"}, {"name": "tent"}, {"l2_squared", "gap"}),
        ({"loss": "logistic"}, {"name": "margin"}, {"l2_squared"}),
        (
            {"loss": "hard_margin", "n_lambda": None},
            {"name": "margin"},
            {"l2_squared", "excess_surrogate_risk"},
        ),
        ({"loss": "llw"}, {"name": "three_classes"}, {"l2_squared", "gckl", "gckl_design"}),
    ],
)
def test_a_field_with_no_meaning_is_left_out(method, distribution, absent):
    everything = {*svmstudy.load_scenario(study()).groups[0].fields}
    assert everything - {*load_scenario(study(method, distribution)).groups[0].fields} == absent


def line_of(method, distribution):
    """The fields of a linear fit, with its intercept and slope."""
    method = {"kernel": "linear", "n_lambda": 0.01} | method
    found, x, labels = scored(method, distribution, 200)
    fits = fit_path(x, 2 * labels - 1, loss=method["loss"], kernel="linear", lambdas=[0.01 / 200])
    at_zero, at_one = fits.decision_function([0.0, 1.0])[0]
    return found, at_zero, at_one - at_zero


@pytest.mark.parametrize(
    ("p", "slope", "design", "variance"),
    [
        ("expit(12*x)", 12, "norm", 1),
        ("expit(4*x)", 4, "laplace", 2),
        ("1 / (1 + exp(-4*x))", 4, "laplace", 2),
        ("exp(4*x) / (1 + exp(4*x))", 4, "laplace", 2),
        ("1 - expit(-2*x)", 2, "norm", 1),
        ("expit(2*x)", 2, {"name": "t", "df": 8}, 8 / 6),
    ],
)
def test_a_log_odds_target_keeps_its_digits_where_p_rounds_to_one(p, slope, design, variance):
    found, a, b = line_of({"loss": "logistic"}, {"p": p, "design": design})
    assert_close(found["l2_squared"][0], a**2 + variance * (b - slope) ** 2)


@pytest.mark.parametrize(
    ("p", "design"),
    [("expit(2*x)", {"name": "t", "df": 3}), ("(1 + tanh(2*x)) / 2", "laplace")],
)
def test_the_l2_error_is_left_out_where_rounding_hides_too_much_of_the_target(p, design):
    assert "l2_squared" not in line_of({"loss": "logistic"}, {"p": p, "design": design})[0]


@pytest.mark.parametrize(("df", "finite"), [(1, False), (2, False), (3, True), (5, True)])
def test_an_integral_that_heavy_tails_make_infinite_is_not_stored_as_a_number(df, finite):
    distribution = {"p": "0.2 + 0.6 * (x > 0)", "design": {"name": "t", "df": df}}
    found, a, b = line_of({"loss": "squared"}, distribution)
    assert np.isfinite(found["excess_risk"]).all()
    assert np.isfinite(found["l2_squared"][0]) == finite
    if finite:
        law = stats.t(df)
        exact = a**2 + b**2 * law.var() - 1.2 * b * law.expect(abs) + 0.36
        assert_close(found["l2_squared"][0], exact)


@pytest.mark.parametrize(
    ("loss", "distribution", "penalty_share"),
    [
        ("hinge", {"name": "tent", "cost": {"false_negative": 3}}, 1),
        ("logistic", {"name": "tent"}, 1),
        ("llw", {"name": "three_classes"}, 0.5),
    ],
)
def test_the_training_loss_is_the_objective_less_the_penalty(loss, distribution, penalty_share):
    method = {"loss": loss, "n_lambda": 0.01, "metrics": ["default", "train_loss"]}
    found = scored(method, distribution, 50)[0]
    penalty = penalty_share * 0.01 / 50 * found["norm2"]
    assert found["train_loss"] == pytest.approx(found["objective"] - penalty)


@pytest.mark.parametrize("dimension", [1, 2])
def test_the_false_negative_rate_is_the_populations_whatever_the_sampling(dimension):
    method = {"loss": "squared", "kernel": "linear", "n_lambda": 1}
    distribution = {"p": "x1^2", "dimension": dimension, "sampling_shares": [0.3, 0.7]}
    method |= {"metrics": ["default", "false_negative_rate"], "weighted": False}
    found, x, y = scored(method, distribution, 300)
    fits = fit_path(x, y, loss="squared", kernel="linear", lambdas=1 / 300)
    w, b = fits.coef[0] @ x, fits.intercept[0]
    cuts = -(b + w[1:].sum() * (np.arange(1000) + 0.5) / 1000) / w[0]
    assert found["false_negative_rate"] == pytest.approx(np.mean(cuts**3), rel=dimension**8 * 1e-4)


def test_an_own_metric_may_have_the_name_of_an_optional_field():
    def train_loss(f, p, x):
        return p

    found = scored({"metrics": ["default", train_loss]}, {"name": "tent"}, 20)[0]
    assert found["train_loss"] == pytest.approx(0.5)
