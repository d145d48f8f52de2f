"""From the response to labels that count from 0."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ...errors import InputError, require, unknown
from ...numerics import BoolArray, IntArray
from .. import limits
from .cells import categories_of, category_keys, column_title
from .sheet import Marks, Reading, Sheet


def classes_of(
    sheet: Sheet, column: int, reading: Reading, warn: Callable[[str], None]
) -> tuple[IntArray, list[str], BoolArray]:
    """The labels, with -1 where one is missing; the classes' names; and the rows to keep."""
    codes, names = categories_of(sheet, column)
    title = column_title(sheet, column)
    shown = ", ".join(names[:6]) + " …" * (len(names) > 6)
    require(
        2 <= len(names) <= limits.CLASSES,
        f'"response" needs 2 to {limits.CLASSES} classes, and {title} has {len(names):,}: {shown}',
    )
    sides = [_codes_of(side, names, sheet.marks) for side in (reading.negative, reading.positive)]
    require(not {*sides[0]} & {*sides[1]}, 'a class cannot be both "positive" and "negative"')
    listed = {*sides[0], *sides[1]}
    rest = [code for code in range(len(names)) if code not in listed]
    for code in np.flatnonzero(np.bincount(codes[codes >= 0]) == 1) if len(names) > 2 else ():
        where = sheet.locate(sheet.first_row(codes == code))
        require(
            code in listed or all(sides),
            f'{title} has "{names[code]}" on {where} alone, which may be a slip or a total. '
            'Correct that row, or list the classes to use as "positive" and "negative"',
        )
    if not listed:
        return codes, names, np.ones(len(codes), dtype=bool)
    if not all(sides):
        require(
            len(rest) == 1,
            f'{title} has the classes {shown}. To make two of them, list both "positive" and '
            '"negative". To keep them all, give neither',
        )
        sides, rest = [side or rest for side in sides], []
    kept = ~np.isin(codes, rest)
    if rest:
        others = ", ".join(names[code] for code in rest)
        warn(f"the rows of {others} are left out ({(~kept).sum():,} of {len(kept):,})")
    labels = np.where(codes < 0, -1, np.isin(codes, sides[1]))
    return labels, [" or ".join(names[code] for code in side) for side in sides], kept


def _codes_of(wanted: tuple[str, ...], names: list[str], marks: Marks) -> list[int]:
    codes = set()
    for name in wanted:
        *keys, key = category_keys(pd.Series([*names, name], dtype=object), marks)
        if key not in keys:
            raise InputError(unknown("class", name, names))
        codes.add(keys.index(key))
    return sorted(codes)
