"""A method's `metrics`: built-in fields, a user's own, and formulas of either."""

from collections.abc import Collection
from typing import Any

from ..components import normal_name
from ..errors import require, unknown
from ..measures import MEASURES
from .metric_formulas import tidy_formula, variables_of
from .own_code import CodeFinder
from .own_code.fingerprint import fingerprint
from .parts import Part, find_object
from .problems import Place, as_list


def default_fields() -> set[str]:
    return {name for name, measure in MEASURES.items() if measure.default}


def metric_name(given: str, own: Collection[str]) -> str:
    """Built-in fields are found in any letter case. An own metric goes by its function's name."""
    if normal_name(given) in MEASURES and given not in own:
        return normal_name(given)
    name = given.rpartition(":")[2]
    return name if name.isidentifier() else tidy_formula(given, [*MEASURES, *own, "n"])


def _is_formula(entry: Any) -> bool:
    return isinstance(entry, str) and ":" not in entry and not normal_name(entry).isidentifier()


def read_metrics(
    given: Any, place: Place, finder: CodeFinder
) -> tuple[tuple[str, ...], dict[str, Part], tuple[str, ...]]:
    """The names to store, the user's own among them, and the formulas, whose fields are stored."""
    names: set[str] = set()
    own: dict[str, Part] = {}
    entries = as_list(given)
    for entry in (entry for entry in entries if not _is_formula(entry)):
        with place.checking():
            if isinstance(entry, str) and ":" not in entry:
                known = [*MEASURES, "default"]
                require(normal_name(entry) in known, unknown("metric", entry, known))
                names.add(normal_name(entry))
                continue
            reference, function = find_object(entry, finder)
            name = reference.replace(":", ".").rpartition(".")[2]
            require(callable(function) and name.isidentifier(), "a metric is a named function")
            require(name not in own, f'the name "{name}" is taken')
            own[name] = Part(reference, function, code=fingerprint(function))
    if not entries:
        place.report("the list is empty")
    # The name of an optional field is free, so that a new one breaks no user's metric.
    for name in own.keys() & {*names, *default_fields(), "default"}:
        place.report(f'the name "{name}" is taken')
    formulas = []
    for entry in filter(_is_formula, entries):
        with place.checking():
            formulas.append(metric_name(entry, own))
            names |= ({*variables_of(formulas[-1])} & MEASURES.keys()) - own.keys()
    return (*sorted(names), *sorted(own)), own, tuple(formulas)
