"""Classes that are Gaussian, or mixtures of Gaussians."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chndtr, ndtr, ndtri, softmax

from ..errors import require
from ..numerics import BoolArray, FloatArray, IntArray
from ..numerics.bisection import bisect
from .base import Distribution, require_dimension
from .covariance import INDEPENDENT, Correlation, Covariance, Root, Vector, covariance_root
from .designs import OPEN_CUBE, normal_scores


class Mixture(NamedTuple):
    """Component j is normal, with means[j] and the covariance of roots[j]. It is also a design."""

    shares: FloatArray
    means: FloatArray
    roots: list[Root]
    labels: IntArray

    def inputs(self, dimension: int) -> int:
        return dimension + (dimension > 1)

    def component(self, u: FloatArray) -> IntArray:
        return np.searchsorted(self.shares.cumsum()[:-1], u, side="right")

    def transform(self, u: FloatArray) -> FloatArray:
        """The first input picks the component, which Sobol points then stratify."""
        if self.means.shape[1] == 1:
            return self._quantiles(np.clip(u, *OPEN_CUBE))
        component = self.component(u[:, 0])
        x = normal_scores(u[:, 1:])
        for j, (mean, root) in enumerate(zip(self.means, self.roots, strict=True)):
            rows = np.flatnonzero(component == j)
            x[rows] = root.colour(x[rows]) + mean
        return x

    @property
    def _first_scales(self) -> FloatArray:
        return np.array([root.entries.flat[0] for root in self.roots])

    def relative_scales(self) -> FloatArray | None:
        """Each root as a multiple of the first, if the covariances are proportional."""
        first = self.roots[0].entries
        ratios = self._first_scales / first.flat[0]
        proportional = all(
            root.entries.shape == first.shape
            and np.allclose(root.entries, ratio * first, rtol=1e-13, atol=0)
            for root, ratio in zip(self.roots, ratios, strict=True)
        )
        return ratios if proportional else None

    def cdf(self, x: FloatArray) -> FloatArray:
        z = (x[..., None] - self.means[:, 0]) / self._first_scales
        return np.asarray(ndtr(z) @ self.shares)

    def _quantiles(self, u: FloatArray) -> FloatArray:
        """Bisection between the components' own quantiles, on whichever tail is the smaller."""
        means, scales, side = self.means[:, 0], self._first_scales, np.where(u > 0.5, -1.0, 1.0)
        own, tail = means + scales * ndtri(u), np.minimum(u, 1 - u)

        def is_short(x: FloatArray) -> BoolArray:
            mass = ndtr(side * (x - means) / scales) @ self.shares[:, None]
            return np.asarray(side * mass < side * tail)

        low, high = own.min(axis=1, keepdims=True), own.max(axis=1, keepdims=True)
        low, high = bisect(is_short, low, high, 56)
        return np.asarray((low + high) / 2)

    def probabilities(self, x: FloatArray) -> FloatArray:
        log_densities = []
        for share, mean, root in zip(self.shares, self.means, self.roots, strict=True):
            z = root.whiten(x - mean)
            constant = np.log(share) - root.log_determinant
            log_densities.append(constant - np.einsum("ij,ij->i", z, z) / 2)
        return self.posterior(np.array(log_densities))

    def posterior(self, log_densities: FloatArray) -> FloatArray:
        """p, from a row for each component: the log of its share times its density."""
        membership = np.eye(self.labels.max() + 1)[self.labels]
        return np.asarray((membership.T @ softmax(log_densities, axis=0)).T)


@dataclass(frozen=True)
class GaussianClasses(Distribution):
    """`labels` gives each component's class; by default each is a class of its own."""

    means: tuple[Vector, ...] | Vector
    dimension: int
    covariances: tuple[Covariance, ...] = ()
    shares: Vector = ()
    labels: tuple[int, ...] = ()
    correlation: Correlation = INDEPENDENT

    def __post_init__(self) -> None:
        for name in ("covariances", "shares", "labels"):
            count = len(getattr(self, name))
            require(count in (0, len(self.means)), f"{name} needs one entry for each mean")
        shares, classes = self.design.shares, np.unique(self.design.labels)
        require(
            shares.min() > 0 and abs(shares.sum() - 1) < 1e-9, "shares must be > 0 and sum to 1"
        )
        require(
            len(classes) > 1 and (classes == np.arange(len(classes))).all(),
            "labels must cover the classes 0 … k-1, with k ≥ 2",
        )

    @cached_property
    def design(self) -> Mixture:
        count = len(self.means)
        covariances = self.covariances or [1.0] * count
        padded = np.zeros((count, self.dimension))
        for row, mean in zip(padded, map(np.array, self.means), strict=True):
            row[: mean.size] = mean
        return Mixture(
            np.array(self.shares or [1 / count] * count),
            padded,
            [covariance_root(each, self.dimension, self.correlation) for each in covariances],
            np.array(self.labels or range(count)),
        )

    def probabilities(self, x: FloatArray) -> FloatArray:
        return self.design.probabilities(x)

    @property
    def class_shares(self) -> FloatArray:
        return np.bincount(self.design.labels, self.design.shares)

    def bayes_risk(self, cost: FloatArray) -> float | None:
        """Known for two components whose covariances are proportional."""
        shares, means, roots, labels = self.design
        if len(shares) != 2 or (scales := self.design.relative_scales()) is None:
            return None
        shares = shares * cost[labels, 1 - labels]  # a cost acts as a class's share does
        ratio = scales[1]
        narrow, wide = (0, 1) if ratio > 1 else (1, 0)
        distance2 = float(np.square(roots[narrow].whiten(means[1] - means[0])).sum())
        odds = math.log(shares[narrow] / shares[wide])
        if ratio == 1 and distance2 > 0:
            half, tilt = math.sqrt(distance2) / 2, odds / math.sqrt(distance2)
            return float(shares[narrow] * ndtr(-half - tilt) + shares[wide] * ndtr(tilt - half))
        variance, d = max(ratio, 1 / ratio) ** 2, self.dimension
        if variance < 1.01:  # the noncentrality overflows SciPy's series
            return None
        # The narrow class wins inside a ball, so each error is a noncentral chi-squared tail.
        offset = distance2 / (variance - 1) ** 2
        radius2 = 2 * odds + d * math.log(variance) + distance2 / (variance - 1)
        radius2 = max(radius2, 0) * variance / (variance - 1)
        missed = 1 - chndtr(radius2, d, offset)
        invaded = chndtr(radius2 / variance, d, variance * offset)
        return float(shares[narrow] * missed + shares[wide] * invaded)


def GaussianMixture(
    means: tuple[Vector, ...] | Vector,
    covariances: tuple[Covariance, ...] | float = (),
    shares: Vector = (),
    labels: tuple[int, ...] = (),
    dimension: int | None = None,
) -> GaussianClasses:
    """Means are padded with zeros up to `dimension`. One number is every component's variance."""
    if not isinstance(covariances, tuple):
        covariances = (covariances,) * len(means)
    require(len(means) >= 2, "means must hold at least two components")
    lengths = {np.size(mean) for mean in means}
    if dimension is None:
        require(len(lengths) == 1, 'means differ in length. With "dimension", zeros fill them up')
        dimension = max(lengths)
    require_dimension(dimension)
    require(max(lengths) <= dimension, f"a mean has more entries than the dimension, {dimension}")
    return GaussianClasses(means, dimension, covariances, shares, labels)


def Gaussians(
    means: tuple[Vector, ...] | Vector,
    covariances: tuple[Covariance, ...] | float = (),
    shares: Vector = (),
    dimension: int | None = None,
) -> GaussianClasses:
    """One Gaussian for each class. With two, the first is y = -1."""
    return GaussianMixture(means, covariances, shares, (), dimension)


def _diagonal_mean(dimension: int, a: float | None) -> Vector:
    require_dimension(dimension)
    return (2 / math.sqrt(dimension) if a is None else a,) * dimension


def Twonorm(dimension: int = 20, a: float | None = None) -> GaussianClasses:
    """Breiman's N(-a1, I) against N(a1, I). By default a = 2/√d."""
    mean = _diagonal_mean(dimension, a)
    return GaussianMixture((tuple(-entry for entry in mean), mean))


def Ringnorm(dimension: int = 20, a: float | None = None) -> GaussianClasses:
    """Breiman's N(0, 4I) against N(a1, I). By default a = 2/√d."""
    mean = _diagonal_mean(dimension, a)
    return GaussianMixture(((0.0,) * dimension, mean), (4.0, 1.0))


def Threenorm(dimension: int = 20, a: float | None = None) -> GaussianClasses:
    """Breiman's equal mix of N(a1, I) and N(-a1, I), against N((a, -a, a, …), I)."""
    mean = _diagonal_mean(dimension, a)
    alternating = tuple(entry * (-1) ** axis for axis, entry in enumerate(mean))
    means = (mean, tuple(-entry for entry in mean), alternating)
    return GaussianMixture(means, shares=(0.25, 0.25, 0.5), labels=(0, 0, 1))
