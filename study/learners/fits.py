"""The result of `fit_path`."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ..errors import require
from ..kernels import Kernel
from ..kernels.gram import Gram, RowMap
from ..numerics import FloatArray, IntArray
from .inputs import as_points
from .rules import Rule


@dataclass(frozen=True)
class Fits:
    """The fits of one sample. The first axis of each array follows `lambdas` as they were given.

    f = intercept + K @ coef. With more than two classes `coef` and `intercept` have a last axis
    of classes, or of pairs j < l for pairwise voting. `gap` is the relative duality gap.
    """

    lambdas: FloatArray | None
    coef: FloatArray
    intercept: FloatArray
    objective: FloatArray
    norm2: FloatArray
    n_support: FloatArray
    gap: FloatArray
    status: IntArray
    _expansion: "Expansion" = field(repr=False)

    def decision_function(self, x: ArrayLike) -> FloatArray:
        """f at `x`, with the axes (lambdas, points) or (lambdas, points, classes)."""
        return self._expansion.rule.decision(self._expansion.columns(x))


@dataclass
class Expansion:
    """A path as functions. The axes are (fit, point, column), even for one column."""

    kernel: Kernel
    x: FloatArray
    gram: Gram | None
    make_gram: Callable[[], Gram] | None
    rule: Rule
    coef: FloatArray
    intercept: FloatArray

    def columns(self, x: ArrayLike) -> FloatArray:
        points = as_points(x)
        require(
            points.shape[1] == self.x.shape[1],
            f"x has {points.shape[1]} columns, and the fit was made on {self.x.shape[1]}",
        )
        if self.gram is None:
            assert self.make_gram is not None
            self.gram = self.make_gram()
        return self.through(self.gram.evaluator(points))

    def through(self, evaluator: RowMap) -> FloatArray:
        fits, n, columns = self.coef.shape
        values = evaluator(self.coef.transpose(0, 2, 1).reshape(fits * columns, n))
        values = values.reshape(fits, columns, values.shape[1])
        values += self.intercept[:, :, None]
        return values.transpose(0, 2, 1)

    def __getstate__(self) -> dict[str, object]:
        """The operator may hold an n by n matrix, and is cheap to choose again."""
        return {**vars(self), "gram": None}

    def noise(self) -> FloatArray:
        """A generous estimate of the rounding error in each fit's values."""
        assert self.gram is not None
        errors = [self.gram.rounding_error(column) for column in self.coef.transpose(2, 0, 1)]
        return np.asarray(np.linalg.norm(errors, axis=0) + 1e-14 * np.abs(self.intercept).max(1))
