"""Plots of many means at once: the scores behind them, and the loops of a factorial study."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from svmstudy.numerics import FloatArray

from .style import COLOURS, GREY, is_geometric, legend, literal, style


def score_spreads(ax: Axes, scores: Sequence[tuple[str, FloatArray]]) -> None:
    """For each label the quantiles 5, 25, 50, 75 and 95% as lines, and the mean as a diamond."""
    for row, (_, values) in enumerate(scores):
        if (values := values[np.isfinite(values)]).size:
            low, lower, middle, upper, high = np.quantile(values, [0.05, 0.25, 0.5, 0.75, 0.95])
            ax.hlines([row] * 2, [low, lower], [high, upper], COLOURS[5], linewidths=[1.2, 7])
            ax.plot(middle, row, "|", color=COLOURS[0], markersize=10)
            ax.plot(values.mean(), row, "D", color=COLOURS[1], markersize=4)
    ax.set_yticks(range(len(scores)), [literal(label) for label, _ in scores], fontsize="small")
    ax.set_ylim(len(scores) - 0.4, -0.6)


def nested_loops(
    ax: Axes, key: Axes, means: Mapping[str, Sequence[float]], loops: Mapping[str, Sequence[str]]
) -> None:
    """Each method's means over all settings in turn. `key` gets each factor's steps."""
    edges = np.arange(len(next(iter(loops.values()))) + 1)
    for i, (label, values) in enumerate(means.items()):
        look = {name: style(i)[name] for name in ("color", "linestyle", "linewidth")}
        ax.stairs(values, edges, baseline=None, label=literal(label) or None, **look)
    everything = np.concatenate([*means.values()])
    if is_geometric(everything[np.isfinite(everything)]):
        ax.set_yscale("log")
    for row, (title, steps) in enumerate(loops.items()):
        levels = [*dict.fromkeys(steps)]
        heights = [0.45 * levels.index(value) / max(len(levels) - 1, 1) - row for value in steps]
        key.stairs(heights, edges, baseline=None, color=GREY)
        key.text(0, 0.55 - row, literal(f"{title}: {', '.join(levels)}"), fontsize="small")
    key.set(xlim=(0, edges[-1]), ylim=(0.9 - len(loops), 1))
    key.set_axis_off()
    ax.set(xlim=(0, edges[-1]), xticks=[])
    legend(ax)
