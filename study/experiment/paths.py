"""Fits and measures a few paths that can share work."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import compress, groupby
from typing import Any

import numpy as np

from ..fit_status import Status
from ..learners import Fitted, LambdaPath, Learner
from ..measures import MEASURES, Measure, Trial
from ..measures.integration.means import integrate
from ..measures.needs import LEFT_OUT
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
    for case, same_loss in groupby(numbered, lambda pair: group.case(cell, pair[1])):
        settings: list[tuple[int, Point]] = list(same_loss)
        alone = case.line or case.source.fixed_design or group.method.estimator
        step = 1 if alone else max(1, min(16, MOST_HELD // (n * max(n, group.path_values))))
        yield from (settings[start : start + step] for start in range(0, len(settings), step))


def replicates_together(group: Group, cell: int, n: int) -> int:
    """The replicates of a fixed design share their matrices and their nodes."""
    source = group.distribution.source(cell)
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
    for setting in settings:
        if announce:
            announce(replicates, setting)
        case = group.case(cell, setting)
        path = LambdaPath(group.method.model.build(setting), group.lambdas(n)[1], n)
        fits = case.learner.fit([replicate.sample for replicate in replicates], path)
        refit = partial(_fit_one, case.learner, path)
        described = partial(group.settings, cell, setting, n)
        pairs = zip(replicates, fits, strict=True)
        trials += [Trial(case, *pair, refit, described) for pair in pairs]
    return trials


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
    for row, trial in solved.items():
        for column, measure in applying.items():
            values[row, :, column] = measure.compute(trial)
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
            if not measure.lack(trial.case) and _has_solution(trial):
                own = measure.compute(trial)
                values[tuple(map(slice, own.shape))] = own
    return found


def _has_solution(trial: Trial) -> bool:
    if np.isfinite(trial.at_sample).all():
        return True
    if (trial.fitted.status == Status.NOT_SEPARABLE).all():
        return False
    raise ArithmeticError(
        "the fit has values that are not finite. Does a loss or a kernel overflow to NaN at "
        "large arguments?"
    )
