"""The table of slopes and their verdicts."""

from collections.abc import Sequence
from typing import Any

import xarray as xr

from svmstudy.errors import InputError

from ..estimates.meanings import uses_labels
from ..estimates.rates import SMOOTHNESS, predicted_rate, rate, verdict
from ..estimates.tuning import Overrides
from .formats import Table, as_frame
from .remarks import chosen_metrics, lacking, with_remarks
from .views import GroupView, Study, views_of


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
    views = views_of(tree, Overrides(select, over, better))
    names = chosen_metrics(views, metrics)
    frames = []
    refusals = []
    for view in views:
        for name in [name for name in names if view.has(name)] if names else view.rate_metrics():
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
    if any(uses_labels(view.whole) for view in views):
        notes.append("A risk tends to the Bayes risk, not to zero, so its slope is not a rate.")
    found_table = with_remarks(
        frames,
        "n_to" if local else "estimate",
        views,
        *([] if local else notes),
        *lacking(views, names),
    )
    found_table.warnings.extend(refusals)
    return found_table
