"""The source whose class probabilities are known, so that scores need no test labels."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from ..distributions.base import Design, Distribution
from ..distributions.designs import Uniform, grid_points, grid_side
from ..distributions.own import OwnDistribution
from ..distributions.quadrature import Integral, expectation, lattice_probes, sobol_points
from ..errors import require
from ..numerics import FloatArray, IntArray
from .base import Sampling, Source

LEAST_ACCEPTANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Truth(Source):
    """`distribution` describes the population. Samples may have other class shares."""

    distribution: Distribution
    sampling: Sampling
    knows_p = True

    @classmethod
    def of(cls, given: Any, sampling: Sampling) -> Self | None:
        if isinstance(given, Distribution):
            return cls(given, sampling)
        has_p = callable(getattr(given, "p", given))
        return cls(OwnDistribution(given), sampling) if has_p else None

    def __post_init__(self) -> None:
        both = self.sampling.design and self.distribution.design
        require(not both, "this distribution sets its own design")
        k = self.classes
        require(len(self.cost) == k, f"cost has {len(self.cost)} classes, and p has {k}")
        if (shares := self.sampling.shares) is not None:
            valid = len(shares) == k and min(shares) > 0 and abs(sum(shares) - 1) < 1e-9
            require(valid, f"sampling_shares must be {k} positive numbers that sum to 1")
            require(not self.fixed_design, "sampling_shares need a random design")
            require(
                (self.class_shares >= LEAST_ACCEPTANCE * np.array(shares)).all(),
                f"a class is too rare to be sampled: the shares are {self.class_shares}",
            )

    @cached_property
    def design(self) -> Design:
        return self.distribution.design or self.sampling.design or Uniform()

    @property
    def dimension(self) -> int:
        return self.distribution.dimension

    @property
    def scoring(self) -> str | None:
        return None

    @property
    def uses_points(self) -> bool:
        return self.dimension > 1

    @property
    def inputs(self) -> int:
        return self.design.inputs(self.dimension)

    @property
    def fixed_design(self) -> bool:
        return self.design == Uniform(equidistant=True)

    def probabilities(self, x: FloatArray) -> FloatArray:
        return self.distribution.probabilities(x)

    def at(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The points and class probabilities behind points of the unit cube."""
        x = self.design.transform(u)
        return x, self.probabilities(x)

    def test_points(self, count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        return self.at(sobol_points(count, self.inputs, rng))

    @property
    def probes(self) -> tuple[FloatArray, FloatArray]:
        """Evenly spread, after two corners and the centre."""
        return _probes(self)

    @cached_property
    def class_shares(self) -> FloatArray:
        return expectation(lambda u: self.at(u)[1], self.inputs).value

    @cached_property
    def oversampling(self) -> FloatArray:
        if self.sampling.shares is None:
            return np.ones(self.classes)
        return np.asarray(self.sampling.shares / self.class_shares)

    @cached_property
    def bayes_risk(self) -> Integral:
        if self.sampling.cost is None and (known := self.distribution.bayes_risk) is not None:
            return Integral(np.array([known]), np.zeros(1))
        return expectation(lambda u: (self.at(u)[1] @ self.cost).min(axis=1)[:, None], self.inputs)

    @property
    def least_risk(self) -> float:
        return float(self.bayes_risk.value[0])

    def check_size(self, n: int) -> None:
        if self.fixed_design:
            grid_side(n, self.dimension)

    def cautions(self) -> list[str]:
        own = isinstance(self.distribution, OwnDistribution) and self.distribution.given
        ignored = (
            'its method "sample" is ignored. The study draws x from "design", which is uniform '
            "on the unit cube by default, and y from p(x)"
        )
        return [ignored] if callable(getattr(own, "sample", None)) else []

    def facts(self) -> dict[str, Any]:
        return super().facts() | {
            "uniform_design": int(self.design == Uniform()),
            "least_probability": float(self.probes[1].min()),
            "bayes_risk": self.least_risk,
            "bayes_risk_se": float(self.bayes_risk.standard_error[0]),
        }

    def draw(self, n: int, rng: np.random.Generator) -> tuple[FloatArray, IntArray]:
        """Only `rng.random` is used, since NumPy may change the streams of its other methods."""
        if self.sampling.shares is None:
            return self._draw_unbiased(n, rng)
        # Thinning the population's draws leaves x given y as it is.
        acceptance = self.oversampling / self.oversampling.max()
        parts = []
        count = 0
        while count < n:
            x, labels = self._draw_unbiased(max(n, 1024), rng)
            kept = rng.random(len(labels)) < acceptance[labels]
            parts.append((x[kept], labels[kept]))
            count += int(kept.sum())
        xs, labelled = zip(*parts, strict=True)
        return np.concatenate(xs)[:n], np.concatenate(labelled)[:n]

    def _draw_unbiased(self, n: int, rng: np.random.Generator) -> tuple[FloatArray, IntArray]:
        fixed = self.fixed_design
        x, p = self.at(grid_points(n, self.dimension) if fixed else rng.random((n, self.inputs)))
        return x, (rng.random((n, 1)) >= p.cumsum(axis=1)[:, :-1]).sum(axis=1)


@lru_cache(maxsize=8)  # they take megabytes, and a sweep has many cells
def _probes(truth: Truth) -> tuple[FloatArray, FloatArray]:
    return truth.at(lattice_probes(truth.inputs))
