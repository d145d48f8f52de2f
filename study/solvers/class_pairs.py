"""A loss with one kink on every pair of classes, for less than a small fit's fixed cost each.

The points go class by class, so that a pair is two runs of them.
"""

from itertools import combinations

import numpy as np

from ..kernels.dense_gram import DenseGram
from ..losses.corners import Corners
from ..numerics import FloatArray, IntArray, compiled
from .active_set import empty_factor, follow_path
from .box import kink_boxes
from .certificate import box_gaps
from .coordinate_descent import twin_numbers
from .growing_set import (
    BETA,
    RESIDUAL,
    LeadingRows,
    approach,
    record,
    solve_on_growing_set,
)
from .problem import BoxDual, Solutions

MOST_IN_SMALL_PAIR = 400  # points, on average


def solve_class_pairs(
    gram: DenseGram, corners: Corners, labels: IntArray, weight: FloatArray, C: FloatArray
) -> Solutions:
    """Every class is present. `C` has a row for each pair, in which the later class is positive.
    The result has a row for each fit of each pair, and is zero at the points of other classes."""
    n, (pairs, fits) = gram.n, C.shape
    order, ends = labels.argsort(kind="stable"), [0, *np.bincount(labels).cumsum().tolist()]
    slopes, weight = corners.slopes[:, None], weight[order]
    signs = np.full(n, -1.0), np.ones(n)
    roles = np.array([kink_boxes(y, weight, corners.kinks, slopes)[0] for y in signs])
    twins = twin_numbers(gram.x, labels)
    is_small = 2 * n <= MOST_IN_SMALL_PAIR * (len(ends) - 1)
    if is_small:
        whole = LeadingRows.none(gram.blockwise, order)
        whole.extend(np.arange(n), n)
    coef, fitted = np.zeros((fits, pairs, n)), np.zeros((fits, pairs, n))
    sums, doubt = np.empty((3, fits, pairs)), gram.doubt
    for pair, (a, b) in enumerate(combinations(range(len(ends) - 1), 2)):
        runs = ends[a], ends[a + 1], ends[b], ends[b + 1]
        points, state, own_twins = _pair(order, roles, twins, runs)
        if is_small and len(points) <= 2 * MOST_IN_SMALL_PAIR:
            found = _solve_small(whole.K, gram.scale, runs, state, C[pair], own_twins)
        else:
            rows = LeadingRows.none(gram.blockwise, points)
            found = solve_on_growing_set(rows, gram.scale, BoxDual(*state[:3]), C[pair], own_twins)
        _certify(state, C[pair], *found, points, doubt, pair, coef, fitted, sums)
    return Solutions.graded(coef.reshape(-1, n), fitted.reshape(-1, n), *sums.reshape(3, -1))


@compiled
def _pair(
    order: IntArray, roles: FloatArray, twins: IntArray, runs: tuple[int, int, int, int]
) -> tuple[IntArray, FloatArray, IntArray]:
    """Its points, its state at β = 0, and its twins."""
    cut = runs[1] - runs[0]
    n = cut + runs[3] - runs[2]
    points, state = np.empty(n, np.int64), np.zeros((5, n))
    own_twins = np.empty(n if twins.size else 0, np.int64)
    for i in range(n):
        place = runs[0] + i if i < cut else runs[2] + i - cut
        points[i] = order[place]
        for row in range(3):
            state[row, i] = roles[int(i >= cut), row, place]
        state[RESIDUAL, i] = state[0, i]
    for i in range(own_twins.size):
        own_twins[i] = twins[points[i]]
    return points, state, own_twins


@compiled
def _solve_small(
    whole: FloatArray,
    scale: float,
    runs: tuple[int, int, int, int],
    state: FloatArray,
    path: FloatArray,
    twins: IntArray,
) -> tuple[FloatArray, FloatArray]:
    """As a growing set that has every point from the start."""
    n, cut = state.shape[1], runs[1] - runs[0]
    K, order = np.empty((n, n)), np.empty(n, np.int64)
    for i in range(n):
        row, order[i] = whole[runs[0] + i if i < cut else runs[2] + i - cut], i
        _copy(row[runs[0] : runs[1]], K[i, :cut])
        _copy(row[runs[2] : runs[3]], K[i, cut:])
    box, beta, residual = BoxDual(state[0], state[1], state[2]), state[BETA], state[RESIDUAL]
    betas, fitted, factor = np.empty((path.size, n)), np.empty((path.size, n)), empty_factor(n)
    steering, notes = np.empty(n * n, np.float32), np.zeros(2)
    for fit in range(path.size):
        C, growth = path[fit], path[fit] / path[fit - 1] if fit else 0.0
        if not approach(K, scale, state, n, C, growth, steering, notes):
            one = path[fit : fit + 1]
            follow_path(K, scale, box, one, beta, residual, factor, False, False, betas[fit:])
        record(K, state, order, n, C, twins, betas[fit], fitted[fit])
    return betas, fitted


@compiled
def _copy(source: FloatArray, target: FloatArray) -> None:
    for i in range(source.size):
        target[i] = source[i]


@compiled
def _certify(
    state: FloatArray,
    C: FloatArray,
    betas: FloatArray,
    h: FloatArray,
    points: IntArray,
    doubt: FloatArray,
    pair: int,
    coef: FloatArray,
    fitted: FloatArray,
    sums: FloatArray,
) -> None:
    """Fill the pair's part of the last three. `sums` holds what `box_gaps` returns."""
    uncertainty = np.zeros(C.size)
    for fit in range(C.size):
        for k, i in enumerate(points):
            coef[fit, pair, i], fitted[fit, pair, i] = C[fit] * betas[fit, k], h[fit, k]
            uncertainty[fit] += coef[fit, pair, i] ** 2 * doubt[i]
    found = box_gaps(BoxDual(state[0], state[1], state[2]), C, betas, h, uncertainty, 1.0)
    for row in range(3):
        for fit in range(C.size):
            sums[row, fit, pair] = found[row][fit]
