"""Writes a new store all at once, so that a kill leaves nothing that passes for one."""

import json
from collections.abc import Iterable

from ..errors import require
from .catalogue import FORMAT, FORMAT_KEY, ROOT, UNFINISHED_KEY, parse_node
from .nodes import group_document
from .storage import PARTIAL, Folder, Storage

MARK = json.dumps(group_document({FORMAT_KEY: FORMAT, UNFINISHED_KEY: True})).encode()


def write_whole(target: Storage, files: Iterable[tuple[str, bytes]]) -> None:
    """Until the last write the root is a mark, which readers refuse and the next attempt clears.
    A folder is also filled under another name, which S3 has no way to change."""
    _require_free(target)
    draft = target.beside(PARTIAL) if isinstance(target, Folder) else target
    roots = []

    def put(file: tuple[str, bytes]) -> None:
        return roots.append(file[1]) if file[0] == ROOT else draft.put(*file)

    with target.lock():
        for storage in {target, draft}:
            _require_free(storage)
            _clear(storage)
        draft.put(ROOT, MARK)
        try:
            for _ in draft.map(put, files):
                pass
        except Exception:
            _clear(draft)
            raise
        if draft is not target:
            draft.move("", target)
        target.put(ROOT, *roots)


def _require_free(storage: Storage) -> None:
    is_marked = UNFINISHED_KEY in parse_node(storage.get(ROOT)).get("attributes", ())
    require(
        is_marked or not any(storage.list("")),
        f"{storage.locate()} exists, and is never overwritten. Give another --out",
    )


def _clear(storage: Storage) -> None:
    """The mark goes last."""
    if names := {*storage.list("")}:
        for name in (*names - {ROOT}, ROOT, ""):
            storage.delete(name)
