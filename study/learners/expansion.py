"""The fitted path of a kernel machine: f = b + Σ c_i K(x_i, ·)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..kernels.gram import Gram
from ..losses import Loss, MarginLoss
from ..numerics import FloatArray
from ..solvers.problem import Solutions
from ..solvers.routing import left_out_values, support_counts
from ..sources import Sample
from .base import Fitted, Resolution, Solution


@dataclass(eq=False)
class Basis:
    """A kernel on a sample's points. The operator may hold n² numbers, so no pickle keeps it."""

    make_gram: Callable[[], Gram]

    @cached_property
    def gram(self) -> Gram:
        return self.make_gram()

    def __getstate__(self) -> dict[str, object]:
        return {"make_gram": self.make_gram}


@dataclass(eq=False)
class Expansion(Fitted):
    sample: Sample
    basis: Basis
    loss: Loss
    class_weights: FloatArray
    C: FloatArray
    solved: Solutions

    def __post_init__(self) -> None:
        self.status = self.solved.status

    @cached_property
    def _rows(self) -> FloatArray:
        """The coefficients, with a row for each column of each fit."""
        return self.solved.coef.transpose(0, 2, 1).reshape(-1, self.basis.gram.n)

    def _with_intercepts(self, h: FloatArray) -> FloatArray:
        h += self.solved.intercept.reshape(-1, 1)
        return h.reshape(*self.solved.intercept.shape, h.shape[1]).transpose(0, 2, 1)

    def values(self, points: FloatArray) -> FloatArray:
        return self._with_intercepts(self.basis.gram.evaluator(points)(self._rows))

    @classmethod
    def values_together(cls, paths: Sequence[Self], points: FloatArray) -> Iterator[FloatArray]:
        basis = paths[0].basis
        if any(path.basis is not basis for path in paths):
            return super().values_together(paths, points)
        evaluate = basis.gram.evaluator(points)
        return (path._with_intercepts(evaluate(path._rows)) for path in paths)

    def at_sample(self) -> FloatArray:
        return np.asarray(self.solved.fitted + self.solved.intercept[:, None])

    def intercepts(self) -> FloatArray:
        """Those of the plain kernel. The operator's own may belong to centred features."""
        intercept = self.solved.intercept
        return np.asarray(intercept - self.basis.gram.offset(self._rows).reshape(intercept.shape))

    def noise(self) -> FloatArray:
        intercept = self.solved.intercept
        errors = self.basis.gram.rounding_error(self._rows).reshape(intercept.shape)
        return np.asarray((errors + 1e-14 * np.abs(intercept)).sum(axis=1))

    def resolution(self) -> Resolution:
        kernel = self.basis.gram.kernel
        return Resolution(self.sample.x[:, 0], kernel.has_knots, kernel.length_scale(), 1)

    def solution(self) -> Solution:
        solved = self.solved
        objective = solved.objective / (self.basis.gram.n if self.loss.penalised else 1)
        return Solution(objective, solved.norm2(), support_counts(self.loss, solved), solved.gap)

    def left_out(self) -> FloatArray:
        assert isinstance(self.loss, MarginLoss)
        labels = self.sample.labels
        weight = self.class_weights[labels]
        gram = self.basis.gram
        return left_out_values(self.loss, gram, labels == 1, weight, self.C, self._rows)[..., None]
