"""The numbers that a group's formulas come to, which are coordinates of its results."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..numerics import FloatArray
from .model import Group
from .parts import Axes, Point, points_of
from .schedules import Schedule, value_at

Coordinate = tuple[list[str], FloatArray]  # its dimensions and its values


def scheduled(group: Group, sizes: Sequence[int]) -> dict[str, Coordinate]:
    """They include λ, unless it is a dimension, and d if the distribution has formulas."""
    method, distribution = group.method, group.distribution
    found: dict[str, Coordinate] = {}

    def add(name: str, by_cell: bool, axes: Axes, value: Callable[..., Any]) -> None:
        cells, sweeps = (range(group.cells), distribution.axes) if by_cell else ([0], {})
        values = [value(cell, at, n) for n in sizes for cell in cells for at in points_of(axes)]
        grids = sweeps | axes | (method.path_axes if name == "lam" else {})
        found[name] = ["n", *grids], np.reshape(values, (-1, *map(len, grids.values())))

    def of_source(schedule: Schedule, cell: int, _: Point, n: int) -> Any:
        return value_at(schedule, distribution.scoped(cell, n))

    def of_method(schedule: Schedule, cell: int, setting: Point, n: int) -> Any:
        return value_at(schedule, group.scoped(cell, setting, n))

    for name, schedule in distribution.schedules.items():
        if schedule.is_number and name not in (*group.axes, "dist_n"):
            add(name, True, {}, partial(of_source, schedule))
    if distribution.schedules:
        add("d", True, {}, lambda cell, _, n: distribution.source(cell, n).dimension)
    for name, schedule in method.schedules.items():
        if schedule.is_number and name != "lam":
            axes = method.constant_axes_of([schedule])
            add(name, "d" in schedule.variables, axes, partial(of_method, schedule))
    if method.strength and "lam" not in group.axes:
        axes = {k: v for k, v in method.lambda_axes.items() if k not in method.path_axes}
        by_cell = any("d" in each.variables for each in method.strength.schedules.values())
        add("lam", by_cell, axes, lambda *where: group.lambdas(*where)[0])
    return found


def scheduled_names(group: Group) -> list[str]:
    """Without λ, which a group may have with no formula."""
    sizes = group.distribution.sizes[:1] if group.has_formulas else ()
    return [name for name in scheduled(group, sizes) if name != "lam"] if sizes else []
