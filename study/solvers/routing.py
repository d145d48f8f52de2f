"""The entrance to the binary solvers: which operator and which algorithm a problem gets."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..errors import require
from ..fit_status import Status
from ..kernels import Kernel
from ..kernels.gram import Gram
from ..kernels.operators import make_gram
from ..losses import Loss, MarginLoss
from ..losses.power import PowerLoss
from ..numerics import BoolArray, FloatArray, compiled
from .box import active_set_is_cheaper, most_useful_rank
from .certificate import held_to_tangents
from .hard_margin import solve_hard_margin
from .least_squares import solve_least_squares
from .nonconvex import solve_smooth_nonconvex
from .piecewise_linear import solve_convex_pieces, solve_nonconvex_pieces
from .power_dual import solve_power_dual
from .problem import DUST, Problem, Solutions
from .smooth import solve_smooth


class Solver(NamedTuple):
    solve: Callable[[Problem, FloatArray], Solutions]
    needs: str
    accepts: Callable[[MarginLoss], object]


BINARY_SOLVERS = {
    "box": Solver(
        solve_convex_pieces,
        "convex and piecewise linear",
        lambda loss: loss.corners and loss.corners.convex,
    ),
    "ramp": Solver(solve_nonconvex_pieces, "piecewise linear", lambda loss: loss.corners),
    "smooth_dual": Solver(solve_power_dual, "a power", lambda loss: isinstance(loss, PowerLoss)),
    "smooth": Solver(solve_smooth, "convex", lambda loss: loss.convex),
    "quadratic": Solver(
        solve_least_squares,
        "(1 - z)²",
        lambda loss: loss.value(np.arange(-2.0, 4)).tolist() == [9, 4, 1, 0, 1, 4],
    ),
    "hard_margin": Solver(solve_hard_margin, "without a penalty", lambda loss: not loss.penalised),
    "smooth_nonconvex": Solver(solve_smooth_nonconvex, "penalised", lambda loss: loss.penalised),
}
USES_ACTIVE_SET = ("box", "hard_margin", "ramp")


def gram_for(loss: Loss, kernel: Kernel, x: FloatArray, path_length: int, operator: str) -> Gram:
    most_rank = most_useful_rank(len(x), path_length) if loss.structure in USES_ACTIVE_SET else None
    return make_gram(kernel, x, operator, 0 if loss.structure == "multicategory" else most_rank)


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
    y = np.where(positive, 1.0, -1.0)
    may_hold_matrix = operator == "auto" and active_set_is_cheaper(gram.n, len(C))
    problem = Problem(gram, y, weight, loss, may_hold_matrix)
    solutions = _solver_for(loss).solve(problem, C)
    if loss.is_own and loss.convex and loss.penalised and not loss.corners:
        solutions = held_to_tangents(problem, solutions)
    return solutions.given_kernel(gram)


def _solver_for(loss: MarginLoss) -> Solver:
    solver = BINARY_SOLVERS[loss.structure]
    require(
        solver.accepts(loss),
        f'a loss with the structure "{loss.structure}" must be {solver.needs}, and the values of '
        f"{type(loss).__name__} are not. Leave `structure` out, so that it follows from them",
    )
    if caution := loss.caution:
        warnings.warn(caution, RuntimeWarning, stacklevel=2)
    return solver


def support_counts(loss: Loss, solutions: Solutions) -> FloatArray:
    """`solutions` has a last axis of columns."""
    bounded = loss.structure in (*USES_ACTIVE_SET, "multicategory")
    coef = np.ascontiguousarray(solutions.coef)
    return _count_support(coef, DUST if bounded else 0.0, solutions.support_known)


@compiled
def _count_support(coef: FloatArray, dust: float, known: BoolArray) -> FloatArray:
    counts, size = np.full(len(coef), np.nan), np.empty(coef.shape[1])
    for fit in np.flatnonzero(known):
        size[:] = 0.0
        for column in range(coef.shape[2]):
            for i in range(size.size):
                size[i] = max(size[i], abs(coef[fit, i, column]))
        least, counts[fit] = dust * size.max(), 0
        for value in size:
            counts[fit] += value > least
    return counts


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
