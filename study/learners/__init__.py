"""How a sample becomes a path of fits: a base learner, inside any wrappers."""

from typing import Any

import numpy as np

from ..errors import InputError, unknown
from .base import Fitted, LambdaPath, Learner, Offer, Recipe
from .kernel_machines import AngleMachine, BinaryMachine, JointMachine, KernelMachine
from .linear import LinearMachine, SparseRows
from .outside import OutsideEstimator
from .own_method import OwnMethod
from .platt import Platt
from .reductions import REDUCTIONS
from .standardized import Standardized
from .wrappers import Threshold, Ties

# The first kind that takes a method's recipe gets it.
LEARNERS: list[type[Learner[Any]]] = [
    OwnMethod,
    OutsideEstimator,
    LinearMachine,
    JointMachine,
    BinaryMachine,
    AngleMachine,
]


def schemes() -> list[str]:
    """The values of the key `multiclass`."""
    return [*REDUCTIONS, *(kind.scheme for kind in LEARNERS if kind.scheme)]


def learner_for(recipe: Recipe) -> Learner[Any]:
    if reduction := REDUCTIONS.get(recipe.multiclass or ""):
        # The reduction weights the points, so its binary fits have equal costs.
        cost = None if recipe.cost is None else 1 - np.eye(2)
        binary = _base_learner(recipe._replace(classes=2, cost=cost, multiclass=None))
        learner: Learner[Any] = reduction(binary, recipe)
    else:
        learner = _base_learner(recipe)
    if recipe.threshold or recipe.sweeps_threshold:
        learner = Threshold(learner, recipe.threshold)
    if recipe.loss or recipe.own_function:
        learner = Ties(learner)
    if recipe.standardize:
        learner = Standardized(learner)
    return Platt(learner) if recipe.platt else learner


def _base_learner(recipe: Recipe) -> Learner[Any]:
    for kind in LEARNERS:
        if learner := kind.of(recipe):
            return SparseRows(learner) if isinstance(learner, KernelMachine) else learner
    raise InputError(unknown("multiclass scheme", recipe.multiclass, schemes()))


__all__ = [
    "LEARNERS",
    "Fitted",
    "LambdaPath",
    "Learner",
    "Offer",
    "Recipe",
    "learner_for",
    "schemes",
]
