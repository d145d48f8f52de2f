"""`fit_path` beside scikit-learn on two Gaussian classes, over n, d and the kernel's width.

Each side builds its kernel matrix once. The sides take turns, and a ratio is the median of rounds.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from common import in_turns, print_header, print_row
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist
from scipy.stats import gmean
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, LinearSVC

from svmstudy import fit_path
from svmstudy.numerics import FloatArray

N_LAMBDAS = 2.0 ** np.arange(3, -8, -1)
PATH = 0.5 / N_LAMBDAS
LINEAR_SHAPES = [(100, 1000), (2000, 50), (20000, 50)]


def sample(n: int, dimension: int) -> tuple[FloatArray, FloatArray]:
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], n)
    return rng.normal(size=(n, dimension)) + y[:, None] * 1.2 / np.sqrt(dimension), y


def ours(x: FloatArray, y: FloatArray, loss: str, kernel: Any) -> None:
    fits = fit_path(x, y, loss=loss, kernel=kernel, lambdas=N_LAMBDAS / len(y))
    assert not fits.status.any()


def svc(x: FloatArray, y: FloatArray, sigma: float) -> None:
    K = rbf_kernel(x, gamma=0.5 / sigma**2)
    for C in PATH:
        SVC(C=C, kernel="precomputed").fit(K, y)


def linear_svc(x: FloatArray, y: FloatArray) -> None:
    for C in PATH:
        LinearSVC(C=C, loss="hinge", random_state=0).fit(x, y)


def logistic_regression(x: FloatArray, y: FloatArray) -> None:
    model = LogisticRegression(tol=1e-6, warm_start=True)
    for C in PATH:
        model.set_params(C=C).fit(x, y)


def compare(cell: list[Any], our_work: Callable[[], None], peer: Callable[[], None]) -> float:
    seconds = in_turns(our_work, peer)
    ratio = float(np.median(seconds[:, 1] / seconds[:, 0]))
    print_row([*cell, *(f"{1e3 * each:,.1f}" for each in np.median(seconds, 0)), f"{ratio:.1f}×"])
    return ratio


def linear_table() -> None:
    print_header("loss", "n", "d", "ours, ms", "peer, ms", "ratio")
    peers = {"hinge": linear_svc, "logistic": logistic_regression}
    for loss, shape in product(peers, LINEAR_SHAPES):
        x, y = sample(*shape)
        compare([loss, *shape], partial(ours, x, y, loss, "linear"), partial(peers[loss], x, y))


def gaussian_map(sizes: list[int], dimensions: list[int], divisors: list[int]) -> FloatArray:
    print_header("n", "d", "σ / median", "ours, ms", "SVC, ms", "ratio")
    ratios = []
    for n, dimension, divisor in product(sizes, dimensions, divisors):
        x, y = sample(n, dimension)
        sigma = float(np.median(pdist(x))) / divisor
        our_work = partial(ours, x, y, "hinge", {"name": "gaussian", "sigma": sigma})
        ratios.append(compare([n, dimension, f"1/{divisor}"], our_work, partial(svc, x, y, sigma)))
    return np.reshape(ratios, (len(sizes), len(dimensions), len(divisors)))


def draw(ratios: FloatArray, options: argparse.Namespace) -> None:
    figure = Figure(figsize=(9, 3.1), layout="constrained")
    panels = figure.subplots(1, len(ratios), sharey=True, squeeze=False)[0]
    for panel, n, values in zip(panels, options.n, ratios, strict=True):
        image = panel.imshow(np.log2(values), cmap="RdBu", norm=TwoSlopeNorm(0, -2, 5))
        for (row, column), ratio in np.ndenumerate(values):
            colour = "white" if not 0.45 < ratio < 8 else "black"
            panel.text(column, row, f"{ratio:.1f}", ha="center", va="center", color=colour)
        widths = ["1" if divisor == 1 else f"1/{divisor}" for divisor in options.divisor]
        panel.set_xticks(range(len(widths)), widths)
        panel.set_yticks(range(len(options.d)), options.d)
        panel.set(title=f"n = {n:,}", xlabel="σ / median distance")
    panels[0].set_ylabel("dimension")
    bar = figure.colorbar(image, ax=panels, label="SVC's time / ours", shrink=0.8)
    bar.set_ticks([-2, -1, 0, 1, 3, 5], labels=["1/4", "1/2", "1", "2", "8", "32"])
    figure.savefig(options.figure, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["gaussian", "linear"])
    parser.add_argument("--n", type=int, nargs="+", default=[300, 1000, 3000])
    parser.add_argument("--d", type=int, nargs="+", default=[2, 5, 20, 100])
    parser.add_argument("--divisor", type=int, nargs="+", default=[8, 4, 2, 1], help="median / σ")
    parser.add_argument("--figure", type=Path, help="where to save the heat map")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    if options.only != "gaussian":
        linear_table()
    if options.only != "linear":
        ratios = gaussian_map(options.n, options.d, options.divisor)
        print(f"\nleast {ratios.min():.1f}×, most {ratios.max():.1f}×")
        if (from_five := ratios[:, np.array(options.d) >= 5]).size:
            print(f"geometric mean over d ≥ 5: {gmean(from_five, axis=None):.1f}×")
        if options.figure:
            draw(ratios, options)


if __name__ == "__main__":
    main()
