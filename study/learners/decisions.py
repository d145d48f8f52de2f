"""How the fitted columns become a class.

Columns lie on the last axis: one for a binary machine, one for each class, or one for each pair.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Protocol

import numpy as np

from ..numerics import TIE, FloatArray, IntArray, compiled
from ..population.multicategory import pair_differences


class Decision(Protocol):
    def shown(self, columns: FloatArray) -> FloatArray:
        """What `decision_function` gives."""

    def predict(self, columns: FloatArray) -> IntArray:
        """Classes from 0; in a binary problem, class 1 is y = +1."""

    def boundaries(self) -> FloatArray:
        """Rows (a, level): the prediction changes only where some a·columns equals its level."""

    def tied(self, f: FloatArray, noise: FloatArray) -> FloatArray:
        """Values that lie within their fit's noise of a tie, put exactly on it. The axes of `f`
        are (fit, point, column), and it may be overwritten."""


def at_level_zero(forms: FloatArray) -> FloatArray:
    return np.column_stack([forms, np.zeros(len(forms))])


def margin_of(f: FloatArray) -> FloatArray:
    """One value for each point, which rises towards the second of two classes."""
    return np.asarray(f[..., 0] if f.shape[-1] == 1 else f[..., 1] - f[..., 0])


@compiled
def _move_to_level(rows: FloatArray, level: float, noise: FloatArray) -> None:
    for fit in range(len(rows)):
        row, reach = rows[fit], noise[fit]
        for i in range(row.size):
            row[i] = level if abs(row[i] - level) <= reach else row[i]


def _tied_with_level(f: FloatArray, level: float, noise: FloatArray) -> FloatArray:
    by_column = np.ascontiguousarray(f.mT)  # as machines make them, so that nothing is copied
    _move_to_level(by_column.reshape(len(f), -1), level, noise)
    return by_column.mT


@dataclass(frozen=True)
class Sign:
    """+1 where f exceeds the threshold. A tie goes to -1."""

    threshold: float = 0.0

    def shown(self, columns: FloatArray) -> FloatArray:
        return columns[..., 0]

    def predict(self, columns: FloatArray) -> IntArray:
        return (columns[..., 0] > self.threshold).view(np.int8)

    def boundaries(self) -> FloatArray:
        return np.array([[1.0, self.threshold]])

    def tied(self, f: FloatArray, noise: FloatArray) -> FloatArray:
        return _tied_with_level(f, self.threshold, noise)


@dataclass(frozen=True)
class Largest:
    """The class of the largest column. A tie goes to the lowest label."""

    classes: int

    def shown(self, columns: FloatArray) -> FloatArray:
        return columns

    def predict(self, columns: FloatArray) -> IntArray:
        return np.asarray(columns.argmax(axis=-1))

    def boundaries(self) -> FloatArray:
        return at_level_zero(pair_differences(self.classes))

    def tied(self, f: FloatArray, noise: FloatArray) -> FloatArray:
        return _tied_with_each_other(f, noise[:, None])


def _tied_with_each_other(f: FloatArray, noise: FloatArray | float) -> FloatArray:
    for lower, higher in combinations(np.moveaxis(f, -1, 0), 2):
        np.copyto(higher, lower, where=np.abs(higher - lower) <= noise)
    return f


@dataclass(frozen=True)
class Votes:
    """Most votes win. A tie goes to the largest sum of margins, and then to the lowest label."""

    classes: int

    def shown(self, columns: FloatArray) -> FloatArray:
        """Votes, plus the summed margins squeezed into (-1/3, 1/3)."""
        pairs = pair_differences(self.classes)
        votes = (columns > 0) @ np.maximum(pairs, 0) + (columns <= 0) @ np.maximum(-pairs, 0)
        noise = TIE * self.classes * np.minimum(np.abs(columns) @ np.ones(len(pairs)), 1)
        margins = _tied_with_each_other(columns @ pairs, noise)
        return np.asarray(votes + margins / (3 * (1 + np.abs(margins))))

    def predict(self, columns: FloatArray) -> IntArray:
        return np.asarray(self.shown(columns).argmax(axis=-1))

    def boundaries(self) -> FloatArray:
        pairs = pair_differences(self.classes)
        return at_level_zero(np.vstack([np.eye(len(pairs)), pairs @ pairs.T]))

    def tied(self, f: FloatArray, noise: FloatArray) -> FloatArray:
        return _tied_with_level(f, 0.0, noise)
