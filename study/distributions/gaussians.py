"""Classes that are Gaussian, or mixtures of Gaussians."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chndtr, ndtr, ndtri, softmax

from ..errors import InputError, require
from ..numerics import FloatArray, IntArray
from .base import Distribution, require_dimension
from .designs import OPEN_CUBE

Vector = tuple[float, ...]
Covariance = float | Vector | tuple[Vector, ...]  # a variance, a diagonal or a matrix


class Mixture(NamedTuple):
    """Component j is N(means[j], roots[j] roots[j]'). It is also the design."""

    shares: FloatArray
    means: FloatArray
    roots: FloatArray
    labels: IntArray

    def inputs(self, dimension: int) -> int:
        return dimension + (dimension > 1)

    def transform(self, u: FloatArray) -> FloatArray:
        """The first input picks the component, which Sobol points then stratify."""
        if self.means.shape[1] == 1:
            return self._quantiles(np.clip(u, *OPEN_CUBE))
        component = np.searchsorted(self.shares.cumsum()[:-1], u[:, 0], side="right")
        x: FloatArray = ndtri(np.clip(u[:, 1:], *OPEN_CUBE))
        if (scales := self._scales()) is not None:
            x *= scales[component]
            return np.add(x, self.means[component], out=x)
        for j, (mean, root) in enumerate(zip(self.means, self.roots, strict=True)):
            x[component == j] = mean + x[component == j] @ root.T
        return x

    def _scales(self) -> FloatArray | None:
        """The roots' diagonals, if they are zero elsewhere."""
        scales = np.diagonal(self.roots, axis1=1, axis2=2)
        return scales if np.count_nonzero(self.roots) == scales.size else None

    def cdf(self, x: FloatArray) -> FloatArray:
        return np.asarray(
            ndtr((x[..., None] - self.means[:, 0]) / self.roots[:, 0, 0]) @ self.shares
        )

    def _quantiles(self, u: FloatArray) -> FloatArray:
        """Bisection between the components' own quantiles, on whichever tail is the smaller."""
        means, scales, side = self.means[:, 0], self.roots[:, 0, 0], np.where(u > 0.5, -1.0, 1.0)
        own, tail = means + scales * ndtri(u), np.minimum(u, 1 - u)
        low, high = own.min(axis=1, keepdims=True), own.max(axis=1, keepdims=True)
        for _ in range(56):
            middle = (low + high) / 2
            mass = ndtr(side * (middle - means) / scales) @ self.shares[:, None]
            short = side * mass < side * tail
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return np.asarray((low + high) / 2)

    def probabilities(self, x: FloatArray) -> FloatArray:
        scales = self._scales()
        log_densities = []
        for j, root in enumerate(self.roots):
            z = x - self.means[j]
            if scales is None:
                z = z @ np.linalg.inv(root).T
            else:
                z *= 1 / scales[j]
            constant = np.log(self.shares[j]) - np.log(np.diag(root)).sum()
            log_densities.append(constant - np.einsum("ij,ij->i", z, z) / 2)
        membership = np.eye(self.labels.max() + 1)[self.labels]
        return np.asarray((membership.T @ softmax(log_densities, axis=0)).T)


def covariance_root(covariance: Covariance, dimension: int) -> FloatArray:
    try:
        matrix = np.array(covariance, dtype=float)
        matrix = np.diag(np.broadcast_to(matrix, dimension)) if matrix.ndim < 2 else matrix
        require(matrix.shape == (dimension, dimension) and np.allclose(matrix, matrix.T), "")
        return np.linalg.cholesky(matrix)
    except ValueError:
        raise InputError(
            f"a covariance must be a positive number, {dimension} variances, or a symmetric "
            f"positive definite {dimension} by {dimension} matrix; got {covariance}"
        ) from None


@dataclass(frozen=True)
class GaussianMixture(Distribution):
    """`labels` gives each component's class; by default each is a class of its own."""

    means: tuple[Vector, ...] | Vector
    covariances: tuple[Covariance, ...] = ()
    shares: Vector = ()
    labels: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        require(len(self.means) >= 2, "means must hold at least two components")
        require(len({np.size(mean) for mean in self.means}) == 1, "means differ in length")
        for name in ("covariances", "shares", "labels"):
            count = len(getattr(self, name))
            require(count in (0, len(self.means)), f"{name} needs one entry for each mean")
        object.__setattr__(self, "dimension", np.size(self.means[0]))
        require_dimension(self.dimension)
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
        roots = [covariance_root(c, self.dimension) for c in self.covariances or [1.0] * count]
        return Mixture(
            np.array(self.shares or [1 / count] * count),
            np.reshape(self.means, (count, self.dimension)),
            np.array(roots),
            np.array(self.labels or range(count)),
        )

    def probabilities(self, x: FloatArray) -> FloatArray:
        return self.design.probabilities(x)

    @property
    def bayes_risk(self) -> float | None:
        """Known for two components whose covariances are proportional."""
        shares, means, roots, _ = self.design
        ratio = roots[1, 0, 0] / roots[0, 0, 0]
        if len(shares) != 2 or not np.allclose(roots[1], ratio * roots[0], rtol=1e-13, atol=0):
            return None
        narrow, wide = (0, 1) if ratio > 1 else (1, 0)
        distance2 = float(np.square(np.linalg.solve(roots[narrow], means[1] - means[0])).sum())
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


def Gaussians(
    means: tuple[Vector, ...] | Vector,
    covariances: tuple[Covariance, ...] = (),
    shares: Vector = (),
) -> GaussianMixture:
    """One Gaussian for each class. With two, the first is y = -1."""
    return GaussianMixture(means, covariances, shares)


def _diagonal_mean(dimension: int, a: float | None) -> Vector:
    require_dimension(dimension)
    return (2 / math.sqrt(dimension) if a is None else a,) * dimension


def Twonorm(dimension: int = 20, a: float | None = None) -> GaussianMixture:
    """Breiman's N(-a1, I) against N(a1, I). By default a = 2/√d."""
    mean = _diagonal_mean(dimension, a)
    return GaussianMixture((tuple(-entry for entry in mean), mean))


def Ringnorm(dimension: int = 20, a: float | None = None) -> GaussianMixture:
    """Breiman's N(0, 4I) against N(a1, I). By default a = 2/√d."""
    mean = _diagonal_mean(dimension, a)
    return GaussianMixture(((0.0,) * dimension, mean), (4.0, 1.0))
