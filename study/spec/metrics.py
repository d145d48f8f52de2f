"""What a method stores, in `metrics`, and how that is read, in `select`, `rules` and `expected`.

A metric is a built-in field, a user's own function, or a formula of either.
"""

import json
from collections.abc import Collection, Mapping
from typing import Any

from ..components import coerce, normal_name
from ..errors import InputError, require, unknown
from ..measures import MEASURES
from ..measures.own import check_arguments
from .grids import plain
from .metric_formulas import tidy_formula, variables_of
from .own_code import CodeFinder
from .own_code.fingerprint import fingerprint
from .parts import Part, find_object
from .places import Place, as_list, checked_label
from .schedules import Schedule, has_formula, read_schedule

MOST_RULES = 100
# A formula could name an own metric `F1` as f1 before that was a field, and it still can.
NEWER_FIELDS = {"balanced_error", "precision", "recall", "f1", "cross_entropy"}
NEWER_FIELDS |= {"cv_auc", "tuning_auc", "beta_error", "beta_covered", "seconds"}


def default_fields(is_sparse: bool) -> set[str]:
    return {n for n, m in MEASURES.items() if m.default or (is_sparse and m.default_if_sparse)}


def metric_name(given: str, own: Collection[str]) -> str:
    """Built-in fields are found in any letter case. An own metric goes by its function's name."""
    if normal_name(given) in MEASURES and given not in own:
        return normal_name(given)
    name = given.rpartition(":")[2]
    yielding = NEWER_FIELDS & {each.lower() for each in own}
    known = [*(field for field in MEASURES if field not in yielding), *own, "n"]
    return name if name.isidentifier() else tidy_formula(given, known)


def _is_formula(entry: Any) -> bool:
    """A hyphen is a minus, except within a field's name, as in "excess-risk"."""
    if not isinstance(entry, str) or ":" in entry or normal_name(entry) in MEASURES:
        return False
    return "-" in entry or not normal_name(entry).isidentifier()


def _function_name(reference: str) -> str:
    return reference.replace(":", ".").rpartition(".")[2]


def _read_own(entry: Any, finder: CodeFinder) -> tuple[str, Part]:
    """From a function, or a table with its `name`, its arguments, and a field's name `as`."""
    table = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
    require("name" in table, 'the key "name" is missing')
    given = table.pop("name")
    built_in = isinstance(given, str) and ":" not in given
    require(not built_in, 'only a metric of your own, "module:function", takes a table')
    reference, function = find_object(given, finder)
    name = coerce(table.pop("as", _function_name(reference)), str)
    require(callable(function) and name.isidentifier(), "a metric is a named function")
    arguments = {key: plain(value) for key, value in table.items()}
    check_arguments(function, arguments)
    return name, Part(reference, function, arguments, code=fingerprint(function))


def canonical_metric(name: str, part: Part) -> str:
    arguments = " " + json.dumps(part.parameters, sort_keys=True) if part.parameters else ""
    renamed = f" as {name}" if name != _function_name(part.name) else ""
    return f"{part.name}@{part.code}{arguments}{renamed}"


def field_named_by(canonical: str) -> str:
    """Undoes `canonical_metric`. Arguments end in a brace, so none can pass for a name."""
    _, renamed, name = canonical.rpartition(" as ")
    return name if renamed and name.isidentifier() else _function_name(canonical.partition("@")[0])


def estimates_p(metrics: Collection[str]) -> bool:
    return any(name in metrics and measure.estimates_p for name, measure in MEASURES.items())


def asks_for_platt(table: Mapping[str, Any], metrics: Collection[str], place: Place) -> bool:
    if (given := place.read(table, "probability", str, None)) is None:
        return False
    if normal_name(given) != "platt":
        (place / "probability").report(unknown("value", given, ["platt"]))
    if not estimates_p(metrics):
        (place / "probability").warn(
            'it has no effect unless "metrics" lists probability_mae, probability_mse or '
            "cross_entropy"
        )
    return True


def read_metrics(
    given: Any, place: Place, finder: CodeFinder, is_sparse: bool, may_return: bool = False
) -> tuple[tuple[str, ...], dict[str, Part], tuple[str, ...]]:
    """The names to store, the user's own among them, and the formulas, whose fields are stored.

    With `may_return`, a name that is no field of ours is one that the method's function returns.
    """
    names: set[str] = set()
    own: dict[str, Part] = {}
    entries = as_list(given)
    for entry in (entry for entry in entries if not _is_formula(entry)):
        with place.checking():
            if isinstance(entry, str) and ":" not in entry:
                known = [*MEASURES, "default"]
                is_ours = normal_name(entry) in known
                if not (is_ours or may_return):
                    raise InputError(unknown("metric", entry, known))
                names.add(normal_name(entry) if is_ours else entry.strip())
                continue
            name, part = _read_own(entry, finder)
            require(name not in own, f'the name "{name}" is taken. Give another with the key "as"')
            own[name] = part
    if not entries:
        place.report("the list is empty")
    # The name of an optional field is free, so that a new one breaks no user's metric.
    for name in own.keys() & {*names, *default_fields(is_sparse), "default"}:
        place.report(f'the name "{name}" is taken')
    formulas = []
    for entry in filter(_is_formula, entries):
        with place.checking():
            formulas.append(metric_name(entry, [*own, *(names - MEASURES.keys())]))
            names |= ({*variables_of(formulas[-1])} & MEASURES.keys()) - own.keys()
    return (*sorted(names), *sorted(own)), own, tuple(formulas)


def check_variables(formulas: Collection[str], beside: Collection[str], place: Place) -> bool:
    """A formula in `metrics` stores its fields, so it may name any. `beside` are the method's own
    metrics and the grids."""
    known = [*MEASURES, *beside, "n", "lam", "bayes_risk"]
    strange = [
        (text, name) for text in formulas for name in variables_of(text) if name not in known
    ]
    for formula, name in strange:
        place.report(f'in the formula "{formula}": {unknown("field or grid", name, known)}')
    return not strange


def read_rules(given: Any, own: Collection[str], place: Place) -> dict[str, dict[str, Any]]:
    rules = {}
    table = place.table(given)
    if len(table) > MOST_RULES:
        place.report(f"a method may have {MOST_RULES} rules")
    for label, rule in [*table.items()][:MOST_RULES]:
        with (place / label).checking():
            rules[checked_label(label)] = read_rule(rule, own, place / label, ["title"])
    return rules


def read_rule(
    given: Any, own: Collection[str], place: Place, beside: Collection[str] = ()
) -> dict[str, Any]:
    table = {"metric": given} if isinstance(given, str) else given
    table = place.table(table, ["metric", "over", "keep", "tune", "better", "one_se", *beside])
    keep = _read_grid_names(table, "keep", place)
    rule: dict[str, Any] = {
        "metric": _read_metric(table, own, place),
        "over": _read_choice(table, "over", ["replicate", "mean"], place),
        "keep": keep,
    }
    if tune := _read_grid_names(table, "tune", place):
        rule["tune"] = tune
    if "better" in table:
        rule["better"] = _read_choice(table, "better", ["lower", "higher"], place)
    elif {*own} & {*variables_of(rule["metric"], own)}:
        place.warn(
            f"the lowest {rule['metric']} is taken as the best. Say which way is better, as in "
            f'select = {{ metric = "{rule["metric"]}", better = "higher" }}'
        )
    if place.read(table, "one_se", bool, False):
        rule["one_se"] = True
        if rule["over"] == "mean":
            (place / "one_se").report('it tunes each replicate, so leave out over = "mean"')
    return rule


def _read_grid_names(table: dict[str, Any], key: str, place: Place) -> list[str]:
    names = place.read({key: as_list(table.get(key, []))}, key, list[str], [])
    return ["lam" if name == "lambda" else name for name in names]


def _read_metric(table: dict[str, Any], own: Collection[str], place: Place) -> str:
    if (given := place.read(table, "metric", str)) is not None:
        with place.checking():
            return metric_name(given, own)
    return ""


def _read_choice(table: dict[str, Any], key: str, choices: list[str], place: Place) -> str:
    choice = normal_name(place.read(table, key, str, choices[0]))
    if choice not in choices:
        (place / key).report(unknown("value", choice, choices))
    return choice


def _read_exponent(table: Mapping[str, Any], key: str, place: Place) -> Any:
    """A number, or a formula of d."""
    if not has_formula(table.get(key)):
        return place.read(table, key, float)
    with (place / key).checking():
        given = read_schedule(table[key], float)
        if not isinstance(given, Schedule):
            return given
        require(given.is_number and given.variables == {"d"}, "give a number, or a formula of d")
        return given.written
    return None


def read_expected(given: Any, own: Collection[str], place: Place) -> dict[str, Any]:
    table = place.table(given, ["metric", "slope", "log_power", "tolerance"])
    tolerance = place.read(table, "tolerance", float, 0.05)
    if tolerance <= 0:
        (place / "tolerance").report(f"must be positive, got {tolerance}")
    return {
        "metric": _read_metric(table, own, place),
        "slope": _read_exponent(table, "slope", place),
        "log_power": _read_exponent({"log_power": 0.0} | table, "log_power", place),
        "tolerance": tolerance,
    }
