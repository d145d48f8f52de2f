"""Means and quantiles over the replicates, and the counts of the fits that are not in them."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtri, stdtrit

from svmstudy import Status
from svmstudy.errors import require

from .datasets import Data, as_dataset, is_wanted, values_of

# Inexact fits are in every estimate, and the other three are not.
TROUBLE = ("inexact", "failed", "not_separable", "missing")


def status_counts(
    dataset: xr.Dataset, dimensions: Any, names: Sequence[str]
) -> dict[str, xr.DataArray]:
    status = values_of(dataset, "status")

    def has(name: str) -> xr.DataArray:
        if name == "missing":
            return status.isnull() & is_wanted(dataset)
        return status == Status[name.upper()].value

    return {name: has(name).sum(dimensions) for name in names}


def trouble_in(dataset: xr.Dataset) -> dict[str, xr.DataArray]:
    if "status" not in dataset:
        return {}
    return status_counts(dataset, "replicate", TROUBLE)


def health(data: Data) -> xr.Dataset:
    """Count the fits of each status, over the whole grid.

    Parameters
    ----------
    data : Dataset or node of the tree

    Returns
    -------
    Dataset
        For each n: `certified`, `inexact`, `no_certificate`, `one_class`, `failed`,
        `not_separable` and `missing`, and the `largest_gap` where the method has one.

    Examples
    --------
    >>> analysis.health(tree["tent/spline"])["failed"].sum().item()
    0
    """
    dataset = as_dataset(data)
    others = [name for name in values_of(dataset, "status").dims if name != "n"]
    found = status_counts(dataset, others, [*(member.name.lower() for member in Status), "missing"])
    if "gap" in dataset:
        found["largest_gap"] = values_of(dataset, "gap").fillna(0).max(others)
    return xr.Dataset(found, attrs=dataset.attrs).compute()


def require_level(level: float) -> None:
    require(0 < level < 1, f"level must lie between 0 and 1, got {level}")


def t_quantile(level: float, degrees: xr.DataArray) -> Any:
    require_level(level)
    return stdtrit(degrees.where(degrees > 0), (1 + level) / 2)


@np.errstate(invalid="ignore")  # infinite scores
def moments(values: xr.DataArray, counted: xr.DataArray) -> dict[str, xr.DataArray]:
    """Lazy, and in one pass. The variance is of the values, with the divisor `replicates`."""
    return {
        "replicates": counted.sum("replicate"),
        "total": values.where(counted, 0).sum("replicate", skipna=False),
        "variance": values.var("replicate"),
    }


def with_interval(found: xr.Dataset, level: float) -> xr.Dataset:
    """From computed `moments` to the mean, its standard error and Student's interval."""
    count = found["replicates"]
    estimate = found["total"] / count.where(count > 0)
    se = np.sqrt(found["variance"].where(np.isfinite(estimate)) / (count - 1).where(count > 1))
    half = t_quantile(level, count - 1) * se
    result = xr.Dataset(
        {"estimate": estimate, "se": se, "low": estimate - half, "high": estimate + half}
    )
    return result.assign(found.drop_vars(["total", "variance"]).data_vars)


def computed(variables: dict[str, Any]) -> xr.Dataset:
    """In one pass over the store. An empty cell is NaN and is counted, so it needs no warning."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return xr.Dataset(variables).compute()


def summarize(data: Data, metric: str, *, level: float = 0.95) -> xr.Dataset:
    """The mean over replicates, with its standard error and Student's interval.

    Parameters
    ----------
    data : Dataset or node of the tree
    metric : str
        A field, or a parameter that `select` chose.
    level : float
        That of the interval.

    Returns
    -------
    Dataset
        `estimate`, `se`, `low`, `high` and the `replicates` used, over every other dimension.
        Also the counts `inexact`, `failed`, `not_separable` and `missing`, and of exact `zeros`.

    Examples
    --------
    >>> tuned = analysis.select(tree["tent/spline"])
    >>> analysis.summarize(tuned, "excess_risk")["estimate"].dims
    ('n',)
    """
    dataset = as_dataset(data)
    values = values_of(dataset, metric)
    zeros = {"zeros": (values == 0).sum("replicate")}
    found = computed(moments(values, values.notnull()) | zeros | trouble_in(dataset))
    return with_interval(found, level).assign_attrs(dataset.attrs, metric=metric, level=level)


@np.errstate(invalid="ignore")
def replicates_needed(
    data: Data, metric: str, *, se: float | None = None, relative: float | None = None
) -> xr.Dataset:
    """The number of replicates that brings the mean's standard error down to a target.

    Parameters
    ----------
    data : Dataset or node of the tree
    metric : str
    se, relative : float
        Give one: the standard error wanted, or its ratio to the mean.

    Returns
    -------
    Dataset
        `estimate`, and the `replicates` behind it. Its `se` comes from the fourth moment, since
        skewed scores make a variance unsure.

    Examples
    --------
    >>> needed = analysis.replicates_needed(tuned, "excess_risk", relative=0.02)
    """
    require((se is None) != (relative is None), "give either se or relative")
    require((se or relative or 0) > 0, "the wanted error must be positive")
    dataset = as_dataset(data)
    mean = summarize(dataset, metric)
    count = mean["replicates"]
    centre = mean["estimate"]
    variance = mean["se"] ** 2 * count
    deviation = values_of(dataset, metric) - centre
    influence = deviation**2 / variance - (2 * deviation / centre if relative else 0)
    needed = variance / (relative * centre if relative else se or 0) ** 2
    spread = computed({"variance": influence.var("replicate")})["variance"]
    found = {
        "estimate": np.ceil(needed),
        "se": needed * np.sqrt(spread / count),
        "replicates": count,
    }
    return xr.Dataset(found, attrs=mean.attrs)


def quantiles(
    data: Data, metric: str, q: Sequence[float] = (0.1, 0.5, 0.9), *, level: float = 0.95
) -> xr.Dataset:
    """Quantiles over the replicates. An infinite score counts, and NaN does not.

    Parameters
    ----------
    data : Dataset or node of the tree
    metric : str
        A field, or a parameter that `select` chose.
    q : sequence of float
        Each between 0 and 1.
    level : float
        That of the interval.

    Returns
    -------
    Dataset
        As `summarize`, along `q`. The interval is between order statistics, so it assumes no law,
        and `se` is its half-width over the normal quantile. An end that no rank reaches is NaN.

    Examples
    --------
    >>> median = analysis.quantiles(tuned, "excess_risk", [0.5])["estimate"]
    """
    dataset = as_dataset(data)
    shares = np.atleast_1d(np.asarray(q, dtype=float))
    require(((shares > 0) & (shares < 1)).all(), "each q must lie between 0 and 1")
    require_level(level)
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
    count = (~np.isnan(values)).sum(axis=-1, keepdims=True)

    def at(rank: Any) -> Any:
        inside = (rank >= 0) & (rank < count)
        index = np.where(inside, rank, 0).astype(int)
        return np.where(inside, np.take_along_axis(ordered, index, -1), np.nan)

    position = np.round(shares * (count - 1), 9)  # a whole rank must not take in its neighbour
    below = at(np.floor(position))
    above = at(np.ceil(position))
    weight = position % 1
    between = np.where(below == above, below, (1 - weight) * below + weight * above)
    low, high = (binom.ppf(tail, count, shares) for tail in ((1 - level) / 2, (1 + level) / 2))
    return between, at(low - 1), at(high)
