"""The table of means, and of the other estimates by group and n."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd

from svmstudy.errors import InputError, require, unknown

from ..estimates.choices import choices, tuned_parameters
from ..estimates.estimation_error import bias_variance, has_curve, risk_bounds
from ..estimates.means import quantiles, replicates_needed, summarize
from ..estimates.tuning import Overrides
from .formats import Table, as_frame
from .remarks import chosen_metrics, lacking, with_remarks
from .views import GroupView, Study, views_of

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
    require(show in NOTES, unknown("view", show, NOTES))
    views = views_of(tree, Overrides(select, over, better))
    names = chosen_metrics(views, metrics)
    frames = [frame for view in views for frame in _summaries(view, names, show, relative_error)]
    hint = '. It needs "curve" in "metrics"' if show == "bias_variance" else ""
    require(frames, f"no group has {show} to show{hint}")
    return with_remarks(
        frames, "n", views, NOTES[show].format(100 * relative_error), *lacking(views, names)
    )


def _summaries(
    view: GroupView, names: list[str], show: str, relative: float
) -> Iterator[pd.DataFrame]:
    tuned = view.tuned
    if show == "bounds":
        with suppress(InputError):  # they are for standard binary losses only
            yield as_frame(risk_bounds(tuned), **view.labels)
    elif show == "bias_variance":
        if has_curve(tuned):
            yield as_frame(bias_variance(tuned), **view.labels)
    elif show == "choices":
        for name in tuned_parameters(tuned):
            frame = as_frame(
                choices(tuned, name).rename({name: "value"}), **view.labels, parameter=name
            )
            yield frame[frame["estimate"] > 0]
    else:
        estimates: dict[str, Any] = {"means": summarize, "quantiles": quantiles}
        estimate = estimates.get(show, partial(replicates_needed, relative=relative))
        for name in names or view.main_metrics():
            if view.has(name):
                yield as_frame(estimate(tuned, name), **view.labels, metric=name)
