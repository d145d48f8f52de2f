"""Tables over all the groups of a store, with their notes and warnings."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd
import xarray as xr

from svmstudy.errors import InputError, require, unknown

from ..estimates.bounds import risk_bounds
from ..estimates.comparison import compare
from ..estimates.datasets import stored_name
from ..estimates.means import TROUBLE, quantiles, replicates_needed, summarize
from ..estimates.rates import rate
from ..estimates.selection import choices, tuned_parameters
from ..estimates.theorems import SMOOTHNESS, predicted_rate, verdict
from .formats import Table, as_frame, stacked
from .views import GroupView, Study, views_of


def _with_remarks(frames: list[Any], before: str, views: list[GroupView], *notes: str) -> Table:
    rules: dict[str, list[str]] = {}
    for view in views:
        rules.setdefault(view.tuned.attrs["tuning"], []).append(view.path)
    said = [
        f"Tuning of {', '.join(paths)}: {rule}." if len(rules) > 1 else f"Tuning: {rule}."
        for rule, paths in rules.items()
    ]
    warnings = [warning for view in views for warning in view.warnings()]
    shown = dict.fromkeys(name for frame in frames for name in frame.get("metric", ()))
    warnings += [
        gap for view in views for name in shown if name in view.whole for gap in view.gaps_in(name)
    ]
    if not any(view.health[name].any() for view in views for name in TROUBLE):
        said.append(_all_well(views))
    return Table(stacked(frames, before), [*notes, *said], warnings)


def _all_well(views: list[GroupView]) -> str:
    words = {"certified": "certified", "no_certificate": "of a kind that has no certificate"}
    words["one_class"] = "on a sample of one class"
    counts = {
        text: sum(int(view.health[name].sum()) for view in views) for name, text in words.items()
    }
    return (
        "Fits: " + ", ".join(f"{count:,} {text}" for text, count in counts.items() if count) + "."
    )


def _chosen_metrics(views: list[GroupView], metrics: str | Sequence[str]) -> list[str]:
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    known = dict.fromkeys(str(name) for view in views for name in view.whole)
    return [stored_name(name, known) for name in names]


def _lacking(views: list[GroupView], metrics: list[str]) -> list[str]:
    absent = {name: [view.path for view in views if name not in view.whole] for name in metrics}
    return [
        f"No {name} is stored for {', '.join(paths)}." for name, paths in absent.items() if paths
    ]


NOTES = {
    "means": "estimate is the mean, se its standard error, and low to high a 95% interval.",
    "quantiles": "estimate is the quantile q over the replicates, and low to high a 95% interval.",
    "needed": "estimate is the number of replicates for a standard error of {:.3g} of the mean.",
    "choices": "estimate is the share of the samples that chose the value.",
    "bounds": "psi_bound is the inverse psi-transform of the excess surrogate risk, and "
    "l2_bound is c times the root of the squared L2 error. Each is taken fit by fit.",
}


def summary_table(
    tree: Study,
    metrics: str | Sequence[str] = (),
    *,
    select: str | None = None,
    over: str | None = None,
    show: str = "means",
    relative_error: float = 0.02,
) -> Table:
    """By group and n: the "means", "quantiles", replicates "needed", "choices" or "bounds".

    `select` and `over` overrule each group's own tuning rule.
    """
    require(show in NOTES, unknown("view", show, NOTES))
    views = views_of(tree, select, over)
    names = _chosen_metrics(views, metrics)
    frames = [frame for view in views for frame in _summaries(view, names, show, relative_error)]
    require(frames, f"no group has {show} to show")
    return _with_remarks(
        frames, "n", views, NOTES[show].format(relative_error), *_lacking(views, names)
    )


def _summaries(
    view: GroupView, names: list[str], show: str, relative: float
) -> Iterator[pd.DataFrame]:
    tuned = view.tuned
    if show == "bounds":
        with suppress(InputError):  # they are for standard binary losses only
            yield as_frame(risk_bounds(tuned), **view.labels)
    elif show == "choices":
        for name in tuned_parameters(tuned):
            frame = as_frame(
                choices(tuned, name).rename({name: "value"}), **view.labels, parameter=name
            )
            yield frame[frame["estimate"] > 0]
    else:
        estimates: dict[str, Any] = {"means": summarize, "quantiles": quantiles}
        estimate = estimates.get(show, partial(replicates_needed, relative=relative))
        for name in names or view.main_metrics(tuned.attrs.get("tuned_by"), *view.rate_metrics()):
            if name in tuned:
                yield as_frame(estimate(tuned, name), **view.labels, metric=name)


def judged_rate(
    view: GroupView, metric: str, log_power: float | None = None, **span: Any
) -> xr.Dataset:
    predicted = predicted_rate(view.tuned, metric)
    power = predicted["log_power"] if log_power is None else log_power
    measured = rate(view.tuned, metric, log_power=power, **span)
    judged = verdict(measured, predicted)
    return measured.assign(predicted=predicted["slope"], verdict=judged, source=predicted["source"])


def rate_table(
    tree: Study,
    metrics: str | Sequence[str] = (),
    *,
    select: str | None = None,
    over: str | None = None,
    n_min: int | None = None,
    n_max: int | None = None,
    log_power: float | None = None,
    local: bool = False,
) -> Table:
    """Slopes beside their predictions, or with `local` the slopes between neighbouring sizes.

    By default the power of log n is the predicted one. A refused rate becomes a warning.
    """
    views = views_of(tree, select, over)
    names, frames, refusals = _chosen_metrics(views, metrics), [], []
    for view in views:
        for name in (
            [name for name in names if name in view.tuned] if names else view.rate_metrics()
        ):
            try:
                found = judged_rate(view, name, log_power, n_min=n_min, n_max=n_max)
            except InputError as error:
                refusals.append(f"{view.path}: no rate of {name}: {error}.")
                continue
            refusals += [
                f"{view.path}: no rate of {name}: {why}." for why in found.attrs["refusals"]
            ]
            found = (
                found[["local_slope", "local_se", "replicates"]]
                if local
                else found.drop_vars("log_constant")
            )
            frames.append(as_frame(found, **view.labels, metric=name))
    notes = ["estimate is the slope of log mean on log n over the sizes run, not a limit."]
    notes += ["lack_of_fit is the p-value of the test that the means lie on a line."]
    if any(
        frame.get("source", frame["metric"]).str.startswith("Theorem").any() for frame in frames
    ):
        notes.append(
            f"{SMOOTHNESS} They are upper bounds, so a faster rate does not contradict them."
        )
    found_table = _with_remarks(
        frames,
        "n_to" if local else "estimate",
        views,
        *([] if local else notes),
        *_lacking(views, names),
    )
    found_table.warnings.extend(refusals)
    return found_table


def comparison_table(
    tree: Study,
    metric: str = "excess_risk",
    *,
    method: str | None = None,
    baseline: str | None = None,
    select: str | None = None,
    over: str | None = None,
) -> Table:
    """A method, or each, less the baseline. By default that is the distribution's first method."""
    views = views_of(tree, select, over)
    (metric,) = _chosen_metrics(views, [metric])
    known = dict.fromkeys(label for view in views for label in (view.labels["method"], view.path))
    for label in filter(None, [method, baseline]):
        require(label in known, unknown("method", label, known))
    frames = []
    used: dict[str, GroupView] = {}
    for home in dict.fromkeys(view.labels["distribution"] for view in views):
        here = [
            view for view in views if view.labels["distribution"] == home and metric in view.whole
        ]
        ours = [view for view in here if method is None or view.is_called(method)]
        others = [view for view in here if method is None or view not in ours]
        for base in [view for view in others if baseline is None or view.is_called(baseline)][:1]:
            for view in (view for view in ours if view is not base):
                found = compare(view.tuned, base.tuned, metric)
                frames.append(
                    as_frame(found, **view.labels, baseline=base.labels["method"], metric=metric)
                )
                used |= {view.path: view, base.path: base}
    require(frames, f"no two such methods have {metric} on one distribution")
    note = "estimate is the paired mean of method less baseline; ratio is that of their means."
    return _with_remarks(frames, "n", list(used.values()), note, *_lacking(views, [metric]))
