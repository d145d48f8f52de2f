"""Rebuilds a stored group, so that its fits can be computed again."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from ..distributions.rows import Rows
from ..errors import InputError, require, unknown
from ..sources.base import SAMPLER_VERSION
from ..spec.data import with_stored_data
from ..spec.load import ScenarioLike, load_with, read_scenario
from ..spec.model import Group, Scenario
from ..spec.own_code import CodeFinder
from ..spec.problems import Place, normal_label
from ..store.catalogue import Catalogue
from ..store.changes import differences
from ..store.growth import as_stored
from ..store.tables import read_table, table_file


def find_group(catalogue: Catalogue, given: str) -> str:
    """A group by its path, or by its method's label where that is enough."""
    label = normal_label(given).strip("/")
    matches = [path for path in catalogue.groups if label in (path, path.partition("/")[2])]
    require(matches, unknown("group", given, catalogue.groups))
    require(len(matches) == 1, f'"{given}" could be any of {", ".join(matches)}')
    return matches[0]


def load_beside(
    catalogue: Catalogue, scenario: ScenarioLike, replicates: int | None = None
) -> Scenario:
    """With the store's copy of each table that it holds, so that no data file is needed."""
    return load_with(scenario, replicates, partial(_with_stored_tables, catalogue))


def _with_stored_tables(catalogue: Catalogue, label: str, given: Any) -> Any:
    for path in catalogue.groups:
        if path.partition("/")[0] == normal_label(label):
            stored = catalogue.spec(path)["distribution"]
            return with_stored_data(given, stored, partial(_stored_table, catalogue.root))
    return given


def _stored_table(root: Path, digest: str) -> Rows:
    return read_table(table_file(root, digest))


def stored_group(catalogue: Catalogue, path: str, scenario: ScenarioLike | None = None) -> Group:
    """Code that a store names is never imported. It must come from a scenario that matches."""
    spec, attributes = catalogue.spec(path), catalogue.group_attributes(path)
    version = attributes["sampler_version"]
    require(version == SAMPLER_VERSION, f"{path} was drawn by sampler version {version}")
    if scenario is not None:
        for group in load_beside(catalogue, scenario).groups:
            if group.path == path:
                stored = as_stored(catalogue, path, group)
                changes = "; ".join(differences(spec, stored.canonical(), ""))
                require(not changes, f"the scenario differs from the stored {path}: {changes}")
                return stored
    distribution, method = spec.pop("distribution"), spec.pop("method")
    if catalogue.names_code(path):
        raise InputError(
            f"{path} names outside code, which is never imported from a store. "
            "Give the scenario that it came from (--scenario)"
        )
    home, label = path.split("/")
    keys = ("select", "expected", "rules")
    rules = {key: rule for key in keys if (rule := json.loads(attributes.get(key, "null")))}
    table = {
        **spec,
        "replicates": 1,
        "block": 1,
        "n": list(catalogue.array(path).sizes),
        "distributions": {home: _with_stored_tables(catalogue, home, distribution)},
        "methods": {label: method | rules},
    }
    return read_scenario(table, Place(str(catalogue.root)), CodeFinder(None), None).groups[0]
