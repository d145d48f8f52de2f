"""The linear rule with the least population risk in a method's loss, which `beta_error` aims at."""

from functools import lru_cache, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from ..distributions.gaussians import Mixture
from ..distributions.quadrature import FEW_DIMENSIONS
from ..fit_status import Status
from ..kernels.polynomial import Linear
from ..learners import LambdaPath, Recipe, learner_for
from ..losses import MarginLoss, is_convex_binary
from ..numerics import FloatArray
from ..penalties import PENALTIES
from ..sources import Sample, Source
from .case import Case
from .integration.panels import NORMAL_EDGES, normal_nodes

POINTS, MOST_POINTS, NEAR_SHARE = 2**15, 2**19, 0.1


def beta_target(case: Case) -> FloatArray | None:
    """The method's own, padded with zeros. Else None if there is none, or it is out of reach."""
    if (stated := case.beta_target) is not None:
        return np.pad(np.array(stated), (0, case.source.dimension - len(stated)))
    loss = case.learner.recipe.loss
    if not is_convex_binary(loss):
        return None
    emphasis = tuple(case.emphasis.tolist())
    return _least_risk(case.source, loss, emphasis, case.learner.recipe.intercept)


@lru_cache(maxsize=64)
def _least_risk(
    source: Source, loss: MarginLoss, emphasis: tuple[float, ...], intercept: bool
) -> FloatArray | None:
    """A convex loss gives no weight to a coordinate that only adds noise. Without an intercept it
    does if that has a mean, so only noise features, which have none, are then left out."""
    beta = np.zeros(source.dimension)
    if mixture := source.mixture:
        beta[: mixture.means.shape[1]] = _among_gaussians(
            mixture, loss, np.array(emphasis), intercept
        )
        return beta
    own = source.dimension - source.sampling.noise_features
    columns = source.informative_columns if intercept else [*range(own)]
    if not source.knows_p or (len(columns) if intercept else source.dimension) > FEW_DIMENSIONS:
        return None
    if not columns:
        return beta
    if (found := _on_points(source, loss, np.array(emphasis), columns, intercept)) is None:
        return None
    beta[columns] = found
    return beta


def _on_points(
    source: Source, loss: MarginLoss, emphasis: FloatArray, columns: list[int], intercept: bool
) -> FloatArray | None:
    """Corners make the minimum converge slowly, so it is found again on many more points."""

    def points(count: int) -> WeightedPoints:
        draw = source.informative_points if intercept else source.test_points
        x, p = draw(count, np.random.default_rng(0))
        return WeightedPoints(x[:, : len(columns)], np.ascontiguousarray((p * emphasis).T))

    first = _minimum(loss, points(POINTS).sample(), intercept)
    if first is None or loss.structure != "box" or not first[1:].any():
        return None if first is None else first[1:]
    many = points(MOST_POINTS if len(first) <= 17 else MOST_POINTS // 2)
    second = _minimum(loss, many.condensed(loss, first), intercept)
    is_better = second is not None and many.risk(loss, second) <= many.risk(loss, first)
    return (second if second is not None and is_better else first)[1:]


class WeightedPoints(NamedTuple):
    """Each stands once for each class, with a weight in that row of `mass`."""

    x: FloatArray
    mass: FloatArray

    def margins(self, rule: FloatArray) -> FloatArray:
        return np.outer([-1, 1], rule[0] + self.x @ rule[1:])

    def risk(self, loss: MarginLoss, rule: FloatArray) -> float:
        return float(self.mass.ravel() @ loss.value(self.margins(rule).ravel()))

    def sample(self) -> Sample:
        labels, rows = np.nonzero(self.mass > 1e-12)
        return Sample(self.x[rows], labels, weight=self.mass[labels, rows])

    def condensed(self, loss: MarginLoss, rule: FloatArray) -> Sample:
        """The loss is linear between its kinks. So points that lie far from any can give way to
        their centres of mass, and the risk near `rule` stays the same."""
        margins, kinks = self.margins(rule), np.sort(loss.kinks)
        distance = reduce(np.minimum, (np.abs(margins - kink) for kink in kinks))
        is_near = distance <= np.quantile(distance, NEAR_SHARE)
        near = WeightedPoints(self.x, self.mass * is_near).sample()
        piece = np.searchsorted(kinks, margins)
        x, labels, weights = [near.x], [near.labels], [self.mass[self.mass * is_near > 1e-12]]
        for label, number in product(range(2), range(len(kinks) + 1)):
            mass = self.mass[label] * (~is_near[label] & (piece[label] == number))
            if (total := mass.sum()) > 1e-12:
                copies = int(np.ceil(total / 1000))  # weights of like sizes suit the solver
                x.append(np.tile(mass @ self.x / total, (copies, 1)))
                labels.append(np.full(copies, label))
                weights.append(np.full(copies, total / copies))
        return Sample(np.vstack(x), np.concatenate(labels), weight=np.concatenate(weights))


def _minimum(loss: MarginLoss, sample: Sample, intercept: bool) -> FloatArray | None:
    """The intercept and the slopes of the fit without a penalty."""
    learner = learner_for(Recipe(loss, 2, penalty=PENALTIES.build("none"), intercept=intercept))
    (fitted,) = learner.fit([sample], LambdaPath(Linear(), np.ones(1), len(sample.x)))
    if fitted.status[0] != Status.CERTIFIED or (slopes := fitted.slopes()) is None:
        return None
    return np.append(fitted.intercepts()[0], slopes[0, :, 0])


def _normal_moments(loss: MarginLoss, mean: float, spread: float) -> FloatArray:
    """E V(mean + spread·Z), and its derivatives in the two. By Stein's lemma they need no V'."""
    kinks = ((np.array(loss.kinks) - mean) / spread).clip(NORMAL_EDGES[0], NORMAL_EDGES[-1])
    z, weight = normal_nodes(np.union1d(NORMAL_EDGES, kinks))
    scores = np.array([np.ones_like(z), z / spread, (z * z - 1) / spread])
    return np.asarray(scores @ (weight * loss.value(mean + spread * z)))


def _among_gaussians(
    mixture: Mixture, loss: MarginLoss, emphasis: FloatArray, intercept: bool
) -> FloatArray:
    """Each component's margins are normal. The search runs where the first is spherical."""
    from scipy.optimize import minimize  # slow to import

    shares, means, roots, labels = mixture
    first, signs, mass = roots[0], 2.0 * labels - 1, shares * emphasis[labels]
    means = means - intercept * shares @ means

    def slopes_of(theta: FloatArray) -> FloatArray:
        return first.solve(first.colour(theta[:-1]))

    def risk(theta: FloatArray) -> tuple[float, FloatArray]:
        beta, total, along_beta, along_b = slopes_of(theta), 0.0, np.zeros(len(theta) - 1), 0.0
        for weight, sign, mean, root in zip(mass, signs, means, roots, strict=True):
            pulled = root.pull(beta)
            spread = max(float(np.linalg.norm(pulled)), 1e-9)
            moments = weight * _normal_moments(loss, sign * (theta[-1] + mean @ beta), spread)
            total, along_b = total + moments[0], along_b + sign * moments[1]
            along_beta += sign * moments[1] * mean + moments[2] * root.colour(pulled) / spread
        return total, np.append(first.whiten(along_beta), intercept * along_b)

    towards = first.whiten((mass * signs) @ means)
    start = np.append(towards / (np.linalg.norm(towards) or 1), 0.0)
    options = {"gtol": 1e-16, "ftol": 1e-18}  # the risk itself is tiny if classes hardly overlap
    return slopes_of(minimize(risk, start, jac=True, method="L-BFGS-B", options=options).x)
