"""Working sets on a spline, which can lie on the margin over whole intervals.

A fixed share of the points there is free, and they pin the fit: a change elsewhere dies away within
a few of them. So from one C to the next, β moves only near the ends of those intervals.
"""

from functools import cached_property

import numpy as np

from ..numerics import EPSILON, BoolArray, IntArray
from .active_set import tolerance
from .problem import BoxDual
from .working_set import WorkingSets, is_free

REACH = 8  # free points, each of which damps a change in a cubic spline about four times
LEAST_RUN = 18  # of free points on one margin, for any to be frozen
NEAR = 0.06  # to the margin
MOST_NEAR = 3000
MOST_LOCAL_SOLVES = 4


class SplineSets(WorkingSets):
    few_free = np.inf  # pairs are of no use on so ill-conditioned a K
    least_new = 256

    def solve(self, C: float, most_free: float = np.inf, first: BoolArray | None = None) -> bool:
        """First with the inner points frozen, and again around any of them that then violate."""
        box, unsettled = self.box, np.zeros(self.gram.n, bool)
        most_near = min(MOST_NEAR, 0.75 * self.gram.n)  # more tell of a flat fit, which moves few
        for _ in range(MOST_LOCAL_SOLVES):
            free, frozen = is_free(box, self.beta), self._far_from(unsettled)
            if C != self.C and free.any():
                # Without the points that the margin will reach, its intervals would shrink first.
                near = (np.abs(self.residual - self.residual[free].mean()) < NEAR) & ~frozen
                first = near if np.count_nonzero(near) <= most_near else None
            if not frozen.any():
                break
            self.box = BoxDual(box.target, *np.where(frozen, self.beta, box[1:]))
            super().solve(C, most_free, first)
            self.box, first = box, None
            if not (unsettled := self._unsettled()).any():
                return True
        return super().solve(C, most_free, first)

    @cached_property
    def _order(self) -> IntArray:
        return np.argsort(self.gram.x[:, 0], kind="stable")

    def _far_from(self, unsettled: BoolArray) -> BoolArray:
        """The points that lie deep in an interval on one margin, and not near any of these."""
        order, far = self._order, np.zeros(self.gram.n, bool)
        places = is_free(self.box, self.beta)[order].nonzero()[0]
        if len(places) <= LEAST_RUN:
            return far
        targets, passed = self.box.target[order[places]], unsettled[order].cumsum()[places]
        ends = (np.diff(targets) != 0) | (np.diff(passed) != 0)
        for run in np.split(places, ends.nonzero()[0] + 1):
            if len(run) > LEAST_RUN:
                far[order[run[REACH] : run[-REACH]]] = True
        return far

    def _unsettled(self) -> BoolArray:
        box, beta = self.box, self.beta
        lead = self.residual - np.median(self.residual[is_free(box, beta)])
        violation = np.maximum(lead * (beta < box.upper), -lead * (beta > box.lower))
        accepted = tolerance(beta, self.capacity, EPSILON * self.C * self.gram.scale)
        return np.asarray(violation > accepted)
