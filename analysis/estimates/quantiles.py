"""Quantiles over the replicates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtri

from svmstudy.errors import require

from .datasets import Data, as_dataset, values_of
from .means import computed, require_level, trouble_in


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
