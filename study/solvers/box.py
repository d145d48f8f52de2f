"""Paths of the problems whose dual is a box: which algorithm runs, and what follows a miss."""

from itertools import pairwise

import numpy as np

from ..fit_status import CERTIFIED_GAP
from ..kernels.gram import Gram
from ..kernels.low_rank_gram import FeatureGram
from ..numerics import FloatArray
from .active_set import solve_by_active_set, solve_from_vertex
from .box_certificate import certify_box
from .coordinate_descent import solve_by_coordinate_descent
from .interior_point import Dual, centre_of, solve_by_interior_point
from .problem import Box, Solutions
from .working_set import from_former_fit, from_interior_fit


def active_set_is_cheaper(n: int, path_length: int) -> bool:
    """A whole path costs the active set about n², and each fit costs an interior point about n."""
    return n <= min(600 + 70 * path_length, 2500)


def most_useful_rank(n: int, path_length: int) -> int | None:
    """The rank beyond which holding K beats interior points. None where K is too large for that."""
    if active_set_is_cheaper(n, path_length):
        return 0
    return int(n * (0.01 + 0.05 / path_length)) if n <= 4096 else None


def solve_box(gram: Gram, box: Box, path: FloatArray, may_hold_matrix: bool) -> Solutions:
    if not (gram.is_dense or may_hold_matrix):
        return _without_matrix(gram, box, path)
    K, scale = gram.matrix, gram.scale
    betas, beta = solve_from_vertex(K, scale, box, path, gram.is_definite)
    if len(betas) < len(path):
        rest = solve_by_coordinate_descent(gram, box, path[len(betas) :], beta)
        betas = np.vstack([betas, rest])
    solutions = certify_box(gram, box, path, betas)
    for row in (solutions.gap > CERTIFIED_GAP / 2).nonzero()[0].tolist():
        C = path[row : row + 1]
        # A restart sheds the rounding gathered on the path.
        beta = solve_by_active_set(K, scale, box, C, betas[row], False)
        solutions.keep_better(row, _stretched(gram, box, C, beta))
        if solutions.gap[row] > CERTIFIED_GAP and gram.is_definite:
            solutions.keep_better(row, _by_interior_point(gram, box, C))
    return solutions


def _without_matrix(gram: Gram, box: Box, path: FloatArray) -> Solutions:
    """With few features, few points change sides from one C to the next. Else each starts anew."""
    fits = [_by_interior_point(gram, box, path[:1])]
    for former, C in pairwise(path[:, None] if isinstance(gram, FeatureGram) else []):
        beta = from_former_fit(gram, box, C[0], fits[-1].coef[0], former[0])
        if beta is None or (fit := _stretched(gram, box, C, beta[None])).gap[0] > CERTIFIED_GAP:
            break
        fits.append(fit)
    fits += [_by_interior_point(gram, box, C) for C in path[len(fits) :, None]]
    return Solutions.joined(fits)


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
    beta = from_interior_fit(gram, box, C[0], solution.coef[0])
    if beta is None:
        return solution
    vertex = _stretched(gram, box, C, beta[None])
    return vertex if vertex.gap[0] <= max(solution.gap[0], CERTIFIED_GAP) else solution
