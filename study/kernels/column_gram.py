"""The Gram operator that computes columns of K when they are needed, and keeps none."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
from scipy.linalg import solve_triangular

from ..numerics import FloatArray, IntArray
from .base import Blockwise
from .dense_gram import ConjugateGradients, DenseGram
from .gram import Factorisation, RowMap, cholesky_solver

TILE_ENTRIES, TILE_ROWS = 2**15, 128  # a tile stays in the cache
ROUGH_ENTRIES = 2**25  # 0.27 GB, of which conjugate gradients make four copies
NEGLIGIBLE = 1e-12


class ColumnGram(DenseGram):
    """K c costs a column for each coefficient that is not zero. To compute one takes about as
    long as to write it to fresh memory."""

    @cached_property
    def held(self) -> DenseGram:
        """For a solver that wants most columns often. `multiply` never reads it, so that no fit
        depends on what another has needed."""
        return DenseGram(self.kernel, self.x)

    @cached_property
    def matrix(self) -> FloatArray:
        return self.held.matrix

    def multiply(self, coef: FloatArray) -> FloatArray:
        return _by_tiles(self.blockwise, coef)

    def factor(self, noise: FloatArray) -> Factorisation:
        """For a loss that is flat at most points, whose noise is then huge."""
        exact = partial(self.held.cholesky, noise)
        return ConjugateGradients(self._product, noise, self._rough, exact, may_fall_short=True)

    def _product(self, coef: FloatArray) -> FloatArray:
        is_felt = np.abs(coef) > NEGLIGIBLE * np.abs(coef).max()
        return np.asarray(self.multiply((coef * is_felt)[None])[0])

    @cached_property
    def _rough(self) -> tuple[FloatArray, FloatArray]:
        """Nyström's factor, on evenly spaced points, and the diagonal that it leaves out."""
        rank = max(min(ROUGH_ENTRIES // self.n, self.n // 16), 1)
        points = np.arange(rank) * self.n // rank
        lower = cholesky_solver(self.block(points), 1e-6 * self.scale)[1]
        columns = self.block(np.arange(self.n), points).T
        rows = solve_triangular(lower, columns, lower=True, overwrite_b=True, check_finite=False)
        return rows, np.maximum(self.diagonal - np.einsum("ij,ij->j", rows, rows), 0)

    def write_columns(self, points: IntArray, out: FloatArray, rows: IntArray) -> None:
        for some, span, tile in _tiles(self.blockwise, points):
            out[rows[some], span] = tile

    def evaluator(self, points: FloatArray) -> RowMap:
        if len(points) * self.n <= 2**20:
            return super().evaluator(points)
        prepared = self.kernel.prepared(self.x, points)
        return lambda coef: _by_tiles(prepared, coef)


def _tiles(prepared: Blockwise, points: IntArray) -> Iterator[tuple[slice, slice, FloatArray]]:
    """The columns of `points`, as rows. With each tile come its places in `points` and in K."""
    left, right, _ = prepared
    for first in range(0, len(points), TILE_ROWS):
        some = slice(first, first + TILE_ROWS)
        centres = left[points[some]]
        step = TILE_ENTRIES // len(centres) // 8 * 8
        for start in range(0, len(right), step):
            span = slice(start, start + step)
            yield some, span, prepared.block(centres, right[span])


def _by_tiles(prepared: Blockwise, coef: FloatArray) -> FloatArray:
    used = np.flatnonzero(coef.any(axis=0))
    amounts, out = coef[:, used], np.zeros((len(coef), len(prepared.right)))
    for some, span, tile in _tiles(prepared, used):
        out[:, span] += amounts[:, some] @ tile
    return out
