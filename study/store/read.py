"""Opens a store as a lazy DataTree."""

import math
import os
import uuid
import warnings
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from zarr.storage import LocalStore

from ..errors import DamagedStoreError
from ..numerics import FloatArray
from .catalogue import Catalogue
from .chunks import ADVICE, Address, ResultArray
from .damage import require_sound

# One Dask task reads many Zarr chunks, since a task for each would cost more than the reading.
TASK_BYTES = 2**24
TASK_FILES = 2000


def open_results(path: str | os.PathLike[str]) -> xr.DataTree:
    """Open a store, also while it fills. No code that the store names is imported.

    Parameters
    ----------
    path : str or path
        The store. If one of its files is damaged, DamagedStoreError names it.

    Returns
    -------
    xarray.DataTree
        `tree["DISTRIBUTION/METHOD"]` has a lazy variable for each field, with n sorted. Fits
        that have not run are NaN.

    Examples
    --------
    >>> tree = svmstudy.open_results("results/lin2002.zarr")
    >>> tree["tent/spline"]["excess_risk"].mean("replicate").dims
    ('n', 'n_lambda')
    """
    catalogue = Catalogue.at(path)
    require_sound(catalogue)
    folder: Any = LocalStore(catalogue.root, read_only=True)  # a path with :: would be a URL
    try:
        stored = xr.open_groups(folder, engine="zarr", chunks=None, consolidated=True)
        nodes = {g: _by_field(stored[f"/{g}"], catalogue.array(g)) for g in catalogue.groups}
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise DamagedStoreError(
            f"the metadata of {catalogue.root} is damaged ({error}). If `svmstudy verify` finds "
            "nothing, move the root's zarr.json away, and `svmstudy verify --repair` rebuilds it"
        ) from error
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=catalogue.attributes), **nodes})


def _by_field(stored: xr.Dataset, array: ResultArray) -> xr.Dataset:
    order = np.argsort(array.sizes).tolist()
    dimensions = stored["result"].dims[:-1]
    values = _lazy_values(array, order, "result")
    labels = stored.drop_vars(["result", "field", *array.vectors])
    labels = labels.isel(n=order, replicate=slice(array.replicates))
    if labels["n"].values.tolist() != sorted(array.sizes):
        raise ValueError(f"{array.group}/n")
    fields = {name: (dimensions, values[..., i]) for i, name in enumerate(array.fields)}
    for name in array.vectors:
        fields[name] = stored[name].dims, _lazy_values(array, order, name)
    dataset = labels.load().drop_encoding().assign(fields).assign_attrs(group=array.group)
    if "bayes_risk" in dataset.coords and not array.sweep_shape:
        dataset.attrs["bayes_risk"] = float(dataset["bayes_risk"])
    return dataset


def _lazy_values(array: ResultArray, order: list[int], source: str) -> Any:
    cells, shape = array.chunk_counts[2], array.chunk_shape_of(source)
    # All variables get the same pieces, as xarray expects of one Dataset.
    largest = max(math.prod(array.chunk_shape_of(name)) for name in ("result", *array.vectors))
    files = min(TASK_FILES, TASK_BYTES // (8 * largest))
    split_cells = cells > files
    span = array.block * max(1, files // (1 if split_cells else cells))
    chunks = da.core.normalize_chunks(
        (1, span, *[1 if split_cells else -1] * len(array.sweep_shape), *shape[1:]),
        (len(order), array.replicates, *array.sweep_shape, *shape[1:]),
    )
    # A new name each time, since a store that is filling gives other values on each opening.
    name = f"results-{uuid.uuid4().hex}"
    meta = np.empty((0,) * len(chunks))
    read = partial(_read_span, array, order, source)
    return da.map_blocks(read, name=name, chunks=chunks, meta=meta)


def _read_span(
    array: ResultArray, order: list[int], source: str, block_info: Any = None
) -> FloatArray:
    where = block_info[None]
    (position, _), (start, stop), *rest = where["array-location"]
    corner = [first for first, _ in rest[: len(array.sweep_shape)]]
    values = np.full(where["chunk-shape"], np.nan)
    for offset in np.ndindex(values.shape[2 : 2 + len(corner)]):
        cell = np.ravel_multi_index(np.add(corner, offset), array.sweep_shape) if corner else 0
        for first in range(start, stop, array.block):
            address = Address(order[position], first // array.block, int(cell))
            if (chunk := array.read(address, source)) is not None:
                failed = source == "result" and array.has_failed_fits(chunk)
                if failed and array.lacks_failures(address, chunk):
                    lost = array.failure_path(address)
                    warnings.warn(f"{lost} is lost or damaged. {ADVICE}", stacklevel=1)
                rows = slice(first - start, first - start + array.block)
                values[0, rows][(slice(None), *offset)] = chunk[: stop - first]
    array.require_current(order[position])
    return values
