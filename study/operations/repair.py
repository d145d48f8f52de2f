"""Finds damaged chunks by their checksums, and computes them again."""

import numpy as np
import zarr

from ..errors import DamagedStoreError
from ..execution.plan import Plan
from ..numerics import BoolArray
from ..spec.load import Source
from ..store.catalogue import Catalogue
from ..store.chunks import Address, ResultArray
from ..store.prepare import rewrite_coordinates
from .run import Workers, execute
from .stored import stored_group


def damaged_chunks(array: ResultArray) -> BoolArray:
    damaged = array.present()
    for address in np.argwhere(damaged).tolist():
        try:
            array.read(Address(*address))
        except DamagedStoreError:
            continue
        damaged[tuple(address)] = False
    return damaged


def damaged_coordinates(catalogue: Catalogue, group: str) -> list[str]:
    root, damaged = zarr.open_group(catalogue.root, mode="r"), []
    for path in catalogue.entries:
        if path.startswith(f"{group}/") and path != f"{group}/result":
            try:
                node = root[path]
                assert isinstance(node, zarr.Array)
                values = np.asarray(node[...])
                if path == f"{group}/n" and tuple(values) != catalogue.array(group).sizes:
                    damaged.append(path)
            except (ValueError, RuntimeError):
                damaged.append(path)
    return damaged


def repair(
    catalogue: Catalogue, damaged: dict[str, BoolArray], scenario: Source | None, workers: Workers
) -> None:
    """`damaged` has the chunks of each group that needs anything, even only its coordinates."""
    groups = [stored_group(catalogue, path, scenario) for path in damaged]
    for group in groups:
        if damaged_coordinates(catalogue, group.path):
            rewrite_coordinates(catalogue.root, group)
    arrays = [catalogue.array(path) for path in damaged]
    execute(groups, Plan(arrays, list(damaged.values())), workers)
