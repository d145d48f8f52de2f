"""The slope of log mean on log n, and whether it has reached its limit."""

from numbers import Real
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import chdtrc, stdtr

from svmstudy.errors import InputError, require

from .coordinates import follows_n
from .datasets import (
    Data,
    as_dataset,
    describe_cell,
    labelled,
    require_numbers,
    require_type,
)
from .meanings import (
    stored,
    uses_labels,
)
from .means import SHARED_NOTE, TROUBLE, error_of_replicates, shared_error, summarize, t_quantile

LEAST_SIZES = 3
MOST_REASONS = 10
TREND_LEVEL = 0.01  # a table has many rates, so this is below the usual 5%
ROUNDING = 1e-9  # of a slope
NOT_REACHED = "limit not reached"
CHANGING = "the distribution changes with n"


def rate(
    data: Data,
    metric: str,
    *,
    n_min: int | None = None,
    n_max: int | None = None,
    log_power: float | xr.DataArray = 0.0,
    level: float = 0.95,
) -> xr.Dataset:
    """Fit mean = c · n^slope · (log n)^log_power.

    Least squares is unweighted and the variance is the delta method's, so the interval is for the
    slope over these sizes, whether or not the points lie on a line. Too few sizes or a mean of
    zero is refused. Where that holds for only some cells of a sweep, those are NaN, and
    `attrs["refusals"]` has the reasons.

    Parameters
    ----------
    data : Dataset or node of the tree
    metric : str
    n_min, n_max : int, optional
        The range of sizes. A size with fewer than two replicates is left out.
    log_power : float or DataArray
        Declared, and not fitted.
    level : float
        That of the interval.

    Returns
    -------
    Dataset
        The slope as `estimate`, with `se`, `low` and `high`. `sizes` counts those used, and
        `replicates` is their least count. `lack_of_fit` is the p-value of a test that the means
        lie on a line. `local_slope` and `local_se` run between neighbouring sizes. `trend` is
        the p-value of a test that these neither rise nor fall with n. Below 0.01 the limit has
        not been reached, and `attrs["trends"]` says so. `last_slope` and `last_se` are over the
        larger half of the sizes, which starts at `last_from`.

    Examples
    --------
    >>> slope = analysis.rate(tuned, "excess_risk", n_min=65)["estimate"]
    """
    dataset = as_dataset(data)
    require_numbers(n_min=n_min, n_max=n_max)
    require_type(log_power, Real | xr.DataArray, "log_power must be a number")
    require("n" in dataset.dims, 'a rate needs the dimension "n"')
    dataset = dataset.sortby("n").sel(n=slice(n_min, n_max))
    means, shared = summarize(dataset, metric), shared_error(dataset, metric)
    means = means.reset_coords(drop=True)
    power = xr.DataArray(log_power).reindex_like(means)
    n, counts = means["n"].variable.to_base_variable(), means["replicates"].variable
    used = counts >= 2
    unfit, refusals = _unfit_cells(means, used, metric)
    if unfit.all():
        raise InputError(refusals[0])
    used = used & ~unfit
    mean, error = (means[name].variable.where(used) for name in ("estimate", "se"))

    log_n: Any = np.log(n.astype(float))
    y: Any = np.log(mean) - power.variable * np.log(log_n)
    variance = (error_of_replicates(error, shared) / mean) ** 2
    shift = shared / mean  # the Bayes risk's error moves all sizes together

    def coefficient(term: Any) -> Any:
        """Of a term that is orthogonal to the others, with its error and degrees of freedom."""
        weight = term / (term**2).sum("n")
        shares = weight**2 * variance
        se = np.hypot(np.sqrt(shares.sum("n", min_count=1)), (weight * shift).sum("n"))
        # Welch and Satterthwaite's, since each variance is itself estimated.
        degrees = shares.sum("n") ** 2 / (shares**2 / (counts - 1)).sum("n")
        return (weight * y).sum("n", min_count=1), se, degrees.fillna(np.inf)

    x, centre = _centred(log_n.where(used)), log_n.where(used).mean("n")
    slope, se, degrees = coefficient(x)
    half = t_quantile(level, degrees) * se
    # Local slopes that rise or fall with log n make a parabola.
    parabola = _centred(x**2) - x * (x**3).sum("n") / (x**2).sum("n")
    bend, bend_se, bend_degrees = coefficient(parabola)
    last = used & (used.cumsum("n") > used.sum("n") // 2)
    last_slope, last_se, _ = coefficient(_centred(log_n.where(last)))

    def between_sizes(values: Any) -> Any:
        dimensions = ["n_to" if name == "n" else name for name in values.dims]
        return xr.Variable(dimensions, values.isel(n=slice(1, None)).data, values.attrs)

    local_variance = variance + variance.shift(n=1) + (shift - shift.shift(n=1)) ** 2
    found = {
        "estimate": slope,
        "se": se,
        "low": slope - half,
        "high": slope + half,
        "replicates": counts.where(used).min("n").fillna(0).astype(int),
        "sizes": used.sum("n"),
        "log_constant": y.mean("n") - slope * centre,
        "log_power": xr.zeros_like(slope) + power.variable,
        "lack_of_fit": _lack_of_fit(log_n, y, variance.where(used)),
        "trend": 2 * stdtr(bend_degrees, -abs(bend) / bend_se.clip(min=ROUNDING)),
        "last_slope": last_slope,
        "last_se": last_se,
        "last_from": n.where(last).min("n").fillna(0).astype(int),
        "local_slope": between_sizes((y - y.shift(n=1)) / (log_n - log_n.shift(n=1))),
        "local_se": between_sizes(np.sqrt(local_variance) / (log_n - log_n.shift(n=1))),
        **{name: means[name].variable.sum("n") for name in TROUBLE if name in means},
    }
    span = {"n_min": int(means["n"][0]), "n_max": int(means["n"][-1])}
    said = {"level": level, "refusals": refusals, "notes": SHARED_NOTE * bool(shared.any())}
    result = labelled(found, power, means).assign_attrs(means.attrs | span | said)
    result = result.assign_coords(n_to=between_sizes(n))
    return result.assign_attrs(trends=_trends(result))


def _centred(values: Any) -> Any:
    return values - values.mean("n")


def has_trend(measured: Any) -> Any:
    """For a result of `rate`, or a row of its table."""
    return measured["trend"] < TREND_LEVEL


def last_slope_words(row: Any) -> str:
    slope, se, first = (float(row[name]) for name in ("last_slope", "last_se", "last_from"))
    return f"from n = {first:,.0f} the slope is {slope:.3f} (s.e. {se:.2g})"


def is_no_rate(dataset: xr.Dataset) -> bool:
    """For a group or an estimate. A scenario that states a slope has its reasons for one."""
    stated = (stored(dataset, "expected") or {}).get("metric")
    return follows_n(dataset) and not (stated and dataset.attrs.get("metric", stated) == stated)


def _trends(result: xr.Dataset) -> list[str]:
    """A sentence for each of the first few cells whose slope is still moving."""
    if is_no_rate(result):
        return [f"{CHANGING}, so the slope of {result.attrs['metric']} is no rate of convergence"]
    if uses_labels(result):  # a risk levels off at the Bayes risk, and has no rate to reach
        return []
    moving, sentences = has_trend(result), []
    for position in np.argwhere(moving.values)[:MOST_REASONS]:
        row = result.isel(dict(zip(moving.dims, position, strict=True)))
        cell = describe_cell({str(name): row[name].item() for name in moving.dims})
        sentences.append(
            f"the slope of {result.attrs['metric']} has not reached its limit"
            f"{cell and f' at {cell}'}: local slopes show a trend, and {last_slope_words(row)}"
        )
    return sentences


def _unfit_cells(
    means: xr.Dataset, used: xr.Variable, metric: str
) -> tuple[xr.Variable, list[str]]:
    """Where no rate exists, and why, for the first few such cells."""
    estimate = means["estimate"].variable
    bad = used & ~((estimate > 0) & np.isfinite(estimate))
    unfit = (used.sum("n") < LEAST_SIZES) | bad.any("n")
    reasons = []
    for position in np.argwhere(unfit.values)[:MOST_REASONS]:
        index = dict(zip(unfit.dims, position, strict=True))
        cell = {str(name): means[name][i].item() for name, i in index.items()}
        if (sizes := int(used.isel(index).sum())) < LEAST_SIZES:
            reasons.append(
                f"a rate needs {LEAST_SIZES} sizes with two or more replicates, and there are "
                + (f"{sizes} at {describe_cell(cell)}" if cell else f"{sizes}")
            )
            continue
        first = means.isel(index).isel(n=int(bad.isel(index).values.argmax()))
        mean = first["estimate"].item()
        zeros = f" ({first['zeros'].item()} of {first['replicates'].item()} replicates are zero)"
        reasons.append(
            f"the mean {metric} is {mean:g} at {describe_cell({'n': first['n'].item(), **cell})}"
            f"{zeros if mean == 0 else ''}, so it has no finite logarithm. Narrow the range of n"
        )
    return unfit, reasons


def _lack_of_fit(x: Any, y: Any, variance: Any) -> Any:
    """Chi-squared about the best weighted line, on two fewer degrees than there are sizes."""
    precision = 1 / variance.clip(min=1e-30)

    def centred(values: Any) -> Any:
        return values - (precision * values).sum("n") / precision.sum("n")

    x, y = centred(x), centred(y)
    residual = y - x * (precision * x * y).sum("n") / (precision * x**2).sum("n")
    return chdtrc(precision.count("n") - 2.0, (precision * residual**2).sum("n"))
