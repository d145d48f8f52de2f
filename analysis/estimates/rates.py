"""The slope of log mean on log n."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.special import chdtrc

from svmstudy.errors import InputError, require

from .datasets import Data, as_dataset, describe_cell
from .means import TROUBLE, summarize, t_quantile

LEAST_SIZES = 3
MOST_REASONS = 10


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
        lie on a line. `local_slope` and `local_se` run between neighbouring sizes.

    Examples
    --------
    >>> slope = analysis.rate(tuned, "excess_risk", n_min=65)["estimate"]
    """
    dataset = as_dataset(data)
    require("n" in dataset.dims, 'a rate needs the dimension "n"')
    means = summarize(dataset.sortby("n").sel(n=slice(n_min, n_max)), metric)
    used = means["replicates"] >= 2
    unfit, refusals = _unfit_cells(means, used, metric)
    if unfit.all():
        raise InputError(refusals[0])
    counts = means["replicates"]
    used = used & ~unfit
    means = means.assign(means[["estimate", "se"]].where(used))

    log_n: Any = np.log(means["n"].astype(float))
    y: Any = np.log(means["estimate"].where(used)) - log_power * np.log(log_n)
    variance = (means["se"] / means["estimate"]) ** 2
    centre = log_n.where(used).mean("n")
    weight = (log_n - centre).where(used)
    weight = weight / (weight**2).sum("n")
    slope = (weight * y).sum("n", min_count=1)
    shares = weight**2 * variance
    se = np.sqrt(shares.sum("n", min_count=1))
    # Welch and Satterthwaite's degrees of freedom, since each variance is itself estimated.
    degrees = (shares.sum("n") ** 2 / (shares**2 / (means["replicates"] - 1)).sum("n")).fillna(
        np.inf
    )
    half = t_quantile(level, degrees) * se

    def between_sizes(values: Any) -> Any:
        return values.isel(n=slice(1, None)).rename(n="n_to")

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
        "local_slope": between_sizes((y - y.shift(n=1)) / (log_n - log_n.shift(n=1))),
        "local_se": between_sizes(
            np.sqrt(variance + variance.shift(n=1)) / (log_n - log_n.shift(n=1))
        ),
        **{name: means[name].sum("n") for name in TROUBLE if name in means},
    }
    span = {"n_min": int(means["n"][0]), "n_max": int(means["n"][-1])}
    return xr.Dataset(found, attrs=means.attrs | span | {"level": level, "refusals": refusals})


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
