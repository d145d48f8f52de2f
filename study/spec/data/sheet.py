"""How to read a table, and what a reader makes of it."""

import json
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ...errors import require
from .. import limits
from ..problems import Place, as_list

if TYPE_CHECKING:
    import pandas as pd

Names = tuple[str, ...]
SEPARATORS = (";", "\t", "|", ",", " ")  # of two that fit a file as well, the first is taken
CHOICES = {"missing": ("refuse", "drop"), "separator": SEPARATORS, "decimal": (".", ",")}
KINDS = dict.fromkeys([*CHOICES, "encoding"], str) | {"skip_lines": int, "header": bool}


@dataclass(frozen=True)
class Reading:
    """The keys beside `data`. Columns and classes go by their text, so 3 is "3"."""

    response: Names = ()
    positive: Names = ()
    negative: Names = ()
    features: Names = ()
    ignore: Names = ()
    categorical: Names = ()
    missing: str = "refuse"
    encoding: str = "utf-8-sig"
    separator: str | None = None
    decimal: str | None = None
    skip_lines: int | None = None
    header: bool | None = None

    @classmethod
    def of(cls, table: dict[str, Any], place: Place) -> Self:
        given: dict[str, Any] = {}
        for key in (each.name for each in fields(cls) if each.name in table):
            if key in KINDS:
                given[key] = place.read(table, key, KINDS[key], None)
            else:
                given[key] = tuple(map(plain_name, _listed(table[key])))
                if not given[key] and key not in ("ignore", "categorical"):
                    (place / key).report("the list is empty")
            if key in CHOICES and given[key] not in (None, *CHOICES[key]):
                (place / key).report(f"must be one of {', '.join(map(json.dumps, CHOICES[key]))}")
        if (given.get("skip_lines") or 0) < 0:
            (place / "skip_lines").report("cannot be negative")
        return cls(**given)


def _listed(given: Any) -> list[Any]:
    """Also the columns of a DataFrame, or an array."""
    return as_list(given.tolist() if hasattr(given, "tolist") else given)


def plain_name(given: Any) -> str:
    """Without the spaces and invisible marks that editors leave."""
    return " ".join(unicodedata.normalize("NFC", str(given)).replace("\ufeff", "").split())


class Marks(NamedTuple):
    """If `groups`, the other of point and comma is known to mark thousands."""

    decimal: str = "."
    groups: bool = False


@dataclass(frozen=True)
class Sheet:
    """Cells as numbers or as text. The frame's index and columns are positions from 0."""

    frame: "pd.DataFrame"
    names: list[str]
    locate: Callable[[int], str]  # as in "line 7"
    marks: Marks  # in numbers that are still text

    def first_row(self, flags: Any) -> int:
        return int(self.frame.index[int(flags.argmax())])


def require_size(rows: int, columns: int) -> None:
    require(
        rows * columns <= limits.TABLE_VALUES,
        f"the table has {rows:,} rows and {columns:,} columns, past the limit of "
        f"{limits.TABLE_VALUES:,} values",
    )
