"""The linear rule that `beta_error` and `beta_covered` are measured from."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import minimize_scalar
from scipy.special import expit
from scipy.stats import norm

from helpers import group_of, scored
from own_methods import (
    COSTLY,
    TWO,
    own,
)
from svmstudy.measures.targets import beta_target


def target_of(loss, distribution, **keys):
    method = {"loss": loss, "kernel": "linear", "n_lambda": 1} | keys
    return beta_target(next(group_of(distribution, method).cases()))


def test_the_target_of_the_logistic_loss_is_the_log_odds():
    correlated = TWO | {"correlation": {"name": "ar1", "rho": 0.5}, "noise_features": 2}
    covariance = 0.5 ** abs(np.subtract.outer(range(3), range(3)))
    fisher = np.linalg.solve(covariance, np.full(3, 4 / 3**0.5))
    assert target_of("logistic", correlated | COSTLY) == pytest.approx([*fisher, 0, 0], abs=1e-6)
    formula = {"p": "expit(1 + 2*x1 - x3)", "design": "norm", "dimension": 50}
    assert target_of("logistic", formula) == pytest.approx(np.pad([2, 0, -1], (0, 47)), abs=1e-5)


def test_the_target_of_the_hinge_minimises_its_risk_in_closed_form():
    def risk(size):
        short = (1 - 2 * size) / size
        return size * (short * norm.cdf(short) + norm.pdf(short))

    size = minimize_scalar(risk, bounds=(0.1, 5), options={"xatol": 1e-10}).x
    assert target_of("hinge", TWO) == pytest.approx([size / 3**0.5] * 3, abs=1e-6)
    separable = {"name": "margin"}
    assert target_of("logistic", separable) is None


@pytest.mark.parametrize("rho", [0, 0.5])
def test_the_target_of_the_hinge_under_a_known_p_is_that_of_its_index(rho):
    columns = np.array([0, 1, 2, 1999])
    spread = np.sqrt((rho ** abs(np.subtract.outer(columns, columns))).sum())

    def risk(size):
        return quad(lambda t: norm.pdf(t, 0, spread) * expit(t) * (1 - size * t), -30, 1 / size)[0]

    size = minimize_scalar(risk, bounds=(0.1, 5)).x
    wide = {"p": "expit(x1 + x2 + x3 + x2000)", "design": "norm", "dimension": 2000}
    found = target_of("hinge", wide | {"correlation": {"name": "ar1", "rho": rho}})
    assert found[columns] == pytest.approx([size] * 4, rel=0.003)
    assert np.count_nonzero(found) == 4


def test_the_target_is_exact_where_classes_hardly_overlap():
    assert target_of("logistic", TWO | {"a": 3}) == pytest.approx([6] * 3, rel=1e-5)


def test_without_an_intercept_the_target_has_none():
    apart = {"name": "gaussians", "means": [[1], [3]]}  # E xy / E x² = 1 / 6
    assert target_of("squared", apart, intercept=False) == pytest.approx([1 / 6])
    square = {"p": "x1", "dimension": 2}
    wanted = np.linalg.solve([[1 / 3, 1 / 4], [1 / 4, 1 / 3]], [1 / 6, 0])
    assert target_of("squared", square, intercept=False) == pytest.approx(wanted, rel=1e-4)


def test_the_error_and_the_coverage_are_taken_from_the_target():
    def stated(x, y):
        return {"beta": [1, 5, 0.1], "intercept": 0, "beta_se": [0.1, 2.1, 0.05]}

    method = own(stated, beta_target=[1, 1], metrics=["beta_error", "beta_covered"])
    fields = scored(method, TWO, 20)[0]
    assert fields["beta_error"] == pytest.approx(np.hypot(4, 0.1))
    assert fields["beta_covered"].tolist() == [[1, 1, 0]]
