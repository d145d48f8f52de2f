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
from ..execution.compute import Job
from ..execution.dispatch import Dispatcher
from ..execution.local import allotted_cpus, local_client
from ..execution.plan import Plan, Shard, missing_chunks, shard_numbers
from ..spec.load import Source, load_scenario
from ..spec.model import Group, Scenario
from ..store.chunks import FAILURE, ResultArray
from ..store.describe import versions
from ..store.prepare import prepare_store, store_path
from ..store.read import open_results
from .audit import audit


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


def load_for_running(source: Source, replicates: int | None) -> Scenario:
    """A wrong derivative would give wrong fits, so own components are audited on every run."""
    scenario = load_scenario(source, replicates=replicates)
    audit(scenario)
    return scenario


def execute(
    groups: Sequence[Group], plan: Plan, workers: Workers, deadline: float | None = None
) -> None:
    """`deadline` is on the clock of `time.monotonic`."""

    def watch() -> None:
        if deadline is not None and time.monotonic() >= deadline:
            raise KeyboardInterrupt(" at the time limit")
        workers.watch()

    if plan.fits:
        with workers.connect(plan) as client:
            Dispatcher(client, Job(groups, plan.arrays, versions()), plan, watch).run()


def has_failures(scenario: Scenario, arrays: Sequence[ResultArray], shard: Shard) -> bool:
    shards = shard_numbers(scenario, arrays, shard.count)
    return any(
        (array.present(FAILURE) & (own == shard.index)).any()
        for array, own in zip(arrays, shards, strict=True)
    )


def run(
    scenario: Source,
    *,
    out: str | Path | None = None,
    workers: int | None = None,
    client: Client | None = None,
    replicates: int | None = None,
    replace: str | Sequence[str] = (),
    retry_failed: bool = False,
) -> xr.DataTree:
    """Run what is missing from the store, and open it.

    scenario: a shipped name, a path, a dict or a Scenario.
    out: the store; by default results/NAME.zarr.
    workers: the number of local processes; by default one for each CPU.
    client: a Dask client to use in their place. Its workers must see `out`.
    replicates: overrides the scenario's count.
    replace: labels whose stored results may be set aside, if their spec has changed.
    retry_failed: run again the blocks that hold a failed fit.
    """
    require(client is None or workers is None, "give workers or client, not both")
    where = Workers(lambda _: nullcontext(client)) if client else local_workers(workers)
    study = load_for_running(scenario, replicates)
    root = store_path(study, out)
    arrays = prepare_store(root, study, [replace] if isinstance(replace, str) else replace)
    execute(study.groups, Plan(arrays, missing_chunks(study, arrays, Shard(), retry_failed)), where)
    if has_failures(study, arrays, Shard()):
        warnings.warn(f"some fits failed. See `svmstudy status {root}`", RuntimeWarning, 2)
    return open_results(root)
