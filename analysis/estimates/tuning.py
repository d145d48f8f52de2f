"""Tuning rules, and the cell of the grid that one takes for each replicate or for their mean."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from svmstudy.errors import require, unknown

from .datasets import (
    Data,
    as_dataset,
    as_names,
    dimensions_within,
    field_of,
    is_pending,
    require_dimension,
    stored_name,
    values_of,
)
from .meanings import (
    better_of,
    coordinate_of,
    main_score,
    meaning_of,
    parameter_of,
    scoring_of,
    stored,
    uses_labels,
    variables_in,
)
from .means import computed

OVER = ("replicate", "mean")
TUNED_PARTS = ("kernel", "penalty", "estimator", "threshold", "constants")
BEST = {"lower": "least", "higher": "greatest"}
TIE = 1e-12  # relative; scores of one and the same rule differ by this much through rounding
LEAST_COVERAGE = 0.9
WARNINGS = ("tuning_warning", "bias_warning")  # attributes of a tuned dataset


@dataclass(frozen=True)
class Overrides:
    """What a caller overrules of the stored tuning rule."""

    metric: str | None = None
    over: str | None = None
    better: str | None = None
    one_se: bool | None = None

    def __post_init__(self) -> None:
        require(not self.over or self.over in OVER, unknown("value of over", self.over, OVER))
        known = self.better is None or self.better in [*BEST]
        require(known, unknown("value of better", self.better, BEST))


@dataclass(frozen=True)
class TuningRule:
    metric: str
    over: str
    better: str
    warning: str
    one_se: bool
    second_set: dict[str, str]  # the fields that choose in place of the metric's noisy ones

    @classmethod
    def of(cls, dataset: xr.Dataset, overrides: Overrides) -> "TuningRule":
        if overrides.metric is None:
            given = stored(dataset, "select") or {"metric": main_score(dataset), "over": "mean"}
        else:
            given = {"metric": overrides.metric, "over": "replicate"}
        metric = stored_name(given["metric"], dataset)
        known = better_of(dataset, metric)
        better = overrides.better or known or "lower"
        warning = ""
        if not (overrides.better or known):
            warning = (
                f"tuning took the least {metric}, on the assumption that lower is better. Say "
                f'"lower" or "higher" with --better or better=, or in the scenario, as in '
                f'select = {{ metric = "{metric}", better = "higher" }}.'
            )
        elif known and better != known and overrides.metric is None:
            # The direction was perhaps meant for another group's metric.
            warning = f"tuning took the {BEST[better]} {metric}, although {known} is better."
        over = overrides.over or given["over"]
        one_se = given.get("one_se", False) if overrides.one_se is None else overrides.one_se
        if one_se:
            require(over == "replicate", "the one-standard-error rule tunes each replicate")
            require(
                f"{metric}_se" in dataset,
                f"the one-standard-error rule needs the field {metric}_se. cv_error and cv_loss "
                'have one, if a rule of the scenario has one_se or "metrics" lists it',
            )
        second_set = _second_set(dataset, metric) if over == "replicate" else {}
        return cls(metric, over, better, warning, one_se, second_set)

    def seen(self, dataset: xr.Dataset) -> xr.Dataset:
        """As the choice sees it."""
        return dataset.assign({k: dataset[name].variable for k, name in self.second_set.items()})

    def fields(self, dataset: xr.Dataset) -> list[str]:
        """Those that the choice reads."""
        names = [self.second_set.get(name, name) for name in variables_in(dataset, self.metric)]
        return names + [f"{self.metric}_se"] * self.one_se

    def attributes(self, dataset: xr.Dataset) -> dict[str, Any]:
        """Those of the dataset once it is tuned."""
        kept = {key: value for key, value in dataset.attrs.items() if key not in WARNINGS}
        said = {"tuning": self._words(dataset), "tuned_by": self.metric, "over": self.over}
        texts = zip(WARNINGS, (self.warning, self._bias_warning(dataset)), strict=True)
        return kept | said | {"better": self.better} | {key: text for key, text in texts if text}

    def _bias_warning(self, dataset: xr.Dataset) -> str:
        if self.over == "mean" or self.second_set or not meaning_of(dataset, self.metric).noisy:
            return ""
        scoring, points = scoring_of(dataset), dataset.attrs.get("points")
        basis = scoring.basis if scoring else f"{points:,} Sobol points"
        cure = 'Tune by cv_error or tuning_error, or with over = "mean"'
        if points or not uses_labels(dataset):
            cure = (
                "Run the scenario again with this as its select, or as one of its rules: a second "
                "set of test points then makes the choice"
            )
        way = "low" if self.better == "lower" else "high"
        return (
            f"tuning by {self.metric} on each replicate profits from the noise of its {basis}, "
            f"so the mean of that score is too {way}. {cure}."
        )

    def _words(self, dataset: xr.Dataset) -> str:
        if self.over == "replicate":
            words, oracle = f"{BEST[self.better]} {self.metric} on each replicate", ""
        else:
            words, oracle = f"{BEST[self.better]} mean {self.metric}", "it pools the replicates"
        if self.one_se:
            words = f"largest λ within one standard error of the {words}"
        if meaning_of(dataset, self.metric).oracle:
            oracle = "it uses the test labels" if uses_labels(dataset) else "it uses the true p"
        if self.second_set:
            words += ", on a second set of test points"
        return f"{words} (an oracle: {oracle})" if oracle else words


def _second_set(dataset: xr.Dataset, metric: str) -> dict[str, str]:
    """Empty unless every noisy field of the metric is stored on the second set too."""
    meanings = {name: meaning_of(dataset, name) for name in variables_in(dataset, metric)}
    found = {name: each.second_set or "" for name, each in meanings.items() if each.noisy}
    return found if all(name in dataset for name in found.values()) else {}


def tuning_warnings(tuned: xr.Dataset) -> list[str]:
    return [tuned.attrs[key] for key in WARNINGS if key in tuned.attrs]


def named_rules(dataset: xr.Dataset) -> dict[str, dict[str, Any]]:
    return dict(stored(dataset, "rules") or {})


def under_rule(dataset: xr.Dataset, name: str) -> xr.Dataset:
    """The dataset as if this one of the scenario's `rules` were its `select`."""
    rules = named_rules(dataset)
    require(name in [*rules], unknown("rule", name, rules))
    select = stored(dataset, "select") or {}
    before = [grid for key in ("keep", "tune") for grid in select.get(key, ())]
    parts = {grid: parameter_of(dataset, grid).part for grid in before if grid in dataset.dims}
    roles = {grid: "tuned" if part in TUNED_PARTS else "kept" for grid, part in parts.items()}
    for key, role in (("keep", "kept"), ("tune", "tuned")):
        roles |= {grid: role for grid in rules[name].get(key, ()) if grid in dataset.dims}
    grids = {grid: dataset[grid].assign_attrs(role=role).variable for grid, role in roles.items()}
    return dataset.assign_coords(grids).assign_attrs(select=json.dumps(rules[name]), rule=name)


def competitors(path: str, dataset: xr.Dataset) -> dict[str, xr.Dataset]:
    """A group for its `select`, and one for each of its `rules`, as DISTRIBUTION/METHOD/RULE."""
    rules = {} if "rule" in dataset.attrs else named_rules(dataset)
    plain = {path: dataset} if stored(dataset, "select") or not rules else {}
    return plain | {f"{path}/{name}": under_rule(dataset, name) for name in rules}


def select(
    data: Data,
    metric: str | None = None,
    *,
    over: str | None = None,
    keep: str | Sequence[str] = (),
    better: str | None = None,
    one_se: bool | None = None,
    rule: str | None = None,
) -> xr.Dataset:
    """Keep the cell of the grid with the best `metric`, skipping NaN. Ties go to the largest λ.

    A replicate counts once all its candidates have run. Where the store has the metric on a second
    set of test points, that set chooses for each replicate.

    Parameters
    ----------
    data : Dataset or node of the tree
    metric : str, optional
        A field, or a formula of fields such as ``"train_loss + log(n) * n_support / n"``.
        By default the scenario's rule applies, or else excess risk over the mean. Where p is
        unknown, risk takes its place.
    over : {"replicate", "mean"}, optional
        Tune each sample, or take one cell for all.
    keep : str or sequence of str
        Tuned dimensions to leave in place.
    better : {"lower", "higher"}, optional
        By default what the scenario's rule says of this metric, or else the metric's own
        direction. If neither is known it is "lower", with a warning.
    one_se : bool, optional
        Take the largest λ whose score is within one standard error, over folds, of the best.
    rule : str, optional
        One of the method's `rules`. A method that has no `select` takes the first by default.

    Returns
    -------
    Dataset
        The chosen fits, with the chosen values as coordinates. `attrs["tuning"]` names the rule.

    Examples
    --------
    >>> analysis.select(tree["tent/gaussian"], "gckl").attrs["tuning"]
    'least gckl on each replicate (an oracle: it uses the true p)'
    """
    dataset = as_dataset(data)
    if isinstance(metric, str) and metric in named_rules(dataset) and metric not in dataset:
        metric, rule = None, metric
    if rule is not None:
        require(metric is None, "give a metric or a rule, not both")
        dataset = under_rule(dataset, rule)
    elif metric is None:
        dataset = next(iter(competitors("", dataset).values()))
    tuned = tune(dataset, Overrides(metric, over, better, one_se), as_names(keep, "keep"))
    if "tuning_warning" in tuned.attrs and tuned.sizes != dataset.sizes:
        warnings.warn(tuned.attrs["tuning_warning"], stacklevel=2)
    return tuned


def tune(dataset: xr.Dataset, overrides: Overrides, keep: Sequence[str] = ()) -> xr.Dataset:
    """`select`, with any warning left in the attributes for a table to show."""
    for name in keep:
        require_dimension(dataset, name)
    free = [name for name in map(str, dataset.dims) if name not in keep]
    tuned = [name for name in free if parameter_of(dataset, name).role == "tuned"]
    if not tuned:
        return dataset.assign_attrs(tuning=dataset.attrs.get("tuning", "not tuned"))
    rule = TuningRule.of(dataset, overrides)
    whole_grids = {
        name: field.variable.chunk({d: -1 for d in tuned if d in field.dims})
        for name, field in dataset.data_vars.items()
        if field.chunks
    }
    dataset = dataset.assign(whole_grids)

    field = field_of(rule.seen(dataset), rule.metric)
    require(
        not {*field.dims} & {*dimensions_within(dataset)},
        f"{rule.metric} has several values for each fit, and tuning needs one",
    )
    ran = _has_run(dataset, tuned, rule)
    score = field.variable.where(ran)
    if rule.over == "mean":
        score = _comparable_mean(values_of(dataset, rule.metric).variable.where(ran), tuned)
    if rule.better == "higher":
        score = -score.astype(float)
    penalty = coordinate_of(dataset, "penalty", "lam")
    lam = dataset[penalty].variable if penalty else xr.Variable((), 0.0)
    sizes = {name: dataset.sizes[name] for name in tuned}

    def on_grid(variable: xr.Variable) -> Any:
        return variable.to_base_variable().set_dims({**variable.sizes, **sizes})

    def over_grid(function: Any, *inputs: xr.Variable, dtype: Any, cores: int) -> xr.Variable:
        result: xr.Variable = xr.apply_ufunc(
            function,
            *inputs,
            input_core_dims=[tuned] * cores + [[]] * (len(inputs) - cores),
            kwargs={"axes": len(tuned)},
            dask="parallelized",
            output_dtypes=[dtype],
        )
        return result

    score = on_grid(score)
    best = over_grid(_best_cell, score, on_grid(lam), dtype=int, cores=2)
    if rule.one_se:
        require({*lam.dims} & {*tuned}, "the one-standard-error rule needs a tuned grid of λ")
        inputs = score, on_grid(lam), dataset[f"{rule.metric}_se"].variable
        best = over_grid(_smoothest_cell, *inputs, best, dtype=int, cores=3)

    order = dataset["status"].dims if "status" in dataset else field.dims

    def chosen(name: Any) -> Any:
        variable = dataset[name].variable
        if not {*variable.dims} & {*tuned}:
            return variable
        attributes = variable.attrs | ({"grid": variable.values.tolist()} if name in tuned else {})
        if variable.dtype.kind != "f":
            variable = variable.to_base_variable().copy(
                data=np.array(variable.values.tolist(), dtype=_widened(variable))
            )
        picked = over_grid(_take, on_grid(variable), best, dtype=variable.dtype, cores=1)
        if name == "status":  # where nothing could be chosen, keep the reason
            picked = picked.fillna(variable.max(tuned, skipna=False)).where(ran)
        if rule.over == "mean" and name in dataset.data_vars and {*ran.dims} <= {*picked.dims}:
            picked = picked.where(ran)
        picked = picked.transpose(*[d for d in order if d in picked.dims], ...)
        return xr.Variable(picked.dims, picked.data, attributes)

    return xr.Dataset(
        {name: chosen(name) for name in dataset.data_vars},
        {name: chosen(name) for name in dataset.coords},
        rule.attributes(dataset),
    )


def _has_run(dataset: xr.Dataset, tuned: list[str], rule: TuningRule) -> xr.Variable:
    """Where all the candidates have, with the fields that the rule reads. While a grid grows, the
    other replicates would be tuned over another grid."""
    if "status" not in dataset:
        return xr.Variable((), True)
    status = dataset["status"].variable
    ran: xr.Variable = status.notnull().all([name for name in tuned if name in status.dims])
    return ran & ~is_pending(dataset, rule.fields(dataset))


def waiting_replicates(dataset: xr.Dataset, overrides: Overrides) -> int:
    """The samples, over all sizes and sweeps, of which only some candidates have run."""
    ran = values_of(dataset, "status").notnull()
    tuned = [name for name in map(str, ran.dims) if parameter_of(dataset, name).role == "tuned"]
    if not tuned:
        return 0
    waiting = ran.variable.any(tuned) & ~_has_run(dataset, tuned, TuningRule.of(dataset, overrides))
    return int(computed({"count": waiting.sum()})["count"])


def _widened(variable: xr.Variable) -> type:
    """A type that can also say that nothing was chosen: by NaN, or by empty text."""
    return float if variable.dtype.kind in "iub" else str


def _comparable_mean(scores: xr.Variable, tuned: list[str]) -> xr.Variable:
    """A cell that lacks many replicates does not compete, since it may have only the easy ones."""
    sums = {"sum of scores": scores.sum("replicate"), "their count": scores.count("replicate")}
    total, count = computed(sums).values()
    mean: xr.Variable = total / count.where(
        (count > 0) & (count >= LEAST_COVERAGE * count.max(tuned))
    )
    return mean


def _flat(values: Any, axes: int) -> Any:
    return values.reshape(*values.shape[:-axes], -1)


def _best_cell(score: Any, lam: Any, axes: int) -> Any:
    """The flat index of the best cell, or -1 if all are NaN."""
    score, lam = _flat(score, axes), _flat(lam, axes)
    least = np.fmin.reduce(score, axis=-1, keepdims=True)
    tied = score <= least + TIE * np.where(np.isfinite(least), np.abs(least), 0)
    return np.where(tied.any(axis=-1), np.where(tied, lam, -np.inf).argmax(axis=-1), -1)


def _smoothest_cell(score: Any, lam: Any, error: Any, best: Any, axes: int) -> Any:
    """The largest λ within the best cell's standard error of it, and there the best cell."""
    least, slack = _take(score, best, axes), np.nan_to_num(_take(error, best, axes))
    score, lam = _flat(score, axes), _flat(lam, axes)
    near = score <= (least + slack + TIE * np.abs(least))[..., None]
    largest = np.where(near, lam, -np.inf).max(axis=-1, keepdims=True)
    return _best_cell(np.where(near & (lam == largest), score, np.nan), lam, 1)


def _take(values: Any, index: Any, axes: int) -> Any:
    values = _flat(values, axes)
    nothing = np.nan if values.dtype.kind == "f" else ""
    shape = np.broadcast_shapes(values.shape[:-1], index.shape)
    values, index = (
        np.broadcast_to(values, (*shape, values.shape[-1])),
        np.broadcast_to(index, shape),
    )
    return np.where(index >= 0, np.take_along_axis(values, index[..., None], -1)[..., 0], nothing)
