"""Cuts quadrature panels where a fit crosses a level at which some metric has a jump or a kink.

On each panel a fit is replaced by its interpolating polynomial. A polynomial lies between its
Bernstein coefficients, so a panel is passed only with proof that it has no crossing.
"""

import numpy as np

from ...numerics import BoolArray, FloatArray, IntArray, compiled
from ...numerics.lanes import inlined

FITTED_TO = 1e-5  # of the fit's size on the panel
NEGLIGIBLE = 1e-11  # of an integral

# 0, 1, … A tuple's length is known to the compiler, so the loops over it unroll.
Degrees = tuple[int, ...]


@compiled
def unresolved(
    f: FloatArray, width: FloatArray, noise: FloatArray, to_ends: FloatArray
) -> BoolArray:
    """The panels on which some fit's polynomial misses its values at the ends.

    The axes of `f` are (fit, column, panel, node).
    """
    rough = np.zeros(f.shape[2], np.bool_)
    for fit in range(f.shape[0]):
        for column in range(f.shape[1]):
            for panel in range(f.shape[2]):
                values = f[fit, column, panel]
                first, last, size = values[0], values[-1], 0.0
                for k in range(values.size - 2):
                    first -= to_ends[0, k] * values[k + 1]
                    last -= to_ends[1, k] * values[k + 1]
                    size = max(size, abs(values[k + 1]))
                error = max(abs(first), abs(last)) - noise[fit]
                if error > FITTED_TO * size and error * width[panel] > NEGLIGIBLE * (size + error):
                    rough[panel] = True
    return rough


@inlined
def single_root(
    degrees: Degrees, powers: FloatArray, low: float, high: float, first: float, last: float
) -> float:
    """Newton's method on a polynomial in t - 1/2, kept inside its bracket.

    `first` and `last` are its values at the bracket's ends.
    """
    t = low + (high - low) * first / (first - last)
    for _ in range(60):
        value = slope = 0.0
        for k in range(len(degrees) - 1, -1, -1):
            slope = slope * (t - 0.5) + value
            value = value * (t - 0.5) + powers[k]
        if (value > 0) == (first > 0):
            low = t
        else:
            high = t
        following = t - value / slope
        if not low <= following <= high:
            following = (low + high) / 2
        elif abs(following - t) < 1e-7:  # the next step would be about its square
            return float(following)
        t = following
    return t


@inlined
def add_roots(
    degrees: Degrees, powers: FloatArray, stack: FloatArray, cuts: FloatArray, count: int
) -> int:
    """Append the roots in (0, 1) to `cuts`, halving until a piece has one change of sign.

    A row of `stack` is a piece's Bernstein coefficients, then its two ends. Row 0 is given.
    Rows are indexed in place, since each view would cost two atomic reference counts.
    """
    order, top = len(degrees), 0
    stack[0, order], stack[0, order + 1] = 0.0, 1.0
    while top >= 0 and count < cuts.size - 1:
        low, high, changes = stack[top, order], stack[top, order + 1], 0
        for k in range(1, order):
            changes += (stack[top, k] > 0) != (stack[top, k - 1] > 0)
        if changes > 1 and top < len(stack) - 1 and high - low > 1e-9:
            # De Casteljau's scheme puts the first half on top, and leaves the second in place.
            for k in range(order):
                stack[top + 1, k] = stack[top, 0]
                for j in range(order - 1 - k):
                    stack[top, j] = (stack[top, j] + stack[top, j + 1]) / 2
            stack[top + 1, order] = low
            stack[top + 1, order + 1] = stack[top, order] = (low + high) / 2
            top += 1
            continue
        if changes % 2:
            root = single_root(degrees, powers, low, high, stack[top, 0], stack[top, order - 1])
            place = count
            while cuts[place - 1] > root:  # cuts[0] is 0, and the rest stay sorted
                cuts[place] = cuts[place - 1]
                place -= 1
            cuts[place] = root
            count += 1
        top -= 1
    return count


@compiled
def cut_panels(
    f: FloatArray,
    bernstein: FloatArray,
    left: FloatArray,
    width: FloatArray,
    noise: FloatArray,
    breaks: FloatArray,
    is_binary: bool | None,
    degrees: Degrees,
    to_powers: FloatArray,
    piece_nodes: tuple[float, ...],
    piece_weights: tuple[float, ...],
    uncut: FloatArray,
    start: int,
    enough: int,
    owner: IntArray,
    out: FloatArray,
    used: int,
) -> tuple[int, int]:
    """Zero `uncut[fit, panel]` where a fit crosses a break, and write Gauss nodes for the pieces.

    The rows of `out` are u, the weight and the columns of f; `owner` is each node's fit.
    `bernstein` is like `f`, with each panel's coefficients in place of its values.
    `is_binary` is True for one column, and else None.
    It begins at the flat index `start` of `uncut`, appends after `used` nodes, and pauses once it
    has added `enough`. Returns both positions, to go on from.
    """
    columns = f.shape[1] if is_binary is None else 1  # None has its own type, and so its own code
    order, pause = len(degrees), used + enough
    ranges, powers = np.empty((columns, 2)), np.empty((columns, order))
    stack, combined = np.empty((34, order + 2)), np.empty(order)
    cuts = np.zeros(2 + order * len(breaks))
    panels = f.shape[2]
    for fit in range(start // panels, f.shape[0]):
        for panel in range(max(0, start - fit * panels), panels):
            if used >= pause:
                return fit * panels + panel, used
            if uncut[fit, panel] == 0:
                continue
            for c in range(columns):
                least = most = bernstein[fit, c, panel, 0]
                for j in range(1, order):
                    value = bernstein[fit, c, panel, j]
                    least, most = min(least, value), max(most, value)
                ranges[c, 0], ranges[c, 1] = least, most
            count, expanded = 1, False
            for b in range(len(breaks)):
                least = most = -breaks[b, columns]
                for c in range(columns):
                    ends = breaks[b, c] * ranges[c, 0], breaks[b, c] * ranges[c, 1]
                    least, most = least + min(ends), most + max(ends)
                if least >= 0 or most <= 0:  # a quick bound, which passes most panels
                    continue
                least, most = np.inf, -np.inf
                for j in range(order):
                    total = -breaks[b, columns]
                    for c in range(columns):
                        total += breaks[b, c] * bernstein[fit, c, panel, j]
                    stack[0, j], least, most = total, min(least, total), max(most, total)
                if least >= 0 or most <= 0 or most - least < noise[fit]:
                    continue
                for c in range(0 if expanded else columns):
                    for j in range(order):
                        total = 0.0
                        for k in range(order):
                            total += to_powers[j, k] * f[fit, c, panel, k + 1]
                        powers[c, j] = total
                expanded = True
                for j in range(order):
                    combined[j] = 0.0 if j else -breaks[b, columns]
                    for c in range(columns):
                        combined[j] += breaks[b, c] * powers[c, j]
                count = add_roots(degrees, combined, stack, cuts, count)
            if count == 1:
                continue
            uncut[fit, panel] = 0.0
            cuts[count] = 1.0
            for piece in range(count):
                length = cuts[piece + 1] - cuts[piece]
                for k in range(len(piece_nodes)):
                    t = cuts[piece] + length * piece_nodes[k]
                    owner[used] = fit
                    out[0, used] = left[panel] + width[panel] * t
                    out[1, used] = width[panel] * length * piece_weights[k]
                    for c in range(columns):
                        total = 0.0
                        for j in range(order - 1, -1, -1):
                            total = total * (t - 0.5) + powers[c, j]
                        out[2 + c, used] = total
                    used += 1
    return uncut.size, used
