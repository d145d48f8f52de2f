"""`fit_path`: one sample, a whole path of penalties."""

import json
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from .components import normal_name
from .costs import as_cost_matrix
from .errors import require
from .fit_status import CERTIFIED_GAP, Status
from .kernels import KERNELS, Kernel
from .learners import Fitted, LambdaPath, Learner, Recipe, learner_for
from .learners.decisions import Decision, Largest, Sign, Votes
from .learners.inputs import as_labels, as_lambdas, as_penalty_weights, as_points, as_weights
from .learners.kernel_fits import Expansion
from .learners.linear_rules import Affine
from .learners.own_method import InnerFit, report_inner_fit
from .losses import LOSSES
from .numerics import FloatArray, IntArray
from .penalties import PENALTIES
from .pickles import FITS_VERSION
from .sources import Sample

DECISIONS: dict[str, Callable[..., Decision]] = {"sign": Sign, "largest": Largest, "votes": Votes}
INEXACT_ADVICE = "A larger lambda or a rescaled x is easier to certify."
UNSETTLED_ADVICE = (
    "A loss such as the logistic has none once the large coefficients separate the sample. "
    "Use a larger lambda."
)
NOT_SEPARABLE = "the sample is not separable with this kernel, so no hard-margin fit exists"
SEPARABLE = 'the sample is separable, so penalty="none" determines no fit. Use another penalty'
FREELY_SEPARABLE = (
    "the variables whose penalty weight is 0 separate the sample, so no fit is determined. "
    "Give them a positive weight"
)


class Unpickled(Fitted):
    """A path made again from the plain data of `Fitted.terms`."""

    def __init__(self, terms: list[dict[str, Any]], noise: FloatArray, decision: Decision) -> None:
        self._terms, self._noise, self._decision = terms, noise, decision

    @cached_property
    def _functions(self) -> list[Affine | Expansion]:
        """On first use, since an operator may hold n² numbers."""
        return [Affine(**t) if "beta" in t else Expansion.from_data(t) for t in self._terms]

    def values(self, points: FloatArray) -> FloatArray:
        f = np.concatenate([function(points) for function in self._functions], axis=-1)
        return self._decision.tied(f, self._noise)

    def slopes(self) -> FloatArray | None:
        slopes = [f.slopes for f in self._functions if f.slopes is not None]
        return np.concatenate(slopes, axis=-1) if slopes else None

    def noise(self) -> FloatArray:
        return self._noise

    def terms(self) -> list[dict[str, Any]]:
        return self._terms


@dataclass(frozen=True)
class Fits:
    """The fits of one sample. The first axis of each array follows `lambdas` as they were given.

    f = intercept + K @ coef, and for the linear kernel f = intercept + x @ beta. Under a penalty
    other than "l2", with penalty weights or on sparse x, only the second holds, and `coef` is None.
    With more than two classes these have a last axis of classes, or of pairs j < l for pairwise
    voting. `gap` is the relative duality gap.
    """

    lambdas: FloatArray | None
    coef: FloatArray | None
    intercept: FloatArray
    objective: FloatArray
    norm2: FloatArray
    n_support: FloatArray
    gap: FloatArray
    status: IntArray
    _fitted: Fitted = field(repr=False)
    _decision: Decision = field(repr=False)
    _dimension: int = field(repr=False)

    @property
    def beta(self) -> FloatArray:
        """The coefficients of a linear fit, with the axes (lambdas, features)."""
        if (slopes := self._fitted.slopes()) is None:
            raise AttributeError(
                'only a fit with kernel="linear" has a coefficient for each feature'
            )
        return slopes.reshape(*slopes.shape[:2], *self.intercept.shape[1:]).copy()

    def decision_function(self, x: ArrayLike) -> FloatArray:
        """f at `x`, with the axes (lambdas, points) or (lambdas, points, classes)."""
        points = as_points(x)
        require(
            points.shape[1] == self._dimension,
            f"x has {points.shape[1]} columns, and the fit was made on {self._dimension}",
        )
        if self.coef is None or not issparse(points):
            return self._decision.shown(self._fitted.values(points))
        step = 1 + 2**20 // self._dimension  # a kernel takes dense points, so a few at a time
        blocks = (points[at : at + step].toarray() for at in range(0, points.shape[0] or 1, step))
        return np.concatenate([self.decision_function(block) for block in blocks], axis=1)

    def __getstate__(self) -> dict[str, Any]:
        """Plain data, which name no class of ours, so that every later release can read them."""
        kind = next(name for name, each in DECISIONS.items() if each is type(self._decision))
        return {f.name: getattr(self, f.name) for f in fields(self) if f.repr} | {
            "version": FITS_VERSION,
            "dimension": self._dimension,
            "decision": (kind, asdict(self._decision)),  # type: ignore[call-overload]
            "terms": self._fitted.terms(),
            "noise": self._fitted.noise(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        require(
            state["version"] <= FITS_VERSION,
            "these fits were pickled by a later release of svmstudy. Upgrade to read them",
        )
        kind, parameters = state["decision"]
        decision = DECISIONS[kind](**parameters)
        vars(self).update(
            {f.name: state[f.name] for f in fields(self) if f.repr},
            _fitted=Unpickled(state["terms"], state["noise"], decision),
            _decision=decision,
            _dimension=state["dimension"],
        )


def fit_path(
    x: ArrayLike,
    y: ArrayLike,
    *,
    loss: Any,
    kernel: Any,
    lambdas: ArrayLike | None,
    penalty: Any = "l2",
    penalty_weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    cost: ArrayLike | None = None,
    multiclass: str | None = None,
    intercept: bool = True,
    operator: str = "auto",
) -> Fits:
    """Minimise (1/n) Σ w_i V(y_i f(x_i)) + λ‖h‖² over f = b + h, for each λ.

    A fit that misses the duality gap, or has no solution, is marked in `status` and warned of.

    Parameters
    ----------
    x, y
        Points of the shape (n,) or (n, d), and their labels: ±1, or 0 … k-1. For the linear
        kernel and a convex binary loss, x may be one of SciPy's sparse matrices.
    loss, kernel
        A name, a table such as ``{"name": "hinge", "q": 2}``, or your own object. A loss may also
        be a formula of the margin, as in ``{"formula": "exp(-a * z)", "a": 2}``.
    lambdas
        Positive, in any order. None for the hard margin and for ``penalty="none"``.
    penalty
        For the linear kernel and a convex binary loss, ``Σ P(|β_j|)`` in place of λ‖h‖²: "l1",
        "elastic_net", "scad", "mcp" or "none", or a table such as ``{"name": "scad", "a": 3}``.
    penalty_weights
        For the linear kernel and a convex binary loss, a factor on λ for each variable. 0 leaves
        the variable free, and infinity leaves it out. They are never renormalised.
    sample_weight
        Never renormalised. A zero drops the row and keeps nλ.
    cost
        ``cost[true][predicted]``. Its size sets k, so a class may be absent from y.
    multiclass
        "one_vs_rest", "pairwise" or "angle", to use a binary loss on k classes.
    intercept
        False fixes b at 0.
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
    n = points.shape[0]
    require(n, "x is empty")
    labels = as_labels(y, n)
    weight = None if sample_weight is None else as_weights(sample_weight, n)
    if penalty_weights is not None:
        penalty_weights = as_penalty_weights(penalty_weights)
    names = isinstance(operator, str) and all(map(_is_plain, (loss, kernel, penalty)))
    make: Callable[..., tuple[Learner[Any], Kernel]]
    make = _named_machine if names and cost is None and penalty_weights is None else _machine
    require(isinstance(intercept, bool | np.bool_), "intercept must be True or False")
    scheme = normal_name(multiclass) if multiclass else None
    learner, model = make(
        loss, kernel, penalty, int(labels.max()), scheme, intercept, operator, cost, penalty_weights
    )
    penalties = as_lambdas(lambdas, learner.recipe.has_lambda)

    size = n if weight is None else int(np.count_nonzero(weight))
    if weight is None or size == n:
        sample = Sample(points, labels, weight=weight)
    else:
        kept = weight > 0
        sample = Sample(points[kept], labels[kept], weight=weight[kept], share=n / size)
    n_lambdas = np.ones(1) if penalties is None else size * penalties
    (fitted,) = learner.fit([sample], LambdaPath(model, n_lambdas, size))
    is_sparse = penalties is not None and learner.recipe.penalty is not None
    if not report_inner_fit(InnerFit(penalties, fitted.status, is_sparse)):
        _warn_of(fitted.status, learner.recipe)

    column = 0 if isinstance(learner.decision, Sign) else slice(None)
    coef = of_kept = fitted.coefficients()
    if of_kept is not None and size < n:
        coef = np.zeros((len(n_lambdas), n, of_kept.shape[2]))
        coef[:, kept] = of_kept
    return Fits(
        lambdas=penalties,
        coef=None if coef is None else coef[..., column].copy(),
        intercept=fitted.intercepts()[..., column],
        status=fitted.status,
        _fitted=fitted,
        _decision=learner.decision,
        _dimension=points.shape[1],
        **fitted.solution()._asdict(),
    )


def _machine(
    loss: Any,
    kernel: Any,
    penalty: Any,
    last_label: int,
    scheme: str | None,
    intercept: bool,
    operator: str,
    cost: ArrayLike | None,
    penalty_weights: FloatArray | None,
) -> tuple[Learner[Any], Kernel]:
    matrix = as_cost_matrix(cost, max(2, last_label + 1))
    require(last_label < len(matrix), f"y holds {last_label}, beyond the cost matrix")
    loss, kernel, penalty = LOSSES.build(loss), KERNELS.build(kernel), PENALTIES.build(penalty)
    recipe = Recipe(loss, len(matrix), matrix, scheme, operator=operator, penalty=penalty)
    recipe = recipe._replace(intercept=bool(intercept), penalty_weights=penalty_weights)
    return learner_for(recipe), kernel


def _is_plain(part: Any) -> bool:
    """A name, or a table of names and numbers."""
    if type(part) is not dict:
        return isinstance(part, str)
    plain = str, int, float, np.float64
    return all(type(key) is str and type(part[key]) in plain for key in part)


def _named_machine(loss: Any, kernel: Any, penalty: Any, *rest: Any) -> tuple[Learner[Any], Kernel]:
    """Making one costs as much as a small fit, so they are kept."""
    return _kept_machine(json.dumps([loss, kernel, penalty]), *rest)


@lru_cache(maxsize=64)
def _kept_machine(parts: str, *rest: Any) -> tuple[Learner[Any], Kernel]:
    loss, kernel, penalty = json.loads(parts)
    return _machine(loss, kernel, penalty, *rest)


def _warn_of(status: IntArray, recipe: Recipe) -> None:
    if not np.count_nonzero(status):
        return
    penalty = recipe.penalty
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
        message = FREELY_SEPARABLE if recipe.has_lambda else message
        warnings.warn(f"{message} (status 5)", RuntimeWarning, stacklevel=3)
