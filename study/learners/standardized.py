"""Any learner, fitted on coordinates of mean 0 and deviation 1 and seen in the original units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..errors import InputError
from ..numerics import FloatArray
from ..sources import Sample
from .base import Fitted, Learner, Resolution, Solution


class Scaling(NamedTuple):
    centre: FloatArray
    scale: FloatArray

    @classmethod
    def of(cls, x: FloatArray) -> Self:
        """The deviation divides by n. A constant column becomes exactly zero, and is not scaled."""
        moved = x - x[0]
        deviation = moved.std(axis=0)
        return cls(x[0] + moved.mean(axis=0), np.where(deviation > 0, deviation, 1.0))

    def __call__(self, x: FloatArray) -> FloatArray:
        scaled: FloatArray = x - self.centre
        scaled /= self.scale
        return scaled


def check_standardized(learner: Learner[Any], model: Any, points: FloatArray) -> None:
    try:
        learner.check(model, Scaling.of(points)(points))
    except InputError as error:
        raise InputError(f"with standardize = true, {error}") from None


def fit_standardized(
    learner: Learner[Any], samples: Sequence[Sample], model: Any, n_lambdas: FloatArray
) -> list[Fitted]:
    """As `learner.fit`."""
    scaling = Scaling.of(samples[0].x)
    x = scaling(samples[0].x)
    paths = learner.fit([sample._replace(x=x) for sample in samples], model, n_lambdas)
    return [Standardized(*pair, scaling) for pair in zip(samples, paths, strict=True)]


@dataclass(eq=False)
class Standardized(Fitted):
    """It must pass on every method of Fitted, and a test holds it to that."""

    sample: Sample
    inner: Fitted
    scaling: Scaling

    def __post_init__(self) -> None:
        self.status = self.inner.status

    def values(self, points: FloatArray) -> FloatArray:
        return self.inner.values(self.scaling(points))

    @classmethod
    def values_together(cls, paths: Sequence[Self], points: FloatArray) -> Iterator[FloatArray]:
        """The paths have the same x, and so the same scaling."""
        inner = [path.inner for path in paths]
        return inner[0].values_together(inner, paths[0].scaling(points))

    def at_sample(self) -> FloatArray:
        return self.inner.at_sample()

    def _seen_here(self, inner: Fitted | None) -> Fitted | None:
        return self if inner is self.inner else inner and replace(self, inner=inner)

    def decision_values(self) -> Fitted | None:
        return self._seen_here(self.inner.decision_values())

    def scores(self) -> Fitted | None:
        return self._seen_here(self.inner.scores())

    def probabilities(self) -> Fitted | None:
        return self._seen_here(self.inner.probabilities())

    def noise(self) -> FloatArray:
        return self.inner.noise()

    def resolution(self) -> Resolution:
        inner = self.inner.resolution()
        length_scale = inner.length_scale * self.scaling.scale[0]
        return inner._replace(x=self.sample.x[:, 0], length_scale=length_scale)

    def slopes(self) -> FloatArray | None:
        slopes = self.inner.slopes()
        return None if slopes is None else slopes / self.scaling.scale[:, None]

    def solution(self) -> Solution:
        return self.inner.solution()

    def left_out(self) -> FloatArray:
        """Each point moves the scaling, so no shortcut is exact."""
        return super().left_out()
