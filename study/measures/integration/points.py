"""Means over a replicate's test points."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...distributions.quadrature import FEW_DIMENSIONS
from ...learners import Fitted
from ...numerics import FloatArray
from ...sources.base import Projected
from ...sources.replicate import Replicate
from ..case import Case, Nodes
from .totals import MOST_VALUES, Integrand, Totals

MOST_FORMS = 50  # the columns of a linear fit whose joint law is worth finding

Values = Iterator[tuple[int, FloatArray, Nodes, FloatArray]]  # a path's number, f, nodes, weights


def values_at_test_points(
    case: Case, paths: Sequence[Fitted], replicate: Replicate, reads_x: bool = False
) -> Values:
    """In batches. Unless `reads_x`, linear fits in many dimensions get stand-ins for the points,
    at which f and p have the same joint law."""
    worthwhile = case.source.dimension > FEW_DIMENSIONS and case.columns <= MOST_FORMS
    others = {}
    for row, path in enumerate(paths):
        slopes = path.slopes() if worthwhile and not reads_x else None
        if slopes is not None and (projected := replicate.projected(case.columns)):
            yield from _at_features(case, row, path, slopes, projected)
        else:
            others[row] = path
    if others:
        yield from _at_points(case, others, replicate)


def mean_over_points(
    case: Case, integrands: Sequence[Integrand], paths: Sequence[Fitted], replicate: Replicate
) -> FloatArray:
    """The axes are (integrand, path, fit)."""
    values = np.empty((len(integrands), len(paths), len(paths[0].status)))
    apart = [g.reads_x and case.source.dimension > FEW_DIMENSIONS for g in integrands]
    for reads_x in {*apart}:
        chosen = [i for i, each in enumerate(apart) if each == reads_x]
        totals = Totals([integrands[i] for i in chosen], *values.shape[1:])
        for batch in values_at_test_points(case, paths, replicate, reads_x):
            totals.add_shared(*batch)
        values[chosen] = totals.values
    return values


def _slices(count: int, values_at_point: int) -> Iterator[slice]:
    step = max(16, min(2**14, MOST_VALUES // values_at_point))
    return (slice(start, start + step) for start in range(0, count, step))


def _at_points(case: Case, numbered: dict[int, Fitted], replicate: Replicate) -> Values:
    paths = [*numbered.values()]
    for x, p, weight in replicate.test_batches():
        for rows in _slices(len(x), len(paths) * len(paths[0].status) * case.columns):
            nodes = Nodes(case, x[rows], p[rows])
            weights = np.full(len(nodes.x), weight)
            for row, f in zip(numbered, paths[0].values_together(paths, nodes.x), strict=True):
                yield row, f, nodes, weights


def _at_features(
    case: Case, row: int, path: Fitted, slopes: FloatArray, projected: Projected
) -> Values:
    features, p, centre, loadings_of = projected
    loadings = loadings_of(slopes.mT)
    at_centre = path.values(centre[None]).mT
    for rows in _slices(len(p), len(slopes) * case.columns):
        nodes = Nodes(case, features[rows], p[rows])
        f = (at_centre + loadings @ nodes.x.T).mT
        yield row, f, nodes, np.full(len(nodes.x), 1 / len(p))
