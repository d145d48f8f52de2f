"""Seeds, weights and output for a scikit-learn classifier, however deeply its parts are nested.

scikit-learn is slow to import, so each function does that for itself.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..errors import InputError, require
from ..numerics import FloatArray, IntArray

WAYS_OUT = (
    "so it cannot be told the costs or the sampling bias. Choose a classifier that does, or wrap "
    "this one in FixedThresholdClassifier to move its threshold, and then set weighted = false. "
    "With weighted = false alone it is fitted as if costs were equal, and still scored with them"
)


def parts_of(given: Any) -> Iterator[Any]:
    """With the splitters and the candidates of a search, which `get_params` does not open."""
    if isinstance(given, Mapping | list | tuple):
        for inner in given.values() if isinstance(given, Mapping) else given:
            yield from parts_of(inner)
    elif not isinstance(given, type):
        yield given
        if hasattr(given, "get_params"):
            yield from parts_of(given.get_params(deep=False))


def set_seeds(estimator: Any, random_state: int) -> None:
    """Set each unset `random_state`."""
    for part in parts_of(estimator):
        if hasattr(part, "get_params"):
            if part.get_params(deep=False).get("random_state", 0) is None:
                part.set_params(random_state=random_state)
        elif getattr(part, "random_state", 0) is None:
            part.random_state = random_state


def _is_search(part: Any) -> bool:
    from sklearn.model_selection._search import BaseSearchCV

    return isinstance(part, BaseSearchCV)


def _candidates(search: Any) -> Iterator[Any]:
    """The search's estimator, with each choice of the parts that its grid swaps."""
    from sklearn.model_selection import ParameterGrid

    grids = getattr(search, "param_grid", None) or getattr(search, "param_distributions", {})
    for grid in [grids] if isinstance(grids, Mapping) else grids:
        swapped = {
            key: values
            for key, values in grid.items()
            if any(hasattr(part, "fit") for part in parts_of(values))
        }
        for choice in ParameterGrid(swapped):
            yield copy.deepcopy(search.estimator).set_params(**copy.deepcopy(choice))


def weight_argument(estimator: Any) -> str:
    """The keyword of `fit` that takes sample weights to every classifier at the core."""
    from sklearn.ensemble import StackingClassifier, VotingClassifier
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    name = type(estimator).__name__
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        return f"{step}__{weight_argument(last)}"
    if _is_search(estimator):
        keyword, *others = {*map(weight_argument, _candidates(estimator))}
        require(not others, f"the candidates of {name} take weights by different names, {WAYS_OUT}")
        return keyword
    if isinstance(estimator, VotingClassifier | StackingClassifier):
        members = [member for _, member in estimator.estimators]
        for member in [*members, getattr(estimator, "final_estimator", None)]:
            require(
                member in (None, "drop") or weight_argument(member) == "sample_weight",
                f"{name} hands no weights to a {type(member).__name__}, {WAYS_OUT}",
            )
    elif not has_fit_parameter(estimator, "sample_weight"):
        raise InputError(f"{name} takes no sample weights, {WAYS_OUT}")
    return "sample_weight"


def fit_weighted(estimator: Any, x: FloatArray, labels: IntArray, weight: FloatArray) -> None:
    """A search must also weight the scores by which it chooses."""
    from sklearn import config_context
    from sklearn.metrics import check_scoring

    keyword, of_class = weight_argument(estimator), np.zeros(labels.max() + 1)
    of_class[labels] = weight
    # With routing on, weights would reach only the parts that have asked for them.
    with config_context(enable_metadata_routing=False):
        for search in filter(_is_search, parts_of(estimator)):
            require(
                (of_class[labels] == weight).all(),
                "a search weights its scores by class, and under one_vs_rest the rest have several "
                'costs. Use multiclass = "pairwise", or leave that key out',
            )
            if not callable(search.scoring) or hasattr(search.scoring, "get_metadata_routing"):
                scorer = check_scoring(search.estimator, search.scoring)
                search.scoring = partial(_weighted_score, scorer, of_class)
        estimator.fit(x, labels, **{keyword: weight})


def _weighted_score(
    scorer: Callable[..., Any],
    class_weights: FloatArray,
    estimator: Any,
    x: FloatArray,
    labels: IntArray,
    sample_weight: Any = None,
) -> Any:
    """A search hands weights to its scorer only in some cases, so they come from the labels."""
    return scorer(estimator, x, labels, sample_weight=class_weights[labels])


def _deciding_parts(fitted: Any) -> Iterator[Any]:
    """The fitted classifiers whose decision values are passed on as those of the whole."""
    from sklearn.ensemble import BaggingClassifier
    from sklearn.pipeline import Pipeline

    yield fitted
    inner = [fitted.steps[-1][1]] if isinstance(fitted, Pipeline) else []
    inner += fitted.estimators_ if isinstance(fitted, BaggingClassifier) else []
    inner += [
        vars(fitted).get(key) for key in ("best_estimator_", "final_estimator_", "estimator_")
    ]
    for part in inner:
        yield from () if part is None else _deciding_parts(part)


@contextmanager
def with_class_columns(fitted: Any) -> Iterator[None]:
    """An SVC may be set to give a column for each pair. Three classes have three pairs, so the
    shape would not show it."""
    by_pairs = [
        part
        for part in _deciding_parts(fitted)
        if getattr(part, "decision_function_shape", None) == "ovo"
    ]
    for part in by_pairs:
        part.decision_function_shape = "ovr"
    try:
        yield
    finally:
        for part in by_pairs:
            part.decision_function_shape = "ovo"


def may_be_linear(estimator: Any) -> bool:
    """Before it is fitted. Of a class that is not scikit-learn's, only a fit can tell."""
    from sklearn.linear_model._base import LinearClassifierMixin

    return hasattr(estimator, "decision_function") and any(
        isinstance(part, LinearClassifierMixin)
        or getattr(part, "kernel", None) == "linear"
        or (hasattr(part, "predict") and not type(part).__module__.startswith("sklearn."))
        for part in parts_of(estimator)
    )


def linear_parts(fitted: Any) -> FloatArray | None:
    """The coefficients of the original features, with a row for each column of f. They are found
    behind searches, and behind steps that scale or select."""
    from sklearn.pipeline import Pipeline

    if hasattr(fitted, "best_estimator_"):
        return linear_parts(fitted.best_estimator_)
    if hasattr(fitted, "get_support") and hasattr(fitted, "estimator_"):
        return _before(fitted, linear_parts(fitted.estimator_))
    if isinstance(fitted, Pipeline):
        coef = linear_parts(fitted.steps[-1][1])
        for _, step in reversed(fitted.steps[:-1]):
            coef = _before(step, coef)
        return coef
    coef = getattr(fitted, "coef_", None)
    return np.atleast_2d(coef).astype(float) if isinstance(coef, np.ndarray) else None


def _before(step: Any, coef: FloatArray | None) -> FloatArray | None:
    from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

    if coef is None or step in (None, "passthrough"):
        return coef
    if hasattr(step, "get_support"):
        kept = step.get_support()
        whole = np.zeros((len(coef), len(kept)))
        whole[:, kept] = coef
        return whole
    if isinstance(step, StandardScaler | RobustScaler | MaxAbsScaler):
        return coef if step.scale_ is None else coef / step.scale_
    return coef * step.scale_ if isinstance(step, MinMaxScaler) and not step.clip else None
