"""An array of results, chunk by chunk. Those who compute need nothing else of the store."""

import json
import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numcodecs import Zstd
from numcodecs.checksum32 import CRC32C

from ..errors import DamagedStoreError, StoreError
from ..fit_status import Status
from ..numerics import BoolArray, FloatArray, IntArray
from .storage import Storage

ZSTD_LEVEL = 1
FAILURE = ".failure.json"
FAILURE_KEYS = ("n", "replicate", "cell", "setting", "message")
ADVICE = "`svmstudy verify --repair` restores it"

Files = dict[str, bytes]  # by key, in the order in which they must be written


def decoded(chunk: bytes) -> bytes:
    """Empty if the chunk is damaged."""
    try:
        return bytes(Zstd().decode(CRC32C(location="end").decode(chunk)))
    except (RuntimeError, ValueError):
        return b""


def compressed(plain: Any, level: int) -> bytes:
    return bytes(CRC32C(location="end").encode(Zstd(level).encode(plain)))


def encoded(values: FloatArray) -> bytes:
    return compressed(np.ascontiguousarray(values, "<f8"), ZSTD_LEVEL)


class Address(NamedTuple):
    """A chunk: the position of its n in the store, its block, and its cell of the distribution."""

    size: int
    block: int
    cell: int


def addresses(flags: BoolArray) -> Iterator[Address]:
    return map(Address._make, np.argwhere(flags).tolist())


@dataclass(frozen=True)
class ResultArray:
    """Axes: n, replicate, the distribution's sweeps, the method's grids, field.

    It lies at `path`/result, and each of the `vectors` beside it, with that shape in place of the
    fields. An array that adds fields to another `repeats` the fits of the one at that path.
    Chunks are coded here, and not by Zarr, so that a write is synced and a bad chunk is named.
    """

    storage: Storage
    path: str
    identity: str
    sizes: tuple[int, ...]
    fields: tuple[str, ...]
    replicates: int
    block: int
    sweep_shape: tuple[int, ...]
    grid_shape: tuple[int, ...]
    vectors: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    repeats: str = ""
    wanted: Mapping[int, list[int]] = field(default_factory=dict)  # by n and cell, after rounds

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.fields, *self.vectors)

    @property
    def metadata_key(self) -> str:
        return f"{self.path}/result/zarr.json"

    @property
    def chunk_shape(self) -> tuple[int, ...]:
        return self.chunk_shape_of("result")

    def chunk_shape_of(self, name: str) -> tuple[int, ...]:
        """For "result" or a vector."""
        return (self.block, *self.grid_shape, *self.vectors.get(name, [len(self.fields)]))

    @property
    def chunk_counts(self) -> tuple[int, int, int]:
        return len(self.sizes), -(-self.replicates // self.block), math.prod(self.sweep_shape)

    def wanted_in_chunks(self, size: int) -> IntArray:
        """How many replicates are asked for in each block and cell."""
        _, blocks, cells = self.chunk_counts
        counts = np.array(self.wanted.get(self.sizes[size], [self.replicates] * cells))
        return np.asarray((counts - self.block * np.arange(blocks)[:, None]).clip(0, self.block))

    def key(self, address: Address, name: str = "result") -> str:
        cell = np.unravel_index(address.cell, self.sweep_shape)
        index = [address.size, address.block, *cell, *[0] * (len(self.chunk_shape_of(name)) - 1)]
        return f"{self.path}/{name}/c.{'.'.join(map(str, index))}"

    def _damage(self, key: str, what: str) -> str:
        return f"{self.storage.locate(key)} is {what}. {ADVICE}"

    def is_current(self, size: int) -> bool:
        """False if this path has come to hold another study, or none."""
        if (metadata := self.storage.get(self.metadata_key)) is None:
            return False
        try:
            now = json.loads(metadata)["attributes"]
            same_size = now["sizes"][size : size + 1] == [self.sizes[size]]
            return bool(now["identity"] == self.identity and same_size)
        except (KeyError, TypeError, ValueError):
            raise DamagedStoreError(self._damage(self.metadata_key, "damaged")) from None

    def require_current(self, size: int) -> None:
        if not self.is_current(size):
            raise self._replaced()

    def _replaced(self) -> StoreError:
        root = self.storage.locate()
        return StoreError(f"{root}: the group {self.path} was replaced while in use")

    def encode(
        self,
        address: Address,
        values: FloatArray,
        failures: list[dict[str, Any]],
        vectors: Mapping[str, FloatArray] = {},
    ) -> Files:
        """The chunk of `result` comes last, and stands for all the others."""
        assert values.shape == self.chunk_shape
        files = {self.key(address) + FAILURE: json.dumps(failures).encode()} if failures else {}
        files |= {self.key(address, name): encoded(vectors[name]) for name in self.vectors}
        return files | {self.key(address): encoded(values)}

    def commit(self, address: Address, files: Files) -> None:
        """Only while this array is the one at its path, which `--replace` may end at any moment."""
        stale = {} if (messages := self.key(address) + FAILURE) in files else {messages: None}
        if not self.storage.put_if({**files, **stale}, partial(self.is_current, address.size)):
            raise self._replaced()

    def read(self, address: Address, name: str = "result") -> FloatArray | None:
        """None if the chunk has not been run."""
        key = self.key(address)
        if (chunk := self.storage.get(key)) is None:
            return None
        if name in self.vectors:
            key = self.key(address, name)
            if (chunk := self.storage.get(key)) is None:
                self.require_current(address.size)
                raise DamagedStoreError(f"the chunk {self._damage(key, 'lost')}")
        try:
            return np.frombuffer(decoded(chunk), "<f8").reshape(self.chunk_shape_of(name))
        except ValueError:
            raise DamagedStoreError(f"the chunk {self._damage(key, 'damaged')}") from None

    def read_if_sound(self, address: Address, name: str = "result") -> FloatArray | None:
        try:
            return self.read(address, name)
        except DamagedStoreError:
            return None

    def present(self, suffix: str = "") -> BoolArray:
        """By Address: which chunks are done, or with FAILURE which have messages of failures."""
        found, sweeps = np.zeros(self.chunk_counts, dtype=bool), len(self.sweep_shape)
        for name in self.storage.list(f"{self.path}/result"):
            first, *index = name.removesuffix(suffix).split(".")
            whole = len(index) == 3 + sweeps + len(self.grid_shape)
            if first == "c" and whole and name.endswith(suffix) and "".join(index).isdigit():
                size, block, *rest = map(int, index)
                cell = np.ravel_multi_index(rest[:sweeps], self.sweep_shape) if sweeps else 0
                if size < found.shape[0] and block < found.shape[1]:
                    found[size, block, cell] = True
        return found

    def failed(self, chunk: FloatArray) -> BoolArray:
        """Which of a chunk's fits failed."""
        return np.asarray(chunk[..., self.fields.index("status")] == Status.FAILED)

    def with_failed_fits(self) -> BoolArray:
        """By Address. It reads the chunks, since a file of messages may be lost."""
        found = self.present(FAILURE)
        others = [*addresses(self.present() & ~found)]
        for address, chunk in zip(
            others, self.storage.map(self.read_if_sound, others), strict=True
        ):
            found[address] = chunk is not None and self.failed(chunk).any()
        return found

    def failures(self) -> Iterator[dict[str, Any]]:
        if (found := self.present(FAILURE)).any():
            for each in self.storage.map(self.failures_of, addresses(found & self.present())):
                yield from each

    def failures_of(self, address: Address) -> list[dict[str, Any]]:
        text = self.storage.get(key := self.key(address) + FAILURE)
        try:
            failures = [] if text is None else json.loads(text)
            return [{name: failure[name] for name in FAILURE_KEYS} for failure in failures]
        except (KeyError, TypeError, ValueError):
            raise DamagedStoreError(self._damage(key, "damaged")) from None

    def lacks_messages(self, address: Address, chunk: FloatArray) -> bool:
        """Whether the file of failures beside this chunk is lost or damaged."""
        try:
            return not self.failures_of(address) and bool(self.failed(chunk).any())
        except DamagedStoreError:
            return True

    def warn_of_lost_messages(self, address: Address, chunk: FloatArray) -> None:
        if self.failed(chunk).any() and self.lacks_messages(address, chunk):
            warnings.warn(
                self._damage(self.key(address) + FAILURE, "lost or damaged"), stacklevel=1
            )
