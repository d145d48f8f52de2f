"""Finds the files of a group's metadata and coordinates that are lost or damaged.

Zarr cannot: it never reads a node's own `zarr.json` beside the root's copy, and it reads a lost
chunk as zeros.
"""

import warnings
from enum import Enum
from pathlib import Path

import numpy as np

from ..errors import DamagedStoreError
from .catalogue import Catalogue, read_node
from .chunks import ADVICE, Address, decoded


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


def faults_in(catalogue: Catalogue, group: str) -> dict[Path, Fault]:
    found = {}
    for node in catalogue.nodes_of(group):
        file = catalogue.root / node / "zarr.json"
        document = read_node(file)
        if document != catalogue.entries[node]:
            found[file] = Fault.DIFFERS if document else Fault.LOST
    for chunk, name in catalogue.coordinate_chunks(group).items():
        if fault := _fault_of_coordinate(catalogue, group, name, chunk):
            found[chunk] = fault
    return found


def require_sound(catalogue: Catalogue) -> None:
    """Raise if a file is surely damaged, and warn if it may be."""
    for piece in catalogue.all_pieces:
        for file, fault in faults_in(catalogue, piece).items():
            if fault is Fault.LOST:
                raise DamagedStoreError(f"{file} {fault.value}")
            warnings.warn(f"{file} {fault.value}", stacklevel=3)


def _fault_of_coordinate(catalogue: Catalogue, group: str, name: str, chunk: Path) -> Fault | None:
    if chunk.is_file():
        return None if decoded(chunk.read_bytes()) else Fault.LOST
    if "measures" in catalogue.group_attributes(group):
        return Fault.LOST
    # The group is release 1's, which wrote no chunk that holds only zeros.
    if name == "bayes_risk":
        return _fault_of_absent_bayes_risk(catalogue, group)
    only_zero = name == "replicate" and catalogue.entries[f"{group}/replicate"]["shape"] == [1]
    return None if only_zero else Fault.LOST


def _fault_of_absent_bayes_risk(catalogue: Catalogue, group: str) -> Fault | None:
    """It is `risk` less `excess_risk`, so one scored fit of each cell shows whether it is zero."""
    array = catalogue.array(group)
    if not {"risk", "excess_risk"} <= {*array.fields}:
        return Fault.ZERO_OR_LOST
    risk, excess = array.fields.index("risk"), array.fields.index("excess_risk")
    unseen = set(range(array.chunk_counts[2]))
    for address in map(Address._make, np.argwhere(array.present()).tolist()):
        if address.cell in unseen and (values := array.read_if_sound(address)) is not None:
            difference = values[..., risk] - values[..., excess]
            if (difference > 0).any():
                return Fault.LOST
            if (difference == 0).any():
                unseen.remove(address.cell)
    return Fault.ZERO_OR_LOST if unseen else None
