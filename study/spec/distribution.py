"""A `[distributions.LABEL]` table."""

import hashlib
import json
import keyword
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from ..components import coerce, normal_name, parameters_of, require_positive
from ..costs import as_cost_matrix
from ..distributions import DISTRIBUTIONS
from ..distributions.base import MOST_DIMENSIONS, require_dimension
from ..distributions.designs import make_design, shape_names
from ..distributions.expression import CONSTANTS, FUNCTIONS, canonical_formula
from ..distributions.families import Formula, variable_names
from ..errors import InputError, require
from ..sources import Sampling, Source, source_for
from . import limits
from .grids import Grid, read_parameter, read_values
from .own_code import REFERENCE, CodeFinder, located
from .parts import Axes, Caching, Part, Point, cell_count, points_of, read_arguments, read_part
from .problems import Place, as_list

COMMON_KEYS = ("design", "cost", "sampling_shares")
FORMULA_KEYS = ("p", "dimension", "parameters")
Matrix = tuple[tuple[float, ...], ...]


@dataclass(frozen=True, eq=False)
class DistributionSpec(Caching):
    """A cell is one value of each swept parameter. `p` is set if the family is a formula."""

    family: Part
    p: str | tuple[str, ...] | None
    design: Part | None
    cost: Part | None
    sampling_shares: tuple[float, ...] | None

    @property
    def parts(self) -> dict[str, Part]:
        parts = {"distribution": self.family, "design": self.design, "cost": self.cost}
        return {kind: part for kind, part in parts.items() if part}

    @property
    def axes(self) -> Axes:
        return {name: values for part in self.parts.values() for name, values in part.axes.items()}

    def point(self, cell: int) -> Point:
        index = np.unravel_index(cell, [*map(len, self.axes.values())])
        return {name: values[i] for (name, values), i in zip(self.axes.items(), index, strict=True)}

    @cached_property
    def source(self) -> Callable[[int], Source]:
        """The source of a cell."""
        return lru_cache(maxsize=32)(self._build_source)

    def _build_source(self, cell: int) -> Source:
        point = self.point(cell)
        design, cost = (part.build(point) if part else None for part in (self.design, self.cost))
        return source_for(self.family.build(point), Sampling(design, cost, self.sampling_shares))

    def canonical(self) -> dict[str, Any]:
        table = self._sampling(None)
        if self.family.code:
            table |= self.family.canonical()
        if self.cost:
            table["cost"] = self.cost.listed().get("matrix", self.cost.listed())
        return table

    def sampling_key(self, cell: int) -> int:
        """The SHA-256 of all that affects the samples of a cell."""
        text = json.dumps(self._sampling(self.point(cell)), sort_keys=True)
        return int.from_bytes(hashlib.sha256(text.encode()).digest())

    def _sampling(self, point: Point | None) -> dict[str, Any]:
        parameters = self.family.listed(point)
        table: dict[str, Any] = {"name": self.family.name, **parameters}
        if self.p is not None:
            table = {"p": self.p if isinstance(self.p, str) else list(self.p)}
            table |= {"dimension": d} if (d := parameters.pop("dimension", 1)) != 1 else {}
            table |= {"parameters": parameters} if parameters else {}
        elif self.family.code is None:
            # A sweep that passes through a default gives the samples of the default.
            defaults = defaults_of(self.family.factory)
            table = {key: value for key, value in table.items() if defaults.get(key) != value}
        if self.design:
            table["design"] = {"name": self.design.name, **self.design.listed(point)}
        if self.sampling_shares:
            table["sampling_shares"] = list(self.sampling_shares)
        return table


def defaults_of(factory: Any) -> dict[str, Any]:
    return {key: parameter.default for key, parameter in parameters_of(factory).items()}


def read_distribution(given: Any, place: Place, finder: CodeFinder) -> DistributionSpec | None:
    mistakes = len(place.found)
    is_table = hasattr(given, "keys")
    table = place.table(given) if is_table else {"name": given}
    own = {key: value for key, value in table.items() if key not in COMMON_KEYS}
    family, p = None, None
    if (largest := _largest_dimension(table)) > MOST_DIMENSIONS:
        with place.checking():
            require_dimension(largest)
        return None
    if "name" in table:
        family = read_part(own, DISTRIBUTIONS, "dist_", place, finder)
    elif callable(table.get("p")):
        function = own.pop("p")
        family = read_part({**own, "name": function}, DISTRIBUTIONS, "dist_", place, finder)
    else:
        family, p = _read_formula(place.table(table, [*FORMULA_KEYS, *COMMON_KEYS, "name"]), place)
    design = _read_design(table.get("design", "uniform"), place / "design")
    cost = _read_cost(table["cost"], place / "cost") if "cost" in table else None
    shares = place.read(table, "sampling_shares", tuple[float, ...], None)
    if family is None or len(place.found) > mistakes:
        return None
    spec = DistributionSpec(family, p, design, cost, shares)
    _check_cells(spec, place)
    return spec if len(place.found) == mistakes else None


def _largest_dimension(table: dict[str, Any]) -> int:
    """Of a built-in family, ahead of the seconds that it takes to read and factor covariances."""
    with suppress(InputError, LookupError, TypeError, ValueError):  # reading it will say what
        if isinstance(table["name"], str) and ":" not in table["name"]:
            given = np.size(table["means"][0]) if "means" in table else table["dimension"]
            return int(max(read_values(given, int)))
    return 0


def _check_cells(spec: DistributionSpec, place: Place) -> None:
    cells = cell_count(spec.axes)
    if cells > limits.SWEEP_CELLS:
        place.report(f"the sweeps make {cells:,} cells, past the limit of {limits.SWEEP_CELLS:,}")
        return
    for cell, point in enumerate(points_of(spec.axes)):
        try:
            classes = spec.source(cell).classes
            require(2 <= classes <= limits.CLASSES, f"there must be 2 to {limits.CLASSES} classes")
            for caution in spec.source(cell).cautions():
                place.warn(caution)
        except Exception as error:
            if spec.family.code is None and not isinstance(error, InputError):
                raise
            cause = error if isinstance(error, InputError) else f"p raised {located(error)}"
            at_fault = place / "p" if spec.p and str(error).startswith("prob") else place
            at_fault.report(f"{cause} (with {point})" if point else cause)
            return


def _read_formula(table: dict[str, Any], place: Place) -> tuple[Part | None, Any]:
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
        return Part("formula", partial(_formula, p), parameters, "dist_"), p
    return None, None


def _formula(p: str | tuple[str, ...], /, dimension: int = 1, **constants: float) -> Formula:
    return Formula(p, dimension, tuple(constants.items()))


def _design(name: str, /, **arguments: float) -> Any:
    return make_design(name, arguments)


def _read_design(given: Any, place: Place) -> Part | None:
    """None stands for the default."""
    if hasattr(given, "dist"):  # a frozen scipy.stats distribution
        keys = [*shape_names(given.dist), "loc", "scale"]
        given = {"name": given.dist.name, **dict(zip(keys, given.args, strict=False)), **given.kwds}
    table = {"name": given} if isinstance(given, str) else place.table(given)
    name, arguments = place.read(table, "name", str), {}
    for key in table.keys() - {"name"}:
        with (place / key).checking():
            value = read_parameter(table[key], float)
            if (key, value) not in (("loc", 0), ("scale", 1)):
                arguments[key] = value
    if name is None or (normal_name(name) == "uniform" and not arguments):
        return None
    name = "norm" if normal_name(name) == "normal" else normal_name(name)
    part = Part(name, partial(_design, name), arguments, "design_")
    part.check_cells(place)
    return part


def _binary_cost(false_negative: float = 1.0, false_positive: float = 1.0) -> Matrix:
    require_positive("false_negative", false_negative)
    require_positive("false_positive", false_positive)
    return ((0.0, false_positive), (false_negative, 0.0))


def _matrix_cost(matrix: Matrix) -> Matrix:
    as_cost_matrix(matrix, 2)
    return matrix


def _read_cost(given: Any, place: Place) -> Part | None:
    part = None
    if hasattr(given, "keys"):
        arguments = read_arguments(_binary_cost, given, place)
        part = Part("cost", _binary_cost, arguments, "cost_") if arguments else None
    else:
        with place.checking():
            part = Part("cost", _matrix_cost, {"matrix": coerce(given, Matrix)})
    if part:
        part.check_cells(place)
    return part
