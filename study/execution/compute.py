"""Computes and commits chunks. This is all that a worker runs."""

import pickle
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any, ClassVar, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from ..errors import require
from ..fit_status import Status
from ..numerics import FloatArray
from ..spec.model import Group
from ..spec.parts import cell_count, points_of
from ..store.chunks import Address, ResultArray
from ..store.describe import versions
from .samples import Replicate
from .trial import Trial

MOST_MESSAGES = 100  # in one chunk's failure file


class Chunk(NamedTuple):
    group: int
    address: Address


@dataclass(frozen=True)
class Job:
    """What a worker must know of a run."""

    groups: Sequence[Group]
    arrays: Sequence[ResultArray]
    versions: dict[str, str]


class _ThreadLimit:
    """The BLAS limit is process-wide, so it is lifted only when the last task has ended."""

    lock = threading.Lock()
    users = 0
    held: ClassVar[list[Any]] = []


@contextmanager
def one_thread() -> Iterator[None]:
    """More threads would oversubscribe the cores, and change the last bits of results."""
    controller = ThreadpoolController()
    with _ThreadLimit.lock:
        _ThreadLimit.users += 1
        _ThreadLimit.held.append(controller.select(user_api="blas").limit(limits=1))
        del _ThreadLimit.held[1:]
    try:
        with controller.select(user_api="openmp").limit(limits=1):
            yield
    finally:
        with _ThreadLimit.lock:
            _ThreadLimit.users -= 1
            if not _ThreadLimit.users:
                _ThreadLimit.held.pop().restore_original_limits()


def failed_values(array: ResultArray, shape: tuple[int, ...]) -> FloatArray:
    values = np.full(shape, np.nan)
    values[..., array.fields.index("status")] = Status.FAILED
    return values


def failure(replicate: Replicate, setting: Any, message: str) -> dict[str, Any]:
    where = {"n": replicate.n, "replicate": replicate.number}
    point = replicate.distribution.point(replicate.cell)
    return {**where, "cell": point, "setting": setting, "message": message[:2000]}


def replicates_of(group: Group, array: ResultArray, address: Address) -> list[Replicate]:
    numbers = range(address.block * array.block, (address.block + 1) * array.block)
    n = array.sizes[address.size]
    return [Replicate(group.seed, group.distribution, address.cell, n, r) for r in numbers]


def compute_chunk(
    group: Group, array: ResultArray, address: Address
) -> tuple[FloatArray, list[dict[str, Any]]]:
    """A path that raises gets status 4, and the rest of the chunk goes on."""
    settings = list(points_of(group.method.setting_axes))
    shape = (array.block, len(settings), cell_count(group.method.path_axes), len(array.fields))
    values, failures = failed_values(array, shape), []
    replicates = replicates_of(group, array, address)
    # A fixed design reuses a setting's matrices. Otherwise a replicate reuses its Sobol nodes.
    pairs = list(product(range(array.block), range(len(settings))))
    if group.distribution.truth(address.cell).fixed_design:
        pairs.sort(key=lambda pair: pair[1])
    trial = None
    for row, column in pairs:
        replicate, setting = replicates[row], settings[column]
        try:
            if trial is None or trial.setting is not setting:
                trial = Trial(group, address.cell, replicate.n, setting, array.fields)
            values[row, column] = trial.run(replicate)[0]
        except Exception as error:
            failures.append(failure(replicate, setting, f"{type(error).__name__}: {error}"))
    return values.reshape(array.chunk_shape), failures[:MOST_MESSAGES]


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


def run_chunks(payload: bytes, chunks: list[tuple[int, ...]]) -> list[float]:
    """The task. It returns only the seconds that each chunk took."""
    job, seconds = unpack(payload), []
    with one_thread():
        for index, *position in chunks:
            started, array, address = time.perf_counter(), job.arrays[index], Address(*position)
            array.commit(address, *compute_chunk(job.groups[index], array, address))
            seconds.append(time.perf_counter() - started)
    return seconds
