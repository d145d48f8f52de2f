"""`widen` on one group: the values that its grids should gain."""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..spec.growth import with_grids
from ..spec.model import Group
from ..spec.pairing import check_group
from ..spec.places import Place

ROUNDING = 1e-13
FIRST_GAIN = 2  # each later round doubles what an end has gained


class Widening(NamedTuple):
    """`group` has the wider grids. `gains` and `limits` are sentences."""

    group: Group
    gains: list[str]
    limits: list[str]


def widen(
    group: Group,
    stored: Group,
    crowded: Collection[tuple[str, str]],
    sizes: tuple[int, ...],
    block: int,
) -> Widening:
    """`crowded` has the grids and their ends at which optima lie. Steps and the cap are counted
    from the scenario's own grids, so they do not depend on the round."""
    wider, cap = stored, group.method.widen
    gains, limits = [], []
    for name, end in sorted(crowded):
        low, high = min(stored.axes[name]), max(stored.axes[name])
        ladder = [*islice(beyond(group.axes[name], end), cap)]
        left = [value for value in ladder if _is_outside(value, low, high)]
        why = f"it has gained the {cap} values that widen allows"
        why = why if len(ladder) == cap else "its steps lead no further"
        added = []
        for value in left[: max(FIRST_GAIN, len(ladder) - len(left))]:
            grid = sorted({*wider.axes[name], value}, reverse=_descends(group.axes[name]))
            if refusal := _refusal(trial := with_grids(wider, {name: tuple(grid)}), sizes, block):
                why = f"the next value, {value:g}, is refused: {refusal}"
                break
            wider = trial
            added.append(value)
        if added:
            way = "down" if end == "least" else "up"
            gains.append(f"{group.path}: {name} {way} to {added[-1]:.6g}")
        else:
            limits.append(f"{group.path}: optima remain at the {end} {name}, and {why}.")
    return Widening(wider if gains else group, gains, limits)


def _is_outside(value: float, low: float, high: float) -> bool:
    at_an_end = any(math.isclose(value, end, rel_tol=ROUNDING) for end in (low, high))
    return not (at_an_end or low < value < high)


def _descends(grid: Sequence[float]) -> bool:
    return grid[0] > grid[-1]


def _refusal(group: Group, sizes: tuple[int, ...], block: int) -> str:
    """What a scenario with these grids would be told."""
    place = Place("")
    group.method.model.check_cells(place)
    if not place.found:
        check_group(group, sizes, block, place)
    return place.found[0].rstrip(".") if place.found else ""


def beyond(grid: Sequence[float], end: str) -> Iterator[float]:
    """Past the "least" or "largest" value, by the step at that end: a ratio or a difference,
    whichever is the more even over the grid. A positive grid halves where it would reach zero,
    and whole numbers stay whole."""
    values = sorted(grid, reverse=end == "least")
    positive, whole = min(values) > 0, all(isinstance(value, int) for value in values)
    by_ratio = positive and _unevenness(np.log(values)) <= _unevenness(values)
    inner, edge = values[-2:]
    last, steps = edge, 0
    while True:
        steps += 1
        value = edge * (edge / inner) ** steps if by_ratio else edge + steps * (edge - inner)
        if not by_ratio and abs(value) <= ROUNDING * steps * abs(edge):
            value = 0.0
        if positive and (value <= 0 or (end == "least" and value >= last)):
            value = last / 2
        value = round(value) if whole else _tidy(value)
        if whole and value == last:
            value += 1 if end == "largest" else -1
        if (positive and value < 1e-50) or abs(value) > 1e50:
            return
        yield (last := value)


def _unevenness(values: Sequence[float] | np.ndarray) -> float:
    steps = np.diff(values)
    return round(float(np.ptp(steps) / abs(steps.mean())), 9)


def _tidy(value: float) -> float:
    """The float that a user would type, so that `.sel` finds it."""
    plain = float(f"{value:.8g}"), 2.0 ** round(math.log2(abs(value) or 1))
    return next((v for v in plain[::-1] if math.isclose(v, value, rel_tol=ROUNDING)), value)
