"""A path's values at a replicate's test points, and means over them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...distributions.base import WIDE
from ...distributions.quadrature import FEW_DIMENSIONS
from ...learners import Fitted
from ...learners.base import ByDistance
from ...numerics import FloatArray
from ...sources.base import Batch, Line, Projected
from ...sources.replicate import Replicate
from ..case import Case, Nodes
from ..trial import Trial
from .panels import PROBES, Panels, truth_edges
from .totals import MOST_VALUES, Integrand, Totals

PARTS_OF_A_PANEL = 64
MOST_FORMS = 50  # the columns of a linear fit whose joint law is worth finding
MOST_ROWS = 1024  # the same for the distances to a sample

Values = Iterator[tuple[int, FloatArray, Nodes, FloatArray]]  # a path's number, f, nodes, weights


def values_at_test_points(
    case: Case, paths: Sequence[Fitted], replicate: Replicate, reads_x: bool = False
) -> Values:
    """In batches. Unless `reads_x`, linear and radial fits in many dimensions get stand-ins for
    the points, at which f and p have the same joint law."""
    source = case.source
    worthwhile = source.dimension > FEW_DIMENSIONS and case.columns <= MOST_FORMS
    others = {}
    for row, path in enumerate(paths):
        if (slopes := path.slopes() if worthwhile and not reads_x else None) is None:
            others[row] = path
        elif projected := replicate.projected(case.columns):
            yield from _at_features(case, row, path, slopes, projected)
        elif forms := source.linear_forms(replicate, slopes.mT.reshape(-1, source.dimension)):
            yield from _at_forms(case, row, path, forms)
        else:
            others[row] = path
    radial = {} if reads_x else _by_distance(case, others)
    if radial and (batches := source.distances(replicate, *next(iter(radial.values()))[:2])):
        yield from _at_distances(case, radial, len(paths[0].status), batches)
        others = {row: path for row, path in others.items() if row not in radial}
    if others:
        yield from _at_points(case, others, replicate)


def _by_distance(case: Case, paths: dict[int, Fitted]) -> dict[int, ByDistance]:
    """The paths have the same x, and so the same distances."""
    if case.source.dimension <= WIDE:
        return {}
    most = min(MOST_ROWS, case.source.dimension // 2)
    found = ((row, path.by_distance()) for row, path in paths.items())
    return {row: radial for row, radial in found if radial and radial.x.shape[0] <= most}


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
        for rows in _slices(len(p), len(paths) * len(paths[0].status) * case.columns):
            nodes = Nodes(case, x[rows], p[rows])
            weights = np.full(len(nodes.p), weight)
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


def _at_forms(case: Case, row: int, path: Fitted, batches: Iterator[Batch]) -> Values:
    at_origin = path.values(np.zeros((1, case.source.dimension)))
    for forms, p, weight in batches:
        f = at_origin + forms.reshape(len(p), -1, case.columns).swapaxes(0, 1)
        yield row, f, Nodes(case, forms, p), np.full(len(p), weight)


def _at_distances(
    case: Case, paths: dict[int, ByDistance], fits: int, batches: Iterator[Batch]
) -> Values:
    for squares, p, weight in batches:
        for rows in _slices(len(p), fits * case.columns):
            nodes = Nodes(case, squares[rows], p[rows])
            for row, path in paths.items():
                yield row, path.values(nodes.x), nodes, np.full(len(nodes.x), weight)


class Evaluated(NamedTuple):
    """A path at all the test points at once, for what is not a mean over X.

    `f` has the axes (fit, point, column). `x` is empty unless it was asked for.
    """

    f: FloatArray
    x: FloatArray
    p: FloatArray
    weight: FloatArray


def at_equal_weights(trial: Trial, path: Fitted, reads_x: bool = False) -> Evaluated:
    """In one dimension the points are the middles of 2^14 intervals of equal mass."""
    if line := trial.case.line:
        x, p = line.at(PROBES[:, None])
        return Evaluated(path.values(x), x, p, np.full(len(x), 1 / len(x)))
    batches = values_at_test_points(trial.case, [path], trial.replicate, reads_x)
    parts = [(f, at.x if reads_x else np.empty(0), at.p, weight) for _, f, at, weight in batches]
    fs, xs, *others = zip(*parts, strict=True)
    x = sparse.vstack(xs) if sparse.issparse(xs[0]) else np.concatenate(xs)
    return Evaluated(np.concatenate(fs, axis=1), x, *map(np.concatenate, others))


def following_p(trial: Trial, path: Fitted) -> Evaluated:
    """In one dimension the intervals are cut further where p turns fast, as for a rare class."""
    case = trial.case
    if not case.line:
        return at_equal_weights(trial, path)
    panels = _fine_panels(case, case.line)
    x, p = case.line.at((panels.left + panels.width / 2)[:, None])
    return Evaluated(path.values(x), x, p, panels.width)


def _fine_panels(case: Case, line: Line) -> Panels:
    of_truth = Panels.between(truth_edges(case, line, 8, False))
    parts = max(1, min(PARTS_OF_A_PANEL, len(PROBES) // len(of_truth.left)))
    return Panels.between(
        np.union1d(of_truth.split(parts).left, np.linspace(0, 1, len(PROBES) + 1))
    )
