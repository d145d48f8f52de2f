"""The report's figures of one group's stored fields: its tuning, `curve` and `beta`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from ..estimates.choices import tuned_parameters
from ..estimates.datasets import describe_titled, field_of, kept_dimensions
from ..estimates.estimation_error import has_curve
from ..estimates.meanings import is_penalty_strength, method_of, title_of, variables_in
from ..estimates.means import summarize
from ..estimates.tuning import BEST, Overrides, tune
from ..figures import scores
from ..figures.fits import bias_variance, coefficient_paths, has_beta, mean_curve, selection_shares
from ..figures.style import canvas, literal, spread, symbol
from ..tables.views import GroupView

MOST_SIZES = 6


class Illustration(NamedTuple):
    name: str
    caption: str
    figure: Figure


def first_cell(view: GroupView) -> dict[str, Any]:
    """Figures of one group show the first cell of its sweeps that has results."""
    kept = kept_dimensions(view.tuned)
    metric = view.tuned.attrs.get("tuned_by", "status")
    done = field_of(view.tuned, metric).notnull().any(["n", "replicate"]).transpose(*kept).values
    position = np.unravel_index(done.argmax(), done.shape)
    return {name: view.tuned[name][i].item() for name, i in zip(kept, position, strict=True)}


def at_cell(view: GroupView, cell: dict[str, Any]) -> str:
    return f" At {describe_titled(view.whole, cell)}." if cell else ""


def penalty_of(view: GroupView) -> str | None:
    tuned = tuned_parameters(view.tuned)
    return next((name for name in tuned if is_penalty_strength(view.whole, name)), None)


def tuning_figures(view: GroupView) -> Iterator[Illustration]:
    parameters = tuned_parameters(view.tuned)
    cell = first_cell(view)
    if not (parameters and view.has_scores):
        return
    metric = view.tuned.attrs["tuned_by"]
    title = title_of(view.whole, metric)
    sizes = spread(view.whole.sizes["n"], MOST_SIZES)
    whole = view.whole.sel(cell).isel(n=sizes)
    whole = whole.drop_vars({*whole} - {"status", *variables_in(whole, metric)})
    has_mean = abs(summarize(whole, metric)["estimate"]) < np.inf
    if not has_mean.any():
        return
    figure, axes = canvas(len(parameters))
    for ax, name in zip(axes, parameters, strict=True):
        scores.tuning_curves(
            tune(whole, Overrides(metric, "mean", view.tuned.attrs["better"]), [name]),
            metric,
            name,
            ax=ax,
        ).set_ylabel(literal(f"mean {title}"))
    along = "along each grid, with the other parameters at their best"
    along = along if len(parameters) > 1 else f"against {symbol(view.whole, parameters[0])}"
    yield Illustration("tuning", f"Mean {title} {along}.{at_cell(view, cell)}", figure)

    if view.tuned.attrs["over"] == "replicate":
        figure, axes = canvas(len(parameters))
        for ax, name in zip(axes, parameters, strict=True):
            scores.chosen(view.tuned.sel(cell).isel(n=sizes), name, ax=ax)
        yield Illustration(
            "chosen", f"How often each value was chosen.{at_cell(view, cell)}", figure
        )

    largest = whole.isel(n=-1)
    if (pair := numeric_pair(view)) and has_mean.isel(n=-1).any():
        figure, (ax,) = canvas(size=(6.4, 3.8))
        scores.heat_map(largest, metric, *pair, ax=ax)
        figure.axes[-1].set_ylabel(literal(f"mean {title}"))
        caption = f"Mean {title} over both grids at n = {int(largest['n'])}. "
        caption += f"The cross marks the {BEST[view.tuned.attrs['better']]}."
        yield Illustration("heat-map", caption + at_cell(view, cell), figure)


def numeric_pair(view: GroupView) -> tuple[str, str] | None:
    """The two tuned grids, with the penalty first, if there are just two and both are numbers."""
    names = sorted(tuned_parameters(view.tuned), key=lambda name: name != penalty_of(view))
    whole: xr.Dataset = view.whole
    numeric = all(whole[name].dtype.kind in "iuf" for name in names)
    return (names[0], names[1]) if len(names) == 2 and numeric else None


def curve_figures(view: GroupView) -> Iterator[Illustration]:
    if not (has_curve(view.whole) and view.has_scores):
        return
    cell = first_cell(view)
    tuned = view.tuned.sel(cell)
    n = int(tuned["n"].max())
    panels = [(tuned, "n", "after tuning, against n")] if tuned.sizes["n"] > 1 else []
    if penalty := penalty_of(view):
        rule = Overrides(tuned.attrs["tuned_by"], "mean", tuned.attrs["better"])
        path = tune(view.whole.sel(cell).sel(n=n), rule, [penalty])
        panels.append((path, penalty, f"along the penalty at n = {n}"))
    if panels:
        figure, axes = canvas(len(panels))
        for ax, (data, along, _) in zip(axes, panels, strict=True):
            bias_variance(data, along, ax=ax)
        where = ", and ".join(words for *_, words in panels)
        caption = f"Bias and variance of f {where}, with 95% bands.{at_cell(view, cell)}"
        yield Illustration("bias-variance", caption, figure)
    if "curve_x" in tuned and tuned["curve_x"].notnull().all():
        figure, (ax,) = canvas()
        mean_curve(tuned.sel(n=n), ax=ax)
        caption = (
            f"The mean tuned fit at n = {n}, within one standard deviation. Any target is dashed."
        )
        yield Illustration("mean-curve", caption + at_cell(view, cell), figure)


def _is_sparse(dataset: xr.Dataset) -> bool:
    return bool(method_of(dataset).get("penalty", {"name": "none"})["name"] != "none")


def missing_coefficients(view: GroupView) -> str:
    if has_beta(view.whole) or not _is_sparse(view.whole):
        return ""
    return (
        'List "beta" in "metrics" to see coefficient paths, and how often each variable is chosen.'
    )


def coefficient_figures(view: GroupView, with_paths: bool) -> Iterator[Illustration]:
    if not (has_beta(view.whole) and view.has_scores):
        return
    cell, n = first_cell(view), int(view.whole["n"].max())
    if with_paths and (penalty := penalty_of(view)):
        whole = view.whole.sel(cell).sel(n=n)
        others = [str(d) for d in whole["beta"].dims if d not in ("replicate", "feature", penalty)]
        first = {name: whole[name][0].item() for name in others}
        path = whole.sel(first)
        figure, axes = canvas(2, sharey=True)
        coefficient_paths(path.isel(replicate=0), penalty, ax=axes[0])
        coefficient_paths(path, penalty, ax=axes[1])
        caption = f"Coefficient paths at n = {n}: those of the first sample, and their means."
        yield Illustration("coefficient-paths", caption + at_cell(view, cell | first), figure)
    if _is_sparse(view.whole):
        figure, (ax,) = canvas(size=(7.0, 3.2))
        selection_shares(view.tuned.sel(cell).sel(n=n), ax=ax)
        caption = (
            f"How often each variable is chosen after tuning, at n = {n}.{at_cell(view, cell)}"
        )
        yield Illustration("selection", caption, figure)
