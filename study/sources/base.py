"""What every source offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ..costs import as_cost_matrix
from ..distributions.base import Design
from ..distributions.covariance import Correlation
from ..numerics import FloatArray, IntArray
from .contamination import Contamination
from .streams import Stream

if TYPE_CHECKING:
    from .replicate import Replicate

# Raise it whenever a seed would give another sample. Stores record it, and refuse to mix.
SAMPLER_VERSION = 1


class Sample(NamedTuple):
    """Labels count from 0. `random_state` is for a learner that needs chance."""

    x: FloatArray
    labels: IntArray
    random_state: int = 0


class Sampling(NamedTuple):
    """The scenario's keys that any distribution may have. None is the default."""

    design: Design | None = None
    cost: tuple[tuple[float, ...], ...] | None = None
    shares: tuple[float, ...] | None = None
    correlation: Correlation | None = None
    fixed_counts: bool = False
    noise_features: int = 0
    contamination: Contamination = Contamination()


class Batch(NamedTuple):
    """Some of a replicate's test points, and the weight of each."""

    x: FloatArray
    p: FloatArray
    weight: float


class Projected(NamedTuple):
    """Test points for linear fits, in few dimensions. With p, f(centre) + loadings(β)·features
    has the joint law of f(X). `loadings` maps arrays with the axes (fit, form, entry)."""

    features: FloatArray
    p: FloatArray
    centre: FloatArray
    loadings: Callable[[FloatArray], FloatArray]


class Source(ABC):
    """A population. The defaults suit one that is known only through its draws."""

    sampling: Sampling
    knows_p = False

    @classmethod
    @abstractmethod
    def of(cls, given: Any, sampling: Sampling) -> Self | None:
        """The source for a built-in family or a user's object, or None if it is of another kind."""

    @abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> tuple[FloatArray, IntArray]:
        """Training points and their labels."""

    @abstractmethod
    def test_points(self, count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        """Points of equal weight, and a column for each class: p, or the label's indicator."""

    def training_set(self, replicate: "Replicate") -> tuple[FloatArray, IntArray]:
        return self.draw(replicate.n, replicate.rng(Stream.SAMPLE))

    def tuning_set(self, replicate: "Replicate") -> tuple[FloatArray, IntArray]:
        return self.draw(replicate.tuning_count, replicate.rng(Stream.TUNING_SET))

    def test_set(self, replicate: "Replicate") -> tuple[FloatArray, FloatArray]:
        return self.test_points(replicate.point_count, replicate.rng(Stream.TEST_POINTS))

    def test_batches(self, replicate: "Replicate") -> Iterator[Batch]:
        """The test set, in parts if its dimension is too large to hold it."""
        x, p = self.test_set(replicate)
        yield Batch(x, p, 1 / len(x))

    def projected(self, replicate: "Replicate", forms: int) -> Projected | None:
        """In place of the test set for fits of that many linear columns, where that saves time."""
        return None

    @property
    def core(self) -> "Source":
        """This source less its noise features, which are the last coordinates."""
        return self

    @property
    def probed_p(self) -> FloatArray:
        """Fixed values of p(X), for checks that need no x."""
        return self.probes[1]

    @property
    def probes(self) -> tuple[FloatArray, FloatArray]:
        """Fixed test points, for checks."""
        return self.test_points(2**10, np.random.default_rng(0))

    @property
    def dimension(self) -> int:
        return int(self.probes[0].shape[1])

    @cached_property
    def classes(self) -> int:
        return int(self.probes[1].shape[1])

    @property
    def scoring(self) -> str | None:
        """What scores are taken on, as the analysis names it. None is an integral against p."""
        return "draws" if self.knows_p else "labels"

    @property
    def uses_points(self) -> bool:
        """Whether the scenario's `points` bears on the scores."""
        return True

    @property
    def reserves_tuning_set(self) -> bool:
        """Whether the test points depend on the tuning set's size, as the rows of a table do."""
        return self.scoring == "table"

    @property
    def fixed_design(self) -> bool:
        """Whether all samples of one size have the same x."""
        return False

    @cached_property
    def cost(self) -> FloatArray:
        return as_cost_matrix(self.sampling.cost, self.classes)

    @cached_property
    def oversampling(self) -> FloatArray:
        """How much more often each class is sampled than it occurs."""
        return np.ones(self.classes)

    @property
    def sampling_cost(self) -> FloatArray:
        """The costs under which a sample's risk is the population's."""
        return np.asarray(self.cost / self.oversampling[:, None])

    @property
    def least_risk(self) -> float:
        """The risk of the best prediction at each test point: the Bayes risk, or 0 on labels."""
        return 0.0

    def probabilities(self, x: FloatArray) -> FloatArray:
        """P(class | x), if `knows_p`."""
        raise NotImplementedError

    def check_size(self, n: int) -> None:  # noqa: B027
        """Raise if no sample of this size can be drawn."""

    def cautions(self) -> list[str]:
        """What a user should be told before a run."""
        return []

    def facts(self) -> dict[str, Any]:
        """What a store records for the analysis."""
        scoring = {"scoring": self.scoring} if self.scoring else {}
        return {"classes": self.classes, "dimension": self.dimension} | scoring
