"""One group of a store, tuned by its rule, with what a reader should be warned of."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd
import xarray as xr

from svmstudy import Status
from svmstudy.errors import InputError, require
from svmstudy.store.corrections import correction_warnings

from ..estimates.datasets import Results, describe_cell, groups_of, without_vectors
from ..estimates.meanings import measure_of, method_of, parameter_of, renamed, stored
from ..estimates.means import TROUBLE, health
from ..estimates.rules import Wish
from ..estimates.scoring import main_score, scoring_of
from ..estimates.selection import choices, tune, tuned_parameters

OFTEN = 0.15  # the share of optima on a grid's edge that earns a warning
LOADED_BYTES = 2**27
TROUBLE_WORDS = {
    "inexact": "are not certified, and are included",
    "failed": "failed, and are left out",
    "not_separable": "have no solution (not separable), and are left out",
    "missing": "have not run",
}
# Any grid can become a dimension of an estimate, and a kept one becomes a column of each table.
ESTIMATE_NAMES = {
    "estimate",
    "se",
    "low",
    "high",
    "replicates",
    "zeros",
    "total",
    "variance",
    *TROUBLE,
}
COLUMN_NAMES = {"distribution", "method", "metric", "baseline", "parameter", "value", "tuning", "q"}
COLUMN_NAMES |= {"quantity", "ratio", "sizes", "slope", "log_power", "tolerance", "source"}


@dataclass(frozen=True, eq=False)
class GroupView:
    """One group, tuned once for all the tables and figures that need it."""

    path: str
    whole: xr.Dataset
    wish: Wish = field(default_factory=Wish)

    @property
    def labels(self) -> dict[str, str]:
        return dict(zip(("distribution", "method"), self.path.split("/"), strict=True))

    def is_called(self, label: str) -> bool:
        return label in (self.path, self.labels["method"])

    @cached_property
    def tuned(self) -> xr.Dataset:
        try:
            tuned = tune(self.whole, self.wish)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None
        if without_vectors(tuned).nbytes > LOADED_BYTES:
            return tuned
        loaded = without_vectors(tuned).compute()  # vectors are read only if they are asked for
        return tuned.assign_coords(loaded.coords).assign(loaded.data_vars)

    @cached_property
    def health(self) -> xr.Dataset:
        return health(self.whole)

    @property
    def has_scores(self) -> bool:
        scored = self.health[["certified", "inexact", "no_certificate", "one_class"]]
        return bool(scored.to_dataarray().any())

    def main_metrics(self, *also: Any) -> list[str]:
        expected = (stored(self.whole, "expected") or {}).get("metric")
        own = method_of(self.whole).get("metrics", [])
        asked = [name for name in ("sup_error", "excess_risk_no_majority") if name in own]
        wanted = dict.fromkeys([main_score(self.whole), expected, *also, *asked])
        return [str(name) for name in wanted if name in self.whole] or [str(next(iter(self.whole)))]

    def rate_metrics(self) -> list[str]:
        """The main ones, and the L2 error if λ follows a schedule or was tuned by it."""
        penalty = method_of(self.whole).get("lambda")
        for_rates = isinstance(penalty, dict) or self.tuned.attrs.get("tuned_by") == "l2_squared"
        return self.main_metrics("l2_squared" if for_rates else None)

    def warnings(self) -> Iterator[str]:
        counts = self.health.drop_vars("largest_gap", errors="ignore").sum()
        total = int(counts.to_dataarray().sum())
        for name in TROUBLE:
            if count := int(counts[name]):
                yield f"{self.path}: {count:,} of {total:,} fits {TROUBLE_WORDS[name]}."
        yield from (f"{self.path}: {text}." for text in correction_warnings(self.whole.attrs))
        rule = self.tuned.attrs
        if "tuning_warning" in rule:
            yield f"{self.path}: {rule['tuning_warning']}"
        yield from self._edge_warnings()
        if rule.get("over") == "replicate" and measure_of(self.whole, rule["tuned_by"]).noisy:
            scoring = scoring_of(self.whole)
            basis = scoring.basis if scoring else f"{rule['points']:,} Sobol points"
            yield (
                f"{self.path}: tuning by {rule['tuned_by']} on each replicate profits from the "
                f"noise of its {basis}, which biases that score "
                f"{'low' if rule['better'] == 'lower' else 'high'}."
            )

    def gaps_in(self, metric: str) -> Iterator[str]:
        """Fits that ran well, and still give no finite score."""
        scored = self.tuned["status"] <= Status.ONE_CLASS.value
        if count := int((scored & self.tuned[metric].isnull()).sum()):
            by = self.tuned.attrs.get("tuned_by", metric)
            what = "it" if by == metric else f"it, or the tuning metric {by},"
            yield (
                f"{self.path}: {metric} is missing for {count:,} of {int(scored.sum()):,} fits, "
                f"since {what} has no meaning there or cannot be computed."
            )
        if count := int((abs(self.tuned[metric]) == float("inf")).sum()):
            yield (
                f"{self.path}: {metric} is infinite for {count:,} of {int(scored.sum()):,} fits, "
                "so no mean that holds them is finite. Quantiles can be."
            )

    def _edge_warnings(self) -> Iterator[str]:
        for name in tuned_parameters(self.tuned):
            grid = self.tuned[name].attrs["grid"]
            if isinstance(grid[0], str) or len(grid) < 3:
                continue
            ends = {"least": min(grid), "largest": max(grid)}
            shares = choices(self.tuned, name)["estimate"].sel({name: [*ends.values()]}).fillna(0)
            often = shares.where(shares.sum(name) >= OFTEN, 0)
            for position, end in enumerate(ends):
                at_end = often.isel({name: position}).to_series()
                if len(hits := at_end[at_end >= OFTEN / 2]):
                    yield (
                        f"{self.path}: the best {name} lies on the grid's edge (its {end} value)"
                        f"{self._where(hits)}. A wider grid may do better."
                    )

    def _where(self, shares: "pd.Series[float]") -> str:
        """The cell with the largest share, and how many others there are."""
        cell = shares.index.to_frame().iloc[[int(shares.argmax())]].to_dict("records")[0]
        by_sample = self.tuned.attrs["over"] == "replicate"
        often = f" in {shares.max():.0%} of samples" if by_sample else ""
        others = len(shares) - 1
        elsewhere = f", and in {others} other {'row' if others == 1 else 'rows'}" if others else ""
        return f"{often} at {describe_cell({str(k): v for k, v in cell.items()})}{elsewhere}"


Study = Results | list[GroupView]


def views_of(study: Study, wish: Wish | None = None) -> list[GroupView]:
    if isinstance(study, list):
        return study
    groups = groups_of(study)
    require(groups, "the store holds no results")
    return [GroupView(path, set_apart(data), wish or Wish()) for path, data in groups.items()]


def set_apart(dataset: xr.Dataset) -> xr.Dataset:
    """Rename the grids that have the name of a result, as a user's kernel can bring about."""
    grids = [*map(str, dataset.dims)]
    kept = [name for name in grids if parameter_of(dataset, name).role == "kept"]
    return renamed(dataset, ESTIMATE_NAMES.intersection(grids) | COLUMN_NAMES.intersection(kept))
