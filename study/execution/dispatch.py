"""Feeds a plan to a Dask cluster and stores what comes back, with a bound on what is in hand."""

import json
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import ExitStack
from functools import partial
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from distributed import Client, Future
from distributed.comm.core import CommClosedError

from ..errors import InputError, StoreError
from ..store import corrections
from ..store.chunks import Address, Files
from .compute import Result
from .job import Chunk, Job, payload_of
from .plan import Plan
from .progress import ProgressReport
from .relay import Relay
from .workarounds import loss_explained, thread_count, worker_died

POLL_SECONDS = 0.25
MOST_DROPS = 20  # of one task, which by then is taken to be their cause
WRITERS = 16  # threads, which mostly wait for a disk or a server
BACKLOG = 4 * WRITERS  # no task is sent while more chunks wait than this, and than workers
CRASH = "the worker died while it ran this block alone, as after a segfault or out of memory"


class Task(NamedTuple):
    chunks: list[Chunk]
    drops: int = 0


def task_function(relay: str) -> Callable[[bytes], None]:
    """What a worker runs. It raises why it refuses, as one with another engine does.

    Every task checks, since a worker may join late. A closure travels with its code, so even a
    worker with an older release, or with none, can say why.
    """
    ours = corrections.REVISION

    def run_chunks(positions: bytes) -> None:
        from ..errors import require
        from ..store.corrections import REVISION

        require(
            ours == REVISION,
            f"a worker has revision {REVISION} of the engine, and this process has revision "
            f"{ours}. Install the same release of svmstudy for both",
        )
        from . import compute

        compute.run_chunks(relay, json.loads(positions))

    return run_chunks


class Dispatcher:
    """`watch` is called a few times a second, and stops the run by raising.

    Other threads only put the next step into `inbox`, and the calling thread takes each in turn.
    """

    def __init__(self, client: Client, job: Job, plan: Plan, watch: Callable[[], None]) -> None:
        self.client, self.job, self.plan, self.watch = client, job, plan, watch
        self.inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.relay = Relay(client, payload_of(job), self._later(self._receive))
        self.function = task_function(self.relay.name)
        self.progress = ProgressReport(plan)
        self.writers = futures.ThreadPoolExecutor(WRITERS)
        self.in_flight: dict[Future[Any], tuple[Task, int]] = {}  # with `openings` as it was sent
        self.awaited: set[Chunk] = set()  # Dask may run a task twice
        self.dropped: deque[Task] = deque()
        self.suspects: list[Chunk] = []  # left undone by workers that died
        self.workers = self.unwritten = self.openings = self.deaths = 0
        self.relay_is_open = self.a_worker_answered = False
        self._next_poll = 0.0

    def run(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._withdraw)
            stack.callback(self.writers.shutdown, cancel_futures=True)
            stack.enter_context(self.progress)
            stack.enter_context(loss_explained(self.client))
            self._wait_for_a_sound_worker()
            fit_keys = [group.fit_key for group in self.job.groups]
            tasks = self.plan.tasks(fit_keys, lambda: max(self.workers, 1))
            self._run_all(tasks, lambda: 2 * self.workers)
            # Dask blames a death on every task that the worker held, and a cancelled job looks
            # the same. So suspects run again one to a worker, and then twice quite alone.
            for window in (lambda: self.workers, lambda: 1, lambda: 1):
                suspects, self.suspects = self.suspects, []
                self._run_all(([chunk] for chunk in suspects), window)
            for chunk in self.suspects:
                self._record_crash(chunk)
            while self.unwritten:
                self._take_steps()

    def _withdraw(self) -> None:
        self.relay.close()
        if self.in_flight and self.client.status == "running":
            self.client.cancel(list(self.in_flight))

    def _wait_for_a_sound_worker(self) -> None:
        """Else workers that cannot start would fail every block. Empty tasks load the job."""
        while not self.a_worker_answered:
            if not self.in_flight:
                if self.deaths >= 5 * max(self.workers, 1):
                    raise StoreError("workers die before they can start. See their logs")
                self.workers = thread_count(self.client, self.workers)
                self._send(iter([[]] * max(self.workers, 1)), self.workers)
            self._take_steps()

    def _run_all(self, tasks: Iterator[list[Chunk]], window: Callable[[], int]) -> None:
        while True:
            if self.unwritten <= max(BACKLOG, self.workers):
                self._send(tasks, window())
                if not self.in_flight and not self.dropped:
                    return
            self._take_steps()

    def _send(self, waiting: Iterator[list[Chunk]], window: int) -> None:
        """As many as there is room for, in one call, which costs the scheduler least."""
        room = max(max(window, 1) - len(self.in_flight), 0)
        tasks = [self.dropped.popleft() for _ in range(min(room, len(self.dropped)))]
        tasks += map(Task, islice(waiting, room - len(tasks)))
        if not tasks:
            return
        if not self.relay_is_open:
            self.openings += 1
            try:
                self.relay.open()
            except CommClosedError:
                for task in tasks:
                    self._send_again(task)
                return
            self.relay_is_open = True
        positions = [[(chunk.group, *chunk.address) for chunk in task.chunks] for task in tasks]
        texts = [json.dumps(each).encode() for each in positions]  # which Dask does not walk
        sent = self.client.map(self.function, texts, pure=False)
        for task, future in zip(tasks, sent, strict=True):
            self.awaited.update(task.chunks)
            self.in_flight[future] = task, self.openings
            future.add_done_callback(self._later(self._end))

    def _send_again(self, task: Task) -> None:
        if (drops := task.drops + 1) >= MOST_DROPS:
            raise ConnectionError(f"the connection to the scheduler broke {drops} times over")
        self.dropped.append(Task(task.chunks, drops))

    def _later(self, step: Callable[..., None], *first: Any) -> Callable[[Any], None]:
        return lambda last: self.inbox.put(partial(step, *first, last))

    def _take_steps(self) -> None:
        """Those that wait, or else the next to come."""
        if time.monotonic() >= self._next_poll:
            self.watch()
            self.workers = thread_count(self.client, self.workers)
            self.progress.update(self.workers)
            self._next_poll = time.monotonic() + POLL_SECONDS
        for _ in range(max(self.inbox.qsize(), 1)):
            try:
                step = self.inbox.get(timeout=POLL_SECONDS)
            except Empty:
                return
            step()

    def _receive(self, results: list[Result]) -> None:
        self.a_worker_answered = True
        for (group, *address), files, seconds in results:
            if (chunk := Chunk(group, Address(*address))) in self.awaited:
                self.awaited.remove(chunk)
                self._write(chunk, files, seconds)

    def _end(self, future: "Future[Any]") -> None:
        """All of the task's results that will come have come."""
        task, opening = self.in_flight.pop(future)
        undone = [chunk for chunk in task.chunks if chunk in self.awaited]
        self.awaited.difference_update(undone)
        try:
            died = worker_died(future)
        except (ImportError, AttributeError) as error:
            raise InputError(f"a worker cannot load the study: {error}") from error
        future.release()
        if died:
            self.deaths += 1
            self.suspects += undone
        elif undone or not self.a_worker_answered:
            self.relay_is_open &= opening < self.openings
            self._send_again(task._replace(chunks=undone))

    def _write(self, chunk: Chunk, files: Files, seconds: float | None) -> None:
        self.unwritten += 1
        writing = self.writers.submit(self.job.arrays[chunk.group].commit, chunk.address, files)
        writing.add_done_callback(self._later(self._written, chunk, seconds))

    def _written(self, chunk: Chunk, seconds: float | None, writing: futures.Future[None]) -> None:
        writing.result()
        self.unwritten -= 1
        self.plan.record(chunk, seconds)

    def _record_crash(self, chunk: Chunk) -> None:
        outcome = self.job.outcome(chunk)
        which = f"any of {len(outcome.numbers)} replicates from this one"
        outcome.note_failure(outcome.numbers.start, {}, f"{CRASH} ({which})")
        self._write(chunk, self.job.files(chunk, outcome), None)
