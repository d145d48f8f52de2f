"""Paths of the problems whose dual is a box: which algorithm runs, and what follows a miss."""

from functools import partial

import numpy as np

from ..fit_status import CERTIFIED_GAP
from ..kernels.gram import Gram
from ..numerics import FloatArray
from .active_set import solve_by_active_set
from .certificate import certify_box
from .interior_point import Dual, centre_of, solve_by_interior_point
from .problem import Box, Solutions
from .working_set import solve_on_working_sets


def active_set_is_cheaper(n: int, path_length: int) -> bool:
    """A whole path costs the active set about n², and each fit costs an interior point about n."""
    return n <= min(600 + 70 * path_length, 2500)


def solve_box(gram: Gram, box: Box, path: FloatArray, may_hold_matrix: bool) -> Solutions:
    if not (gram.is_dense or may_hold_matrix):
        return Solutions.joined([_by_interior_point(gram, box, C) for C in path[:, None]])
    by_active_set = partial(solve_by_active_set, gram.matrix, gram.scale, *box)
    betas = by_active_set(path)
    solutions = certify_box(gram, box, path, betas)
    for row in np.flatnonzero(solutions.gap > CERTIFIED_GAP / 2).tolist():
        C = path[row : row + 1]
        beta = by_active_set(C, betas[row])  # a restart sheds the rounding gathered on the path
        solutions.keep_better(row, _stretched(gram, box, C, beta))
        if solutions.gap[row] > CERTIFIED_GAP and gram.is_definite:
            solutions.keep_better(row, _by_interior_point(gram, box, C))
    return solutions


def _stretched(gram: Gram, box: Box, C: FloatArray, beta: FloatArray) -> Solutions:
    """With a tiny objective, margins that are short of 1 by rounding make up the whole gap."""
    best = certify_box(gram, box, C, beta)
    for stretch in (1 + 1e-13, 1 + 1e-11, 1 + 1e-9, 1 + 2e-8):
        if best.gap[0] > CERTIFIED_GAP / 2:
            best.keep_better(0, certify_box(gram, box, C, beta, stretch))
    return best


def _by_interior_point(gram: Gram, box: Box, C: FloatArray) -> Solutions:
    """Where its support is unsure, the active set goes on from it to a vertex."""
    dual = Dual(gram, *box, C[0], lambda beta, _: certify_box(gram, box, C, beta[None]))
    solution = solve_by_interior_point(dual, centre_of(box.lower, box.upper))
    if solution.support_known[0] or solution.gap[0] > 100 * CERTIFIED_GAP:
        return solution
    beta = solve_on_working_sets(gram, box, C[0], solution.coef[0] / C)
    if beta is None:
        return solution
    vertex = _stretched(gram, box, C, beta[None])
    return vertex if vertex.gap[0] <= max(solution.gap[0], CERTIFIED_GAP) else solution
