"""What a study in rounds has decided: the replicates for each n and cell, and how it ended.

A count is committed before its fits are run, and is never lowered. So after a kill the store says
what the round in hand is, and no decision is taken on part of one.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..numerics import IntArray
from ..spec.model import Scenario
from .catalogue import LAYOUT_KEY, Catalogue
from .chunks import ResultArray
from .growth import Piece
from .pieces import Layout, flat_positions

Counts = Mapping[int, IntArray]  # by n, for each cell of a group's sweeps
COORDINATE = "replicates_wanted"
ENDING_KEY = "ending"
UNDECIDED = "null"


class Ending(NamedTuple):
    """Sentences."""

    achieved: list[str]
    shortfalls: list[str]

    @classmethod
    def of(cls, root_attributes: Mapping[Any, Any]) -> "Ending | None":
        """None until the last round, and empty for a study that has no rounds."""
        if ENDING_KEY not in root_attributes:
            return cls([], [])
        stored = json.loads(root_attributes[ENDING_KEY])
        return cls(**stored) if stored else None


def reopen(catalogue: Catalogue, scenario: Scenario, changed: bool) -> None:
    """An ending holds for the store as it was."""
    if scenario.has_rounds and (changed or ENDING_KEY not in catalogue.attributes):
        catalogue.attributes[ENDING_KEY] = UNDECIDED
    elif not scenario.has_rounds and (changed or Ending.of(catalogue.attributes) is None):
        catalogue.attributes.pop(ENDING_KEY, None)


def with_counts(
    catalogue: Catalogue, pieces: list[Piece], scenario: Scenario, asked: Counts
) -> list[Piece]:
    """All pieces that hold a cell get the same count, so that each replicate has the whole grid."""
    group, arrays = pieces[0].group, [piece.array for piece in pieces]
    stored = catalogue.arrays(group.path) if group.path in catalogue.entries else []
    if not (scenario.has_rounds or any(array.wanted for array in stored)):
        return pieces
    layout = Layout.of(catalogue, group.path)
    if LAYOUT_KEY in pieces[-1].attributes:
        layout = Layout(**json.loads(pieces[-1].attributes[LAYOUT_KEY]))
    shape, cells = _cells_of(arrays, layout)
    held = [array.wanted or _begun(array) for array in stored]
    least = dict.fromkeys(scenario.sizes(group), np.array(scenario.replicates))
    everywhere = np.arange(math.prod(shape))
    parts = [*zip(held, cells, strict=False), (least, everywhere), (asked, everywhere)]
    counts = _largest(parts, arrays[0].sizes, shape)
    replicates = max(arrays[0].replicates, *(int(each.max()) for each in counts.values()))

    def counted(array: ResultArray, own: IntArray) -> ResultArray:
        wanted = {n: counts[n][own].tolist() for n in array.sizes}
        return replace(array, replicates=replicates, wanted=wanted)

    return [p._replace(array=counted(p.array, own)) for p, own in zip(pieces, cells, strict=True)]


def _begun(array: ResultArray) -> Counts:
    """For a piece from a study without rounds: as far as each n and cell has come."""
    present = array.present()
    ends = np.minimum(array.block * np.arange(1, present.shape[1] + 1), array.replicates)
    return dict(zip(array.sizes, (present * ends[:, None]).max(axis=1), strict=True))


def _cells_of(
    arrays: Sequence[ResultArray], layout: Layout | None
) -> tuple[tuple[int, ...], list[IntArray]]:
    """The shape of the group's sweeps, and where each piece's cells lie in it."""
    if layout is None:
        return arrays[0].sweep_shape, [np.arange(arrays[0].chunk_counts[2])]
    sweeps = [*layout.grids][: max(len(array.sweep_shape) for array in arrays)]
    sizes = {name: len(layout.grids[name]) for name in sweeps}
    return (*sizes.values(),), [flat_positions(box, sizes) for box in layout.boxes]


def _largest(
    parts: Sequence[tuple[Mapping[int, Any], IntArray]],
    sizes: Sequence[int],
    shape: tuple[int, ...],
) -> Counts:
    counts = {n: np.zeros(math.prod(shape), dtype=int) for n in sizes}
    for by_size, cells in parts:
        for n in by_size.keys() & counts.keys():
            counts[n][cells] = np.maximum(counts[n][cells], by_size[n])
    return counts


def with_wanted(dataset: xr.Dataset, catalogue: Catalogue, group: str) -> xr.Dataset:
    """With the counts as a coordinate, and without what only filled up a last block."""
    arrays = catalogue.arrays(group)
    if not any(array.wanted for array in arrays):
        return dataset
    shape, cells = _cells_of(arrays, Layout.of(catalogue, group))
    parts = [(array.wanted, own) for array, own in zip(arrays, cells, strict=True)]
    counts = _largest(parts, dataset["n"].values.tolist(), shape)
    values = np.minimum([*counts.values()], arrays[0].replicates).reshape(-1, *shape)
    dimensions = "n", *dataset["status"].dims[2 : 2 + len(shape)]
    wanted = xr.Variable(dimensions, values, {"part": "study", "parameter": COORDINATE})
    if (values[values < arrays[0].replicates] % arrays[0].block).any():
        inside = dataset["replicate"].variable < wanted
        dataset = dataset.assign({k: v.variable.where(inside) for k, v in dataset.items()})
    dataset.attrs.pop("wanted", None)
    return dataset.assign_coords({COORDINATE: wanted})
