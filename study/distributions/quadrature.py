"""Integrals of the truth alone over the unit cube, such as the Bayes risk."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..numerics import FloatArray
from .base import WIDE

SCRAMBLES = 16
FEW_DIMENSIONS = 32
BATCH_ENTRIES = 2**22  # of the points that are held at once, where all would be too many


class Integral(NamedTuple):
    value: FloatArray
    standard_error: FloatArray


def sobol_points(count: int, inputs: int, rng: np.random.Generator) -> FloatArray:
    """Scrambled, so that each point is uniform and a mean over them is unbiased."""
    from scipy.stats import qmc  # half a second, which one-dimensional studies need not spend

    return np.asarray(qmc.Sobol(inputs, rng=rng).random_base2(count.bit_length() - 1) + 2.0**-31)


def cube_points(count: int, inputs: int, rng: np.random.Generator) -> FloatArray:
    """`count` is a power of 2. In very many dimensions Sobol points would gain nothing."""
    return rng.random((count, inputs)) if inputs > WIDE + 1 else sobol_points(count, inputs, rng)


def batch_sizes(count: int, dimension: int) -> list[int]:
    """Powers of 2 that sum to `count`, which is one too."""
    size = min(count, 1 << (BATCH_ENTRIES // dimension).bit_length() - 1)
    return [size] * (count // size)


def probe_count(dimension: int) -> int:
    return 2**14 if dimension <= FEW_DIMENSIONS else min(2**10, max(2**20 // dimension, 64))


def lattice_probes(inputs: int) -> FloatArray:
    """Two opposite corners, the centre, then a Kronecker sequence: irrational, so that it meets
    no isolated zero of p."""
    count = probe_count(inputs)
    root = 2.0
    for _ in range(64):
        root = (1 + root) ** (1 / (inputs + 1))
    sequence = (0.5 + np.outer(np.arange(count), root ** -np.arange(1.0, inputs + 1))) % 1
    return np.vstack([np.zeros(inputs), np.ones(inputs), sequence])


def expectation(integrand: Callable[[FloatArray], FloatArray], inputs: int) -> Integral:
    """`integrand` maps points to a row each. It may have kinks and jumps."""
    if inputs == 1:
        value = _bisecting_simpson(integrand)
        return Integral(value, np.zeros_like(value))
    return repeated_mean(lambda count, rng: integrand(cube_points(count, inputs, rng)), inputs)


def repeated_mean(
    rows_of: Callable[[int, np.random.Generator], FloatArray], dimension: int, seed: int = 0
) -> Integral:
    """The mean of many random rows, with its standard error from independent repeats."""
    rng = np.random.default_rng(seed)
    count = 2**16 if dimension <= FEW_DIMENSIONS else 2**12
    sizes = batch_sizes(count, dimension) if dimension > WIDE + 1 else [count]
    means = [rows_of(size, rng).mean(axis=0) for size in sizes * SCRAMBLES]
    return Integral(np.mean(means, axis=0), np.std(means, axis=0, ddof=1) / np.sqrt(len(means)))


def _bisecting_simpson(integrand: Callable[[FloatArray], FloatArray]) -> FloatArray:
    """From 4,096 panels, so that no narrow feature is passed over, to about 1e-12."""
    width, left, total = 2.0**-12, np.arange(2**12) / 2**12, np.zeros(1)
    while len(left):
        u = left[:, None] + width * np.linspace(0, 1, 5)
        values = integrand(u.reshape(-1, 1)).reshape(len(left), 5, -1).transpose(0, 2, 1)
        coarse, fine = values @ [2, 0, 8, 0, 2], values @ [1, 4, 2, 4, 1]
        rough = (np.abs(fine - coarse).max(axis=1) * width > 1e-14) & (len(left) < 2**18)
        total = total + fine[~rough].sum(axis=0) * width / 12
        width /= 2
        left = np.concatenate([left[rough], left[rough] + width])
    return total
