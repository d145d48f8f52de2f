"""Formulas of fields, and of n. They may come from a store, so each use parses them as data."""

import math
import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from ..components import coerce
from ..distributions.expression import CONSTANTS, canonical_formula, evaluate
from ..errors import require, unknown
from ..numerics import FloatArray
from . import limits
from .places import Place

WORD = re.compile(r"(?<![\w.])(?!(?:and|or|not)\b)[^\W\d]\w*\b(?!\s*\()")  # but no function


def tidy_formula(text: str, known: Collection[str]) -> str:
    """Checked, with the known names in their own letter case, and printed in one spelling."""
    by_lower = {"lambda": "lam", "λ": "lam"} | {name.lower(): name for name in known}
    named = WORD.sub(lambda w: w[0] if w[0] in known else by_lower.get(w[0].lower(), w[0]), text)
    return re.sub(r"(?<=\d)\.0(?!\d)", "", _checked(named))


@lru_cache(maxsize=256)
def _checked(formula: str) -> str:
    return canonical_formula(formula, WORD.findall(formula))


def variables_of(formula: str, known: Collection[str] = ()) -> list[str]:
    """A field's own name is a formula too. `e` and `pi` are constants unless they are known."""
    words = dict.fromkeys(WORD.findall(formula))
    return [word for word in words if word in known or word not in CONSTANTS]


def value_of(formula: str, variables: Mapping[str, FloatArray]) -> FloatArray:
    """NaN wherever a variable is, so that no comparison gives a missing fit a score."""
    values = evaluate(_checked(formula), {k: np.asarray(v, float) for k, v in variables.items()})
    missing = sum(np.isnan(each) for each in variables.values())
    return np.where(missing, np.nan, values)


@lru_cache(maxsize=256)
def set_size(key: str, formula: str, n: int) -> int:
    """Rounded to the nearest, and a half upwards."""
    size = float(value_of(formula, {"n": np.array(n)}))
    require(
        0.5 <= size <= limits.SAMPLE_SIZE,
        f"{key} must be from 1 to {limits.SAMPLE_SIZE:,}, and is {size:g} at n = {n:,}",
    )
    return math.floor(size + 0.5)


def read_set_size(table: Mapping[str, Any], key: str, place: Place) -> str | None:
    if key in table:
        with (place / key).checking():
            given = table[key]
            text = given if isinstance(given, str) else str(coerce(given, int))
            formula = tidy_formula(text, ["n"])
            for name in variables_of(formula):
                require(name == "n", unknown("variable", name, ["n"]))
            return formula
    return None
