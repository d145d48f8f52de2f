"""What a table or a figure can go by beside the dimensions: d, the numbers that a scenario's
formulas come to, and formulas of these, such as d/n."""

from typing import Any

import numpy as np
import xarray as xr

from svmstudy.errors import require, unknown

from .meanings import coordinate_of, is_scheduled, stored

DIGITS = 12  # to which two cells must agree if they are to have one value
RATIO = "d/n"


def dimension_of(dataset: xr.Dataset) -> xr.Variable | None:
    """That of x in each cell. None if the dataset does not tell."""
    if "d" in dataset.coords and dataset["d"].attrs.get("part") == "distribution":
        return dataset["d"].variable
    stated: Any = dataset.attrs.get("dimension")
    if np.ndim(stated) == 0:
        return None if stated is None else xr.Variable((), stated)
    table = (stored(dataset, "spec") or {}).get("distribution", {})
    given = {"noise_features": table.get("noise_features", 0), "dimension": table.get("dimension")}
    if any(isinstance(each, str) for each in given.values()):
        return None
    given["dimension"] = given["dimension"] or min(stated) - np.min(given["noise_features"])
    # A user's own class may find its dimension in another way.
    if {*np.add.outer(*given.values()).ravel().tolist()} != {*stated}:
        return None
    total = xr.Variable((), 0)
    for key, value in given.items():
        name = coordinate_of(dataset, "distribution", key)
        if name is None and np.size(value) > 1:
            return None
        total = total + (dataset[name].variable.to_base_variable() if name else np.max(value))
    return total


def with_dimension(dataset: xr.Dataset) -> xr.Dataset:
    """With the coordinate d, unless the user has given that name to something else."""
    if "d" in dataset.variables or (found := dimension_of(dataset)) is None:
        return dataset
    said = {"part": "distribution", "parameter": "d"}
    return dataset.assign_coords(d=xr.Variable(found.dims, found.data, said))


def with_scheduled(result: xr.Dataset, dataset: xr.Dataset) -> xr.Dataset:
    """An estimate, with those of the dataset's scheduled numbers that all replicates share."""
    names = (name for name in dataset.coords if is_scheduled(dataset, str(name)))
    shared = (name for name in names if {*dataset[name].dims} <= {*result.dims})
    return result.assign_coords({name: dataset[name].variable.compute() for name in shared})


def coordinate_names(dataset: xr.Dataset) -> list[str]:
    """Those that a formula may use."""
    return [
        str(name)
        for name, each in with_dimension(dataset).coords.items()
        if each.dtype.kind in "iuf" and name != "replicate"
        if each.attrs.get("role") != "within" and each.attrs.get("part") != "study"
    ]


def coordinate_formula(text: str, known: list[str]) -> str:
    """Checked, and in one spelling."""
    from svmstudy.spec.metric_formulas import tidy_formula, variables_of  # loads Numba

    require(isinstance(text, str), unknown("dimension", text, known))
    formula = tidy_formula(text, known)
    names = variables_of(formula, known)
    for name in names or [text]:
        require(name in known, unknown("dimension", name, known))
    return formula.replace(" / ", "/")


def coordinate_values(dataset: xr.Dataset, formula: str) -> xr.Variable | None:
    """For a result of `coordinate_formula`. None if the dataset lacks one of its names."""
    from svmstudy.spec.metric_formulas import value_of, variables_of

    dataset, known = with_dimension(dataset), coordinate_names(dataset)
    names = variables_of(formula, known)
    if not {*names} <= {*known}:
        return None
    inputs = xr.broadcast(*(dataset[name].reset_coords(drop=True) for name in names))
    values = value_of(formula, {k: each.values for k, each in zip(names, inputs, strict=True)})
    rounded = [float(f"{value:.{DIGITS}g}") for value in values.ravel()]
    return xr.Variable(inputs[0].dims, np.reshape(rounded, values.shape))


def leading_dimension(values: xr.Variable) -> str:
    """The one along which they take most values. Another goes before n."""

    def distinct(name: str) -> tuple[float, bool]:
        lines = values.transpose(..., name).values.reshape(-1, values.sizes[name])
        return max(len({*line}) for line in lines), name != "n"

    return max(map(str, values.dims), key=distinct)


def follows_n(dataset: xr.Dataset) -> bool:
    """Whether the distribution differs between the sizes."""
    return bool(dataset.attrs.get("follows_n"))


def ratio_sweep(dataset: xr.Dataset) -> str | None:
    """The dimension that sweeps d/n, if d or the number of noise features is in proportion to n."""
    if not follows_n(dataset) or (d := dimension_of(dataset)) is None or "n" not in d.dims:
        return None
    n, noise = dataset["n"].variable, coordinate_of(dataset, "distribution", "noise_features")
    counts = [d, dataset[noise].variable] if noise else [d]
    # Some ratio must round to the count at every n.
    is_steady = any((((k - 0.5) / n).max("n") <= ((k + 0.5) / n).min("n")).all() for k in counts)
    swept = [str(name) for name in d.dims if name != "n" and (d != d.isel({name: 0})).any()]
    return swept[0] if is_steady and len(swept) == 1 else None
