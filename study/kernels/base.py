"""What every kernel offers, with the answers that suit a kernel of no special structure."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..errors import require
from ..numerics import FloatArray, IntArray


class Blockwise(NamedTuple):
    """K(s[i], t[j]) follows from `left[i]` and `right[j]`, for any rows i and j. `write` takes
    some of each, and puts their block in the rows of an array, from a given column on."""

    left: FloatArray
    right: FloatArray
    write: Callable[[FloatArray, FloatArray, FloatArray, int], None]

    @classmethod
    def plain(
        cls, function: Callable[[FloatArray, FloatArray], FloatArray], s: FloatArray, t: FloatArray
    ) -> "Blockwise":
        def write(left: FloatArray, right: FloatArray, out: FloatArray, first: int) -> None:
            out[:, first : first + len(right)] = function(left, right)

        return cls(s, t, write)

    def block(self, left: FloatArray, right: FloatArray) -> FloatArray:
        out = np.empty((len(left), len(right)))
        self.write(left, right, out, 0)
        return out


class Kernel(ABC):
    """A function of two points that is positive semi-definite, at least on coefficients that sum
    to zero. Points are the rows of 2-D arrays."""

    interpolates = False  # whether any labels on distinct points can be separated
    has_knots = False  # whether a fit is less smooth at the sample's points

    @abstractmethod
    def __call__(self, s: FloatArray, t: FloatArray) -> FloatArray:
        """The matrix K(s_i, t_j)."""

    def prepared(self, s: FloatArray, t: FloatArray) -> Blockwise:
        """For many blocks of one matrix, with the work that they share done once."""
        return Blockwise.plain(self, s, t)

    @property
    def is_own(self) -> bool:
        """Whether a user wrote it, so that only its values can show that it is definite."""
        return not type(self).__module__.startswith(f"{__package__}.")

    def scaled_to(self, x: FloatArray) -> "Kernel":
        """The kernel for this sample, if a parameter is given in units of its spread."""
        return self

    def scaled_between(self, x: FloatArray, labels: IntArray) -> "Kernel":
        """The same, if the unit is a distance between the classes."""
        return self

    def centred(self, x: FloatArray) -> "Kernel":
        """A kernel that gives the same fits up to their intercepts, and rounds less near `x`."""
        return self

    def uncentred(self, x: FloatArray) -> "Kernel":
        """The kernel for a machine that has no intercept to make up for centring."""
        return self

    def diag(self, x: FloatArray) -> FloatArray:
        blocks = np.array_split(x, -(-len(x) // 64))
        return np.concatenate([np.diag(self(block, block)) for block in blocks])

    def check_domain(self, x: FloatArray) -> None:  # noqa: B027
        """Raise if the kernel is not defined at these points."""

    def length_scale(self) -> float:
        """The distance over which a fit can turn round, as a hint for quadrature."""
        return np.inf

    def feature_count(self, dimension: int) -> float:
        """The number of columns of `features`, or infinity if there is no such map."""
        return np.inf

    def features(self, x: FloatArray) -> FloatArray:
        """A matrix F with K = F F'."""
        raise NotImplementedError

    def may_have_low_rank(self, dimension: int) -> bool:
        return dimension <= 3

    def markov_order(self, dimension: int) -> int | None:
        """The order m, if this is a one-dimensional spline that the O(n) operator can take."""
        return None


@dataclass(frozen=True)
class OwnKernel(Kernel):
    """A user's function of two arrays of points."""

    function: Callable[[FloatArray, FloatArray], Any]
    is_own = True

    def __call__(self, s: FloatArray, t: FloatArray) -> FloatArray:
        matrix = np.array(self.function(s.copy(), t.copy()), dtype=float, order="C")
        require(
            matrix.shape == (len(s), len(t)),
            f"a kernel must return a matrix of shape {(len(s), len(t))}, got {matrix.shape}",
        )
        require(np.isfinite(matrix).all(), "the kernel returned NaN or infinity")
        return matrix


def adopt_kernel(given: Any) -> Kernel:
    require(callable(given), f"a kernel is a name, a table or a callable, got {given!r}")
    return given if isinstance(given, Kernel) else OwnKernel(given)


@dataclass(frozen=True, eq=False)
class Derived(Kernel):
    """Made from another kernel, whose faults and powers it keeps."""

    kernel: Kernel

    @property
    def is_own(self) -> bool:
        return self.kernel.is_own

    @property
    def interpolates(self) -> bool:  # type: ignore[override]
        return self.kernel.interpolates
