"""Tries a user's method before a run, for the slips that would give wrong scores and no error."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..errors import InputError, require
from ..execution.threads import one_thread
from ..experiment.paths import fit_trials, measure_trials, measure_vectors
from ..fit_status import Status
from ..learners import Fitted, LambdaPath
from ..learners.base import Columns
from ..learners.own_fits import FunctionFit, OwnFit, Stacked
from ..learners.own_method import OwnFunction, OwnMethod
from ..learners.own_results import SwappedAxes
from ..learners.wrappers import WrappedFit, Wrapper
from ..measures import Trial
from ..measures.needs import LEFT_OUT
from ..numerics import FloatArray
from ..sources import Sample
from ..spec.model import Group
from ..spec.parts import points_of


def result_breaches(group: Group, n: int, warn: Callable[[str], None]) -> Iterator[str]:
    """One sample may be unlucky, so a method is refused only if it fails on two."""
    setting = next(points_of(group.method.setting_axes))
    measures = [
        measure
        for measure in map(group.measure, group.fields)
        if not (measure.integrands or measure.uses_folds or LEFT_OUT in measure.needs)
        and measure.name not in group.method.own_metrics
    ]
    # In one dimension a transposed array is the same, so the widest cell is tried too.
    dimensions = [group.distribution.source(cell, n).dimension for cell in range(group.cells)]
    widest = int(np.argmax(dimensions)) if dimensions[0] == 1 else 0
    for cell in sorted({0, widest}):
        faults = []
        for number in range(2):
            try:
                with one_thread():
                    trials = fit_trials(group, cell, [group.replicate(cell, n, number)], [setting])
                    measure_trials(trials, measures)
                    measure_vectors(trials, group)
                    if group.method.is_function:
                        lambdas = group.lambdas(cell, setting, n)[0]
                        _examine(trials[0], group.model(cell, setting, n), lambdas, warn)
                break
            except InputError as error:
                faults.append(f"at n = {n}: {error}")
        else:
            yield faults[0]
            return


def _examine(
    trial: Trial, own: OwnFunction, lambdas: FloatArray, warn: Callable[[str], None]
) -> None:
    """The function is seen without the scaling or the reduction around it."""
    learner: Any = trial.case.learner
    while isinstance(learner, Wrapper):
        learner = learner.inner
    assert isinstance(learner, OwnMethod)
    fit = _innermost(trial.fitted)
    if np.isin(fit.status, [Status.ONE_CLASS, Status.NOT_SEPARABLE]).any():
        return

    def refit(sample: Sample, path: FloatArray) -> Fitted:
        n = len(sample.x)
        return learner.fit([sample], LambdaPath(own, n * path, n, path))[0]

    sample, f = fit.sample, fit.values(fit.sample.x)
    few = min(7, len(sample.x) - 1)
    require(
        _agree(fit.values(sample.x[:few]), f[:, :few]),
        f"{own.name} returned a function whose value at a point depends on the other points. "
        "Take any centre or scale from the training sample",
    )
    _try_other_shapes(refit, sample, lambdas, "lambdas" in own.asked, f.shape[2])
    if not _agree(refit(sample, lambdas).values(sample.x), f):
        warn(
            f"{own.name} gave two different fits of one sample, so its results will not repeat. "
            "Draw any random numbers from the parameter rng"
        )
    first = _first(fit)
    looks_like_p = f.shape[2] == 1 and 0 <= f.min() < 0.5 < f.max() <= 1
    at_zero = not trial.case.learner.recipe.threshold
    if isinstance(first.inner, FunctionFit) and looks_like_p and at_zero:
        warn(
            f"{own.name} returned a function whose values all lie from 0 to 1, and +1 is predicted "
            "wherever f > 0. If they are probabilities or classes, return 2 * value - 1"
        )
    if first.machine and not _shares_a_point(first.machine.sample.x, sample):
        warn(
            f"{own.name} returned a fit on other points than it was given, and that fit is scored "
            "on x as it is. If you transformed x, return a function that does so too"
        )


def _innermost(fitted: Fitted) -> OwnFit:
    while not isinstance(fitted, OwnFit):
        assert isinstance(fitted, WrappedFit)
        fitted = fitted.inner
    column = fitted.inner.parts[0] if isinstance(fitted.inner, Columns) else fitted
    return column if isinstance(column, OwnFit) else fitted


def _first(fit: OwnFit) -> OwnFit:
    first = fit.inner.parts[0] if isinstance(fit.inner, Stacked) else fit
    assert isinstance(first, OwnFit)
    return first


def _agree(first: FloatArray, second: FloatArray) -> bool:
    """To the precision of float32."""
    return bool(np.allclose(first, second, rtol=0, atol=1e-4 * np.abs(second).max()))


def _shares_a_point(x: FloatArray, sample: Sample) -> bool:
    given = [sample.x, sample.unlabelled, sample.tuning and sample.tuning.x]
    rows = {row.tobytes() for points in given if points is not None for row in points}
    return any(row.tobytes() in rows for row in x)


def _try_other_shapes(
    refit: Callable[[Sample, FloatArray], Fitted],
    sample: Sample,
    lambdas: FloatArray,
    takes_path: bool,
    columns: int,
) -> None:
    """Axes of equal length could be swapped unseen, so it is called again where they differ."""
    dimension = sample.x.shape[1]
    sizes = [size for size in (len(lambdas) * takes_path, dimension, columns) if size > 1]
    if len({*sizes}) == len(sizes):
        return
    if dimension == columns:
        sample, dimension = _widened(sample), dimension + 1
    while takes_path and len(lambdas) > 1 and len(lambdas) in (dimension, columns):
        lambdas = np.append(lambdas, 2 * lambdas.max())
    try:
        refit(sample, lambdas).at_sample()
    except InputError as error:  # any other may mean that it is written for this dimension alone
        require(
            not isinstance(error, SwappedAxes),
            f"{error}. It was tried on a longer path or a wider x, since the scenario's own sizes "
            "would hide that",
        )


def _widened(sample: Sample) -> Sample:
    def wide(x: FloatArray) -> FloatArray:
        return np.column_stack([x, x[::-1, 0]])

    return sample._replace(
        x=wide(sample.x),
        tuning=sample.tuning and _widened(sample.tuning),
        unlabelled=None if sample.unlabelled is None else wide(sample.unlabelled),
    )
