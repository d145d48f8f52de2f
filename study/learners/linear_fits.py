"""The fitted path of a linear machine with a penalty: f = b + β·x."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..numerics import FloatArray, IntArray
from ..sources import Sample
from .base import Fitted, Resolution, Solution
from .reductions import joint_status


class Column(NamedTuple):
    """A binary path, with f = level + β·(x - centre). `objective` is nJ, and `support` marks the
    points whose dual variable is not zero."""

    beta: FloatArray
    centre: FloatArray
    level: FloatArray
    support: FloatArray
    objective: FloatArray
    gap: FloatArray
    status: IntArray

    def values(self, points: FloatArray) -> FloatArray:
        used = np.flatnonzero(self.beta.any(axis=0))
        h = self.beta[:, used] @ (points[:, used] - self.centre[used]).T
        return np.asarray(h + self.level[:, None])


@dataclass(eq=False)
class LinearFits(Fitted):
    """`size` is the n in the objective."""

    sample: Sample
    columns: list[Column]
    size: int

    def __post_init__(self) -> None:
        self.status = joint_status([column.status for column in self.columns])

    def values(self, points: FloatArray) -> FloatArray:
        return np.stack([column.values(points) for column in self.columns], axis=-1)

    @cached_property
    def _beta(self) -> FloatArray:
        return np.stack([column.beta for column in self.columns], axis=-1)

    def slopes(self) -> FloatArray:
        return self._beta

    def intercepts(self) -> FloatArray:
        return np.column_stack([each.level - each.beta @ each.centre for each in self.columns])

    def noise(self) -> FloatArray:
        return np.asarray(1e-14 * np.abs(self.at_sample()).max(axis=1).sum(axis=1))

    def resolution(self) -> Resolution:
        return Resolution(self.sample.x[:, 0], False, np.inf, 1)

    def solution(self) -> Solution:
        objective = sum(column.objective for column in self.columns) / np.float64(self.size)
        support = np.any([column.support for column in self.columns], axis=0).sum(axis=1)
        return Solution(
            np.asarray(objective),
            np.einsum("fjc,fjc->f", self._beta, self._beta),
            np.where(np.isnan(objective), np.nan, support),
            np.fmax.reduce([column.gap for column in self.columns]),
        )
