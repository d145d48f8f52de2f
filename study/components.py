"""From a name or a table such as {name = "hinge", q = 2} to a component."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Generic, TypeVar

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from .errors import InputError, require, unknown

Component = TypeVar("Component")


def normal_name(name: str) -> str:
    return name.strip().lower().replace("-", "_").replace(" ", "_")


@lru_cache(maxsize=256)
def parameters_of(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    found = inspect.signature(factory).parameters
    return {
        name: parameter
        for name, parameter in found.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False))


def coerce(value: Any, kind: Any) -> Any:
    """Read `value` as `kind`, so that 200.0 is an int and 2 a float. True is never a number."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    require(kind is bool or not isinstance(value, bool), f"expected {_wanted(kind)}, got {value}")
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError:
        raise InputError(f"expected {_wanted(kind)}, got {value!r:.80}") from None


def _wanted(kind: Any) -> str:
    names = {int: "a whole number", float: "a finite number", str: "text", bool: "true or false"}
    kind = {int | None: int, float | None: float}.get(kind, kind)
    return names.get(kind) or str(kind).replace("tuple", "list").replace(", ...", "")


def is_formula(table: Mapping[str, Any]) -> bool:
    """Such a table needs no name, and is stored with the name "formula"."""
    return "formula" in table and table.get("name", "formula") == "formula"


def require_positive(name: str, value: float) -> None:
    require(0 < value < math.inf, f"{name} must be positive and finite, got {value}")


def require_shares(name: str, shares: Sequence[float], count: int) -> None:
    valid = len(shares) == count and min(shares) > 0 and abs(sum(shares) - 1) < 1e-9
    require(valid, f"{name} must be {count} positive numbers that sum to 1")


@dataclass(frozen=True)
class Registry(Generic[Component]):
    """The built-in components of one kind, and the wrapper that completes a user's own."""

    kind: str
    factories: Mapping[str, Callable[..., Component]]
    adopt: Callable[[Any], Component]
    inputs: int = 0  # the arrays that a user's plain function takes before its parameters
    spelled_out: Callable[[dict[str, Any]], dict[str, Any]] = dict  # a table without shorthands
    of_formula: Callable[..., Component] | None = None  # takes a table with the key "formula"

    def factory(self, name: str) -> Callable[..., Component]:
        require(isinstance(name, str), f"the {self.kind}'s name must be text, got {name!r}")
        if normal_name(name) not in self.factories:
            raise InputError(unknown(self.kind, name, self.factories))
        return self.factories[normal_name(name)]

    def build(self, description: Any) -> Component:
        """Accept a name, a table with a name and parameters, or an object."""
        if isinstance(description, str):
            description = {"name": description}
        if not isinstance(description, Mapping):
            return self.adopt(description() if inspect.isclass(description) else description)
        given = self.spelled_out(dict(description))
        if self.of_formula and is_formula(given):
            return self.of_formula(**{key: given[key] for key in given.keys() - {"name"}})
        require("name" in given, f'a {self.kind} table needs the key "name"')
        factory = self.factory(given.pop("name"))
        known = parameters_of(factory)
        for key, value in given.items():
            if key not in known:
                raise InputError(unknown(f"{self.kind} parameter", key, known))
            try:
                given[key] = coerce(value, known[key].annotation)
            except InputError as error:
                raise InputError(f"{self.kind} parameter {key}: {error}") from None
        for key, parameter in known.items():
            needed = parameter.default is parameter.empty
            require(key in given or not needed, f'this {self.kind} needs the parameter "{key}"')
        return factory(**given)
