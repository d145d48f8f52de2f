"""From the cells of one column to numbers, or to the codes of its categories."""

import re
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ...errors import InputError
from ...numerics import BoolArray, FloatArray, IntArray
from .sheet import Marks, Reading, Sheet, plain_name

MISSING = ("", "na", "n/a", "nan", "#n/a", "<na>", "null", "?", ".")
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
NUMBER_LIKE = re.compile(r"[-+−]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")


def is_numeric(dtype: object) -> bool:
    return getattr(dtype, "kind", "O") in "biuf"


def texts_of(column: pd.Series) -> pd.Series:
    """Missing cells become empty."""
    codes, distinct = pd.factorize(column.astype(object).where(column.notna(), "").map(str))
    plain = [plain_name(text) for text in distinct]
    kept = np.array(["" if text.lower() in MISSING else text for text in plain], dtype=object)
    return pd.Series(kept[codes], column.index, object)


def refuse_cell(sheet: Sheet, column: int, wrong: "BoolArray | pd.Series", cause: str) -> NoReturn:
    """`cause` follows the first wrong cell."""
    row = sheet.first_row(wrong)
    cell = str(sheet.frame.at[row, column]).strip()[:40]
    raise InputError(f'{column_title(sheet, column)} has "{cell}" on {sheet.locate(row)}{cause}')


def column_title(sheet: Sheet, column: int) -> str:
    name = sheet.names[column]
    return f'the column "{name}"' if name else f'the unnamed column "{column + 1}"'


def _grouped(thousands: str, decimals: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+{decimals}"


def _tidy(texts: pd.Series) -> pd.Series:
    return texts.str.lower().str.replace("−", "-")


def find_marks(sheet: Sheet, reading: Reading) -> Marks:
    """1.234,5 settles both marks and 0,5 settles one. 1,234 settles none."""
    unused = {name.casefold() for name in (*reading.ignore, *reading.categorical)}
    marks = Marks()
    for column, dtype in enumerate(sheet.frame.dtypes):
        if is_numeric(dtype) or sheet.names[column].casefold() in unused:
            continue
        texts = _tidy(texts_of(sheet.frame[column]))
        texts = texts[texts.str.contains(",")]
        for decimal, other in (".,", ",."):
            if texts.str.fullmatch(_grouped(other, rf"[{decimal}]\d+")).any():
                return Marks(decimal, groups=True)
        unclear = texts.str.fullmatch(_grouped(",", ""))
        if texts[~unclear].str.fullmatch(NUMBER.replace(r"\.", ",")).any():
            marks = Marks(",")
    return marks


def _as_numbers(texts: pd.Series, marks: Marks) -> FloatArray:
    """NaN where a cell is no number."""
    texts = _tidy(texts).replace({"true": "1", "false": "0"})
    thousands = " '’" + ".,".replace(marks.decimal, "") * marks.groups
    grouped = texts.str.fullmatch(_grouped(thousands, rf"(?:[{marks.decimal}]\d*)?"))
    texts = texts.mask(grouped, texts.str.replace(f"[{thousands}]", "", regex=True))
    is_number = texts.str.fullmatch(NUMBER.replace(r"\.", f"[{marks.decimal}]"))
    return np.array([*map(float, texts.where(is_number, "nan").str.replace(",", "."))])


def numbers_of(sheet: Sheet, column: int) -> FloatArray:
    """NaN where a cell is missing."""
    texts = texts_of(sheet.frame[column])
    numbers = _as_numbers(texts, sheet.marks)
    wrong = np.isnan(numbers) & (texts != "").to_numpy()
    if not wrong.any():
        return numbers
    if NUMBER_LIKE.fullmatch(texts.iloc[int(wrong.argmax())]) and not sheet.marks.groups:
        marks = ', whose marks are unclear. Say decimal = "." or decimal = ","'
        refuse_cell(sheet, column, wrong, f"{marks}, and the other one marks thousands")
    refuse_cell(
        sheet,
        column,
        wrong,
        ', which is not a number. Correct it, leave the column out with "ignore", or list it in '
        '"categorical" to make a column of 0 and 1 for each of its values',
    )


def categories_of(sheet: Sheet, column: int) -> tuple[IntArray, list[str]]:
    """Codes from 0, or -1 for a missing cell, and the sorted names. Numbers go by their values."""
    texts = texts_of(sheet.frame[column])
    distinct = pd.Series(sorted({*texts} - {""}), dtype=object)
    keys = dict(zip(distinct, category_keys(distinct, sheet.marks), strict=True))
    spellings: dict[Any, str] = {}
    for text, key in keys.items():
        if spellings.setdefault(key, text) != text and isinstance(key, str):
            rare, usual = sorted([text, spellings[key]], key=lambda each: (texts == each).sum())
            cause = f', and "{usual}" elsewhere. Use one spelling'
            refuse_cell(sheet, column, texts == rare, cause)
    code = {key: number for number, key in enumerate(sorted(spellings))}
    by_text = {"": -1} | {text: code[key] for text, key in keys.items()}
    names = [re.sub(r"^(-?\d+)\.0$", r"\1", spellings[key]) for key in code]
    return texts.map(by_text).to_numpy(dtype=np.int64), names


def category_keys(texts: pd.Series, marks: Marks) -> list[Any]:
    """What tells categories apart, and sorts them."""
    numbers = _as_numbers(texts, marks)
    return texts.str.casefold().tolist() if np.isnan(numbers).any() else numbers.tolist()
