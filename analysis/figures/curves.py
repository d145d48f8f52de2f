"""Plots of the stored field `curve`."""

import numpy as np
from matplotlib.axes import Axes

from svmstudy.errors import require

from ..estimates import decomposition
from ..estimates.datasets import Data, as_dataset, values_of
from ..estimates.means import computed
from .scores import sweep
from .style import COLOURS, axes_or_new, class_label, legend


def bias_variance(data: Data, along: str = "n", *, ax: Axes | None = None) -> Axes:
    """Squared bias, variance and their sum along one dimension, with 95% bands.

    Parameters
    ----------
    data : Dataset or node of the tree
        With the field `curve`. Each cell of the other dimensions gets its own lines.
    along : str
    ax : Axes, optional
        By default those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = analysis.plots.bias_variance(tree["tent/spline"].sel(n=257), "n_lambda")
    """
    ax = axes_or_new(ax)
    dataset = as_dataset(data)
    parts = decomposition.bias_variance(dataset)
    for name in parts["quantity"].values.tolist():
        sweep(parts.sel(quantity=name), along, label=name.replace("_", " "), ax=ax)
    values = parts["estimate"].values[np.isfinite(parts["estimate"].values)]
    ax.set_ylabel("mean over the points")
    if values.size and values.max() > 0:  # one wild end of a grid must not flatten the rest
        ax.set_ylim(0, 1.08 * min(values.max(), 8 * np.median(np.abs(values))) or None)
    return ax


def mean_curve(data: Data, *, ax: Axes | None = None) -> Axes:
    """In one dimension, the mean fit and a band of one standard deviation. The target is dashed.

    Parameters
    ----------
    data : Dataset or node of the tree
        With the field `curve`, and one n and one cell of the grid selected or tuned.
    ax : Axes, optional
        By default those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = analysis.plots.mean_curve(analysis.select(tree["tent/spline"]).sel(n=257))
    """
    dataset = as_dataset(data)
    curve = values_of(dataset, "curve")
    require("curve_x" in dataset, "a mean curve is drawn in one dimension only")
    others = [str(name) for name in curve.dims if name not in ("replicate", "point", "label")]
    require(not others, f"select one value of {' and '.join(others)}")
    ax = axes_or_new(ax)
    found = computed({"mean": curve.mean("replicate"), "sd": curve.std("replicate", ddof=1)})
    order = np.argsort(dataset["curve_x"].values)
    x, classes = dataset["curve_x"].values[order], curve.sizes.get("label", 1)
    for j in range(classes):
        at = {"point": order} | ({"label": j} if classes > 1 else {})
        mean, sd, colour = found["mean"][at], found["sd"][at], COLOURS[j % len(COLOURS)]
        ax.plot(
            x, mean, color=colour, label=class_label(f"class {j}", classes) if classes > 1 else None
        )
        ax.fill_between(x, mean - sd, mean + sd, color=colour, alpha=0.18, linewidth=0)
        if "curve_target" in dataset:
            ax.plot(x, dataset["curve_target"][at], "--", color=colour if classes > 1 else "black")
    ax.set(xlabel="x", ylabel="f")
    legend(ax)
    return ax
