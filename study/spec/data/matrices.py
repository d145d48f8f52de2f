"""From a sparse matrix to a table. Only its classes ever become cells of a sheet."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ...distributions.base import require_dimension
from ...distributions.rows import Rows
from ...errors import InputError, require
from ...numerics import BoolArray, IntArray
from .. import limits
from .cells import Marks, Sheet, require_size
from .columns import labels_in, positions
from .matching import matched_labels
from .reading import Reading, Warn

ALWAYS_DENSE = 4  # columns, up to which figures and curves show the coordinates


class Matrix(NamedTuple):
    """Its columns are named by their numbers, from `first`. Without `labels`, one of them is the
    response."""

    x: csr_array
    first: int
    labels: pd.Series | None
    locate: Callable[[int], str]


def matrix_rows(
    matrix: Matrix, reading: Reading, labelled: bool, training: Rows | None, warn: Warn
) -> Rows:
    x, first, cells, locate = matrix
    _require_within_limits(x)
    require(x.shape[0] >= 2 - bool(training), f"the table has too few rows: {x.shape[0]}")
    require(
        reading.missing_values is None,
        'a sparse table takes no "missing_values". A missing value is stored as NaN',
    )
    names = [*map(str, range(first, first + x.shape[1]))]
    heading = Sheet(pd.DataFrame(), names, locate, Marks())
    response = positions(heading, reading.response, "response") if cells is None else []
    if cells is None and labelled:
        require(
            len(response) == 1,
            f'"response" must be the number of the column of classes, from 1 to {len(names):,}. '
            'Or give "data" as the pair (x, y)',
        )
        cells = pd.Series(x[:, response].toarray()[:, 0], name=names[response[0]])
    require(
        {*reading.categorical} <= {*reading.response},
        'the features of a sparse table are numbers, so "categorical" can only name the response',
    )
    if training:
        x, features = _matched(x, names, training, response, warn), training.feature_names
    else:
        columns = _feature_columns(heading, reading, response)
        x, features = x[:, columns], tuple(names[column] for column in columns)

    labels, kept = np.zeros(x.shape[0], dtype=np.int64), np.ones(x.shape[0], dtype=bool)
    classes = training.class_names if training else ()
    if labelled and cells is not None:
        sheet = Sheet(cells.to_frame(0), [str(cells.name)], locate, Marks())
        sheet = replace(sheet, categorical=frozenset([0] if reading.categorical else []))
        if training:
            labels, kept = matched_labels(sheet, 0, reading, training, warn)
        else:
            labels, found, kept = labels_in(sheet, 0, reading, warn)
            classes = tuple(found)
    kept &= ~_incomplete(x, labels, kept, features, locate, reading, warn)
    for label, name in enumerate(() if training else classes):
        require((labels[kept] == label).any(), f'every row of the class "{name}" lacks a value')
    require(kept.sum() >= 2 - bool(training), "too few rows have all their values")
    return Rows.of(x[kept], labels[kept], features, classes)


def in_form(rows: Rows, sparse: bool | None) -> Rows:
    """None leaves it as it was read."""
    sparse = (rows.is_sparse if sparse is None else sparse) and rows.x.shape[1] > ALWAYS_DENSE
    if sparse == rows.is_sparse:
        return rows
    if not sparse:
        require_size(*rows.x.shape)
        require_dimension(rows.x.shape[1])
    x = csr_array(rows.x) if sparse else rows.x.toarray()
    return Rows.of(x, rows.labels, rows.feature_names, rows.class_names)


def _require_within_limits(x: csr_array) -> None:
    require(
        x.nnz <= limits.TABLE_VALUES,
        f"the table stores {x.nnz:,} values, past the limit of {limits.TABLE_VALUES:,} values",
    )
    require(
        x.shape[1] <= limits.SPARSE_COLUMNS,
        f"the table has {x.shape[1]:,} columns, past the limit of {limits.SPARSE_COLUMNS:,}. "
        "Number the features that it uses without gaps",
    )


def _feature_columns(heading: Sheet, reading: Reading, response: list[int]) -> list[int]:
    left_out = {*response, *positions(heading, reading.ignore, "ignore")}
    if reading.features in ((), ("all",)):
        columns = [column for column in range(len(heading.names)) if column not in left_out]
        require(columns, "the table has no column of features")
        return columns
    columns = positions(heading, reading.features, "features")
    for column in left_out.intersection(columns):
        raise InputError(f'"features": {heading.title(column)} is the response, or is in "ignore"')
    return columns


def _matched(
    x: csr_array, names: list[str], training: Rows, response: list[int], warn: Warn
) -> csr_array:
    """The training table's columns. One that this table lacks is zero."""
    place = {name: feature for feature, name in enumerate(training.feature_names)}
    require(
        all(map(str.isdigit, place)),
        "the columns of a sparse matrix go by their numbers, and the training table's have names",
    )
    places = np.array([place.get(name, -1) for name in names])
    unseen = np.setdiff1d(x.indices[places[x.indices] < 0], response)
    if unseen.size:
        shown = ", ".join(names[column] for column in unseen[:8])
        warn(f"features that the training table lacks are left out: {shown}")
    (known,) = (places >= 0).nonzero()
    moving = csr_array((np.ones(len(known)), (known, places[known])), (len(names), len(place)))
    return x @ moving


def _incomplete(
    x: csr_array,
    labels: IntArray,
    kept: BoolArray,
    names: tuple[str, ...],
    locate: Callable[[int], str],
    reading: Reading,
    warn: Warn,
) -> BoolArray:
    row_of = np.repeat(np.arange(x.shape[0]), np.diff(x.indptr))
    for entry in np.flatnonzero(np.isinf(x.data)):
        raise InputError(
            f'the column "{names[x.indices[entry]]}" has "{x.data[entry]}" on '
            f"{locate(row_of[entry])}, which is not finite"
        )
    incomplete = labels < 0
    incomplete[row_of[np.isnan(x.data)]] = True
    if (incomplete := incomplete & kept).any():
        first = f"{locate(int(incomplete.argmax()))} lacks a value"
        count = f"{incomplete.sum():,} of {len(incomplete):,}"
        require(
            reading.missing == "drop",
            f'{first}. Fill it in, or leave out such rows ({count}) with missing = "drop"',
        )
        warn(f"rows with a missing value are left out ({count}). First, {first}")
    return np.asarray(incomplete)
