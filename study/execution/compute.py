"""The task that a worker runs: chunks become bytes, and then someone stores them."""

from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import groupby

from ..experiment.block import compute_block
from ..numerics.compiler import working_time
from ..store.chunks import Address, Files
from .job import Chunk, unpack
from .threads import one_thread
from .time_limit import compute_within_limit


def compute_chunks(
    payload: bytes, chunks: Sequence[Chunk]
) -> Generator[dict[Chunk, Files], None, None]:
    """It writes nothing. Chunks that share their samples are computed, and come, together."""
    job = unpack(payload)
    pairs = ((chunk, job.outcome(chunk)) for chunk in chunks)
    with one_thread():
        for _, same_inputs in groupby(pairs, lambda pair: pair[1].inputs):
            together = dict(same_inputs)
            if job.block_seconds is None:
                compute_block([*together.values()])
                yield {chunk: job.files(chunk, outcome) for chunk, outcome in together.items()}
            else:
                for chunk, outcome in together.items():
                    compute_within_limit(payload, chunk, outcome)
                    yield {chunk: job.files(chunk, outcome)}


def run_chunks(payload: bytes, positions: list[tuple[int, ...]]) -> list[float]:
    """For a worker that sees the store, and commits as it goes. It returns only the seconds that
    each chunk took, less those of compiling. Chunks computed together split theirs."""
    job = unpack(payload)
    chunks = [Chunk(group, Address(*address)) for group, *address in positions]
    seconds: list[float] = []
    started = working_time()
    with closing(compute_chunks(payload, chunks)) as batches:
        for batch in batches:
            for chunk, files in batch.items():
                job.commit(chunk, files)
            took = working_time() - started
            seconds += [took / len(batch)] * len(batch)
            started += took
    return seconds
