"""What each loss aims at in the population, as a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from svmstudy import population

from .formats import Table

STANDARD_LOSSES: dict[str, Any] = {
    "hinge": "hinge",
    "hinge q=2": {"name": "hinge", "q": 2},
    "hinge q=3": {"name": "hinge", "q": 3},
    **{name: name for name in ("absolute", "squared", "logistic", "deviance", "exponential")},
    **{name: name for name in ("arc_x4", "dwd", "huber", "pinball")},
    **{name: name for name in ("sigmoid", "psi", "truncated_hinge", "zero_one")},
}


def consistency_table(losses: Mapping[str, Any]) -> Table:
    rows = []
    for label, loss in losses.items():
        facts = population.properties(loss)
        flags = {"convex": facts.convex, "consistent": facts.fisher_consistent}
        flags |= {
            "(i)": facts.assumption_i,
            "(ii)": facts.assumption_ii,
            "(iii)": facts.assumption_iii,
        }
        rows.append(
            {"loss": label}
            | {name: "yes" if flag else "no" for name, flag in flags.items()}
            | {f"target({p})": _describe(population.minimiser(loss, p)) for p in (0.5, 0.75, 1)}
            | {"psi(0.5)": float(population.psi_transform(loss, 0.5))}
            | {
                "c": "vacuous"
                if facts.c == 0
                else "none"
                if np.isinf(facts.c)
                else f"{facts.c:.3g}"
            }
        )
    failures = ", ".join(
        f"{machine} {population.simplex_map(machine)[1].mean():.0%}"
        for machine in population.MACHINES
    )
    notes = [
        "(i) V(z) < V(-z) for z > 0. (ii) V'(0) exists and is not zero. (iii) V'' > 0 everywhere.",
        "A range of targets is a tie. c is the least constant in excess risk <= c E|f - target|.",
        f"Share of the three-class simplex where a machine can miss the Bayes rule: {failures}.",
    ]
    return Table(pd.DataFrame(rows), notes)


def _describe(best: population.Minimiser) -> str:
    return f"{best.value + 0.0:.4g}" if best.unique else f"{best.low:.4g} to {best.high:.4g}"
