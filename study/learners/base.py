"""What every learner and every fitted path offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from ..fit_status import Status
from ..losses import Loss
from ..numerics import BoolArray, FloatArray, IntArray
from ..penalties import Penalty
from ..sources import Sample
from .decisions import Decision, Largest, Sign
from .surrogates import Surrogate

Model = TypeVar("Model")


class Offer(Enum):
    """What a learner may offer beyond predictions. The words finish "it needs …"."""

    SOLUTION = "a kernel machine"  # Fitted.solution
    CERTIFICATE = "a machine with a convex loss and penalty"  # Solution.gap
    MARGIN = "a binary machine, on two classes"  # one column f, which is on the margin's scale
    SURROGATE = "a machine that minimises one penalised loss"  # Surrogate.losses, conditional_risk
    TARGET = "a machine with a penalty"  # Surrogate.minimum
    PROBABILITY = "a binary loss whose target determines p"
    LEFT_OUT = "a binary machine with a convex loss and penalty"  # Fitted.left_out
    SLOPES = "a machine with the linear kernel"  # Fitted.slopes
    DECISION_VALUES = "a classifier with decision_function"  # Fitted.decision_values
    RANKING = "a classifier with decision_function or predict_proba"  # Fitted.scores
    ESTIMATE_OF_P = (  # Learner.estimate_of_p
        "a binary loss whose target determines p, or a classifier with predict_proba, or else "
        'probability = "platt" on two classes'
    )


class Recipe(NamedTuple):
    """A method less what is tuned. `cost[true, predicted]` is None if nothing is to be weighted."""

    loss: Loss | None
    classes: int
    cost: FloatArray | None = None
    multiclass: str | None = None
    threshold: float = 0.0
    operator: str = "auto"
    penalty: Penalty | None = None  # None is the kernel machine's λ|h|²
    standardize: bool = False
    platt: bool = False
    own_function: bool = False
    sweeps_threshold: bool = False
    intercept: bool = True
    penalty_weights: FloatArray | None = None  # on λ, for each variable

    @property
    def has_lambda(self) -> bool:
        penalised = bool(self.loss and self.loss.penalised)
        return penalised and (self.penalty is None or self.penalty.has_lambda)


class LambdaPath(NamedTuple, Generic[Model]):
    """What is tuned: a model, such as a kernel or an unfitted estimator, and nλ at the size n.

    On a fold, which has fewer points, a kernel machine keeps nλ and a sparse penalty keeps λ.
    """

    model: Model
    n_lambdas: FloatArray
    n: int
    stated: FloatArray | None = None  # λ as the scenario gives it, with no rounding
    keeps_lambda: bool = False  # what a user's function showed on the whole sample
    kept_fits: dict[object, Any] | None = None  # shared by the values of a threshold

    @property
    def lambdas(self) -> FloatArray:
        return self.n_lambdas / self.n

    def lambdas_for(self, size: int) -> FloatArray:
        """For a user's function, on the whole sample or on a fold."""
        if size != self.n and not self.keeps_lambda:
            return self.n_lambdas / size
        return self.lambdas if self.stated is None else self.stated


class Solution(NamedTuple):
    """What a solver knows of each fit."""

    objective: FloatArray
    norm2: FloatArray
    n_support: FloatArray
    gap: FloatArray


class Resolution(NamedTuple):
    """What is known beforehand of a fit's shape in one dimension."""

    x: FloatArray
    has_knots: bool = True  # whether it may be rough at the points x
    length_scale: float = np.inf
    least_panels: int = 2048  # the defaults are for a fit that may switch anywhere


class ByDistance(NamedTuple):
    """A path that reads a point only through its squared distances to the rows of x, with each
    coordinate divided by `scale`. `values` takes those, with the axes (point, row)."""

    x: FloatArray
    scale: FloatArray
    values: Callable[[FloatArray], FloatArray]


class Fitted(ABC):
    """The path of fits on one sample. Values have the axes (fit, point, column)."""

    sample: Sample
    status: IntArray

    @abstractmethod
    def values(self, points: FloatArray) -> FloatArray:
        """The columns that the learner's decision turns into classes."""

    @classmethod
    def values_together(cls, paths: Sequence[Self], points: FloatArray) -> Iterator[FloatArray]:
        """The values of each path. A subclass may share work between them."""
        return (path.values(points) for path in paths)

    @classmethod
    def side_by_side(cls, sample: Sample, parts: Sequence[Self]) -> "Fitted":
        """One path with the columns of all the parts. A subclass may share work between them."""
        return Columns(sample, parts)

    def at_sample(self) -> FloatArray:
        return self.values(self.sample.x)

    def decision_values(self) -> "Fitted | None":
        """What a user's own metric is given as f, if this sample has it."""
        return self

    def scores(self) -> "Fitted | None":
        """For two classes, values that rank the points, if it has more than predictions."""
        return self

    def probabilities(self) -> "Fitted | None":
        """The classifier's own estimate, with a column for each class."""
        return None

    def noise(self) -> FloatArray:
        """For each fit, a difference in its values that is too small to mean anything."""
        return np.full(len(self.status), 1e-12)

    def resolution(self) -> Resolution:
        return Resolution(self.sample.x[:, 0])

    def slopes(self) -> FloatArray | None:
        """If f is linear, its gradient, with the axes (fit, coordinate, column)."""
        return None

    def by_distance(self) -> ByDistance | None:
        return None

    def coefficients(self) -> FloatArray | None:
        """If f = b + Σ c_i K(x_i, ·), those c, with the axes (fit, point, column)."""
        return None

    def intercepts(self) -> FloatArray:
        """The b of either form, with the axes (fit, column)."""
        return self.values(np.zeros((1, self.sample.x.shape[1])))[:, 0]

    def slope_errors(self) -> FloatArray | None:
        """The standard errors of the slopes, if the method states them."""
        return None

    def estimators(self) -> list[Any]:
        """For each fit, the user's own object as it was fitted."""
        return [None] * len(self.status)

    def extras(self) -> dict[str, FloatArray]:
        """The numbers that a user's function returned beside each fit."""
        return {}

    def keeps_lambda(self) -> bool:
        """Whether a user's function used a sparse penalty, so that its folds must keep λ."""
        return False

    def solution(self) -> Solution:
        raise NotImplementedError

    def support(self) -> BoolArray:
        """The points whose dual variable is not zero, with the axes (fit, point)."""
        raise NotImplementedError

    def left_out(self) -> FloatArray:
        """The values at each point of the sample, from the fit without that point.

        NaN where the path has no exact shortcut. That point's fit is then made anew.
        """
        return np.full_like(self.at_sample(), np.nan)

    def terms(self) -> list[dict[str, Any]]:
        """Plain data that determine the values: an entry for each run of columns."""
        raise NotImplementedError


def joint_status(sample: Sample, parts: Sequence[Fitted]) -> IntArray:
    """A column that saw one class is a constant by definition, and does not lower the status."""
    statuses = np.array([part.status for part in parts])
    status = np.where(statuses == Status.ONE_CLASS, Status.CERTIFIED, statuses).max(axis=0)
    status[(status == Status.NO_CERTIFICATE) & (statuses == Status.INEXACT).any(0)] = Status.INEXACT
    return np.where(sample.has_one_class, Status.ONE_CLASS.value, status)


@dataclass(eq=False)
class Columns(Fitted):
    """Paths as the columns of one. It has their summed objective and their worst gap."""

    sample: Sample
    parts: Sequence[Fitted]

    def __post_init__(self) -> None:
        self.status = joint_status(self.sample, self.parts)

    def values(self, points: FloatArray) -> FloatArray:
        return np.concatenate([part.values(points) for part in self.parts], axis=-1)

    def noise(self) -> FloatArray:
        return np.asarray(np.max([part.noise() for part in self.parts], axis=0))

    def resolution(self) -> Resolution:
        return self.parts[0].resolution()

    def _joined(self, each: Iterable[FloatArray | None]) -> FloatArray | None:
        found = [values for values in each if values is not None]
        return np.concatenate(found, axis=-1) if len(found) == len(self.parts) else None

    def slopes(self) -> FloatArray | None:
        return self._joined(part.slopes() for part in self.parts)

    def slope_errors(self) -> FloatArray | None:
        return self._joined(part.slope_errors() for part in self.parts)

    def estimators(self) -> list[Any]:
        by_fit = zip(*(part.estimators() for part in self.parts), strict=True)
        return [None if all(one is None for one in each) else [*each] for each in by_fit]

    def extras(self) -> dict[str, FloatArray]:
        """The mean over the columns that have them."""
        each = [part.extras() for part in self.parts]
        names = {name for had in each for name in had}
        return {name: np.mean([had[name] for had in each if name in had], 0) for name in names}

    def keeps_lambda(self) -> bool:
        return any(part.keeps_lambda() for part in self.parts)

    def solution(self) -> Solution:
        objective, norm2, _, gap = np.stack([part.solution() for part in self.parts], axis=1)
        support = np.any([part.support() for part in self.parts], axis=0).sum(axis=1)
        total = objective.sum(axis=0)
        n_support = np.where(np.isnan(total), np.nan, support)
        return Solution(total, norm2.sum(axis=0), n_support, np.fmax.reduce(gap))

    def terms(self) -> list[dict[str, Any]]:
        return [term for part in self.parts for term in part.terms()]


class Estimate(NamedTuple):
    """`link` turns the path's values into probabilities: of two classes, only the second's. Each
    class's odds are raised by the weight that it had in the fit."""

    path: Fitted
    link: Callable[[FloatArray], FloatArray]
    class_weights: FloatArray


class Learner(ABC, Generic[Model]):
    """A method on one source. The defaults suit a learner that only predicts."""

    scheme: ClassVar[str | None] = None  # the value of `multiclass` that asks for this kind

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.decision: Decision = Sign() if recipe.classes == 2 else Largest(recipe.classes)
        self.class_weights: FloatArray = np.ones(recipe.classes)  # on the points' losses
        self.surrogate = Surrogate()

    @classmethod
    def of(cls, recipe: Recipe) -> Self | None:
        """The learner for a recipe, or None if it is of another kind."""
        return cls(recipe) if recipe.multiclass == cls.scheme else None

    @abstractmethod
    def fit(self, samples: Sequence[Sample], path: LambdaPath[Model]) -> Sequence[Fitted]:
        """The fits of each sample. They all have the same x, so they can share its matrices."""

    def fit_pairs(
        self, sample: Sample, weight: FloatArray, shares: FloatArray, path: LambdaPath[Model]
    ) -> Fitted | None:
        """A column for each pair of classes, if a binary learner has a faster way than `fit`.
        Every class is present, and each pair has its own `Sample.share`."""
        return None

    def offers(self, model: Model) -> set[Offer]:
        return set()

    def check(self, model: Model, points: FloatArray) -> None:
        """Raise if the model cannot serve on such points."""

    def bytes_needed(self, model: Model, n: int, dimension: int) -> float:
        """The memory of a fit, beyond arrays of the length n."""
        return 0.0

    def weights(self, sample: Sample) -> FloatArray:
        """On the loss of each point."""
        by_class: FloatArray = self.class_weights[sample.labels]
        return by_class if sample.weight is None else sample.weight * by_class

    def estimate_of_p(self, fitted: Fitted, held_out: Callable[[], FloatArray]) -> Estimate | None:
        """`held_out` gives each point's scores from the fits without its fold."""
        columns = slice(1 if self.recipe.classes == 2 else 0, None)
        if (fitted.status == Status.ONE_CLASS).all():
            sure = np.eye(self.recipe.classes)[fitted.sample.labels[0], columns]
            return Estimate(fitted, lambda f: np.tile(sure, (*f.shape[:2], 1)), self.class_weights)
        if own := fitted.probabilities():
            return Estimate(own, lambda p: p[..., columns], self.class_weights)
        link = self.surrogate.link
        return Estimate(fitted, link, self.class_weights) if link else None
