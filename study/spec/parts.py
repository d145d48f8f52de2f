"""A component as a scenario gives it: a name, and parameters of which any may be a grid."""

import ast
import inspect
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import product
from numbers import Integral, Real
from typing import Any

from ..components import Registry, is_formula, normal_name, parameters_of
from ..distributions.rows import Rows
from ..errors import InputError, require, unknown
from ..losses.formula import checked_formula
from ..randomness import seeded_globally
from . import limits
from .grids import RANGE_KEYS, Grid, plain, read_parameter
from .own_code import CodeFinder, located
from .own_code.fingerprint import fingerprint
from .own_code.objects import accepted_keys, make_own, unfitted
from .places import Place
from .schedules import COUNT_OR_SHARE, Schedule, read_numbers, require_free_name, value_at

Axes = dict[str, tuple[Any, ...]]
Point = Mapping[str, Any]
SCALARS = (int, float, int | None, float | None)


@dataclass(frozen=True, eq=False)
class Caching:
    """What its cached properties hold stays behind when it is sent to a worker."""

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


@dataclass(frozen=True, eq=False)
class Part:
    """`parameters` leaves out defaults. A grid of `sigma` is the dimension `prefix + "sigma"`."""

    name: str
    factory: Callable[..., Any]
    parameters: dict[str, Any] = field(default_factory=dict)
    prefix: str = ""
    code: str | None = None  # the fingerprint, for a user's own
    found: Any = None  # and the object itself

    @property
    def axes(self) -> Axes:
        grids = sorted(key for key, value in self.parameters.items() if isinstance(value, Grid))
        return {self.prefix + key: self.parameters[key].values for key in grids}

    def arguments(self, point: Point) -> dict[str, Any]:
        return {
            key: point[self.prefix + key] if isinstance(value, Grid) else value_at(value, point)
            for key, value in self.parameters.items()
        }

    @property
    def schedules(self) -> dict[str, Schedule]:
        """By the names of the coordinates that they come to."""
        given = self.parameters.items()
        return {self.prefix + key: value for key, value in given if isinstance(value, Schedule)}

    def build(self, point: Point) -> Any:
        try:
            # Each process builds its own, so what a user's draws at random must come out alike.
            with seeded_globally(0) if self.code else nullcontext():
                return self.factory(**self.arguments(point))
        except Exception as error:
            if self.code is None or isinstance(error, InputError):
                raise
            raise InputError(f"{self.name} raised {located(error)}") from error

    def listed(self, point: Point | None = None) -> dict[str, Any]:
        """The parameters as a scenario would spell them, with grids whole or at `point`."""
        values = self.parameters if point is None else self.arguments(point)
        return {key: _spelled(value) for key, value in sorted(values.items())}

    def canonical(self) -> dict[str, Any]:
        if self.code is None:
            return {"name": self.name, **self.listed()}
        whole = {key: [value] for key, value in self.parameters.items() if isinstance(value, list)}
        return {"name": self.name, **self.listed(), **whole, "code": self.code}

    def check_cells(self, place: Place) -> None:
        with place.checking():
            cells = cell_count(self.axes)
            require(
                cells <= limits.GRID_CELLS,
                f"the grids make {cells:,} cells, past {limits.GRID_CELLS:,}",
            )
            for point in () if self.schedules else points_of(self.axes):  # else at each n
                self.build(point)


def _spelled(value: Any) -> Any:
    if isinstance(value, Rows):
        return value.canonical()
    return plain(value.values if isinstance(value, Grid) else value_at(value, None))


def cell_count(axes: Axes) -> int:
    return math.prod(map(len, axes.values()))


def numeric_axes(axes: Axes) -> list[str]:
    return [name for name, grid in axes.items() if {*map(type, grid)} <= {int, float}]


def points_of(axes: Axes) -> Iterator[dict[str, Any]]:
    """In the order of a C array with these axes."""
    return (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))


def read_part(
    given: Any,
    registry: Registry[Any],
    prefix: str,
    place: Place,
    finder: CodeFinder,
    beside: Sequence[str] = (),
) -> Part | None:
    """From a name, a table or an object. None after a mistake. `beside` are keys that the caller
    has read, which a misspelt one may have meant."""
    table = place.table(given) if isinstance(given, Mapping) else {"name": given}
    mistakes, part = len(place.found), None
    with place.checking():
        has_formula = bool(registry.of_formula) and is_formula(table)
        require(has_formula or "name" in table, 'the key "name" is missing')
        name = table.pop("name", "formula")
        if has_formula and registry.of_formula:
            part = Part(name, registry.of_formula, _formula_arguments(table, place), prefix)
        elif isinstance(name, str) and ":" not in name:
            dotted = re.fullmatch(r"(\w+(?:\.\w+)*)\.([^\W\d]\w*)", name)
            if dotted:
                raise InputError(f'write code with a colon, as "{dotted[1]}:{dotted[2]}"')
            factory, table = registry.factory(name), registry.spelled_out(table)
            table = place.table(table, [*parameters_of(factory), *beside])
            part = Part(normal_name(name), factory, read_arguments(factory, table, place), prefix)
        else:
            part = own_part(name, table, registry.adopt, prefix, place, finder, registry.inputs)
    if part is not None and len(place.found) == mistakes:
        part.check_cells(place)
    return part if len(place.found) == mistakes else None


def _formula_arguments(table: dict[str, Any], place: Place) -> dict[str, Any]:
    names = [key for key in table if key != "formula"]
    arguments: dict[str, Any] = {"formula": checked_formula(table["formula"], names)}
    for key in names:
        with (place / key).checking():
            arguments[key] = read_parameter(table[key], float)
    return arguments


def read_arguments(
    factory: Callable[..., Any], table: dict[str, Any], place: Place
) -> dict[str, Any]:
    known, arguments = parameters_of(factory), {}
    for key, given in place.table(table, known).items():
        kind = known[key].annotation
        with (place / key).checking():
            value = read_parameter(given, kind) if kind in SCALARS else read_numbers(given, kind)
            if value != known[key].default:
                arguments[key] = value
    for key, parameter in known.items():
        if parameter.default is parameter.empty and key not in table:
            place.report(f'the key "{key}" is missing')
    return arguments


def find_object(given: Any, finder: CodeFinder) -> tuple[str, Any]:
    if isinstance(given, str):
        return finder.find(given)
    data = given is None or isinstance(given, int | float | list | tuple | Mapping)
    require(not data, f"expected a name, got {given!r:.80}")
    named = given if hasattr(given, "__qualname__") else type(given)
    return f"{named.__module__}:{named.__qualname__}", given


def own_part(
    given: Any,
    table: dict[str, Any],
    adopt: Callable[[Any], Any],
    prefix: str,
    place: Place,
    finder: CodeFinder,
    inputs: int = 0,
) -> Part:
    """A list is a grid, so a parameter that is itself a list goes inside a second list."""
    name, found = find_object(given, finder)
    known = accepted_keys(found)
    if inspect.isfunction(found) and known is not None:
        known = known[inputs:] + (["dimension"] if prefix.endswith("dist_") else [])
    arguments = {}
    for key, value in table.items():
        with (place / key).checking():
            require(known is None or key in known, unknown("parameter", key, known or ()))
            is_data = isinstance(value, Mapping) and not {*value} & {*RANGE_KEYS}
            arguments[key] = plain(value) if is_data else read_parameter(value, None)
            if isinstance(arguments[key], Schedule):
                arguments[key] = replace(arguments[key], kind=_kind_of(found, key, arguments[key]))
    code = fingerprint(unfitted(found))
    return Part(name, partial(make_own, found, adopt), arguments, prefix, code, found)


def _kind_of(found: Any, key: str, schedule: Schedule) -> Any:
    """Whether a parameter of a user's code is a whole number. Its default would not tell."""
    path, _, name = key.rpartition("__")
    owner = found.get_params()[path] if path and not inspect.isclass(found) else found
    allowed = getattr(owner, "_parameter_constraints", {}).get(name, ())
    types = {getattr(each, "type", each) for each in allowed if not isinstance(each, str)}
    if Integral in types and Real not in types:
        return COUNT_OR_SHARE if "RealNotInt" in repr(types) else int
    is_code = inspect.isclass(found) or inspect.isfunction(found)
    annotation = is_code and getattr(parameters_of(found).get(key), "annotation", None)
    outermost = getattr(ast.parse(schedule.written, mode="eval").body, "func", None)
    is_rounded = getattr(outermost, "id", "") in ("floor", "ceil")
    return int if annotation in (int, "int") or is_rounded or key == "dimension" else float


def named_values(**values: float) -> dict[str, float]:
    return values


def read_constants(table: Mapping[str, Any], prefix: str, place: Place) -> Part:
    values = {}
    for name, given in (place / "constants").table(table.get("constants", {})).items():
        with (place / "constants" / name).checking():
            require_free_name(name, ["n", "d"])
            values[name] = read_parameter(given, float)
    return Part("constants", named_values, values, prefix)


def report_unused(constants: Part, schedules: Iterable[Schedule], place: Place) -> None:
    used = {name for schedule in schedules for name in schedule.variables}
    for name in sorted(constants.parameters.keys() - used):
        (place / "constants" / name).report(
            "no formula uses it. For a parameter of your own code a bare name is text, so write "
            f'"1 * {name}"'
        )
