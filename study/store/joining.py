"""The metadata of a group that several stores hold, made from theirs and with no scenario."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .catalogue import Catalogue
from .chunks import Files, ResultArray
from .group import RULES, Piece, StoredGroup
from .nodes import as_file, chunk_grid, chunks_of, coordinate_files, coordinate_values


class Member(NamedTuple):
    """A group in one of the stores."""

    catalogue: Catalogue
    group: StoredGroup

    @property
    def place(self) -> str:
        return str(self.catalogue.storage.locate())

    @property
    def vector_values(self) -> int:
        return sum(map(math.prod, self.group.vectors.values()))


def has_same_pieces(one: StoredGroup, other: StoredGroup) -> bool:
    def layout(group: StoredGroup) -> str:
        pieces = [(p.positions, p.dimensions, p.array.names, p.array.repeats) for p in group.pieces]
        return json.dumps([group.spec, pieces])

    return layout(one) == layout(other)


def sizes_of(groups: Sequence[StoredGroup]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(n for group in groups for a in group.arrays for n in a.sizes))


def with_room_for(target: StoredGroup, sources: Sequence[StoredGroup]) -> StoredGroup:
    """With the sizes and replicates of all, and blocks that each lie within one of theirs."""
    arrays = [array for source in sources for array in source.arrays]
    sizes, block = sizes_of(sources), math.gcd(*(array.block for array in arrays))
    replicates = max(array.replicates for array in arrays)
    counts = {n: np.zeros(math.prod(target.sweeps.values()), dtype=int) for n in sizes}
    for piece in (piece for source in sources for piece in source.pieces):
        cells, array = piece.flat_positions(target.sweeps), piece.array
        for n in array.sizes:
            counts[n][cells] = np.maximum(counts[n][cells], array.wanted.get(n, array.replicates))
    in_rounds = sizes if any(array.wanted for array in arrays) else ()
    return target.with_arrays(
        replace(
            array,
            identity=array.identity if block == array.block else f"{array.identity}/{block}",
            sizes=sizes,
            replicates=replicates,
            block=block,
            wanted={n: counts[n][own].tolist() for n in in_rounds},
        )
        for array, own in zip(target.arrays, target.cells, strict=True)
    )


def joint_attributes(piece: Piece, members: Sequence[Member]) -> dict[str, Any]:
    """The first member's rules hold. The oldest revision does, so that no warning is lost."""
    each = [member.group.attributes for member in members]
    found = {key: value for key, value in piece.attributes.items() if key not in RULES}
    found |= {key: each[0][key] for key in RULES if key in each[0]}
    histories = [entry for given in each for entry in json.loads(given.get("versions", "[]"))]
    found["versions"] = json.dumps([*{json.dumps(entry): entry for entry in histories}.values()])
    found["replicates"] = piece.array.replicates
    if (oldest := min(given.get("revision", 1) for given in each)) > 1 or "revision" in found:
        found["revision"] = oldest
    if piece.array.wanted:
        found["wanted"] = json.dumps([*piece.array.wanted.items()])
    return found


def joined_files(piece: Piece, members: Sequence[Member]) -> Files:
    """All but the chunks of results, for members with the same pieces. The first has the longest
    vectors, and its files are copied unless they depend on the sizes or the replicates."""
    host, array = members[0].catalogue, piece.array
    own = [member.catalogue.entries[array.path]["attributes"] for member in members]
    attributes = _with_facts_of(own, joint_attributes(piece, members))
    files = {f"{array.path}/zarr.json": _file(host.entries[array.path], attributes=attributes)}
    keys, old = host.coordinate_keys(array.path), host.array(array.path)
    for node in host.nodes_of(array.path)[2:]:
        name, entry = node.rpartition("/")[2], host.entries[node]
        if name in ("result", *array.vectors):
            files[f"{node}/zarr.json"] = _of_results(entry, name, array)
        elif name == "replicate" and entry["shape"] != [_padded(array)]:
            files |= _coordinate(node, entry, np.arange(_padded(array)))
        elif "n" in (entry.get("dimension_names") or ()) and old.sizes != array.sizes:
            files |= _coordinate(node, entry, _along_sizes(array, name, members))
        else:
            chunks = {key: host.storage.get(key) for key in keys if keys[key] == name}
            files[f"{node}/zarr.json"] = _file(entry)
            files |= {key: chunk for key, chunk in chunks.items() if chunk is not None}
    return files


def _file(entry: dict[str, Any], **changes: Any) -> bytes:
    return as_file(entry | changes)


def _padded(array: ResultArray) -> int:
    return array.chunk_counts[1] * array.block


def _of_results(entry: dict[str, Any], name: str, array: ResultArray) -> bytes:
    said = {"sizes": [*array.sizes], "identity": array.identity} if name == "result" else {}
    return _file(
        entry,
        shape=[len(array.sizes), _padded(array), *entry["shape"][2:]],
        chunk_grid=chunk_grid(
            [1, array.block, *entry["chunk_grid"]["configuration"]["chunk_shape"][2:]]
        ),
        attributes=entry["attributes"] | said,
    )


def _coordinate(node: str, entry: dict[str, Any], values: Any) -> Files:
    return coordinate_files(node, entry["dimension_names"], values, entry["attributes"])


def _values(catalogue: Catalogue, path: str, name: str) -> Any:
    entry = catalogue.entries[node := f"{path}/{name}"]
    files = {key: catalogue.storage.get(key) for key, _ in chunks_of(node, entry)}
    return coordinate_values(node, entry, files)


def _along_sizes(array: ResultArray, name: str, members: Sequence[Member]) -> Any:
    """n is the first axis. An exact Bayes risk has no standard error stored."""
    like = _values(members[0].catalogue, array.path, name)
    fill = np.nan if like.dtype.kind == "f" and name != "bayes_risk_se" else 0
    values = np.full((len(array.sizes), *like.shape[1:]), fill, like.dtype)
    for catalogue, _ in reversed(members):
        if f"{array.path}/{name}" in catalogue.entries:
            own = _values(catalogue, array.path, name)
            rows = [*map(array.sizes.index, catalogue.array(array.path).sizes)]
            place: Any = rows, *map(slice, own.shape[1:])
            values[place] = own
    return values


def _with_facts_of(each: Sequence[dict[str, Any]], attributes: dict[str, Any]) -> dict[str, Any]:
    """Those that can differ between sizes."""
    found = dict(attributes)
    if "measures" in found:
        measures = json.loads(found["measures"])
        for given in each:
            for name, measure in json.loads(given.get("measures", "{}")).items():
                measures[name] = measure | {"noisy": True} if measure["noisy"] else measures[name]
        found["measures"] = json.dumps(measures, ensure_ascii=False)
    least = min(each, key=lambda given: given.get("least_probability", 0))
    found |= {key: value for key, value in least.items() if key.startswith("least_probabilit")}
    return found | {key: given[key] for given in each for key in {"points"} & {*given}}
