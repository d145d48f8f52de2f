"""How often a 95% interval covers the mean when `until` chooses the number of replicates.

Give it a store of `lin2002` with many replicates. Its tuned excess risks are resampled, beside laws
that are more skewed. "Plain" stops as soon as the estimated error meets the target.
"""

import sys
from functools import partial

import numpy as np
from common import print_header, print_row
from scipy import stats

import svmstudy
from svmstudy import analysis
from svmstudy.finishing.stopping import Verdict, checkpoints, decide
from svmstudy.numerics import FloatArray
from svmstudy.spec.until import Until

RUNS, LEAST, BLOCK = 10_000, 50, 10
NEEDED = (25, 100, 1000)  # the replicates at which the true error equals the target


def laws(store: str) -> dict[str, FloatArray]:
    tree, rng = svmstudy.open_results(store), np.random.default_rng(0)
    found = {}
    for method, n in (("spline", 33), ("gaussian", 257)):
        scores = analysis.select(tree["tent"][method])["excess_risk"].sel(n=n)
        found[f"`lin2002`, {method}, n = {n}"] = scores.dropna("replicate").values
    size = 10**6
    return found | {
        "chi-squared, 1 degree": rng.chisquare(1, size),
        "80% zeros, else exponential": rng.exponential(1, size) * (rng.random(size) < 0.2),
        "lognormal": rng.lognormal(0, 1, size),
    }


def by_our_rule(draw: partial[FloatArray], until: Until) -> FloatArray:
    scores = draw(LEAST)
    while (decision := decide(scores, until, LEAST, BLOCK)).verdict is Verdict.MORE:
        scores = np.append(scores, draw(decision.replicates - len(scores)))
    return scores


def by_plain_rule(draw: partial[FloatArray], until: Until) -> FloatArray:
    scores = draw(LEAST)
    for count in checkpoints(LEAST, until.most, BLOCK):
        target = until.absolute_error or (until.relative_error or 0) * scores.mean()
        if scores.std(ddof=1) / len(scores) ** 0.5 <= target:
            break
        scores = np.append(scores, draw(count - len(scores)))
    return scores


def main(store: str) -> None:
    print_header("scores", "skewness", "target", *(f"{needed:,} needed" for needed in NEEDED))
    for name, law in laws(store).items():
        for kind, unit in (("relative", law.mean()), ("absolute", 1.0)):
            cells = []
            for needed in NEEDED:
                until = Until(**{f"{kind}_error": law.std() / needed**0.5 / unit})
                found = []
                for rule in (by_our_rule, by_plain_rule):
                    draw = partial(np.random.default_rng(needed).choice, law)
                    runs = (rule(draw, until) for _ in range(RUNS))
                    mean, deviation, count = np.transpose(
                        [(x.mean(), x.std(ddof=1), len(x)) for x in runs]
                    )
                    half = stats.t.ppf(0.975, count - 1) * deviation / np.sqrt(count)
                    found.append((100 * np.mean(abs(mean - law.mean()) <= half), count.mean()))
                cells.append(f"{found[0][0]:.1f} at {found[0][1]:,.0f} ({found[1][0]:.1f})")
            print_row([name, f"{stats.skew(law):.1f}", kind, *cells])


if __name__ == "__main__":
    main(sys.argv[1])
