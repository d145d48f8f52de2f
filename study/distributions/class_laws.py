"""A law of X for each class, from which p follows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import softmax

from ..errors import require
from ..numerics import BoolArray, FloatArray
from .base import Distribution
from .conditions import intervals, normal_mass
from .designs import OPEN_CUBE, Coordinatewise, Normal, ScipyDesign
from .expression import coordinates_in, evaluate
from .quadrature import BATCH_ENTRIES, Integral, expectation

LEAST_MASS = 1e-3  # of a condition. Each point costs its inverse in rejected ones
LARGEST_LOG_DENSITY = 700.0  # in place of a pole's infinity

Cube = Callable[[int, int], FloatArray]  # from a power of 2 and a dimension to uniform points


@dataclass(frozen=True)
class ClassLaw:
    """Independent coordinates, given that the canonical formula `where` holds."""

    design: ScipyDesign
    where: str | None = None
    parameters: tuple[tuple[str, float], ...] = ()

    @cached_property
    def columns(self) -> list[int]:
        return sorted({*coordinates_in(self.where or "").values()}) or [0]

    @property
    def is_discrete(self) -> bool:
        return not hasattr(self.design.law.dist, "pdf")

    def holds(self, x: FloatArray) -> BoolArray:
        """The last axis of x holds `columns` alone."""
        variables: dict[str, FloatArray | float] = dict(self.parameters)
        for name, axis in coordinates_in(self.where or "").items():
            variables[name] = x[..., self.columns.index(axis)]
        values = np.broadcast_to(evaluate(self.where or "1.0", variables), x.shape[:-1])
        met: BoolArray = values == 1
        require((met | (values == 0)).all(), '"where" must be a condition, such as 1 < x1 <= 2')
        return met

    @cached_property
    def intervals(self) -> FloatArray:
        """Where a condition on one coordinate holds, on the scale of the design's cdf."""
        if self.where is None:
            return np.array([[0.0, 1.0]])
        return intervals(lambda u: self.holds(self.design.transform(u)))

    @property
    def mass(self) -> Integral:
        """The probability of the condition under the design."""
        return _mass(self)

    def log_density(self, x: FloatArray, with_design: bool) -> FloatArray:
        found = np.where(self.holds(x[:, self.columns]), -np.log(self.mass.value), -np.inf)
        if with_design:
            law = self.design.law
            each = law.logpmf(x) if self.is_discrete else law.logpdf(x)
            found += np.minimum(each, LARGEST_LOG_DENSITY).sum(axis=1)
        return found

    def points(self, count: int, dimension: int, cube: Cube, order: FloatArray) -> FloatArray:
        """By rejection, in the columns of the condition alone. Those are sorted by the random
        `order`, so that they bear no relation to the rest."""
        x = self.design.transform(cube(1 << max(count - 1, 0).bit_length(), dimension)[:count])
        if self.where is None:
            return x
        width = len(self.columns)
        # Rounded, so that the last digits of the mass cannot change how the stream is used.
        needed = min(1.2 * count / round(float(self.mass.value[0]), 3), BATCH_ENTRIES / 4 / width)
        parts = [np.empty((0, width))]
        while sum(map(len, parts)) < count:
            tried = self.design.transform(cube(1 << int(needed + 8).bit_length(), width))
            parts.append(tried[self.holds(tried)])
        x[:, self.columns] = np.concatenate(parts)[np.argsort(order, kind="stable")]
        return x

    def cdf(self, x: FloatArray) -> FloatArray:
        """In one dimension."""
        below = np.append(0, np.diff(self.intervals).cumsum())
        at_ends = below.repeat(2)[1:-1] / below[-1]
        return np.asarray(np.interp(self.design.cdf(x), self.intervals.ravel(), at_ends))


@lru_cache(maxsize=64)
def _mass(law: ClassLaw) -> Integral:
    design, width = law.design, len(law.columns)
    if width == 1:
        return Integral(np.array([np.diff(law.intervals).sum()]), np.zeros(1))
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
        k = len(self.laws)
        valid = len(self.shares) == k and min(self.shares) > 0 and abs(sum(self.shares) - 1) < 1e-9
        require(valid, f"shares must be {k} positive numbers that sum to 1")
        require(
            len({law.is_discrete for law in self.laws}) == 1,
            "the classes' designs must be all continuous or all discrete",
        )
        for label, law in enumerate(self.laws):
            require(
                (mass := law.mass.value[0]) >= LEAST_MASS,
                f'the condition "{law.where}" of class {label} is almost never met: its '
                f"probability is about {mass:.2g}, and must be {LEAST_MASS} or more. Give the "
                "class a design that lies nearer to it",
            )

    @cached_property
    def design(self) -> "LineOfClasses | None":
        """Only on the line is there a map from the unit cube."""
        on_line = self.dimension == 1 and not self.laws[0].is_discrete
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
            sum(s * law.cdf(x) for s, law in zip(self.shares, self.laws, strict=True))
        )

    @cached_property
    def _brackets(self) -> tuple[FloatArray, FloatArray]:
        """Points between which the cdf is smooth, and its values there."""
        tail = np.geomspace(OPEN_CUBE[0], 2.0**-10, 200)
        levels = np.concatenate([tail, np.linspace(0, 1, 2**10), 1 - tail])
        each = [law.design.transform(np.append(levels, law.intervals)) for law in self.laws]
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
