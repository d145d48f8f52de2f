"""What a store says of its coordinates and fields. Where it is silent, `unlabelled` answers."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

import xarray as xr

from . import unlabelled


class Parameter(NamedTuple):
    """The coordinate `loss_q` is the parameter "q" of the part "loss", and its role is "kept"."""

    part: str | None
    name: str
    role: str


class Measure(NamedTuple):
    """None means not known, or for `better` that the field has no direction."""

    title: str
    oracle: bool | None = None
    better: str | None = None
    noisy: bool = False  # estimated on Sobol points
    shown: str | None = None  # "mean" or "rate", if tables show it unasked


def stored(dataset: xr.Dataset | xr.DataTree, key: str) -> Any:
    """An attribute that holds JSON, or None."""
    return json.loads(dataset.attrs.get(key, "null"))


def method_of(dataset: xr.Dataset) -> dict[str, Any]:
    """The method's table in the spec. A dataset made by hand has an empty one."""
    return dict((stored(dataset, "spec") or {}).get("method", {}))


def parameter_of(dataset: xr.Dataset, coordinate: str) -> Parameter:
    said = dataset[coordinate].attrs
    if "part" in said:
        part, name = said["part"], said["parameter"]
    else:
        part, name = unlabelled.part_and_name(coordinate, method_of(dataset))
    return Parameter(part, name, said.get("role") or unlabelled.role(part, name))


def measure_of(dataset: xr.Dataset, field: str) -> Measure:
    if field not in dataset.variables and not field.isidentifier():
        return _measure_of_formula(dataset, field)
    measures = stored(dataset, "measures")
    if measures is None:
        return Measure(*unlabelled.measure(field, "points" in dataset.attrs))
    said = measures.get(field, {"title": field})
    return Measure(**{key: said[key] for key in Measure._fields if key in said})


def variables_in(dataset: xr.Dataset, metric: str) -> list[str]:
    """The metric itself, or those in a formula."""
    if metric in dataset.variables or metric.isidentifier():
        return [metric]
    from svmstudy.spec.metric_formulas import (
        variables_of,  # loads Numba, which no plain field needs
    )

    return variables_of(metric, [*map(str, dataset.variables)])


def _measure_of_formula(dataset: xr.Dataset, formula: str) -> Measure:
    """It counts as a criterion to minimise, unless one of its fields may speak against that."""
    names = variables_in(dataset, formula)
    parts = [measure_of(dataset, name) for name in names if name in dataset.data_vars]
    oracles = {part.oracle for part in parts} | {"bayes_risk" in names}
    oracle = True if True in oracles else None if None in oracles else False
    doubt = any(p.better == "higher" or (p.better is None and p.oracle is None) for p in parts)
    return Measure(formula, oracle, None if doubt else "lower", any(p.noisy for p in parts))


def better_of(dataset: xr.Dataset, field: str) -> str | None:
    """By a rule of the scenario that tunes by this field, and else by the measure."""
    rules = [stored(dataset, "select") or {}, *(stored(dataset, "rules") or {}).values()]
    said = (rule["better"] for rule in rules if rule.get("metric") == field and "better" in rule)
    return next(said, None) or measure_of(dataset, field).better


def coordinate_of(dataset: xr.Dataset, part: str, name: str) -> str | None:
    """The coordinate that holds this parameter, if there is one."""
    coordinates = map(str, dataset.coords)
    return next((c for c in coordinates if parameter_of(dataset, c)[:2] == (part, name)), None)


def is_penalty_strength(dataset: xr.Dataset, coordinate: str) -> bool:
    part, name, _ = parameter_of(dataset, coordinate)
    return part == "penalty" and name in ("lam", "n_lambda", "C", "scale")


def value_at(cell: xr.Dataset, part: str, name: str, in_spec: Any) -> Any:
    """A parameter's value in one cell. None if it was tuned, and so has no one value."""
    if not isinstance(in_spec, list):
        return in_spec
    if len(in_spec) == 1:  # how the spec writes a parameter that is itself a list
        return in_spec[0]
    coordinate = coordinate_of(cell, part, name)
    return cell[coordinate].item() if coordinate and cell[coordinate].ndim == 0 else None


def loss_at(cell: xr.Dataset) -> dict[str, Any]:
    """The loss's table in one cell, or an empty one for an outside estimator."""
    loss = method_of(cell).get("loss", {})
    return {name: value_at(cell, "loss", name, value) for name, value in loss.items()}


def is_standard_binary(dataset: xr.Dataset) -> bool:
    """Two classes, equal costs, an unbiased sample and the rule sign(f)."""
    spec = stored(dataset, "spec")
    if spec is None or dataset.attrs["classes"] != 2:
        return False
    special = {"cost", "sampling_shares", "threshold", "multiclass"}
    return not special & {*spec["distribution"], *spec["method"]}


def renamed(dataset: xr.Dataset, taken: Collection[str]) -> xr.Dataset:
    """A user's name that a result needs gets a prefix, as in `kernel_low` or `metric_method`."""
    names = {name: f"metric_{name}" for name in taken if name in dataset.data_vars}
    for name in taken:
        if name in dataset.coords:
            part, parameter, role = parameter_of(dataset, name)
            names[name] = f"{part or 'grid'}_{name}"
            labelled = dataset[name].assign_attrs(part=part, parameter=parameter, role=role)
            dataset = dataset.assign_coords({name: labelled.variable})
    return dataset.rename(names)
