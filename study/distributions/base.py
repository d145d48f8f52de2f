"""What every distribution offers."""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np

from ..errors import InputError, require
from ..numerics import FloatArray

MOST_DIMENSIONS = 100_000
WIDE = 1000  # past this dimension, test points are neither Sobol points nor held all at once
PROBABILITY_SLACK = 1e-9  # room for rounding in a formula


class Design(Protocol):
    """The law of X, as a map from the unit cube, which serves for sampling and for quadrature."""

    def inputs(self, dimension: int) -> int:
        """The number of uniform variables behind one point."""

    def transform(self, u: FloatArray) -> FloatArray:
        """In one dimension, the quantile function."""

    def cdf(self, x: FloatArray) -> FloatArray:
        """In one dimension only."""


class Distribution(ABC):
    dimension: int

    @abstractmethod
    def probabilities(self, x: FloatArray) -> FloatArray:
        """P(class | x), one column a class. With two classes, column 1 is y = +1."""

    @property
    def design(self) -> Design | None:
        """The law of X, if the distribution fixes it and the scenario cannot choose."""
        return None

    def bayes_risk(self, cost: FloatArray) -> float | None:
        """A closed form, if there is one. Otherwise it is integrated."""
        return None

    @property
    def class_shares(self) -> FloatArray | None:
        """If the distribution states them. Otherwise they are integrated."""
        return None

    def essential(self) -> "tuple[list[int], Distribution] | None":
        """The columns that p reads, and p as a function of them alone, if that is known."""
        return None


def require_dimension(dimension: int) -> None:
    require(
        1 <= dimension <= MOST_DIMENSIONS,
        f"dimension must be from 1 to {MOST_DIMENSIONS:,}, got {dimension}",
    )


def checked_probabilities(p: FloatArray, x: FloatArray) -> FloatArray:
    """From P(Y = +1 | x), or from a column for each class. A refusal names an offending x."""

    def refuse(excess: FloatArray, cause: str) -> None:
        if not (excess <= PROBABILITY_SLACK).all():
            row = int(np.argmax(excess))  # NaN counts as the largest
            raise InputError(f"{cause}: p = {_shown(p[row])} at x = {_shown(x[row])}")

    if not (p.min(initial=0) >= 0 and p.max(initial=1) <= 1):
        outside = np.abs(p - 0.5) - 0.5
        refuse(outside if p.ndim == 1 else outside.max(axis=1), "probabilities must lie in [0, 1]")
        p = np.clip(p, 0, 1)
    if p.ndim == 2:
        refuse(np.abs(p.sum(axis=1) - 1), "probabilities must sum to 1")
    return p if p.ndim == 2 else two_classes(p)


def two_classes(p: FloatArray) -> FloatArray:
    return np.array([1 - p, p]).T


def _shown(values: FloatArray) -> str:
    text = ", ".join(f"{value:.10g}" for value in np.ravel(values)[:50])
    text += " …" * (np.size(values) > 50)
    return text if np.size(values) == 1 else f"({text})"
