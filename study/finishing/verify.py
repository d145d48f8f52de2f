"""`svmstudy.verify`: finds the files of a store that are lost or damaged, and restores them.

It stands beside the rounds, since a lost root takes their ending with it.
"""

import os
import warnings
from dataclasses import dataclass

from ..errors import DamagedStoreError, InputError, require
from ..execution.plan import Plan, Shard, missing_chunks
from ..numerics import BoolArray
from ..operations.run import Workers, execute, local_workers
from ..operations.stored import load_beside, stored_group
from ..paths import Location
from ..spec.load import ScenarioLike, load_scenario
from ..spec.model import Group, Scenario
from ..store.catalogue import ROOT, Catalogue, Ending
from ..store.chunks import Files, decoded
from ..store.corrections import missed_corrections
from ..store.damage import (
    Fault,
    damaged_chunks,
    faults_in,
    rebuilt_root,
    restore_nodes,
    warn_of_unlisted,
)
from ..store.describe import group_files
from ..store.group import Piece, StoredGroup
from ..store.growth import split
from ..store.prepare import planned_store, record_ending
from ..store.read import open_results
from ..store.repeats import compare_repeats
from ..store.storage import Storage, storage_at
from ..store.tables import digests_in, is_left_out, keep_table, read_if_sound, table_key


@dataclass(frozen=True, repr=False)
class Verification:
    """What `svmstudy.verify` returns."""

    checked: int
    damaged: list[Location]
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
        Needed to repair a group with an estimator or with code of your own. A lost root gets
        from it the study's name, titles, published figures and ending.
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
    storage, where = storage_at(path), local_workers(workers)
    catalogue, rebuilt = _catalogue(storage)
    warn_of_unlisted(catalogue)
    damaged, checked, doubtful = [ROOT] * rebuilt, 0, False
    chunks = {}
    for group in catalogue:
        present = [array.present() for array in group.arrays]
        checked += sum(int(flags.sum()) for flags in present)
        for array in group.arrays:
            chunks[array.path], keys = damaged_chunks(array)
            damaged += keys
            for key, fault in faults_in(catalogue, array.path).items():
                doubtful = True
                if fault is not Fault.ZERO_OR_LOST or _held_values(catalogue, group, key, scenario):
                    damaged.append(key)
        compare_repeats(group.arrays, present)
    damaged += [table_key(storage, digest) for digest in _damaged_tables(catalogue)]
    if repair and (damaged or doubtful):
        catalogue = _restore_metadata(storage, scenario)
        _compute_again(catalogue, chunks, scenario, where)
        if rebuilt and scenario is not None:
            _restore_ending(catalogue, load_beside(catalogue, scenario))
    files = [*map(storage.locate, dict.fromkeys(damaged))]
    return Verification(checked, files, repair and bool(damaged))


def _catalogue(storage: Storage) -> tuple[Catalogue, bool]:
    """And whether it had to be rebuilt."""
    try:
        return Catalogue.at(storage), False
    except DamagedStoreError:
        return rebuilt_root(storage), True


def _damaged_tables(catalogue: Catalogue) -> list[str]:
    storage = catalogue.storage
    unread = (digest for digest in digests_in(catalogue) if read_if_sound(storage, digest) is None)
    return sorted(digest for digest in unread if not is_left_out(storage, digest))


def _with_specs(
    catalogue: Catalogue, group: StoredGroup, scenario: ScenarioLike | None
) -> list[tuple[Piece, Group]]:
    """Each piece with what it computes."""
    specs = split(group, stored_group(catalogue, group.path, scenario))[1]
    return [*zip(group.pieces, specs, strict=True)]


def _files(catalogue: Catalogue, group: StoredGroup, scenario: ScenarioLike | None) -> Files:
    """Its metadata and coordinates, computed again."""
    files: Files = {}
    for piece, spec in _with_specs(catalogue, group, scenario):
        files |= group_files(spec, piece.array, piece.attributes)
    return files


def _held_values(
    catalogue: Catalogue, group: StoredGroup, key: str, scenario: ScenarioLike | None
) -> bool:
    """Whether a coordinate's absent chunk held anything but zeros."""
    if scenario is None and group.names_code:
        file = catalogue.storage.locate(key)
        warnings.warn(f"{file} {Fault.ZERO_OR_LOST.value}, given the scenario", stacklevel=3)
        return False
    return any(decoded(_files(catalogue, group, scenario)[key]))


def _restore_metadata(storage: Storage, scenario: ScenarioLike | None) -> Catalogue:
    """What has a copy comes first, since it needs no scenario."""
    with storage.lock():
        catalogue, rebuilt = _catalogue(storage)
        if rebuilt and scenario is not None:
            study = load_scenario(scenario)
            paths = [group.path for group in study.groups]
            catalogue.describe(study.name, study.description, paths)
            catalogue.present(study)
        if rebuilt:
            catalogue.commit()
        restore_nodes(catalogue)
        _restore_tables(catalogue, scenario)
        for group in catalogue:
            faults = {k: f for a in group.arrays for k, f in faults_in(catalogue, a.path).items()}
            for key, fault in faults.items():
                if fault is Fault.DIFFERS:
                    raise DamagedStoreError(f"{storage.locate(key)} {fault.value}")
            files = _files(catalogue, group, scenario) if faults else {}
            for key in faults:
                storage.put(key, files[key])
    return catalogue


def _restore_tables(catalogue: Catalogue, scenario: ScenarioLike | None) -> None:
    storage = catalogue.storage
    for digest in _damaged_tables(catalogue):
        tables = load_scenario(scenario).tables if scenario is not None else []
        if (rows := next((each for each in tables if each.digest == digest), None)) is None:
            raise DamagedStoreError(
                f"{storage.locate(table_key(storage, digest))}, the store's copy of a table, is "
                "lost or damaged. Give a scenario whose data have the same values (--scenario)"
            )
        keep_table(storage, rows)


def _compute_again(
    catalogue: Catalogue,
    chunks: dict[str, BoolArray],
    scenario: ScenarioLike | None,
    workers: Workers,
) -> None:
    specs, arrays = [], []
    again = {path for path, flags in chunks.items() if flags.any()}
    for group in (each for each in catalogue if again & {array.path for array in each.arrays}):
        for piece, spec in _with_specs(catalogue, group, scenario):
            for correction in missed_corrections(piece.attributes):
                require(
                    not correction.changes_meaning(spec),
                    f"{spec.path} is from an earlier release, in which {correction.before}. New "
                    "chunks would differ, so compute it all with "
                    f"`svmstudy run --replace {spec.path}`",
                )
            if piece.array.path in chunks:
                specs.append(spec)
                arrays.append(piece.array)
    execute(specs, Plan(arrays, [chunks[array.path] for array in arrays]), workers)


def _restore_ending(catalogue: Catalogue, study: Scenario) -> None:
    """It follows from the stored values, if the store is this study and needs no further round."""
    from .review import review  # loads the analysis

    if not study.has_rounds:
        return
    try:
        planned = planned_store(catalogue.storage, study)
    except InputError:
        return
    stored = [array for group in catalogue for array in group.arrays]
    same = all(array in stored for array in planned.arrays)
    if same and not any(flags.any() for flags in missing_chunks(*planned, Shard())):
        found = review(open_results(catalogue.storage), catalogue, study)
        if not found.steps:
            record_ending(catalogue.storage, Ending(found.achieved, found.shortfalls))
