"""The slopes that a scenario expects or Lin's (2002) theorems predict, and the verdict on one."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from svmstudy.errors import require

from .coordinates import dimension_of, follows_n
from .datasets import (
    Data,
    as_dataset,
    cells,
    kept_dimensions,
)
from .meanings import (
    is_standard_binary,
    loss_at,
    method_of,
    parameter_of,
    stored,
    value_at,
)
from .rates import CHANGING, LEAST_SIZES, NOT_REACHED, ROUNDING, has_trend

TOLERANCE = 0.05
STATED = "the scenario"
CLEAR_OF_ZERO = 1e-3  # p is known only at probes, which can pass close by a zero
SMOOTHNESS = "The theorems assume that p lies in the kernel's space, which is not checked."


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
