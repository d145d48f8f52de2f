"""A study as a Slurm array of shards, and a report job that waits for it."""

import hashlib
import os
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path

import jinja2
from dask.utils import parse_bytes

from svmstudy.errors import require, unknown
from svmstudy.paths import Location

from . import slurm
from .profile import Profile
from .slurm import SlurmJob

LARGEST_ARRAY = 1000  # Slurm's default
OPTIONS = {"queue": "--partition", "account": "--account", "walltime": "--time"}
OTHER_OPTIONS = (
    "cores",
    "memory",
    "job_cpu",
    "job_mem",
    "job_extra_directives",
    "job_directives_skip",
    "job_script_prologue",
    "python",
    "log_directory",
)
# These concern Dask workers only. They are allowed, so that one profile serves `run` too.
DRIVER_OPTIONS = (
    "interface",
    "shared_temp_directory",
    "scheduler_options",
    "worker_extra_args",
    "processes",
    "death_timeout",
    "local_directory",
    "job_name",
)
CANCELLING_SECONDS = 120.0


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]


def _mark(store: Location) -> str:
    """In the name of each of a store's jobs. So the queue itself is their record, and no job is
    ever missing from it."""
    return f"-{_digest(os.fsencode(store))}"


def cancel_jobs(store: Location) -> list[str]:
    """Until none is left, since a job that ends a round may be submitting the next."""
    cancelled: dict[str, None] = {}
    deadline = time.monotonic() + CANCELLING_SECONDS
    while jobs := slurm.queued(_mark(store)):
        if time.monotonic() > deadline:
            raise OSError(f"Slurm has not yet ended the jobs {', '.join(map(str, jobs))}")
        for job in reversed(jobs):  # a closing job first, which its array's end would start
            if job.number not in cancelled:
                slurm.cancel(job)
        cancelled |= dict.fromkeys(job.number for job in jobs)
        time.sleep(0.5)
    require(jobs is not None, "squeue is not on the PATH, or Slurm does not answer")
    return sorted(cancelled, key=int)


@dataclass(frozen=True)
class Submission:
    """Names and paths are arguments of sbatch, or quoted in the script. None is in a directive."""

    arguments: list[str]
    script: str

    def __str__(self) -> str:
        return f"{shlex.join(['sbatch', *self.arguments])} <<'END_OF_JOB'\n{self.script}END_OF_JOB"

    def submit(self) -> SlurmJob:
        return slurm.submit(self.arguments, self.script)


@dataclass(frozen=True)
class SlurmStudy:
    profile: Profile
    name: str
    scenario: Path
    store: Location
    flags: Sequence[str] = ()  # for every job but the report's

    def __post_init__(self) -> None:
        source = self.profile.source
        require(self.profile.scheduler == "slurm", f'{source}: submit needs scheduler = "slurm"')
        require(
            self.profile.jobs <= LARGEST_ARRAY, f"{source}: an array may have {LARGEST_ARRAY} jobs"
        )
        known = [*OPTIONS, *OTHER_OPTIONS, *DRIVER_OPTIONS]
        for key in self.profile.options:
            require(key in known, f"{source}: options: for submit, {unknown('key', key, known)}")

    @property
    def logs(self) -> Path:
        return self.profile.log_directory(self.store)

    @cached_property
    def work(self) -> str:
        """It ends the names of the jobs that fit or go on, and is the same for the same command."""
        given = (file.read_bytes() for file in (self.scenario, self.profile.file))
        return f".{_digest(*given, *map(os.fsencode, self.flags))[:6]}"

    def queued(self) -> dict[SlurmJob, str]:
        """The store's jobs, other than reports, each with its `work`."""
        return {job: work for job, work in (slurm.queued(_mark(self.store)) or {}).items() if work}

    def was_cancelled(self, array: str, shards: Sequence[int]) -> bool:
        return any(slurm.was_cancelled(self.logs / f"shard-{array}-{i}.log") for i in shards)

    def array(self, shards: Sequence[int], extra: Sequence[str]) -> Submission:
        command = ["run", str(self.scenario), "--out", str(self.store), *self.flags, *extra]
        # Not one for each CPU of the job, which `job_cpu` or a directive may raise to get memory.
        command += ["--workers", str(self.profile.options["cores"])]
        arguments = [f"--array={','.join(map(str, shards))}", *self._resources(all_cores=True)]
        return self._job("shard-%A-%a", arguments, command, self.profile.jobs)

    def report(self, after: SlurmJob | None) -> Submission:
        """It runs however the array ended, since a report of part of a study is still of use."""
        command = ["report", str(self.store), "--scenario", str(self.scenario)]
        return self._single("report-%j", command, after)

    def next_round(self, after: SlurmJob | None, extra: Sequence[str]) -> Submission:
        """It looks at the results, and submits another round or the report."""
        command = ["submit", str(self.scenario), "--out", str(self.store), *self.flags, *extra]
        return self._single("round-%j", [*command, "--cluster", str(self.profile.file)], after)

    def _single(self, log: str, command: list[str], after: SlurmJob | None) -> Submission:
        arguments = [f"--dependency=afterany:{after.number}", *after.where] if after else []
        directives = self.profile.options.get("job_extra_directives", [])
        memory_comes_with_cores = any("--mem-per-cpu" in line for line in directives)
        arguments += self._resources(all_cores=memory_comes_with_cores)
        return self._job(log, arguments, command, None)

    def _resources(self, all_cores: bool) -> list[str]:
        options = self.profile.options
        mebibytes = -(-parse_bytes(options["memory"]) // 2**20)
        arguments = [f"--mem={options.get('job_mem', f'{mebibytes}M')}"]
        arguments += [f"{flag}={options[key]}" for key, flag in OPTIONS.items() if key in options]
        if all_cores:
            arguments.append(f"--cpus-per-task={options.get('job_cpu', options['cores'])}")
        skipped = options.get("job_directives_skip", [])
        return [each for each in arguments if not any(part in each for part in skipped)]

    def _job(
        self, log: str, arguments: list[str], command: list[str], shards: int | None
    ) -> Submission:
        work = "" if command[0] == "report" else self.work
        names = [
            f"--job-name=svmstudy-{self.name}{_mark(self.store)}{work}",
            f"--output={slurm.log_pattern(self.logs, log)}",
        ]
        text = (files("svmstudy.cluster") / "job.sh.jinja").read_text("utf-8")
        script = jinja2.Template(text, trim_blocks=True, keep_trailing_newline=True).render(
            directives=self.profile.options.get("job_extra_directives", []),
            prologue=self.profile.options.get("job_script_prologue", []),
            command=shlex.join([self.profile.python, "-P", "-m", "svmstudy", *command]),
            shards=shards,
        )
        return Submission([*names, *arguments], script)
