"""Exact integrals in one dimension. Panels follow the truth and the kernel, are split until every
fit is a polynomial on each, and are then cut where a fit crosses a break."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice

import numpy as np

from ...learners import Fitted
from ...numerics import BoolArray, FloatArray
from ...sources.base import Line
from ..case import Case, Nodes
from .crossings import cut_panels, unresolved
from .panels import Panels, gauss, quadrature_of, truth_edges
from .totals import MOST_VALUES, Integrand, Totals

PIECE_NODES, PIECE_WEIGHTS = (tuple(each.tolist()) for each in gauss(4))
MOST_PANELS = 2**24
MOST_KEPT_POINTS = 1024  # of a sample, and of its panels
MOST_STACKED = 2**15  # values of f, which then stay in the cache
FARTHEST = 2.0**-40  # the mass in each tail of a design that the panels do not resolve


@dataclass(eq=False)
class Start:
    """The first panels, and the truth on them. On a fixed design every block has the same."""

    case: Case
    line: Line
    order: int
    with_target: bool
    points: bytes
    has_knots: bool
    length_scale: float
    least_panels: int

    @cached_property
    def panels(self) -> Panels:
        x = np.frombuffer(self.points)
        marks = [x] if self.has_knots else []
        if np.isfinite(self.length_scale):
            # Steps of σ/2, as far from the sample as a kernel reaches.
            step = self.length_scale / 2
            near = np.unique(np.round(x / step))[:, None] + np.arange(-16, 17)
            marks.append(step * near.ravel())
        edges = [
            truth_edges(self.case, self.line, self.order, self.with_target),
            np.arange(self.least_panels + 1) / self.least_panels,
            *(np.clip(self.line.design.cdf(np.unique(at)), 0, 1) for at in marks),
        ]
        return Panels.between(np.unique(np.concatenate(edges)))

    @property
    def nodes(self) -> Nodes:
        return self._kept_nodes if len(self.panels.left) <= MOST_KEPT_POINTS else self._nodes()

    def _nodes(self) -> Nodes:
        return Nodes(self.case, *self.line.at(self.panels.nodes(quadrature_of(self.order))))

    _kept_nodes = cached_property(_nodes)


_kept_start = lru_cache(maxsize=64)(Start)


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
        room = 2 * self.enough + len(PIECE_NODES) * (2 + self.order * len(case.fit_breaks))
        self.owner = np.empty(room, dtype=np.int64)
        self.pieces = np.empty((2 + self.columns, room))
        self.waiting = 0
        x, has_knots, length_scale, least_panels = self.resolution
        with_target = any(integrand.follows_target for integrand in integrands)
        recurs = case.source.fixed_design and len(x) <= MOST_KEPT_POINTS
        begin = _kept_start if recurs else Start
        shape = np.asarray(x, dtype=float).tobytes(), has_knots, length_scale, least_panels
        self._start = begin(case, line, self.order, with_target, *shape)

    def totals(self) -> FloatArray:
        """The axes are (integrand, path, fit)."""
        # Each batch sweeps the whole sample, so there should be few however large n is.
        per_panel = self.fits * self.columns
        step = max(
            MOST_VALUES // (per_panel * len(self.quadrature.nodes)),
            len(self.resolution.x) // (4 * per_panel),
            1,
        )
        pending = [(self._start.panels, [*range(len(self.paths))])]
        splits = np.zeros(len(self.paths))
        while pending:
            panels, rows = pending.pop()
            for start in range(0, len(panels.left), step):
                is_whole = len(panels.left) <= step
                batch = panels if is_whole else panels.take(slice(start, start + step))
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

    def _add_batch(self, panels: Panels, rows: list[int]) -> list[BoolArray]:
        """For each path, integrate over the panels that resolve its fits, and return the others."""
        is_first = panels is self._start.panels
        nodes = self._start.nodes if is_first else self._nodes(panels.nodes(self.quadrature))
        values = iter(self.paths[0].values_together([self.paths[row] for row in rows], nodes.x))
        # Small binary paths share the calls of the integrands, which treat each fit alone.
        size = self.fits * len(nodes.x)
        step = max(1, MOST_STACKED // size) if self.columns == 1 else 1
        rough = []
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            fs, uncut = [*islice(values, step)], np.empty((len(some), self.fits, len(panels.left)))
            rough += [self._cut(*each, panels) for each in zip(some, fs, uncut, strict=True)]
            f = np.concatenate(fs) if len(some) > 1 else fs[0]
            # With an inner length of 1, `@` would not go through BLAS.
            weight = np.dot(uncut.reshape(-1, 1), self.quadrature.weights[None])
            self.sums.add_shared(some, f, nodes, weight.reshape(len(f), -1))
        self._add_pieces()
        return rough

    def _cut(self, row: int, f: FloatArray, uncut: FloatArray, panels: Panels) -> BoolArray:
        """Fills `uncut` with the width of each panel that a fit leaves whole, and else zero."""
        quadrature = self.quadrature
        by_panel = np.ascontiguousarray(f.transpose(0, 2, 1))
        by_panel = by_panel.reshape(self.fits, self.columns, -1, len(quadrature.nodes))
        rough = unresolved(by_panel, panels.width, self.noise[row], quadrature.to_ends)
        uncut[:] = np.where(rough, 0.0, panels.width)
        bernstein = by_panel.reshape(-1, len(quadrature.nodes)) @ quadrature.to_bernstein
        shapes = by_panel, bernstein.reshape(self.fits, self.columns, -1, self.order)
        done = 0
        while done < uncut.size:
            if done or self.waiting > self.enough:
                self._add_pieces()
            start = self.waiting
            done, self.waiting = cut_panels(
                *shapes,
                panels.left,
                panels.width,
                self.noise[row],
                self.case.fit_breaks,
                self.columns == 1 or None,
                tuple(range(self.order)),
                quadrature.to_powers,
                PIECE_NODES,
                PIECE_WEIGHTS,
                uncut,
                done,
                self.enough,
                self.owner,
                self.pieces,
                start,
            )
            self.owner[start : self.waiting] += row * self.fits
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
