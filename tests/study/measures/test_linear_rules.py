"""Scores of linear rules on Gaussian classes, against the normal distribution function."""

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import sqrtm

from helpers import group_of, scored
from svmstudy import fit_path


def linear_risk(x, y, threshold, means, roots, shares=(0.5, 0.5)):
    fits = fit_path(x, y, loss="hinge", kernel="linear", lambdas=10 / len(x))
    w, b = fits.coef[0] @ x, fits.intercept[0]
    negative, positive = (
        stats.norm(w @ mean + b, np.linalg.norm(w @ root))
        for mean, root in zip(means, roots, strict=True)
    )
    return shares[0] * negative.sf(threshold) + shares[1] * positive.cdf(threshold)


def test_sobol_scores_are_unbiased_for_a_linear_rule_on_twonorm():
    method, errors = {"kernel": lambda s, t: s @ t.T, "n_lambda": 10}, []
    means = np.outer([-1, 1], np.full(20, 2 / np.sqrt(20)))
    for number in range(12):
        found, x, y = scored(method | {"metrics": "excess_risk"}, {"name": "twonorm"}, 60, number)
        exact = linear_risk(x, y, 0, means, [np.eye(20)] * 2) - stats.norm.cdf(-2)
        errors.append(found["excess_risk"][0] - exact)
    assert 0 < np.std(errors) < 1.5e-3
    assert abs(np.mean(errors)) < 4 * stats.sem(errors)


@pytest.mark.parametrize(("threshold", "spread"), [(0, 1), (0.3, 4)])
def test_a_linear_rule_on_gaussian_classes_is_scored_exactly(threshold, spread):
    means, covariance = np.array([[0, 0], [2, 1]]), np.array([[1, 0.5], [0.5, 2]])
    classes = {"name": "gaussians", "means": means.tolist(), "shares": [0.4, 0.6]}
    classes["covariances"] = [covariance.tolist(), (spread * covariance).tolist()]
    method = {"kernel": "linear", "n_lambda": 10, "threshold": threshold}
    found, x, y = scored(method, classes, 200, points=16)
    roots = [sqrtm(matrix) for matrix in classes["covariances"]]
    exact = linear_risk(x, y, threshold, means, roots, classes["shares"])
    assert found["risk"][0] == pytest.approx(exact, rel=1e-10)


def test_a_constant_rule_on_gaussian_classes_has_the_other_class_as_its_risk():
    classes = {"name": "gaussians", "means": [[0, 0], [1, 1]], "shares": [1e-6, 1 - 1e-6]}
    found = scored({"kernel": "linear", "n_lambda": 1}, classes, 5)[0]
    assert (found["status"], found["risk"]) == (3, pytest.approx(1e-6))


def test_under_costs_the_bayes_risk_and_a_linear_risk_are_exact():
    population = {"name": "twonorm", "dimension": 50, "cost": {"false_negative": 3}}
    facts = group_of(population).distribution.source(0).facts()
    # Along the means' direction the classes are N(∓2, 1), and the best cut is at -ln(3)/4.
    cut = -np.log(3) / 4
    assert facts["bayes_risk"] == pytest.approx(
        (stats.norm.sf(cut + 2) + 3 * stats.norm.cdf(cut - 2)) / 2
    )
    assert facts["bayes_risk_se"] == 0
    method = {"kernel": "linear", "n_lambda": 10, "metrics": ["risk", "beta", "intercept"]}
    fields = scored(method, population, 100)[0]
    along, size = fields["beta"].sum() * 2 / 50**0.5, np.linalg.norm(fields["beta"])
    false_positive, false_negative = stats.norm.cdf((fields["intercept"] * [1, -1] - along) / size)
    assert fields["risk"] == pytest.approx((false_positive + 3 * false_negative) / 2, rel=1e-9)
