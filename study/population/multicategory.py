"""What each k-class machine aims at, given the vector of class probabilities."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..components import normal_name
from ..costs import as_cost_matrix, class_weights
from ..errors import require, unknown
from ..losses import LOSSES, MarginLoss, MulticategoryLoss
from ..losses.multicategory import Terms
from ..numerics import FloatArray
from ..numerics.bisection import bisect
from .binary import margin_loss

MACHINES = ("llw", "weston_watkins", "crammer_singer", "one_vs_rest", "pairwise")
MOST_CLASSES_ON_LATTICE = 7


@lru_cache(maxsize=16)
def _lattice(classes: int) -> FloatArray:
    """Vectors of whole numbers whose sorted values start at 0 and rise by at most 1."""
    require(
        classes <= MOST_CLASSES_ON_LATTICE,
        f"this machine's minimiser is found for up to {MOST_CLASSES_ON_LATTICE} classes",
    )
    levels = [row for row in product(range(classes), repeat=classes) if len({*row}) > max(row)]
    return np.array(levels, dtype=float)


def vertices(terms: Terms) -> FloatArray:
    """Vectors f among which the piecewise linear conditional risk has its minimum.

    The kinks are f_j = -1/(k-1) for LLW, and leads f_l - f_j equal to the gain for the others.
    """
    k, gain = len(terms.gains), terms.gains.max()
    if gain < 1 or k == 2:
        codes = (k * np.eye(k) - 1) / (k - 1)
        return np.vstack([codes, codes / 2, np.zeros(k)])
    levels = np.vstack([np.zeros(k), np.eye(k)]) if terms.gains.shape[1] == 1 else _lattice(k)
    return np.asarray(gain * (levels - levels.mean(axis=1, keepdims=True)))


def pair_differences(classes: int) -> FloatArray:
    """A row e_l - e_j for each pair j < l."""
    return np.array([later - first for first, later in combinations(np.eye(classes), 2)])


def terms_under(loss: MulticategoryLoss, cost: FloatArray) -> Terms:
    if not loss.takes_cost_matrix:
        class_weights(cost)  # which refuses costs that depend on the prediction
    return loss.terms(cost)


def least_vertices(terms: Terms, mass: FloatArray) -> tuple[FloatArray, FloatArray]:
    """For each row of class weights, a minimiser and its conditional risk."""
    candidates = vertices(terms)
    losses = terms.value(candidates)
    blocks = np.array_split(mass, 1 + len(mass) * len(losses) // 2**22)
    best = np.concatenate([(block @ losses.T).argmin(axis=1) for block in blocks])
    return candidates[best], np.einsum("ik,ik->i", mass, losses[best])


@dataclass(frozen=True)
class ClassMinimiser:
    """`value` is a minimiser, or the votes for pairwise voting. `winners` marks each class that
    some minimiser could predict, and `consistent` says whether all of them are Bayes classes."""

    value: FloatArray
    unique: FloatArray
    winners: FloatArray
    consistent: FloatArray


def class_minimiser(
    machine: str, p: ArrayLike, *, loss: Any = "hinge", cost: ArrayLike | None = None
) -> ClassMinimiser:
    """`p` has the classes on its last axis. `loss` is the binary loss of the two reductions."""
    name, p = normal_name(machine), np.asarray(p, dtype=float)
    require(name in MACHINES, unknown("machine", machine, MACHINES))
    valid = p.ndim and p.shape[-1] > 1 and p.min() >= 0 and np.abs(p.sum(axis=-1) - 1).max() < 1e-9
    require(valid, "p must hold probabilities that sum to 1")
    matrix = as_cost_matrix(cost, p.shape[-1])
    require(len(matrix) == p.shape[-1], "cost and p differ in their number of classes")
    if name in ("one_vs_rest", "pairwise"):
        target = pairwise_target if name == "pairwise" else one_vs_rest_target
        value = target(margin_loss(loss), p * class_weights(matrix))
        unique, winners = np.ones(p.shape[:-1], dtype=bool), _leaders(value)
    else:
        joint = LOSSES.build(name)
        assert isinstance(joint, MulticategoryLoss)
        terms = terms_under(joint, matrix)
        candidates = np.unique(vertices(terms).round(14), axis=0)
        risks = p @ terms.value(candidates).T
        best = risks <= risks.min(axis=-1, keepdims=True) + 1e-12
        value, unique = candidates[risks.argmin(axis=-1)], best.sum(axis=-1) == 1
        winners = best @ _leaders(candidates)
    consistent = np.asarray((winners <= _leaders(-p @ matrix)).all(axis=-1))
    return ClassMinimiser(value, unique, winners, consistent)


def _leaders(values: FloatArray) -> FloatArray:
    return np.asarray(values >= values.max(axis=-1, keepdims=True) - 1e-12)


def one_vs_rest_target(loss: MarginLoss, mass: FloatArray) -> FloatArray:
    return loss.target(mass / mass.sum(axis=-1, keepdims=True))


def pairwise_target(loss: MarginLoss, mass: FloatArray) -> FloatArray:
    """The votes for each class."""
    classes = mass.shape[-1]
    pairs = pair_differences(classes)
    later, both = mass @ np.maximum(pairs, 0).T, mass @ np.abs(pairs).T
    margins = loss.target(np.divide(later, both, out=np.full_like(both, 0.5), where=both > 0))
    return np.asarray((np.sign(margins) @ pairs + classes - 1) / 2)


def angle_target(loss: MarginLoss, mass: FloatArray) -> FloatArray:
    """The columns f that sum to zero and minimise Σ mass_j V(f_j). There every mass_j V'(f_j) is
    the same, and bisection finds that level. A class of no mass gets a far, finite value."""
    margins, steepness = loss.log_steepness
    log_mass = np.log(np.maximum(mass / mass.max(axis=-1, keepdims=True), 1e-30))

    def columns(level: FloatArray) -> FloatArray:
        return np.asarray(np.interp(log_mass - level, -steepness, margins))

    at_zero = steepness[len(margins) // 2]
    low = at_zero + log_mass.min(axis=-1, keepdims=True) - 1
    high = np.full_like(low, at_zero + 1)
    low, high = bisect(lambda level: columns(level).sum(axis=-1, keepdims=True) > 0, low, high, 40)
    # On a straight piece of V a column jumps between the two, and takes up what the others leave.
    above, below = columns(low), columns(high)
    excess, fall = above.sum(axis=-1, keepdims=True), above - below
    return np.asarray(above - excess * fall / np.maximum(fall.sum(axis=-1, keepdims=True), 1e-300))


def angle_probabilities(loss: MarginLoss, f: FloatArray) -> FloatArray:
    """The p whose target is f: in proportion to 1/|V'|, and all on columns where V has stopped
    falling if there are any."""
    with np.errstate(over="ignore"):
        odds = 1 / np.maximum(-loss.derivative(f), 1e-300)
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def simplex_map(
    machine: str, *, loss: Any = "hinge", cost: ArrayLike | None = None, steps: int = 120
) -> tuple[FloatArray, FloatArray]:
    """Points that tile the three-class simplex evenly, and whether the machine fails at each."""
    i, j = np.nonzero(np.add.outer(np.arange(steps), np.arange(steps)) < steps)
    # Unequal offsets keep the points off the lines on which two probabilities tie.
    p = np.column_stack([i + 0.31, j + 0.34, steps - i - j - 0.65]) / steps
    return p, ~class_minimiser(machine, p, loss=loss, cost=cost).consistent
