"""What every learner and every fitted path offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from ..losses import Loss
from ..numerics import FloatArray, IntArray
from ..penalties import Penalty
from ..sources import Sample
from .rules import Largest, Rule, Sign

Model = TypeVar("Model")


class Offer(Enum):
    """What a learner may offer beyond predictions. The words finish "it needs …"."""

    SOLUTION = "a kernel machine"  # Fitted.solution
    CERTIFICATE = "a machine with a convex loss and penalty"  # Solution.gap
    MARGIN = "a binary machine, on two classes"  # one column f, which is on the margin's scale
    SURROGATE = "a machine that minimises one penalised loss"  # losses, conditional_risk
    TARGET = "a machine with a penalty"  # minimum
    PROBABILITY = "a binary loss whose target determines p"
    LEFT_OUT = "a binary machine with a convex loss and penalty"  # Fitted.left_out


class Recipe(NamedTuple):
    """A method less what is tuned. `cost[true, predicted]` is None if nothing is to be weighted."""

    loss: Loss | None
    classes: int
    cost: FloatArray | None = None
    multiclass: str | None = None
    threshold: float = 0.0
    operator: str = "auto"
    penalty: Penalty | None = None  # None is the kernel machine's λ|h|²


class Solution(NamedTuple):
    """What a solver knows of each fit."""

    objective: FloatArray
    norm2: FloatArray
    n_support: FloatArray
    gap: FloatArray


class Minimum(NamedTuple):
    """At each point, the columns that minimise the conditional risk, and that risk."""

    target: FloatArray
    risk: FloatArray


class Resolution(NamedTuple):
    """What is known beforehand of a fit's shape in one dimension."""

    x: FloatArray
    has_knots: bool = True  # whether it may be rough at the points x
    length_scale: float = np.inf
    least_panels: int = 2048  # the defaults are for a fit that may switch anywhere


class Fitted(ABC):
    """The path of fits on one sample. Values have the axes (fit, point, column)."""

    sample: Sample
    status: IntArray

    @abstractmethod
    def values(self, points: FloatArray) -> FloatArray:
        """The columns that the learner's rule turns into classes."""

    @classmethod
    def values_together(cls, paths: Sequence[Self], points: FloatArray) -> Iterator[FloatArray]:
        """The values of each path. A subclass may share work between them."""
        return (path.values(points) for path in paths)

    def at_sample(self) -> FloatArray:
        return self.values(self.sample.x)

    def decision_values(self) -> "Fitted | None":
        """What a user's own metric is given as f, if this sample has it."""
        return self

    def scores(self) -> "Fitted | None":
        """For two classes, values that rank the points, if it has more than predictions."""
        return self

    def probabilities(self) -> "Fitted | None":
        """An outside classifier's estimate, with a column for each class."""
        return None

    def noise(self) -> FloatArray:
        """A generous estimate of the rounding error in each fit's values."""
        return np.full(len(self.status), 1e-12)

    def resolution(self) -> Resolution:
        return Resolution(self.sample.x[:, 0])

    def slopes(self) -> FloatArray | None:
        """If f is linear, its gradient, with the axes (fit, coordinate, column)."""
        return None

    def solution(self) -> Solution:
        raise NotImplementedError

    def left_out(self) -> FloatArray:
        """The values at each point of the sample, from the fit without that point.

        NaN where the path has no exact shortcut. That point's fit is then made anew.
        """
        return np.full_like(self.at_sample(), np.nan)


class Learner(ABC, Generic[Model]):
    """A method on one source. What is tuned comes with each call: a model, such as a kernel or an
    unfitted estimator, and the path of nλ. The defaults suit a learner that only predicts."""

    scheme: ClassVar[str | None] = None  # the value of `multiclass` that asks for this kind

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.rule: Rule = Sign() if recipe.classes == 2 else Largest(recipe.classes)
        self.class_weights: FloatArray = np.ones(recipe.classes)  # on the points' losses

    @property
    def offers(self) -> set[Offer]:
        return set()

    @classmethod
    def of(cls, recipe: Recipe) -> Self | None:
        """The learner for a recipe, or None if it is of another kind."""
        return cls(recipe) if recipe.multiclass == cls.scheme else None

    @abstractmethod
    def fit(
        self, samples: Sequence[Sample], model: Model, n_lambdas: FloatArray
    ) -> Sequence[Fitted]:
        """A path for each sample. They all have the same x."""

    def check(self, model: Model, points: FloatArray) -> None:
        """Raise if the model cannot serve on such points."""

    def lacks_decision_values(self, model: Model) -> bool:
        return False

    def is_linear(self, model: Model) -> bool:
        """Whether its fits have `slopes`."""
        return False

    def bytes_needed(self, model: Model, n: int, dimension: int) -> float:
        """The memory of a fit, beyond arrays of the length n."""
        return 0.0

    def kinks(self) -> FloatArray:
        """Rows (a, level): the rule or the loss is not smooth where a·columns equals the level."""
        return self.rule.boundaries()

    def losses(self, f: FloatArray, labels: IntArray) -> FloatArray:
        """The weighted loss of each fit at each labelled point."""
        raise NotImplementedError

    def conditional_risk(self, f: FloatArray, mass: FloatArray) -> FloatArray:
        """The loss summed over the classes, whose weights at each point are the rows of `mass`."""
        raise NotImplementedError

    def minimum(self, mass: FloatArray) -> Minimum:
        raise NotImplementedError
