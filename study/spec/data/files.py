"""Finds what `data` names: a file, a frame, or a data set that scikit-learn installs."""

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import zlib
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError, require, unknown
from ...paths import user_path
from .. import limits
from .delimited import read_delimited
from .sheet import Marks, Reading, Sheet, plain_name, require_size

INSTALLED = ("breast_cancer", "digits", "iris", "wine")
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
NOT_TEXT = (".xlsx", ".xls", ".ods", ".zip", ".parquet", ".rds", ".rdata", ".rda", ".mat", ".npy")
SVMLIGHT_LINE = re.compile(r"^[ \t]*[-+.,\w]+([ \t]+(\d+|qid):[-+.\w]+)+[ \t]*(#.*)?$", re.M)
# The response of the formats that have no choice of it.
LABEL = "label"


def read_sheet(data: Any, reading: Reading, folder: Path | None) -> tuple[Sheet, str | None]:
    """With the name of the response, if the format fixes it."""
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
    text = _read_text(folder / user_path(data), reading.encoding)
    if reading.separator is None and SVMLIGHT_LINE.search(text, 0, 2**22):
        return _from_svmlight(text), LABEL
    return read_delimited(text, reading), None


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


def _from_svmlight(text: str) -> Sheet:
    lines = text.split("\n")
    if (found := _load_svmlight(text)) is None:
        counts = range(len(lines) + 1)
        line = bisect_left(counts, True, key=lambda k: not _load_svmlight("\n".join(lines[:k])))
        raise InputError(
            f"line {line} is not in the svmlight format, which has one numeric label and then "
            f"INDEX:VALUE with rising indices: {lines[line - 1][:60]!r}"
        )
    x, y = found
    require_size(*x.shape)
    frame = pd.concat([_numbered(x.toarray()), pd.Series(y, name=LABEL)], axis="columns")
    numbers = [i for i, line in enumerate(lines, 1) if line.partition("#")[0].strip()]
    return replace(_from_frame(frame), locate=lambda row: f"line {numbers[row]}")


def _load_svmlight(text: str) -> tuple[Any, Any] | None:
    from sklearn.datasets import load_svmlight_file

    try:
        x, y = load_svmlight_file(io.BytesIO(text.encode()))
    except (ValueError, OverflowError):
        return None
    return x, y
