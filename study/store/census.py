"""How far a group has come, from the names of its files."""

import math
from collections.abc import Iterator

import numpy as np

from ..fit_status import Status
from .chunks import FAILURE, Address, ResultArray


def census(array: ResultArray) -> Iterator[dict[str, int]]:
    """For each n: the fits asked for, done and failed. Only chunks with a failure are read."""
    present = array.present()
    grid = math.prod(array.grid_shape)
    in_block = np.minimum(array.block, array.replicates - array.block * np.arange(present.shape[1]))
    failed = np.zeros(len(array.sizes), dtype=int)
    for size, block, cell in np.argwhere(array.present(FAILURE)).tolist():
        if (values := array.read(Address(size, block, cell))) is not None:
            status = values[: in_block[block], ..., array.fields.index("status")]
            failed[size] += np.count_nonzero(status == Status.FAILED)
    for size in np.argsort(array.sizes).tolist():
        yield {
            "n": array.sizes[size],
            "fits": array.replicates * present.shape[2] * grid,
            "done": int(present[size].sum(axis=1) @ in_block) * grid,
            "failed": int(failed[size]),
        }
