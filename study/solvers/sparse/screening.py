"""Which features to try next: those whose correlation z_j·u exceeds their L1 weight.

With many features, reading z is most of a fit's time. So a correlation is computed only if it may
reach that weight, by Cauchy and Schwarz's bound on its distance from a multiple of a former one.
"""

from typing import NamedTuple, Self

import numpy as np

from ...numerics import FloatArray, IntArray, compiled
from ...numerics.sorting import order_statistic
from .problem import ROUNDING, LinearProblem

MANY_ENTRIES = 2**18  # below this, z stays in the cache and guessing saves nothing


class Correlations(NamedTuple):
    """`known` is z·`u`, and `latest` what was last found. No row of z is longer than `length`."""

    u: FloatArray
    known: FloatArray
    latest: FloatArray
    length: float

    @classmethod
    def of(cls, problem: LinearProblem, copies: int = 1) -> Self:
        length = float(np.sqrt(copies * problem.weight.sum() / problem.weight.min()))
        known, latest = np.zeros((2, problem.z.shape[0]))
        return cls(np.zeros(copies * len(problem.y)), known, latest, length)


@compiled
def _update(
    correlations: Correlations, z: FloatArray, u: FloatArray, l1: FloatArray, reach: float
) -> bool:
    """Computes z_j·u where it may reach l1_j, if no row is longer than `reach`, and elsewhere
    leaves an estimate below that. Returns whether it has computed them all."""
    former, known, latest, _ = correlations
    multiple = np.dot(u, former) / max(np.dot(former, former), 1e-300)
    radius = reach * np.linalg.norm(u - multiple * former)
    doubtful = 0
    for j in range(latest.size):
        latest[j] = multiple * known[j]
        doubtful += abs(latest[j]) + radius >= l1[j]
    if doubtful > latest.size // 8:
        np.dot(z, u, known)
        for i in range(u.size):
            former[i] = u[i]
        for j in range(latest.size):
            latest[j] = known[j]
        return True
    for j in range(latest.size):
        if abs(latest[j]) + radius >= l1[j]:
            latest[j] = np.dot(z[j], u)
    return False


@compiled
def candidates(
    correlations: Correlations,
    z: FloatArray,
    u: FloatArray,
    l1: FloatArray,
    taken: IntArray,
    share: float,
    most: int,
) -> IntArray:
    """The `strongest` features under u, or none if no correlation exceeds its L1 weight.

    A row is seldom parallel to the change in u, so a first search allows for much less."""
    noise = ROUNDING * np.sqrt(u.size * np.dot(u, u)) / 4
    reach = min(correlations.length, 2.0) if z.size > MANY_ENTRIES else correlations.length
    while True:
        is_sure = _update(correlations, z, u, l1, reach) or reach == correlations.length
        found, excess = strongest(correlations.latest, l1, taken, share, most)
        if excess > noise:
            return found
        if is_sure:
            return found[:0]
        reach = correlations.length


@compiled
def strongest(
    correlation: FloatArray, l1: FloatArray, taken: IntArray, share: float, most: int
) -> tuple[IntArray, float]:
    """At most `most` of the features not taken whose correlation is above `share` of their L1
    weight: those by which it exceeds the weight most. Also returns the greatest such excess."""
    found, excess = np.empty(correlation.size, np.int64), np.empty(correlation.size)
    is_open = np.ones(correlation.size, np.bool_)
    is_open[taken] = False
    count, greatest = 0, -np.inf
    for j in range(correlation.size):
        if abs(correlation[j]) > share * l1[j] and is_open[j]:
            found[count], excess[count] = j, abs(correlation[j]) - l1[j]
            count, greatest = count + 1, max(greatest, excess[count])
    if count <= most:
        return found[:count].copy(), greatest
    bar = order_statistic(excess[:count].copy(), count - most)
    above, level = found[:count][excess[:count] > bar], found[:count][excess[:count] == bar]
    return np.concatenate((above, level[: most - above.size])), greatest
