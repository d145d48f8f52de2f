"""The report's sentences on the design: data, targets, methods and measures."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from svmstudy.kernels import KERNELS

from ..estimates.datasets import WANTED
from ..estimates.meanings import label_titles, method_of, seed_of, stored, title_of
from ..estimates.means import notes_of
from ..tables.entries import means_of
from ..tables.remarks import scoring_notes, tuning_words
from ..tables.views import GroupView, by_distribution
from .overview_figures import distribution_title

MOST_DESCRIBED = 30
MOST_LISTED = 5
VECTORS = ("means", "covariances", "shares", "labels")  # lists that are no grids
ALWAYS_SAID = {"polynomial": "degree", "spline": "order"}  # a spec leaves out their defaults
WORDS = {
    "norm": "normal",
    "squared": "least-squares",
    "gaussian": "Gaussian",
    "laplace": "Laplace",
    "matern": "Matérn",
    "huber": "Huber",
    "llw": "Lee-Lin-Wahba",
    "weston_watkins": "Weston-Watkins",
    "crammer_singer": "Crammer-Singer",
    "ar1": "AR(1)",
    "sigma": "σ",
    "lambda": "λ",
    "n_lambda": "nλ",
} | {name: name.upper() for name in ("lum", "dwd", "scad", "mcp", "l1")}
OPTIONS = {
    "noise_features": "{} standard normal noise features were added",
    "label_noise": "training labels were changed with probability {}",
    "sampling_shares": "the classes were sampled in the shares {}",
    "fixed_counts": "the class sizes were fixed",
}
SAID_APART = (
    "p",
    "classes",
    "design",
    "correlation",
    "cost",
    "outliers",
    "data",
    "where",
    "test",
    "constants",
    *OPTIONS,
)


def design(
    views: list[GroupView], metrics: Sequence[str], said: Collection[str] = ()
) -> dict[str, str]:
    """A paragraph under each heading, without the sentences that the page has `said` already."""
    paragraphs = {
        "Data": _data(views),
        "Targets": _targets(views),
        "Methods": _methods(views),
        "Measures": _measures(views, [*dict.fromkeys(metrics)]),
    }
    return {
        title: " ".join(sentence for sentence in sentences if sentence not in said)
        for title, sentences in paragraphs.items()
    }


def _capped(sentences: Sequence[str], things: str) -> Iterator[str]:
    yield from sentences[:MOST_DESCRIBED]
    if len(sentences) > MOST_DESCRIBED:
        yield f"There were {len(sentences) - MOST_DESCRIBED} further {things}."


def _sizes(views: Sequence[GroupView]) -> str:
    sizes = sorted({n for view in views for n in view.whole["n"].values.tolist()})
    return _setting("n", sizes, " and ")


def _data(views: list[GroupView]) -> Iterator[str]:
    distributions = by_distribution(views).values()
    alike = len({*map(_sizes, distributions)}) == 1
    sentences = [
        f"In “{distribution_title(here[0])}”, {distribution_phrase(here[0].whole)}"
        + ("." if alike else f"; we took {_sizes(here)}.")
        for here in distributions
    ]
    yield from _capped(sentences, "distributions")
    wanted = (np.unique(view.whole.get(WANTED, view.whole.sizes["replicate"])) for view in views)
    least, *more = np.unique(np.concatenate([*wanted])).tolist()
    count = f"{least:,} to {more[-1]:,}" if more else f"{least:,}"
    seeds = [*dict.fromkeys(str(seed_of(view.whole)) for view in views)]
    sizes = f", at {_sizes(views)}" if alike else ""
    yield f"For each setting we drew {count} samples from the seed {joined(seeds, ' or ')}{sizes}."
    if any(len(here) > 1 for here in distributions):
        which = "Only methods of one seed" if len(seeds) > 1 else "All methods on a distribution"
        yield f"{which} saw the same samples."


def _targets(views: list[GroupView]) -> Iterator[str]:
    risks = []
    for first, *_ in by_distribution(views).values():
        if "bayes_risk" in first.whole.coords:
            values = first.whole["bayes_risk"].values
            ends = " to ".join(dict.fromkeys(f"{v:.4g}" for v in (values.min(), values.max())))
            risks.append(f"{ends} in “{distribution_title(first)}”")
    if risks:
        yield f"The target is the Bayes rule, whose risk is {joined(risks[:MOST_DESCRIBED])}."
    if len(risks) < len(by_distribution(views)):
        yield "Where the class probabilities are unknown, the target is a low risk on new points."


def _methods(views: list[GroupView]) -> Iterator[str]:
    methods: dict[str, dict[str, GroupView]] = {}
    for view in views:
        rules = methods.setdefault(view.group.partition("/")[2], {})
        rules.setdefault(view.labels["method"], view)
    ways = {label: _tuning([*rules.values()]) for label, rules in methods.items()}
    # What all methods share is said once, and so is a way of tuning that several have.
    shared = [way for way, count in Counter(ways.values()).items() if way and count > 1]
    firsts = {label: next(iter(rules.values())) for label, rules in methods.items()}
    parts = {label: _method_parts(first.whole) for label, first in firsts.items()}
    one, *others = parts.values()
    common = [part for part in one[1:] if others and all(part in each for each in others)]
    titles, sentences = {}, []
    for label, first in firsts.items():
        way, own = ways[label], ", ".join(part for part in parts[label] if part not in common)
        titles[label] = f"“{label_titles(first.whole, first.path)['method']}”"
        tuned = f"; it was tuned {way}" if way and way not in shared else ""
        sentences.append(f"{titles[label]} is {own}{tuned}.")
    yield from _capped(sentences, "methods")
    yield from [f"All were fitted {', '.join(common)}."] * bool(common)
    for way in shared:
        users = [titles[label] for label in methods if ways[label] == way]
        who = "Each was" if len(users) == len(methods) else f"{joined(users)} were"
        yield f"{who} tuned {way}."
    specs: list[Mapping[str, Any]] = [stored(view.whole, "spec") for view in views]
    if any("kernel" in spec["method"] for spec in specs):
        yield (
            "A machine minimises its mean loss plus its penalty, which unless stated is λ times "
            "the squared norm, and has an unpenalised intercept. A convex fit counts as exact when "
            "its relative duality gap is at most 10⁻⁷."
        )
    if any(name in view.whole for view in views for name in ("cv_error", "cv_loss")):
        folds = span(sorted({spec.get("folds", 5) for spec in specs}))
        yield f"Cross-validation had {folds} folds, the same for all methods."


def _tuning(rules: Sequence[GroupView]) -> str:
    ways = [f"by the {words}" for words in map(tuning_words, rules) if words != "none"]
    return joined(ways, "; and ", "; ")


def _measures(views: list[GroupView], metrics: Sequence[str]) -> Iterator[str]:
    titles = (title_of(next(v.whole for v in views if v.has(name)), name) for name in metrics)
    if named := [*dict.fromkeys(titles)]:
        yield f"We report means over the replicates of the {joined(named, ' and the ', ', the ')}."
    integrated = [view.whole.attrs for view in views if "scoring" not in view.whole.attrs]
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
    yield from scoring_notes(views, titled=True)
    yield (
        "Every mean has its Monte Carlo standard error. Intervals have the level 95%: Student's "
        "for means and paired differences, and the delta method's for ratios and for the "
        "unweighted least-squares slope of log mean on log n."
    )
    results = (means_of(view, name) for view in views for name in metrics if view.has(name))
    yield from dict.fromkeys(note for each in results for note in notes_of(each))
    history = [entry for view in views for entry in stored(view.whole, "versions")]
    used = (f"{name} {' and '.join(sorted({v[name] for v in history}))}" for name in history[0])
    yield f"The software was {joined([*used])}."


def joined(items: Sequence[str], last: str = " and ", between: str = ", ") -> str:
    return last.join(filter(None, [between.join(items[:-1]), *items[-1:]]))


def span(value: Any, last: str = " and ") -> str:
    """A number, a grid, or a list of vectors."""
    if type(value) is float:
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"
    if type(value) is int:
        return f"{value:,}"
    if not isinstance(value, list):
        return _formula(value) if isinstance(value, str) else str(value)
    if any(isinstance(each, list) for each in value):
        rows = (f"({span(row, ', ')})" for row in value[:MOST_LISTED])
        return joined([*rows], last) + " …" * (len(value) > MOST_LISTED)
    if len(value) > MOST_LISTED:
        return f"{len(value)} values from {span(value[0])} to {span(value[-1])}"
    return joined([*map(span, value)], last)


def _word(name: str) -> str:
    return WORDS.get(name, name if ":" in name else name.replace("_", " "))


def _setting(key: str, value: Any, last: str = " or ") -> str:
    text = span(value, " and " if key in VECTORS else last)
    if key == "norm":  # as a name, it is SciPy's normal law
        return f"norm = {text}"
    count, is_range, ends = text.partition(" values from ")
    return f"{count} values of {_word(key)} from {ends}" if is_range else f"{_word(key)} = {text}"


def _arguments(table: Mapping[str, Any]) -> str:
    said = (
        _setting(key, value) for key, value in table.items() if key not in ("name", "code", "unit")
    )
    text = "; ".join(said)
    if "unit" in table:
        unit = "the median distance" + " between classes" * (table["unit"] == "median_between")
        rest = _arguments({key: table[key] for key in table if key not in ("sigma", "unit")})[2:-1]
        sigma = f"{_setting('sigma', table['sigma'])} times" if "sigma" in table else "σ"
        text = "; ".join(filter(None, [rest, f"{sigma} {unit}"]))
    return f" ({text.strip()})" if text else ""


def _component(table: Mapping[str, Any], noun: str) -> str:
    if table["name"] == "formula":
        parameters = {key: value for key, value in table.items() if key != "formula"}
        return f"the {noun} {_formula(table['formula'])}{_arguments(parameters)}"
    return f"the {_word(table['name'])} {noun}{_arguments(table)}"


def _formula(text: str) -> str:
    return re.sub(r"(?<=\d)\.0\b", "", text).replace(" ** ", "^")


def _law_of_x(table: Mapping[str, Any]) -> str:
    design = table.get("design", {"name": "uniform"})
    if isinstance(design, list):
        laws = [
            f"{_word(each['name'])}{_arguments(each)} in x{j}" for j, each in enumerate(design, 1)
        ]
        law = joined(laws)
    elif "data" in design:
        return "drawn from the rows of a table"
    elif design["name"] == "equidistant":
        return "on an equidistant grid"
    else:
        law = _word(design["name"]) + _arguments(design)
        law = f"{law}{' on [0, 1]' * (law == 'uniform')} in each coordinate"
    return law + (f", given {_formula(table['where'])}" if "where" in table else "")


def _test_population(table: Mapping[str, Any]) -> Iterator[str]:
    """The training population's keys, with those of `test` in their place."""
    test = table["test"]
    whole = {key: value for key, value in table.items() if key != "test"}
    if "name" in test or ("name" in table and "code" not in table and {"p", "classes"} & {*test}):
        whole = {key: table[key] for key in ("design", "where") if key in table and "p" in test}
    whole.pop("classes" if "p" in test else "", None)
    parameters = {**whole.get("parameters", {}), **test.get("parameters", {})}
    return _population({**whole, **test, "parameters": parameters})


def _population(table: Mapping[str, Any]) -> Iterator[str]:
    rest = {key: value for key, value in table.items() if key not in SAID_APART}
    rest |= rest.pop("parameters", {})
    rest = {key: value for key, value in rest.items() if value != key}  # p names n or a constant
    if "classes" in table:
        laws = [f"class {j} was {_law_of_x(law)}" for j, law in enumerate(table["classes"])]
        yield f"{joined(laws, ', and ')}{_arguments(rest)}"
    elif "p" in table:
        p = table["p"]
        said = "P(Y = +1 | x) = " if isinstance(p, str) else "the class probabilities were "
        said += _formula(p) if isinstance(p, str) else joined([*map(_formula, p)])
        yield f"x was {_law_of_x(table)}, and {said}{_arguments(rest)}"
    else:
        design = f", with x {_law_of_x(table)}" if {"design", "where"} & {*table} else ""
        yield f"the population was “{_word(table['name'])}”{_arguments(rest)}{design}"
    if "correlation" in table:
        yield f"x had {_component(table['correlation'], 'correlation')}"


def _changes(table: Mapping[str, Any]) -> Iterator[str]:
    yield from (
        text.format(span(table[key], " and " if key == "sampling_shares" else " or "))
        for key, text in OPTIONS.items()
        if key in table
    )
    if isinstance(cost := table.get("cost"), dict):
        yield f"errors had unequal costs{_arguments(cost)}"
    elif cost:
        yield f"the rows of the cost matrix were {span(cost)}"
    if outliers := table.get("outliers"):
        law = {key: value for key, value in outliers.items() if key != "share"}
        share = span(outliers["share"], " or ")
        where = ", ".join(_population(law))
        yield f"a share of {share} of the training points were outliers, where {where}"


def distribution_phrase(dataset: xr.Dataset) -> str:
    table = stored(dataset, "spec")["distribution"]
    d = np.unique(dataset.attrs.get("dimension", 1)).tolist()
    if "name" in table and "noise_features" not in table and len(d) == 1 and d != [1]:
        table = {"dimension": d[0]} | table  # a spec leaves out the default
    clauses = [] if "data" in table else [*_population(table)]
    clauses += [f"the table had {dataset.attrs['table']}"] if "table" in dataset.attrs else []
    clauses += _changes(table)
    if dataset.attrs.get("shifted"):
        clauses.append(f"for the test, {', '.join(_test_population(table))}")
    said = ", ".join(["; ".join(clauses), *_constants(table)])
    return said.replace(" in each coordinate", "") if d == [1] else said


def _constants(table: Mapping[str, Any]) -> list[str]:
    said = [_setting(name, value) for name, value in table.get("constants", {}).items()]
    return [f"with {joined(said, ', and ')}"] if said else []


def _method_parts(dataset: xr.Dataset) -> list[str]:
    method = method_of(dataset)
    if key := ALWAYS_SAID.get((kernel := method.get("kernel", {})).get("name")):
        method = method | {"kernel": {key: getattr(KERNELS.build(kernel["name"]), key)} | kernel}
    if "fit" in method:
        parts = [f"the function {method['fit']['name']}{_arguments(method['fit'])}"]
    elif "estimator" in method:
        parts = [f"the classifier {method['estimator']['name']}{_arguments(method['estimator'])}"]
    else:
        named = [_component(method[k], k) for k in ("loss", "kernel", "penalty") if k in method]
        parts = [f"a machine with {joined(named).replace('the none penalty', 'no penalty')}"]
    for key in {"lambda", "n_lambda", "C"} & {*method}:
        if isinstance(given := method[key], dict):
            scale, decay = (span(given[name], " or ") for name in ("scale", "decay"))
            parts.append(f"at λ = c·n^−a with c = {scale} and a = {decay}")
        else:
            parts.append(f"at {_setting(key, given)}")
    parts += ["on standardised features"] * ("standardize" in method)
    parts += ["with no weights for costs or sampling"] * ("weighted" in method)
    parts += [f"with {_setting('threshold', method['threshold'])}"] if "threshold" in method else []
    if weights := method.get("penalty_weights"):
        parts.append(f"with the penalty weights {span(weights)}")
    parts += ["with no intercept"] * ("intercept" in method)
    if scheme := method.get("multiclass"):
        parts.append("angle-based" if scheme == "angle" else f"combined {scheme.replace('_', '-')}")
    parts += ["with Platt's scaling"] * ("probability" in method)
    return [*parts, *_constants(method)]
