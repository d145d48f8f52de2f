"""One block of replicates for all the methods on a distribution.

A replicate's sample and test points are made once, and methods that differ only in what they
measure or select share their fits. No value depends on what else is computed with it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from ..fit_status import Status
from ..numerics import FloatArray
from ..sources.replicate import Replicate
from ..spec.model import Group
from ..spec.parts import Point, cell_count
from .paths import (
    Announce,
    fit_trials,
    measure_trials,
    measure_vectors,
    replicates_together,
    settings_together,
)

MOST_MESSAGES = 100  # for one method in one block


@dataclass(eq=False)
class Outcome:
    """One method's results in a block. `values` has the axes (replicate, setting, fit, field),
    and every fit counts as failed until it is written. `vectors` have their own in place of the
    last."""

    group: Group
    fields: Sequence[str]
    cell: int
    n: int
    numbers: range
    vector_shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    values: FloatArray = field(init=False)
    vectors: dict[str, FloatArray] = field(init=False)
    failures: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        method = self.group.method
        grids = cell_count(method.setting_axes), cell_count(method.path_axes)
        self.values = np.full((len(self.numbers), *grids, len(self.fields)), np.nan)
        self.values[..., self.fields.index("status")] = Status.FAILED
        self.vectors = {
            name: np.full((len(self.numbers), *grids, *shape), np.nan)
            for name, shape in self.vector_shapes.items()
        }

    @property
    def inputs(self) -> tuple[object, ...]:
        """Equal for the outcomes that have the same replicates."""
        group = self.group
        label = group.path.partition("/")[0]
        reserved = group.tuning_count(self.n) if group.reserves_tuning_set else 0
        sets = group.points, group.folds, group.stratify, group.tuning_n, reserved
        return label, group.distribution.text, group.seed, *sets, self.cell, self.n, self.numbers

    def note_failure(self, number: int, setting: Point, message: str) -> None:
        if len(self.failures) < MOST_MESSAGES:
            where = {"n": self.n, "replicate": number, "setting": setting}
            cell = self.group.distribution.point(self.cell)
            self.failures.append({**where, "cell": cell, "message": message[:2000]})


def compute_block(outcomes: Sequence[Outcome], announce: Announce | None = None) -> None:
    """Fill outcomes that have the same inputs."""
    first = max(outcomes, key=lambda outcome: outcome.group.uses_tuning_set)
    sharing: dict[object, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        sharing[outcome.group.fit_key, *outcome.group.method.own_objects].append(outcome)
    step = min(replicates_together(outcome.group, first.cell, first.n) for outcome in outcomes)
    runs = {
        key: list(settings_together(same_fits[0].group, first.cell, first.n))
        for key, same_fits in sharing.items()
    }
    for start in range(0, len(first.numbers), step):
        numbers = first.numbers[start : start + step]
        replicates = [first.group.replicate(first.cell, first.n, number) for number in numbers]
        for key, same_fits in sharing.items():
            for settings in runs[key]:
                _attempt(same_fits, replicates, settings, announce)


def _attempt(
    outcomes: Sequence[Outcome],
    replicates: Sequence[Replicate],
    settings: Sequence[tuple[int, Point]],
    announce: Announce | None,
) -> None:
    """What raises is tried again in smaller parts, so that only the paths at fault fail."""
    try:
        _fill(outcomes, replicates, settings, announce)
        return
    except Exception as error:
        message = f"{type(error).__name__}: {error}"
    if len(outcomes) > 1:
        for outcome in outcomes:
            _attempt([outcome], replicates, settings, announce)
    elif len(replicates) * len(settings) > 1:
        for replicate, setting in product(replicates, settings):
            _attempt(outcomes, [replicate], [setting], announce)
    else:
        outcomes[0].note_failure(replicates[0].number, settings[0][1], message)


def _fill(
    outcomes: Sequence[Outcome],
    replicates: Sequence[Replicate],
    settings: Sequence[tuple[int, Point]],
    announce: Announce | None,
) -> None:
    first = outcomes[0]
    columns, points = zip(*settings, strict=True)
    rows = [replicate.number - first.numbers.start for replicate in replicates]
    trials = fit_trials(first.group, first.cell, replicates, points, announce)
    for outcome in outcomes:
        values = measure_trials(trials, [outcome.group.measure(name) for name in outcome.fields])
        vectors = measure_vectors(trials, outcome.group, outcome.vector_shapes)
        for trial, (column, row) in enumerate(product(columns, rows)):
            outcome.values[row, column] = values[trial]
            for name, vector in vectors.items():
                outcome.vectors[name][row, column] = vector[trial]
