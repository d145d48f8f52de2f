"""A table as a reader sees it, before it is written in any format: headings and rounded cells."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

MOST_DECIMALS = 15
NOTHING = "–"


class Cell(NamedTuple):
    """Shown as "7.8 (0.3)†"."""

    value: str = ""
    error: str = ""
    bold: bool = False
    mark: str = ""


class Label(NamedTuple):
    """Neighbours with equal keys are shown as one."""

    key: Any
    text: str


class Column(NamedTuple):
    """`heading` goes from the outermost group to the column's own name."""

    heading: tuple[Label, ...]
    cells: list[Cell]
    numeric: bool = True
    is_estimate: bool = False  # or an error or an end of an interval, in a long table

    @property
    def name(self) -> str:
        return ", ".join(label.text for label in self.heading if label.text)


class Span(NamedTuple):
    text: str
    start: int
    width: int


@dataclass(frozen=True)
class Tabular:
    """The first `stubs` columns name the rows. A new block of rows starts at each of `breaks`."""

    columns: list[Column]
    stubs: int = 0
    breaks: frozenset[int] = frozenset()
    caption: str = ""  # a long table has none
    bold: str = ""  # finishes the note on what is bold
    # The headings and columns of the CSV, if they are not those of the table's frame.
    sheet: list[tuple[str, list[object]]] = field(default_factory=list)

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return [*zip(*(column.cells for column in self.columns), strict=True)]

    def header(self) -> list[list[Span]]:
        """Its lines. Each column's own name is in the last, under those of its groups."""
        paths = [tuple(label for label in each.heading if label.text) for each in self.columns]
        depth = max([1, *map(len, paths)])
        lines = [[*_spans([path[:-1] for path in paths], level)] for level in range(depth - 1)]
        return [*lines, [Span(path[-1].text if path else "", i, 1) for i, path in enumerate(paths)]]


def _spans(groups: list[tuple[Label, ...]], level: int) -> Iterator[Span]:
    start = 0
    for key, run in groupby(path[: level + 1] if level < len(path) else () for path in groups):
        width = len([*run])
        yield Span(key[-1].text if key else "", start, width)
        start += width


def simple_column(name: str, cells: list[Cell], numeric: bool = True) -> Column:
    return Column((Label(name, name),), cells, numeric)


def stub_columns(names: list[str], rows: list[tuple[Label, ...]]) -> list[Column]:
    """A label is left out where it and all before it repeat the row above."""
    columns = []
    for level, name in enumerate(names):
        repeats = [i and rows[i - 1][: level + 1] == row[: level + 1] for i, row in enumerate(rows)]
        texts = ["" if again else row[level].text for row, again in zip(rows, repeats, strict=True)]
        numeric = not any(isinstance(row[level].key, str) for row in rows)
        columns.append(simple_column(name, [*map(Cell, texts)], numeric))
    return columns


def breaks_between(rows: list[tuple[Label, ...]]) -> frozenset[int]:
    """Where any label but the last changes, unless that would part every row from the next."""
    found = frozenset(i for i in range(1, len(rows)) if rows[i][:-1] != rows[i - 1][:-1])
    return found if len(found) < len(rows) - 1 else frozenset()


class Digits(NamedTuple):
    scale: float
    decimals: int

    def text(self, value: float) -> str:
        value *= self.scale
        if not math.isfinite(value):
            return NOTHING if math.isnan(value) else "∞" if value > 0 else "-∞"
        return f"{value:z.{self.decimals}f}" if abs(value) < 1e12 else f"{value:.2e}"

    def cell(self, estimate: float, se: float, bold: bool = False, mark: str = "") -> Cell:
        return Cell(self.text(estimate), self.text(se) if math.isfinite(se) else "", bold, mark)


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
    place = -first_place(se) - 1
    value = round(value, -place) + 0.0
    if -7 <= place <= 6:
        return f"{value:.{max(-place, 0)}f}"
    return f"{value:.{max(int(f'{value:e}'.partition('e')[2]) - place, 0)}e}" if value else "0"


def first_place(value: float) -> int:
    """The decimal place of the first digit."""
    return -int(f"{value:.1e}".partition("e")[2])
