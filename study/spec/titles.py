"""Titles for people. They are no part of any canonical form, and so change no hash."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import require, unknown
from .metric_formulas import variables_of
from .metrics import metric_name
from .model import Group
from .problems import Place, normal_label

TITLE_LENGTH = 200
SENTENCES = 2000  # characters


def read_titles(
    table: Mapping[str, Any], groups: Sequence[Group], place: Place
) -> dict[str, dict[str, str]]:
    """For a scenario with no other mistake. A label that has no title gets an empty one."""
    titles: dict[str, dict[str, str]] = {"distributions": {}, "methods": {}, "rules": {}}
    own_titles = {
        group.path.partition("/")[0]
        for group in groups
        if "title" in group.distribution.family.parameters and group.distribution.family.code
    }
    for given, entry in table["distributions"].items():
        label, at = normal_label(str(given)), place / "distributions" / given
        titles["distributions"][label] = "" if label in own_titles else _title_in(entry, at)
    for given, entry in table["methods"].items():
        label, at = normal_label(str(given)), place / "methods" / given
        titles["methods"][label] = _title_in(entry, at)
        for name, rule in entry.get("rules", {}).items():
            path = f"{label}/{normal_label(str(name))}"
            titles["rules"][path] = _title_in(rule, at / "rules" / name)
    return titles | {"names": _read_names(table.get("titles", {}), groups, place / "titles")}


def _title_in(entry: Any, place: Place) -> str:
    return read_line(entry, "title", place) if isinstance(entry, Mapping) else ""


def read_line(table: Mapping[str, Any], key: str, place: Place, most: int = TITLE_LENGTH) -> str:
    """Text for a table, with each run of white space as one space."""
    text = " ".join(place.read(table, key, str, "").split())
    with (place / key).checking():
        require(text.isprintable(), "it cannot hold control characters")
        require(len(text) <= most, f"it may have {most:,} characters, not {len(text):,}")
    return text


def names_in(group: Group) -> list[str]:
    """Its fields and coordinates."""
    within = (name for axes in group.vectors.values() for name in axes)
    return [*group.fields, *group.vectors, *group.axes, *within, "n", "lam", "bayes_risk"]


def _known_name(given: str, known: list[str]) -> str:
    name = given if given in known else metric_name(given, known)
    for part in [name] if name.isidentifier() else variables_of(name, known):
        require(part in known, unknown("field or dimension", part, known))
    return name


def read_main_metric(table: Mapping[str, Any], groups: Sequence[Group], place: Place) -> str:
    if given := place.read(table, "main_metric", str, ""):
        with (place / "main_metric").checking():
            return _known_name(given, [name for group in groups for name in names_in(group)])
    return ""


def _read_names(given: Any, groups: Sequence[Group], place: Place) -> dict[str, str]:
    """The titles of fields, formulas and dimensions."""
    known = [name for group in groups for name in names_in(group)]
    known = [*dict.fromkeys([*known, "distribution", "method", "rule", "metric"])]
    table, titles = place.table(given), {}
    for key in table:
        with (place / key).checking():
            titles[_known_name(key, known)] = read_line(table, key, place)
    return titles
