"""The linear rule with the least population risk in a method's loss, which `beta_error` aims at."""

from functools import lru_cache

import numpy as np

from ..distributions.gaussians import Mixture
from ..distributions.quadrature import FEW_DIMENSIONS, batch_sizes
from ..fit_status import Status
from ..kernels.polynomial import Linear
from ..learners import LambdaPath, Recipe, learner_for
from ..losses import MarginLoss
from ..numerics import FloatArray
from ..penalties import PENALTIES
from ..sources import Sample, Source
from .case import Case
from .integration.panels import gauss

POINTS = 2**15
NORMAL_EDGES = np.arange(-9.0, 9.1, 0.5)
NODES, WEIGHTS = gauss(8)


def beta_target(case: Case) -> FloatArray | None:
    """The method's own, padded with zeros. Else None if there is none, or it is out of reach."""
    if (stated := case.beta_target) is not None:
        return np.pad(np.array(stated), (0, case.source.dimension - len(stated)))
    loss = case.learner.recipe.loss
    if not (isinstance(loss, MarginLoss) and loss.convex and loss.penalised):
        return None
    return _least_risk(
        case.source, loss, tuple(case.emphasis.tolist()), case.learner.recipe.intercept
    )


@lru_cache(maxsize=64)
def _least_risk(
    source: Source, loss: MarginLoss, emphasis: tuple[float, ...], intercept: bool
) -> FloatArray | None:
    """A convex loss gives no weight to a coordinate that only adds noise, unless its mean can
    stand in for a missing intercept."""
    beta = np.zeros(source.dimension)
    if mixture := source.mixture:
        beta[: mixture.means.shape[1]] = _among_gaussians(
            mixture, loss, np.array(emphasis), intercept
        )
        return beta
    columns = source.informative_columns if intercept else np.arange(source.dimension)
    if not source.knows_p or len(columns) > FEW_DIMENSIONS:
        return None
    rng = np.random.default_rng(0)
    batches = (source.test_points(size, rng) for size in batch_sizes(POINTS, source.dimension))
    x, p = map(np.concatenate, zip(*((x[:, columns], p) for x, p in batches), strict=True))
    # Each point stands twice, once for each class, weighted by that class's probability.
    weight, labels = (p * emphasis).T.ravel(), np.arange(2).repeat(len(x))
    kept = weight > 1e-12
    sample = Sample(np.vstack([x, x])[kept], labels[kept], weight=weight[kept])
    learner = learner_for(Recipe(loss, 2, penalty=PENALTIES.build("none"), intercept=intercept))
    (fitted,) = learner.fit([sample], LambdaPath(Linear(), np.ones(1), len(sample.x)))
    if fitted.status[0] != Status.CERTIFIED or (slopes := fitted.slopes()) is None:
        return None
    beta[columns] = slopes[0, :, 0]
    return beta


def _normal_moments(loss: MarginLoss, mean: float, spread: float) -> FloatArray:
    """E V(mean + spread·Z), and its derivatives in the two. By Stein's lemma they need no V'."""
    kinks = ((np.array(loss.kinks) - mean) / spread).clip(NORMAL_EDGES[0], NORMAL_EDGES[-1])
    edges = np.union1d(NORMAL_EDGES, kinks)
    z = (edges[:-1, None] + np.diff(edges)[:, None] * NODES).ravel()
    weight = np.outer(np.diff(edges), WEIGHTS).ravel() * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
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
    options = {"gtol": 1e-10, "ftol": 1e-15}
    return slopes_of(minimize(risk, start, jac=True, method="L-BFGS-B", options=options).x)
