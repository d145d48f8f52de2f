"""A law of X for each class, from which p follows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import softmax

from ..components import require_shares
from ..errors import require
from ..numerics import BoolArray, FloatArray
from .base import Distribution
from .conditions import Condition, Truncated, normal_mass
from .designs import OPEN_CUBE, Coordinatewise, Normal, Product, ScipyDesign, marginal
from .quadrature import BATCH_ENTRIES, Integral, expectation

LEAST_MASS = 1e-3  # of a condition. Each point costs its inverse in rejected ones
LARGEST_LOG_DENSITY = 700.0  # in place of a pole's infinity

Cube = Callable[[int, int], FloatArray]  # from a power of 2 and a dimension to uniform points


@dataclass(frozen=True)
class ClassLaw:
    """Independent coordinates, given that `where` holds."""

    design: ScipyDesign | Product
    where: Condition | None = None

    @property
    def columns(self) -> list[int]:
        return self.where.columns if self.where else [0]

    def holds(self, x: FloatArray) -> BoolArray:
        """The last axis of x holds `columns` alone."""
        return (self.where or Condition()).holds(x)

    @cached_property
    def truncated(self) -> Truncated:
        """If the condition reads one coordinate."""
        return Truncated(self.design, self.where or Condition())

    @property
    def mass(self) -> Integral:
        """The probability of the condition under the design."""
        return _mass(self)

    def log_density(self, x: FloatArray, with_design: bool) -> FloatArray:
        found = np.where(self.holds(x[:, self.columns]), -np.log(self.mass.value), -np.inf)
        if with_design:
            found += np.minimum(self.design.log_densities(x), LARGEST_LOG_DENSITY).sum(axis=1)
        return found

    def points(self, count: int, dimension: int, cube: Cube, order: FloatArray) -> FloatArray:
        """By rejection, in the columns of the condition alone. Those are sorted by the random
        `order`, so that they bear no relation to the rest."""
        x = self.design.transform(cube(1 << max(count - 1, 0).bit_length(), dimension)[:count])
        if self.where is None:
            return x
        width, design = len(self.columns), marginal(self.design, self.columns)
        # Rounded, so that the last digits of the mass cannot change how the stream is used.
        needed = min(1.2 * count / round(float(self.mass.value[0]), 3), BATCH_ENTRIES / 4 / width)
        parts = [np.empty((0, width))]
        while sum(map(len, parts)) < count:
            tried = design.transform(cube(1 << int(needed + 8).bit_length(), width))
            parts.append(tried[self.holds(tried)])
        x[:, self.columns] = np.concatenate(parts)[np.argsort(order, kind="stable")]
        return x


@lru_cache(maxsize=64)
def _mass(law: ClassLaw) -> Integral:
    design, width = marginal(law.design, law.columns), len(law.columns)
    if width == 1:
        return Integral(np.array([law.truncated.mass]), np.zeros(1))
    found = [expectation(lambda u: 1.0 * law.holds(design.transform(u))[:, None], width)]
    if isinstance(design, Normal):
        found.append(normal_mass(lambda z: law.holds(design.loc + design.scale * z), width))
    return min(found, key=lambda integral: integral.standard_error[0])


@dataclass(frozen=True)
class ClassLaws(Distribution):
    laws: tuple[ClassLaw, ...]
    shares: tuple[float, ...]
    dimension: int

    def __post_init__(self) -> None:
        require_shares("shares", self.shares, len(self.laws))
        for law in self.laws:
            if isinstance(law.design, Product):
                law.design.check(self.dimension)
        discrete = [np.broadcast_to(law.design.is_discrete, self.dimension) for law in self.laws]
        require(
            (np.array(discrete) == discrete[0]).all(),
            "in each coordinate, the classes' designs must be all continuous or all discrete",
        )
        for label, law in enumerate(self.laws):
            formula = law.where and law.where.formula
            require(
                (mass := law.mass.value[0]) >= LEAST_MASS,
                f'the condition "{formula}" of class {label} is almost never met: its '
                f"probability is about {mass:.2g}, and must be {LEAST_MASS} or more. Give the "
                "class a design that lies nearer to it",
            )

    @cached_property
    def design(self) -> "LineOfClasses | None":
        """Only on the line is there a map from the unit cube."""
        on_line = self.dimension == 1 and not self.laws[0].design.is_discrete
        return LineOfClasses(self.laws, self.shares) if on_line else None

    @property
    def class_shares(self) -> FloatArray:
        return np.array(self.shares)

    def probabilities(self, x: FloatArray) -> FloatArray:
        """Where no class can occur, they are the shares."""
        designs_differ = len({law.design for law in self.laws}) > 1
        logs = np.array([law.log_density(x, designs_differ) for law in self.laws]).T
        logs[np.isneginf(logs).all(axis=1)] = 0
        return np.asarray(softmax(logs + np.log(self.shares), axis=1))


@dataclass(frozen=True)
class LineOfClasses(Coordinatewise):
    """The mixture of continuous class laws in one dimension."""

    laws: tuple[ClassLaw, ...]
    shares: tuple[float, ...]

    def cdf(self, x: FloatArray) -> FloatArray:
        return np.asarray(
            sum(s * law.truncated.cdf(x) for s, law in zip(self.shares, self.laws, strict=True))
        )

    @cached_property
    def _brackets(self) -> tuple[FloatArray, FloatArray]:
        """Points between which the cdf is smooth, and its values there."""
        tail = np.geomspace(OPEN_CUBE[0], 2.0**-10, 200)
        levels = np.concatenate([tail, np.linspace(0, 1, 2**10), 1 - tail])
        each = [
            law.design.transform(np.append(levels, law.truncated.intervals)) for law in self.laws
        ]
        x = np.unique(np.concatenate(each))
        return x, np.maximum.accumulate(self.cdf(x))

    def transform(self, u: FloatArray) -> FloatArray:
        from scipy.optimize.elementwise import find_root  # slow to import, and only needed here

        x, levels = self._brackets
        u = np.clip(u, OPEN_CUBE[0], levels[-1])
        above = np.searchsorted(levels, u).clip(1)
        root = find_root(
            lambda at, level: self.cdf(at) / level - 1,
            (x[above - 1], x[above]),
            args=(u,),
            tolerances={"fatol": 1e-15},
        )
        return np.asarray(np.where(root.success, root.x, x[above]))
