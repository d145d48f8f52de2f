"""The area under the ROC curve."""

import numpy as np

from ..numerics import FloatArray
from .base import measure
from .integration.whole import following_p
from .needs import RANKING, TWO_CLASSES
from .trial import Trial


def margin_of(f: FloatArray) -> FloatArray:
    """One value for each point, which rises towards the second of two classes."""
    return np.asarray(f[..., 0] if f.shape[-1] == 1 else f[..., 1] - f[..., 0])


def _area(scores: FloatArray, mass: FloatArray) -> float:
    """`mass` has a column for each class. A tie counts a half."""
    order = np.argsort(scores, kind="stable")  # which is quick on the runs of a smooth function
    starts = np.flatnonzero(np.diff(scores[order], prepend=-np.inf))
    negative, positive = np.add.reduceat(mass[order], starts).T
    pairs = negative.sum() * positive.sum()
    return float(positive @ (negative.cumsum() - negative / 2) / pairs) if pairs else np.nan


@measure(
    "area under the ROC curve",
    needs=[TWO_CLASSES, RANKING],
    oracle=True,
    better="higher",
    uses_test_points=True,
    shown="mean",
)
def auc(trial: Trial) -> FloatArray:
    fitted = trial.fitted
    if (path := fitted.scores()) is None:
        return np.full(len(fitted.status), np.nan)
    f, _, p, weight = following_p(trial, path)
    scores, mass = margin_of(f), p * weight[:, None]
    # A constant fit ranks nothing, whatever rounding has left of it.
    scores = np.where((np.ptp(scores, axis=1) <= path.noise())[:, None], 0, scores)
    return np.array([_area(row, mass) if np.isfinite(row).all() else np.nan for row in scores])
