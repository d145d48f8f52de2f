"""The median heuristic, which gives a radial kernel's width in units of the sample's spread."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from ..components import normal_name
from ..errors import require
from ..numerics import FloatArray

MOST_POINTS = 4096  # a larger sample is thinned evenly
MOST_CACHED = 2**20  # entries of x


def median_distance(x: FloatArray) -> float:
    """Over all pairs. Where most of them coincide it is over the others, and 1 if all do."""
    if len(x) > MOST_POINTS:
        x = x[np.linspace(0, len(x) - 1, MOST_POINTS).astype(int)]
    find = _median if x.size <= MOST_CACHED else _median.__wrapped__
    return find(np.asarray(x, dtype=float).tobytes(), x.shape[1])


@lru_cache(maxsize=8)  # for the other σ of a sample and of its folds
def _median(points: bytes, dimension: int) -> float:
    distances = pdist(np.frombuffer(points).reshape(-1, dimension))
    if not distances.any():
        return 1.0
    return float(np.median(distances) or np.median(distances[distances > 0]))


def with_unit(table: dict[str, Any]) -> dict[str, Any]:
    """`sigma = "median"` is short for a sigma of 1 in that unit."""

    def is_median(value: Any) -> bool:
        return isinstance(value, str) and normal_name(value) == "median"

    sigma = table.get("sigma")
    listed = [*sigma] if isinstance(sigma, list | tuple) else [sigma]
    if any(map(is_median, listed)):
        require(len(listed) == 1, 'for multiples of the median, list them and add unit = "median"')
        return {"unit": "median"} | table | {"sigma": 1.0}
    return table | {"unit": "median"} if is_median(table.get("unit")) else table
