"""The fitted path of a user's function."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, Self

import numpy as np

from ..kernels.operators import make_gram
from ..kernels.radial import Radial
from ..numerics import BoolArray, FloatArray, IntArray
from ..sources import Sample
from .base import Columns, Fitted, Resolution, Solution
from .kernel_fits import Expansion, KernelFit, expansions_at
from .wrappers import WrappedFit


@dataclass(eq=False)
class OwnFit(WrappedFit):
    """`inner` gives the values. It may have been fitted on other points than the sample's."""

    numbers: dict[str, FloatArray] = field(default_factory=dict)
    errors: FloatArray | None = None
    probability: Fitted | None = None
    machine: Fitted | None = None  # the result of `fit_path`, if that is what was returned
    grades: IntArray | None = None
    is_sparse: bool = False
    joint: Expansion | None = None  # the same values as `inner`'s, on one kernel

    def __post_init__(self) -> None:
        self.status = self.inner.status if self.grades is None else self.grades

    @property
    def expansion(self) -> Expansion | None:
        return self.inner.f if isinstance(self.inner, KernelFit) else self.joint

    def values(self, points: FloatArray) -> FloatArray:
        return self.joint(points) if self.joint else self.inner.values(points)

    @classmethod
    def values_together(cls, paths: Sequence[Self], points: FloatArray) -> Iterator[FloatArray]:
        """Kernel machines on the same points share work, as the built-in ones do."""
        for x, run in groupby(paths, lambda p: p.expansion and p.expansion.gram.x.tobytes()):
            if x:
                yield from expansions_at([f for path in run if (f := path.expansion)], points)
            else:
                yield from (path.values(points) for path in run)

    @classmethod
    def side_by_side(cls, sample: Sample, parts: Sequence[Self]) -> Fitted:
        whole = Columns(sample, parts)
        fit = cls(sample, whole, whole.extras(), whole.slope_errors(), machine=whole)
        return replace(fit, is_sparse=whole.keeps_lambda(), joint=_on_one_kernel(sample, parts))

    def at_sample(self) -> FloatArray:
        if self.inner.sample is self.sample or np.array_equal(self.inner.sample.x, self.sample.x):
            return self.inner.at_sample()
        return self.values(self.sample.x)

    def left_out(self) -> FloatArray:
        """The function may have done anything with a point, so no shortcut is exact."""
        return Fitted.left_out(self)

    def probabilities(self) -> Fitted | None:
        return self.probability or super().probabilities()

    def extras(self) -> dict[str, FloatArray]:
        return self.numbers

    def slope_errors(self) -> FloatArray | None:
        return self.errors

    def keeps_lambda(self) -> bool:
        return self.is_sparse

    def solution(self) -> Solution:
        stated = {name: self.numbers[name] for name in Solution._fields if name in self.numbers}
        if self.machine:
            return self.machine.solution()._replace(**stated)
        unknown = Solution(*np.full((len(Solution._fields), len(self.status)), np.nan))
        return unknown._replace(**stated)

    def support(self) -> BoolArray:
        support = np.zeros((len(self.status), len(self.sample.x)), dtype=bool)
        if self.machine and len(self.machine.sample.x) == support[0, self.sample.in_use].size:
            support[:, self.sample.in_use] = self.machine.support()
        return support


@dataclass(eq=False)
class FunctionFit(Fitted):
    """A path that is known only as a function from points to its values."""

    sample: Sample
    status: IntArray
    function: Callable[[FloatArray], FloatArray]

    def values(self, points: FloatArray) -> FloatArray:
        return self.function(points)


@dataclass(eq=False)
class Stacked(Fitted):
    """Paths one after another, as one."""

    sample: Sample
    parts: Sequence[Fitted]

    def __post_init__(self) -> None:
        self.status = np.concatenate([part.status for part in self.parts])

    def _joined(self, ask: Callable[[Fitted], FloatArray | None]) -> FloatArray | None:
        found = [each for part in self.parts if (each := ask(part)) is not None]
        return np.concatenate(found) if len(found) == len(self.parts) else None

    def _each(self, ask: Callable[[Fitted], Fitted | None]) -> Fitted | None:
        found = [each for part in self.parts if (each := ask(part))]
        if len(found) < len(self.parts):
            return None
        return self if found == [*self.parts] else replace(self, parts=found)

    def values(self, points: FloatArray) -> FloatArray:
        return np.concatenate([part.values(points) for part in self.parts])

    def decision_values(self) -> Fitted | None:
        return self._each(lambda part: part.decision_values())

    def scores(self) -> Fitted | None:
        return self._each(lambda part: part.scores())

    def probabilities(self) -> Fitted | None:
        return self._each(lambda part: part.probabilities())

    def noise(self) -> FloatArray:
        return np.concatenate([part.noise() for part in self.parts])

    def resolution(self) -> Resolution:
        x, has_knots, length_scale, panels = zip(*(p.resolution() for p in self.parts), strict=True)
        return Resolution(np.concatenate(x), any(has_knots), min(length_scale), max(panels))

    def slopes(self) -> FloatArray | None:
        return self._joined(lambda part: part.slopes())

    def slope_errors(self) -> FloatArray | None:
        return self._joined(lambda part: part.slope_errors())

    def coefficients(self) -> FloatArray | None:
        return self._joined(lambda part: part.coefficients())

    def estimators(self) -> list[Any]:
        return [each for part in self.parts for each in part.estimators()]

    def extras(self) -> dict[str, FloatArray]:
        names = {name for part in self.parts for name in part.extras()}
        each = [(part.extras(), np.full(len(part.status), np.nan)) for part in self.parts]
        return {name: np.concatenate([had.get(name, nan) for had, nan in each]) for name in names}

    def solution(self) -> Solution:
        return Solution(*np.hstack([part.solution() for part in self.parts]))

    def support(self) -> BoolArray:
        return np.concatenate([part.support() for part in self.parts])


def _on_one_kernel(sample: Sample, parts: Sequence[OwnFit]) -> Expansion | None:
    """The columns of a reduction, if they have one costly kernel on the sample's own points."""
    functions = [part.expansion for part in parts if part.expansion]
    if len(functions) < len(parts) or not isinstance(kernel := functions[0].gram.kernel, Radial):
        return None
    coef = np.zeros((len(parts[0].status), len(sample.x), len(parts)))
    for column, (part, f) in enumerate(zip(parts, functions, strict=True)):
        rows = part.sample.in_use
        if f.gram.kernel != kernel or not np.array_equal(f.gram.x, sample.x[rows]):
            return None
        coef[:, rows, column] = f.coef[..., 0]
    gram = functions[0].gram
    gram = gram if gram.n == len(sample.x) else make_gram(kernel, sample.x, "auto")
    return Expansion(gram, coef, np.hstack([f.intercept for f in functions]))
