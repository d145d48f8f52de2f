"""Makes a store ready for a run: compare, set aside what is replaced, plan, write, commit.

It is the only writer of new metadata, and works under the lock.
"""

import json
import re
import time
import uuid
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import DamagedStoreError, InputError, StoreError
from ..paths import Location
from ..spec.model import Group, Scenario
from .catalogue import (
    FORMAT,
    FORMAT_KEY,
    Catalogue,
    Ending,
    found_nodes,
    holds_results,
    parse_node,
)
from .changes import check_letter_case, check_room, checked_labels, groups_to_replace
from .chunks import ResultArray
from .corrections import versions
from .damage import Fault, faults_in
from .describe import about, changing_attributes, group_files, with_new_sizes
from .group import LAYOUT_KEY, Counts, Piece, StoredGroup
from .growth import planned
from .nodes import group_document
from .storage import Storage, StoreLike, storage_at
from .tables import digests_in, keep_table, table_key

# A change of any other attribute, and so any new piece, raises a store's format.
HARMLESS_TO_FORMAT_1 = {"replicates", "versions", "revision"}
SHELF = ".replaced"
EMPTY_GROUP = json.dumps(group_document({})).encode()

Plans = list[tuple[StoredGroup, list[Group]]]


class Prepared(NamedTuple):
    """What a run fills: the `arrays`, and the scenario with a group for each of them.

    Such a group keeps its path and has the array's grids. The first arrays of all groups come
    first, so that growth moves no chunk to another shard.
    """

    scenario: Scenario
    arrays: list[ResultArray]

    @classmethod
    def of(cls, scenario: Scenario, plans: Plans) -> "Prepared":
        each = [[*zip(parts, plan.arrays, strict=True)] for plan, parts in plans]
        pairs = [first for first, *_ in each] + [pair for _, *later in each for pair in later]
        groups, arrays = zip(*pairs, strict=True)
        return cls(replace(scenario, groups=groups), [*arrays])


def store_path(scenario: Scenario, out: str | Path | None) -> Location:
    return storage_at(out or Path("results", f"{scenario.name}.zarr")).locate()


def prepare_store(
    store: StoreLike,
    scenario: Scenario,
    replaced: Sequence[str] = (),
    asked: Mapping[str, Counts] = {},
) -> Prepared:
    """Make room for all that the scenario asks for. Values of a grid that it drops stay in.

    `asked` has, by group, the replicates of a further round.

    The commit is the last write, of the root's `zarr.json`. Until then readers see the old
    store, and after a crash the next call writes the same files again.
    """
    storage = storage_at(store)
    try:
        # A stranger's folder is refused here, before a lock is left beside it.
        labels = checked_labels(replaced, scenario, _catalogue(storage).groups)
        plans = storage.exclusively(partial(_prepare, storage, scenario, labels, asked))
    except StoreError:
        raise
    except OSError as error:
        raise StoreError(f"cannot write the store {storage.locate()}: {error.strerror}") from None
    _warn_of_other_versions(storage, (plan for plan, _ in plans))
    return Prepared.of(scenario, plans)


def _prepare(
    storage: Storage, scenario: Scenario, replaced: Sequence[str], asked: Mapping[str, Counts]
) -> Plans:
    if not any(storage.list("")):
        Catalogue.empty(storage).commit()
    catalogue = Catalogue.at(storage)
    check_letter_case(catalogue, scenario)
    for path in groups_to_replace(catalogue, scenario, replaced):
        entries = catalogue.remove(path)
        catalogue.commit()
        set_aside(catalogue, [path], entries)
    for rows in scenario.tables:
        keep_table(storage, rows)
    plans = _plans(catalogue, scenario, asked)
    _write(catalogue, scenario, plans)
    return plans


def planned_store(store: StoreLike, scenario: Scenario, replaced: Sequence[str] = ()) -> Prepared:
    """What `prepare_store` would return, or raise, with nothing written."""
    catalogue = _catalogue(storage_at(store))
    labels = checked_labels(replaced, scenario, catalogue.groups)
    check_letter_case(catalogue, scenario)
    for path in groups_to_replace(catalogue, scenario, labels):
        catalogue.remove(path)
    return Prepared.of(scenario, _plans(catalogue, scenario, {}))


def record_ending(store: StoreLike, ending: Ending) -> None:
    storage = storage_at(store)

    def record() -> None:
        catalogue = Catalogue.at(storage)
        before = dict(catalogue.attributes)
        catalogue.end(ending)
        if catalogue.attributes != before:
            catalogue.commit()

    storage.exclusively(record)


def _catalogue(storage: Storage) -> Catalogue:
    return Catalogue.at(storage) if any(storage.list("")) else Catalogue.empty(storage)


def _plans(catalogue: Catalogue, scenario: Scenario, asked: Mapping[str, Counts]) -> Plans:
    plans = []
    for group in scenario.groups:
        stored, counts = catalogue.get(group.path), asked.get(group.path, {})
        plans.append(planned(catalogue.storage, stored, group, scenario, counts))
        check_room(catalogue, scenario, plans[-1][0])
    return plans


def _warn_of_other_versions(storage: Storage, groups: Iterable[StoredGroup]) -> None:
    """Once, since this run's versions then join each group's history."""
    histories = (json.loads(group.attributes.get("versions", "[]")) for group in groups)
    changes = {
        f"{name} {old} then and {versions()[name]} now": None
        for history in histories
        if history and versions() not in history
        for name, old in history[-1].items()
        if versions().get(name, old) != old
    }
    if changes:
        warnings.warn(
            f"{storage.locate()} was last run under other versions: {'; '.join(changes)}. New fits "
            "may differ from those that the old versions would give. For results of one set of "
            "versions, install the old ones, or run the study into another --out",
            stacklevel=4,
        )


def _write(catalogue: Catalogue, scenario: Scenario, plans: Plans) -> None:
    before = json.dumps([catalogue.attributes, catalogue.entries])
    paths = [group.path for group in scenario.groups]
    catalogue.describe(scenario.name, scenario.description, paths)
    for plan, parts in plans:
        if plan.arrays[-1].path not in catalogue.entries:
            clear_leftovers(catalogue, plan.path, paths)
        for piece, group in zip(plan.pieces, parts, strict=True):
            _write_piece(catalogue, piece, group)
    changed = json.dumps([catalogue.attributes, catalogue.entries]) != before
    said = dict(catalogue.attributes)
    catalogue.reopen(scenario.has_rounds, changed)
    catalogue.present(scenario)
    if changed or catalogue.attributes != said:
        catalogue.commit()


def _write_piece(catalogue: Catalogue, piece: Piece, group: Group) -> None:
    storage, array, path = catalogue.storage, piece.array, piece.array.path
    stored = piece.attributes if path in catalogue.entries else {}
    changing = changing_attributes(group, array, stored)
    changed = {key for key, value in changing.items() if stored.get(key) != value}
    if changed - HARMLESS_TO_FORMAT_1:  # release 1 would misread it, and the commit stores both
        catalogue.attributes[FORMAT_KEY] = FORMAT
    # A crashed extension leaves files ahead of the root. Writing again mends that, and any loss.
    faults = faults_in(catalogue, path) if stored else {}
    if faults.get(array.metadata_key) is Fault.DIFFERS:
        old = catalogue.array(path)
        if not all(map(old.is_current, range(len(old.sizes)))):  # which no crash brings about
            raise DamagedStoreError(f"{storage.locate(array.metadata_key)} {Fault.DIFFERS.value}")
    if not (faults or changed or array != catalogue.array(path)):
        return
    lasting = {} if LAYOUT_KEY in piece.attributes else about(group, array.names)
    files = {f"{path.partition('/')[0]}/zarr.json": EMPTY_GROUP}
    files |= group_files(group, array, with_new_sizes(group, lasting | piece.attributes) | changing)
    *others, last = files  # that of `result`, by which a rebuilt root knows the piece
    [*storage.map(lambda key: storage.put(key, files[key]), others)]
    storage.put(last, files[last])
    for key, data in files.items():
        node, _, name = key.rpartition("/")
        if name == "zarr.json":
            catalogue.entries[node] = parse_node(data)


def set_aside(catalogue: Catalogue, groups: Sequence[str], entries: dict[str, Any]) -> Storage:
    """To a store of their own in STORE.replaced, which opens like any other."""
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}.zarr"
    storage = catalogue.storage.beside(f"{SHELF}/{name}")
    for label in {group.partition("/")[0] for group in groups}:
        storage.put(f"{label}/zarr.json", EMPTY_GROUP)
    aside = Catalogue(storage, catalogue.attributes | {"groups": json.dumps(groups)}, entries)
    aside.commit()
    _move(catalogue, aside, aside.piece_paths)
    return storage


def _move(catalogue: Catalogue, aside: Catalogue, paths: Sequence[str]) -> None:
    """A group takes its table along, and leaves a copy if others need it too."""
    storage = catalogue.storage
    for path in paths:
        storage.move(path, aside.storage)
    still_needed = digests_in(catalogue)
    for digest in digests_in(aside):
        if (table := storage.get(key := table_key(storage, digest))) is not None:
            aside.storage.put(key, table)
            if digest not in still_needed:
                storage.delete(key)


def clear_leftovers(catalogue: Catalogue, group: str, new: Sequence[str]) -> Storage | None:
    """Folders of the group that the root does not list. They are from a replacement that crashed,
    or without results from an extension that did, or else they were copied in. It returns
    where any results went."""
    storage, label = catalogue.storage, group.partition("/")[0]
    found = {f"{label}/{name}" for name in storage.list(label)} - catalogue.entries.keys()
    later = {path for path in found if re.fullmatch(rf"{re.escape(group)}\+\d+", path)}
    left, shelved = sorted(found & {group} | later - {*new}), None
    for path in [*left]:
        if aside := _waiting_for(storage, path):
            _move(catalogue, aside, [path])
            left.remove(path)
            shelved = aside.storage
    if not any(holds_results(storage, path) for path in left):
        for path in left:
            storage.delete(path)
    else:
        entries = {node: e for path in left for node, e in found_nodes(storage, path).items()}
        shelved = set_aside(catalogue, left[:1], entries)
        warnings.warn(
            f"{storage.locate(left[0])} held results that the store did not list. They are now in "
            f"{shelved.locate()}",
            stacklevel=1,
        )
        clear_leftovers(catalogue, group, new)
    return shelved


def _waiting_for(storage: Storage, path: str) -> Catalogue | None:
    """The store that this piece was on its way to."""
    for name in sorted(storage.beside(SHELF).list(""), reverse=True):
        with suppress(InputError, StoreError):
            aside = Catalogue.at(storage.beside(f"{SHELF}/{name}"))
            if path in aside.entries and "zarr.json" not in aside.storage.list(path):
                return aside
    return None
