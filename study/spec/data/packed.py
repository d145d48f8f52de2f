"""A table as a store keeps it: one .npz file that is named by its hash."""

import io
import json
import os
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ...distributions.rows import Rows
from ...errors import InputError, require
from ...paths import user_path

LEFT_OUT = b"This table was left out of the archive.\n"  # stands in the place of the file


def packed(rows: Rows) -> bytes:
    names = json.dumps([rows.feature_names, rows.class_names])
    arrays: dict[str, Any] = {**rows.arrays, "labels": rows.labels, "names": names}
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def unpacked(data: bytes | None, digest: str) -> Rows | None:
    """None unless it is sound."""
    try:
        with np.load(io.BytesIO(data or b""), allow_pickle=False) as arrays:
            features, classes = json.loads(arrays["names"].item())
            labels = arrays["labels"]
            if "values" in arrays:
                parts = arrays["values"], arrays["indices"], arrays["indptr"]
                x = csr_array(parts, shape=(len(labels), len(features)))
            else:
                x = arrays["x"]
            rows = Rows(x, labels, tuple(features), tuple(classes))
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        return None
    return rows if rows.digest == digest else None


def is_copy(data: Any) -> bool:
    """Whether the key `data` names such a file, as an archive's scenario does."""
    is_path = isinstance(data, str | os.PathLike)
    return is_path and bool(re.fullmatch(r"[0-9a-f]{64}\.npz", Path(data).name))


def read_copy(data: str, folder: Path | None) -> Rows:
    if folder is None:
        raise InputError("a file is only read for a scenario that you give")
    path = folder / user_path(data)
    text = path.read_bytes() if path.is_file() else None
    require(
        text != LEFT_OUT,
        'this table was left out of the archive. Give "data" your own copy, with "response" and '
        "any other keys that it needs",
    )
    if (rows := unpacked(text, path.stem)) is None:
        raise InputError(f"{path}, a store's copy of a table, is lost or damaged")
    return rows
