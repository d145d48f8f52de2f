"""A store's groups, each tuned by its rule, with what a reader should be warned of."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
import xarray as xr
from dask.local import get_sync

from svmstudy import Status
from svmstudy.errors import InputError, require, unknown
from svmstudy.store.corrections import correction_warnings

from ..estimates.choices import edges, noisy_choice, only_choices, with_changes
from ..estimates.coordinates import coordinate_names, coordinate_values, follows_n
from ..estimates.datasets import (
    PENDING,
    Results,
    as_names,
    describe_cell,
    field_of,
    groups_of,
    has_metric,
    is_pending,
    stored_name,
    without_vectors,
)
from ..estimates.meanings import (
    main_score,
    meaning_of,
    method_of,
    parameter_of,
    renamed,
    stored,
    variables_in,
)
from ..estimates.means import TROUBLE, computed, health
from ..estimates.tuning import (
    Overrides,
    TuningRule,
    competitors,
    tune,
    tuning_warnings,
    waiting_replicates,
)

LABELS = ("distribution", "method", "rule")
WIDEN = " A wider grid may do better: set `widen = true` for the method, or run with --widen."
LOADED_BYTES = 2**27  # of a tuned group
SMALL_STORE_BYTES = 2**25
TROUBLE_WORDS = {
    "inexact": "are not certified, and are included",
    "failed": "failed, and are {}",
    "failed later": "failed in a metric that was added later. They are left out of it, and keep "
    "their earlier scores",
    "not_separable": "have no solution (not separable), and are {}",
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
COLUMN_NAMES |= {"trend", "last_slope", "last_se", "last_from"}


@dataclass(frozen=True, eq=False)
class GroupView:
    """One group under one rule, tuned once for all the tables and figures that need it."""

    path: str
    whole: xr.Dataset
    overrides: Overrides = field(default_factory=Overrides)
    healths: dict[str, xr.Dataset] = field(default_factory=dict)  # shared by a group's rules
    estimates: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def path_labels(self) -> dict[str, str]:
        return dict(zip(LABELS, self.path.split("/"), strict=False))

    @property
    def labels(self) -> dict[str, str]:
        """As in a long table, where a rule is part of the method's label."""
        return dict(zip(("distribution", "method"), self.path.split("/", 1), strict=True))

    @property
    def group(self) -> str:
        """The path in the store, which has no rule's name."""
        return "/".join(self.path.split("/")[:2])

    @property
    def names(self) -> list[str]:
        return [self.labels["method"], self.path, self.group.partition("/")[2], self.group]

    def is_called(self, label: str) -> bool:
        """A method's label stands for all its rules."""
        return label in self.names

    def has(self, metric: str) -> bool:
        return has_metric(self.whole, metric)

    @cached_property
    def tuned(self) -> xr.Dataset:
        try:
            tuned = tune(self.whole, self.overrides)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None
        return tuned if without_vectors(tuned).nbytes > LOADED_BYTES else _loaded(tuned)

    @property
    def health(self) -> xr.Dataset:
        if self.group not in self.healths:
            self.healths[self.group] = health(self.whole)
        return self.healths[self.group]

    @property
    def has_scores(self) -> bool:
        scored = self.health[["certified", "inexact", "no_certificate", "one_class"]]
        return bool(scored.to_dataarray().any() or self._failed_later)

    @cached_property
    def _failed_later(self) -> int:
        """The fits that failed when they were repeated for more metrics, and so have scores."""
        if not self.health["failed"].any():
            return 0
        fields = without_vectors(self.whole).drop_vars("status").values()
        scores = sum(each.notnull().variable for each in fields)
        later = (self.whole["status"].variable == Status.FAILED.value) & (scores > 0)
        return int(computed({"count": later.sum()})["count"])

    def main_metrics(self) -> list[str]:
        """Those that a summary shows unasked."""
        first, *rest = self.drawn_metrics()
        by = self.tuned.attrs.get("tuned_by")
        return [*dict.fromkeys([first, str(by) if by in self.whole else first, *rest])]

    def drawn_metrics(self) -> list[str]:
        asked = [*self._shown("mean"), *(stored(self.whole, "formulas") or ())]
        return [*dict.fromkeys([*self.rate_metrics(), *filter(self.has, asked)])]

    def rate_metrics(self) -> list[str]:
        """The main ones, and the L2 error if λ follows a schedule or was tuned by it."""
        expected = (stored(self.whole, "expected") or {}).get("metric")
        method = method_of(self.whole)
        scheduled = isinstance(method.get("lambda"), dict if follows_n(self.whole) else dict | str)
        l2 = "l2_squared" if scheduled or self.tuned.attrs.get("tuned_by") == "l2_squared" else None
        own = method.get("metrics", [])
        asked = [name for name in ("sup_error", "excess_risk_no_majority") if name in own]
        wanted = dict.fromkeys([main_score(self.whole), expected, l2, *asked, *self._shown("rate")])
        return [name for name in wanted if name and self.has(name)] or [str(next(iter(self.whole)))]

    def _shown(self, how: str) -> list[str]:
        return [name for name in map(str, self.whole) if meaning_of(self.whole, name).shown == how]

    def troubles(self, metrics: Sequence[str]) -> Iterator[str]:
        """What became of the fits that are not sound, in a table of these metrics."""
        names = self.health.data_vars.keys() - {"largest_gap"}
        counts = {name: int(self.health.variables[name].values.sum()) for name in names}
        total = sum(counts.values())
        counts["failed later"] = self._failed_later
        counts["failed"] -= self._failed_later
        fate = "left out"
        if counting := [name for name in metrics if self._uses_only_status(name)]:
            others = f"left out of all but {' and '.join(counting)}"
            fate = "included" if len(counting) == len(metrics) else others
        for name, words in TROUBLE_WORDS.items():
            if count := counts[name]:
                yield f"{self.group}: {count:,} of {total:,} fits {words.format(fate)}."

    def _uses_only_status(self, metric: str) -> bool:
        """It is the one field that every fit has, whatever became of it."""
        return {*variables_in(self.whole, metric)} & {*self.whole} == {"status"}

    @cached_property
    def warnings(self) -> list[str]:
        return [*self._warnings()]

    def _warnings(self) -> Iterator[str]:
        unfinished = self.health["missing"].any() or PENDING in self.whole.coords
        if unfinished and (waiting := waiting_replicates(self.whole, self.overrides)):
            yield (
                f"{self.path}: {waiting:,} {'sample is' if waiting == 1 else 'samples are'} left "
                "out until all the values that tuning chooses from have run."
            )
        yield from (f"{self.group}: {text}." for text in correction_warnings(self.whole.attrs))
        yield from (f"{self.path}: {text}" for text in tuning_warnings(self.tuned))
        yield from self._edge_warnings()
        if self.tuned.attrs.get("over") == "replicate":
            rule = TuningRule.of(self.whole, self.overrides)
            if rule.second_set and (text := noisy_choice(self.tuned, rule)):
                yield f"{self.path}: {text}"

    def gaps_in(self, metric: str) -> Iterator[str]:
        """Fits that ran well, and still give no finite score."""
        scored = self.tuned["status"].variable <= Status.ONE_CLASS.value
        values = field_of(self.tuned, metric).variable
        scored = scored.set_dims({**scored.sizes, **values.sizes})
        pending = is_pending(self.tuned, variables_in(self.tuned, metric))
        if count := int((scored & values.isnull() & pending).sum()):
            yield f"{self.path}: {metric} was added later, and has not yet run for {count:,} fits."
        if count := int((scored & values.isnull() & ~pending).sum()):
            by = self.tuned.attrs.get("tuned_by", metric)
            what = "it" if by == metric else f"it, or the tuning metric {by},"
            yield (
                f"{self.path}: {metric} is missing for {count:,} of {int(scored.sum()):,} fits, "
                f"since {what} has no meaning there or cannot be computed."
            )
        if count := int((abs(values) == float("inf")).sum()):
            yield (
                f"{self.path}: {metric} is infinite for {count:,} of {int(scored.sum()):,} fits, "
                "so no mean that holds them is finite. Quantiles can be."
            )

    def _edge_warnings(self) -> Iterator[str]:
        tuned, widens = self.tuned, stored(self.whole, "widen")
        if any(edges(tuned)):  # a wider grid is no use where the fits have stopped changing
            tuned = only_choices(tune(with_changes(self.whole, self.overrides), self.overrides))
        for name, end, shares in edges(tuned):
            least = min(tuned[name].attrs["grid"])
            # Whole numbers stay whole and positive, as a count of neighbours must.
            is_floor = end == "least" and least == 1 and isinstance(least, int)
            advice = "" if widens or is_floor else WIDEN
            yield (
                f"{self.path}: the best {name} lies on the grid's edge (its {end} value)"
                f"{self._where(shares)}.{advice}"
            )

    def _where(self, shares: "pd.Series[float]") -> str:
        """The cell with the largest share, and how many others there are."""
        cell = shares.index.to_frame().iloc[[int(shares.argmax())]].to_dict("records")[0]
        by_sample = self.tuned.attrs["over"] == "replicate"
        often = f" in {shares.max():.0%} of samples" if by_sample else ""
        others = len(shares) - 1
        elsewhere = f", and in {others} other {'row' if others == 1 else 'rows'}" if others else ""
        return f"{often} at {describe_cell({str(k): v for k, v in cell.items()})}{elsewhere}"


Function = TypeVar("Function", bound=Callable[..., Any])


def once_for_each_view(function: Function) -> Function:
    """The report asks for the same estimates for several tables and figures."""

    @wraps(function)
    def remembered(view: GroupView, *arguments: Any) -> Any:
        if (key := (function, *arguments)) not in view.estimates:
            view.estimates[key] = function(view, *arguments)
        return view.estimates[key]

    return cast(Function, remembered)


class Views(list[GroupView]):
    """Stands for their store in any function that makes a table, and saves tuning them again."""


Study = Results | Views


def views_of(study: Study, overrides: Overrides | None = None) -> Views:
    if isinstance(study, Views):
        return study
    groups = groups_of(study)
    require(groups, "the store holds no results")
    # A small store is read at once, and here. Even looking for a cluster would take longer.
    if sum(without_vectors(data).nbytes for data in groups.values()) <= SMALL_STORE_BYTES:
        groups = {path: _loaded(data, scheduler=get_sync) for path, data in groups.items()}
    overrides = overrides or Overrides()
    if overrides.metric is None:
        by_rule = (competitors(path, data) for path, data in groups.items())
        groups = {path: data for each in by_rule for path, data in each.items()}
    healths: dict[str, xr.Dataset] = {}
    return Views(
        GroupView(path, set_apart(data), overrides, healths) for path, data in groups.items()
    )


def _loaded(dataset: xr.Dataset, **options: Any) -> xr.Dataset:
    """But for its vectors, which are read only if they are asked for."""
    loaded = without_vectors(dataset).compute(**options)
    if len(loaded.variables) == len(dataset.variables):
        return loaded
    return dataset.assign_coords(loaded.coords).assign(loaded.data_vars)


def by_distribution(views: Sequence[GroupView]) -> dict[str, list[GroupView]]:
    found: dict[str, list[GroupView]] = {}
    for view in views:
        found.setdefault(view.labels["distribution"], []).append(view)
    return found


def one_for_each_group(views: list[GroupView]) -> list[GroupView]:
    """Under its first rule."""
    first: dict[str, GroupView] = {}
    for view in views:
        first.setdefault(view.group, view)
    return [*first.values()]


def set_apart(dataset: xr.Dataset) -> xr.Dataset:
    """Rename the grids that have the name of a result, as a user's kernel can bring about."""
    grids = [*map(str, dataset.dims)]
    kept = [name for name in grids if parameter_of(dataset, name).role == "kept"]
    return renamed(dataset, ESTIMATE_NAMES.intersection(grids) | COLUMN_NAMES.intersection(kept))


def chosen_metrics(views: list[GroupView], metrics: str | Sequence[str]) -> list[str]:
    names = as_names(metrics, "metric")
    return [stored_name(name, *(view.whole for view in views)) for name in names]


def known_coordinates(views: Sequence[GroupView]) -> list[str]:
    return [*dict.fromkeys(name for view in views for name in coordinate_names(view.whole))]


def dimensions_behind(views: Iterable[GroupView], factors: Iterable[str]) -> set[str]:
    """Those on which the factors depend that are formulas of coordinates."""
    views = [*views]
    formulas = [name for name in factors if name not in known_factors(views)]
    found = (coordinate_values(view.whole, formula) for view in views for formula in formulas)
    return {str(name) for values in found if values is not None for name in values.dims}


def known_factors(views: Sequence[GroupView]) -> list[str]:
    dimensions = (str(name) for view in views for name in view.whole.dims if name != "replicate")
    return [*dict.fromkeys([*LABELS, "metric", *dimensions])]


def narrowed(
    views: Sequence[GroupView], where: Mapping[str, Sequence[Any]], keep: Collection[str] = ()
) -> list[GroupView]:
    """Only the labels and values in `where`. Its dimensions and those in `keep` are not tuned.

    A group that lacks one of those dimensions stays.
    """
    for name, wanted in where.items():
        values = [*dict.fromkeys(value for view in views for value in _values(view, name))]
        for value in wanted:
            require(positions(values, [value]), unknown(name, value, map(str, values)))
    healths: dict[str, xr.Dataset] = {}
    found = (_narrowed(view, where, keep, healths) for view in views)
    return [view for view in found if view]


def _values(view: GroupView, factor: str) -> list[Any]:
    if factor in LABELS:
        return [label for name, label in view.path_labels.items() if name == factor]
    return view.whole[factor].values.tolist() if factor in view.whole.dims else []


def positions(values: Sequence[Any], wanted: Sequence[Any]) -> list[int]:
    """A number may be given as text, and to the six digits that a table shows."""
    found = set()
    for given in wanted:
        hits = [i for i, value in enumerate(values) if value == given or str(value) == str(given)]
        found |= {*(hits or (i for i, value in enumerate(values) if _is_near(value, given)))}
    return sorted(found)


def _is_near(value: Any, given: Any) -> bool:
    try:
        tolerance = 5e-6 if isinstance(value, float) else 0
        return not isinstance(value, str) and math.isclose(value, float(given), rel_tol=tolerance)
    except (TypeError, ValueError):
        return False


def _narrowed(
    view: GroupView,
    where: Mapping[str, Sequence[Any]],
    keep: Collection[str],
    healths: dict[str, xr.Dataset],
) -> GroupView | None:
    whole = view.whole
    for name, wanted in where.items():
        if values := _values(view, name):
            if not (chosen := positions(values, wanted)):
                return None
            whole = whole if name in LABELS else whole.isel({name: np.array(chosen)})
    for name in {*where, *keep} & {*map(str, whole.dims)}:
        if parameter_of(whole, name).role == "tuned":
            kept = whole[name].assign_attrs(role="kept").variable
            whole = set_apart(whole.assign_coords({name: kept}))
    if taken := {"rule", "best"} & {*map(str, whole.dims)}:
        whole = renamed(whole, taken)
    return view if whole is view.whole else replace(view, whole=whole, healths=healths)
