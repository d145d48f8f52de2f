import numpy as np
import pytest
from scipy import stats

from helpers import study
from svmstudy import InputError, load_scenario
from svmstudy.distributions import DISTRIBUTIONS
from svmstudy.distributions.expression import canonical_formula, evaluate
from svmstudy.distributions.quadrature import expectation

MEANS = {"means": [[0, 0], [1, 1]]}


def truth_of(distribution):
    method = {"loss": "llw", "kernel": "linear"}
    return load_scenario(study(method, distribution)).groups[0].distribution.source(0)


@pytest.mark.parametrize("name", DISTRIBUTIONS.factories)
@pytest.mark.slow
def test_every_distribution_samples_what_it_integrates(name):
    truth = truth_of({"name": name} | (MEANS if name.startswith("gaussian") else {}))
    assert not list(truth.breaches())
    x, labels = truth.draw(200_000, np.random.default_rng(0))
    errors = truth.distribution.probabilities(x).argmax(axis=1) != labels
    assert errors.mean() == pytest.approx(
        truth.bayes_risk.value[0], abs=4 * errors.std() / 447 + 1e-12
    )


@pytest.mark.parametrize(
    ("distribution", "risk", "digits"),
    [
        ({"name": "tent"}, 0.25, 11),
        ({"name": "tent", "cost": {"false_negative": 2}}, 1 / 3, 11),
        ({"name": "three_classes"}, 0.39403, 5),
        ({"name": "twonorm"}, 0.022750, 6),
        ({"name": "ringnorm"}, 0.012397, 6),
        ({"name": "ringnorm", "a": 20**-0.5}, 0.014965, 6),
        ({"name": "tsybakov", "alpha": 2}, 1 / 6, 9),
        ({"name": "margin", "noise": 0.1}, 0.1, 12),
        ({"p": "x1 * x2", "dimension": 2}, 0.25 - (0.25 * np.log(2) - 0.125), 6),
        ({"p": "ndtr(x)", "design": "norm"}, 0.25, 9),
    ],
    ids=str,
)
def test_bayes_risks_equal_their_known_values(distribution, risk, digits):
    assert truth_of(distribution).bayes_risk.value[0] == pytest.approx(
        risk, abs=0.6 * 10.0**-digits
    )


@pytest.mark.parametrize("covariances", [[1, 1], [3, 1], [[[2, 0.5], [0.5, 1]]] * 2], ids=str)
def test_closed_form_risks_of_two_gaussians_equal_their_integrals(covariances):
    truth = truth_of(
        {"name": "gaussians", **MEANS, "covariances": covariances, "shares": [0.3, 0.7]}
    )
    integral = expectation(lambda u: truth.at(u)[1].min(axis=1)[:, None], truth.inputs)
    assert truth.distribution.bayes_risk(truth.cost) == pytest.approx(
        integral.value[0], abs=5 * integral.standard_error[0]
    )


def test_a_one_dimensional_mixture_has_the_right_law():
    truth = truth_of(
        {
            "name": "gaussian_mixture",
            "means": [-2, 0, 3],
            "covariances": [1, 0.25, 4],
            "labels": [0, 1, 0],
        }
    )
    x, labels = truth.draw(30_000, np.random.default_rng(0))
    assert stats.kstest(x[labels == 1, 0], stats.norm(0, 0.5).cdf).pvalue > 0.01
    assert labels.mean() == pytest.approx(1 / 3, abs=0.01)


def test_biased_sampling_changes_the_shares_and_not_x_given_y():
    truth = truth_of({"p": "x", "sampling_shares": [0.2, 0.8]})
    x, labels = truth.draw(30_000, np.random.default_rng(0))
    assert labels.mean() == pytest.approx(0.8, abs=0.01)
    assert stats.kstest(x[labels == 0, 0], stats.beta(1, 2).cdf).pvalue > 0.01


@pytest.mark.parametrize("boundary", [0.5, 0.3])
def test_the_noise_exponent_is_the_parameter(boundary):
    p = truth_of({"name": "tsybakov", "alpha": 0.5, "boundary": boundary}).probes[1][:, 1]
    assert np.mean(p < 0.5) == pytest.approx(boundary, abs=1e-3)
    assert np.mean(abs(2 * p - 1) <= 0.09) == pytest.approx(0.3, abs=1e-3)


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("2*x^2", 18),
        ("-x^2", -9),
        ("2^x^0", 2),
        ("(x < 4) + (x < 5)", 2),
        ("MAX(1, x, 2) − ln(e)", 2),
        ("1/2\n + x", 3.5),
        ("where(x > 1, 7, 8)", 7),
    ],
)
def test_formulas_mean_what_a_statistician_means(formula, value):
    assert evaluate(canonical_formula(formula, ["x"]), {"x": np.array([3.0])}) == pytest.approx(
        value
    )


@pytest.mark.parametrize(
    "formula",
    [
        "1 < x <= 3",
        "0 < x < 4 > 2 * x",
        "x < 1 or x > 2 and not x == 4",
        "not (1 < x < 3 or x != 0)",
        "(x > 0 and x < 3) + (x > 1 or x < 0) * (not x > 3)",
    ],
)
def test_conditions_hold_at_each_point_as_in_python(formula):
    found = evaluate(canonical_formula(formula, ["x"]), {"x": np.arange(5.0)})
    assert found.tolist() == [eval(formula, {"x": x}) for x in range(5)]


@pytest.mark.parametrize(
    "formula",
    [
        "x.real",
        "__import__('os')",
        "open('f')",
        "[x][0]",
        "lambda: 1",
        "'a'",
        "x & 1",
        "0,5",
        "2x",
        "x in x",
        "sin(x, x)",
        "x # y",
        "(" * 500 + "x" + ")" * 500,
        "-" * 3000 + "x",
        "x" + "+x" * 9000,
        "1" + "0" * 400,
    ],
    ids=lambda formula: formula[:12],
)
def test_formulas_reach_nothing_but_arithmetic(formula):
    with pytest.raises(InputError):
        canonical_formula(formula, ["x"])


@pytest.mark.parametrize(
    ("p", "cause"),
    [
        ("1.2 * x", r"lie in \[0, 1\]: p = 1.2 at x = 1"),
        ("sqrt(x - 0.5)", "p = nan at x = 0"),
        ("9^9^9^9", "p = inf"),
        (["x", "0.2", "0.1"], r"sum to 1: p = \(0, 0.2, 0.1\) at x = 0"),
    ],
)
def test_an_impossible_probability_is_refused_with_its_x(p, cause):
    with pytest.raises(InputError, match=cause):
        truth_of({"p": p})


def test_one_number_is_the_variance_of_every_class():
    classes = {"name": "gaussians", "means": [[0, 0], [2, 2]]}
    one, each = (truth_of(classes | {"covariances": given}) for given in (2, [2, 2]))
    assert one.distribution == each.distribution
    assert one.least_risk == pytest.approx(0.158655, abs=1e-6)  # Φ(-1)
