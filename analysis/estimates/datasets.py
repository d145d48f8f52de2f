"""Reads the labels that a store puts on its datasets."""

import json
import os
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

import xarray as xr

import svmstudy
from svmstudy.errors import InputError, require, unknown

Data = xr.Dataset | xr.DataTree
Results = xr.DataTree | str | os.PathLike[str]  # a whole store, opened or not
PENALTY_DIMENSIONS = ("lam", "n_lambda", "C", "scale")


def as_dataset(data: Data) -> xr.Dataset:
    if isinstance(data, xr.Dataset):
        return data
    require(isinstance(data, xr.DataTree), f"expected a Dataset or a tree's node, got {type(data)}")
    inside = ", ".join(leaf.path.lstrip("/") for leaf in data.leaves)
    require(data.data_vars, f'choose one group of the tree, as in tree["…"]: {inside}')
    return data.to_dataset()


def groups_of(results: Results) -> dict[str, xr.Dataset]:
    tree = results if isinstance(results, xr.DataTree) else svmstudy.open_results(results)
    return {leaf.path.lstrip("/"): leaf.to_dataset() for leaf in tree.leaves if leaf.data_vars}


def stored_name(metric: str, known: Iterable[Any]) -> str:
    """The field that `metric` means, in any letter case."""
    require(isinstance(metric, str), f"expected the name of one metric, got {metric!r:.80}")
    names = [*map(str, known)]
    for name in [metric] if metric in names else names:
        if name.lower() == metric.lower():
            return name
    from svmstudy.measures import MEASURES  # loads Numba, which no estimate needs

    unlisted = f'"{metric}" is not stored. It must be listed in "metrics", and have a meaning here'
    raise InputError(unlisted if metric in MEASURES else unknown("metric", metric, names))


def values_of(dataset: xr.Dataset, metric: str) -> xr.DataArray:
    """A field or a chosen parameter, without the coordinates that vary with the replicate."""
    if not (isinstance(metric, str) and metric in dataset.coords):
        metric = stored_name(metric, dataset.data_vars)
    require("replicate" in dataset.dims, 'this needs the dimension "replicate"')
    values = dataset[metric]
    values = values.drop_vars([name for name in values.coords if name not in values.dims])
    if "replicate" not in values.dims:
        values = values.expand_dims(replicate=dataset["replicate"].values)
    return values.drop_attrs(deep=False)


def stored(dataset: xr.Dataset, key: str) -> Any:
    """An attribute that holds JSON, or None."""
    return json.loads(dataset.attrs.get(key, "null"))


def method_of(dataset: xr.Dataset) -> dict[str, Any]:
    """The method's table in the spec. A dataset made by hand has an empty one."""
    return dict((stored(dataset, "spec") or {}).get("method", {}))


def kept_dimensions(data: xr.Dataset | xr.DataArray) -> list[str]:
    return [str(name) for name in data.dims if name not in ("n", "replicate")]


def cells(data: xr.Dataset | xr.DataArray, dimensions: list[str]) -> Iterator[dict[str, Any]]:
    """Every combination of labels on these dimensions."""
    for labels in product(*(data[name].values.tolist() for name in dimensions)):
        yield dict(zip(dimensions, labels, strict=True))


def describe_cell(cell: dict[str, Any]) -> str:
    return ", ".join(
        f"{name} = {value:.6g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in cell.items()
    )


def parameter_at(cell: xr.Dataset, given: Any, dimension: str) -> Any:
    """A parameter of the spec in one cell. None if it was tuned, and so has no one value."""
    if not isinstance(given, list):
        return given
    fixed = dimension in cell.coords and cell[dimension].ndim == 0
    return cell[dimension].item() if fixed else None


def loss_at(cell: xr.Dataset) -> dict[str, Any]:
    """The loss's table in one cell, or an empty one for an outside estimator."""
    loss = method_of(cell).get("loss", {})
    return {key: parameter_at(cell, value, f"loss_{key}") for key, value in loss.items()}


def is_standard_binary(dataset: xr.Dataset) -> bool:
    """Two classes, equal costs, an unbiased sample and the rule sign(f)."""
    spec = stored(dataset, "spec")
    special = {"cost", "sampling_shares", "threshold", "multiclass"}
    return dataset.attrs["classes"] == 2 and not special & {*spec["distribution"], *spec["method"]}
