from decimal import Decimal

import numpy as np

from svmstudy.numerics.exponential import LEAST_EXPONENT, exponentiate


def test_it_is_within_one_ulp_of_decimal_arithmetic():
    rng = np.random.default_rng(0)
    seams = -np.log(2) * (np.arange(430) + 0.5)  # where the series is at its worst
    x = np.concatenate([seams, rng.uniform(LEAST_EXPONENT, 1, 2000), -(2.0 ** -np.arange(60))])
    values = x.copy()
    exponentiate(values)
    errors = [float(Decimal(v) - Decimal(at).exp()) for v, at in zip(values, x, strict=True)]
    assert np.abs(errors / np.spacing(values)).max() < 1


def test_zero_gives_one_nan_stays_and_nothing_underflows():
    values = np.tile([0.0, np.nan, LEAST_EXPONENT, -1e300, -np.inf], 13)  # SIMD lanes, and the rest
    exponentiate(values)
    expected = np.tile([1, np.nan, *[values[2]] * 3], 13)
    np.testing.assert_array_equal(values, expected)
    assert values[2] ** 2 > np.finfo(float).tiny
