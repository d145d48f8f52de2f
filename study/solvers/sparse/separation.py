"""Whether coefficients that bear no penalty can grow for ever without raising the loss."""

import numpy as np
from scipy.optimize import linprog

from ...losses import MarginLoss
from ...numerics import FloatArray
from .problem import Problem

FAR_MARGINS = 2.0 ** np.arange(-4, 13)


def never_rises(loss: MarginLoss) -> bool:
    return bool((np.diff(loss.value(FAR_MARGINS)) <= 0).all())


def falls_for_ever(loss: MarginLoss) -> bool:
    return not loss.corners and never_rises(loss) and loss.derivative(np.full(1, 16.0))[0] < 0


def is_separated(problem: Problem, margin: FloatArray) -> bool:
    """Whether these margins show that no fit is determined. A loss that rises again has its fit
    on a separable sample too, unless the features can match every label."""
    loss = problem.loss
    if not margin.min() > 1e-6:
        return False
    return never_rises(loss) or loss.value(margin).max() <= 1e-10 * loss.value(np.zeros(1))[0]


def has_no_minimum(problem: Problem, free: FloatArray, u: FloatArray) -> bool:
    """Whether the loss falls for ever along some combination of the `free` features: one that
    raises a margin and lowers none. The fit's u vanishes at each point that it raises."""
    if not falls_for_ever(problem.loss):
        return False
    signed, a = (problem.z[free] * problem.y).T, np.abs(u) / problem.weight
    firm = a > 1e-5
    if firm.all() or (firm.any() and np.linalg.matrix_rank(signed[firm]) == signed.shape[1]):
        return False
    total = signed.sum(axis=0)
    bounds = np.append(np.zeros(len(a)), 1.0)
    rise = linprog(-total, np.vstack([-signed, total]), bounds, bounds=(None, None))
    return bool(rise.success and rise.fun < -0.5)
