"""A table's cells as they were read, and the numbers or categories that they stand for."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...errors import InputError, require
from ...numerics import BoolArray, FloatArray, IntArray
from .. import limits
from .reading import plain_name

MISSING = ("", "na", "n/a", "nan", "#n/a", "<na>", "null", "?", ".")
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
NUMBER_LIKE = re.compile(r"[-+−]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")


class Marks(NamedTuple):
    """If `groups`, the other of point and comma is known to mark thousands."""

    decimal: str = "."
    groups: bool = False


@dataclass(frozen=True)
class Sheet:
    """Cells as numbers or as text. The frame's index and columns are positions from 0."""

    frame: pd.DataFrame
    names: list[str]
    locate: Callable[[int], str]  # as in "line 7"
    marks: Marks  # in numbers that are still text
    categorical: frozenset[int] = frozenset()
    literal: frozenset[int] = frozenset()  # columns in which no text stands for a missing value
    is_sparse: bool = False  # whether a feature that it lacks is zero. Its response is last

    def title(self, column: int) -> str:
        name = self.names[column]
        return f'the column "{name}"' if name else f'the unnamed column "{column + 1}"'

    def first_row(self, flags: BoolArray) -> int:
        return int(self.frame.index[int(flags.argmax())])

    def show(self, column: int, flags: BoolArray) -> str:
        """The first cell that is flagged, with its place."""
        row = self.first_row(flags)
        cell = str(self.frame.at[row, column]).strip()[:40]
        return f'{self.title(column)} has "{cell}" on {self.locate(row)}'

    def texts(self, column: int) -> pd.Series:
        """Missing cells become empty."""
        cells = self.frame[column]
        codes, distinct = pd.factorize(cells.astype(object).where(cells.notna(), "").map(_text))
        missing = () if column in self.literal else MISSING
        kept = ["" if text.lower() in missing else text for text in map(plain_name, distinct)]
        return pd.Series(np.array(kept, dtype=object)[codes], cells.index, object)

    def numbers(self, column: int) -> FloatArray:
        """NaN where a cell is missing."""
        texts = self.texts(column)
        numbers = as_numbers(texts, self.marks)
        wrong = np.isnan(numbers) & (texts != "").to_numpy()
        if not wrong.any():
            return numbers
        cell = self.show(column, wrong)
        require(
            self.marks.groups or not NUMBER_LIKE.fullmatch(texts.iloc[int(wrong.argmax())]),
            f'{cell}, whose marks are unclear. Say decimal = "." or decimal = ",", and the other '
            "one marks thousands",
        )
        raise InputError(
            f'{cell}, which is not a number. Correct it, leave the column out with "ignore", or '
            'list it in "categorical" to make a column of 0 and 1 for each of its values'
        )

    def categories(self, column: int) -> tuple[IntArray, list[str]]:
        """Each distinct text is one. Codes from 0, or -1 for a missing cell, and the names."""
        texts = self.texts(column)
        distinct = sorted({*texts} - {""})
        names = [text for _, text in sorted(zip(self.sort_keys(distinct), distinct, strict=True))]
        return pd.Index(names, dtype=object).get_indexer(pd.Index(texts)).astype(np.int64), names

    def sort_keys(self, texts: list[str]) -> list[Any]:
        """Values if all are numbers, and else letters in any case. A table's hash depends on it."""
        numbers = as_numbers(pd.Series(texts, dtype=object), self.marks)
        return [*map(str.casefold, texts)] if np.isnan(numbers).any() else numbers.tolist()


def _text(cell: object) -> str:
    """A number in a DataFrame has no spelling, so there 1.0 is 1."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def is_numeric(dtype: object) -> bool:
    return getattr(dtype, "kind", "O") in "biuf"


def require_size(rows: int, columns: int) -> None:
    require(
        rows * columns <= limits.TABLE_VALUES,
        f"the table has {rows:,} rows and {columns:,} columns, past the limit of "
        f"{limits.TABLE_VALUES:,} values",
    )


def _grouped(thousands: str, decimals: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+{decimals}"


def _tidy(texts: pd.Series) -> pd.Series:
    return texts.str.lower().str.replace("−", "-")


def marks_in(columns: Iterable[pd.Series]) -> Marks:
    """1.234,5 settles both marks and 0,5 settles one. 1,234 settles none."""
    marks = Marks()
    for texts in map(_tidy, columns):
        with_comma = texts[texts.str.contains(",")]
        for decimal, other in (".,", ",."):
            if with_comma.str.fullmatch(_grouped(other, rf"[{decimal}]\d+")).any():
                return Marks(decimal, groups=True)
        unclear = with_comma.str.fullmatch(_grouped(",", ""))
        if with_comma[~unclear].str.fullmatch(NUMBER.replace(r"\.", ",")).any():
            marks = Marks(",")
    return marks


def as_numbers(texts: pd.Series, marks: Marks) -> FloatArray:
    """NaN where a cell is no number."""
    texts = _tidy(texts).replace({"true": "1", "false": "0"})
    thousands = " '’" + ".,".replace(marks.decimal, "") * marks.groups
    grouped = texts.str.fullmatch(_grouped(thousands, rf"(?:[{marks.decimal}]\d*)?"))
    texts = texts.mask(grouped, texts.str.replace(f"[{thousands}]", "", regex=True))
    is_number = texts.str.fullmatch(NUMBER.replace(r"\.", f"[{marks.decimal}]"))
    return np.array([*map(float, texts.where(is_number, "nan").str.replace(",", "."))])
