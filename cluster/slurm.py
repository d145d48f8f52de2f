"""Slurm's commands."""

import os
import re
import subprocess
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from svmstudy.errors import InputError, require

ANSWER_SECONDS = 30.0
# A job that submits others would hand them these, which Slurm overwrites only in part.
OF_THIS_JOB = ("SLURM_CPUS_PER_TASK", "SLURM_MEM_PER_", "SLURM_TRES_PER_TASK")
# Slurm's line goes on "DUE TO TIME LIMIT", "DUE TO PREEMPTION" and so on, unless someone asked.
CANCELLED = re.compile(rb"\*\*\* JOB \d+ ON \S+ CANCELLED AT (?:(?!DUE TO ).)*\*\*\*")
LOG_TAIL_BYTES = 2**20


class SlurmJob(NamedTuple):
    """Each cluster numbers its own jobs. `cluster` is None for the one that we are on."""

    number: str
    cluster: str | None = None

    @classmethod
    def parse(cls, printed: str) -> "SlurmJob":
        """From `sbatch --parsable`. A site's wrapper may print lines of its own around it."""
        found = re.search(r"^(?:Submitted batch job )?(\d+)(?:;(\S+))?\s*$", printed, re.MULTILINE)
        if not found:
            raise InputError(f"sbatch gave no job number: {printed.strip()}")
        return cls(found[1], found[2])

    def __str__(self) -> str:
        return f"{self.number} on {self.cluster}" if self.cluster else self.number

    @property
    def where(self) -> list[str]:
        """The arguments that send a command to this job's cluster."""
        return [f"--clusters={self.cluster}"] if self.cluster else []


def log_pattern(folder: Path, name: str) -> str:
    return f"{str(folder).replace('%', '%%')}/{name}.log"


def submit(arguments: Sequence[str], script: str) -> SlurmJob:
    command = ["sbatch", "--parsable", *arguments]
    env = {name: value for name, value in os.environ.items() if not name.startswith(OF_THIS_JOB)}
    try:
        # As bytes, so that paths that are not text in this locale pass through unchanged.
        done = subprocess.run(command, input=os.fsencode(script), capture_output=True, env=env)
    except FileNotFoundError:
        raise InputError("sbatch is not on the PATH. Submit from a node of the cluster") from None
    require(done.returncode == 0, f"sbatch refused the job: {os.fsdecode(done.stderr).strip()}")
    return SlurmJob.parse(os.fsdecode(done.stdout))


def ended(jobs: Collection[SlurmJob]) -> set[SlurmJob]:
    """Those that have left the queue. While Slurm does not answer, none has."""
    gone = set()
    for where in {tuple(job.where) for job in jobs}:
        # Without --all, jobs in a hidden partition are listed for root alone.
        queue = _ask("squeue", "--me", "--all", "--noheader", "--format=%i", *where)
        if queue is not None:
            here = (job for job in jobs if tuple(job.where) == where)
            gone |= {job for job in here if job.number not in queue.split()}
    return gone


def queued(mark: str) -> dict[SlurmJob, str] | None:
    """Our jobs whose names hold the mark, each with what follows it. An array counts as one job.
    None if Slurm does not answer."""
    queue = _ask("squeue", "--me", "--all", "--noheader", "--format=%F %j")
    if queue is None:
        return None
    found = re.findall(rf"^(\d+) .*{re.escape(mark)}(\S*)$", queue, re.MULTILINE)
    return {SlurmJob(number): rest for number, rest in sorted(found, key=lambda job: int(job[0]))}


def was_cancelled(log: Path) -> bool:
    """By a person, as the log of a job that has ended shows. Slurm forgets a job after minutes, or
    at once if it was a waiting part of an array, and not every site keeps accounts."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - LOG_TAIL_BYTES))
            return CANCELLED.search(file.read()) is not None
    except FileNotFoundError:
        return True  # before it started


def cancel(job: SlurmJob) -> None:
    _ask("scancel", *job.where, job.number)


def _ask(*command: str) -> str | None:
    """Without the variables by which a user filters the jobs that these commands see."""
    filters = ("SQUEUE_", "SCANCEL_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(filters)}
    with suppress(OSError, subprocess.SubprocessError):
        printed = subprocess.check_output(
            command, env=env, stderr=subprocess.DEVNULL, timeout=ANSWER_SECONDS
        )
        return os.fsdecode(printed)
    return None
