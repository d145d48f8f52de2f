"""The entrance to the binary solvers: which operator and which algorithm a problem gets."""

from collections.abc import Callable

import numpy as np

from ..fit_status import Status
from ..kernels import Kernel
from ..kernels.gram import Gram
from ..kernels.operators import make_gram
from ..losses import Loss, MarginLoss
from ..numerics import BoolArray, FloatArray
from .box import active_set_is_cheaper, solve_box, solve_power_dual
from .hard_margin import solve_hard_margin
from .least_squares import leave_one_out, solve_least_squares
from .newton import solve_by_newton
from .nonconvex import solve_ramp, solve_smooth_nonconvex
from .problem import DUST, Problem, Solutions

BINARY_SOLVERS: dict[str, Callable[[Problem, FloatArray], Solutions]] = {
    "box": solve_box,
    "smooth_dual": solve_power_dual,
    "smooth": solve_by_newton,
    "quadratic": solve_least_squares,
    "hard_margin": solve_hard_margin,
    "ramp": solve_ramp,
    "smooth_nonconvex": solve_smooth_nonconvex,
}
USES_ACTIVE_SET = ("box", "hard_margin", "ramp")


def gram_for(loss: Loss, kernel: Kernel, x: FloatArray, path_length: int, operator: str) -> Gram:
    small = loss.structure in USES_ACTIVE_SET and _may_hold_matrix(len(x), path_length, operator)
    return make_gram(kernel, x, operator, matrix_needed=small or loss.structure == "multicategory")


def _may_hold_matrix(n: int, path_length: int, operator: str) -> bool:
    return operator == "auto" and active_set_is_cheaper(n, path_length)


def solve_binary(
    loss: MarginLoss,
    gram: Gram,
    positive: BoolArray,
    weight: FloatArray,
    C: FloatArray,
    operator: str,
) -> Solutions:
    """One fit for each C = 1/(2nλ), which must rise. Weights are positive."""
    if positive.all() or not positive.any():
        objective = weight.sum() * float(loss.value(np.ones(1))[0])
        return constant(len(C), gram.n, np.where(positive[0], 1.0, -1.0), objective)
    if faster := gram.reordered():
        ordered, order = faster
        solutions = solve_binary(loss, ordered, positive[order], weight[order], C, operator)
        for values in (solutions.coef, solutions.fitted):
            values[:, order] = values.copy()
        return solutions
    y = np.where(positive, 1.0, -1.0)
    problem = Problem(gram, y, weight, loss, _may_hold_matrix(gram.n, len(C), operator))
    return BINARY_SOLVERS[loss.structure](problem, C)


def left_out_values(
    loss: MarginLoss,
    gram: Gram,
    positive: BoolArray,
    weight: FloatArray,
    C: FloatArray,
    coef: FloatArray,
) -> FloatArray:
    """For least squares: each fit's f at each point, without that point."""
    problem = Problem(gram, np.where(positive, 1.0, -1.0), weight, loss, False)
    return np.array([leave_one_out(problem, *fit) for fit in zip(C, coef, strict=True)])


def support_counts(loss: Loss, solutions: Solutions) -> FloatArray:
    """`solutions` has a last axis of columns."""
    size = np.abs(solutions.coef).max(axis=2)
    bounded = loss.structure in (*USES_ACTIVE_SET, "multicategory")
    dust = DUST * size.max(axis=1, keepdims=True) if bounded else 0.0
    return np.where(solutions.support_known, (size > dust).sum(axis=1), np.nan)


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
