"""Checks on the arrays that a caller hands to a learner."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse

from ..errors import InputError, require
from ..numerics import EPSILON, FloatArray, IntArray, Points
from ..sources import Sample

ROUNDING_SPREAD = 16 * EPSILON  # values that differ by this share, as 0.1 + 0.2 and 0.3, are equal


def without_rounding_spread(x: Points) -> Points:
    """Makes a column constant if only rounding keeps it from that. Scaling would blow it up."""
    if issparse(x):  # it is not centred, so its rounding stays small
        return x
    reach = ROUNDING_SPREAD * np.abs(x[0])
    (suspects,) = (np.abs(x[-1] - x[0]) <= reach).nonzero()
    if not suspects.size:
        return x
    spread = np.abs(x[:, suspects] - x[0, suspects]).max(axis=0)
    if (rounded := suspects[(spread > 0) & (spread <= reach[suspects])]).size:
        x = x.copy()
        x[:, rounded] = x[0, rounded]
    return x


def as_floats(name: str, given: ArrayLike, finite: bool = True) -> FloatArray:
    try:
        array = np.asarray(given)
        require(array.dtype.kind != "c", "it is complex")
        values = array.astype(float, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers: {error}") from None
    if finite and np.count_nonzero(np.isfinite(values)) < values.size:
        raise InputError(f"{name} contains NaN or infinite values")
    return values


def as_points(x: Any) -> Points:
    """Sparse points become a CSR array of our own, in which no entry is stored twice."""
    if issparse(x):
        rows = csr_array(x if x.ndim > 1 else x.reshape(-1, 1), copy=True)
        rows.data = as_floats("x", rows.data)
        rows.sum_duplicates()
        require(rows.shape[1], "x has no columns")
        return rows
    points = as_floats("x", x)
    if points.ndim > 2:
        raise InputError(f"x must have the shape (n,) or (n, d), got {points.shape}")
    points = points if points.ndim == 2 else points.reshape(-1, 1)
    require(points.shape[1], "x has no columns")
    return points


def one_for_each_point(name: str, given: ArrayLike, n: int) -> FloatArray:
    values = as_floats(name, given)
    if (shape := values.shape) != (n,):
        raise InputError(
            f"x and {name} differ in length: x has {n} rows, and {name} has the shape {shape}"
        )
    return values


def as_labels(y: ArrayLike, n: int) -> IntArray:
    """Classes from 0, with -1 and +1 read as 0 and 1."""
    values = one_for_each_point("y", y, n)
    if not np.count_nonzero(np.abs(values) - 1):
        return (values > 0).astype(np.int64)
    if values.min() < 0 or values.max() >= 1000 or (values % 1).any():
        raise InputError(f"y must hold -1 and +1, or 0 … k-1; got {np.unique(values)[:8]}")
    return values.astype(np.int64)


def as_weights(sample_weight: ArrayLike | None, n: int) -> FloatArray:
    if sample_weight is None:
        return np.ones(n)
    weight = one_for_each_point("sample_weight", sample_weight, n)
    require(weight.min() >= 0, f"sample_weight must not be negative, got {weight.min()}")
    require(weight.any(), "every sample_weight is zero")
    return weight


def as_lambdas(lambdas: ArrayLike | None, wanted: bool) -> FloatArray | None:
    free = 'the hard margin takes no penalty, and nor does penalty="none"'
    if not wanted:
        require(lambdas is None, f"{free}: pass lambdas=None")
        return None
    require(lambdas is not None, f"this loss needs lambdas; {free}")
    values = np.atleast_1d(as_floats("lambdas", np.asarray(lambdas)))
    require(values.ndim == 1 and values.size, "lambdas must be a number or a non-empty list")
    least, most = min(listed := values.tolist()), max(listed)
    require(least > 0, f"every lambda must be positive, got {least}")
    require(1e-100 <= least <= most <= 1e100, "lambdas must lie in 1e-100 … 1e100")
    return values


def as_penalty_weights(given: ArrayLike) -> FloatArray:
    weights = np.atleast_1d(as_floats("penalty_weights", given, finite=False))
    require(weights.ndim == 1 and weights.size, "penalty_weights must be a list of numbers")
    require(weights.min() >= 0, f"penalty_weights must be 0 or more, got {weights.min()}")
    return np.where(weights > 1e100, np.inf, weights)


def signed(labels: IntArray, classes: int) -> IntArray:
    """Labels as users see them."""
    return np.array(2 * labels - 1 if classes == 2 else labels, dtype=int)


class LabelledSample(NamedTuple):
    """x has the shape (n, d). y is ±1, or 0 … k-1 for more than two classes."""

    x: FloatArray
    y: IntArray

    @classmethod
    def of(cls, sample: Sample, classes: int) -> Self:
        return cls(sample.x[sample.in_use].copy(), signed(sample.labels[sample.in_use], classes))
