"""Puts tables in the place of the keys that name them, before a distribution is read."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ...distributions.rows import Rows
from ...errors import InputError, require
from ..parts import Part
from ..places import Place, as_list
from .packed import is_copy, read_copy
from .reading import Reading

DATA_KEYS = ("data", *(key.name for key in fields(Reading)))
DESIGN_KEYS = [key for key in DATA_KEYS if key not in ("positive", "negative", "sparse")]
OF_MEANING = {"positive", "negative", "features", "ignore", "categorical", "sparse"}
VARIABLE = re.compile(r"(?<![\w.])[^\W\d]\w*\b(?!\s*\()")


def is_labelled_table(table: Mapping[str, Any]) -> bool:
    """Beside "name", `data` is a parameter of the user's own code."""
    return "data" in table and "name" not in table


def names_data(table: Mapping[str, Any]) -> bool:
    design = table.get("design")
    return is_labelled_table(table) or (isinstance(design, Mapping) and "data" in design)


def with_data_read(
    table: dict[str, Any], place: Place, folder: Path | None
) -> dict[str, Any] | None:
    """A distribution's keys, with `data` as Rows here or in its design. None after a mistake."""
    if not names_data(table):
        return table
    if is_labelled_table(table):
        if "p" in table:
            place.report('for real covariates under a known p, write design = { data = "FILE" }')
            return None
        rows = _read_rows(table, place, folder, labelled=True)
        others = {key: value for key, value in table.items() if key not in DATA_KEYS}
        return None if rows is None else others | {"data": rows}
    design, at = table["design"], place / "design"
    if (rows := _read_rows(at.table(design, DESIGN_KEYS), at, folder, labelled=False)) is None:
        return None
    table = table | {"design": {"data": rows}}
    if "p" in table and "name" not in table:
        table = {"dimension": rows.x.shape[1]} | table
        # The formula beside a store's table is in x1, x2 … already.
        if not (isinstance(design["data"], Rows) or is_copy(design["data"])):
            with (place / "p").checking():
                table["p"] = _in_coordinates(table["p"], rows, table.get("parameters", {}))
    return table


def with_test_data_read(
    test: dict[str, Any],
    given: dict[str, Any],
    read: dict[str, Any],
    place: Place,
    folder: Path | None,
) -> dict[str, Any] | None:
    """The same for the key `test`, of a distribution as it was `given` and as it was `read`."""
    if is_labelled_table(given):
        if "data" not in test:
            place.report('a table is tested on another table. Give it as "data"')
            return None
        rows = _read_like(given, read["data"], test, place, folder)
        return None if rows is None else {"data": rows}
    if "data" in test and "name" not in given | test:
        place.report('only a table can be tested on a table. Real covariates go in "design"')
        return None
    design, at = test.get("design"), place / "design"
    training = read["design"]["data"] if names_data(given) else None
    if isinstance(design, Mapping) and "data" in design:
        if training:
            rows = _read_like(given["design"], training, design, at, folder)
        else:
            rows = _read_rows(at.table(design, DESIGN_KEYS), at, folder, labelled=False)
        if rows is None:
            return None
        test, training = test | {"design": {"data": rows}}, rows
    if training and "p" in test and "name" not in test:
        tables = (each.get("parameters") for each in (given, test))
        parameters = {key: 0 for each in tables if isinstance(each, Mapping) for key in each}
        with (place / "p").checking():
            test = test | {"p": _in_coordinates(test["p"], training, parameters)}
    return test


def _read_like(
    given: Mapping[str, Any], training: Rows, test: Any, place: Place, folder: Path | None
) -> Rows | None:
    """What the cells mean is as in training. How the file is written may differ."""
    mistakes, shared = len(place.found), {key: given[key] for key in DATA_KEYS if key in given}
    for key in OF_MEANING & {*test}:
        place.report(f'"{key}" is that of the training table, so leave it out here')
    table = shared | place.table(test, DATA_KEYS)
    if len(place.found) > mistakes:
        return None
    return _read_rows(table, place, folder, bool(training.class_names), training)


def _read_rows(
    table: dict[str, Any],
    place: Place,
    folder: Path | None,
    labelled: bool,
    training: Rows | None = None,
) -> Rows | None:
    data = table["data"]
    if isinstance(data, Rows):
        return data
    if is_copy(data):
        with (place / "data").checking():
            return read_copy(data, folder)
        return None
    from .columns import rows_of  # these load pandas, which a worker can do without
    from .formats import read_sheet
    from .matching import matched_rows
    from .matrices import Matrix, in_form, matrix_rows

    mistakes = len(place.found)
    reading = Reading.of(table, place)
    if len(place.found) > mistakes:
        return None
    if training:
        reading = replace(reading, sparse=training.is_sparse)
    at = place / "data"
    file = f"{os.fspath(data)}: " if isinstance(data, str | os.PathLike) else ""

    def warn(caution: str) -> None:
        at.warn(file + caution)

    try:
        sheet, response = read_sheet(data, reading, folder, warn)
        if response:
            require(
                training or not reading.response, 'its classes are fixed, so leave out "response"'
            )
            reading = replace(reading, response=(response,))
        if isinstance(sheet, Matrix):
            rows = matrix_rows(sheet, reading, labelled, training, warn)
        elif training:
            require(len(reading.response) == 1 or not labelled, '"response" must name its classes')
            rows = matched_rows(sheet, reading, training, warn)
        else:
            rows = rows_of(sheet, reading, labelled, warn)
        return in_form(rows, labelled and reading.sparse)  # a formula needs dense covariates
    except InputError as error:
        at.report(f"{file}{error}")
    return None


def _in_coordinates(p: Any, rows: Rows, parameters: Any) -> Any:
    """A formula may call a column by its name."""
    columns = [name.lstrip("# ") for name in rows.feature_names]

    def coordinate(match: re.Match[str]) -> str:
        name = match[0]
        if name not in columns:
            return name
        is_parameter = isinstance(parameters, Mapping) and name in parameters
        require(not is_parameter, f'"{name}" is both a column and a parameter')
        require(columns.count(name) == 1, f'two columns are called "{name}"')
        return f"x{columns.index(name) + 1}"

    texts = [
        VARIABLE.sub(coordinate, each) if isinstance(each, str) else each for each in as_list(p)
    ]
    return texts if isinstance(p, list | tuple) else texts[0]


def _labelled(data: Rows) -> Rows:
    return data


def table_part(own: dict[str, Any], common_keys: list[str], place: Place) -> Part:
    place.table(own, [*DATA_KEYS, *common_keys])
    return Part("table", _labelled, {"data": own["data"]})


def with_stored_data(given: Any, stored: dict[str, Any], load: Callable[[str], Rows]) -> Any:
    """A distribution's keys, with the tables that a store has for it in place of their files."""
    if not isinstance(given, Mapping):
        return given
    if "test" in given and isinstance(stored.get("test"), dict):
        given = {**given, "test": with_stored_data(given["test"], stored["test"], load)}
    if stored.get("name") == "table" and "data" in given:
        others = {key: value for key, value in given.items() if key != "name"}
        return others | {"data": load(stored["data"]["sha256"])}
    design = stored.get("design")
    if isinstance(design, dict) and design.get("name") == "table" and "design" in given:
        # The stored formula is in x1, x2 …, and so needs no names of columns.
        p = {"p": stored["p"]} if "p" in stored and "p" in given else {}
        return {**given, **p, "design": with_stored_data(given["design"], design, load)}
    return given
