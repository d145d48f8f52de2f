"""Run what is missing, look at the results, ask for more, and again."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from pathlib import Path

from ..execution.plan import Plan, Shard, missing_chunks
from ..operations.run import Workers, execute
from ..spec.model import Scenario
from ..store.catalogue import Catalogue, Ending
from ..store.prepare import Prepared, prepare_store, record_ending
from ..store.read import open_results


def next_round(root: Path, study: Scenario) -> Prepared | Ending:
    """Either answer is committed. Nothing is decided on part of a round, which is what a run
    finds if another has just begun the next."""
    from .review import review  # loads the analysis, which a shard does not need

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
    root: Path,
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
