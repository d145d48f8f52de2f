"""Sources that can be drawn from without end, and so with any class shares."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..components import require_shares
from ..distributions.base import WIDE
from ..distributions.quadrature import Integral, batch_sizes, probe_count
from ..errors import require
from ..numerics import BoolArray, FloatArray, IntArray
from .base import Batch, Draws, Source, Stream
from .bayes_rule import BayesRule, probed_rule

LEAST_ACCEPTANCE = 1e-4


def class_counts(n: int, shares: FloatArray) -> IntArray:
    """n times the shares. The largest remainders are rounded up, and among equals the first."""
    exact = n * np.round(shares, 9)
    counts = exact.astype(np.int64)
    counts[np.argsort((counts - exact).round(6), kind="stable")[: n - counts.sum()]] += 1
    require(counts.all(), f"with fixed_counts, n = {n} leaves a class empty: {counts.tolist()}")
    return counts


class Population(Source):
    @abstractmethod
    def draw_unbiased(self, n: int, rng: np.random.Generator) -> tuple[FloatArray, IntArray]:
        """As the population gives them."""

    @abstractmethod
    def mean(self, function: Callable[[FloatArray], FloatArray]) -> Integral:
        """Of a function from rows of class probabilities to rows."""

    def check_sampling(self) -> None:
        k = self.classes
        require(len(self.cost) == k, f"cost has {len(self.cost)} classes, and p has {k}")
        if (shares := self.sampling.shares) is not None:
            require_shares("sampling_shares", shares, k)
            require(
                (self.class_shares >= LEAST_ACCEPTANCE * np.array(shares)).all(),
                f"a class is too rare to be sampled: the shares are {self.class_shares}",
            )

    @property
    def probes(self) -> tuple[FloatArray, FloatArray]:
        return _probes(self)

    def make_probes(self) -> tuple[FloatArray, FloatArray]:
        return self.test_points(probe_count(self.dimension), np.random.default_rng(0))

    @cached_property
    def class_shares(self) -> FloatArray:
        return self.mean(lambda p: p).value

    @cached_property
    def oversampling(self) -> FloatArray:
        if self.sampling.shares is None:
            return np.ones(self.classes)
        return np.asarray(self.sampling.shares / self.class_shares)

    @cached_property
    def bayes_risk(self) -> Integral:
        return self.mean(lambda p: (p @ self.cost).min(axis=1)[:, None])

    @property
    def least_risk(self) -> float:
        return float(self.bayes_risk.value[0]) if self.knows_p else 0.0

    @cached_property
    def bayes_rule(self) -> BayesRule | None:
        return probed_rule(self.probabilities, self.cost, self.probes[0]) if self.knows_p else None

    def facts(self) -> dict[str, Any]:
        if not self.knows_p:
            return super().facts()
        return super().facts() | {
            "least_probability": float(self.probed_p.min()),
            "bayes_risk": self.least_risk,
            "bayes_risk_se": float(self.bayes_risk.standard_error[0]),
        }

    def check_size(self, n: int, tuning_count: int = 0) -> None:
        if self.sampling.fixed_counts:
            self._counts(n)

    def _counts(self, n: int) -> IntArray:
        return class_counts(n, np.array(self.sampling.shares or self.class_shares))

    def test_batches(self, replicate: Draws) -> Iterator[Batch]:
        if self.dimension <= WIDE:
            yield from super().test_batches(replicate)
            return
        rng = replicate.rng(Stream.TEST_POINTS)
        for size in batch_sizes(replicate.point_count, self.dimension):
            yield Batch(*self.test_points(size, rng), 1 / replicate.point_count)

    def draw(self, n: int, rng: np.random.Generator) -> tuple[FloatArray, IntArray]:
        """Only `rng.random` is used, since NumPy may change the streams of its other methods."""
        if self.sampling.fixed_counts:
            return self._draw_counts(n, rng)
        if self.sampling.shares is None:
            return self.draw_unbiased(n, rng)
        acceptance = self.oversampling / self.oversampling.max()
        return self._thinned(n, rng, lambda labels: rng.random(len(labels)) < acceptance[labels])

    def _draw_counts(self, n: int, rng: np.random.Generator) -> tuple[FloatArray, IntArray]:
        wanted = self._counts(n)

        def still_wanted(labels: IntArray) -> BoolArray:
            kept = np.zeros(len(labels), dtype=bool)
            for label in range(self.classes):
                rows = np.flatnonzero(labels == label)[: wanted[label]]
                kept[rows] = True
                wanted[label] -= len(rows)
            return kept

        x, labels = self._thinned(n, rng, still_wanted)
        order = np.argsort(rng.random(n), kind="stable")  # the last rows would be of one class
        return x[order], labels[order]

    def _thinned(
        self, n: int, rng: np.random.Generator, keep: Callable[[IntArray], BoolArray]
    ) -> tuple[FloatArray, IntArray]:
        """Keeping draws by their labels alone leaves x given y as it is."""
        batch = max(n, min(1024, 2**20 // self.dimension))
        parts = []
        count = 0
        while count < n:
            x, labels = self.draw_unbiased(batch, rng)
            kept = keep(labels)
            parts.append((x[kept], labels[kept]))
            count += int(kept.sum())
        xs, labelled = zip(*parts, strict=True)
        return np.concatenate(xs)[:n], np.concatenate(labelled)[:n]


@lru_cache(maxsize=4)  # they take megabytes, and a sweep has many cells
def _probes(population: Population) -> tuple[FloatArray, FloatArray]:
    return population.make_probes()
