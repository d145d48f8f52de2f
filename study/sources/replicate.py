"""The random inputs of one replicate. They depend on nothing but the seed, the distribution,
n and the replicate's number, so every method sees the same ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..numerics import FloatArray, IntArray
from .base import Sample, Source
from .streams import Stream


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

    def rng(self, stream: Stream) -> np.random.Generator:
        words = [(self.key >> shift) & 0xFFFFFFFF for shift in range(0, 256, 32)]
        spawn_key = (*words, self.n, self.number, int(stream))
        return np.random.Generator(
            np.random.PCG64(np.random.SeedSequence(self.seed, spawn_key=spawn_key))
        )

    @cached_property
    def sample(self) -> Sample:
        x, labels = self.source.training_set(self)
        return Sample(x, labels, int(self.rng(Stream.ESTIMATOR).random() * 2**31))

    @cached_property
    def tuning_set(self) -> tuple[FloatArray, IntArray]:
        return self.source.tuning_set(self)

    @cached_property
    def p_at_sample(self) -> FloatArray:
        return self.source.probabilities(self.sample.x)

    @cached_property
    def test_points(self) -> tuple[FloatArray, FloatArray]:
        """New for each replicate, so that the standard error covers their noise."""
        return self.source.test_set(self)

    @cached_property
    def folds(self) -> IntArray:
        """Each point's fold. Their sizes differ by at most one."""
        return np.argsort(self.rng(Stream.FOLDS).random(self.n), kind="stable") % self.fold_count
