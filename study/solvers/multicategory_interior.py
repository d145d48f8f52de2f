"""An interior point on the multicategory weights V, for where terms tie in droves.

Classes that overlap much get the same weights, and then each point ties between them. An ascent
crawls there, and an active set has too many free options. A step here solves for V alone, so ties
cost nothing. The symbols are those of `multicategory_rows`. Arrays have the axes (option, term).
"""

import numpy as np
from scipy.linalg import helmert

from ..kernels.gram import cholesky_solver
from ..numerics import FloatArray, IntArray

MOST_STEPS = 100
TO_BOUNDARY = 0.995
LEAST_PRODUCT = 1e-13  # of mass and slack, in the mean. It is low enough to tell which is the zero


class TiedTerms:
    """An option is worth gain + sign·f[row], where row k of f is 0. Its slack is what it lacks of
    its term's level. V is `corners` times the unknowns, which keeps its sum at zero."""

    def __init__(
        self,
        x: FloatArray,
        ridge: FloatArray,
        classes: int,
        row: IntArray,
        sign: FloatArray,
        point: IntArray,
    ) -> None:
        (n, rank), size = x.shape, classes - 1
        self.x, self.ridge, self.sign, self.place = x, np.tile(ridge, size), sign, row * n + point
        self.corners = np.vstack([helmert(classes).T, np.zeros(size)])
        # The Hessian sums a product of two edges times one of two features, for each pair of rows.
        self.pairs = np.triu_indices(len(row), 1)
        ends = np.sort([row[each] for each in self.pairs], axis=0)
        pair = ends[0] * (classes + 1) + ends[1]
        is_used = np.bincount(pair.ravel()) > 0
        self.pair_place = ((is_used.cumsum() - 1)[pair] * n + point).ravel()
        edges = np.subtract(*self.corners[np.array(np.divmod(is_used.nonzero()[0], classes + 1))])
        self.edge_products = (edges[:, :, None] * edges[:, None]).reshape(len(edges), -1)
        first, second = np.triu_indices(rank)
        self.products = x.T[first]
        self.products *= x.T[second]
        entry = np.empty((rank, rank), np.int64)
        entry[first, second] = entry[second, first] = np.arange(len(first))
        entry = len(first) * np.arange(size**2).reshape(size, 1, size, 1) + entry[:, None]
        self.entry = entry.reshape(size * rank, -1)

    def drawn(self, mass: FloatArray) -> FloatArray:
        """What these masses take from B x."""
        rows, n = len(self.corners), len(self.x)
        taken = np.bincount(self.place.ravel(), (self.sign * mass).ravel(), rows * n)
        return np.asarray(self.corners.T @ (taken.reshape(rows, n) @ self.x)).ravel()

    def factor(self, softness: FloatArray) -> None:
        self.softness, self.total = softness, softness.sum(axis=0)
        self.share, (first, second) = softness / self.total, self.pairs
        pairs, n = len(self.edge_products), len(self.x)
        weights = (softness[first] * self.share[second]).ravel()
        weights = np.bincount(self.pair_place, weights, pairs * n).reshape(pairs, n)
        hessian = (self.edge_products.T @ (weights @ self.products.T)).take(self.entry)
        self.inverse = cholesky_solver(hessian, self.ridge)[0]

    def step(self, excess: FloatArray, aim: FloatArray) -> tuple[FloatArray, ...]:
        """In the unknowns, the slacks and the masses, of which `aim` would be the last alone."""
        surplus = aim.sum(axis=0)
        unknowns = self.inverse(excess - self.drawn(aim - self.share * surplus))
        f = self.corners @ unknowns.reshape(-1, self.x.shape[1]) @ self.x.T
        worth = self.sign * f.take(self.place)
        slack = surplus / self.total + np.einsum("ot,ot->t", self.share, worth) - worth
        return unknowns, slack, aim - self.softness * slack

    def solve(
        self, gain: FloatArray, capacity: FloatArray, mass: FloatArray, B: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The masses and V. It starts anew, and the given masses only say what their B is."""
        whole = (self.corners[:-1].T @ B @ self.x).ravel() + self.drawn(mass)
        slack = gain.max(axis=0) - gain + 0.2 * (np.abs(gain).max() or 1.0)
        mass = capacity / slack / (1 / slack).sum(axis=0)
        unknowns, unit = np.zeros(len(self.ridge)), capacity.mean()
        for _ in range(MOST_STEPS):
            if (now := np.vdot(mass, slack) / mass.size) < LEAST_PRODUCT * unit:
                break
            excess = whole - self.drawn(mass) - self.ridge * unknowns
            self.factor(mass / slack)
            _, rise, gift = self.step(excess, -mass)
            reach = 1 / max(1, -(rise / slack).min(), -(gift / mass).min())
            hoped = np.vdot(mass + reach * gift, slack + reach * rise) / mass.size
            aim = (now * (hoped / now) ** 3 - rise * gift) / slack - mass
            move, rise, gift = self.step(excess, aim)
            reach = TO_BOUNDARY / max(TO_BOUNDARY, -(rise / slack).min(), -(gift / mass).min())
            unknowns, slack, mass = (
                unknowns + reach * move,
                slack + reach * rise,
                mass + reach * gift,
            )
        # One whole step empties the options that are heading for that, and levels the others.
        is_kept = (mass > unit * slack) | (mass == mass.max(axis=0))
        self.factor(is_kept * mass / slack)
        for aim in (-mass, 0 * mass, 0 * mass):  # and two more make up for its rounding
            move, _, gift = self.step(whole - self.drawn(mass) - self.ridge * unknowns, aim)
            unknowns, mass = unknowns + move, np.maximum(mass + gift, 0)
            mass *= capacity / mass.sum(axis=0)
        return mass, self.corners[:-1] @ unknowns.reshape(-1, self.x.shape[1])
