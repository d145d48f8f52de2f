"""Corrections that change stored values, so that no store mixes old and new ones in silence.

A group's attribute `revision` is that of the engine that began it. Release 1 wrote none.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ..learners import Offer
from ..spec.model import Group

REVISION = 2


class Correction(NamedTuple):
    revision: int  # the first that has it
    affects: Callable[[dict[str, Any]], object]  # a group, by its spec
    before: str
    changes_meaning: Callable[[Group], bool] = lambda _: False  # then an old group cannot grow


def _has_own_metric_of_estimator(spec: dict[str, Any]) -> bool:
    return "estimator" in spec["method"] and ":" in "".join(spec["method"].get("metrics", ()))


def _has_decision_values(group: Group) -> bool:
    return Offer.DECISION_VALUES in next(group.cases()).offers


def _is_own(spec: dict[str, Any], part: str) -> bool:
    return "code" in spec["method"].get(part, {})


def _is_composite_estimator(spec: dict[str, Any]) -> bool:
    """Of the classifiers that are plain classes of scikit-learn, none has either fault."""
    name = spec["method"].get("estimator", {"name": "sklearn."})["name"]
    return not name.startswith("sklearn.") or "pipeline" in name.lower() or "Search" in name


def _is_linear_on_shifted_x(spec: dict[str, Any]) -> bool:
    """Shifted by 100 or more."""
    kernel = spec["method"].get("kernel", {})
    distribution = spec["distribution"]
    places = [distribution.get("design", {}).get("loc", 0), distribution.get("means", 0)]
    is_linear = kernel.get("name") == "linear" or kernel.get("degree") == 1
    return is_linear and re.search(r"(?<![\d.])\d{3,}", json.dumps(places)) is not None


CORRECTIONS = [
    Correction(
        2,
        _has_own_metric_of_estimator,
        "own metrics were given an estimator's predictions as f, even where it had decision values",
        _has_decision_values,
    ),
    Correction(
        2,
        _is_composite_estimator,
        "an estimator that changed its input could spoil the scores, and a splitter inside it "
        "was not seeded",
    ),
    Correction(
        2,
        lambda spec: _is_own(spec, "kernel"),
        "a fit could be certified although your kernel was not positive semi-definite on its "
        "sample, or too coarsely rounded",
    ),
    Correction(
        2,
        lambda spec: _is_own(spec, "loss"),
        "an own loss with corners could be fitted as another loss, or far from its minimum",
    ),
    Correction(
        2,
        _is_linear_on_shifted_x,
        "a linear machine far from the origin could have wrong scores and a wrong gap",
    ),
]


def missed_corrections(attributes: Mapping[str, Any]) -> list[Correction]:
    """Those that some of a group's values may lack."""
    oldest = attributes.get("revision", 1)
    spec = json.loads(attributes.get("spec", "null"))
    return [c for c in CORRECTIONS if spec and c.revision > oldest and c.affects(spec)]


def correction_warnings(attributes: Mapping[str, Any]) -> list[str]:
    return [
        f"it holds fits of an earlier release, in which {correction.before}. "
        "`svmstudy run --replace` computes them again"
        for correction in missed_corrections(attributes)
    ]
