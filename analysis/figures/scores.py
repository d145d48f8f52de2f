"""Plots of stored scores."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import NullLocator

from svmstudy.errors import InputError, require, unknown
from svmstudy.numerics import FloatArray

from ..estimates.choices import choices
from ..estimates.coordinates import (
    coordinate_formula,
    coordinate_names,
    coordinate_values,
    leading_dimension,
)
from ..estimates.datasets import (
    Data,
    as_dataset,
    cells,
    describe_titled,
    field_of,
    kept_dimensions,
    require_dimension,
    require_numbers,
    require_type,
    stored_name,
)
from ..estimates.meanings import better_of, uses_labels, with_basis
from ..estimates.means import summarize
from ..estimates.rates import NOT_REACHED, has_trend, is_no_rate, rate
from .style import (
    COLOURS,
    DASHES,
    GREY,
    axes_or_new,
    is_geometric,
    label_axis,
    legend,
    literal,
    spread,
    style,
)

MOST_LINES = 12
MOST_NAMED_SHADES = 6


def _bands(
    ax: Axes, result: xr.Dataset, along: str, label: str | None, slopes: xr.Dataset | None = None
) -> None:
    """A line with its interval for each cell of the other dimensions. The legend says which
    of the `slopes` are still moving. Many lines are shades, without intervals and not all named."""
    require_type(label, str | None, "label must be text")
    runs = leading_dimension(result[along].variable)
    others = [str(name) for name in result["estimate"].dims if name != runs]
    every = [*cells(result, others)]
    named = spread(len(every), MOST_LINES if len(every) <= MOST_LINES else MOST_NAMED_SHADES)
    for position, cell in enumerate(every):
        one = result.sel(cell).sortby(along)
        look = style(sum(line.get_gid() == "series" for line in ax.lines))
        if is_shade := len(every) > MOST_LINES:
            look = {"color": colormaps["viridis"](0.9 * position / len(every)), "linewidth": 1}
        name = ", ".join(filter(None, [label, describe_titled(result, cell)]))
        if slopes and has_trend(own := slopes.sel(cell)):
            moving = f"slope {own['last_slope'].item():.2f} from n = {own['last_from'].item()}"
            name = f"{name}\n({NOT_REACHED}: {moving})".lstrip()
        name = literal(name) if position in named else ""
        x = [literal(v) if isinstance(v, str) else v for v in one[along].values.tolist()]
        ax.plot(x, one["estimate"], label=name or None, gid="series", **look)
        if "low" in one and not is_shade:
            ax.fill_between(
                x, one["low"], one["high"], color=look["color"], alpha=0.18, linewidth=0
            )


def _for_log_axis(means: xr.Dataset) -> xr.Dataset:
    """Without means of zero or infinity, and with bands that stop a decade below the mean."""
    positive = means[["estimate", "low", "high"]].where(
        (means["estimate"] > 0) & np.isfinite(means["estimate"])
    )
    return means.assign(positive).assign(low=np.maximum(positive["low"], positive["estimate"] / 10))


def rates(
    data: Data,
    metric: str,
    *,
    slope: float | None = None,
    log_power: float = 0.0,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Means against n on log-log axes, with 95% bands.

    Where local slopes show a trend, the legend says so, with the slope over the largest sizes.

    Parameters
    ----------
    data : Dataset or node of the tree
    metric : str
    slope, log_power : float, optional
        Of a reference line, which is drawn beside the means.
    label : str, optional
        For the legend.
    ax : Axes, optional
        By default those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = analysis.plots.rates(tuned, "excess_risk", slope=-0.8)
    """
    require_numbers(slope=slope, log_power=log_power)
    means = summarize(data, metric)
    require_dimension(means, "n")
    slopes = None
    with suppress(InputError):  # there may be no rate
        slopes = rate(data, metric, log_power=log_power or 0.0)
    return draw_rates(axes_or_new(ax), means, slope, log_power, label, slopes)


def draw_rates(
    ax: Axes,
    means: xr.Dataset,
    slope: float | None,
    log_power: float,
    label: str | None,
    slopes: xr.Dataset | None = None,
) -> Axes:
    means, metric = _for_log_axis(means), means.attrs["metric"]
    positive = means["estimate"]
    _bands(ax, means, "n", label, None if uses_labels(means) or is_no_rate(means) else slopes)
    n = means["n"].values.astype(float)
    if slope is not None and positive.notnull().any():
        first = positive.isel(dict.fromkeys(kept_dimensions(positive), 0))
        reference_line(ax, first, slope, log_power)
    ax.set(xscale="log", xlabel="n", ylabel=literal(f"mean {with_basis(means, metric)}"))
    if positive.notnull().any():
        ax.set_yscale("log")
    ticks = n[:: -(-len(n) // 7)]
    ax.set_xticks(ticks, [f"{tick:.0f}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    legend(ax)
    return ax


def reference_line(ax: Axes, means: xr.DataArray, slope: float, log_power: float) -> None:
    """A little below the means, which lie along n. A slope is drawn once."""
    n = means["n"].values.astype(float)
    shape = n**slope * np.log(n) ** (log_power or 0)
    level = np.nanmedian(means / shape) * 0.7
    text = f"slope {slope:.3g}" + (f" with (log n)^{log_power:g}" if log_power else "")
    dashes = DASHES[1 + sum(line.get_gid() == "slope" for line in ax.lines) % 3]
    if text not in ax.get_legend_handles_labels()[1]:
        look: dict[str, Any] = {"color": GREY, "linestyle": dashes, "linewidth": 1}
        ax.plot(n, level * shape, label=text, gid="slope", **look)


def level(ax: Axes, mean: xr.Dataset, label: str) -> None:
    """One mean across a whole sweep, which its method does not have."""
    look = style(sum(line.get_gid() == "series" for line in ax.lines))
    look["marker"] = ""
    estimate, low, high = (mean[name].item() for name in ("estimate", "low", "high"))
    if np.isfinite(estimate):
        ax.axhline(estimate, label=literal(label), gid="series", **look)
    if np.isfinite(high - low):
        ax.axhspan(low, high, color=look["color"], alpha=0.18, linewidth=0)
    legend(ax)


def sweep(
    result: xr.Dataset, along: str, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Any estimate with its interval along one dimension, such as slopes against a parameter.

    Parameters
    ----------
    result : Dataset
        From `summarize`, `rate` or `compare`.
    along : str
        A dimension, "d", a number that follows n, or a formula of these such as "d/n". Lines run
        along the dimension over which it takes most values. For one n, select it from the
        result, since an estimate forgets what was selected before.
    label : str, optional
        For the legend.
    ax : Axes, optional
        By default those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = analysis.plots.sweep(analysis.rate(fits, "l2_squared"), "decay")
    """
    result = as_dataset(result)
    require("estimate" in result, "a sweep draws the result of summarize, rate or compare")
    if along not in [*result.dims]:
        known = dict.fromkeys([*map(str, result.dims), *coordinate_names(result)])
        along = coordinate_formula(along, [*known])
        values = coordinate_values(result, along)
        require(values is not None and values.dims, f"{along} has no range of numbers here")
        result = result if along in result.coords else result.assign_coords({along: values})
    ax = axes_or_new(ax)
    _bands(ax, result, along, label)
    label_axis(ax, "x", result, along)
    kind = "slope of" if "local_slope" in result else "mean"
    ax.set_ylabel(literal(f"{kind} {with_basis(result, result.attrs.get('metric', ''))}"))
    legend(ax)
    return ax


def tuning_curves(data: Data, metric: str, along: str, *, ax: Axes | None = None) -> Axes:
    """The mean against one parameter, with a curve for each n and each other cell.

    Parameters
    ----------
    data : Dataset or node of the tree
    metric, along : str
    ax : Axes, optional
        By default those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = analysis.plots.tuning_curves(tree["tent/spline"], "gckl", "n_lambda")
    """
    means = summarize(data, metric)
    wide = is_geometric(means["estimate"].values[np.isfinite(means["estimate"].values)])
    ax = sweep(_for_log_axis(means) if wide else means, along, ax=ax)
    if wide:
        ax.set_yscale("log")
    return ax


def chosen(tuned: Data, parameter: str, *, ax: Axes | None = None) -> Axes:
    """How often `select` chose each value of a parameter.

    Parameters
    ----------
    tuned : Dataset
        The result of `select`.
    parameter : str
    ax : Axes, optional
        By default those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = analysis.plots.chosen(tuned, "n_lambda")
    """
    ax = sweep(choices(tuned, parameter), parameter, ax=ax)
    ax.set_ylabel("share of samples that chose it")
    return ax


def heat_map(
    data: Data, metric: str, x: str = "n_lambda", y: str = "sigma", *, ax: Axes | None = None
) -> Axes:
    """The metric over two grids, or its mean if there are replicates.

    A cross marks the least, or the greatest where the store says that higher is better.

    Parameters
    ----------
    data : Dataset or node of the tree
        With one value selected of every other dimension.
    metric, x, y : str
    ax : Axes, optional
        By default those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = analysis.plots.heat_map(tree["tent/gaussian"].sel(n=257), "gckl")
    """
    ax = axes_or_new(ax)
    dataset = as_dataset(data)
    for name in (x, y):
        require(name in [*dataset.dims], unknown("grid", name, kept_dimensions(dataset)))
        require(dataset[name].dtype.kind in "iuf", f"a heat map needs numbers, and {name} is text")
    metric = metric if metric in [*dataset.coords] else stored_name(metric, dataset)
    averaged = "replicate" in dataset.dims
    values = summarize(dataset, metric)["estimate"] if averaged else field_of(dataset, metric)
    require({*values.dims} == {x, y}, f"select one value of each dimension but {x} and {y}")
    values = values.transpose(y, x).sortby([x, y]).compute()
    finite = values.where(np.isfinite(values))
    require(finite.notnull().any(), f"no cell has a finite {metric}")
    higher_is_better = better_of(dataset, metric) == "higher"
    # Colours saturate in the worst tenth, since a few wild cells would flatten the rest.
    low, high = finite.quantile([0.1, 1] if higher_is_better else [0, 0.9]).values
    scale = LogNorm(low, high) if high > 5 * low > 0 else Normalize(low, high)
    edges = _edges(values[x].values), _edges(values[y].values)
    mesh = ax.pcolormesh(
        *edges, finite, cmap="cividis_r" if higher_is_better else "cividis", norm=scale
    )
    mesh.set_edgecolor("face")
    best = values.isel((-values if higher_is_better else values).argmin([y, x]))
    ax.plot(best[x], best[y], "x", color="white", markersize=8, markeredgewidth=2)
    label_axis(ax, "x", dataset, x)
    label_axis(ax, "y", dataset, y)
    label = literal("mean " * averaged + with_basis(dataset, metric))
    ax.figure.colorbar(mesh, ax=ax, extend="min" if higher_is_better else "max", label=label)
    return ax


def _edges(centres: Any) -> Any:
    scaled = np.log(centres) if is_geometric(centres) else centres.astype(float)
    padded = np.concatenate([[2 * scaled[0] - scaled[1]], scaled, [2 * scaled[-1] - scaled[-2]]])
    middles = (padded[1:] + padded[:-1]) / 2
    return np.exp(middles) if is_geometric(centres) else middles


def score_spreads(ax: Axes, scores: Sequence[tuple[str, FloatArray]]) -> None:
    """For each label the quantiles 5, 25, 50, 75 and 95% as lines, and the mean as a diamond."""
    for row, (_, values) in enumerate(scores):
        if (values := values[np.isfinite(values)]).size:
            low, lower, middle, upper, high = np.quantile(values, [0.05, 0.25, 0.5, 0.75, 0.95])
            ax.hlines([row] * 2, [low, lower], [high, upper], COLOURS[5], linewidths=[1.2, 7])
            ax.plot(middle, row, "|", color=COLOURS[0], markersize=10)
            ax.plot(values.mean(), row, "D", color=COLOURS[1], markersize=4)
    ax.set_yticks(range(len(scores)), [literal(label) for label, _ in scores], fontsize="small")
    ax.set_ylim(len(scores) - 0.4, -0.6)


def nested_loops(
    ax: Axes, key: Axes, means: Mapping[str, Sequence[float]], loops: Mapping[str, Sequence[str]]
) -> None:
    """Each method's means over all settings in turn. `key` gets each factor's steps."""
    edges = np.arange(len(next(iter(loops.values()))) + 1)
    for i, (label, values) in enumerate(means.items()):
        look = {name: style(i)[name] for name in ("color", "linestyle", "linewidth")}
        ax.stairs(values, edges, baseline=None, label=literal(label) or None, **look)
    everything = np.concatenate([*means.values()])
    if is_geometric(everything[np.isfinite(everything)]):
        ax.set_yscale("log")
    for row, (title, steps) in enumerate(loops.items()):
        levels = [*dict.fromkeys(steps)]
        heights = [0.45 * levels.index(value) / max(len(levels) - 1, 1) - row for value in steps]
        key.stairs(heights, edges, baseline=None, color=GREY)
        key.text(0, 0.55 - row, literal(f"{title}: {', '.join(levels)}"), fontsize="small")
    key.set(xlim=(0, edges[-1]), ylim=(0.9 - len(loops), 1))
    key.set_axis_off()
    ax.set(xlim=(0, edges[-1]), xticks=[])
    legend(ax)
