"""Excess risk beside the two bounds that link it to estimation."""

from typing import Any

import numpy as np
import xarray as xr

from svmstudy.errors import require

from .datasets import Data, as_dataset, is_standard_binary, loss_at, values_of
from .means import computed, summarize

EXCESS_GRID = np.concatenate([[0], np.geomspace(1e-6, 1, 4000)])


def risk_bounds(data: Data, *, loss: Any = None) -> xr.Dataset:
    """Means of the excess risk and of each fit's own bounds on it, along `quantity`.

    "psi_bound" is ψ⁻¹(excess surrogate risk), and "l2_bound" is c √(squared L2 error).
    `violations` counts the fits above a bound by more than the integrals' tolerance; on Sobol
    points their noise can do that. Pass a loss of your own as `loss`.
    """
    dataset = as_dataset(data)
    require(is_standard_binary(dataset), "the bounds are for two classes with equal costs")
    for name in dataset.dims:
        if str(name).startswith("loss_"):
            each = [risk_bounds(dataset.isel({name: i})) for i in range(dataset.sizes[name])]
            return xr.concat(each, dataset[name].reset_coords(drop=True), join="outer")
    table = loss_at(dataset)
    require(loss or (table and "code" not in table), "pass the method's loss as loss=")
    bounds = _bounds_of_each_fit(dataset, loss or table)
    require(bounds, "the bounds need excess_surrogate_risk or l2_squared")
    excess, parts = values_of(dataset, "excess_risk"), []
    for values in {"excess_risk": excess, **bounds}.values():
        above = (excess > 1.002 * values + 1e-9).sum("replicate")
        mean = summarize(dataset.assign(bound=values), "bound")
        parts.append(mean.assign(computed({"violations": above}).data_vars))
    stacked = xr.concat(parts, "quantity").assign_coords(quantity=["excess_risk", *bounds])
    return stacked.transpose(..., "quantity").assign_attrs(metric="excess_risk")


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
