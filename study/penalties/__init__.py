"""Penalties on the coefficients of a linear machine."""

from typing import Any

from ..components import Registry
from ..errors import require
from .base import Penalty
from .concave import Mcp, Scad
from .convex import L1, L2, ElasticNet, NoPenalty


def _adopt(given: Any) -> Penalty | None:
    require(isinstance(given, Penalty), f"a penalty is a name or a table, got {given!r:.80}")
    return given  # type: ignore[no-any-return]


PENALTIES: Registry[Penalty | None] = Registry(
    "penalty",
    {"l2": L2, "l1": L1, "elastic_net": ElasticNet, "scad": Scad, "mcp": Mcp, "none": NoPenalty},
    _adopt,
)

__all__ = ["PENALTIES", "Penalty"]
