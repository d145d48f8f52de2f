"""The report's figures of the stored field `beta`."""

from collections.abc import Iterator

import xarray as xr

from ..estimates.meanings import method_of
from ..figures.coefficients import coefficient_paths, has_beta, selection_shares
from ..figures.style import canvas
from ..tables.views import GroupView
from .score_figures import Illustration, at_cell, first_cell, penalty_of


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
        yield Illustration("coefficient-paths", caption + at_cell(cell | first), figure)
    if _is_sparse(view.whole):
        figure, (ax,) = canvas(size=(7.0, 3.2))
        selection_shares(view.tuned.sel(cell).sel(n=n), ax=ax)
        caption = f"How often each variable is chosen after tuning, at n = {n}.{at_cell(cell)}"
        yield Illustration("selection", caption, figure)
