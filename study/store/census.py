"""How far a group has come, from the names of its files."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..fit_status import Status
from ..numerics import IntArray
from .chunks import FAILURE, Address, ResultArray


def census(pieces: Sequence[ResultArray]) -> Iterator[dict[str, int]]:
    """For each n: the fits asked for, done and failed. Only chunks with a failure are read."""
    counts = [
        _count([array, *(other for other in pieces if other.repeats == array.group)])
        for array in pieces
        if not array.repeats
    ]
    for n in sorted(pieces[0].sizes):
        fits, done, failed = np.sum([each[n] for each in counts if n in each], axis=0).tolist()
        yield {"n": n, "fits": fits, "done": done, "failed": failed}


def _count(same_fits: Sequence[ResultArray]) -> dict[int, IntArray]:
    """A fit is done when it has all its fields, and has failed if any of them did."""
    array = same_fits[0]
    done, troubled = array.present(), array.present(FAILURE)
    for other in same_fits[1:]:
        # After a crash and a rebuilt root, a later piece may lack the last sizes or blocks.
        short = [(0, gap) for gap in np.subtract(done.shape, other.chunk_counts)]
        done &= np.pad(other.present(), short)
        troubled |= np.pad(other.present(FAILURE), short)
    grid = math.prod(array.grid_shape)
    counts = np.zeros((len(array.sizes), 3), dtype=int)
    for size in range(len(array.sizes)):
        wanted = array.wanted_in_chunks(size)
        counts[size, :2] = wanted.sum() * grid, wanted[done[size]].sum() * grid
        for block, cell in np.argwhere(troubled[size] & done[size]).tolist():
            failed = [
                values[: wanted[block, cell], ..., each.fields.index("status")] == Status.FAILED
                for each in same_fits
                if (values := each.read(Address(size, block, cell))) is not None
            ]
            counts[size, 2] += np.count_nonzero(np.any(failed, axis=0))
    return dict(zip(array.sizes, counts, strict=True))
