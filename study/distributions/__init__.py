"""Joint distributions of (X, Y), with known class probabilities."""

from ..components import Registry
from .base import Distribution
from .families import Margin, Tent, ThreeClasses, Tsybakov
from .gaussians import GaussianMixture, Gaussians, Ringnorm, Threenorm, Twonorm

DISTRIBUTIONS: Registry[Distribution] = Registry(
    "distribution",
    {
        "tent": Tent,
        "tsybakov": Tsybakov,
        "margin": Margin,
        "three_classes": ThreeClasses,
        "twonorm": Twonorm,
        "threenorm": Threenorm,
        "ringnorm": Ringnorm,
        "gaussians": Gaussians,
        "gaussian_mixture": GaussianMixture,
    },
    lambda given: given,  # each kind of source completes a user's object in its own way
    inputs=1,
)

__all__ = ["DISTRIBUTIONS", "Distribution"]
