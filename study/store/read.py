"""Opens a store as a lazy DataTree."""

import json
import math
import uuid
from collections.abc import Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.highlevelgraph import HighLevelGraph

from ..errors import DamagedStoreError
from ..numerics import FloatArray
from ..spec.metrics import field_named_by
from .catalogue import Catalogue
from .chunks import ResultArray
from .damage import Found, require_sound
from .describe import labels
from .group import LAYOUT_KEY, Positions, StoredGroup
from .nodes import coordinate_values
from .storage import StoreLike, storage_at

CASE_PARTS = ("loss", "penalty_shape")
WANTED = "replicates_wanted"
PENDING = "fields_pending"
# One Dask task reads many Zarr chunks, since a task for each would cost more than the reading.
TASK_BYTES = 2**24
TASK_FILES = 2000


def open_results(path: StoreLike) -> xr.DataTree:
    """Open a store, also while it fills. No code that the store names is imported.

    Parameters
    ----------
    path : str or path
        A folder or an s3:// URL. If one of its files is damaged, DamagedStoreError names it.

    Returns
    -------
    xarray.DataTree
        `tree["DISTRIBUTION/METHOD"]` has a lazy variable for each field, with n sorted, and
        so is each grid that grew. Fits that have not run are NaN.

    Examples
    --------
    >>> tree = svmstudy.open_results("results/lin2002.zarr")
    >>> tree["tent/spline"]["excess_risk"].mean("replicate").dims
    ('n', 'n_lambda')
    """
    storage = storage_at(path)
    files = require_sound(catalogue := Catalogue.at(storage))
    try:
        nodes = {group.path: _by_field(group, catalogue, files) for group in catalogue}
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise DamagedStoreError(
            f"the metadata of {storage.locate()} is damaged ({error}). If `svmstudy verify` finds "
            "nothing, move the root's zarr.json away, and `svmstudy verify --repair` rebuilds it"
        ) from error
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=catalogue.attributes), **nodes})


def _by_field(group: StoredGroup, catalogue: Catalogue, files: Found) -> xr.Dataset:
    nodes = [_labels(catalogue, array, files) for array in group.arrays]
    labelled = _joined_labels(group, nodes) if len(nodes) > 1 else nodes[0]
    dimensions, values = ("n", "replicate", *group.lengths), _lazy_values(group, "result")
    variables = {name: (dimensions, _field(values, i)) for i, name in enumerate(group.fields)}
    for name, shape in group.vectors.items():
        path = next(array.path for array in group.arrays if name in array.vectors)
        own = catalogue.entries[f"{path}/{name}"]["dimension_names"][-len(shape) :]
        variables[name] = (*dimensions, *own), _lazy_values(group, name)
    dataset = _with_wanted(labelled.assign(variables).assign_attrs(group=group.path), group)
    dataset = _with_pending(dataset, group) if len(nodes) > 1 else dataset
    _show_own_metrics(dataset.attrs)
    if "bayes_risk" in dataset.coords and not dataset["bayes_risk"].ndim:
        dataset.attrs["bayes_risk"] = float(dataset["bayes_risk"])
    if dataset.attrs.get("follows_n"):  # the store may have gained sizes since it was described
        least, *more = np.unique(dataset["d"]).astype(int).tolist()
        dataset.attrs["dimension"] = [least, *more] if more else least
    return dataset


def _lazy_values(group: StoredGroup, name: str) -> Any:
    """Of "result" or of a vector. All are cut alike, as xarray expects of one Dataset."""
    first, fits = group.arrays[0], math.prod(group.method_grids.values())
    widest = max(math.prod(group.shape_of(each)) for each in ("result", *group.vectors))
    blocks = min(TASK_FILES // len(group.arrays), TASK_BYTES // (8 * first.block * fits * widest))
    cells = math.prod(group.sweeps.values())
    split_cells = cells > blocks
    span = first.block * max(1, blocks // (1 if split_cells else cells))
    within = (*group.method_grids.values(), *group.shape_of(name))
    chunks = da.core.normalize_chunks(
        (1, span, *[1 if split_cells else -1] * len(group.sweeps), *within),
        (len(first.sizes), first.replicates, *group.sweeps.values(), *within),
    )
    # A new name each time, since a store that is filling gives other values on each opening.
    token, meta = f"results-{uuid.uuid4().hex}", np.empty((0,) * len(chunks))
    return da.map_blocks(partial(_read_span, group, name), name=token, chunks=chunks, meta=meta)


def _field(values: Any, position: int) -> Any:
    """`values[..., position]`, which Dask takes several times as long to work out."""
    name, column = f"{values.name}-{position}", itemgetter((..., position))
    blocks = np.ndindex(*values.numblocks[:-1])
    layer: Any = {(name, *at): (column, (values.name, *at, 0)) for at in blocks}
    graph = HighLevelGraph.from_collections(name, layer, dependencies=[values])
    return da.Array(graph, name, values.chunks[:-1], dtype=values.dtype)


def _read_span(group: StoredGroup, name: str, block_info: Any = None) -> FloatArray:
    """A span has one n, and either one cell or all."""
    where, sizes = block_info[None], group.arrays[0].sizes
    (position, _), replicates, *rest = where["array-location"]
    sweeps, shape = [*group.sweeps.values()], where["chunk-shape"]
    corner = [low for low, _ in rest[: len(sweeps)]]
    start = int(np.ravel_multi_index(corner, sweeps)) if corner else 0
    cells = range(start, start + math.prod(shape[2 : 2 + len(sweeps)]))
    values = group.read(name, sizes.index(sorted(sizes)[position]), range(*replicates), cells)
    return values.swapaxes(0, 1).reshape(shape)


def _with_wanted(dataset: xr.Dataset, group: StoredGroup) -> xr.Dataset:
    """With the counts of rounds as a coordinate, and without what only filled up a last block."""
    if not any(array.wanted for array in group.arrays):
        return dataset
    first, counts = group.arrays[0], group.counts(array.wanted for array in group.arrays)
    values = np.minimum([counts[n] for n in sorted(counts)], first.replicates)
    values = values.reshape(-1, *group.sweeps.values())
    wanted = xr.Variable(("n", *group.sweeps), values, {"part": "study", "parameter": WANTED})
    if (values[values < first.replicates] % first.block).any():
        inside = dataset["replicate"].variable < wanted
        dataset = dataset.assign({k: v.variable.where(inside) for k, v in dataset.items()})
    dataset.attrs.pop("wanted", None)
    return dataset.assign_coords({WANTED: wanted})


def _with_pending(dataset: xr.Dataset, group: StoredGroup) -> xr.Dataset:
    """While fields are being added, a coordinate marks the samples that still lack them."""
    names, blocks = group.pending()
    if not names:
        return dataset
    first = group.arrays[0]
    flags = blocks[np.argsort(first.sizes)][:, np.arange(first.replicates) // first.block]
    flags = flags.reshape(*flags.shape[:2], *group.sweeps.values())
    said = {"part": "study", "parameter": PENDING, "fields": json.dumps(names)}
    return dataset.assign_coords({PENDING: (("n", "replicate", *group.sweeps), flags, said)})


def _show_own_metrics(attributes: dict[Any, Any]) -> None:
    """Whoever wrote a metric wants to see it, so summaries give it unasked."""
    listed = json.loads(attributes["spec"])["method"].get("metrics", ())
    own = {field_named_by(name) for name in listed if ":" in name}
    if own and "measures" in attributes:
        measures = json.loads(attributes["measures"])
        measures |= {name: measures[name] | {"shown": "mean"} for name in own}
        attributes["measures"] = json.dumps(measures, ensure_ascii=False)


def _labels(catalogue: Catalogue, array: ResultArray, files: Found) -> xr.Dataset:
    """The coordinates and attributes of a piece."""
    shown = {"n": np.argsort(array.sizes), "replicate": slice(array.replicates)}
    coordinates = {}
    for name in sorted({*catalogue.coordinates(array.path)} - {"field"}):
        entry = catalogue.entries[node := f"{array.path}/{name}"]
        values = coordinate_values(node, entry, files)
        whole = xr.Variable(entry.get("dimension_names") or (), values, entry["attributes"])
        coordinates[name] = whole.isel(shown, missing_dims="ignore")
    if coordinates["n"].values.tolist() != sorted(array.sizes):
        raise ValueError(f"{array.path}/n")
    return xr.Dataset(coords=coordinates, attrs=catalogue.entries[array.path]["attributes"])


def _joined_labels(group: StoredGroup, nodes: list[xr.Dataset]) -> xr.Dataset:
    """From the coordinates and attributes of each piece."""
    first, sweeps = nodes[0], [*group.sweeps]
    nodes = [node.reindex(n=first["n"]) for node in nodes]
    coordinates = {name: first[name].variable for name in ("n", "replicate")}
    for name, values in group.grids.items():
        latest = next(node for node in reversed(nodes) if name in node.dims)
        coordinates[name] = xr.Variable(name, labels(values), latest[name].attrs)
    cases = [*sweeps, *(d for d in group.grids if coordinates[d].attrs["part"] in CASE_PARTS)]
    for name in dict.fromkeys(str(name) for node in nodes for name in node.coords):
        if name not in coordinates:
            pairs = zip(nodes, group.pieces, strict=True)
            parts = [(node[name].variable, p.positions) for node, p in pairs if name in node.coords]
            if name.startswith("bayes_risk"):  # an exact one has no standard error stored
                coordinates[name] = assembled(parts, group.lengths, sweeps, fill=0.0)
            else:
                by_case = name not in parts[0][0].dims and parts[0][0].attrs.get("role")
                coordinates[name] = assembled(parts, group.lengths, cases if by_case else ())
    # The last piece describes the whole, and the first has the longest history.
    history = {key: first.attrs[key] for key in ("replicates", "revision", "versions")}
    attributes = {key: value for key, value in nodes[-1].attrs.items() if key != LAYOUT_KEY}
    return xr.Dataset(coords=coordinates, attrs=attributes | history)


def assembled(
    parts: Sequence[tuple[xr.Variable, Positions]],
    lengths: Mapping[str, int],
    leading: Sequence[str] = (),
    fill: float = np.nan,
) -> xr.Variable:
    """One variable from those of pieces, of which the first counts where they overlap.

    It has the `leading` grids, and any other dimension that a piece gives it. What is no grid is
    as long as in any piece.
    """
    widest = max((variable for variable, _ in parts), key=lambda variable: variable.ndim)
    dims = [*dict.fromkeys([*leading, *map(str, widest.dims)])]
    shape = [lengths.get(d) or max(variable.sizes[d] for variable, _ in parts) for d in dims]
    values = np.full(shape, fill if widest.dtype.kind == "f" else 0, widest.dtype)
    for variable, positions in reversed(parts):
        where = {d: positions[d] if d in lengths else range(variable.sizes[d]) for d in dims}
        own = variable.to_base_variable().set_dims({d: len(each) for d, each in where.items()})
        values[np.ix_(*where.values())] = own.values
    return xr.Variable(dims, values, widest.attrs)
