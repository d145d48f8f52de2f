"""Corrections that change stored values, so that no store mixes old and new ones in silence.

A group's attribute `revision` is that of the engine that began it. Release 1 wrote none.
"""

import json
import platform
import re
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

from ..learners import Offer
from ..spec.model import Group

REVISION = 3

JOINT_LOSSES = {"llw", "weston_watkins", "crammer_singer"}
OF_DIRECTION = {"auc", "angle", "n_selected", "n_signal", "n_noise", "right_model"}
HELD_OUT = {"cv_error", "cv_loss", "cv_error_se", "cv_loss_se", "loo_error", "loo_loss"}
OF_P = {"probability_mae", "probability_mse"}


@cache
def versions() -> dict[str, str]:
    """Those that can change a stored value."""
    packages = ("svmstudy", "numpy", "scipy", "numba", "scikit-learn")
    python = ".".join(platform.python_version_tuple()[:2])
    return {"python": python, **{name: version(name) for name in packages}}


class Correction(NamedTuple):
    revision: int  # the first that has it
    affects: Callable[[dict[str, Any]], object]  # a group, by its spec
    before: str
    changes_meaning: Callable[[Group], bool] = lambda _: False  # then an old group cannot grow


def _has_own_metric_of_estimator(spec: dict[str, Any]) -> bool:
    return "estimator" in spec["method"] and ":" in "".join(spec["method"].get("metrics", ()))


def _has_decision_values(group: Group) -> bool:
    return Offer.DECISION_VALUES in next(group.cases()).offers


def _is_own(spec: dict[str, Any], part: str) -> bool:
    return "code" in spec["method"].get(part, {})


def _is_composite_estimator(spec: dict[str, Any]) -> bool:
    """Of the classifiers that are plain classes of scikit-learn, none has either fault."""
    name = spec["method"].get("estimator", {"name": "sklearn."})["name"]
    return not name.startswith("sklearn.") or "pipeline" in name.lower() or "Search" in name


def _is_linear_on_shifted_x(spec: dict[str, Any]) -> bool:
    """Shifted by 100 or more."""
    kernel = spec["method"].get("kernel", {})
    distribution = spec["distribution"]
    places = [distribution.get("design", {}).get("loc", 0), distribution.get("means", 0)]
    is_linear = kernel.get("name") == "linear" or kernel.get("degree") == 1
    return is_linear and re.search(r"(?<![\d.])\d{3,}", json.dumps(places)) is not None


def _lists(spec: dict[str, Any], fields: set[str]) -> bool:
    return bool(fields & {*spec["method"].get("metrics", ())})


def _loss(spec: dict[str, Any]) -> str:
    return str(spec["method"].get("loss", {}).get("name", ""))


def _may_be_discrete(spec: dict[str, Any]) -> bool:
    from scipy import stats  # slow to import

    distribution = json.dumps(spec["distribution"])
    designs = re.findall(r'"name": "(\w+)"', distribution)
    is_discrete = any(isinstance(getattr(stats, name, None), stats.rv_discrete) for name in designs)
    return is_discrete or '"data"' in distribution or '"drawn by"' in distribution


def _could_rest_on_rounding(spec: dict[str, Any]) -> bool:
    """Atoms make ties, and a loss with corners makes constant fits and margins of exactly 1."""
    has_corners = _loss(spec) in {"hinge", "absolute", "pinball", "psi", "truncated_hinge"}
    at_margin = spec["method"].get("threshold") in (1, -1)
    if has_corners and (at_margin or _lists(spec, OF_DIRECTION)):
        return True
    return bool(_loss(spec)) and _may_be_discrete(spec)


def _holds_out_under_a_sparse_penalty(spec: dict[str, Any]) -> bool:
    method = spec["method"]
    by_platt = method.get("probability") == "platt" and _lists(spec, OF_P)
    is_sparse = method.get("penalty", {"name": "none"})["name"] != "none"
    return is_sparse and (by_platt or _lists(spec, HELD_OUT))


def _has_gaussian_classes_under_costs(spec: dict[str, Any]) -> bool:
    distribution = spec["distribution"]
    gaussian = distribution.get("name") in ("twonorm", "ringnorm", "gaussians", "gaussian_mixture")
    return gaussian and "cost" in distribution


def _may_search_under_costs(spec: dict[str, Any]) -> bool:
    weighted = bool({"cost", "sampling_shares"} & {*spec["distribution"]})
    return weighted and "estimator" in spec["method"] and _is_composite_estimator(spec)


def _reads_columns_of_pairs(spec: dict[str, Any]) -> bool:
    return '"ovo"' in json.dumps(spec["method"].get("estimator")) and (
        _has_own_metric_of_estimator(spec) or _lists(spec, {"curve"})
    )


CORRECTIONS = [
    Correction(
        2,
        _has_own_metric_of_estimator,
        "own metrics were given an estimator's predictions as f, even where it had decision values",
        _has_decision_values,
    ),
    Correction(
        2,
        _is_composite_estimator,
        "an estimator that changed its input could spoil the scores, and a splitter inside it "
        "was not seeded",
    ),
    Correction(
        2,
        lambda spec: _is_own(spec, "kernel"),
        "a fit could be certified although your kernel was not positive semi-definite on its "
        "sample, or too coarsely rounded",
    ),
    Correction(
        2,
        lambda spec: _is_own(spec, "loss"),
        "an own loss with corners could be fitted as another loss, or far from its minimum",
    ),
    Correction(
        2,
        _is_linear_on_shifted_x,
        "a linear machine far from the origin could have wrong scores and a wrong gap",
    ),
    Correction(
        3,
        _could_rest_on_rounding,
        "rounding decided a score wherever f tied, as on discrete features or for a constant fit, "
        "and `standardize` could blow up a constant column",
    ),
    Correction(
        3,
        lambda spec: _loss(spec) in {*JOINT_LOSSES, "lum", "dwd", "huber"},
        "an intercept that was not unique could depend on the rest of the grid",
    ),
    Correction(
        3,
        _holds_out_under_a_sparse_penalty,
        "the folds of a sparse penalty kept nλ, and so scored a larger λ than the fit's",
        lambda _: True,
    ),
    Correction(
        3,
        _has_gaussian_classes_under_costs,
        "the Bayes risk of Gaussian classes under costs was estimated, and so was a linear risk",
    ),
    Correction(
        3,
        _may_search_under_costs,
        "a search's candidate that took no weights failed in silence, and always lost",
    ),
    Correction(
        3,
        _reads_columns_of_pairs,
        "an SVC's columns for pairs were read as those of classes",
        lambda _: True,
    ),
    Correction(
        3,
        lambda spec: _is_own(spec, "kernel"),
        "a kernel that is only conditionally definite gave fits of status 1",
    ),
]


def missed_corrections(attributes: Mapping[str, Any]) -> list[Correction]:
    """Those that some of a group's values may lack."""
    oldest = attributes.get("revision", 1)
    spec = json.loads(attributes.get("spec", "null"))
    return [c for c in CORRECTIONS if spec and c.revision > oldest and c.affects(spec)]


def correction_warnings(attributes: Mapping[str, Any]) -> list[str]:
    return [
        f"it holds fits of an earlier release, in which {correction.before}. "
        "`svmstudy run --replace` computes them again"
        for correction in missed_corrections(attributes)
    ]
