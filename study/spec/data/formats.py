"""Reads what `data` names: a file, a frame, or a data set that scikit-learn installs."""

import bz2
import csv
import glob
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from ...distributions.base import MOST_DIMENSIONS
from ...errors import InputError, require, unknown
from ...paths import user_path
from .. import limits
from .cells import NUMBER, Marks, Sheet, require_size
from .delimited import read_delimited
from .matrices import Matrix
from .reading import Reading, Warn, plain_name

INSTALLED = ("breast_cancer", "digits", "iris", "wine")
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
FORMATS = {".arff": "arff", ".svm": "svmlight", ".svmlight": "svmlight", ".libsvm": "svmlight"}
FIRST_INDEX = re.compile(rf"(?:#.*\n|(?:{NUMBER})?\s)*+(?:\d+|qid):", re.I)
NOT_TEXT = (".xlsx", ".xls", ".ods", ".zip", ".parquet", ".rds", ".rdata", ".rda", ".mat", ".npy")
# The response of the formats that have no choice of it.
LABEL = "label"


def read_sheet(
    data: Any, reading: Reading, folder: Path | None, warn: Warn
) -> tuple[Sheet | Matrix, str | None]:
    """With the name of the response, if the format fixes it."""
    if issparse(data):
        return _from_scipy(data, None), None
    if isinstance(data, tuple | list) and len(data) == 2 and issparse(data[0]):
        return _from_scipy(*data), LABEL
    if isinstance(data, np.ndarray) and data.ndim in (1, 2):
        return _from_frame(_numbered(data)), None
    if isinstance(data, pd.DataFrame):
        return _from_frame(data), None
    wanted = f"expected the path of a file, or a DataFrame, got {data!r:.80}"
    require(isinstance(data, str | os.PathLike), wanted)
    if isinstance(data, str) and data.startswith("sklearn:"):
        return _installed(data.removeprefix("sklearn:").strip()), LABEL
    require("://" not in str(data), "nothing is downloaded. Save the file beside the scenario")
    if folder is None:
        raise InputError("a file is only read for a scenario that you give")
    path = folder / user_path(data)
    text = _read_text(path, reading.encoding)
    match _format_of(path, text, reading):
        case "svmlight":
            return _from_svmlight(text, reading), LABEL
        case "arff":
            return _from_arff(text), None
    return read_delimited(text, reading, warn), None


def _format_of(path: Path, text: str, reading: Reading) -> str:
    if reading.format or reading.separator:
        return reading.format or "csv"
    suffix = (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()
    if suffix in FORMATS and not reading.skip_lines:
        return FORMATS[suffix]
    # svmlight has no suffix of its own, but it is the one format that takes no "response".
    indexed = not reading.response and FIRST_INDEX.match(text, 0, 2**20)
    return "svmlight" if indexed else "csv"


def _numbered(values: Any) -> pd.DataFrame:
    frame = pd.DataFrame(values)
    return frame.set_axis(range(1, frame.shape[1] + 1), axis="columns")


def _from_frame(frame: pd.DataFrame) -> Sheet:
    require_size(*frame.shape)
    by_position = frame.reset_index(drop=True).set_axis(range(frame.shape[1]), axis="columns")
    names = [*map(plain_name, frame.columns)]
    return Sheet(
        by_position, names, lambda row: f"the row with the index {frame.index[row]}", Marks()
    )


def _installed(name: str) -> Sheet:
    from sklearn import datasets

    require(name in INSTALLED, unknown("data set of scikit-learn", name, INSTALLED))
    found = getattr(datasets, f"load_{name}")(as_frame=True)
    return _from_frame(found.data.assign(**{LABEL: found.target_names[found.target]}))


def _read_text(path: Path, encoding: str) -> str:
    if not os.path.isfile(path):
        nearby = glob.glob("*", root_dir=path.parent)
        hint = "".join(f' Did you mean "{n}"?' for n in get_close_matches(path.name, nearby, 1))
        raise InputError(f"there is no such file in {path.parent}.{hint}")
    require(
        path.suffix.lower() not in NOT_TEXT,
        "this is not a text file. Save it as CSV, or give a DataFrame from Python",
    )
    too_large = f"the file may have {limits.TABLE_BYTES:,} bytes"
    require(path.stat().st_size <= limits.TABLE_BYTES, too_large)
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding) as file:
            text: str = file.read(limits.TABLE_BYTES + 1)
    except UnicodeError:
        text = "\0"
    except LookupError:
        raise InputError(f'unknown encoding "{encoding}"') from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"cannot read it: {getattr(error, 'strerror', None) or error}") from None
    require(
        "\0" not in text,
        f"this is not {encoding.removesuffix('-sig').upper()} text. Save it as UTF-8, or give its "
        '"encoding": Excel writes "cp1252" as CSV, and "utf-16" as Unicode text',
    )
    require(len(text) <= limits.TABLE_BYTES, too_large)
    return text.lstrip("\ufeff")


def _last_line_read(file: io.BytesIO | io.StringIO, text: str) -> tuple[int, str]:
    """Its number and text. These readers stop at the line that they refuse."""
    read = file.getvalue()[: max(file.tell() - 1, 0)]
    index = read.count(b"\n") if isinstance(read, bytes) else read.count("\n")
    return index + 1, text.split("\n")[index][:60]


def _from_svmlight(text: str, reading: Reading) -> Sheet | Matrix:
    """A feature's name is its index in the file, whether those start at 0 or at 1. A file that
    fits in a dense table becomes one, since every method can take that."""
    from sklearn.datasets import load_svmlight_file

    file = io.BytesIO(text.encode())
    try:
        x, y = load_svmlight_file(file, zero_based=True)
    except (ValueError, OverflowError):
        number, line = _last_line_read(file, text)
        raise InputError(
            f"line {number} is not in the svmlight format, which has one numeric label and then "
            f'INDEX:VALUE with rising indices: {line!r}. For a table of cells, say format = "csv"'
        ) from None
    first = 0 if (x.indices == 0).any() else 1
    numbers = [i for i, line in enumerate(text.split("\n"), 1) if line.partition("#")[0].strip()]
    labels, columns = pd.Series(y, name=LABEL), x.shape[1] - first
    used = len(reading.features) if reading.features not in ((), ("all",)) else columns
    fits = len(y) * (columns + 1) <= limits.TABLE_VALUES
    if reading.sparse or not fits or used - len(reading.ignore) > MOST_DIMENSIONS:
        return Matrix(csr_array(x)[:, first:], first, labels, lambda row: f"line {numbers[row]}")
    features = pd.DataFrame(x[:, first:].toarray(), columns=range(first, x.shape[1]))
    frame = pd.concat([features, labels], axis="columns")
    return replace(_from_frame(frame), locate=lambda row: f"line {numbers[row]}", is_sparse=True)


def _from_scipy(x: Any, y: Any) -> Matrix:
    require(x.ndim == 2 and x.dtype.kind in "biuf", "a sparse matrix needs rows of real numbers")
    if y is not None:
        require(
            np.shape(y) == x.shape[:1],
            f"x has {x.shape[0]:,} rows, and y must have one class for each. It has the shape "
            f"{np.shape(y)}",
        )
        y = pd.Series(np.asarray(y), name=LABEL)
    rows = csr_array(x, dtype=float, copy=True)
    rows.sum_duplicates()
    return Matrix(rows, 1, y, lambda row: f"the row with the index {row}")


def _from_arff(text: str) -> Sheet:
    """Nominal attributes are categorical, and in them only ? is missing."""
    from scipy.io import arff

    lines = [*map(_arff_line, text.split("\n"))]
    start = next((i for i, line in enumerate(lines, 1) if line.lower().startswith("@data")), 0)
    require(start, 'it has no line "@data", as ARFF has. For a table of cells, say format = "csv"')
    numbers = [i for i, line in enumerate(lines[start:], start + 1) if line]
    file = io.StringIO("\n".join(lines))
    try:
        records, meta = arff.loadarff(file)
    except NotImplementedError:
        raise InputError("SciPy reads no string attribute. Save the table as CSV") from None
    except (arff.ArffError, StopIteration) as error:
        raise InputError(f"SciPy cannot read its attributes: {str(error)[:200]}") from None
    except (ValueError, IndexError, csv.Error) as error:
        number, line = _last_line_read(file, text)
        cause = "it has too few values" if isinstance(error, IndexError) else str(error)[:200]
        cause = "sparse rows are not read" if line.lstrip().startswith("{") else cause
        raise InputError(
            f"line {number} is not ARFF that SciPy reads ({cause}): {line!r}"
        ) from None
    # SciPy drops the values of a row beyond its attributes.
    for number in numbers:
        values = re.split("[,\t]", re.sub('"[^"]*"', "", lines[number - 1]).rstrip(","))
        require(len(values) <= len(meta.names()), f"line {number} has more values than attributes")
    frame = pd.DataFrame({name: records[name].tolist() for name in meta})
    nominal = [column for column, kind in enumerate(meta.types()) if kind == "nominal"]
    for name in frame.columns[nominal]:
        texts = {each: _unescaped(each.decode()) for each in frame[name].unique() if each != b"?"}
        frame[name] = frame[name].map(texts)
    return replace(
        _from_frame(frame.rename(columns=lambda name: _unescaped(name).strip("'\""))),
        locate=lambda row: f"line {numbers[row]}",
        categorical=frozenset(nominal),
        literal=frozenset(nominal),
    )


def _arff_line(line: str) -> str:
    """SciPy holds values as ASCII, and expects the quotes and spacing of the first row in all."""
    line = re.sub(r" *, *", ",", line.strip()).encode("ascii", "xmlcharrefreplace").decode()
    if line.startswith("%"):
        return ""
    return re.sub(r"(?<![^,{\t])'([^'\"]*)'(?![^,}\t])", r'"\1"', line)


def _unescaped(text: str) -> str:
    return re.sub(r"&#(\d{3,6});", lambda found: chr(int(found[1])), text)
