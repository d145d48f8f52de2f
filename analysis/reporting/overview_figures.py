"""The report's figures that set the methods side by side."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from svmstudy.errors import InputError

from ..estimates.coordinates import RATIO, ratio_sweep
from ..estimates.datasets import cells, kept_dimensions
from ..estimates.meanings import label_titles, title_of, uses_labels, with_basis
from ..estimates.predictions import STATED, predicted_rate
from ..estimates.rates import is_no_rate
from ..figures.ranks import rank_figure
from ..figures.scores import (
    MOST_LINES,
    draw_rates,
    level,
    nested_loops,
    reference_line,
    score_spreads,
    sweep,
)
from ..figures.style import canvas, legend, literal
from ..tables.entries import Entry, entries_of, factors_of, headings, means_of, ordered, varying
from ..tables.formats import Table
from ..tables.summaries import judged_rate
from ..tables.views import GroupView, by_distribution
from .group_figures import Illustration

LEAST_SWEEP = 3  # values; fewer are lines in the figure against n
MOST_CURVES = 8
MOST_LEADING = 6
MOST_SPREADS = 30
MOST_SETTINGS = 200
MOST_TICKS = 7
WIDE_RANGE = 30  # the greatest mean over the least
REPLICATE = "replicate"
WIDE = (6.0, 3.8)
SPREADS = "Bars hold the middle half of the scores, and lines 90%. A diamond is the mean."


def scored_by_distribution(views: Sequence[GroupView], metric: str) -> dict[str, list[GroupView]]:
    return by_distribution([view for view in views if view.has_scores and view.has(metric)])


def distribution_title(view: GroupView) -> str:
    return label_titles(view.whole, view.path)["distribution"]


def method_title(view: GroupView) -> str:
    return ", ".join([*label_titles(view.whole, view.path).values()][1:])


def main_figures(views: Sequence[GroupView], metric: str) -> Iterator[Illustration]:
    """For each of the first distributions."""
    for here in [*scored_by_distribution(views, metric).values()][:MOST_LEADING]:
        for drawn in _leading(here, metric):
            drawn.figure.axes[0].set_title(literal(distribution_title(here[0])), fontsize="medium")
            yield drawn


def _leading(views: Sequence[GroupView], metric: str) -> Iterator[Illustration]:
    """The means against any sweep, and then how they change with n."""
    best = _best_axes(views)
    sizes = ["n"] * (_most_sizes(views) > 2 and not {"n", RATIO} & {*best})
    yield from _means([*best, *sizes], views, metric)
    yield from _slopes(views, metric)


def diagram(ranks: Table) -> Illustration:
    caption = "A bar joins the methods that the tests of ranks cannot tell apart."
    return Illustration("ranks", caption, rank_figure(ranks))


def distribution_figures(views: list[GroupView], main: str, leads: bool) -> Iterator[Illustration]:
    """All the methods on one distribution. `leads` says whether it has main figures."""
    drawn = {view: view.drawn_metrics() for view in views if view.has_scores}
    if having := [view for view in drawn if view.has(main)]:
        others = [name for name in [*_sweeps(having), REPLICATE] if name not in _best_axes(having)]
        yield from () if leads else _leading(having, main)
        yield from _means(others, having, main)
        yield from _loops([entry for view in having for entry in entries_of(view, main)])
    for metric in dict.fromkeys(name for names in drawn.values() for name in names):
        if metric != main:
            having = [view for view, names in drawn.items() if metric in names]
            yield from _means(_best_axes(having), having, metric)
            yield from _slopes(having, metric)


def _most_sizes(views: Sequence[GroupView]) -> int:
    return max(view.tuned.sizes["n"] for view in views)


def _sweeps(views: Sequence[GroupView]) -> dict[str, int]:
    """Each view's longest sweep, with its length. Numbers go before text."""
    if all(ratio_sweep(view.tuned) for view in views):
        return {RATIO: LEAST_SWEEP}
    found = {}
    for tuned in (view.tuned for view in views if kept_dimensions(view.tuned)):
        along = max(
            kept_dimensions(tuned), key=lambda k: (tuned[k].dtype.kind in "iuf", tuned.sizes[k])
        )
        found[along] = tuned.sizes[along]
    return found


def _best_axes(views: Sequence[GroupView]) -> list[str]:
    """What the means go against: a sweep, or else n. With neither, the scores are spread out."""
    sizes, sweeps = _most_sizes(views), _sweeps(views)
    long = [name for name, length in sweeps.items() if length >= min(LEAST_SWEEP, sizes + 1)]
    return long or ["n" if sizes > 1 else REPLICATE]


def _means(axes: Sequence[str], views: Sequence[GroupView], metric: str) -> Iterator[Illustration]:
    for along in axes:
        if along == REPLICATE:
            yield from _spreads(views, metric)
            continue
        drawn = [view for view in views if _has_axis(view, along) or not _lines(view, metric, "n")]
        lines = sum(_lines(view, metric, along) or 1 for view in drawn)
        is_crowded = lines > max(MOST_LINES, len(drawn))
        for together in [[v] for v in drawn if _has_axis(v, along)] if is_crowded else [drawn]:
            figure, (ax,) = canvas(size=WIDE)
            title, swept = (title_of(views[0].whole, metric), _swept_title(together, along))
            if along == "n":
                where = _draw_rates(ax, together, metric)
            else:
                where = f" against {swept}{_draw_sweep(ax, together, metric, along)}"
            ax.set(xlabel=literal(swept), ylabel=literal(f"mean {_axis_title(views[0], metric)}"))
            name = f"{'rates' if along == 'n' else f'sweep-{along}'}-{metric}"
            tuned = ", after tuning" * any("tuned_by" in view.tuned.attrs for view in together)
            bands = ", with 95% bands" * bool(ax.collections)
            yield Illustration(name, f"Mean {title}{where}{tuned}{bands}.", figure)


def _has_axis(view: GroupView, along: str) -> bool:
    return along == RATIO or along in view.tuned.dims


def _lines(view: GroupView, metric: str, along: str) -> int:
    """How many it takes at one n, or 0 if the view has no dimension to tell them apart."""
    runs = ratio_sweep(view.tuned) if along == RATIO else along
    sizes = [k for name, k in means_of(view, metric).sizes.items() if name not in ("n", runs)]
    return math.prod(sizes) if sizes else 0


def _swept_title(views: Sequence[GroupView], along: str) -> str:
    return title_of(next(view for view in views if _has_axis(view, along)).whole, along)


def _axis_title(view: GroupView, metric: str) -> str:
    return title_of(view.whole, metric) + with_basis(view.whole, metric).removeprefix(metric)


def _draw_rates(ax: Axes, views: Sequence[GroupView], metric: str) -> str:
    """It returns what the caption must add."""
    for view in views:
        predicted = predicted_rate(view.tuned, metric)
        slopes = np.unique(predicted["slope"])
        slope = float(slopes[0]) if len(slopes) == 1 and np.isfinite(slopes[0]) else None
        power = float(predicted["log_power"].max())
        means, measured = means_of(view, metric), None
        if metric in view.rate_metrics():
            with suppress(InputError):  # the table of rates gives the reason
                measured = judged_rate(view, metric, None, None, None)
        draw_rates(ax, means, slope, power, method_title(view), measured)
        if len(slopes) > 1 and (predicted["source"] == STATED).all():  # a formula of d
            for cell in cells(predicted, kept_dimensions(view.tuned)):
                own = (predicted[name].sel(cell).item() for name in ("slope", "log_power"))
                reference_line(ax, means["estimate"].sel(cell, drop=True), *own)
            legend(ax)
    has_zero = any((means_of(view, metric)["estimate"] <= 0).any() for view in views)
    return " against n" + ", where it is positive" * has_zero


def _draw_sweep(ax: Axes, views: Sequence[GroupView], metric: str, along: str) -> str:
    """At the largest n, or by d/n at several. A method without the sweep is a level."""
    room = max(MOST_CURVES // sum(_lines(view, metric, along) or 1 for view in views), 1)
    sizes = sorted({n for view in views for n in view.tuned["n"].values.tolist()})
    sizes = sizes[-room:] if along == RATIO else sizes[-1:]
    for view in sorted(views, key=lambda view: not _has_axis(view, along)):
        for n in (n for n in sizes if n in view.tuned["n"]):
            label = method_title(view) + f", n = {n:,}" * (len(sizes) > 1)
            if _has_axis(view, along):
                sweep(means_of(view, metric).sel(n=n), along, label=label, ax=ax)
            else:
                level(ax, means_of(view, metric).sel(n=n), label)
    _suit_axes(ax)
    return f", at n = {sizes[0]:,}" * (len(sizes) == 1)


def _suit_axes(ax: Axes) -> None:
    """Few swept values are the ticks, and means of very different sizes get a log scale."""
    series = [line for line in ax.lines if line.get_marker()]
    x = np.unique([value for line in series for value in np.asarray(line.get_xdata()).tolist()])
    if x.dtype.kind in "iuf" and 0 < len(x) <= MOST_TICKS:
        places = ax.xaxis.get_transform().transform(x.astype(float))
        if np.diff(places).min(initial=np.inf) >= np.ptp(places) / (1.5 * MOST_TICKS):
            ax.set_xticks(x, [f"{value:g}" for value in x])
            ax.set_xticks([], minor=True)
    means = np.array([y for line in ax.lines for y in np.asarray(line.get_ydata(), float)])
    if (means := means[np.isfinite(means)]).size and means.max() > WIDE_RANGE * means.min() > 0:
        ax.set_yscale("log")
        ax.set_ylim(means.min() / 2, means.max() * 2)


def _spreads(views: Sequence[GroupView], metric: str) -> Iterator[Illustration]:
    """Not for a long sweep, which has a figure of its own."""
    entries = [entry for view in views for entry in entries_of(view, metric)]
    n = max(entry.place["n"] for entry in entries)
    entries = [entry for entry in entries if entry.place["n"] == n]
    if len(entries) > MOST_SPREADS and _sweeps(views):
        return
    names = varying(entries, factors_of(entries)) or ["method"]
    shown = [*ordered(entries, names).values()]
    figure, (ax,) = canvas(size=(WIDE[0], 1.3 + 0.26 * len(shown)))
    score_spreads(ax, [*zip(headings(shown, names), (e.scores for e in shown), strict=True)])
    ax.set_xlabel(literal(_axis_title(shown[0].view, metric)))
    ax.locator_params(axis="x", nbins=5)
    caption = f"The {shown[0].titles['metric']} over the replicates, at n = {n:,}. {SPREADS}"
    yield Illustration(f"spreads-{metric}", caption, figure)


def _loops(entries: Sequence[Entry]) -> Iterator[Illustration]:
    factors = factors_of(entries)
    free = varying(entries, factors)
    outer = [name for name in free if factors[name].side in ("source", "setting")]
    rivals = [name for name in free if name not in outer]
    settings, methods = ordered(entries, outer), ordered(entries, rivals)
    is_swept = any(factors[name].side == "source" for name in outer)
    if len(outer) < 2 or not is_swept or len(settings) > MOST_SETTINGS:
        return
    at = {(entry.at(outer), entry.at(rivals)): entry.estimate for entry in entries}
    means = {
        label: [at.get((setting, key), math.nan) for setting in settings]
        for label, key in zip(headings([*methods.values()], rivals), methods, strict=True)
    }
    loops = {factors[k].title: [e.label(k).text for e in settings.values()] for k in outer}
    figure = Figure(figsize=(8.0, 3.6 + 0.45 * len(outer)))
    ax, key = figure.subplots(2, sharex=True, height_ratios=[3.4, 0.45 * len(outer)])
    ax.spines[["top", "right"]].set_visible(False)
    nested_loops(ax, key, means, loops)
    ax.set_ylabel(literal(f"mean {_axis_title(entries[0].view, entries[0].metric)}"))
    caption = "A nested-loop plot of all settings. The grey steps show each factor's value."
    yield Illustration("nested-loops", caption, figure)


def _slopes(views: Sequence[GroupView], metric: str) -> Iterator[Illustration]:
    """Against each long sweep."""
    if uses_labels(views[0].whole) or is_no_rate(views[0].whole):
        return
    rated = [v for v in views if metric in v.rate_metrics() and v.tuned.sizes["n"] > 2]
    for along, length in _sweeps(rated).items() if rated else ():
        found = {}
        for view in (view for view in rated if length >= LEAST_SWEEP and along in view.tuned.dims):
            with suppress(InputError):  # the table of rates gives the reason
                found[view] = judged_rate(view, metric, None, None, None)
        if found:
            figure, (ax,) = canvas(size=WIDE)
            for view, slopes in found.items():
                sweep(slopes, along, label=method_title(view), ax=ax)
            title, swept = title_of(views[0].whole, metric), _swept_title(rated, along)
            ax.set(xlabel=literal(swept), ylabel="slope on n")
            _suit_axes(ax)
            caption = f"The slope of the mean {title} on n against {swept}, with 95% bands."
            yield Illustration(f"slopes-{metric}-{along}", caption, figure)
