"""The probability of a condition on independent coordinates, which normalises a class's law."""

from collections.abc import Callable

import numpy as np
from scipy.special import gammainc, gammaincinv, gammaln

from ..numerics import BoolArray, FloatArray
from .designs import normal_scores
from .quadrature import Integral, repeated_mean, sobol_points

Condition = Callable[[FloatArray], BoolArray]  # of points, whose coordinates are the last axis

RAY_CELLS = 16
RAY_TAIL = 1e-12
POINTS_PER_RAY = 16  # of those that plain integration would use


def _switches(holds: Condition, low: FloatArray, high: FloatArray, halvings: int) -> FloatArray:
    """Where a condition on numbers changes, given that it differs at `low` and at `high`."""
    at_low = holds(low)
    for _ in range(halvings):
        middle = (low + high) / 2
        same = holds(middle) == at_low
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    return np.asarray((low + high) / 2)


def intervals(holds: Condition) -> FloatArray:
    """Rows (from, to) in which a condition on the unit interval holds."""
    grid = np.concatenate([[0], (np.arange(2**16) + 0.5) / 2**16, [1]])
    inside = holds(grid[:, None])
    cell = np.flatnonzero(inside[:-1] != inside[1:])
    switches = _switches(lambda u: holds(u[:, None]), grid[cell], grid[cell + 1], 45)
    return np.concatenate([[0] * int(inside[0]), switches, [1] * int(inside[-1])]).reshape(-1, 2)


def normal_mass(holds: Condition, dimension: int) -> Integral:
    """For standard normal points. Along rays from the origin the switches are found by bisection,
    so a ball or a shell is exact, and little noise is left for other shapes."""
    half = dimension / 2
    near, far = np.sqrt(2 * gammaincinv(half, [RAY_TAIL, 1 - RAY_TAIL]))
    edges = np.linspace(near, far, RAY_CELLS + 1)
    width = edges[1] - edges[0]

    def below(radius: FloatArray) -> FloatArray:
        return np.asarray(gammainc(half, radius**2 / 2))

    def density(radius: FloatArray) -> FloatArray:
        square = radius**2 / 2
        return np.asarray(radius * np.exp((half - 1) * np.log(square) - square - gammaln(half)))

    def along_rays(count: int, rng: np.random.Generator) -> FloatArray:
        u = sobol_points(count // POINTS_PER_RAY, dimension + 1, rng)
        rays = normal_scores(u[:, :-1])
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        inside = holds(rays[:, None] * edges[:, None])
        first, last = 1.0 * inside[:, :-1], 1.0 * inside[:, 1:]
        ray, cell = np.nonzero(first != last)
        switch = np.full(first.shape, np.inf)
        crossing = rays[ray]
        switch[ray, cell] = _switches(
            lambda radius: holds(crossing * radius[:, None]), edges[cell], edges[cell + 1], 30
        )
        mass = first * np.diff(below(edges))
        beyond = below(edges)[cell + 1] - below(switch[ray, cell])
        mass[ray, cell] += (last - first)[ray, cell] * beyond
        # A random point in each cell makes up, on average, for the switches that were passed over.
        radius = edges[:-1] + width * u[:, -1:]
        missed = holds(rays[:, None] * radius[..., None]) - np.where(radius < switch, first, last)
        return np.asarray((mass + missed * width * density(radius)).sum(axis=1, keepdims=True))

    return repeated_mean(along_rays, dimension)
