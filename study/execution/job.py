"""What a worker must know of a run."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import cloudpickle

from ..distributions.rows import Rows
from ..errors import require
from ..experiment.block import Outcome
from ..spec.model import Group
from ..spec.own_code import pack
from ..store.chunks import Address, Files, ResultArray
from ..store.describe import versions
from ..store.tables import read_table


class Chunk(NamedTuple):
    group: int
    address: Address


@dataclass(frozen=True)
class Job:
    groups: Sequence[Group]
    arrays: Sequence[ResultArray]
    versions: dict[str, str]
    block_seconds: float | None = None

    def outcome(self, chunk: Chunk) -> Outcome:
        """Still to be computed."""
        array = self.arrays[chunk.group]
        size, block, cell = chunk.address
        numbers = range(block * array.block, (block + 1) * array.block)
        group, n = self.groups[chunk.group], array.sizes[size]
        return Outcome(group, array.fields, cell, n, numbers, array.vectors)

    def files(self, chunk: Chunk, outcome: Outcome) -> Files:
        array = self.arrays[chunk.group]
        values = outcome.values.reshape(array.chunk_shape)
        return array.encode(chunk.address, values, outcome.failures, outcome.vectors)

    def commit(self, chunk: Chunk, files: Files) -> None:
        self.arrays[chunk.group].commit(chunk.address, files)


def payload_of(job: Job) -> bytes:
    """It goes with every task, so in place of a table it says where the store's copy is."""

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, Rows):
                return read_table, (job.arrays[0].storage, value.digest)
            return super().reducer_override(value)

    return pack(job, Pickler)


@lru_cache(maxsize=2)
def unpack(payload: bytes) -> Job:
    job: Job = pickle.loads(payload)
    differing = [
        f"{name} {version} here and {versions()[name]} there"
        for name, version in job.versions.items()
        if versions()[name] != version
    ]
    require(not differing, f"a worker has other versions: {'; '.join(differing)}")
    return job
