"""The report's legend: what its titles mean, and their names in tables, warnings and commands."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..estimates.meanings import label_titles, title_of, variables_in
from ..tables.views import LABELS, GroupView

# For the fields whose titles do not say it all.
MEANINGS = {
    "risk": "the error rate on new points, or the expected cost if errors have costs",
    "excess_risk": "the risk less that of the Bayes rule",
    "excess_risk_no_majority": "the part of the excess risk from the x where every class has p < ½",
    "excess_surrogate_risk": "the expected value of the method's own loss, less its least value",
    "gckl": "the expected hinge loss, or generalised comparative Kullback-Leibler distance",
    "gckl_design": "the expected hinge loss, over new labels at the sample's own x",
    "l2_squared": "the mean of (f − f*)², where the target f* minimises the expected loss",
    "sup_error": "the largest |f − f*|, where the target f* minimises the expected loss",
    "n_support": "the number of points with a coefficient other than zero",
    "balanced_error": "the mean over the classes of the share of each that is misclassified",
    "auc": "the area under the ROC curve of f, in the population",
    "right_model": "1 if the fit selects the signal variables and no others, and else 0",
    "n_lambda": "n times the weight λ of the penalty",
    "lam": "the weight of the penalty",
    "C": "the weight of the summed losses against half the squared norm, so 1/(2nλ)",
}


class Field(NamedTuple):
    title: str
    name: str
    meaning: str


def legend_of_fields(views: list[GroupView], metrics: list[str]) -> list[Field]:
    """Those that the page shows or tunes by, the grids, and then the labels that have a title."""
    found: dict[str, Field] = {}
    for view in views:
        for name in _names(view, metrics):
            found.setdefault(name, Field(title_of(view.whole, name), name, MEANINGS.get(name, "")))
    labels = (
        Field(title, view.path_labels[kind], "")
        for kind in LABELS
        for view in views
        if (title := label_titles(view.whole, view.path).get(kind))
        if _letters(title) != _letters(view.path_labels[kind])  # or it goes without saying
    )
    fields = dict.fromkeys([*found.values(), *labels])
    return [each for each in fields if each.meaning or each.title != each.name]


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def _names(view: GroupView, metrics: list[str]) -> Iterator[str]:
    for metric in filter(view.has, [*metrics, view.tuned.attrs.get("tuned_by", metrics[0])]):
        yield from (metric, *variables_in(view.whole, metric))
    yield from map(str, view.whole.dims)
