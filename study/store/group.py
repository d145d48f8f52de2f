"""A group as a store holds it: its grids, its fields, and the pieces that hold them.

No chunk is ever rewritten, so what a group gains goes into a new piece. A piece holds every
combination of some values of each grid. The pieces that hold different values cover the grids
once, and a piece that adds fields has the values of the piece whose fits it repeats.
"""

import json
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import call
from typing import Any

import numpy as np

from ..errors import DamagedStoreError
from ..fit_status import Status
from ..numerics import BoolArray, FloatArray, IntArray
from ..spec.growth import as_text
from ..spec.parts import Axes
from .chunks import Address, ResultArray, addresses
from .repeats import warn_of_other_fits

LAYOUT_KEY = "layout"  # the attribute that only a group's later pieces have
# The attributes that say how a group is read and widened, and that each run may change.
RULES = ("select", "rules", "expected", "formulas", "widen")

Positions = dict[str, list[int]]  # in each grid of a group
Counts = Mapping[int, IntArray]  # replicates, by n and for each cell of a group's sweeps


def piece_path(group: str, number: int) -> str:
    """Pieces count from 1."""
    return group if number == 1 else f"{group}+{number}"


@dataclass(frozen=True)
class Piece:
    """`dimensions` are the grids of its array. The group's other grids were scalars when the piece
    was made, and it has one position in each."""

    array: ResultArray
    dimensions: tuple[str, ...]
    positions: Positions
    attributes: dict[str, Any]

    @classmethod
    def alone(
        cls, array: ResultArray, dimensions: Iterable[str], attributes: dict[str, Any]
    ) -> "Piece":
        """As the whole of its group."""
        lengths = zip(dimensions, (*array.sweep_shape, *array.grid_shape), strict=True)
        positions = {name: [*range(length)] for name, length in lengths}
        return cls(array, (*positions,), positions, attributes)

    def flat_positions(self, lengths: Mapping[str, int]) -> IntArray:
        """Where its values of these grids lie in a C array of all the group's."""
        flat = np.zeros((), dtype=int)
        for name, length in lengths.items():
            flat = flat[..., None] * length + self.positions[name]
        return flat.ravel()


@dataclass(frozen=True)
class StoredGroup:
    """`grids` has the values that the positions refer to. A store records them once the group has
    grown, and until then it is empty."""

    path: str
    grids: Axes
    pieces: tuple[Piece, ...]

    @classmethod
    def of(cls, path: str, pieces: Sequence[Piece]) -> "StoredGroup":
        """From pieces that each stand alone. The last one says where all lie."""
        if len(pieces) == 1:
            return cls(path, {}, (*pieces,))
        layout = json.loads(pieces[-1].attributes[LAYOUT_KEY])
        grids = {name: tuple(values) for name, values in layout["grids"].items()}
        placed = zip(pieces, layout["boxes"][: len(pieces)], strict=True)
        return cls(path, grids, tuple(replace(piece, positions=at) for piece, at in placed))

    def layout(self) -> dict[str, str]:
        """The attribute from which `of` reads it again."""
        boxes = [piece.positions for piece in self.pieces]
        return {LAYOUT_KEY: json.dumps({"grids": self.grids, "boxes": boxes})}

    @cached_property
    def spec(self) -> dict[str, Any]:
        """The canonical form of the whole, which its last piece has."""
        return dict(json.loads(self.pieces[-1].attributes["spec"]))

    @property
    def attributes(self) -> dict[str, Any]:
        """Those of its first piece, which has the longest history."""
        return self.pieces[0].attributes

    @property
    def rules(self) -> dict[str, Any]:
        given = {key: json.loads(self.attributes.get(key, "null")) for key in RULES}
        return {key: rule for key, rule in given.items() if rule}

    @property
    def arrays(self) -> list[ResultArray]:
        return [piece.array for piece in self.pieces]

    @property
    def names_code(self) -> bool:
        """Whether it has an estimator or a user's code, and so needs its scenario."""
        parts = [self.spec["distribution"], *self.spec["method"].values()]
        for part in parts:  # which grows, since these are distributions too
            inner = {"outliers", "test"} & {*part} if isinstance(part, dict) else ()
            parts += [part[key] for key in inner]
        own_metric = any(":" in name for name in self.spec["method"].get("metrics", ()))
        return own_metric or any(isinstance(part, dict) and "code" in part for part in parts)

    @cached_property
    def fields(self) -> list[str]:
        """Those with one number for each fit, in the order of a group that never grew."""
        found = [*dict.fromkeys(name for array in self.arrays for name in array.fields)]
        if len(self.pieces) > 1:
            found.sort(key=[*json.loads(self.pieces[-1].attributes["measures"])].index)
        return found

    @cached_property
    def vectors(self) -> dict[str, tuple[int, ...]]:
        """The other fields, each with its longest shape."""
        found: dict[str, tuple[int, ...]] = {}
        for array in self.arrays:
            for name, shape in array.vectors.items():
                found[name] = tuple(map(max, shape, found.get(name, shape)))
        return found

    @cached_property
    def lengths(self) -> dict[str, int]:
        """Of each grid: the distribution's sweeps, and then the method's grids."""
        return {name: len(grid) for name, grid in (self.grids or self.pieces[0].positions).items()}

    @cached_property
    def sweeps(self) -> dict[str, int]:
        count = max(len(array.sweep_shape) for array in self.arrays)
        return dict([*self.lengths.items()][:count])

    @cached_property
    def method_grids(self) -> dict[str, int]:
        return {name: length for name, length in self.lengths.items() if name not in self.sweeps}

    def values_at(self, positions: Positions) -> Axes:
        return {name: tuple(grid[i] for i in positions[name]) for name, grid in self.grids.items()}

    def positions_of(self, values: Axes) -> Positions:
        positions = {}
        for name, grid in self.grids.items():
            position = {as_text(value): i for i, value in enumerate(grid)}
            positions[name] = [position[as_text(value)] for value in values[name]]
        return positions

    def on_grids(self, grids: Axes, held: Axes) -> "StoredGroup":
        """The same pieces among wider grids, of which the group has the values `held`."""
        wider = replace(self, grids=grids)
        pieces = (
            replace(piece, positions=wider.positions_of(held | self.values_at(piece.positions)))
            for piece in self.pieces
        )
        return replace(wider, pieces=tuple(pieces))

    def with_piece(self, piece: Piece) -> "StoredGroup":
        return replace(self, pieces=(*self.pieces, piece))

    def with_arrays(self, arrays: Iterable[ResultArray]) -> "StoredGroup":
        pairs = zip(self.pieces, arrays, strict=True)
        return replace(self, pieces=tuple(replace(piece, array=array) for piece, array in pairs))

    def uncovered(self, held: Axes) -> Iterator[Positions]:
        """What no piece holds: the cells beyond the values `held`, and any holes among those.
        Only a root that was rebuilt after a crashed extension leaves holes."""
        holes = [self.positions_of(held)]
        yield from _without(self.positions_of(self.grids), holes[0])
        for piece in self.pieces:
            holes = [rest for hole in holes for rest in _without(hole, piece.positions)]
        yield from holes

    def same_fits(self) -> Iterator[list[Piece]]:
        """Each piece that began some fits, with those that added fields to them."""
        for first in (piece for piece in self.pieces if not piece.array.repeats):
            yield [first, *(p for p in self.pieces if p.array.repeats == first.array.path)]

    @cached_property
    def cells(self) -> list[IntArray]:
        """For each piece, where its cells lie among the group's."""
        return [piece.flat_positions(self.sweeps) for piece in self.pieces]

    def counts(self, by_piece: Iterable[Mapping[int, Any]]) -> dict[int, IntArray]:
        """The most replicates that any piece has for each n and cell."""
        cells = math.prod(self.sweeps.values())
        counts = {n: np.zeros(cells, dtype=int) for n in self.arrays[0].sizes}
        for own, by_size in zip(self.cells, by_piece, strict=False):
            for n in by_size.keys() & counts.keys():
                counts[n][own] = np.maximum(counts[n][own], by_size[n])
        return counts

    def pending(self) -> tuple[list[str], BoolArray]:
        """The added fields that some fits still lack, and where, with the axes (size, block, cell).
        The status cannot tell, since such fits have run."""
        first, names = self.arrays[0], []
        blocks = np.zeros((*first.chunk_counts[:2], math.prod(self.sweeps.values())), dtype=bool)
        for pieces in self.same_fits():
            original, cells = pieces[0].array, pieces[0].flat_positions(self.sweeps)
            for added in (piece.array for piece in pieces[1:]):
                wanted = np.array([*map(original.wanted_in_chunks, range(len(original.sizes)))])
                absent = ((wanted > 0) & ~_present(added, original))[*map(slice, blocks.shape[:2])]
                blocks[: absent.shape[0], : absent.shape[1], cells] |= absent
                if absent.any():
                    names += [name for name in added.names if name not in original.names]
        return [*dict.fromkeys(names)], blocks

    def shape_of(self, name: str) -> tuple[int, ...]:
        """Of one fit's values of "result" or of a vector."""
        return self.vectors.get(name, (len(self.fields),))

    def read(self, name: str, size: int, replicates: range, cells: range) -> FloatArray:
        """The axes are (cell, replicate, fit) and those of `shape_of`. What has not run is NaN.

        `size` is the position of an n, and the replicates start at a block.
        """
        shape = len(cells), len(replicates), math.prod(self.method_grids.values())
        values = np.full((*shape, *self.shape_of(name)), np.nan)
        for piece, places in zip(self.pieces, self.cells, strict=True):
            array, fits = piece.array, piece.flat_positions(self.method_grids)
            if size >= len(array.sizes) or name not in ("result", *array.vectors):
                continue
            fills, wanted = [], array.wanted_in_chunks(size)
            for cell in np.flatnonzero((places >= cells.start) & (places < cells.stop)).tolist():
                end = min(replicates.stop, wanted[:, cell].sum())
                for low in range(replicates.start, end, array.block):
                    rows = values[places[cell] - cells.start, low - replicates.start :]
                    address = Address(size, low // array.block, cell)
                    fills.append(
                        partial(self._fill, rows[: array.block], fits, array, address, name)
                    )
            [*array.storage.map(call, fills)]
            array.require_current(size)
        return values

    def _fill(
        self, rows: FloatArray, fits: IntArray, array: ResultArray, address: Address, name: str
    ) -> None:
        if (chunk := array.read(address, name)) is None:
            return
        original = next((each for each in self.arrays if each.path == array.repeats), None)
        if name == "result":
            array.warn_of_lost_messages(address, chunk)
            if original:
                warn_of_other_fits(array, original, address, chunk)
        own = chunk.reshape(array.block, len(fits), *array.vectors.get(name, [-1]))[: len(rows)]
        if len(self.pieces) == 1:
            rows[...] = own
        elif name != "result":
            filled: Any = slice(None), fits, *map(slice, own.shape[2:])
            rows[filled] = own
        else:
            for column, field in enumerate(array.fields):
                place = np.s_[:, fits, self.fields.index(field)]
                if not original or field not in original.fields:  # stored fields stand
                    rows[place] = own[..., column]
                elif field == "status":
                    rows[place] = joint_status(rows[place], own[..., column])

    def census(self) -> dict[int, IntArray]:
        """For each n, in order: the fits asked for, done and failed."""
        counts = {n: np.zeros(3, dtype=int) for n in sorted(self.arrays[0].sizes)}
        for pieces in self.same_fits():
            for n, own in _census([piece.array for piece in pieces]):
                if n in counts:
                    counts[n] += own
        return counts

    def failures(self) -> Iterator[dict[str, Any]]:
        """Each with its whole cell, of which a piece did not record what was then a scalar."""
        for piece in self.pieces:
            held = self.values_at(piece.positions)
            scalars = {name: values[0] for name, values in held.items() if name in self.sweeps}
            yield from (each | {"cell": scalars | each["cell"]} for each in piece.array.failures())


def _without(positions: Positions, taken: Positions) -> Iterator[Positions]:
    """The rest, as pieces. The last grid is cut last, so new settings get the whole path of λ."""
    shared = {name: [i for i in own if i in {*taken[name]}] for name, own in positions.items()}
    if not all(shared.values()):
        yield positions
        return
    for name in positions:
        if rest := sorted({*positions[name]} - {*shared[name]}):
            yield positions | {name: rest}
        positions = positions | {name: shared[name]}


def joint_status(first: FloatArray, later: FloatArray) -> FloatArray:
    """A field that was added later can fail, and its own fits, as on folds, can be inexact."""
    inexact = (later == Status.INEXACT) & (first == Status.CERTIFIED)
    failed = (later == Status.FAILED) & ~np.isnan(first)
    return np.where(inexact | failed, later, first)


def _present(added: ResultArray, original: ResultArray) -> BoolArray:
    """After a crash and a rebuilt root, a later piece may lack the last sizes or blocks."""
    short = [(0, gap) for gap in np.subtract(original.chunk_counts, added.chunk_counts)]
    return np.pad(added.present(), short)


def _census(same_fits: Sequence[ResultArray]) -> Iterator[tuple[int, IntArray]]:
    """A fit is done when it has all its fields, and has failed if any of them did. Every chunk is
    read, since nothing else shows that the messages of its failures are lost."""
    first, done = same_fits[0], same_fits[0].present()
    for other in same_fits[1:]:
        done &= _present(other, first)
    wanted = np.array([first.wanted_in_chunks(size) for size in range(len(first.sizes))])
    failed = np.zeros(len(first.sizes), dtype=int)

    def failures_in(address: Address) -> int:
        flags = np.zeros(first.chunk_shape[:-1], dtype=bool)
        try:
            for array in same_fits:
                if (chunk := array.read(address)) is not None:
                    array.warn_of_lost_messages(address, chunk)
                    flags |= array.failed(chunk)
        except DamagedStoreError as error:
            warnings.warn(f"{error}. Its fits are not counted as done", stacklevel=1)
            done[address] = False
            return 0
        return int(np.count_nonzero(flags[: wanted[address]]))

    chunks = [*addresses(done)]
    for address, count in zip(chunks, first.storage.map(failures_in, chunks), strict=True):
        failed[address.size] += count
    grid = math.prod(first.grid_shape)
    fits = [grid * each.sum(axis=(1, 2)) for each in (wanted, wanted * done)]
    return zip(first.sizes, np.transpose([*fits, failed]), strict=True)
