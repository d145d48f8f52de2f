"""From what a caller gives to datasets, their fields and their cells."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from numbers import Real
from typing import Any

import xarray as xr

import svmstudy
from svmstudy.errors import InputError, require, unknown

from .coordinates import with_dimension
from .meanings import method_of, parameter_of, title_of, uses_labels, variables_in

WANTED = "replicates_wanted"  # the coordinate that `open_results` gives a study in rounds
PENDING = "fields_pending"  # and the one that it gives a store that is gaining fields
Data = xr.Dataset | xr.DataTree
# A whole store, opened or not, or several that are read as one.
Results = xr.DataTree | str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def require_type(value: object, kinds: Any, wanted: str) -> None:
    """`wanted` is a sentence such as "level must be a number"."""
    if not isinstance(value, kinds):
        raise InputError(f"{wanted}, got {type(value).__name__}")


def require_numbers(**options: object) -> None:
    for name, value in options.items():
        require_type(value, Real | None, f"{name} must be a number")


def require_dimension(data: xr.Dataset, name: object) -> None:
    known = [*map(str, data.dims)]
    require(name in known, unknown("dimension", name, known))


def as_names(given: str | Iterable[str] | None, option: str) -> list[str]:
    require_type(given, Iterable | None, f"{option} must be a name or a list of names")
    return [given] if isinstance(given, str) else [] if given is None else [*given]


def as_dataset(data: Data) -> xr.Dataset:
    if isinstance(data, xr.Dataset):
        return data
    require_type(data, xr.DataTree, "expected a Dataset or a tree's node")
    inside = ", ".join(leaf.path.lstrip("/") for leaf in data.leaves)
    require(data.data_vars, f'choose one group of the tree, as in tree["…"]: {inside}')
    return _titled(data)


def _titled(node: xr.DataTree) -> xr.Dataset:
    """With what the root says of how to show it."""
    said = node.root.attrs
    return node.to_dataset().assign_attrs(
        {k: said[k] for k in ("titles", "main_metric") if k in said}
    )


def as_tree(results: Results) -> xr.DataTree:
    if isinstance(results, Sequence) and not isinstance(results, str):
        from svmstudy.operations.merge import open_together

        are_paths = all(isinstance(each, str | os.PathLike) for each in results)
        require(results and are_paths, "expected a list with the paths of one store or more")
        return svmstudy.open_results(results[0]) if len(results) == 1 else open_together(results)
    wanted = "expected the path of a store, or the tree that open_results returns"
    require_type(results, xr.DataTree | str | os.PathLike, wanted)
    return results if isinstance(results, xr.DataTree) else svmstudy.open_results(results)


def groups_of(results: Results) -> dict[str, xr.Dataset]:
    leaves = as_tree(results).leaves
    return {leaf.path.lstrip("/"): _titled(leaf) for leaf in leaves if leaf.data_vars}


def stored_name(metric: str, *datasets: xr.Dataset) -> str:
    """The field or formula that `metric` means, in any letter case. One dataset must have it."""
    require(isinstance(metric, str), f"expected the name of one metric, got {metric!r:.80}")
    names = [*dict.fromkeys(str(name) for dataset in datasets for name in dataset)]
    for name in [metric] if metric in names else names:
        if name.lower() == metric.lower():
            return name
    if not metric.isidentifier():
        return _stored_formula(metric, datasets)
    from svmstudy.measures import MEASURES  # loads Numba, which no estimate needs

    # A field that exists gets no suggestion: the nearest to cv_error would be train_error.
    field = metric.lower()
    require(field in MEASURES, unknown("metric", metric, names))
    from svmstudy.measures.needs import KNOWN_P

    if KNOWN_P in MEASURES[field].needs and all(map(uses_labels, datasets)):
        raise InputError(f'"{field}" needs p, which is unknown here. Scores such as "risk" do not')
    for method in filter(None, map(method_of, datasets)):
        listed = method.get("metrics", ["default"])
        if field in listed or ("default" in listed and MEASURES[field].default):
            raise InputError(
                f'"{field}" is not stored, although "metrics" asks for it: it has no meaning for '
                "this method on this distribution"
            )
    raise InputError(f'"{field}" is not stored. It must be listed in "metrics"')


def _stored_formula(text: str, datasets: Sequence[xr.Dataset]) -> str:
    from svmstudy.spec.metric_formulas import (
        tidy_formula,  # loads Numba, which no plain field needs
    )

    datasets = [*map(with_dimension, datasets)]
    formula = tidy_formula(text, [str(name) for each in datasets for name in each.variables])
    if not any(has_metric(dataset, formula) for dataset in datasets):
        for name in variables_in(datasets[0], formula):
            if not any(name in dataset.variables for dataset in datasets):
                stored_name(name, *datasets)
        raise InputError(f'no group has numbers for all the names in "{formula}"')
    return formula


def has_metric(dataset: xr.Dataset, metric: str) -> bool:
    """For a name from `stored_name`."""
    names = variables_in(dataset, metric)
    dataset = with_dimension(dataset) if "d" in names else dataset
    numbers = all(name in dataset and dataset[name].dtype.kind in "iufb" for name in names)
    return metric in dataset or bool(names and numbers)


def field_of(dataset: xr.Dataset, metric: str) -> xr.DataArray:
    """A field, a coordinate or a formula of them."""
    if not (isinstance(metric, str) and metric in dataset.coords):
        metric = stored_name(metric, dataset)
    if metric in dataset.variables:
        return dataset[metric]
    from svmstudy.spec.metric_formulas import value_of

    names = variables_in(dataset, metric)
    dataset = with_dimension(dataset) if "d" in names else dataset
    values: xr.DataArray = xr.apply_ufunc(
        lambda *arrays: value_of(metric, dict(zip(names, arrays, strict=True))),
        *(dataset[name] for name in names),
        dask="parallelized",
        output_dtypes=[float],
        keep_attrs="drop",
    )
    order = dict.fromkeys(name for field in dataset.data_vars.values() for name in field.dims)
    values = values.transpose(*order, ..., missing_dims="ignore").rename(metric)
    return values.assign_coords({name: dataset[name].variable for name in values.indexes})


def values_of(dataset: xr.Dataset, metric: str) -> xr.DataArray:
    """As `field_of`, without the coordinates that vary with the replicate."""
    values = field_of(dataset, metric)
    require("replicate" in dataset.dims, 'this needs the dimension "replicate"')
    values = values.drop_vars([name for name in values.coords if name not in values.dims])
    if "replicate" not in values.dims:
        values = values.expand_dims(replicate=dataset["replicate"].values)
        if WANTED in dataset.coords:
            values = values.where(is_wanted(dataset))
    return values.drop_attrs(deep=False)


def labelled(variables: Mapping[str, Any], *sources: xr.Dataset | xr.DataArray) -> xr.Dataset:
    """With the labels that the sources have for its dimensions.

    Estimates are worked out on bare Variables of one dataset, and labelled at the end. On
    DataArrays every step would compare the labels, at many times the cost of its arithmetic.
    """
    dimensions = {name for variable in variables.values() for name in variable.dims}
    labels = {
        name: variable
        for each in sources
        for name, variable in each.coords.variables.items()
        if name in dimensions and variable.dims == (name,)
    }
    return xr.Dataset({**labels, **variables})


def moved_by_bayes_error(dataset: xr.Dataset, metric: str) -> list[xr.DataArray]:
    """The values if the Bayes risk were one standard error lower, and higher. Empty if it is exact
    or the metric does not use it. `risk` is stored as the Bayes risk plus the excess risk."""
    names = {"risk", "bayes_risk"} & {*variables_in(dataset, str(field_of(dataset, metric).name))}
    if not names or "bayes_risk_se" not in dataset.coords:
        return []
    error = dataset["bayes_risk_se"].variable
    moved = ({name: dataset[name].variable + sign * error for name in names} for sign in (-1, 1))
    return [values_of(dataset.assign(each), metric) for each in moved]


def is_wanted(dataset: xr.Dataset) -> xr.Variable:
    """After `until`, sizes and cells differ in their replicates, and NaN pads the shorter."""
    if WANTED not in dataset.coords or "replicate" not in dataset.coords:
        return xr.Variable((), True)
    return dataset["replicate"].variable < dataset[WANTED].variable


def is_pending(dataset: xr.Dataset, fields: Iterable[str]) -> xr.Variable:
    """Where one of these fields has been added to the study, and some fits still lack it."""
    if PENDING in dataset.coords and {*fields} & {*json.loads(dataset[PENDING].attrs["fields"])}:
        return dataset[PENDING].variable
    return xr.Variable((), False)


def kept_dimensions(data: xr.Dataset | xr.DataArray) -> list[str]:
    """Without those that lie within one fit's value, such as `feature`."""
    within = dimensions_within(data.coords.to_dataset())
    return [str(name) for name in data.dims if name not in ("n", "replicate", *within)]


def dimensions_within(dataset: xr.Dataset) -> list[str]:
    names = map(str, dataset.dims)
    return [name for name in names if parameter_of(dataset, name).role == "within"]


def without_vectors(dataset: xr.Dataset) -> xr.Dataset:
    """The fields that have one number for each fit."""
    return dataset.drop_dims(dimensions_within(dataset))


def cells(data: xr.Dataset | xr.DataArray, dimensions: list[str]) -> Iterator[dict[str, Any]]:
    """Every combination of labels on these dimensions."""
    for labels in product(*(data[name].values.tolist() for name in dimensions)):
        yield dict(zip(dimensions, labels, strict=True))


def describe_titled(dataset: xr.Dataset, cell: dict[str, Any]) -> str:
    return ", ".join(describe_cell({title_of(dataset, k): value}) for k, value in cell.items())


def describe_cell(cell: dict[str, Any]) -> str:
    return ", ".join(
        f"{name} = {value:.6g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in cell.items()
    )
