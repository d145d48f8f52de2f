"""Means and quantiles over the replicates, and the counts of the fits that are not in them."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtri, stdtrit

from svmstudy import Status
from svmstudy.errors import require

from .datasets import Data, as_dataset, values_of

# Inexact fits are in every estimate, and the other three are not.
TROUBLE = ("inexact", "failed", "not_separable", "missing")


def status_counts(
    status: xr.DataArray, dimensions: Any, names: Sequence[str]
) -> dict[str, xr.DataArray]:
    def has(name: str) -> xr.DataArray:
        return status.isnull() if name == "missing" else status == Status[name.upper()].value

    return {name: has(name).sum(dimensions) for name in names}


def trouble_in(dataset: xr.Dataset) -> dict[str, xr.DataArray]:
    if "status" not in dataset:
        return {}
    return status_counts(values_of(dataset, "status"), "replicate", TROUBLE)


def health(data: Data) -> xr.Dataset:
    """For each n: the number of fits of each status over the whole grid, and the largest gap."""
    dataset = as_dataset(data)
    status = values_of(dataset, "status")
    others = [name for name in status.dims if name != "n"]
    found = status_counts(status, others, [*(member.name.lower() for member in Status), "missing"])
    if "gap" in dataset:
        found["largest_gap"] = values_of(dataset, "gap").fillna(0).max(others)
    return xr.Dataset(found, attrs=dataset.attrs).compute()


def t_quantile(level: float, degrees: xr.DataArray) -> Any:
    require(0 < level < 1, f"level must lie between 0 and 1, got {level}")
    return stdtrit(degrees.where(degrees > 0), (1 + level) / 2)


def moments(values: xr.DataArray) -> dict[str, xr.DataArray]:
    """Lazy, and in one pass. The variance is of the values, with the divisor `replicates`."""
    count = values.notnull().sum("replicate")
    return {
        "replicates": count,
        "total": values.sum("replicate"),
        "variance": values.var("replicate"),
    }


def with_interval(found: xr.Dataset, level: float) -> xr.Dataset:
    """From computed `moments` to the mean, its standard error and Student's interval."""
    count = found["replicates"]
    estimate = found["total"] / count.where(count > 0)
    se = np.sqrt(found["variance"] / (count - 1).where(count > 1))
    half = t_quantile(level, count - 1) * se
    result = xr.Dataset(
        {"estimate": estimate, "se": se, "low": estimate - half, "high": estimate + half}
    )
    return result.assign(found.drop_vars(["total", "variance"]).data_vars)


def computed(variables: dict[str, xr.DataArray]) -> xr.Dataset:
    """In one pass over the store. An empty cell is NaN and is counted, so it needs no warning."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return xr.Dataset(variables).compute()


def summarize(data: Data, metric: str, *, level: float = 0.95) -> xr.Dataset:
    """The mean over replicates: `estimate`, `se`, `low`, `high`, and the `replicates` used.

    Also the counts `inexact`, `failed`, `not_separable` and `missing`, and of exact `zeros`.
    """
    dataset = as_dataset(data)
    values = values_of(dataset, metric)
    zeros = {"zeros": (values == 0).sum("replicate")}
    found = computed(moments(values) | zeros | trouble_in(dataset))
    return with_interval(found, level).assign_attrs(dataset.attrs, metric=metric, level=level)


def quantiles(
    data: Data, metric: str, q: Sequence[float] = (0.1, 0.5, 0.9), *, level: float = 0.95
) -> xr.Dataset:
    """Quantiles over the replicates. The interval is between order statistics, so it assumes no
    law, and `se` is its half-width over the normal quantile. An end that no rank reaches is NaN."""
    dataset, shares = as_dataset(data), np.atleast_1d(np.asarray(q, dtype=float))
    require(((shares > 0) & (shares < 1)).all(), "each q must lie between 0 and 1")
    values = values_of(dataset, metric)
    if values.chunks:
        values = values.chunk({name: -1 if name == "replicate" else "auto" for name in values.dims})
    ends = xr.apply_ufunc(
        _order_statistics,
        values,
        input_core_dims=[["replicate"]],
        output_core_dims=[["q"]] * 3,
        kwargs={"shares": shares, "level": level},
        dask="parallelized",
        output_dtypes=[float] * 3,
        dask_gufunc_kwargs={"output_sizes": {"q": len(shares)}},
    )
    lazy = dict(zip(("estimate", "low", "high"), ends, strict=True))
    found = computed(lazy | {"replicates": values.count("replicate")} | trouble_in(dataset))
    found["se"] = (found["high"] - found["low"]) / (2 * ndtri((1 + level) / 2))
    return found.assign_coords(q=shares).assign_attrs(dataset.attrs, metric=metric, level=level)


def _order_statistics(values: Any, shares: Any, level: float) -> tuple[Any, Any, Any]:
    from scipy.stats import binom  # half a second, which a summary need not spend

    ordered = np.sort(values, axis=-1)  # NaN goes last
    count = np.isfinite(values).sum(axis=-1, keepdims=True)

    def at(rank: Any) -> Any:
        inside = (rank >= 0) & (rank < count)
        index = np.where(inside, rank, 0).astype(int)
        return np.where(inside, np.take_along_axis(ordered, index, -1), np.nan)

    position = shares * (count - 1)
    below, above = at(np.floor(position)), at(np.ceil(position))
    low, high = (binom.ppf(tail, count, shares) for tail in ((1 - level) / 2, (1 + level) / 2))
    return below + (position % 1) * (above - below), at(low - 1), at(high)


def replicates_needed(
    data: Data, metric: str, *, se: float | None = None, relative: float | None = None
) -> xr.Dataset:
    """The count that brings the mean's standard error down to `se`, or to `relative` times the
    mean. Its own `se` comes from the fourth moment, since skewed scores make a variance unsure."""
    require((se is None) != (relative is None), "give either se or relative")
    require((se or relative or 0) > 0, "the wanted error must be positive")
    dataset = as_dataset(data)
    mean = summarize(dataset, metric)
    count, centre = mean["replicates"], mean["estimate"]
    variance = mean["se"] ** 2 * count
    deviation = values_of(dataset, metric) - centre
    influence = deviation**2 / variance - (2 * deviation / centre if relative else 0)
    needed = variance / (se or relative * centre) ** 2  # type: ignore[operator]
    spread = computed({"variance": influence.var("replicate")})["variance"]
    found = {
        "estimate": np.ceil(needed),
        "se": needed * np.sqrt(spread / count),
        "replicates": count,
    }
    return xr.Dataset(found, attrs=mean.attrs)
