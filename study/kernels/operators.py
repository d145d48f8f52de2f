"""Chooses the Gram operator. The choice depends on the problem alone, never on the machine."""

from ..errors import InputError, unknown
from ..numerics import FloatArray
from .base import Kernel
from .definiteness import examine_matrix, factor_holds
from .dense_gram import DenseGram
from .gram import Gram
from .low_rank_gram import FeatureGram, LowRankGram, from_pivoted_cholesky
from .spline_gram import SplineGram

OPERATORS = ("auto", "dense", "low_rank", "spline")
SMALLEST_N_FOR_PIVOTING = 200
MOST_RANK = 2000


def make_gram(
    kernel: Kernel, x: FloatArray, operator: str = "auto", most_rank: int | None = None
) -> Gram:
    """`most_rank` is the rank beyond which the solver would rather hold K, if not n/4."""
    if operator not in OPERATORS:
        raise InputError(unknown("operator", operator, OPERATORS))
    kernel.check_domain(x)
    gram = _cheapest(
        kernel.centred(x), x, operator, len(x) // 4 if most_rank is None else most_rank
    )
    if not kernel.is_own or (isinstance(gram, LowRankGram) and factor_holds(gram, gram.features)):
        return gram
    gram = DenseGram(kernel, x)
    examine_matrix(gram)
    return gram


def _cheapest(kernel: Kernel, x: FloatArray, operator: str, most_rank: int) -> Gram:
    n, dimension = x.shape
    order = kernel.markov_order(dimension)
    if order is not None and operator in ("auto", "spline"):
        return SplineGram(kernel, x, order)
    if operator == "spline":
        raise InputError('operator "spline" needs a one-dimensional spline of order 1 to 4')
    if operator == "dense":
        return DenseGram(kernel, x)
    if kernel.feature_count(dimension) <= min(max(n, 64), MOST_RANK):
        return FeatureGram(kernel, x)
    gram = None
    if operator == "low_rank":
        gram = from_pivoted_cholesky(kernel, x, n)
    elif n >= SMALLEST_N_FOR_PIVOTING and kernel.may_have_low_rank(dimension) and most_rank:
        gram = from_pivoted_cholesky(kernel, x, min(most_rank, MOST_RANK))
    return gram or DenseGram(kernel, x)
