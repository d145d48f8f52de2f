"""Plots of one fit, from `svmstudy.replay`."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from svmstudy.errors import require

from .style import COLOURS, axes_or_new, class_label, style

MOST_POINTS = 600  # of a sample in two dimensions; more would hide the regions


def fitted(one: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """One fit in one dimension against its target, which is dashed, or alone if p is unknown.

    Parameters
    ----------
    one : Dataset
        The result of `replay`, with one cell of the grid selected. With a dimension `replicate`,
        the mean fit is drawn with a band of two standard errors.
    ax : Axes, optional
        By default those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = analysis.plots.fitted(one.sel(sigma=0.09, n_lambda=0.5))
    """
    require("curve" in one, "this draws one fit of what svmstudy.replay returns")
    ax = axes_or_new(ax)
    curve = one["curve"]
    require({*curve.dims} - {"label", "replicate"} == {"at"}, "select one fit of a 1-D replay")
    target = one.get("target", None if "label" in curve.dims else one.get("bayes"))
    for j in range(curve.sizes.get("label", 1)):
        column = {"label": j} if "label" in curve.dims else {}
        f = curve.isel(column)
        colour = COLOURS[j % len(COLOURS)]
        if "replicate" in f.dims:
            half = 2 * f.std("replicate") / np.sqrt(f.sizes["replicate"] - 1)
            f = f.mean("replicate")
            ax.fill_between(one["at"], f - half, f + half, color=colour, alpha=0.25, linewidth=0)
        ax.plot(
            one["at"],
            f,
            color=colour,
            linewidth=1.2 + 0.5 * (j % 4),
            label=class_label(f"class {j}", curve.sizes["label"]) if column else "fit",
        )
        if target is not None:
            aim = target.isel(column)
            aim = aim if np.isfinite(aim).mean() > 0.5 else one["bayes"]
            ax.plot(
                one["at"],
                aim,
                "--",
                color=colour if column else "black",
                linewidth=0.9,
                label=None if column else "target",
            )
    if "label" not in curve.dims and target is not None and (target * one["bayes"] < 0).sum() > 2:
        # Costs that the method ignores move the Bayes rule away from the target's sign.
        ax.plot(one["at"], one["bayes"], ":", color=COLOURS[1], label="Bayes rule")
    if "p" in one and "label" in one["p"].dims:
        contested = one["p"].max("label") < 0.5
        ax.fill_between(
            one["at"],
            0,
            1,
            where=contested,
            transform=ax.get_xaxis_transform(),
            color="0.92",
            zorder=0,
            linewidth=0,
        )
    ax.set(xlabel="x", ylabel="f(x)")
    return ax


def decision_regions(one: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """One fit in two dimensions: its classes, the sample, and any known Bayes boundary.

    Parameters
    ----------
    one : Dataset
        The result of `replay`, with one cell of the grid selected.
    ax : Axes, optional
        By default those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = analysis.plots.decision_regions(one.sel(n_lambda=0.5))
    """
    require("predicted" in one, "this draws one fit of what svmstudy.replay returns")
    ax = axes_or_new(ax)
    require({*one["predicted"].dims} == {"at1", "at2"}, "select one fit of a 2-D replay")
    count = one.attrs.get("classes") or one.sizes.get("label", 2)
    classes = range(count) if count > 2 else (-1, 1)
    palette = ListedColormap([COLOURS[i % len(COLOURS)] for i in range(len(classes))])
    index = np.searchsorted(classes, one["predicted"].T)
    ax.pcolormesh(
        one["at1"],
        one["at2"],
        index,
        cmap=palette,
        vmin=0,
        vmax=len(classes) - 1,
        alpha=0.2,
        rasterized=True,
    )
    sample = one.isel(point=slice(MOST_POINTS))
    for i, label in enumerate(classes):
        dots: dict[str, Any] = style(i) | {"linestyle": "none", "markersize": 2.5}
        points = sample["x"].values[sample["y"].values == label]
        ax.plot(*points.T, **dots, label=f"y = {label}")
        if "bayes" not in one:
            continue
        region = np.equal(one["bayes"].values.T, label)
        if region.any() and not region.all():
            ax.contour(one["at1"], one["at2"], region, [0.5], colors="black", linewidths=1)
    ax.set(xlabel="x1", ylabel="x2", aspect="auto")
    ax.legend(
        frameon=False,
        fontsize="small",
        loc="upper left",
        bbox_to_anchor=(1.01, 1.0),
        ncols=1 + len(classes) // 18,
    )
    return ax
