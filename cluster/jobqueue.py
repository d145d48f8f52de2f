"""Dask workers as batch jobs, which are replaced when they expire or are cancelled."""

import asyncio
import logging
import os
import shlex
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
import dask_jobqueue
import dask_jobqueue.local
from dask_jobqueue.slurm import SLURMJob
from distributed import Client
from distributed.core import Status

from svmstudy.errors import InputError, StoreError
from svmstudy.execution import workarounds
from svmstudy.execution.threads import ONE_THREAD
from svmstudy.paths import Location

from . import slurm
from .keys import with_new_keys
from .profile import CLUSTER_CLASSES, Profile

CHECK_SECONDS = 3.0
GRACE_SECONDS = 60.0  # a worker that crashed is restarted within its job, which takes a while


class SlurmWorkers(SLURMJob):  # type: ignore[misc]
    """dask-jobqueue's job, through our commands, which keep to its cluster and ignore filters."""

    job: slurm.SlurmJob | None = None

    def __init__(self, *arguments: Any, overrides: Sequence[str] = (), **options: Any) -> None:
        """`overrides` are arguments of sbatch."""
        super().__init__(*arguments, **options)
        self.overrides = overrides

    async def start(self) -> None:
        with self.job_file() as file:
            script = os.fsdecode(Path(file).read_bytes())
        self.job = await asyncio.to_thread(slurm.submit, self.overrides, script)
        self.status = Status.running

    async def close(self) -> None:
        if self.job:
            await asyncio.to_thread(slurm.cancel, self.job)
        self.status = Status.closed


def cluster_class(profile: Profile) -> Any:
    module = dask_jobqueue.local if profile.scheduler == "local" else dask_jobqueue
    return getattr(module, CLUSTER_CLASSES[profile.scheduler])


def cluster_options(profile: Profile, logs: Path) -> dict[str, Any]:
    """The profile's options for dask-jobqueue, with ours added."""
    given = profile.options
    options = {
        "processes": given["cores"],
        "job_name": "svmstudy",
        "job_cls": cluster_class(profile).job_cls,
        "silence_logs": logging.CRITICAL,
    }
    options |= given | {"log_directory": str(logs)}
    options["python"] = shlex.quote(profile.python)
    http = {"dashboard_address": workarounds.LOOPBACK_HTTP, "dashboard": False}
    options["scheduler_options"] = http | given.get("scheduler_options", {})
    options["worker_extra_args"] = [
        *("--dashboard-address", workarounds.LOOPBACK_HTTP, "--no-dashboard"),
        *("--memory-limit", str(workarounds.MEMORY_LIMIT)),
        *given.get("worker_extra_args", []),
    ]
    if profile.scheduler != "local":  # which runs its script as one command, with no shell
        variables = workarounds.ALLOCATOR | ONE_THREAD
        exports = [f"export {name}={value}" for name, value in variables.items()]
        options["job_script_prologue"] = [*exports, *given.get("job_script_prologue", [])]
    if profile.scheduler == "slurm":
        output = f"--output={shlex.quote(slurm.log_pattern(logs, 'worker-%j'))}"
        options["job_extra_directives"] = [output, *given.get("job_extra_directives", [])]
        options |= {"log_directory": None, "job_cls": SlurmWorkers}
    return options


class JobPool:
    """dask-jobqueue does not replace a lost job, so `watch` does."""

    def __init__(self, profile: Profile, store: Location) -> None:
        self.profile = profile
        self.logs = profile.log_directory(store)
        self.cluster: Any = None
        self._last_seen: dict[str, float] = {}
        self._stillborn = 0
        self._any_connected = False
        self._keeps_logs = True
        self._refusal: str | None = None
        self._next_check = 0.0

    @contextmanager
    def connect(self) -> Iterator[Client]:
        profile = self.profile
        self.logs.mkdir(parents=True, exist_ok=True)  # without it a job fails with no output
        with ExitStack() as stack:
            stack.enter_context(workarounds.worker_environment())  # for jobs on this machine
            stack.enter_context(dask.config.set(workarounds.SETTINGS))
            options = cluster_options(profile, self.logs)
            if options.get("security", profile.tls) is True:
                options = stack.enter_context(with_new_keys(profile, options, self.logs))
            try:
                self.cluster = cluster_class(profile)(**options)
            except (TypeError, ValueError, KeyError, RuntimeError) as error:
                cause = str(error).splitlines()[0]
                raise InputError(f"{profile.source}: options: {cause}") from None
            client = stack.enter_context(workarounds.client_of(self.cluster))
            if refusal := self._submit():
                raise InputError(refusal)
            yield client

    def _submit(self) -> str | None:
        """Bring the jobs up to their number, or say why not."""
        try:
            self.cluster.sync(workarounds.scale_and_wait, self.cluster, self.profile.jobs)
        except (InputError, RuntimeError, OSError) as error:
            return f"{self.profile.source}: cannot submit a job: {error}"
        return None

    def watch(self) -> None:
        now = time.monotonic()
        if self.cluster is None or now < self._next_check:
            return
        self._next_check = now + (CHECK_SECONDS if self.profile.jobs < 10 else 5 * CHECK_SECONDS)
        present = self.cluster.sync(self._jobs_with_workers)
        self._last_seen |= dict.fromkeys(present, now)
        self._any_connected |= bool(present)
        if lost := self._ended(self.cluster.workers.keys() - present, now):
            self._stillborn = 0 if present else self._stillborn
            stillborn = [name for name in lost if self._last_seen.pop(name, None) is None]
            self._stillborn += len(stillborn)
            self._give_up_logs_that_nodes_cannot_write(stillborn)
            if self._stillborn > 2 * self.profile.jobs and not present:
                raise StoreError(self._refusal or self._why_jobs_end())
            self.cluster.sync(workarounds.close_workers, self.cluster, lost)
            self._refusal = self._submit()

    def _give_up_logs_that_nodes_cannot_write(self, stillborn: list[str]) -> None:
        """Slurm fails a job whose log it cannot open, and so says nothing."""
        if self.profile.scheduler != "slurm" or not self._keeps_logs or self._any_connected:
            return
        jobs = filter(None, (self.cluster.workers[name].job for name in stillborn))
        if any(not (self.logs / f"worker-{job.number}.log").exists() for job in jobs):
            self._keeps_logs = False
            self.cluster.new_spec["options"]["overrides"] = [f"--output={os.devnull}"]
            print(
                f"A job ended with no log in {self.logs}, so the next jobs keep none. For logs, "
                "set log_directory to a folder that the nodes have",
                file=sys.stderr,
                flush=True,
            )

    async def _jobs_with_workers(self) -> set[str]:
        """The scheduler lives in this process, so this needs no call that could be dropped."""
        names = {str(worker.name) for worker in self.cluster.scheduler.workers.values()}
        names |= {name.rpartition("-")[0] for name in names}
        return names.intersection(self.cluster.workers)

    def _ended(self, absent: set[str], now: float) -> list[str]:
        """Slurm is asked. Elsewhere a job has ended when its workers have been gone for a while."""
        workers = self.cluster.workers
        refused = {name for name in absent if workers[name].status != Status.running}
        submitted = absent - refused
        if self.profile.scheduler == "slurm":
            ended = slurm.ended([workers[name].job for name in submitted])
            return [*refused, *(name for name in submitted if workers[name].job in ended)]
        unseen = {name: now - self._last_seen.get(name, now) for name in submitted}
        return [*refused, *(name for name in unseen if unseen[name] > GRACE_SECONDS)]

    def _why_jobs_end(self) -> str:
        if not self._keeps_logs:
            return "jobs end before their workers connect. Set log_directory to see why"
        message = f"jobs end before their workers connect. See the logs in {self.logs}"
        logs = sorted(self.logs.glob("worker-*.log"), key=os.path.getmtime)
        lines = logs[-1].read_text(errors="replace").strip().splitlines() if logs else []
        return f"{message}. The last ends with:\n  {lines[-1]}" if lines else message
