"""Distances and linear forms of X in very many dimensions, with no whole test points.

A few hundred whole points are drawn, and each test point borrows independent parts from them. So
each has exactly the law of X, and a mean over them is unbiased. They are not quite independent,
but what they share is a sum of many small terms, which varies little.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaincinv

from ..numerics import FloatArray
from .base import Design
from .covariance import Root
from .designs import OPEN_CUBE, marginal, normal_scores
from .quadrature import BATCH_ENTRIES, cube_points

MOST_POINTS = 2**14  # that borrow from the same whole points
POINTS_FOR_A_DIRECTION = 64
POOL = BLOCKS = 128


def batch_size(forms: int) -> int:
    return min(MOST_POINTS, 1 << (BATCH_ENTRIES // forms).bit_length() - 1)


def stand_in_sizes(count: int, forms: int) -> list[int]:
    """Powers of 2 that sum to `count`, which is one too."""
    size = min(count, batch_size(forms))
    return [size] * (count // size)


def normal_lengths(u: FloatArray, dimension: int) -> FloatArray:
    """Quantiles of the length of a standard normal vector."""
    return np.asarray(np.sqrt(2 * gammaincinv(dimension / 2, u.clip(*OPEN_CUBE))))


class NormalDistances:
    """From points x to LY, after each coordinate is divided by `scale`.

    Y is t on an orthonormal basis that starts with `directions` and spans all that x can see, plus
    a rest whose direction is uniform. Only that direction is borrowed, and where L is spherical it
    does not matter.
    """

    def __init__(self, root: Root, directions: FloatArray, x: FloatArray, scale: FloatArray):
        self.root, self.scale = root, scale
        pulled = root.pull(x / scale**2)
        further = np.linalg.qr(np.vstack([directions, pulled]).T)[0].T[len(directions) :]
        self.basis = np.vstack([directions, further])
        self.axes = root.colour(self.basis) / scale
        self.metric, self.towards = self.axes @ self.axes.T, pulled @ self.basis.T
        self.lengths = np.square(x / scale).sum(axis=1, keepdims=True)

    def squares(self, t: FloatArray, rest: FloatArray, rng: np.random.Generator) -> FloatArray:
        """With the axes (x, test point). `rest` holds the lengths of the rest of Y."""
        z = normal_scores(rng.random((len(t) // POINTS_FOR_A_DIRECTION + 1, len(self.scale))))
        z -= (z @ self.basis.T) @ self.basis
        pool = self.root.colour(z / np.linalg.norm(z, axis=1, keepdims=True)) / self.scale
        picks = (rng.random(len(t)) * len(pool)).astype(int)
        own = np.vecdot(t, t @ self.metric + 2 * rest[:, None] * (pool @ self.axes.T)[picks])
        own += rest**2 * np.vecdot(pool, pool)[picks]
        return np.asarray(self.lengths - 2 * self.towards @ t.T + own)


@dataclass(frozen=True, eq=False)
class Recombined:
    """Test points with independent coordinates. Those in `columns` are a point's own. The others
    are dealt into blocks, and it takes each block from a point of the pool, at random."""

    columns: list[int]
    own: FloatArray
    centre: FloatArray
    pool: FloatArray  # less the centre, with the axes (block, point, coordinate)
    picks: csr_array

    @classmethod
    def of(
        cls, design: Design, dimension: int, columns: list[int], n: int, rng: np.random.Generator
    ) -> Self:
        """The pool is a shifted lattice, so each coordinate has a value in each of equal strata."""
        own = marginal(design, columns).transform(cube_points(n, len(columns), rng))
        steps = 2 * (rng.random(dimension) * (POOL // 2)).astype(int) + 1
        u = np.outer(np.arange(POOL) / POOL, steps) + rng.random(dimension)
        pool = design.transform(u - np.floor(u))
        centre = design.transform(np.full((1, dimension), 0.5))[0]
        pool -= centre
        pool[:, columns] = 0.0
        chosen = (rng.random((n, BLOCKS)) * POOL).astype(np.int32) + POOL * np.arange(BLOCKS)
        parts = np.ones(chosen.size), chosen.ravel(), BLOCKS * np.arange(n + 1)
        picks = csr_array(parts, shape=(n, BLOCKS * POOL))
        return cls(columns, own, centre, _in_blocks(pool), picks)

    @property
    def _moved(self) -> FloatArray:
        return np.asarray(self.own - self.centre[self.columns])

    def forms(self, slopes: FloatArray) -> FloatArray:
        """β·(X - centre) for each row β, with the axes (form, test point)."""
        by_block = (self.pool @ _in_blocks(slopes).mT).reshape(-1, len(slopes))
        return np.asarray((self.picks @ by_block + self._moved @ slopes[:, self.columns].T).T)

    def squares(self, x: FloatArray, scale: FloatArray) -> FloatArray:
        """From each row of x, after each coordinate is divided by `scale`."""
        x, weights = x - self.centre, scale**-2.0
        by_block = (self.pool**2 @ _in_blocks(weights[None]).mT).ravel()
        own = self.picks @ by_block + self._moved**2 @ weights[self.columns]
        return np.asarray((x**2 @ weights)[:, None] - 2 * self.forms(x * weights) + own)


def _in_blocks(rows: FloatArray) -> FloatArray:
    """Neighbours go to different blocks, since a fit that reads few coordinates reads those."""
    padded = np.pad(rows, [(0, 0), (0, -rows.shape[1] % BLOCKS)])
    return np.ascontiguousarray(padded.reshape(len(rows), -1, BLOCKS).transpose(2, 0, 1))
