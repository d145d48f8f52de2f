"""The fitted path of a kernel machine: f = b + Σ c_i K(x_i, ·)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..kernels.gram import Gram
from ..kernels.polynomial import CentredLinear
from ..kernels.radial import Radial, radial_expansions
from ..losses import Loss, MarginLoss
from ..numerics import FloatArray
from ..solvers.box import active_set_is_cheaper
from ..solvers.left_out import left_out_values
from ..solvers.problem import Problem, Solutions
from ..solvers.routing import support_counts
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
    kernel_is_fixed: bool = True  # and would be the same on another sample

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
        """The paths have the same x, and differ in their labels or else in their kernels."""
        first = paths[0]
        x = first.sample.x
        if x.shape[1] == 1 and all(path.basis is first.basis for path in paths):
            evaluate = first.basis.gram.evaluator(points)
            return (path._with_intercepts(evaluate(path._rows)) for path in paths)
        radial = {
            path: kernel
            for path in paths
            if isinstance(kernel := path.basis.gram.kernel, Radial) and path.basis.gram.is_dense
        }
        rows = [path._rows for path in radial]
        found = radial_expansions([*radial.values()], rows, x, points) if radial else []
        h = dict(zip(radial, found, strict=True))
        return (
            path._with_intercepts(h[path]) if path in h else path.values(points) for path in paths
        )

    def slopes(self) -> FloatArray | None:
        kernel = self.basis.gram.kernel
        if not isinstance(kernel, CentredLinear):
            return None
        return np.asarray(kernel.features(self.sample.x).T @ self.solved.coef)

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
        if not (isinstance(self.loss, MarginLoss) and self.kernel_is_fixed):
            return super().left_out()
        labels, gram = self.sample.labels, self.basis.gram
        small = active_set_is_cheaper(gram.n, len(self.C))
        problem = Problem(gram, 2.0 * labels - 1, self.class_weights[labels], self.loss, small)
        return left_out_values(problem, self.C, self.solved)[..., None]
