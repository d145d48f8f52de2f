"""A condition on x, and its probability where the coordinates are independent."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammainc, gammaincinv, gammaln

from ..errors import require
from ..numerics import BoolArray, FloatArray
from ..numerics.bisection import bisect
from .base import Design
from .designs import Coordinatewise, marginal, normal_scores
from .expression import coordinates_in, evaluate
from .quadrature import Integral, repeated_mean, sobol_points

Holds = Callable[[FloatArray], BoolArray]  # of points, whose coordinates are the last axis

RAY_CELLS = 16
RAY_TAIL = 1e-12
POINTS_PER_RAY = 16  # of those that plain integration would use


@dataclass(frozen=True)
class Condition:
    """A canonical formula, with the values of its parameters."""

    formula: str = "1.0"
    parameters: tuple[tuple[str, float], ...] = ()

    @cached_property
    def columns(self) -> list[int]:
        return sorted({*coordinates_in(self.formula).values()}) or [0]

    def check(self, dimension: int) -> None:
        for name, axis in coordinates_in(self.formula).items():
            known = 0 <= axis < dimension and (name != "x" or dimension == 1)
            require(known, f'"where" names {name}, and the coordinates are x1 to x{dimension}')

    def holds(self, x: FloatArray) -> BoolArray:
        """The last axis of x holds `columns` alone."""
        variables: dict[str, FloatArray | float] = dict(self.parameters)
        for name, axis in coordinates_in(self.formula).items():
            variables[name] = x[..., self.columns.index(axis)]
        values = np.broadcast_to(evaluate(self.formula, variables), x.shape[:-1])
        met: BoolArray = values == 1
        require((met | (values == 0)).all(), '"where" must be a condition, such as 1 < x1 <= 2')
        return met


@dataclass(frozen=True)
class Truncated(Coordinatewise):
    """A design, given a condition on one of its independent coordinates."""

    design: Design
    where: Condition

    @cached_property
    def intervals(self) -> FloatArray:
        """Where the condition holds, on the scale of the design's cdf."""
        if self.where == Condition():
            return np.array([[0.0, 1.0]])
        law = marginal(self.design, self.where.columns)
        return intervals(lambda u: self.where.holds(law.transform(u)))

    @property
    def mass(self) -> float:
        return float(np.diff(self.intervals).sum())

    @cached_property
    def _below(self) -> FloatArray:
        """The mass before each interval, and then the whole."""
        return np.append(0, np.diff(self.intervals).cumsum())

    def transform(self, u: FloatArray) -> FloatArray:
        u, (column,) = u.copy(), self.where.columns
        mass = u[:, column] * self._below[-1]
        which = np.searchsorted(self._below[1:-1], mass)
        low, high = self.intervals[which].T
        # An end is known only to rounding, and under a discrete law another atom lies beyond it.
        inset = 2.0**-50
        u[:, column] = (low + mass - self._below[which]).clip(
            low + inset * (low > 0), high - inset * (high < 1)
        )
        return self.design.transform(u)

    def cdf(self, x: FloatArray) -> FloatArray:
        at_ends = self._below.repeat(2)[1:-1] / self._below[-1]
        return np.asarray(np.interp(self.design.cdf(x), self.intervals.ravel(), at_ends))


def _switches(holds: Holds, low: FloatArray, high: FloatArray, halvings: int) -> FloatArray:
    """Where a condition on numbers changes, given that it differs at `low` and at `high`."""
    at_low = holds(low)
    low, high = bisect(lambda middle: holds(middle) == at_low, low, high, halvings)
    return np.asarray((low + high) / 2)


def intervals(holds: Holds) -> FloatArray:
    """Rows (from, to) in which a condition on the unit interval holds."""
    grid = np.concatenate([[0], (np.arange(2**16) + 0.5) / 2**16, [1]])
    inside = holds(grid[:, None])
    cell = np.flatnonzero(inside[:-1] != inside[1:])
    switches = _switches(lambda u: holds(u[:, None]), grid[cell], grid[cell + 1], 45)
    return np.concatenate([[0] * int(inside[0]), switches, [1] * int(inside[-1])]).reshape(-1, 2)


def normal_mass(holds: Holds, dimension: int) -> Integral:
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
