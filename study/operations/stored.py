"""Rebuilds a stored group, so that its fits can be computed again."""

from functools import partial
from typing import Any

from ..errors import InputError, require, unknown
from ..sources.base import SAMPLER_VERSION
from ..spec.data import with_stored_data
from ..spec.load import ScenarioLike, load_with, read_scenario
from ..spec.model import Group, Scenario
from ..spec.own_code import CodeFinder
from ..spec.places import Place, normal_label
from ..store.catalogue import Catalogue
from ..store.changes import differences
from ..store.growth import overlap
from ..store.tables import read_table


def find_group(catalogue: Catalogue, given: str) -> str:
    """A group by its path, or by its method's label where that is enough."""
    label = normal_label(given).strip("/")
    matches = [path for path in catalogue.groups if label in (path, path.partition("/")[2])]
    require(matches, unknown("group", given, catalogue.groups))
    require(len(matches) == 1, f'"{given}" could be any of {", ".join(matches)}')
    return matches[0]


def load_beside(
    catalogue: Catalogue,
    scenario: ScenarioLike,
    replicates: int | None = None,
    finder: CodeFinder | None = None,
) -> Scenario:
    """With the store's copy of each table that it holds, so that no data file is needed."""
    return load_with(scenario, replicates, partial(_with_stored_tables, catalogue), finder)


def _with_stored_tables(catalogue: Catalogue, label: str, given: Any) -> Any:
    for path in catalogue.groups:
        if path.partition("/")[0] == normal_label(label):
            stored = catalogue[path].spec["distribution"]
            return with_stored_data(given, stored, partial(read_table, catalogue.storage))
    return given


def stored_group(catalogue: Catalogue, path: str, scenario: ScenarioLike | None = None) -> Group:
    """Code that a store names is never imported. It must come from a scenario that matches."""
    stored = catalogue[path]
    spec, attributes = dict(stored.spec), stored.attributes
    version = attributes["sampler_version"]
    require(version == SAMPLER_VERSION, f"{path} was drawn by sampler version {version}")
    if scenario is not None:
        for group in load_beside(catalogue, scenario).groups:
            if group.path == path:
                as_stored = overlap(stored, group).as_stored
                changes = "; ".join(differences(spec, as_stored.canonical(), ""))
                require(not changes, f"the scenario differs from the stored {path}: {changes}")
                return as_stored
    distribution, method = spec.pop("distribution"), spec.pop("method")
    if stored.names_code:
        raise InputError(
            f"{path} names outside code, which is never imported from a store. "
            "Give the scenario that it came from (--scenario)"
        )
    distribution_label, method_label = path.split("/")
    distribution = _with_stored_tables(catalogue, distribution_label, distribution)
    rules = {key: rule for key, rule in stored.rules.items() if key not in ("formulas", "widen")}
    table = {
        **spec,
        "replicates": 1,
        "block": 1,
        "n": list(stored.arrays[0].sizes),
        "distributions": {distribution_label: distribution},
        "methods": {method_label: method | rules},
    }
    place = Place(str(catalogue.storage.locate()))
    return read_scenario(table, place, CodeFinder(None), None).groups[0]
