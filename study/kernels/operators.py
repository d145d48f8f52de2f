"""Chooses the Gram operator. The choice depends on the problem alone, never on the machine.

A user's kernel is also examined on each sample. A duality gap bounds nothing unless K is positive
semi-definite there, and a check on other points cannot vouch for that.
"""

import warnings

import numpy as np
from scipy.linalg import eigvalsh, lapack

from ..errors import InputError, unknown
from ..numerics import EPSILON, FloatArray
from .base import Kernel
from .column_gram import ColumnGram
from .conditional import Anchored
from .dense_gram import DenseGram
from .gram import Gram
from .low_rank_gram import FeatureGram, LowRankGram, from_pivoted_cholesky
from .spline_gram import SplineGram

OPERATORS = ("auto", "dense", "low_rank", "spline")
SMALLEST_N_FOR_PIVOTING = 200
MOST_RANK = 2000
MOST_CHEAP_FEATURES = 128
LARGEST_WITHOUT_FEATURES = 1e4  # entry of K. Features round less, which larger ones need
# An error in each entry, relative to the largest, that careless float64 arithmetic can explain.
MOST_ROUNDING = 1e-11


def make_gram(
    kernel: Kernel,
    x: FloatArray,
    operator: str = "auto",
    most_rank: int | None = None,
    intercept: bool = True,
    by_columns: bool = False,
) -> Gram:
    """`most_rank` is the rank beyond which the solver would rather have a dense K, if not n/4.
    With `by_columns` it needs only some columns of that."""
    if operator not in OPERATORS:
        raise InputError(unknown("operator", operator, OPERATORS))
    kernel.check_domain(x)
    centred = kernel.centred(x) if intercept else kernel.uncentred(x)
    most_rank = len(x) // 4 if most_rank is None else most_rank
    gram = _cheapest(centred, x, operator, most_rank, by_columns and not kernel.is_own)
    if not kernel.is_own or (isinstance(gram, LowRankGram) and _factor_holds(gram, gram.features)):
        return gram
    if not (fault := _examine_matrix(gram := DenseGram(kernel, x))):
        return gram
    if not _examine_matrix(anchored := DenseGram(Anchored(kernel, x[:1]), x)):
        gram.needs_intercept = True
        return anchored if intercept else gram
    warnings.warn(
        f"the kernel is not positive semi-definite on this sample: {fault}. No fit can be "
        "certified, so all have status 1. Compute the kernel in float64, or choose one that is "
        "positive semi-definite",
        RuntimeWarning,
        stacklevel=2,
    )
    return gram


def _cheapest(
    kernel: Kernel, x: FloatArray, operator: str, most_rank: int, by_columns: bool
) -> Gram:
    n, dimension = x.shape
    order = kernel.markov_order(dimension)
    if order is not None and operator in ("auto", "spline"):
        return SplineGram(kernel, x, order)
    if operator == "spline":
        raise InputError('operator "spline" needs a one-dimensional spline of order 1 to 4')
    if operator == "dense":
        return DenseGram(kernel, x)
    if (count := kernel.feature_count(dimension)) <= min(max(n, 64), MOST_RANK):
        are_dear = by_columns and count > max(n // 32, MOST_CHEAP_FEATURES, dimension + 1)
        if not are_dear or kernel.diag(x).max() > LARGEST_WITHOUT_FEATURES:
            return FeatureGram(kernel, x)
    gram = None
    if operator == "low_rank":
        gram = from_pivoted_cholesky(kernel, x, n)
    elif n >= SMALLEST_N_FOR_PIVOTING and kernel.may_have_low_rank(dimension) and most_rank:
        gram = from_pivoted_cholesky(kernel, x, min(most_rank, MOST_RANK))
    return gram or (ColumnGram if by_columns else DenseGram)(kernel, x)


def _factor_holds(gram: Gram, features: FloatArray) -> bool:
    """Whether K = F F' to rounding. Every entry is read, since a factor has seen only a few."""
    rows, squares = max(1, 2**18 // gram.n), 0.0
    for start in range(0, gram.n, rows):
        block = slice(start, start + rows)
        error = gram.kernel(gram.x[block], gram.x) - features[block] @ features.T
        squares += float(np.vdot(error, error))
    typical = np.sqrt(squares) / (gram.n * gram.scale)
    gram.defect = np.sqrt(squares) if typical > 16 * EPSILON else 0.0
    return bool(typical <= MOST_ROUNDING)


def _examine_matrix(gram: Gram) -> str | None:
    """Record a defect of the size of rounding, which gaps allow for. Describe a larger one."""
    matrix = gram.matrix
    largest = max(matrix.max(), -matrix.min()) or 1.0
    unavoidable = 16 * np.sqrt(gram.n) * EPSILON * largest
    asymmetry = float((matrix - matrix.T).max())
    least = _least_eigenvalue(matrix, unavoidable)
    defect = max(asymmetry, -least)
    if defect <= MOST_ROUNDING * gram.n * largest:
        gram.defect = defect if defect > unavoidable else 0.0
        return None
    gram.is_definite = False
    cause = "K(s, t) differs from K(t, s)" if asymmetry > -least else "it has a negative eigenvalue"
    return f"{cause}, by {defect / largest:.2g} times its largest value"


def _least_eigenvalue(matrix: FloatArray, negligible: float) -> float:
    """Zero if it is above `-negligible`, which a Cholesky factor shows several times faster."""
    shifted = matrix.copy()
    np.fill_diagonal(shifted, matrix.diagonal() + negligible)
    if not lapack.dpotrf(shifted.T, lower=True, overwrite_a=True)[1]:
        return 0.0
    shifted[:] = matrix
    return float(eigvalsh(shifted.T, subset_by_index=[0, 0], overwrite_a=True)[0])
