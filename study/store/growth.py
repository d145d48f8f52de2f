"""What a scenario adds to a stored group, and the pieces that hold it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..spec.method import MethodSpec
from ..spec.metrics import estimates_p, field_named_by
from ..spec.model import Group
from ..spec.parts import Axes
from ..spec.regrid import Comparison, with_grids
from .catalogue import LAYOUT_KEY, Catalogue, piece_name
from .chunks import ResultArray
from .describe import about, identity
from .pieces import Box, Layout, without


class Piece(NamedTuple):
    """`group` has the piece's grids, and `array` says which of its fields the piece holds."""

    group: Group
    array: ResultArray
    attributes: dict[str, Any] = {}  # noqa: RUF012  # of one that is not stored yet


def _comparisons(
    catalogue: Catalogue, path: str, group: Group
) -> tuple[Comparison[Any], Comparison[Any]]:
    spec = catalogue.spec(path)
    grids = {name for piece in catalogue.pieces(path) for name in catalogue.grids(piece)}
    return (
        Comparison(group.distribution, spec["distribution"], grids),
        Comparison(group.method, spec["method"], grids),
    )


def _listed_metrics(catalogue: Catalogue, path: str) -> list[str]:
    return list(catalogue.spec(path)["method"].get("metrics", ["default"]))


def as_stored(catalogue: Catalogue, path: str, group: Group) -> Group:
    """The scenario's group with the stored grids and metrics, as far as those can grow into its
    own. It has the stored canonical form unless something else has changed."""
    distribution, method = (each.as_stored() for each in _comparisons(catalogue, path, group))
    listed = _listed_metrics(catalogue, path)
    held = {field_named_by(name) for name in listed if ":" in name}
    own = {name: part for name, part in method.own_metrics.items() if name in held}
    names = (*(name for name in listed if ":" not in name), *own)
    method = replace(method, metrics=names, own_metrics=own)
    if not estimates_p(listed):  # then Platt's scaling has touched nothing that is stored
        method = replace(method, platt="probability" in catalogue.spec(path)["method"])
    return replace(group, distribution=distribution, method=method)


def widened(catalogue: Catalogue, group: Group) -> tuple[Group, Axes]:
    """With all that the scenario or the store has, and the stored values of each of its grids."""
    pairs = (each.widened() for each in _comparisons(catalogue, group.path, group))
    (distribution, sweeps), (method, grids) = pairs
    method = _with_metrics(method, _listed_metrics(catalogue, group.path))
    return replace(group, distribution=distribution, method=method), sweeps | grids


def _with_metrics(method: MethodSpec, listed: Sequence[str]) -> MethodSpec:
    built_in = (name for name in listed if ":" not in name)
    return replace(method, metrics=tuple(dict.fromkeys([*method.metrics, *built_in])))


def _layout(catalogue: Catalogue, whole: Group, before: Axes) -> Layout:
    """The stored pieces, among the grids of `whole`."""
    layout, old = Layout(whole.axes, []), Layout.of(catalogue, whole.path)
    held = [old.values_in(box) for box in old.boxes] if old else [{}]
    return layout._replace(boxes=[layout.box_of(before | values) for values in held])


def _within(whole: Group, layout: Layout, box: Box, dimensions: Sequence[str]) -> Group:
    return with_grids(whole, layout.values_in(box), box.keys() - {*dimensions})


def stored_pieces(catalogue: Catalogue, group: Group) -> list[Piece]:
    """A fit's bits depend on its path, so each piece is always computed on its own grids."""
    whole, before = widened(catalogue, group)
    return _stored_pieces(catalogue, whole, _layout(catalogue, whole, before))


def _stored_pieces(catalogue: Catalogue, whole: Group, layout: Layout) -> list[Piece]:
    return [
        Piece(_within(whole, layout, box, catalogue.grids(array.group)), array)
        for array, box in zip(catalogue.arrays(whole.path), layout.boxes, strict=True)
    ]


def grown_pieces(catalogue: Catalogue, group: Group) -> list[Piece]:
    """The stored pieces, and then those that the scenario's group needs beside them."""
    whole, before = widened(catalogue, group)
    layout, nodes = _layout(catalogue, whole, before), catalogue.pieces(group.path)
    pieces = _stored_pieces(catalogue, whole, layout)
    pairs = list(zip(layout.boxes, pieces, strict=True))
    first = json.loads(catalogue.group_attributes(group.path)["spec"])["method"]
    # A later release may find a default field where an earlier did not, and that is no growth.
    had_defaults = "default" in first.get("metrics", ["default"])
    implied = group.method.default_fields if had_defaults else set()
    for box, piece in pairs:
        if not piece.array.repeats:
            held = {name for at, each in pairs if at == box for name in each.array.names}
            if more := _for_more_fields(piece, held | implied, len(pieces)):
                pieces.append(more)
                layout.boxes.append(box)
    kept = [name for piece in pieces for name in piece.array.fields if name.endswith("_se")]
    for box in _uncovered(layout, layout.box_of(before)):
        part = _within(whole, layout, box, [*box])
        fields = tuple(dict.fromkeys([*part.fields, *kept]))
        pieces.append(_new_piece(part, pieces[0].array, len(pieces), fields, part.vector_shapes))
        layout.boxes.append(box)
    if len(pieces) == len(nodes):
        return pieces
    everything = [name for piece in pieces for name in piece.array.names]
    in_order = [name for name in (*whole.fields, *whole.vectors) if name in everything]
    names = tuple(dict.fromkeys([*in_order, *everything]))
    attributes = about(whole, names) | {LAYOUT_KEY: json.dumps(layout._asdict())}
    return [
        *pieces[: len(nodes)],
        *(p._replace(attributes=attributes) for p in pieces[len(nodes) :]),
    ]


def _uncovered(layout: Layout, stored: Box) -> Iterator[Box]:
    """The stored grids have holes only where a root was rebuilt after a crashed extension."""
    holes = [stored]
    for box in layout.boxes:
        holes = [rest for hole in holes for rest in without(hole, box)]
    yield from without(layout.box_of(layout.grids), stored)
    yield from holes


def _for_more_fields(piece: Piece, held: set[str], count: int) -> Piece | None:
    """It also holds one stored field, by which its fits are compared with the stored ones."""
    group, array = piece.group, piece.array
    fields = [name for name in group.fields if name not in held]
    vectors = {name: shape for name, shape in group.vector_shapes.items() if name not in held}
    if not (fields or vectors):
        return None
    scores = [name for name in array.fields if name not in ("status", "gap", "n_support")]
    witness = ["objective"] if "objective" in scores else scores[:1]
    new = _new_piece(group, array, count, (*fields, *witness, "status"), vectors)
    return new._replace(array=replace(new.array, repeats=array.group))


def _new_piece(
    group: Group,
    like: ResultArray,
    count: int,
    fields: tuple[str, ...],
    vectors: dict[str, tuple[int, ...]],
) -> Piece:
    array = replace(
        like,
        group=piece_name(group.path, count + 1),
        identity=identity(group, (*fields, *vectors), like.block),
        fields=fields,
        sweep_shape=tuple(map(len, group.distribution.axes.values())),
        grid_shape=tuple(map(len, group.method.axes.values())),
        vectors=vectors,
    )
    return Piece(group, array)
