"""Kernels that depend on the distance r alone, which is Euclidean unless `norm` is 1."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..components import normal_name, require_positive
from ..errors import require
from ..numerics import FloatArray, IntArray, compiled
from ..numerics.exponential import LEAST_EXPONENT, exponentiate
from .base import Blockwise, Kernel

BLOCK_ENTRIES = 2**16
LARGEST_EXPANDED = 32.0
MOST_POINTS = 4096  # for a median; a larger sample is thinned evenly
MOST_CACHED = 2**20  # entries of x
SHARED_BLOCK_ENTRIES = 2**15  # two such blocks stay in the cache
LARGEST_SHARED = 1024.0  # of (|s|² + |t|²)/2σ², so that a kernel value is off by under 1e-12
MOST_SQUARINGS = 10  # each doubles the relative error
LEAST_VALUE = float(np.exp(LEAST_EXPONENT))
UNITS = ("median", "median_between")


@compiled
def scaled_squared_distances(
    s: FloatArray, t_columns: FloatArray, scale: float, out: FloatArray
) -> None:
    """Differences are taken first: the expansion |s|² + |t|² - 2 s·t cancels for near points."""
    for i in range(s.shape[0]):
        row = out[i]
        row[:] = 0.0
        for axis in range(s.shape[1]):
            here, column = s[i, axis], t_columns[axis]
            for j in range(row.size):
                row[j] += (here - column[j]) ** 2
        for j in range(row.size):
            row[j] *= scale


@compiled
def city_block_distances(s: FloatArray, t_columns: FloatArray, out: FloatArray) -> None:
    for i in range(s.shape[0]):
        row = out[i]
        row[:] = 0.0
        for axis in range(s.shape[1]):
            here, column = s[i, axis], t_columns[axis]
            for j in range(row.size):
                row[j] += abs(here - column[j])


def distances(s: FloatArray, t: FloatArray, norm: int) -> FloatArray:
    """SciPy's cdist takes several times as long."""
    out, s, columns = np.empty((len(s), len(t))), np.ascontiguousarray(s), np.ascontiguousarray(t.T)
    if norm == 1:
        city_block_distances(s, columns, out)
        return out
    scaled_squared_distances(s, columns, 1.0, out)
    return np.sqrt(out, out=out)


def scaled_squares(
    s: FloatArray, t_columns: FloatArray, scale: float, out: FloatArray, norm: int
) -> None:
    """Writes scale·r² to `out`."""
    if norm == 2:
        scaled_squared_distances(s, t_columns, scale, out)
    else:
        city_block_distances(s, t_columns, out)
        np.square(out, out=out)
        out *= scale


def require_norm(norm: int) -> None:
    require(norm in (1, 2), f"norm must be 1 or 2, got {norm}")


@dataclass(frozen=True)
class Radial(Kernel):
    sigma: float = 1.0
    unit: str | None = field(default=None, kw_only=True)
    norm = 2
    interpolates = True

    def __post_init__(self) -> None:
        require_positive("sigma", self.sigma)
        require(1e-100 < self.sigma < 1e100, f"sigma = {self.sigma} cannot be squared in float64")
        require(
            self.unit in (None, *UNITS),
            f'unit can only be "median" or "median_between", got "{self.unit}"',
        )

    def scaled_to(self, x: FloatArray) -> Kernel:
        if self.unit != "median":
            return self
        return replace(self, sigma=self.sigma * median_distance(x, norm=self.norm), unit=None)

    def scaled_between(self, x: FloatArray, labels: IntArray) -> Kernel:
        if self.unit != "median_between":
            return self
        return replace(self, sigma=self.sigma * median_distance(x, labels, self.norm), unit=None)

    @abstractmethod
    def profile(self, half_square: FloatArray) -> None:
        """Overwrite -r²/(2σ²) with the kernel's value."""

    def __call__(self, s: FloatArray, t: FloatArray) -> FloatArray:
        out = np.empty((len(s), len(t)))
        s, columns = np.ascontiguousarray(s), np.ascontiguousarray(t.T)
        rows = max(1, BLOCK_ENTRIES // max(1, len(t)))  # so that a block stays in the cache
        for start in range(0, len(s), rows):
            block = out[start : start + rows]
            scaled_squares(s[start : start + rows], columns, -0.5 / self.sigma**2, block, self.norm)
            self.profile(block.reshape(-1))
        return out

    def diag(self, x: FloatArray) -> FloatArray:
        return np.ones(len(x))

    def length_scale(self) -> float:
        return self.sigma


@compiled
def _exponentiate_columns(out: FloatArray, first: int, end: int) -> None:
    for i in range(len(out)):
        exponentiate(out[i, first:end])


def _exp_of_products(left: FloatArray, right: FloatArray, out: FloatArray, first: int) -> None:
    np.matmul(left, right.T, out=out[:, first : first + len(right)])
    if len(right) == out.shape[1]:
        exponentiate(out.reshape(-1))
    else:
        _exponentiate_columns(out, first, first + len(right))


@dataclass(frozen=True)
class Gaussian(Radial):
    """exp(-r²/(2σ²))."""

    def __call__(self, s: FloatArray, t: FloatArray) -> FloatArray:
        if s.shape[1] < 4 or min(len(s), len(t)) < 8:
            return super().__call__(s, t)
        expanded = self._expanded(s, t)
        return expanded.block(expanded.left, expanded.right)

    def prepared(self, s: FloatArray, t: FloatArray) -> Blockwise:
        return super().prepared(s, t) if self.is_own else self._expanded(s, t)

    def _expanded(self, s: FloatArray, t: FloatArray) -> Blockwise:
        """In many dimensions one matrix product gives all the exponents, several times faster.

        Its rounding error grows with the points' distance from their centre, so it serves only
        while that is a few σ.
        """
        centre = np.full(len(t), 1 / len(t)) @ t
        right = self._lifted(t, centre)
        left = right.copy() if s is t else self._lifted(s, centre)
        if -left[:, -1].min() - right[:, -1].min() > LARGEST_EXPANDED:
            return Blockwise.plain(super().__call__, s, t)
        left[:, -2], left[:, -1] = left[:, -1], 1.0
        return Blockwise(left, right, _exp_of_products)

    def _lifted(self, x: FloatArray, centre: FloatArray) -> FloatArray:
        """Rows (u, 1, -|u|²/2), with u = (x - centre)/σ."""
        u, out = (x - centre) / self.sigma, np.empty((len(x), x.shape[1] + 2))
        out[:, :-2], out[:, -2], out[:, -1] = u, 1.0, np.einsum("ij,ij->i", u, u) / -2
        return out

    def profile(self, half_square: FloatArray) -> None:
        exponentiate(half_square)


@dataclass(frozen=True)
class Matern(Radial):
    """exp(-u) times 1, 1 + u or 1 + u + u²/3 for ν = 1/2, 3/2, 5/2, with u = √(2ν) r/σ."""

    nu: float = 1.5
    norm: int = field(default=2, kw_only=True)
    has_knots = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.nu in (0.5, 1.5, 2.5), f"nu must be 0.5, 1.5 or 2.5, got {self.nu}")
        require_norm(self.norm)
        require(self.norm == 2 or self.nu == 0.5, "in the 1-norm only nu = 0.5 gives a kernel")

    def profile(self, half_square: FloatArray) -> None:
        u = np.minimum(np.sqrt(-4 * self.nu * half_square), -LEAST_EXPONENT)
        exponentiate(np.negative(u, out=half_square))
        if self.nu > 1:
            half_square *= 1 + u if self.nu < 2 else 1 + u * (1 + u / 3)

    def may_have_low_rank(self, dimension: int) -> bool:
        return False


def Laplace(sigma: float = 1.0, unit: str | None = None, norm: int = 2) -> Matern:
    """exp(-r/σ), the Matérn kernel with ν = 1/2."""
    return Matern(sigma, 0.5, unit=unit, norm=norm)


# The median heuristic, which gives σ in units of the sample's spread


def median_distance(x: FloatArray, labels: IntArray | None = None, norm: int = 2) -> float:
    """Over all pairs, or over those with different labels if there are any. Where most of them
    coincide it is over the others, and 1 if all do."""
    if len(x) > MOST_POINTS:
        kept = np.linspace(0, len(x) - 1, MOST_POINTS).astype(int)
        if labels is not None:
            kept = np.argsort(labels, kind="stable")[kept]  # so that each class keeps its share
            labels = labels[kept]
        x = x[kept]
    classes = b"" if labels is None or not np.ptp(labels) else labels.astype(float).tobytes()
    find = _median if x.size <= MOST_CACHED else _median.__wrapped__
    return find(np.asarray(x, dtype=float).tobytes(), x.shape[1], classes, norm)


@lru_cache(maxsize=8)  # for the other σ of a sample and of its folds
def _median(points: bytes, dimension: int, labels: bytes, norm: int) -> float:
    from scipy.spatial.distance import pdist  # slow to import

    metric = "euclidean" if norm == 2 else "cityblock"
    r = pdist(np.frombuffer(points).reshape(-1, dimension), metric)
    if labels:
        r = r[pdist(np.frombuffer(labels)[:, None], "cityblock") > 0]
    return float(np.median(r) or np.median(r[r > 0])) if r.any() else 1.0


def with_unit(table: dict[str, Any]) -> dict[str, Any]:
    """`sigma = "median"` is short for a sigma of 1 in that unit, and so is "median_between"."""

    def as_unit(value: Any) -> str | None:
        is_unit = isinstance(value, str) and normal_name(value) in UNITS
        return normal_name(value) if is_unit else None

    sigma = table.get("sigma")
    listed = [*sigma] if isinstance(sigma, list | tuple) else [sigma]
    if unit := next(filter(None, map(as_unit, listed)), None):
        require(len(listed) == 1, f'for multiples of the median, list them and add unit = "{unit}"')
        require(as_unit(table.get("unit")) in (None, unit), "sigma and unit name different medians")
        table = {"unit": unit} | table | {"sigma": 1.0}
    return table | {"unit": unit} if (unit := as_unit(table.get("unit"))) else table


# Expansions with several σ on one sample, for which the distances are computed once


@compiled
def square(values: FloatArray) -> None:
    for i in range(values.size):
        values[i] = max(values[i] * values[i], LEAST_VALUE)


def radial_expansions(
    kernels: Sequence[Radial], coefs: Sequence[FloatArray], x: FloatArray, points: FloatArray
) -> list[FloatArray]:
    """For each kernel, K c at `points` for each row c of its coefficients. They have one norm."""
    used = np.any([coef.any(axis=0) for coef in coefs], axis=0)
    used[0] = True  # so that no array is empty
    coefs = [np.ascontiguousarray(coef[:, used]) for coef in coefs]
    half_squares = _half_squares(kernels, x[used], points)
    widest_first = sorted(range(len(kernels)), key=lambda i: -kernels[i].sigma)
    squarings = _squarings([kernels[i] for i in widest_first])
    found = [np.empty((len(coef), len(points))) for coef in coefs]
    step = max(64, SHARED_BLOCK_ENTRIES // int(used.sum()) // 8 * 8)
    for start in range(0, len(points), step):
        rows = slice(start, start + step)
        shared = half_squares(rows)
        block = np.empty_like(shared)
        entries = block.reshape(-1)
        for i, times in zip(widest_first, squarings, strict=True):
            if not times:
                np.multiply(shared, kernels[i].sigma ** -2, out=block)
                kernels[i].profile(entries)
            for _ in range(times):
                square(entries)
            np.matmul(coefs[i], block, out=found[i][:, rows])
    return found


def _half_squares(
    kernels: Sequence[Radial], x: FloatArray, points: FloatArray
) -> Callable[[slice], FloatArray]:
    """-r²/2 from each point of the sample to some of the points."""
    centre = x.mean(axis=0)
    left, right = x - centre, points - centre
    near, far = (np.vecdot(side, side) / 2 for side in (left, right))
    reach = (near.max() + far.max()) / min(kernel.sigma for kernel in kernels) ** 2
    if reach <= LARGEST_SHARED and all(isinstance(kernel, Gaussian) for kernel in kernels):
        left = np.column_stack([left, -near, np.ones(len(x))])
        right = np.column_stack([right, np.ones(len(points)), -far])
        return lambda rows: left @ right[rows].T

    def from_differences(rows: slice) -> FloatArray:
        out = np.empty((len(x), len(points[rows])))
        scaled_squares(x, np.ascontiguousarray(points[rows].T), -0.5, out, kernels[0].norm)
        return out

    return from_differences


def _squarings(kernels: Sequence[Radial]) -> list[int]:
    """How often to square the kernel before it, to get each; 0 where that cannot be done.

    Halving σ² squares a Gaussian kernel, and most grids of σ go by powers of two.
    """
    counts = [0] * len(kernels)
    since_fresh = 0
    for i in range(1, len(kernels)):
        times = 2 * np.log2(kernels[i - 1].sigma / kernels[i].sigma)
        whole = round(times)
        exact = isinstance(kernels[i], Gaussian) and abs(times - whole) < 1e-14
        counts[i] = whole if exact and whole <= min(4, MOST_SQUARINGS - since_fresh) else 0
        since_fresh = since_fresh + counts[i] if counts[i] else 0
    return counts
