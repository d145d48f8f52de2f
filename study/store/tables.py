"""The store's copy of each table of data, from which shards, replays and repairs read it."""

import io
import json
import re
import zipfile
from collections.abc import Iterable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from scipy.sparse import csr_array

from ..distributions.rows import Rows
from ..errors import DamagedStoreError
from .group import StoredGroup
from .storage import Storage

FOLDER = ".tables"  # no label starts with a dot

# All who need one table share it. Its values are their own key, so it cannot be stale.
_in_use: WeakValueDictionary[tuple[Storage, str], Rows] = WeakValueDictionary()


def table_key(storage: Storage, digest: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise DamagedStoreError(f"{storage.locate()}: the spec of a table is damaged")
    return f"{FOLDER}/{digest}.npz"


def digests_in(groups: Iterable[StoredGroup]) -> set[str]:
    parts: list[dict[str, Any]] = [group.spec["distribution"] for group in groups]
    for part in parts:  # which grows
        parts += [part[key] for key in ("design", "test") if isinstance(part.get(key), dict)]
    tables = (part["data"] for part in parts if part.get("name") == "table")
    return {table["sha256"] for table in tables}


def read_if_sound(storage: Storage, digest: str) -> Rows | None:
    key = table_key(storage, digest)
    try:
        with np.load(io.BytesIO(storage.get(key) or b""), allow_pickle=False) as arrays:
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


def read_table(storage: Storage, digest: str) -> Rows:
    if (rows := _in_use.get((storage, digest)) or read_if_sound(storage, digest)) is None:
        raise DamagedStoreError(
            f"{storage.locate(table_key(storage, digest))}, the store's copy of a table, is lost, "
            "damaged or out of this machine's sight. `svmstudy run` writes it again, as does "
            "`svmstudy verify --repair --scenario`"
        )
    _in_use[storage, digest] = rows
    return rows


def keep_table(storage: Storage, rows: Rows) -> None:
    if read_if_sound(storage, rows.digest) is None:
        packed = io.BytesIO()
        names = json.dumps([rows.feature_names, rows.class_names])
        arrays: dict[str, Any] = {**rows.arrays, "labels": rows.labels, "names": names}
        np.savez(packed, **arrays)
        storage.put(table_key(storage, rows.digest), packed.getvalue())
