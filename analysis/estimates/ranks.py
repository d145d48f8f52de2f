"""Ranks of methods over distributions, and their tests, as in Demšar (JMLR 7, 2006)."""

import math

import numpy as np
from scipy.special import chdtrc, fdtrc

from svmstudy.numerics import FloatArray

from .tuning import TIE


def ranks_of(scores: FloatArray) -> FloatArray:
    """Within each row, from 1 for the least. Ties share their mean rank."""
    own, other = scores[:, :, None], scores[:, None, :]
    tied = np.isclose(own, other, rtol=TIE, atol=0)
    ranks: FloatArray = ((other < own) & ~tied).sum(axis=2) + (tied.sum(axis=2) + 1) / 2
    return ranks


def friedman(ranks: FloatArray) -> dict[str, float]:
    """Friedman's statistic, corrected for ties, and Iman and Davenport's, each with its p-value."""
    rows, methods = ranks.shape
    centred = ranks - (methods + 1) / 2
    # Ranks are halves, so these sums are exact, and so is a residual of zero.
    between, total = float((centred.sum(axis=0) ** 2).sum()), float((centred**2).sum())
    residual = rows * total - between
    chi2 = (methods - 1) * between / total if between else 0.0
    ratio = (rows - 1) * between / residual if residual else math.inf if between else 0.0
    return {
        "chi2": chi2,
        "chi2_p": float(chdtrc(methods - 1, chi2)),
        "F": ratio,
        "F_p": float(fdtrc(methods - 1, (methods - 1) * (rows - 1), ratio)),
    }


def nemenyi(rows: int, methods: int, level: float) -> float:
    """The critical difference of two mean ranks."""
    from scipy.stats import studentized_range  # half a second, which a summary need not spend

    q = studentized_range.ppf(1 - level, methods, np.inf) / math.sqrt(2)
    return float(q * math.sqrt(methods * (methods + 1) / (6 * rows)))


def signed_ranks(scores: FloatArray) -> FloatArray:
    """Of the first column less the second. Scores that tie have the sign 0."""
    differences = np.zeros(len(scores))
    np.subtract(scores[:, 0], scores[:, 1], out=differences, where=ranks_of(scores)[:, 0] != 1.5)
    signed: FloatArray = np.sign(differences) * ranks_of(abs(differences)[None])[0]
    return signed


def wilcoxon(scores: FloatArray) -> dict[str, float]:
    """The signed-rank test of two columns. Differences of zero count half for each side."""
    from scipy import stats

    if not (signed := signed_ranks(scores)).any():  # SciPy refuses a single zero
        return {"wilcoxon_T": len(scores) * (len(scores) + 1) / 4, "wilcoxon_p": 1.0}
    found = stats.wilcoxon(signed, zero_method="zsplit")
    return {"wilcoxon_T": float(found.statistic), "wilcoxon_p": float(found.pvalue)}
