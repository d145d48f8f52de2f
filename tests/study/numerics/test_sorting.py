import numpy as np
import pytest

from svmstudy.numerics.sorting import stable_order


@pytest.mark.parametrize("n", [0, 1, 2, 7, 64, 1001])
def test_the_order_is_that_of_numpys_stable_sort(n):
    keys = np.random.default_rng(n).normal(size=n).round(1)
    assert (stable_order(keys) == np.argsort(keys, kind="stable")).all()
