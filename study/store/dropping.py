"""`svmstudy.drop`: sets groups aside, as `--replace` does."""

import json
import re
from dataclasses import replace

from ..errors import require, unknown
from ..paths import Location
from ..spec.places import normal_label
from .catalogue import ENDING_KEY, Catalogue, found_pieces
from .prepare import clear_leftovers, set_aside
from .storage import StoreLike, storage_at


def drop(store: StoreLike, label: str) -> Location:
    """Move groups out of a store, and into one of their own. Nothing is deleted.

    Parameters
    ----------
    store : str or path
    label : str
        A method, a distribution or "DISTRIBUTION/METHOD".

    Returns
    -------
    Path or str
        The store that now holds them, or its URL. `merge` joins the two again.

    Examples
    --------
    >>> _ = svmstudy.merge(["other.zarr"], out="copy.zarr")
    >>> aside = svmstudy.drop("copy.zarr", "decaying")
    >>> list(svmstudy.open_results(aside)["tent"])
    ['decaying']
    """
    require(isinstance(label, str), f"expected one label, got {label!r:.80}")
    storage, wanted = storage_at(store), normal_label(label).strip("/")
    Catalogue.at(storage)  # a stranger's folder is refused before a lock is left beside it
    with storage.lock():
        catalogue = Catalogue.at(storage)
        paths = [path for path in catalogue.groups if wanted in _labels(path)]
        if not paths:  # perhaps a drop was killed
            left = {re.sub(r"\+\d+$", "", path) for path in found_pieces(storage)}
            unlisted = [path for path in left - {*catalogue.groups} if wanted in _labels(path)]
            moved = [clear_leftovers(catalogue, path, ()) for path in sorted(unlisted)]
            known = sorted({each for path in catalogue.groups for each in _labels(path)})
            require(any(moved), f"{storage.locate()}: {unknown('label', label, known)}")
            return next(aside for aside in moved if aside).locate()
        require(
            len(paths) < len(catalogue.groups),
            f'{storage.locate()} holds nothing but "{label}". Move or delete the whole store',
        )
        catalogue.reopen(ENDING_KEY in catalogue.attributes, changed=True)
        before = dict(catalogue.attributes)
        entries = {node: entry for path in paths for node, entry in catalogue.remove(path).items()}
        _forget(catalogue, paths)
        catalogue.commit()
        return set_aside(replace(catalogue, attributes=before), paths, entries).locate()


def _labels(path: str) -> set[str]:
    return {path, *path.split("/")}


def _forget(catalogue: Catalogue, paths: list[str]) -> None:
    """The root must not speak of what it no longer holds."""
    catalogue.attributes["groups"] = json.dumps(catalogue.groups, ensure_ascii=False)
    figures = json.loads(catalogue.attributes.pop("published", "[]"))
    if kept := [each for each in figures if "/".join(each["path"].split("/")[:2]) not in paths]:
        catalogue.attributes["published"] = json.dumps(kept)
