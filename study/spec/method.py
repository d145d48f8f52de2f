"""A `[methods.LABEL]` table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..components import coerce, normal_name
from ..errors import InputError, require, unknown
from ..kernels import KERNELS
from ..learners.machine import REDUCTIONS
from ..losses import LOSSES
from ..numerics import FloatArray
from ..scoring.fields import DEFAULT_FIELDS, FIELDS
from .fingerprint import fingerprint
from .grids import Grid, read_parameter
from .own_code import CodeFinder
from .parts import Axes, Part, find_object, own_part, points_of, read_part
from .problems import Place, as_list, normal_label

PENALTIES = ("lambda", "n_lambda", "C")
MACHINE_KEYS = ("loss", "kernel", *PENALTIES, "multiclass", "threshold")
ESTIMATOR_KEYS = ("estimator", "parameters")
COMMON_KEYS = ("weighted", "distributions", "metrics", "select", "expected")

# λ and nλ from each spelling. Both are given, so that neither is rounded on its way to the other.
SPELLINGS: dict[str, Callable[..., tuple[float, float]]] = {
    "lambda": lambda n, lam: (lam, n * lam),
    "n_lambda": lambda n, n_lambda: (n_lambda / n, n_lambda),
    "C": lambda n, C: (0.5 / C / n, 0.5 / C),
    "schedule": lambda n, scale, decay: (scale * n**-decay, n * scale * n**-decay),
}


@dataclass(frozen=True, eq=False)
class MethodSpec:
    """Either `estimator` is set, or `loss` and `kernel` are. The last three fields may change
    freely in a store, and so are no part of the canonical form."""

    loss: Part | None
    kernel: Part | None
    penalty: Part | None
    estimator: Part | None
    multiclass: str | None
    threshold: float
    weighted: bool
    metrics: tuple[str, ...]
    own_metrics: dict[str, Part]
    distributions: tuple[str, ...] | None
    select: dict[str, Any] | None
    expected: dict[str, Any] | None

    @property
    def setting_axes(self) -> Axes:
        """The grids that need a path of their own for each value."""
        parts = filter(None, [self.loss, self.kernel, self.estimator])
        return {name: values for part in parts for name, values in part.axes.items()}

    @property
    def path_axes(self) -> Axes:
        return self.penalty.axes if self.penalty else {}

    @property
    def axes(self) -> Axes:
        return self.setting_axes | self.path_axes

    @property
    def tuned_axes(self) -> list[str]:
        kept = [*(self.loss.axes if self.loss else ()), *(self.select or {}).get("keep", ())]
        return [name for name in self.axes if name not in kept]

    @property
    def has_own_code(self) -> bool:
        parts = [self.loss, self.kernel, self.estimator, *self.own_metrics.values()]
        return any(part and part.code for part in parts)

    def lambdas(self, n: int) -> tuple[FloatArray, FloatArray]:
        """λ and nλ along the path. Without a penalty the path is one fit."""
        if self.penalty is None:
            return np.ones(1), np.ones(1)
        spelling, points = self.penalty.factory, points_of(self.path_axes)
        pairs = np.array([spelling(n, **self.penalty.arguments(point)) for point in points])
        return pairs[:, 0], pairs[:, 1]

    def canonical(self) -> dict[str, Any]:
        parts = {"loss": self.loss, "kernel": self.kernel, "estimator": self.estimator}
        table: dict[str, Any] = {key: part.canonical() for key, part in parts.items() if part}
        if self.penalty and self.penalty.name == "schedule":
            table["lambda"] = self.penalty.listed()
        elif self.penalty:
            (table[self.penalty.name],) = self.penalty.listed().values()
        own = [f"{part.name}@{part.code}" for part in self.own_metrics.values()]
        metrics = sorted([*(name for name in self.metrics if name not in self.own_metrics), *own])
        table |= {"metrics": metrics} if metrics != ["default"] else {}
        table |= {"multiclass": self.multiclass} if self.multiclass else {}
        table |= {"threshold": self.threshold} if self.threshold else {}
        return table | ({} if self.weighted else {"weighted": False})


def read_method(given: Any, place: Place, finder: CodeFinder) -> MethodSpec | None:
    mistakes = len(place.found)
    table = place.table(given, [*MACHINE_KEYS, *ESTIMATOR_KEYS, *COMMON_KEYS])
    if not isinstance(given, Mapping):
        return None
    loss = kernel = penalty = estimator = None
    if "estimator" in table:
        for key in table.keys() & MACHINE_KEYS:
            (place / key).report('a method with an "estimator" takes its settings in "parameters"')
        estimator = _read_estimator(table, place, finder)
    else:
        if "parameters" in table:
            (place / "parameters").report('only a method with an "estimator" takes this key')
        for key in sorted({"loss", "kernel"} - table.keys()):
            place.report(f'the key "{key}" is missing')
        if "loss" in table:
            loss = read_part(table["loss"], LOSSES, "loss_", place / "loss", finder)
        if "kernel" in table:
            kernel = read_part(table["kernel"], KERNELS, "", place / "kernel", finder)
        penalty = _read_penalty(table, loss, place)
    multiclass = normal_name(place.read(table, "multiclass", str, "")) or None
    if multiclass not in (None, *REDUCTIONS):
        (place / "multiclass").report(unknown("scheme", multiclass, REDUCTIONS))
    labels = None
    if "distributions" in table:
        with (place / "distributions").checking():
            labels = tuple(normal_label(coerce(v, str)) for v in as_list(table["distributions"]))
            require(labels, "the list is empty")
    spec = MethodSpec(
        loss,
        kernel,
        penalty,
        estimator,
        multiclass,
        place.read(table, "threshold", float, 0.0),
        place.read(table, "weighted", bool, True),
        *_read_metrics(table.get("metrics", "default"), place / "metrics", finder),
        labels,
        _read_select(table["select"], place / "select") if "select" in table else None,
        _read_expected(table["expected"], place / "expected") if "expected" in table else None,
    )
    return spec if len(place.found) == mistakes else None


def _adopt_estimator(estimator: Any) -> Any:
    from sklearn.base import is_classifier  # slow to import, and only needed here

    usable = hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)
    require(usable, f"{type(estimator).__name__} is not a scikit-learn classifier")
    try:
        if hasattr(estimator, "_parameter_constraints"):
            estimator._validate_params()
    except ValueError as error:
        raise InputError(str(error)) from None
    return estimator


def _read_estimator(table: dict[str, Any], place: Place, finder: CodeFinder) -> Part | None:
    at, mistakes = place / "parameters", len(place.found)
    with (place / "estimator").checking():
        parameters = at.table(table.get("parameters", {}))
        part = own_part(table["estimator"], parameters, _adopt_estimator, "est_", at, finder)
        if len(place.found) == mistakes:
            part.check_cells(place / "estimator")
        return part
    return None


def _read_penalty(table: dict[str, Any], loss: Part | None, place: Place) -> Part | None:
    keys = [key for key in PENALTIES if key in table]
    if loss and not loss.build(next(points_of(loss.axes))).penalised:
        for key in keys:
            (place / key).report("the hard margin takes no penalty")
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
            low, high = (-5, 5) if key == "decay" else (1e-50, 1e50)
            for each in value.values if isinstance(value, Grid) else [value]:
                require(each > 0 or key == "decay", f"must be positive, got {each:g}")
                require(low <= each <= high, f"must lie from {low:g} to {high:g}, got {each:g}")
    return Part(name, SPELLINGS[name], parameters)


def field_name(given: str) -> str:
    """Built-in fields are found in any letter case. An own metric goes by its function's name."""
    return normal_name(given) if normal_name(given) in FIELDS else given.rpartition(":")[2]


def _read_metrics(
    given: Any, place: Place, finder: CodeFinder
) -> tuple[tuple[str, ...], dict[str, Part]]:
    names: set[str] = set()
    own: dict[str, Part] = {}
    for entry in as_list(given):
        with place.checking():
            if isinstance(entry, str) and ":" not in entry:
                known = [*FIELDS, "default"]
                require(normal_name(entry) in known, unknown("metric", entry, known))
                names.add(normal_name(entry))
                continue
            reference, function = find_object(entry, finder)
            name = reference.replace(":", ".").rpartition(".")[2]
            require(callable(function) and name.isidentifier(), "a metric is a named function")
            require(name not in (*FIELDS, *own, "default"), f'the name "{name}" is taken')
            own[name] = Part(reference, function, code=fingerprint(function))
    if not as_list(given):
        place.report("the list is empty")
    names -= {*DEFAULT_FIELDS} if "default" in names else {"status"}
    return (*sorted(names), *sorted(own)), own


def _read_select(given: Any, place: Place) -> dict[str, Any]:
    table = {"metric": given} if isinstance(given, str) else given
    table = place.table(table, ["metric", "over", "keep"])
    over = normal_name(place.read(table, "over", str, "replicate"))
    if over not in ("replicate", "mean"):
        (place / "over").report(unknown("value", over, ["replicate", "mean"]))
    keep = place.read({"keep": as_list(table.get("keep", []))}, "keep", list[str], [])
    metric = field_name(place.read(table, "metric", str) or "")
    return {"metric": metric, "over": over, "keep": ["lam" if k == "lambda" else k for k in keep]}


def _read_expected(given: Any, place: Place) -> dict[str, Any]:
    table = place.table(given, ["metric", "slope", "log_power", "tolerance"])
    tolerance = place.read(table, "tolerance", float, 0.05)
    if tolerance <= 0:
        (place / "tolerance").report(f"must be positive, got {tolerance}")
    return {
        "metric": field_name(place.read(table, "metric", str) or ""),
        "slope": place.read(table, "slope", float),
        "log_power": place.read(table, "log_power", float, 0.0),
        "tolerance": tolerance,
    }
