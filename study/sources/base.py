"""What every source offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from ..costs import as_cost_matrix
from ..distributions.base import Design
from ..distributions.conditions import Condition
from ..distributions.covariance import Correlation
from ..distributions.gaussians import Mixture
from ..distributions.rows import Rows
from ..numerics import BoolArray, FloatArray, IntArray
from .bayes_rule import BayesRule

# Raise it whenever a seed would give another sample. Stores record it, and refuse to mix.
SAMPLER_VERSION = 1


class Stream(IntEnum):
    """These numbers are part of every seed, and must never change."""

    SAMPLE = 0
    TEST_POINTS = 1
    FOLDS = 2
    ESTIMATOR = 3
    TUNING_SET = 4
    OWN_METRICS = 8
    UNLABELLED = 20
    # These follow the stream of the set that they change.
    NOISE_FEATURES = 5
    LABEL_NOISE = 6
    OUTLIERS = 7
    SECOND_SET = 16


class Draws(Protocol):
    """The sizes and the generators of one replicate's sets."""

    @property
    def n(self) -> int: ...

    @property
    def tuning_count(self) -> int: ...

    @property
    def point_count(self) -> int: ...

    def rng(self, *streams: Stream) -> np.random.Generator: ...


class Sample(NamedTuple):
    """What a learner is given. Labels count from 0."""

    x: FloatArray
    labels: IntArray
    random_state: int = 0  # for a learner that needs chance
    weight: FloatArray | None = None  # on each point's loss
    rows: BoolArray | None = None  # if only these points are to be fitted
    share: float = 1.0  # the n of the objective, over the number of points
    classes: IntArray | None = None  # the labels that a reduction made these from
    tuning: "Sample | None" = None  # these two are for a learner that asks for them
    unlabelled: FloatArray | None = None

    @property
    def in_use(self) -> BoolArray | slice:
        return slice(None) if self.rows is None else self.rows

    @property
    def has_one_class(self) -> bool:
        labels = self.labels[self.in_use]
        return bool((labels == labels[:1]).all())


class Contamination(NamedTuple):
    """What spoils training and tuning samples, while scores stay with the clean population."""

    label_noise: float = 0.0
    share: float = 0.0
    outliers: "Source | None" = None

    @property
    def moves_points(self) -> bool:
        return self.share > 0


class Sampling(NamedTuple):
    """The scenario's keys that any distribution may have. None is the default."""

    design: Design | None = None
    cost: tuple[tuple[float, ...], ...] | None = None
    shares: tuple[float, ...] | None = None
    correlation: Correlation | None = None
    fixed_counts: bool = False
    noise_features: int = 0
    contamination: Contamination = Contamination()
    where: Condition | None = None
    test_rows: Rows | None = None  # in place of the rows that a table's sample leaves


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


@dataclass(frozen=True, eq=False)
class Line:
    """A population in one dimension, as a function of the quantile u of X."""

    design: Design
    probabilities: Callable[[FloatArray], FloatArray]
    has_tails: bool

    def at(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        x = self.design.transform(u)
        return x, self.probabilities(x)


class Scoring(NamedTuple):
    """How a source's means over X are taken: along its line, or else on its test points."""

    name: str | None  # which a store records, so that the analysis can say what scores rest on
    line: Line | None = None
    is_noisy: bool = True  # whether the means carry the chance of the test points
    uses_points: bool = True  # whether the scenario's `points` bears on them
    reserves_tuning_set: bool = False  # whether the test points depend on the tuning set's size


class Source(ABC):
    """A population. The defaults suit one that is known only through its draws."""

    sampling: Sampling
    knows_p = False
    draws_itself = False  # whether its samples come from a user's method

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

    def training_set(self, replicate: Draws) -> tuple[FloatArray, IntArray]:
        return self.draw(replicate.n, replicate.rng(Stream.SAMPLE))

    def tuning_set(self, replicate: Draws) -> tuple[FloatArray, IntArray]:
        return self.draw(replicate.tuning_count, replicate.rng(Stream.TUNING_SET))

    def unlabelled_set(self, replicate: Draws, count: int) -> tuple[FloatArray, IntArray]:
        return self.draw(count, replicate.rng(Stream.UNLABELLED))

    def test_set(self, replicate: Draws) -> tuple[FloatArray, FloatArray]:
        return self.test_points(replicate.point_count, replicate.rng(Stream.TEST_POINTS))

    def test_batches(self, replicate: Draws) -> Iterator[Batch]:
        """The test set, in parts if its dimension is too large to hold it."""
        x, p = self.test_set(replicate)
        yield Batch(x, p, 1 / len(p))

    def projected(self, replicate: Draws, forms: int) -> Projected | None:
        """In place of the test set for fits of that many linear columns, where that saves time."""
        return None

    def linear_forms(self, replicate: Draws, slopes: FloatArray) -> Iterator[Batch] | None:
        """Where `projected` has nothing: batches whose x holds β·X for each row β."""
        return None

    def distances(
        self, replicate: Draws, x: FloatArray, scale: FloatArray
    ) -> Iterator[Batch] | None:
        """In place of the test set for radial kernels, where that saves time: batches whose x
        holds the squared distance to each row of x, with each coordinate divided by `scale`."""
        return None

    def even_points(self, count: int) -> tuple[FloatArray, FloatArray]:
        """Fixed points of equal weight under the law of X, at most `count` of them."""
        x, p = self.test_points(count, np.random.default_rng(0))
        evenly = np.unique(np.linspace(0, len(p) - 1, count).astype(int))
        return x[evenly], p[evenly]

    def p_at_quantiles(self, u: FloatArray) -> FloatArray | None:
        """Where p is a known function of one coordinate."""
        return None

    @property
    def training(self) -> "Source":
        """The population of the samples, which differs if scores are taken on another."""
        return self

    @property
    def mixture(self) -> Mixture | None:
        """Where the classes are Gaussian, and the Bayes risk is exact."""
        return None

    @property
    def informative_columns(self) -> list[int]:
        """Each other coordinate is known to be linear in these, plus independent noise."""
        return [*range(self.dimension)]

    def informative_points(
        self, count: int, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """Test points with those coordinates alone."""
        return self.test_points(count, rng)

    @property
    def bayes_rule(self) -> BayesRule | None:
        """None where p is unknown, or reads more than 1,000 coordinates in no closed form."""
        return None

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
    def scoring(self) -> Scoring:
        return Scoring("draws" if self.knows_p else "labels")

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

    def check_size(self, n: int, tuning_count: int = 0) -> None:  # noqa: B027
        """Raise if no sample of this size can be drawn beside such a tuning set."""

    def cautions(self) -> list[str]:
        """What a user should be told before a run."""
        return []

    def size_cautions(self, n: int, tuning_count: int) -> list[str]:
        return []

    def breaches(self) -> Iterator[str]:
        """The ways in which a user's distribution fails its contract."""
        if self.knows_p:
            x, p = self.probes
            if not np.allclose(self.probabilities(x[10:50]), p[10:50], rtol=0, atol=1e-12):
                yield "p must depend on each point alone, and not on chance or on the other points"

    def facts(self) -> dict[str, Any]:
        """What a store records for the analysis."""
        scoring = {"scoring": name} if (name := self.scoring.name) else {}
        return {"classes": self.classes, "dimension": self.dimension} | scoring
