"""The best of the methods that met on the same samples, and those that may be as good."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import stdtrit

from ..estimates.tuning import LEAST_COVERAGE, TIE
from .arrangement import Arrangement
from .entries import Entry, Factor

LEVEL = 0.05


def contests(
    entries: Sequence[Entry], factors: Mapping[str, Factor], arrangement: Arrangement
) -> list[list[Entry]]:
    """The entries of one metric and setting. They share a row, if any row has two of them."""
    shared = [name for name, factor in factors.items() if factor.side != "competitor"]
    for names in ([*shared, *arrangement.rows], shared):
        met: dict[tuple[object, ...], list[Entry]] = {}
        for entry in entries:
            met.setdefault(entry.at(names), []).append(entry)
        if found := [contest for contest in met.values() if len(contest) > 1]:
            return found
    return []


def winners(contest: Sequence[Entry], better: str) -> list[Entry]:
    """An entry that lacks many replicates does not compete, since it may have only easy ones."""
    enough = max(2, LEAST_COVERAGE * max(entry.replicates for entry in contest))
    able = [e for e in contest if e.replicates >= enough and not math.isnan(e.estimate)]
    if not able:
        return []
    best = (min if better == "lower" else max)(able, key=lambda entry: entry.estimate)
    finite = (entry for entry in able if math.isfinite(entry.estimate))
    return [e for e in finite if math.isfinite(best.estimate) and not _differ(e, best)]


def _differ(first: Entry, second: Entry) -> bool:
    """By Student's test of the differences, over the replicates that both have."""
    common = min(len(first.scores), len(second.scores))
    differences = first.scores[:common] - second.scores[:common]
    differences = differences[~np.isnan(differences)]
    pairs = len(differences)
    if pairs < 2 or abs(differences.mean()) <= TIE * abs(second.estimate):
        return False
    se = differences.std(ddof=1) / math.sqrt(pairs)
    return bool(abs(differences.mean()) > stdtrit(pairs - 1, 1 - LEVEL / 2) * se)
