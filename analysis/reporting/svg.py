"""A figure laid out and saved. Matplotlib's own layout and its mathematical tick labels would
take most of a report's time, so margins are fixed and ticks are plain text."""

import math
from io import BytesIO
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator, NullLocator

from ..figures.style import power

# Letters as text and not as outlines, and the same bytes each time.
SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "svmstudy"}
LONG_LABEL = 40  # characters, as a formula may have
# Inches.
LEFT, RIGHT, BOTTOM, TOP = 0.9, 0.3, 0.55, 0.12
LINE, COLOUR_BAR, NARROW_GAP = 0.25, 0.6, 0.15


def as_svg(figure: Figure) -> bytes:
    for ax in figure.axes:
        _plain_ticks(ax.xaxis)
        _plain_ticks(ax.yaxis)
        if len(ax.get_ylabel()) > LONG_LABEL:
            ax.yaxis.label.set_fontsize("x-small")
    _arrange(figure)
    with matplotlib.rc_context(SVG):
        figure.savefig(image := BytesIO(), format="svg", dpi=150, metadata={"Date": None})
    return image.getvalue()


def _plain_ticks(axis: Any) -> None:
    if axis.get_scale() != "log" or isinstance(axis.get_major_locator(), FixedLocator):
        return
    base, (low, high) = round(axis.get_transform().base), sorted(axis.get_view_interval())
    axis.set_minor_locator(NullLocator())
    if high < (300 if base == 10 else 3) * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)) if high > 6 * low else MaxNLocator(5))
        axis.set_major_formatter("{x:g}")
    else:
        axis.set_major_locator(LogLocator(base, numticks=8))
        axis.set_major_formatter(lambda x, _: power(base, round(math.log(x, base))))


def _inches(artist: Any) -> float:
    return float(artist.get_window_extent().width / artist.figure.dpi)


def _left(ax: Axes) -> float:
    if isinstance(ax.yaxis.get_major_locator(), FixedLocator):  # its labels are words
        return max(map(_inches, ax.get_yticklabels()), default=0) + 0.35
    return LEFT


def _beside(ax: Axes) -> float:
    if ax.get_label() == "<colorbar>":
        return COLOUR_BAR
    legend = ax.get_legend()
    is_outside = legend and legend.get_bbox_to_anchor().x0 > ax.bbox.x1
    return 1.05 * _inches(legend) if is_outside else 0


def _arrange(figure: Figure) -> None:
    """Long labels and legends widen the figure, so that no axes shrink for them."""
    axes: list[Any] = figure.axes
    rows, columns, *_ = axes[0].get_subplotspec().get_topmost_subplotspec().get_geometry()
    left, right = max(map(_left, axes)), RIGHT + max(map(_beside, axes))
    top = TOP + LINE * any(ax.get_title() for ax in axes)
    bottom = BOTTOM + 1.4 * LINE * len(figure.legends)
    shared = len(axes[0].get_shared_x_axes().get_siblings(axes[0])) > 1
    across, down = (NARROW_GAP, top) if shared else (left + right, top + BOTTOM)
    width, height = figure.get_size_inches()
    width += (1 if shared else columns) * (max(left - LEFT, 0) + right - RIGHT)
    figure.set_figwidth(width)
    figure.subplots_adjust(
        left / width,
        bottom / height,
        1 - right / width,
        1 - top / height,
        across * columns / (width - left - right - across * (columns - 1)),
        down * rows / (height - top - bottom - down * (rows - 1)),
    )
