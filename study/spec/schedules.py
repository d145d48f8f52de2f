"""Numbers that follow n: formulas of n, of constants and, in a method, of d."""

import keyword
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from ..components import coerce
from ..distributions.expression import CONSTANTS, FUNCTIONS
from ..errors import InputError, require, unknown
from .metric_formulas import tidy_formula, value_of, variables_of

SCOPE = "\0scope"  # the key under which a point of the grids carries the values of the variables
WHOLE = (int, int | None)
COUNT_OR_SHARE = "a count from 1, and a share below"  # as some of scikit-learn's parameters are

_variables: ContextVar[tuple[str, ...]] = ContextVar("variables", default=())


@contextmanager
def formulas_of(names: Iterable[str]) -> Iterator[None]:
    """While a table is read, any of its numbers may be a formula of these."""
    token = _variables.set(tuple(dict.fromkeys([*_variables.get(), *names])))
    try:
        yield
    finally:
        _variables.reset(token)


def require_free_name(name: str, reserved: Iterable[str]) -> None:
    taken = name in (*reserved, *CONSTANTS, *FUNCTIONS) or name.rstrip("0123456789") == "x"
    usable = name.isidentifier() and not keyword.iskeyword(name) and not taken
    require(usable, "this name is taken, or is not one that a formula can use")


@dataclass(frozen=True)
class Schedule:
    """`written` is a formula, or nested lists of formulas and numbers. It comes to a `kind`."""

    written: Any
    kind: Any

    @property
    def is_number(self) -> bool:
        return isinstance(self.written, str)

    @property
    def variables(self) -> set[str]:
        return {name for text in _texts(self.written) for name in variables_of(text)}

    def at(self, scope: Mapping[str, float] | None) -> Any:
        """NaN while there is no n, for what only looks at the form of a component."""
        if scope is None:
            return math.nan
        value = _evaluated(self.written, scope)
        if self.kind in WHOLE or (self.kind == COUNT_OR_SHARE and value >= 1):
            return math.floor(value + 0.5)
        return value if self.is_number else coerce(value, self.kind)


def _texts(given: Any) -> Iterator[str]:
    if isinstance(given, str):
        yield given
    elif isinstance(given, list | tuple):
        for inner in given:
            yield from _texts(inner)


def _evaluated(written: Any, scope: Mapping[str, Any]) -> Any:
    if isinstance(written, list):
        return [_evaluated(inner, scope) for inner in written]
    if not isinstance(written, str):
        return written
    value = float(value_of(written, scope))
    require(math.isfinite(value), f'"{written}" comes to {value}')
    return value


def _is_number(text: str) -> bool:
    with suppress(ValueError):
        return float(text) is not None
    return False


def _tidied(given: Any, wanted: str) -> Any:
    if isinstance(given, list | tuple):
        return [_tidied(inner, wanted) for inner in given]
    if not isinstance(given, str) or _is_number(given):
        return coerce(given, float)
    names = _variables.get()
    try:
        formula = tidy_formula(given, names)
        for name in variables_of(formula):
            require(name in names, unknown("variable", name, names))
    except InputError as error:
        raise InputError(f"expected {wanted}, got {given!r:.80}. As a formula: {error}") from None
    return formula


def has_formula(given: Any) -> bool:
    return bool(_variables.get()) and not all(map(_is_number, _texts(given)))


def read_schedule(given: Any, kind: Any) -> Any:
    """For a value that `has_formula`. One that has no variable is a plain value."""
    wanted = "a whole number" if kind in WHOLE else "a finite number"
    schedule = Schedule(_tidied(given, wanted), kind)
    return schedule if schedule.variables else schedule.at({})


def read_numbers(given: Any, kind: Any) -> Any:
    """A vector or a matrix, any of whose entries may be a formula."""
    is_list = isinstance(given, list | tuple)
    may_follow = "float" in str(kind) and (is_list or "| float" in str(kind))
    return read_schedule(given, kind) if may_follow and has_formula(given) else coerce(given, kind)


def reads_as_formula(given: Any) -> bool:
    """For a parameter of a user's own code, which may as well be text. So a bare name is text."""
    if not (isinstance(given, str) and has_formula(given)) or given.strip().isidentifier():
        return False
    with suppress(InputError):
        return bool(variables_of(_tidied(given, "")))
    return False


def value_at(given: Any, point: Mapping[str, Any] | None) -> Any:
    """Without a point, a schedule is spelt as a scenario would give it."""
    if not isinstance(given, Schedule):
        return given
    return given.written if point is None else given.at(point.get(SCOPE))
