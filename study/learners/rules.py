"""How the fitted columns of a machine become a class.

Columns lie on the last axis: one for a binary machine, one for each class, or one for each pair.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..numerics import FloatArray, IntArray
from ..population.multicategory import pair_differences


class Rule(Protocol):
    def decision(self, columns: FloatArray) -> FloatArray:
        """What `decision_function` shows."""

    def predict(self, columns: FloatArray) -> IntArray:
        """Classes from 0; in a binary problem, class 1 is y = +1."""

    def boundaries(self) -> FloatArray:
        """Rows (a, level): the prediction changes only where some a·columns equals its level."""


def at_level_zero(forms: FloatArray) -> FloatArray:
    return np.column_stack([forms, np.zeros(len(forms))])


@dataclass(frozen=True)
class Sign:
    """+1 where f exceeds the threshold. A tie goes to -1."""

    threshold: float = 0.0

    def decision(self, columns: FloatArray) -> FloatArray:
        return columns[..., 0]

    def predict(self, columns: FloatArray) -> IntArray:
        return (columns[..., 0] > self.threshold).view(np.int8)

    def boundaries(self) -> FloatArray:
        return np.array([[1.0, self.threshold]])


@dataclass(frozen=True)
class Largest:
    """The class of the largest column. A tie goes to the lowest label."""

    classes: int

    def decision(self, columns: FloatArray) -> FloatArray:
        return columns

    def predict(self, columns: FloatArray) -> IntArray:
        return np.asarray(columns.argmax(axis=-1))

    def boundaries(self) -> FloatArray:
        return at_level_zero(pair_differences(self.classes))


@dataclass(frozen=True)
class Votes:
    """Most votes win. A tie goes to the largest sum of margins, and then to the lowest label."""

    classes: int

    def decision(self, columns: FloatArray) -> FloatArray:
        """Votes, plus the summed margins squeezed into (-1/3, 1/3)."""
        pairs = pair_differences(self.classes)
        votes = (columns > 0) @ np.maximum(pairs, 0) + (columns <= 0) @ np.maximum(-pairs, 0)
        margins = columns @ pairs
        return np.asarray(votes + margins / (3 * (1 + np.abs(margins))))

    def predict(self, columns: FloatArray) -> IntArray:
        return np.asarray(self.decision(columns).argmax(axis=-1))

    def boundaries(self) -> FloatArray:
        pairs = pair_differences(self.classes)
        return at_level_zero(np.vstack([np.eye(len(pairs)), pairs @ pairs.T]))
