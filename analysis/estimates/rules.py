"""Tuning rules: by which metric, over what, and in which direction."""

import json
from dataclasses import dataclass
from typing import Any

import xarray as xr

from svmstudy.errors import require, unknown

from .datasets import stored_name
from .meanings import better_of, measure_of, parameter_of, stored
from .scoring import main_score, uses_labels

OVER = ("replicate", "mean")
TUNED_PARTS = ("kernel", "penalty", "estimator")
BEST = {"lower": "least", "higher": "greatest"}


@dataclass(frozen=True)
class Wish:
    """What a caller asks of tuning. The rest comes from the store."""

    metric: str | None = None
    over: str | None = None
    better: str | None = None
    one_se: bool | None = None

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
    one_se: bool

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
        over = wish.over or given["over"]
        one_se = given.get("one_se", False) if wish.one_se is None else wish.one_se
        if one_se:
            require(over == "replicate", "the one-standard-error rule tunes each replicate")
            require(
                f"{metric}_se" in dataset,
                f"the one-standard-error rule needs the field {metric}_se. cv_error and cv_loss "
                'have one, if a rule of the scenario has one_se or "metrics" lists it',
            )
        return cls(metric, over, better, warning, one_se)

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
        if self.one_se:
            words = f"largest λ within one standard error of the {words}"
        if measure_of(dataset, self.metric).oracle:
            oracle = "it uses the test labels" if uses_labels(dataset) else "it uses the true p"
        return f"{words} (an oracle: {oracle})" if oracle else words


def named_rules(dataset: xr.Dataset) -> dict[str, dict[str, Any]]:
    return dict(stored(dataset, "rules") or {})


def under_rule(dataset: xr.Dataset, name: str) -> xr.Dataset:
    """The dataset as if this one of the scenario's `rules` were its `select`."""
    rules = named_rules(dataset)
    require(name in rules, unknown("rule", name, rules))
    before = (stored(dataset, "select") or {}).get("keep", ())
    parts = {grid: parameter_of(dataset, grid).part for grid in before if grid in dataset.dims}
    roles = {grid: "tuned" for grid, part in parts.items() if part in TUNED_PARTS}
    roles |= {grid: "kept" for grid in rules[name]["keep"] if grid in dataset.dims}
    grids = {grid: dataset[grid].assign_attrs(role=role).variable for grid, role in roles.items()}
    return dataset.assign_coords(grids).assign_attrs(select=json.dumps(rules[name]), rule=name)


def competitors(path: str, dataset: xr.Dataset) -> dict[str, xr.Dataset]:
    """A group for its `select`, and one for each of its `rules`, as DISTRIBUTION/METHOD/RULE."""
    rules = {} if "rule" in dataset.attrs else named_rules(dataset)
    plain = {path: dataset} if stored(dataset, "select") or not rules else {}
    return plain | {f"{path}/{name}": under_rule(dataset, name) for name in rules}
