"""The keys beside `data`, which say how to read a table."""

import json
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from ..places import Place, as_list

Names = tuple[str, ...]
Warn = Callable[[str], None]
SEPARATORS = (";", "\t", "|", ",", " ")  # of two that fit a file as well, the first is taken
CHOICES = {
    "missing": ("refuse", "drop"),
    "format": ("csv", "arff", "svmlight"),
    "separator": SEPARATORS,
    "decimal": (".", ","),
}
KINDS: dict[str, type] = dict.fromkeys([*CHOICES, "encoding"], str) | {"skip_lines": int}
KINDS |= dict.fromkeys(["header", "sparse"], bool)


@dataclass(frozen=True)
class Reading:
    """Columns and classes go by their text, so 3 is "3"."""

    response: Names = ()
    positive: Names = ()
    negative: Names = ()
    features: Names = ()
    ignore: Names = ()
    categorical: Names = ()
    missing: str = "refuse"
    missing_values: Names | dict[str, Names] | None = None  # for all columns, or by column
    format: str | None = None
    encoding: str = "utf-8-sig"
    separator: str | None = None
    decimal: str | None = None
    skip_lines: int | None = None
    header: bool | None = None
    sparse: bool | None = None

    @classmethod
    def of(cls, table: dict[str, Any], place: Place) -> Self:
        given: dict[str, Any] = {}
        for key in (each.name for each in fields(cls) if each.name in table):
            if key in KINDS:
                given[key] = place.read(table, key, KINDS[key], None)
            elif key == "missing_values" and isinstance(table[key], Mapping):
                given[key] = {plain_name(name): _names(each) for name, each in table[key].items()}
            else:
                given[key] = _names(table[key])
                if not given[key] and key not in ("ignore", "categorical", "missing_values"):
                    (place / key).report("the list is empty")
            if key in CHOICES and given[key] not in (None, *CHOICES[key]):
                (place / key).report(f"must be one of {', '.join(map(json.dumps, CHOICES[key]))}")
        if (given.get("skip_lines") or 0) < 0:
            (place / "skip_lines").report("cannot be negative")
        return cls(**given)


def _names(given: Any) -> Names:
    """From one name or a list, which may be the columns of a DataFrame, or an array."""
    return tuple(map(plain_name, as_list(given.tolist() if hasattr(given, "tolist") else given)))


def plain_name(given: Any) -> str:
    """Without the spaces and invisible marks that editors leave."""
    return " ".join(unicodedata.normalize("NFC", str(given)).replace("\ufeff", "").split())


def loose_name(name: str) -> str:
    """A key may name a column in any letter case, and without the # that NumPy writes before it."""
    return name.casefold().lstrip("# ") or name
