"""The steps of one round of a run."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from distributed import Client

from ..errors import require
from ..execution.dispatch import Dispatcher
from ..execution.duration import parse_duration
from ..execution.job import Job
from ..execution.local import allotted_cpus, local_client
from ..execution.plan import Plan, Shard, shard_numbers
from ..spec.load import ScenarioLike, load_scenario
from ..spec.model import Group, Scenario
from ..store.catalogue import Catalogue
from ..store.chunks import FAILURE, ResultArray
from ..store.corrections import versions
from ..store.repeats import compare_repeats, costs_of_repeats
from .audit import audit
from .stored import load_beside


@dataclass(frozen=True)
class Workers:
    """Where tasks run. `connect` is entered only if there is work, and gets the plan unless more
    may follow. `watch` is called often."""

    connect: Callable[[Plan | None], AbstractContextManager[Client]]
    watch: Callable[[], None] = lambda: None


def local_workers(count: int | None) -> Workers:
    require(count is None or 1 <= count <= 1024, f"workers must be from 1 to 1,024, got {count}")

    def connect(plan: Plan | None) -> AbstractContextManager[Client]:
        chunks = sum(int(left.sum()) for left in plan.left) if plan else sys.maxsize
        return local_client(min(count or allotted_cpus(), chunks))

    return Workers(connect)


def load_for_running(
    source: ScenarioLike, replicates: int | None, tables_from: str | None = None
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
        for cost in costs_of_repeats(plan.arrays, plan.missing):
            print(cost, file=sys.stderr, flush=True)
        with workers.connect(plan) as client:
            Dispatcher(
                client, Job(groups, plan.arrays, versions(), block_seconds), plan, watch
            ).run()
        compare_repeats(plan.arrays, plan.missing)


def has_failures(scenario: Scenario, arrays: Sequence[ResultArray], shard: Shard) -> bool:
    shards = shard_numbers(scenario, arrays, shard.count)
    return any(
        (array.present(FAILURE) & (own == shard.index)).any()
        for array, own in zip(arrays, shards, strict=True)
    )
