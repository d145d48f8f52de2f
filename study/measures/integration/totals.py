"""Integrands, and their running sums over batches of nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...learners import Fitted
from ...numerics import FloatArray, IntArray, compiled
from ..case import Case, Nodes

MOST_VALUES = 2**21  # of f in one batch, which bounds the memory

Pointwise = Callable[[FloatArray, Nodes], FloatArray]


@dataclass(frozen=True, eq=False)
class Integrand:
    function: Pointwise
    is_maximum: bool = False  # the largest value over the nodes, in place of the mean
    follows_target: bool = False  # whether the nodes must resolve the learner's target
    of_decision_values: bool = False  # in place of the columns that decide the class
    reads_x: bool = False  # as well as f and p
    closed_form: Callable[[Case, Fitted], FloatArray | None] | None = None


@compiled
def add_by_owner(
    totals: FloatArray, owner: IntArray, values: FloatArray, weight: FloatArray
) -> None:
    """A fit's nodes are adjacent, so each run is summed in a register."""
    total = 0.0
    for i in range(owner.size):
        total += values[i] * weight[i]
        if i + 1 == owner.size or owner[i + 1] != owner[i]:
            totals[owner[i]] += total
            total = 0.0


class Totals:
    """`values` has the axes (integrand, path, fit)."""

    def __init__(self, integrands: Sequence[Integrand], paths: int, fits: int) -> None:
        self.integrands = integrands
        self.values = np.zeros((len(integrands), paths, fits))

    def add_shared(
        self, paths: int | list[int], f: FloatArray, nodes: Nodes, weight: FloatArray
    ) -> None:
        """Nodes that all fits share. `f` has those of one path after another, and `weight` may
        differ between them."""
        held = self.values[:, paths]
        by_fit = held.reshape(len(held), -1)
        with np.errstate(invalid="ignore"):
            for integrand, totals in zip(self.integrands, by_fit, strict=True):
                values = integrand.function(f, nodes)
                if integrand.is_maximum:
                    np.maximum(totals, values.max(axis=1), out=totals)
                    continue
                total = np.vecdot(values, weight)
                if np.count_nonzero(lost := np.isnan(total)):  # an overflow at a node of no weight
                    total[lost] = (np.where(weight > 0, values, 0) * weight).sum(axis=1)[lost]
                totals += total
        self.values[:, paths] = by_fit.reshape(held.shape)

    def add_own(self, f: FloatArray, nodes: Nodes, weight: FloatArray, owner: IntArray) -> None:
        """Nodes that each belong to one fit. `owner` counts the fits of all paths."""
        for integrand, totals in zip(self.integrands, self.values, strict=True):
            if not integrand.is_maximum:
                values = np.asarray(integrand.function(f, nodes), dtype=float)
                add_by_owner(totals.reshape(-1), owner, values, weight)
