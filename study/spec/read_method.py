"""Reads and checks a `[methods.LABEL]` table."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ..components import coerce, normal_name
from ..errors import require, unknown
from ..kernels import KERNELS
from ..learners import schemes
from ..learners.own_method import OwnFunction
from ..losses import LOSSES
from ..measures import MEASURES
from .method import AIM_AT_BETA, CONSTANT, MethodSpec
from .metric_formulas import variables_of
from .metrics import asks_for_platt, read_expected, read_metrics, read_rule, read_rules
from .own_code import CodeFinder, located
from .own_code.objects import validated
from .parts import (
    Part,
    find_object,
    own_part,
    points_of,
    read_arguments,
    read_constants,
    read_part,
    report_unused,
)
from .penalty import STRENGTHS, is_sparse, read_penalty, read_penalty_weights, read_strength
from .places import Place, as_list, normal_label
from .schedules import formulas_of
from .until import read_widen

MACHINE_KEYS = ("loss", "kernel", "penalty", "penalty_weights", "intercept", *STRENGTHS)
OWN_KEYS = ("estimator", "fit", "parameters")
WRAPPER_KEYS = ("multiclass", "threshold", "standardize", "probability")
COMMON_KEYS = ("title", "weighted", "distributions", "metrics", "beta_target", "constants")
RULE_KEYS = ("select", "rules", "expected", "widen")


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
    return validated(estimator)


def _read_estimator(table: dict[str, Any], place: Place, finder: CodeFinder) -> Part | None:
    at, mistakes = place / "parameters", len(place.found)
    with (place / "estimator").checking():
        parameters = at.table(table.get("parameters", {}))
        part = own_part(table["estimator"], parameters, _adopt_estimator, "est_", at, finder)
        if len(place.found) == mistakes:
            part.check_cells(place / "estimator")
        return part
    return None
