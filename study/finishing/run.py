"""`svmstudy.run`: run what is missing, look at the results, ask for more, and again."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from distributed import Client

from ..errors import require
from ..execution.plan import Plan, Shard, missing_chunks
from ..operations.run import (
    Workers,
    block_limit,
    execute,
    has_failures,
    load_for_running,
    local_workers,
)
from ..paths import Location
from ..spec.load import ScenarioLike, check_totals
from ..spec.model import Scenario
from ..spec.pairing import check_until
from ..spec.places import Place
from ..spec.until import DEFAULT_WIDEN, ERRORS, read_until
from ..store.catalogue import Catalogue, Ending
from ..store.prepare import Prepared, prepare_store, record_ending, store_path

if TYPE_CHECKING:
    import xarray as xr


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
    relative_error: float | None = None,
    absolute_error: float | None = None,
    most: int | None = None,
    widen: bool = False,
) -> "xr.DataTree":
    """Run what is missing from the store, and open it.

    Parameters
    ----------
    scenario
        A shipped name, a path, a dict or a Scenario.
    out
        The store, a folder or an s3:// URL; by default results/NAME.zarr.
    workers
        The number of local processes; by default one for each CPU.
    client
        A Dask client to use in their place. Its workers need no sight of `out`.
    replicates
        Overrides the scenario's count.
    replace
        Labels whose stored results may be set aside, if their spec has changed or they lack a
        correction.
    retry_failed
        Run again the blocks that hold a failed fit.
    block_time
        Seconds, or text such as "10m". One method's block that takes longer is recorded as failed.
    relative_error, absolute_error, most
        Add replicates until each mean has this standard error. They override those of `until`.
    widen
        As if every method had `widen = true`.

    Returns
    -------
    xarray.DataTree
        As from `open_results`.

    Examples
    --------
    >>> tree = run("lin2002", replicates=10)
    """
    from ..store.read import open_results

    block_seconds = block_limit(block_time, "block_time")
    require(client is None or workers is None, "give workers or client, not both")
    where = Workers(lambda _: nullcontext(client)) if client else local_workers(workers)
    goals = Goals(relative_error, absolute_error, most, widen)
    study = goals.applied_to(load_for_running(scenario, replicates))
    root = store_path(study, out)
    first = prepare_store(root, study, [replace] if isinstance(replace, str) else replace)
    last, ending = run_rounds(
        root, study, first, where, retry_failed=retry_failed, block_seconds=block_seconds
    )
    for sentence in ending.achieved:
        print(sentence, file=sys.stderr, flush=True)
    for sentence in ending.shortfalls:
        warnings.warn(sentence, RuntimeWarning, 2)
    if has_failures(*last, Shard()):
        warnings.warn(f"some fits failed. See `svmstudy status {root}`", RuntimeWarning, 2)
    return open_results(root)


@dataclass(frozen=True)
class Goals:
    """`until` and `widen` as options of a run, which overrule the scenario's."""

    relative_error: float | None = None
    absolute_error: float | None = None
    most: int | None = None
    widen: bool = False

    @property
    def flags(self) -> list[str]:
        """As a job's command line has them."""
        given = (f"--{key.replace('_', '-')}={value!r}" for key, value in self._until.items())
        return [*given, *["--widen"] * self.widen]

    @property
    def _until(self) -> dict[str, float]:
        return {k: v for k, v in asdict(self).items() if k != "widen" and v is not None}

    def applied_to(self, study: Scenario) -> Scenario:
        if self.widen:
            methods = {
                id(method): replace(method, widen=method.widen or DEFAULT_WIDEN)
                for method in (group.method for group in study.groups)
            }
            groups = (replace(group, method=methods[id(group.method)]) for group in study.groups)
            study = replace(study, groups=tuple(groups))
        if not (given := self._until):
            return study
        table = study.until.table() if study.until else {}
        if "most" in table:
            table["most"] = max(table["most"], study.replicates)
        if given.keys() & ERRORS:
            table = {key: value for key, value in table.items() if key not in ERRORS}
        require(table or given.keys() & ERRORS, "most needs a relative or an absolute error")
        place = Place("", "until")
        until = read_until(table | given, study.groups, study.replicates, place)
        if not study.until:
            check_until(until, study.groups, place)
        check_totals(study := replace(study, until=until), place)
        for caution in place.cautions:
            warnings.warn(caution, UserWarning, 3)
        return study


def next_round(root: Location, study: Scenario) -> Prepared | Ending:
    """Either answer is committed. Nothing is decided on part of a round, which is what a run
    finds if another has just begun the next."""
    # These load xarray and the analysis, which a shard does not need.
    from ..store.read import open_results
    from .review import review

    tree, prepared = open_results(root), prepare_store(root, study)
    if any(flags.any() for flags in missing_chunks(*prepared, Shard())):
        return prepared
    found = review(tree, Catalogue.at(root), study)
    if not found.steps:
        record_ending(root, ending := Ending(found.achieved, found.shortfalls))
        return ending
    print("\n  ".join(["Next round:", *found.steps]), file=sys.stderr, flush=True)
    return prepare_store(root, found.study, asked=found.wanted)


def run_rounds(
    root: Location,
    study: Scenario,
    prepared: Prepared,
    workers: Workers,
    *,
    shard: Shard | None = None,
    retry_failed: bool = False,
    deadline: float | None = None,
    block_seconds: float | None = None,
) -> tuple[Prepared, Ending]:
    """A shard runs its part of the round in hand, and decides nothing."""
    decides = study.has_rounds and not shard
    with _kept(workers) if decides else nullcontext(workers) as where:
        while True:
            plan = Plan(prepared.arrays, missing_chunks(*prepared, shard or Shard(), retry_failed))
            execute(prepared.scenario.groups, plan, where, deadline, block_seconds)
            following = next_round(root, study) if decides else Ending([], [])
            if isinstance(following, Ending):
                return prepared, following
            prepared, retry_failed = following, False


@contextmanager
def _kept(workers: Workers) -> Iterator[Workers]:
    """They stay from round to round, since batch jobs would have to queue again."""
    with ExitStack() as stack:
        client = cache(lambda: stack.enter_context(workers.connect(None)))
        yield Workers(lambda _: nullcontext(client()), workers.watch)
