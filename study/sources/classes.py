"""Classes whose points are drawn by rejection, each from its own law."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ..distributions.class_laws import ClassLaws, Cube
from ..distributions.quadrature import Integral, cube_points, repeated_mean
from ..errors import require
from ..numerics import FloatArray, IntArray
from .base import Sampling
from .population import Population

FEWEST_POINTS = 256  # of a class, in each repeat of an integral


@dataclass(frozen=True, eq=False)
class Classes(Population):
    distribution: ClassLaws
    sampling: Sampling
    knows_p = True

    @classmethod
    def of(cls, given: Any, sampling: Sampling) -> Self | None:
        """Laws that have a design are integrated exactly, as a `Truth`."""
        if not isinstance(given, ClassLaws):
            return None
        require(not sampling.design, '"design" goes inside each entry of "classes"')
        require(not sampling.where, '"where" goes inside each entry of "classes"')
        return None if given.design else cls(given, sampling)

    def __post_init__(self) -> None:
        self.check_sampling()

    @property
    def dimension(self) -> int:
        return self.distribution.dimension

    @cached_property
    def classes(self) -> int:
        return len(self.distribution.laws)

    @cached_property
    def class_shares(self) -> FloatArray:
        return self.distribution.class_shares

    def probabilities(self, x: FloatArray) -> FloatArray:
        return self.distribution.probabilities(x)

    def _labelled(
        self, u: FloatArray, cube: Cube, rng: np.random.Generator
    ) -> tuple[FloatArray, IntArray]:
        labels = np.searchsorted(self.class_shares.cumsum()[:-1], u, side="right")
        x = np.empty((len(u), self.dimension))
        for label, law in enumerate(self.distribution.laws):
            rows = np.flatnonzero(labels == label)
            x[rows] = law.points(len(rows), self.dimension, cube, rng.random(len(rows)))
        return x, labels

    def draw_unbiased(self, n: int, rng: np.random.Generator) -> tuple[FloatArray, IntArray]:
        return self._labelled(rng.random(n), lambda *shape: rng.random(shape), rng)

    def test_points(self, count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        """Each class has its share of them."""
        evenly = (rng.permutation(count) + rng.random()) / count
        x, _ = self._labelled(evenly, partial(cube_points, rng=rng), rng)
        return x, self.probabilities(x)

    def _mean_in_class(self, label: int, function: Callable[[FloatArray], FloatArray]) -> Integral:
        law = self.distribution.laws[label]

        def rows(tried: int, rng: np.random.Generator) -> FloatArray:
            count = max(int(tried * law.mass.value[0] / self.classes), min(tried, FEWEST_POINTS))
            x = law.points(count, self.dimension, partial(cube_points, rng=rng), rng.random(count))
            return function(self.probabilities(x))

        return repeated_mean(rows, self.dimension, seed=label)

    def mean(self, function: Callable[[FloatArray], FloatArray]) -> Integral:
        each = np.array([self._mean_in_class(label, function) for label in range(self.classes)])
        shares = self.class_shares
        return Integral(shares @ each[:, 0], np.sqrt(shares**2 @ each[:, 1] ** 2))

    def _bayes_risk_through(self, label: int) -> Integral:
        """Two classes are confused only where both occur, so the law of either one covers it."""

        def weighted(p: FloatArray) -> FloatArray:
            least = (p @ self.cost).min(axis=1, keepdims=True)
            return np.asarray(self.class_shares[label] * least / p[:, [label]].clip(1e-300))

        return self._mean_in_class(label, weighted)

    @cached_property
    def bayes_risk(self) -> Integral:
        """Its standard error covers that of the conditions' probabilities."""
        if self.classes == 2:
            found = min(map(self._bayes_risk_through, (0, 1)), key=lambda each: each[1][0])
        else:
            found = super().bayes_risk
        masses = [law.mass for law in self.distribution.laws]
        relative = np.linalg.norm([mass.standard_error / mass.value for mass in masses])
        return Integral(
            found.value, np.hypot(found.standard_error, relative * found.value).round(12)
        )
