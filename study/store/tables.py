"""The store's copy of each table of data, from which shards, replays and repairs read it."""

import re
from collections.abc import Iterable, Sequence
from typing import Any
from weakref import WeakValueDictionary

from ..distributions.rows import Rows
from ..errors import DamagedStoreError, require
from ..spec.data.packed import LEFT_OUT, packed, unpacked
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
    return unpacked(storage.get(table_key(storage, digest)), digest)


def is_left_out(storage: Storage, digest: str) -> bool:
    return storage.get(table_key(storage, digest)) == LEFT_OUT


def read_table(storage: Storage, digest: str) -> Rows:
    if (rows := _in_use.get((storage, digest)) or read_if_sound(storage, digest)) is None:
        require(
            not is_left_out(storage, digest),
            f"{storage.locate()} was archived without its data. Once the unpacked scenario has "
            "your copy of the table, `svmstudy run` puts it back",
        )
        raise DamagedStoreError(
            f"{storage.locate(table_key(storage, digest))}, the store's copy of a table, is lost "
            "or damaged. `svmstudy run` writes it again, as does "
            "`svmstudy verify --repair --scenario`"
        )
    _in_use[storage, digest] = rows
    return rows


def keep_table(storage: Storage, rows: Rows) -> None:
    if read_if_sound(storage, rows.digest) is None:
        storage.put(table_key(storage, rows.digest), packed(rows))


def table_file(holders: Sequence[Storage], digest: str) -> bytes:
    """The first sound copy."""
    for storage in holders:
        if (data := storage.get(table_key(storage, digest))) and unpacked(data, digest) is not None:
            return data
    if any(is_left_out(storage, digest) for storage in holders):
        return LEFT_OUT
    return packed(read_table(holders[0], digest))  # which says what is wrong
