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
from ..estimates.meanings import label_titles, scoring_note, title_of, uses_labels, with_basis
from ..estimates.predictions import STATED, predicted_rate
from ..estimates.rates import is_no_rate
from ..figures.scores import draw_rates, nested_loops, reference_line, score_spreads, sweep
from ..figures.style import canvas, legend, literal
from ..tables.entries import Entry, entries_of, factors_of, headings, means_of, ordered, varying
from ..tables.summaries import judged_rate
from ..tables.views import GroupView, by_distribution
from .group_figures import Illustration, spread

MOST_CURVES = 8
MOST_LEADING = 6
MOST_SPREADS = 30
MOST_SETTINGS = 200
WIDE = (6.0, 3.8)
SPREADS = "Bars hold the middle half of the scores, and lines 90%. A diamond is the mean."


def scored_by_distribution(views: Sequence[GroupView], metric: str) -> dict[str, list[GroupView]]:
    return by_distribution([view for view in views if view.has_scores and view.has(metric)])


def distribution_title(view: GroupView) -> str:
    return label_titles(view.whole, view.path)["distribution"]


def _name(view: GroupView) -> str:
    return ", ".join([*label_titles(view.whole, view.path).values()][1:])


def main_figures(views: Sequence[GroupView], metric: str) -> Iterator[Illustration]:
    """One for each of the first distributions."""
    for here in [*scored_by_distribution(views, metric).values()][:MOST_LEADING]:
        drawn = _illustration(_best_kind(here), here, metric)
        drawn.figure.axes[0].set_title(literal(distribution_title(here[0])), fontsize="medium")
        yield drawn


def distribution_figures(views: list[GroupView], main: str, leads: bool) -> Iterator[Illustration]:
    """All the methods on one distribution. `leads` says whether it has a main figure."""
    drawn = {view: view.drawn_metrics() for view in views if view.has_scores}
    if having := [view for view in drawn if view.has(main)]:
        best = _best_kind(having)
        kinds = [best, *["sweep"] * bool(_sweep_of(having) and best != "ratio"), "spreads"]
        for kind in [*dict.fromkeys(kinds)][leads:]:
            yield _illustration(kind, having, main)
        yield from _loops([entry for view in having for entry in entries_of(view, main)])
    for metric in dict.fromkeys(name for names in drawn.values() for name in names):
        having = [view for view, names in drawn.items() if metric in names]
        if metric != main:
            yield _illustration(_best_kind(having), having, metric)
        if not (uses_labels(having[0].whole) or is_no_rate(having[0].whole)):
            rated = [view for view in having if metric in view.rate_metrics()]
            yield from _slopes_along_a_sweep(rated, metric)


def _illustration(kind: str, views: Sequence[GroupView], metric: str) -> Illustration:
    figure, (ax,) = canvas(size=WIDE)
    caption = _draw(kind, ax, views, metric)
    if kind == "spreads":
        figure.set_figheight(1.3 + 0.26 * len(ax.get_yticks()))
    return Illustration(f"{kind}-{metric}", caption, figure)


def _sweep_of(views: Sequence[GroupView]) -> str | None:
    """The one dimension that all sweep, if there is just one."""
    first, *others = {tuple(kept_dimensions(view.tuned)) for view in views}
    return first[0] if len(first) == 1 and not others else None


def _best_kind(views: Sequence[GroupView]) -> str:
    """Means against n, unless a sweep has more to show."""
    if all(ratio_sweep(view.tuned) for view in views):
        return "ratio"
    along, sizes = _sweep_of(views), max(view.tuned.sizes["n"] for view in views)
    if along and sizes < 3 and views[0].tuned.sizes[along] > sizes:
        return "sweep"
    return "rates" if sizes > 1 else "spreads"


def _draw(kind: str, ax: Axes, views: Sequence[GroupView], metric: str) -> str:
    """It returns the caption."""
    along = {"rates": _draw_rates, "sweep": _draw_sweep, "ratio": _draw_ratio}
    draw = (along | {"spreads": _draw_spreads})[kind]
    note = scoring_note(views[0].whole)
    return draw(ax, views, metric) + (f" Here {note}." if note else "")


def _axis_title(view: GroupView, metric: str) -> str:
    return title_of(view.whole, metric) + with_basis(view.whole, metric).removeprefix(metric)


def _draw_rates(ax: Axes, views: Sequence[GroupView], metric: str) -> str:
    for view in views:
        kept = kept_dimensions(view.tuned)
        few = {name: spread(view.tuned.sizes[name], MOST_CURVES // len(kept)) for name in kept}
        predicted = predicted_rate(view.tuned.isel(few), metric)
        slopes = np.unique(predicted["slope"])
        slope = float(slopes[0]) if len(slopes) == 1 and np.isfinite(slopes[0]) else None
        power = float(predicted["log_power"].max())
        means = means_of(view, metric).isel(few, missing_dims="ignore")
        measured = None
        if metric in view.rate_metrics():
            with suppress(InputError):  # the table of rates gives the reason
                measured = judged_rate(view, metric, None, None, None)
        draw_rates(ax, means, slope, power, _name(view), measured)
        if len(slopes) > 1 and (predicted["source"] == STATED).all():  # a formula of d
            for cell in cells(predicted, kept):
                own = (predicted[name].sel(cell).item() for name in ("slope", "log_power"))
                reference_line(ax, means["estimate"].sel(cell, drop=True), *own)
            legend(ax)
    ax.set_ylabel(literal(f"mean {_axis_title(views[0], metric)}"))
    title = title_of(views[0].whole, metric)
    return f"Mean {title} after tuning, with 95% bands. A mean of zero is not drawn."


def _draw_sweep(ax: Axes, views: Sequence[GroupView], metric: str) -> str:
    (along,) = kept_dimensions(views[0].tuned)
    n = min(int(view.tuned["n"].max()) for view in views)
    for view in (view for view in views if n in view.tuned["n"]):
        sweep(means_of(view, metric).sel(n=n), along, label=_name(view), ax=ax)
    title, swept = (title_of(views[0].whole, name) for name in (metric, along))
    ax.set(xlabel=literal(swept), ylabel=literal(f"mean {_axis_title(views[0], metric)}"))
    return f"Mean {title} after tuning against {swept}, at n = {n}, with 95% bands."


def _draw_ratio(ax: Axes, views: Sequence[GroupView], metric: str) -> str:
    """A line for each size, or for the largest ones."""
    for view in views:
        means = means_of(view, metric).isel(n=slice(-max(MOST_CURVES // len(views), 1), None))
        others = [name for name in kept_dimensions(means) if name != ratio_sweep(view.tuned)]
        few = {name: spread(means.sizes[name], MOST_CURVES // len(others)) for name in others}
        for n in means["n"].values.tolist():
            label = f"{_name(view)}, n = {n}" if view.tuned.sizes["n"] > 1 else _name(view)
            sweep(means.isel(few).sel(n=n), RATIO, label=label, ax=ax)
    title, ratio = (title_of(views[0].whole, name) for name in (metric, RATIO))
    ax.set(xlabel=literal(ratio), ylabel=literal(f"mean {_axis_title(views[0], metric)}"))
    return f"Mean {title} after tuning against {ratio}, with 95% bands."


def _draw_spreads(ax: Axes, views: Sequence[GroupView], metric: str) -> str:
    entries = [entry for view in views for entry in entries_of(view, metric)]
    n = max(entry.place["n"] for entry in entries)
    entries = [entry for entry in entries if entry.place["n"] == n]
    names = varying(entries, factors_of(entries)) or ["method"]
    shown = [*ordered(entries, names).values()][:MOST_SPREADS]
    score_spreads(ax, [*zip(headings(shown, names), (e.scores for e in shown), strict=True)])
    ax.set_xlabel(literal(_axis_title(shown[0].view, shown[0].metric)))
    more = f" These are the first {MOST_SPREADS} of {len(entries)}." * (len(entries) > len(shown))
    return f"The {shown[0].titles['metric']} over the replicates, at n = {n}. {SPREADS}{more}"


def _loops(entries: Sequence[Entry]) -> Iterator[Illustration]:
    factors = factors_of(entries)
    free = varying(entries, factors)
    outer = [name for name in free if factors[name].side in ("source", "setting")]
    rivals = [name for name in free if name not in outer]
    settings, methods = ordered(entries, outer), ordered(entries, rivals)
    if len(outer) < 2 or len(settings) > MOST_SETTINGS:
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


def _slopes_along_a_sweep(views: list[GroupView], metric: str) -> Iterator[Illustration]:
    swept = [v for v in views if len(kept_dimensions(v.tuned)) == 1 and v.tuned.sizes["n"] > 2]
    for along in dict.fromkeys(kept_dimensions(view.tuned)[0] for view in swept):
        figure, (ax,) = canvas(size=WIDE)
        for view in swept:
            try:
                found = judged_rate(view, metric, None, None, None)
            except InputError:
                continue  # the table of rates gives the reason
            if along in found.dims:
                sweep(found, along, label=_name(view), ax=ax)
        if ax.lines:
            caption = f"The slope of mean {metric} on n against {along}, with 95% bands."
            yield Illustration(f"slopes-{metric}-{along}", caption, figure)
