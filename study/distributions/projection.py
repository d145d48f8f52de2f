"""Where X is Gaussian, p(X) and a few linear forms β·X have a joint law in few dimensions.

Write X = centre + LY. The part of Y along a few orthonormal directions, t, decides p. The rest of
Y is spherical, so each β·X is a linear function of t plus one more normal variable.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv

from ..numerics import FloatArray
from .base import Design, Distribution
from .covariance import Root, ScaledRoot
from .designs import OPEN_CUBE, Normal, normal_scores
from .gaussians import Mixture
from .stand_ins import normal_lengths

MOST_DIRECTIONS = 100


@dataclass(frozen=True, eq=False)
class Projection(ABC):
    centre: FloatArray
    root: Root
    directions: FloatArray  # rows

    def inputs(self, forms: int) -> int:
        return len(self.directions) + forms

    @abstractmethod
    def at(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The features (t, and a normal variable for each form), and p."""

    def rest(self, u: FloatArray, spare: FloatArray, forms: int) -> FloatArray:
        """The length of the part of Y that the features leave. `spare` is one more input."""
        return normal_lengths(spare, len(self.centre) - len(self.directions) - forms)

    def loadings(self, slopes: FloatArray) -> FloatArray:
        """From β to what multiplies the features. The axes are (fit, form, entry)."""
        pulled = self.root.pull(slopes)
        along = pulled @ self.directions.T
        return np.concatenate([along, spherical_loadings(pulled - along @ self.directions)], -1)


def spherical_loadings(slopes: FloatArray) -> FloatArray:
    """Square loadings that give standard normal features the law of these forms of such a Y."""
    values, vectors = np.linalg.eigh(slopes @ slopes.mT)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0))[:, None] @ vectors.mT)


@dataclass(frozen=True, eq=False)
class OnCoordinates(Projection):
    """A normal design, where p reads the few coordinates `loc + t @ factor`."""

    essential: Distribution
    factor: FloatArray

    def at(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        features = normal_scores(u)
        x = self.centre[0] + features[:, : len(self.factor)] @ self.factor
        return features, self.essential.probabilities(x)


@dataclass(frozen=True, eq=False)
class OnMeans(Projection):
    """Components of Y with the covariances scales² I. Where those differ, p reads |Y| too."""

    mixture: Mixture
    scales: FloatArray
    means: FloatArray  # of t

    @property
    def _reads_length(self) -> bool:
        return bool(np.ptp(self.scales))

    def inputs(self, forms: int) -> int:
        return 1 + super().inputs(forms) + self._reads_length

    def rest(self, u: FloatArray, spare: FloatArray, forms: int) -> FloatArray:
        lengths = super().rest(u, u[:, 1] if self._reads_length else spare, forms)
        return np.asarray(self.scales[self.mixture.component(u[:, 0])] * lengths)

    def at(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        component = self.mixture.component(u[:, 0])
        scale = self.scales[component]
        features = normal_scores(u[:, 1 + self._reads_length :]) * scale[:, None]
        t, rest = np.hsplit(features, [len(self.directions)])
        t += self.means[component]
        squares = np.array([np.square(t - mean).sum(axis=1) for mean in self.means])
        dimension = len(self.centre)
        if self._reads_length:
            unseen = 2 * gammaincinv((dimension - features.shape[1]) / 2, u[:, 1].clip(*OPEN_CUBE))
            squares += np.square(rest).sum(axis=1) + scale**2 * unseen
        constants = np.log(self.mixture.shares) - dimension * np.log(self.scales)
        log_densities = constants[:, None] - squares / (2 * self.scales[:, None] ** 2)
        return features, self.mixture.posterior(log_densities)


def projection_of(distribution: Distribution, design: Design) -> Projection | None:
    dimension = distribution.dimension
    most = min(MOST_DIRECTIONS, dimension // 2)
    if isinstance(design, Mixture):
        scales = design.relative_scales()
        if scales is None or len(scales) > most:
            return None
        centre, root = design.means[0], design.roots[0]
        offsets = root.whiten(design.means - centre)
        basis = np.linalg.qr(offsets[1:].T)[0]
        return OnMeans(centre, root, basis.T, design, scales, offsets @ basis)
    if not (isinstance(design, Normal) and (essential := distribution.essential())):
        return None
    columns, reduced = essential
    if len(columns) > most:
        return None
    root = ScaledRoot(np.full(dimension, design.scale), design.correlation)
    basis, factor = np.linalg.qr(root.pull(1.0 * np.equal.outer(columns, np.arange(dimension))).T)
    return OnCoordinates(np.full(dimension, design.loc), root, basis.T, reduced, factor)
