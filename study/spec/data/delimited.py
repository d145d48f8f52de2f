"""CSV and its relatives: finds the separator, the header and the decimal mark for pandas."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import pandas as pd

from ...errors import InputError, require
from .cells import NUMBER_LIKE, find_marks
from .sheet import SEPARATORS, Marks, Reading, Sheet, plain_name, require_size

LINES_TRIED = 100


class Record(NamedTuple):
    """`position` counts records from 0, and `line` lines from 1. A quoted cell may span lines."""

    position: int
    line: int
    cells: list[str]


def read_delimited(text: str, reading: Reading) -> Sheet:
    skipped = min(reading.skip_lines or 0, len(text))
    # Blank lines stand in for those skipped, so that messages count from the top of the file.
    text = "\n" * skipped + text.split("\n", skipped)[-1] * (text.count("\n") >= skipped)
    separator = reading.separator or max(SEPARATORS, key=partial(_evenness, text))
    if reading.separator is None and not _evenness(text, separator):
        separator = ";"  # one column, which may have decimal commas
    top = _first_records(text, separator)
    require(top, "the file holds no rows")
    header = _header(top, reading)
    body = [record for record in top if header is None or record.position > header.position]
    require(body, "the file holds no rows below its header")
    width = max(len(record.cells) for record in [*body, header or body[0]])
    names = _names(header, body, separator)
    require_size(text.count("\n", 0, len(text.rstrip())) - body[0].line + 2, width)

    def locate(row: int) -> str:
        record = next(islice(_records(text, separator), body[0].position + row, None))
        return f"line {record.line}"

    # Classes and categories keep their spelling, for messages and names.
    not_numbers = {name.casefold() for name in (*reading.response, *reading.categorical)}
    as_text = [i for i, name in enumerate(names) if name.casefold() in not_numbers]
    read = partial(_read_cells, text, separator, body[0].line, width, as_text)
    frame = read(reading.decimal or ".")
    for column in range(len(names), width):
        if (row := frame[column].first_valid_index()) is not None:
            raise InputError(_too_many_cells(locate(int(str(row))), len(names)))
    frame = frame.iloc[:, : len(names)]
    if reading.decimal:
        return Sheet(frame, names, locate, Marks(reading.decimal, groups=True))
    marks = find_marks(Sheet(frame, names, locate, Marks()), reading)
    if marks == Marks():
        _refuse_unclear_points(text, separator, body[0].line)
    elif marks.decimal == ",":
        frame = read(",").iloc[:, : len(names)]
    return Sheet(frame, names, locate, marks)


def _records(text: str, separator: str) -> Iterator[Record]:
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for position, cells in enumerate(reader):
            yield Record(position, line, [*map(plain_name, cells)])
            line = reader.line_num + 1
    except csv.Error:  # a cell past 128 kB, as a wide row is under the wrong separator
        return


def _first_records(text: str, separator: str) -> list[Record]:
    filled = (record for record in _records(text, separator) if any(record.cells))
    return list(islice(filled, LINES_TRIED))


def _evenness(text: str, separator: str) -> float:
    """The share of the first lines that it cuts into the commonest number of cells, if above 1."""
    if separator not in text:
        return 0.0
    counts = Counter(len(record.cells) for record in _first_records(text, separator))
    cells, lines = max(counts.items(), key=lambda pair: pair[::-1], default=(0, 0))
    # Spaces also occur within cells, and a header may lack a cell for row names.
    return (cells > 1) * (lines - 1.5 * (separator == " ")) / max(counts.total(), 1)


def _filled(cells: list[str]) -> list[str]:
    """Without the empty cells at the end."""
    return cells[: max((i + 1 for i, cell in enumerate(cells) if cell), default=0)]


def _usual_width(records: list[Record]) -> int:
    return Counter(len(_filled(record.cells)) for record in records).most_common(1)[0][0]


def _header(top: list[Record], reading: Reading) -> Record | None:
    """The first line that is wide enough and names the response. Those above it are titles."""
    if reading.header is False:
        return None
    width = _usual_width(top)
    least = max(width - 1, min(width, 2))
    wide = [record for record in top if len(_filled(record.cells)) >= least]
    response = {name.casefold() for name in reading.response}
    naming = [record for record in wide if response & {*map(str.casefold, record.cells)}]
    header = top[0] if reading.skip_lines is not None else (naming or wide)[0]
    for record in top[: top.index(header) + 1]:
        numbers = sum(bool(NUMBER_LIKE.fullmatch(cell)) for cell in record.cells)
        require(
            reading.header or 2 * numbers < width or record not in wide,
            f"line {record.line} holds numbers where the names of the columns should be. If it is "
            "data, set header = false, and the columns are numbered from 1. If they are names, set "
            'header = true. If the file is laid out otherwise, give "skip_lines" or "separator"',
        )
    return header


def _names(header: Record | None, body: list[Record], separator: str) -> list[str]:
    if header is None:
        return [str(column + 1) for column in range(max(len(_filled(r.cells)) for r in body))]
    # R's write.table gives its row names no cell in the header. A decimal comma can look alike.
    first = [record.cells[0] for record in body]
    if separator == "," and all(map(NUMBER_LIKE.fullmatch, first)):
        are_names = first == [str(row + 1) for row in range(len(first))]
    else:
        are_names = len({*first}) == len(first)
    lacks_a_cell = _usual_width(body) == len(header.cells) + 1
    return ["", *header.cells] if are_names and lacks_a_cell else header.cells


def _too_many_cells(where: str, names: int) -> str:
    return (
        f"{where} has more cells than the {names} columns of the table. A cell that holds the "
        'separator, as a decimal comma can, needs quotes. "separator" and "skip_lines" say how '
        "the file is laid out"
    )


def _read_cells(
    text: str, separator: str, first_line: int, width: int, as_text: list[int], decimal: str
) -> pd.DataFrame:
    try:
        return pd.read_csv(
            io.BytesIO(text.split("\n", first_line - 1)[-1].encode()),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            names=range(width),
            dtype=dict.fromkeys(as_text, str),
            decimal=decimal,
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        for record in _records(text, separator):
            if record.line >= first_line and len(record.cells) > width:
                raise InputError(_too_many_cells(f"line {record.line}", width)) from None
        lines = enumerate(text.split("\n"), 1)
        odd = next((number for number, line in lines if line.count('"') % 2), None)
        cause = f"a quote on line {odd} is never closed" if odd else str(error).strip()
        raise InputError(cause) from None


def _refuse_unclear_points(text: str, separator: str, first_line: int) -> None:
    """Where semicolons separate, 1.234 is as likely to be a thousand and more."""
    if separator != ";" or re.search(r"\d\.(\d\d?|\d{4,})(?![\d.])|(?<!\d)(0|\d{4,})\.\d", text):
        return
    for number, line in enumerate(text.split("\n")[first_line - 1 :], first_line):
        if found := re.search(r"(?<![^;\" -])\d+\.\d{3}(?![^;\" ])", line):
            raise InputError(
                f"line {number} has {found[0]}, whose point may mark decimals or thousands. Say "
                'which with decimal = "." or decimal = ","'
            )
