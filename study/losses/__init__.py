"""Losses of the margin z = y f(x), and the multicategory hinge losses."""

from ..components import Registry
from .base import Loss, MarginLoss, is_convex_binary
from .formula import formula_loss
from .likelihood import Deviance, Exponential, Logistic
from .multicategory import CrammerSinger, LeeLinWahba, MulticategoryLoss, WestonWatkins
from .nonconvex import Psi, Sigmoid, TruncatedHinge
from .own import adopt_loss
from .pinball import Pinball
from .power import Absolute, ArcX4, HardMargin, Hinge, Squared
from .soft import Dwd, Huber, Lum

LOSSES: Registry[Loss] = Registry(
    "loss",
    {
        "hinge": Hinge,
        "absolute": Absolute,
        "squared": Squared,
        "logistic": Logistic,
        "deviance": Deviance,
        "exponential": Exponential,
        "arc_x4": ArcX4,
        "dwd": Dwd,
        "lum": Lum,
        "huber": Huber,
        "pinball": Pinball,
        "hard_margin": HardMargin,
        "sigmoid": Sigmoid,
        "psi": Psi,
        "truncated_hinge": TruncatedHinge,
        "llw": LeeLinWahba,
        "weston_watkins": WestonWatkins,
        "crammer_singer": CrammerSinger,
    },
    adopt_loss,
    of_formula=formula_loss,
)

__all__ = ["LOSSES", "Loss", "MarginLoss", "MulticategoryLoss", "is_convex_binary"]
