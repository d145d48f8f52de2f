"""What the root says for people alone. Each run writes it anew."""

import json
from typing import Any

from ..spec.model import Scenario


def presented(attributes: dict[str, Any], scenario: Scenario) -> dict[str, Any]:
    """The root's attributes after a run. A label that the scenario dropped keeps its title."""
    stored = json.loads(attributes.get("titles", "{}"))
    titles = {}
    for kind, given in scenario.titles.items():
        merged = given if kind == "names" else stored.get(kind, {}) | given
        if kept := {name: title for name, title in merged.items() if title}:
            titles[kind] = kept
    said: dict[str, Any] = {
        "titles": titles,
        "published": scenario.published,
        "question": scenario.question,
    }
    said["main_metric"] = scenario.main_metric
    others = {key: value for key, value in attributes.items() if key not in said}
    return others | {key: json.dumps(value) for key, value in said.items() if value}
