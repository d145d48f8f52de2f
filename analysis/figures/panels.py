"""Many fits side by side. Axes of their own would take a quarter of a report's time, so all are
drawn in one, and then each is shrunk into its place."""

from collections.abc import Sequence
from typing import Any

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator
from matplotlib.transforms import Bbox, BboxTransform, TransformedBbox

from .fits import fitted
from .style import canvas, literal

GAP, TITLE = 0.2, 0.3  # inches, beside and above a panel


def small_multiples(
    fits: Sequence[xr.Dataset],
    titles: Sequence[str],
    across: int,
    size: tuple[float, float],
    reach: float,
) -> Figure:
    """All share their limits. |f| is cut at `reach`, so that one wild fit does not flatten all."""
    columns = min(len(fits), across)
    rows = -(-len(fits) // columns)
    figure, (ax,) = canvas(size=(size[0] * columns + 0.5, size[1] * rows + 0.3))
    drawn = []
    for one in fits:
        before = {*ax.get_children()}
        drawn.append([each for each in fitted(one, ax=ax).get_children() if each not in before])
    low, high = ax.get_ylim()
    ax.set(xlim=ax.get_xlim(), ylim=(max(low, -reach), min(high, reach)))
    width, height = (1 - GAP / size[0]) / columns, (1 - TITLE / size[1]) / rows
    for i, (artists, title) in enumerate(zip(drawn, titles, strict=True)):
        row, column = divmod(i, columns)
        place = Bbox.from_bounds(column / columns, 1 - (row + 1) / rows, width, height)
        box = TransformedBbox(place, ax.transAxes)
        frame = _frame(ax, title, has_x=i + columns >= len(fits), has_y=column == 0)
        for artist in (*artists, *frame):
            artist.set_transform(artist.get_transform() + BboxTransform(ax.bbox, box))
        for artist in artists:
            artist.set_clip_box(box)
    ax.set(xticks=[], frame_on=False)
    ax.yaxis.set_major_locator(NullLocator())
    ax.xaxis.labelpad, ax.yaxis.labelpad = 22, 30
    handles = dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    if handles:
        look: dict[str, Any] = {"loc": "lower center", "ncols": len(handles), "frameon": False}
        figure.legend(handles.values(), handles, **look)
    return figure


def _frame(ax: Axes, title: str, has_x: bool, has_y: bool) -> list[Any]:
    """Two spines, a title and any ticks, as if the panel filled the axes."""
    line: dict[str, Any] = {"color": "black", "linewidth": 0.8, "clip_on": False, "markersize": 3.5}
    along_x, along_y = ax.get_xaxis_transform(), ax.get_yaxis_transform()
    artists: list[Any] = ax.plot([0, 0, 1], [1, 0, 0], transform=ax.transAxes, **line)
    text: dict[str, Any] = {"fontsize": "small", "ha": "center", "va": "bottom"}
    artists.append(ax.text(0.5, 1.02, literal(title), transform=ax.transAxes, **text))
    if has_x:
        ticks = _ticks(*ax.get_xlim())
        artists += ax.plot(ticks, [0] * len(ticks), marker=3, transform=along_x, **line)
        below: dict[str, Any] = text | {"va": "top", "transform": along_x, "linespacing": 0.8}
        artists += [ax.text(x, 0, f"\n{x:g}".replace("-", "−"), **below) for x in ticks]
    if has_y:
        ticks = _ticks(*ax.get_ylim())
        artists += ax.plot([0] * len(ticks), ticks, marker=0, transform=along_y, **line)
        left: dict[str, Any] = text | {"ha": "right", "va": "center", "transform": along_y}
        artists += [ax.text(0, y, f"{y:g}\xa0\xa0\xa0".replace("-", "−"), **left) for y in ticks]
    return artists


def _ticks(low: float, high: float) -> list[float]:
    ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low, high)
    return [tick + 0.0 for tick in ticks if low <= tick <= high]
