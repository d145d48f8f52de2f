"""Grids: a list, or {from, to, step | count, base}."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from ..components import coerce
from ..errors import InputError, require, unknown
from . import limits
from .schedules import has_formula, read_schedule, reads_as_formula

RANGE_KEYS = ("from", "to", "step", "count", "base")


@dataclass(frozen=True)
class Grid:
    """Two or more values of one parameter."""

    values: tuple[Any, ...]


def read_values(given: Any, kind: Any) -> tuple[Any, ...]:
    """With `kind` None, values keep their own types, and a range of whole numbers stays whole."""
    if isinstance(given, Mapping):
        listed = expand_range(given)
        if kind is None and all(isinstance(end, int) for end in given.values()):
            listed = [int(value) for value in listed] if all(v % 1 == 0 for v in listed) else listed
    elif isinstance(given, np.ndarray):
        listed = np.atleast_1d(given).tolist()
    else:
        listed = given if isinstance(given, list | tuple | range) else [given]  # type: ignore[assignment]
    require(len(listed), "a grid cannot be empty")
    require(len(listed) <= limits.GRID_VALUES, f"a grid may have {limits.GRID_VALUES:,} values")
    values = tuple(plain(value) if kind is None else coerce(value, kind) for value in listed)
    seen = set()
    for value in values:
        require(repr(value) not in seen, f"the grid holds {value} twice")
        seen.add(repr(value))
    return values


def read_parameter(given: Any, kind: Any) -> Any:
    """A Grid, a Schedule, or the scalar if there is only one value."""
    entries = given if isinstance(given, list | tuple) else [given]
    if any(reads_as_formula(each) if kind is None else has_formula(each) for each in entries):
        (first, *others), texts = entries, [each for each in entries if isinstance(each, str)]
        if others and any(map(reads_as_formula, texts)):
            raise InputError(
                "a grid cannot hold formulas. Give one formula, and make a grid of a constant in "
                "it, as in constants = { c = [1, 2] }"
            )
        if isinstance(first, str) and not others:
            return read_schedule(first, kind)
    values = read_values(given, kind)
    return Grid(values) if len(values) > 1 else values[0]


def plain(value: Any) -> Any:
    """A parameter of a user's own code, as data that a store can record."""
    try:
        return json.loads(json.dumps(value, allow_nan=False, default=np.generic.item))
    except (TypeError, ValueError):
        raise InputError(f"expected numbers, text or lists of them, got {value!r:.80}") from None


def expand_range(table: Mapping[str, Any]) -> list[float]:
    """Steps are taken in decimal arithmetic, so that 0.09 is the float that a user types."""
    for key in table:
        require(key in RANGE_KEYS, unknown("key", key, RANGE_KEYS))
    require("from" in table and "to" in table, 'a grid needs "from" and "to"')
    require(not ("step" in table and "count" in table), 'give "step" or "count", not both')
    number = {key: Decimal(repr(coerce(value, float))) for key, value in table.items()}
    span = number["to"] - number["from"]
    if "count" in table:
        steps = coerce(table["count"], int) - 1
        require(steps > 0 or (steps == 0 and span == 0), "count must be at least 2")
    else:
        step = number.get("step", Decimal(1))
        require(step > 0 or step * span > 0, 'step must not be zero, or lead away from "to"')
        steps = round(abs(span / step))
        require(
            steps >= limits.GRID_VALUES or abs(steps * abs(step) - abs(span)) <= abs(span) / 10**12,
            f"steps of {abs(step)} from {table['from']} do not land on {table['to']}. "
            'Change "to", or give "step" or "count"',
        )
    require(steps < limits.GRID_VALUES, f"a grid may have {limits.GRID_VALUES:,} values")
    points = [number["from"] + span * index / max(steps, 1) for index in range(steps + 1)]
    if "base" not in table:
        return [float(point) for point in points]
    require(number["base"] > 0 and number["base"] != 1, "base must be positive, and not 1")
    reach = max(abs(points[0]), abs(points[-1])) * abs(number["base"].log10())
    require(reach <= 300, 'the grid overflows. With "base", "from" and "to" are exponents')
    return [_power(number["base"], point) for point in points]


def _power(base: Decimal, exponent: Decimal) -> float:
    """Powers of two are exact in binary, and powers of ten in decimal."""
    return 2.0 ** int(exponent) if base == 2 and exponent % 1 == 0 else float(base**exponent)
