"""Creates and extends a store. It is the only writer of metadata, and works under a lock."""

import json
import time
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import zarr
from filelock import BaseFileLock, FileLock

from ..errors import DamagedStoreError, StoreError
from ..paths import user_path
from ..spec.model import Group, Scenario
from .catalogue import Catalogue, group_document, nodes_on_disk, read_node
from .changes import check_letter_case, checked_labels, groups_to_replace
from .chunks import ResultArray
from .damage import Fault, faults_in
from .describe import changing_attributes, group_files, identity
from .files import PARTIAL, write_whole
from .tables import hand_over, keep_table


def store_path(scenario: Scenario, out: str | Path | None) -> Path:
    return user_path(out or Path("results", f"{scenario.name}.zarr")).resolve()


def is_unused(root: Path) -> bool:
    if not root.exists():
        return True
    return root.is_dir() and all(path.name.endswith(PARTIAL) for path in root.iterdir())


def prepare_store(
    root: Path, scenario: Scenario, replaced: Sequence[str] = ()
) -> list[ResultArray]:
    """Make room for every group of the scenario, and return their arrays in its order.

    The commit is the last rename, of the root's `zarr.json`. Until then readers see the old
    store, and after a crash the next call writes the same files again.
    """
    try:
        # A stranger's folder is refused here, before a lock is left beside it.
        stored = [] if is_unused(root) else Catalogue.read(root).groups
        replaced = checked_labels(replaced, scenario, stored)
        root.parent.mkdir(parents=True, exist_ok=True)
        with lock(root):
            catalogue = _open_or_create(root)
            check_letter_case(catalogue, scenario)
            for path in groups_to_replace(catalogue, scenario, replaced):
                entries = catalogue.remove(path)
                catalogue.commit()
                _move_aside(catalogue, path, entries)
            for rows in scenario.tables:
                keep_table(root, rows)
            before = json.dumps([catalogue.attributes, catalogue.entries])
            paths = [group.path for group in scenario.groups]
            catalogue.describe(scenario.name, scenario.description, paths)
            arrays = [_write_group(catalogue, group, scenario) for group in scenario.groups]
            if json.dumps([catalogue.attributes, catalogue.entries]) != before:
                catalogue.commit()
            return arrays
    except StoreError:
        raise
    except OSError as error:
        raise StoreError(f"cannot write the store {root}: {error.strerror}") from None


def lock(root: Path) -> BaseFileLock:
    """Beside the store, since Zarr warns of stray files inside it."""
    return FileLock(root.with_name(f".{root.name}.lock"))


def coordinate_files(catalogue: Catalogue, group: Group) -> dict[Path, bytes]:
    """The files of a stored group, computed again."""
    return _files_of(group, catalogue.array(group.path), catalogue.group_attributes(group.path))


def restore_coordinates(catalogue: Catalogue, group: Group, chunks: Iterable[Path]) -> None:
    files = coordinate_files(catalogue, group)
    for chunk in chunks:
        chunk.parent.mkdir(parents=True, exist_ok=True)
        write_whole(chunk, files[chunk])


def _files_of(group: Group, array: ResultArray, changing: dict[str, Any]) -> dict[Path, bytes]:
    # Zarr would leave out a chunk of zeros, which then cannot be told from a lost one.
    with zarr.config.set({"array.write_empty_chunks": True}):
        files = group_files(group, array, changing)
    return {array.root / group.path / key: data for key, data in files.items()}


def _open_or_create(root: Path) -> Catalogue:
    if is_unused(root):
        root.mkdir(exist_ok=True)
        Catalogue.empty(root).commit()
    return Catalogue.read(root)


def _move_aside(catalogue: Catalogue, path: str, entries: dict[str, Any]) -> None:
    """To a store of its own in STORE.replaced, which opens like any other."""
    root = catalogue.root
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}.zarr"
    aside = root.with_name(f"{root.name}.replaced") / name
    (aside / path).parent.mkdir(parents=True)
    write_whole((aside / path).parent / "zarr.json", json.dumps(group_document({})).encode())
    moved = Catalogue(aside, catalogue.attributes | {"groups": json.dumps([path])}, entries)
    moved.commit()
    (root / path).rename(aside / path)
    hand_over(catalogue, moved)


def planned_arrays(
    root: Path, scenario: Scenario, replaced: Sequence[str] = ()
) -> list[ResultArray]:
    """What `prepare_store` would return, or raise, with nothing written."""
    catalogue = Catalogue.empty(root) if is_unused(root) else Catalogue.read(root)
    labels = checked_labels(replaced, scenario, catalogue.groups)
    check_letter_case(catalogue, scenario)
    for path in groups_to_replace(catalogue, scenario, labels):
        catalogue.remove(path)
    return [_planned(catalogue, group, scenario) for group in scenario.groups]


def _planned(catalogue: Catalogue, group: Group, scenario: Scenario) -> ResultArray:
    if group.path in catalogue.entries:
        old = catalogue.array(group.path)
        sizes = (*old.sizes, *(n for n in scenario.sizes(group) if n not in old.sizes))
        return replace(old, sizes=sizes, replicates=max(old.replicates, scenario.replicates))
    return ResultArray(
        catalogue.root,
        group.path,
        identity(group, scenario.block),
        scenario.sizes(group),
        group.fields,
        scenario.replicates,
        scenario.block,
        tuple(map(len, group.distribution.axes.values())),
        tuple(map(len, group.method.axes.values())),
        group.vector_shapes,
    )


def _write_group(catalogue: Catalogue, group: Group, scenario: Scenario) -> ResultArray:
    path = group.path
    array = _planned(catalogue, group, scenario)
    stored = catalogue.group_attributes(path) if path in catalogue.entries else {}
    changing = changing_attributes(group, array.replicates, stored)
    if not stored and any(array.folder.glob("c.*")):  # a replacement that crashed halfway
        _move_aside(catalogue, path, nodes_on_disk(catalogue.root, path))
    unchanged = changing.items() <= stored.items() and array == catalogue.array(path)
    # A crashed extension leaves files ahead of the root. Writing again mends that, and any loss.
    faults = faults_in(catalogue, path) if stored else {}
    if faults.get(file := array.folder / "zarr.json") is Fault.DIFFERS:
        old = catalogue.array(path)
        if not all(map(old.is_current, range(len(old.sizes)))):  # which no crash brings about
            raise DamagedStoreError(f"{file} {Fault.DIFFERS.value}")
    if faults or not unchanged:
        _write_files(catalogue, group, array, changing)
    return array


def _write_files(
    catalogue: Catalogue, group: Group, array: ResultArray, changing: dict[str, Any]
) -> None:
    home = (catalogue.root / group.path).parent
    files = {home / "zarr.json": json.dumps(group_document({})).encode()}
    for file, data in (files | _files_of(group, array, changing)).items():
        file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(file, data)
        if file.name == "zarr.json":
            catalogue.entries[file.parent.relative_to(catalogue.root).as_posix()] = read_node(file)
