"""Kernels, and the Gram operators through which solvers see them."""

from ..components import Registry
from .base import Kernel, adopt_kernel
from .conditional import Distance
from .polynomial import Linear, Polynomial
from .radial import Gaussian, Laplace, Matern, with_unit
from .spline import Spline

KERNELS: Registry[Kernel] = Registry(
    "kernel",
    {
        "distance": Distance,
        "gaussian": Gaussian,
        "laplace": Laplace,
        "linear": Linear,
        "matern": Matern,
        "polynomial": Polynomial,
        "spline": Spline,
    },
    adopt_kernel,
    inputs=2,
    spelled_out=with_unit,
)

__all__ = ["KERNELS", "Kernel"]
