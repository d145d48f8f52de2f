"""One learner on one source: all that is known before a sample is drawn."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..costs import class_weights
from ..learners import Learner, Offer
from ..learners.decisions import Sign, at_level_zero
from ..learners.surrogates import Minimum
from ..numerics import FloatArray
from ..population.multicategory import pair_differences
from ..sources import Source
from ..sources.base import Line


@dataclass(frozen=True, eq=False)
class Case:
    source: Source
    learner: Learner[Any]
    offers: frozenset[Offer] = frozenset()
    beta_target: tuple[float, ...] | None = None  # if the method states one

    @classmethod
    def of(cls, source: Source, learner: Learner[Any], models: Iterable[Any], **more: Any) -> Self:
        """A field of coefficients needs slopes from every model that is tuned. Any other field is
        stored if some model has it."""
        each = [learner.offers(model) for model in models]
        lacking = set() if all(Offer.SLOPES in offers for offers in each) else {Offer.SLOPES}
        return cls(source, learner, frozenset().union(*each) - lacking, **more)

    @cached_property
    def line(self) -> Line | None:
        """If integrals are exact, and need no test points."""
        return self.source.scoring.line

    @cached_property
    def emphasis(self) -> FloatArray:
        """The factor on each class's probability in the risk that the learner minimises."""
        return np.asarray(self.source.oversampling * self.learner.class_weights)

    @cached_property
    def class_costs(self) -> FloatArray:
        return class_weights(self.source.cost)

    @cached_property
    def fit_breaks(self) -> FloatArray:
        """Rows (a, level): some measure is not smooth where a·f crosses the level."""
        boundaries = self.learner.decision.boundaries()
        # The field gckl bends at the margins, and so may an own metric.
        margins = [[1.0, 1.0], [1.0, -1.0]] if isinstance(self.learner.decision, Sign) else []
        return distinct_forms(np.vstack([boundaries, *margins, *self.learner.surrogate.kinks()]))

    @property
    def columns(self) -> int:
        """How many values a fit has at one point."""
        return int(self.fit_breaks.shape[1] - 1)

    @cached_property
    def truth_breaks(self) -> FloatArray:
        """Rows (a, 0): the Bayes rule, the target or the majority switches where a·p is zero."""
        classes = self.source.classes
        pairs = pair_differences(classes)
        forms = [pairs @ self.source.cost.T, pairs * self.emphasis]
        forms += [np.eye(classes) - 0.5] if classes > 2 else []
        return distinct_forms(at_level_zero(np.vstack(forms)))


def distinct_forms(forms: FloatArray) -> FloatArray:
    forms = forms[np.abs(forms[:, :-1]).max(axis=1) > 1e-12]
    leading = forms[np.arange(len(forms)), (np.abs(forms) > 1e-12).argmax(axis=1)]
    scaled = forms / leading[:, None]
    return np.ascontiguousarray(
        scaled[np.unique(scaled.round(12) + 0.0, axis=0, return_index=True)[1]]
    )


@dataclass(frozen=True, eq=False)
class Nodes:
    """Points with their class probabilities. Each quantity is computed once, for all the fits."""

    case: Case
    x: FloatArray
    p: FloatArray

    @cached_property
    def regret(self) -> FloatArray:
        """The cost of predicting each class (first axis), beyond that of the best."""
        expected = self.case.source.cost.T @ self.p.T
        return np.asarray(expected - expected.min(axis=0))

    @cached_property
    def costs(self) -> FloatArray:
        """Each class's probability (first axis) times the cost of mistaking it."""
        return np.multiply(self.p.T, self.case.class_costs[:, None], order="C")

    @cached_property
    def mass(self) -> FloatArray:
        """The weight of each class (first axis) in the learner's own risk."""
        return np.multiply(self.p.T, self.case.emphasis[:, None], order="C")

    @cached_property
    def minimum(self) -> Minimum:
        return self.case.learner.surrogate.minimum(self.mass)

    @cached_property
    def target(self) -> FloatArray:
        """A binary target, made finite where p has only rounded to 0 or 1."""
        target = self.minimum.target
        if np.isfinite(target).all():
            return target
        farthest = self.case.learner.surrogate.minimum(np.array([[1.0], [2.0**-54]])).target
        return np.where(np.isinf(target), np.copysign(farthest, target), target)
