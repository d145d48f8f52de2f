"""Any binary learner on k classes: each class against the rest, or each pair."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations, repeat
from typing import Any

import numpy as np

from ..costs import as_cost_matrix, class_weights
from ..errors import require
from ..losses import MarginLoss
from ..numerics import FloatArray
from ..population.multicategory import one_vs_rest_target, pairwise_target
from ..sources import Sample
from .base import Fitted, LambdaPath, Learner, Offer, Recipe
from .decisions import Largest, Sign, Votes
from .surrogates import ColumnTargets
from .wrappers import Wrapper

OF_ONE_COLUMN = {
    Offer.MARGIN,
    Offer.SURROGATE,
    Offer.PROBABILITY,
    Offer.ESTIMATE_OF_P,
    Offer.LEFT_OUT,
}


class Reduction(Wrapper):
    """Each column is a binary fit. Costs can only weight the points."""

    def __init__(self, inner: Learner[Any], recipe: Recipe) -> None:
        require(
            isinstance(inner.decision, Sign),
            "a multicategory loss handles all classes itself: leave out multiclass",
        )
        super().__init__(inner, recipe)
        self.class_weights = class_weights(as_cost_matrix(recipe.cost, recipe.classes))
        if isinstance(recipe.loss, MarginLoss):
            self.surrogate = ColumnTargets(partial(self.targets, recipe.loss))

    @staticmethod
    @abstractmethod
    def targets(loss: MarginLoss, mass: FloatArray) -> FloatArray:
        """What each column aims at."""

    @abstractmethod
    def contests(self, sample: Sample) -> Iterator[Sample]:
        """The binary sample of each column."""

    def offers(self, model: Any) -> set[Offer]:
        offers = super().offers(model) - OF_ONE_COLUMN
        return offers | ({Offer.DECISION_VALUES} if Offer.RANKING in offers else set())

    def fit(self, samples: Sequence[Sample], path: LambdaPath[Any]) -> Sequence[Fitted]:
        binary = [
            contest._replace(weight=self.weights(sample), classes=sample.labels, tuning=tuning)
            for sample in samples
            for contest, tuning in zip(
                self.contests(sample),
                self.contests(sample.tuning) if sample.tuning else repeat(None),
                strict=False,
            )
        ]
        parts = [fitted.scores() or fitted for fitted in self.inner.fit(binary, path)]
        count = len(parts) // len(samples)
        return [
            parts[start].side_by_side(sample, parts[start : start + count])
            for sample, start in zip(samples, range(0, len(parts), count), strict=True)
        ]


class OneVsRest(Reduction):
    targets = staticmethod(one_vs_rest_target)

    def __init__(self, inner: Learner[Any], recipe: Recipe) -> None:
        super().__init__(inner, recipe)
        self.decision = Largest(recipe.classes)

    def check(self, model: Any, points: FloatArray) -> None:
        self.require_scores(model, "one_vs_rest")
        super().check(model, points)

    def contests(self, sample: Sample) -> Iterator[Sample]:
        for label in range(self.recipe.classes):
            yield sample._replace(labels=(sample.labels == label).astype(np.int64))


class Pairwise(Reduction):
    targets = staticmethod(pairwise_target)

    def __init__(self, inner: Learner[Any], recipe: Recipe) -> None:
        super().__init__(inner, recipe)
        self.decision = Votes(recipe.classes)

    def fit(self, samples: Sequence[Sample], path: LambdaPath[Any]) -> Sequence[Fitted]:
        together = [self._together(sample, path) for sample in samples]
        rest = [sample for sample, fit in zip(samples, together, strict=True) if fit is None]
        in_turn = iter(super().fit(rest, path) if rest else ())
        return [fit or next(in_turn) for fit in together]

    def _together(self, sample: Sample, path: LambdaPath[Any]) -> Fitted | None:
        counts = np.bincount(sample.labels, minlength=self.recipe.classes)
        if not (counts.all() and (weight := self.weights(sample)).all()):
            return None
        return self.inner.fit_pairs(sample, weight, self._shares(sample), path)

    def _shares(self, sample: Sample) -> FloatArray:
        """A pair is fitted on its own points, with λ kept and n cut to their share of weight."""
        mass = np.bincount(sample.labels, sample.weight, self.recipe.classes).tolist()
        total = sum(mass)
        return np.array([sample.share * ((a + b) / total or 1.0) for a, b in combinations(mass, 2)])

    def contests(self, sample: Sample) -> Iterator[Sample]:
        pairs = combinations(range(self.recipe.classes), 2)
        for (first, second), share in zip(pairs, self._shares(sample).tolist(), strict=True):
            positive = sample.labels == second
            rows = positive | (sample.labels == first)
            yield sample._replace(labels=positive.astype(np.int64), rows=rows, share=share)


REDUCTIONS: dict[str, type[OneVsRest | Pairwise]] = {"one_vs_rest": OneVsRest, "pairwise": Pairwise}
