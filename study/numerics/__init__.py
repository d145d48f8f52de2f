"""Array types, the compiler and the memory guard that the numerical code shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .compiler import compiled
from .memory import available_memory, require_square_memory

__all__ = [
    "EPSILON",
    "TIE",
    "BoolArray",
    "FloatArray",
    "IntArray",
    "Points",
    "available_memory",
    "compiled",
    "require_square_memory",
]

# NumPy's stubs lose the dtype in most arithmetic, so these names only document it.
FloatArray = NDArray[Any]
IntArray = NDArray[Any]
BoolArray = NDArray[Any]
Points = Any  # a row for each point: a FloatArray, or one of SciPy's CSR arrays

TIE = 1e-9  # the share of a margin to which the solvers settle a value of f
EPSILON = float(np.finfo(np.float64).eps)
