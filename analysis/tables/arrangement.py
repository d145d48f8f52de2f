"""From estimates to rows and columns.

A long table gives each estimate a row. A wide one, as in a paper, has some factors down and the
others across.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple

import pandas as pd

from svmstudy.errors import require

from ..estimates.meanings import scoring_of, title_of
from ..estimates.means import TROUBLE
from .entries import (
    SAID_IN_NOTES,
    Entry,
    Factor,
    count,
    heading,
    ordered,
    varying,
    winners,
    with_scale,
)
from .remarks import bold_note, constants, marks_of, replicates_note, views_in
from .tabular import (
    MOST_DECIMALS,
    NOTHING,
    Cell,
    Column,
    Digits,
    Label,
    Tabular,
    breaks_between,
    first_place,
    plain,
    rounded,
    simple_column,
    stub_columns,
)
from .views import dimensions_behind

WIDE = 8  # columns
# The standard error that rounds each column of a long table.
ROUNDED_BY = (
    dict.fromkeys(["estimate", "se", "low", "high"], "se")
    | dict.fromkeys(["ratio", "ratio_se", "ratio_low", "ratio_high"], "ratio_se")
    | dict.fromkeys(["local_slope", "local_se"], "local_se")
    | dict.fromkeys(["last_slope", "last_se"], "last_se")
)


def long_arrangement(frame: pd.DataFrame) -> Tabular:
    """The frame's columns, less what the notes say and the counts that are all zero."""
    quiet = [name for name in (*TROUBLE, "zeros") if name in frame and not frame[name].any()]
    columns = []
    for name in (name for name in frame if name not in (*quiet, *SAID_IN_NOTES)):
        values, error = frame[name], ROUNDED_BY.get(str(name))
        texts = map(rounded, values, frame[error]) if error in frame else map(plain, values)
        column = simple_column(
            str(name), [*map(Cell, texts)], pd.api.types.is_numeric_dtype(values)
        )
        columns.append(column._replace(is_estimate=error is not None))
    return Tabular(columns)


class TableAxes(NamedTuple):
    """Factors, outermost first."""

    rows: list[str]
    columns: list[str]


def axes_for(
    entries: Sequence[Entry],
    factors: dict[str, Factor],
    rows: list[str] | None,
    columns: list[str] | None,
) -> TableAxes:
    """Every factor that varies gets a place, so that no cell holds two means."""
    if rows is None and columns is None:
        return _default(entries, factors)
    given = [*(rows or ()), *(columns or ())]
    found = TableAxes([*(rows or ())], [*(columns or ())])
    others, implied = _other_factors(entries, factors, given)
    for formula in (name for name in given if factors[name].side == "competitor"):
        # σ may tell n, but only the entries of one n compete, so a reader must see it.
        axis = found.rows if formula in found.rows else found.columns
        behind = dimensions_behind(views_in(entries), [formula]) - {*found.rows, *found.columns}
        axis += [name for name in implied if name in behind and factors[name].side != "competitor"]
    for name in others:
        side = factors[name].side
        parent = {"source": "distribution", "competitor": "method"}.get(side)
        if beside := next((axis for axis in found if parent in axis and parent in given), None):
            kin = [i for i, other in enumerate(beside) if other == parent or other not in given]
            beside.insert(max(i for i in kin if factors[beside[i]].side == side) + 1, name)
        elif rows is None or columns is None:
            (found.rows if rows is None else found.columns).append(name)
        elif side in ("metric", "competitor"):
            found.columns.insert(0 if side == "metric" else len(found.columns), name)
        else:
            found.rows.append(name)
    return found


def _other_factors(
    entries: Sequence[Entry], factors: dict[str, Factor], given: list[str]
) -> tuple[list[str], list[str]]:
    """Those that vary: the ones that need a place, and the ones that a formula such as d/n
    already stands for."""
    others = [name for name in varying(entries, factors) if name not in given]
    implied: list[str] = []
    behind = dimensions_behind(views_in(entries), given)
    for name in sorted(behind.intersection(others), key=lambda name: (name == "n", name)):
        rest = [other for other in others if other != name]
        if count(entries, [*given, *rest]) == count(entries, [*given, *others]):
            others, implied = rest, [*implied, name]
    return others, implied


def _default(entries: Sequence[Entry], factors: dict[str, Factor]) -> TableAxes:
    """Settings down and methods across, unless that is too wide or leaves one method a row."""
    free = varying(entries, factors)
    settings = [name for name in free if factors[name].side in ("source", "setting")]
    competitors = [name for name in free if factors[name].side == "competitor"]
    metrics = [name for name in free if name == "metric"]
    if count(entries, [*settings, *competitors]) == count(entries, settings):
        others = [name for name in [*settings, *competitors] if name != "n"]
        if others and "n" in free and not metrics and _sizes_fit_across(entries, others):
            return TableAxes(others, ["n"])
        return TableAxes([*others, *(name for name in free if name == "n")], metrics)
    if count(entries, [*metrics, *competitors]) <= WIDE:
        return TableAxes(settings, [*metrics, *competitors])
    if metrics:
        return TableAxes([*settings, *competitors], metrics)
    if count(entries, settings) < count(entries, competitors):
        return TableAxes(competitors, settings)
    return TableAxes(settings, competitors)


def _sizes_fit_across(entries: Sequence[Entry], others: list[str]) -> bool:
    sizes = count(entries, ["n"])
    return sizes <= WIDE and 2 * len(entries) > sizes * count(entries, others)


def _contests(
    entries: Sequence[Entry], factors: Mapping[str, Factor], axes: TableAxes
) -> list[list[Entry]]:
    """The entries of one metric and setting. They share a row, if any row has two of them."""
    shared = [name for name, factor in factors.items() if factor.side != "competitor"]
    for names in ([*shared, *axes.rows], shared):
        met: dict[tuple[object, ...], list[Entry]] = {}
        for entry in entries:
            met.setdefault(entry.at(names), []).append(entry)
        if found := [contest for contest in met.values() if len(contest) > 1]:
            return found
    return []


def decimals_for(entries: Sequence[Entry], scale: float) -> int:
    """Enough for a digit of each standard error, up to five digits of a middling mean."""
    means = [abs(e.estimate) * scale for e in entries if math.isfinite(e.estimate) and e.estimate]
    errors = [e.se * scale for e in entries if e.se > 1e-12 * abs(e.estimate)]
    if not means or (not errors and all(mean % 1 == 0 for mean in means)):
        return 0
    leading = first_place(median(means))
    wanted = min(first_place(min(errors)), leading + 4) if errors else leading + 2
    return min(max(wanted, 0), MOST_DECIMALS)


class Filled(NamedTuple):
    """A column, and its unrounded values for CSV by the ending of their names."""

    column: Column
    values: dict[str, list[Any]]


@dataclass(frozen=True)
class WideArrangement:
    """A mean with its error in each cell. `digits` and `better` are by metric."""

    entries: list[Entry]
    factors: dict[str, Factor]
    axes: TableAxes
    digits: dict[str, Digits]
    better: dict[str, str | None]

    @cached_property
    def rows(self) -> dict[tuple[Any, ...], Entry]:
        return ordered(self.entries, self.axes.rows)

    @cached_property
    def won(self) -> list[tuple[list[Entry], list[Entry]]]:
        """Each contest that has winners, with them."""
        met = _contests(self.entries, self.factors, self.axes)
        judged = ((each, self.better[each[0].metric]) for each in met)
        return [(each, best) for each, way in judged if way and (best := winners(each, way))]

    @cached_property
    def best(self) -> set[Entry]:
        return {entry for _, best in self.won for entry in best}

    def tabular(self, bayes: bool) -> Tabular:
        down, across = self.axes
        labels = [tuple(self._label(entry, name) for name in down) for entry in self.rows.values()]
        stubs = stub_columns([self.factors[name].title for name in down], labels)
        filled = [*self._means(), *(self._bayes_risks() if bayes else ()), *self._replicates()]
        sheet: list[tuple[str, list[object]]] = [
            (column.name, [row[i].key if column.numeric else row[i].text for row in labels])
            for i, column in enumerate(stubs)
        ]
        sheet += [(column.name + end, each[end]) for column, each in filled for end in each]
        sheet += [("scored_on", bases)] if any(bases := self._bases()) else []
        metrics = (
            self._label(e, "metric").text for e in ordered(self.entries, ["metric"]).values()
        )
        shared = constants(self.entries, self.factors, [*down, *across, "metric"])
        caption = (
            f"Mean {', '.join(metrics)} {replicates_note(self.entries)}, with standard errors in "
            f"brackets{f' ({shared})' if shared else ''}."
        )
        contested = [contest for contest, _ in self.won]
        bold = bold_note(contested, self.better, down, across) if contested else ""
        columns = [*stubs, *(each.column for each in filled)]
        return Tabular(columns, len(stubs), breaks_between(labels), caption, bold, sheet)

    def _bases(self) -> list[object]:
        """What each row was scored on. Where its distributions differ in that, each is named."""
        found: dict[tuple[Any, ...], dict[str, str]] = {row: {} for row in self.rows}
        for entry in self.entries:
            scoring, row = scoring_of(entry.view.whole), found[entry.at(self.axes.rows)]
            row[entry.view.labels["distribution"]] = scoring.basis if scoring else ""
        return [
            "; ".join(f"{label}: {basis}" for label, basis in row.items() if basis)
            if len({*row.values()}) > 1
            else next(iter(row.values()))
            for row in found.values()
        ]

    def _label(self, entry: Entry, name: str) -> Label:
        key, text = entry.label(name)
        return Label(key, with_scale(text, self.digits[key].scale) if name == "metric" else text)

    def _heading(self, entry: Entry, names: list[str]) -> tuple[Label, ...]:
        return tuple(
            self._label(entry, name)
            if name == "metric"
            else Label(entry.place.get(name), heading(entry, name, self.factors[name]))
            for name in names
        )

    def _columns_by(self, names: list[str]) -> Iterator[tuple[Entry, list[Entry | None]]]:
        """For each combination of these factors its first entry, and one for each row."""
        at = {(entry.at(self.axes.rows), entry.at(names)): entry for entry in self.entries}
        for key, first in ordered(self.entries, names).items():
            yield first, [at.get((row, key)) for row in self.rows]

    def _means(self) -> Iterator[Filled]:
        for first, found in self._columns_by(self.axes.columns):
            head = self._heading(first, self.axes.columns)
            head = head if any(label.text for label in head) else self._heading(first, ["metric"])
            values: dict[str, list[Any]] = {
                "": [e and e.estimate * self.digits[e.metric].scale for e in found],
                " se": [e and e.se * self.digits[e.metric].scale for e in found],
            }
            values |= {" best": [e in self.best for e in found]} if self.best else {}
            yield Filled(Column(head, [*map(self._cell, found)]), values)

    def _cell(self, entry: Entry | None) -> Cell:
        if entry is None:
            return Cell()
        digits = self.digits[entry.metric]
        return digits.cell(entry.estimate, entry.se, entry in self.best, marks_of(entry))

    def _bayes_risks(self) -> Iterator[Filled]:
        """One column, or one for each of the distributions that go across."""
        known = any("bayes_risk" in entry.view.whole.coords for entry in self.entries)
        require(known, "there is no Bayes risk to show, since p is unknown")
        scales = {digits.scale for digits in self.digits.values()}
        scale = scales.pop() if len(scales) == 1 else 1
        digits = Digits(scale, max(4 - round(math.log10(scale)), 0))
        digits = self.digits.get("risk") or self.digits.get("excess_risk") or digits
        title = title_of(self.entries[0].view.whole, "bayes_risk")
        title = title if [*self.digits] == ["risk"] else with_scale(title, digits.scale)
        names = self._columns_of_populations()
        for first, found in self._columns_by(names):
            risks, errors = (
                [_coordinate(entry, name) for entry in found]
                for name in ("bayes_risk", "bayes_risk_se")
            )
            cells = [
                digits.cell(risk, se or math.nan) if entry else Cell()
                for entry, risk, se in zip(found, risks, errors, strict=True)
            ]
            head = Label(None, title), *self._heading(first, names)
            yield Filled(Column(head, cells), {"": [risk * digits.scale for risk in risks]})

    def _columns_of_populations(self) -> list[str]:
        """The factors across that may change the Bayes risk. n can be one of them."""
        risks = {entry: round(_coordinate(entry, "bayes_risk"), 14) for entry in self.entries}
        known = [entry for entry, risk in risks.items() if not math.isnan(risk)]
        for sides in (["source"], ["source", "setting"], ["source", "setting", "competitor"]):
            names = [name for name in self.axes.columns if self.factors[name].side in sides]
            cell = [*self.axes.rows, *names]
            if len({(entry.at(cell), risks[entry]) for entry in known}) == count(known, cell):
                break
        return names

    def _replicates(self) -> Iterator[Filled]:
        """A column, if the rows differ in their replicates and each has one count."""
        counts: dict[tuple[Any, ...], set[int]] = {row: set() for row in self.rows}
        for entry in self.entries:
            counts[entry.at(self.axes.rows)] |= {entry.ran} - {0}
        each = [max(found, default=0) for found in counts.values()]
        if len({*each} - {0}) > 1 and all(len(found) <= 1 for found in counts.values()):
            cells = [Cell(str(count or NOTHING)) for count in each]
            yield Filled(simple_column("replicates", cells), {"": each})

    def frame(self) -> pd.DataFrame:
        """A row for each cell."""
        order = [*self.axes.rows, *self.axes.columns]
        names = [name for name in self.factors if any(name in e.place for e in self.entries)]
        return pd.DataFrame(
            {name: entry.place.get(name) for name in names}
            | {
                "estimate": entry.estimate * self.digits[entry.metric].scale,
                "se": entry.se * self.digits[entry.metric].scale,
                "multiplied_by": self.digits[entry.metric].scale,
                "replicates": entry.replicates,
                "best": entry in self.best,
                "tuning": entry.view.tuned.attrs["tuning"],
            }
            | ({"scored_on": scoring.basis} if (scoring := scoring_of(entry.view.whole)) else {})
            for entry in ordered(self.entries, order).values()
        )


def _coordinate(entry: Entry | None, name: str) -> float:
    if entry is None or name not in entry.view.whole.coords:
        return math.nan
    values = entry.view.whole[name]
    return float(values.sel({key: entry.place[str(key)] for key in values.dims}))
