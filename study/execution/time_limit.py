"""Computes a block in a process of its own, which an alarm ends if it takes too long.

Nothing else can stop compiled code. Each thread of a worker keeps one such process, and that
process reports each fit as it starts, so that a failure names the one that hung.
"""

import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from ..experiment.block import Outcome, compute_block
from ..sources.replicate import Replicate
from ..spec.parts import Point
from .job import Chunk, Job, payload_of, unpack
from .threads import one_thread

START = "import sys; sys.path[:] = sys.argv[2:]; from {} import serve; serve(int(sys.argv[1]))"
_kept = threading.local()


def compute_within_limit(job: Job, chunk: Chunk, outcome: Outcome) -> None:
    if not hasattr(_kept, "process") or _kept.process.poll() is not None:
        _kept.pipe, theirs = Pipe()
        _kept.job = None
        with theirs:
            command = [sys.executable, "-c", START.format(__name__), str(theirs.fileno())]
            _kept.process = subprocess.Popen([*command, *sys.path], pass_fds=[theirs.fileno()])
    numbers, setting = [outcome.numbers.start], {}
    with suppress(EOFError, ConnectionError):
        _kept.pipe.send((None if job is _kept.job else payload_of(job), chunk))
        _kept.job = job
        while (message := _kept.pipe.recv())[0] == "started":
            _, numbers, setting = message
        _, outcome.values, outcome.vectors, outcome.failures = message
        return
    code = _kept.process.wait()
    cause = f"its process ended with the code {code}"
    if code == -signal.SIGALRM:
        cause = f"the block passed its time limit of {job.block_seconds:g} s"
    which = f"replicate {numbers[0]}" + (f" to {numbers[-1]}" if len(numbers) > 1 else "")
    at = "".join(f", {name} = {value}" for name, value in setting.items())
    outcome.note_failure(numbers[0], setting, f"{cause}, at n = {outcome.n}, {which}{at}")


def serve(descriptor: int) -> None:
    pipe = Connection(descriptor)

    def announce(replicates: Sequence[Replicate], setting: Point) -> None:
        pipe.send(("started", [replicate.number for replicate in replicates], setting))

    with suppress(EOFError, ConnectionError):  # the worker has ended
        while True:
            payload, chunk = pipe.recv()
            if payload:
                job = unpack(payload)
            outcome = job.outcome(chunk)
            with one_thread():
                signal.setitimer(signal.ITIMER_REAL, job.block_seconds or 0)
                compute_block([outcome], announce)
                signal.setitimer(signal.ITIMER_REAL, 0)
            pipe.send(("done", outcome.values, outcome.vectors, outcome.failures))
