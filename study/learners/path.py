"""`fit_path`: one sample, a whole path of penalties."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..components import normal_name
from ..costs import as_cost_matrix
from ..errors import require
from ..fit_status import CERTIFIED_GAP, Status
from ..kernels import KERNELS
from ..losses import LOSSES
from ..numerics import FloatArray, IntArray
from ..sources import Sample
from . import Recipe, learner_for
from .expansion import Expansion
from .inputs import as_labels, as_lambdas, as_points, as_weights
from .machines import BinaryMachine, KernelMachine
from .rules import Rule


@dataclass(frozen=True)
class Fits:
    """The fits of one sample. The first axis of each array follows `lambdas` as they were given.

    f = intercept + K @ coef. With more than two classes `coef` and `intercept` have a last axis
    of classes, or of pairs j < l for pairwise voting. `gap` is the relative duality gap.
    """

    lambdas: FloatArray | None
    coef: FloatArray
    intercept: FloatArray
    objective: FloatArray
    norm2: FloatArray
    n_support: FloatArray
    gap: FloatArray
    status: IntArray
    _expansion: Expansion = field(repr=False)
    _rule: Rule = field(repr=False)

    def decision_function(self, x: ArrayLike) -> FloatArray:
        """f at `x`, with the axes (lambdas, points) or (lambdas, points, classes)."""
        points = as_points(x)
        dimension = self._expansion.sample.x.shape[1]
        require(
            points.shape[1] == dimension,
            f"x has {points.shape[1]} columns, and the fit was made on {dimension}",
        )
        return self._rule.decision(self._expansion.values(points))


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

    A fit that misses the duality gap, or has no solution, is marked in `status` and warned of.

    Parameters
    ----------
    x, y
        Points of the shape (n,) or (n, d), and their labels: ±1, or 0 … k-1.
    loss, kernel
        A name, a table such as ``{"name": "hinge", "q": 2}``, or your own object.
    lambdas
        Positive, in any order. None for the hard margin.
    sample_weight
        Never renormalised. A zero drops the row and keeps nλ.
    cost
        ``cost[true][predicted]``. Its size sets k, so a class may be absent from y.
    multiclass
        "one_vs_rest" or "pairwise", to use a binary loss on k classes.
    operator
        "dense", "low_rank" or "spline", to overrule the choice of Gram operator.

    Returns
    -------
    Fits

    Examples
    --------
    >>> fits = fit_path([0, 1, 2, 3], [-1, -1, 1, 1], loss="hinge", kernel="linear", lambdas=1e-3)
    >>> fits.decision_function([1, 2]).round(6)
    array([[-1.,  1.]])
    """
    points = as_points(x)
    n = len(points)
    require(n, "x is empty")
    labels = as_labels(y, n)
    weight = as_weights(sample_weight, n)
    matrix = as_cost_matrix(cost, max(2, labels.max() + 1))
    require(labels.max() < len(matrix), f"y holds {labels.max()}, beyond the cost matrix")
    scheme = normal_name(multiclass) if multiclass else None
    machine = learner_for(Recipe(LOSSES.build(loss), len(matrix), matrix, scheme, 0.0, operator))
    assert isinstance(machine, KernelMachine)
    penalties = as_lambdas(lambdas, machine.loss.penalised)
    n_lambdas = np.ones(1) if penalties is None else n * penalties

    kept = weight > 0
    sample = Sample(points[kept], labels[kept])
    (path,) = machine.fit([sample], KERNELS.build(kernel), n_lambdas, weight[kept])
    _warn_of(path.status)

    solution = path.solution()
    coef = np.zeros((len(n_lambdas), n, path.solved.coef.shape[2]))
    coef[:, kept] = path.solved.coef
    column = 0 if isinstance(machine, BinaryMachine) else slice(None)
    return Fits(
        lambdas=penalties,
        coef=coef[..., column],
        intercept=path.intercepts()[..., column],
        objective=path.solved.objective / (n if machine.loss.penalised else 1),
        norm2=solution.norm2,
        n_support=solution.n_support,
        gap=solution.gap,
        status=path.status,
        _expansion=path,
        _rule=machine.rule,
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
