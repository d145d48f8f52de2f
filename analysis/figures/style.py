"""What all figures share. Series differ in marker as well as in colour."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..estimates.datasets import require_type
from ..estimates.meanings import method_of, parameter_of, title_of

# Okabe and Ito's palette, less its yellow, which is lost on paper.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vP*X<>"
DASHES = ("-", "--", "-.", ":")
SYMBOLS = {("penalty", "lam"): "λ", ("penalty", "n_lambda"): "nλ", ("kernel", "sigma"): "σ"}
GREY = "0.4"
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def literal(text: str) -> str:
    """Matplotlib would read $…$ as mathematics, and hide a label that starts with _."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def power(base: int, exponent: int) -> str:
    return str(base) + str(exponent).translate(SUPERSCRIPTS)


def style(index: int) -> dict[str, Any]:
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": MARKERS[index % len(MARKERS)],
        "linestyle": DASHES[index // len(COLOURS) % len(DASHES)],
        "markersize": 4,
        "linewidth": 1.2,
    }


def spread(count: int, most: int) -> list[int]:
    """At most `most` positions, with both ends."""
    return sorted({*np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()})


def class_label(text: str, classes: int) -> str | None:
    """None once colours repeat, since a legend could then not tell the classes apart."""
    return text if classes <= len(COLOURS) else None


def axes_or_new(ax: Axes | None) -> Axes:
    require_type(ax, Axes | None, "ax must be one Matplotlib Axes")
    if ax is not None:
        return ax
    from matplotlib import pyplot  # it picks a backend, which a report has no use for

    return pyplot.subplots(layout="constrained")[1]


def canvas(
    count: int = 1, across: int = 3, size: tuple[float, float] = (5.6, 3.6), **shared: Any
) -> tuple[Figure, list[Any]]:
    """A figure for the report, which lays it out, with `count` axes of `size` inches each."""
    columns = min(count, across)
    rows = -(-count // columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows))
    axes = figure.subplots(rows, columns, squeeze=False, **shared).ravel().tolist()
    for spare in axes[count:]:
        spare.remove()
    for ax in axes[:count]:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes[:count]


def is_geometric(values: Any) -> bool:
    """Whether a log axis suits the values: they have a constant ratio, or span a wide range in
    uneven steps."""
    if not (values.dtype.kind in "iuf" and values.size and values.min() > 0):
        return False
    if len(gaps := np.diff(np.unique(values))) > 1 and np.ptp(gaps) < 1e-6 * gaps[0]:
        return False
    steps = np.diff(np.log(np.unique(values)))
    return bool(values.max() > 12 * values.min() or (len(steps) > 1 and np.ptp(steps) < 1e-9))


def symbol(dataset: xr.Dataset, coordinate: str) -> str:
    part, name, _ = parameter_of(dataset, coordinate)
    if (part, name) == ("kernel", "sigma") and "unit" in method_of(dataset).get("kernel", {}):
        return "σ / median"
    return SYMBOLS.get((part or "", name)) or title_of(dataset, coordinate)


def label_axis(ax: Axes, axis: str, dataset: xr.Dataset, coordinate: str) -> None:
    grid = xr.DataArray(dataset[coordinate].values.ravel())
    ax.set(**{f"{axis}label": literal(symbol(dataset, coordinate))})
    if is_geometric(grid.values):
        base = 2 if (np.log2(grid.values).round(9) % 0.5 == 0).all() else 10
        # A log axis needs a range, and curves with no finite point give it none.
        ax.update_datalim(np.column_stack([grid, grid]), updatex=axis == "x", updatey=axis == "y")
        getattr(ax, f"set_{axis}scale")("log", base=base)
    elif grid.dtype.kind in "iuf" and grid.min() == 0:
        rest = grid.values[grid.values > 0]
        if rest.size and rest.max() > 100 * rest.min():
            getattr(ax, f"set_{axis}scale")("symlog", linthresh=rest.min())
    if grid.dtype.kind in "iuf" and len(pair := np.unique(grid)) == 2:
        getattr(ax, f"set_{axis}ticks")(pair, [f"{value:g}" for value in pair])


def legend(ax: Axes) -> None:
    count = sum(1 + label.count("\n") for label in ax.get_legend_handles_labels()[1])
    if count:
        beside: dict[str, Any] = (
            {"loc": "upper left", "bbox_to_anchor": (1.01, 1.0)} if count > 4 else {}
        )
        ax.legend(frameon=False, fontsize="small", **beside)
