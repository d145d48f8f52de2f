"""From a sheet to a table: its features, its classes, and the rows that are kept."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from ...distributions.base import require_dimension
from ...distributions.rows import Rows
from ...errors import InputError, require, unknown
from ...numerics import BoolArray, FloatArray, IntArray
from .. import limits
from .cells import Sheet, as_numbers, is_numeric, require_size
from .reading import Names, Reading, Warn, loose_name, plain_name

UNNAMED = re.compile(r"|Unnamed: \d+|\.\.\.\d+")  # as pandas and R's readr rewrite a blank name
# For a name in small letters, with its words set apart by spaces.
IDENTIFIER = re.compile(
    r"(.* )?(id|idx|index|row|rownames?|no|nr|number|#|identifier|u?uid) ?"
    r"|id( .*|\d+|ent)|[ps]id|seqn"
    r"|(id|row|case|obs|record|sample|serial|subject|patient|participant|person|customer|user)"
    r" ?(id|no|nr|num|number|names?|code|key)?"
)
MOST_NAMES_SHOWN = 12


def rows_of(sheet: Sheet, reading: Reading, labelled: bool, warn: Warn) -> Rows:
    """A table that is not `labelled` leaves out its response, if it has one."""
    sheet = without_empty_rows(sheet)
    require(len(sheet.frame) >= 2, f"a table needs two rows, and this has {len(sheet.frame)}")
    response = positions(sheet, reading.response, "response")
    if labelled and len(response) != 1:
        shown = ", ".join(filter(None, sheet.names[:MOST_NAMES_SHOWN]))
        more = " …" * (len(sheet.names) > MOST_NAMES_SHOWN)
        raise InputError(f'"response" must name the one column of classes, from: {shown}{more}')
    categorical = sheet.categorical.union(positions(sheet, reading.categorical, "categorical"))
    sheet = with_missing_values(replace(sheet, categorical=categorical), reading)
    x, names, owners = _features(sheet, _feature_columns(sheet, reading, response), warn)
    if not reading.features:
        _refuse_identifiers(sheet, x, owners, warn)
    labels = np.zeros(len(x), dtype=np.int64)
    classes: list[str] = []
    kept = np.ones(len(x), dtype=bool)
    if labelled:
        labels, classes, kept = labels_in(sheet, response[0], reading, warn)
    gaps = np.column_stack([np.isnan(x), labels < 0]) & kept[:, None]
    kept &= ~incomplete_rows(sheet, gaps, [*owners, *response], reading, warn)
    for label, name in enumerate(classes):
        require((labels[kept] == label).any(), f'every row of the class "{name}" lacks a value')
    require(kept.sum() >= 2, "fewer than two rows have all their values")
    return Rows.of(x if kept.all() else x[kept], labels[kept], tuple(names), tuple(classes))


def positions(sheet: Sheet, wanted: Names, key: str) -> list[int]:
    """An exact name comes before a loose one. An unnamed column goes by its number."""
    names = [name or str(column + 1) for column, name in enumerate(sheet.names)]
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        exact.setdefault(name, []).append(column)
        loose.setdefault(loose_name(name), []).append(column)
    columns = []
    for name in wanted:
        found = exact.get(name) or loose.get(loose_name(name))
        if not found:
            cause = unknown("column", name, names)
            raise InputError(f'"{key}": {cause[:300]}{"…" * (len(cause) > 300)}')
        require(len(found) == 1 or key == "ignore", f'"{key}": two columns are called "{name}"')
        columns += found
    require(len({*columns}) == len(columns), f'"{key}" lists a column twice')
    return columns


# Rows


def without_empty_rows(sheet: Sheet) -> Sheet:
    frame = sheet.frame
    numeric = [*map(is_numeric, frame.dtypes)]
    rest = frame.loc[frame.loc[:, numeric].isna().all(axis="columns"), np.logical_not(numeric)]
    for column in rest:
        cells = rest[column]
        rest = rest[cells.isna() | (cells.astype(str).str.strip() == "")]
    return replace(sheet, frame=frame.drop(index=rest.index)) if len(rest) else sheet


def with_missing_values(sheet: Sheet, reading: Reading) -> Sheet:
    """Empties the cells that `missing_values` lists, which then replace the usual spellings."""
    if (given := reading.missing_values) is None:
        return sheet
    listed = dict.fromkeys(range(len(sheet.names)), given) if isinstance(given, tuple) else {}
    if isinstance(given, dict):
        columns = positions(sheet, tuple(given), "missing_values")
        listed = dict(zip(columns, given.values(), strict=True))
    sheet = replace(sheet, frame=sheet.frame.copy(), literal=sheet.literal.union(listed))
    for column, spellings in listed.items():
        cells, wanted = sheet.frame[column], pd.Series(spellings, dtype=object)
        # A scenario writes -9.5 with a point, whatever the file does.
        codes = pd.to_numeric(wanted, errors="coerce").dropna().to_numpy(float)
        if is_numeric(cells.dtype):
            lacking = np.isin(cells.to_numpy(float, na_value=np.nan), codes)
        else:
            texts = sheet.texts(column)
            lacking = texts.isin(wanted).to_numpy()
            if len(codes) and column not in sheet.categorical:
                lacking = lacking | np.isin(as_numbers(texts, sheet.marks), codes)
        if lacking.any():
            sheet.frame[column] = cells.mask(lacking)
    return sheet


def incomplete_rows(
    sheet: Sheet, gaps: BoolArray, owners: list[int], reading: Reading, warn: Warn
) -> BoolArray:
    incomplete = np.asarray(gaps.any(axis=1))
    if not incomplete.any():
        return incomplete
    row, column = sheet.first_row(incomplete), owners[gaps[incomplete.argmax()].argmax()]
    first = f"{sheet.title(column)} has no value on {sheet.locate(row)}"
    count = f"{incomplete.sum():,} of {len(incomplete):,}"
    # The response is the last of the owners. Among words, NA may be a country.
    lacking = {owners[each] for each in np.flatnonzero(gaps.any(axis=0))}
    worded = sorted(lacking & {*sheet.categorical, *owners[gaps.shape[1] - 1 :]})
    hint = next(filter(None, (_missing_word(sheet, each) for each in worded)), "")
    require(
        reading.missing == "drop",
        f'{first}. Fill it in, leave the column out with "ignore", or leave out such rows '
        f'({count}) with missing = "drop"{hint}',
    )
    warn(f"rows with a missing value are left out ({count}). First, {first}{hint}")
    return incomplete


def _missing_word(sheet: Sheet, column: int) -> str:
    cells, name = sheet.frame[column][sheet.texts(column) == ""].dropna(), sheet.names[column]
    word = next(filter(None, map(plain_name, cells)), "")
    return (
        word and f'. If "{word}" is a value of "{name}", say missing_values = {{ "{name}" = [] }}'
    )


# Features


def _feature_columns(sheet: Sheet, reading: Reading, response: list[int]) -> list[int]:
    left_out = {*response, *positions(sheet, reading.ignore, "ignore")}
    if reading.features and (reading.features != ("all",) or "all" in sheet.names):
        columns = positions(sheet, reading.features, "features")
        for column in left_out.intersection(columns):
            role = "is the response" if column in response else 'is in "ignore"'
            raise InputError(f'"features": {sheet.title(column)} {role}')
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
    texts = sheet.texts(column)
    if (texts == "").all():
        return True
    is_first = all(map(UNNAMED.fullmatch, sheet.names[:column]))
    has_decimals = texts.str.fullmatch(r"-?\d*[.,]\d*[1-9]\d*").all()
    if is_first and texts.is_unique and not has_decimals:
        return True
    raise InputError(
        f'{sheet.title(column)} may be an index. Leave it out with "ignore", or give it a name'
    )


def _features(
    sheet: Sheet, columns: list[int], warn: Warn
) -> tuple[FloatArray, list[str], list[int]]:
    """The values with NaN where one is missing, each feature's name, and its column."""
    dtypes = sheet.frame.dtypes.tolist()
    coded = {column: sheet.categories(column) for column in columns if column in sheet.categorical}
    slips = (_likely_slip(sheet, column, *coded[column]) for column in coded)
    if slip := next(filter(None, slips), None):
        warn(slip)
    owners = [c for c in columns for _ in (coded[c][1] or [""] if c in coded else [""])]
    require_dimension(len(owners))
    require_size(len(sheet.frame), len(owners))
    x = np.full((len(sheet.frame), len(owners)), np.nan)
    names = [sheet.names[column] or str(column + 1) for column in owners]
    plain = [i for i, c in enumerate(owners) if c not in coded and is_numeric(dtypes[c])]
    x[:, plain] = sheet.frame[[owners[i] for i in plain]].to_numpy(float, na_value=np.nan)
    for column in columns:
        if column in coded:
            (codes, levels), first = coded[column], owners.index(column)
            for code, level in enumerate(levels):
                x[codes >= 0, first + code] = codes[codes >= 0] == code
                names[first + code] += f"={level}"
        elif not is_numeric(dtypes[column]):
            x[:, owners.index(column)] = sheet.numbers(column)
    for feature in np.flatnonzero(np.isinf(x).any(axis=0)):
        cell = sheet.show(owners[feature], np.isinf(x[:, feature]))
        raise InputError(f"{cell}, which is not finite")
    return x, names, owners


def _likely_slip(sheet: Sheet, column: int, codes: IntArray, levels: list[str]) -> str | None:
    """Two categories that differ as 1 does from 1.0, or a rare one that differs only in case."""
    counts, keys = np.bincount(codes[codes >= 0], minlength=len(levels)), sheet.sort_keys(levels)
    for code in (code for code in range(1, len(levels)) if keys[code] == keys[code - 1]):
        rare, usual = sorted([code, code - 1], key=lambda each: counts[each])
        if 3 * counts[rare] <= counts[usual] or _bare(levels[rare]) == _bare(levels[usual]):
            where = sheet.show(column, codes == rare)
            return f'{where}, and "{levels[usual]}" elsewhere. They are taken as two categories'
    return None


def _bare(number: str) -> str:
    return re.sub(r"^\+|(?<=\d)[.,]0*$", "", number)


def _refuse_identifiers(sheet: Sheet, x: FloatArray, owners: list[int], warn: Warn) -> None:
    """Files are often sorted by class, so that a row's number would give its class away. Other
    identifiers are large, and drown the features."""
    for column in sorted(sheet.categorical):
        if len(x) >= 20 and owners.count(column) >= 0.9 * len(x):
            warn(f"{sheet.title(column)} may hold identifiers: few of its categories repeat")
    for feature in np.flatnonzero(~(x > np.floor(x)).any(axis=0)):
        column, values = owners[feature], x[~np.isnan(x[:, feature]), feature]
        if column in sheet.categorical or len(values) < min(0.75 * len(x), 10):
            continue
        name, distinct, steps = sheet.names[column], len(np.unique(values)), np.diff(values)
        # Among many rows, a few may be there twice.
        tells_rows_apart = distinct >= (0.9 if len(values) >= 20 else 1) * len(values)
        counts_rows = (
            np.ptp(values) < min(len(x), 1.5 * len(values))
            or abs(np.sign(steps).sum()) == len(steps)
            or np.mean(steps == 1) >= 0.9
        )
        words = re.sub(r"[ _.-]+|(?<=[a-z])(?=I[dD]$)|(?<=^#)(?=\w)", " ", name).lower()
        is_named_so = IDENTIFIER.fullmatch(words) or IDENTIFIER.fullmatch(loose_name(words))
        way_out = f'Leave it out with ignore = ["{name}"], or keep it with features = "all"'
        require(
            not (tells_rows_apart and counts_rows) and not (is_named_so and distinct > len(x) / 4),
            f'the column "{name}" looks like row numbers or identifiers. {way_out}',
        )
        if tells_rows_apart and len(values) >= 20 and feature == 0:
            warn(f'the column "{name}" may hold identifiers: few of its numbers repeat. {way_out}')


# Classes


def classes_in(sheet: Sheet, column: int, warn: Warn) -> tuple[IntArray, list[str]]:
    """Unless the response is categorical, numbers go by their values, so that 1 and 1.0 are one."""
    codes, names = sheet.categories(column)
    if column in sheet.categorical or not names:
        return codes, names
    keys, counts = sheet.sort_keys(names), np.bincount(codes[codes >= 0])
    are_numbers = not isinstance(keys[0], str)
    is_new = np.array([True, *(keys[code] != keys[code - 1] for code in range(1, len(keys)))])
    for code in np.flatnonzero(~is_new):
        rare, usual = sorted([code, code - 1], key=lambda each: counts[each])
        if are_numbers and _bare(names[rare]).lower() == _bare(names[usual]).lower():
            continue
        both = f'{sheet.show(column, codes == rare)}, and "{names[usual]}" elsewhere'
        apart = 'list the column in "categorical" to keep them apart'
        require(are_numbers, f"{both}. Use one spelling, or {apart}")
        warn(f"{both}. They are taken as one class: {apart}")
    merged = np.where(codes < 0, -1, (is_new.cumsum() - 1)[codes])
    return merged, [re.sub(r"^(-?\d+)\.0$", r"\1", names[code]) for code in np.flatnonzero(is_new)]


def labels_in(
    sheet: Sheet, column: int, reading: Reading, warn: Warn
) -> tuple[IntArray, list[str], BoolArray]:
    """The labels, with -1 where one is missing; the classes' names; and the rows to keep."""
    codes, names = classes_in(sheet, column, warn)
    title = sheet.title(column)
    shown = ", ".join(names[:6]) + " …" * (len(names) > 6)
    require(
        2 <= len(names) <= limits.CLASSES,
        f'"response" needs 2 to {limits.CLASSES} classes, and {title} has {len(names):,}: {shown}',
    )
    sides = [
        sorted({_code_of(name, names, sheet) for name in side})
        for side in (reading.negative, reading.positive)
    ]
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


def _code_of(name: str, names: list[str], sheet: Sheet) -> int:
    codes = codes_of(name, names, sheet)
    require(len(codes) == 1, unknown("class", name, names))
    return codes[0]


def codes_of(name: str, names: list[str], sheet: Sheet) -> list[int]:
    """By its text, or else by its value or its letters in any case."""
    if name in names:
        return [names.index(name)]
    *keys, key = sheet.sort_keys([*names, name])
    return [code for code, each in enumerate(keys) if each == key]
