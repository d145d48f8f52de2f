"""A stored distribution or method, in words."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import xarray as xr

from ..estimates.meanings import method_of, stored

MOST_LISTED = 5
VECTORS = ("means", "covariances", "shares", "labels")  # lists that are no grids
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
SAID_APART = ("p", "classes", "design", "correlation", "cost", "outliers", "data", *OPTIONS)


def joined(items: Sequence[str], last: str = " and ", between: str = ", ") -> str:
    return last.join(filter(None, [between.join(items[:-1]), *items[-1:]]))


def span(value: Any, last: str = " and ") -> str:
    """A number, a grid, or a list of vectors."""
    if not isinstance(value, list):
        return (
            f"{value:,.4g}"
            if type(value) is float
            else f"{value:,}"
            if type(value) is int
            else str(value)
        )
    if any(isinstance(each, list) for each in value):
        rows = (f"({span(row, ', ')})" for row in value[:MOST_LISTED])
        return joined([*rows], last) + " …" * (len(value) > MOST_LISTED)
    if len(value) > MOST_LISTED:
        return f"{len(value)} values from {span(value[0])} to {span(value[-1])}"
    return joined([*map(span, value)], last)


def _word(name: str) -> str:
    return WORDS.get(name, name if ":" in name else name.replace("_", " "))


def _setting(key: str, value: Any) -> str:
    text = span(value, " and " if key in VECTORS else " or ")
    count, is_range, ends = text.partition(" values from ")
    return f"{count} values of {_word(key)} from {ends}" if is_range else f"{_word(key)} = {text}"


def _settings(table: Mapping[str, Any]) -> str:
    said = (
        _setting(key, value) for key, value in table.items() if key not in ("name", "code", "unit")
    )
    text = "; ".join(said)
    if "unit" in table:
        text = (
            f"{text} times the median distance"
            if "sigma" in table
            else f"{text} σ the median distance"
        )
    return f" ({text.strip()})" if text else ""


def _component(table: Mapping[str, Any], noun: str) -> str:
    return f"the {_word(table['name'])} {noun}{_settings(table)}"


def _formula(text: str) -> str:
    return re.sub(r"(?<=\d)\.0\b", "", text).replace(" ** ", "^")


def _design(table: Mapping[str, Any]) -> str:
    design = table.get("design", {"name": "uniform"})
    if "data" in design:
        return "drawn from the rows of a table"
    if design["name"] == "equidistant":
        return "on an equidistant grid"
    law = _word(design["name"]) + _settings(design)
    law = "uniform on the unit cube" if law == "uniform" else f"{law} in each coordinate"
    return law + (f", given {_formula(table['where'])}" if "where" in table else "")


def _population(table: Mapping[str, Any]) -> Iterator[str]:
    rest = {key: value for key, value in table.items() if key not in SAID_APART}
    rest |= rest.pop("parameters", {})
    if "classes" in table:
        laws = [f"{_design(law)} in class {j}" for j, law in enumerate(table["classes"])]
        yield f"x was {joined(laws)}{_settings(rest)}"
    elif "p" in table:
        p = table["p"]
        said = "P(Y = +1 | x) = " if isinstance(p, str) else "the class probabilities were "
        said += _formula(p) if isinstance(p, str) else joined([*map(_formula, p)])
        yield f"x was {_design(table)}, and {said}{_settings(rest)}"
    else:
        design = f", with x {_design(table)}" if "design" in table else ""
        yield f"the population was {_word(table['name'])}{_settings(rest)}{design}"
    if "correlation" in table:
        yield f"x had {_component(table['correlation'], 'correlation')}"


def _changes(table: Mapping[str, Any]) -> Iterator[str]:
    yield from (
        text.format(span(table[key], " or ")) for key, text in OPTIONS.items() if key in table
    )
    if isinstance(cost := table.get("cost"), dict):
        yield f"errors had unequal costs{_settings(cost)}"
    elif cost:
        yield f"the rows of the cost matrix were {span(cost)}"
    if outliers := table.get("outliers"):
        law = {key: value for key, value in outliers.items() if key != "share"}
        share = span(outliers["share"], " or ")
        where = ", ".join(_population(law))
        yield f"a share of {share} of the training points were outliers, where {where}"


def distribution_phrase(dataset: xr.Dataset) -> str:
    table = stored(dataset, "spec")["distribution"]
    clauses = [] if "data" in table else [*_population(table)]
    clauses += [f"the table had {dataset.attrs['table']}"] if "table" in dataset.attrs else []
    return "; ".join([*clauses, *_changes(table)])


def method_phrase(dataset: xr.Dataset) -> str:
    method = method_of(dataset)
    if "estimator" in method:
        parts = [f"the classifier {method['estimator']['name']}{_settings(method['estimator'])}"]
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
    parts += [f"with the threshold {span(method['threshold'])}"] if "threshold" in method else []
    parts += (
        [f"combined {method['multiclass'].replace('_', '-')}"] if "multiclass" in method else []
    )
    parts += ["with Platt's scaling"] * ("probability" in method)
    return ", ".join(parts)
