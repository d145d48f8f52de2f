"""Exact integrals in one dimension. Panels follow the truth and the kernel, are split until every
fit is a polynomial on each, and are then cut where a fit crosses a break."""

from collections.abc import Sequence

import numpy as np

from ...learners import Fitted
from ...numerics import BoolArray, FloatArray
from ...sources.base import Line
from ..case import Case, Nodes
from .crossings import cut_panels, unresolved
from .panels import Panels, gauss, quadrature_of, truth_edges
from .totals import MOST_VALUES, Integrand, Totals

PIECE_NODES = gauss(4)
MOST_PANELS = 2**24
FARTHEST = 2.0**-40  # the mass in each tail of a design that the panels do not resolve


class LineIntegrator:
    """The paths have one model and the same x. Each gets the result that it would get alone."""

    def __init__(
        self, case: Case, line: Line, integrands: Sequence[Integrand], paths: Sequence[Fitted]
    ) -> None:
        self.case = case
        self.line = line
        self.paths = paths
        self.resolution = paths[0].resolution()
        self.order = 4 if self.resolution.has_knots and len(self.resolution.x) >= 30 else 8
        self.quadrature = quadrature_of(self.order)
        self.noise = [path.noise() for path in paths]
        self.fits = len(self.noise[0])
        self.columns = case.columns
        self.sums = Totals(integrands, len(paths), self.fits)
        # The nodes of cut panels wait here, so that the truth is evaluated for many at once.
        self.enough = MOST_VALUES // 16 // (2 + self.columns)
        room = 2 * self.enough + len(PIECE_NODES[0]) * (2 + self.order * len(case.fit_breaks))
        self.owner = np.empty(room, dtype=np.int64)
        self.pieces = np.empty((2 + self.columns, room))
        self.waiting = 0

    def totals(self) -> FloatArray:
        """The axes are (integrand, path, fit)."""
        # Each batch sweeps the whole sample, so there should be few however large n is.
        per_panel = self.fits * self.columns
        step = max(
            MOST_VALUES // (per_panel * len(self.quadrature.nodes)),
            len(self.resolution.x) // (4 * per_panel),
            1,
        )
        pending = [(self._first_panels(), [*range(len(self.paths))])]
        splits = np.zeros(len(self.paths))
        while pending:
            panels, rows = pending.pop()
            for start in range(0, len(panels.left), step):
                batch = panels.take(slice(start, start + step))
                for row, rough in zip(rows, self._add_batch(batch, rows), strict=True):
                    if rough.any():
                        pending.append((batch.take(rough).split(4), [row]))
                        splits[row] += 4 * rough.sum()
            if splits.max() > MOST_PANELS:
                raise ArithmeticError("the fit is too rough for its scores to be integrated")
        if self.line.has_tails:
            self._drop_heavy_tails()
        return self.sums.values

    def _nodes(self, u: FloatArray) -> Nodes:
        return Nodes(self.case, *self.line.at(u))

    def _first_panels(self) -> Panels:
        x, has_knots, length_scale, least_panels = self.resolution
        marks = [x] if has_knots else []
        if np.isfinite(length_scale):
            # Steps of σ/2, as far from the sample as a kernel reaches.
            step = length_scale / 2
            near = np.unique(np.round(x / step))[:, None] + np.arange(-16, 17)
            marks.append(step * near.ravel())
        with_target = any(integrand.follows_target for integrand in self.sums.integrands)
        edges = [
            truth_edges(self.case, self.line, self.order, with_target),
            np.arange(least_panels + 1) / least_panels,
            *(np.clip(self.line.design.cdf(np.unique(at)), 0, 1) for at in marks),
        ]
        return Panels.between(np.unique(np.concatenate(edges)))

    def _add_batch(self, panels: Panels, rows: list[int]) -> list[BoolArray]:
        """For each path, integrate over the panels that resolve its fits, and return the others."""
        nodes = self._nodes(panels.nodes(self.quadrature))
        values = self.paths[0].values_together([self.paths[row] for row in rows], nodes.x)
        rough = [self._add_path(row, f, panels, nodes) for row, f in zip(rows, values, strict=True)]
        self._add_pieces()
        return rough

    def _add_path(self, row: int, f: FloatArray, panels: Panels, nodes: Nodes) -> BoolArray:
        quadrature = self.quadrature
        by_panel = np.ascontiguousarray(f.transpose(0, 2, 1))
        by_panel = by_panel.reshape(self.fits, self.columns, -1, len(quadrature.nodes))
        rough = unresolved(by_panel, panels.width, self.noise[row], quadrature.to_ends)
        uncut = (panels.width * ~rough)[None].repeat(self.fits, axis=0)
        bernstein = by_panel.reshape(-1, len(quadrature.nodes)) @ quadrature.to_bernstein
        shapes = by_panel, bernstein.reshape(self.fits, self.columns, -1, self.order)
        constants = self.noise[row], self.case.fit_breaks, quadrature.to_powers, *PIECE_NODES
        done = 0
        while done < uncut.size:
            if done or self.waiting > self.enough:
                self._add_pieces()
            start = self.waiting
            done, self.waiting = cut_panels(
                *shapes,
                *panels,
                *constants,
                uncut,
                done,
                self.enough,
                self.owner,
                self.pieces,
                start,
            )
            self.owner[start : self.waiting] += row * self.fits
        weight = uncut.reshape(-1, 1) @ quadrature.weights[None]
        self.sums.add_shared(row, f, nodes, weight.reshape(self.fits, -1))
        return rough

    def _add_pieces(self) -> None:
        if count := self.waiting:
            u, weight = self.pieces[:2, :count]
            f = self.pieces[2:, :count].T
            self.sums.add_own(f, self._nodes(u[:, None]), weight, self.owner[:count])
            self.waiting = 0

    def _drop_heavy_tails(self) -> None:
        """An integral that still grows where the panels end is infinite, or out of reach."""
        nodes = self._nodes(np.array([[FARTHEST], [1 - FARTHEST]]))
        for row, f in enumerate(self.paths[0].values_together(self.paths, nodes.x)):
            for integrand, total in zip(
                self.sums.integrands, self.sums.values[:, row], strict=True
            ):
                if not integrand.is_maximum:
                    beyond = FARTHEST * np.abs(integrand.function(f, nodes)).sum(axis=1)
                    total[np.isfinite(total) & (beyond > 2e-4 * np.abs(total) + 1e-9)] = np.nan
