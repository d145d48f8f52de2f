"""Plots of the stored field `beta`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from svmstudy.errors import require, unknown

from ..estimates.datasets import Data, as_dataset
from .style import COLOURS, axes_or_new, label_axis, legend

MOST_PATHS = 200
MOST_LINEAR_FEATURES = 100
UNUSED = "0.65"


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
    require(along in dataset.dims, unknown("dimension", along, map(str, dataset.dims)))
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
