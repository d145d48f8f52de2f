"""Tuning rules: by which metric, over what, and in which direction."""

from dataclasses import dataclass
from typing import Any

import xarray as xr

from svmstudy.errors import require, unknown

from .datasets import stored_name
from .meanings import better_of, measure_of, stored
from .scoring import main_score, uses_labels

OVER = ("replicate", "mean")
BEST = {"lower": "least", "higher": "greatest"}


@dataclass(frozen=True)
class Wish:
    """What a caller asks of tuning. The rest comes from the store."""

    metric: str | None = None
    over: str | None = None
    better: str | None = None

    def __post_init__(self) -> None:
        require(not self.over or self.over in OVER, unknown("value of over", self.over, OVER))
        known = self.better is None or self.better in [*BEST]
        require(known, unknown("value of better", self.better, BEST))


@dataclass(frozen=True)
class Rule:
    metric: str
    over: str
    better: str
    warning: str

    @classmethod
    def of(cls, dataset: xr.Dataset, wish: Wish) -> "Rule":
        if wish.metric is None:
            given = stored(dataset, "select") or {"metric": main_score(dataset), "over": "mean"}
        else:
            given = {"metric": wish.metric, "over": "replicate"}
        metric = stored_name(given["metric"], dataset)
        known = better_of(dataset, metric)
        better = wish.better or known or "lower"
        warning = ""
        if not (wish.better or known):
            warning = (
                f"tuning took the least {metric}, on the assumption that lower is better. Say "
                f'"lower" or "higher" with --better or better=, or in the scenario, as in '
                f'select = {{ metric = "{metric}", better = "higher" }}.'
            )
        elif known and better != known and wish.metric is None:
            # The direction was perhaps meant for another group's metric.
            warning = f"tuning took the {BEST[better]} {metric}, although {known} is better."
        return cls(metric, wish.over or given["over"], better, warning)

    def attributes(self, dataset: xr.Dataset) -> dict[str, Any]:
        """Those of the dataset once it is tuned."""
        kept = {key: value for key, value in dataset.attrs.items() if key != "tuning_warning"}
        said = {"tuning": self._words(dataset), "tuned_by": self.metric, "over": self.over}
        warning = {"tuning_warning": self.warning} if self.warning else {}
        return kept | said | {"better": self.better} | warning

    def _words(self, dataset: xr.Dataset) -> str:
        if self.over == "replicate":
            words, oracle = f"{BEST[self.better]} {self.metric} on each replicate", ""
        else:
            words, oracle = f"{BEST[self.better]} mean {self.metric}", "it pools the replicates"
        if measure_of(dataset, self.metric).oracle:
            oracle = "it uses the test labels" if uses_labels(dataset) else "it uses the true p"
        return f"{words} (an oracle: {oracle})" if oracle else words
