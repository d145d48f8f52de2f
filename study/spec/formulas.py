"""A distribution that is written as formulas."""

import keyword
from functools import partial
from typing import Any

from ..components import coerce
from ..distributions.base import require_dimension
from ..distributions.expression import CONSTANTS, FUNCTIONS, canonical_formula
from ..distributions.families import Formula, variable_names
from ..errors import require
from . import limits
from .grids import Grid, read_parameter
from .own_code import REFERENCE
from .parts import Part
from .problems import Place, as_list

FORMULA_KEYS = ("p", "dimension", "parameters")


def read_formula(table: dict[str, Any], prefix: str, place: Place) -> tuple[Part | None, Any]:
    if "p" not in table:
        place.report('give a formula as "p", or a distribution as "name"')
        return None, None
    parameters: dict[str, Any] = {}
    given = (place / "parameters").table(table.get("parameters", {}))
    for key, value in given.items():
        with (place / "parameters" / key).checking():
            taken = key in (*CONSTANTS, *FUNCTIONS, "dimension") or key.rstrip("0123456789") == "x"
            usable = key.isidentifier() and not keyword.iskeyword(key) and not taken
            require(usable, "this name is taken, or is not one that a formula can use")
            parameters[key] = read_parameter(value, float)
    least = None
    with (place / "dimension").checking():
        dimension = read_parameter(table.get("dimension", 1), int)
        dimensions = dimension.values if isinstance(dimension, Grid) else [dimension]
        for value in dimensions:
            require_dimension(value)
        least, parameters["dimension"] = min(dimensions), dimension
    with (place / "p").checking():
        names = variable_names(least) if least else ["x", *variable_names(1000)]
        names = names[1:] if least == 1 and isinstance(dimension, Grid) else names
        texts = [
            text if isinstance(text, str) else repr(coerce(text, float))
            for text in as_list(table["p"])
        ]
        require(not any(map(REFERENCE.fullmatch, texts)), 'give code as "name", not as "p"')
        require(1 <= len(texts) <= limits.CLASSES, f"give 1 to {limits.CLASSES} formulas")
        formulas = tuple(canonical_formula(text, [*names, *given]) for text in texts)
        p = formulas[0] if len(formulas) == 1 else formulas
        return Part("formula", partial(_formula, p), parameters, prefix), p
    return None, None


def _formula(p: str | tuple[str, ...], /, dimension: int = 1, **constants: float) -> Formula:
    return Formula(p, dimension, tuple(constants.items()))
