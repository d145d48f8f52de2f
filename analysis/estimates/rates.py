"""The slope of log mean on log n, and those that Lin's (2002) Theorems 2.1 and 2.2 predict."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.special import chdtrc, stdtr

from svmstudy.errors import InputError, require

from .coordinates import dimension_of, follows_n
from .datasets import (
    Data,
    as_dataset,
    cells,
    describe_cell,
    kept_dimensions,
    require_numbers,
    require_type,
)
from .meanings import (
    is_standard_binary,
    loss_at,
    method_of,
    parameter_of,
    stored,
    uses_labels,
    value_at,
)
from .means import SHARED_NOTE, TROUBLE, error_of_replicates, shared_error, summarize, t_quantile

LEAST_SIZES = 3
MOST_REASONS = 10
TOLERANCE = 0.05
TREND_LEVEL = 0.01  # a table has many rates, so this is below the usual 5%
ROUNDING = 1e-9  # of a slope
NOT_REACHED = "limit not reached"
STATED = "the scenario"
CHANGING = "the distribution changes with n"
CLEAR_OF_ZERO = 1e-3  # p is known only at probes, which can pass close by a zero
SMOOTHNESS = "The theorems assume that p lies in the kernel's space, which is not checked."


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
    used = means["replicates"] >= 2
    unfit, refusals = _unfit_cells(means, used, metric)
    if unfit.all():
        raise InputError(refusals[0])
    counts = means["replicates"]
    used = used & ~unfit
    means = means.assign(means[["estimate", "se"]].where(used))

    log_n: Any = np.log(means["n"].astype(float))
    y: Any = np.log(means["estimate"].where(used)) - log_power * np.log(log_n)
    variance = (error_of_replicates(means["se"], shared) / means["estimate"]) ** 2
    shift = shared / means["estimate"]  # the Bayes risk's error moves all sizes together

    def coefficient(term: Any) -> Any:
        """Of a term that is orthogonal to the others, with its error and degrees of freedom."""
        weight = term / (term**2).sum("n")
        shares = weight**2 * variance
        se = np.hypot(np.sqrt(shares.sum("n", min_count=1)), (weight * shift).sum("n"))
        # Welch and Satterthwaite's, since each variance is itself estimated.
        degrees = shares.sum("n") ** 2 / (shares**2 / (means["replicates"] - 1)).sum("n")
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
        return values.isel(n=slice(1, None)).rename(n="n_to")

    local_variance = variance + variance.shift(n=1) + (shift - shift.shift(n=1)) ** 2
    found = {
        "estimate": slope,
        "se": se,
        "low": slope - half,
        "high": slope + half,
        "replicates": counts.where(used).min("n").fillna(0).astype(int),
        "sizes": used.sum("n"),
        "log_constant": y.mean("n") - slope * centre,
        "log_power": xr.zeros_like(slope) + log_power,
        "lack_of_fit": _lack_of_fit(log_n, y, variance.where(used)),
        "trend": 2 * stdtr(bend_degrees, -abs(bend) / bend_se.clip(min=ROUNDING)),
        "last_slope": last_slope,
        "last_se": last_se,
        "last_from": means["n"].where(last).min("n").fillna(0).astype(int),
        "local_slope": between_sizes((y - y.shift(n=1)) / (log_n - log_n.shift(n=1))),
        "local_se": between_sizes(np.sqrt(local_variance) / (log_n - log_n.shift(n=1))),
        **{name: means[name].sum("n") for name in TROUBLE if name in means},
    }
    span = {"n_min": int(means["n"][0]), "n_max": int(means["n"][-1])}
    said = {"level": level, "refusals": refusals, "notes": SHARED_NOTE * bool(shared.any())}
    result = xr.Dataset(found, attrs=means.attrs | span | said)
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
    means: xr.Dataset, used: xr.DataArray, metric: str
) -> tuple[xr.DataArray, list[str]]:
    """Where no rate exists, and why, for the first few such cells."""
    bad = used & ~((means["estimate"] > 0) & np.isfinite(means["estimate"]))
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


class Prediction(NamedTuple):
    source: str
    slope: float = np.nan
    log_power: float = 0.0
    tolerance: float = TOLERANCE


def predicted_rate(data: Data, metric: str) -> xr.Dataset:
    """The slope that the scenario's `expected`, or else one of Lin's theorems, predicts.

    Parameters
    ----------
    data : Dataset or node of the tree
        Its p is assumed smooth.
    metric : str

    Returns
    -------
    Dataset
        `slope`, `log_power`, `tolerance` and `source`. Where no theorem applies the slope is NaN,
        and `source` says why.

    Examples
    --------
    >>> analysis.predicted_rate(tuned, "l2_squared")["source"].item()
    'no theorem for this loss'
    """
    dataset = as_dataset(data)
    dimensions = kept_dimensions(dataset)
    labels = dataset.drop_vars(dataset.data_vars)
    predictions = [_predict(labels.sel(cell), metric) for cell in cells(dataset, dimensions)]
    shape = [dataset.sizes[name] for name in dimensions]
    columns = zip(Prediction._fields, zip(*predictions, strict=True), strict=True)
    return xr.Dataset(
        {name: (dimensions, np.reshape(values, shape)) for name, values in columns},
        {name: dataset[name].values for name in dimensions},
    )


def _predict(cell: xr.Dataset, metric: str) -> Prediction:
    expected = stored(cell, "expected")
    spec = stored(cell, "spec")
    if expected and expected["metric"] == metric:
        return _as_expected(cell, expected)
    if follows_n(cell):
        return Prediction(f"no theorem: {CHANGING}")
    if spec is None or metric not in ("l2_squared", "sup_error", "excess_risk"):
        return Prediction("no theorem for this metric")
    method = spec["method"]
    loss = loss_at(cell)
    name = loss.get("name")
    kernel = method.get("kernel", {})
    if name != "squared" and (name not in ("hinge", "absolute") or loss.get("q") != 2):
        return Prediction("no theorem for this loss")
    if "intercept" in method_of(cell):
        return Prediction("no theorem without an intercept")
    if kernel["name"] != "spline":
        return Prediction("no theorem for this kernel")
    if not (cell.attrs.get("uniform_design") and is_standard_binary(cell)):
        return Prediction("no theorem: it needs a uniform random design and equal costs")
    if cell.attrs.get("shifted"):
        return Prediction("no theorem: scores are taken on another population")
    if _is_altered(cell, spec["distribution"]):
        return Prediction("no theorem: it needs independent draws of the population as it is")
    if name == "hinge" and _least_probability(cell) < CLEAR_OF_ZERO:
        return Prediction("no theorem: p reaches 0 or 1")
    m = value_at(cell, "kernel", "order", kernel.get("order", 2))
    a = _decay(cell, method)
    d = _one_dimension(cell)
    if m is None or a is None or d is None:
        return Prediction("no theorem: lambda or the order is tuned")
    if np.isnan(a):
        return Prediction("no theorem: lambda is not a power of n")
    if not 0 < a < 2 * m / 3 - 1e-9:
        return Prediction(f"no theorem: decay {a:.4g} is outside (0, {2 * m / 3:.4g})")
    return _bound(metric, m, d, a, "Theorem 2.2" if name == "hinge" else "Theorem 2.1")


def _one_dimension(cell: xr.Dataset) -> int | None:
    found = dimension_of(cell)
    return None if found is None or np.ptp(found.values) else int(found.values.max())


def _as_expected(cell: xr.Dataset, expected: dict[str, Any]) -> Prediction:
    numbers = [expected[key] for key in Prediction._fields[1:]]
    if not any(isinstance(each, str) for each in numbers):
        return Prediction(STATED, *numbers)
    if (d := _one_dimension(cell)) is None:
        return Prediction("no prediction: it is a formula of d, which has no one value")
    from svmstudy.spec.metric_formulas import value_of  # loads Numba

    scope = {"d": np.array(d, float)}
    return Prediction(STATED, *(float(value_of(str(each), scope)) for each in numbers))


def _is_altered(cell: xr.Dataset, distribution: dict[str, Any]) -> bool:
    """An own class's parameter of one of these names counts too, since we cannot see its use."""
    keys = {"fixed_counts", "noise_features", "label_noise", "outliers"} & {*distribution}
    return any(value_at(cell, "distribution", key, distribution[key]) != 0 for key in keys)


def _least_probability(cell: xr.Dataset) -> float:
    if not (swept := stored(cell, "least_probabilities")):
        return float(cell.attrs["least_probability"])
    axes = dict(swept["axes"])
    least = xr.DataArray(np.reshape(swept["values"], [*map(len, axes.values())]), axes)
    return float(least.sel({name: cell[name].values for name in axes if name in cell.coords}).min())


def _decay(cell: xr.Dataset, method: dict[str, Any]) -> float | None:
    """The a of λ ∝ n^-a. It is None if λ is tuned, and NaN if there is no such a."""
    key = next(key for key in ("lambda", "n_lambda", "C") if key in method)
    given = method[key]
    parts = given.values() if isinstance(given, dict) else [given]
    if any(isinstance(each, str) for each in parts):
        return _decay_of_formula(cell)
    if isinstance(given, dict):
        decay: float | None = value_at(cell, "penalty", "decay", given["decay"])
        return decay
    if value_at(cell, "penalty", "lam" if key == "lambda" else key, given) is None:
        return None
    return 0.0 if key == "lambda" else 1.0


def _decay_of_formula(cell: xr.Dataset) -> float | None:
    chosen = (str(name) for name, each in cell.coords.items() if "grid" in each.attrs)
    if any(parameter_of(cell, name).part in ("penalty", "constants") for name in chosen):
        return None
    if cell["lam"].dims != ("n",) or cell.sizes["n"] < LEAST_SIZES:
        return np.nan
    decays = -np.diff(np.log(cell["lam"].values)) / np.diff(np.log(cell["n"].values))
    return round(float(decays[0]), 12) if np.ptp(decays) < ROUNDING else np.nan


def _bound(metric: str, m: int, d: int, a: float, theorem: str) -> Prediction:
    bias, variance = a, 1 - a / (2 * m)
    if metric == "sup_error":
        bias, variance = a * (2 * m - 1) / (4 * m), 1 / 2 - a / (2 * m)
    slope = -min(bias, variance)
    log_power = (d - 1.0) * (variance <= bias + 1e-9)
    if metric == "excess_risk":  # at most c times the root of the squared L2 error
        return Prediction(f"{theorem} with Lemma 4", slope / 2, log_power / 2)
    return Prediction(theorem, slope, log_power)


def verdict(measured: xr.Dataset, predicted: xr.Dataset) -> xr.DataArray:
    """Say how a measured slope compares with the predicted one.

    Parameters
    ----------
    measured, predicted : Dataset
        The results of `rate` and of `predicted_rate`.

    Returns
    -------
    DataArray of text
        "faster than the bound" or "slower" if the whole interval is beyond the tolerance.
        "agrees" if the estimate is within it, and the interval's half-width is too. Otherwise
        "undecided", and "" where there is no prediction or no estimate. If local slopes show a
        trend it is "limit not reached", unless it agrees and so does the last slope.

    Examples
    --------
    >>> measured = analysis.rate(fits, "l2_squared")
    >>> analysis.verdict(measured, analysis.predicted_rate(fits, "l2_squared"))
    """
    fitting = "low" in as_dataset(measured) and "tolerance" in as_dataset(predicted)
    require(fitting, "a verdict needs the result of rate, and then that of predicted_rate")
    slope, tolerance = predicted["slope"], predicted["tolerance"]
    precise = measured["high"] - measured["low"] <= 2 * tolerance
    found = xr.where(
        precise & (abs(measured["estimate"] - slope) <= tolerance), "agrees", "undecided"
    )
    found = xr.where(measured["high"] < slope - tolerance, "faster than the bound", found)
    found = xr.where(measured["low"] > slope + tolerance, "slower", found)
    if "trend" in measured:
        stays = (found == "agrees") & (abs(measured["last_slope"] - slope) <= tolerance)
        found = xr.where(has_trend(measured) & ~stays, NOT_REACHED, found)
    result: xr.DataArray = xr.where(slope.isnull() | measured["estimate"].isnull(), "", found)
    return result
