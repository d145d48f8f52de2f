"""The task that a worker runs: compute chunks, and commit them."""

import time
from itertools import groupby

from ..experiment.block import compute_block
from ..store.chunks import Address
from .job import Chunk, unpack
from .threads import one_thread
from .time_limit import compute_within_limit


def run_chunks(payload: bytes, positions: list[tuple[int, ...]]) -> list[float]:
    """It returns only the seconds that each chunk took. Those computed together split theirs."""
    job = unpack(payload)
    chunks = [Chunk(group, Address(*address)) for group, *address in positions]
    pairs = ((chunk, job.outcome(chunk)) for chunk in chunks)
    seconds: list[float] = []
    with one_thread():
        for _, same_inputs in groupby(pairs, lambda pair: pair[1].inputs):
            started = time.perf_counter()
            together = dict(same_inputs)
            if job.block_seconds is None:
                compute_block([*together.values()])
            for chunk, outcome in together.items():
                if job.block_seconds is not None:
                    compute_within_limit(payload, chunk, outcome)
                job.commit(chunk, outcome)
            seconds += [(time.perf_counter() - started) / len(together)] * len(together)
    return seconds
