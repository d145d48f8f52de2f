"""Any learner, fitted on coordinates of mean 0 and deviation 1 and seen in the original units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, issparse

from ..errors import InputError
from ..numerics import FloatArray, Points
from ..sources import Sample
from .base import ByDistance, Fitted, LambdaPath, Resolution
from .inputs import ROUNDING_SPREAD, without_rounding_spread
from .wrappers import WrappedFit, Wrapper


class Scaling(NamedTuple):
    centre: FloatArray
    scale: FloatArray

    @classmethod
    def of(cls, x: FloatArray) -> Self:
        """The deviation divides by n. A constant column becomes exactly zero, and is not scaled."""
        moved = x - x[0]
        deviation = moved.std(axis=0)
        return cls(x[0] + moved.mean(axis=0), np.where(deviation > 0, deviation, 1.0))

    @classmethod
    def of_sparse(cls, x: csr_array) -> Self:
        """Centring would fill in the zeros, and a linear machine's intercept makes up for it."""
        n, d = x.shape
        mean = np.bincount(x.indices, x.data, d) / n
        squares = np.bincount(x.indices, (x.data - mean[x.indices]) ** 2, d)
        squares = squares + (n - np.bincount(x.indices, minlength=d)) * mean**2
        high, low = (each.toarray().ravel() for each in (x.max(axis=0), x.min(axis=0)))
        varies = high - low > ROUNDING_SPREAD * np.abs(high)
        return cls(np.zeros(d), np.where(varies, np.sqrt(squares / n), 1.0))

    def __call__(self, x: Points) -> Points:
        if issparse(x) and not self.centre.any():
            return csr_array((x.data / self.scale[x.indices], x.indices, x.indptr), x.shape)
        scaled: FloatArray = x - self.centre
        scaled /= self.scale
        return scaled


def _scaled(x: Points, intercept: bool) -> tuple[Points, Scaling]:
    x = without_rounding_spread(x)
    scaling = Scaling.of_sparse(x) if issparse(x) else Scaling.of(x)
    if not intercept:  # centring would bring one back
        scaling = scaling._replace(centre=np.zeros(x.shape[1]))
    return scaling(x), scaling


def _in_units(sample: Sample, x: FloatArray, scaling: Scaling) -> Sample:
    tuning = sample.tuning and sample.tuning._replace(x=scaling(sample.tuning.x))
    unlabelled = None if sample.unlabelled is None else scaling(sample.unlabelled)
    return sample._replace(x=x, tuning=tuning, unlabelled=unlabelled)


class Standardized(Wrapper):
    def check(self, model: Any, points: FloatArray) -> None:
        try:
            self.inner.check(model, _scaled(points, self.recipe.intercept)[0])
        except InputError as error:
            raise InputError(f"with standardize = true, {error}") from None

    def fit(self, samples: Sequence[Sample], path: LambdaPath[Any]) -> Sequence[Fitted]:
        x, scaling = _scaled(samples[0].x, self.recipe.intercept)
        fits = self.inner.fit([_in_units(sample, x, scaling) for sample in samples], path)
        return [ScaledFit(*pair, scaling) for pair in zip(samples, fits, strict=True)]


@dataclass(eq=False)
class ScaledFit(WrappedFit):
    scaling: Scaling

    def inward(self, points: Points) -> Points:
        return self.scaling(points)

    def resolution(self) -> Resolution:
        inner = self.inner.resolution()
        length_scale = inner.length_scale * self.scaling.scale[0]
        return inner._replace(x=self.sample.x[:, 0], length_scale=length_scale)

    def by_distance(self) -> ByDistance | None:
        inner, (centre, scale) = self.inner.by_distance(), self.scaling
        return inner and inner._replace(x=inner.x * scale + centre, scale=inner.scale * scale)

    def _per_unit(self, slopes: FloatArray | None) -> FloatArray | None:
        return None if slopes is None else slopes / self.scaling.scale[:, None]

    def slopes(self) -> FloatArray | None:
        return self._per_unit(self.inner.slopes())

    def slope_errors(self) -> FloatArray | None:
        return self._per_unit(self.inner.slope_errors())

    def intercepts(self) -> FloatArray:
        return Fitted.intercepts(self)

    def left_out(self) -> FloatArray:
        """Each point moves the scaling, so no shortcut is exact."""
        return Fitted.left_out(self)
