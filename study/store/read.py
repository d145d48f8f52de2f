"""Opens a store as a lazy DataTree."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from zarr.storage import LocalStore

from ..errors import DamagedStoreError
from ..spec.metrics import field_named_by
from .catalogue import LAYOUT_KEY, Catalogue
from .chunks import ResultArray
from .damage import require_sound
from .describe import labels
from .pieces import Layout, assembled, boxes_of
from .spans import Whole
from .wanted import with_wanted

CASE_PARTS = ("loss", "penalty_shape")


def open_results(path: str | os.PathLike[str]) -> xr.DataTree:
    """Open a store, also while it fills. No code that the store names is imported.

    Parameters
    ----------
    path : str or path
        The store. If one of its files is damaged, DamagedStoreError names it.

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
    catalogue = Catalogue.at(path)
    require_sound(catalogue)
    folder: Any = LocalStore(catalogue.root, read_only=True)  # a path with :: would be a URL
    try:
        stored = xr.open_groups(folder, engine="zarr", chunks=None, consolidated=True)
        nodes = {group: _by_field(catalogue, group, stored) for group in catalogue.groups}
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise DamagedStoreError(
            f"the metadata of {catalogue.root} is damaged ({error}). If `svmstudy verify` finds "
            "nothing, move the root's zarr.json away, and `svmstudy verify --repair` rebuilds it"
        ) from error
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=catalogue.attributes), **nodes})


def _by_field(catalogue: Catalogue, group: str, stored: Mapping[str, xr.Dataset]) -> xr.Dataset:
    arrays = catalogue.arrays(group)
    pieces = [stored[f"/{array.group}"] for array in arrays]
    labelled = [_labels(piece, array) for piece, array in zip(pieces, arrays, strict=True)]
    fields = [*dict.fromkeys(name for array in arrays for name in array.fields)]
    dataset, grids = labelled[0], catalogue.grids(group)
    if layout := Layout.of(catalogue, group):
        grids = [*layout.grids]
        sweeps = grids[: max(len(array.sweep_shape) for array in arrays)]
        dataset = _joined_labels(labelled, layout, sweeps)
        fields.sort(key=[*json.loads(dataset.attrs["measures"])].index)
    sizes = {name: dataset.sizes[name] for name in grids}
    whole = Whole.of(arrays, boxes_of(catalogue, group), sizes, fields)
    dimensions, values = ("n", "replicate", *grids), whole.lazy_values("result")
    variables = {name: (dimensions, values[..., i]) for i, name in enumerate(fields)}
    for piece, array in zip(pieces, arrays, strict=True):
        for name, shape in array.vectors.items():
            if name not in variables:
                own = map(str, piece[name].dims[-len(shape) :])
                variables[name] = (*dimensions, *own), whole.lazy_values(name)
    dataset = dataset.assign(variables).assign_attrs(group=group)
    dataset = with_wanted(dataset, catalogue, group)
    _show_own_metrics(dataset.attrs)
    if "bayes_risk" in dataset.coords and not dataset["bayes_risk"].ndim:
        dataset.attrs["bayes_risk"] = float(dataset["bayes_risk"])
    return dataset


def _show_own_metrics(attributes: dict[Any, Any]) -> None:
    """Whoever wrote a metric wants to see it, so summaries give it unasked."""
    listed = json.loads(attributes["spec"])["method"].get("metrics", ())
    own = {field_named_by(name) for name in listed if ":" in name}
    if own and "measures" in attributes:
        measures = json.loads(attributes["measures"])
        measures |= {name: measures[name] | {"shown": "mean"} for name in own}
        attributes["measures"] = json.dumps(measures, ensure_ascii=False)


def _labels(piece: xr.Dataset, array: ResultArray) -> xr.Dataset:
    found = piece.drop_vars(["result", "field", *array.vectors])
    found = found.isel(n=np.argsort(array.sizes), replicate=slice(array.replicates))
    if found["n"].values.tolist() != sorted(array.sizes):
        raise ValueError(f"{array.group}/n")
    return found.load().drop_encoding()


def _joined_labels(pieces: list[xr.Dataset], layout: Layout, sweeps: list[str]) -> xr.Dataset:
    first = pieces[0]
    pieces = [piece.reindex(n=first["n"]) for piece in pieces]
    coordinates = {name: first[name].variable for name in ("n", "replicate")}
    for name, values in layout.grids.items():
        latest = next(piece for piece in reversed(pieces) if name in piece.dims)
        coordinates[name] = xr.Variable(name, labels(values), latest[name].attrs)
    sizes = {name: len(values) for name, values in layout.grids.items()}
    part_of = {name: coordinates[name].attrs["part"] for name in layout.grids}
    cases = [*sweeps, *(name for name in layout.grids if part_of[name] in CASE_PARTS)]
    for name in dict.fromkeys(str(name) for piece in pieces for name in piece.coords):
        if name not in coordinates:
            pairs = zip(pieces, layout.boxes, strict=True)
            parts = [(piece[name].variable, box) for piece, box in pairs if name in piece.coords]
            if name.startswith("bayes_risk"):  # an exact one has no standard error stored
                coordinates[name] = assembled(parts, sizes, sweeps, fill=0.0)
            else:
                by_case = name not in parts[0][0].dims and name != "lam"
                coordinates[name] = assembled(parts, sizes, cases if by_case else ())
    # The last piece describes the whole, and the first has the longest history.
    history = {key: first.attrs[key] for key in ("replicates", "revision", "versions")}
    attributes = {key: value for key, value in pieces[-1].attrs.items() if key != LAYOUT_KEY}
    return xr.Dataset(coords=coordinates, attrs=attributes | history)
