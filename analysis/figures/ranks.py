"""The critical-difference diagram of Demšar (2006)."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from svmstudy.errors import require
from svmstudy.numerics import FloatArray

from ..estimates.datasets import require_type
from ..tables.formats import Table
from .style import COLOURS, GREY, axes_or_new, canvas, literal


def critical_difference(table: Table, *, ax: Axes | None = None) -> Axes:
    """Each method's mean rank, with bars that join those that the tests cannot tell apart.

    Parameters
    ----------
    table : Table
        The result of `rank_table`.
    ax : Axes, optional
        By default those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = analysis.plots.critical_difference(analysis.rank_table("results/esl_orange.zarr"))
    """
    require_type(table, Table, "expected the result of rank_table")
    require("mean_rank" in table.frame, "expected the result of rank_table, got another table")
    ax, frame = axes_or_new(ax), table.frame
    ranks, rows = frame["mean_rank"].to_numpy(float), np.arange(len(frame))
    reach = float(frame["critical_difference"].iloc[0]) if "critical_difference" in frame else 0.0
    ends = 0.8, max(len(ranks), 1 + reach) + 0.2
    groups = [*_groups(ranks, reach if frame["best"].any() else np.inf)]
    heights = -1.0 - 0.45 * np.arange(len(groups))
    top = -1.6 - 0.45 * len(groups)
    ax.hlines(rows, ends[0], ranks, GREY, linewidth=0.8)
    ax.vlines(ranks, rows, top, GREY, linewidth=0.8)
    ax.plot(ranks, rows, "o", color=COLOURS[0], markersize=5, gid="ranks")
    for group, height in zip(groups, heights, strict=True):
        ax.plot(group, [height] * 2, color=COLOURS[1], linewidth=3.5, gid="group")
    if reach:
        ax.plot([1, 1 + reach], [len(ranks)] * 2, "|-", color="black", linewidth=1)
        words = f"critical difference {reach:.2f}"
        ax.text(1, len(ranks) + 0.25, words, va="top", fontsize="small")
    ax.set_yticks(rows, [literal(cell.value) for cell in table.layout().columns[0].cells])
    ax.set(xlim=ends, ylim=(len(ranks) + (1 if reach else -0.5), top))
    ax.set_title("mean rank", fontsize="medium")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.tick_params(top=True, labeltop=True, bottom=False, labelbottom=False, left=False)
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    ax.spines["top"].set_visible(True)
    return ax


def _groups(ranks: FloatArray, reach: float) -> Iterator[tuple[float, float]]:
    """The ends of each longest run of sorted ranks that spans less than `reach`."""
    covered = 0
    for first, rank in enumerate(ranks):
        last = int(np.searchsorted(ranks, rank + reach)) - 1
        if last > max(first, covered):
            covered = last
            yield rank, ranks[last]


def rank_figure(table: Table) -> Figure:
    figure, (ax,) = canvas(size=(6.0, 1.7 + 0.3 * len(table.frame)))
    critical_difference(table, ax=ax)
    return figure
