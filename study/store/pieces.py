"""How the pieces of a grown group make up its grids. A group that never grew is its one piece."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from ..numerics import IntArray
from ..spec.parts import Axes
from ..spec.regrid import as_text
from .catalogue import LAYOUT_KEY, Catalogue

Box = dict[str, list[int]]  # the positions that a piece holds of each grid


class Layout(NamedTuple):
    """`boxes` has one for each piece. Pieces that only add fields repeat an earlier box."""

    grids: Axes
    boxes: list[Box]

    @classmethod
    def of(cls, catalogue: Catalogue, group: str) -> "Layout | None":
        """None if the group never grew."""
        pieces = catalogue.pieces(group)
        if len(pieces) == 1:
            return None
        stored = json.loads(catalogue.group_attributes(pieces[-1])[LAYOUT_KEY])
        grids = {name: tuple(values) for name, values in stored["grids"].items()}
        return cls(grids, stored["boxes"][: len(pieces)])

    def values_in(self, box: Box) -> Axes:
        return {name: tuple(self.grids[name][i] for i in where) for name, where in box.items()}

    def box_of(self, values: Axes) -> Box:
        box = {}
        for name, grid in self.grids.items():
            position = {as_text(value): i for i, value in enumerate(grid)}
            box[name] = [position[as_text(value)] for value in values[name]]
        return box


def boxes_of(catalogue: Catalogue, group: str) -> list[Box]:
    if layout := Layout.of(catalogue, group):
        return layout.boxes
    array = catalogue.array(group)
    sizes = (*array.sweep_shape, *array.grid_shape)
    return [{d: [*range(size)] for d, size in zip(catalogue.grids(group), sizes, strict=True)}]


def without(box: Box, taken: Box) -> Iterator[Box]:
    """The rest of a box. The last grid is cut last, so new settings get the whole path of λ."""
    shared = {name: [i for i in box[name] if i in {*taken[name]}] for name in box}
    if not all(shared.values()):
        yield box
        return
    for name in box:
        if rest := sorted({*box[name]} - {*shared[name]}):
            yield box | {name: rest}
        box = box | {name: shared[name]}


def flat_positions(box: Box, sizes: Mapping[str, int]) -> IntArray:
    """Where the piece's cells of these grids lie, in the order of a C array of the whole."""
    flat = np.zeros((), dtype=int)
    for name, size in sizes.items():
        flat = flat[..., None] * size + box[name]
    return flat.ravel()


def assembled(
    parts: Sequence[tuple[xr.Variable, Box]],
    sizes: Mapping[str, int],
    leading: Sequence[str] = (),
    fill: float = np.nan,
) -> xr.Variable:
    """One variable from those of pieces, of which the first counts where they overlap.

    It has the `leading` grids, and any other dimension that a piece gives it. A piece lacks a
    grid that was a scalar when it was made. What is no grid is as long as in any piece.
    """
    widest = max((variable for variable, _ in parts), key=lambda variable: variable.ndim)
    dims = [*dict.fromkeys([*leading, *map(str, widest.dims)])]
    shape = [sizes.get(d) or max(variable.sizes[d] for variable, _ in parts) for d in dims]
    values = np.full(shape, fill if widest.dtype.kind == "f" else 0, widest.dtype)
    for variable, box in reversed(parts):
        where = {d: box[d] if d in sizes else range(variable.sizes[d]) for d in dims}
        own = variable.to_base_variable().set_dims({d: len(each) for d, each in where.items()})
        values[np.ix_(*where.values())] = own.values
    return xr.Variable(dims, values, widest.attrs)
