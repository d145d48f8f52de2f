"""A test table, whose columns, categories and classes are found by the training table's names."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ...distributions.rows import Rows
from ...errors import InputError, require
from ...numerics import BoolArray, FloatArray, IntArray
from .cells import Sheet, is_numeric, require_size
from .columns import (
    classes_in,
    codes_of,
    incomplete_rows,
    positions,
    with_missing_values,
    without_empty_rows,
)
from .reading import Names, Reading, Warn, loose_name


def matched_rows(sheet: Sheet, reading: Reading, training: Rows, warn: Warn) -> Rows:
    """Columns that the training table does not use are left out."""
    sheet = without_empty_rows(sheet)
    require(len(sheet.frame), "the test table has no rows")
    twice = [name for name, count in Counter(training.feature_names).items() if count > 1]
    require(not twice, f'columns are matched by name, and two are called "{"".join(twice[:1])}"')
    if sheet.is_sparse:
        sheet = _with_zero_columns(sheet, training, warn)
    features = _features_by_column(sheet, training)
    response = positions(sheet, reading.response, "response") if training.class_names else []
    coded = {column for column, levels in features.items() if None not in levels}
    named = {*map(loose_name, reading.categorical)}
    coded |= {column for column in response if loose_name(sheet.names[column]) in named}
    sheet = with_missing_values(replace(sheet, categorical=sheet.categorical | coded), reading)

    require_size(len(sheet.frame), len(training.feature_names))
    x = np.empty((len(sheet.frame), len(training.feature_names)))
    owners = [0] * x.shape[1]
    for column, levels in features.items():
        x[:, [*levels.values()]] = _values(sheet, column, [*levels], warn)
        for feature in levels.values():
            owners[feature] = column
    labels, kept = np.zeros(len(x), dtype=np.int64), np.ones(len(x), dtype=bool)
    if response:
        labels, kept = matched_labels(sheet, response[0], reading, training, warn)
    gaps = np.column_stack([np.isnan(x), labels < 0]) & kept[:, None]
    kept &= ~incomplete_rows(sheet, gaps, [*owners, *response], reading, warn)
    require(kept.any(), "no row is left to test on")
    return Rows.of(x[kept], labels[kept], training.feature_names, training.class_names)


def _with_zero_columns(sheet: Sheet, training: Rows, warn: Warn) -> Sheet:
    """A sparse file does not list a feature that is zero in all its rows."""
    known = {*training.feature_names}
    unseen = [c for c, name in enumerate(sheet.names[:-1]) if name not in known]
    if used := [sheet.names[column] for column in unseen if sheet.frame[column].any()]:
        warn(f"features that the training table lacks are left out: {', '.join(used[:8])}")
    names = [*sheet.names, *filter(str.isdigit, known.difference(sheet.names))]
    frame = sheet.frame.reindex(columns=range(len(names)), fill_value=0.0)
    return replace(sheet, frame=frame, names=names)


def _features_by_column(sheet: Sheet, training: Rows) -> dict[int, dict[str | None, int]]:
    """For each column, the feature of each of its categories, or of None if it holds numbers."""
    present = {loose_name(name or str(column + 1)) for column, name in enumerate(sheet.names)}
    found: dict[str, dict[str | None, int]] = {}
    for feature, name in enumerate(training.feature_names):
        # A category's feature is called COLUMN=CATEGORY, and either may hold that sign too.
        cuts = [len(name), *(i for i, character in enumerate(name) if character == "=")]
        cut = next((i for i in cuts if loose_name(name[:i]) in present), min(cuts))
        found.setdefault(name[:cut], {})[name[cut + 1 :] if name[cut:] else None] = feature
    try:
        return dict(zip(positions(sheet, tuple(found), "data"), found.values(), strict=True))
    except InputError as error:
        cause = str(error).removeprefix('"data": ')
        raise InputError(f"it needs the columns of the training table: {cause}") from None


def _values(sheet: Sheet, column: int, levels: list[str | None], warn: Warn) -> FloatArray:
    """With NaN where a cell is missing."""
    if None in levels:
        cells = sheet.frame[column]
        is_plain = is_numeric(cells.dtype)
        numbers = cells.to_numpy(float, na_value=np.nan) if is_plain else sheet.numbers(column)
        if (infinite := np.isinf(numbers)).any():
            raise InputError(f"{sheet.show(column, infinite)}, which is not finite")
        return np.asarray(numbers[:, None])
    texts = sheet.texts(column).to_numpy()
    values = 1.0 * (texts[:, None] == np.array(levels, dtype=object))
    if (unseen := (texts != "") & ~values.any(axis=1)).any():
        cell = f"{sheet.show(column, unseen)}, a category that the training table lacks"
        require(values.any(), f"{cell}, and none that it has")
        warn(f"{cell}. Such rows ({unseen.sum():,}) get 0 for each of its categories")
    return np.where(texts[:, None] == "", np.nan, values)


def matched_labels(
    sheet: Sheet, column: int, reading: Reading, training: Rows, warn: Warn
) -> tuple[IntArray, BoolArray]:
    """The labels, with -1 where one is missing, and the rows to keep."""
    codes, names = classes_in(sheet, column, warn)
    sides: list[Names] = [(name,) for name in training.class_names]
    if len(sides) == 2:
        sides = [reading.negative or sides[0], reading.positive or sides[1]]
    wanted = [name for side in sides for name in side]
    label_of = [label for label, side in enumerate(sides) for _ in side]
    labels = np.full(len(codes), -1, dtype=np.int64)
    for code, name in enumerate(names):
        found = {label_of[each] for each in codes_of(name, wanted, sheet)}
        # A class that training left out must not pass for one that differs only in its spelling.
        is_twin = name not in wanted and any(each in wanted for each in _twins(name, names, sheet))
        if len(found) == 1 and not is_twin:
            labels[codes == code] = found.pop()
    others = (codes >= 0) & (labels < 0)
    if others.any():
        require(
            reading.positive and reading.negative,
            f"{sheet.show(column, others)}, and the classes of the training table are "
            f"{', '.join(wanted[:12])}",
        )
        left_out = ", ".join(names[code] for code in np.unique(codes[others]))
        warn(f"the rows of {left_out} are left out ({others.sum():,} of {len(others):,})")
    return labels, ~others


def _twins(name: str, names: list[str], sheet: Sheet) -> list[str]:
    others = [each for each in names if each != name]
    return [others[code] for code in codes_of(name, others, sheet)]
