"""Two methods on the same samples."""

from typing import Any

import numpy as np
import xarray as xr

from svmstudy.errors import require

from .datasets import Data, as_dataset, values_of
from .meanings import scoring_attributes
from .means import computed, moments, t_quantile, trouble_in, with_interval


@np.errstate(invalid="ignore")  # infinite scores
def compare(first: Data, second: Data, metric: str, *, level: float = 0.95) -> xr.Dataset:
    """The mean of first - second, paired by n and replicate, over the pairs that have both.

    Parameters
    ----------
    first, second : Dataset or node of the tree
        Two methods on one distribution, as a rule after `select`.
    metric : str
    level : float
        That of the intervals.

    Returns
    -------
    Dataset
        As `summarize`, with the counts of other fits summed over both methods. `ratio` is that of
        the two means, with `ratio_se`, and a delta-method interval on the log scale from
        `ratio_low` to `ratio_high`.

    Examples
    --------
    >>> spline, gaussian = (analysis.select(node) for node in tree["tent"].leaves)
    >>> print(analysis.table(analysis.compare(gaussian, spline, "excess_risk")))
    """
    ours, theirs = xr.align(as_dataset(first), as_dataset(second), join="inner", copy=False)
    a, b = values_of(ours, metric), values_of(theirs, metric)
    require(a.size and b.size, "the two methods share no n, replicate or grid value")
    paired = a.notnull() & b.notnull()  # inf - inf is NaN, and such a pair must not drop out
    a, b = a.where(paired), b.where(paired)
    lazy = moments(a - b, paired)
    for name, values in (("a", a), ("b", b)):
        lazy |= {f"mean_{name}": values.mean("replicate"), f"var_{name}": values.var("replicate")}
    counts, other_counts = trouble_in(ours), trouble_in(theirs)
    lazy |= {name: counts[name] + other_counts[name] for name in counts if name in other_counts}
    found = computed(lazy)

    mean_a, mean_b = (found[name].where(found[name] > 0) for name in ("mean_a", "mean_b"))
    twice_covariance = found["var_a"] + found["var_b"] - found["variance"]
    spread = (
        found["var_a"] / mean_a**2
        + found["var_b"] / mean_b**2
        - twice_covariance / (mean_a * mean_b)
    )
    degrees = found["replicates"] - 1
    log_se: Any = np.sqrt(spread.clip(min=0) / degrees.where(degrees > 0))
    ratio = mean_a / mean_b
    reach = np.exp(t_quantile(level, degrees) * log_se)
    result = with_interval(found.drop_vars(["mean_a", "mean_b", "var_a", "var_b"]), level)
    result = result.assign(
        ratio=ratio, ratio_se=ratio * log_se, ratio_low=ratio / reach, ratio_high=ratio * reach
    )
    rules = dict.fromkeys(side.attrs.get("tuning", "not tuned") for side in (ours, theirs))
    doubts = dict.fromkeys(side.attrs.get("tuning_warning", "") for side in (ours, theirs))
    if any(doubts):
        result.attrs["tuning_warning"] = " ".join(filter(None, doubts))
    result.attrs |= scoring_attributes(ours)
    return result.assign_attrs(metric=metric, level=level, tuning=" against ".join(rules))
