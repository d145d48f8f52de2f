"""The report's figures of one group's stored scores."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from ..estimates.datasets import describe_cell, field_of, kept_dimensions
from ..estimates.meanings import is_penalty_strength
from ..estimates.means import summarize
from ..estimates.rules import BEST, Wish
from ..estimates.selection import tune, tuned_parameters
from ..figures import scores
from ..figures.style import canvas
from ..tables.views import GroupView

MOST_SIZES = 6


class Illustration(NamedTuple):
    name: str
    caption: str
    figure: Figure


def spread(count: int, most: int) -> list[int]:
    """At most `most` positions, with both ends."""
    return sorted({*np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()})


def first_cell(view: GroupView) -> dict[str, Any]:
    """Figures of one group show the first cell of its sweeps that has results."""
    kept = kept_dimensions(view.tuned)
    metric = view.tuned.attrs.get("tuned_by", "status")
    done = field_of(view.tuned, metric).notnull().any(["n", "replicate"]).transpose(*kept).values
    position = np.unravel_index(done.argmax(), done.shape)
    return {name: view.tuned[name][i].item() for name, i in zip(kept, position, strict=True)}


def at_cell(cell: dict[str, Any]) -> str:
    return f" At {describe_cell(cell)}." if cell else ""


def penalty_of(view: GroupView) -> str | None:
    tuned = tuned_parameters(view.tuned)
    return next((name for name in tuned if is_penalty_strength(view.whole, name)), None)


def tuning_figures(view: GroupView) -> Iterator[Illustration]:
    parameters = tuned_parameters(view.tuned)
    cell = first_cell(view)
    if not (parameters and view.has_scores):
        return
    metric = view.tuned.attrs["tuned_by"]
    sizes = spread(view.whole.sizes["n"], MOST_SIZES)
    whole = view.whole.sel(cell).isel(n=sizes)
    whole = xr.Dataset({metric: field_of(whole, metric)}, attrs=whole.attrs)
    has_mean = abs(summarize(whole, metric)["estimate"]) < np.inf
    if not has_mean.any():
        return
    figure, axes = canvas(len(parameters))
    for ax, name in zip(axes, parameters, strict=True):
        scores.tuning_curves(
            tune(whole, Wish(metric, "mean", view.tuned.attrs["better"]), [name]),
            metric,
            name,
            ax=ax,
        )
    others = ", with the other parameters at their best" if len(parameters) > 1 else ""
    yield Illustration("tuning", f"Mean {metric} along each grid{others}.{at_cell(cell)}", figure)

    if view.tuned.attrs["over"] == "replicate":
        figure, axes = canvas(len(parameters))
        for ax, name in zip(axes, parameters, strict=True):
            scores.chosen(view.tuned.sel(cell).isel(n=sizes), name, ax=ax)
        yield Illustration("chosen", f"How often each value was chosen.{at_cell(cell)}", figure)

    largest = whole.isel(n=-1)
    if (pair := numeric_pair(view)) and has_mean.isel(n=-1).any():
        figure, (ax,) = canvas(size=(6.4, 3.8))
        scores.heat_map(largest, metric, *pair, ax=ax)
        caption = f"Mean {metric} over both grids at n = {int(largest['n'])}. "
        caption += f"The cross marks the {BEST[view.tuned.attrs['better']]}."
        yield Illustration("heat-map", caption + at_cell(cell), figure)


def numeric_pair(view: GroupView) -> tuple[str, str] | None:
    """The two tuned grids, with the penalty first, if there are just two and both are numbers."""
    names = sorted(tuned_parameters(view.tuned), key=lambda name: name != penalty_of(view))
    whole: xr.Dataset = view.whole
    numeric = all(whole[name].dtype.kind in "iuf" for name in names)
    return (names[0], names[1]) if len(names) == 2 and numeric else None
