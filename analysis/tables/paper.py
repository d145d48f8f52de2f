"""A paper's table: settings down, methods across, and a mean with its error in each cell."""

import math
import re
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias, TypeVar

from svmstudy.errors import require, unknown

from ..estimates.coordinates import coordinate_formula
from ..estimates.datasets import as_names, stored_name
from ..estimates.meanings import better_of, stored
from ..estimates.tuning import Overrides
from .arrangement import WideArrangement, axes_for, decimals_for
from .entries import Entry, entries_of, factors_of, with_coordinate
from .formats import Table
from .remarks import lacking, notes_on_entries, views_in, warnings_on
from .tabular import MOST_DECIMALS, Digits
from .views import (
    GroupView,
    Study,
    chosen_metrics,
    dimensions_behind,
    known_coordinates,
    known_factors,
    narrowed,
    positions,
    views_of,
)

BOLD = ("auto", "lower", "higher", "none")
Value = TypeVar("Value")
ByMetric: TypeAlias = Value | Sequence[Value] | Mapping[str, Value]


def paper_table(
    tree: Study,
    metric: str | Sequence[str] | None = None,
    *,
    rows: str | Sequence[str] | None = None,
    columns: str | Sequence[str] | None = None,
    where: Mapping[str, Any] | None = None,
    scale: ByMetric[float] = 1,
    decimals: ByMetric[int | None] = None,
    bold: ByMetric[str] = "auto",
    bayes: bool = False,
    select: str | None = None,
    over: str | None = None,
    better: str | None = None,
) -> Table:
    """A wide table of tuned means with their standard errors, and the best in bold.

    Parameters
    ----------
    tree : DataTree or path
    metric : str or sequence of str, optional
        Fields or formulas. By default the scenario's `main_metric`, or else excess risk. Where p
        is unknown, or with `bayes`, it is risk.
    rows, columns : str or sequence of str, optional
        From "distribution", "method", "rule", "metric", "n" and the other dimensions, outermost
        first. Whatever else varies is added. A grid that is named is not tuned. One may also be
        "d", a number that follows n, or a formula of these such as "d/n".
    where : mapping, optional
        The only labels or values to show, as in ``{"n": [100, 400], "method": "svm"}``.
    scale : float
        Multiplies means and errors. Like the next two, it may be a list with one value for each
        metric, or a mapping by metric.
    decimals : int, optional
        By default enough to show a digit of each standard error.
    bold : {"auto", "lower", "higher", "none"}
        Which mean is the best. "auto" marks none if the metric has no known direction.
    bayes : bool
        Add the Bayes risk as a column.
    select, over, better : str, optional
        Overrule each group's tuning rule. They are `metric`, `over` and `better` of `select`.

    Returns
    -------
    Table
        Its `frame` has a row for each cell, with labels in place of titles.

    Examples
    --------
    >>> table = analysis.paper_table("results/lin2002.zarr", "risk", rows="n", scale=100)
    >>> print(table.render("latex"))
    """
    stored_views = views_of(tree, Overrides(select, over, better))
    down, across = _factors(rows, stored_views), _factors(columns, stored_views)
    placed = [*(down or ()), *(across or ())]
    for name in placed:
        require(placed.count(name) == 1, f'"{name}" is named twice among the rows and columns')
    views, metrics, entries = chosen_entries(
        stored_views, metric, where, placed, prefers_risk=bayes
    )
    scales = _by_metric(scale, 1, "scale", metrics, views)
    places = _by_metric(decimals, None, "decimals", metrics, views)
    bolds = _by_metric(bold, "auto", "bold", metrics, views)
    for name in metrics:
        _check_options(scales[name], places[name], bolds[name])

    by_metric = {name: [entry for entry in entries if entry.metric == name] for name in metrics}
    factors = factors_of(entries)
    for name in placed:
        require(name in factors, f'none of these metrics and groups has the dimension "{name}"')
    digits = {
        name: Digits(scales[name], decimals_for(each, scales[name]) if given is None else given)
        for (name, each), given in zip(by_metric.items(), places.values(), strict=True)
    }
    directions = {name: direction_of(views, name, bolds[name]) for name in metrics}
    axes = axes_for(entries, factors, down, across)
    wide = WideArrangement(entries, factors, axes, digits, directions)
    notes = [*notes_on_entries(entries), *lacking(views, metrics)]
    return Table(wide.frame(), notes, warnings_on(views_in(entries), metrics), wide.tabular(bayes))


def chosen_entries(
    every: list[GroupView],
    metric: str | Sequence[str] | None,
    where: Mapping[str, Any] | None,
    placed: Sequence[str] = (),
    prefers_risk: bool = False,
) -> tuple[list[GroupView], list[str], list[Entry]]:
    """The groups, metrics and means that were asked for. What is `placed` is not tuned."""
    wanted, known = _wanted(where, every), known_factors(every)
    formulas = {
        name: wanted.pop(name, None)
        for name in {**dict.fromkeys(placed), **wanted}
        if name not in known
    }
    views = narrowed(every, wanted, [*placed, *dimensions_behind(every, formulas)])
    require(views, "no group has all that `where` asks for")
    metrics = [*dict.fromkeys(chosen_metrics(views, metric or main_metric(views, prefers_risk)))]
    having = ((view, name) for name in metrics for view in views if view.has(name))
    entries = [entry for view, name in having for entry in entries_of(view, name)]
    for formula, values in formulas.items():
        entries = _only(with_coordinate(entries, formula), formula, values)
    return views, metrics, entries


def _factor(given: Any, views: list[GroupView]) -> str:
    """A parameter may go without its prefix, if only one has that name."""
    name = {"lambda": "lam"}.get(str(given).strip(), str(given).strip())
    dimensions, coordinates = known_factors(views), known_coordinates(views)
    for known in (dimensions, coordinates):
        alike = [each for each in known if each.lower() == name.lower()]
        alike = alike or [each for each in known if each.partition("_")[2] == name]
        if name in known or (len(alike) == 1 and alike != ["bayes_risk"]):
            return name if name in known else alike[0]
    is_formula = re.search(r"[-+*/^(]", name)
    require(is_formula, unknown("dimension", name, dict.fromkeys([*dimensions, *coordinates])))
    return coordinate_formula(name, coordinates)


def _factors(given: str | Sequence[str] | None, views: list[GroupView]) -> list[str] | None:
    if given is None:
        return None
    names = [name for name in given.split(",") if name] if isinstance(given, str) else given
    return [_factor(name, views) for name in as_names(names, "each of rows and columns")]


def _wanted(where: Mapping[str, Any] | None, views: list[GroupView]) -> dict[str, list[Any]]:
    require(where is None or isinstance(where, Mapping), 'where is a mapping, as in {"n": 100}')
    wanted = {
        _factor(name, views): [given]
        if isinstance(given, Real)
        else as_names(given, "each value of where")
        for name, given in (where or {}).items()
    }
    require("metric" not in wanted, 'unknown dimension "metric". Name the metrics themselves')
    return wanted


def _only(entries: list[Entry], formula: str, wanted: list[Any] | None) -> list[Entry]:
    """Those at the wanted values of a formula of coordinates, and those that have none."""
    if wanted is None:
        return entries
    values = sorted({entry.place[formula] for entry in entries if formula in entry.place})
    for value in wanted:
        require(positions(values, [value]), unknown(formula, value, (f"{v:.6g}" for v in values)))
    kept = {None, *(values[i] for i in positions(values, wanted))}
    return [entry for entry in entries if entry.place.get(formula) in kept]


def main_metric(views: list[GroupView], bayes: bool = False) -> str:
    named = stored(views[0].whole, "main_metric")
    if named and not bayes and any(view.has(named) for view in views):
        return str(named)
    scores = ["risk", "excess_risk"] if bayes else ["excess_risk", "risk"]
    best = max(scores, key=lambda name: sum(view.has(name) for view in views))
    return best if any(view.has(best) for view in views) else views[0].rate_metrics()[0]


def _by_metric(
    given: Any, default: Any, option: str, metrics: list[str], views: list[GroupView]
) -> dict[str, Any]:
    if isinstance(given, Mapping):
        wholes = [view.whole for view in views]
        named = {stored_name(name, *wholes): value for name, value in given.items()}
        for name in named:
            require(name in metrics, f'{option} names "{name}", which is not in the table')
        return dict.fromkeys(metrics, default) | named
    values = [*given] if isinstance(given, list | tuple) else [given]
    require(
        len(values) in (1, len(metrics)),
        f"{option} has {len(values)} values. Give one, or one for each of: {', '.join(metrics)}",
    )
    return dict(zip(metrics, values * len(metrics) if len(values) == 1 else values, strict=True))


def _check_options(scale: Any, decimals: Any, bold: Any) -> None:
    positive = isinstance(scale, Real) and 0 < float(scale) < math.inf
    require(positive, f"scale must be a positive number, got {scale!r}")
    whole = isinstance(decimals, Integral) and 0 <= int(decimals) <= MOST_DECIMALS
    require(
        decimals is None or whole, f"decimals must be from 0 to {MOST_DECIMALS}, got {decimals}"
    )
    require(bold in BOLD, unknown("value of bold", bold, BOLD))


def direction_of(views: list[GroupView], metric: str, bold: str) -> str | None:
    """A formula such as 1 - risk has one only if a rule of the scenario tunes by it."""
    if bold != "auto":
        return None if bold == "none" else bold
    wholes = [view.whole for view in views if view.has(metric)]
    if not metric.isidentifier():
        wholes = [each for each in wholes if (stored(each, "select") or {}).get("metric") == metric]
    known = {better_of(whole, metric) for whole in wholes} - {None}
    return known.pop() if len(known) == 1 else None
