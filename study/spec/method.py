"""A `[methods.LABEL]` table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..components import coerce, normal_name
from ..errors import InputError, require, unknown
from ..kernels import KERNELS
from ..learners import schemes
from ..losses import LOSSES
from ..measures import MEASURES
from ..numerics import FloatArray
from .grids import Grid, read_parameter
from .metrics import asks_for_platt, canonical_metric, default_fields, read_metrics
from .own_code import CodeFinder
from .parts import Axes, Part, own_part, points_of, read_part
from .problems import Place, as_list, normal_label
from .rules import read_expected, read_rule, read_rules

PENALTIES = ("lambda", "n_lambda", "C")
MACHINE_KEYS = ("loss", "kernel", *PENALTIES, "multiclass", "threshold")
ESTIMATOR_KEYS = ("estimator", "parameters")
COMMON_KEYS = ("weighted", "standardize", "probability", "distributions", "metrics")
RULE_KEYS = ("select", "rules", "expected")

# λ and nλ from each spelling. Both are given, so that neither is rounded on its way to the other.
SPELLINGS: dict[str, Callable[..., tuple[float, float]]] = {
    "lambda": lambda n, lam: (lam, n * lam),
    "n_lambda": lambda n, n_lambda: (n_lambda / n, n_lambda),
    "C": lambda n, C: (0.5 / C / n, 0.5 / C),
    "schedule": lambda n, scale, decay: (scale * n**-decay, n * scale * n**-decay),
}


@dataclass(frozen=True, eq=False)
class MethodSpec:
    """Either `estimator` is set, or `loss` and `kernel` are. `metrics` has the names as
    they were listed. The last five fields are no part of the canonical form, and may change."""

    loss: Part | None
    kernel: Part | None
    penalty: Part | None
    estimator: Part | None
    multiclass: str | None
    threshold: float
    weighted: bool
    standardize: bool
    platt: bool
    metrics: tuple[str, ...]
    own_metrics: dict[str, Part]
    distributions: tuple[str, ...] | None
    select: dict[str, Any] | None
    expected: dict[str, Any] | None
    rules: dict[str, dict[str, Any]]
    formulas: tuple[str, ...]  # those listed among the metrics

    @property
    def parts(self) -> dict[str, Part]:
        kinds = ("loss", "kernel", "estimator", "penalty")
        return {kind: part for kind in kinds if (part := getattr(self, kind))}

    @property
    def model(self) -> Part:
        """What a learner is given with each sample."""
        model = self.kernel or self.estimator
        assert model is not None
        return model

    @property
    def own_objects(self) -> list[int]:
        """A hash of code can miss a difference, so only the very same objects share fits."""
        return [id(part.found) for part in self.parts.values()]

    @property
    def tunings(self) -> dict[str, dict[str, Any]]:
        """Every rule, by its key in the method's table."""
        named = {f"rules.{name}": rule for name, rule in self.rules.items()}
        return {"select": self.select} | named if self.select else named

    @property
    def built_in_fields(self) -> list[str]:
        errors = (f"{rule['metric']}_se" for rule in self.tunings.values() if "one_se" in rule)
        asked = {"status", *self.metrics, *errors} - self.own_metrics.keys()
        default = "default" in asked
        return [name for name, m in MEASURES.items() if name in asked or (default and m.default)]

    @property
    def loss_axes(self) -> Axes:
        return self.loss.axes if self.loss else {}

    @property
    def setting_axes(self) -> Axes:
        """The grids that need a path of their own for each value."""
        return self.loss_axes | self.model.axes

    @property
    def path_axes(self) -> Axes:
        return self.penalty.axes if self.penalty else {}

    @property
    def axes(self) -> Axes:
        return self.setting_axes | self.path_axes

    @property
    def tuned_axes(self) -> list[str]:
        kept = [*self.loss_axes, *(self.select or {}).get("keep", ())]
        return [name for name in self.axes if name not in kept]

    @property
    def has_own_code(self) -> bool:
        return any(part.code for part in [*self.parts.values(), *self.own_metrics.values()])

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
        own = [canonical_metric(*pair) for pair in self.own_metrics.items()]
        implied = default_fields() if "default" in self.metrics else {"status"}
        metrics = sorted([*({*self.metrics} - implied - self.own_metrics.keys()), *own])
        table |= {"metrics": metrics} if metrics != ["default"] else {}
        table |= {"multiclass": self.multiclass} if self.multiclass else {}
        table |= {"threshold": self.threshold} if self.threshold else {}
        table |= {"standardize": True} if self.standardize else {}
        table |= {"probability": "platt"} if self.platt else {}
        return table | ({} if self.weighted else {"weighted": False})


def read_method(given: Any, place: Place, finder: CodeFinder) -> MethodSpec | None:
    mistakes = len(place.found)
    table = place.table(given, [*MACHINE_KEYS, *ESTIMATOR_KEYS, *COMMON_KEYS, *RULE_KEYS])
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
    if multiclass not in (None, *schemes()):
        (place / "multiclass").report(unknown("scheme", multiclass, schemes()))
    labels = None
    if "distributions" in table:
        with (place / "distributions").checking():
            labels = tuple(normal_label(coerce(v, str)) for v in as_list(table["distributions"]))
            require(labels, "the list is empty")
    metrics, own, formulas = read_metrics(
        table.get("metrics", "default"), place / "metrics", finder
    )
    spec = MethodSpec(
        loss,
        kernel,
        penalty,
        estimator,
        multiclass,
        place.read(table, "threshold", float, 0.0),
        place.read(table, "weighted", bool, True),
        place.read(table, "standardize", bool, False),
        asks_for_platt(table, metrics, place),
        metrics,
        own,
        labels,
        read_rule(table["select"], own, place / "select") if "select" in table else None,
        read_expected(table["expected"], own, place / "expected") if "expected" in table else None,
        read_rules(table.get("rules", {}), own, place / "rules"),
        formulas,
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
