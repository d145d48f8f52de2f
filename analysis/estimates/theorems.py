"""The slopes that Lin's (2002) Theorems 2.1 and 2.2 predict, and the verdict on a measured one."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from .datasets import Data, as_dataset, cells, kept_dimensions
from .meanings import is_standard_binary, loss_at, stored, value_at

TOLERANCE = 0.05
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
        return Prediction("the scenario", *(expected[key] for key in Prediction._fields[1:]))
    if spec is None or metric not in ("l2_squared", "sup_error", "excess_risk"):
        return Prediction("no theorem for this metric")
    method = spec["method"]
    loss = loss_at(cell)
    name = loss.get("name")
    kernel = method.get("kernel", {})
    if name != "squared" and (name not in ("hinge", "absolute") or loss.get("q") != 2):
        return Prediction("no theorem for this loss")
    if kernel["name"] != "spline":
        return Prediction("no theorem for this kernel")
    if not (cell.attrs.get("uniform_design") and is_standard_binary(cell)):
        return Prediction("no theorem: it needs a uniform random design and equal costs")
    if _is_altered(cell, spec["distribution"]):
        return Prediction("no theorem: it needs independent draws of the population as it is")
    if name == "hinge" and _least_probability(cell) < CLEAR_OF_ZERO:
        return Prediction("no theorem: p reaches 0 or 1")
    m = value_at(cell, "kernel", "order", kernel.get("order", 2))
    a = _decay(cell, method)
    d = value_at(cell, "distribution", "dimension", cell.attrs["dimension"])
    if m is None or a is None or d is None:
        return Prediction("no theorem: lambda or the order is tuned")
    if not 0 < a < 2 * m / 3 - 1e-9:
        return Prediction(f"no theorem: decay {a:.4g} is outside (0, {2 * m / 3:.4g})")
    return _bound(metric, m, d, a, "Theorem 2.2" if name == "hinge" else "Theorem 2.1")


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
    """The a of λ ∝ n^-a."""
    key = next(key for key in ("lambda", "n_lambda", "C") if key in method)
    given = method[key]
    if isinstance(given, dict):
        decay: float | None = value_at(cell, "penalty", "decay", given["decay"])
        return decay
    if value_at(cell, "penalty", "lam" if key == "lambda" else key, given) is None:
        return None
    return 0.0 if key == "lambda" else 1.0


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
        "undecided", and "" where there is no prediction or no estimate.

    Examples
    --------
    >>> measured = analysis.rate(fits, "l2_squared")
    >>> analysis.verdict(measured, analysis.predicted_rate(fits, "l2_squared"))
    """
    slope, tolerance = predicted["slope"], predicted["tolerance"]
    precise = measured["high"] - measured["low"] <= 2 * tolerance
    found = xr.where(
        precise & (abs(measured["estimate"] - slope) <= tolerance), "agrees", "undecided"
    )
    found = xr.where(measured["high"] < slope - tolerance, "faster than the bound", found)
    found = xr.where(measured["low"] > slope + tolerance, "slower", found)
    result: xr.DataArray = xr.where(slope.isnull() | measured["estimate"].isnull(), "", found)
    return result
