"""A path's values at all the test points at once, for what is not a mean over X."""

from typing import NamedTuple

import numpy as np

from ...learners import Fitted
from ...numerics import FloatArray
from ...sources.truth import Truth
from ..case import Case
from ..trial import Trial
from .means import is_on_line
from .panels import PROBES, Panels, truth_edges
from .points import values_at_test_points

PARTS_OF_A_PANEL = 64


class Whole(NamedTuple):
    """`f` has the axes (fit, point, column). `x` is empty unless it was asked for."""

    f: FloatArray
    x: FloatArray
    p: FloatArray
    weight: FloatArray


def at_equal_weights(trial: Trial, path: Fitted, reads_x: bool = False) -> Whole:
    """In one dimension the points are the middles of 2^14 intervals of equal mass."""
    source = trial.case.source
    if isinstance(source, Truth) and is_on_line(trial.case):
        x, p = source.at(PROBES[:, None])
        return Whole(path.values(x), x, p, np.full(len(x), 1 / len(x)))
    batches = values_at_test_points(trial.case, [path], trial.replicate, reads_x)
    parts = [(f, at.x if reads_x else np.empty(0), at.p, weight) for _, f, at, weight in batches]
    fs, *others = zip(*parts, strict=True)
    return Whole(np.concatenate(fs, axis=1), *map(np.concatenate, others))


def following_p(trial: Trial, path: Fitted) -> Whole:
    """In one dimension the intervals are cut further where p turns fast, as for a rare class."""
    case = trial.case
    if not (isinstance(case.source, Truth) and is_on_line(case)):
        return at_equal_weights(trial, path)
    panels = _fine_panels(case, case.source)
    x, p = case.source.at((panels.left + panels.width / 2)[:, None])
    return Whole(path.values(x), x, p, panels.width)


def _fine_panels(case: Case, truth: Truth) -> Panels:
    of_truth = Panels.between(truth_edges(case, truth, 8, False))
    parts = max(1, min(PARTS_OF_A_PANEL, len(PROBES) // len(of_truth.left)))
    return Panels.between(
        np.union1d(of_truth.split(parts).left, np.linspace(0, 1, len(PROBES) + 1))
    )
