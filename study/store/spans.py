"""The chunks of a group's pieces, as lazy arrays over its whole grids."""

import math
import uuid
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from ..fit_status import Status
from ..numerics import FloatArray, IntArray
from .chunks import ADVICE, Address, ResultArray
from .pieces import Box, flat_positions
from .repeats import warn_of_other_fits

# One Dask task reads many Zarr chunks, since a task for each would cost more than the reading.
TASK_BYTES = 2**24
TASK_FILES = 2000


class Placed(NamedTuple):
    """A piece, with the flat positions in the whole of its cells and of one sample's fits."""

    array: ResultArray
    cells: IntArray
    fits: IntArray


class Whole(NamedTuple):
    pieces: list[Placed]
    sweep_shape: tuple[int, ...]
    grid_shape: tuple[int, ...]
    fields: Sequence[str]

    @classmethod
    def of(
        cls,
        arrays: Sequence[ResultArray],
        boxes: Sequence[Box],
        sizes: Mapping[str, int],
        fields: Sequence[str],
    ) -> "Whole":
        split = max(len(array.sweep_shape) for array in arrays)
        sweeps, grids = dict([*sizes.items()][:split]), dict([*sizes.items()][split:])
        pieces = [
            Placed(array, flat_positions(box, sweeps), flat_positions(box, grids))
            for array, box in zip(arrays, boxes, strict=True)
        ]
        return cls(pieces, (*sweeps.values(),), (*grids.values(),), fields)

    def _shape_of(self, source: str) -> tuple[int, ...]:
        """Of one sample's values of "result" or of a vector."""
        shapes = [p.array.vectors[source] for p in self.pieces if source in p.array.vectors]
        return (
            *self.grid_shape,
            *(np.max(shapes, axis=0).tolist() if shapes else [len(self.fields)]),
        )

    def lazy_values(self, source: str) -> Any:
        first, shape = self.pieces[0].array, self._shape_of(source)
        # All variables get the same pieces, as xarray expects of one Dataset.
        sources = {"result", *(name for piece in self.pieces for name in piece.array.vectors)}
        largest = first.block * max(math.prod(self._shape_of(name)) for name in sources)
        blocks = min(TASK_FILES // len(self.pieces), TASK_BYTES // (8 * largest))
        cells = math.prod(self.sweep_shape)
        split_cells = cells > blocks
        span = first.block * max(1, blocks // (1 if split_cells else cells))
        chunks = da.core.normalize_chunks(
            (1, span, *[1 if split_cells else -1] * len(self.sweep_shape), *shape),
            (len(first.sizes), first.replicates, *self.sweep_shape, *shape),
        )
        # A new name each time, since a store that is filling gives other values on each opening.
        name = f"results-{uuid.uuid4().hex}"
        meta = np.empty((0,) * len(chunks))
        return da.map_blocks(partial(_read_span, self, source), name=name, chunks=chunks, meta=meta)


def _read_span(whole: Whole, source: str, block_info: Any = None) -> FloatArray:
    """A span has one n, and either one cell or all."""
    where, first = block_info[None], whole.pieces[0].array
    (position, _), (start, stop), *rest = where["array-location"]
    size = first.sizes.index(sorted(first.sizes)[position])
    sweeps, shape = len(whole.sweep_shape), where["chunk-shape"]
    corner = [low for low, _ in rest[:sweeps]]
    offset = int(np.ravel_multi_index(corner, whole.sweep_shape)) if corner else 0
    cells, fits = math.prod(shape[2 : 2 + sweeps]), math.prod(whole.grid_shape)
    values = np.full(
        (cells, stop - start, fits, *shape[2 + sweeps + len(whole.grid_shape) :]), np.nan
    )
    arrays = {piece.array.group: piece.array for piece in whole.pieces}
    for array, places, own_fits in whole.pieces:
        if size >= len(array.sizes) or source not in ("result", *array.vectors):
            continue
        for cell in np.flatnonzero((places >= offset) & (places < offset + cells)).tolist():
            for low in range(start, stop, array.block):
                address = Address(size, low // array.block, cell)
                if (chunk := array.read(address, source)) is None:
                    continue
                rows = values[places[cell] - offset, low - start :][: array.block]
                flat = chunk.reshape(array.block, len(own_fits), *array.vectors.get(source, [-1]))
                if source == "result":
                    _inspect(array, address, chunk, arrays.get(array.repeats))
                if len(arrays) == 1:
                    rows[...] = flat[: len(rows)]
                elif source == "result":
                    _place_fields(rows, flat[: len(rows)], own_fits, array, arrays, whole.fields)
                else:
                    filled: Any = slice(None), own_fits, *map(slice, flat.shape[2:])
                    rows[filled] = flat[: len(rows)]
        array.require_current(size)
    return values.swapaxes(0, 1).reshape(shape)


def _inspect(
    array: ResultArray, address: Address, chunk: FloatArray, original: ResultArray | None
) -> None:
    if array.has_failed_fits(chunk) and array.lacks_failures(address, chunk):
        warnings.warn(f"{array.failure_path(address)} is lost or damaged. {ADVICE}", stacklevel=1)
    if original:
        warn_of_other_fits(array, original, address, chunk)


def _place_fields(
    rows: FloatArray,
    chunk: FloatArray,
    fits: IntArray,
    array: ResultArray,
    arrays: Mapping[str, ResultArray],
    fields: Sequence[str],
) -> None:
    """Stored fields stand. But a new field can fail, and its own fits, as on folds, be inexact."""
    stored = arrays[array.repeats].fields if array.repeats else ()
    for column, name in enumerate(array.fields):
        place, values = np.s_[:, fits, fields.index(name)], chunk[..., column]
        if name not in stored:
            rows[place] = values
        elif name == "status":
            inexact = (values == Status.INEXACT) & (rows[place] == Status.CERTIFIED)
            failed = (values == Status.FAILED) & ~np.isnan(rows[place])
            rows[place] = np.where(inexact | failed, values, rows[place])
