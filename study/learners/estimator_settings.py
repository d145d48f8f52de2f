"""Seeds and weights for a scikit-learn classifier, however deeply its parts are nested."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..errors import InputError
from ..numerics import FloatArray, IntArray


def parts_of(given: Any) -> Iterator[Any]:
    """With the splitters and the candidates of a search, which `get_params` does not open."""
    if isinstance(given, Mapping | list | tuple):
        for inner in given.values() if isinstance(given, Mapping) else given:
            yield from parts_of(inner)
    elif not isinstance(given, type):
        yield given
        if hasattr(given, "get_params"):
            yield from parts_of(given.get_params(deep=False))


@contextmanager
def seeded(estimator: Any, random_state: int) -> Iterator[None]:
    """Set each unset `random_state`, and lend NumPy's global generator to code that has none."""
    for part in parts_of(estimator):
        if hasattr(part, "get_params"):
            if part.get_params(deep=False).get("random_state", 0) is None:
                part.set_params(random_state=random_state)
        elif getattr(part, "random_state", 0) is None:
            part.random_state = random_state
    before = np.random.get_state()  # noqa: NPY002
    np.random.seed(random_state)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(before)  # noqa: NPY002


def _is_search(part: Any) -> bool:
    from sklearn.model_selection._search import BaseSearchCV  # slow to import

    return isinstance(part, BaseSearchCV)


def weight_argument(estimator: Any) -> str:
    """The keyword of `fit` that takes sample weights to the classifier at the core."""
    from sklearn.pipeline import Pipeline  # slow to import
    from sklearn.utils.validation import has_fit_parameter

    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{weight_argument(last)}"
    if _is_search(estimator):
        return weight_argument(estimator.estimator)
    raise InputError(
        f"{type(estimator).__name__} takes no sample weights, so it cannot be told the costs or "
        "the sampling bias. Choose a classifier that does, or wrap this one in "
        "FixedThresholdClassifier to move its threshold, and then set weighted = false. With "
        "weighted = false alone it is fitted as if costs were equal, and still scored with them"
    )


def weight_searches(estimator: Any, class_weights: FloatArray) -> None:
    """A search must also weight the scores by which it chooses."""
    from sklearn.metrics import check_scoring  # slow to import

    for search in filter(_is_search, parts_of(estimator)):
        if not callable(search.scoring) or hasattr(search.scoring, "get_metadata_routing"):
            scorer = check_scoring(search.estimator, search.scoring)
            search.scoring = partial(_weighted_score, scorer, class_weights)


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
