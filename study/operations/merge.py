"""`svmstudy.merge`: several stores as one, which is what one run of the whole would have given."""

import json
import math
import os
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import combinations
from typing import Any, NoReturn

import xarray as xr

from ..errors import InputError, require
from ..spec.growth import as_text, rounded_to
from ..spec.load import ScenarioLike
from ..spec.model import Group, Scenario
from ..store.catalogue import (
    ENDING_KEY,
    FORMAT,
    FORMAT_KEY,
    ROOT,
    Catalogue,
    parse_node,
)
from ..store.changes import differences, obstacles
from ..store.chunks import Files
from ..store.corrections import missed_corrections
from ..store.damage import require_sound
from ..store.describe import about, group_files, with_new_sizes
from ..store.group import LAYOUT_KEY, StoredGroup
from ..store.growth import overlap, planned, split
from ..store.joining import (
    Member,
    has_same_pieces,
    joined_files,
    joint_attributes,
    sizes_of,
    with_room_for,
)
from ..store.nodes import group_document
from ..store.pouring import poured
from ..store.read import open_results
from ..store.storage import StoreLike, storage_at
from ..store.tables import digests_in, table_file, table_key
from ..store.whole import write_whole
from ..store.zipped import Zipped, is_zip, zipped
from .stored import stored_group

Rebuild = Callable[[Member], Group]


def merge(
    stores: Sequence[StoreLike], *, out: StoreLike, scenario: ScenarioLike | None = None
) -> xr.DataTree:
    """Join stores in a new one, and open it. They are only read, and nothing is fitted.

    Parameters
    ----------
    stores
        Stores or archives with one seed. They may hold other methods, distributions, sizes,
        replicates or shards. The first gives the name, and the rules by which fits are tuned.
    out
        The new store, which must not exist.
    scenario
        Needed only if a method with an estimator or code of your own has other grids or metrics
        in one store than in another.

    Returns
    -------
    xarray.DataTree
        As from `open_results`.

    Examples
    --------
    >>> theirs = svmstudy.archive("results/lin2002.zarr", out="theirs.zip").path
    >>> tree = svmstudy.merge(["results/lin2002.zarr", theirs], out="both.zarr")
    """
    require(not is_zip(out), "a store is no zip. Merge into NAME.zarr, and then archive that")
    merger, target = Merger(stores, scenario), storage_at(out)
    for place in (str(catalogue.storage.locate()) for catalogue in merger.catalogues):
        require(
            not f"{target.locate()}{os.sep}".startswith(f"{place}{os.sep}"),
            f"{place} is to be merged, and so is never changed. Give another --out",
        )
    write_whole(target, merger.files())
    return open_results(target)


def open_together(stores: Sequence[StoreLike]) -> xr.DataTree:
    """What `merge` would return, with nothing written. Only groups that several stores hold are
    joined, in memory, and the others are read where they lie."""
    merger = Merger(stores, None)
    shared = [path for path, members in merger.members.items() if len(members) > 1]
    place = merger.catalogues[0].storage.locate()
    joined = Zipped(place, zipped(merger.files(shared, tables=())))
    opened: Any = cache(open_results)
    nodes = {
        path: opened(joined if path in shared else members[0].catalogue.storage)[path].to_dataset()
        for path, members in merger.members.items()
    }
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=merger.attributes), **nodes})


class Merger:
    """It refuses what it can as it is made. Only chunks that disagree show later, in `files`."""

    def __init__(self, stores: Sequence[StoreLike], scenario: ScenarioLike | None) -> None:
        is_list = isinstance(stores, Collection) and not isinstance(stores, str | xr.DataTree)
        require(is_list and len(stores), "expected a list of stores")
        storages = {str(storage.locate()): storage for storage in map(storage_at, stores)}
        self.catalogues = [*map(Catalogue.at, storages.values())]
        for catalogue in self.catalogues:
            require_sound(catalogue)
        self.members = _by_path(self.catalogues)
        self.attributes = _root_attributes(self.catalogues, [*self.members])
        rebuild = partial(_rebuilt, scenario)
        _check_folders(self.catalogues)
        _check_labels([each for members in self.members.values() for each in members], rebuild)
        self._plans = {path: _plan(members, rebuild) for path, members in self.members.items()}
        _check_room(target for target, _, _ in self._plans.values())

    def files(
        self, paths: Sequence[str] | None = None, tables: Iterable[str] | None = None
    ) -> Iterator[tuple[str, bytes]]:
        """Those of a store with these groups and tables, by default all. The root comes last."""
        paths = [*self.members] if paths is None else paths
        root = Catalogue(self.catalogues[0].storage, dict(self.attributes), {})
        root.attributes["groups"] = json.dumps(paths, ensure_ascii=False)
        for digest in sorted(self.digests if tables is None else tables):
            holders = [each.storage for each in self.catalogues if digest in digests_in(each)]
            yield table_key(holders[0], digest), table_file(holders, digest)
        for label in dict.fromkeys(path.partition("/")[0] for path in paths):
            root.entries[label] = group_document({})
            yield f"{label}/zarr.json", json.dumps(root.entries[label]).encode()
        for path in paths:
            target, sources, metadata = self._plans[path]
            if not all(has_same_pieces(target, source) for source in sources):
                root.attributes[FORMAT_KEY] = FORMAT
            for key, data in metadata.items():
                if key.endswith("/zarr.json"):
                    root.entries[key.removesuffix("/zarr.json")] = parse_node(data)
            yield from metadata.items()
            yield from poured(target, sources)
        yield ROOT, root.root_file()

    @property
    def digests(self) -> set[str]:
        return {digest for catalogue in self.catalogues for digest in digests_in(catalogue)}


def _by_path(catalogues: Sequence[Catalogue]) -> dict[str, list[Member]]:
    """In the order of a scenario that lists the labels as they first appear."""
    found: dict[str, list[Member]] = {}
    for catalogue in catalogues:
        for group in catalogue:
            found.setdefault(group.path, []).append(Member(catalogue, group))
    if len(catalogues) == 1:
        return found
    distributions, methods = ([path.split("/")[side] for path in found] for side in (0, 1))
    places = zip(map(methods.index, methods), map(distributions.index, distributions), strict=True)
    return {path: found[path] for _, path in sorted(zip(places, found, strict=True))}


def _root_attributes(catalogues: Sequence[Catalogue], paths: list[str]) -> dict[str, Any]:
    """The first store to say a thing counts."""
    each = [catalogue.attributes for catalogue in catalogues]
    if len(each) == 1:
        return dict(each[0])
    found = each[0] | {key: value for given in each[::-1] for key, value in given.items() if value}
    titles: dict[str, dict[str, str]] = {}
    for given in each[::-1]:
        for kind, named in json.loads(given.get("titles", "{}")).items():
            titles[kind] = titles.get(kind, {}) | named
    figures = [figure for given in each for figure in json.loads(given.get("published", "[]"))]
    said = {"titles": titles, "published": [*{as_text(f): f for f in figures}.values()]}
    found |= {key: json.dumps(value) for key, value in said.items() if value}
    found |= {ENDING_KEY: "null"} if ENDING_KEY in found else {}  # it held for a part alone
    found[FORMAT_KEY] = max(given[FORMAT_KEY] for given in each)
    return found | {"groups": json.dumps(paths, ensure_ascii=False)}


def _rebuilt(scenario: ScenarioLike | None, member: Member) -> Group:
    """Without a scenario where that is possible, since it may not list the group."""
    needed = scenario if member.group.names_code else None
    return stored_group(member.catalogue, member.group.path, needed)


def _refuse(one: Member, other: Member, changes: Iterable[str], advice: str = "") -> NoReturn:
    paths = " and ".join(dict.fromkeys([one.group.path, other.group.path]))
    lines = [f"{one.place} and {other.place} differ under the same label, in {paths}:"]
    lines += [f"  {change}" for change in changes]
    general = (
        "Stores may differ in their metrics, and in grids that share a value. Otherwise run one "
        "part under another label, or leave it out with `svmstudy drop`"
    )
    raise InputError("\n".join([*lines, advice or general]))


def _differences(first: Any, second: Any, key: str = "") -> list[str]:
    return [*differences(first, second, key, ("the first has", "the second"))]


def _rebuilt_beside(one: Member, other: Member, key: str, rebuild: Rebuild) -> Group:
    """The other's group. If its code is not at hand, all that differs is shown."""
    try:
        return rebuild(other)
    except InputError as error:
        first, second = (each.group.spec[key] if key else each.group.spec for each in (one, other))
        changes = _differences(first, second, key)
        if any(change.endswith("the code was edited") for change in changes):
            _refuse(one, other, changes)
        advice = f"If one has only more grid values or metrics, they can be merged. But {error}"
        _refuse(one, other, changes or ["they have grown in other ways"], advice)


def _check_folders(catalogues: Sequence[Catalogue]) -> None:
    known: dict[str, str] = {}
    for path in (path for catalogue in catalogues for path in catalogue.groups):
        for node in (path.partition("/")[0], path):
            twin = known.setdefault(node.casefold(), node)
            require(
                twin == node or any({twin, node} <= each.entries.keys() for each in catalogues),
                f'"{node}" differs from "{twin}" only in letter case, and both would name folders',
            )


def _check_room(groups: Iterable[StoredGroup]) -> None:
    paths = [array.path for group in groups for array in group.arrays]
    for path in {path for path in paths if "+" in path}:
        require(paths.count(path) == 1, f'"{path}" is a label, and also a piece of another method')


def _check_labels(members: Sequence[Member], rebuild: Rebuild) -> None:
    """A store has one seed, and a label means one thing throughout it."""
    for other in members:
        seeds = members[0].group.spec["seed"], other.group.spec["seed"]
        require(
            seeds[0] == seeds[1],
            f"{members[0].place} has the seed {seeds[0]} and {other.place} has {seeds[1]}, but a "
            "store has one. For more replicates, keep the seed and raise `replicates`",
        )
    for side, key in enumerate(("distribution", "method")):
        meanings: dict[str, dict[tuple[str, str], Member]] = {}
        for member in members:
            meaning = member.place, as_text(member.group.spec[key])
            meanings.setdefault(member.group.path.split("/")[side], {}).setdefault(meaning, member)
        for one, other in (
            pair for own in meanings.values() for pair in combinations(own.values(), 2)
        ):
            # Widening gives one method other grids on each distribution.
            if one.place == other.place or _history(one, key) & _history(other, key):
                continue
            if other.group.names_code and not one.group.names_code:
                one, other = other, one
            as_stored = overlap(one.group, _rebuilt_beside(one, other, key, rebuild)).as_stored
            if changes := _differences(one.group.spec[key], as_stored.canonical()[key], key):
                _refuse(one, other, changes)


def _history(member: Member, key: str) -> set[str]:
    return {as_text(json.loads(piece.attributes["spec"])[key]) for piece in member.group.pieces}


def _plan(
    members: Sequence[Member], rebuild: Rebuild
) -> tuple[StoredGroup, list[StoredGroup], Files]:
    """The group to write, the members on its grids, and its metadata."""
    first = members[0]
    for other in members[1:]:
        ours, theirs = (member.group.attributes["sampler_version"] for member in (first, other))
        if changes := _differences(ours, theirs, "sampler version"):
            _refuse(first, other, changes)
    if all(_is_like(first.group, member.group) for member in members):
        sources = [member.group for member in members]
        members = sorted(members, key=lambda member: -member.vector_values)
        target = with_room_for(members[0].group, sources)
        metadata = [joined_files(piece, members) for piece in target.pieces]
    else:
        target, sources, metadata = _grown(members, rebuild)
    for other in members[1:]:
        if changes := _differences(members[0].group.rules, other.group.rules):
            warnings.warn(
                f"{target.path} is tuned and shown as in {members[0].place}, from which "
                f"{other.place} differs in {'; '.join(changes)}. A run sets those of its scenario",
                stacklevel=4,
            )
    return target, sources, {key: data for files in metadata for key, data in files.items()}


def _is_like(one: StoredGroup, other: StoredGroup) -> bool:
    corrections = [missed_corrections(group.attributes) for group in (one, other)]
    described = ["measures" in group.attributes for group in (one, other)]
    return (
        has_same_pieces(one, other) and corrections[0] == corrections[1] and len({*described}) == 1
    )


def _grown(
    members: Sequence[Member], rebuild: Rebuild
) -> tuple[StoredGroup, list[StoredGroup], list[Files]]:
    """The member with the smallest first piece grows, as under a run of each of the others. Its
    pieces are then the finest, and so most chunks of all the members can be filled."""

    def coarseness(member: Member) -> tuple[int, ...]:
        first, *later = member.group.arrays
        return math.prod((*first.sweep_shape, *first.grid_shape)), len(first.names), -len(later)

    host, *others = sorted(members, key=coarseness)
    sizes = sizes_of([member.group for member in members])
    replicates = max(member.group.arrays[0].replicates for member in members)
    study = Scenario("", "", replicates, sizes, host.group.arrays[0].block, (), None)
    plan = host.group
    for other in others:
        group = _at_sizes(_rebuilt_beside(host, other, "", rebuild), sizes)
        if changes := _differences(plan.spec, overlap(plan, group).as_stored.canonical()):
            _refuse(host, other, changes)
        plan = planned(host.catalogue.storage, plan, group, study, {})[0]
    whole = overlap(plan, group).widened[0]
    for member in members:
        if changes := [*obstacles(member.group, _at_sizes(whole, sizes, member.group), study)]:
            _refuse(member, others[0] if member is host else host, changes)
    plan, parts = split(plan, whole)
    sources = [_placed(member.group, whole, plan) for member in members]
    plan = with_room_for(plan, sources)
    _warn_of_lost_fields(plan, members)
    plan = plan.with_arrays(
        replace(array, vectors={name: part.vector_shapes[name] for name in array.vectors})
        for array, part in zip(plan.arrays, parts, strict=True)
    )
    metadata, select = [], members[0].group.rules.get("select")
    for piece, part in zip(plan.pieces, parts, strict=True):
        part = replace(part, method=replace(part.method, select=select))
        lasting = {} if LAYOUT_KEY in piece.attributes else about(part, piece.array.names)
        attributes = with_new_sizes(part, lasting | joint_attributes(piece, members))
        metadata.append(group_files(part, piece.array, attributes))
    return plan, sources, metadata


def _at_sizes(group: Group, sizes: tuple[int, ...], stored: StoredGroup | None = None) -> Group:
    """With the shapes of a `stored` group's sizes alone, since its vectors need not grow."""
    shaped_by = stored.arrays[0].sizes if stored else sizes
    return replace(group, distribution=replace(group.distribution, n=sizes, sizes=shaped_by))


def _placed(source: StoredGroup, whole: Group, target: StoredGroup) -> StoredGroup:
    held, pieces = overlap(source, whole).widened[1], []
    for piece in source.pieces:
        values = held | source.values_at(piece.positions)
        near = {
            k: tuple(rounded_to(grid, v) for v in values[k]) for k, grid in target.grids.items()
        }
        pieces.append(replace(piece, positions=target.positions_of(near)))
    return replace(source, grids=target.grids, pieces=tuple(pieces))


def _warn_of_lost_fields(target: StoredGroup, members: Sequence[Member]) -> None:
    """Such as a default field that an earlier release did not have."""
    kept = {name for array in target.arrays for name in array.names}
    for member in members:
        if lost := sorted({name for a in member.group.arrays for name in a.names} - kept):
            warnings.warn(
                f"{target.path}: only {member.place} has {', '.join(lost)}, which is left out",
                stacklevel=5,
            )
