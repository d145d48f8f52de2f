"""Tables as text, Markdown, HTML, LaTeX, CSV and JSON. A user's labels stay text in each."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import xarray as xr

from svmstudy.errors import require, unknown

from ..estimates.meanings import renamed, scoring_note, scoring_of
from ..estimates.means import TROUBLE
from .latex import as_latex
from .layout import Cell, Layout, simple_column
from .text import as_markdown, as_text
from .web import as_html

FORMATS = ("table", "text", "markdown", "html", "latex", "csv", "json")
SAID_IN_NOTES = ("tuning", "scored_on")  # columns for CSV and JSON, which have no notes
# The columns that each standard error rounds.
ROUNDED_BY = {
    "se": ("estimate", "se", "low", "high"),
    "ratio_se": ("ratio", "ratio_se", "ratio_low", "ratio_high"),
    "local_se": ("local_slope", "local_se"),
}


@dataclass(frozen=True)
class Table:
    """Rows of estimates. It prints as aligned text, and shows itself in a notebook.

    Attributes
    ----------
    frame : pandas.DataFrame
        It has every digit.
    notes, warnings : list of str
        How to read it, and what to distrust.
    """

    frame: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def render(self, format: str = "table") -> str:
        """Rounded as "text" (or "table"), "markdown", "html" or "latex"; or as "csv" or "json"."""
        require(format in FORMATS, unknown("format", format, FORMATS))
        if format == "csv":
            return self._as_csv().rstrip("\n")
        if format == "json":
            rows = self.frame.astype(object).where(self.frame.notna(), None).to_dict("records")
            rows = [{key: _for_json(value) for key, value in row.items()} for row in rows]
            return json.dumps(rows, indent=1, ensure_ascii=False)
        if format in ("markdown", "html"):
            return (as_html if format == "html" else as_markdown)(self.layout(), self.remarks())
        return self._as_latex() if format == "latex" else self._as_text()

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        return self.render("html")

    def remarks(self) -> list[str]:
        return [*self.notes, *(f"Warning: {warning}" for warning in self.warnings)]

    def layout(self) -> Layout:
        shown = self.shown()
        return Layout(
            [simple_column(key, [*map(Cell, shown[key])], self.is_numeric(key)) for key in shown]
        )

    def shown(self) -> dict[str, list[str]]:
        """The columns as a reader sees them, less the rule and the counts that are all zero."""
        frame = self.frame
        quiet = [name for name in (*TROUBLE, "zeros") if name in frame and not frame[name].any()]
        columns = {
            str(name): [plain(value) for value in frame[name]]
            for name in frame
            if name not in (*quiet, *SAID_IN_NOTES)
        }
        for error, names in ROUNDED_BY.items():
            for name in names if error in frame else ():
                if name in frame:
                    columns[name] = [*map(rounded, frame[name], frame[error])]
        return columns

    def is_numeric(self, column: str) -> bool:
        return pd.api.types.is_numeric_dtype(self.frame[column])

    def _as_csv(self) -> str:
        return as_csv(self.frame)

    def _as_text(self) -> str:
        return as_text(self.layout(), self.remarks())

    def _as_latex(self) -> str:
        """A page is narrow, so what every row shares is said once, below the estimates."""
        columns, remarks = self.shown(), self.remarks()
        if "estimate" in columns:
            measured = {name for names in ROUNDED_BY.values() for name in names}
            shared = {
                name: cells[0]
                for name, cells in columns.items()
                if len(set(cells)) == 1 and name not in measured
            }
            columns = {name: cells for name, cells in columns.items() if name not in shared}
            if facts := [f"{name}: {value}" for name, value in shared.items() if value]:
                remarks = ["; ".join(facts) + ".", *remarks]
        return as_latex(columns, [*filter(self.is_numeric, columns)], remarks)


def table(result: xr.Dataset, **labels: str) -> Table:
    """The result of any estimate as a table.

    Parameters
    ----------
    result : Dataset
        From `summarize`, `rate`, `compare` or the like.
    **labels : str
        The first columns, each with one value.

    Returns
    -------
    Table

    Examples
    --------
    >>> print(analysis.table(analysis.summarize(tuned, "risk"), method="SVM").render("latex"))
    """
    notes = [f"Tuning: {result.attrs['tuning']}."] if "tuning" in result.attrs else []
    if note := scoring_note(result):
        notes.append(f"Scoring: {note}.")
    warnings = [f"no rate: {reason}." for reason in result.attrs.get("refusals", ())]
    if "tuning_warning" in result.attrs:
        warnings.append(result.attrs["tuning_warning"])
    return Table(as_frame(result, **labels), notes, warnings)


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


def plain(value: Any) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if math.isnan(value):
        return ""
    return str(int(value)) if value % 1 == 0 and abs(value) < 1e15 else f"{value:.4g}"


def rounded(value: float, se: float) -> str:
    """To the second digit of the standard error."""
    if not (math.isfinite(value) and math.isfinite(se) and se > 1e-12 * abs(value)):
        return plain(float(value))
    place = int(f"{se:.1e}".partition("e")[2]) - 1
    value = round(value, -place) + 0.0
    if -7 <= place <= 6:
        return f"{value:.{max(-place, 0)}f}"
    return f"{value:.{max(int(f'{value:e}'.partition('e')[2]) - place, 0)}e}" if value else "0"


def _for_json(value: Any) -> Any:
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def as_csv(frame: pd.DataFrame, header: bool = True) -> str:
    """A spreadsheet would run a cell that starts like a formula, so it gets a leading quote."""
    texts = [str(name) for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
    guarded = {name: frame[name].replace(r"^([=+\-@\t\r])", r"'\1", regex=True) for name in texts}
    return frame.assign(**guarded).to_csv(index=False, header=header, lineterminator="\n")
