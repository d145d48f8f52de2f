"""`fit_path`: one sample, a whole path of penalties."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..components import normal_name
from ..costs import as_cost_matrix
from ..errors import require
from ..fit_status import CERTIFIED_GAP, Status
from ..kernels import KERNELS
from ..losses import LOSSES
from .fits import Expansion, Fits
from .inputs import as_labels, as_lambdas, as_points, as_weights
from .machine import Machine


def fit_path(
    x: ArrayLike,
    y: ArrayLike,
    *,
    loss: Any,
    kernel: Any,
    lambdas: ArrayLike | None,
    sample_weight: ArrayLike | None = None,
    cost: ArrayLike | None = None,
    multiclass: str | None = None,
    operator: str = "auto",
) -> Fits:
    """Minimise (1/n) Σ w_i V(y_i f(x_i)) + λ|h|² over f = b + h, for each λ.

    x: (n,) or (n, d).  y: ±1, or 0 … k-1.
    loss, kernel: a name, a table such as {"name": "hinge", "q": 2}, or your own object.
    lambdas: positive, in any order; None for the hard margin.
    sample_weight: never renormalised. A zero drops the row and keeps nλ.
    cost: cost[true][predicted]. Its size sets k, so a class may be absent from y.
    multiclass: "one_vs_rest" or "pairwise", to use a binary loss on k classes.
    operator: "dense", "low_rank" or "spline", to overrule the choice of Gram operator.

    A fit that misses the duality gap, or has no solution, is marked in `status` and warned of.
    """
    points = as_points(x)
    n = len(points)
    require(n, "x is empty")
    labels, weight = as_labels(y, n), as_weights(sample_weight, n)
    matrix = as_cost_matrix(cost, max(2, labels.max() + 1))
    require(labels.max() < len(matrix), f"y holds {labels.max()}, beyond the cost matrix")
    machine = Machine(LOSSES.build(loss), matrix, multiclass and normal_name(multiclass), operator)
    penalties = as_lambdas(lambdas, machine.loss.penalised)
    n_lambdas = np.ones(1) if penalties is None else n * penalties

    kept = weight > 0
    make_gram = partial(machine.gram, KERNELS.build(kernel), points[kept], len(n_lambdas))
    gram = make_gram()
    solved = machine.solve(gram, labels[kept], weight[kept], n_lambdas)
    _warn_of(solved.status)

    coef = np.zeros((len(n_lambdas), n, solved.coef.shape[2]))
    coef[:, kept] = solved.coef
    offset = np.column_stack([gram.offset(column) for column in solved.coef.transpose(2, 0, 1)])
    column = 0 if machine.is_binary else slice(None)
    return Fits(
        lambdas=penalties,
        coef=coef[..., column],
        intercept=(solved.intercept - offset)[..., column],
        objective=solved.objective / (n if machine.loss.penalised else 1),
        norm2=solved.norm2(),
        n_support=machine.support_counts(solved),
        gap=solved.gap,
        status=solved.status,
        _expansion=Expansion(
            gram.kernel, gram.x, gram, make_gram, machine.rule, solved.coef, solved.intercept
        ),
    )


def _warn_of(status: np.ndarray[Any, Any]) -> None:
    if inexact := np.count_nonzero(status == Status.INEXACT.value):
        warnings.warn(
            f"{inexact} of {len(status)} fits did not reach a duality gap of {CERTIFIED_GAP:g} "
            "and have status 1. A larger lambda or a rescaled x is easier to certify.",
            RuntimeWarning,
            stacklevel=3,
        )
    if (status == Status.NOT_SEPARABLE.value).any():
        warnings.warn(
            "the sample is not separable with this kernel, so no hard-margin fit exists (status 5)",
            RuntimeWarning,
            stacklevel=3,
        )
