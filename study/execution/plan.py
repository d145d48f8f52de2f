"""Which chunks remain, and how they are packed into tasks."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ..errors import InputError, require
from ..numerics import BoolArray, IntArray
from ..spec.model import Scenario
from ..store.chunks import Address, ResultArray
from .job import Chunk

TASK_SECONDS = 1.0  # a few hundred times what a task costs the scheduler
TASKS_A_SECOND = 50  # on a large cluster tasks grow, so that the scheduler gets no more
MOST_CHUNKS_IN_TASK = 500
MOST_BYTES_IN_TASK = 2**20  # which bounds what the scheduler and the driver hold for each worker
STRETCH = 10  # a task may be this much longer, to keep together the methods that share samples


@dataclass(frozen=True)
class Shard:
    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        try:
            index, count = map(int, text.split("/"))
        except ValueError:
            raise InputError(f'--shard takes I/N, such as 0/8; got "{text}"') from None
        require(0 <= index < count, f"--shard {text}: I counts from 0, and must be below N")
        return cls(index, count)


def shard_numbers(
    scenario: Scenario, arrays: Sequence[ResultArray], count: int
) -> Iterator[IntArray]:
    """For each group, the shard of each chunk, or -1 where the scenario does not ask for it.

    The blocks of one n go round the shards in turn, which spreads the costly ones evenly. Methods
    with the same fits stay together, and so do all on one distribution if it has blocks enough.
    """
    first_turn: dict[tuple[str, str], int] = {}
    dealt = 0
    for group, array in zip(scenario.groups, arrays, strict=True):
        shards = np.full(array.chunk_counts, -1, dtype=np.min_scalar_type(-count - 1))
        blocks, cells = -(-scenario.replicates // array.block), array.chunk_counts[2]
        sharers = group.path.partition("/")[0], group.fit_key if blocks * cells < 4 * count else ""
        if sharers not in first_turn:
            first_turn[sharers] = dealt
            dealt += len(scenario.sizes(group)) * blocks * cells
        for position, n in enumerate(scenario.sizes(group)):
            size = array.sizes.index(n)
            firsts = first_turn[sharers] + blocks * (position * cells + np.arange(cells))
            turns = firsts + np.arange(array.chunk_counts[1] if array.wanted else blocks)[:, None]
            wanted = array.wanted_in_chunks(size)[: len(turns)]
            shards[size, : len(turns)] = np.where(wanted, turns % count, -1)
        yield shards


class Plan:
    """`missing` holds a flag for each chunk of each group, so its memory is a byte a chunk."""

    def __init__(self, arrays: Sequence[ResultArray], missing: list[BoolArray]) -> None:
        self.arrays, self.missing = arrays, missing
        # By group and size: the chunks left, and the count and the seconds of those done.
        self.left = [flags.sum(axis=(1, 2)) for flags in missing]
        self._timed = [np.zeros(len(left)) for left in self.left]
        self._seconds = [np.zeros(len(left)) for left in self.left]
        self.fits = self.fits_left()

    def fits_left(self) -> int:
        per_chunk = [math.prod(array.chunk_shape[:-1]) for array in self.arrays]
        return sum(int(left.sum()) * fits for left, fits in zip(self.left, per_chunk, strict=True))

    def record(self, chunk: Chunk, seconds: float | None) -> None:
        group, size = chunk.group, chunk.address.size
        self.left[group][size] -= 1
        if seconds is not None:
            self._timed[group][size] += 1
            self._seconds[group][size] += seconds

    def work(self) -> tuple[float, float]:
        """Worker-seconds done, and estimated to be left. An untimed size counts as the slowest."""
        timed, seconds, left = map(np.concatenate, (self._timed, self._seconds, self.left))
        each = seconds / np.maximum(timed, 1)
        return float(seconds.sum()), float(np.where(timed > 0, each, each.max()) @ left)

    def _expected_seconds(self, chunk: Chunk) -> float:
        timed = self._timed[chunk.group][chunk.address.size]
        return self._seconds[chunk.group][chunk.address.size] / timed if timed else math.inf

    def _samples_of(self, chunk: Chunk) -> tuple[int, str, int, int]:
        array = self.arrays[chunk.group]
        distribution = array.path.partition("/")[0]
        return -array.sizes[chunk.address.size], distribution, chunk.address.cell, array.block

    def _with_same_samples(self) -> Iterator[list[Chunk]]:
        """Block by block, so that a store that is still filling has every n. Large n go first."""
        for block in range(max(flags.shape[1] for flags in self.missing)):
            wave = [
                Chunk(group, Address(size, block, cell))
                for group, flags in enumerate(self.missing)
                if block < flags.shape[1]
                for size, cell in np.argwhere(flags[:, block]).tolist()
            ]
            wave.sort(key=self._samples_of)
            yield from (list(chunks) for _, chunks in groupby(wave, self._samples_of))

    def tasks(self, fit_keys: Sequence[str], workers: Callable[[], int]) -> Iterator[list[Chunk]]:
        """A second of work each or more, and less towards the end so that the workers finish
        together. Chunks with the same fits are never parted."""
        chunk_bytes = [
            8 * sum(math.prod(array.chunk_shape_of(name)) for name in ("result", *array.vectors))
            for array in self.arrays
        ]
        task: list[Chunk] = []
        seconds = size = budget = 0.0
        for chunks in self._with_same_samples():
            chunks.sort(key=lambda chunk: fit_keys[chunk.group])
            for _, same_fits in groupby(chunks, lambda chunk: fit_keys[chunk.group]):
                if not task:
                    seconds = size = 0.0
                    usual = max(TASK_SECONDS, workers() / TASKS_A_SECOND)
                    budget = min(usual, self.work()[1] / (4 * workers()))
                added = list(same_fits)
                task += added
                seconds += sum(map(self._expected_seconds, added))
                size += sum(chunk_bytes[chunk.group] for chunk in added)
                allowed = budget if added[-1] is chunks[-1] else STRETCH * budget
                full = len(task) >= MOST_CHUNKS_IN_TASK or size >= MOST_BYTES_IN_TASK
                if seconds >= allowed or full:
                    yield task
                    task = []
        if task:
            yield task


def _done(array: ResultArray, retry_failed: bool) -> BoolArray:
    return array.present() & ~array.with_failed_fits() if retry_failed else array.present()


def missing_chunks(
    scenario: Scenario, arrays: Sequence[ResultArray], shard: Shard, retry_failed: bool = False
) -> list[BoolArray]:
    pairs = zip(arrays, shard_numbers(scenario, arrays, shard.count), strict=True)
    return [(shards == shard.index) & ~_done(array, retry_failed) for array, shards in pairs]


def unfinished_shards(
    scenario: Scenario, arrays: Sequence[ResultArray], count: int, retry_failed: bool
) -> list[int]:
    unfinished = set()
    for array, shards in zip(arrays, shard_numbers(scenario, arrays, count), strict=True):
        # In a dry run the store is not prepared, and may hold nothing or an outdated group.
        done = _done(array, retry_failed) if array.is_current(0) else np.zeros_like(shards, bool)
        unfinished |= {*np.unique(shards[~done]).tolist()}
    return sorted(unfinished - {-1})
