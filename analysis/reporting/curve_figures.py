"""The report's figures of the stored field `curve`."""

from collections.abc import Iterator

from ..estimates.decomposition import has_curve
from ..estimates.rules import Wish
from ..estimates.selection import tune
from ..figures.curves import bias_variance, mean_curve
from ..figures.style import canvas
from ..tables.views import GroupView
from .score_figures import Illustration, at_cell, first_cell, penalty_of


def curve_figures(view: GroupView) -> Iterator[Illustration]:
    if not (has_curve(view.whole) and view.has_scores):
        return
    cell = first_cell(view)
    tuned = view.tuned.sel(cell)
    n = int(tuned["n"].max())
    panels = [(tuned, "n", "after tuning, against n")] if tuned.sizes["n"] > 1 else []
    if penalty := penalty_of(view):
        rule = Wish(tuned.attrs["tuned_by"], "mean", tuned.attrs["better"])
        path = tune(view.whole.sel(cell).sel(n=n), rule, [penalty])
        panels.append((path, penalty, f"along the penalty at n = {n}"))
    if panels:
        figure, axes = canvas(len(panels))
        for ax, (data, along, _) in zip(axes, panels, strict=True):
            bias_variance(data, along, ax=ax)
        where = ", and ".join(words for *_, words in panels)
        caption = f"Bias and variance of f {where}, with 95% bands.{at_cell(cell)}"
        yield Illustration("bias-variance", caption, figure)
    if "curve_x" in tuned and tuned["curve_x"].notnull().all():
        figure, (ax,) = canvas()
        mean_curve(tuned.sel(n=n), ax=ax)
        caption = (
            f"The mean tuned fit at n = {n}, within one standard deviation. Any target is dashed."
        )
        yield Illustration("mean-curve", caption + at_cell(cell), figure)
