"""The report's findings: a sentence for each method, and for each predicted rate."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from svmstudy.errors import InputError

from ..estimates.datasets import cells, describe_titled
from ..estimates.meanings import label_titles, title_of
from ..estimates.rates import CHANGING, has_trend, is_no_rate, last_slope_words
from ..tables.entries import Entry, entries_of
from ..tables.summaries import judged_rate
from ..tables.tabular import rounded
from ..tables.views import GroupView, by_distribution
from .design import joined

MOST_FINDINGS = 40
MOST_VERDICTS = 4  # of one sweep, each in a sentence of its own
Slope = dict[str, Any]


def findings(views: list[GroupView], main: str, rated: list[GroupView]) -> Iterator[str]:
    """Verdicts on predicted rates first, and then each method's main metric at the largest n."""
    verdicts, means = [], []
    for view in (view for view in views if view.has_scores):
        distribution, *method = label_titles(view.whole, view.path).values()
        name = ", ".join(method) + f" on {distribution}" * (len(by_distribution(views)) > 1)
        metrics = sorted(view.rate_metrics(), key=lambda name: name != main)
        slopes = {name: _slopes(view, name) for name in metrics} if view in rated else {}
        for metric, each in slopes.items():
            judged = [slope for slope in each if slope["verdict"]]
            verdicts += [f"{name}: {said}." for said in _verdicts(view, metric, judged)]
        metric = main if view.has(main) else view.main_metrics()[0]
        if said := _means(view, entries_of(view, metric)):
            unjudged = [slope for slope in slopes.get(metric, ()) if not slope["verdict"]]
            means.append(f"{name}: {said}.{_slope_sentence(unjudged)}")
    lines = [*verdicts, *means]
    yield from lines[:MOST_FINDINGS]
    if len(lines) > MOST_FINDINGS:
        yield f"The tables hold {len(lines) - MOST_FINDINGS} more."


def _slopes(view: GroupView, metric: str) -> list[Slope]:
    """A row of the table of rates for each cell that has one. That table says why others do not."""
    with suppress(InputError):
        found = judged_rate(view, metric, None, None, None).drop_dims("n_to")
        rows: Iterator[Slope] = (
            {str(name): each.item() for name, each in found.sel(cell).items()}
            | {"at": describe_titled(view.whole, cell), "is_rate": not is_no_rate(found)}
            for cell in cells(found, [*map(str, found.dims)])
        )
        return [row for row in rows if not math.isnan(row["estimate"])]
    return []


def _number(estimate: float, se: float, at: str = "") -> str:
    error = f" (s.e. {rounded(se, se)})" if math.isfinite(se) else ""
    return f"{rounded(estimate, se)}{error}" + (f" at {at}" if at else "")


def _range(things: Sequence[tuple[float, float, str]]) -> str:
    """One estimate with its error and place, or the extremes of several."""
    least, greatest = min(things), max(things)
    if len(things) == 1:
        return f"is {_number(*least)}"
    if least[0] == greatest[0]:
        return f"is {_number(*least[:2])} throughout"
    return f"ranges from {_number(*least)} to {_number(*greatest)}"


def _means(view: GroupView, entries: Sequence[Entry]) -> str:
    if not (scored := [entry for entry in entries if not math.isnan(entry.estimate)]):
        return ""
    n = max(entry.place["n"] for entry in scored)
    swept = [name for name in scored[0].place if name in view.tuned.dims and name != "n"]
    found = [
        (
            entry.estimate,
            entry.se,
            describe_titled(view.whole, {name: entry.place[name] for name in swept}),
        )
        for entry in scored
        if entry.place["n"] == n
    ]
    return f"at n = {n:,} the mean {scored[0].titles['metric']} {_range(found)}"


def _slope_sentence(slopes: list[Slope]) -> str:
    if not slopes:
        return ""
    said = _range([(slope["estimate"], slope["se"], slope["at"]) for slope in slopes])
    said += _less_log(slopes[0])
    moving = [slope for slope in slopes if has_trend(slope)]
    if not slopes[0]["is_rate"]:
        said += f", while {CHANGING}"
    elif moving and len(slopes) == 1:
        said += f", and has not reached its limit: {last_slope_words(moving[0])}"
    elif moving:
        said += f". In {len(moving)} of {len(slopes)} settings it has not reached its limit"
    return f" Its slope on n {said}."


def _less_log(slope: Slope) -> str:
    power = slope["log_power"]
    return f", less the factor {'log n' if power == 1 else f'(log n)^{power:g}'}" if power else ""


def _verdicts(view: GroupView, metric: str, slopes: list[Slope]) -> Iterator[str]:
    title = title_of(view.whole, metric)
    if len(slopes) > MOST_VERDICTS:
        places: dict[str, list[str]] = {}
        for slope in slopes:
            places.setdefault(slope["verdict"], []).append(slope["at"])
        said = (f"“{verdict}” at {joined(at, '; and ', '; ')}" for verdict, at in places.items())
        yield f"against its prediction, the slope of the {title} gets {'. It gets '.join(said)}"
        return
    for slope in slopes:
        moving = f"; {last_slope_words(slope)}" * has_trend(slope)
        measured = _number(slope["estimate"], slope["se"], slope["at"]) + _less_log(slope)
        yield (
            f"the {title} has the slope {measured}, "
            f"against {slope['predicted']:.3g} from {slope['source']}: {slope['verdict']}{moving}"
        )
