"""A study as Slurm jobs: an array of shards, and a job after it that reports or goes on."""

import os
import sys
from dataclasses import dataclass

from svmstudy.cluster.slurm import SlurmJob
from svmstudy.cluster.submission import SlurmStudy, Submission, cancel_jobs

from ..errors import StoreError
from ..execution.plan import Plan, Shard, missing_chunks, unfinished_shards
from ..spec.model import Scenario
from ..store.catalogue import Catalogue, Ending
from ..store.prepare import Prepared
from ..store.repeats import costs_of_repeats
from ..store.storage import storage_at
from .run import next_round


def cancel(store: str | os.PathLike[str]) -> list[str]:
    """Cancel the Slurm jobs that `svmstudy submit` made for a store, and so its further rounds.

    It waits until they have ended. What they stored stays, and `submit` goes on from there.

    Parameters
    ----------
    store : str or path

    Returns
    -------
    list of str
        The numbers of the jobs that were cancelled. An array counts as one.

    Examples
    --------
    On a node of the cluster::

        svmstudy.cancel("results/lin2002.zarr")
    """
    storage = storage_at(store)
    if not (cancelled := cancel_jobs(storage.locate())):
        Catalogue.at(storage)  # since a name that was mistyped has no jobs either
    return cancelled


@dataclass(frozen=True)
class Chain:
    jobs: SlurmStudy
    study: Scenario
    retry_failed: bool

    def show(self, prepared: Prepared) -> None:
        shards = self._shards(prepared)
        print(f"{self._array(shards)}\n" if shards else "# No fits are missing.")
        print(self._last(prepared, SlurmJob("ARRAY_JOB_ID") if shards else None, shards))

    def submit(self, prepared: Prepared) -> None:
        shards, count = self._shards(prepared), self.jobs.profile.jobs
        self.jobs.logs.mkdir(parents=True, exist_ok=True)  # without it a job fails with no output
        array = self._array(shards).submit() if shards else None
        print(
            f"Array job {array}: {len(shards)} of {count} shards"
            if array
            else "No fits are missing"
        )
        last = self._last(prepared, array, shards).submit()
        print(f"Round job {last}" if self.study.has_rounds else f"Report job {last}")

    def go_on(self, prepared: Prepared, fits_before: int, array: str | None) -> Ending:
        """After an array, given as JOB:SHARD,SHARD, that had `fits_before` to run. What it left
        undone, as at a time limit, is submitted again, unless it was cancelled or did nothing."""
        number, _, shards = (array or "").partition(":")
        if array and self.jobs.was_cancelled(number, [*map(int, shards.split(","))]):
            self._report()
            return Ending(
                [], [f"job {number} was cancelled, so no round follows. To go on, submit again"]
            )
        if (missing := _missing_fits(prepared)) and missing == fits_before:
            self._report()
            raise StoreError(
                f"the last round's jobs stored none of its {missing:,} fits. See the logs in "
                f"{self.jobs.logs}, and submit again"
            )
        following = prepared if missing else next_round(self.jobs.store, self.study)
        if isinstance(following, Ending):
            self._report()
            return following
        self.submit(following)
        return Ending([], [])

    def _report(self) -> None:
        print(f"Report job {self.jobs.report(None).submit()}")

    def _shards(self, prepared: Prepared) -> list[int]:
        if any(array.repeats for array in prepared.arrays):
            for cost in costs_of_repeats(prepared.arrays, missing_chunks(*prepared, Shard())):
                print(cost, file=sys.stderr, flush=True)
        return unfinished_shards(*prepared, self.jobs.profile.jobs, self.retry_failed)

    def _array(self, shards: list[int]) -> Submission:
        return self.jobs.array(shards, ["--retry-failed"] * self.retry_failed)

    def _last(self, prepared: Prepared, array: SlurmJob | None, shards: list[int]) -> Submission:
        if not self.study.has_rounds:
            return self.jobs.report(array)
        flags = [f"--after-round-of={_missing_fits(prepared)}"]
        flags += [f"--after-array={array.number}:{','.join(map(str, shards))}"] if array else []
        return self.jobs.next_round(array, flags)


def _missing_fits(prepared: Prepared) -> int:
    return Plan(prepared.arrays, missing_chunks(*prepared, Shard())).fits
