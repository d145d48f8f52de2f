"""Paths of linear fits on sparse rows, beside liblinear at its default tolerance.

The rows stand for documents: words follow Zipf's law, with tf-idf weights and unit length.
"""

import argparse
import resource
import warnings
from functools import partial
from typing import Any

import numpy as np
from common import print_header, print_row, timed
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from svmstudy import fit_path
from svmstudy.numerics import FloatArray, Points

LOSSES: dict[str, Any] = {
    "hinge": "hinge",
    "squared_hinge": {"name": "hinge", "q": 2},
    "logistic": "logistic",
}
PATHS = {"l2": 2.0 ** np.arange(-4, 5), "l1": 2.0 ** np.arange(-5, 2)}
CASES = [f"{loss}:{penalty}" for penalty in PATHS for loss in LOSSES]


def documents(n: int, d: int, words: int, seed: int) -> tuple[Points, FloatArray]:
    """A tenth of the words bear on the class, and one label in ten or so goes against them."""
    rng = np.random.default_rng(seed)
    rows = np.repeat(np.arange(n), 1 + rng.poisson(words * rng.lognormal(-0.125, 0.5, n)))
    frequency = 1 / (np.arange(d) + 10)
    columns = rng.permutation(d)[rng.choice(d, len(rows), p=frequency / frequency.sum())]
    entries = np.ones(len(rows)), (rows.astype(np.int32), columns.astype(np.int32))
    x = TfidfTransformer().fit_transform(sparse.csr_array(entries, (n, d)))
    score = x @ (rng.normal(size=d) * (rng.random(d) < 0.1))
    return x, np.sign((score - np.median(score)) / score.std() + 0.3 * rng.normal(size=n))


def liblinear(x: Points, y: FloatArray, loss: str, penalty: str) -> int:
    """How many of its fits stopped at their limit of iterations."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        for C in PATHS[penalty]:
            if loss == "logistic":
                ratio = float(penalty == "l1")
                peer = LogisticRegression(C=C, l1_ratio=ratio, solver="liblinear", random_state=0)
            else:
                peer = LinearSVC(C=C, penalty=penalty, loss=loss, random_state=0)
            peer.fit(x, y)
    return sum(each.category is ConvergenceWarning for each in caught)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--words", type=int, default=80)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    x, y = documents(options.rows, 50_000, options.words, options.seed)
    print_header("loss", "penalty", "ours, s", "liblinear, s", "ratio", "gap", "its misses")
    for loss, penalty in (case.split(":") for case in options.cases):
        lambdas = (0.5 if penalty == "l2" else 1) / (len(y) * PATHS[penalty])
        fit = partial(fit_path, x, y, loss=LOSSES[loss], kernel="linear", penalty=penalty)
        fit(lambdas=lambdas[2])  # so that compiling is not timed
        ours, fits = timed(partial(fit, lambdas=lambdas), budget=1.5)
        peer, misses = np.nan, None
        if (loss, penalty) != ("hinge", "l1"):  # which liblinear does not have
            peer, misses = timed(partial(liblinear, x, y, loss, penalty), budget=1.5)
        times = f"{ours:.2f}", f"{peer:.2f}", f"{peer / ours:.1f}"
        print_row([loss, penalty, *times, f"{fits.gap.max():.0e}", misses])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"\n{x.nnz:,} stored values, and a peak of {peak:.0f} MB")


if __name__ == "__main__":
    main()
