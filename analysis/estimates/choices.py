"""What tuning chose: how often each value, and whether optima lie on a grid's edge."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from svmstudy.errors import require, unknown

from .datasets import Data, as_dataset, describe_cell, field_of, has_metric, labelled, values_of
from .meanings import main_score, parameter_of
from .means import computed, mean_and_error, moments, t_quantile
from .tuning import Overrides, TuningRule

OFTEN = 0.15  # the share of optima on a grid's two ends that counts; one end needs half of it
SETTLED = 1e-4  # scores of neighbouring fits that differ by less than this share have not changed
CLEAR = 0.995  # the level at which one of a table's many gaps is more than chance
CHANGES = "changes at an end of {}"  # no field can have such a name


def tuned_parameters(tuned: xr.Dataset) -> list[str]:
    return [str(name) for name, chosen in tuned.coords.items() if "grid" in chosen.attrs]


def choices(tuned: Data, parameter: str) -> xr.Dataset:
    """How often `select` chose each value of a parameter.

    Parameters
    ----------
    tuned : Dataset
        The result of `select`.
    parameter : str
        One of the dimensions that it tuned.

    Returns
    -------
    Dataset
        The share as `estimate` along the parameter's grid, its `se`, and the `replicates`.

    Examples
    --------
    >>> shares = analysis.choices(tuned, "n_lambda")["estimate"]
    """
    dataset = as_dataset(tuned)
    known = tuned_parameters(dataset)
    require(parameter in known, unknown("tuned parameter", parameter, known))
    meaning = dict(dataset[parameter].attrs)
    grid = meaning.pop("grid")
    values = values_of(dataset, parameter).variable.compute()
    hits = (xr.Variable(parameter, grid) == values).sum("replicate")
    count = hits.sum(parameter)
    share = hits / count.where(count > 0)
    found = {"estimate": share, "se": np.sqrt(share * (1 - share) / count), "replicates": count}
    result = labelled(found, dataset, xr.Dataset({parameter: (parameter, grid, meaning)}))
    return result.assign_attrs(dataset.attrs, metric="share").transpose(..., parameter)


def noisy_choice(tuned: xr.Dataset, rule: TuningRule) -> str:
    """Points that choose flatter their choice, and other points show what their noise costs it.
    An exact oracle's mean lies between the two. This says so where they are clearly apart."""
    scores, seen = (values_of(each, rule.metric).variable for each in (tuned, rule.seen(tuned)))
    (mean, se), (gap, gap_se) = (
        mean_and_error(computed(moments(values, values.notnull())))
        for values in (scores, scores - seen)
    )
    level = t_quantile(CLEAR, scores.count("replicate").compute() - 1)
    clear = (abs(gap) / se).where((abs(gap) > level * gap_se) & (abs(gap) > 2 * se))
    if clear.isnull().all():
        return ""
    at = dict(zip(clear.dims, np.unravel_index(np.nanargmax(clear), clear.shape), strict=True))
    cell = {str(name): tuned[name][i].item() for name, i in at.items()}
    ours = float(mean.isel(at))
    return (
        f"the test points are too few to find the best {rule.metric}. At {describe_cell(cell)} "
        f"their choices score {ours:.4g}, and an exact oracle's mean lies between that and "
        f'{ours - float(gap.isel(at)):.4g}. Raise "points".'
    )


class Edge(NamedTuple):
    """`end` is "least" or "largest". `shares` has the rows whose optima often lie there."""

    parameter: str
    end: str
    shares: "pd.Series[float]"


def with_changes(dataset: xr.Dataset, overrides: Overrides) -> xr.Dataset:
    """Mark the fits at each end of a tuned grid that score otherwise than their neighbours.

    Once this is tuned, `edges` leaves out the ends at which the fits have stopped changing.
    """
    tuned = [name for name in map(str, dataset.dims) if parameter_of(dataset, name).role == "tuned"]
    marks = {}
    for name in tuned:
        if dataset[name].dtype.kind not in "iuf" or dataset.sizes[name] < 2:
            continue
        order, inward = np.argsort(dataset[name].values), np.arange(dataset.sizes[name])
        inward[order[[0, -1]]] = order[[1, -2]]
        metrics = {TuningRule.of(dataset, overrides).metric, main_score(dataset)}
        changes = xr.Variable((), False)
        for metric in (each for each in metrics if has_metric(dataset, each)):
            score = field_of(dataset, metric).variable
            beside = score.isel({name: inward}, missing_dims="ignore")
            changes = changes | (abs(score - beside) > SETTLED * abs(score))
        marks[CHANGES.format(name)] = changes.astype(float)
    return dataset.assign(marks)


def only_choices(tuned: xr.Dataset, beside: Collection[str] = ()) -> xr.Dataset:
    """All that `edges` needs and the variables `beside`, read in one pass."""
    marks = {CHANGES.format(name) for name in tuned_parameters(tuned)}
    return tuned.drop_vars(tuned.data_vars.keys() - marks - {*beside}).compute()


def edges(tuned: xr.Dataset, fewest_values: int = 3, settled_too: bool = False) -> Iterator[Edge]:
    for name in tuned_parameters(tuned):
        grid = tuned[name].attrs["grid"]
        if isinstance(grid[0], str) or len(grid) < fewest_values:
            continue
        ends = {"least": min(grid), "largest": max(grid)}
        chosen = choices(tuned, name)
        at_ends = [grid.index(value) for value in ends.values()]
        shares = chosen["estimate"].variable.isel({name: at_ends}).fillna(0)
        often = shares.where(shares.sum(name) >= OFTEN, 0)
        for position, (end, value) in enumerate(ends.items()):
            at_end = often.isel({name: position})
            if not (at_end.values >= OFTEN / 2).any():
                continue
            if (mark := CHANGES.format(name)) in tuned and not settled_too:
                marks, values = (values_of(tuned, each).variable for each in (mark, name))
                changing = marks.where(values == value).sum("replicate")
                enough = changing >= OFTEN / 2 * chosen["replicates"].variable
                at_end = at_end.where(enough.compute(), 0)
            series = labelled({"at the end": at_end}, chosen)["at the end"].to_series()
            if len(hits := series[series >= OFTEN / 2]):
                yield Edge(name, end, hits)
