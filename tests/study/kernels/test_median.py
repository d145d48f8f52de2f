from itertools import combinations

import numpy as np
import pytest

from helpers import scored, study
from svmstudy import InputError, fit_path, load_scenario
from svmstudy.kernels.radial import median_distance

TWONORM = {"name": "twonorm", "dimension": 3}


@pytest.mark.parametrize(
    ("kernel", "factor"),
    [
        ({"name": "gaussian", "sigma": "Median"}, 1),
        ({"name": "laplace", "sigma": 0.5, "unit": "median"}, 0.5),
    ],
)
def test_sigma_is_a_multiple_of_the_median_distance(kernel, factor):
    fields, x, labels = scored({"kernel": kernel, "n_lambda": 0.1}, TWONORM, 30, points=64)
    median = np.median([np.linalg.norm(a - b) for a, b in combinations(x, 2)])
    by_hand = {"name": kernel["name"], "sigma": factor * median}
    for each in (kernel, by_hand):
        fits = fit_path(x, labels, loss="hinge", kernel=each, lambdas=0.1 / 30)
        assert fields["objective"] == pytest.approx(fits.objective)


def test_ties_and_large_samples_have_a_median():
    assert median_distance(np.array([[0.0]] * 9 + [[3.0]])) == 3
    assert median_distance(np.ones((5, 2))) == 1
    evenly = np.linspace(0, 1, 100_000)[:, None]
    assert median_distance(evenly) == pytest.approx(1 - 0.5**0.5, abs=1e-3)


@pytest.mark.parametrize(
    ("keys", "message"), [({"sigma": [1, "median"]}, "add unit"), ({"unit": "mean"}, "can only be")]
)
def test_other_spellings_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        load_scenario(study({"kernel": {"name": "gaussian", **keys}}))
