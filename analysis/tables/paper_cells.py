"""From entries and their arrangement to the columns of a paper's table."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from svmstudy.errors import require

from ..estimates.meanings import scoring_of, title_of
from .arrangement import Arrangement, ordered
from .best import contests, winners
from .digits import NOTHING, Digits
from .entries import Entry, Factor
from .layout import Cell, Column, Label, Layout, breaks_between, simple_column, stub_columns
from .paper_notes import (
    bold_note,
    constants,
    heading,
    marks_of,
    notes_on,
    replicates_note,
    warnings_on,
    with_scale,
)
from .remarks import lacking
from .views import GroupView
from .wide import LaidOutTable


class Filled(NamedTuple):
    """A column, and its unrounded values for CSV by the ending of their names."""

    column: Column
    values: dict[str, list[Any]]


@dataclass(frozen=True)
class Cells:
    """`digits` and `better` are by metric."""

    entries: list[Entry]
    factors: dict[str, Factor]
    arrangement: Arrangement
    digits: dict[str, Digits]
    better: dict[str, str | None]

    @cached_property
    def rows(self) -> dict[tuple[Any, ...], Entry]:
        return ordered(self.entries, self.arrangement.rows)

    @cached_property
    def won(self) -> list[tuple[list[Entry], list[Entry]]]:
        """Each contest that has winners, with them."""
        met = contests(self.entries, self.factors, self.arrangement)
        judged = ((each, self.better[each[0].metric]) for each in met)
        return [(each, best) for each, way in judged if way and (best := winners(each, way))]

    @cached_property
    def best(self) -> set[Entry]:
        return {entry for _, best in self.won for entry in best}

    def table(self, views: list[GroupView], bayes: bool) -> LaidOutTable:
        down, across = self.arrangement
        labels = [tuple(self._label(entry, name) for name in down) for entry in self.rows.values()]
        stubs = stub_columns([self.factors[name].title for name in down], labels)
        filled = [*self._means(), *(self._bayes_risks() if bayes else ()), *self._replicates()]
        sheet: list[tuple[str, list[object]]] = [
            (column.name, [row[i].key if column.numeric else row[i].text for row in labels])
            for i, column in enumerate(stubs)
        ]
        sheet += [(column.name + end, each[end]) for column, each in filled for end in each]
        metrics = [
            self._label(e, "metric").text for e in ordered(self.entries, ["metric"]).values()
        ]
        shared = constants(self.entries, self.factors, [*down, *across, "metric"])
        caption = (
            f"Mean {', '.join(metrics)} {replicates_note(self.entries)}, with standard errors in "
            f"brackets{f' ({shared})' if shared else ''}."
        )
        columns = [*stubs, *(each.column for each in filled)]
        contested = [contest for contest, _ in self.won]
        return LaidOutTable(
            self._frame(),
            [*notes_on(self.entries), *lacking(views, [*self.digits])],
            warnings_on(self.entries),
            Layout(columns, len(stubs), breaks_between(labels), caption),
            bold_note(contested, self.better, self.arrangement) if contested else "",
            sheet,
        )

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
        at = {(entry.at(self.arrangement.rows), entry.at(names)): entry for entry in self.entries}
        for key, first in ordered(self.entries, names).items():
            yield first, [at.get((row, key)) for row in self.rows]

    def _means(self) -> Iterator[Filled]:
        for first, found in self._columns_by(self.arrangement.columns):
            head = self._heading(first, self.arrangement.columns)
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
        names = [name for name in self.arrangement.columns if self.factors[name].side == "source"]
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

    def _replicates(self) -> Iterator[Filled]:
        """A column, if the rows differ in their replicates and each has one count."""
        counts: dict[tuple[Any, ...], set[int]] = {row: set() for row in self.rows}
        for entry in self.entries:
            counts[entry.at(self.arrangement.rows)] |= {entry.ran} - {0}
        each = [max(found, default=0) for found in counts.values()]
        if len({*each} - {0}) > 1 and all(len(found) <= 1 for found in counts.values()):
            cells = [Cell(str(count or NOTHING)) for count in each]
            yield Filled(simple_column("replicates", cells), {"": each})

    def _frame(self) -> pd.DataFrame:
        order = [*self.arrangement.rows, *self.arrangement.columns]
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
