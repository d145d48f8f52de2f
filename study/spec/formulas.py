"""A distribution that is written as formulas."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..components import coerce
from ..distributions.base import require_dimension
from ..distributions.class_laws import ClassLaw, ClassLaws
from ..distributions.conditions import Condition
from ..distributions.designs import with_density
from ..distributions.expression import canonical_formula, coordinates_in
from ..distributions.families import Formula, variable_names
from ..errors import require
from . import limits
from .grids import Grid, read_parameter
from .metric_formulas import WORD
from .own_code import REFERENCE
from .parts import Part
from .places import Place, as_list
from .sampling import build_design, read_design, read_shares, spelled_design
from .schedules import Schedule, require_free_name

FORMULA_KEYS = ("p", "dimension", "parameters")
CLASS_KEYS = ("classes", "shares", "dimension", "parameters")
SHARES = "the shares"  # a parameter, if they follow n
OF_CLASS = re.compile(r"class(\d+)_(.*)")  # a parameter of one class's design


def _read_variables(table: dict[str, Any], place: Place) -> tuple[dict[str, Any], list[str]]:
    """The constants with the dimension, and the names that a formula may use."""
    parameters: dict[str, Any] = {}
    given = (place / "parameters").table(table.get("parameters", {}))
    for key, value in given.items():
        with (place / "parameters" / key).checking():
            of_class = [key] if "classes" in table and OF_CLASS.match(key) else []
            require_free_name(key, ["dimension", *of_class])
            parameters[key] = read_parameter(value, float)
    names = ["x", *variable_names(1000)]
    with (place / "dimension").checking():
        dimension = read_parameter(table.get("dimension", 1), int)
        if isinstance(dimension, Schedule):  # the coordinates are then checked at each n
            return parameters | {"dimension": dimension}, [*variable_names(1000), *given]
        dimensions = dimension.values if isinstance(dimension, Grid) else [dimension]
        for value in dimensions:
            require_dimension(value)
        parameters["dimension"] = dimension
        names = variable_names(min(dimensions))
        names = names[1:] if "x" in names and len(dimensions) > 1 else names
    return parameters, [*names, *given]


def read_formula(table: dict[str, Any], prefix: str, place: Place) -> tuple[Part | None, Any]:
    if "p" not in table:
        place.report('give a formula as "p", laws as "classes", a table as "data", or a "name"')
        return None, None
    parameters, names = _read_variables(table, place)
    with (place / "p").checking():
        texts = [
            text if isinstance(text, str) else repr(coerce(text, float))
            for text in as_list(table["p"])
        ]
        require(not any(map(REFERENCE.fullmatch, texts)), 'give code as "name", not as "p"')
        require(1 <= len(texts) <= limits.CLASSES, f"give 1 to {limits.CLASSES} formulas")
        formulas = tuple(canonical_formula(text, names) for text in texts)
        p = formulas[0] if len(formulas) == 1 else formulas
        return Part("formula", partial(_formula, p), parameters, prefix), p
    return None, None


def _formula(p: str | tuple[str, ...], /, dimension: int = 1, **constants: float) -> Formula:
    require_dimension(dimension)
    for name, axis in coordinates_in(*as_list(p)).items():
        require(axis < dimension, f"p names {name}, and the dimension is {dimension}")
    return Formula(p, dimension, tuple(constants.items()))


@dataclass(frozen=True)
class WrittenClasses:
    """What cannot be swept of the key `classes`. Called with the rest, it makes the laws."""

    designs: tuple[str, ...]
    conditions: tuple[str | None, ...]
    shares: tuple[float, ...]

    def table(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """As a scenario would spell it."""
        each = zip(self.designs, self._arguments(parameters), self.conditions, strict=True)
        classes = [
            {"design": spelled_design(name, arguments)} | ({"where": where} if where else {})
            for name, arguments, where in each
        ]
        table: dict[str, Any] = {
            "classes": classes,
            "shares": [*parameters.get(SHARES, self.shares)],
        }
        for key, value in parameters.items():
            if key == "dimension":
                table[key] = value
            elif not (OF_CLASS.match(key) or key == SHARES):
                table.setdefault("parameters", {})[key] = value
        return table

    def _arguments(self, parameters: dict[str, Any]) -> list[dict[str, Any]]:
        """Of each class's design."""
        arguments: list[dict[str, Any]] = [{} for _ in self.designs]
        for key, value in parameters.items():
            if found := OF_CLASS.match(key):
                arguments[int(found[1])][found[2]] = value
        return arguments

    def __call__(self, /, **parameters: Any) -> ClassLaws:
        table = self.table(parameters)
        constants = tuple(table.get("parameters", {}).items())
        each = zip(self.designs, self._arguments(parameters), self.conditions, strict=True)
        laws = [
            ClassLaw(
                with_density(build_design(name, **arguments)),
                Condition(where, constants) if where else None,
            )
            for name, arguments, where in each
        ]
        return ClassLaws(tuple(laws), tuple(table["shares"]), table["dimension"])


def read_classes(table: dict[str, Any], prefix: str, place: Place) -> Part | None:
    parameters, names = _read_variables(table, place)
    entries = as_list(table["classes"])
    if not 2 <= len(entries) <= limits.CLASSES:
        (place / "classes").report(f"list 2 to {limits.CLASSES} classes, each as a table")
        return None
    designs, conditions = [], []
    for label, given in enumerate(entries):
        at = place / "classes" / label
        entry = at.table(given, ["design", "where"])
        design = read_design(entry.get("design", "uniform"), "", at / "design")
        if design and design.name in ("equidistant", "table"):
            (at / "design").report("a class needs a distribution of scipy.stats")
            design = None
        designs.append(design.name if design else "uniform")
        arguments = design.parameters if design else {}
        parameters |= {f"class{label}_{key}": value for key, value in arguments.items()}
        with (at / "where").checking():
            where = entry.get("where")
            conditions.append(
                None if where is None else canonical_formula(coerce(where, str), names)
            )
    shares = (1 / len(entries),) * len(entries)
    stated = read_shares(table["shares"], place / "shares") if "shares" in table else None
    if isinstance(stated, Schedule):
        parameters[SHARES] = stated
    elif stated is not None:
        shares = stated
    return Part(
        "classes", WrittenClasses(tuple(designs), tuple(conditions), shares), parameters, prefix
    )


def read_where(given: Any, parameters: Any, place: Place) -> str | None:
    """Its coordinates are checked where the dimension is known."""
    with place.checking():
        text = coerce(given, str)
        names = [*parameters] if hasattr(parameters, "keys") else []
        return canonical_formula(text, [*coordinates_in(text), *names])
    return None


def with_listed_dimension(table: dict[str, Any]) -> dict[str, Any]:
    """A list of laws gives formulas their dimension."""
    entries = [table] if "p" in table else as_list(table.get("classes", []))
    designs = (entry.get("design") for entry in entries if hasattr(entry, "keys"))
    lengths = [len(design) for design in designs if isinstance(design, list | tuple) and design]
    return {"dimension": lengths[0]} | table if lengths and "name" not in table else table


def with_named_variables(table: dict[str, Any], variables: list[str]) -> dict[str, Any]:
    """A p or a condition may name n and the constants. Each then becomes one of its parameters."""
    entries = [
        table,
        *(each for each in as_list(table.get("classes", [])) if hasattr(each, "keys")),
    ]
    given = [
        text for entry in entries for key in ("p", "where") for text in as_list(entry.get(key))
    ]
    words = {word for text in given if isinstance(text, str) for word in WORD.findall(text)}
    parameters = table.get("parameters", {})
    if "name" in table or not hasattr(parameters, "keys"):
        return table
    named = {name: name for name in variables if name in words and name not in parameters}
    return table | {"parameters": {**parameters, **named}} if named else table
