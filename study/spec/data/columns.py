"""From a sheet to a table: which columns are features, and which rows are kept."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...distributions.base import require_dimension
from ...distributions.rows import Rows
from ...errors import InputError, require, unknown
from ...numerics import BoolArray, FloatArray
from .cells import categories_of, column_title, is_numeric, numbers_of, refuse_cell, texts_of
from .classes import classes_of
from .sheet import Reading, Sheet, require_size

Warn = Callable[[str], None]
UNNAMED = re.compile(r"|Unnamed: \d+|\.\.\.\d+")  # as pandas and R's readr rewrite a blank name
IDENTIFIER = re.compile(
    r"(?i:(.*[ _.-])?(id|idx|index|row|rownames?|no|nr|number|#)\.?)|.*[a-z]I[dD]"
)
MOST_NAMES_SHOWN = 12


def rows_of(sheet: Sheet, reading: Reading, labelled: bool, warn: Warn) -> Rows:
    """A table that is not `labelled` leaves out its response, if it has one."""
    sheet = _without_empty_rows(sheet)
    require(len(sheet.frame) >= 2, f"a table needs two rows, and this has {len(sheet.frame)}")
    response = _positions(sheet, reading.response, "response")
    if labelled and len(response) != 1:
        shown = ", ".join(filter(None, sheet.names[:MOST_NAMES_SHOWN]))
        more = " …" * (len(sheet.names) > MOST_NAMES_SHOWN)
        raise InputError(f'"response" must name the one column of classes, from: {shown}{more}')
    categorical = {*_positions(sheet, reading.categorical, "categorical")}
    columns = _feature_columns(sheet, reading, response)
    x, names, owners = _features(sheet, columns, categorical)
    if not reading.features:
        _refuse_row_numbers(sheet, x, owners, categorical)
    labels = np.zeros(len(x), dtype=np.int64)
    classes: list[str] = []
    kept = np.ones(len(x), dtype=bool)
    if labelled:
        labels, classes, kept = classes_of(sheet, response[0], reading, warn)
    gaps = np.column_stack([np.isnan(x), labels < 0]) & kept[:, None]
    kept &= ~_incomplete_rows(sheet, gaps, [*owners, *response], reading, warn)
    for label, name in enumerate(classes):
        require((labels[kept] == label).any(), f'every row of the class "{name}" lacks a value')
    require(kept.sum() >= 2, "fewer than two rows have all their values")
    return Rows.of(x if kept.all() else x[kept], labels[kept], tuple(names), tuple(classes))


def _without_empty_rows(sheet: Sheet) -> Sheet:
    frame = sheet.frame
    numeric = [*map(is_numeric, frame.dtypes)]
    rest = frame.loc[frame.loc[:, numeric].isna().all(axis="columns"), np.logical_not(numeric)]
    for column in rest:
        cells = rest[column]
        rest = rest[cells.isna() | (cells.astype(str).str.strip() == "")]
    return replace(sheet, frame=frame.drop(index=rest.index)) if len(rest) else sheet


def _positions(sheet: Sheet, wanted: tuple[str, ...], key: str) -> list[int]:
    """Names in any letter case, where that is enough. An unnamed column goes by its number."""
    names = [name or str(column + 1) for column, name in enumerate(sheet.names)]
    exact: dict[str, list[int]] = {}
    folded: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        exact.setdefault(name, []).append(column)
        folded.setdefault(name.casefold(), []).append(column)
    positions = []
    for name in wanted:
        found = exact.get(name) or folded.get(name.casefold())
        if not found:
            cause = unknown("column", name, names)
            raise InputError(f'"{key}": {cause[:300]}{"…" * (len(cause) > 300)}')
        require(len(found) == 1 or key == "ignore", f'"{key}": two columns are called "{name}"')
        positions += found
    require(len({*positions}) == len(positions), f'"{key}" lists a column twice')
    return positions


def _feature_columns(sheet: Sheet, reading: Reading, response: list[int]) -> list[int]:
    left_out = {*response, *_positions(sheet, reading.ignore, "ignore")}
    if reading.features and (reading.features != ("all",) or "all" in sheet.names):
        columns = _positions(sheet, reading.features, "features")
        for column in left_out.intersection(columns):
            role = "is the response" if column in response else 'is in "ignore"'
            raise InputError(f'"features": {column_title(sheet, column)} {role}')
        return columns
    columns = [
        column
        for column, name in enumerate(sheet.names)
        if column not in left_out and not (UNNAMED.fullmatch(name) and _is_no_data(sheet, column))
    ]
    require(columns, "the table has no column of features")
    return columns


def _is_no_data(sheet: Sheet, column: int) -> bool:
    """For an unnamed column: whether it is empty, or holds the row names that R and pandas add."""
    texts = texts_of(sheet.frame[column])
    if (texts == "").all():
        return True
    is_first = all(map(UNNAMED.fullmatch, sheet.names[:column]))
    has_decimals = texts.str.fullmatch(r"-?\d*[.,]\d*[1-9]\d*").all()
    if is_first and texts.is_unique and not has_decimals:
        return True
    raise InputError(
        f'{column_title(sheet, column)} may be an index. Leave it out with "ignore", or give it a '
        "name"
    )


def _features(
    sheet: Sheet, columns: list[int], categorical: set[int]
) -> tuple[FloatArray, list[str], list[int]]:
    """The values with NaN where one is missing, each feature's name, and its column."""
    dtypes = sheet.frame.dtypes.tolist()
    coded = {column: categories_of(sheet, column) for column in columns if column in categorical}
    owners = [c for c in columns for _ in (coded[c][1] or [""] if c in coded else [""])]
    require_dimension(len(owners))
    require_size(len(sheet.frame), len(owners))
    x = np.full((len(sheet.frame), len(owners)), np.nan)
    names = [sheet.names[column] or str(column + 1) for column in owners]
    plain = [i for i, c in enumerate(owners) if c not in coded and is_numeric(dtypes[c])]
    x[:, plain] = sheet.frame[[owners[i] for i in plain]].to_numpy(float, na_value=np.nan)
    for column in columns:
        if column in coded:
            codes, levels = coded[column]
            for code, level in enumerate(levels, 0):
                x[codes >= 0, owners.index(column) + code] = codes[codes >= 0] == code
                names[owners.index(column) + code] += f"={level}"
        elif not is_numeric(dtypes[column]):
            x[:, owners.index(column)] = numbers_of(sheet, column)
    for feature in np.flatnonzero(np.isinf(x).any(axis=0)):
        refuse_cell(sheet, owners[feature], np.isinf(x[:, feature]), ", which is not finite")
    return x, names, owners


def _refuse_row_numbers(
    sheet: Sheet, x: FloatArray, owners: list[int], categorical: set[int]
) -> None:
    """Files are often sorted by class, so that a row's number would give its class away."""
    for feature in np.flatnonzero(~(x != np.floor(x)).any(axis=0)):
        column, values = owners[feature], x[:, feature]
        distinct = len(np.unique(values))
        steps = np.diff(values)
        counts_rows = distinct == len(x) and (
            np.ptp(values) < len(x) or (steps > 0).all() or (steps < 0).all()
        )
        named_so = distinct > len(x) / 4 and IDENTIFIER.fullmatch(sheet.names[column])
        if column not in categorical and (counts_rows or named_so):
            name = sheet.names[column]
            raise InputError(
                f'the column "{name}" looks like row numbers or identifiers. Leave it out with '
                f'ignore = ["{name}"], or keep it with features = "all"'
            )


def _incomplete_rows(
    sheet: Sheet, gaps: BoolArray, owners: list[int], reading: Reading, warn: Warn
) -> BoolArray:
    incomplete = np.asarray(gaps.any(axis=1))
    if incomplete.any():
        row = int(incomplete.argmax())
        column = column_title(sheet, owners[gaps[row].argmax()])
        first = f"{column} has no value on {sheet.locate(sheet.first_row(incomplete))}"
        count = f"{incomplete.sum():,} of {len(incomplete):,}"
        require(
            reading.missing == "drop",
            f'{first}. Fill it in, leave the column out with "ignore", or leave out such rows '
            f'({count}) with missing = "drop"',
        )
        warn(f"rows with a missing value are left out ({count}). First, {first}")
    return incomplete
