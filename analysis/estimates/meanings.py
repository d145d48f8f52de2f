"""What a store says of its coordinates, fields and scores, and what people are shown for them.

Release 1's stores and datasets made by hand state no meanings. There they are guessed from names.
"""

import json
import re
from collections.abc import Collection
from typing import Any, NamedTuple

import xarray as xr

PENALTY_TITLES = {"lam": "λ", "n_lambda": "nλ"}
SHARES = ("right_model", "beta_covered")  # the built-in fields that can only be 0 or 1
CONDITION = re.compile(r"[<>=]|\b(and|or|not)\b")
# For what states no meanings. These four are frozen: a new field or part states its own.
PARTS_BY_PREFIX = {
    "dist": "distribution",
    "design": "design",
    "cost": "cost",
    "loss": "loss",
    "est": "estimator",
}
PENALTY_NAMES = ("lam", "n_lambda", "C", "scale", "decay")
# Integrals against the true p. Lower is better.
INTEGRALS = {
    "risk": "risk",
    "excess_risk": "excess risk",
    "excess_risk_no_majority": "excess risk where no class reaches 1/2",
    "excess_surrogate_risk": "excess risk in the method's own loss",
    "gckl": "hinge risk (GCKL)",
    "l2_squared": "squared L2 distance from the target",
    "sup_error": "largest distance from the target",
}
# The title, whether it uses the true p, and which way is better.
OTHER_FIELDS = {
    "gckl_design": ("hinge risk (GCKL) at the sample's points", True, "lower"),
    "train_error": ("training error", False, "lower"),
    "n_support": ("number of support vectors", False, None),
    "norm2": ("squared norm of the fit", False, None),
    "objective": ("training objective", False, None),
    "gap": ("relative duality gap", False, None),
    "cv_loss": ("cross-validated loss", False, "lower"),
    "cv_error": ("cross-validated error", False, "lower"),
    "loo_loss": ("leave-one-out loss", False, "lower"),
    "loo_error": ("leave-one-out error", False, "lower"),
    "status": ("status of the fit", False, None),
}


class Parameter(NamedTuple):
    """The coordinate `loss_q` is the parameter "q" of the part "loss", and its role is "kept"."""

    part: str | None
    name: str
    role: str


class FieldMeaning(NamedTuple):
    """None means not known, or for `better` that the field has no direction."""

    title: str
    oracle: bool | None = None
    better: str | None = None
    noisy: bool = False  # estimated on Sobol points
    shown: str | None = None  # "mean" or "rate", if tables show it unasked
    second_set: str | None = None  # the field that has it on other test points


def stored(dataset: xr.Dataset | xr.DataTree, key: str) -> Any:
    """An attribute that holds JSON, or None."""
    return json.loads(dataset.attrs.get(key, "null"))


def method_of(dataset: xr.Dataset) -> dict[str, Any]:
    """The method's table in the spec. A dataset made by hand has an empty one."""
    return dict((stored(dataset, "spec") or {}).get("method", {}))


def parameter_of(dataset: xr.Dataset, coordinate: str) -> Parameter:
    said = dataset[coordinate].attrs
    if "part" in said:
        part, name = said["part"], said["parameter"]
    else:
        part, name = _guessed_parameter(coordinate, method_of(dataset))
    return Parameter(part, name, said.get("role") or _guessed_role(part, name))


def meaning_of(dataset: xr.Dataset, field: str) -> FieldMeaning:
    if field not in dataset.variables and not field.isidentifier():
        return _meaning_of_formula(dataset, field)
    measures = stored(dataset, "measures")
    if measures is None:
        return FieldMeaning(*_guessed_field(field, "points" in dataset.attrs))
    said = measures.get(field, {"title": field})
    return FieldMeaning(**{key: said[key] for key in FieldMeaning._fields if key in said})


def variables_in(dataset: xr.Dataset, metric: str) -> list[str]:
    """The metric itself, or those in a formula."""
    if metric in dataset.variables or metric.isidentifier():
        return [metric]
    from svmstudy.spec.metric_formulas import (
        variables_of,  # loads Numba, which no plain field needs
    )

    return variables_of(metric, [*map(str, dataset.variables)])


def _meaning_of_formula(dataset: xr.Dataset, formula: str) -> FieldMeaning:
    """It counts as a criterion to minimise, unless one of its fields may speak against that."""
    names = variables_in(dataset, formula)
    parts = [meaning_of(dataset, name) for name in names if name in dataset.data_vars]
    oracles = {part.oracle for part in parts} | {"bayes_risk" in names}
    oracle = True if True in oracles else None if None in oracles else False
    doubt = any(p.better == "higher" or (p.better is None and p.oracle is None) for p in parts)
    return FieldMeaning(formula, oracle, None if doubt else "lower", any(p.noisy for p in parts))


def may_be_share(dataset: xr.Dataset, metric: str) -> bool:
    """False for what is known to be a count or a quantity, even if it is always 0 or always 1."""
    return bool(CONDITION.search(metric)) or all(
        name in SHARES or (name in dataset.data_vars and meaning_of(dataset, name).oracle is None)
        for name in variables_in(dataset, metric)
    )


def seed_of(dataset: xr.Dataset) -> int | None:
    seed: int | None = (stored(dataset, "spec") or {}).get("seed")
    return seed


def are_paired(first: xr.Dataset, second: xr.Dataset) -> bool:
    """A dataset made by hand has no seed, and is taken at its word."""
    return len({seed_of(first), seed_of(second)} - {None}) < 2


def better_of(dataset: xr.Dataset, field: str) -> str | None:
    """By a rule of the scenario that tunes by this field, and else by the measure."""
    rules = [stored(dataset, "select") or {}, *(stored(dataset, "rules") or {}).values()]
    said = (rule["better"] for rule in rules if rule.get("metric") == field and "better" in rule)
    return next(said, None) or meaning_of(dataset, field).better


def coordinate_of(dataset: xr.Dataset, part: str, name: str) -> str | None:
    """The coordinate that holds this parameter, if there is one."""
    coordinates = map(str, dataset.coords)
    return next((c for c in coordinates if parameter_of(dataset, c)[:2] == (part, name)), None)


def is_penalty_strength(dataset: xr.Dataset, coordinate: str) -> bool:
    part, name, _ = parameter_of(dataset, coordinate)
    return part == "penalty" and name in ("lam", "n_lambda", "C", "scale")


def is_scheduled(dataset: xr.Dataset, coordinate: str) -> bool:
    """Whether a formula of the scenario comes to it."""
    return dataset[coordinate].attrs.get("origin") == "formula"


def value_at(cell: xr.Dataset, part: str, name: str, in_spec: Any) -> Any:
    """A parameter's value in one cell. None if it was tuned or follows n, and so has no one."""
    if isinstance(in_spec, str) and (found := coordinate_of(cell, part, name)):
        first, *others = {*cell[found].values.ravel().tolist()}
        return None if others else first
    if not isinstance(in_spec, list):
        return in_spec
    if len(in_spec) == 1:  # how the spec writes a parameter that is itself a list
        return in_spec[0]
    coordinate = coordinate_of(cell, part, name)
    return cell[coordinate].item() if coordinate and cell[coordinate].ndim == 0 else None


def loss_at(cell: xr.Dataset) -> dict[str, Any]:
    """The loss's table in one cell, or an empty one for an outside estimator."""
    loss = method_of(cell).get("loss", {})
    return {name: value_at(cell, "loss", name, value) for name, value in loss.items()}


def is_standard_binary(dataset: xr.Dataset) -> bool:
    """Two classes, equal costs, an unbiased sample and the rule sign(f)."""
    spec = stored(dataset, "spec")
    if spec is None or dataset.attrs["classes"] != 2:
        return False
    special = {"cost", "sampling_shares", "threshold", "multiclass"}
    return not special & {*spec["distribution"], *spec["method"]}


def renamed(dataset: xr.Dataset, taken: Collection[str]) -> xr.Dataset:
    """A user's name that a result needs gets a prefix, as in `kernel_low` or `metric_method`."""
    names = {name: f"metric_{name}" for name in taken if name in dataset.data_vars}
    for name in taken:
        if name in dataset.coords:
            part, parameter, role = parameter_of(dataset, name)
            names[name] = f"{part or 'grid'}_{name}"
            labelled = dataset[name].assign_attrs(part=part, parameter=parameter, role=role)
            dataset = dataset.assign_coords({name: labelled.variable})
    return dataset.rename(names)


class ScoringWords(NamedTuple):
    """`basis` finishes "scored on …". `note` is for any table, and may name the `points`."""

    basis: str
    knows_p: bool
    note: str


# By the group attribute `scoring`.
SCORINGS = {
    "labels": ScoringWords(
        "test labels",
        False,
        "p is unknown, so scores use the labels of {points:,} test points, new for each replicate",
    ),
    "table": ScoringWords(
        "held-out rows of one table",
        False,
        "scores use the labels of the rows held out from each sample. A standard error is that of "
        "resampling this table of {rows:,} rows, and does not cover how another table would differ",
    ),
    "test_table": ScoringWords(
        "a separate test table",
        False,
        "scores use the labels of one test table of {test_rows:,} rows. A standard error is that "
        "of resampling the training table of {rows:,} rows, and does not cover how other tables, "
        "for training or for the test, would differ",
    ),
    "draws": ScoringWords(
        "fresh draws", True, "scores use p at {points:,} test points, new for each replicate"
    ),
    "covariates": ScoringWords(
        "all rows of one table",
        True,
        "the population of x is a table of {rows:,} rows, and scores are exact sums over them",
    ),
    "covariates_and_noise": ScoringWords(
        "all rows of one table",
        True,
        "the population of x is a table of {rows:,} rows, and scores are sums over them, with "
        "noise features that are new for each replicate",
    ),
}
SHIFTED_BASIS = "the test population"
SHIFTED_NOTE = (
    "risks, the Bayes risk and targets are those of the test population, while samples, tuning "
    "sets and folds come from the training one"
)


def scoring_of(dataset: xr.Dataset) -> ScoringWords | None:
    words = SCORINGS.get(dataset.attrs.get("scoring", ""))
    if not dataset.attrs.get("shifted"):
        return words
    if words is None:
        return ScoringWords(SHIFTED_BASIS, True, SHIFTED_NOTE)
    basis, note = f"{words.basis} of {SHIFTED_BASIS}", f"{SHIFTED_NOTE}. There, {words.note}"
    return ScoringWords(basis, words.knows_p, note)


def uses_labels(dataset: xr.Dataset) -> bool:
    scoring = scoring_of(dataset)
    return scoring is not None and not scoring.knows_p


def main_score(dataset: xr.Dataset) -> str:
    return "risk" if uses_labels(dataset) else "excess_risk"


def scoring_note(dataset: xr.Dataset) -> str:
    scoring = scoring_of(dataset)
    return scoring.note.format(**dataset.attrs) if scoring else ""


def scoring_attributes(dataset: xr.Dataset) -> dict[str, object]:
    """Those that a result needs in order to say how it was scored."""
    names = ("scoring", "shifted", "points", "rows", "test_rows") if scoring_of(dataset) else ()
    return {name: dataset.attrs[name] for name in names if name in dataset.attrs}


def with_basis(dataset: xr.Dataset, metric: str) -> str:
    """For an axis: "risk", or "risk on test labels"."""
    scoring = scoring_of(dataset)
    is_worth_saying = uses_labels(dataset) or dataset.attrs.get("shifted")
    if scoring and is_worth_saying and meaning_of(dataset, metric).oracle is not False:
        return f"{metric} on {scoring.basis}"
    return metric


def _given(dataset: xr.Dataset, kind: str, name: str) -> str:
    return str((stored(dataset, "titles") or {}).get(kind, {}).get(name, ""))


def label_titles(dataset: xr.Dataset, path: str) -> dict[str, str]:
    """For each part of DISTRIBUTION/METHOD or DISTRIBUTION/METHOD/RULE, its title or its label."""
    distribution, method, *rule = path.split("/")
    titles = {
        "distribution": _given(dataset, "distributions", distribution) or distribution,
        "method": _given(dataset, "methods", method) or method,
    }
    if rule:
        titles["rule"] = _given(dataset, "rules", f"{method}/{rule[0]}") or rule[0]
    return titles


def _spaced(formula: str) -> str:
    """As a scenario's formulas are stored. Tables write d/n without the spaces."""
    return re.sub(r" ?/ ?", " / ", formula)


def title_of(dataset: xr.Dataset, name: str) -> str:
    """Of a field, a formula or a dimension."""
    if given := _given(dataset, "names", name) or _given(dataset, "names", _spaced(name)):
        return given
    if name == "bayes_risk":
        return "Bayes risk"
    if name not in dataset.coords:
        return meaning_of(dataset, name).title
    part, parameter, _ = parameter_of(dataset, name)
    if part == "penalty":
        return PENALTY_TITLES.get(parameter, parameter)
    return (parameter if part in ("distribution", "estimator", "constants") else name).replace(
        "_", " "
    )


def _guessed_parameter(coordinate: str, method: dict[str, Any]) -> tuple[str | None, str]:
    """`method` is the spec's table. A kernel's grids have no prefix, so only it can tell them."""
    in_kernel = method.get("kernel", {}).get(coordinate)
    if isinstance(in_kernel, list) and len(in_kernel) > 1:
        return "kernel", coordinate
    if coordinate in PENALTY_NAMES:
        return "penalty", coordinate
    prefix, _, name = coordinate.partition("_")
    if name and prefix in PARTS_BY_PREFIX:
        return PARTS_BY_PREFIX[prefix], name
    return "kernel" if coordinate == "sigma" else None, coordinate


def _guessed_role(part: str | None, name: str) -> str:
    if part is None:
        return "kept" if name in ("n", "replicate") else "tuned"
    return "kept" if part in ("distribution", "design", "cost", "loss") else "tuned"


def _guessed_field(field: str, has_sobol_points: bool) -> tuple[str, bool | None, str | None, bool]:
    if field in INTEGRALS:
        return INTEGRALS[field], True, "lower", has_sobol_points
    if field in OTHER_FIELDS:
        return *OTHER_FIELDS[field], False
    return field, None, None, has_sobol_points  # an own metric is an integral too
