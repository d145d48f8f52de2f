"""Roots L of covariance matrices LL', as operators on the rows of an array."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..components import Registry
from ..errors import InputError, require
from ..numerics import FloatArray

Vector = tuple[float, ...]
Covariance = float | Vector | tuple[Vector, ...]  # a variance, a diagonal or a matrix


@dataclass(frozen=True)
class Correlation:
    """Independent coordinates. A subclass correlates them in O(d) operations a row."""

    def colour(self, z: FloatArray) -> FloatArray:
        """Lz for each row z, which gives standard normal rows the covariance."""
        return z

    def whiten(self, x: FloatArray) -> FloatArray:
        """The inverse of `colour`."""
        return x

    def pull(self, beta: FloatArray) -> FloatArray:
        """L'β for each row β. Its length is the standard deviation of β·x."""
        return beta

    def solve(self, x: FloatArray) -> FloatArray:
        """The inverse of LL', applied to each row. The default suits a symmetric L."""
        return self.whiten(self.whiten(x))

    def log_determinant(self, dimension: int) -> float:
        """Of L."""
        return 0.0

    def check(self, dimension: int) -> None:
        """Raise if there is no such correlation in this dimension."""


@dataclass(frozen=True)
class Autoregressive(Correlation):
    """The correlation of x_i and x_j is rho^|i - j|."""

    rho: float

    def __post_init__(self) -> None:
        require(-1 < self.rho < 1, f"rho must lie between -1 and 1, got {self.rho}")

    def _innovations(self, dimension: int) -> FloatArray:
        return np.where(np.arange(dimension), math.sqrt(1 - self.rho**2), 1.0)

    def _accumulate(self, rows: FloatArray) -> FloatArray:
        from scipy.signal import lfilter  # slow to import, and only needed here

        return np.asarray(lfilter([1.0], [1.0, -self.rho], rows))

    def colour(self, z: FloatArray) -> FloatArray:
        return self._accumulate(z * self._innovations(z.shape[-1]))

    def whiten(self, x: FloatArray) -> FloatArray:
        z = x.copy()
        z[..., 1:] -= self.rho * x[..., :-1]
        return np.divide(z, self._innovations(x.shape[-1]), out=z)

    def pull(self, beta: FloatArray) -> FloatArray:
        return self._accumulate(beta[..., ::-1])[..., ::-1] * self._innovations(beta.shape[-1])

    def solve(self, x: FloatArray) -> FloatArray:
        z = self.whiten(x) / self._innovations(x.shape[-1])
        z[..., :-1] -= self.rho * z[..., 1:]
        return np.asarray(z)

    def log_determinant(self, dimension: int) -> float:
        return (dimension - 1) * math.log1p(-(self.rho**2)) / 2


@dataclass(frozen=True)
class Equal(Correlation):
    """Any two coordinates have the correlation rho. L is the symmetric root."""

    rho: float

    def __post_init__(self) -> None:
        require(-1 < self.rho < 1, f"rho must lie between -1 and 1, got {self.rho}")

    def _stretches(self, dimension: int) -> tuple[float, float]:
        """The eigenvalues of L, across and along (1, …, 1)."""
        return math.sqrt(1 - self.rho), math.sqrt(1 + (dimension - 1) * self.rho)

    def colour(self, z: FloatArray) -> FloatArray:
        across, along = self._stretches(z.shape[-1])
        return np.asarray(across * z + (along - across) * z.mean(axis=-1, keepdims=True))

    def whiten(self, x: FloatArray) -> FloatArray:
        across, along = self._stretches(x.shape[-1])
        return np.asarray(x / across + (1 / along - 1 / across) * x.mean(axis=-1, keepdims=True))

    def pull(self, beta: FloatArray) -> FloatArray:
        return self.colour(beta)

    def log_determinant(self, dimension: int) -> float:
        across, along = self._stretches(dimension)
        return (dimension - 1) * math.log(across) + math.log(along)

    def check(self, dimension: int) -> None:
        require(
            (dimension - 1) * self.rho > -1,
            f"an equal correlation of {dimension} coordinates must exceed -1/{dimension - 1}, "
            f"got rho = {self.rho}",
        )


def _refuse_own(given: object) -> Correlation:
    raise InputError('a correlation is "ar1" or "equal", and cannot be your own code')


INDEPENDENT = Correlation()
CORRELATIONS = Registry("correlation", {"ar1": Autoregressive, "equal": Equal}, _refuse_own)


@dataclass(frozen=True, eq=False)
class ScaledRoot:
    """Standard deviations `entries`, and a correlation."""

    entries: FloatArray
    correlation: Correlation = INDEPENDENT

    def colour(self, z: FloatArray) -> FloatArray:
        return self.correlation.colour(z) * self.entries

    def whiten(self, x: FloatArray) -> FloatArray:
        return self.correlation.whiten(x / self.entries)

    def pull(self, beta: FloatArray) -> FloatArray:
        return self.correlation.pull(beta * self.entries)

    def solve(self, x: FloatArray) -> FloatArray:
        return np.asarray(self.correlation.solve(x / self.entries) / self.entries)

    @property
    def deviations(self) -> FloatArray:
        return self.entries

    @cached_property
    def log_determinant(self) -> float:
        own = self.correlation.log_determinant(len(self.entries))
        return float(np.log(self.entries).sum() + own)


@dataclass(frozen=True, eq=False)
class DenseRoot:
    """A Cholesky factor, held whole."""

    entries: FloatArray

    def colour(self, z: FloatArray) -> FloatArray:
        return z @ self.entries.T

    @cached_property
    def _inverse(self) -> FloatArray:
        return np.linalg.inv(self.entries)

    def whiten(self, x: FloatArray) -> FloatArray:
        return x @ self._inverse.T

    def pull(self, beta: FloatArray) -> FloatArray:
        return beta @ self.entries

    def solve(self, x: FloatArray) -> FloatArray:
        return self.whiten(x) @ self._inverse

    @property
    def deviations(self) -> FloatArray:
        return np.asarray(np.linalg.norm(self.entries, axis=1))

    @property
    def log_determinant(self) -> float:
        return float(np.log(np.diag(self.entries)).sum())


Root = ScaledRoot | DenseRoot


def covariance_root(covariance: Covariance, dimension: int, correlation: Correlation) -> Root:
    try:
        given = np.array(covariance, dtype=float)
        if given.ndim == 2:
            require(given.shape == (dimension, dimension) and np.allclose(given, given.T), "")
        variances = np.broadcast_to(np.diag(given) if given.ndim == 2 else given, dimension)
        require(variances.min() > 0, "")
        if np.count_nonzero(given) <= dimension:
            return ScaledRoot(np.sqrt(variances), correlation)
        root = DenseRoot(np.linalg.cholesky(given))
    except ValueError:
        raise InputError(
            f"a covariance must be a positive number, {dimension} variances, or a symmetric "
            f"positive definite {dimension} by {dimension} matrix; got {covariance!s:.200}. "
            '"noise_features" adds further coordinates'
        ) from None
    require(
        correlation is INDEPENDENT,
        'a covariance matrix sets the correlations itself, so leave out "correlation"',
    )
    return root
