"""Convex piecewise-linear losses, whose dual has a box of variables for each kink.

Several algorithms solve that dual. Here is which of them runs, and what follows a miss.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ..fit_status import CERTIFIED_GAP
from ..kernels.column_gram import ColumnGram
from ..kernels.gram import Gram
from ..kernels.low_rank_gram import FeatureGram, has_plain_features
from ..kernels.operators import make_gram
from ..kernels.spline_gram import SplineGram
from ..losses import MarginLoss
from ..numerics import FloatArray, compiled
from .active_set import solve_by_active_set, solve_from_vertex
from .certificate import box_gaps, certify_box
from .coordinate_descent import solve_by_coordinate_descent, twin_numbers, with_twins_gathered
from .feature_box import is_lopsided, solve_by_rows
from .growing_set import LeadingRows, solve_on_growing_set
from .interior_point import Dual, solve_by_interior_point
from .problem import BoxDual, Problem, Solutions, centre_of
from .spline_sets import SplineSets
from .working_set import (
    MOST_DOUBTFUL,
    MOST_POINTS,
    WorkingSets,
    after_interior_fit,
    from_interior_fit,
)

MOST_WITHOUT_GROWING = 300  # points; so small a fit is too quick to be worth compiling more
MOST_WITHOUT_DESCENT = 128  # the same, unless they are fewer than their dimensions
MOST_IF_LOPSIDED = 1500  # beyond that the other solvers are dear, so an ascent is worth a try
LONGEST_SHORT_PATH = 12
MOST_FOR_COLD_START = 2**15

BoxSolver = Callable[[Gram, BoxDual, FloatArray], Solutions]


def solve_convex_pieces(problem: Problem, C: FloatArray) -> Solutions:
    corners = problem.corners
    solutions = solve_kinks(problem, corners.kinks, corners.slopes[:, None], C)
    if not problem.loss.is_own:
        return solutions
    margin = problem.y * (solutions.fitted + solutions.intercept[:, None])
    return held_to_values(problem.loss, problem.weight, margin, solutions)


def held_to_values(
    loss: MarginLoss, weight: FloatArray, margin: FloatArray, solutions: Solutions
) -> Solutions:
    """The corners were read at some margins. The loss has the last word at the fitted ones."""
    assert loss.corners
    misfit = loss.value(margin) - loss.corners.value(margin)
    surplus = misfit @ weight + loss.corners.heights.min() * weight.sum()
    return solutions.regraded(surplus, np.abs(misfit) @ weight)


@compiled
def kink_boxes(
    y: FloatArray, weight: FloatArray, kinks: FloatArray, slopes: FloatArray
) -> tuple[BoxDual, bool]:
    """A copy of the sample for each kink, and whether β can take both signs.

    A kink's box spans its share of the falling slopes and of the rising ones, so it holds zero.
    """
    size = kinks.size * y.size
    box, below, above = BoxDual(np.empty(size), np.empty(size), np.empty(size)), False, False
    for k in range(kinks.size):
        for i in range(y.size):
            own = min(i, slopes.shape[1] - 1)
            left, right, at = slopes[k, own], slopes[k + 1, own], k * y.size + i
            rising = y[i] * weight[i] * (max(left, 0.0) - max(right, 0.0))
            falling = y[i] * weight[i] * (min(right, 0.0) - min(left, 0.0))
            box.target[at] = y[i] * kinks[k]
            box.lower[at], box.upper[at] = min(rising, falling), max(rising, falling)
            below, above = below or box.lower[at] < 0, above or box.upper[at] > 0
    return box, below and above


def solve_kinks(
    problem: Problem, kinks: FloatArray, slopes: FloatArray, C: FloatArray
) -> Solutions:
    """`slopes` has a row for each piece, and one column or one for each point.

    The objective counts each loss from its minimum.
    """
    gram, copies = problem.gram, len(kinks)
    box, two_sided = kink_boxes(problem.y, problem.weight, kinks, slopes)
    if not two_sided:
        # One class is given up, so a constant beyond every kink is best.
        intercept = np.full(len(C), box.target.max() if box.upper.any() else box.target.min())
        nothing = np.zeros((2, len(C), gram.n))
        return Solutions.graded(nothing[0], nothing[1], intercept, 0 * C, 0 * C)
    if copies == 1:
        return solve_box(gram, box, C, problem.may_hold_matrix)
    most_rank = 0 if gram.is_dense else None
    x = np.tile(gram.x, (copies, 1))
    repeated = make_gram(gram.kernel, x, most_rank=most_rank, by_columns=len(x) > MOST_POINTS)
    solutions = solve_box(repeated, box, C, problem.may_hold_matrix)
    solutions.coef = solutions.coef.reshape(len(C), copies, gram.n).sum(axis=1)
    solutions.fitted = solutions.fitted[:, : gram.n]
    return solutions


def active_set_is_cheaper(n: int, path_length: int) -> bool:
    """A whole path costs the active set about n², and each fit costs an interior point about n."""
    return n <= min(600 + 70 * path_length, 2500)


def holding_is_cheaper(gram: Gram, path_length: int) -> bool:
    """Interior points cost most on a spline, whose support they often leave in doubt."""
    if isinstance(gram, SplineGram) and gram.n <= min(450 * path_length, 4500):
        return True
    return active_set_is_cheaper(gram.n, path_length)


def suits_spline_sets(gram: SplineGram, box: BoxDual, path_length: int) -> bool:
    """Between the active set and an interior point. At order 1 more points come free.

    They are slow where β = 0 is inside the box, as for the absolute loss, or where points repeat.
    """
    largest = min(1500 * path_length, 10_000 if gram.order > 1 else 4500)
    least = min(450 * path_length, 2000)
    least = {1: 750, 2: 1150 if path_length >= 8 else least}.get(gram.order, least)
    if path_length < 3 or not least < gram.n <= largest:
        return False
    return not (box.lower * box.upper).any() and not len(twin_numbers(gram.x, box.target))


def columns_are_cheaper(n: int, path_length: int, is_shared: bool) -> bool:
    """A long path reads most of K, and often. So do several problems that share it."""
    if path_length <= LONGEST_SHORT_PATH and not is_shared:
        return n > MOST_WITHOUT_GROWING
    return n > min(750 + 250 * path_length, MOST_POINTS)


def rows_are_cheaper(gram: Gram, path_length: int) -> bool:
    """Only the linear kernel's features are likely to be well enough conditioned for an ascent."""
    is_large = gram.n > MOST_WITHOUT_GROWING + 60 * (path_length - 1)
    if not (is_large and isinstance(gram, FeatureGram) and has_plain_features(gram)):
        return False
    return not (gram.n <= MOST_IF_LOPSIDED and is_lopsided(gram.features))


def most_useful_rank(n: int, dimension: int, path_length: int) -> int | None:
    """The rank beyond which a factor costs more than it saves. None where K is too large to hold.

    In one dimension the rank is low, and scoring gains too. Else a factor must beat K's columns.
    """
    if active_set_is_cheaper(n, path_length):
        return 0
    if dimension > 1:
        return math.isqrt(n) if n > MOST_POINTS else 0
    return int(n * (0.01 + 0.05 / path_length)) if n <= 4096 else None


def box_solver_for(gram: Gram, box: BoxDual, path_length: int, may_hold_matrix: bool) -> BoxSolver:
    if isinstance(gram, ColumnGram):
        return solve_by_growing if gram.n <= MOST_POINTS else solve_on_working_sets
    if rows_are_cheaper(gram, path_length):
        return solve_on_rows
    if gram.is_dense and gram.is_definite and path_length == 1 and gram.n > MOST_WITHOUT_GROWING:
        return solve_by_growing  # since β = 0 is nearer to one fit than the active set's vertex
    if isinstance(gram, SplineGram) and suits_spline_sets(gram, box, path_length):
        return partial(solve_on_working_sets, may_hold_matrix=may_hold_matrix)
    if gram.is_dense or may_hold_matrix:
        return solve_with_matrix
    # The others can fit the margin over whole intervals, where every point is nearly free.
    return solve_on_working_sets if isinstance(gram, FeatureGram) else solve_by_interior_points


def solve_box(gram: Gram, box: BoxDual, path: FloatArray, may_hold_matrix: bool) -> Solutions:
    return box_solver_for(gram, box, len(path), may_hold_matrix)(gram, box, path)


def solve_by_growing(gram: Gram, box: BoxDual, path: FloatArray) -> Solutions:
    if isinstance(gram, ColumnGram):
        held: Gram = gram.held
        rows = LeadingRows.none(gram.blockwise, np.arange(gram.n))
    else:
        held, rows = gram, LeadingRows.whole(gram.matrix)
    twins = twin_numbers(gram.x, box.target)
    betas, fitted = solve_on_growing_set(rows, gram.scale, box, path, twins)
    del rows  # before a restart holds K
    coef = betas * path[:, None]
    sums = box_gaps(box, path, betas, fitted, gram.uncertainty(coef), 1.0)
    return _restarted(held, box, path, betas, Solutions.graded(coef, fitted, *sums))


def solve_on_rows(gram: Gram, box: BoxDual, path: FloatArray) -> Solutions:
    """What the ascent cannot reach goes the way of any other features."""
    fits = []
    if len(betas := with_twins_gathered(gram, box, solve_by_rows(gram, box, path))):
        fits.append(certify_box(gram, box, path[: len(betas)], betas))
        _rescue(gram, box, path, betas, fits[0])
    if len(rest := path[len(betas) :]):
        is_small = active_set_is_cheaper(gram.n, len(rest))
        fits.append((solve_with_matrix if is_small else solve_on_working_sets)(gram, box, rest))
    return Solutions.joined(fits)


def solve_with_matrix(gram: Gram, box: BoxDual, path: FloatArray) -> Solutions:
    """The active set, which hands over to coordinate descent if many points come free."""
    may_stop = gram.is_definite and not gram.x.shape[1] < gram.n <= MOST_WITHOUT_DESCENT
    betas, beta = solve_from_vertex(gram.matrix, gram.scale, box, path, may_stop)
    if len(betas) < len(path):
        rest = solve_by_coordinate_descent(gram, box, path[len(betas) :], beta)
        betas = np.vstack([betas, rest])
    return _restarted(gram, box, path, betas, certify_box(gram, box, path, betas))


def _restarted(
    gram: Gram, box: BoxDual, path: FloatArray, betas: FloatArray, solutions: Solutions
) -> Solutions:
    """A restart of each fit that missed sheds the rounding gathered on the path."""
    for row in (solutions.gap > CERTIFIED_GAP / 2).nonzero()[0].tolist():
        C = path[row : row + 1]
        beta = solve_by_active_set(gram.matrix, gram.scale, box, C, betas[row], False)
        solutions.keep_better(row, _stretched(gram, box, C, beta))
        if solutions.gap[row] > CERTIFIED_GAP and gram.is_definite:
            solutions.keep_better(row, _by_interior_point(gram, box, C))
    return solutions


def solve_by_interior_points(gram: Gram, box: BoxDual, path: FloatArray) -> Solutions:
    """Each fit starts anew."""
    return Solutions.joined([_by_interior_point(gram, box, C) for C in path[:, None]])


def solve_on_working_sets(
    gram: Gram, box: BoxDual, path: FloatArray, may_hold_matrix: bool = False
) -> Solutions:
    """Few points change sides from one C to the next. If K c is cheap and n is large, an interior
    point makes the first fit. The sets can give up where a whole class lies on the margin."""
    fits = []
    if gram.is_dense or gram.n <= MOST_FOR_COLD_START:
        kind = SplineSets if isinstance(gram, SplineGram) else WorkingSets
        sets = kind(gram, box, path[0], np.zeros(gram.n))
    else:
        fits.append(_by_interior_point(gram, box, path[:1]))
        if len(path) == 1:
            return fits[0]
        sets = after_interior_fit(gram, box, path[0], fits[0].coef[0])
    most_free = np.inf if gram.is_dense else MOST_DOUBTFUL
    path, betas = path[len(fits) :], []
    for C in path.tolist():
        if not sets.solve(C, most_free) and not gram.is_dense:
            break
        betas.append(sets.beta.copy())
    if betas:
        found = with_twins_gathered(gram, box, np.array(betas))
        fits.append(certify_box(gram, box, path[: len(found)], found))
        _rescue(gram, box, path, found, fits[-1])
    if len(rest := path[len(betas) :]):
        fits.append(
            (solve_with_matrix if may_hold_matrix else solve_by_interior_points)(gram, box, rest)
        )
    return Solutions.joined(fits)


def _rescue(
    gram: Gram, box: BoxDual, path: FloatArray, betas: FloatArray, solutions: Solutions
) -> None:
    for row in (solutions.gap > CERTIFIED_GAP / 2).nonzero()[0].tolist():
        C = path[row : row + 1]
        # A restart sheds the rounding gathered on the path.
        sets = WorkingSets(gram, box, C[0], betas[row])
        sets.solve(C[0])
        solutions.keep_better(row, _stretched(gram, box, C, sets.beta[None]))
        if solutions.gap[row] > CERTIFIED_GAP and not gram.is_dense:
            solutions.keep_better(row, _by_interior_point(gram, box, C))


def _stretched(gram: Gram, box: BoxDual, C: FloatArray, beta: FloatArray) -> Solutions:
    """With a tiny objective, margins that are short of 1 by rounding make up the whole gap."""
    best = certify_box(gram, box, C, beta)
    for stretch in (1 + 1e-13, 1 + 1e-11, 1 + 1e-9, 1 + 2e-8):
        if best.gap[0] > CERTIFIED_GAP / 2:
            best.keep_better(0, certify_box(gram, box, C, beta, stretch))
    return best


def _by_interior_point(gram: Gram, box: BoxDual, C: FloatArray) -> Solutions:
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
