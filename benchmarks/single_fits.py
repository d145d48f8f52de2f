"""Single fits of the hinge with a Gaussian kernel beside `SVC`, and spline paths over n."""

import argparse
import resource
import time
from dataclasses import replace
from functools import partial

import numpy as np
from common import in_turns, print_header, print_row, tent_sample, timed
from random_problems import Task, compare, ours, print_columns, svc
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits
from sklearn.svm import SVC

from svmstudy import fit_path
from svmstudy.kernels.spline import Spline
from svmstudy.numerics import FloatArray


def gaussian_classes(n: int, dimension: int, apart: float, classes: int = 2) -> Task:
    """σ is half the median distance, about what `SVC` takes by default, and C is 1."""
    rng = np.random.default_rng(0)
    y, means = rng.integers(classes, size=n), rng.normal(size=(classes, dimension))
    x = rng.normal(size=(n, dimension)) + means[y] * apart / pdist(means).mean()
    kind = "gaussian" if classes == 2 else "pairwise"
    return Task(kind, x, y, np.ones(1), float(np.median(pdist(x[:500]))) / 2, f"{apart:g} apart")


def hard_cases() -> None:
    print_columns()
    x, y = load_digits(return_X_y=True)
    compare("digits", Task("pairwise", x, y, np.ones(1), float(np.sqrt(x.var() * 32))))
    compare("", gaussian_classes(5000, 20, 6))
    usual = gaussian_classes(3000, 20, 3)
    compare("narrow", replace(usual, sigma=0.6 * usual.sigma))
    for apart in (1.5, 6):
        compare("", gaussian_classes(4281, 3, apart, classes=6))


def large_samples(sizes: list[int], apart: float) -> None:
    """The peak is that of the whole process, so the sizes must rise."""
    ours(gaussian_classes(2000, 20, apart))  # loads the compiled code
    print_header("n", "ours, s", "process, MB", "SVC, s", "ratio")
    for n in sorted(sizes):
        task, started = gaussian_classes(n, 20, apart), time.process_time()
        ours(task)
        seconds = time.process_time() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        peer = timed(partial(svc, task, precomputed=False), 1e-9)[0]
        print_row([f"{n:,}", f"{seconds:.1f}", peak, f"{peer:.1f}", f"{peer / seconds:.1f}×"])


def svc_path(K: FloatArray, y: FloatArray, n_lambdas: FloatArray) -> None:
    for each in n_lambdas:
        SVC(C=0.5 / each, kernel="precomputed").fit(K, y)


def spline_paths(sizes: list[int]) -> None:
    print_header("n", "ours, ms", "SVC, ms", "ratio")
    n_lambdas = 2.0 ** np.linspace(-2, -13, 10)
    for n in sizes:
        x, y = tent_sample(n, equidistant=False)
        work = partial(fit_path, x, y, loss="hinge", kernel="spline", lambdas=n_lambdas / n)
        assert not work().status.any()
        by_svc = partial(svc_path, Spline()(x, x), y, n_lambdas)
        seconds, peer = np.median(in_turns(work, by_svc, budget=0, patience=10), axis=0)
        print_row(
            [f"{n:,}", f"{1e3 * seconds:,.0f}", f"{1e3 * peer:,.0f}", f"{peer / seconds:.1f}×"]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["hard", "large", "spline"])
    parser.add_argument("--n", type=int, nargs="+")
    parser.add_argument("--apart", type=float, default=3, help="the classes' means, if large")
    options = parser.parse_args()
    if options.table == "hard":
        hard_cases()
    elif options.table == "large":
        large_samples(options.n or [20_000, 60_000, 100_000], options.apart)
    else:
        spline_paths(options.n or [1200, 1500, 2500, 4000, 10_000])


if __name__ == "__main__":
    main()
