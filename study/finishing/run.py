"""`svmstudy.run`."""

import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import xarray as xr
from distributed import Client

from ..errors import require
from ..execution.plan import Shard
from ..operations.run import Workers, block_limit, has_failures, load_for_running, local_workers
from ..spec.load import ScenarioLike
from ..store.prepare import prepare_store, store_path
from ..store.read import open_results
from .goals import Goals
from .rounds import run_rounds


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
