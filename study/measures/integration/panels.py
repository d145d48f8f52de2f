"""Gauss-Legendre panels, on the quantile scale of a 1-D design or on the normal scale."""

from functools import cache, lru_cache
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre, polynomial

from ...errors import require
from ...numerics import BoolArray, FloatArray
from ...numerics.bisection import bisect
from ...sources.base import Line
from ..case import Case, Nodes

NUDGE = 1e-9  # a panel's ends are probed from just inside, since a jump may sit on its edge
MOST_TRUTH_PANELS = 2**15


class Quadrature(NamedTuple):
    """A panel's nodes: its two ends, which only test the interpolant, round the Gauss points.

    The matrices act on the values at the Gauss points.
    """

    nodes: FloatArray
    weights: FloatArray
    to_ends: FloatArray
    to_powers: FloatArray  # of t - 1/2
    to_bernstein: FloatArray  # this one acts from the right, on the values at all the nodes


def gauss(order: int) -> tuple[FloatArray, FloatArray]:
    nodes, weights = legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


NORMAL_EDGES = np.arange(-9.0, 9.1, 0.5)
NODES, WEIGHTS = gauss(8)


def normal_nodes(edges: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Nodes and weights for a mean over N(0, 1), from panels with these edges on the last axis."""
    widths = np.diff(edges)[..., None]
    z = (edges[..., :-1, None] + widths * NODES).reshape(*edges.shape[:-1], -1)
    return z, (widths * WEIGHTS).reshape(z.shape) * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)


@cache
def quadrature_of(order: int) -> Quadrature:
    inner, weights = gauss(order)
    nodes, degree = np.array([NUDGE, *inner, 1 - NUDGE]), order - 1
    to_powers = np.linalg.inv(polynomial.polyvander(inner - 0.5, degree))
    to_ends = polynomial.polyvander(nodes[[0, -1]] - 0.5, degree) @ to_powers
    basis = [comb(degree, k) * inner**k * (1 - inner) ** (degree - k) for k in range(order)]
    to_bernstein = np.pad(np.linalg.inv(basis), [(1, 1), (0, 0)])
    return Quadrature(nodes, np.array([0, *weights, 0]), to_ends, to_powers, to_bernstein)


class Panels(NamedTuple):
    left: FloatArray
    width: FloatArray

    @classmethod
    def between(cls, edges: FloatArray) -> "Panels":
        return cls(edges[:-1], np.diff(edges))

    def nodes(self, quadrature: Quadrature) -> FloatArray:
        return np.asarray(
            (self.left[:, None] + self.width[:, None] * quadrature.nodes).reshape(-1, 1)
        )

    def take(self, chosen: FloatArray | slice) -> "Panels":
        return Panels(self.left[chosen], self.width[chosen])

    def split(self, parts: int) -> "Panels":
        width = self.width / parts
        left = self.left[:, None] + width[:, None] * np.arange(parts)
        return Panels(left.ravel(), width.repeat(parts))


PROBES = (np.arange(2**14) + 0.5) / 2**14


@lru_cache(maxsize=64)
def truth_edges(case: Case, line: Line, order: int, with_target: bool) -> FloatArray:
    """Edges between which x, p and the target are as good as polynomials, and no rule switches."""

    def features(u: FloatArray) -> FloatArray:
        nodes = Nodes(case, *line.at(u.reshape(-1, 1)))
        target = [nodes.target / 100] if with_target else []
        return np.column_stack([nodes.p, np.arcsinh(nodes.x / spread), *target])

    spread = np.ptp(line.design.transform(np.array([[0.1], [0.9]]))) or 1.0
    quadrature, probed = quadrature_of(order), features(PROBES)
    edges = np.union1d(np.linspace(0, 1, 9), switch_points(case, line))
    while True:
        panels = Panels.between(edges)
        values = features(panels.nodes(quadrature)).reshape(len(panels.left), order + 2, -1)
        error = np.abs(quadrature.to_ends @ values[:, 1:-1] - values[:, [0, -1]]).max(axis=(1, 2))
        # The probes catch a feature so narrow that it falls between a wide panel's nodes.
        holder = np.searchsorted(edges, PROBES, side="right") - 1
        local = polynomial.polyvander(
            (PROBES - edges[holder]) / panels.width[holder] - 0.5, order - 1
        )
        predicted = np.einsum("ik,ikc->ic", local, (quadrature.to_powers @ values[:, 1:-1])[holder])
        np.maximum.at(error, holder, np.abs(predicted - probed).max(axis=1))
        rough = (error > 1e-6) & (error * panels.width > 1e-11) & (panels.width > 1e-12)
        if not rough.any():
            return edges
        require(len(edges) < MOST_TRUTH_PANELS, "p varies too fast to be integrated exactly")
        edges = np.union1d(edges, (panels.left + panels.width / 2)[rough])


def switch_points(case: Case, line: Line) -> FloatArray:
    """Where the Bayes rule or the target changes sides, by bisection between probes."""
    forms = case.truth_breaks[:, :-1]

    def sides(u: FloatArray) -> FloatArray:
        return np.asarray(line.at(u[:, None])[1] @ forms.T > 0)

    grid = np.concatenate([[0], PROBES, [1]])
    side = sides(grid)
    cell, form = np.nonzero(side[:-1] != side[1:])

    def is_before(u: FloatArray) -> BoolArray:
        return np.asarray(sides(u)[np.arange(len(cell)), form] == side[cell, form])

    _, high = bisect(is_before, grid[cell], grid[cell + 1], 42 if len(cell) else 0)
    return np.asarray(high.round(15))
