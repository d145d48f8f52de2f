"""How far fits lie from their target: bias and variance, and the bounds on excess risk."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from svmstudy.errors import InputError, require

from .datasets import Data, as_dataset, values_of
from .meanings import is_standard_binary, loss_at, parameter_of, uses_labels
from .means import computed, summarize

EXCESS_GRID = np.concatenate([[0], np.geomspace(1e-6, 1, 4000)])


def has_curve(dataset: xr.Dataset) -> bool:
    """A metric of the user's may have that name too."""
    return "curve" in dataset and "point" in dataset["curve"].dims


def bias_variance(data: Data, *, pointwise: bool = False, level: float = 0.95) -> xr.Dataset:
    """Split the mean of (f - target)² over the points of the field `curve`.

    Each part is unbiased, so a squared bias near zero can come out negative. For k classes the
    columns are summed.

    Parameters
    ----------
    data : Dataset or node of the tree
        With the field `curve`, before or after `select`.
    pointwise : bool
        Keep the dimension `point`.
    level : float
        That of the intervals.

    Returns
    -------
    Dataset
        As `summarize`, along `quantity`: "squared_bias", "variance", and their sum
        "squared_error". Where a method has no target, or p is unknown, only the variance.

    Examples
    --------
    >>> parts = analysis.bias_variance(analysis.select(tree["tent/spline"]))
    >>> print(analysis.table(parts))
    """
    dataset = as_dataset(data)
    bare = (curve := values_of(dataset, "curve")).variable
    found = computed({"mean": bare.mean("replicate"), "count": bare.count("replicate")})
    count = found["count"].where(found["count"] > 1)
    # Each quantity is the mean of a term for each replicate, whose spread gives its error.
    terms = {"variance": (curve - found["mean"]) ** 2 * count / (count - 1)}
    if "curve_target" in dataset:
        error = (curve - dataset["curve_target"].variable) ** 2
        terms = {"squared_bias": error - terms["variance"], **terms, "squared_error": error}
    stacked = xr.concat([*terms.values()], "quantity").assign_coords(quantity=[*terms])
    if "label" in stacked.dims:
        stacked = stacked.sum("label", skipna=False)
    if not pointwise and "point" in stacked.dims:
        stacked = stacked.mean("point", skipna=False)
    result = summarize(dataset.assign(curve=stacked), "curve", level=level).drop_vars("zeros")
    return result.transpose(..., "quantity").assign_attrs(metric="squared error of f")


def risk_bounds(data: Data, *, loss: Any = None) -> xr.Dataset:
    """Means of the excess risk and of each fit's own bounds on it.

    Parameters
    ----------
    data : Dataset or node of the tree
        Fits with a binary loss, under equal costs.
    loss : class, object, name or table, optional
        Needed for a loss of your own. A class gets the stored parameters. Where the
        loss is swept, anything else is made anew with each cell's values.

    Returns
    -------
    Dataset
        As `summarize`, along `quantity`: "excess_risk", "psi_bound", which is ψ⁻¹(excess
        surrogate risk), and "l2_bound", which is c √(squared L2 error). `violations` counts the
        fits above a bound by more than the integrals' tolerance, as the noise of Sobol points can
        bring about.

    Examples
    --------
    >>> analysis.risk_bounds(analysis.select(tree["tent/spline"]))["violations"].any().item()
    False
    """
    dataset = as_dataset(data)
    require(not uses_labels(dataset), "the bounds need p, which is unknown here")
    require(is_standard_binary(dataset), "the bounds are for two classes with equal costs")
    return _by_loss(dataset, loss, [])


def _by_loss(dataset: xr.Dataset, loss: Any, swept: list[str]) -> xr.Dataset:
    """`swept` names the parameters of the loss that are fixed so far."""
    for name in map(str, dataset.dims):
        along = (parameter_of(dataset, str(k)) for k, v in dataset.coords.items() if name in v.dims)
        changing = [parameter.name for parameter in along if parameter.part == "loss"]
        if changing and name != "replicate":
            cells = (dataset.isel({name: i}) for i in range(dataset.sizes[name]))
            each = [_by_loss(cell, loss, [*swept, *changing]) for cell in cells]
            each = [result.reset_coords(drop=True) for result in each]
            return xr.concat(each, dataset[name].reset_coords(drop=True), join="outer")
    bounds = _bounds_of_each_fit(dataset, _loss_of_cell(loss_at(dataset), loss, swept))
    require(bounds, "the bounds need excess_surrogate_risk or l2_squared")
    excess = values_of(dataset, "excess_risk")
    parts = []
    for values in {"excess_risk": excess, **bounds}.values():
        above = (excess.variable > 1.002 * values.variable + 1e-9).sum("replicate")
        mean = summarize(dataset.assign(excess_risk=values), "excess_risk")
        parts.append(mean.assign(computed({"violations": above})))
    stacked = xr.concat(parts, "quantity").assign_coords(quantity=["excess_risk", *bounds])
    return stacked.transpose(..., "quantity")


def _loss_of_cell(table: dict[str, Any], given: Any, swept: list[str]) -> Any:
    """`table` is the stored loss in this cell, and `given` the caller's."""
    if given is None:
        require(table and "code" not in table, "pass the method's loss as loss=")
        return table
    parameters = {key: value for key, value in table.items() if key not in ("name", "code")}
    if isinstance(given, str | Mapping):
        described = {"name": given} if isinstance(given, str) else given
        return {**described, **{key: parameters[key] for key in swept}}
    is_class = inspect.isclass(given)
    if not (swept or (is_class and "code" in table)):
        return given
    try:
        return (given if is_class else type(given))(**parameters)
    except TypeError as error:
        raise InputError(f"loss= must take the stored parameters {parameters}: {error}") from None


def _bounds_of_each_fit(dataset: xr.Dataset, loss: Any) -> dict[str, xr.DataArray]:
    from svmstudy import population  # loads Numba, which no other estimate needs

    bounds = {}
    if "excess_surrogate_risk" in dataset:
        psi = np.maximum.accumulate(population.psi_transform(loss, EXCESS_GRID))
        bounds["psi_bound"] = xr.apply_ufunc(
            np.interp,
            values_of(dataset, "excess_surrogate_risk"),
            kwargs={"xp": psi, "fp": EXCESS_GRID},
            dask="parallelized",
            output_dtypes=[float],
        )
    if "l2_squared" in dataset and 0 < (c := population.properties(loss).c) < np.inf:
        bounds["l2_bound"] = c * values_of(dataset, "l2_squared") ** 0.5
    return bounds
