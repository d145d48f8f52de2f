"""Platt's scaling: a logistic curve through held-out values of f."""

import numpy as np
from scipy.special import expit, log_expit, logit

from ..numerics import FloatArray, IntArray

MOST_STEPS = 100


def platt_line(f: FloatArray, labels: IntArray) -> tuple[FloatArray, FloatArray]:
    """For each row of `f`, the slope and intercept of the log odds.

    Labels are moved in from 0 and 1 by Platt's rule, so that a minimum always exists.
    """
    negatives, positives = np.bincount(labels, minlength=2)
    target = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    centre = f.mean(axis=1)
    spread = f.std(axis=1)
    spread[spread <= 1e-12 * np.abs(centre)] = np.inf
    design = np.stack([(f - centre[:, None]) / spread[:, None], np.ones_like(f)], axis=-1)

    def entropy(line: FloatArray) -> FloatArray:
        odds = (design @ line)[..., 0]
        return np.asarray(odds @ (1 - target) - log_expit(odds).sum(axis=1))

    line = np.tile([[0.0], [logit(target.mean())]], (len(f), 1, 1))
    for _ in range(MOST_STEPS):
        p = expit(design @ line)
        hessian = design.mT @ (design * p * (1 - p)) + 1e-12 * np.eye(2)
        step = np.linalg.solve(hessian, design.mT @ (target[:, None] - p))
        if not (np.abs(step) > 1e-10).any():
            break
        allowed = entropy(line) * (1 + 1e-12)
        while (worse := entropy(line + step) > allowed).any():
            step[worse] /= 2
        line += step
    slope = line[:, 0, 0] / spread
    return slope, line[:, 1, 0] - slope * centre
