"""Checks that a method can run on a distribution."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ..errors import InputError, require, unknown
from ..learners import Offer
from ..measures import MEASURES
from ..sources import Source
from . import limits
from .coordinates import scheduled_names
from .metric_formulas import variables_of
from .model import Group
from .own_code import located
from .parts import cell_count, numeric_axes, points_of
from .places import Place
from .until import Until

RESERVED = {"n", "replicate", "field", "result", "bayes_risk", "bayes_risk_se"}


def check_group(group: Group, sizes: tuple[int, ...], block: int, place: Place) -> bool:
    """`place` is the method's table."""
    mistakes, label = len(place.found), group.path.partition("/")[0]
    try:
        _check_size(group, block)
        if group.follows_n:
            for check in (_check_formulas, _check_cell):
                _at_each_size(check, group, sizes, place)
        else:
            for cell in range(group.cells):
                _check_cell(group, cell, sizes, place)
        _check_vectors(group, block)
        _check_names(group)
    except InputError as error:
        place.report(f'on the distribution "{label}": {error}')
    except Exception as error:
        if not group.has_own_code:
            raise
        place.report(f'on the distribution "{label}": your own code raised {located(error)}')
    else:
        _check_rules(group, sizes, place)
    return len(place.found) == mistakes


def _check_size(group: Group, block: int) -> None:
    method = group.method
    grid, most = cell_count(method.axes), limits.GRID_CELLS
    require(grid <= most, f"the grids make {grid:,} fits a sample, past the limit of {most:,}")
    most = limits.FITS_IN_CHUNK
    require(grid * block <= most, f"a block may hold {most:,} fits. Lower `block`")
    sweeps, most = group.cells * cell_count(method.case_axes), limits.SWEEP_CELLS
    require(sweeps <= most, f"the sweeps make {sweeps:,} cells, past the limit of {most:,}")


def _check_vectors(group: Group, block: int) -> None:
    values = block * cell_count(group.method.axes) * group.vector_values
    require(
        values <= limits.VECTOR_VALUES_IN_CHUNK,
        f"a block would hold {values:,} values of {' and '.join(group.vectors)}, past the limit "
        f"of {limits.VECTOR_VALUES_IN_CHUNK:,}. Lower `block`, or shorten the grids",
    )


def _at_each_size(
    check: Callable[..., None], group: Group, sizes: tuple[int, ...], place: Place
) -> None:
    for n, cell in product(sizes, range(group.cells)):
        try:
            check(group, cell, (n,), place)
        except InputError as error:
            raise InputError(f"at n = {n:,}: {error}") from None


def _check_formulas(group: Group, cell: int, sizes: tuple[int, ...], _: Place) -> None:
    """Ahead of all else, which may look at every size."""
    for setting in points_of(group.method.setting_axes):
        group.case(cell, setting, *sizes)
        group.lambdas(cell, setting, *sizes)


def _check_cell(group: Group, cell: int, sizes: tuple[int, ...], place: Place) -> None:
    method = group.method
    largest = max(sizes, default=None)
    case = group.case(cell, next(points_of(method.setting_axes)), largest)
    models = group.models(cell, largest)
    for n in sizes:
        case.source.check_size(n, count := group.tuning_count(n))
        if count and group.uses_tuning_set:
            _check_tuning_size(case.source, count)
        if group.unlabelled_count(n) and case.source.scoring.reserves_tuning_set:
            group.sample(group.replicate(cell, n, 0))  # a table must have that many rows left
        for caution in case.source.size_cautions(n, count):
            replace(place, path=f"distributions.{group.path.partition('/')[0]}").warn(caution)
    stated, dimension = len(method.beta_target or ()), case.source.dimension
    require(stated <= dimension, f"beta_target has {stated} entries, and x has {dimension}")
    points = case.source.probes[0]
    if (training := case.source.training) is not case.source:
        points = np.vstack([training.probes[0], points])
    if outliers := case.source.sampling.contamination.outliers:
        strays = outliers.probes[0][: len(points)]
        points = np.vstack([points, np.pad(strays, [(0, 0), (0, points[0].size - strays[0].size)])])
    for model in models:
        case.learner.check(model, points)
    reads_p = any(
        m.integrands or m.uses_test_points for m in map(group.measure, method.own_metrics)
    )
    if reads_p and not case.source.knows_p:
        (place / "metrics").warn(
            "where p is unknown, your metrics are given the test labels as p: 1 for a point's "
            "class, and else 0. Only a metric that is linear in p keeps its meaning"
        )
    blind = [m for m in models if Offer.DECISION_VALUES not in case.learner.offers(m)]
    if reads_p and blind:
        (place / "metrics").warn(
            f"{type(blind[0]).__name__} has no decision_function, so your metrics are given its "
            "predictions as f: ±1 for two classes, and else a 0 or 1 for each class"
        )


def _check_tuning_size(source: Source, count: int) -> None:
    try:
        source.check_size(count)
    except InputError as error:
        raise InputError(f"for the tuning set, whose size is tuning_n, {error}") from None


def _check_names(group: Group) -> None:
    method = group.method
    names = [*group.distribution.axes, *method.setting_axes, *method.path_axes, *group.fields]
    names += [*group.vectors, *{name for axes in group.vectors.values() for name in axes}]
    names += scheduled_names(group)
    for name in names:
        clashes = name in RESERVED or names.count(name) > 1 or not name.isidentifier()
        clashes |= name == "lam" and name not in method.path_axes
        require(not clashes, f'a swept parameter or a metric cannot be called "{name}"')


def _check_rules(group: Group, sizes: tuple[int, ...], place: Place) -> None:
    method = group.method
    for formula in method.formulas:
        _check_metric(formula, group, place / "metrics")
    if method.expected:
        _check_metric(method.expected["metric"], group, place / "expected")
    for key, rule in method.tunings.items():
        _check_metric(rule["metric"], group, place / key)
        for name in rule["keep"]:
            if name not in group.axes:
                (place / key / "keep").report(unknown("grid", name, group.axes))
        for name in rule.get("tune", ()):
            if name not in method.axes:
                (place / key / "tune").report(unknown("grid of the method", name, method.axes))
            elif name in rule["keep"]:
                (place / key / "tune").report(f'"{name}" is also in "keep"')
        if "one_se" in rule:
            _check_one_se(rule, group, place / key / "one_se")
    score = "excess_risk" if group.distribution.source(0).knows_p else "risk"
    if method.tuned_axes and not method.tunings and score not in group.fields:
        place.report(f'"metrics" leaves out {score}, so "select" must say how to tune')
    if max(sizes, default=0) > limits.LEFT_OUT_SIZE and group.refits_each_point:
        (place / "metrics").report(
            f"leave-one-out refits this machine for each point, and n may then be at most "
            f"{limits.LEFT_OUT_SIZE:,}. Use cv_loss or cv_error"
        )
    if group.uses_folds and min(sizes, default=group.folds) < group.folds:
        place.report(f"{group.folds} folds need n ≥ {group.folds}")


def _check_metric(metric: str, group: Group, place: Place) -> None:
    """A field, or a formula of fields and of coordinates that are numbers."""
    numbers = ["n", *numeric_axes(group.axes), *(["lam"] if group.method.strength else [])]
    numbers += [*scheduled_names(group), *{"d"} - {*group.fields, *group.axes}]
    numbers += ["bayes_risk"] if group.distribution.source(0).knows_p else []
    names = variables_of(metric, group.fields)
    for name in names:
        if name not in group.fields and (name == metric or name not in numbers):
            place.report(_why_not_stored(name, group))
    if {*names} <= {*numbers} and metric not in numbers:
        place.report(f'the formula "{metric}" names no field')


def _check_one_se(rule: dict[str, Any], group: Group, place: Place) -> None:
    if f"{rule['metric']}_se" not in {*MEASURES, *group.fields}:
        place.report("it needs a standard error over folds, so its metric is cv_error or cv_loss")
    if group.method.lambda_axes.keys() <= {*rule["keep"]}:
        place.report("it takes the largest λ, so it needs a tuned grid of λ")


def _why_not_stored(name: str, group: Group) -> str:
    """A field that exists gets no suggestion: the nearest to cv_error would be train_error."""
    if name in group.lacks:
        return _meaningless(name, group)
    if name in group.vectors:
        return f'"{name}" has several values for each fit, and this needs one'
    if name in MEASURES:
        return f'"{name}" is not stored. It must be listed in "metrics"'
    return unknown("metric", name, group.fields)


def _meaningless(name: str, group: Group) -> str:
    label = group.path.partition("/")[0]
    return f'"{name}" has no meaning on the distribution "{label}": {group.lacks[name]}'


def check_metrics_apply(groups: list[Group], place: Place) -> None:
    """For the groups of one method. A listed field that can never be stored is a mistake, unless
    "default" stands for it too."""
    for group in groups:
        for name in sorted(group.lacks.keys() & {*group.method.metrics}):
            implied = "default" in group.method.metrics and name in group.method.default_fields
            if implied or any(name not in other.lacks for other in groups):
                place.warn(f"{_meaningless(name, group)}. It is left out there")
            else:
                place.report(_meaningless(name, group))


def check_until(until: Until, groups: Sequence[Group], place: Place) -> None:
    """A group that lacks the metric follows the others. Some group must have it."""
    lacking: dict[str, str] = {}
    for group in groups:
        _check_metric(until.metric_of(group), group, trial := Place(""))
        lacking |= {group.path: trial.found[0]} if trial.found else {}
    for path, why in lacking.items():
        if len(lacking) == len(groups):
            (place / "metric").report(why)
        else:
            (place / "metric").warn(f"{path} has no say in the number of replicates: {why}")
