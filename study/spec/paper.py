"""The keys that serve the write-up: titles, the main metric, and the figures that a paper printed.

They are no part of any canonical form, and so change no hash.
"""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from ..components import coerce, normal_name
from ..errors import require, unknown
from .coordinates import scheduled, scheduled_names
from .metric_formulas import variables_of
from .metrics import metric_name
from .model import Group, Scenario
from .places import Place, as_list, normal_label

TITLE_LENGTH = 200
SENTENCES = 2000  # characters
STATISTICS = ("mean", "variance", "squared_bias")
MOST_FIGURES = 10_000
LABELS = ("distribution", "method", "rule")
KEYS = ("source", "erratum", "metric", "value", "se", "scale", "decimals", "replicates", *LABELS)
STATISTIC_KEYS = ("statistic", "truth")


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


def _metrics_in(group: Group) -> list[str]:
    coordinates = [*group.axes, *scheduled_names(group), "n", "d", "lam", "bayes_risk"]
    return [*group.fields, *group.vectors, *coordinates]


def _names_in(group: Group) -> list[str]:
    """With the dimensions within a field, such as `feature`."""
    return [*_metrics_in(group), *(name for axes in group.vectors.values() for name in axes)]


def _known_name(given: str, known: list[str]) -> str:
    name = given if given in known else metric_name(given, known)
    for part in [name] if name.isidentifier() else variables_of(name, known):
        require(part in known, unknown("field or dimension", part, known))
    return name


def read_main_metric(table: Mapping[str, Any], groups: Sequence[Group], place: Place) -> str:
    if given := place.read(table, "main_metric", str, ""):
        with (place / "main_metric").checking():
            return _known_name(given, [name for group in groups for name in _names_in(group)])
    return ""


def _read_names(given: Any, groups: Sequence[Group], place: Place) -> dict[str, str]:
    """The titles of fields, formulas and dimensions."""
    known = [name for group in groups for name in _names_in(group)]
    known = [*dict.fromkeys([*known, "distribution", "method", "rule", "metric"])]
    table, titles = place.table(given), {}
    for key in table:
        with (place / key).checking():
            titles[_known_name(key, known)] = read_line(table, key, place)
    return titles


def read_published(given: Any, study: Scenario, place: Place) -> tuple[dict[str, Any], ...]:
    """Keys beside a table's `figures` hold for each of them."""
    figures: list[dict[str, Any]] = []
    for i, block in enumerate(as_list(given), 1):
        shared = (at := place / str(i)).table(block)
        listed = as_list(shared.pop("figures", [{}]))
        if len(figures) + len(listed) > MOST_FIGURES:
            place.report(f"it may hold {MOST_FIGURES:,} figures")
            break
        tables = [shared | (at / "figures").table(each) for each in listed]
        # 0.450 reads as 0.45, so the longest of the numbers tells how all were rounded.
        printed = max((_decimals(t.get(key)) for t in tables for key in ("value", "se")), default=0)
        for j, table in enumerate(tables, 1):
            here, mistakes = at / "figures" / str(j) if len(tables) > 1 else at, len(place.found)
            with here.checking():
                figures.append(_read_figure({"decimals": printed} | table, study, here))
            if len(place.found) > mistakes:
                break  # the same mistake is likely in all that follow
    return tuple(figures)


def _decimals(number: Any) -> int:
    if not (isinstance(number, float) and math.isfinite(number)):
        return 0
    return min(max(-int(Decimal(str(number)).as_tuple().exponent), 0), 15)


def _read_figure(table: dict[str, Any], study: Scenario, place: Place) -> dict[str, Any]:
    for key in ("source", "metric", "value"):
        require(key in table, f'the key "{key}" is missing')
    group = _group_of(table, study)
    metric = metric_name(coerce(table["metric"], str), group.method.own_metrics)
    names = [metric] if metric.isidentifier() else variables_of(metric, group.method.own_metrics)
    for name in names:
        require(name in _metrics_in(group), f'{group.path} stores no {name}. List it in "metrics"')
    se, scale = place.read(table, "se", float, None), place.read(table, "scale", float, 1.0)
    require(se is None or se >= 0, f"se cannot be negative, got {se}")
    require(scale > 0, f"scale must be positive, got {scale}")
    theirs = place.count(table, "replicates", 1, 10**12) if "replicates" in table else None
    vectors = [group.vectors[name] for name in names if name in group.vectors]
    axes = {"n": study.sizes(group), **group.axes}
    axes |= {name: tuple(values) for vector in vectors for name, values in vector.items()}
    path, rule = _competitor(table, group)
    return {
        "source": read_line(table, "source", place, SENTENCES),
        "erratum": read_line(table, "erratum", place, SENTENCES),
        "path": path,
        "metric": metric,
        "at": _cell(_by_grids(table, group, axes), axes, {*group.method.tuned_by(rule)}),
        "value": place.read(table, "value", float),
        "se": se,
        "scale": scale,
        "decimals": place.count(table, "decimals", 0, 15),
        "replicates": theirs,
    } | _read_statistic(table, place)


def _read_statistic(table: dict[str, Any], place: Place) -> dict[str, Any]:
    """Of the metric over the replicates, if not its mean."""
    if (name := normal_name(place.read(table, "statistic", str, "mean"))) == "mean":
        return {}
    require(name in STATISTICS, unknown("statistic", name, STATISTICS))
    about = {"truth": place.read(table, "truth", float)} if name == "squared_bias" else {}
    return {"statistic": name} | about


def _group_of(table: Mapping[str, Any], study: Scenario) -> Group:
    groups = list(study.groups)
    for side, key in enumerate(LABELS[:2]):
        if key in table:
            label = normal_label(coerce(table[key], str))
            known = [*dict.fromkeys(group.path.split("/")[side] for group in groups)]
            require(label in known, unknown(key, label, known))
            groups = [group for group in groups if group.path.split("/")[side] == label]
    paths = ", ".join(group.path for group in groups[:6])
    require(len(groups) == 1, f'"distribution" and "method" must say which is meant, of {paths}')
    return groups[0]


def _competitor(table: Mapping[str, Any], group: Group) -> tuple[str, dict[str, Any]]:
    """Its path and its rule."""
    rules, select = group.method.rules, group.method.select
    if "rule" not in table:
        require(select or not rules, f'"rule" must name one of: {", ".join(rules)}')
        return group.path, select or {}
    rule = normal_label(coerce(table["rule"], str))
    require(rule in rules, unknown("rule", rule, rules))
    return f"{group.path}/{rule}", rules[rule]


def _by_grids(
    table: Mapping[str, Any], group: Group, axes: Mapping[str, tuple[Any, ...]]
) -> Mapping[str, Any]:
    """A paper names d or σ, and not the constant behind it. This puts the grids in their place."""
    if not group.has_formulas:
        return table
    found = dict(table)
    for name, (dimensions, values) in scheduled(group, axes["n"]).items():
        if name not in table or name in KEYS:
            continue
        given = found.pop(name)
        positions = np.ndindex(values.shape)
        hits = [
            {key: axes[key][i] for key, i in zip(dimensions, position, strict=True)}
            for position in positions
            if _is_same(values[position].item(), given)
        ]
        hits = [hit for hit in hits if all(_is_same(v, found.get(k, v)) for k, v in hit.items())]
        require(hits, f"{name} does not come to {given} in any such setting")
        found |= {k: v for k, v in hits[0].items() if all(hit[k] == v for hit in hits)}
    return found


def _cell(
    table: Mapping[str, Any], axes: Mapping[str, tuple[Any, ...]], tuned: set[str]
) -> dict[str, Any]:
    """A tuned grid that is named is held at that value."""
    for key in table:
        known = [*KEYS, *STATISTIC_KEYS, *axes]
        require(key in known, unknown("key", key, known))
    cell = {}
    for name, values in axes.items():
        if name in table and name not in KEYS:
            hits = [value for value in values if _is_same(value, table[name])]
            require(hits, unknown(f"value of {name}", table[name], map(str, values[:50])))
            cell[name] = hits[0]
        elif name not in tuned:
            require(len(values) == 1, f'the key "{name}" must say which of its values is meant')
            cell[name] = values[0]
    return cell


def _is_same(value: Any, given: Any) -> bool:
    if isinstance(value, float) and type(given) in (int, float):
        return math.isclose(value, given, rel_tol=5e-6)  # the six digits that a table shows
    return bool(value == given or str(value) == given)
