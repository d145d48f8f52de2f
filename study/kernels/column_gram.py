"""The Gram operator that computes columns of K when they are needed, and keeps none."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..numerics import FloatArray, IntArray
from .base import Prepared
from .dense_gram import DenseGram
from .gram import RowMap

TILE_ENTRIES, TILE_ROWS = 2**15, 128  # a tile stays in the cache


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
        return _by_tiles(self._prepared, coef)

    def write_columns(self, points: IntArray, out: FloatArray, rows: IntArray) -> None:
        for some, span, tile in _tiles(self._prepared, points):
            out[rows[some], span] = tile

    def evaluator(self, points: FloatArray) -> RowMap:
        if len(points) * self.n <= 2**20:
            return super().evaluator(points)
        prepared = self.kernel.prepared(self.x, points)
        return lambda coef: _by_tiles(prepared, coef)


def _tiles(prepared: Prepared, points: IntArray) -> Iterator[tuple[slice, slice, FloatArray]]:
    """The columns of `points`, as rows. With each tile come its places in `points` and in K."""
    left, right, block = prepared
    for first in range(0, len(points), TILE_ROWS):
        some = slice(first, first + TILE_ROWS)
        centres = left[points[some]]
        step = TILE_ENTRIES // len(centres) // 8 * 8
        for start in range(0, len(right), step):
            span = slice(start, start + step)
            yield some, span, block(centres, right[span])


def _by_tiles(prepared: Prepared, coef: FloatArray) -> FloatArray:
    used = coef.any(axis=0).nonzero()[0]
    amounts, out = coef[:, used], np.zeros((len(coef), len(prepared.right)))
    for some, span, tile in _tiles(prepared, used):
        out[:, span] += amounts[:, some] @ tile
    return out
