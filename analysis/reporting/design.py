"""The report's sentences on the design: aims, data, targets, methods and measures."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..estimates.datasets import WANTED
from ..estimates.meanings import stored
from ..estimates.scoring import scoring_of
from ..estimates.titles import label_titles, title_of
from ..tables.paper_notes import tuning_words
from ..tables.remarks import scoring_notes
from ..tables.views import GroupView
from .overview_figures import by_distribution, distribution_title
from .phrases import distribution_phrase, joined, method_phrase, span

MOST_DESCRIBED = 30


def design(views: list[GroupView], aims: str, metrics: Iterable[str]) -> dict[str, str]:
    """A paragraph under each heading."""
    paragraphs = {
        "Aims": [aims],
        "Data": _data(views),
        "Targets": _targets(views),
        "Methods": _methods(views),
        "Measures": _measures(views, metrics),
    }
    return {title: text for title, said in paragraphs.items() if (text := " ".join(said))}


def _capped(sentences: Sequence[str], things: str) -> Iterator[str]:
    yield from sentences[:MOST_DESCRIBED]
    if len(sentences) > MOST_DESCRIBED:
        yield f"There were {len(sentences) - MOST_DESCRIBED} further {things}."


def _sizes(views: Sequence[GroupView]) -> str:
    return span(sorted({n for view in views for n in view.whole["n"].values.tolist()}))


def _data(views: list[GroupView]) -> Iterator[str]:
    homes = by_distribution(views).values()
    alike = len({*map(_sizes, homes)}) == 1
    sentences = [
        f"In “{distribution_title(here[0])}”, {distribution_phrase(here[0].whole)}"
        + ("." if alike else f"; n was {_sizes(here)}.")
        for here in homes
    ]
    yield from _capped(sentences, "distributions")
    wanted = (np.unique(view.whole.get(WANTED, view.whole.sizes["replicate"])) for view in views)
    least, *more = np.unique(np.concatenate([*wanted])).tolist()
    count = f"{least:,} to {more[-1]:,}" if more else f"{least:,}"
    seed = stored(views[0].whole, "spec")["seed"]
    sizes = f", at n = {_sizes(views)}" if alike else ""
    yield f"For each setting we drew {count} samples from the seed {seed}{sizes}."
    yield "All methods on a distribution saw the same samples."


def _targets(views: list[GroupView]) -> Iterator[str]:
    risks = []
    for first, *_ in by_distribution(views).values():
        if "bayes_risk" in first.whole.coords:
            values = first.whole["bayes_risk"].values
            ends = " to ".join(dict.fromkeys(f"{v:.4g}" for v in (values.min(), values.max())))
            risks.append(f"{ends} in “{distribution_title(first)}”")
    if risks:
        yield f"The target is the Bayes rule, whose risk is {joined(risks[:MOST_DESCRIBED])}."
        yield "The excess risk of a rule is its risk less that one."
    if len(risks) < len(by_distribution(views)):
        yield "Where the class probabilities are unknown, the target is a low risk on new points."


def _methods(views: list[GroupView]) -> Iterator[str]:
    methods: dict[str, dict[str, GroupView]] = {}
    for view in views:
        rules = methods.setdefault(view.group.partition("/")[2], {})
        rules.setdefault(view.labels["method"], view)
    yield from _capped([_method([*rules.values()]) for rules in methods.values()], "methods")
    specs: list[Mapping[str, Any]] = [stored(view.whole, "spec") for view in views]
    if any("loss" in spec["method"] for spec in specs):
        yield (
            "A machine minimises its mean loss plus its penalty, which unless stated is λ times "
            "the squared norm, and has an unpenalised intercept. A convex fit counts as exact when "
            "its relative duality gap is at most 10⁻⁷."
        )
    if any(name in view.whole for view in views for name in ("cv_error", "cv_loss")):
        folds = span(sorted({spec.get("folds", 5) for spec in specs}))
        yield f"Cross-validation had {folds} folds, the same for all methods."


def _method(rules: Sequence[GroupView]) -> str:
    first = rules[0]
    title = label_titles(first.whole, first.path)["method"]
    ways = [words for words in map(tuning_words, rules) if words != "none"]
    tuned = f"; it was tuned by the {joined(ways, '; and by the ', '; by the ')}" if ways else ""
    return f"“{title}” is {method_phrase(first.whole)}{tuned}."


def _measures(views: list[GroupView], metrics: Iterable[str]) -> Iterator[str]:
    titles = (title_of(next(v.whole for v in views if v.has(name)), name) for name in metrics)
    if named := [*dict.fromkeys(titles)]:
        yield f"We report means over the replicates of the {joined(named, ' and the ', ', the ')}."
    integrated = [view.whole.attrs for view in views if not scoring_of(view.whole)]
    if any("points" not in attributes for attributes in integrated):
        yield (
            "In one dimension, scores were integrated against the known class probabilities to a "
            "relative error of 10⁻³."
        )
    if points := sorted({each["points"] for each in integrated if "points" in each}):
        yield (
            f"In several dimensions, scores with no closed form are unbiased estimates on "
            f"{span(points)} Sobol points, scrambled anew for each replicate."
        )
    yield from scoring_notes(views)
    yield (
        "Every mean has its Monte Carlo standard error. Intervals have the level 95%: Student's "
        "for means and paired differences, and the delta method's for ratios and for the "
        "unweighted least-squares slope of log mean on log n."
    )
    history = [entry for view in views for entry in stored(view.whole, "versions")]
    used = (f"{name} {' and '.join(sorted({v[name] for v in history}))}" for name in history[0])
    yield f"The software was {joined([*used])}."
