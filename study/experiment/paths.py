"""Fits and measures a few paths that can share work."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import compress, groupby
from typing import Any

import numpy as np
from numba.core.event import RecordingListener, install_listener

from ..errors import require
from ..fit_status import Status
from ..learners import Fitted, LambdaPath, Learner
from ..learners.base import Solution
from ..measures import MEASURES, Measure, Trial
from ..measures.integration.means import integrate
from ..measures.needs import LEFT_OUT, SLOPES
from ..measures.second_set import second_trials
from ..numerics import FloatArray
from ..sources import Sample
from ..sources.replicate import Replicate
from ..spec.model import Group
from ..spec.parts import Point, points_of

MOST_HELD = 2**23  # numbers in the coefficients or the matrices of paths that are held together

Announce = Callable[[Sequence[Replicate], Point], None]


def settings_together(group: Group, cell: int, n: int) -> Iterator[list[tuple[int, Point]]]:
    """Runs of numbered settings. On test points, those of one loss share their distances."""
    numbered = enumerate(points_of(group.method.setting_axes))
    for case, same_loss in groupby(numbered, lambda pair: group.case(cell, pair[1], n)):
        settings: list[tuple[int, Point]] = list(same_loss)
        is_estimator = group.method.estimator and not group.method.is_function
        alone = case.line or case.source.fixed_design or is_estimator
        step = 1 if alone else max(1, min(16, MOST_HELD // (n * max(n, group.path_values))))
        yield from (settings[start : start + step] for start in range(0, len(settings), step))


def replicates_together(group: Group, cell: int, n: int) -> int:
    """The replicates of a fixed design share their matrices and their nodes."""
    source = group.distribution.source(cell, n)
    if not source.fixed_design:
        return 1
    test_values = 0 if source.dimension == 1 else group.points * (source.dimension + source.classes)
    return max(1, MOST_HELD // max(n * group.path_values, test_values))


def fit_trials(
    group: Group,
    cell: int,
    replicates: Sequence[Replicate],
    settings: Sequence[Point],
    announce: Announce | None = None,
) -> list[Trial]:
    """For each setting, the trial of each replicate."""
    n, trials = replicates[0].n, []
    samples = [group.sample(replicate) for replicate in replicates]
    for setting in settings:
        if announce:
            announce(replicates, setting)
        case = group.case(cell, setting, n)
        lambdas, n_lambdas = group.lambdas(cell, setting, n)
        alone = LambdaPath(group.model(cell, setting, n), n_lambdas, n, lambdas)
        path = alone._replace(kept_fits=_kept_fits(group, replicates[0], setting))
        fits, seconds = _timed(case.learner, samples, path)
        described = partial(group.settings, cell, setting, n)
        for replicate, fitted in zip(replicates, fits, strict=True):
            on_folds = path._replace(keeps_lambda=fitted.keeps_lambda())
            refit = partial(_fit_one, case.learner, on_folds)
            timing = partial(_seconds, seconds, case.learner, fitted.sample, alone)
            trials.append(Trial(case, replicate, fitted, refit, described, timing))
    return trials


def _kept_fits(group: Group, replicate: Replicate, setting: Point) -> dict[object, Any] | None:
    """The values of a threshold come one after another, so only the latest fits are kept."""
    if not group.method.threshold.axes:
        return None
    key = group, repr([value for name, value in setting.items() if name != "threshold"])
    if key not in replicate.kept_fits:
        replicate.kept_fits.clear()
    kept: dict[object, Any] = replicate.kept_fits.setdefault(key, {})
    return kept


def _timed(
    learner: Learner[Any], samples: Sequence[Sample], path: LambdaPath[Any]
) -> tuple[Sequence[Fitted], float | None]:
    """With the CPU time for each sample, unless that held more than fitting, or no fitting."""
    compiling, modules, reused = RecordingListener(), len(sys.modules), bool(path.kept_fits)
    with install_listener("numba:compiler_lock", compiling):
        started = time.thread_time()
        fits = learner.fit(samples, path)
        seconds = (time.thread_time() - started) / len(samples)
    is_clean = not (compiling.buffer or reused) and len(sys.modules) == modules
    return fits, seconds if is_clean else None


def _seconds(
    first: float | None, learner: Learner[Any], sample: Sample, path: LambdaPath[Any]
) -> float:
    if first is not None:
        return first
    started = time.thread_time()
    learner.fit([sample], path)
    return time.thread_time() - started


def _fit_one(learner: Learner[Any], path: LambdaPath[Any], sample: Sample) -> Fitted:
    return learner.fit([sample], path)[0]


def measure_trials(trials: Sequence[Trial], measures: Sequence[Measure]) -> FloatArray:
    """The axes are (trial, fit, measure). A measure that does not apply is NaN."""
    second = np.array([measure.on_second_set for measure in measures])
    values = _measure_set(trials, [*compress(measures, ~second)])
    if not second.any():
        return values
    both = np.empty((*values.shape[:-1], len(measures)))
    again = _measure_set(second_trials(trials), [*compress(measures, second), MEASURES["status"]])
    both[..., ~second], both[..., second] = values, again[..., :-1]
    return both


def _measure_set(trials: Sequence[Trial], measures: Sequence[Measure]) -> FloatArray:
    names = [measure.name for measure in measures]
    status = names.index("status")
    values = np.full((len(trials), len(trials[0].fitted.status), len(measures)), np.nan)
    values[..., status] = [trial.fitted.status for trial in trials]
    solved = {row: trial for row, trial in enumerate(trials) if _has_solution(trial)}
    applying = {i: m for i, m in enumerate(measures) if not m.lack(trials[0].case)}
    integrands = [*dict.fromkeys(g for m in applying.values() for g in m.integrands)]
    # Nodes depend on the set of integrands, so another method's integrals serve only if equal.
    if stale := [trial for trial in solved.values() if trial.integrals.keys() != {*integrands}]:
        for trial in stale:
            trial.integrals.clear()
        integrate(stale, integrands)
    platt = trials[0].case.learner.recipe.platt
    uses_folds = any(measure.refits_folds(platt) for measure in applying.values())
    leaves_out = any(LEFT_OUT in measure.needs for measure in applying.values())
    needs_slopes = any(SLOPES in measure.needs for measure in applying.values())
    is_plain = not (needs_slopes or any(trial.fitted.extras() for trial in solved.values()))
    for column, measure in applying.items():  # outermost, so that its code stays in the cache
        by_trial = values[..., column]
        for row, trial in solved.items():
            if is_plain or _can_have(trial, measure):
                by_trial[row] = measure.compute(trial)
    for row, trial in solved.items():
        if uses_folds:
            values[row, trial.cross_validation.inexact, status] = Status.INEXACT
        if leaves_out:
            values[row, trial.left_out.inexact, status] = Status.INEXACT
    return values


def measure_vectors(
    trials: Sequence[Trial], group: Group, shapes: Mapping[str, tuple[int, ...]] | None = None
) -> dict[str, FloatArray]:
    """The axes are (trial, fit) and each field's own. What a cell does not fill is NaN."""
    found = {}
    for name, shape in (group.vector_shapes if shapes is None else shapes).items():
        measure = group.measure(name)
        found[name] = np.full((len(trials), len(trials[0].fitted.status), *shape), np.nan)
        for values, trial in zip(found[name], trials, strict=True):
            if not measure.lack(trial.case) and _has_solution(trial) and _can_have(trial, measure):
                own = measure.compute(trial)
                values[tuple(map(slice, own.shape))] = own
    return found


def _can_have(trial: Trial, measure: Measure) -> bool:
    """Only its result shows whether a user's method is linear, and what else it returns."""
    fitted, name = trial.fitted, measure.name
    if not (fitted.extras() or SLOPES in measure.needs):
        return True
    require(
        name not in fitted.extras()
        or MEASURES.get(name) is not measure
        or name in Solution._fields,
        f'the function returned "{name}", which is a field of ours. Give that key another name',
    )
    if SLOPES not in measure.needs or fitted.slopes() is not None:
        return True
    require(
        len(np.unique(trial.labels)) < trial.case.source.classes,
        f'{name} needs a linear rule: "beta" and "intercept", a fit with kernel = "linear", or an '
        "estimator with coef_, which may follow steps that scale or select",
    )
    return False


def _has_solution(trial: Trial) -> bool:
    if np.isfinite(trial.at_sample).all():
        return True
    if (trial.fitted.status == Status.NOT_SEPARABLE).all():
        return False
    raise ArithmeticError(
        "the fit has values that are not finite. Does a loss or a kernel overflow to NaN at "
        "large arguments?"
    )
