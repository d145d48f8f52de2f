"""A method's `penalty`, and its size λ in any of its spellings."""

from collections.abc import Callable, Mapping
from typing import Any

from ..errors import require
from ..learners.inputs import as_penalty_weights
from ..numerics import FloatArray
from ..penalties import PENALTIES
from .grids import Grid, read_parameter
from .own_code import CodeFinder
from .parts import Part, points_of, read_part
from .places import Place
from .schedules import Schedule

STRENGTHS = ("lambda", "n_lambda", "C")


def _of_lambda(n: int, lam: float) -> tuple[float, float]:
    return lam, n * lam


def _of_n_lambda(n: int, n_lambda: float) -> tuple[float, float]:
    return n_lambda / n, n_lambda


def _of_c(n: int, C: float) -> tuple[float, float]:
    return 0.5 / C / n, 0.5 / C


def _of_schedule(n: int, scale: float, decay: float) -> tuple[float, float]:
    return scale * n**-decay, n * scale * n**-decay


# λ and nλ from each spelling. Both are given, so that neither is rounded on its way to the other.
# The functions have names, so that they still compare equal after pickling.
SPELLINGS: dict[str, Callable[..., tuple[float, float]]] = {
    "lambda": _of_lambda,
    "n_lambda": _of_n_lambda,
    "C": _of_c,
    "schedule": _of_schedule,
}


def read_penalty(given: Any, place: Place, finder: CodeFinder) -> Part | None:
    name = given.get("name") if isinstance(given, Mapping) else given
    if not isinstance(name, str) or ":" in name:
        place.report(
            f"expected one name out of {', '.join(PENALTIES.factories)}, or a table with that "
            '"name". The size of a penalty is given as "lambda"'
        )
        return None
    part = read_part(given, PENALTIES, "penalty_", place, finder)
    return part if part and part.name != "l2" else None


def read_penalty_weights(table: dict[str, Any], place: Place) -> FloatArray | None:
    if "penalty_weights" in table:
        with (place / "penalty_weights").checking():
            return as_penalty_weights(table["penalty_weights"])
    return None


def is_sparse(penalty: Part | None) -> bool:
    return penalty is not None and penalty.name != "none"


def read_strength(
    table: dict[str, Any], loss: Part | None, penalty: Part | None, place: Place
) -> Part | None:
    keys = [key for key in STRENGTHS if key in table]
    if loss and not loss.schedules and not loss.build(next(points_of(loss.axes))).penalised:
        for key in keys:
            (place / key).report("the hard margin takes no penalty")
        return None
    if penalty and not is_sparse(penalty):
        for key in keys:
            (place / key).report('penalty = "none" has no size. Leave this key out')
        return None
    if len(keys) != 1:
        if keys or loss:
            found = " and ".join(keys) or "none"
            place.report(f'give one penalty: "lambda", "n_lambda" or "C". Found {found}')
        return None
    (name,) = keys
    given, place = table[name], place / name
    schedule = isinstance(given, Mapping) and bool({"scale", "decay"} & given.keys())
    if schedule and name != "lambda":
        place.report('a schedule {scale, decay} is given as "lambda"')
        return None
    if schedule:
        name, given = (
            "schedule",
            {"scale": 1.0, "decay": 0.0} | place.table(given, ["scale", "decay"]),
        )
    else:
        given = {"lam" if name == "lambda" else name: given}
    parameters = {}
    for key, raw in given.items():
        with (place / key if schedule else place).checking():
            value = parameters[key] = read_parameter(raw, float)
            for each in value.values if isinstance(value, Grid) else [value]:
                if not isinstance(each, Schedule):  # which is checked at each n
                    check_strength(key, each)
    return Part(name, SPELLINGS[name], parameters)


def check_strength(key: str, value: float) -> None:
    low, high = (-5, 5) if key == "decay" else (1e-50, 1e50)
    require(value > 0 or key == "decay", f"must be positive, got {value:g}")
    require(low <= value <= high, f"must lie from {low:g} to {high:g}, got {value:g}")
