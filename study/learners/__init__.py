"""How a sample becomes a path of fits."""

from typing import Any

from ..errors import InputError, unknown
from .base import Fitted, Learner, Offer, Recipe
from .linear import LinearBinary, LinearOneVsRest, LinearPairwise
from .machines import BinaryMachine, JointMachine
from .outside import OutsideEstimator
from .reductions import OneVsRest, Pairwise

# The first kind that takes a method's recipe gets it.
LEARNERS: list[type[Learner[Any]]] = [
    OutsideEstimator,
    LinearBinary,
    LinearOneVsRest,
    LinearPairwise,
    JointMachine,
    BinaryMachine,
    OneVsRest,
    Pairwise,
]


def schemes() -> list[str]:
    """The values of the key `multiclass`."""
    return [*dict.fromkeys(kind.scheme for kind in LEARNERS if kind.scheme)]


def learner_for(recipe: Recipe) -> Learner[Any]:
    for kind in LEARNERS:
        if learner := kind.of(recipe):
            return learner
    raise InputError(unknown("multiclass scheme", recipe.multiclass, schemes()))


__all__ = ["LEARNERS", "Fitted", "Learner", "Offer", "Recipe", "learner_for", "schemes"]
