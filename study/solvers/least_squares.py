"""Least squares: (K + nλ/w) c + b = y with Σc = 0, and its exact leave-one-out values."""

from collections.abc import Iterator

import numpy as np

from ..numerics import FloatArray
from .certificate import certify
from .newton import solve_by_newton
from .problem import WANTED_GAP, Problem, Solutions, least_noise

MOST_TOGETHER = 2**16  # points, over all the systems that are factored in one call


def solve_by_factoring(problem: Problem, C: FloatArray) -> Solutions:
    """For an operator that factors the systems of a whole path together."""
    coef = np.vstack([_factored(problem, noise) for noise in _noises(problem, C)])
    return _certified(problem, C, coef)


def solve_by_spectrum(problem: Problem, C: FloatArray) -> Solutions:
    """One spectral decomposition serves the whole path."""
    values, vectors = problem.gram.spectrum(problem.weight)
    root, ridge = np.sqrt(problem.weight), 1 / (2 * C[:, None])
    centred = root * (problem.y - np.average(problem.y, weights=problem.weight))
    residual = centred - (centred @ vectors * values / (values + ridge)) @ vectors.T
    return _certified(problem, C, root * residual / ridge)


def _certified(problem: Problem, C: FloatArray, coef: FloatArray) -> Solutions:
    """Newton's method solves again where the gap is not yet small."""
    share = problem.weight / problem.weight.sum()
    coef -= coef.sum(axis=1, keepdims=True) * share
    solutions = certify(problem, C, coef, (problem.y - problem.gram.multiply(coef)) @ share)
    for row in np.flatnonzero(solutions.gap > 10 * WANTED_GAP).tolist():
        solutions.keep_better(row, solve_by_newton(problem, C[row : row + 1]))
    return solutions


def _noises(problem: Problem, C: FloatArray) -> Iterator[FloatArray]:
    """nλ/w along the path, in the portions that the operator factors at once."""
    gram = problem.gram
    step = max(1, MOST_TOGETHER // gram.n) if gram.factors_together else 1
    for start in range(0, len(C), step):
        noise = np.maximum(
            0.5 / np.outer(C[start : start + step], problem.weight), least_noise(gram)
        )
        yield noise if gram.factors_together else noise[0]


def _factored(problem: Problem, noise: FloatArray) -> FloatArray:
    """One step of refinement wins back the digits that a small λ costs the factor."""
    factor, share = problem.gram.factor(noise), problem.weight / problem.weight.sum()
    coef = factor.solve(problem.y - share @ problem.y)
    coef -= coef.sum(axis=1, keepdims=True) * share
    residual = problem.y - problem.gram.multiply(coef) - noise * coef
    return coef + factor.solve(residual - (residual @ share)[:, None])


def leave_one_out(problem: Problem, C: FloatArray, coef: FloatArray) -> FloatArray:
    """Each fit's f at each point, from the fit that gives that point no weight and keeps nλ."""
    diagonals = [problem.gram.factor(noise).diagonal() for noise in _noises(problem, C)]
    return np.asarray(problem.y - coef / np.vstack(diagonals))
