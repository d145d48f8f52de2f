"""Learners and fits that hold any other and change one thing, and the two simplest of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from scipy.sparse import issparse

from ..errors import require
from ..numerics import BoolArray, FloatArray, Points
from ..sources import Sample
from .base import (
    ByDistance,
    Estimate,
    Fitted,
    LambdaPath,
    Learner,
    Offer,
    Recipe,
    Resolution,
    Solution,
)
from .decisions import Decision, Sign


class Wrapper(Learner[Any]):
    """Passes on all that the inner learner offers."""

    def __init__(self, inner: Learner[Any], recipe: Recipe | None = None) -> None:
        self.inner, self.recipe = inner, recipe or inner.recipe
        self.decision, self.surrogate = inner.decision, inner.surrogate
        self.class_weights = inner.class_weights

    def fit(self, samples: Sequence[Sample], path: LambdaPath[Any]) -> Sequence[Fitted]:
        return self.inner.fit(samples, path)

    def offers(self, model: Any) -> set[Offer]:
        return self.inner.offers(model)

    def check(self, model: Any, points: FloatArray) -> None:
        self.inner.check(model, points)

    def bytes_needed(self, model: Any, n: int, dimension: int) -> float:
        return self.inner.bytes_needed(model, n, dimension)

    def estimate_of_p(self, fitted: Fitted, held_out: Callable[[], FloatArray]) -> Estimate | None:
        return self.inner.estimate_of_p(fitted, held_out)

    def require_scores(self, model: Any, key: str) -> None:
        require(Offer.RANKING in self.inner.offers(model), f'"{key}" needs {Offer.RANKING.value}')


@dataclass(eq=False)
class WrappedFit(Fitted):
    """Passes on all that the inner path offers. A subclass changes its points or its values."""

    sample: Sample
    inner: Fitted

    def __post_init__(self) -> None:
        self.status = self.inner.status

    def inward(self, points: FloatArray) -> FloatArray:
        return points

    def outward(self, f: FloatArray) -> FloatArray:
        return f

    def values(self, points: FloatArray) -> FloatArray:
        return self.outward(self.inner.values(self.inward(points)))

    @classmethod
    def values_together(cls, paths: Sequence[Self], points: FloatArray) -> Iterator[FloatArray]:
        """The paths have the same x, and so see the points alike."""
        inner = [path.inner for path in paths]
        values = inner[0].values_together(inner, paths[0].inward(points))
        return (path.outward(f) for path, f in zip(paths, values, strict=True))

    def by_distance(self) -> ByDistance | None:
        if not (inner := self.inner.by_distance()):
            return None
        return inner._replace(values=lambda squares: self.outward(inner.values(squares)))

    def at_sample(self) -> FloatArray:
        return self.outward(self.inner.at_sample())

    def left_out(self) -> FloatArray:
        return self.outward(self.inner.left_out())

    def _around(self, inner: Fitted | None) -> Fitted | None:
        return self if inner is self.inner else inner and replace(self, inner=inner)

    def decision_values(self) -> Fitted | None:
        return self._around(self.inner.decision_values())

    def scores(self) -> Fitted | None:
        return self._around(self.inner.scores())

    def probabilities(self) -> Fitted | None:
        return self._around(self.inner.probabilities())

    def noise(self) -> FloatArray:
        return self.inner.noise()

    def resolution(self) -> Resolution:
        return self.inner.resolution()

    def slopes(self) -> FloatArray | None:
        return self.inner.slopes()

    def coefficients(self) -> FloatArray | None:
        return self.inner.coefficients()

    def intercepts(self) -> FloatArray:
        return self.inner.intercepts()

    def slope_errors(self) -> FloatArray | None:
        return self.inner.slope_errors()

    def estimators(self) -> list[Any]:
        return self.inner.estimators()

    def extras(self) -> dict[str, FloatArray]:
        return self.inner.extras()

    def keeps_lambda(self) -> bool:
        return self.inner.keeps_lambda()

    def solution(self) -> Solution:
        return self.inner.solution()

    def support(self) -> BoolArray:
        return self.inner.support()

    def terms(self) -> list[dict[str, Any]]:
        return self.inner.terms()


class Threshold(Wrapper):
    """Predicts +1 where the inner learner's score exceeds a level. All levels share the fits."""

    def __init__(self, inner: Learner[Any], level: float) -> None:
        require(
            isinstance(inner.decision, Sign),
            "only a binary loss has a threshold, or an estimator on two classes",
        )
        super().__init__(inner)
        self.decision = Sign(level)

    def check(self, model: Any, points: FloatArray) -> None:
        self.require_scores(model, "threshold")
        super().check(model, points)

    def offers(self, model: Any) -> set[Offer]:
        return super().offers(model) | {Offer.DECISION_VALUES}

    def fit(self, samples: Sequence[Sample], path: LambdaPath[Any]) -> Sequence[Fitted]:
        kept = {} if path.kept_fits is None else path.kept_fits
        x: Points = samples[0].x
        arrays = [x.data, x.indices, x.indptr] if issparse(x) else [x]
        key = tuple(each.tobytes() for each in arrays + [sample.labels for sample in samples])
        fits: Sequence[Fitted] = kept.get(key) or self.inner.fit(samples, path)
        if x.shape[0] != path.n - 1:  # a fit for each point left out would be too many
            kept[key] = fits
        return [fitted.scores() or fitted for fitted in fits]


class Ties(Wrapper):
    """Makes a tie of the values that a solver cannot tell from one, so that rounding never
    decides a class. Discrete features put whole atoms on the boundary."""

    def fit(self, samples: Sequence[Sample], path: LambdaPath[Any]) -> Sequence[Fitted]:
        fits = self.inner.fit(samples, path)
        return [TiedFit(fitted.sample, fitted, self.decision) for fitted in fits]


@dataclass(eq=False)
class TiedFit(WrappedFit):
    decision: Decision

    def outward(self, f: FloatArray) -> FloatArray:
        return self.decision.tied(f, self.noise())
