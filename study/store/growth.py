"""Plans a group: the pieces, sizes and replicates that a store must have to hold a scenario's.

A plan is a StoredGroup that is not written yet, with a Group for each of its pieces. A fit's bits
depend on its path, so each piece is always computed on its own grids.
"""

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..measures.second_set import SECOND_SET
from ..spec.growth import Overlap, with_grids
from ..spec.model import Group, Scenario
from .chunks import ResultArray
from .describe import about, identity
from .group import Counts, Piece, StoredGroup, piece_path
from .storage import Storage

UNFIT_TO_COMPARE = ("status", "gap", "n_support", "seconds")


def overlap(stored: StoredGroup, group: Group) -> Overlap:
    if group.follows_n:  # then the stored sizes bear on its shapes too
        sizes = tuple(sorted({*group.distribution.sizes, *stored.arrays[0].sizes}))
        if sizes != group.distribution.sizes:
            group = replace(group, distribution=replace(group.distribution, sizes=sizes))
    return Overlap(group, stored.spec, stored.lengths.keys())


def split(stored: StoredGroup, group: Group) -> tuple[StoredGroup, list[Group]]:
    """The stored pieces among all the values that either side has, and what each computes."""
    whole, held = overlap(stored, group).widened
    placed = stored.on_grids(whole.axes, held)
    return placed, [
        with_grids(whole, placed.values_at(piece.positions), whole.axes.keys() - piece.dimensions)
        for piece in placed.pieces
    ]


def planned(
    storage: Storage, stored: StoredGroup | None, group: Group, scenario: Scenario, asked: Counts
) -> tuple[StoredGroup, list[Group]]:
    """`asked` has the replicates of a further round."""
    plan, parts = _grown(stored, group) if stored else _begun(storage, group, scenario)
    sizes = [*(n for array in plan.arrays for n in array.sizes), *scenario.sizes(group)]
    replicates = max(scenario.replicates, *(array.replicates for array in plan.arrays))
    plan = plan.with_arrays(
        replace(array, sizes=tuple(dict.fromkeys([*array.sizes, *sizes])), replicates=replicates)
        for array in plan.arrays
    )
    before = stored.arrays if stored else []
    if scenario.has_rounds or any(array.wanted for array in before):
        least = dict.fromkeys(scenario.sizes(group), np.array(scenario.replicates))
        plan = _with_counts(plan, before, [least, asked])
    return plan, parts


def _begun(storage: Storage, group: Group, scenario: Scenario) -> tuple[StoredGroup, list[Group]]:
    sizes, replicates, block = scenario.sizes(group), scenario.replicates, scenario.block
    blank = ResultArray(storage, group.path, "", sizes, (), replicates, block, (), ())
    array = _array_for(group, blank, 1, group.fields, group.vector_shapes)
    return StoredGroup(group.path, {}, (Piece.alone(array, group.axes, {}),)), [group]


def _grown(stored: StoredGroup, group: Group) -> tuple[StoredGroup, list[Group]]:
    """The stored pieces, then those that add fields to them, and then those of new cells."""
    whole, held = overlap(stored, group).widened
    plan, parts = split(stored, group)
    # A later release may find a default field where an earlier did not, and that is no growth.
    listed = json.loads(stored.attributes["spec"])["method"].get("metrics", ["default"])
    implied = group.method.default_fields if "default" in listed else set()
    for first, *others in [*plan.same_fits()]:
        part = parts[plan.pieces.index(first)]
        had = implied.union(first.array.names, *(piece.array.names for piece in others))
        if array := _for_more_fields(part, first.array, len(parts) + 1, had, whole):
            plan = plan.with_piece(replace(first, array=array))
            parts.append(part)
    # What rules have had stored is in no spec, and new cells need it too.
    stored_fields = (name for array in plan.arrays for name in array.fields)
    for_rules = [name for name in stored_fields if name.endswith(("_se", SECOND_SET))]
    for positions in [*plan.uncovered(held)]:
        parts.append(part := with_grids(whole, plan.values_at(positions)))
        fields = tuple(dict.fromkeys([*part.fields, *for_rules, *whole.second_set_fields]))
        array = _array_for(part, plan.arrays[0], len(parts), fields, part.vector_shapes)
        plan = plan.with_piece(Piece(array, (*positions,), positions, {}))
    return _described(plan, whole, len(stored.pieces)), parts


def _described(plan: StoredGroup, whole: Group, old: int) -> StoredGroup:
    """Each piece after the `old` ones describes the whole."""
    if len(plan.pieces) == old:
        return plan
    held = [name for array in plan.arrays for name in array.names]
    in_order = [name for name in (*whole.fields, *whole.vectors) if name in held]
    attributes = about(whole, tuple(dict.fromkeys([*in_order, *held]))) | plan.layout()
    new = (replace(piece, attributes=attributes) for piece in plan.pieces[old:])
    return replace(plan, pieces=(*plan.pieces[:old], *new))


def _for_more_fields(
    group: Group, first: ResultArray, number: int, had: set[str], whole: Group
) -> ResultArray | None:
    """It also holds one stored field, by which its fits are compared with the stored ones."""
    wanted = dict.fromkeys([*group.fields, *whole.second_set_fields])
    fields = [name for name in wanted if name not in had]
    vectors = {name: shape for name, shape in group.vector_shapes.items() if name not in had}
    if not (fields or vectors):
        return None
    scores = [name for name in first.fields if name not in UNFIT_TO_COMPARE]
    witness = ["objective"] if "objective" in scores else scores[:1]
    array = _array_for(group, first, number, (*fields, *witness, "status"), vectors)
    return replace(array, repeats=first.path)


def _array_for(
    group: Group,
    like: ResultArray,
    number: int,
    fields: tuple[str, ...],
    vectors: dict[str, tuple[int, ...]],
) -> ResultArray:
    """With the sizes, replicates and block of `like`."""
    return replace(
        like,
        path=piece_path(group.path, number),
        identity=identity(group, fields if number == 1 else (*fields, *vectors), like.block),
        fields=fields,
        sweep_shape=tuple(map(len, group.distribution.axes.values())),
        grid_shape=tuple(map(len, group.method.axes.values())),
        vectors=vectors,
    )


def _with_counts(
    plan: StoredGroup, stored: Sequence[ResultArray], asked: Sequence[Counts]
) -> StoredGroup:
    """All pieces that hold a cell get the same count, so that each replicate has the whole grid.

    A count is committed before its fits are run, and is never lowered. So after a kill the store
    says what the round in hand is, and no decision is taken on part of one.
    """
    counts = plan.counts(array.wanted or _reached(array) for array in stored)
    for by_size in asked:
        counts |= {n: np.maximum(counts[n], by_size[n]) for n in by_size.keys() & counts.keys()}
    replicates = max(plan.arrays[0].replicates, *(int(each.max()) for each in counts.values()))
    return plan.with_arrays(
        replace(
            array, replicates=replicates, wanted={n: counts[n][own].tolist() for n in array.sizes}
        )
        for array, own in zip(plan.arrays, plan.cells, strict=True)
    )


def _reached(array: ResultArray) -> Counts:
    """For an array from a study without rounds: as far as each n and cell has come."""
    present = array.present()
    ends = np.minimum(array.block * np.arange(1, present.shape[1] + 1), array.replicates)
    return dict(zip(array.sizes, (present * ends[:, None]).max(axis=1), strict=True))
