"""A law for each coordinate, a condition beside p, and a curved boundary."""

import json

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import expit

from helpers import group_of, scored
from svmstudy import InputError

LAWS = [{"name": "norm", "loc": 2}, {"name": "bernoulli", "p": 0.3}, "uniform"]


def source_of(population):
    """It is read back from the form that a store keeps."""
    text = group_of(population).distribution.text
    spec = group_of(json.loads(text)).distribution
    assert spec.text == text
    return spec.source(0)


def test_each_coordinate_follows_its_own_law():
    source = source_of({"p": "0.1 + 0.7 * x2 * x3", "design": LAWS})
    x, _ = source.draw(4000, np.random.default_rng(0))
    assert stats.kstest(x[:, 0], stats.norm(2).cdf).pvalue > 0.01
    assert stats.binomtest(int(x[:, 1].sum()), 4000, 0.3).pvalue > 0.01
    assert stats.kstest(x[:, 2], "uniform").pvalue > 0.01
    at_one = integrate.quad(lambda t: min(0.1 + 0.7 * t, 0.9 - 0.7 * t), 0, 1)[0]
    assert source.least_risk == pytest.approx(0.7 * 0.1 + 0.3 * at_one, abs=1e-4)


def test_a_grid_in_one_law_is_a_dimension_named_after_its_coordinate():
    spec = group_of({"p": "expit(x2)", "design": ["norm", {"name": "norm", "loc": [0, 9]}]})
    assert spec.distribution.axes == {"design_x2_loc": (0, 9)}
    means = spec.distribution.source(1).probes[0][3:].mean(axis=0)
    assert means == pytest.approx([0, 9], abs=0.01)


def test_classes_may_list_their_laws_and_have_the_p_of_their_densities():
    second = [{"name": "norm", "loc": 3}, {"name": "bernoulli", "p": 0.6}, "uniform"]
    source = source_of({"classes": [{"design": LAWS}, {"design": second, "where": "x3 < 0.5"}]})
    x, labels = source.draw(500, np.random.default_rng(0))
    odds = np.exp(x[:, 0] - 2.5) * np.where(x[:, 1], 0.6 / 0.3, 0.4 / 0.7) * 2 * (x[:, 2] < 0.5)
    np.testing.assert_allclose(source.probabilities(x)[:, 1], odds / (1 + odds), rtol=1e-9)
    assert 0 < x[labels == 1, 2].min() < x[labels == 1, 2].max() < 0.5


def test_a_condition_on_the_line_keeps_the_integrals_exact():
    population = {"p": "expit(2 * x)", "design": "norm", "where": "x < -gap or x > 0.2"}
    population |= {"parameters": {"gap": 1}}
    method = {"kernel": "linear", "n_lambda": 1, "threshold": 0.9}
    found, x, _ = scored(method | {"metrics": ["risk", "beta", "intercept"]}, population, 200)
    assert not ((x > -1) & (x < 0.2)).any()
    cut = (0.9 - found["intercept"][0]) / found["beta"][0, 0]

    def wrong(t):
        return stats.norm.pdf(t) * expit(-2 * t if t > cut else 2 * t)

    assert cut > 0.2
    risk = sum(integrate.quad(wrong, *ends)[0] for ends in [(-9, -1), (0.2, cut), (cut, 9)])
    assert found["risk"] == pytest.approx(risk / (stats.norm.cdf(-1) + stats.norm.sf(0.2)), 1e-5)


def test_a_condition_on_a_discrete_coordinate_leaves_out_its_atoms():
    design = ["norm", {"name": "randint", "low": 0, "high": 5}]
    source = source_of({"p": "0.2 * (x2 == 1)", "design": design, "where": "x2 > 0 and x2 != 2"})
    assert not {0, 2} & {*source.probes[0][:, 1]}
    assert source.least_risk == pytest.approx(0.2 / 3, rel=1e-4)


def test_a_condition_on_several_coordinates_gives_the_law_within_it():
    """In the unit disc r² is uniform."""
    square = {"name": "uniform", "loc": -1, "scale": 2}
    disc = {"p": "x1^2 + x2^2", "dimension": 2, "design": square, "where": "x1^2 + x2^2 < 1"}
    source = source_of(disc)
    x, labels = source.draw(4000, np.random.default_rng(0))
    assert stats.kstest(np.square(x).sum(axis=1), "uniform").pvalue > 0.01
    assert np.square(x[labels == 1]).sum(axis=1).mean() == pytest.approx(2 / 3, abs=0.02)
    assert source.least_risk == pytest.approx(1 / 4, abs=1e-4)


def test_a_condition_on_one_correlated_coordinate_moves_the_other():
    population = {"p": "0.5", "dimension": 2, "design": "norm", "where": "x2 > 0"}
    source = source_of(population | {"correlation": {"name": "ar1", "rho": 0.6}})
    means = np.sqrt(2 / np.pi) * np.array([0.6, 1])
    assert source.probes[0].mean(axis=0) == pytest.approx(means, abs=0.005)


@pytest.mark.parametrize("alpha", [0.5, 2])
def test_a_curved_boundary_has_the_noise_exponent_of_the_flat_one(alpha):
    curved = {"alpha": alpha, "boundary": 0.4, "amplitude": 0.25, "dimension": 3}
    source = source_of({"name": "tsybakov"} | curved)
    x, p = source.test_points(2**16, np.random.default_rng(0))
    for t in (0.05, 0.2, 0.7):
        assert np.mean(abs(2 * p[:, 1] - 1) <= t) == pytest.approx(t**alpha, rel=0.02)
    np.testing.assert_equal(p[:, 1] > 0.5, x[:, 0] > 0.4 + 0.25 * np.sin(2 * np.pi * x[:, 1]))
    assert source.least_risk == pytest.approx(0.5 / (1 + alpha), rel=1e-4)
    assert source.bayes_rule.uses.tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("population", "words"),
    [
        ({"p": "0.5", "design": LAWS, "dimension": 2}, "lists 3 laws, and the dimension is 2"),
        ({"name": "tsybakov", "design": LAWS}, "lists 3 laws, and the dimension is 1"),
        ({"p": "0.5", "design": ["norm", "equidistant"]}, "x2: a coordinate needs"),
        ({"p": "0.5", "design": ["norm", "nrom"]}, 'design.x2: unknown design "nrom"'),
        ({"p": "0.5", "design": []}, "the list is empty"),
        ({"p": "0.5", "where": "x2 > 0"}, '"where" names x2'),
        ({"p": "0.5", "where": "x"}, "must be a condition"),
        ({"p": "0.5", "where": "x > 2"}, "almost never met"),
        ({"p": "0.5", "dimension": 2, "where": "x1 + x2 > 2"}, "almost never met"),
        ({"p": "0.5", "where": "x > 0.5", "design": "equidistant"}, "needs a random design"),
        ({"name": "twonorm", "where": "x1 > 0"}, '"where" needs a p'),
        ({"name": "tsybakov", "amplitude": 0.2}, "a dimension of 2 or more"),
        ({"name": "tsybakov", "amplitude": 0.5, "dimension": 2}, "must be below 0.5"),
    ],
)
def test_a_law_that_cannot_be_is_refused(population, words):
    with pytest.raises(InputError, match=words):
        group_of(population)
