"""`svmstudy.status`: how far a study has come, and what has failed."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from typing import Any, NamedTuple, cast

import pandas as pd

from ..store.catalogue import Catalogue, Ending
from ..store.chunks import FAILURE
from ..store.damage import require_sound
from ..store.group import StoredGroup
from ..store.storage import Storage

MOST_FAILURES_OF_A_GROUP = 10
COLUMNS = ["distribution", "method", "n", "fits", "done", "failed"]


class Failure(NamedTuple):
    """`command` fits the sample again, and shows the traceback."""

    group: str
    message: str
    command: str

    def __str__(self) -> str:
        return f"{self.group} failed: {self.message}\n  {self.command}"


@dataclass(frozen=True, repr=False, eq=False)
class StoreStatus:
    """What `svmstudy.status` returns."""

    frame: pd.DataFrame
    failures: list[Failure]
    ending: Ending | None  # None while `until` or `widen` may still add a round

    @property
    def fits(self) -> int:
        return int(self.frame["fits"].sum())

    @property
    def done(self) -> int:
        return int(self.frame["done"].sum())

    @property
    def failed(self) -> int:
        return int(self.frame["failed"].sum())

    @property
    def ok(self) -> bool:
        return self.done == self.fits and not self.failed and self.ending is not None

    @property
    def summary(self) -> str:
        failed = f", of which {self.failed:,} failed" if self.failed else ""
        more = "" if self.ending is not None else " Further rounds may follow."
        return f"{self.done:,} of {self.fits:,} fits done{failed}.{more}"

    def __repr__(self) -> str:
        rows = [self.frame.to_string(index=False), ""] if len(self.frame) else []
        ending = chain(*self.ending or ())
        return "\n".join([*rows, self.summary, *ending, *map(str, self.failures)])


class _OneLook:
    """A storage that is asked once for each listing and each file of failures, though both the
    counts and the messages need them."""

    def __init__(self, storage: Storage) -> None:
        messages = cache(storage.get)
        self.get = lambda key: messages(key) if key.endswith(FAILURE) else storage.get(key)
        self.list = cache(lambda prefix: [*storage.list(prefix)])
        self.map, self.locate = storage.map, storage.locate


def status(path: str | os.PathLike[str]) -> StoreStatus:
    """Count the fits of a store that are done and that failed. It is safe while jobs run.

    Parameters
    ----------
    path : str or path
        The store.

    Returns
    -------
    StoreStatus
        `frame` has the columns `fits`, `done` and `failed` for each group and n, and the
        attributes of those names are their totals. `failures` has up to ten different ones of
        each group, with their `group`, `message` and the `command` that replays them. `ok` is
        true if every fit is done, none failed and no round may follow. With `until` or `widen`,
        `ending` has the sentences `achieved` and `shortfalls`, and is None until the study ends.

    Examples
    --------
    >>> found = svmstudy.status("results/lin2002.zarr")
    >>> found.done / found.fits
    1.0
    """
    catalogue = Catalogue.at(path)
    require_sound(catalogue)
    storage = catalogue.storage
    groups = [*replace(catalogue, storage=cast(Storage, _OneLook(storage)))]
    failures = [*chain(*storage.map(lambda group: [*_failures(group, path)], groups))]
    rows = [
        [*group.path.split("/"), n, *counts.tolist()]
        for group, census in zip(groups, storage.map(StoredGroup.census, groups), strict=True)
        for n, counts in census.items()
    ]
    return StoreStatus(
        pd.DataFrame(rows, columns=COLUMNS), failures, Ending.of(catalogue.attributes)
    )


def _failures(group: StoredGroup, path: str | os.PathLike[str]) -> Iterator[Failure]:
    by_message: dict[str, dict[str, Any]] = {}
    for failure in group.failures():
        if len(by_message) < MOST_FAILURES_OF_A_GROUP:
            by_message.setdefault(failure["message"], failure)
    for message, failure in by_message.items():
        words = ["svmstudy", "replay", os.fspath(path), group.path]
        words += ["--n", str(failure["n"]), "--replicate", str(failure["replicate"])]
        for name, value in failure["cell"].items():
            words += ["--at", f"{name}={value}"]
        if group.names_code:
            words += ["--scenario", "SCENARIO"]
        yield Failure(group.path, message, shlex.join(words))
