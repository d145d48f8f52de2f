"""Least squares: (K + nλ/w) c + b = y with Σc = 0, and its exact leave-one-out values."""

import numpy as np

from ..numerics import FloatArray
from .certificate import certify
from .newton import solve_by_newton
from .problem import WANTED_GAP, NewtonSystem, Problem, Solutions

# The path lengths from which one spectral decomposition beats a factorisation for each λ.
SPECTRAL_FROM = {"dense": 12, "other": 4}


def solve_least_squares(problem: Problem, C: FloatArray) -> Solutions:
    gram, y, weight = problem.gram, problem.y, problem.weight
    long_path = len(C) >= SPECTRAL_FROM["dense" if gram.is_dense else "other"]
    spectrum = gram.spectrum(weight) if long_path else None
    if spectrum is None:
        return solve_by_newton(problem, C)
    values, vectors = spectrum
    share, root, ridge = weight / weight.sum(), np.sqrt(weight), 1 / (2 * C[:, None])
    centred = root * (y - share @ y)
    residual = centred - (centred @ vectors * values / (values + ridge)) @ vectors.T
    coef = root * residual / ridge
    coef -= coef.sum(axis=1, keepdims=True) * share
    solutions = certify(problem, C, coef, (y - gram.multiply(coef)) @ share)
    for row in np.flatnonzero(solutions.gap > 10 * WANTED_GAP).tolist():
        solutions.keep_better(row, solve_by_newton(problem, C[row : row + 1]))
    return solutions


def leave_one_out(problem: Problem, C: float, coef: FloatArray) -> FloatArray:
    """f at each point, from the fit that gives that point no weight and keeps nλ."""
    system = NewtonSystem(problem.gram, 1 / (2 * C * problem.weight))
    return problem.y - coef / system.factor.diagonal()
