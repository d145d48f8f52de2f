"""Fits that are linear in x, whether a machine of ours or a user's code made them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from ..fit_status import Status
from ..numerics import TIE, FloatArray, IntArray, Points
from ..sources import Sample
from .base import Fitted, Resolution
from .decisions import Decision


class Affine(NamedTuple):
    """f = level + β·(x - centre).

    `beta` has the axes (fit, column, coordinate), and `level` the first two. A lone column needs
    no axis.
    """

    beta: FloatArray
    level: FloatArray
    centre: FloatArray | None = None

    def __call__(self, points: Points) -> FloatArray:
        rows = self.beta.reshape(self.level.size, points.shape[1])
        if self.centre is None:
            h = rows @ points.T
        elif issparse(points):
            h = np.ascontiguousarray((points @ rows.T - rows @ self.centre).T)
        else:
            used = np.flatnonzero(rows.any(axis=0))
            h = rows[:, used] @ (points[:, used] - self.centre[used]).T
        return self._by_column(h + self.level.reshape(-1, 1))

    @property
    def slopes(self) -> FloatArray:
        return self._by_column(self.beta)

    def _by_column(self, rows: FloatArray) -> FloatArray:
        """With the axes (fit, entry, column)."""
        columns = self.level[0].size
        return rows.reshape(len(self.level), columns, rows.shape[-1]).mT


@dataclass(eq=False)
class LinearRule(Fitted):
    sample: Sample
    f: Affine
    status: IntArray

    def values(self, points: Points) -> FloatArray:
        return self.f(points)

    def noise(self) -> FloatArray:
        return np.full(len(self.status), TIE)

    def resolution(self) -> Resolution:
        first: Points = self.sample.x[:, 0]
        return Resolution(first.toarray() if issparse(first) else first, False, np.inf, 1)

    def slopes(self) -> FloatArray:
        return self.f.slopes


def one_class_rule(sample: Sample, decision: Decision, fits: int = 1) -> LinearRule:
    """The constant for a sample of one class, on which a user's code is not run."""
    label, columns = sample.labels[sample.in_use].max(initial=0), decision.boundaries().shape[1] - 1
    level = np.tile(2.0 * label - 1 if columns == 1 else np.eye(columns)[label], (fits, 1))
    beta = np.zeros((fits, columns, sample.x.shape[1]))
    return LinearRule(sample, Affine(beta, level), np.full(fits, Status.ONE_CLASS.value))
