"""How far a user's kernel is from positive semi-definite on a sample.

A duality gap bounds nothing without that property, and a check on other points cannot vouch for it.
"""

import warnings

import numpy as np
from scipy.linalg import eigvalsh, lapack

from ..numerics import EPSILON, FloatArray
from .gram import Gram

# An error in each entry, relative to the largest, that careless float64 arithmetic can explain.
MOST_ROUNDING = 1e-11


def factor_holds(gram: Gram, features: FloatArray) -> bool:
    """Whether K = F F' to rounding. Every entry is read, since a factor has seen only a few."""
    rows, squares = max(1, 2**18 // gram.n), 0.0
    for start in range(0, gram.n, rows):
        block = slice(start, start + rows)
        error = gram.kernel(gram.x[block], gram.x) - features[block] @ features.T
        squares += float(np.vdot(error, error))
    typical = np.sqrt(squares) / (gram.n * gram.scale)
    gram.defect = np.sqrt(squares) if typical > 16 * EPSILON else 0.0
    return bool(typical <= MOST_ROUNDING)


def examine_matrix(gram: Gram) -> None:
    """Record a defect of the size of rounding, which gaps allow for. Warn of a larger one."""
    matrix = gram.matrix
    largest = max(matrix.max(), -matrix.min()) or 1.0
    unavoidable = 16 * np.sqrt(gram.n) * EPSILON * largest
    asymmetry = float((matrix - matrix.T).max())
    least = least_eigenvalue(matrix, unavoidable)
    defect = max(asymmetry, -least)
    if defect <= MOST_ROUNDING * gram.n * largest:
        gram.defect = defect if defect > unavoidable else 0.0
        return
    gram.is_definite = False
    cause = "K(s, t) differs from K(t, s)" if asymmetry > -least else "it has a negative eigenvalue"
    warnings.warn(
        f"the kernel is not positive semi-definite on this sample: {cause}, by "
        f"{defect / largest:.2g} times its largest value. No fit can be certified, so all have "
        "status 1. Compute the kernel in float64, or choose one that is positive semi-definite",
        RuntimeWarning,
        stacklevel=2,
    )


def least_eigenvalue(matrix: FloatArray, negligible: float) -> float:
    """Zero if it is above `-negligible`, which a Cholesky factor shows several times faster."""
    shifted = matrix.copy()
    np.fill_diagonal(shifted, matrix.diagonal() + negligible)
    if not lapack.dpotrf(shifted.T, lower=True, overwrite_a=True)[1]:
        return 0.0
    shifted[:] = matrix
    return float(eigvalsh(shifted.T, subset_by_index=[0, 0], overwrite_a=True)[0])
