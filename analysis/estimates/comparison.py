"""The difference and the ratio of two methods' means."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from svmstudy.errors import require

from .coordinates import dimension_of
from .datasets import Data, as_dataset, labelled, values_of
from .meanings import are_paired, scoring_attributes, seed_of
from .means import (
    SHARED_NOTE,
    Computed,
    computed,
    is_share,
    mean_and_error,
    moments,
    shared_error,
    t_quantile,
    trouble_in,
    unless_cancelled,
    widened,
    wilson,
)

RATIO_NOTE = "The error of the Bayes risk cancels in a difference, and is included in a ratio's."
NEWCOMBE_NOTE = "Shares are compared by Newcombe's method, from their Wilson intervals."


class Side(NamedTuple):
    """One method's mean. `se` is from its replicates, and `shared` from the Bayes risk."""

    mean: Any
    se: Any
    count: Any
    shared: Any
    is_share: bool


def compare(first: Data, second: Data, metric: str, *, level: float = 0.95) -> xr.Dataset:
    """The mean of first - second, paired by n and replicate, over the pairs that have both.

    Results of different seeds have no pairs. They are compared as independent samples, by Welch's
    method and with a warning. Shares get Newcombe's intervals, which are built from Wilson's.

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
    result = comparison(as_dataset(first), as_dataset(second), metric, level)
    if "unpaired" in result.attrs:
        warnings.warn(result.attrs["unpaired"], stacklevel=2)
    return result


@np.errstate(invalid="ignore", divide="ignore")  # infinite scores, and means of zero
def comparison(ours: xr.Dataset, theirs: xr.Dataset, metric: str, level: float) -> xr.Dataset:
    """`compare`, with any warning left in the attributes for a table to show."""
    paired = are_paired(ours, theirs)
    apart = () if paired else ("replicate",)
    ours, theirs = xr.align(ours, theirs, join="inner", copy=False, exclude=apart)
    field = values_of(ours, metric)
    x, y = field.variable, values_of(theirs, metric).variable
    require(x.size and y.size, "the two methods share no n, replicate or grid value")
    # inf - inf is NaN, and such a pair must not drop out.
    counted = [x.notnull() & y.notnull()] * 2 if paired else [x.notnull(), y.notnull()]
    lazy = [moments(x.where(counted[0]), counted[0]), moments(y.where(counted[1]), counted[1])]
    lazy.append(moments(x - y, counted[0]) if paired else {})
    counts, other_counts = trouble_in(ours, x), trouble_in(theirs, y)
    lazy.append({k: counts[k] + other_counts[k] for k in counts if k in other_counts})
    *sides, differences, trouble = _computed_together(lazy)
    a, b = (
        _side(found, dataset, str(field.name), used)
        for found, dataset, used in zip(sides, (ours, theirs), counted, strict=True)
    )
    if paired:
        (estimate, own), degrees = mean_and_error(differences), a.count - 1
    else:
        estimate, own = a.mean - b.mean, np.hypot(a.se, b.se)
        degrees = welch_degrees(a.se, a.count, b.se, b.count)
    covariance = (a.se**2 + b.se**2 - own**2) / 2 if paired else 0 * own
    mean_a, mean_b = (side.mean.where(side.mean > 0) for side in (a, b))
    ratio = mean_a / mean_b
    # The variance of the ratio's logarithm, in a form that is exactly 0 for equal scores.
    spread = (own**2 - (mean_a - mean_b) * (a.se**2 / mean_a - b.se**2 / mean_b)) / mean_a / mean_b

    shared = _shared_by_both(a.shared, b.shared, ours, theirs)
    log_shared = _shared_by_both(a.shared / mean_a, b.shared / mean_b, ours, theirs)
    se, log_se = np.hypot(own, shared), np.hypot(np.sqrt(spread.clip(min=0)), log_shared)
    notes = [SHARED_NOTE] if shared.any() else [RATIO_NOTE] if log_shared.any() else []
    if a.is_share and b.is_share:
        ends = widened(estimate, _newcombe(a, b, covariance, level, np.positive), shared, level)
        logs = widened(np.log(ratio), _newcombe(a, b, covariance, level, np.log), log_shared, level)
        ratio_ends = [np.exp(end).where(ratio.notnull()) for end in logs]
        notes.append(NEWCOMBE_NOTE)
    else:
        t = t_quantile(level, degrees)
        ends = estimate - t * se, estimate + t * se
        ratio_ends = [ratio / np.exp(t * log_se), ratio * np.exp(t * log_se)]
    result = labelled(
        {"estimate": estimate, "se": se, "low": ends[0], "high": ends[1]}
        | {"replicates": np.minimum(a.count, b.count), **trouble}
        | {"ratio": ratio, "ratio_se": ratio * log_se}
        | {"ratio_low": ratio_ends[0], "ratio_high": ratio_ends[1]},
        ours,
        theirs,
    )
    said = {"metric": metric, "level": level, "notes": "\n".join(notes)}
    return _with_d(result, ours, theirs).assign_attrs(_attributes(ours, theirs) | said)


def _with_d(result: xr.Dataset, ours: xr.Dataset, theirs: xr.Dataset) -> xr.Dataset:
    """What tells d, if both have the same."""
    first, second = dimension_of(ours), dimension_of(theirs)
    if first is None or second is None or not first.equals(second):
        return result
    if not first.dims:
        return result.assign_attrs(dimension=int(first.values))
    return result.assign_coords(d=first) if "d" not in (*ours.dims, *theirs.dims) else result


def _computed_together(lazy: list[dict[str, xr.Variable]]) -> list[Computed]:
    found = computed({f"{i} {k}": v for i, each in enumerate(lazy) for k, v in each.items()})
    return [{k: found[f"{i} {k}"] for k in each} for i, each in enumerate(lazy)]


def _side(found: Computed, dataset: xr.Dataset, metric: str, counted: xr.Variable) -> Side:
    shared = shared_error(dataset, metric, counted)
    share = is_share(found, dataset, metric)
    return Side(*mean_and_error(found), found["replicates"], shared, share)


def welch_degrees(se: Any, count: Any, other_se: Any, other_count: Any) -> Any:
    se, other_se = (np.maximum(each, 1e-50) for each in (se, other_se))  # constant scores
    return (se**2 + other_se**2) ** 2 / (se**4 / (count - 1) + other_se**4 / (other_count - 1))


def _shared_by_both(a: Any, b: Any, ours: xr.Dataset, theirs: xr.Dataset) -> Any:
    """What the Bayes risk's error leaves in a difference. On one population it is one error."""
    first, second = (getattr(each.get("bayes_risk"), "variable", 0) for each in (ours, theirs))
    left = xr.where(first == second, abs(a - b), np.hypot(a, b))
    return unless_cancelled(left, ours if "bayes_risk_se" in ours else theirs)


def _newcombe(a: Side, b: Side, covariance: Any, level: float, scale: Any) -> tuple[Any, Any]:
    """The interval of scale(a) - scale(b), by Newcombe's square-and-add method.

    A positive correlation is lowered by a continuity correction, so that two methods that agree
    on every sample still get an interval.
    """
    correction = 1 / (2 * a.count * (a.count - 1))
    corrected = covariance - covariance.clip(0, correction)
    correlation = (corrected / (a.se * b.se)).where(a.se * b.se > 0, 0)
    (a_low, a_high), (b_low, b_high) = (
        [abs(scale(end) - scale(side.mean)) for end in wilson(side.mean, side.count, level)]
        for side in (a, b)
    )

    def reach(u: Any, v: Any) -> Any:
        return np.sqrt(u**2 + v**2 - 2 * correlation * u * v)

    difference = scale(a.mean) - scale(b.mean)
    return difference - reach(a_low, b_high), difference + reach(a_high, b_low)


def _attributes(ours: xr.Dataset, theirs: xr.Dataset) -> dict[str, Any]:
    rules = dict.fromkeys(side.attrs.get("tuning", "not tuned") for side in (ours, theirs))
    doubts = dict.fromkeys(side.attrs.get("tuning_warning", "") for side in (ours, theirs))
    said = scoring_attributes(ours) | {"tuning": " against ".join(rules)}
    if any(doubts):
        said["tuning_warning"] = " ".join(filter(None, doubts))
    if not are_paired(ours, theirs):
        said["unpaired"] = (
            f"the seeds are {seed_of(ours)} and {seed_of(theirs)}, so the methods saw different "
            "samples and are compared without pairing. One seed would give a smaller error."
        )
    return said
