"""What a method's fits are measured against: the truth, the method's loss and its target."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from ..costs import class_weights
from ..distributions import Truth
from ..learners.machine import Machine
from ..learners.rules import Rule, at_level_zero, pair_differences
from ..losses import MarginLoss
from ..numerics import FloatArray
from ..population.multicategory import least_risk

TAIL_MASSES = 2.0 ** -np.arange(13, 53, 0.5)
ROUNDED_ODDS = 37.0  # the log odds at which p rounds to 1


@dataclass(frozen=True, eq=False)
class Yardstick:
    """`machine` is None for an outside estimator, of which only the predictions are known."""

    truth: Truth
    rule: Rule
    machine: Machine | None

    @property
    def margin_loss(self) -> MarginLoss | None:
        binary = self.machine is not None and self.machine.is_binary
        return cast(MarginLoss, self.machine.loss) if self.machine and binary else None

    @cached_property
    def emphasis(self) -> FloatArray:
        """The factor on each class's probability in the risk that the method minimises."""
        assert self.machine is not None
        return self.truth.tilt * (1.0 if self.machine.is_joint else self.machine.class_weights)

    @cached_property
    def class_costs(self) -> FloatArray:
        return class_weights(self.truth.cost)

    @cached_property
    def fit_breaks(self) -> FloatArray:
        """Rows (a, level): some metric is not smooth where a·f crosses the level."""
        forms = [self.rule.boundaries()]
        if self.margin_loss:
            levels = np.array([1.0, *self.margin_loss.kinks])
            forms += [np.column_stack([np.ones(2 * len(levels)), [*levels, *-levels]])]
        elif self.machine and self.machine.is_joint:
            _, gains, directions = self.machine.terms
            options = np.concatenate([directions, gains[..., None]], axis=-1)
            differences = options[:, :, :, None] - options[:, :, None]
            forms += [differences.reshape(-1, options.shape[-1])]
        return distinct_forms(np.vstack(forms))

    @cached_property
    def truth_breaks(self) -> FloatArray:
        """Rows (a, 0): the Bayes rule, the target or the majority switches where a·p is zero."""
        pairs = pair_differences(self.truth.classes)
        forms = [pairs @ self.truth.cost.T] + ([pairs * self.emphasis] if self.machine else [])
        majorities = np.eye(self.truth.classes) - 0.5
        forms += [majorities] if self.truth.classes > 2 else []
        return distinct_forms(at_level_zero(np.vstack(forms)))

    @cached_property
    def probed_target(self) -> FloatArray:
        """The target at points spread over the design, less its corners and centre."""
        x, p = self.truth.probes
        return Nodes(self, x[3:], p[3:]).exact_target

    @cached_property
    def target_is_square_integrable(self) -> bool:
        """A log-odds target is infinite where p is 0 or 1, or has rounded to that. Such a set
        must be too small to matter: isolated points, or the far tails of the design."""
        if self.margin_loss is None or not np.isfinite(self.probed_target).all():
            return False
        if self.truth.dimension > 1:
            return True
        ends = np.concatenate([TAIL_MASSES, 1 - TAIL_MASSES])
        target = Nodes.at(self, ends[:, None]).exact_target
        lost = np.isinf(target)
        reach = np.abs(np.append(self.probed_target, target[~lost])).max()
        return bool(
            np.tile(TAIL_MASSES, 2)[lost].max(initial=0) * max(reach, ROUNDED_ODDS) ** 2 < 1e-7
        )


def distinct_forms(forms: FloatArray) -> FloatArray:
    forms = forms[np.abs(forms[:, :-1]).max(axis=1) > 1e-12]
    leading = forms[np.arange(len(forms)), (np.abs(forms) > 1e-12).argmax(axis=1)]
    scaled = forms / leading[:, None]
    return np.ascontiguousarray(
        scaled[np.unique(scaled.round(12) + 0.0, axis=0, return_index=True)[1]]
    )


@dataclass(frozen=True, eq=False)
class Nodes:
    """The truth at quadrature nodes. Each quantity is computed once, for all the fits."""

    yardstick: Yardstick
    x: FloatArray
    p: FloatArray

    @classmethod
    def at(cls, yardstick: Yardstick, u: FloatArray) -> "Nodes":
        return cls(yardstick, *yardstick.truth.at(u))

    @cached_property
    def regret(self) -> FloatArray:
        """The cost of predicting each class (first axis), beyond that of the best."""
        expected = self.yardstick.truth.cost.T @ self.p.T
        return np.asarray(expected - expected.min(axis=0))

    @cached_property
    def costs(self) -> FloatArray:
        return np.multiply(self.p.T, self.yardstick.class_costs[:, None], order="C")

    @cached_property
    def mass(self) -> FloatArray:
        """The weight of each class (first axis) in the method's own risk."""
        return np.multiply(self.p.T, self.yardstick.emphasis[:, None], order="C")

    @cached_property
    def _smaller_share(self) -> FloatArray:
        """min(p, 1 - p) keeps its digits where p itself would round to 1."""
        return np.asarray(np.minimum(*self.mass) / np.add(*self.mass))

    @cached_property
    def exact_target(self) -> FloatArray:
        """By symmetry, f*(1 - p) = -f*(p)."""
        loss = self.yardstick.margin_loss
        assert loss is not None
        return np.asarray(
            np.copysign(1, self.mass[0] - self.mass[1]) * loss.target(self._smaller_share)
        )

    @cached_property
    def target(self) -> FloatArray:
        """Finite where p has only rounded to 0 or 1, on a set too small to matter."""
        target, loss = self.exact_target, self.yardstick.margin_loss
        if loss is None or np.isfinite(target).all():
            return target
        farthest = np.abs(loss.target(np.array([2.0**-54])))
        return np.where(np.isinf(target), np.copysign(farthest, target), target)

    @cached_property
    def least_risk(self) -> FloatArray:
        """The method's own conditional risk at its minimiser."""
        machine, loss = self.yardstick.machine, self.yardstick.margin_loss
        assert machine is not None
        if loss is None:
            return least_risk(machine.terms, self.mass.T)
        target = self.exact_target
        if np.isfinite(target).all():
            return loss.conditional_risk(target, self.mass[1], self.mass[0])
        target = np.clip(target, -1e12, 1e12)
        with np.errstate(over="ignore", invalid="ignore"):
            risks = self.mass * loss.value(np.array([-target, target]))
        return np.asarray(np.where(self.mass > 0, risks, 0).sum(axis=0))
