"""The scikit-learn face of the solvers."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .components import Registry, is_formula, normal_name, parameters_of
from .costs import as_cost_matrix
from .errors import InputError, require, unknown
from .fit_status import Status
from .fits import FREELY_SEPARABLE, SEPARABLE, fit_path
from .kernels import KERNELS
from .learners.inputs import as_weights
from .learners.kernel_machines import is_linear
from .losses import LOSSES, MarginLoss, is_convex_binary
from .numerics import FloatArray
from .penalties import PENALTIES
from .population.multicategory import angle_probabilities

REGISTRIES: dict[str, Registry[Any]] = {"kernel": KERNELS, "loss": LOSSES, "penalty": PENALTIES}


def _loss_for_p(estimator: "KernelClassifier") -> Any:
    """The loss whose target gives p, or None. A fit keeps its own, whatever is set afterwards."""
    if hasattr(estimator, "_fitted_loss"):
        return estimator._fitted_loss
    return _loss_in_parameters(estimator)


def _loss_in_parameters(estimator: "KernelClassifier") -> Any:
    try:
        determines_p = getattr(LOSSES.build(estimator.loss), "determines_p", False)
    except InputError:
        return None  # `fit` says what is wrong
    plain = estimator.multiclass != "pairwise" and estimator.cost is None
    return estimator.loss if plain and determines_p else None


class KernelClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Minimises Σ w_i V(y_i f(x_i)) / Σ w_i + lam·‖h‖² over f = b + h.

    Parameters
    ----------
    loss, kernel
        As for `fit_path`. A search reaches their parameters as ``kernel__sigma`` or ``loss__q``.
    lam
        The size of the penalty. The hard margin and ``penalty="none"`` ignore it.
    penalty
        As for `fit_path`. Any but "l2" needs ``kernel="linear"``.
    penalty_weights
        As for `fit_path`: a factor on `lam` for each feature.
    multiclass
        For a binary loss and more than two classes. "auto" is one-vs-rest where the loss
        determines p and pairwise voting where it does not, so that it is always consistent.
        "angle" makes one joint fit.
    intercept
        False fixes b at 0.
    cost
        ``cost[true][predicted]``, in the order of `classes_`.

    Attributes
    ----------
    fits_ : Fits
        The coefficients, the duality gap and the status.
    coef_, intercept_
        Of a linear fit. `coef_` has one row for two classes, and else one for each class or pair.

    Examples
    --------
    >>> KernelClassifier(kernel="linear").fit([[0], [1]], ["no", "yes"]).predict([[2]]).tolist()
    ['yes']
    """

    def __init__(
        self,
        loss: Any = "hinge",
        kernel: Any = "gaussian",
        lam: float | None = 1e-3,
        *,
        penalty: Any = "l2",
        multiclass: str = "auto",
        cost: ArrayLike | None = None,
        intercept: bool = True,
        penalty_weights: ArrayLike | None = None,
    ) -> None:
        self.loss = loss
        self.kernel = kernel
        self.lam = lam
        self.penalty = penalty
        self.multiclass = multiclass
        self.cost = cost
        self.intercept = intercept
        self.penalty_weights = penalty_weights

    def _table(self, kind: str) -> dict[str, Any]:
        """A built-in component with all its parameters. Empty for anything else."""
        given = getattr(self, kind)
        table = {"name": given} if isinstance(given, str) else given
        try:
            require(isinstance(table, Mapping), "")
            if is_formula(table):
                return dict(table)
            known = parameters_of(REGISTRIES[kind].factory(table.get("name", "")))
        except InputError:
            return {}  # if it is wrong, `fit` says so
        return {**{key: parameter.default for key, parameter in known.items()}, **table}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        found: dict[str, Any] = super().get_params(deep)
        for kind in REGISTRIES if deep else ():
            found |= {f"{kind}__{key}": v for key, v in self._table(kind).items() if key != "name"}
        return found

    def set_params(self, **given: Any) -> Self:
        nested = {key: given.pop(key) for key in list(given) if "__" in key}
        super().set_params(**given)
        for key, value in nested.items():
            kind, _, name = key.partition("__")
            known = self.get_params()
            require(key in known, unknown("parameter", key, known))
            if not (table := self._table(kind)):
                super().set_params(**{key: value})
            elif table[name] is not value:
                setattr(self, kind, table | {name: value})
        return self

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        points, y = validate_data(self, X, y, dtype=np.float64, accept_sparse="csr")
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        classes, weight = len(self.classes_), as_weights(sample_weight, len(labels))
        require(classes > 1, "y holds only one class")
        loss, penalty = LOSSES.build(self.loss), PENALTIES.build(self.penalty)
        require(np.ndim(self.lam) == 0, "lam must be one number; fit_path takes a list")  # type: ignore[arg-type]
        scheme = None if self.multiclass == "auto" else self.multiclass
        if isinstance(loss, MarginLoss) and classes == 2:
            scheme = None
        elif isinstance(loss, MarginLoss) and scheme is None:
            scheme = "one_vs_rest" if loss.determines_p else "pairwise"
        cost = as_cost_matrix(self.cost, classes)
        require(len(cost) == classes, f"cost has {len(cost)} classes, and y has {classes}")
        kept = weight > 0
        fits = fit_path(
            points[kept],
            labels[kept],
            loss=loss,
            kernel=self.kernel,
            lambdas=self.lam if loss.penalised and (not penalty or penalty.has_lambda) else None,
            penalty=self.penalty,
            penalty_weights=self.penalty_weights,
            sample_weight=weight[kept] / weight[kept].mean(),
            cost=cost,
            multiclass=scheme,
            intercept=self.intercept,
        )
        reason = SEPARABLE if penalty else "the sample is not separable"
        reason = reason if fits.lambdas is None else FREELY_SEPARABLE
        require(fits.status[0] != Status.NOT_SEPARABLE, reason)
        self.fits_, self._fitted_loss = fits, copy.deepcopy(_loss_in_parameters(self))
        self._is_joint = normal_name(scheme or "") == "angle"
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Releases 1 and 2 had fewer parameters, and did not keep the fit's loss."""
        added = {"penalty": "l2", "intercept": True, "penalty_weights": None, "_is_joint": False}
        super().__setstate__(added | state)
        if "fits_" in state:
            self._fitted_loss = copy.deepcopy(_loss_for_p(self))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        try:
            loss, kernel = LOSSES.build(self.loss), KERNELS.build(self.kernel)
        except InputError:
            return tags  # `fit` says what is wrong
        is_plain = is_convex_binary(loss)
        tags.input_tags.sparse = is_plain and is_linear(kernel) and self.multiclass != "angle"
        return tags

    @property
    def coef_(self) -> FloatArray:
        return np.atleast_2d(self.fits_.beta[0].T)

    @property
    def intercept_(self) -> FloatArray:
        return np.atleast_1d(self.fits_.intercept[0])

    def decision_function(self, X: ArrayLike) -> FloatArray:
        check_is_fitted(self)
        points = validate_data(self, X, reset=False, accept_sparse="csr")
        f: FloatArray = self.fits_.decision_function(points)[0]
        return f[:, 1] if f.shape[1:] == (2,) else f

    def predict(self, X: ArrayLike) -> FloatArray:
        f = self.decision_function(X)
        return np.asarray(self.classes_[(f > 0).astype(int) if f.ndim == 1 else f.argmax(axis=1)])

    @available_if(lambda self: _loss_for_p(self) is not None)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """The p whose target is the fitted f. One-vs-rest estimates are scaled to sum to 1."""
        f, loss = self.decision_function(X), LOSSES.build(self._fitted_loss)
        assert isinstance(loss, MarginLoss)
        columns = np.column_stack([-f, f]) if f.ndim == 1 else f
        p = angle_probabilities(loss, columns) if self._is_joint else loss.probability(columns)
        p = p + 1e-300
        # Clipping and rounding make ties, which must go the way of `predict`.
        p[np.arange(len(p)), columns.argmax(axis=1)] = p.max(axis=1) * (1 + 1e-15)
        return np.asarray(p / p.sum(axis=1, keepdims=True))
