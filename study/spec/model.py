"""A validated scenario, and its groups: one for each distribution and method that meet."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..learners.machine import Machine
from ..learners.rules import Largest, Sign
from ..scoring.fields import DEFAULT_FIELDS, FIELDS
from ..scoring.yardstick import Yardstick
from .distribution import DistributionSpec
from .method import MethodSpec
from .parts import Axes, Point, cell_count, points_of

DEFAULT_POINTS = 2**14
DEFAULT_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Group:
    """All that decides the values of one `DISTRIBUTION/METHOD` group of a store."""

    path: str
    distribution: DistributionSpec
    method: MethodSpec
    seed: int
    points: int
    folds: int

    @property
    def axes(self) -> Axes:
        return self.distribution.axes | self.method.axes

    @property
    def cells(self) -> int:
        return cell_count(self.distribution.axes)

    @property
    def has_own_code(self) -> bool:
        return self.method.has_own_code or self.distribution.family.code is not None

    def yardstick(self, cell: int, setting: Point) -> Yardstick:
        axes = self.method.loss.axes if self.method.loss else {}
        return _yardstick(self, cell, tuple(axes[name].index(setting[name]) for name in axes))

    @cached_property
    def fields(self) -> tuple[str, ...]:
        """The metrics asked for that mean something in at least one cell."""
        method = self.method
        wanted = {
            "status",
            *method.metrics,
            *(DEFAULT_FIELDS if "default" in method.metrics else ()),
        }
        open_questions = wanted & FIELDS.keys()
        found: set[str] = set()
        for cell in range(self.cells):
            for setting in points_of(method.loss.axes if method.loss else {}):
                yardstick = self.yardstick(cell, setting)
                found |= {name for name in open_questions - found if FIELDS[name](yardstick)}
        return (*(name for name in FIELDS if name in found), *method.own_metrics)

    @cached_property
    def dimensions(self) -> list[int]:
        return [self.distribution.truth(cell).dimension for cell in range(self.cells)]

    def canonical(self) -> dict[str, Any]:
        """Defaults are left out, so a key added in a later version changes no stored spec."""
        table: dict[str, Any] = {
            "seed": self.seed,
            "distribution": self.distribution.canonical(),
            "method": self.method.canonical(),
        }
        if self.points != DEFAULT_POINTS and max(self.dimensions) > 1:
            table["points"] = self.points
        if self.folds != DEFAULT_FOLDS and {"cv_loss", "cv_error"} & {*self.method.metrics}:
            table["folds"] = self.folds
        return table


@lru_cache(maxsize=64)
def _yardstick(group: Group, cell: int, loss_index: tuple[int, ...]) -> Yardstick:
    method, truth = group.method, group.distribution.truth(cell)
    if method.loss is None:
        return Yardstick(truth, Sign() if truth.classes == 2 else Largest(truth.classes), None)
    grids = zip(method.loss.axes.items(), loss_index, strict=True)
    loss = method.loss.build({name: values[i] for (name, values), i in grids})
    cost = truth.sampling_cost if method.weighted else 1 - np.eye(truth.classes)
    machine = Machine(loss, cost, method.multiclass)
    return Yardstick(truth, Sign(method.threshold) if machine.is_binary else machine.rule, machine)


@dataclass(frozen=True, eq=False)
class Scenario:
    """A checked study. Make one with `load_scenario`."""

    name: str
    description: str
    replicates: int
    n: tuple[int, ...]
    block: int
    groups: tuple[Group, ...]
    file: Path | None

    @property
    def fits(self) -> int:
        return len(self.n) * self.replicates * sum(cell_count(group.axes) for group in self.groups)
