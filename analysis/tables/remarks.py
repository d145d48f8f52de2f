"""The notes and warnings under a table of a whole store."""

from collections.abc import Sequence
from typing import Any

from ..estimates.datasets import stored_name
from ..estimates.meanings import scoring_note
from ..estimates.means import TROUBLE
from .formats import Table, stacked
from .views import GroupView, one_for_each_group


def with_remarks(frames: list[Any], before: str, views: list[GroupView], *notes: str) -> Table:
    rules: dict[str, list[str]] = {}
    for view in views:
        rules.setdefault(view.tuned.attrs["tuning"], []).append(view.path)
    said = [
        f"Tuning of {', '.join(paths)}: {rule}." if len(rules) > 1 else f"Tuning: {rule}."
        for rule, paths in rules.items()
    ]
    said += scoring_notes(views)
    warnings = [*dict.fromkeys(warning for view in views for warning in view.warnings)]
    shown = dict.fromkeys(name for frame in frames for name in frame.get("metric", ()))
    warnings += [
        gap for view in views for name in shown if view.has(name) for gap in view.gaps_in(name)
    ]
    if not any(view.health[name].any() for view in views for name in TROUBLE):
        said.append(_all_well(one_for_each_group(views)))
    return Table(stacked(frames, before), [*notes, *said], warnings)


def scoring_notes(views: list[GroupView]) -> list[str]:
    homes: dict[str, dict[str, None]] = {}
    for view in views:
        if note := scoring_note(view.whole):
            homes.setdefault(note, {})[view.labels["distribution"]] = None
    return [f"For {', '.join(labels)}, {note}." for note, labels in homes.items()]


def _all_well(views: list[GroupView]) -> str:
    words = {"certified": "certified", "no_certificate": "of a kind that has no certificate"}
    words["one_class"] = "on a sample of one class"
    counts = {
        text: sum(int(view.health[name].sum()) for view in views) for name, text in words.items()
    }
    return (
        "Fits: " + ", ".join(f"{count:,} {text}" for text, count in counts.items() if count) + "."
    )


def chosen_metrics(views: list[GroupView], metrics: str | Sequence[str]) -> list[str]:
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    return [stored_name(name, *(view.whole for view in views)) for name in names]


def lacking(views: list[GroupView], metrics: list[str]) -> list[str]:
    absent = {name: [view.path for view in views if not view.has(name)] for name in metrics}
    return [
        f"No {name} is stored for {', '.join(paths)}." for name, paths in absent.items() if paths
    ]
