"""A measure, and the two decorators that declare one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from ..numerics import FloatArray
from .case import Case, Nodes
from .integration.totals import Integrand, Pointwise
from .needs import Need
from .trial import Trial

Compute = Callable[[Trial], FloatArray]


@dataclass(frozen=True, eq=False)
class Measure:
    """One field: a number for each fit of a trial's path, or a vector if it has `axes`."""

    name: str
    compute: Compute
    title: str
    needs: Sequence[Need] = ()
    oracle: bool | None = False  # whether it knows more than the sample; None if we cannot tell
    better: Literal["lower", "higher"] | None = "lower"
    default: bool = False  # the default set is part of every store's identity, so it cannot grow
    default_if_sparse: bool = False  # and nor can the set that a sparse penalty adds to it
    integrands: Sequence[Integrand] = ()  # whose integrals `compute` finds in the trial
    uses_folds: bool = False
    uses_tuning_set: bool = False
    uses_test_points: bool = False  # beyond one dimension, other than through `integrands`
    on_second_set: bool = False  # of test points, in place of the first
    estimates_p: bool = False
    shown: Literal["mean", "rate"] | None = None  # by summaries that name no metric, and how far
    # The further dimensions of each fit's value, and their labels. A store pads shorter ones.
    axes: Callable[[Case], dict[str, range]] = lambda _: {}
    # What is known beforehand along them, or along the first. Each becomes a coordinate.
    coordinates: Callable[[Case], dict[str, FloatArray]] = lambda _: {}

    def refits_folds(self, platt: bool) -> bool:
        return self.uses_folds or (platt and self.estimates_p)

    def lack(self, case: Case) -> str | None:
        """Why the measure does not apply, or None if it does."""
        unmet = (f"it needs {need.words}" for need in self.needs if not need.is_met(case))
        return next(unmet, None)


MEASURES: dict[str, Measure] = {}


def measure(title: str, **properties: Any) -> Callable[[Compute], Measure]:
    """Declare a field, named after a function of a trial. The properties are those of Measure."""

    def declare(compute: Compute) -> Measure:
        MEASURES[compute.__name__] = Measure(compute.__name__, compute, title, **properties)
        return MEASURES[compute.__name__]

    return declare


def integral(
    title: str,
    *,
    given_class: int | None = None,
    is_maximum: bool = False,
    follows_target: bool = False,
    **properties: Any,
) -> Callable[[Pointwise], Measure]:
    """Declare a field as the mean over X, or over X in one class, of a function of (f, nodes)."""

    def declare(function: Pointwise) -> Measure:
        functions = [function]
        if given_class is not None:
            functions = [partial(_within_class, given_class, g) for g in (function, _one)]
        integrands = [Integrand(g, is_maximum, follows_target) for g in functions]
        MEASURES[function.__name__] = mean_of(
            function.__name__, integrands, title, oracle=True, **properties
        )
        return MEASURES[function.__name__]

    return declare


def mean_of(name: str, integrands: list[Integrand], title: str, **properties: Any) -> Measure:
    """The first integral, over the second if there are two."""

    def compute(trial: Trial) -> FloatArray:
        total, *mass = (trial.integrals[integrand] for integrand in integrands)
        with np.errstate(invalid="ignore"):
            return total / mass[0] if mass else total

    return Measure(name, compute, title, integrands=integrands, **properties)


def _within_class(label: int, function: Pointwise, f: FloatArray, nodes: Nodes) -> FloatArray:
    return np.asarray(function(f, nodes) * nodes.p[:, label])


def _one(f: FloatArray, nodes: Nodes) -> FloatArray:
    return np.ones(f.shape[:-1])
