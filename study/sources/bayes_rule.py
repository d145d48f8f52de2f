"""Which coordinates the Bayes rule uses, and its direction if it is linear."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..distributions.base import WIDE
from ..distributions.gaussians import Mixture
from ..errors import InputError
from ..numerics import BoolArray, FloatArray, IntArray

Classify = Callable[[FloatArray], IntArray]

BOUNDARY_POINTS = 256
NEGLIGIBLE = 1e-9  # a coordinate's effect, relative to that of all


class BayesRule(NamedTuple):
    """`direction` has the length 1 and points to the class +1. It is None unless there are two
    classes, and a plane parts them."""

    uses: BoolArray
    direction: FloatArray | None

    def within(self, dimension: int, columns: list[int]) -> "BayesRule":
        """The same rule, where its coordinates are these columns of a longer x."""
        uses, direction = np.zeros(dimension, dtype=bool), np.zeros(dimension)
        uses[columns] = self.uses
        if self.direction is None:
            return BayesRule(uses, None)
        direction[columns] = self.direction
        return BayesRule(uses, direction)


def probed_rule(
    probabilities: Callable[[FloatArray], FloatArray], cost: FloatArray, x: FloatArray
) -> BayesRule | None:
    """From the classes at the points x, and between them."""
    if x.shape[1] > WIDE:
        return None
    try:
        return _probed(lambda at: (probabilities(at) @ cost).argmin(axis=1), x, len(cost) == 2)
    except InputError:  # p is not defined between the points of the design
        return None


def fisher_rule(mixture: Mixture) -> BayesRule | None:
    """Σ⁻¹(μ₊ - μ₋), for two Gaussian classes of one covariance."""
    if len(mixture.means) != 2 or (scales := mixture.relative_scales()) is None or scales[1] != 1:
        return None
    negative, positive = mixture.means[np.argsort(mixture.labels)]
    root = mixture.roots[0]
    slopes = root.solve(positive - negative)
    effect = np.abs(slopes * root.deviations)
    slopes = np.where(effect > NEGLIGIBLE * effect.max(), slopes, 0.0)
    return BayesRule(slopes != 0, slopes / np.linalg.norm(slopes) if slopes.any() else None)


def _probed(classify: Classify, x: FloatArray, is_binary: bool) -> BayesRule:
    """A coordinate is used if a new value of it changes the class somewhere at the boundary."""
    labels, rng = classify(x), np.random.default_rng(0)
    ends = rng.integers(len(x), size=(2, 64 * (BOUNDARY_POINTS + x.shape[1])))
    ends = ends[:, labels[ends[0]] != labels[ends[1]]][:, : BOUNDARY_POINTS + x.shape[1]]
    if not ends.size:
        return BayesRule(np.zeros(x.shape[1], dtype=bool), None)
    start, span = x[ends[0]], x[ends[1]] - x[ends[0]]
    boundary = _crossings(classify, start, span)
    beside = np.vstack([(boundary + step * span)[:BOUNDARY_POINTS] for step in (-1e-9, 1e-9)])
    classes, uses = classify(beside), np.zeros(x.shape[1], dtype=bool)
    for column in range(x.shape[1]):
        own = beside[:, column].copy()
        beside[:, column] = rng.choice(x[:, column], len(own))
        uses[column] = (classify(beside) != classes).any()
        beside[:, column] = own
    slopes = _plane(boundary, uses, x, labels) if is_binary and uses.any() else None
    return BayesRule(uses, None if slopes is None else slopes / np.linalg.norm(slopes))


def _crossings(classify: Classify, start: FloatArray, span: FloatArray) -> FloatArray:
    first, share = classify(start), np.zeros((len(start), 1))
    for step in 0.5 ** np.arange(1, 51):
        share += step * (classify(start + (share + step) * span) == first)[:, None]
    return np.asarray(start + share * span)


def _plane(
    boundary: FloatArray, uses: BoolArray, x: FloatArray, labels: IntArray
) -> FloatArray | None:
    """The slopes of the one plane that holds the boundary, if there is such a plane."""
    centre, unit = boundary[:, uses].mean(axis=0), 1 / x[:, uses].std(axis=0)
    _, spreads, axes = np.linalg.svd((boundary[:, uses] - centre) * unit, full_matrices=False)
    if np.count_nonzero(spreads < 1e-7 * np.sqrt(len(boundary))) != 1:
        return None
    slopes = np.zeros(len(uses))
    slopes[uses] = axes[-1] * unit
    margins = (2 * labels - 1) * ((x[:, uses] - centre) @ slopes[uses])
    side = np.sign(margins.sum())
    return side * slopes if (side * margins).min() > -1e-6 else None
