"""Which bound points the active set should release next."""

import numpy as np

from ..numerics import FloatArray, IntArray, compiled

INDEX_BITS = 2**20 - 1
MOST_CANDIDATES = 32
ENTRIES_FOR_A_CANDIDATE = 4096


@compiled
def worst_violator(
    residual: FloatArray, room: FloatArray, intercept: float, first: int, end: int
) -> int:
    """Positive floats sort as their bits do, so with the index in the lowest bits one integer
    maximum finds it. Unlike a float argmax, that compiles to SIMD."""
    best = np.int64(first)
    for i in range(np.uint64(first), np.uint64(end)):
        bits = np.float64(room[i] * (residual[i] - intercept)).view(np.int64)
        best = max(best, (bits & ~INDEX_BITS) | np.int64(i))
    return int(best & INDEX_BITS)


@compiled
def find_violators(
    residual: FloatArray, room: FloatArray, intercept: float, size: int, candidates: IntArray
) -> int:
    """List the worst violator of each part of the sample, with the worst of all last.

    A search needs every residual, which costs `size` rows of K. The dearer that is, the more
    parts there are to share it. Returns their number.
    """
    n = residual.size
    parts = min(1 + size * n // ENTRIES_FOR_A_CANDIDATE, MOST_CANDIDATES)
    for part in range(parts):
        i = worst_violator(residual, room, intercept, part * n // parts, (part + 1) * n // parts)
        violation, place = room[i] * (residual[i] - intercept), part
        while place:
            rival = candidates[place - 1]
            if room[rival] * (residual[rival] - intercept) <= violation:
                break
            candidates[place] = rival
            place -= 1
        candidates[place] = i
    return parts
