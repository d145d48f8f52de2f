"""The results of one piece of a group, chunk by chunk. Workers need nothing else of the store."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numcodecs import Zstd
from numcodecs.checksum32 import CRC32C

from ..errors import DamagedStoreError, StoreError
from ..fit_status import Status
from ..numerics import BoolArray, FloatArray, IntArray
from .files import write_whole

ZSTD_LEVEL = 1
FAILURE = ".failure.json"
FAILURE_KEYS = ("n", "replicate", "cell", "setting", "message")
ADVICE = "`svmstudy verify --repair` restores it"


def decoded(chunk: bytes) -> bytes:
    """Empty if the chunk is damaged."""
    try:
        return bytes(Zstd().decode(CRC32C(location="end").decode(chunk)))
    except (RuntimeError, ValueError):
        return b""


def encoded(values: FloatArray) -> bytes:
    compressed = Zstd(ZSTD_LEVEL).encode(np.ascontiguousarray(values, "<f8"))
    return bytes(CRC32C(location="end").encode(compressed))


class Address(NamedTuple):
    """A chunk: the position of its n in the store, its block, and its cell of the distribution."""

    size: int
    block: int
    cell: int


@dataclass(frozen=True)
class ResultArray:
    """Axes: n, replicate, the distribution's sweeps, the method's grids, field.

    `group` is the piece's path. Each of the `vectors` is an array beside `result`, with that shape
    in place of the fields. A piece that adds fields `repeats` the fits of the piece at that path.
    Chunks are coded here, and not by Zarr, so that a write is synced and a bad chunk is named.
    """

    root: Path
    group: str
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

    @classmethod
    def described_by(cls, root: Path, group: str, entries: dict[str, Any]) -> "ResultArray":
        metadata = entries[f"{group}/result"]
        attributes = metadata["attributes"]
        shape = metadata["shape"]
        split = 2 + attributes["sweeps"]
        return cls(
            root,
            group,
            attributes["identity"],
            tuple(attributes["sizes"]),
            tuple(attributes["fields"]),
            entries[group]["attributes"]["replicates"],
            metadata["chunk_grid"]["configuration"]["chunk_shape"][1],
            tuple(shape[2:split]),
            tuple(shape[split:-1]),
            {
                name: tuple(entries[f"{group}/{name}"]["shape"][len(shape) - 1 :])
                for name in attributes.get("vectors", ())
            },
            f"{group.partition('/')[0]}/{attributes['repeats']}" if "repeats" in attributes else "",
            dict(json.loads(entries[group]["attributes"].get("wanted", "[]"))),
        )

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.fields, *self.vectors)

    @property
    def folder(self) -> Path:
        return self.root / self.group / "result"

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

    def path(self, address: Address, name: str = "result") -> Path:
        cell = np.unravel_index(address.cell, self.sweep_shape)
        index = [address.size, address.block, *cell, *[0] * (len(self.chunk_shape_of(name)) - 1)]
        return self.root / self.group / name / ".".join(["c", *map(str, index)])

    def failure_path(self, address: Address) -> Path:
        return self.folder / (self.path(address).name + FAILURE)

    def is_current(self, size: int) -> bool:
        """False if the folder at this path has come to hold another study, or none."""
        file = self.folder / "zarr.json"
        try:
            now = json.loads(file.read_bytes())["attributes"]
            same_size = now["sizes"][size : size + 1] == [self.sizes[size]]
            return bool(now["identity"] == self.identity and same_size)
        except FileNotFoundError:
            return False
        except (KeyError, TypeError, ValueError):
            raise DamagedStoreError(f"{file} is damaged. {ADVICE}") from None

    def require_current(self, size: int) -> None:
        if not self.is_current(size):
            raise StoreError(f"{self.root}: the group {self.group} was replaced while in use")

    def commit(
        self,
        address: Address,
        values: FloatArray,
        failures: list[dict[str, Any]],
        vectors: Mapping[str, FloatArray] = {},
    ) -> None:
        """The identity is checked between creating the temporary file and renaming it. So if the
        group is moved aside at any moment, either the check or the rename fails. The chunk of
        `result` comes last, and stands for all the others."""
        assert values.shape == self.chunk_shape

        def check() -> None:
            self.require_current(address.size)

        if not self.folder.exists():
            check()
        if failures:
            write_whole(self.failure_path(address), json.dumps(failures).encode(), check)
        for name in self.vectors:
            write_whole(self.path(address, name), encoded(vectors[name]), check)
        write_whole(self.path(address), encoded(values), check)
        if not failures:
            self.failure_path(address).unlink(missing_ok=True)

    def read(self, address: Address, name: str = "result") -> FloatArray | None:
        """None if the chunk has not been run."""
        path = self.path(address, name)
        if name in self.vectors and not self.path(address).exists():
            return None
        try:
            values = np.frombuffer(decoded(path.read_bytes()), "<f8")
            return values.reshape(self.chunk_shape_of(name))
        except FileNotFoundError:
            if name not in self.vectors:
                return None
            self.require_current(address.size)
            raise DamagedStoreError(f"the chunk {path} is lost. {ADVICE}") from None
        except ValueError:
            raise DamagedStoreError(f"the chunk {path} is damaged. {ADVICE}") from None

    def read_if_sound(self, address: Address, name: str = "result") -> FloatArray | None:
        try:
            return self.read(address, name)
        except DamagedStoreError:
            return None

    def _scan(self, suffix: str) -> Iterator[Address]:
        counts = self.chunk_counts
        sweeps = len(self.sweep_shape)
        if not self.folder.exists():
            return
        with os.scandir(self.folder) as entries:
            for entry in entries:
                first, *index = entry.name.removesuffix(suffix).split(".")
                whole = len(index) == 3 + sweeps + len(self.grid_shape)
                if (
                    first == "c"
                    and whole
                    and entry.name.endswith(suffix)
                    and "".join(index).isdigit()
                ):
                    size, block, *rest = map(int, index)
                    cell = np.ravel_multi_index(rest[:sweeps], self.sweep_shape) if sweeps else 0
                    if size < counts[0] and block < counts[1]:
                        yield Address(size, block, int(cell))

    def present(self, suffix: str = "") -> BoolArray:
        """Which chunks are done, or with FAILURE which have failed fits, by Address."""
        found = np.zeros(self.chunk_counts, dtype=bool)
        for address in self._scan(suffix):
            found[address] = True
        return found

    def failures(self) -> Iterator[dict[str, Any]]:
        for address in sorted(self._scan(FAILURE)):
            if self.path(address).exists():
                yield from self._failures_of(address)

    def _failures_of(self, address: Address) -> list[dict[str, Any]]:
        path = self.failure_path(address)
        try:
            failures = json.loads(path.read_bytes())
            return [{key: failure[key] for key in FAILURE_KEYS} for failure in failures]
        except FileNotFoundError:
            return []
        except (KeyError, TypeError, ValueError):
            raise DamagedStoreError(f"{path} is damaged. {ADVICE}") from None

    def lacks_failures(self, address: Address, values: FloatArray) -> bool:
        """Whether the file of failures beside a chunk with these values is lost or damaged."""
        try:
            recorded = self._failures_of(address)
        except DamagedStoreError:
            return True
        return not recorded and self.has_failed_fits(values)

    def has_failed_fits(self, values: FloatArray) -> bool:
        return bool((values[..., self.fields.index("status")] == Status.FAILED).any())
