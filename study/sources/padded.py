"""Any source, with further coordinates that are standard normal and independent of all else."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..distributions.base import WIDE, require_dimension
from ..distributions.covariance import ScaledRoot
from ..distributions.designs import normal_scores
from ..distributions.projection import spherical_loadings
from ..distributions.quadrature import BATCH_ENTRIES, FEW_DIMENSIONS, probe_count
from ..distributions.stand_ins import NormalDistances, batch_size, normal_lengths
from ..numerics import FloatArray, IntArray
from .base import Batch, Draws, Projected, Scoring, Source, Stream
from .bayes_rule import BayesRule


def with_noise(x: FloatArray, count: int, rng: np.random.Generator) -> FloatArray:
    """Column by column, so that a larger count keeps the columns of a smaller."""
    return np.hstack([x, normal_scores(rng.random((count, len(x)))).T])


@dataclass(frozen=True, eq=False)
class Padded:
    """The noise has streams of its own, so the other coordinates are those of `inner` alone.

    It has the members of a source that speak of x. The rest, such as the costs, are `inner`'s.
    """

    inner: Source
    fixed_design = False

    def __post_init__(self) -> None:
        require_dimension(self.dimension)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "inner"), name)

    def _pad(
        self, pair: tuple[FloatArray, FloatArray], rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        return with_noise(pair[0], self.inner.sampling.noise_features, rng), pair[1]

    def draw(self, n: int, rng: np.random.Generator) -> tuple[FloatArray, IntArray]:
        return self._pad(self.inner.draw(n, rng), rng)

    def test_points(self, count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        return self._pad(self.inner.test_points(count, rng), rng)

    even_points = Source.even_points
    linear_forms = Source.linear_forms
    training = Source.training

    def training_set(self, replicate: Draws) -> tuple[FloatArray, IntArray]:
        rng = replicate.rng(Stream.SAMPLE, Stream.NOISE_FEATURES)
        return self._pad(self.inner.training_set(replicate), rng)

    def tuning_set(self, replicate: Draws) -> tuple[FloatArray, IntArray]:
        rng = replicate.rng(Stream.TUNING_SET, Stream.NOISE_FEATURES)
        return self._pad(self.inner.tuning_set(replicate), rng)

    def unlabelled_set(self, replicate: Draws, count: int) -> tuple[FloatArray, IntArray]:
        rng = replicate.rng(Stream.UNLABELLED, Stream.NOISE_FEATURES)
        return self._pad(self.inner.unlabelled_set(replicate, count), rng)

    def test_set(self, replicate: Draws) -> tuple[FloatArray, FloatArray]:
        rng = replicate.rng(Stream.TEST_POINTS, Stream.NOISE_FEATURES)
        return self._pad(self.inner.test_set(replicate), rng)

    def test_batches(self, replicate: Draws) -> Iterator[Batch]:
        rng = replicate.rng(Stream.TEST_POINTS, Stream.NOISE_FEATURES)
        step = BATCH_ENTRIES // self.dimension
        for x, p, weight in self.inner.test_batches(replicate):
            for rows in (slice(start, start + step) for start in range(0, len(x), step)):
                yield Batch(*self._pad((x[rows], p[rows]), rng), weight)

    def projected(self, replicate: Draws, forms: int) -> Projected | None:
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
        centre = np.pad(centre, (0, self.inner.sampling.noise_features))
        return Projected(with_noise(features, forms, rng), p, centre, loadings)

    def distances(
        self, replicate: Draws, x: FloatArray, scale: FloatArray
    ) -> Iterator[Batch] | None:
        width, count = self.inner.dimension, self.inner.sampling.noise_features
        if count <= len(x):
            return None
        (x, noise), (scale, of_noise) = np.hsplit(x, [width]), np.split(scale, [width])
        batches = self.inner.distances(replicate, x, scale)
        if batches is None and width > WIDE:
            return None
        law = NormalDistances(ScaledRoot(np.ones(count)), np.empty((0, count)), noise, of_noise)
        rng = replicate.rng(Stream.TEST_POINTS, Stream.NOISE_FEATURES)

        def from_points() -> Iterator[Batch]:
            from scipy.spatial.distance import cdist  # slow to import

            points, p = self.inner.test_set(replicate)
            step = batch_size(len(x))
            for rows in (slice(start, start + step) for start in range(0, len(p), step)):
                squares = cdist(points[rows] / scale, x / scale, "sqeuclidean")
                yield Batch(squares, p[rows], 1 / len(p))

        def with_noise_added(batch: Batch) -> Batch:
            u = rng.random((len(batch.p), len(x) + 1))
            rest = normal_lengths(u[:, 0], count - len(x))
            return batch._replace(x=batch.x + law.squares(normal_scores(u[:, 1:]), rest, rng).T)

        return map(with_noise_added, batches or from_points())

    @property
    def probes(self) -> tuple[FloatArray, FloatArray]:
        x, p = (each[: probe_count(self.dimension)] for each in self.inner.probes)
        return self._pad((x, p), np.random.default_rng(1))

    @property
    def dimension(self) -> int:
        return self.inner.dimension + self.inner.sampling.noise_features

    @property
    def scoring(self) -> Scoring:
        inner = self.inner.scoring
        return inner._replace(
            line=None, is_noisy=True, uses_points=inner.uses_points or bool(inner.line)
        )

    @property
    def bayes_rule(self) -> BayesRule | None:
        rule = self.inner.bayes_rule
        return rule and rule.within(self.dimension, [*range(self.inner.dimension)])

    def probabilities(self, x: FloatArray) -> FloatArray:
        return self.inner.probabilities(x[:, : self.inner.dimension])

    def facts(self) -> dict[str, Any]:
        return self.inner.facts() | {"dimension": self.dimension}
