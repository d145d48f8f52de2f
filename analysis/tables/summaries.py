"""The long tables, with a row for each estimate: of one result, and of a whole store."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import xarray as xr

from svmstudy.errors import InputError, require, unknown

from ..estimates.choices import choices, tuned_parameters
from ..estimates.comparison import comparison
from ..estimates.datasets import as_dataset, require_numbers, require_type
from ..estimates.estimation_error import bias_variance, has_curve, risk_bounds
from ..estimates.meanings import main_score, scoring_note, uses_labels
from ..estimates.means import notes_of, quantiles, replicates_needed
from ..estimates.predictions import SMOOTHNESS, predicted_rate, verdict
from ..estimates.rates import TREND_LEVEL, rate
from ..estimates.tuning import Overrides, tuning_warnings
from .entries import as_frame, means_of, stacked
from .formats import Table
from .paper import main_metric
from .remarks import lacking, notes_on_groups, warnings_on
from .views import GroupView, Study, by_distribution, chosen_metrics, once_for_each_view, views_of

LOCAL_COLUMNS = ["local_slope", "local_se", "replicates"]
NOTES = {
    "means": "estimate is the mean, se its standard error, and low to high a 95% interval.",
    "quantiles": "estimate is the quantile q over the replicates, and low to high a 95% interval.",
    "needed": "estimate is the number of replicates "
    "that makes the standard error {:.3g}% of the mean.",
    "choices": "estimate is the share of the samples that chose the value.",
    "bias_variance": "squared_error is the mean of (f - target)² over the points of curve, and the "
    "sum of squared_bias and variance. Each is unbiased.",
    "bounds": "psi_bound is the inverse psi-transform of the excess surrogate risk, and "
    "l2_bound is c times the root of the squared L2 error. Each is taken fit by fit.",
}


def table(result: xr.Dataset, **labels: str) -> Table:
    """The result of any estimate as a table.

    Parameters
    ----------
    result : Dataset
        From `summarize`, `rate`, `compare` or the like.
    **labels : str
        The first columns, each with one value.

    Returns
    -------
    Table

    Examples
    --------
    >>> print(analysis.table(analysis.summarize(tuned, "risk"), method="SVM").render("latex"))
    """
    result = as_dataset(result)
    notes = notes_of(result)
    notes += [f"Tuning: {result.attrs['tuning']}."] if "tuning" in result.attrs else []
    if note := scoring_note(result):
        notes.append(f"Scoring: {note}.")
    warnings = [f"no rate: {reason}." for reason in result.attrs.get("refusals", ())]
    warnings += [f"{sentence}." for sentence in result.attrs.get("trends", ())]
    warnings += tuning_warnings(result)
    warnings += [result.attrs["unpaired"]] if "unpaired" in result.attrs else []
    return Table(as_frame(result, **labels), notes, warnings)


class Labelled(NamedTuple):
    """An estimate, and the first columns of its rows."""

    result: xr.Dataset
    labels: dict[str, str]


def _long_table(
    found: list[Labelled],
    before: str,
    views: list[GroupView],
    notes: list[str],
    warnings: Sequence[str] = (),
) -> Table:
    frame = stacked([as_frame(result, **labels) for result, labels in found], before)
    own_notes = dict.fromkeys(note for each in found for note in notes_of(each.result))
    metrics = [*dict.fromkeys(each.labels["metric"] for each in found if "metric" in each.labels)]
    return Table(
        frame,
        [*notes, *own_notes, *notes_on_groups(views)],
        [*warnings_on(views, metrics), *warnings],
    )


def summary_table(
    tree: Study,
    metrics: str | Sequence[str] = (),
    *,
    select: str | None = None,
    over: str | None = None,
    better: str | None = None,
    show: str = "means",
    relative_error: float = 0.02,
) -> Table:
    """A table of every group of a store, by n, after tuning.

    Parameters
    ----------
    tree : DataTree or path
    metrics : str or sequence of str
        By default each group's main ones.
    select, over, better : str, optional
        Overrule each group's tuning rule. They are `metric`, `over` and `better` of `select`.
    show : {"means", "quantiles", "needed", "choices", "bounds", "bias_variance"}
        From `summarize`, `quantiles`, `replicates_needed`, `choices`, `risk_bounds` or
        `bias_variance`.
    relative_error : float
        The standard error wanted for "needed", as a share of the mean.

    Returns
    -------
    Table

    Examples
    --------
    >>> print(analysis.summary_table("results/lin2002.zarr", "risk", select="gckl"))
    """
    require(show in [*NOTES], unknown("view", show, NOTES))
    require_type(relative_error, Real, "relative_error must be a number")
    views = views_of(tree, Overrides(select, over, better))
    names = chosen_metrics(views, metrics)
    found = [each for view in views for each in _summaries(view, names, show, relative_error)]
    hint = '. It needs "curve" in "metrics"' if show == "bias_variance" else ""
    require(found, f"no group has {show} to show{hint}")
    notes = [NOTES[show].format(100 * relative_error), *lacking(views, names)]
    made = _long_table(found, "n", views, notes)
    if show == "choices":
        return replace(made, frame=made.frame[made.frame["estimate"] > 0].reset_index(drop=True))
    return made


def _summaries(view: GroupView, names: list[str], show: str, relative: float) -> Iterator[Labelled]:
    tuned = view.tuned
    if show == "bounds":
        with suppress(InputError):  # they are for standard binary losses only
            yield Labelled(risk_bounds(tuned), view.labels)
    elif show == "bias_variance":
        if has_curve(tuned):
            yield Labelled(bias_variance(tuned), view.labels)
    elif show == "choices":
        for name in tuned_parameters(tuned):
            shares = choices(tuned, name).rename({name: "value"})
            yield Labelled(shares, view.labels | {"parameter": name})
    else:
        for name in filter(view.has, names or view.main_metrics()):
            if show == "means":
                result = means_of(view, name)
            elif show == "quantiles":
                result = quantiles(tuned, name)
            else:
                result = replicates_needed(tuned, name, relative=relative)
            yield Labelled(result, view.labels | {"metric": name})


def rate_table(
    tree: Study,
    metrics: str | Sequence[str] = (),
    *,
    select: str | None = None,
    over: str | None = None,
    better: str | None = None,
    n_min: int | None = None,
    n_max: int | None = None,
    log_power: float | None = None,
    local: bool = False,
) -> Table:
    """A table of every group's slopes on n, beside their predictions.

    Parameters
    ----------
    tree : DataTree or path
    metrics : str or sequence of str
        By default each group's main ones.
    select, over, better : str, optional
        Overrule each group's tuning rule. They are `metric`, `over` and `better` of `select`.
    n_min, n_max : int, optional
        The range of sizes.
    log_power : float, optional
        The power of log n; by default the predicted one.
    local : bool
        Give the slopes between neighbouring sizes.

    Returns
    -------
    Table
        A rate that is refused becomes one of its warnings.

    Examples
    --------
    >>> print(analysis.rate_table("results/lin2002.zarr", n_min=65))
    """
    require_numbers(n_min=n_min, n_max=n_max, log_power=log_power)
    views = views_of(tree, Overrides(select, over, better))
    names = chosen_metrics(views, metrics)
    found, refusals, trends = [], [], []
    for view in views:
        for name in filter(view.has, names) if names else view.rate_metrics():
            try:
                slopes = judged_rate(view, name, log_power, n_min, n_max)
            except InputError as error:
                refusals.append(f"{view.path}: no rate of {name}: {error}.")
                continue
            refusals += [
                f"{view.path}: no rate of {name}: {why}." for why in slopes.attrs["refusals"]
            ]
            trends += [f"{view.path}: {sentence}." for sentence in slopes.attrs["trends"]]
            shown = slopes[LOCAL_COLUMNS] if local else slopes.drop_vars("log_constant")
            found.append(Labelled(shown, view.labels | {"metric": name}))
    notes = [] if local else [*_rate_notes(found, views)]
    notes += lacking(views, names)
    return _long_table(found, "n_to" if local else "estimate", views, notes, refusals + trends)


@once_for_each_view
def judged_rate(
    view: GroupView, metric: str, log_power: float | None, n_min: int | None, n_max: int | None
) -> xr.Dataset:
    predicted = predicted_rate(view.tuned, metric)
    power = predicted["log_power"] if log_power is None else log_power
    measured = rate(view.tuned, metric, log_power=power, n_min=n_min, n_max=n_max)
    judged = verdict(measured, predicted)
    return measured.assign(predicted=predicted["slope"], verdict=judged, source=predicted["source"])


def _rate_notes(found: list[Labelled], views: list[GroupView]) -> Iterator[str]:
    yield "estimate is the slope of log mean on log n over the sizes run, not a limit."
    yield "lack_of_fit is the p-value of the test that the means lie on a line."
    yield (
        f"trend is that of the test that local slopes neither rise nor fall. Below {TREND_LEVEL} "
        "the limit has not been reached. last_slope is over the sizes from last_from."
    )
    if any(each.result["source"].str.startswith("Theorem").any() for each in found):
        yield f"{SMOOTHNESS} They are upper bounds, so a faster rate does not contradict them."
    if any(uses_labels(view.whole) for view in views):
        yield "A risk tends to the Bayes risk, not to zero, so its slope is not a rate."


def comparison_table(
    tree: Study,
    metric: str | None = None,
    *,
    method: str | None = None,
    baseline: str | None = None,
    select: str | None = None,
    over: str | None = None,
    better: str | None = None,
) -> Table:
    """A table of paired differences and ratios between the methods on each distribution.

    Parameters
    ----------
    tree : DataTree or path
    metric : str, optional
        By default excess risk, or risk where p is unknown. If that is not stored, the main metric.
    method, baseline : str, optional
        Labels, or METHOD/RULE for one of a method's `rules`. By default each method is compared
        with the distribution's first.
    select, over, better : str, optional
        Overrule each group's tuning rule. They are `metric`, `over` and `better` of `select`.

    Returns
    -------
    Table

    Examples
    --------
    >>> print(analysis.comparison_table("results/lin2002.zarr", baseline="spline"))
    """
    views = views_of(tree, Overrides(select, over, better))
    known = [*dict.fromkeys(label for view in views for label in view.names)]
    for label in filter(None, [method, baseline]):
        require(label in known, unknown("method", label, known))
    found, refusals, unpaired, absent, wanted = [], [], [], [], []
    used: dict[GroupView, None] = {}
    for here in by_distribution(views).values():
        usual = main_score(here[-1].whole)
        default = usual if any(view.has(usual) for view in here) else main_metric(here)
        (name,) = chosen_metrics(views, [metric or default])
        wanted.append(name)
        absent += lacking(here, [name])
        for view, base in _pairs([view for view in here if view.has(name)], method, baseline):
            try:
                result = comparison(view.tuned, base.tuned, name, 0.95)
            except InputError as error:
                refusals.append(f"{view.path} is not compared with {base.path}: {error}.")
                continue
            if "unpaired" in result.attrs:
                unpaired.append(f"{view.path} against {base.path}: {result.attrs['unpaired']}")
            labels = view.labels | {"baseline": base.labels["method"], "metric": name}
            found.append(Labelled(result, labels))
            used |= {view: None, base: None}
    no_pair = f"no two such methods have {' or '.join(dict.fromkeys(wanted))} on one distribution"
    require(found, "\n".join(refusals) or no_pair)
    mean = "mean" if unpaired else "paired mean"
    note = f"estimate is the {mean} of method less baseline; ratio is that of their means."
    return _long_table(found, "n", [*used], [note, *absent], [*refusals, *unpaired])


def _pairs(
    views: list[GroupView], method: str | None, baseline: str | None
) -> list[tuple[GroupView, GroupView]]:
    """Each method that is asked for, with its baseline."""
    ours = [view for view in views if method is None or view.is_called(method)]
    if baseline:
        bases = [view for view in views if view.is_called(baseline)]
    else:
        bases = [view for view in views if view not in ours] or views
    return [(view, base) for base in bases[:1] for view in ours if view is not base]
