"""Plots of fitted functions: of one replayed fit, and of the stored fields `curve` and `beta`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator

from svmstudy.errors import require

from ..estimates import estimation_error
from ..estimates.datasets import Data, as_dataset, require_dimension, values_of
from ..estimates.means import computed
from .scores import sweep
from .style import COLOURS, axes_or_new, class_label, label_axis, legend, style

MOST_POINTS = 600  # of a sample in two dimensions; more would hide the regions
MOST_PATHS = 200
MOST_LINEAR_FEATURES = 100
UNUSED = "0.65"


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
    one = as_dataset(one)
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
    one = as_dataset(one)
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
    parts = estimation_error.bias_variance(dataset)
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
    curve = values_of(dataset, "curve").variable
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


def has_beta(dataset: xr.Dataset) -> bool:
    """A metric of the user's may have that name too."""
    return "beta" in dataset and "feature" in dataset["beta"].dims


def _beta(dataset: xr.Dataset, allowed: Iterable[str]) -> xr.DataArray:
    require(has_beta(dataset), 'this plot needs "beta" in the "metrics" of a linear machine')
    known = {"replicate", "feature", *allowed}
    others = [str(name) for name in dataset["beta"].dims if name not in known]
    require(not others, f"select one value of {' and '.join(others)}")
    beta = dataset["beta"]
    return beta if "replicate" in beta.dims else beta.expand_dims("replicate")


def _bayes_uses(dataset: xr.Dataset) -> Any:
    """A mask of the features, or None where the Bayes rule is unknown."""
    known = "bayes_uses" in dataset and dataset["bayes_uses"].notnull().all()
    return dataset["bayes_uses"].values == 1 if known else None


def coefficient_paths(data: Data, along: str = "lam", *, ax: Axes | None = None) -> Axes:
    """Each coefficient along the penalty. Those that the Bayes rule does not use are grey.

    Parameters
    ----------
    data : Dataset or node of the tree
        With the field `beta`, and one n and one cell of any other grid selected. Several
        replicates are averaged. At most 200 paths are drawn: the Bayes rule's, and the largest.
    along : str
    ax : Axes, optional
        By default those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = analysis.plots.coefficient_paths(tree["d2000/scad"].sel(n=200, replicate=0))
    """
    dataset = as_dataset(data)
    require_dimension(dataset, along)
    paths = _beta(dataset, [along]).mean("replicate").compute().sortby(along)
    size, uses = abs(paths).max(along).fillna(0).values, _bayes_uses(dataset)
    order = np.lexsort([-size] if uses is None else [-size, ~uses])[:MOST_PATHS]
    named = order[: len(COLOURS)] if uses is None else order[uses[order]]
    ax = axes_or_new(ax)
    for rank, j in enumerate(sorted(named.tolist())):
        label = f"x{paths['feature'][j].item()}" if len(named) <= len(COLOURS) else None
        colour = COLOURS[rank if label else 0]
        ax.plot(paths[along], paths.isel(feature=j), color=colour, label=label, zorder=3)
    for j in order[len(named) :][size[order[len(named) :]] > 0]:
        ax.plot(paths[along], paths.isel(feature=j), color=UNUSED, linewidth=0.6)
    label_axis(ax, "x", dataset, along)
    ax.set_ylabel("mean coefficient" if dataset.sizes.get("replicate", 1) > 1 else "coefficient")
    legend(ax)
    return ax


def selection_shares(tuned: Data, *, ax: Axes | None = None) -> Axes:
    """For each variable, the share of the fits in which its coefficient is not zero.

    Parameters
    ----------
    tuned : Dataset
        The result of `select`, with the field `beta`, and one n and one cell of any sweep
        selected. For k classes, a variable counts if any column uses it.
    ax : Axes, optional
        By default those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = analysis.plots.selection_shares(analysis.select(tree["d2000/scad"]).sel(n=200))
    """
    dataset = as_dataset(tuned)
    size = abs(_beta(dataset, ["column"]))
    size = size.max("column", skipna=False) if "column" in size.dims else size
    shares = (size > 0).where(size.notnull()).mean("replicate").values
    features, uses = size["feature"].values, _bayes_uses(dataset)
    series = [(shares > 0, COLOURS[0], "")]
    if uses is not None:
        series = [(uses, COLOURS[0], "the Bayes rule's"), (~uses & (shares > 0), UNUSED, "others")]
    ax = axes_or_new(ax)
    for shown, colour, label in series:
        ax.vlines(features[shown], 0, shares[shown], color=colour, linewidth=1)
        ax.plot(features[shown], shares[shown], "o", color=colour, markersize=3, label=label)
    if len(features) > MOST_LINEAR_FEATURES:  # signal usually comes first, and would be one smear
        ax.set(xlim=(0.8, 1.2 * features.max()), xscale="log")
    else:
        ax.set_xlim(0.5, features.max() + 0.5)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="variable", ylabel="share of fits that select it", ylim=(0, 1.05))
    legend(ax)
    return ax
