"""Feeds a plan to a Dask cluster, with a bounded number of tasks in flight."""

import time
from collections.abc import Callable, Iterator
from functools import wraps
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from distributed import Client, Future

from ..errors import InputError, StoreError, require
from ..store import corrections
from .compute import run_chunks
from .job import Chunk, Job, payload_of
from .plan import Plan
from .preflight import preflight
from .progress import ProgressReport
from .workarounds import Missing, loss_explained, result_of, thread_count

POLL_SECONDS = 0.25
MOST_DROPS = 20  # of one task, which by then is taken to be their cause
CRASH = "the worker died while it ran this block alone, as after a segfault or out of memory"


class Task(NamedTuple):
    chunks: list[Chunk]
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    drops: int = 0


def on_this_engine(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, as a task that a worker refuses if its engine would give other values.

    Every task checks, since a worker may join late. A closure travels with its code, so even a
    worker of an older release can say why it refuses.
    """
    ours = corrections.REVISION

    @wraps(function)
    def task(*arguments: Any) -> Any:
        theirs = corrections.REVISION
        require(
            theirs == ours,
            f"a worker has revision {theirs} of the engine, and this process has revision {ours}. "
            "Install the same release of svmstudy for both",
        )
        return function(*arguments)

    return task


class Dispatcher:
    """`watch` is called a few times a second, and stops the run by raising."""

    def __init__(self, client: Client, job: Job, plan: Plan, watch: Callable[[], None]) -> None:
        self.client, self.job, self.plan, self.watch = client, job, plan, watch
        self.payload = payload_of(job)
        self.progress = ProgressReport(plan)
        self.in_flight: dict[Future[Any], Task] = {}
        self.finished: SimpleQueue[Future[Any]] = SimpleQueue()
        self.workers, self._next_poll = 0, 0.0

    def run(self) -> None:
        try:
            with self.progress, loss_explained(self.client):
                self._check_from_a_worker()
                fit_keys = [group.fit_key for group in self.job.groups]
                tasks = self.plan.tasks(fit_keys, lambda: max(self.workers, 1))
                suspects = self._run_all(tasks, lambda: 2 * self.workers)
                # Dask blames a death on every task that the worker held, and a cancelled job looks
                # the same. So suspects run again one to a worker, and then twice quite alone.
                for window in (lambda: self.workers, lambda: 1, lambda: 1):
                    suspects = self._run_all(([chunk] for chunk in suspects), window)
                for chunk in suspects:
                    self._record_crash(chunk)
        finally:
            if self.in_flight and self.client.status == "running":
                self.client.cancel(list(self.in_flight))

    def _submit(self, chunks: list[Chunk], function: Callable[..., Any], *arguments: Any) -> None:
        self._send(Task(chunks, on_this_engine(function), arguments))

    def _send(self, task: Task) -> None:
        if task.drops >= MOST_DROPS:
            raise ConnectionError(f"the connection to the scheduler broke {task.drops} times over")
        future = self.client.submit(task.function, self.payload, *task.arguments, pure=False)
        self.in_flight[future] = task
        future.add_done_callback(self.finished.put)

    def _next_result(self) -> tuple[list[Chunk], Any] | None:
        """The chunks of a task that has ended, and its result or `Missing.WORKER_DIED`."""
        if time.monotonic() >= self._next_poll:
            self.watch()
            self.workers = thread_count(self.client, self.workers)
            self.progress.update(self.workers)
            self._next_poll = time.monotonic() + POLL_SECONDS
        try:
            future = self.finished.get(timeout=POLL_SECONDS)
        except Empty:
            return None
        task = self.in_flight.pop(future)
        result = result_of(future)
        if result is Missing.DROPPED:
            self._send(task._replace(drops=task.drops + 1))
            return None
        if result is Missing.NOT_FETCHED:  # the chunks are stored, and only their timings are lost
            return task.chunks, [None] * len(task.chunks)
        return task.chunks, result

    def _check_from_a_worker(self) -> None:
        for _ in range(5):
            self._submit([], preflight)
            try:
                while (outcome := self._next_result()) is None:
                    pass
            except (ImportError, AttributeError) as error:
                raise InputError(f"a worker cannot load the study: {error}") from error
            if outcome[1] is not Missing.WORKER_DIED:
                return
        raise StoreError("workers die before they can start on the study. See their logs")

    def _run_all(self, tasks: Iterator[list[Chunk]], window: Callable[[], int]) -> list[Chunk]:
        """Returns the chunks that were left undone by workers that died."""
        suspects: list[Chunk] = []
        while True:
            while len(self.in_flight) < max(window(), 1) and (task := next(tasks, None)):
                self._submit(task, run_chunks, [(chunk.group, *chunk.address) for chunk in task])
            if not self.in_flight:
                return suspects
            if (outcome := self._next_result()) is None:
                continue
            chunks, seconds = outcome
            if seconds is Missing.WORKER_DIED:
                suspects += chunks
            else:
                for chunk, took in zip(chunks, seconds, strict=True):
                    self.plan.record(chunk, took)

    def _record_crash(self, chunk: Chunk) -> None:
        outcome = self.job.outcome(chunk)
        which = f"any of {len(outcome.numbers)} replicates from this one"
        outcome.note_failure(outcome.numbers.start, {}, f"{CRASH} ({which})")
        self.job.commit(chunk, self.job.files(chunk, outcome))
        self.plan.record(chunk, None)
