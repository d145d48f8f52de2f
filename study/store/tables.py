"""The store's copy of each table of data, from which workers, replays and repairs read it."""

import io
import json
import re
import shutil
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ..distributions.rows import Rows
from ..errors import DamagedStoreError
from .catalogue import Catalogue
from .files import write_whole

FOLDER = ".tables"  # no label starts with a dot

# All who need one table share it. Its values are their own key, so it cannot be stale.
_in_use: WeakValueDictionary[Path, Rows] = WeakValueDictionary()


def table_file(root: Path, digest: str) -> Path:
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise DamagedStoreError(f"{root}: the spec of a table is damaged")
    return root / FOLDER / f"{digest}.npz"


def digests_in(catalogue: Catalogue, groups: Iterable[str]) -> set[str]:
    distributions = [catalogue.spec(group)["distribution"] for group in groups]
    parts: list[dict[str, Any]] = [*distributions, *(d.get("design", {}) for d in distributions)]
    return {part["data"]["sha256"] for part in parts if part.get("name") == "table"}


def read_if_sound(file: Path) -> Rows | None:
    try:
        with np.load(file, allow_pickle=False) as arrays:
            features, classes = json.loads(arrays["names"].item())
            rows = Rows(arrays["x"], arrays["labels"], tuple(features), tuple(classes))
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        return None
    return rows if rows.digest == file.stem else None


def read_table(file: Path) -> Rows:
    if (rows := _in_use.get(file) or read_if_sound(file)) is None:
        raise DamagedStoreError(
            f"{file}, the store's copy of a table, is lost, damaged or out of this machine's "
            "sight. `svmstudy run` writes it again, as does `svmstudy verify --repair --scenario`"
        )
    _in_use[file] = rows
    return rows


def keep_table(root: Path, rows: Rows) -> None:
    file = table_file(root, rows.digest)
    if read_if_sound(file) is None:
        packed = io.BytesIO()
        names = json.dumps([rows.feature_names, rows.class_names])
        np.savez(packed, x=rows.x, labels=rows.labels, names=names)
        file.parent.mkdir(exist_ok=True)
        write_whole(file, packed.getvalue())


def hand_over(source: Catalogue, aside: Catalogue) -> None:
    """A group that is set aside takes its table along, unless others still need it too."""
    still_needed = digests_in(source, source.groups)
    for digest in digests_in(aside, aside.groups):
        if (file := table_file(source.root, digest)).is_file():
            (aside.root / FOLDER).mkdir(exist_ok=True)
            (shutil.copy if digest in still_needed else shutil.move)(file, aside.root / FOLDER)
