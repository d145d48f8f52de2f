"""The fitted path of a kernel machine: f = b + Σ c_i K(x_i, ·)."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..kernels import KERNELS, Kernel
from ..kernels.base import OwnKernel
from ..kernels.conditional import Anchored
from ..kernels.gram import Gram
from ..kernels.operators import make_gram
from ..kernels.polynomial import CentredLinear
from ..kernels.radial import Radial, radial_expansions
from ..kernels.spline_gram import SplineGram
from ..losses import Loss, MarginLoss
from ..numerics import TIE, BoolArray, FloatArray, compiled
from ..solvers.box import holding_is_cheaper
from ..solvers.left_out import left_out_values
from ..solvers.problem import Problem, Solutions
from ..solvers.routing import support_of
from ..sources import Sample
from .base import ByDistance, Fitted, Resolution, Solution, joint_status
from .inputs import ROUNDING_SPREAD


@compiled
def _noise(
    squares: FloatArray, rounding: FloatArray, intercepts: FloatArray, scale: float
) -> FloatArray:
    """The first two have an entry for each column of each fit."""
    fits, columns = intercepts.shape
    noise = np.empty(fits)
    for fit in range(fits):
        total = error = b = 0.0
        for column in range(columns):
            total += squares[fit * columns + column]
            error += rounding[fit * columns + column]
            b = max(b, abs(intercepts[fit, column]))
        noise[fit] = max(TIE * min(scale * np.sqrt(total) + b, 1.0), error + 1e-14 * b)
    return noise


@dataclass(eq=False)
class Expansion:
    """`coef` has the axes (fit, point, column)."""

    gram: Gram
    coef: FloatArray
    intercept: FloatArray

    @cached_property
    def rows(self) -> FloatArray:
        """The coefficients, with a row for each column of each fit."""
        return self.coef.mT.reshape(-1, self.gram.n)

    def with_intercepts(self, h: FloatArray) -> FloatArray:
        h += self.intercept.reshape(-1, 1)
        return h.reshape(*self.intercept.shape, h.shape[1]).mT

    def __call__(self, points: FloatArray) -> FloatArray:
        return self.with_intercepts(self.gram.evaluator(points)(self.rows))

    @cached_property
    def noise(self) -> FloatArray:
        """A margin is the unit of f, unless the penalty has shrunk all its terms below that."""
        squares, rounding = np.vecdot(self.rows, self.rows), self.gram.rounding_error(self.rows)
        intercepts = np.ascontiguousarray(self.intercept)
        return _noise(squares, rounding, intercepts, float(self.gram.scale))

    @cached_property
    def slopes(self) -> FloatArray | None:
        """A slope is zero if its terms cancel and what is left could only break a tie, or if its
        variable is constant but for rounding."""
        if not isinstance(kernel := self.gram.kernel, CentredLinear):
            return None
        features = self.gram.kernel_features
        slopes: FloatArray = features.T @ self.coef
        lengths = np.sqrt(np.einsum("ij,ij->j", features, features))[:, None]
        spreads, size = lengths / np.sqrt(self.gram.n), np.abs(slopes)
        unseen = size * spreads <= self.noise[:, None, None]
        if unseen.any():
            cancelled = size <= TIE * lengths * np.linalg.norm(self.coef, axis=1, keepdims=True)
            constant = spreads <= ROUNDING_SPREAD * np.abs(kernel.centre[:, None])
            slopes[unseen & (cancelled | constant)] = 0.0
        return slopes

    def as_data(self) -> dict[str, Any]:
        gram = self.gram
        operator = "spline" if isinstance(gram, SplineGram) else "low_rank"
        return {
            "kernel": kernel_as_data(gram.kernel),
            "operator": "dense" if gram.is_dense else operator,
            "x": gram.x,
            "coef": self.coef,
            "intercept": self.intercept,
        }

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        """The kernel was centred for the fit if it could be, and must now stay as it is."""
        kernel = kernel_from_data(data["kernel"])
        gram = make_gram(kernel, data["x"], data["operator"], intercept=False)
        return cls(gram, data["coef"], data["intercept"])


def expansions_at(functions: Sequence[Expansion], points: FloatArray) -> Iterator[FloatArray]:
    """They have the same x, and differ in their labels or else in their kernels."""
    gram = functions[0].gram
    if gram.x.shape[1] == 1 and all(f.gram is gram for f in functions):
        evaluate = gram.evaluator(points)
        return (f.with_intercepts(evaluate(f.rows)) for f in functions)
    by_norm: dict[int, dict[Expansion, Radial]] = {}
    for f in functions:
        if isinstance(kernel := f.gram.kernel, Radial) and f.gram.is_dense:
            by_norm.setdefault(kernel.norm, {})[f] = kernel
    h: dict[Expansion, FloatArray] = {}
    for radial in by_norm.values():
        found = radial_expansions([*radial.values()], [f.rows for f in radial], gram.x, points)
        h |= zip(radial, found, strict=True)
    return (f.with_intercepts(h[f]) if f in h else f(points) for f in functions)


def kernel_from_data(data: Any) -> Kernel:
    if isinstance(data, dict) and "anchor" in data:
        return Anchored(kernel_from_data(data["kernel"]), data["anchor"])
    is_centred = isinstance(data, dict) and "centre" in data
    return CentredLinear(**data) if is_centred else KERNELS.build(data)


def kernel_as_data(kernel: Kernel) -> Any:
    """A table, or else what the user gave."""
    if isinstance(kernel, Anchored):
        return {"kernel": kernel_as_data(kernel.kernel), "anchor": kernel.anchor}
    if kernel.is_own:
        return kernel.function if isinstance(kernel, OwnKernel) else kernel
    names = {kind: name for name, kind in KERNELS.factories.items()}
    table = asdict(kernel)  # type: ignore[call-overload]
    return table | {"name": names[type(kernel)]} if type(kernel) in names else table


@dataclass(eq=False)
class KernelFit(Fitted):
    """`solved.objective` is J."""

    sample: Sample
    gram: Gram
    loss: Loss
    weight: FloatArray
    C: FloatArray
    solved: Solutions
    is_plain: bool  # a binary fit with an intercept, whose kernel would serve on another sample
    norm_share: float = 1.0  # of the columns' squared norms, in the norm that is penalised

    def __post_init__(self) -> None:
        self.status = self.solved.status
        self.f = Expansion(self.gram, self.solved.coef, self.solved.intercept)
        self.has_all_rows = self.sample.rows is None  # whether `solved.fitted` holds every h

    def values(self, points: FloatArray) -> FloatArray:
        return self.f(points)

    @classmethod
    def values_together(cls, paths: Sequence[Self], points: FloatArray) -> Iterator[FloatArray]:
        return expansions_at([path.f for path in paths], points)

    @classmethod
    def side_by_side(cls, sample: Sample, parts: Sequence[Self]) -> Fitted:
        """They have one kernel on the same points, which then serves all columns at once."""
        each = [part.solved for part in parts]
        solved = Solutions(
            coef=np.concatenate([part.coef for part in each], axis=-1),
            fitted=np.concatenate([part.fitted for part in each], axis=-1),
            intercept=np.concatenate([part.intercept for part in each], axis=-1),
            objective=np.sum([part.objective for part in each], axis=0),
            gap=np.fmax.reduce([part.gap for part in each]),
            status=joint_status(sample, parts),
            support_known=np.all([part.support_known for part in each], axis=0),
        )
        joined = replace(parts[0], sample=sample, solved=solved)
        joined.has_all_rows = all(part.has_all_rows for part in parts)
        return joined

    def at_sample(self) -> FloatArray:
        if not self.has_all_rows:
            h = self.gram.multiply(self.f.rows).reshape(*self.solved.intercept.shape, -1)
            self.solved.fitted, self.has_all_rows = h.mT, True
        return np.asarray(self.solved.fitted + self.solved.intercept[:, None])

    def noise(self) -> FloatArray:
        return self.f.noise

    def resolution(self) -> Resolution:
        kernel = self.gram.kernel
        return Resolution(self.sample.x[:, 0], kernel.has_knots, kernel.length_scale(), 1)

    def slopes(self) -> FloatArray | None:
        return self.f.slopes

    def by_distance(self) -> ByDistance | None:
        kernel, x = self.gram.kernel, self.gram.x
        if not (isinstance(kernel, Radial) and kernel.norm == 2):
            return None

        def values(squares: FloatArray) -> FloatArray:
            block = np.maximum(squares, 0.0, order="C") * (-0.5 / kernel.sigma**2)
            kernel.profile(block.reshape(-1))
            return self.f.with_intercepts(self.f.rows @ block.T)

        return ByDistance(x, np.ones(x.shape[1]), values)

    def coefficients(self) -> FloatArray:
        return self.solved.coef

    def intercepts(self) -> FloatArray:
        """Those of the plain kernel. The operator's own may belong to centred features."""
        intercept, kernel = self.solved.intercept, self.gram.kernel
        if isinstance(kernel, CentredLinear):
            # By the very slopes that users get, since a far centre magnifies their rounding.
            return np.asarray(intercept - kernel.centre @ self.f.slopes)
        if isinstance(kernel, Anchored):
            dropped = kernel.dropped_constant(self.gram.x, self.f.rows)
            return np.asarray(intercept - dropped.reshape(intercept.shape))
        return intercept.copy()

    def solution(self) -> Solution:
        solved = self.solved
        n_support = np.where(solved.support_known, self.support().sum(axis=1), np.nan)
        return Solution(solved.objective, self.norm_share * solved.norm2(), n_support, solved.gap)

    def support(self) -> BoolArray:
        return support_of(self.loss, self.f.rows.reshape(len(self.C), -1, self.gram.n))

    def left_out(self) -> FloatArray:
        if not (isinstance(self.loss, MarginLoss) and self.is_plain):
            return super().left_out()
        small = holding_is_cheaper(self.gram, len(self.C))
        problem = Problem(
            self.gram, 2.0 * self.sample.labels - 1, self.weight, self.loss.lifted, small
        )
        return left_out_values(problem, self.C, self.solved)[..., None]

    def terms(self) -> list[dict[str, Any]]:
        return [self.f.as_data()]
