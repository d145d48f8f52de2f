"""A user's own metric, as one more measure."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import require
from ..numerics import FloatArray
from .base import Measure, mean_of
from .case import Nodes
from .integration.totals import Integrand


def own_measure(name: str, function: Callable[..., Any]) -> Measure:
    """E function(f(X), p(X), X). The function gets copies, of one fit's values at many points."""

    def at_nodes(f: FloatArray, nodes: Nodes) -> FloatArray:
        p = nodes.p[:, 1] if nodes.p.shape[1] == 2 else nodes.p
        fits = f.reshape(-1, *f.shape[-2:])
        decide = nodes.case.learner.rule.decision
        values = np.array(
            [np.array(function(decide(fit).copy(), p.copy(), nodes.x.copy())) for fit in fits],
            dtype=float,
        )
        require(
            values.shape == fits.shape[:2],
            f"a metric must return one value for each point, got the shape {values.shape[1:]}",
        )
        return values.reshape(f.shape[:-1])

    integrand = Integrand(at_nodes, of_decision_values=True, reads_x=True)
    return mean_of(name, [integrand], name, oracle=None, better=None)
