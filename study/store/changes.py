"""Compares a scenario with a store, so that one label never comes to mean two things."""

import json
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import InputError, require, unknown
from ..sources.base import SAMPLER_VERSION
from ..spec.model import Group, Scenario
from ..spec.problems import normal_label
from .catalogue import Catalogue
from .corrections import missed_corrections

FIXED_ARRAYS = ("n", "replicate", "field", "result", "lam", "bayes_risk", "bayes_risk_se")


def checked_labels(given: Sequence[str], scenario: Scenario, stored: list[str]) -> list[str]:
    paths = [*stored, *(group.path for group in scenario.groups)]
    known = {label for path in paths for label in (path, *path.split("/"))}
    labels = [normal_label(label) for label in given]
    for label in labels:
        require(label in known, f"--replace: {unknown('label', label, sorted(known))}")
    return labels


def check_letter_case(catalogue: Catalogue, scenario: Scenario) -> None:
    """Labels and grids name folders, and some disks take `KNN` and `knn` for the same one."""
    root, known = catalogue.root, {node.casefold(): node for node in catalogue.entries}
    ignores_case = (root / "ZARR.JSON").exists()
    for group in scenario.groups:
        nodes = [group.path.partition("/")[0], group.path]
        if ignores_case:  # elsewhere a kernel's `c` may stand beside the penalty `C`
            nodes += [
                f"{group.path}/{name}" for name in (*FIXED_ARRAYS, *group.axes, *group.vectors)
            ]
        for node in nodes:
            twin = known.setdefault(node.casefold(), node)
            require(
                twin == node or node in catalogue.entries,
                f'{root}: "{node}" differs from "{twin}" only in letter case, and both would name '
                "folders. Use another name, or another --out",
            )


def groups_to_replace(catalogue: Catalogue, scenario: Scenario, labels: Sequence[str]) -> list[str]:
    """A label stands for one thing throughout a store, so dropped groups are compared too."""
    outdated, refusals, advice = [], [], set()
    for path in catalogue.groups:
        changes = list(_changes(catalogue, path, scenario))
        home, method = path.split("/")
        missed = missed_corrections(catalogue.group_attributes(path))
        rerun = missed and any(group.path == path for group in scenario.groups)
        if (changes or rerun) and {path, home, method} & {*labels}:
            outdated.append(path)
        elif changes:
            refusals += [f"  {path}: {change}" for change in changes]
            advice.add(method if all(change.startswith("method") for change in changes) else home)
    if refusals:
        options = " ".join(f"--replace {shlex.quote(label)}" for label in sorted(advice))
        raise InputError(
            "\n".join([f"{catalogue.root} holds other results under the same labels:", *refusals])
            + f"\nUse a new label or another --out, or set the old results aside with {options}"
        )
    return outdated


def _changes(catalogue: Catalogue, path: str, scenario: Scenario) -> Iterator[str]:
    stored, (home, method) = catalogue.spec(path), path.split("/")
    wanted = stored | {"seed": scenario.groups[0].seed}
    for group in scenario.groups:
        if group.path == path:
            wanted = group.canonical()
            if (used := catalogue.group_attributes(path)["sampler_version"]) != SAMPLER_VERSION:
                yield f"sampler version: stored {used}, now {SAMPLER_VERSION}"
            if group.method.canonical() == stored["method"]:
                for name in sorted({*group.fields} - {*catalogue.array(path).fields}):
                    if name.endswith("_se"):
                        yield f"method: one_se needs the field {name}, which was not stored"
            yield from _changed_meanings(catalogue, group, scenario)
            break
        if group.path.split("/")[0] == home:
            wanted["distribution"] = group.distribution.canonical()
        if group.path.split("/")[1] == method:
            wanted["method"] = group.method.canonical()
    yield from differences(stored, wanted, "")


def _changed_meanings(catalogue: Catalogue, group: Group, scenario: Scenario) -> Iterator[str]:
    """Only for a group that would grow. One that is complete stays as it is, with a warning."""
    for correction in missed_corrections(catalogue.group_attributes(group.path)):
        if correction.changes_meaning(group):
            array = catalogue.array(group.path)
            sizes = {*scenario.sizes(group)}
            wider = scenario.replicates > array.replicates or sizes - {*array.sizes}
            if wider or not array.present().all():
                yield f"method: it was begun by an earlier release, in which {correction.before}"


def differences(stored: Any, wanted: Any, key: str) -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(wanted, dict):
        for inner in sorted(stored.keys() | wanted.keys()):
            yield from differences(
                stored.get(inner), wanted.get(inner), f"{key}.{inner}".lstrip(".")
            )
    elif stored != wanted and key.endswith(".code") and stored and wanted:
        yield f"{key}: the code was edited"
    elif stored != wanted and key.endswith(".data.sha256") and stored and wanted:
        yield f"{key.removesuffix('.sha256')}: the table has other values"
    elif _as_text(stored) != _as_text(wanted):
        yield f"{key}: stored {_shown(stored)}, now {_shown(wanted)}"


def _as_text(value: Any) -> str:
    """Unlike ==, it tells 1 from 1.0, as some estimators do."""
    return json.dumps(value, sort_keys=True)


def _shown(value: Any) -> str:
    if isinstance(value, list) and len(value) > 8:
        return f"[{value[0]}, {value[1]} … {value[-1]}] ({len(value)} values)"
    return "the default" if value is None else json.dumps(value, ensure_ascii=False)
