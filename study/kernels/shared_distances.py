"""Radial expansions on one sample at many points, with the distances computed once."""

from collections.abc import Callable, Sequence

import numpy as np

from ..numerics import FloatArray, compiled
from .exponential import LEAST_EXPONENT
from .radial import Gaussian, Radial, scaled_squared_distances

BLOCK_ENTRIES = 2**15  # two such blocks stay in the cache
LARGEST_EXPANDED = 1024.0  # of (|s|² + |t|²)/2σ², so that a kernel value is off by under 1e-12
MOST_SQUARINGS = 10  # each doubles the relative error
LEAST_VALUE = float(np.exp(LEAST_EXPONENT))


@compiled
def square(values: FloatArray) -> None:
    for i in range(values.size):
        values[i] = max(values[i] * values[i], LEAST_VALUE)


def radial_expansions(
    kernels: Sequence[Radial], coefs: Sequence[FloatArray], x: FloatArray, points: FloatArray
) -> list[FloatArray]:
    """For each kernel, K c at `points` for each row c of its coefficients."""
    used = np.any([coef.any(axis=0) for coef in coefs], axis=0)
    used[0] = True  # so that no array is empty
    coefs = [np.ascontiguousarray(coef[:, used]) for coef in coefs]
    half_squares = _half_squares(kernels, x[used], points)
    widest_first = sorted(range(len(kernels)), key=lambda i: -kernels[i].sigma)
    squarings = _squarings([kernels[i] for i in widest_first])
    found = [np.empty((len(coef), len(points))) for coef in coefs]
    step = max(64, BLOCK_ENTRIES // int(used.sum()) // 8 * 8)
    for start in range(0, len(points), step):
        rows = slice(start, start + step)
        shared = half_squares(rows)
        block = np.empty_like(shared)
        entries = block.reshape(-1)
        for i, times in zip(widest_first, squarings, strict=True):
            if not times:
                np.multiply(shared, kernels[i].sigma ** -2, out=block)
                kernels[i].profile(entries)
            for _ in range(times):
                square(entries)
            np.matmul(coefs[i], block, out=found[i][:, rows])
    return found


def _half_squares(
    kernels: Sequence[Radial], x: FloatArray, points: FloatArray
) -> Callable[[slice], FloatArray]:
    """-r²/2 from each point of the sample to some of the points."""
    centre = x.mean(axis=0)
    left, right = x - centre, points - centre
    near, far = (np.vecdot(side, side) / 2 for side in (left, right))
    reach = (near.max() + far.max()) / min(kernel.sigma for kernel in kernels) ** 2
    if reach <= LARGEST_EXPANDED and all(isinstance(kernel, Gaussian) for kernel in kernels):
        left = np.column_stack([left, -near, np.ones(len(x))])
        right = np.column_stack([right, np.ones(len(points)), -far])
        return lambda rows: left @ right[rows].T

    def from_differences(rows: slice) -> FloatArray:
        out = np.empty((len(x), len(points[rows])))
        scaled_squared_distances(x, np.ascontiguousarray(points[rows].T), -0.5, out)
        return out

    return from_differences


def _squarings(kernels: Sequence[Radial]) -> list[int]:
    """How often to square the kernel before it, to get each; 0 where that cannot be done.

    Halving σ² squares a Gaussian kernel, and most grids of σ go by powers of two.
    """
    counts = [0] * len(kernels)
    since_fresh = 0
    for i in range(1, len(kernels)):
        times = 2 * np.log2(kernels[i - 1].sigma / kernels[i].sigma)
        whole = round(times)
        exact = isinstance(kernels[i], Gaussian) and abs(times - whole) < 1e-14
        counts[i] = whole if exact and whole <= min(4, MOST_SQUARINGS - since_fresh) else 0
        since_fresh = since_fresh + counts[i] if counts[i] else 0
    return counts
