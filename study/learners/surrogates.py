"""The risk that a machine minimises in place of the cost of its errors.

`f` has the fitted columns on its last axis. The rows of `mass` are the weights of the classes at
each point.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..losses import MarginLoss
from ..losses.multicategory import Terms
from ..numerics import FloatArray, IntArray
from ..population.multicategory import angle_probabilities, angle_target, least_vertices

MOST_OPTIONS = 2**18  # values of a joint loss's linear pieces that are held at once


class Minimum(NamedTuple):
    """At each point, the columns that minimise the conditional risk, and that risk."""

    target: FloatArray
    risk: FloatArray


class Surrogate:
    """A learner's offers say which of these it has."""

    link: Callable[[FloatArray], FloatArray] | None = None  # from f to the p whose target it is

    def kinks(self) -> list[FloatArray]:
        """Rows (a, level): the loss is not smooth where a·columns equals the level."""
        return []

    def losses(self, f: FloatArray, labels: IntArray) -> FloatArray:
        """The weighted loss of each fit at each labelled point."""
        raise NotImplementedError

    def conditional_risk(self, f: FloatArray, mass: FloatArray) -> FloatArray:
        """The loss summed over the classes."""
        raise NotImplementedError

    def minimum(self, mass: FloatArray) -> Minimum:
        raise NotImplementedError


class MarginSurrogate(Surrogate):
    def __init__(self, loss: MarginLoss, class_weights: FloatArray) -> None:
        self.loss, self.class_weights = loss, class_weights
        self.link = loss.probability

    def kinks(self) -> list[FloatArray]:
        return [np.array([1, side * kink]) for kink in self.loss.kinks for side in (1, -1)]

    def losses(self, f: FloatArray, labels: IntArray) -> FloatArray:
        margins = (2 * labels - 1) * f[..., 0]
        return np.asarray(self.loss.value(margins) * self.class_weights[labels])

    def conditional_risk(self, f: FloatArray, mass: FloatArray) -> FloatArray:
        with np.errstate(over="ignore", invalid="ignore"):
            return self.loss.conditional_risk(f[..., 0], mass[1], mass[0])

    def minimum(self, mass: FloatArray) -> Minimum:
        """f*(1 - p) = -f*(p), and min(p, 1 - p) keeps its digits where p would round to 1."""
        negative, positive = mass
        smaller_share = np.minimum(negative, positive) / (negative + positive)
        target = np.copysign(1, negative - positive) * self.loss.target(smaller_share)
        if np.isfinite(target).all():
            return Minimum(target, self.loss.conditional_risk(target, positive, negative))
        far = np.clip(target, -self.loss.farthest, self.loss.farthest)
        with np.errstate(over="ignore", invalid="ignore"):
            risks = mass * self.loss.value(np.array([-far, far]))
        return Minimum(target, np.where(mass > 0, risks, 0).sum(axis=0))


class AngleSurrogate(Surrogate):
    """A point's margin is the column of its class."""

    def __init__(self, loss: MarginLoss, class_weights: FloatArray) -> None:
        self.loss, self.class_weights = loss, class_weights
        shown = slice(1 if len(class_weights) == 2 else 0, None)
        self.link = lambda f: angle_probabilities(loss, f)[..., shown]

    def kinks(self) -> list[FloatArray]:
        columns = np.eye(len(self.class_weights))
        return [np.append(column, kink) for kink in self.loss.kinks for column in columns]

    def losses(self, f: FloatArray, labels: IntArray) -> FloatArray:
        margins = f[:, np.arange(len(labels)), labels]
        return np.asarray(self.loss.value(margins) * self.class_weights[labels])

    def conditional_risk(self, f: FloatArray, mass: FloatArray) -> FloatArray:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(np.where(mass.T > 0, self.loss.value(f) * mass.T, 0).sum(axis=-1))

    def minimum(self, mass: FloatArray) -> Minimum:
        target = angle_target(self.loss, mass.T)
        return Minimum(target, self.conditional_risk(target, mass))


class JointSurrogate(Surrogate):
    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    def kinks(self) -> list[FloatArray]:
        options = np.concatenate([self.terms.directions, self.terms.gains[..., None]], axis=-1)
        first, second = np.triu_indices(options.shape[2], 1)
        differences = options[:, :, first] - options[:, :, second]
        return [*differences.reshape(-1, options.shape[-1])]

    @cached_property
    def _distinct_terms(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Gains and directions of the options above zero, and each term's capacity under each
        class. Classes share terms: LLW has k of them, and not k(k - 1)."""
        capacities, gains, directions = self.terms
        options = np.concatenate([gains[..., 1:, None], directions[:, :, 1:]], axis=-1)
        distinct, term = np.unique(np.concatenate(options), axis=0, return_inverse=True)
        by_class = np.zeros((len(capacities), len(distinct)))
        true_class = np.arange(len(capacities))[:, None]
        np.add.at(by_class, (true_class, term.reshape(capacities.shape)), capacities)
        return distinct[..., :1], distinct[..., 1:], by_class

    def _under_each_class(self, f: FloatArray) -> FloatArray:
        gains, directions, by_class = self._distinct_terms
        forms = directions.reshape(-1, f.shape[-1])
        rows = f.reshape(-1, f.shape[-1])
        losses = [
            by_class @ (gains - (forms @ block.T).reshape(*gains.shape[:2], -1)).max(1, initial=0)
            for block in np.array_split(rows, 1 + len(rows) * len(forms) // MOST_OPTIONS)
        ]
        return np.concatenate(losses, axis=1).T.reshape(f.shape)

    def losses(self, f: FloatArray, labels: IntArray) -> FloatArray:
        return self._under_each_class(f)[:, np.arange(len(labels)), labels]

    def conditional_risk(self, f: FloatArray, mass: FloatArray) -> FloatArray:
        return np.asarray(np.einsum("...ik,ki->...i", self._under_each_class(f), mass))

    def minimum(self, mass: FloatArray) -> Minimum:
        return Minimum(*least_vertices(self.terms, mass.T))


class ColumnTargets(Surrogate):
    """Each column of a reduction has a target, though together they minimise no one risk."""

    def __init__(self, targets: Callable[[FloatArray], FloatArray]) -> None:
        self.targets = targets

    def minimum(self, mass: FloatArray) -> Minimum:
        return Minimum(self.targets(mass.T), np.full(mass.shape[1], np.nan))
