"""`fit_path` beside the fastest of scikit-learn's programs, on problems drawn at random.

A fixed map of cells can hide the worst case. A problem depends on the seed and its number alone,
so `--kinds` and `--numbers` pick from the same list. The peers keep their default tolerances.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from common import in_turns, print_header, print_row
from scipy.spatial.distance import pdist
from scipy.stats import gmean
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.svm import SVC, LinearSVC

from svmstudy import fit_path
from svmstudy.numerics import FloatArray, IntArray

KERNEL_KINDS = ("gaussian", "cubic", "pairwise")
KINDS = (*KERNEL_KINDS, "linear_hinge", "squared_hinge", "logistic", "crammer_singer")
LOSSES = {
    "squared_hinge": {"name": "hinge", "q": 2},
    "logistic": "logistic",
    "crammer_singer": "crammer_singer",
}
LIBLINEAR = {
    "linear_hinge": {"loss": "hinge"},
    "squared_hinge": {},
    "crammer_singer": {"multi_class": "crammer_singer"},
}


@dataclass(frozen=True)
class Task:
    kind: str
    x: FloatArray
    y: IntArray
    path: FloatArray  # of C, as scikit-learn counts it
    sigma: float = 1.0
    remark: str = ""


def draw(seed: int, number: int) -> Task:
    rng = np.random.default_rng([seed, number])

    def log_uniform(low: int, high: int) -> int:
        return round(float(np.exp(rng.uniform(np.log(low), np.log(high)))))

    kind = KINDS[rng.integers(len(KINDS))]
    is_linear = kind not in KERNEL_KINDS
    n, dimension = log_uniform(300, 5000), log_uniform(3, 800 if is_linear else 100)
    classes = int(rng.integers(3, 11)) if kind in ("pairwise", "crammer_singer") else 2
    apart, width = rng.choice([1.5, 3, 6]), rng.choice([0.3, 0.6, 1.2])
    is_rare = classes == 2 and rng.random() < 0.3
    y = rng.choice(classes, n, p=[0.92, 0.08] if is_rare else None)
    means = rng.normal(size=(classes, dimension))
    means *= apart / pdist(means).mean()
    x = (rng.normal(size=(n, dimension)) + means[y]) * np.exp(0.3 * rng.normal(size=dimension))
    fits = int(rng.choice([1, 5, 11]))
    path = (0.1 if is_linear else 1.0) * 2.0 ** (np.arange(fits) - fits // 2)
    remark = f"{apart:g} apart" + ", 8% rare" * is_rare
    remark += f", σ = {width:g}" * (kind in ("gaussian", "pairwise"))
    return Task(kind, x, y, path, width * float(np.median(pdist(x[:500]))), remark)


def ours(task: Task) -> None:
    """The cubic kernel is (s·t/d + 1)³."""
    x, kernel = task.x, "linear"
    if task.kind == "cubic":
        x, kernel = x / np.sqrt(x.shape[1]), {"name": "polynomial", "degree": 3}
    elif task.kind in KERNEL_KINDS:
        kernel = {"name": "gaussian", "sigma": task.sigma}
    n = len(x)
    scheme = "pairwise" if task.kind == "pairwise" else None
    classes = task.y.max() + 1
    # A pair keeps λ and has about 2/k of the points.
    lambdas = 0.5 / task.path / (2 * n / classes if scheme else n)
    lambdas *= 2 if task.kind == "crammer_singer" else 1  # whose penalty is halved
    loss = LOSSES.get(task.kind, "hinge")
    fits = fit_path(x, task.y, loss=loss, kernel=kernel, lambdas=lambdas, multiclass=scheme)
    assert not fits.status.any()


def svc(task: Task, precomputed: bool) -> None:
    x = task.x
    options: dict[str, Any] = {"gamma": 0.5 / task.sigma**2}
    if task.kind == "cubic":
        options = {"degree": 3, "gamma": 1 / x.shape[1], "coef0": 1}
    if precomputed:
        x = (polynomial_kernel if task.kind == "cubic" else rbf_kernel)(x, **options)
    kernel = "precomputed" if precomputed else "poly" if task.kind == "cubic" else "rbf"
    for C in task.path:
        SVC(C=C, kernel=kernel, **options).fit(x, task.y)


def linear_svc(task: Task) -> None:
    for C in task.path:
        LinearSVC(C=C, random_state=0, **LIBLINEAR[task.kind]).fit(task.x, task.y)


def logistic_regression(task: Task) -> None:
    model = LogisticRegression(tol=1e-6, warm_start=True)
    for C in task.path:
        model.set_params(C=C).fit(task.x, task.y)


def peers(task: Task) -> list[Callable[[], None]]:
    if task.kind in KERNEL_KINDS:
        return [partial(svc, task, precomputed) for precomputed in (False, True)]
    return [partial(logistic_regression if task.kind == "logistic" else linear_svc, task)]


def compare(label: object, task: Task) -> float:
    """Prints a row, and returns the fastest peer's time over ours."""
    ours(task)  # which may compile
    works = [partial(ours, task), *peers(task)]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        seconds, *others = np.median(in_turns(*works, budget=0, patience=2), axis=0)
    peer = min(others)
    stopped = any(each.category is ConvergenceWarning for each in caught)
    sizes = [*task.x.shape, task.y.max() + 1, len(task.path)]
    times = [f"{1e3 * seconds:,.1f}", f"{1e3 * peer:,.1f}" + " (not converged)" * stopped]
    print_row([label, task.kind, *sizes, task.remark, *times, f"{peer / seconds:.2f}×"])
    return float(peer / seconds)


def print_columns() -> None:
    print_header("", "kind", "n", "d", "k", "fits", "classes", "ours, ms", "peer, ms", "ratio")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--problems", type=int, default=100, help="how many to draw")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS, help="run only these")
    parser.add_argument("--numbers", type=int, nargs="+", help="run only these problems")
    options = parser.parse_args()
    print_columns()
    ratios: dict[str, list[float]] = {}
    for number in options.numbers or range(options.problems):
        if (task := draw(options.seed, number)).kind in options.kinds:
            ratios.setdefault(task.kind, []).append(compare(number, task))
    ratios["all"] = [ratio for each in ratios.values() for ratio in each]
    quantiles = ["least", "lower quartile", "median", "upper quartile", "most"]
    print_header("kind", "problems", "under 1", *quantiles, "geometric mean")
    for kind, each in ratios.items():
        figures = [*np.quantile(each, [0, 0.25, 0.5, 0.75, 1]), gmean(each)]
        print_row([kind, len(each), sum(np.less(each, 1)), *(f"{r:.2f}×" for r in figures)])


if __name__ == "__main__":
    main()
