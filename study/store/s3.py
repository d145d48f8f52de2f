"""A store in S3, which has neither a rename nor a lock.

Any process may stall between testing that it may write, and writing. So it writes a temporary
object, then tests, and then has the server copy that object to its key. Whoever ends its right to
write also deletes the temporary objects, and so either the test or the copy fails.
"""

import random
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

from ..errors import DamagedStoreError, InputError, StoreError, require
from .s3_client import Client, Settings, side_by_side
from .storage import PARTIAL, Changes, Item, Storage, Value

RENEWAL_SECONDS, EXPIRY_SECONDS = 1.0, 6.0
SETTLING_SECONDS = 1.0  # for a copy that the server had begun when its source was deleted
MOST_TRIES = 5
FREE = b"free"


class NotHeldError(StoreError):
    """A write of metadata was stopped, for want of the lease."""


@dataclass
class Lease:
    """An object that its holder keeps changing. Whoever sees it stand still may take it, so no two
    clocks are ever compared."""

    client: Client
    key: str
    expiry: float  # how long others must wait, if it is ours
    token: bytes = field(default_factory=lambda: uuid.uuid4().hex.encode())
    taken: bool = False

    @property
    def drafts(self) -> str:
        """The prefix of its holder's temporary objects."""
        return f"{self.key}{PARTIAL}"

    def take(self) -> bool:
        """False if another had it and has let go, since the work may then be done."""
        seen, since = None, time.monotonic()
        while True:
            text, version = self.client.get(self.key)
            if text and text.startswith(self.token):
                self.taken = True
                return True
            held = re.fullmatch(rb"[0-9a-f]{32} ([\d.]+) \w+", text or b"")
            if seen and not held:
                return False
            if version != seen:
                seen, since = version, time.monotonic()
            if not held or time.monotonic() - since > float(held[1]):
                self._write(self.token, version)
            else:
                time.sleep(random.uniform(0.1, 0.5) * RENEWAL_SECONDS)

    def check(self) -> str | None:
        """Its version, if it is ours."""
        text, version = self.client.get(self.key) if self.taken else (None, None)
        if not (text and text.startswith(self.token)):
            raise NotHeldError(
                f"s3://{self.client.bucket}/{self.key}: this process stalled, and another has "
                "taken the lock. Run the same command again"
            )
        return version

    @contextmanager
    def kept(self) -> Iterator[None]:
        done = threading.Event()

        def renew() -> None:
            while not done.wait(RENEWAL_SECONDS):
                with suppress(StoreError):  # the next write finds out
                    self._write(self.token, self.check())

        (renewing := threading.Thread(target=renew, daemon=True)).start()
        try:
            _clear(self.client, self.drafts, self.check)
            yield
        finally:
            done.set()
            renewing.join(EXPIRY_SECONDS)
            with suppress(StoreError):  # then it expires
                self._write(FREE, self.check())

    def _write(self, holder: bytes, version: str | None) -> None:
        """Never the same bytes twice, since a version is a hash of them."""
        text = b"%s %.1f %s" % (holder, self.expiry, uuid.uuid4().hex.encode())
        self.client.swap(self.key, text, version)


# That under which the running code writes.
_lease: ContextVar[Lease | None] = ContextVar("lease", default=None)


@dataclass(frozen=True)
class Bucket(Storage):
    """The keys below `root` in a bucket."""

    client: Client
    root: str

    @classmethod
    def at(cls, address: str) -> Self:
        """From what follows s3:// in a URL."""
        bucket, _, root = address.rstrip("/").partition("/")
        require(
            re.fullmatch(r"[\w.-]+", bucket, re.ASCII) and not {"", ".", ".."} & {*root.split("/")},
            "write a store in S3 as s3://BUCKET/NAME.zarr, with any folders before NAME. Keys and "
            "the server's address go in the AWS_ variables",
        )
        return cls(Client(bucket), root)

    def get(self, key: str) -> bytes | None:
        return self.client.get(self._full(key))[0]

    def put(self, key: str, data: bytes) -> None:
        if lease := _lease.get():
            self._publish({key: data}, lambda: True, lambda _: lease.drafts)
        else:
            self.client.put(self._full(key), data)

    def put_if(self, changes: Changes, condition: Callable[[], bool]) -> bool:
        return self._publish(changes, condition, lambda key: key.rpartition("/")[0])

    def _publish(
        self, changes: Changes, condition: Callable[[], bool], drafts_of: Callable[[str], str]
    ) -> bool:
        if (lease := _lease.get()) and not lease.taken:
            lease.check()  # which raises
        files = {self._full(key): data for key, data in changes.items() if data is not None}
        stale = [self._full(key) for key, data in changes.items() if data is None]
        for _ in range(MOST_TRIES):
            drafts = {key: f"{drafts_of(key)}/.{uuid.uuid4().hex}{PARTIAL}" for key in files}
            for key, data in files.items():
                self.client.put(drafts[key], data)
            _check_lease()
            allowed = condition()
            done = allowed and all(self.client.copy(drafts[key], key) for key in files)
            self.client.delete([*drafts.values(), *stale * done])
            if done or not allowed:
                return done
        raise StoreError(f"{self.locate()}: the server cannot copy what was just written to it")

    def list(self, prefix: str) -> Iterator[str]:
        keys, prefixes = self.client.level(self._full(prefix))
        names = (key.rpartition("/")[2] for key in (*keys, *prefixes))
        return (name for name in names if not name.endswith(PARTIAL))

    def delete(self, key: str) -> None:
        _clear(self.client, self._full(key), _check_lease)
        self.client.delete([self._full(key)])

    def move(self, key: str, to: Self) -> None:
        def carry(full: str) -> None:
            if not full.endswith(PARTIAL) and (data := self.client.get(full)[0]) is not None:
                to.put(full.removeprefix(f"{self.root}/"), data)

        for prefix in [*self.client.level(self._full(key))[1], self._full(key)]:
            _clear(self.client, prefix, _check_lease, lambda keys: [*self.map(carry, keys)])

    def beside(self, suffix: str) -> Self:
        return replace(self, root=f"{self.root}{suffix}")

    @contextmanager
    def lock(self) -> Iterator[None]:
        lease = self._new_lease(EXPIRY_SECONDS)
        while not lease.take():
            pass
        with _writing_under(lease), lease.kept():
            yield

    def exclusively(self, work: Callable[[], Value]) -> Value:
        """First without the lease, so that shards with nothing to change do not queue for it. What
        looks wrong then may be another's change in hand, and is judged again under the lease."""
        expiry = EXPIRY_SECONDS
        while True:
            lease = self._new_lease(expiry)
            with _writing_under(lease):
                with suppress(NotHeldError, DamagedStoreError, InputError):
                    return work()
                if lease.take():
                    with suppress(NotHeldError), lease.kept():
                        try:
                            return work()
                        except (DamagedStoreError, InputError):
                            lease.check()
                            raise
                    # Native code may keep the renewing thread from running, and do so every time.
                    expiry *= 2

    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        return side_by_side(function, items)

    def locate(self, key: str = "") -> str:
        return f"s3://{self.client.bucket}/{self._full(key)}"

    def _full(self, key: str) -> str:
        return "/".join(filter(None, (self.root, key)))

    def _new_lease(self, expiry: float) -> Lease:
        """Beside the store, as a folder's lock is."""
        folder, slash, name = self.root.rpartition("/")
        key = f"{folder}{slash}.{name}.lock"
        _require_conditional_writes(self, key, self.client.settings)
        return Lease(self.client, key, expiry)


@contextmanager
def _writing_under(lease: Lease) -> Iterator[None]:
    before = _lease.set(lease)
    try:
        yield
    finally:
        _lease.reset(before)


def _check_lease() -> None:
    if lease := _lease.get():
        lease.check()


def _clear(
    client: Client,
    prefix: str,
    check: Callable[[], object],
    first: Callable[[Sequence[str]], object] = lambda _: None,
) -> None:
    """Until a listing is empty, since temporary objects may become others meanwhile."""
    while keys := client.below(prefix):
        first(keys)
        check()
        client.delete(keys)
        if any(key.endswith(PARTIAL) for key in keys):
            time.sleep(SETTLING_SECONDS)
    check()


@lru_cache
def _require_conditional_writes(storage: Bucket, beside: str, _: Settings) -> None:
    """Some servers take a condition and ignore it."""
    client, key = storage.client, f"{beside}.{uuid.uuid4().hex}{PARTIAL}"
    version = client.put(key, b"")
    conditions = [None, f'"{uuid.uuid4().hex}"', version]
    answers = [client.swap(key, b"", condition) for condition in conditions]
    client.delete([key])
    if answers != [False, False, True]:
        raise StoreError(
            f"{storage.locate()}: the server does not honour conditional writes (If-None-Match and "
            "If-Match), so two runs could spoil a store. It can be read, but not written"
        )
