"""Real covariates under a known p. The population is finite, so every mean is an exact sum."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..distributions.quadrature import Integral
from ..distributions.rows import RowDesign, Rows
from ..errors import require
from ..numerics import FloatArray
from .base import Batch, Draws, Sampling, Scoring
from .table import table_facts
from .truth import Truth


class Covariates(Truth):
    @classmethod
    def of(cls, given: Any, sampling: Sampling) -> Self | None:
        return super().of(given, sampling) if isinstance(sampling.design, RowDesign) else None

    def __post_init__(self) -> None:
        require(not self.distribution.design, "this distribution sets its own design")
        columns = self.rows.x.shape[1]
        require(
            self.dimension == columns,
            f'the design has {columns} columns, and "dimension" is {self.dimension}. Make them '
            'agree, or choose columns with "features"',
        )
        super().__post_init__()

    @property
    def rows(self) -> Rows:
        assert isinstance(self.design, RowDesign)
        return self.design.data

    @cached_property
    def scoring(self) -> Scoring:
        name = "covariates_and_noise" if self.sampling.noise_features else "covariates"
        return Scoring(name, is_noisy=False, uses_points=False)

    @cached_property
    def probes(self) -> tuple[FloatArray, FloatArray]:
        return self.rows.x, self.probabilities(self.rows.x)

    def test_points(self, count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        return self.probes

    def test_batches(self, replicate: Draws) -> Iterator[Batch]:
        yield Batch(*self.probes, 1 / len(self.rows))

    def projected(self, replicate: Draws, forms: int) -> None:
        """No stand-in has the law of these rows."""

    @property
    def probed_p(self) -> FloatArray:
        """Checks pass over the first three, which for other designs have no mass."""
        return np.vstack([self.probes[1][[0, 0, 0]], self.probes[1]])

    def mean(self, function: Callable[[FloatArray], FloatArray]) -> Integral:
        value = function(self.probes[1]).mean(axis=0)
        return Integral(value, np.zeros_like(value))

    def facts(self) -> dict[str, Any]:
        return super().facts() | table_facts(self.rows)
