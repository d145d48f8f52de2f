"""A known p on the part of a design where a condition holds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ..distributions.base import Design, Distribution
from ..distributions.class_laws import LEAST_MASS, Cube
from ..distributions.conditions import Condition, Truncated
from ..distributions.designs import Uniform
from ..distributions.quadrature import BATCH_ENTRIES, Integral, cube_points, repeated_mean
from ..distributions.rows import RowDesign
from ..errors import require
from ..numerics import FloatArray, IntArray
from .base import Sampling
from .population import Population
from .truth import Truth, as_distribution, labels_from


@dataclass(frozen=True, eq=False)
class Restricted(Population):
    """Points are drawn by rejection."""

    distribution: Distribution
    sampling: Sampling
    design: Design
    where: Condition
    knows_p = True

    @classmethod
    def of(cls, given: Any, sampling: Sampling) -> Self | Truth | None:  # type: ignore[override]
        """A condition on one independent coordinate gives a design, and so exact integrals."""
        if (where := sampling.where) is None:
            return None
        distribution, design = as_distribution(given), sampling.design or Uniform()
        require(
            distribution and not distribution.design and not isinstance(design, RowDesign),
            '"where" needs a p, with a design that is no table',
        )
        assert distribution
        require(design != Uniform(equidistant=True), '"where" needs a random design')
        where.check(distribution.dimension)
        if len(where.columns) > 1 or sampling.correlation:
            return cls(distribution, sampling, design, where)
        truncated = Truncated(design, where)
        _require_mass(where, truncated.mass)
        return Truth(distribution, sampling._replace(design=truncated))

    def __post_init__(self) -> None:
        _require_mass(self.where, self._mass)
        self.check_sampling()

    @property
    def dimension(self) -> int:
        return self.distribution.dimension

    def probabilities(self, x: FloatArray) -> FloatArray:
        return self.distribution.probabilities(x)

    def _kept(self, wanted: float, cube: Cube) -> tuple[FloatArray, int]:
        """Of about so many points, if memory allows, and how many were tried."""
        tried = 1 << int(min(wanted, BATCH_ENTRIES / 2 / self.dimension)).bit_length()
        x = self.design.transform(cube(tried, self.dimension))
        return x[self.where.holds(x[:, self.where.columns])], tried

    @cached_property
    def _mass(self) -> float:
        """Roughly, which is enough to size the batches."""
        rng = np.random.default_rng(0)
        kept, tried = self._kept(2**15, lambda *shape: rng.random(shape))
        return len(kept) / tried

    def _points(self, count: int, cube: Cube) -> FloatArray:
        parts = [np.empty((0, self.dimension))]
        while sum(map(len, parts)) < count:
            parts.append(self._kept(1.1 * count / self._mass, cube)[0])
        return np.concatenate(parts)[:count]

    def draw_unbiased(self, n: int, rng: np.random.Generator) -> tuple[FloatArray, IntArray]:
        x = self._points(n, lambda *shape: rng.random(shape))
        return x, labels_from(self.probabilities(x), rng)

    def test_points(self, count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        x = self._points(count, partial(cube_points, rng=rng))
        return x, self.probabilities(x)

    def mean(self, function: Callable[[FloatArray], FloatArray]) -> Integral:
        def rows(tried: int, rng: np.random.Generator) -> FloatArray:
            return function(self.test_points(max(int(tried * self._mass), 1024), rng)[1])

        return repeated_mean(rows, self.dimension)


def _require_mass(where: Condition, mass: float) -> None:
    require(
        mass >= LEAST_MASS,
        f'the condition "{where.formula}" is almost never met: its probability is about '
        f"{mass:.2g}, and must be {LEAST_MASS} or more. Give a design that lies nearer to it",
    )
