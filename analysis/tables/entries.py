"""Estimates as records, from which tables are arranged.

Any estimate can be the rows of a frame. A mean can also be an `Entry`, which keeps its scores and
knows its place in the study, as a paper's table and the report's figures need.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtrit

from svmstudy.numerics import FloatArray

from ..estimates.comparison import welch_degrees
from ..estimates.coordinates import coordinate_values, with_dimension
from ..estimates.datasets import cells, values_of
from ..estimates.meanings import (
    are_paired,
    label_titles,
    parameter_of,
    renamed,
    scoring_of,
    title_of,
    variables_in,
)
from ..estimates.means import error_of_replicates, shared_error, status_counts, summarize
from ..estimates.tuning import LEAST_COVERAGE, TIE
from .tabular import Label
from .views import LABELS, GroupView, once_for_each_view

SAID_IN_NOTES = ("tuning", "scored_on")  # columns for CSV and JSON, which have no notes
SOURCE_PARTS = ("distribution", "design", "cost", "outliers", "test")
TEST_LEVEL = 0.05


def as_frame(result: xr.Dataset, **labels: str) -> pd.DataFrame:
    result = renamed(result.reset_coords(drop=True), [*labels, *SAID_IN_NOTES])
    if "estimate" in result:  # local slopes would repeat every row of a rate
        result = result.drop_dims(
            [name for name in result.dims if name not in result["estimate"].dims]
        )
    order = sorted(
        map(str, result.dims),
        key=lambda name: (name == "n") + 2 * (name in ("q", "quantity", "value", "n_to")),
    )
    only = "the only row"  # a result may have no dimension, and no grid can have this name
    frame = result.expand_dims(only).to_dataframe([only, *order]).reset_index().drop(columns=only)
    for position, (name, label) in enumerate(labels.items()):
        frame.insert(position, name, label)
    if scoring := scoring_of(result):
        frame["scored_on"] = scoring.basis
    return frame.assign(tuning=result.attrs["tuning"]) if "tuning" in result.attrs else frame


def stacked(frames: list[pd.DataFrame], before: str) -> pd.DataFrame:
    """Rows of several groups. Columns that only some have go in front of the column `before`."""
    if not frames:
        return pd.DataFrame()
    frame = pd.concat(frames, ignore_index=True)
    shared = [name for name in frames[0] if all(name in other for other in frames)]
    cut = shared.index(before)
    extra = [name for name in frame if name not in shared]
    return frame[[*shared[:cut], *extra, *shared[cut:]]]


@dataclass(frozen=True, eq=False)
class Entry:
    """`place` has the labels, the metric and the dimensions. `scores` has one for each replicate,
    and `ran` counts the replicates that ran, whether or not they gave a score."""

    view: GroupView
    place: dict[str, Any]
    titles: dict[str, str]  # of the labels and the metric
    estimate: float
    se: float
    replicates: int
    ran: int
    inexact: int
    one_class: int
    shared: float  # the part of `se` that is the Bayes risk's
    scores: FloatArray

    @property
    def metric(self) -> str:
        return str(self.place["metric"])

    @property
    def own_se(self) -> float:
        return float(error_of_replicates(self.se, self.shared))

    def at(self, factors: Sequence[str]) -> tuple[Any, ...]:
        return tuple(self.place.get(name) for name in factors)

    def label(self, factor: str) -> Label:
        value = self.place.get(factor)
        number = f"{value:.6g}" if isinstance(value, float) else "" if value is None else str(value)
        return Label(value, self.titles.get(factor, number))


class Factor(NamedTuple):
    """What a place varies by. `side` is "source", "setting", "competitor" or "metric"."""

    title: str
    side: str


@once_for_each_view
def means_of(view: GroupView, metric: str) -> xr.Dataset:
    return summarize(view.tuned, metric)


@once_for_each_view
def entries_of(view: GroupView, metric: str) -> list[Entry]:
    tuned = view.tuned
    values = values_of(tuned, metric).compute()
    means = means_of(view, metric).variables
    found: dict[str, xr.Variable] = {
        **{name: means[name] for name in ("estimate", "se", "replicates")},
        "ran": values_of(tuned, "status").variable.count("replicate"),
        **status_counts(tuned, "replicate", ["inexact", "one_class"]),
        "shared": abs(shared_error(tuned, metric)),
    }
    dimensions = dict.fromkeys(str(name) for name in (*values.dims, *found["ran"].dims))
    sizes = {name: tuned.sizes[name] for name in dimensions if name != "replicate"}
    columns = [each.set_dims(sizes).values.ravel().tolist() for each in found.values()]
    count = values.sizes["replicate"]
    scores = values.variable.set_dims(sizes | {"replicate": count}).values.reshape(-1, count)
    place = view.path_labels | {"metric": metric}
    titles = label_titles(view.whole, view.path) | {"metric": title_of(view.whole, metric)}
    rows = zip(cells(tuned, [*sizes]), *columns, scores, strict=True)
    return [Entry(view, place | cell, titles, *numbers) for cell, *numbers in rows]


def with_coordinate(entries: Sequence[Entry], formula: str) -> list[Entry]:
    """Each with the value of a formula of coordinates in its place, if its group has one."""
    views = dict.fromkeys(entry.view for entry in entries)
    values = {view: coordinate_values(view.whole, formula) for view in views}

    def placed(entry: Entry) -> Entry:
        if (found := values[entry.view]) is None or not {*found.dims} <= {*entry.place}:
            return entry
        indexes = entry.view.whole.indexes
        position = tuple(indexes[k].get_loc(entry.place[str(k)]) for k in found.dims)
        value = float(found.values[position])
        return replace(
            entry, place=entry.place | {formula: int(value) if value % 1 == 0 else value}
        )

    return [*map(placed, entries)]


def _factor_of_coordinates(whole: xr.Dataset, formula: str) -> Factor:
    whole = with_dimension(whole)
    names = {*variables_in(whole, formula)} - {"n", "bayes_risk"}
    of_source = all(parameter_of(whole, name).part in SOURCE_PARTS for name in names)
    return Factor(title_of(whole, formula), "source" if of_source else "competitor")


def factors_of(entries: Sequence[Entry]) -> dict[str, Factor]:
    """In the order in which a table nests them."""
    sides = {"distribution": "source", "method": "competitor", "rule": "competitor"}
    sides |= {"metric": "metric", "n": "setting"}
    whole = entries[0].view.whole
    factors = {name: Factor(title_of(whole, name), side) for name, side in sides.items()}
    for entry in entries:
        for name in (name for name in entry.place if name not in factors):
            if name not in entry.view.whole.dims:
                factors[name] = _factor_of_coordinates(entry.view.whole, name)
                continue
            part, _, role = parameter_of(entry.view.whole, name)
            side = "setting" if role == "within" else "competitor"
            side = "source" if part in SOURCE_PARTS else side
            factors[name] = Factor(title_of(entry.view.whole, name), side)
    order = ["source", "setting", "metric", "competitor"]
    return dict(sorted(factors.items(), key=lambda item: order.index(item[1].side)))


def varying(entries: Sequence[Entry], factors: dict[str, Factor]) -> list[str]:
    return [name for name in factors if count(entries, [name]) > 1]


def count(entries: Sequence[Entry], factors: Sequence[str]) -> int:
    return len({entry.at(factors) for entry in entries})


def ordered(entries: Sequence[Entry], factors: Sequence[str]) -> dict[tuple[Any, ...], Entry]:
    """An entry for each combination of values. Numbers ascend, and text keeps the store's order."""
    first: dict[tuple[Any, ...], Entry] = {}
    for entry in entries:
        first.setdefault(entry.at(factors), entry)
    starts = dict.fromkeys(key[: level + 1] for key in first for level in range(len(factors)))
    seen = {start: rank for rank, start in enumerate(starts)}

    def rank(start: tuple[Any, ...]) -> tuple[int, float]:
        value = start[-1]
        return (
            (0, 0) if value is None else (2, seen[start]) if isinstance(value, str) else (1, value)
        )

    order = sorted(first, key=lambda key: [rank(key[: i + 1]) for i in range(len(key))])
    return {key: first[key] for key in order}


def with_scale(title: str, scale: float) -> str:
    return title if scale == 1 else f"{title} × {scale:g}"


def heading(entry: Entry, name: str, factor: Factor) -> str:
    """Labels and metrics speak for themselves, and a number needs its dimension."""
    text = entry.label(name).text
    return text if name in (*LABELS, "metric") or not text else f"{factor.title} = {text}"


def headings(entries: Sequence[Entry], names: Sequence[str]) -> list[str]:
    """What tells each entry from the others, such as "SVM, q = 2"."""
    factors = factors_of(entries)
    return [
        ", ".join(filter(None, (heading(e, k, factors[k]) for k in names if k in e.place)))
        for e in entries
    ]


def winners(contest: Sequence[Entry], better: str) -> list[Entry]:
    """An entry that lacks many replicates does not compete, since it may have only easy ones."""
    enough = max(2, LEAST_COVERAGE * max(entry.replicates for entry in contest))
    able = [e for e in contest if e.replicates >= enough and not math.isnan(e.estimate)]
    if not able:
        return []
    best = (min if better == "lower" else max)(able, key=lambda entry: entry.estimate)
    finite = (entry for entry in able if math.isfinite(entry.estimate))
    return [e for e in finite if math.isfinite(best.estimate) and not _differ(e, best)]


def _differ(first: Entry, second: Entry) -> bool:
    """By Student's test over the replicates that both have, or by Welch's if there are no pairs."""
    if are_paired(first.view.whole, second.view.whole):
        common = min(len(first.scores), len(second.scores))
        differences = first.scores[:common] - second.scores[:common]
        differences = differences[~np.isnan(differences)]
        if (pairs := len(differences)) < 2:
            return False
        mean, se, degrees = differences.mean(), differences.std(ddof=1) / pairs**0.5, pairs - 1
    else:
        mean, se = first.estimate - second.estimate, math.hypot(first.own_se, second.own_se)
        degrees = welch_degrees(first.own_se, first.replicates, second.own_se, second.replicates)
    bound = stdtrit(degrees, 1 - TEST_LEVEL / 2) * se
    return bool(abs(mean) > max(bound, TIE * abs(second.estimate)))
