"""Finds the files of a store that are lost or damaged, and restores those that have a copy.

Zarr cannot: it never reads a node's own `zarr.json` beside the root's copy, and it reads a lost
chunk as zeros.
"""

import json
import warnings
from collections.abc import Iterable
from enum import Enum
from itertools import chain
from pathlib import PurePath

import numpy as np

from ..errors import DamagedStoreError
from ..numerics import BoolArray
from .catalogue import Catalogue, found_nodes, found_pieces, holds_results, parse_node, read_node
from .chunks import ADVICE, FAILURE, Address, ResultArray, addresses, decoded
from .storage import Storage

Found = dict[str, bytes | None]  # by key, with None for a file that is lost


class Fault(Enum):
    LOST = f"is lost or damaged. {ADVICE}"
    DIFFERS = (
        "differs from its copy in the root's zarr.json. If a run was killed while it extended the "
        "store, run it again. Otherwise delete the one of the two files that is wrong, and run "
        "`svmstudy verify --repair`"
    )
    ZERO_OR_LOST = (
        "is absent, and reads as a Bayes risk of 0. Release 1 wrote no file for a true 0, so this "
        "may be right. `svmstudy verify --repair` settles it"
    )


def describing_files(catalogue: Catalogue, paths: Iterable[str]) -> Found:
    """The metadata and the coordinates of these pieces."""
    keys: dict[str, object] = {}
    for path in paths:
        keys |= dict.fromkeys(f"{node}/zarr.json" for node in catalogue.nodes_of(path))
        keys |= catalogue.coordinate_keys(path)
    return dict(zip(keys, catalogue.storage.map(catalogue.storage.get, keys), strict=True))


def faults_in(catalogue: Catalogue, path: str, files: Found | None = None) -> dict[str, Fault]:
    """By key, in the `describing_files` of the piece at this path."""
    found, files = {}, files or describing_files(catalogue, [path])
    for node in catalogue.nodes_of(path):
        if (document := parse_node(files[f"{node}/zarr.json"])) != catalogue.entries[node]:
            found[f"{node}/zarr.json"] = Fault.DIFFERS if document else Fault.LOST
    for key, name in catalogue.coordinate_keys(path).items():
        if fault := _fault_of_coordinate(catalogue, path, name, files[key]):
            found[key] = fault
    return found


def require_sound(catalogue: Catalogue) -> Found:
    """Raise if a file is surely damaged, and warn if it may be. It returns those that it read."""
    files = describing_files(catalogue, catalogue.piece_paths)
    for path in catalogue.piece_paths:
        for key, fault in faults_in(catalogue, path, files).items():
            message = f"{catalogue.storage.locate(key)} {fault.value}"
            if fault is Fault.LOST:
                raise DamagedStoreError(message)
            warnings.warn(message, stacklevel=3)
    warn_of_unlisted(catalogue)
    return files


def warn_of_unlisted(catalogue: Catalogue) -> None:
    """They cannot be taken in unseen, since their labels may stand for other things there."""
    storage = catalogue.storage
    for path in found_pieces(storage, besides=catalogue.entries):
        if holds_results(storage, path):
            warnings.warn(
                f"{storage.locate(path)} holds results that the store does not list, so they are "
                "left out. If the folder was copied in, move it out, and add its method to the "
                "scenario. If a run was killed while it replaced the group, run it again",
                stacklevel=4,
            )


def _fault_of_coordinate(
    catalogue: Catalogue, path: str, name: str, chunk: bytes | None
) -> Fault | None:
    if chunk is not None:
        return None if decoded(chunk) else Fault.LOST
    if "measures" in catalogue.entries[path]["attributes"]:
        return Fault.LOST
    # The group is release 1's, which wrote no chunk that holds only zeros.
    if name == "bayes_risk":
        return _fault_of_absent_bayes_risk(catalogue.array(path))
    only_zero = name == "replicate" and catalogue.entries[f"{path}/replicate"]["shape"] == [1]
    return None if only_zero else Fault.LOST


def _fault_of_absent_bayes_risk(array: ResultArray) -> Fault | None:
    """It is `risk` less `excess_risk`, so one scored fit of each cell shows whether it is zero."""
    if not {"risk", "excess_risk"} <= {*array.fields}:
        return Fault.ZERO_OR_LOST
    risk, excess = array.fields.index("risk"), array.fields.index("excess_risk")
    unseen = set(range(array.chunk_counts[2]))
    for address in addresses(array.present()):
        if address.cell in unseen and (values := array.read_if_sound(address)) is not None:
            difference = values[..., risk] - values[..., excess]
            if (difference > 0).any():
                return Fault.LOST
            if (difference == 0).any():
                unseen.remove(address.cell)
    return Fault.ZERO_OR_LOST if unseen else None


def damaged_chunks(array: ResultArray) -> tuple[BoolArray, list[str]]:
    """The chunks to compute again, and the keys at fault: a chunk, or its failures' messages."""
    again = np.zeros(array.chunk_counts, dtype=bool)

    def keys_at_fault(address: Address) -> list[str]:
        names = [name for name in array.vectors if array.read_if_sound(address, name) is None]
        at_fault = [array.key(address, name) for name in names]
        if (values := array.read_if_sound(address)) is None:
            at_fault.append(array.key(address))
        elif array.lacks_messages(address, values):
            at_fault.append(array.key(address) + FAILURE)
        again[address] = bool(at_fault)
        return at_fault

    return again, [*chain(*array.storage.map(keys_at_fault, addresses(array.present())))]


def restore_nodes(catalogue: Catalogue) -> None:
    """Write each `zarr.json` that is lost or unreadable, from its copy in the root's."""
    for path in catalogue.piece_paths:
        for node in catalogue.nodes_of(path):
            if not read_node(catalogue.storage, node):
                copy = json.dumps(catalogue.entries[node]).encode()
                catalogue.storage.put(f"{node}/zarr.json", copy)


def rebuilt_root(storage: Storage) -> Catalogue:
    """From the groups' own files. The root's own attributes have no copy."""
    catalogue, paths = Catalogue.empty(storage), [*found_pieces(storage)]
    for path in paths:
        if (alone := Catalogue(storage, {}, found_nodes(storage, path))).has_all_of(path):
            catalogue.entries |= alone.entries
    firsts = [path for path in paths if path in catalogue.entries]
    firsts = [path for path in firsts if not catalogue.is_later_piece(path)]
    catalogue.describe(PurePath(storage.locate()).stem, "", firsts)
    for path in sorted({*paths} - {*catalogue.piece_paths}):
        if holds_results(storage, path):  # without results, it is what a crash left half made
            raise DamagedStoreError(
                f"{storage.locate()}: the root's zarr.json is lost or damaged, and so is metadata "
                f"of {path} or of a piece before it. Restore either from a copy, or move that "
                "group's folders away"
            )
        if path in catalogue.entries:
            catalogue.remove(path)
    if any(array.wanted for group in catalogue for array in group.arrays):
        catalogue.end(None)  # it ran in rounds, and nothing says that the last has been
    return catalogue
