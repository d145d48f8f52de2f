"""`run` and `submit`."""

import shlex
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import InputError, require
from ..execution.duration import parse_duration
from ..paths import user_path
from .common import OutStore, Replicates, ScenarioArgument, WorkerCount, say, show

if TYPE_CHECKING:
    from distributed import Client

    from svmstudy.cluster.profile import Profile

    from ..operations.run import Workers
    from ..store.chunks import ResultArray

Replace = Annotated[
    list[str] | None,
    typer.Option(
        metavar="LABEL", help="Set aside the stored results of a label whose spec has changed."
    ),
]
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Run failed fits again.")]
BlockTime = Annotated[
    str | None, typer.Option(help="Record a block as failed after this long, as in 10m, and go on.")
]


def run(
    scenario: ScenarioArgument,
    out: OutStore = None,
    workers: WorkerCount = None,
    replicates: Replicates = None,
    replace: Replace = None,
    retry_failed: RetryFailed = False,
    block_time: BlockTime = None,
    max_time: Annotated[
        str | None, typer.Option(help="Stop after this long, as in 90m or 01:30:00.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="A running Dask scheduler's address or file.")
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="PROFILE", help="Start workers as batch jobs.")
    ] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Run part I of N, from 0.")
    ] = None,
    stored_data: Annotated[
        bool,
        typer.Option("--stored-data", help="Take tables from the store in --out, not their files."),
    ] = False,
) -> None:
    """Run a study. The same command resumes and extends it."""
    deadline = None if max_time is None else time.monotonic() + parse_duration(max_time)
    given = [value for value in (workers, scheduler, cluster) if value is not None]
    require(len(given) <= 1, "give only one of --workers, --scheduler and --cluster")
    require(out or not stored_data, "--stored-data needs the store as --out")
    signal.signal(signal.SIGTERM, _stop)
    signal.signal(signal.SIGINT, _stop)
    try:
        from svmstudy import analysis, open_results

        from ..execution.plan import Plan, Shard, missing_chunks
        from ..operations.run import block_limit, execute, has_failures, load_for_running
        from ..store.prepare import prepare_store, store_path

        block_seconds = block_limit(block_time, "--block-time")
        part = Shard.parse(shard) if shard else Shard()
        study = load_for_running(scenario, replicates, out if stored_data else None)
        root = store_path(study, out)
        where = _workers(workers, scheduler, cluster, root)
        arrays = prepare_store(root, study, replace or ())
        plan = Plan(arrays, missing_chunks(study, arrays, part, retry_failed))
        execute(study.groups, plan, where, deadline, block_seconds)
        say(f"{'Shard ' + shard if shard else 'The study'} is complete in {root}")
        if not shard:
            _mention_dropped_sizes([*map(study.sizes, study.groups)], arrays)
            show(analysis.summary_table(open_results(root)))
    except KeyboardInterrupt as reason:
        again = shlex.join(["svmstudy", *sys.argv[1:]])
        say(f"Stopped{reason}. Finished work is stored. To go on, run the same command:\n  {again}")
        raise typer.Exit(1) from None
    if has_failures(study, arrays, part):
        say(f"Some fits failed. For the reasons, run: svmstudy status {shlex.quote(str(root))}")
        raise typer.Exit(1)


def _mention_dropped_sizes(sizes: Sequence[Sequence[int]], arrays: Sequence["ResultArray"]) -> None:
    from ..store.census import census

    short = {
        row["n"]
        for listed, array in zip(sizes, arrays, strict=True)
        if {*array.sizes} - {*listed}
        for row in census(array)
        if row["n"] not in listed and row["done"] < row["fits"]
    }
    if short:
        say(
            f"The store also holds n = {', '.join(map(str, sorted(short)))}, with fewer "
            "replicates. The rest count as not run until the scenario lists those sizes again."
        )


def _stop(number: int, _: Any) -> None:
    """A second signal must not break into the clean-up, which cancels jobs and removes keys."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt(" by SIGTERM" if number == signal.SIGTERM else "")


def _profile(given: str) -> "Profile":
    from svmstudy.cluster.profile import load_profile

    profile = load_profile(given)
    for warning in profile.warnings:
        say(f"Warning: {given}: {warning}")
    return profile


def _workers(
    count: int | None, scheduler: str | None, cluster: str | None, root: Path
) -> "Workers":
    from ..execution import workarounds
    from ..operations.run import Workers, local_workers

    if cluster:
        from svmstudy.cluster.jobqueue import JobPool

        pool = JobPool(_profile(cluster), root)
        return Workers(lambda _: pool.connect(), pool.watch)
    if scheduler is None:
        return local_workers(count)
    file = user_path(scheduler)
    is_file = file.is_file()
    require(
        is_file or ":" in scheduler, f'--scheduler: "{scheduler}" is neither a file nor HOST:PORT'
    )

    def connect(_: object) -> AbstractContextManager["Client"]:
        where = {"scheduler_file": str(file)} if is_file else {"address": scheduler}
        try:
            return workarounds.connect(**where)
        except (OSError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"cannot connect to the scheduler {scheduler}: {error}") from None

    return Workers(connect)


def submit(
    scenario: ScenarioArgument,
    cluster: Annotated[str, typer.Option(metavar="PROFILE", help="A Slurm profile.")],
    out: OutStore = None,
    replicates: Replicates = None,
    replace: Replace = None,
    retry_failed: RetryFailed = False,
    block_time: BlockTime = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the jobs, and change nothing.")
    ] = False,
) -> None:
    """Submit what is missing as a Slurm array, and then a job that writes the report."""
    from svmstudy.cluster.slurm import SlurmJob
    from svmstudy.cluster.submission import SlurmStudy

    from ..execution.plan import unfinished_shards
    from ..operations.run import block_limit, load_for_running
    from ..store.prepare import planned_arrays, prepare_store, store_path

    block_seconds = block_limit(block_time, "--block-time")
    profile = _profile(cluster)
    study = load_for_running(scenario, replicates)
    assert study.file is not None
    root = store_path(study, out)
    jobs = SlurmStudy(profile, study.name, study.file, root)
    arrays = (planned_arrays if dry_run else prepare_store)(root, study, replace or ())
    shards = unfinished_shards(study, arrays, profile.jobs, retry_failed)
    extra = ["--replicates", str(study.replicates), *(["--retry-failed"] if retry_failed else [])]
    extra += ["--block-time", f"{block_seconds:f}"] if block_seconds else []
    extra += ["--stored-data"] if study.tables else []
    if dry_run:
        print(f"{jobs.array(shards, extra)}\n" if shards else "# No fits are missing.")
        print(jobs.report(SlurmJob("ARRAY_JOB_ID") if shards else None))
        return
    jobs.logs.mkdir(parents=True, exist_ok=True)  # without it a job fails with no output
    array = jobs.array(shards, extra).submit() if shards else None
    print(
        f"Array job {array}: {len(shards)} of {profile.jobs} shards"
        if array
        else "No fits are missing"
    )
    print(f"Report job {jobs.report(array).submit()}")
    say(f"Logs are in {jobs.logs}. For progress, run: svmstudy status {shlex.quote(str(root))}")
