"""CSV and its relatives. The csv module finds the separator, and pandas reads the cells.

pandas takes a row that is cut in the wrong places without a word, and cannot say on which line a
row stands. So the rows are first counted here, and checked against the header.
"""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from statistics import mode
from typing import NamedTuple

import pandas as pd

from ...errors import InputError, require
from .cells import MISSING, NUMBER_LIKE, Marks, Sheet, is_numeric, marks_in, require_size
from .reading import SEPARATORS, Reading, Warn, loose_name, plain_name

TOP = 100  # the separator and the header must show within so many lines
QUOTED = re.compile(r'(?<![^\s;|,])"[^"]*(?:""[^"]*)*"(?![^\s;|,])')
LAYOUT = '"separator" and "skip_lines" say how the file is laid out'


class Record(NamedTuple):
    """Lines count from 1. A record has several if a quoted cell holds a line break."""

    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        """The number of cells, less the empty ones at the end."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1].strip()), 0)


def read_delimited(text: str, reading: Reading, warn: Warn) -> Sheet:
    lines, skipped = text.split("\n"), reading.skip_lines or 0
    separator = reading.separator or _sniff(lines[skipped:])
    top = [*islice((r for r in _records(lines, separator, skipped) if r.filled), TOP)]
    require(top, "the file holds no rows")
    names, body = _split_header(top, separator, reading)
    start = body[0].line - 1
    keys = [loose_name(name or str(column)) for column, name in enumerate(names, 1)]
    row_lines, width, short = _check_rows(lines, separator, body, len(names))
    require_size(len(row_lines) - (not lines[-1]), width)
    if short and names[-1]:
        lack = f"line {short.line} has {len(short.cells)} cells for {len(names)} columns"
        some_are_whole = any(len(record.cells) >= len(names) for record in body)
        is_foreseen = reading.missing == "drop" or keys[-1] in map(loose_name, reading.ignore)
        require(
            separator != " " or (some_are_whole and is_foreseen),
            f"{lack}, and spaces do not show which one is empty. Write NA for a missing value, "
            f"and put a name that holds a space in quotes. {LAYOUT}",
        )
        warn(f"{lack}. Those that it lacks are taken to be the last")

    # Classes and categories keep their spelling.
    as_text = {*map(loose_name, (*reading.response, *reading.categorical))}

    def read(marks: Marks) -> Sheet:
        try:
            frame = pd.read_csv(
                io.BytesIO("\n".join(lines[start:]).encode()),
                sep=r"\s+" if separator == " " else separator,
                header=None,
                names=range(width),
                dtype={column: str for column, key in enumerate(keys) if key in as_text},
                decimal=marks.decimal,
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
            )
        except pd.errors.ParserError:  # all else that it refuses has been checked
            raise InputError(f"a quote on line {row_lines[-1]} is never closed") from None
        return Sheet(frame.iloc[:, : len(names)], names, lambda i: f"line {row_lines[i]}", marks)

    if reading.decimal:
        return read(Marks(reading.decimal, groups=True))
    sheet = read(Marks())
    no_numbers = {*map(loose_name, (*reading.ignore, *reading.categorical))}
    marks = marks_in(
        sheet.texts(column)
        for column, dtype in enumerate(sheet.frame.dtypes)
        if not is_numeric(dtype) and keys[column] not in no_numbers
    )
    if marks == Marks() and separator == ";":
        _refuse_unclear_points(text, lines, start)
    return read(marks) if marks.decimal == "," else replace(sheet, marks=marks)


def _sniff(lines: list[str]) -> str:
    """Sniffer takes an apostrophe for a quote, so it is shown the separators alone. It wants lines
    that are alike, which titles and short rows are not, so it is shown fewer until it decides."""
    top = "\n".join(islice(filter(re.compile(r"\w").search, lines), TOP))
    bare = re.sub(r"[^;\t|, \n]+", "x", QUOTED.sub("x", top))
    rows = re.sub(r" +(?!x)|(?<![x ]) +", "", bare).split("\n")  # one space at most, and no padding
    sniffer = csv.Sniffer()
    sniffer.preferred = [*SEPARATORS]
    for first in (0, 1, len(rows) // 2, -1):
        # Spaces also occur within cells, so they wait until R's short header is out of the way.
        candidates = "".join(SEPARATORS if first else SEPARATORS[:-1])
        with suppress(csv.Error):
            return sniffer.sniff("\n".join(rows[first:]), candidates).delimiter
    return ";"  # one column


def _records(lines: list[str], separator: str, skipped: int) -> Iterator[Record]:
    rest = islice(lines, min(skipped, len(lines)), None)
    spaced = (line.replace("\t", " ").strip(" ") for line in rest) if separator == " " else rest
    reader = csv.reader(
        (f"{line}\n" for line in spaced), delimiter=separator, skipinitialspace=True
    )
    line = skipped + 1
    try:
        for cells in reader:
            yield Record(line, skipped + reader.line_num, cells)
            line = skipped + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"a cell on line {line} does not end. Either a quote on line {line} is never closed, "
            'or "separator" must be given'
        ) from None


def _find_header(top: list[Record], separator: str, reading: Reading) -> Record:
    """The first line that is about as wide as the rows, and has a name that the keys ask for. The
    lines above it are titles."""
    width = mode(record.filled for record in top)
    wide = [record for record in top if record.filled >= max(width - 1, min(width, 2))]
    others = (name for name in (*reading.features, *reading.ignore) if not name.isdigit())
    wanted = {*map(loose_name, reading.response or others)}
    naming = next((r for r in wide if wanted & {*map(loose_name, map(plain_name, r.cells))}), None)
    header = top[0] if reading.skip_lines is not None else naming or wide[0]
    for record in top[: top.index(header) + 1]:
        words = {*re.findall(r"\w+", " ".join(record.cells).casefold())}
        require(
            naming or record is header or not (reading.response and wanted & words),
            f"line {record.line} has fewer names than the rows have cells, if "
            f"{json.dumps(separator)} separates them. {LAYOUT}",
        )
        if record not in wide or reading.header:
            continue
        require(
            not re.fullmatch(r"\d+:[-+.\deE]+", record.cells[-1]) or separator != " ",
            f'line {record.line} is in the svmlight format, which takes no "response"',
        )
        require(
            2 * sum(bool(NUMBER_LIKE.fullmatch(cell.strip())) for cell in record.cells) < width,
            f"line {record.line} holds numbers where the names of the columns should be. If it is "
            "data, set header = false, and the columns are numbered from 1. If they are names, set "
            'header = true. If the file is laid out otherwise, give "skip_lines" or "separator"',
        )
    return header


def _split_header(
    top: list[Record], separator: str, reading: Reading
) -> tuple[list[str], list[Record]]:
    """A name for each column, and the records below the names."""
    if reading.header is False:
        return [str(column + 1) for column in range(max(r.filled for r in top))], top
    header = _find_header(top, separator, reading)
    names, body = [*map(plain_name, header.cells)], top[top.index(header) + 1 :]
    require(body, "the file holds no rows below its header")
    if separator == " " and names[0] == "#" and len(names) > max(r.filled for r in body):
        return names[1:], body  # as np.savetxt writes
    # R's write.table gives its row names no cell in the header. A decimal comma can look alike.
    first = [record.cells[0].strip() for record in body]
    if separator == "," and all(map(NUMBER_LIKE.fullmatch, first)):
        are_row_names = first == [str(row + 1) for row in range(len(first))]
    else:
        are_row_names = len({*first}) == len(first)
    lacks_a_cell = mode(record.filled for record in body) == len(names) + 1
    return ["", *names] if are_row_names and lacks_a_cell else names, body


def _check_rows(
    lines: list[str], separator: str, body: list[Record], columns: int
) -> tuple[list[int], int, Record | None]:
    """The line on which each row starts, the most cells in a row, and the first with too few."""
    shapes: set[tuple[bool, ...]] = set()  # of ordinary rows. Most files have no need of them
    row_lines, width, short = [], columns, None
    for record in _records(lines, separator, body[0].line - 1):
        line, last_line, cells = record
        row_lines.append(line)
        if last_line > line:
            ordinary = (lines[r.line - 1] for r in body if r.line == r.last_line)
            shapes = shapes or {_shape(each, separator) for each in ordinary}
            rows = sum(_shape(each, separator) in shapes for each in lines[line - 1 : last_line])
            require(
                rows < 2,
                f"a quote on line {line} is not closed on that line, so that the rows down to line "
                f"{last_line} would become one cell. Take it out, or put the whole cell in quotes",
            )
        if len(cells) > columns:
            width = max(width, len(cells))
            require(
                record.filled <= columns,
                f"line {line} has more cells than the {columns} columns of the table. A cell that "
                f"holds the separator, as a decimal comma can, needs quotes. {LAYOUT}",
            )
        elif len(cells) < columns and short is None and record.filled:
            short = record
    return row_lines, width, short


def _shape(line: str, separator: str) -> tuple[bool, ...]:
    """Which cells of a line hold text, if a lone quote is taken as a slip. By this a row that two
    stray quotes enclose differs from a line of a long remark."""
    bare = QUOTED.sub(lambda cell: cell[0].replace(separator, ""), line).replace('"', "")
    cells = map(str.strip, bare.split(None if separator == " " else separator))
    return tuple(not (NUMBER_LIKE.fullmatch(cell) or cell.lower() in MISSING) for cell in cells)


def _refuse_unclear_points(text: str, lines: list[str], start: int) -> None:
    """Where semicolons separate, 1.234 is as likely to be a thousand and more."""
    if re.search(r"\d\.(\d\d?|\d{4,})(?![\d.])|(?<!\d)(0|\d{4,})\.\d", text):
        return
    for number, line in enumerate(lines[start:], start + 1):
        if found := re.search(r"(?<![^;\" -])\d+\.\d{3}(?![^;\" ])", line):
            raise InputError(
                f"line {number} has {found[0]}, whose point may mark decimals or thousands. Say "
                'which with decimal = "." or decimal = ","'
            )
