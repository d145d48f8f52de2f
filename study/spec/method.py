"""A method as a scenario gives it: its grids, its λ and its canonical form."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import InputError
from ..learners.own_method import OwnFunction
from ..measures import MEASURES
from ..numerics import FloatArray
from .metrics import canonical_metric, default_fields
from .parts import Axes, Part, Point, numeric_axes, points_of
from .penalty import check_strength, is_sparse
from .schedules import SCOPE, Schedule

CONSTANT = "const_"  # starts the name of a constant's dimension
AIM_AT_BETA = {"beta_error", "beta_covered"}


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
        return numeric_axes(grids)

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
