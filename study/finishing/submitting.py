"""A study as Slurm jobs: an array of shards, and a job after it that reports or goes on."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from svmstudy.cluster.slurm import SlurmJob
from svmstudy.cluster.submission import SlurmStudy, Submission

from ..errors import StoreError
from ..execution.plan import Plan, Shard, missing_chunks, unfinished_shards
from ..spec.model import Scenario
from ..store.catalogue import Ending
from ..store.prepare import Prepared
from ..store.repeats import costs_of_repeats
from .run import next_round


@dataclass(frozen=True)
class Chain:
    """`flags` go to every job but the report's."""

    jobs: SlurmStudy
    study: Scenario
    flags: Sequence[str]
    retry_failed: bool

    def show(self, prepared: Prepared) -> None:
        shards = self._shards(prepared)
        print(f"{self._array(shards)}\n" if shards else "# No fits are missing.")
        print(self._last(prepared, SlurmJob("ARRAY_JOB_ID") if shards else None))

    def submit(self, prepared: Prepared) -> None:
        shards, count = self._shards(prepared), self.jobs.profile.jobs
        self.jobs.logs.mkdir(parents=True, exist_ok=True)  # without it a job fails with no output
        array = self._array(shards).submit() if shards else None
        print(
            f"Array job {array}: {len(shards)} of {count} shards"
            if array
            else "No fits are missing"
        )
        last = self._last(prepared, array).submit()
        print(f"Round job {last}" if self.study.has_rounds else f"Report job {last}")

    def go_on(self, prepared: Prepared, fits_before: int) -> Ending:
        """After an array that had `fits_before` to run. What it left undone, as at a time limit,
        is submitted again, unless it did nothing at all."""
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
        return self.jobs.array(shards, [*self.flags, *["--retry-failed"] * self.retry_failed])

    def _last(self, prepared: Prepared, array: SlurmJob | None) -> Submission:
        if not self.study.has_rounds:
            return self.jobs.report(array)
        fits = f"--after-round-of={_missing_fits(prepared)}"
        return self.jobs.next_round(array, [*self.flags, fits])


def _missing_fits(prepared: Prepared) -> int:
    return Plan(prepared.arrays, missing_chunks(*prepared, Shard())).fits
