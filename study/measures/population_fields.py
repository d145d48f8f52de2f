"""The fields that judge a fit against the population.

In an integrand, `f` has the fitted columns on its last axis and the nodes on the one before.
"""

import numpy as np

from ..losses.power import Hinge
from ..numerics import FloatArray, IntArray, compiled
from .base import integral, measure
from .case import Nodes
from .integration.means import exact_regret
from .integration.totals import Integrand
from .needs import (
    BOUNDED_TARGET,
    KNOWN_P,
    MARGIN,
    MORE_CLASSES,
    NO_OUTLIERS,
    PROBABILITY,
    SQUARE_INTEGRABLE_TARGET,
    SURROGATE,
    TWO_CLASSES,
)
from .trial import Trial

HINGE = Hinge()


@compiled
def pick(predicted: IntArray, by_class: FloatArray) -> FloatArray:
    """For each fit and node, the entry of its class. NumPy's `where` takes five times as long."""
    out = np.empty(predicted.shape)
    first, second = by_class[0], by_class[1]
    for fit in range(len(predicted)):
        labels, row = predicted[fit], out[fit]
        if len(by_class) == 2:
            for i in range(row.size):
                row[i] = first[i] * (1 - labels[i]) + second[i] * labels[i]
        else:
            for i in range(row.size):
                row[i] = by_class[labels[i], i]
    return out


def regret(f: FloatArray, nodes: Nodes) -> FloatArray:
    predicted = nodes.case.learner.decision.predict(f)
    rows = np.ascontiguousarray(predicted).reshape(-1, len(nodes.p))
    return pick(rows, nodes.regret).reshape(predicted.shape)


REGRET = Integrand(regret, closed_form=exact_regret)


@measure("risk", integrands=[REGRET], oracle=True, default=True)
def risk(trial: Trial) -> FloatArray:
    return trial.case.source.least_risk + trial.integrals[REGRET]


@measure("excess risk", integrands=[REGRET], needs=[KNOWN_P], oracle=True, default=True)
def excess_risk(trial: Trial) -> FloatArray:
    return trial.integrals[REGRET]


@integral("excess risk where no class has a majority", needs=[KNOWN_P, MORE_CLASSES])
def excess_risk_no_majority(f: FloatArray, nodes: Nodes) -> FloatArray:
    return np.where(nodes.p.max(axis=1) < 0.5, regret(f, nodes), 0.0)


@integral("false negative rate", needs=[TWO_CLASSES], given_class=1, shown="mean")
def false_negative_rate(f: FloatArray, nodes: Nodes) -> FloatArray:
    return np.asarray(nodes.case.learner.decision.predict(f) == 0, dtype=float)


@integral("false positive rate", needs=[TWO_CLASSES], given_class=0, shown="mean")
def false_positive_rate(f: FloatArray, nodes: Nodes) -> FloatArray:
    return np.asarray(nodes.case.learner.decision.predict(f) == 1, dtype=float)


@integral("excess surrogate risk", needs=[KNOWN_P, SURROGATE], default=True)
def excess_surrogate_risk(f: FloatArray, nodes: Nodes) -> FloatArray:
    excess = nodes.case.learner.surrogate.conditional_risk(f, nodes.mass)
    excess -= nodes.minimum.risk
    # NaN is 0 times an overflow, in the term of a class that never occurs.
    return np.fmax(excess, 0, out=excess)


@integral("GCKL", needs=[MARGIN], default=True)
def gckl(f: FloatArray, nodes: Nodes) -> FloatArray:
    return HINGE.conditional_risk(f[..., 0], nodes.costs[1], nodes.costs[0])


@integral(
    "squared L2 error",
    needs=[KNOWN_P, MARGIN, SURROGATE, SQUARE_INTEGRABLE_TARGET],
    follows_target=True,
    default=True,
)
def l2_squared(f: FloatArray, nodes: Nodes) -> FloatArray:
    error: FloatArray = f[..., 0] - nodes.target
    return np.square(error, out=error)


@integral(
    "largest error",
    needs=[KNOWN_P, MARGIN, PROBABILITY, BOUNDED_TARGET],
    follows_target=True,
    is_maximum=True,
)
def sup_error(f: FloatArray, nodes: Nodes) -> FloatArray:
    return np.asarray(np.abs(f[..., 0] - nodes.target))


@measure(
    "GCKL at the design points", needs=[KNOWN_P, MARGIN, NO_OUTLIERS], oracle=True, default=True
)
def gckl_design(trial: Trial) -> FloatArray:
    negative, positive = trial.replicate.sampled_p
    on_negative, on_positive = trial.case.class_costs.tolist()
    f = trial.at_sample[..., 0]
    risks = HINGE.conditional_risk(f, on_positive * positive, on_negative * negative)
    return np.asarray(risks.sum(axis=1) / len(positive))
