"""Means and quantiles over the replicates, and the counts of the fits that are not in them."""

import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr
from dask.base import compute
from scipy.special import ndtri, stdtrit

from svmstudy import Status
from svmstudy.errors import require

from .coordinates import with_scheduled
from .datasets import (
    Data,
    as_dataset,
    is_wanted,
    labelled,
    moved_by_bayes_error,
    require_numbers,
    values_of,
)
from .meanings import may_be_share

# Inexact fits are in every estimate, and the other three are not.
TROUBLE = ("inexact", "failed", "not_separable", "missing")
CANCELLED = 1e-6  # the share of the Bayes risk's error that rounding leaves in risk - bayes_risk
SHARED_NOTE = "Standard errors include that of the Bayes risk, which more replicates do not reduce."
WILSON_NOTE = "A share has Wilson's interval."

Computed = dict[str, xr.Variable]


def status_counts(
    dataset: xr.Dataset, dimensions: Any, names: Sequence[str], where: Any = True
) -> dict[str, xr.Variable]:
    status = values_of(dataset, "status").variable

    def has(name: str) -> Any:
        if name == "missing":
            return status.isnull() & is_wanted(dataset)
        return status == Status[name.upper()].value

    return {name: (has(name) & where).sum(dimensions) for name in names}


def trouble_in(dataset: xr.Dataset, values: xr.Variable) -> dict[str, xr.Variable]:
    """A fit without a solution counts only if it has no value. It does have one of `status == 5`,
    and keeps the earlier ones if it fails in a metric that is added later."""
    if "status" not in dataset:
        return {}
    of_fits = {"replicate", *dataset.variables["status"].dims}
    absent = values.isnull().all([name for name in values.dims if name not in of_fits])
    counts = status_counts(dataset, "replicate", ["inexact", "missing"])
    counts |= status_counts(dataset, "replicate", ["failed", "not_separable"], absent)
    return {name: counts[name] for name in TROUBLE}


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
        largest = values_of(dataset, "gap").variable.fillna(-np.inf).max(others)
        found["largest_gap"] = largest.where(largest > -np.inf)
    return labelled(found, dataset).assign_attrs(dataset.attrs).compute()


def require_level(level: float) -> None:
    sound = isinstance(level, Real) and 0 < level < 1
    require(sound, f"level must lie between 0 and 1, got {level!r}")


def t_quantile(level: float, degrees: Any) -> Any:
    require_level(level)
    return stdtrit(degrees.where(degrees > 0), (1 + level) / 2)


def normal_quantile(level: float) -> float:
    require_level(level)
    return float(ndtri((1 + level) / 2))


def wilson(share: xr.Variable, count: xr.Variable, level: float) -> tuple[Any, Any]:
    """The ends of Wilson's interval."""
    pull = normal_quantile(level) ** 2 / count.where(count > 0)

    def low(share: xr.Variable) -> Any:  # in this form it is exactly 0 for a share of 0
        return share**2 / (share + pull / 2 + np.sqrt(pull * share * (1 - share) + pull**2 / 4))

    return low(share), 1 - low(1 - share)


def widened(estimate: Any, ends: tuple[Any, Any], shared: Any, level: float) -> tuple[Any, Any]:
    """An interval that need not be symmetric, with a further independent error on each side."""
    if not shared.any():
        return ends
    below, above = (np.hypot(end - estimate, normal_quantile(level) * shared) for end in ends)
    return estimate - below, estimate + above


@np.errstate(invalid="ignore")  # infinite scores
def moments(values: xr.Variable, counted: xr.Variable) -> dict[str, xr.Variable]:
    """Lazy, and in one pass. The variance is of the values, with the divisor `replicates`."""
    return {
        "replicates": counted.sum("replicate"),
        "total": values.where(counted, 0).sum("replicate", skipna=False),
        "variance": values.var("replicate"),
        "zeros": (values == 0).sum("replicate"),
        "scores of one": (values == 1).sum("replicate"),
    }


def mean_and_error(found: Computed) -> tuple[xr.Variable, Any]:
    """From computed `moments`. The error is that of the replicates alone."""
    count = found["replicates"]
    mean = found["total"] / count.where(count > 0)
    return mean, np.sqrt(found["variance"].where(np.isfinite(mean)) / (count - 1).where(count > 1))


def is_share(found: Computed, dataset: xr.Dataset, metric: str) -> bool:
    """From computed `moments`: every score in every cell is 0 or 1. If only one of the two occurs,
    as in a training error that is always 0, the metric's meaning decides."""
    zeros, ones, count = (
        int(found[k].values.sum()) for k in ("zeros", "scores of one", "replicates")
    )
    return 0 < count == zeros + ones and bool((zeros and ones) or may_be_share(dataset, metric))


@np.errstate(invalid="ignore")
def shared_error(dataset: xr.Dataset, metric: str, counted: Any = True) -> xr.Variable:
    """How far the mean moves, with its sign, if the Bayes risk moves by its standard error."""
    if not (moved := moved_by_bayes_error(dataset, metric)):
        return xr.Variable((), 0.0)
    lower, higher = (each.variable for each in moved)
    shift = computed({"shift": (higher - lower).where(counted).mean("replicate") / 2})["shift"]
    return unless_cancelled(shift, dataset)


def unless_cancelled(shift: xr.Variable, dataset: xr.Dataset) -> xr.Variable:
    least = CANCELLED * float(np.max(dataset.get("bayes_risk_se", 0)))
    left: xr.Variable = shift.where(np.isfinite(shift) & (abs(shift) > least), 0)
    return left


def error_of_replicates(se: Any, shared: Any) -> Any:
    """The part of a standard error that shrinks as replicates are added."""
    return np.sqrt(np.maximum(se**2 - shared**2, 0))


def notes_of(result: xr.Dataset) -> list[str]:
    """What a table must say of how a result's errors were found."""
    return str(result.attrs.get("notes", "")).splitlines()


def computed(variables: dict[str, xr.Variable]) -> Computed:
    """In one pass over the store. An empty cell is NaN and is counted, so it needs no warning."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        values = compute(*(each.data for each in variables.values()))
    pairs = zip(variables.items(), values, strict=True)
    return {name: xr.Variable(each.dims, data) for (name, each), data in pairs}


def summarize(data: Data, metric: str, *, level: float = 0.95) -> xr.Dataset:
    """The mean over replicates, with its standard error and an interval.

    The interval is Student's, or Wilson's for scores that are all 0 or 1. Where the Bayes risk was
    itself estimated, its error is included in any metric that it moves, such as `risk`.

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
    field, shared = values_of(dataset, metric), shared_error(dataset, metric)
    trouble = trouble_in(dataset, values := field.variable)
    found = computed(moments(values, values.notnull()) | trouble)
    count, (estimate, own) = found["replicates"], mean_and_error(found)
    se, notes = np.hypot(own, shared), [SHARED_NOTE] * bool(shared.any())
    if is_share(found, dataset, str(field.name)):
        ends = widened(estimate, wilson(estimate, count, level), shared, level)
        low, high = (end.clip(0, 1) for end in ends)
        notes.append(WILSON_NOTE)
    else:
        half = t_quantile(level, count - 1) * se
        low, high = estimate - half, estimate + half
    counts = {name: found[name] for name in ("replicates", "zeros", *trouble)}
    result = labelled({"estimate": estimate, "se": se, "low": low, "high": high} | counts, dataset)
    result = with_scheduled(result, dataset)
    return result.assign_attrs(dataset.attrs, metric=metric, level=level, notes="\n".join(notes))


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
        skewed scores make a variance unsure. It is infinite if the error of the Bayes risk, which
        all replicates share, is alone above the target.

    Examples
    --------
    >>> needed = analysis.replicates_needed(tuned, "excess_risk", relative=0.02)
    """
    require_numbers(se=se, relative=relative)
    require((se is None) != (relative is None), "give either se or relative")
    require((se or relative or 0) > 0, "the wanted error must be positive")
    dataset = as_dataset(data)
    mean = summarize(dataset, metric)
    count = mean["replicates"]
    centre = mean["estimate"]
    shared = shared_error(dataset, metric)
    variance = error_of_replicates(mean["se"], shared) ** 2 * count
    deviation = values_of(dataset, metric) - centre
    influence = deviation**2 / variance - (2 * deviation / centre if relative else 0)
    room = (relative * centre if relative else se or 0) ** 2 - shared**2
    needed = (variance / room).where(~(room < 0), np.inf)
    spread = computed({"variance": influence.variable.var("replicate")})["variance"]
    found = {
        "estimate": np.ceil(needed),
        "se": needed * np.sqrt(spread / count),
        "replicates": count,
    }
    return xr.Dataset(found, attrs=mean.attrs | {"notes": SHARED_NOTE * bool(shared.any())})


@np.errstate(invalid="ignore")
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
    shares = np.atleast_1d(q)
    sound = shares.dtype.kind == "f" and ((shares > 0) & (shares < 1)).all()
    require(sound, "each q must lie between 0 and 1")
    require_level(level)
    values = values_of(dataset, metric).variable
    lazy = _quantiles_of(values, shares, level) | {"replicates": values.count("replicate")}
    found, shared = computed(lazy | trouble_in(dataset, values)), xr.Variable((), 0.0)
    if moved := moved_by_bayes_error(dataset, metric):
        lower, higher = (_quantiles_of(each.variable, shares, level)["estimate"] for each in moved)
        shared = unless_cancelled(computed({"shift": (higher - lower) / 2})["shift"], dataset)
    low, high = widened(found["estimate"], (found["low"], found["high"]), shared, level)
    found |= {"low": low, "high": high, "se": (high - low) / (2 * normal_quantile(level))}
    said = {"metric": metric, "level": level, "notes": SHARED_NOTE * bool(shared.any())}
    result = with_scheduled(labelled(found, dataset), dataset)
    return result.assign_coords(q=shares).assign_attrs(dataset.attrs | said)


def _quantiles_of(values: xr.Variable, shares: Any, level: float) -> dict[str, xr.Variable]:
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
    return dict(zip(("estimate", "low", "high"), ends, strict=True))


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
