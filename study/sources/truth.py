"""The source whose class probabilities are known, so that scores need no test labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..distributions.base import WIDE, Design, Distribution
from ..distributions.covariance import ScaledRoot
from ..distributions.designs import (
    Coordinatewise,
    Normal,
    Product,
    ScipyDesign,
    Uniform,
    grid_points,
    grid_side,
    marginal,
    normal_scores,
)
from ..distributions.gaussians import Mixture
from ..distributions.own import OwnDistribution
from ..distributions.projection import MOST_DIRECTIONS, Projection, projection_of
from ..distributions.quadrature import (
    FEW_DIMENSIONS,
    Integral,
    cube_points,
    expectation,
    lattice_probes,
)
from ..distributions.stand_ins import NormalDistances, Recombined, stand_in_sizes
from ..errors import require
from ..numerics import FloatArray, IntArray
from .base import Batch, Draws, Line, Projected, Sampling, Scoring, Stream
from .bayes_rule import BayesRule, fisher_rule, probed_rule
from .population import Population
from .sampler import can_sample


def as_distribution(given: Any) -> Distribution | None:
    if isinstance(given, Distribution):
        return given
    return OwnDistribution(given) if callable(getattr(given, "p", given)) else None


def labels_from(p: FloatArray, rng: np.random.Generator) -> IntArray:
    return np.asarray((rng.random((len(p), 1)) >= p.cumsum(axis=1)[:, :-1]).sum(axis=1))


@dataclass(frozen=True, eq=False)
class Truth(Population):
    """`distribution` describes the population. Samples may have other class shares."""

    distribution: Distribution
    sampling: Sampling
    knows_p = True

    @classmethod
    def of(cls, given: Any, sampling: Sampling) -> Self | None:
        distribution = as_distribution(given)
        return cls(distribution, sampling) if distribution else None

    def __post_init__(self) -> None:
        both = self.sampling.design and self.distribution.design
        require(not both, "this distribution sets its own design")
        if self.on_grid:
            require(self.sampling.shares is None, "sampling_shares need a random design")
            require(not self.sampling.fixed_counts, "fixed_counts needs a random design")
        self.check_sampling()

    @cached_property
    def design(self) -> Design:
        return self.distribution.design or self.sampling.design or Uniform()

    @property
    def dimension(self) -> int:
        return self.distribution.dimension

    @cached_property
    def scoring(self) -> Scoring:
        if self.dimension > 1:
            return Scoring(None)
        line = Line(self.design, self.probabilities, not isinstance(self.design, Uniform))
        return Scoring(None, line, is_noisy=False, uses_points=False)

    @property
    def inputs(self) -> int:
        return self.design.inputs(self.dimension)

    @property
    def on_grid(self) -> bool:
        return self.design == Uniform(equidistant=True)

    @property
    def fixed_design(self) -> bool:
        return self.on_grid and not self.sampling.contamination.moves_points

    def probabilities(self, x: FloatArray) -> FloatArray:
        return self.distribution.probabilities(x)

    def at(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The points and class probabilities behind points of the unit cube."""
        x = self.design.transform(u)
        return x, self.probabilities(x)

    def test_points(self, count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        return self.at(cube_points(count, self.inputs, rng))

    def even_points(self, count: int) -> tuple[FloatArray, FloatArray]:
        if self.dimension == 1:
            return self.at((np.arange(count)[:, None] + 0.5) / count)
        return super().even_points(count)

    def p_at_quantiles(self, u: FloatArray) -> FloatArray | None:
        return self.at(u[:, None])[1] if self.dimension == 1 else None

    @cached_property
    def _projection(self) -> Projection | None:
        few = self.dimension <= FEW_DIMENSIONS
        return None if few else projection_of(self.distribution, self.design)

    def projected(self, replicate: Draws, forms: int) -> Projected | None:
        projection = self._projection
        if projection is None or projection.inputs(forms) >= self.dimension:
            return None
        rng = replicate.rng(Stream.TEST_POINTS)
        u = cube_points(replicate.point_count, projection.inputs(forms), rng)
        return Projected(*projection.at(u), projection.centre, projection.loadings)

    @cached_property
    def _recombines(self) -> bool:
        """Not with atoms, on which a fit can tie."""
        design = self.design
        if self.dimension <= WIDE or self.sampling.correlation:
            return False
        if isinstance(design, ScipyDesign | Product) and np.any(design.is_discrete):
            return False
        is_plain = isinstance(design, Uniform | ScipyDesign | Product)
        return is_plain and len(self.informative_columns) <= MOST_DIRECTIONS

    def _recombined(self, replicate: Draws, forms: int) -> Iterator[tuple[Recombined, FloatArray]]:
        essential, rng = self.distribution.essential(), replicate.rng(Stream.TEST_POINTS)
        assert essential
        columns, reduced = essential
        for size in stand_in_sizes(replicate.point_count, forms):
            points = Recombined.of(self.design, self.dimension, columns, size, rng)
            yield points, reduced.probabilities(points.own)

    def linear_forms(self, replicate: Draws, slopes: FloatArray) -> Iterator[Batch] | None:
        if not self._recombines:
            return None
        return (
            Batch(points.forms(slopes).T + slopes @ points.centre, p, 1 / replicate.point_count)
            for points, p in self._recombined(replicate, len(slopes))
        )

    def distances(
        self, replicate: Draws, x: FloatArray, scale: FloatArray
    ) -> Iterator[Batch] | None:
        if self.dimension <= max(WIDE, 2 * len(x) - 1):
            return None
        if self._projection:
            return self._normal_distances(replicate, self._projection, x, scale)
        if not self._recombines:
            return None
        return (
            Batch(points.squares(x, scale).T, p, 1 / replicate.point_count)
            for points, p in self._recombined(replicate, len(x))
        )

    @staticmethod
    def _normal_distances(
        replicate: Draws, projection: Projection, x: FloatArray, scale: FloatArray
    ) -> Iterator[Batch]:
        law = NormalDistances(projection.root, projection.directions, x - projection.centre, scale)
        rng = replicate.rng(Stream.TEST_POINTS)
        for size in stand_in_sizes(replicate.point_count, len(x)):
            few = cube_points(size, projection.inputs(0), rng)
            u, spare = np.hstack([few, rng.random((size, len(x)))]), rng.random(size)
            t, p = projection.at(u)
            squares = law.squares(t, projection.rest(u, spare, len(x)), rng)
            yield Batch(squares.T, p, 1 / replicate.point_count)

    @cached_property
    def _law_of_p(self) -> tuple[Callable[[FloatArray], FloatArray], int]:
        """p(X) as a function on a unit cube, and the dimension of that cube. Stores record the
        Bayes risk, so it is found on the whole cube wherever release 1 did so."""
        if self.dimension > WIDE or self.sampling.correlation:
            if projection := self._projection:
                return lambda u: projection.at(u)[1], projection.inputs(0)
            independent = not (self.sampling.correlation or self.sampling.where)
            if independent and (essential := self.distribution.essential()):
                columns, reduced = essential
                design = marginal(self.design, columns)
                return lambda u: reduced.probabilities(design.transform(u)), len(columns)
        return lambda u: self.at(u)[1], self.inputs

    def mean(self, function: Callable[[FloatArray], FloatArray]) -> Integral:
        p_at, inputs = self._law_of_p
        return expectation(lambda u: function(p_at(u)), inputs)

    def make_probes(self) -> tuple[FloatArray, FloatArray]:
        """Evenly spread, after two corners and the centre."""
        return self.at(lattice_probes(self.inputs))

    @property
    def probed_p(self) -> FloatArray:
        p_at, inputs = self._law_of_p
        return self.probes[1] if inputs == self.inputs else p_at(lattice_probes(inputs))

    @cached_property
    def class_shares(self) -> FloatArray:
        """Release 1's biased samples were thinned by the integral, so they still are."""
        stated = self.distribution.class_shares
        as_before = self.sampling.shares and not self.sampling.fixed_counts
        return super().class_shares if stated is None or as_before else stated

    @cached_property
    def bayes_risk(self) -> Integral:
        if (known := self.distribution.bayes_risk(self.cost)) is not None:
            return Integral(np.array([known]), np.zeros(1))
        return super().bayes_risk

    @property
    def mixture(self) -> Mixture | None:
        """No standard error would cover that of an inexact Bayes risk in an exact excess risk."""
        if isinstance(self.design, Mixture) and not self.bayes_risk.standard_error.any():
            return self.design
        return None

    @property
    def informative_columns(self) -> list[int]:
        essential = isinstance(self.design, Coordinatewise) and self.distribution.essential()
        return essential[0] if essential else super().informative_columns

    def informative_points(
        self, count: int, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        columns, essential = self.informative_columns, self.distribution.essential()
        if not essential or len(columns) == self.dimension:
            return self.test_points(count, rng)
        u = cube_points(count, len(columns), rng)
        if isinstance(design := self.design, Normal):
            root = ScaledRoot(np.full(self.dimension, design.scale), design.correlation)
            pulled = root.pull(1.0 * np.equal.outer(columns, np.arange(self.dimension)))
            x = design.loc + normal_scores(u) @ np.linalg.qr(pulled.T, mode="r")
        else:
            x = marginal(design, columns).transform(u)
        return x, essential[1].probabilities(x)

    @cached_property
    def bayes_rule(self) -> BayesRule | None:
        if isinstance(self.design, Mixture) and (rule := fisher_rule(self.design)):
            return rule
        if not (essential := self.distribution.essential()):
            return super().bayes_rule
        columns, reduced = essential
        rule = probed_rule(reduced.probabilities, self.cost, self.probes[0][:, columns])
        return rule and rule.within(self.dimension, columns)

    def check_size(self, n: int, tuning_count: int = 0) -> None:
        super().check_size(n)
        if self.on_grid:
            grid_side(n, self.dimension)

    def cautions(self) -> list[str]:
        own = isinstance(self.distribution, OwnDistribution) and self.distribution.given
        if not callable(getattr(own, "sample", None)):
            return []
        why = '"design" is given' if can_sample(own) else "it cannot be called as sample(n, rng)"
        return [
            f'its method "sample" is ignored, since {why}. The study draws x from "design", '
            "which is uniform on the unit cube by default, and y from p(x)"
        ]

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"uniform_design": int(self.design == Uniform())}

    def draw_unbiased(self, n: int, rng: np.random.Generator) -> tuple[FloatArray, IntArray]:
        fixed = self.on_grid
        x, p = self.at(grid_points(n, self.dimension) if fixed else rng.random((n, self.inputs)))
        return x, labels_from(p, rng)
