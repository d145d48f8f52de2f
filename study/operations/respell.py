"""Spells a store's groups as a scenario again, which may be the only one that lists just them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

from ..spec.growth import as_text
from ..spec.metrics import field_named_by
from ..spec.model import Scenario
from ..store.catalogue import Catalogue
from ..store.group import StoredGroup
from ..store.tables import table_key

OWN_METRIC = re.compile(r"([^@]*)@\w+(?: (\{.*\}))?(?: as \w+)?", re.DOTALL)
Keys = dict[str, Any]


def respelled(
    catalogue: Catalogue, groups: Sequence[StoredGroup], folder: str, rounds: Scenario | None
) -> Keys:
    """It asks for what all the groups of a label hold, and so for nothing new. `folder` is the path
    from the scenario to the store. Only the scenario that ran in `rounds` knows their rules."""
    root, arrays = catalogue.attributes, [group.arrays[0] for group in groups]
    titles = json.loads(root.get("titles", "{}"))
    counts = [count for array in arrays for each in array.wanted.values() for count in each]
    counts += [array.replicates for array in arrays] + ([rounds.replicates] if rounds else [])
    top = {key: root[key] for key in ("name", "description") if root.get(key)}
    top |= {key: value for group in groups[::-1] for key, value in group.spec.items()}
    top |= {"replicates": max(min(counts), 1), "block": arrays[0].block}
    top |= {"until": rounds.until.table()} if rounds and rounds.until else {}
    del top["distribution"], top["method"]

    distributions, methods = {}, {}
    for label, own in _by_label(groups, 0).items():
        keys = _spelled(_common(group.spec["distribution"] for group in own), catalogue, folder)
        sizes = [{*group.arrays[0].sizes} for group in own]
        keys["n"] = sorted(set.intersection(*sizes) or set.union(*sizes))
        distributions[label] = _title(titles, "distributions", label) | keys
    given = {group.path: group.method for group in rounds.groups} if rounds else {}
    for label, own in _by_label(groups, 1).items():
        spec, rules = _common(group.spec["method"] for group in own), own[0].rules
        if rules.pop("widen", 0) and (method := given.get(own[0].path)) and method.widen:
            spec = method.canonical() | {"widen": method.widen}
        keys = _title(titles, "methods", label) | _method(spec, rules.pop("formulas", []))
        for name, rule in rules.get("rules", {}).items():
            rule |= _title(titles, "rules", f"{label}/{name}")
        if len(own) < len(distributions):
            keys["distributions"] = [group.path.partition("/")[0] for group in own]
        methods[label] = keys | rules
    if len({as_text(keys["n"]) for keys in distributions.values()}) == 1:
        for keys in distributions.values():
            top["n"] = keys.pop("n")
    return top | {"distributions": distributions, "methods": methods}


def write_up(catalogue: Catalogue) -> Iterator[Keys]:
    """Further keys, one at a time, since each may speak of what the scenario lacks."""
    root = catalogue.attributes
    for key in sorted(root.keys() & {"question", "main_metric"}):
        yield {key: json.loads(root[key])}
    for name, title in json.loads(root.get("titles", "{}")).get("names", {}).items():
        yield {"titles": {name: title}}
    if figures := json.loads(root.get("published", "[]")):
        yield {"published": [*map(_figure, figures)]}


def references(value: Any) -> Iterator[str]:
    """The "module:Object" of all code that a spec names."""
    if isinstance(value, Mapping):
        if "code" in value and isinstance(value.get("name"), str):
            yield value["name"]
        metrics = value.get("metrics", ()) if "code" not in value else ()
        yield from (name.partition("@")[0] for name in metrics if ":" in name)
        for inner in value.values():
            yield from references(inner)


def _by_label(groups: Iterable[StoredGroup], side: int) -> dict[str, list[StoredGroup]]:
    found: dict[str, list[StoredGroup]] = {}
    for group in groups:
        found.setdefault(group.path.split("/")[side], []).append(group)
    return found


def _title(titles: Mapping[str, Mapping[str, str]], kind: str, label: str) -> Keys:
    return {"title": title} if (title := titles.get(kind, {}).get(label)) else {}


def _common(specs: Iterable[Any]) -> Any:
    """Of specs that have grown apart, in their grids or their metrics."""

    def shared(one: Any, other: Any) -> Any:
        if isinstance(one, dict) and isinstance(other, dict):
            return {key: shared(one[key], other[key]) for key in one if key in other}
        if isinstance(one, list) and isinstance(other, list) and one != other:
            return [value for value in one if value in other] or one
        return other if isinstance(one, list) else one

    return reduce(shared, specs)


def _spelled(value: Any, catalogue: Catalogue, folder: str) -> Any:
    """Without hashes, and with the store's copy for each table."""
    if not isinstance(value, dict):
        return value
    keys = {key: _spelled(inner, catalogue, folder) for key, inner in value.items()}
    if "code" in keys and ":" in str(keys.get("name")):
        return _named_first({k: v for k, v in keys.items() if k not in ("code", "drawn by")})
    if isinstance(table := keys.get("data"), dict) and "sha256" in table:
        keys.pop("name", None)
        keys["data"] = f"{folder}/{table_key(catalogue.storage, table['sha256'])}"
    return _named_first(keys)


def _named_first(keys: Keys) -> Keys:
    return {
        key: keys[key] for key in sorted(keys, key=lambda key: key not in ("name", "p", "data"))
    }


def _method(spec: Keys, formulas: list[str]) -> Keys:
    keys: Keys = {}
    for key, value in spec.items():
        if isinstance(value, dict) and "name" in value:
            name, parameters = value["name"], {k: v for k, v in value.items() if k != "name"}
            if ":" in name:
                parameters.pop("code", None)
            if key in ("fit", "estimator"):
                keys |= {key: name} | ({"parameters": parameters} if parameters else {})
            else:
                keys[key] = {"name": name, **parameters} if parameters else name
        else:
            keys[key] = value
    if "metrics" in spec or formulas:
        keys["metrics"] = [*map(_metric, spec.get("metrics", ["default"])), *formulas] or ["status"]
    first = ("fit", "estimator", "loss", "kernel")
    return {key: keys[key] for key in (*first, *keys) if key in keys}


def _metric(canonical: str) -> Any:
    if not (own := OWN_METRIC.fullmatch(canonical)):
        return canonical
    keys, field = json.loads(own[2] or "{}"), field_named_by(canonical)
    keys |= {} if field == field_named_by(own[1]) else {"as": field}
    return {"name": own[1], **keys} if keys else own[1]


def _figure(stored: Keys) -> Keys:
    labels = dict(zip(("distribution", "method", "rule"), stored["path"].split("/"), strict=False))
    said = {k: v for k, v in stored.items() if k not in ("path", "at") and v not in (None, "")}
    return {**labels, **stored["at"], **said}
