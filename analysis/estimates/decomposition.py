"""The squared error of the fitted function, as squared bias plus variance."""

import xarray as xr

from .datasets import Data, as_dataset, values_of
from .means import computed, summarize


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
    curve = values_of(dataset, "curve")
    found = computed({"mean": curve.mean("replicate"), "count": curve.count("replicate")})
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
