"""`svmstudy.verify`: finds the files of a store that are lost or damaged, and restores them."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import DamagedStoreError, require
from ..execution.plan import Plan
from ..numerics import BoolArray
from ..spec.load import ScenarioLike, load_scenario
from ..store.catalogue import Catalogue, root_of
from ..store.chunks import Address, ResultArray, decoded
from ..store.corrections import missed_corrections
from ..store.damage import Fault, faults_in
from ..store.growth import Piece, stored_pieces
from ..store.prepare import coordinate_files, lock, restore_coordinates
from ..store.repeats import compare_repeats
from ..store.tables import digests_in, keep_table, read_if_sound, table_file
from .run import Workers, execute, local_workers
from .stored import stored_group


@dataclass(frozen=True, repr=False)
class Verification:
    """What `svmstudy.verify` returns."""

    checked: int
    damaged: list[Path]
    repaired: bool

    @property
    def ok(self) -> bool:
        return self.repaired or not self.damaged

    def __repr__(self) -> str:
        count = len(self.damaged)
        lines = [f"damaged: {file}" for file in self.damaged]
        lines.append(f"{self.checked:,} chunks checked, {count:,} damaged")
        return "\n".join([*lines, f"{count:,} repaired"] if self.repaired else lines)


def verify(
    path: str | os.PathLike[str],
    *,
    repair: bool = False,
    scenario: ScenarioLike | None = None,
    workers: int | None = None,
) -> Verification:
    """Check every file of a store. A lost chunk of results is no damage: it has not run.

    Parameters
    ----------
    path : str or path
        The store.
    repair : bool
        Restore metadata from its copy, and compute coordinates and damaged chunks again.
        DamagedStoreError says so if something cannot be derived.
    scenario : shipped name, path, dict or Scenario, optional
        Needed to repair a group with an estimator or with code of your own.
    workers : int, optional
        The number of local processes for a repair; by default one for each CPU.

    Returns
    -------
    Verification
        `checked` counts the chunks of results, `damaged` lists the files found, and `repaired`
        says whether they were restored. `ok` is true if the store is sound when the call ends.

    Examples
    --------
    >>> svmstudy.verify("results/lin2002.zarr", repair=True).ok
    True
    """
    root = root_of(path)
    where = local_workers(workers)
    try:
        catalogue, damaged = Catalogue.read(root), []
    except DamagedStoreError:
        catalogue, damaged = Catalogue.rebuilt(root), [root / "zarr.json"]
    checked = 0
    chunks = {}
    faults = {}
    for group in catalogue.groups:
        arrays = catalogue.arrays(group)
        for array in arrays:
            checked += int(array.present().sum())
            chunks[array.group], files = _damaged_chunks(array)
            faults[array.group] = faults_in(catalogue, array.group)
            damaged += files
            for file, fault in faults[array.group].items():
                if fault is not Fault.ZERO_OR_LOST or _held_values(
                    catalogue, group, file, scenario
                ):
                    damaged.append(file)
        compare_repeats(arrays, [array.present() for array in arrays])
    damaged += _damaged_tables(catalogue)
    if repair and (damaged or any(faults.values())):
        _repair(root, chunks, scenario, where)
    return Verification(checked, list(dict.fromkeys(damaged)), repair and bool(damaged))


def _damaged_chunks(array: ResultArray) -> tuple[BoolArray, list[Path]]:
    """The chunks to compute again, and the files at fault: a chunk, or its failures' messages."""
    again = np.zeros(array.chunk_counts, dtype=bool)
    files = []
    for address in map(Address._make, np.argwhere(array.present()).tolist()):
        values = array.read_if_sound(address)
        found = [name for name in array.vectors if array.read_if_sound(address, name) is None]
        at_fault = [array.path(address, name) for name in found]
        if values is None:
            at_fault.append(array.path(address))
        elif array.lacks_failures(address, values):
            at_fault.append(array.failure_path(address))
        again[address] = bool(at_fault)
        files += at_fault
    return again, files


def _damaged_tables(catalogue: Catalogue) -> list[Path]:
    files = (table_file(catalogue.root, each) for each in digests_in(catalogue, catalogue.groups))
    return sorted(file for file in files if read_if_sound(file) is None)


def _restore_tables(catalogue: Catalogue, scenario: ScenarioLike | None) -> None:
    for file in _damaged_tables(catalogue):
        tables = load_scenario(scenario).tables if scenario is not None else []
        if (rows := next((each for each in tables if each.digest == file.stem), None)) is None:
            raise DamagedStoreError(
                f"{file}, the store's copy of a table, is lost or damaged. Give a scenario whose "
                "data have the same values (--scenario)"
            )
        keep_table(catalogue.root, rows)


def _held_values(
    catalogue: Catalogue, group: str, chunk: Path, scenario: ScenarioLike | None
) -> bool:
    """Whether a coordinate's absent chunk held anything but zeros."""
    if scenario is None and catalogue.names_code(group):
        warnings.warn(f"{chunk} {Fault.ZERO_OR_LOST.value}, given the scenario", stacklevel=3)
        return False
    files = coordinate_files(catalogue, _pieces(catalogue, group, scenario)[0])
    return any(decoded(files[chunk]))


def _repair(
    root: Path, chunks: dict[str, BoolArray], scenario: ScenarioLike | None, workers: Workers
) -> None:
    """Metadata comes first, since it needs no scenario."""
    with lock(root):
        catalogue = _restored_catalogue(root, scenario)
        for piece in catalogue.all_pieces:
            catalogue.restore_nodes(piece)
        _restore_tables(catalogue, scenario)
        for group in catalogue.groups:
            for number, piece in enumerate(catalogue.pieces(group)):
                faults = faults_in(catalogue, piece)
                for file, fault in faults.items():
                    if fault is Fault.DIFFERS:
                        raise DamagedStoreError(f"{file} {fault.value}")
                if faults:
                    restore_coordinates(
                        catalogue, _pieces(catalogue, group, scenario)[number], faults
                    )
    again = {path for path, flags in chunks.items() if flags.any()}
    pieces = [
        piece
        for group in catalogue.groups
        if again & {*catalogue.pieces(group)}
        for piece in _pieces(catalogue, group, scenario)
        if piece.array.group in chunks
    ]
    for spec, array, _ in pieces:
        for correction in missed_corrections(catalogue.group_attributes(array.group)):
            require(
                not correction.changes_meaning(spec),
                f"{spec.path} is from an earlier release, in which {correction.before}. New chunks "
                f"would differ, so compute it all with `svmstudy run --replace {spec.path}`",
            )
    plan = Plan([piece.array for piece in pieces], [chunks[piece.array.group] for piece in pieces])
    execute([piece.group for piece in pieces], plan, workers)


def _pieces(catalogue: Catalogue, group: str, scenario: ScenarioLike | None) -> list[Piece]:
    return stored_pieces(catalogue, stored_group(catalogue, group, scenario))


def _restored_catalogue(root: Path, scenario: ScenarioLike | None) -> Catalogue:
    try:
        return Catalogue.read(root)
    except DamagedStoreError:
        catalogue = Catalogue.rebuilt(root)
    if scenario is not None:
        study = load_scenario(scenario)
        catalogue.describe(study.name, study.description, [group.path for group in study.groups])
    catalogue.commit()
    return catalogue
