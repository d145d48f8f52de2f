"""A user's own metric, as one more measure. The names of its parameters say what it is given."""

import copy
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from typing import Any

import numpy as np

from ..errors import InputError, require, unknown
from ..learners.inputs import LabelledSample
from ..numerics import FloatArray
from ..randomness import seeded_globally
from ..sources.base import Stream
from .base import MEASURES, Measure, mean_of
from .case import Case, Nodes
from .integration.points import at_equal_weights
from .integration.totals import Integrand
from .own_inputs import FitView, PathView
from .trial import Trial

Metric = Callable[..., Any]
ON_REQUEST = ("fit", "sample", "setting")


def _requests(function: Metric, arguments: Mapping[str, Any]) -> tuple[bool, list[str]]:
    """Whether it takes (f, p, x), and what else it asks for.

    The first three may have any names, and a parameter with a default asks for nothing.
    """
    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    needed = [p.name for p in named if p.default is p.empty and p.name not in arguments]
    first = [p.name for p in named if p.kind is not p.KEYWORD_ONLY][:3]
    if needed and {*needed} <= {*ON_REQUEST} and first[1:] != ["p", "x"]:
        return False, needed
    return True, [name for name in needed if name in ON_REQUEST and name not in first]


def check_arguments(function: Metric, arguments: Mapping[str, Any]) -> None:
    takes_points, asked = _requests(function, arguments)
    signature = inspect.signature(function)
    known = [name for name in [*signature.parameters][3 * takes_points :] if name not in asked]
    if not any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values()):
        for key in arguments:
            require(key in known, unknown("parameter", key, known))
    try:
        signature.bind(*[None] * (3 * takes_points), **dict.fromkeys([*asked, *arguments]))
    except TypeError as error:
        raise InputError(
            f"a metric takes (f, p, x), or any of fit, sample and setting, or both: {error}"
        ) from None


def own_measure(name: str, function: Metric, arguments: Mapping[str, Any], case: Case) -> Measure:
    """The function gets copies, and one fit at a time."""
    takes_points, asked = _requests(function, arguments)
    bound = partial(_with_copies, function, arguments)
    if takes_points and not asked and not _gives_one_number(bound, case):
        integrand = Integrand(partial(_at_nodes, bound), of_decision_values=True, reads_x=True)
        return mean_of(name, [integrand], name, oracle=None, better=None)
    compute = partial(_for_each_fit, bound, takes_points, asked)
    return Measure(name, compute, name, oracle=None, better=None, uses_test_points=takes_points)


def returned_measure(name: str) -> Measure:
    """A number that a user's method returns beside its fit."""

    def compute(trial: Trial) -> FloatArray:
        extras = trial.fitted.extras()
        if name not in extras and trial.fitted.sample.has_one_class:
            return np.full(len(trial.fitted.status), np.nan)
        if name not in extras:
            near = get_close_matches(name, [*extras, *MEASURES], n=1, cutoff=0.75)
            returned = f", which has {', '.join(sorted(extras))}" if extras else ""
            raise InputError(
                f'"metrics" lists "{name}". That is neither a field of ours nor a key of what the '
                f"function returned{returned}." + (f' Did you mean "{near[0]}"?' if near else "")
            )
        return extras[name]

    return Measure(name, compute, name, oracle=False, better=None, shown="mean")


def _with_copies(
    function: Metric, arguments: Mapping[str, Any], /, *arrays: Any, **asked: Any
) -> FloatArray:
    given = function(*(each.copy() for each in arrays), **asked, **copy.deepcopy(arguments))
    require(given is not None, "a metric must return a value, and this one returned None")
    return np.array(given, dtype=float)


def _user_p(p: FloatArray) -> FloatArray:
    return p[:, 1] if p.shape[1] == 2 else p


def _gives_one_number(metric: Metric, case: Case) -> bool:
    x, p = (values[3:63] for values in case.source.probes)
    f = np.random.default_rng(0).normal(size=(len(p), case.columns))
    with suppress(Exception), np.errstate(all="ignore"):  # the check before a run reports it
        return bool(metric(case.learner.decision.shown(f), _user_p(p), x).ndim == 0)
    return False


def _at_nodes(metric: Metric, f: FloatArray, nodes: Nodes) -> FloatArray:
    fits = f.reshape(-1, *f.shape[-2:])
    decide = nodes.case.learner.decision.shown
    values = np.array([metric(decide(fit), _user_p(nodes.p), nodes.x) for fit in fits])
    _require_shape(values.shape[1:], fits.shape[1:2])
    return values.reshape(f.shape[:-1])


def _require_shape(shape: tuple[int, ...], *allowed: tuple[int, ...]) -> None:
    require(
        shape in allowed,
        "a metric must return one value for each point that it is given, or always one number. "
        f"It returned the shape {shape}",
    )


def _for_each_fit(metric: Metric, takes_points: bool, asked: list[str], trial: Trial) -> FloatArray:
    values = np.full(len(trial.fitted.status), np.nan)
    deciding, decision = trial.fitted.decision_values(), trial.case.learner.decision
    if takes_points and deciding is None:
        return values
    at = at_equal_weights(trial, deciding, reads_x=True) if takes_points and deciding else None
    path = PathView(trial)
    settings = trial.settings() if "setting" in asked else []
    inputs: dict[str, Callable[[int], Any]] = {
        "fit": partial(FitView, path),
        "sample": lambda _: LabelledSample.of(trial.fitted.sample, trial.case.source.classes),
        "setting": lambda row: copy.deepcopy(settings[row]) | {"replicate": trial.replicate.number},
    }
    seed = trial.replicate.seed_of(Stream.OWN_METRICS)
    for row in np.flatnonzero(np.isfinite(trial.at_sample).all(axis=(1, 2))).tolist():
        arrays = (decision.shown(at.f[row]), _user_p(at.p), at.x) if at else ()
        with seeded_globally(seed):  # the same for each fit, so that none depends on the grid
            found = metric(*arrays, **{name: inputs[name](row) for name in asked})
        _require_shape(found.shape, (), at.weight.shape if at else ())
        values[row] = found.mean()
    return values
