import numpy as np
import pytest
from scipy.spatial.distance import cdist

from svmstudy.kernels.radial import Gaussian, Laplace, radial_expansions

LADDER = 2 ** np.arange(-4, 6, 0.5)


@pytest.mark.parametrize("shift", [0, 1e6])
@pytest.mark.parametrize("sigmas", [LADDER, LADDER[8:], LADDER[::-2], [1, 1.3, 2.6], [0.01, 1]])
@pytest.mark.parametrize("kind", [Gaussian, Laplace])
def test_expansions_with_shared_distances_equal_the_plain_formula(kind, sigmas, shift):
    rng = np.random.default_rng(0)
    x = shift + rng.normal(size=(60, 4))
    points = np.vstack([x, shift + rng.normal(size=(700, 4))])
    coefs = [rng.normal(size=(3, 60)) * (rng.random(60) < 0.3) for _ in sigmas]
    found = radial_expansions([*map(kind, sigmas)], coefs, x, points)
    for sigma, coef, values in zip(sigmas, coefs, found, strict=True):
        r = cdist(x, points) / sigma
        exact = coef @ np.exp(-(r**2) / 2 if kind is Gaussian else -r)
        np.testing.assert_allclose(values, exact, rtol=0, atol=1e-11)
