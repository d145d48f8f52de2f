"""The task that a worker runs: chunks become bytes, which go back to the driver."""

import threading
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import groupby

from ..experiment.block import compute_block
from ..numerics.compiler import working_time
from ..store.chunks import Address, Files
from .job import Chunk, Job, unpack
from .relay import fetch_payload, send_to_driver
from .threads import one_thread
from .time_limit import compute_within_limit

MESSAGE_SECONDS = 2.0  # the most finished work that a worker holds back, to save messages

Position = tuple[int, ...]  # a chunk's group and address
Result = tuple[Position, Files, float]  # with the seconds that it took

_loading = threading.Lock()


def compute_chunks(job: Job, chunks: Sequence[Chunk]) -> Generator[dict[Chunk, Files], None, None]:
    """Chunks that share their samples are computed, and come, together."""
    pairs = ((chunk, job.outcome(chunk)) for chunk in chunks)
    with one_thread():
        for _, same_inputs in groupby(pairs, lambda pair: pair[1].inputs):
            together = dict(same_inputs)
            if job.block_seconds is None:
                compute_block([*together.values()])
                yield {chunk: job.files(chunk, outcome) for chunk, outcome in together.items()}
            else:
                for chunk, outcome in together.items():
                    compute_within_limit(job, chunk, outcome)
                    yield {chunk: job.files(chunk, outcome)}


@lru_cache(maxsize=2)
def _job_at(relay: str) -> Job:
    return unpack(fetch_payload(relay))


def run_chunks(relay: str, positions: Sequence[Position]) -> None:
    """Seconds leave out compiling, and chunks computed together split theirs."""
    try:
        with _loading:
            job = _job_at(relay)
    except ConnectionError:  # the driver, if it is still there, sends again what it did not get
        return
    chunks = [Chunk(group, Address(*address)) for group, *address in positions]
    held: list[Result] = []
    started = last_sent = working_time()
    with closing(compute_chunks(job, chunks)) as batches:
        for batch in batches:
            now = working_time()
            each, started = (now - started) / len(batch), now
            held += [((c.group, *c.address), files, each) for c, files in batch.items()]
            if now - last_sent >= MESSAGE_SECONDS:
                send_to_driver(relay, held)
                held, last_sent = [], now
    send_to_driver(relay, held)
