"""The field `curve`: f at points that all replicates, sizes and methods share."""

from functools import lru_cache

import numpy as np

from ..learners import Offer
from ..numerics import FloatArray
from ..sources import Source
from .base import measure
from .case import Case, Nodes
from .trial import Trial

POINTS = 128
MOST_COORDINATES = 4  # of the points, that a store records


@lru_cache(maxsize=8)
def fixed_points(source: Source) -> tuple[FloatArray, FloatArray]:
    """They have equal weights under the law of X, so a mean over them stands for an integral."""
    return source.even_points(POINTS)


def _axes(case: Case) -> dict[str, range]:
    classes = case.source.classes
    points = {"point": range(1, len(fixed_points(case.source)[1]) + 1)}
    return points | ({"label": range(classes)} if classes > 2 else {})


def _coordinates(case: Case) -> dict[str, FloatArray]:
    x, p = fixed_points(case.source)
    found = {}
    if (dimension := x.shape[1]) <= MOST_COORDINATES:
        found = {f"curve_x{j + 1 if dimension > 1 else ''}": x[:, j] for j in range(dimension)}
    if case.source.knows_p and Offer.TARGET in case.offers:
        target = Nodes(case, x, p).minimum.target.reshape(len(x), -1)
        with np.errstate(invalid="ignore"):
            found["curve_target"] = case.learner.decision.shown(target)
    return found


@measure("f at fixed points", better=None, axes=_axes, coordinates=_coordinates)
def curve(trial: Trial) -> FloatArray:
    x = fixed_points(trial.case.source)[0]
    if (fitted := trial.fitted.decision_values()) is None:
        return np.full((len(trial.fitted.status), *map(len, _axes(trial.case).values())), np.nan)
    return trial.case.learner.decision.shown(fitted.values(x))
