"""The random inputs of one replicate. They depend on nothing but the seed, the distribution,
n and the replicate's number, so every method sees the same ones."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..distributions.base import WIDE
from ..numerics import FloatArray, IntArray
from .base import Batch, Projected, Sample, Source, Stream


@dataclass(frozen=True, eq=False)
class Replicate:
    """`key` is a hash of 256 bits that stands for the source. Each input is made on first use."""

    source: Source
    seed: int
    key: int
    n: int
    number: int
    point_count: int
    fold_count: int
    tuning_count: int = 0
    stratify: bool = False
    is_second: bool = False

    def rng(self, *streams: Stream) -> np.random.Generator:
        if self.is_second and streams[0] is Stream.TEST_POINTS:
            streams = (*streams, Stream.SECOND_SET)
        words = [(self.key >> shift) & 0xFFFFFFFF for shift in range(0, 256, 32)]
        spawn_key = (*words, self.n, self.number, *map(int, streams))
        return np.random.Generator(
            np.random.PCG64(np.random.SeedSequence(self.seed, spawn_key=spawn_key))
        )

    def seed_of(self, stream: Stream) -> int:
        """For code that takes a number, and not a generator."""
        return int(self.rng(stream).random() * 2**31)

    @cached_property
    def sample(self) -> Sample:
        clean = self.source.training_set(self)
        x, labels = contaminated(*clean, self.source, partial(self.rng, Stream.SAMPLE))
        return Sample(x, labels, self.seed_of(Stream.ESTIMATOR))

    @cached_property
    def tuning_set(self) -> tuple[FloatArray, IntArray]:
        clean = self.source.tuning_set(self)
        return contaminated(*clean, self.source, partial(self.rng, Stream.TUNING_SET))

    def unlabelled_points(self, count: int) -> FloatArray:
        clean = self.source.unlabelled_set(self, count)
        return contaminated(*clean, self.source, partial(self.rng, Stream.UNLABELLED))[0]

    @cached_property
    def kept_fits(self) -> dict[object, Any]:
        """Those that the next setting may need again."""
        return {}

    @cached_property
    def p_at_sample(self) -> FloatArray:
        return self.source.training.probabilities(self.sample.x)

    @cached_property
    def sampled_p(self) -> FloatArray:
        """A row for each class: its p at the sample, over how much more often that x is drawn."""
        p = self.p_at_sample
        return np.ascontiguousarray(p.T / (p @ self.source.oversampling))

    @cached_property
    def test_points(self) -> tuple[FloatArray, FloatArray]:
        """New for each replicate, so that the standard error covers their noise."""
        return self.source.test_set(self)

    @cached_property
    def second(self) -> "Replicate":
        """The same but for its test points, which are independent of these."""
        return replace(self, is_second=True)

    def test_batches(self) -> Iterable[Batch]:
        """In very many dimensions they are made again for each use, and never held together."""
        if self.source.dimension > WIDE:
            return self.source.test_batches(self)
        x, p = self.test_points
        return [Batch(x, p, 1 / len(p))]

    @cached_property
    def _projected(self) -> dict[int, Projected | None]:
        return {}

    def projected(self, forms: int) -> Projected | None:
        if forms not in self._projected:
            self._projected[forms] = self.source.projected(self, forms)
        return self._projected[forms]

    @cached_property
    def folds(self) -> IntArray:
        """Each point's fold. Their sizes differ by at most one, in each class too if stratified."""
        chance = self.rng(Stream.FOLDS).random(self.n)
        order = np.lexsort((chance, self.sample.labels)) if self.stratify else chance
        return np.argsort(order, kind="stable") % self.fold_count


def contaminated(
    x: FloatArray,
    labels: IntArray,
    source: Source,
    rng: Callable[..., np.random.Generator],
    classes: int = 0,
) -> tuple[FloatArray, IntArray]:
    """The same random numbers serve every level, so a higher one only adds to a lower."""
    label_noise, share, outliers = source.sampling.contamination
    n, classes = len(labels), classes or source.classes
    if outliers and share:
        draws = rng(Stream.OUTLIERS)
        # A count that is not whole is rounded at random, so that the share holds on average.
        count = int(share * n + draws.random())
        rows = np.argsort(draws.random(n), kind="stable")[:count]
        strays, their_labels = contaminated(
            *outliers.draw(n, draws), outliers, partial(rng, Stream.OUTLIERS), classes
        )
        x, labels = x.copy(), labels.copy()
        x[rows, : strays.shape[1]] = strays[rows]
        labels[rows] = their_labels[rows]
    if label_noise:
        chance, choice = rng(Stream.LABEL_NOISE).random((2, n))
        another = (labels + 1 + (choice * (classes - 1)).astype(int)) % classes
        labels = np.where(chance < label_noise, another, labels)
    return x, labels
