"""The pull z_j·u of each feature, and which features to try next.

With many features, reading z is most of a fit's time. So a pull is computed only if it may reach
its price, by Cauchy and Schwarz's bound on its distance from a multiple of the pull of a former u.
"""

from typing import NamedTuple, Self

import numpy as np

from ...numerics import FloatArray, IntArray, compiled
from .problem import ROUNDING, Problem

MANY_ENTRIES = 2**18  # below this, z stays in the cache and guessing saves nothing


class Pulls(NamedTuple):
    """`known` is z·`u`, and `latest` what was last found. No row of z is longer than `length`."""

    u: FloatArray
    known: FloatArray
    latest: FloatArray
    length: float

    @classmethod
    def of(cls, problem: Problem, copies: int = 1) -> Self:
        length = float(np.sqrt(copies * problem.weight.sum() / problem.weight.min()))
        known, latest = np.zeros((2, len(problem.z)))
        return cls(np.zeros(copies * len(problem.y)), known, latest, length)


@compiled
def _update(pulls: Pulls, z: FloatArray, u: FloatArray, l1: FloatArray, reach: float) -> bool:
    """Computes z_j·u where it may reach l1_j, if no row is longer than `reach`, and elsewhere
    leaves an estimate below that. Returns whether it has computed them all."""
    former, known, latest, _ = pulls
    multiple = np.dot(u, former) / max(np.dot(former, former), 1e-300)
    radius = reach * np.linalg.norm(u - multiple * former)
    doubtful = 0
    for j in range(latest.size):
        latest[j] = multiple * known[j]
        doubtful += abs(latest[j]) + radius >= l1[j]
    if doubtful > latest.size // 8:
        np.dot(z, u, known)
        former[:] = u
        for j in range(latest.size):
            latest[j] = known[j]
        return True
    for j in range(latest.size):
        if abs(latest[j]) + radius >= l1[j]:
            latest[j] = np.dot(z[j], u)
    return False


@compiled
def price(
    pulls: Pulls,
    z: FloatArray,
    u: FloatArray,
    l1: FloatArray,
    taken: IntArray,
    share: float,
    most: int,
) -> IntArray:
    """The `strongest` features under u, or none if no pull exceeds its price.

    A row is seldom parallel to the change in u, so a first search allows for much less."""
    noise = ROUNDING * np.sqrt(u.size * np.dot(u, u)) / 4
    reach = min(pulls.length, 2.0) if z.size > MANY_ENTRIES else pulls.length
    while True:
        is_sure = _update(pulls, z, u, l1, reach) or reach == pulls.length
        found, excess = strongest(pulls.latest, l1, taken, share, most)
        if excess > noise:
            return found
        if is_sure:
            return found[:0]
        reach = pulls.length


@compiled
def strongest(
    pull: FloatArray, l1: FloatArray, taken: IntArray, share: float, most: int
) -> tuple[IntArray, float]:
    """At most `most` of the features not taken whose pull is above `share` of their price: those
    by which it exceeds the price most. Also returns the greatest such excess."""
    found, excess = np.empty(pull.size, np.int64), np.empty(pull.size)
    is_open = np.ones(pull.size, np.bool_)
    is_open[taken] = False
    count, greatest = 0, -np.inf
    for j in range(pull.size):
        if abs(pull[j]) > share * l1[j] and is_open[j]:
            found[count], excess[count] = j, abs(pull[j]) - l1[j]
            count, greatest = count + 1, max(greatest, excess[count])
    if count <= most:
        return found[:count].copy(), greatest
    bar = np.partition(excess[:count], count - most)[count - most]
    above, level = found[:count][excess[:count] > bar], found[:count][excess[:count] == bar]
    return np.concatenate((above, level[: most - above.size])), greatest
