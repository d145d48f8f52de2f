"""Work is shared within a block, and no value depends on that."""

import numpy as np
import pytest

from helpers import study
from svmstudy import load_scenario
from svmstudy.experiment.block import Outcome, compute_block

GAUSSIANS = {"kernel": {"name": "gaussian", "sigma": [0.5, 0.5**0.5, 1, 3]}}


def computed(groups, numbers=range(3), n=36):
    outcomes = [Outcome(group, group.fields, 0, n, numbers) for group in groups]
    compute_block(outcomes)
    return outcomes


def with_methods(distribution, **methods):
    base = study()["methods"]["m"]
    methods = {label: base | keys for label, keys in methods.items()}
    return load_scenario(study(None, distribution, n=36, points=64, methods=methods)).groups


@pytest.mark.parametrize(
    "distribution",
    [
        {"name": "tent"},
        {"name": "tent", "design": "equidistant"},
        {"p": "x1 * x2", "dimension": 2, "design": "equidistant"},
        {"name": "tsybakov", "dimension": 4},
    ],
    ids=["random", "fixed", "fixed plane", "points"],
)
def test_values_are_the_same_bits_alone_and_in_company(distribution):
    groups = with_methods(
        distribution,
        plain=GAUSSIANS,
        validated=GAUSSIANS | {"metrics": ["risk", "cv_loss"], "select": "cv_loss"},
        other={"loss": "logistic"},
    )
    for together in computed(groups):
        assert not together.failures
        for number in range(3):
            (alone,) = computed([together.group], range(number, number + 1))
            np.testing.assert_array_equal(alone.values[0], together.values[number])


def test_methods_share_one_sample_one_set_of_test_points_and_equal_fits():
    calls = []

    def p(x):
        calls.append(("p", len(x)))
        return x[:, 0]

    def kernel(s, t):
        calls.append(("kernel", len(s), len(t)))
        return s @ t.T

    def count(**methods):
        groups = with_methods({"p": p, "dimension": 2}, **methods)
        calls.clear()
        computed(groups)
        return calls.count(("p", 36)), calls.count(("p", 64)), calls.count(("kernel", 36, 36))

    one = {"kernel": kernel}
    alone = count(one=one)
    assert min(alone) >= 3
    over_mean = {"select": {"metric": "gckl", "over": "mean"}}
    assert count(one=one, two=one | over_mean, three={"loss": "squared"}) == alone
    # An oracle for each replicate chooses on a second set of test points, and on the same fits.
    samples, test_points, fits = alone
    assert count(one=one, two=one | {"select": "gckl"}) == (samples, 2 * test_points, fits)


def test_a_metric_that_raises_fails_its_own_method_and_replicate_alone():
    def fussy(f, p, x):
        if f.min() > 0:
            raise ValueError("too positive")
        return f

    distribution = {"p": "0.5", "design": "equidistant"}
    method = {"kernel": "linear", "n_lambda": 1e3, "loss": "squared"}
    groups = with_methods(distribution, plain=method, own=method | {"metrics": ["default", fussy]})
    plain, own = computed(groups, range(8))
    positive = [groups[0].replicate(0, 36, r).sample.labels.mean() - 0.5 for r in range(8)]
    failed = {failure["replicate"] for failure in own.failures}
    assert not plain.failures
    assert {r for r in range(8) if positive[r] > 0} <= failed
    assert not {r for r in range(8) if positive[r] < 0} & failed
    assert 0 < len(failed) < 8
