"""Creates and extends a store. It is the only writer of metadata, and works under a lock."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import zarr
from filelock import BaseFileLock, FileLock

from ..errors import DamagedStoreError, StoreError
from ..paths import user_path
from ..spec.model import Group, Scenario
from .aside import clear_leftovers, move_aside
from .catalogue import Catalogue, group_document, read_node
from .changes import check_letter_case, check_piece_names, checked_labels, groups_to_replace
from .chunks import ResultArray
from .damage import Fault, faults_in
from .describe import about, changing_attributes, group_files, identity
from .files import PARTIAL, write_whole
from .growth import Piece, grown_pieces
from .presentation import presented
from .tables import keep_table
from .wanted import ENDING_KEY, Counts, Ending, reopen, with_counts

# A change of any other attribute, and so any new piece, raises a store's format.
HARMLESS_TO_FORMAT_1 = {"replicates", "versions", "revision"}


def store_path(scenario: Scenario, out: str | Path | None) -> Path:
    return user_path(out or Path("results", f"{scenario.name}.zarr")).resolve()


def is_unused(root: Path) -> bool:
    if not root.exists():
        return True
    return root.is_dir() and all(path.name.endswith(PARTIAL) for path in root.iterdir())


class Prepared(NamedTuple):
    """`pieces` is the scenario with a group for each piece, and `arrays` says where each lies.

    Such a group keeps its path and has the piece's grids. The first pieces of all groups come
    first, so that growth moves no chunk to another shard.
    """

    pieces: Scenario
    arrays: list[ResultArray]

    @classmethod
    def of(cls, scenario: Scenario, by_group: list[list[Piece]]) -> "Prepared":
        pieces = [each[0] for each in by_group] + [p for each in by_group for p in each[1:]]
        groups = tuple(piece.group for piece in pieces)
        return cls(replace(scenario, groups=groups), [piece.array for piece in pieces])


def prepare_store(
    root: Path, scenario: Scenario, replaced: Sequence[str] = (), asked: Mapping[str, Counts] = {}
) -> Prepared:
    """Make room for all that the scenario asks for. Values of a grid that it drops stay in.

    `asked` has, by group, the replicates of a further round.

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
                move_aside(catalogue, path, entries)
            for rows in scenario.tables:
                keep_table(root, rows)
            before = json.dumps([catalogue.attributes, catalogue.entries])
            paths = [group.path for group in scenario.groups]
            catalogue.describe(scenario.name, scenario.description, paths)
            planned = _counted(catalogue, scenario, asked)
            for pieces in planned:
                _write_group(catalogue, pieces, paths)
            changed = json.dumps([catalogue.attributes, catalogue.entries]) != before
            said = dict(catalogue.attributes)
            reopen(catalogue, scenario, changed)
            catalogue.attributes = presented(catalogue.attributes, scenario)
            if changed or catalogue.attributes != said:
                catalogue.commit()
            return Prepared.of(scenario, planned)
    except StoreError:
        raise
    except OSError as error:
        raise StoreError(f"cannot write the store {root}: {error.strerror}") from None


def record_ending(root: Path, ending: Ending) -> None:
    with lock(root):
        catalogue, text = Catalogue.read(root), json.dumps(ending._asdict(), ensure_ascii=False)
        if catalogue.attributes.get(ENDING_KEY) != text:
            catalogue.attributes[ENDING_KEY] = text
            catalogue.commit()


def lock(root: Path) -> BaseFileLock:
    """Beside the store, since Zarr warns of stray files inside it."""
    return FileLock(root.with_name(f".{root.name}.lock"))


def coordinate_files(catalogue: Catalogue, piece: Piece) -> dict[Path, bytes]:
    """The files of a stored piece, computed again."""
    return _files_of(piece, catalogue.group_attributes(piece.array.group))


def restore_coordinates(catalogue: Catalogue, piece: Piece, chunks: Iterable[Path]) -> None:
    files = coordinate_files(catalogue, piece)
    for chunk in chunks:
        chunk.parent.mkdir(parents=True, exist_ok=True)
        write_whole(chunk, files[chunk])


def _files_of(piece: Piece, attributes: dict[str, Any]) -> dict[Path, bytes]:
    # Zarr would leave out a chunk of zeros, which then cannot be told from a lost one.
    with zarr.config.set({"array.write_empty_chunks": True}):
        files = group_files(piece.group, piece.array, attributes)
    return {piece.array.folder.parent / key: data for key, data in files.items()}


def _open_or_create(root: Path) -> Catalogue:
    if is_unused(root):
        root.mkdir(exist_ok=True)
        Catalogue.empty(root).commit()
    return Catalogue.read(root)


def planned_store(root: Path, scenario: Scenario, replaced: Sequence[str] = ()) -> Prepared:
    """What `prepare_store` would return, or raise, with nothing written."""
    catalogue = Catalogue.empty(root) if is_unused(root) else Catalogue.read(root)
    labels = checked_labels(replaced, scenario, catalogue.groups)
    check_letter_case(catalogue, scenario)
    for path in groups_to_replace(catalogue, scenario, labels):
        catalogue.remove(path)
    return Prepared.of(scenario, _counted(catalogue, scenario, {}))


def _counted(
    catalogue: Catalogue, scenario: Scenario, asked: Mapping[str, Counts]
) -> list[list[Piece]]:
    planned = {group.path: _planned(catalogue, group, scenario) for group in scenario.groups}
    return [with_counts(catalogue, planned[p], scenario, asked.get(p, {})) for p in planned]


def _planned(catalogue: Catalogue, group: Group, scenario: Scenario) -> list[Piece]:
    if group.path not in catalogue.entries:
        array = ResultArray(
            catalogue.root,
            group.path,
            identity(group, group.fields, scenario.block),
            scenario.sizes(group),
            group.fields,
            scenario.replicates,
            scenario.block,
            tuple(map(len, group.distribution.axes.values())),
            tuple(map(len, group.method.axes.values())),
            group.vector_shapes,
        )
        return [Piece(group, array)]
    pieces = grown_pieces(catalogue, group)
    check_piece_names(catalogue, scenario, pieces[len(catalogue.pieces(group.path)) :])
    sizes = [*(n for piece in pieces for n in piece.array.sizes), *scenario.sizes(group)]
    replicates = max(scenario.replicates, *(piece.array.replicates for piece in pieces))

    def extended(array: ResultArray) -> ResultArray:
        return replace(
            array, sizes=tuple(dict.fromkeys([*array.sizes, *sizes])), replicates=replicates
        )

    return [piece._replace(array=extended(piece.array)) for piece in pieces]


def _write_group(catalogue: Catalogue, pieces: list[Piece], labels: Sequence[str]) -> None:
    if pieces[-1].array.group not in catalogue.entries:
        clear_leftovers(catalogue, pieces[0].group.path, labels)
    for piece in pieces:
        _write_piece(catalogue, piece)


def _write_piece(catalogue: Catalogue, piece: Piece) -> None:
    group, array, path = piece.group, piece.array, piece.array.group
    stored = catalogue.group_attributes(path) if path in catalogue.entries else {}
    changing = changing_attributes(group, array, stored)
    changed = {key for key, value in changing.items() if stored.get(key) != value}
    if changed - HARMLESS_TO_FORMAT_1:
        catalogue.raise_format()
    # A crashed extension leaves files ahead of the root. Writing again mends that, and any loss.
    faults = faults_in(catalogue, path) if stored else {}
    if faults.get(file := array.folder / "zarr.json") is Fault.DIFFERS:
        old = catalogue.array(path)
        if not all(map(old.is_current, range(len(old.sizes)))):  # which no crash brings about
            raise DamagedStoreError(f"{file} {Fault.DIFFERS.value}")
    if faults or changed or array != catalogue.array(path):
        lasting = stored if catalogue.is_later_piece(path) else piece.attributes
        lasting = lasting or about(group, array.names) | stored
        _write_files(catalogue, piece, lasting | changing)


def _write_files(catalogue: Catalogue, piece: Piece, attributes: dict[str, Any]) -> None:
    home = piece.array.folder.parents[1]
    files = {home / "zarr.json": json.dumps(group_document({})).encode()}
    for file, data in (files | _files_of(piece, attributes)).items():
        file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(file, data)
        if file.name == "zarr.json":
            catalogue.entries[file.parent.relative_to(catalogue.root).as_posix()] = read_node(file)
