"""What each loss aims at in the population, as a figure."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from svmstudy import population

from .style import COLOURS, literal, style

CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]])


def consistency_figure(losses: Mapping[str, Any]) -> Figure:
    """A row of panels for each kind of view: V(z), the target, ψ, and the three-class maps."""
    figure = Figure(figsize=(13, 7.5), layout="constrained")
    above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=[3, 2]).flat
    value_ax, target_ax, psi_ax = above.subplots(1, 3)
    z = np.linspace(-2, 2.5, 901)
    p = np.linspace(0.001, 0.999, 800)
    t = np.linspace(0, 1, 101)
    for i, (label, loss) in enumerate(losses.items()):
        look = style(i) | {"markevery": (0.013 * i, 0.17)}
        value_ax.plot(z, population.loss_value(loss, z), label=literal(label), **look)
        target_ax.plot(p, np.clip(population.minimiser(loss, p).value, -9, 9), **look)
        psi_ax.plot(t, population.psi_transform(loss, t), **look)
    value_ax.set(xlabel="margin z", ylabel="V(z)", ylim=(-0.1, 4), title="Loss")
    target_ax.set(xlabel="p", ylabel="f*(p)", ylim=(-2.5, 2.5), title="Target (vertical: infinite)")
    psi_ax.set(xlabel="excess risk t", ylabel="ψ(t)", title="Least excess surrogate risk")
    above.legend(loc="outside right upper", frameon=False)
    below.suptitle("Three classes: where a machine's minimiser can miss the Bayes rule (shaded)")
    for ax, machine in zip(
        below.subplots(1, len(population.MACHINES)), population.MACHINES, strict=True
    ):
        points, fails = population.simplex_map(machine)
        if fails.any():
            ax.tricontourf(
                *(points @ CORNERS).T, fails.astype(float), [0.5, 1.5], colors=[COLOURS[1]]
            )
        ax.fill(*CORNERS.T, fill=False)
        for j, corner in enumerate(CORNERS):
            ax.plot(
                *np.transpose([CORNERS.mean(axis=0), (CORNERS.sum(axis=0) - corner) / 2]),
                "k:",
                linewidth=0.8,
            )
            ax.annotate(
                f"p{j} = 1",
                tuple(corner + np.array([0, 0.03 if j == 2 else -0.08])),
                ha="center",
                fontsize="small",
                annotation_clip=False,
            )
        ax.set(aspect="equal", xlim=(-0.1, 1.1), ylim=(-0.12, 1.0), title=machine)
        ax.set_axis_off()
    return figure
