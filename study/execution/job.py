"""What a worker must know of a run."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import cloudpickle

from ..errors import require
from ..experiment.block import Outcome
from ..spec.model import Group
from ..spec.own_code import pack
from ..store.chunks import Address, Files, ResultArray
from ..store.corrections import versions
from ..store.storage import Storage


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


def payload_of(job: Job) -> bytes:
    """With the tables and the user's code, and with nothing of where the store lies."""
    nowhere = cast(Storage, None)
    job = replace(job, arrays=[replace(array, storage=nowhere) for array in job.arrays])
    has_own_code = any(group.has_own_code for group in job.groups)
    return pack(job) if has_own_code else bytes(cloudpickle.dumps(job))


def unpack(payload: bytes) -> Job:
    job: Job = pickle.loads(payload)
    differing = [
        f"{name} {version} here and {versions()[name]} there"
        for name, version in job.versions.items()
        if versions()[name] != version
    ]
    require(not differing, f"a worker has other versions: {'; '.join(differing)}")
    return job
