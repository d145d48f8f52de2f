"""The entrance to the binary solvers: which operator and which algorithm a problem gets."""

import warnings
from collections.abc import Callable

import numpy as np

from ..errors import InputError, unknown
from ..fit_status import Status
from ..kernels import Kernel
from ..kernels.conditional import NEEDS_INTERCEPT
from ..kernels.gram import Gram
from ..kernels.low_rank_gram import LowRankGram
from ..kernels.operators import make_gram
from ..losses import Loss, MarginLoss
from ..losses.power import PowerLoss
from ..numerics import BoolArray, FloatArray, compiled
from .box import columns_are_cheaper, holding_is_cheaper, most_useful_rank, solve_convex_pieces
from .certificate import held_to_tangents, middle_intercepts
from .cornered import solve_cornered
from .feature_newton import solve_by_ascent, solve_in_features, suits_ascent, suits_gradients
from .hard_margin import solve_hard_margin
from .interior_point import solve_power_dual
from .least_squares import solve_by_factoring, solve_by_spectrum
from .newton import solve_by_newton
from .nonconvex import solve_nonconvex_pieces, solve_smooth_nonconvex
from .problem import DUST, Problem, Solutions, Solver
from .working_set import MOST_POINTS

# What each structure promises of a loss, in words and as a test. A user's loss may claim any.
STRUCTURES: dict[str, tuple[str, Callable[[MarginLoss], object]]] = {
    "box": ("convex and piecewise linear", lambda loss: loss.corners and loss.corners.convex),
    "ramp": ("piecewise linear", lambda loss: loss.corners),
    "smooth_dual": ("a power", lambda loss: isinstance(loss, PowerLoss)),
    "smooth": ("convex", lambda loss: loss.convex),
    "cornered": ("convex, with a dual", lambda loss: loss.convex and loss.dual_range),
    "quadratic": (
        "(1 - z)²",
        lambda loss: loss.value(np.arange(-2.0, 4)).tolist() == [9, 4, 1, 0, 1, 4],
    ),
    "hard_margin": ("without a penalty", lambda loss: not loss.penalised),
    "smooth_nonconvex": ("penalised", lambda loss: loss.penalised),
}
USES_ACTIVE_SET = ("box", "hard_margin", "ramp")
MOST_HELD_IF_SMOOTH = (
    2**15
)  # points. Newton reads K often, and is several times faster with it held
# The path lengths from which one spectral decomposition beats a factorisation for each λ.
SPECTRAL_FROM_DENSE, SPECTRAL_FROM_LOW_RANK = 12, 4


def gram_for(
    loss: Loss,
    kernel: Kernel,
    x: FloatArray,
    path_length: int,
    operator: str,
    intercept: bool = True,
    is_shared: bool = False,
) -> Gram:
    """`is_shared` says that each sample gives several problems on the same points."""
    n, dimension = x.shape
    has_box = loss.structure in USES_ACTIVE_SET
    most_rank = most_useful_rank(n, dimension, path_length) if has_box else None
    most_rank = 0 if loss.structure == "multicategory" else most_rank
    by_columns = works_by_columns(loss, kernel, n, dimension, path_length, is_shared)
    gram = make_gram(kernel, x, operator, most_rank, intercept, by_columns and operator == "auto")
    if gram.needs_intercept:
        raise InputError(NEEDS_INTERCEPT)
    return gram


def works_by_columns(
    loss: Loss, kernel: Kernel, n: int, dimension: int, path_length: int, is_shared: bool = False
) -> bool:
    """Whether a dense K is left uncomputed. A user's kernel must be examined whole."""
    if kernel.is_own:
        return False
    if loss.structure not in USES_ACTIVE_SET:
        return n > MOST_HELD_IF_SMOOTH and is_smooth_and_flat(loss)
    # The others solve many problems on one K, and a linear K is one fast product.
    if loss.structure == "box" and kernel.feature_count(dimension) > dimension + 1:
        # In few dimensions the design is often fixed, and then the replicates share K.
        return columns_are_cheaper(n, path_length, is_shared or dimension <= 2)
    return n > MOST_POINTS


def is_smooth_and_flat(loss: Loss) -> bool:
    """Like the squared hinge, whose points beyond the margin have no coefficient."""
    if not (isinstance(loss, MarginLoss) and loss.structure == "smooth"):
        return False
    return not loss.derivative(np.array([4.0]))[0]


def pairs_go_together(loss: MarginLoss, kernel: Kernel, n: int, dimension: int) -> bool:
    """Whether `solve_class_pairs` suits, which needs one kink and a dense K that is definite."""
    if loss.is_own or kernel.is_own or loss.structure != "box" or not loss.corners:
        return False
    is_dense = dimension > 1 and kernel.feature_count(dimension) > max(n, 64)
    return is_dense and n <= MOST_POINTS and len(loss.corners.kinks) == 1


def solver_for(loss: MarginLoss, gram: Gram, path_length: int) -> Solver:
    """For the problems with a box, `box_solver_for` then chooses the algorithm."""
    spectral_from = SPECTRAL_FROM_DENSE if gram.is_dense else SPECTRAL_FROM_LOW_RANK
    match loss.structure:
        case "box":
            return solve_convex_pieces
        case "ramp":
            return solve_nonconvex_pieces
        case "hard_margin":
            return solve_hard_margin
        case "smooth_dual":
            return solve_power_dual
        case "cornered":
            return solve_cornered
        case "smooth_nonconvex":
            return solve_smooth_nonconvex
        case "quadratic" if gram.factors_together:
            return solve_by_factoring
        case "quadratic" if gram.has_spectrum and path_length >= spectral_from:
            return solve_by_spectrum
        case "smooth" if suits_ascent(loss, gram):
            return solve_by_ascent
        case "smooth" if isinstance(gram, LowRankGram) or suits_gradients(loss, gram):
            return solve_in_features
    return solve_by_newton


def solve_binary(
    loss: MarginLoss,
    gram: Gram,
    positive: BoolArray,
    weight: FloatArray,
    C: FloatArray,
    operator: str,
) -> Solutions:
    """One fit for each C = 1/(2nλ), which must rise. Weights are positive."""
    if np.count_nonzero(positive) in (0, gram.n):
        objective = weight.sum() * float(loss.value(np.ones(1))[0])
        return constant(len(C), gram.n, np.where(positive[0], 1.0, -1.0), objective)
    if faster := gram.reordered():
        ordered, order = faster
        solutions = solve_binary(loss, ordered, positive[order], weight[order], C, operator)
        for values in (solutions.coef, solutions.fitted):
            values[:, order] = values.copy()
        return solutions
    check_structure(loss)
    y = np.where(positive, 1.0, -1.0)
    may_hold_matrix = operator == "auto" and holding_is_cheaper(gram, len(C))
    problem = Problem(gram, y, weight, loss, may_hold_matrix)
    solutions = solver_for(loss, gram, len(C))(problem, C)
    if loss.has_straight_tail:
        solutions.intercept = middle_intercepts(
            loss, y, weight, solutions.fitted, solutions.intercept
        )
    if loss.is_own and loss.convex and loss.penalised and not loss.corners:
        solutions = held_to_tangents(problem, solutions)
    return solutions.given_kernel(gram)


def check_structure(loss: MarginLoss) -> None:
    if loss.structure not in STRUCTURES:
        raise InputError(unknown("structure", loss.structure, STRUCTURES))
    promise, is_kept = STRUCTURES[loss.structure]
    if not is_kept(loss):
        raise InputError(
            f'a loss with the structure "{loss.structure}" must be {promise}, and the values of '
            f"{type(loss).__name__} are not. Leave `structure` out, so that it follows from them"
        )
    if caution := loss.caution:
        warnings.warn(caution, RuntimeWarning, stacklevel=2)


def support_of(loss: Loss, coef: FloatArray) -> BoolArray:
    """The points that carry each fit. `coef` has the axes (fit, column, point)."""
    bounded = loss.structure in (*USES_ACTIVE_SET, "multicategory")
    return _above_dust(np.ascontiguousarray(coef), DUST if bounded else 0.0)


@compiled
def _above_dust(coef: FloatArray, dust: float) -> BoolArray:
    fits, columns, n = coef.shape
    found, size = np.empty((fits, n), np.bool_), np.empty(n)
    for fit in range(fits):
        size[:] = largest = 0.0
        for column in range(columns):
            for i in range(n):
                size[i] = max(size[i], abs(coef[fit, column, i]))
        for i in range(n):
            largest = max(largest, size[i])
        for i in range(n):
            found[fit, i] = size[i] > dust * largest
    return found


def constant(fits: int, n: int, intercept: FloatArray, objective: float) -> Solutions:
    """The rule for a sample of one class. It is a minimiser only if it brings the loss to zero."""
    zeros = np.zeros((fits, n, *intercept.shape))
    return Solutions(
        coef=zeros,
        fitted=zeros.copy(),
        intercept=np.full((fits, *intercept.shape), intercept),
        objective=np.full(fits, objective),
        gap=np.full(fits, np.nan if objective else 0.0),
        status=np.full(fits, Status.ONE_CLASS.value),
        support_known=np.ones(fits, dtype=bool),
    )
