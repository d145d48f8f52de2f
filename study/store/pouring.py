"""Fills the chunks of one group from the same group in other stores, and computes nothing.

The sources may differ from the target in their pieces, the order of their sizes, and their block,
of which the target's must be a divisor. A chunk is whole or absent, so one that the sources can
fill only in part stays absent.
"""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ..errors import InputError
from ..fit_status import Status
from ..numerics import BoolArray, FloatArray, IntArray
from .chunks import Address, Files, ResultArray, addresses
from .group import Piece, StoredGroup, joint_status
from .growth import UNFIT_TO_COMPARE
from .repeats import ABSOLUTE, RELATIVE

NO_MESSAGE = "its message was not kept"


def poured(target: StoredGroup, sources: Sequence[StoredGroup]) -> Iterator[tuple[str, bytes]]:
    """The sources' positions must refer to the target's grids. Where two hold a fit, they must
    agree, and the first counts unless it failed."""
    left_out, storages = 0, [source.arrays[0].storage for source in sources]
    reader = max(storages, key=lambda storage: isinstance(storage.locate(), str))  # any server
    for piece in target.pieces:
        taps = [_taps(target, piece, source) for source in sources]
        offered = np.zeros(piece.array.chunk_counts, dtype=bool)
        for tap in (tap for each in taps for tap in each):
            offered |= tap.offered
        for files, lacking in reader.map(partial(_chunk, piece, taps), addresses(offered)):
            left_out += lacking
            yield from files.items()
    for array in (array for source in sources for array in source.arrays):
        array.require_current(0)
    if left_out:
        warnings.warn(
            f"{target.path}: {left_out:,} fits are left out, since no store has the rest of their "
            "grid for the same samples. `svmstudy run` computes them again",
            stacklevel=2,
        )


@dataclass(frozen=True)
class Tap:
    """What a piece of a source has for a piece of the target: its fits `own` are the target's fits
    `there`, and it has something for the target's chunks that are `offered`."""

    array: ResultArray
    own: IntArray
    there: IntArray
    cells: Mapping[int, int]  # its own, by the target's
    offered: BoolArray
    scalars: dict[str, Any]  # what are grids in the target and not here

    def address(self, target: ResultArray, address: Address) -> Address:
        size = self.array.sizes.index(target.sizes[address.size])
        block = address.block * target.block // self.array.block
        return Address(size, block, self.cells[address.cell])


def _shared(piece: Piece, other: Piece, grids: Mapping[str, int]) -> tuple[IntArray, IntArray]:
    """Where the points that both hold lie in each."""
    ours, theirs = piece.flat_positions(grids), other.flat_positions(grids)
    _, here, there = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
    return here, there


def _taps(whole: StoredGroup, target: Piece, source: StoredGroup) -> list[Tap]:
    """A piece with the target's very fields comes first, and is then copied as it is."""
    taps = []
    for piece in sorted(source.pieces, key=lambda piece: piece.array.names != target.array.names):
        own, there = _shared(piece, target, whole.method_grids)
        own_cells, cells = _shared(piece, target, whole.sweeps)
        if not (len(own) and len(cells)):
            continue
        offered = np.zeros(target.array.chunk_counts, dtype=bool)
        present = piece.array.present().repeat(piece.array.block // target.array.block, axis=1)
        for n, flags in zip(piece.array.sizes, present[:, : offered.shape[1]], strict=True):
            offered[target.array.sizes.index(n)][: len(flags), cells] = flags[:, own_cells]
        values = whole.values_at(piece.positions)
        scalars = {k: values[k][0] for k in target.dimensions if k not in piece.dimensions}
        by_cell = dict(zip(cells.tolist(), own_cells.tolist(), strict=True))
        swept = {name: value for name, value in scalars.items() if name in whole.sweeps}
        taps.append(Tap(piece.array, own, there, by_cell, offered, swept))
    return taps


@dataclass
class Share:
    """One source's values for a chunk, by field, with the axes (replicate, fit, …)."""

    values: dict[str, FloatArray]
    whole: BoolArray  # the fits of which it has every field
    origin: ResultArray
    failures: list[dict[str, Any]] = field(default_factory=list)

    @property
    def sound(self) -> BoolArray:
        return np.asarray(self.whole & (self.values["status"] != Status.FAILED))


def _share(target: ResultArray, taps: Sequence[Tap], address: Address) -> Share:
    fits, first = math.prod(target.grid_shape), address.block * target.block
    shapes = {name: (target.block, fits, *target.vectors.get(name, ())) for name in target.names}
    values = {name: np.full(shape, np.nan) for name, shape in shapes.items()}
    has, failures = {name: np.zeros(fits, dtype=bool) for name in values}, []
    for tap in taps:
        array, where = tap.array, tap.address(target, address)
        fresh = {name: ~has[name][tap.there] for name in array.names if name in has}
        used = np.any([*fresh.values()], axis=0)
        if not used.any() or (chunk := array.read(where)) is None:
            continue
        rows = slice(first % array.block, first % array.block + target.block)
        for name, new in (fresh | {"status": used}).items():
            shape, to = array.vectors.get(name, ()), tap.there[new]
            own: Any = array.read(where, name) if shape else chunk[..., array.fields.index(name)]
            own = own.reshape(array.block, -1, *shape)[rows, tap.own[new]]
            if name == "status":
                own = np.where(has[name][to], joint_status(values[name][:, to], own), own)
            place: Any = slice(None), to, *map(slice, shape)
            values[name][place], has[name][to] = own, True
        if array.failed(chunk).any():
            array.warn_of_lost_messages(where, chunk)
            failures += [f | {"cell": tap.scalars | f["cell"]} for f in array.failures_of(where)]
    return Share(values, np.all([*has.values()], axis=0), taps[0].array, failures)


def _chunk(piece: Piece, sources: Sequence[Sequence[Tap]], address: Address) -> tuple[Files, int]:
    """Its files, or else how many fits are left out for want of the others."""
    target = piece.array
    offering = ([tap for tap in taps if tap.offered[address]] for taps in sources)
    shares = [_share(target, taps, address) for taps in offering if taps]
    for later, share in enumerate(shares):
        for earlier in shares[:later]:
            _require_agreement(earlier, share, target, address)
    held = np.any([share.whole for share in shares], axis=0)
    if not held.all():
        asked = target.wanted_in_chunks(address.size)[address.block, address.cell]
        return {}, int(held.sum() * asked)
    owner = np.argmax([share.sound.astype(int) + share.whole for share in shares], axis=0)
    values = shares[0].values
    for number, share in enumerate(shares[1:], 1):
        for name, own in share.values.items():
            values[name][owner == number] = own[owner == number]
    failures = _failures(target, address, shares, owner, values["status"] == Status.FAILED)
    result = np.stack([values[name] for name in target.fields], axis=-1)
    vectors = {name: values[name] for name in target.vectors}
    return target.encode(address, result.reshape(target.chunk_shape), failures, vectors), 0


def _failures(
    target: ResultArray,
    address: Address,
    shares: Sequence[Share],
    owner: IntArray,
    failed: BoolArray,
) -> list[dict[str, Any]]:
    """A block keeps only so many messages, so a part of it may have none."""
    first, kept = address.block * target.block, []
    for number, share in enumerate(shares):
        replicates = first + np.flatnonzero((failed & (owner == number)).any(axis=1))
        kept += [failure for failure in share.failures if failure["replicate"] in replicates]
    if kept or not failed.any():
        return kept
    cell: Any = next((share.failures[0]["cell"] for share in shares if share.failures), {})
    where = {"n": target.sizes[address.size], "replicate": first + int(failed.any(axis=1).argmax())}
    return [{**where, "cell": cell, "setting": {}, "message": NO_MESSAGE}]


def _require_agreement(one: Share, other: Share, target: ResultArray, address: Address) -> None:
    """Up to rounding, since processors differ in the last bits."""
    both = one.sound & other.sound
    for name in (name for name in target.names if name not in UNFIT_TO_COMPARE):
        ours, theirs = one.values[name], other.values[name]
        differs = ~np.isclose(ours, theirs, RELATIVE, ABSOLUTE, equal_nan=True)
        differs[~both] = False
        if differs.any():
            at = tuple(np.argwhere(differs)[0])
            places = [share.origin.storage.locate() for share in (one, other)]
            raise InputError(
                f"{one.origin.path} disagrees at n = {target.sizes[address.size]}, replicate "
                f"{address.block * target.block + at[0]}: {name} is {ours[at]:.9g} in {places[0]} "
                f"and {theirs[at]:.9g} in {places[1]}. The cause may be other versions of svmstudy "
                "or its libraries, or chance that is not seeded. Keep one of the two, with "
                "`svmstudy drop` on the other"
            )
