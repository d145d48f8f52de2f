"""`run`, `submit` and `cancel`."""

import shlex
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import InputError, require
from ..execution.duration import parse_duration
from ..paths import Location, user_path
from .common import OutStore, Replicates, ScenarioArgument, StoreArgument, WorkerCount, say, show

if TYPE_CHECKING:
    from distributed import Client

    from svmstudy.cluster.profile import Profile

    from ..operations.run import Workers
    from ..store.catalogue import Ending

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
RelativeError = Annotated[
    float | None,
    typer.Option(help="Add replicates until each standard error is this share of its mean."),
]
AbsoluteError = Annotated[
    float | None, typer.Option(help="Add replicates until each standard error is this small.")
]
Most = Annotated[
    int | None, typer.Option(help="The most replicates that either may ask for. [default: 10000]")
]
Widen = Annotated[bool, typer.Option("--widen", help="Extend grids that have optima on an edge.")]


def run(
    scenario: ScenarioArgument,
    out: OutStore = None,
    workers: WorkerCount = None,
    replicates: Replicates = None,
    replace: Replace = None,
    retry_failed: RetryFailed = False,
    block_time: BlockTime = None,
    relative_error: RelativeError = None,
    absolute_error: AbsoluteError = None,
    most: Most = None,
    widen: Widen = False,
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
    with _stopped_cleanly(), ExitStack() as forking:
        if scheduler is None and cluster is None:
            from ..execution.forking import workers_forked

            forking.enter_context(workers_forked())
        from ..execution.plan import Shard
        from ..finishing.run import Goals, run_rounds
        from ..operations.run import block_limit, has_failures, load_for_running
        from ..store.changes import dropped
        from ..store.prepare import prepare_store, store_path

        block_seconds = block_limit(block_time, "--block-time")
        part = Shard.parse(shard) if shard else None
        study = load_for_running(scenario, replicates, out if stored_data else None)
        study = Goals(relative_error, absolute_error, most, widen).applied_to(study)
        if any(group.has_own_code for group in study.groups):
            forking.close()  # it may depend on the order of a set, which a new worker has fixed
        root = store_path(study, out)
        where = _workers(workers, scheduler, cluster, root)
        last, ending = run_rounds(
            root,
            study,
            prepare_store(root, study, replace or ()),
            where,
            shard=part,
            retry_failed=retry_failed,
            deadline=deadline,
            block_seconds=block_seconds,
        )
        say(f"{'Shard ' + shard if shard else 'The study'} is complete in {root}")
        if not shard:
            from svmstudy import analysis, open_results  # which a shard never loads

            for note in dropped(root, study):
                say(note)
            show(analysis.summary_table(open_results(root)))
            _tell(ending)
        elif study.has_rounds:
            say("Shards start no further round. A run without --shard does, and so does submit.")
    if has_failures(*last, part or Shard()):
        say(f"Some fits failed. For the reasons, run: svmstudy status {shlex.quote(str(root))}")
        raise typer.Exit(1)


def _tell(ending: "Ending") -> None:
    for sentence in [*ending.achieved, *(f"Warning: {each}" for each in ending.shortfalls)]:
        say(sentence)


@contextmanager
def _stopped_cleanly() -> Iterator[None]:
    before = {number: signal.signal(number, _stop) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield
    except KeyboardInterrupt as reason:
        again = shlex.join(["svmstudy", *sys.argv[1:]])
        say(f"Stopped{reason}. Finished work is stored. To go on, run the same command:\n  {again}")
        raise typer.Exit(1) from None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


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
    count: int | None, scheduler: str | None, cluster: str | None, root: Location
) -> "Workers":
    from ..execution import workarounds
    from ..operations.run import Workers, local_workers

    if cluster:
        from svmstudy.cluster.jobqueue import JobPool

        pool = JobPool(_profile(cluster), root)
        return Workers(lambda _: pool.connect(), pool.watch)
    if scheduler is None:
        return local_workers(count)
    file = None if "://" in scheduler else user_path(scheduler)
    is_file = file is not None and file.is_file()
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
    relative_error: RelativeError = None,
    absolute_error: AbsoluteError = None,
    most: Most = None,
    widen: Widen = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the jobs, and change nothing.")
    ] = False,
    # These three are for the job that ends a round.
    after_round_of: Annotated[int | None, typer.Option(hidden=True)] = None,
    after_array: Annotated[str | None, typer.Option(hidden=True)] = None,
    stored_data: Annotated[bool, typer.Option("--stored-data", hidden=True)] = False,
) -> None:
    """Submit what is missing as a Slurm array, and then a job that writes the report.

    With `until` or `widen`, each round's last job submits the next round.
    """
    from svmstudy.cluster.submission import SlurmStudy

    from ..finishing.run import Goals
    from ..finishing.submitting import Chain
    from ..operations.run import block_limit, load_for_running
    from ..store.prepare import planned_store, prepare_store, store_path

    block_seconds = block_limit(block_time, "--block-time")
    profile = _profile(cluster)
    goals = Goals(relative_error, absolute_error, most, widen)
    study = goals.applied_to(load_for_running(scenario, replicates, out if stored_data else None))
    assert study.file is not None
    root = store_path(study, out)
    flags = ["--replicates", str(study.replicates), *goals.flags]
    flags += ["--block-time", f"{block_seconds:f}"] if block_seconds else []
    flags += ["--stored-data"] if study.tables else []
    jobs, store = SlurmStudy(profile, study.name, study.file, root, flags), shlex.quote(str(root))
    if after_round_of is None and (queued := jobs.queued()):
        known = f"The store has jobs in the queue: {', '.join(map(str, queued))}"
        advice = f"To end them, run: svmstudy cancel {store}"
        if jobs.work in queued.values() and not (replace or retry_failed):
            say(f"{known}. They have this work in hand, so nothing is submitted. {advice}")
            return
        say(f"Warning: {known}. They stay, and may do some of the same fits as the new ones.")
    prepared = (planned_store if dry_run else prepare_store)(root, study, replace or ())
    chain = Chain(jobs, study, retry_failed)
    if after_round_of is not None:
        _tell(chain.go_on(prepared, after_round_of, after_array))
    elif dry_run:
        chain.show(prepared)
    else:
        chain.submit(prepared)
        say(f"Logs are in {jobs.logs}. For progress, run: svmstudy status {store}")


def cancel(store: StoreArgument) -> None:
    """Cancel a submitted study's jobs, and so its further rounds. What they stored stays."""
    from svmstudy import cancel

    jobs = cancel(store)
    print(f"Cancelled the jobs {', '.join(jobs)}" if jobs else "The store has no jobs in the queue")
