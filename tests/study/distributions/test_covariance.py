import numpy as np
import pytest
from scipy import linalg, stats

from helpers import group_of
from svmstudy import InputError
from svmstudy.distributions.covariance import CORRELATIONS, covariance_root

AR1 = {"name": "ar1", "rho": 0.6}
PAIR = {"name": "gaussians", "means": [[0, 0], [1, 0.5]]}


def matrix(name, rho, d):
    return linalg.toeplitz(rho ** np.arange(d) if name == "ar1" else [1] + [rho] * (d - 1))


@pytest.mark.parametrize("name", CORRELATIONS.factories)
@pytest.mark.parametrize("rho", [-0.15, 0, 0.9])
def test_a_root_acts_as_the_matrix_that_it_never_holds(name, rho):
    variances, eye = np.arange(1.0, 7), np.eye(6)
    root = covariance_root(tuple(variances), 6, CORRELATIONS.build({"name": name, "rho": rho}))
    covariance = matrix(name, rho, 6) * np.sqrt(np.outer(variances, variances))
    factor = root.colour(eye).T
    assert factor @ factor.T == pytest.approx(covariance)
    assert root.pull(eye) == pytest.approx(factor)
    assert root.whiten(factor.T) == pytest.approx(eye)
    assert 2 * root.log_determinant == pytest.approx(np.linalg.slogdet(covariance)[1])


def test_a_correlated_design_has_its_mean_and_covariance():
    design = {"name": "norm", "loc": 1, "scale": 2}
    table = {"p": "ndtr(x1 - x3)", "dimension": 5, "design": design, "correlation": AR1}
    x, _ = group_of(table).distribution.source(0).draw(100_000, np.random.default_rng(0))
    assert x.mean(axis=0) == pytest.approx(1, abs=0.03)
    assert np.cov(x.T) == pytest.approx(4 * matrix("ar1", 0.6, 5), abs=0.07)


def test_correlated_classes_with_padded_means_have_the_p_of_their_densities():
    table = PAIR | {"dimension": 4, "covariances": [1, 2], "correlation": AR1}
    source = group_of(table).distribution.source(0)
    x, _ = source.draw(20, np.random.default_rng(0))
    first = stats.multivariate_normal([0] * 4, matrix("ar1", 0.6, 4)).pdf(x)
    second = stats.multivariate_normal([1, 0.5, 0, 0], 2 * matrix("ar1", 0.6, 4)).pdf(x)
    assert source.probabilities(x)[:, 1] == pytest.approx(second / (first + second))


def test_the_bayes_risk_in_100_000_dimensions_is_that_of_the_coordinates_in_p():
    table = {"p": "ndtr(x1 - x3)", "dimension": 100_000, "design": "norm", "correlation": AR1}
    deviation = np.sqrt(2 - 2 * 0.6**2)
    assert group_of(table).distribution.source(0).least_risk == pytest.approx(
        np.arctan(1 / deviation) / np.pi, abs=1e-6
    )


def test_threenorm_has_breimans_means():
    source = group_of({"name": "threenorm", "dimension": 4}).distribution.source(0)
    x, labels = source.draw(100_000, np.random.default_rng(0))
    assert labels.mean() == pytest.approx(0.5, abs=0.01)
    assert x[labels == 1].mean(axis=0) == pytest.approx([1, -1, 1, -1], abs=0.02)
    assert x[labels == 0].mean(axis=0) == pytest.approx(0, abs=0.03)
    assert np.cov(x[labels == 0].T) == pytest.approx(np.eye(4) + 1, abs=0.05)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"p": "x1", "dimension": 3, "correlation": AR1}, 'design = "norm"'),
        (PAIR | {"correlation": "ar1"}, '"rho" is missing'),
        (PAIR | {"correlation": AR1 | {"rho": 1}}, "between -1 and 1"),
        (PAIR | {"dimension": 5, "correlation": {"name": "equal", "rho": -0.25}}, "exceed -1/4"),
        (PAIR | {"covariances": [[[2, 1], [1, 2]]] * 2, "correlation": AR1}, "leave out"),
        (PAIR | {"dimension": 1}, "more entries than"),
        (PAIR | {"dimension": 100_001}, "1 to 100,000"),
        (PAIR | {"corelation": AR1}, 'Did you mean "correlation"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_impossible_covariance_is_refused(table, cause):
    with pytest.raises(InputError, match=cause):
        group_of(table)
