"""A `[methods.LABEL]` table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..components import coerce, normal_name
from ..errors import InputError, require, unknown
from ..kernels import KERNELS
from ..learners import schemes
from ..learners.own_method import OwnFunction
from ..losses import LOSSES
from ..measures import MEASURES
from ..numerics import FloatArray
from .metric_formulas import variables_of
from .metrics import (
    asks_for_platt,
    canonical_metric,
    default_fields,
    read_expected,
    read_metrics,
    read_rule,
    read_rules,
)
from .own_code import CodeFinder, located
from .parts import (
    Axes,
    Part,
    Point,
    find_object,
    own_part,
    points_of,
    read_arguments,
    read_constants,
    read_part,
    report_unused,
)
from .penalty import (
    STRENGTHS,
    check_strength,
    is_sparse,
    read_penalty,
    read_penalty_weights,
    read_strength,
)
from .problems import Place, as_list, normal_label
from .schedules import SCOPE, Schedule, formulas_of
from .until import read_widen

MACHINE_KEYS = ("loss", "kernel", "penalty", "penalty_weights", "intercept", *STRENGTHS)
OWN_KEYS = ("estimator", "fit", "parameters")
WRAPPER_KEYS = ("multiclass", "threshold", "standardize", "probability")
COMMON_KEYS = ("title", "weighted", "distributions", "metrics", "beta_target", "constants")
CONSTANT = "const_"  # starts the name of a constant's dimension
AIM_AT_BETA = {"beta_error", "beta_covered"}
RULE_KEYS = ("select", "rules", "expected", "widen")


@dataclass(frozen=True, eq=False)
class MethodSpec:
    """Either `estimator` is set, or `loss` and `kernel` are. A user's function stands in the place
    of the estimator, and may have a loss and a λ. `metrics` has the names as they were listed.
    Those from `distributions` to `widen` are no part of the canonical form, and may change."""

    loss: Part | None
    kernel: Part | None
    penalty: Part | None  # None for "l2"
    strength: Part | None  # λ, as it was spelt
    estimator: Part | None
    is_function: bool
    beta_target: tuple[float, ...] | None
    multiclass: str | None
    threshold: Part
    constants: Part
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
    widen: int = 0  # how many values each end of a tuned grid may gain
    intercept: bool = True
    penalty_weights: FloatArray | None = None

    @property
    def parts(self) -> dict[str, Part]:
        """By their names in a store, where "penalty" has always stood for λ."""
        parts = {"loss": self.loss, "penalty_shape": self.penalty, "kernel": self.kernel}
        parts |= {"estimator": self.estimator, "penalty": self.strength}
        parts |= {"threshold": self.threshold, "constants": self.constants}
        return {kind: part for kind, part in parts.items() if part}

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
        asked |= self.default_fields if "default" in asked else set()
        return [name for name in MEASURES if name in asked]

    @property
    def default_fields(self) -> set[str]:
        return default_fields(is_sparse(self.penalty))

    @property
    def returned_fields(self) -> list[str]:
        """Those that a user's function must return beside its fit."""
        known = {*MEASURES, *self.own_metrics, "default"}
        return sorted({*self.metrics} - known) if self.is_function else []

    @cached_property
    def asked(self) -> frozenset[str]:
        """What a user's function takes beyond x and y."""
        if not self.is_function:
            return frozenset()
        function: OwnFunction = self.model.build(next(points_of(self.model.axes)))
        return function.asked

    @property
    def loss_axes(self) -> Axes:
        """The grids that change what is minimised. They are kept unless a rule tunes them."""
        return (self.loss.axes if self.loss else {}) | (self.penalty.axes if self.penalty else {})

    @cached_property
    def schedules(self) -> dict[str, Schedule]:
        return {k: v for part in self.parts.values() for k, v in part.schedules.items()}

    def constant_axes_of(self, schedules: Iterable[Schedule]) -> Axes:
        used = {CONSTANT + name for schedule in schedules for name in schedule.variables}
        return {name: grid for name, grid in self.constants.axes.items() if name in used}

    def _constant_axes(self, *parts: Part | None) -> Axes:
        return self.constant_axes_of(s for p in filter(None, parts) for s in p.schedules.values())

    @cached_property
    def case_axes(self) -> Axes:
        """The grids that change the learner."""
        constants = self._constant_axes(self.loss, self.penalty, self.threshold)
        return self.loss_axes | constants | self.threshold.axes

    @cached_property
    def model_axes(self) -> Axes:
        return self.model.axes | self._constant_axes(self.model)

    @cached_property
    def setting_axes(self) -> Axes:
        """The grids that need a path of their own for each value."""
        constants = self._constant_axes(self.loss, self.penalty, self.model, self.threshold)
        return self.loss_axes | self.model.axes | constants | self.threshold.axes

    @cached_property
    def path_axes(self) -> Axes:
        """With the constants that only λ uses."""
        constants = {k: v for k, v in self.constants.axes.items() if k not in self.setting_axes}
        return (self.strength.axes if self.strength else {}) | constants

    @property
    def lambda_axes(self) -> Axes:
        """The grids that change λ. A constant among them may change the kernel too."""
        return (self.strength.axes if self.strength else {}) | self._constant_axes(self.strength)

    @property
    def axes(self) -> Axes:
        return self.setting_axes | self.path_axes

    @property
    def tuned_axes(self) -> list[str]:
        return self.tuned_by(self.select or {})

    def tuned_by(self, rule: Mapping[str, Any]) -> list[str]:
        kept = {*self.loss_axes, *rule.get("keep", ())} - {*rule.get("tune", ())}
        return [name for name in self.axes if name not in kept]

    @property
    def numeric_grids(self) -> list[str]:
        """Those that some rule may tune."""
        grids = self.model.axes | self.threshold.axes | self.constants.axes | self.path_axes
        return [name for name, grid in grids.items() if {*map(type, grid)} <= {int, float}]

    @property
    def has_own_code(self) -> bool:
        return any(part.code for part in [*self.parts.values(), *self.own_metrics.values()])

    def scoped(self, point: Point, n: int, dimension: int) -> Point:
        """With what its formulas need. A grid that the point leaves out has its first value."""
        if not self.schedules:
            return point
        first = {name: values[0] for name, values in self.constants.axes.items()}
        constants = self.constants.arguments(first | dict(point))
        return {**point, SCOPE: {"n": n, "d": dimension, **constants}}

    def lambdas(self, setting: Point, n: int, dimension: int) -> tuple[FloatArray, FloatArray]:
        """λ and nλ along the path. Without a penalty the path is one fit."""
        if self.strength is None:
            return np.ones(1), np.ones(1)
        pairs = []
        for point in points_of(self.path_axes):
            given = self.strength.arguments(self.scoped({**setting, **point}, n, dimension))
            for key in self.strength.schedules:
                try:
                    check_strength(key, given[key])
                except InputError as error:
                    raise InputError(f"the penalty's size {error}") from None
            pairs.append(self.strength.factory(n, **given))
        lambdas, n_lambdas = np.array(pairs).T
        return lambdas, n_lambdas

    def canonical(self) -> dict[str, Any]:
        parts = {"loss": self.loss, "kernel": self.kernel, "penalty": self.penalty}
        parts |= {"fit" if self.is_function else "estimator": self.estimator}
        table: dict[str, Any] = {key: part.canonical() for key, part in parts.items() if part}
        if self.strength and self.strength.name == "schedule":
            table["lambda"] = self.strength.listed()
        elif self.strength:
            (table[self.strength.name],) = self.strength.listed().values()
        own = [canonical_metric(*pair) for pair in self.own_metrics.items()]
        implied = self.default_fields if "default" in self.metrics else {"status"}
        metrics = sorted([*({*self.metrics} - implied - self.own_metrics.keys()), *own])
        table |= {"metrics": metrics} if metrics != ["default"] else {}
        table |= {"multiclass": self.multiclass} if self.multiclass else {}
        table |= self.threshold.listed()
        table |= {"constants": self.constants.listed()} if self.constants.parameters else {}
        if self.beta_target and AIM_AT_BETA & {*self.metrics}:
            table["beta_target"] = [*self.beta_target]
        table |= {} if self.intercept else {"intercept": False}
        if self.penalty_weights is not None:  # JSON has no infinity
            weights = self.penalty_weights.tolist()
            table["penalty_weights"] = [each if each < np.inf else "inf" for each in weights]
        table |= {"standardize": True} if self.standardize else {}
        table |= {"probability": "platt"} if self.platt else {}
        return table | ({} if self.weighted else {"weighted": False})


def read_method(given: Any, place: Place, finder: CodeFinder) -> MethodSpec | None:
    mistakes = len(place.found)
    constants = read_constants(place.table(given), CONSTANT, place)
    with formulas_of(["n", "d", *constants.parameters]):
        spec = _read_method(given, constants, place, finder)
    if spec:
        report_unused(constants, spec.schedules.values(), place)
    return spec if len(place.found) == mistakes else None


def _read_method(
    given: Any, constants: Part, place: Place, finder: CodeFinder
) -> MethodSpec | None:
    mistakes = len(place.found)
    table = place.table(given, [*MACHINE_KEYS, *OWN_KEYS, *WRAPPER_KEYS, *COMMON_KEYS, *RULE_KEYS])
    if not isinstance(given, Mapping):
        return None
    loss = kernel = penalty = strength = estimator = None
    if is_function := "fit" in table:
        estimator, loss, strength = _read_function(table, place, finder)
    elif "estimator" in table:
        for key in table.keys() & MACHINE_KEYS:
            (place / key).report('a method with an "estimator" takes its settings in "parameters"')
        estimator = _read_estimator(table, place, finder)
    else:
        if "parameters" in table:
            (place / "parameters").report('only a method with an "estimator" or a "fit" takes it')
        for key in sorted({"loss", "kernel"} - table.keys()):
            place.report(f'the key "{key}" is missing')
        if "loss" in table:
            loss = read_part(table["loss"], LOSSES, "loss_", place / "loss", finder)
        if "kernel" in table:
            kernel = read_part(table["kernel"], KERNELS, "", place / "kernel", finder)
        before = len(place.found)
        penalty = read_penalty(table.get("penalty", "l2"), place / "penalty", finder)
        if len(place.found) == before:
            strength = read_strength(table, loss, penalty, place)
    multiclass = normal_name(place.read(table, "multiclass", str, "")) or None
    if multiclass not in (None, *schemes()):
        (place / "multiclass").report(unknown("scheme", multiclass, schemes()))
    labels = None
    if "distributions" in table:
        with (place / "distributions").checking():
            labels = tuple(normal_label(coerce(v, str)) for v in as_list(table["distributions"]))
            require(labels, "the list is empty")
    metrics, own, formulas = read_metrics(
        table.get("metrics", "default"), place / "metrics", finder, is_sparse(penalty), is_function
    )
    names = [*own, *(name for name in metrics if name not in MEASURES and is_function)]
    spec = MethodSpec(
        loss,
        kernel,
        penalty,
        strength,
        estimator,
        is_function,
        place.read(table, "beta_target", tuple[float, ...], None),
        multiclass,
        _read_threshold(table, place),
        constants,
        place.read(table, "weighted", bool, True),
        place.read(table, "standardize", bool, False),
        False,
        metrics,
        own,
        labels,
        read_rule(table["select"], names, place / "select") if "select" in table else None,
        read_expected(table["expected"], names, place / "expected")
        if "expected" in table
        else None,
        read_rules(table.get("rules", {}), names, place / "rules"),
        formulas,
        read_widen(table.get("widen", False), place / "widen"),
        intercept=place.read(table, "intercept", bool, True),
        penalty_weights=read_penalty_weights(table, place),
    )
    if len(place.found) == mistakes:  # else the method may lack its kernel
        metrics = (*_unlisted_fields(spec), *metrics)
    spec = replace(spec, metrics=metrics, platt=asks_for_platt(table, metrics, place))
    if spec.beta_target and not AIM_AT_BETA & {*metrics}:
        (place / "beta_target").warn('it has no effect unless "metrics" lists beta_error')
    if spec.widen and not spec.numeric_grids and len(place.found) == mistakes:
        (place / "widen").warn("there is no tuned grid of numbers to widen")
    return spec if len(place.found) == mistakes else None


def _unlisted_fields(spec: MethodSpec) -> list[str]:
    """Those that a rule or `expected` reads, and that `metrics` would not store."""
    rules = [*spec.tunings.values(), *filter(None, [spec.expected])]
    named = {name for rule in rules for name in variables_of(rule["metric"])} & MEASURES.keys()
    return sorted(named - {*spec.built_in_fields, *spec.own_metrics, *spec.axes})


def _level(threshold: float = 0.0) -> float:
    return threshold


def _read_threshold(table: dict[str, Any], place: Place) -> Part:
    given = {key: table[key] for key in table.keys() & {"threshold"}}
    return Part("threshold", _level, read_arguments(_level, given, place))


def _read_function(
    table: dict[str, Any], place: Place, finder: CodeFinder
) -> tuple[Part | None, Part | None, Part | None]:
    """With the loss that its fields refer to, and its λ."""
    for key in sorted(
        table.keys() & {"kernel", "penalty", "penalty_weights", "intercept", "estimator"}
    ):
        (place / key).report('a method with a "fit" takes its settings in "parameters"')
    part = loss = strength = None
    if "loss" in table:
        loss = read_part(table["loss"], LOSSES, "loss_", place / "loss", finder)
    if has_lambda := bool(table.keys() & {*STRENGTHS}):
        strength = read_strength(table, None, None, place)
        if len(table.keys() & {*STRENGTHS}) > 1:
            return None, loss, None
    at, mistakes = place / "parameters", len(place.found)
    with (place / "fit").checking():
        name = find_object(table["fit"], finder)[0]
        adopt = partial(OwnFunction, name, describe=located, has_lambda=has_lambda)
        parameters = at.table(table.get("parameters", {}))
        part = own_part(table["fit"], parameters, adopt, "est_", at, finder, inputs=2)
        if len(place.found) == mistakes:
            part.check_cells(place / "fit")
        if len(place.found) == mistakes:
            asked = part.build(next(points_of(part.axes))).asked
            require(
                "cost" not in asked or "multiclass" not in table,
                f'{name} takes cost, and "multiclass" hands costs on as weights. Take '
                "sample_weight in its place",
            )
            takes = asked & {"lambdas", "lam"}
            require(
                takes or not has_lambda,
                f"{part.name} takes neither lambdas nor lam, so it would never see this λ",
            )
            require(
                has_lambda or not takes,
                f'{part.name} takes {"".join(takes)}, so give "lambda", "n_lambda" or "C"',
            )
    return part, loss, strength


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
