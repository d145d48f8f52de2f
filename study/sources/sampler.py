"""A user's object that draws its own samples, with or without a p."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..distributions.base import require_dimension
from ..distributions.own import OwnDistribution
from ..distributions.quadrature import Integral, batch_sizes, probe_count, repeated_mean
from ..errors import InputError, require
from ..numerics import FloatArray, IntArray
from .base import Sampling
from .population import Population

LABELS_SEEN = 2**14  # the draws from which the classes are counted, if p does not say


def can_sample(given: Any) -> bool:
    try:
        inspect.signature(given.sample).bind("n", "rng")
    except (AttributeError, TypeError, ValueError):
        return False
    return True


@dataclass(frozen=True, eq=False)
class Sampler(Population):
    """`given.sample(n, rng)` returns x and y."""

    given: Any
    sampling: Sampling
    p: OwnDistribution | None
    draws_itself = True

    @classmethod
    def of(cls, given: Any, sampling: Sampling) -> Self | None:
        """With a p and a design, the study draws the samples, as release 1 did."""
        has_p = callable(getattr(given, "p", given))
        if not can_sample(given) or (has_p and sampling.design):
            return None
        require(not sampling.design, 'a sampler draws its own x, so it takes no "design"')
        require(not sampling.where, 'a sampler draws its own x, so it takes no "where"')
        return cls(given, sampling, OwnDistribution(given) if has_p else None)

    def __post_init__(self) -> None:
        object.__setattr__(self, "knows_p", self.p is not None)
        require_dimension(self.dimension)
        require(
            self.sampling.shares or not self.sampling.fixed_counts,
            "a sampler's class shares are not known exactly, so fixed_counts needs sampling_shares",
        )
        self.check_sampling()

    def _sample(self, n: int, rng: np.random.Generator) -> tuple[FloatArray, IntArray]:
        """Checked, with the labels from 0."""
        returned = self.given.sample(n, rng)
        require(
            isinstance(returned, tuple | list) and len(returned) == 2,
            f"sample(n, rng) must return x and y, got {type(returned).__name__}",
        )
        try:
            x, y = (np.array(each, dtype=float, order="C") for each in returned)
        except (TypeError, ValueError) as error:
            raise InputError(f"sample(n, rng) must return numbers as x and y: {error}") from None
        require(
            x.ndim in (1, 2) and len(x) == n and y.shape in ((n,), (n, 1)),
            f"for n = {n}, sample(n, rng) must return x with the shape (n,) or (n, d), and y with "
            f"the shape (n,); got {x.shape} and {y.shape}",
        )
        require(np.isfinite(x).all(), "sample(n, rng) returned NaN or infinity in x")
        y = y.ravel()
        labels = 1.0 * (y > 0) if (abs(y) == 1).all() else y
        if not np.isin(labels, np.arange(1000)).all():
            raise InputError(
                f"a sampler's y must hold -1 and +1, or 0 … k-1; got {np.unique(y)[:8]}"
            )
        return x.reshape(n, -1), labels.astype(np.int64)

    @cached_property
    def dimension(self) -> int:
        return int(self._sample(64, np.random.default_rng(0))[0].shape[1])

    @cached_property
    def classes(self) -> int:
        rng = np.random.default_rng(0)
        if self.p:
            return int(self.probabilities(self._sample(64, rng)[0]).shape[1])
        sizes = batch_sizes(LABELS_SEEN, self.dimension)[:16]
        seen = np.unique(np.concatenate([self._sample(size, rng)[1] for size in sizes]))
        require(
            len(seen) > max(seen[-1], 1),
            f"a sampler's y must hold -1 and +1, or all of 0 … k-1, and {sum(sizes):,} draws had "
            + (f"only {seen.tolist()}" if len(seen) > 1 else "one class only"),
        )
        return len(seen)

    def probabilities(self, x: FloatArray) -> FloatArray:
        assert self.p
        return self.p.probabilities(x)

    def draw_unbiased(self, n: int, rng: np.random.Generator) -> tuple[FloatArray, IntArray]:
        x, labels = self._sample(n, rng)
        require(
            x.shape[1] == self.dimension,
            f"sample(n, rng) gave {x.shape[1]} columns for n = {n}, and {self.dimension} before",
        )
        require(
            labels.max() < self.classes,
            f"sample(n, rng) returned the label {labels.max()}, where there are {self.classes} "
            "classes. A method p(x) with a column for each class settles their number",
        )
        order = np.argsort(rng.random(n), kind="stable")  # samplers often sort by class
        return x[order], labels[order]

    def test_points(self, count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        x, labels = self.draw_unbiased(count, rng)
        return x, self.probabilities(x) if self.p else np.eye(self.classes)[labels]

    def mean(self, function: Callable[[FloatArray], FloatArray]) -> Integral:
        return repeated_mean(lambda *draw: function(self.test_points(*draw)[1]), self.dimension)

    def breaches(self) -> Iterator[str]:
        yield from super().breaches()
        count = probe_count(self.dimension)
        (x, labels), again = (self.draw_unbiased(count, np.random.default_rng(1)) for _ in range(2))
        if not (np.array_equal(x, again[0]) and np.array_equal(labels, again[1])):
            yield (
                "sample(n, rng) must take all its chance from rng, or no sample could be drawn "
                "again"
            )
        another = self.draw_unbiased(count, np.random.default_rng(2))
        if np.array_equal(_sorted_rows(x, labels), _sorted_rows(*another)):
            yield "sample(n, rng) gives the same points for every rng. Do not seed it yourself"
        if self.knows_p:
            # Given x, these sums have the mean 0 if p is right, and a known variance.
            p = self.probabilities(x)
            weights = np.array([np.ones_like(p), p - p.mean(axis=0), 1.0 * (p > p.mean(axis=0))])
            sums = (weights * (np.eye(self.classes)[labels] - p)).sum(axis=1)
            if (abs(sums) > 6 * np.sqrt((weights**2 * p * (1 - p)).sum(axis=1)) + 3).any():
                yield (
                    f"the labels of {count:,} draws do not follow p(x), which must be "
                    "P(y = +1 | x), or have a column for each class"
                )


def _sorted_rows(x: FloatArray, labels: FloatArray) -> FloatArray:
    return np.sort(x.sum(axis=1) + labels)
