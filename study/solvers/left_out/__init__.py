"""Exact leave-one-out values, from refits that start at the fit of the whole sample."""

import numpy as np

from ...numerics import FloatArray
from ..least_squares import leave_one_out
from ..problem import Problem, Solutions
from .homotopy import left_out_of_box
from .smooth import left_out_of_smooth


def left_out_values(problem: Problem, C: FloatArray, fits: Solutions) -> FloatArray:
    """Each fit's f at each point, without that point and with C kept. `fits` has one column.

    NaN marks a value that was not certified here, and needs a fit of its own.
    """
    loss, y = problem.loss, problem.y
    coef = fits.coef[..., 0]
    f = fits.fitted[..., 0] + fits.intercept
    if loss.structure == "quadratic":
        return leave_one_out(problem, C, coef)
    values = np.full(f.shape, np.nan)
    if min((y > 0).sum(), (y < 0).sum()) < 2 or not problem.gram.is_definite:
        return values
    if loss.structure == "box" and len(problem.corners.kinks) == 1:
        return left_out_of_box(problem, C, coef)
    if loss.structure == "smooth":
        return left_out_of_smooth(problem, C, coef, f)
    if loss.structure == "hard_margin":
        return np.where(coef == 0, f, np.nan)
    return values
