"""What people are shown for a label, a field or a dimension."""

import xarray as xr

from .meanings import measure_of, parameter_of, stored

PENALTY_TITLES = {"lam": "λ", "n_lambda": "nλ"}


def _given(dataset: xr.Dataset, kind: str, name: str) -> str:
    return str((stored(dataset, "titles") or {}).get(kind, {}).get(name, ""))


def label_titles(dataset: xr.Dataset, path: str) -> dict[str, str]:
    """For each part of DISTRIBUTION/METHOD or DISTRIBUTION/METHOD/RULE, its title or its label."""
    distribution, method, *rule = path.split("/")
    titles = {
        "distribution": _given(dataset, "distributions", distribution) or distribution,
        "method": _given(dataset, "methods", method) or method,
    }
    if rule:
        titles["rule"] = _given(dataset, "rules", f"{method}/{rule[0]}") or rule[0]
    return titles


def title_of(dataset: xr.Dataset, name: str) -> str:
    """Of a field, a formula or a dimension."""
    if given := _given(dataset, "names", name):
        return given
    if name == "bayes_risk":
        return "Bayes risk"
    if name not in dataset.coords:
        return measure_of(dataset, name).title
    part, parameter, _ = parameter_of(dataset, name)
    if part == "penalty":
        return PENALTY_TITLES.get(parameter, parameter)
    return (parameter if part in ("distribution", "estimator") else name).replace("_", " ")
