"""Compares a scenario with a store, so that one label never comes to mean two things."""

import json
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import InputError, require, unknown
from ..sources.base import SAMPLER_VERSION
from ..spec.growth import Overlap, as_text, with_grids
from ..spec.model import Group, Scenario
from ..spec.pairing import check_group
from ..spec.places import Place, normal_label
from .catalogue import Catalogue
from .corrections import missed_corrections
from .group import StoredGroup
from .growth import overlap
from .storage import StoreLike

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
    root, known = catalogue.storage.locate(), {node.casefold(): node for node in catalogue.entries}
    ignores_case = catalogue.storage.get("ZARR.JSON") is not None
    for group in scenario.groups:
        require(
            not catalogue.is_later_piece(group.path),
            f'{root}: the folder "{group.path}" holds a piece of another method. Use another label',
        )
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


def check_room(catalogue: Catalogue, scenario: Scenario, plan: StoredGroup) -> None:
    """A label such as "svm+2" may take the folder that growth needs."""
    for array in plan.arrays[len(catalogue.paths_of(plan.path)) :]:
        paths = (*catalogue.groups, *(group.path for group in scenario.groups))
        require(
            array.path.casefold() not in map(str.casefold, paths),
            f"{catalogue.storage.locate()}: {plan.path} cannot grow, since the label "
            f'"{array.path}" takes the folder of its next piece. Use another label, or '
            "another --out",
        )


def groups_to_replace(catalogue: Catalogue, scenario: Scenario, labels: Sequence[str]) -> list[str]:
    """A label stands for one thing throughout a store, so dropped groups are compared too."""
    outdated, refusals, advice = [], [], set()
    listed = {group.path: group for group in scenario.groups}
    for stored in catalogue:
        path, group = stored.path, listed.get(stored.path)
        distribution, method = path.split("/")
        replaceable = {path, distribution, method} & {*labels}
        if replaceable and group and _is_outdated(stored, group):
            outdated.append(path)
            continue
        changes = [
            *(obstacles(stored, group, scenario) if group else _relabelled(stored, scenario))
        ]
        if changes and replaceable:
            outdated.append(path)
        elif changes:
            refusals += [f"  {path}: {change}" for change in changes]
            in_method = all(change.startswith("method") for change in changes)
            advice.add(method if in_method else distribution)
    if refusals:
        options = " ".join(f"--replace {shlex.quote(label)}" for label in sorted(advice))
        root = catalogue.storage.locate()
        raise InputError(
            "\n".join([f"{root} holds other results under the same labels:", *refusals])
            + "\nA store takes more metrics, and more values in a grid that keeps a stored one. "
            "For this change use a new label or another --out, or set the old results aside with "
            f"{options}"
        )
    return outdated


def _is_outdated(stored: StoredGroup, group: Group) -> bool:
    """A run that replaced a group may have gone on to widen it, and must be able to resume."""
    specs = stored.spec, json.loads(stored.attributes["spec"])
    changed = all(any(differences(spec, group.canonical(), "")) for spec in specs)
    return changed or bool(missed_corrections(stored.attributes))


def _relabelled(stored: StoredGroup, scenario: Scenario) -> Iterator[str]:
    """For a group that the scenario does not list: what else its labels now stand for."""
    wanted = stored.spec | {"seed": scenario.groups[0].seed}
    for side, key in enumerate(("distribution", "method")):
        label = stored.path.split("/")[side]
        namesakes = (group for group in scenario.groups if group.path.split("/")[side] == label)
        if group := next(namesakes, None):
            wanted[key] = getattr(overlap(stored, group).as_stored, key).canonical()
    return differences(stored.spec, wanted, "")


def obstacles(stored: StoredGroup, group: Group, scenario: Scenario) -> Iterator[str]:
    """The changes that growth cannot take in."""
    if (used := stored.attributes["sampler_version"]) != SAMPLER_VERSION:
        yield f"sampler version: stored {used}, now {SAMPLER_VERSION}"
    both = overlap(stored, group)
    if changes := list(differences(stored.spec, both.as_stored.canonical(), "")):
        yield from changes
        return
    whole = both.widened[0]
    grows = any(differences(stored.spec, whole.canonical(), ""))
    if grows:
        yield from _side_effects(both, scenario)
    for name, shape in both.as_stored.vector_shapes.items() if group.follows_n else ():
        if shape > stored.vectors.get(name, shape):
            yield f"n: the new sizes need a longer {name} than the store has room for"
    yield from _changed_meanings(stored, whole, scenario, grows)


def _side_effects(both: Overlap, scenario: Scenario) -> Iterator[str]:
    """Where the stored cells would not be those of a new run of the whole."""
    stored, (whole, held) = both.as_stored, both.widened
    old_cells = with_grids(whole, held).distribution
    if old_cells.sampling_key(0) != stored.distribution.sampling_key(0):
        names = " or ".join(name for name in old_cells.axes if name not in stored.axes)
        yield (
            f"distribution: a sweep of {names} draws other samples at the default than were "
            "stored without it"
        )
    sizes = scenario.sizes(whole)
    if whole.reserves_tuning_set and whole.tuning_count(sizes[0]) != stored.tuning_count(sizes[0]):
        yield "method.metrics: a tuning set would take rows that the stored risk was scored on"
    for name in sorted(whole.method.own_metrics.keys() - stored.method.own_metrics.keys()):
        if name in stored.method.built_in_fields:
            yield f'method.metrics: "{name}" is stored as the built-in field of that name'
    place = Place("with the stored grids")
    check_group(whole, sizes, scenario.block, place)
    yield from (f"method {mistake}" for mistake in place.found)


def _changed_meanings(
    stored: StoredGroup, group: Group, scenario: Scenario, grows: bool
) -> Iterator[str]:
    """Only for a group that would grow. One that is complete stays as it is, with a warning."""
    for correction in missed_corrections(stored.attributes):
        if correction.changes_meaning(group):
            array, sizes = stored.arrays[0], {*scenario.sizes(group)}
            wider = scenario.replicates > array.replicates or sizes - {*array.sizes}
            if grows or wider or not array.present().all():
                yield f"method: it was begun by an earlier release, in which {correction.before}"


def dropped(store: StoreLike, scenario: Scenario) -> Iterator[str]:
    """What a store holds beyond a scenario. It stays, and a user should know."""
    catalogue, short = Catalogue.at(store), set()
    for group in scenario.groups:
        stored = catalogue[group.path]
        if unlisted := {*stored.arrays[0].sizes} - {*scenario.sizes(group)}:
            short |= unlisted & {n for n, (fits, done, _) in stored.census().items() if done < fits}
        for name, values in overlap(stored, group).widened[0].axes.items():
            by_itself = group.method.widen and name in group.method.numeric_grids
            if len(values) > len(group.axes.get(name, [None])) and not by_itself:
                yield (
                    f"{group.path} holds more of {name} than the scenario lists: "
                    f"{_shown(list(values))}. Summaries and tuning use them all."
                )
    if short:
        yield (
            f"The store also holds n = {', '.join(map(str, sorted(short)))}, with fewer "
            "replicates or grid values. The rest count as not run until the scenario lists those "
            "sizes again."
        )


def differences(
    stored: Any, wanted: Any, key: str, sides: tuple[str, str] = ("stored", "now")
) -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(wanted, dict):
        for inner in sorted(stored.keys() | wanted.keys()):
            yield from differences(
                stored.get(inner), wanted.get(inner), f"{key}.{inner}".lstrip("."), sides
            )
    elif stored != wanted and key.endswith(".code") and stored and wanted:
        yield f"{key}: the code was edited"
    elif stored != wanted and key.endswith(".data.sha256") and stored and wanted:
        yield f"{key.removesuffix('.sha256')}: the table has other values"
    elif as_text(stored) != as_text(wanted):
        yield f"{key}: {sides[0]} {_shown(stored)}, {sides[1]} {_shown(wanted)}"


def _shown(value: Any) -> str:
    if isinstance(value, list) and len(value) > 8:
        return f"[{value[0]}, {value[1]} … {value[-1]}] ({len(value)} values)"
    return "the default" if value is None else json.dumps(value, ensure_ascii=False)
