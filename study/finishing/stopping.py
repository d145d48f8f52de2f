"""The stopping rule: from one row's scores, how many replicates it should have next.

Skewed scores that have not yet shown their tail have a low mean and a low variance together, and
a rule that trusts the estimated error stops on just those. A margin estimated from the same scores
is small for them too. So the margin here depends on the count alone.
"""

import math
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ..numerics import FloatArray
from ..spec.until import Until

CHECKPOINT_RATIO = 2**0.25
LONGEST_STRIDE = 4  # the factor by which a round may multiply the count
FEWEST_TO_JUDGE = 30  # fewer scores are too often all equal, or half missing, by chance
Z = 1.959963984540054  # of a 95% interval
ROUNDING = 1e-12  # a spread below this share of the mean is none


class Verdict(Enum):
    MORE = auto()
    REACHED = auto()
    AT_MOST = auto()
    CONSTANT = auto()
    ZERO_MEAN = auto()
    NO_SCORES = auto()
    INFINITE = auto()
    SHARED_ERROR = auto()


class StoppingDecision(NamedTuple):
    """`replicates` is the count to have, and `error` is relative if the target is."""

    verdict: Verdict
    replicates: int
    error: float = math.nan


def margin(scores: float) -> float:
    """The factor by which the error of so many scores must beat the target. It is chosen by
    `benchmarks/stopping.py`, and capped so that a target met many times over adds nothing."""
    return min(1 + (200 / scores) ** 2, max(4, 40 / scores))


def checkpoints(least: int, most: int, block: int) -> Iterator[int]:
    """The counts after `least` at which the rule may look."""
    count = least
    while count < most:
        count = min(most, block * math.ceil(count * CHECKPOINT_RATIO / block))
        yield count


def decide(
    scores: FloatArray,
    until: Until,
    least: int,
    block: int,
    shared: float = 0.0,
    is_share: bool = False,
) -> StoppingDecision:
    """`scores` has one for each replicate so far, with NaN where a fit gave none. `shared` is an
    error that they all have in common, and which therefore does not shrink. The scores of a
    share are 0 or 1."""
    count, values = len(scores), scores[~np.isnan(scores)]
    ahead = [each for each in checkpoints(least, until.most, block) if each > count]
    if np.isinf(values).any():
        return StoppingDecision(Verdict.INFINITE, count)
    if not len(values) or (2 * len(values) < count and count >= FEWEST_TO_JUDGE):
        return StoppingDecision(Verdict.NO_SCORES, count)
    mean, deviation = abs(float(values.mean())), float(values.std())
    if is_share and not deviation:
        return _decide_unanimous(mean, len(values), count, ahead, until)
    if deviation <= ROUNDING * mean and not (shared and count >= FEWEST_TO_JUDGE):
        if count >= FEWEST_TO_JUDGE or not ahead:
            return StoppingDecision(Verdict.CONSTANT if len(values) > 1 else Verdict.AT_MOST, count)
        return StoppingDecision(
            Verdict.MORE, next((c for c in ahead if c >= FEWEST_TO_JUDGE), ahead[-1])
        )

    se = deviation / math.sqrt(len(values) - 1)
    target = until.relative_error or until.absolute_error or 0.0

    def like_target(error: float) -> float:
        return (error / mean if mean else math.inf) if until.relative_error else error

    def is_enough(total: int) -> bool:
        own = se * math.sqrt(count / total) * margin(len(values) * total / count)
        return like_target(math.hypot(own, shared)) <= target

    error = like_target(math.hypot(se, shared))
    if shared > target * (mean + 3 * se if until.relative_error else 1):
        return StoppingDecision(Verdict.SHARED_ERROR, count, error)
    if is_enough(count) or (error <= target and not ahead):
        return StoppingDecision(Verdict.REACHED, count, error)
    may_be_zero = values.min() < 0 < values.max() and mean < 3 * se
    # Even the largest mean that these scores allow would miss the target at `most`.
    hopeless = se * math.sqrt(count / until.most) > target * (mean + 3 * se)
    if until.relative_error and may_be_zero and hopeless and count >= FEWEST_TO_JUDGE:
        return StoppingDecision(Verdict.ZERO_MEAN, count, error)
    if not ahead:
        return StoppingDecision(Verdict.AT_MOST, count, error)
    return StoppingDecision(Verdict.MORE, _next_count(count, ahead, is_enough), error)


def _decide_unanimous(
    share: float, scores: int, count: int, ahead: list[int], until: Until
) -> StoppingDecision:
    """Scores that are all 0, or all 1, leave room for the other value. Their error is the length
    of Wilson's interval, over Z. It depends on the count alone, and so needs no margin."""

    def error_at(total: int) -> float:
        is_void = until.relative_error and not share
        return math.inf if is_void else Z / (scores * total / count + Z**2)

    target, error = until.relative_error or until.absolute_error or 0.0, error_at(count)
    if error <= target:
        return StoppingDecision(Verdict.REACHED, count, error)
    # Even the largest share in that interval would miss a relative target at `most`.
    if math.isinf(error) and count >= FEWEST_TO_JUDGE and count / until.most > (Z * target) ** 2:
        return StoppingDecision(Verdict.ZERO_MEAN, count, error)
    if not ahead:
        verdict = Verdict.ZERO_MEAN if math.isinf(error) else Verdict.AT_MOST
        return StoppingDecision(verdict, count, error)
    total = _next_count(count, ahead, lambda total: error_at(total) <= target)
    return StoppingDecision(Verdict.MORE, total, error)


def _next_count(count: int, ahead: list[int], is_enough: Callable[[int], bool]) -> int:
    near = [each for each in ahead if each <= LONGEST_STRIDE * count] or ahead[:1]
    return next(filter(is_enough, near), near[-1])
