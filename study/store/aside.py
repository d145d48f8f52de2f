"""Sets groups aside, and clears away what a crash left of one."""

import json
import re
import shutil
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError, StoreError
from .catalogue import Catalogue, group_document, nodes_on_disk
from .files import write_whole
from .tables import hand_over


def _shelf(root: Path) -> Path:
    return root.with_name(f"{root.name}.replaced")


def move_aside(catalogue: Catalogue, group: str, entries: dict[str, Any]) -> None:
    """To a store of its own in STORE.replaced, which opens like any other."""
    aside = _shelf(catalogue.root) / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}.zarr"
    (aside / group).parent.mkdir(parents=True)
    write_whole((aside / group).parent / "zarr.json", json.dumps(group_document({})).encode())
    moved = Catalogue(aside, catalogue.attributes | {"groups": json.dumps([group])}, entries)
    moved.commit()
    _move(catalogue, moved, moved.pieces(group))


def _move(catalogue: Catalogue, aside: Catalogue, pieces: Sequence[str]) -> None:
    for piece in pieces:
        (catalogue.root / piece).rename(aside.root / piece)
    hand_over(catalogue, aside)


def clear_leftovers(catalogue: Catalogue, group: str, labels: Sequence[str]) -> None:
    """Folders of the group that the root does not list. With results they are from a replacement
    that crashed, and without from an extension that did. `labels` are groups about to be made."""
    root, (home, _) = catalogue.root, group.split("/")
    found = (f"{home}/{folder.name}" for folder in (root / home).glob("*/"))
    left = [
        path
        for path in found
        if path not in catalogue.entries
        and (
            path == group
            or (re.fullmatch(rf"{re.escape(group)}\+\d+", path) and path not in labels)
        )
    ]
    if not any(any((root / path / "result").glob("c.*")) for path in left):
        for path in left:
            shutil.rmtree(root / path)
    elif aside := _waiting_for(root, left):
        _move(catalogue, aside, left)
    else:
        entries = {
            node: entry for path in left for node, entry in nodes_on_disk(root, path).items()
        }
        move_aside(catalogue, group if group in left else min(left), entries)
        clear_leftovers(catalogue, group, labels)


def _waiting_for(root: Path, pieces: Sequence[str]) -> Catalogue | None:
    """The store that these were on their way to."""
    for folder in sorted(_shelf(root).glob("*.zarr"), reverse=True):
        with suppress(InputError, StoreError):
            aside = Catalogue.read(folder)
            if all(piece in aside.entries and not (folder / piece).exists() for piece in pieces):
                return aside
    return None
