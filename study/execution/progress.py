"""Progress on stderr: a bar on a terminal, and plain lines in a log or a notebook."""

import sys
import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from ..numerics.compiler import is_compiling
from .plan import Plan

LINE_SECONDS = 10.0
COMPILING = ", compiling solvers, which later runs will reuse"


class ProgressReport:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.started = time.monotonic()
        self._workers = 0
        self._next_line = self.started + LINE_SECONDS
        self._last = self.started, 0.0  # the time, and the work done by then
        self._seconds = self._work = 0.0  # the pace: from the first result, while none compiled
        self._bar = None
        if sys.stderr.isatty():
            columns = BarColumn(), TextColumn("{task.description}")
            self._bar = Progress(*columns, console=Console(stderr=True), auto_refresh=False)
            self._task = self._bar.add_task("starting", total=1.0)

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        else:
            print(f"{self.plan.fits:,} fits to run", file=sys.stderr, flush=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._next_line = 0.0
        self.update(self._workers)
        if self._bar:
            self._bar.stop()

    def update(self, workers: int) -> None:
        self._workers = workers
        now = time.monotonic()
        done, left = self.plan.work()
        compiling, (then, before) = is_compiling(), self._last
        if before and not compiling:
            self._seconds += now - then
            self._work += done - before
        self._last = now, done
        if now < self._next_line and not self._bar:
            return
        fits = self.plan.fits - self.plan.fits_left()
        text = f"{fits:,} of {self.plan.fits:,} fits in {_clock(now - self.started)}"
        if fits < self.plan.fits:
            if not workers:
                text += ", waiting for workers"
            elif compiling:
                text += COMPILING
            elif self._work:
                text += f", about {_clock(left * self._seconds / self._work)} left"
            elif not done:
                text += ", starting"
        if self._bar:
            self._bar.update(self._task, description=text, completed=done / (done + left or 1))
            self._bar.refresh()
        else:
            print(text, file=sys.stderr, flush=True)
            self._next_line = now + max(LINE_SECONDS, (now - self.started) / 20)


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
