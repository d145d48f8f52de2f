"""Distributions given by p(x)."""

from dataclasses import dataclass, replace

import numpy as np

from ..components import require_positive
from ..errors import require
from ..numerics import FloatArray
from .base import Distribution, checked_probabilities, require_dimension, two_classes
from .designs import Coordinatewise
from .expression import COORDINATE, complement, coordinates_in, evaluate

NEAR_ONE = 1e-6  # nearer than this, 1 - p has lost six digits


def variable_names(dimension: int) -> list[str]:
    return ["x", "x1"] if dimension == 1 else [f"x{axis + 1}" for axis in range(dimension)]


@dataclass(frozen=True)
class Formula(Distribution):
    """One canonical formula for P(Y = +1 | x), or one for each class."""

    p: str | tuple[str, ...]
    dimension: int = 1
    parameters: tuple[tuple[str, float], ...] = ()

    @property
    def _columns(self) -> dict[str, int]:
        return coordinates_in(self.p) if isinstance(self.p, str) else coordinates_in(*self.p)

    def probabilities(self, x: FloatArray) -> FloatArray:
        variables: dict[str, FloatArray | float] = dict(self.parameters)
        variables |= {name: x[:, axis] for name, axis in self._columns.items()}

        def column(formula: str) -> FloatArray:
            return np.full(len(x), evaluate(formula, variables))  # a formula may be a constant

        if not isinstance(self.p, str):
            return checked_probabilities(np.array([*map(column, self.p)]).T, x)
        rest = complement(self.p)
        if rest and self.p == f"1.0 - {rest}":  # one evaluation then gives both columns
            q = column(rest)
            p = checked_probabilities(1 - q, x)
            p[:, 0] = q.clip(0, 1)
            return p
        p = checked_probabilities(column(self.p), x)
        if rest and (near_one := p[:, 0] < NEAR_ONE).any():
            p[near_one, 0] = np.clip(column(rest)[near_one], 0, 1)
        return p

    def essential(self) -> tuple[list[int], Distribution]:
        columns = sorted({*self._columns.values()}) or [0]
        names = {name: f"x{columns.index(axis) + 1}" for name, axis in self._columns.items()}

        def renamed(formula: str) -> str:
            return COORDINATE.sub(lambda found: names[found[0]], formula)

        p = renamed(self.p) if isinstance(self.p, str) else tuple(map(renamed, self.p))
        return columns, Formula(p, len(columns), self.parameters)


def Tent() -> Formula:
    """Lin's (2002) example, p = 1 - |1 - 2x|."""
    return Formula("1.0 - abs(1.0 - 2.0 * x)")


def ThreeClasses() -> Formula:
    """The example of Lee, Lin and Wahba (2004). On two intervals no class reaches 1/2."""
    first, last = "0.97 * exp(-3.0 * x)", "exp(-2.5 * (x - 1.2) ** 2.0)"
    return Formula((first, f"1.0 - {first} - {last}", last))


@dataclass(frozen=True)
class Tsybakov(Distribution):
    """2p - 1 = sign(s) |s|^(1/α), so that P(|2p - 1| ≤ t) = t^α for a uniform X.

    s is linear in x1 on each side of the boundary, and goes from -1 through 0 there to 1. The
    boundary is x1 = boundary + amplitude sin(2π x2). Given x2, |s| is uniform wherever it lies.
    """

    alpha: float = 1.0
    boundary: float = 0.5
    dimension: int = 1
    amplitude: float = 0.0

    def __post_init__(self) -> None:
        require_positive("alpha", self.alpha)
        require(0 < self.boundary < 1, f"boundary must lie between 0 and 1, got {self.boundary}")
        require_dimension(self.dimension)
        room = min(self.boundary, 1 - self.boundary)
        require(
            abs(self.amplitude) < room,
            f"amplitude must be below {room:g}, so that the boundary stays in the cube",
        )
        require(
            not self.amplitude or self.dimension > 1, "amplitude needs a dimension of 2 or more"
        )

    def probabilities(self, x: FloatArray) -> FloatArray:
        wave = self.amplitude * np.sin(2 * np.pi * x[:, 1]) if self.amplitude else 0.0
        boundary = self.boundary + wave
        beyond = x[:, 0] - boundary
        s = beyond / np.where(beyond < 0, boundary, 1 - boundary)
        return checked_probabilities((1 + np.sign(s) * np.abs(s) ** (1 / self.alpha)) / 2, x)

    def essential(self) -> tuple[list[int], Distribution]:
        columns = [0, 1] if self.amplitude else [0]
        return columns, replace(self, dimension=len(columns))


@dataclass(frozen=True)
class CubeWithGap(Coordinatewise):
    """Uniform on the unit cube, less the slab |x1 - 1/2| < half_width."""

    half_width: float

    def transform(self, u: FloatArray) -> FloatArray:
        x = u.copy()
        x[:, 0] = u[:, 0] * (1 - 2 * self.half_width) + 2 * self.half_width * (u[:, 0] > 0.5)
        return np.minimum(x, 1)

    def cdf(self, x: FloatArray) -> FloatArray:
        skipped = np.clip(x - (0.5 - self.half_width), 0, 2 * self.half_width)
        return np.asarray((x - skipped) / (1 - 2 * self.half_width))


@dataclass(frozen=True)
class Margin(Distribution):
    """y = sign(x1 - 1/2), and no point is nearer than `margin` to that plane.

    Each label is flipped with probability `noise`.
    """

    margin: float = 0.1
    dimension: int = 2
    noise: float = 0.0

    def __post_init__(self) -> None:
        require(0 <= self.margin < 0.5, f"margin must lie in [0, 0.5), got {self.margin}")
        require(0 <= self.noise < 0.5, f"noise must lie in [0, 0.5), got {self.noise}")
        require_dimension(self.dimension)

    @property
    def design(self) -> CubeWithGap:
        return CubeWithGap(self.margin)

    def probabilities(self, x: FloatArray) -> FloatArray:
        return two_classes(np.where(x[:, 0] > 0.5, 1 - self.noise, self.noise))

    def bayes_risk(self, cost: FloatArray) -> float:
        on_each_side = two_classes(np.array([self.noise, 1 - self.noise]))
        return float((on_each_side @ cost).min(axis=1).mean())

    def essential(self) -> tuple[list[int], Distribution]:
        return [0], replace(self, dimension=1)
