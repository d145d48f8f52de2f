"""Means over a replicate's test points."""

from collections.abc import Sequence

import numpy as np

from ...learners import Fitted
from ...numerics import FloatArray
from ..case import Case, Nodes
from .totals import MOST_VALUES, Integrand, Totals


def mean_over_points(
    case: Case,
    integrands: Sequence[Integrand],
    paths: Sequence[Fitted],
    x: FloatArray,
    p: FloatArray,
) -> FloatArray:
    """The axes are (integrand, path, fit)."""
    fits = len(paths[0].status)
    totals = Totals(integrands, len(paths), fits)
    values_at_point = len(paths) * fits * case.columns
    step = max(16, min(2**14, MOST_VALUES // values_at_point))
    for start in range(0, len(x), step):
        nodes = Nodes(case, x[start : start + step], p[start : start + step])
        weight = np.full(len(nodes.x), 1 / len(x))
        for path, f in enumerate(paths[0].values_together(paths, nodes.x)):
            totals.add_shared(path, f, nodes, weight)
    return totals.values
