"""A method's `select`, `rules` and `expected`. They say how to read fits, and change none."""

from collections.abc import Collection
from typing import Any

from ..components import normal_name
from ..errors import unknown
from .metric_formulas import variables_of
from .metrics import metric_name
from .problems import Place, as_list, checked_label

MOST_RULES = 100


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
    table = place.table(table, ["metric", "over", "keep", "better", "one_se", *beside])
    keep = place.read({"keep": as_list(table.get("keep", []))}, "keep", list[str], [])
    rule: dict[str, Any] = {
        "metric": _read_metric(table, own, place),
        "over": _read_choice(table, "over", ["replicate", "mean"], place),
        "keep": ["lam" if name == "lambda" else name for name in keep],
    }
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


def read_expected(given: Any, own: Collection[str], place: Place) -> dict[str, Any]:
    table = place.table(given, ["metric", "slope", "log_power", "tolerance"])
    tolerance = place.read(table, "tolerance", float, 0.05)
    if tolerance <= 0:
        (place / "tolerance").report(f"must be positive, got {tolerance}")
    return {
        "metric": _read_metric(table, own, place),
        "slope": place.read(table, "slope", float),
        "log_power": place.read(table, "log_power", float, 0.0),
        "tolerance": tolerance,
    }
