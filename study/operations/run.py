"""`svmstudy.run`, and the steps that the command line shares with it."""

import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import xarray as xr
from distributed import Client

from ..errors import require
from ..execution.dispatch import Dispatcher
from ..execution.duration import parse_duration
from ..execution.job import Job
from ..execution.local import allotted_cpus, local_client
from ..execution.plan import Plan, Shard, missing_chunks, shard_numbers
from ..spec.load import ScenarioLike, load_scenario
from ..spec.model import Group, Scenario
from ..store.catalogue import Catalogue
from ..store.chunks import FAILURE, ResultArray
from ..store.describe import versions
from ..store.prepare import prepare_store, store_path
from ..store.read import open_results
from .audit import audit
from .stored import load_beside


@dataclass(frozen=True)
class Workers:
    """Where tasks run. `connect` is entered only if there is work, and `watch` is called often."""

    connect: Callable[[Plan], AbstractContextManager[Client]]
    watch: Callable[[], None] = lambda: None


def local_workers(count: int | None) -> Workers:
    require(count is None or 1 <= count <= 1024, f"workers must be from 1 to 1,024, got {count}")

    def connect(plan: Plan) -> AbstractContextManager[Client]:
        chunks = sum(int(left.sum()) for left in plan.left)
        return local_client(min(count or allotted_cpus(), chunks))

    return Workers(connect)


def load_for_running(
    source: ScenarioLike, replicates: int | None, tables_from: Path | None = None
) -> Scenario:
    """A wrong derivative would give wrong fits, so own components are audited on every run."""
    if tables_from:
        scenario = load_beside(Catalogue.at(tables_from), source, replicates)
    else:
        scenario = load_scenario(source, replicates=replicates)
    audit(scenario)
    return scenario


def block_limit(given: float | str | None, place: str) -> float | None:
    if given is None:
        return None
    seconds = parse_duration(given, place) if isinstance(given, str) else float(given)
    require(0.001 <= seconds <= 1e8, f"{place} must be from 0.001 to 1e8 seconds, got {given}")
    return seconds


def execute(
    groups: Sequence[Group],
    plan: Plan,
    workers: Workers,
    deadline: float | None = None,
    block_seconds: float | None = None,
) -> None:
    """`deadline` is on the clock of `time.monotonic`."""

    def watch() -> None:
        if deadline is not None and time.monotonic() >= deadline:
            raise KeyboardInterrupt(" at the time limit")
        workers.watch()

    if plan.fits:
        with workers.connect(plan) as client:
            Dispatcher(
                client, Job(groups, plan.arrays, versions(), block_seconds), plan, watch
            ).run()


def has_failures(scenario: Scenario, arrays: Sequence[ResultArray], shard: Shard) -> bool:
    shards = shard_numbers(scenario, arrays, shard.count)
    return any(
        (array.present(FAILURE) & (own == shard.index)).any()
        for array, own in zip(arrays, shards, strict=True)
    )


def run(
    scenario: ScenarioLike,
    *,
    out: str | Path | None = None,
    workers: int | None = None,
    client: Client | None = None,
    replicates: int | None = None,
    replace: str | Sequence[str] = (),
    retry_failed: bool = False,
    block_time: float | str | None = None,
) -> xr.DataTree:
    """Run what is missing from the store, and open it.

    Parameters
    ----------
    scenario
        A shipped name, a path, a dict or a Scenario.
    out
        The store; by default results/NAME.zarr.
    workers
        The number of local processes; by default one for each CPU.
    client
        A Dask client to use in their place. Its workers must see `out`.
    replicates
        Overrides the scenario's count.
    replace
        Labels whose stored results may be set aside, if their spec has changed or they lack a
        correction.
    retry_failed
        Run again the blocks that hold a failed fit.
    block_time
        Seconds, or text such as "10m". One method's block that takes longer is recorded as failed.

    Returns
    -------
    xarray.DataTree
        As from `open_results`.

    Examples
    --------
    >>> tree = run("lin2002", replicates=10)  # doctest: +SKIP
    """
    block_seconds = block_limit(block_time, "block_time")
    require(client is None or workers is None, "give workers or client, not both")
    where = Workers(lambda _: nullcontext(client)) if client else local_workers(workers)
    study = load_for_running(scenario, replicates)
    root = store_path(study, out)
    arrays = prepare_store(root, study, [replace] if isinstance(replace, str) else replace)
    plan = Plan(arrays, missing_chunks(study, arrays, Shard(), retry_failed))
    execute(study.groups, plan, where, block_seconds=block_seconds)
    if has_failures(study, arrays, Shard()):
        warnings.warn(f"some fits failed. See `svmstudy status {root}`", RuntimeWarning, 2)
    return open_results(root)
