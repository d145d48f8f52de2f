"""Tuning: one cell of the grid for each replicate, or for their mean."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from svmstudy.errors import require, unknown

from .datasets import Data, as_dataset, stored, stored_name, values_of

TIE = 1e-12  # relative; scores of one and the same rule differ by this much through rounding
LEAST_COVERAGE = 0.9
DATA_ONLY = {"cv_loss", "cv_error", "loo_loss", "loo_error", "train_error"}
DATA_ONLY |= {"objective", "norm2", "n_support"}


def select(
    data: Data,
    metric: str | None = None,
    *,
    over: str | None = None,
    keep: str | Sequence[str] = (),
) -> xr.Dataset:
    """Keep the cell with the least `metric`, skipping NaN. Ties go to the largest λ.

    over: "replicate" tunes each sample, and "mean" takes one cell for all.
    keep: tuned dimensions to leave in place.
    With no metric, the scenario's rule applies, or else excess risk over the mean.
    The chosen values become coordinates, and `attrs["tuning"]` names the rule.
    """
    dataset = as_dataset(data)
    keep = [keep] if isinstance(keep, str) else list(keep)
    for name in keep:
        require(name in dataset.dims, unknown("dimension", name, map(str, dataset.dims)))
    if metric is None:
        rule = stored(dataset, "select") or {"metric": "excess_risk", "over": "mean"}
        metric, over = rule["metric"], over or rule["over"]
    over = over or "replicate"
    require(over in ("replicate", "mean"), unknown("value of over", over, ["replicate", "mean"]))
    tuned = [
        str(name) for name in dataset.dims if _is_tuned(dataset, str(name)) and name not in keep
    ]
    if not tuned:
        return dataset.assign_attrs(tuning=dataset.attrs.get("tuning", "not tuned"))
    metric = stored_name(metric, dataset.data_vars)
    dataset = dataset.chunk(dict.fromkeys(tuned, -1)) if dataset.chunks else dataset

    score = dataset[metric].variable
    if over == "mean":
        score = _comparable_mean(values_of(dataset, metric), tuned).variable
    lam = dataset["lam"].variable if "lam" in dataset.coords else xr.Variable((), 0.0)
    sizes = {name: dataset.sizes[name] for name in tuned}

    def on_grid(variable: xr.Variable) -> Any:
        return variable.to_base_variable().set_dims({**variable.sizes, **sizes})

    def over_grid(function: Any, *inputs: xr.Variable, dtype: Any, cores: int) -> xr.Variable:
        result: xr.Variable = xr.apply_ufunc(
            function,
            *inputs,
            input_core_dims=[tuned] * cores + [[]] * (len(inputs) - cores),
            kwargs={"axes": len(tuned)},
            dask="parallelized",
            output_dtypes=[dtype],
        )
        return result

    best = over_grid(_best_cell, score, on_grid(lam), dtype=int, cores=2)

    def chosen(name: Any) -> Any:
        variable = dataset[name].variable
        if not {*variable.dims} & {*tuned}:
            return variable
        attributes = {"grid": variable.values.tolist()} if name in tuned else {}
        if variable.dtype.kind != "f":
            variable = variable.to_base_variable().copy(
                data=np.array(variable.values.tolist(), dtype=_widened(variable))
            )
        picked = over_grid(_take, on_grid(variable), best, dtype=variable.dtype, cores=1)
        if name == "status":  # where nothing could be chosen, keep the reason
            picked = picked.fillna(variable.max(tuned, skipna=False))
        picked = picked.transpose(*[d for d in dataset[metric].dims if d in picked.dims])
        return xr.Variable(picked.dims, picked.data, attributes)

    return xr.Dataset(
        {name: chosen(name) for name in dataset.data_vars},
        {name: chosen(name) for name in dataset.coords},
        dataset.attrs | {"tuning": describe_rule(metric, over), "tuned_by": metric, "over": over},
    )


def _is_tuned(dataset: xr.Dataset, name: str) -> bool:
    """A dataset made by hand has no roles, so there the names decide."""
    prefixed = name.startswith(("dist_", "loss_", "design_", "cost_"))
    by_name = "kept" if name in ("n", "replicate") or prefixed else "tuned"
    return bool(dataset[name].attrs.get("role", by_name) == "tuned")


def _widened(variable: xr.Variable) -> type:
    """A type that can also say that nothing was chosen: by NaN, or by empty text."""
    return float if variable.dtype.kind in "iub" else str


def _comparable_mean(values: xr.DataArray, tuned: list[str]) -> xr.DataArray:
    """A cell that lacks many replicates does not compete, since it may have only the easy ones."""
    sums = xr.Dataset({"total": values.sum("replicate"), "count": values.count("replicate")})
    total, count = sums.compute().data_vars.values()
    return total / count.where((count > 0) & (count >= LEAST_COVERAGE * count.max(tuned)))


def _flat(values: Any, axes: int) -> Any:
    return values.reshape(*values.shape[:-axes], -1)


def _best_cell(score: Any, lam: Any, axes: int) -> Any:
    """The flat index of the best cell, or -1 if all are NaN."""
    score, lam = _flat(score, axes), _flat(lam, axes)
    least = np.fmin.reduce(score, axis=-1, keepdims=True)
    tied = score <= least + TIE * np.abs(least)
    return np.where(tied.any(axis=-1), np.where(tied, lam, -np.inf).argmax(axis=-1), -1)


def _take(values: Any, index: Any, axes: int) -> Any:
    values = _flat(values, axes)
    nothing = np.nan if values.dtype.kind == "f" else ""
    shape = np.broadcast_shapes(values.shape[:-1], index.shape)
    values, index = (
        np.broadcast_to(values, (*shape, values.shape[-1])),
        np.broadcast_to(index, shape),
    )
    return np.where(index >= 0, np.take_along_axis(values, index[..., None], -1)[..., 0], nothing)


def describe_rule(metric: str, over: str) -> str:
    rule = f"least {metric} on each replicate" if over == "replicate" else f"least mean {metric}"
    if metric not in DATA_ONLY:
        return f"{rule} (an oracle: it uses the true p)"
    return rule if over == "replicate" else f"{rule} (an oracle: it pools the replicates)"


def tuned_parameters(tuned: xr.Dataset) -> list[str]:
    return [str(name) for name, chosen in tuned.coords.items() if "grid" in chosen.attrs]


def choices(tuned: Data, parameter: str) -> xr.Dataset:
    """How often `select` chose each value of a parameter: the share and its standard error."""
    dataset = as_dataset(tuned)
    known = tuned_parameters(dataset)
    require(parameter in known, unknown("tuned parameter", parameter, known))
    grid = dataset[parameter].attrs["grid"]
    values = values_of(dataset, parameter).rename("chosen").compute()
    hits = xr.concat([(values == value).sum("replicate") for value in grid], parameter)
    count = hits.sum(parameter)
    share = hits.assign_coords({parameter: grid}) / count.where(count > 0)
    found = {"estimate": share, "se": np.sqrt(share * (1 - share) / count), "replicates": count}
    return xr.Dataset(found, attrs=dataset.attrs | {"metric": "share"}).transpose(..., parameter)
