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
from ..penalties import PENALTIES
from ..sources import Sample
from . import Fitted, Recipe, learner_for
from .expansion import Expansion
from .inputs import as_labels, as_lambdas, as_points, as_weights
from .linear import LinearMachine
from .linear_fits import LinearFits
from .machines import BinaryMachine, KernelMachine
from .rules import Rule

INEXACT_ADVICE = "A larger lambda or a rescaled x is easier to certify."
UNSETTLED_ADVICE = (
    "A loss such as the logistic has none once the large coefficients separate the sample. "
    "Use a larger lambda."
)
NOT_SEPARABLE = "the sample is not separable with this kernel, so no hard-margin fit exists"
SEPARABLE = 'the sample is separable, so penalty="none" determines no fit. Use another penalty'


@dataclass(frozen=True)
class Fits:
    """The fits of one sample. The first axis of each array follows `lambdas` as they were given.

    f = intercept + K @ coef, and for the linear kernel f = intercept + x @ beta. Under a penalty
    other than "l2" only the second holds, and `coef` is None. With more than two classes these
    have a last axis of classes, or of pairs j < l for pairwise voting. `gap` is the relative
    duality gap.
    """

    lambdas: FloatArray | None
    coef: FloatArray | None
    intercept: FloatArray
    objective: FloatArray
    norm2: FloatArray
    n_support: FloatArray
    gap: FloatArray
    status: IntArray
    _expansion: Fitted = field(repr=False)
    _rule: Rule = field(repr=False)

    @property
    def beta(self) -> FloatArray:
        """The coefficients of a linear fit, with the axes (lambdas, features)."""
        if (slopes := self._expansion.slopes()) is None:
            raise AttributeError(
                'only a fit with kernel="linear" has a coefficient for each feature'
            )
        return slopes.reshape(*slopes.shape[:2], *self.intercept.shape[1:])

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
    penalty: Any = "l2",
    sample_weight: ArrayLike | None = None,
    cost: ArrayLike | None = None,
    multiclass: str | None = None,
    operator: str = "auto",
) -> Fits:
    """Minimise (1/n) Σ w_i V(y_i f(x_i)) + λ‖h‖² over f = b + h, for each λ.

    A fit that misses the duality gap, or has no solution, is marked in `status` and warned of.

    Parameters
    ----------
    x, y
        Points of the shape (n,) or (n, d), and their labels: ±1, or 0 … k-1.
    loss, kernel
        A name, a table such as ``{"name": "hinge", "q": 2}``, or your own object.
    lambdas
        Positive, in any order. None for the hard margin and for ``penalty="none"``.
    penalty
        For the linear kernel and a convex binary loss, ``Σ P(|β_j|)`` in place of λ‖h‖²: "l1",
        "elastic_net", "scad", "mcp" or "none", or a table such as ``{"name": "scad", "a": 3}``.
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
    recipe = Recipe(LOSSES.build(loss), len(matrix), matrix, scheme, 0.0, operator)
    machine = learner_for(recipe._replace(penalty=PENALTIES.build(penalty)))
    assert isinstance(machine, KernelMachine)
    penalties = as_lambdas(lambdas, machine.has_lambda)
    n_lambdas = np.ones(1) if penalties is None else n * penalties

    kept = weight > 0
    samples = [Sample(points if kept.all() else points[kept], labels[kept])]
    column = 0 if isinstance(machine, BinaryMachine) else slice(None)
    path: Expansion | LinearFits
    if isinstance(machine, LinearMachine):
        (path,) = machine.fit(samples, KERNELS.build(kernel), n_lambdas, weight[kept], n)
        solution, coef = path.solution(), None
    else:
        (path,) = machine.fit(samples, KERNELS.build(kernel), n_lambdas, weight[kept])
        objective = path.solved.objective / (n if machine.has_lambda else 1)
        solution = path.solution()._replace(objective=objective)
        coef = np.zeros((len(n_lambdas), n, path.solved.coef.shape[2]))
        coef[:, kept] = path.solved.coef
        coef = coef[..., column]
    _warn_of(path.status, machine)
    return Fits(
        lambdas=penalties,
        coef=coef,
        intercept=path.intercepts()[..., column],
        status=path.status,
        _expansion=path,
        _rule=machine.rule,
        **solution._asdict(),
    )


def _warn_of(status: IntArray, machine: KernelMachine) -> None:
    penalty = machine.recipe.penalty
    if inexact := np.count_nonzero(status == Status.INEXACT.value):
        missed, advice = f"a duality gap of {CERTIFIED_GAP:g}", INEXACT_ADVICE
        if penalty and not penalty.convex:
            missed, advice = "a local minimum", UNSETTLED_ADVICE
        warnings.warn(
            f"{inexact} of {len(status)} fits did not reach {missed} and have status 1. {advice}",
            RuntimeWarning,
            stacklevel=3,
        )
    if (status == Status.NOT_SEPARABLE.value).any():
        message = SEPARABLE if penalty else NOT_SEPARABLE
        warnings.warn(f"{message} (status 5)", RuntimeWarning, stacklevel=3)
