"""One path of fits on one replicate, as a measure sees it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..fit_status import Status
from ..learners import Fitted
from ..learners.base import Solution
from ..numerics import BoolArray, FloatArray, IntArray
from ..sources import Sample
from ..sources.replicate import Replicate
from .case import Case
from .integration.totals import Integrand


class CrossValidation(NamedTuple):
    """Each point's values from the fits without its fold, and the fits inexact in some fold."""

    values: FloatArray
    inexact: BoolArray


@dataclass(eq=False)
class Trial:
    """What several measures share is computed once, when the first asks for it."""

    case: Case
    replicate: Replicate
    fitted: Fitted
    refit: Callable[[Sample], Fitted]
    settings: Callable[[], list[dict[str, Any]]] = list  # of each fit
    seconds: Callable[[], float] = float  # that fitting the path took
    integrals: dict[Integrand, FloatArray] = field(default_factory=dict)
    shared: dict[object, FloatArray] = field(default_factory=dict)  # between a few measures

    @property
    def labels(self) -> IntArray:
        return self.replicate.sample.labels

    @cached_property
    def at_sample(self) -> FloatArray:
        return self.fitted.at_sample()

    @cached_property
    def at_tuning_set(self) -> FloatArray:
        return self.fitted.values(self.replicate.tuning_set[0])

    @cached_property
    def solution(self) -> Solution:
        return self.fitted.solution()

    @cached_property
    def left_out(self) -> CrossValidation:
        values = self.fitted.left_out()
        unknown = np.isnan(values).any(axis=(0, 2))
        rows = np.arange(values.shape[1])
        return self.held_out((rows == row for row in rows[unknown]), values)

    @cached_property
    def cross_validation(self) -> CrossValidation:
        return self.held_out(self.folds(), np.empty_like(self.at_sample))

    def held_out_scores(self) -> FloatArray:
        """Like the values of `cross_validation`, for a learner that scores apart from those."""
        if self.fitted.scores() is self.fitted:
            return self.cross_validation.values
        return self.held_out(self.folds(), np.empty_like(self.at_sample), scoring=True).values

    def folds(self) -> Iterator[BoolArray]:
        return (self.replicate.folds == fold for fold in range(self.replicate.fold_count))

    def held_out(
        self, parts: Iterable[BoolArray], values: FloatArray, scoring: bool = False
    ) -> CrossValidation:
        """Fill each part of `values` from a fit without it."""
        whole = self.fitted.sample
        x, labels = whole[:2]
        inexact = np.zeros(len(values), dtype=bool)
        for out in parts:
            part = self.refit(whole._replace(x=x[~out], labels=labels[~out]))
            seen = part.scores() if scoring else part
            values[:, out] = seen.values(x[out]) if seen else np.nan
            inexact |= part.status == Status.INEXACT
        return CrossValidation(values, inexact)
