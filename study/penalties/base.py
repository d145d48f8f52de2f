"""What every penalty offers."""

from abc import ABC, abstractmethod

from ..numerics import FloatArray


class Penalty(ABC):
    """P(t) on the size t of each coefficient: a concave part, plus `ridge` times λt²."""

    convex = True  # then the concave part is a straight line
    has_lambda = True

    @abstractmethod
    def slope(self, size: FloatArray, lam: FloatArray | float) -> FloatArray:
        """The derivative of the concave part."""

    def value(self, size: FloatArray, lam: FloatArray | float) -> FloatArray:
        return size * (self.slope(size, lam) + self.ridge * lam * size)

    @property
    def ridge(self) -> float:
        return 0.0
