"""Any source, with further coordinates that are standard normal and independent of all else."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..distributions.base import WIDE, require_dimension
from ..distributions.designs import normal_scores
from ..distributions.projection import spherical_loadings
from ..distributions.quadrature import BATCH_ENTRIES, FEW_DIMENSIONS, probe_count
from ..numerics import FloatArray, IntArray
from .base import Batch, Projected, Sampling, Source
from .streams import Stream

if TYPE_CHECKING:
    from .replicate import Replicate


def with_noise(x: FloatArray, count: int, rng: np.random.Generator) -> FloatArray:
    """Column by column, so that a larger count keeps the columns of a smaller."""
    return np.hstack([x, normal_scores(rng.random((count, len(x)))).T])


@dataclass(frozen=True, eq=False)
class Padded(Source):
    """The noise has streams of its own, so the other coordinates are those of `inner` alone."""

    inner: Source
    sampling: Sampling

    def __post_init__(self) -> None:
        object.__setattr__(self, "knows_p", self.inner.knows_p)
        require_dimension(self.dimension)

    @classmethod
    def of(cls, given: Any, sampling: Sampling) -> None:
        """It only ever wraps another source."""

    @property
    def core(self) -> Source:
        return self.inner

    def _pad(
        self, pair: tuple[FloatArray, FloatArray], rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        return with_noise(pair[0], self.sampling.noise_features, rng), pair[1]

    def draw(self, n: int, rng: np.random.Generator) -> tuple[FloatArray, IntArray]:
        return self._pad(self.inner.draw(n, rng), rng)

    def test_points(self, count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        return self._pad(self.inner.test_points(count, rng), rng)

    def training_set(self, replicate: "Replicate") -> tuple[FloatArray, IntArray]:
        rng = replicate.rng(Stream.SAMPLE, Stream.NOISE_FEATURES)
        return self._pad(self.inner.training_set(replicate), rng)

    def tuning_set(self, replicate: "Replicate") -> tuple[FloatArray, IntArray]:
        rng = replicate.rng(Stream.TUNING_SET, Stream.NOISE_FEATURES)
        return self._pad(self.inner.tuning_set(replicate), rng)

    def test_set(self, replicate: "Replicate") -> tuple[FloatArray, FloatArray]:
        rng = replicate.rng(Stream.TEST_POINTS, Stream.NOISE_FEATURES)
        return self._pad(self.inner.test_set(replicate), rng)

    def test_batches(self, replicate: "Replicate") -> Iterator[Batch]:
        rng = replicate.rng(Stream.TEST_POINTS, Stream.NOISE_FEATURES)
        step = BATCH_ENTRIES // self.dimension
        for x, p, weight in self.inner.test_batches(replicate):
            for rows in (slice(start, start + step) for start in range(0, len(x), step)):
                yield Batch(*self._pad((x[rows], p[rows]), rng), weight)

    def projected(self, replicate: "Replicate", forms: int) -> Projected | None:
        width = self.inner.dimension
        if self.dimension <= FEW_DIMENSIONS:
            return None
        inner = self.inner.projected(replicate, forms)
        if inner is None and width > WIDE:
            return None
        features, p, centre, inner_loadings = inner or Projected(
            *self.inner.test_set(replicate), np.zeros(width), lambda slopes: slopes
        )

        def loadings(slopes: FloatArray) -> FloatArray:
            parts = inner_loadings(slopes[..., :width]), spherical_loadings(slopes[..., width:])
            return np.concatenate(parts, axis=-1)

        rng = replicate.rng(Stream.TEST_POINTS, Stream.NOISE_FEATURES)
        centre = np.pad(centre, (0, self.sampling.noise_features))
        return Projected(with_noise(features, forms, rng), p, centre, loadings)

    @property
    def probes(self) -> tuple[FloatArray, FloatArray]:
        x, p = (each[: probe_count(self.dimension)] for each in self.inner.probes)
        return self._pad((x, p), np.random.default_rng(1))

    @property
    def probed_p(self) -> FloatArray:
        return self.inner.probed_p

    @property
    def dimension(self) -> int:
        return self.inner.dimension + self.sampling.noise_features

    @property
    def scoring(self) -> str | None:
        return self.inner.scoring

    @property
    def uses_points(self) -> bool:
        return self.inner.uses_points or self.inner.scoring is None

    @cached_property
    def classes(self) -> int:
        return self.inner.classes

    @cached_property
    def oversampling(self) -> FloatArray:
        return self.inner.oversampling

    @property
    def least_risk(self) -> float:
        return self.inner.least_risk

    def probabilities(self, x: FloatArray) -> FloatArray:
        return self.inner.probabilities(x[:, : self.inner.dimension])

    def check_size(self, n: int) -> None:
        self.inner.check_size(n)

    def cautions(self) -> list[str]:
        return self.inner.cautions()

    def facts(self) -> dict[str, Any]:
        return self.inner.facts() | {"dimension": self.dimension}
