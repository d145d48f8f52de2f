"""Paths of the linear machine under sparse penalties, beside HiGHS, skglm and liblinear.

pip install -e ".[benchmarks]"
python benchmarks/sparse_paths.py [hinge] [smooth] [scad] [wide] [awkward]
"""

import sys
import tracemalloc
import warnings
from functools import partial

import highspy
import numpy as np
from common import in_turns, print_header, print_row, timed
from scipy import sparse
from scipy.signal import lfilter
from scipy.special import ndtr
from skglm.datafits import Logistic
from skglm.penalties import L1
from skglm.solvers import ProxNewton
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from svmstudy import fit_path
from svmstudy.losses import LOSSES

SIZES = [(100, 500), (200, 3000), (400, 1000)]
PATH = 2.0 ** np.linspace(-1, -8, 29)
SQUARED_HINGE = {"name": "hinge", "q": 2}
LIKE = 1e-6  # a peer's objective must be within this share of ours, at every λ


def probit_sample(n, d, seed=0):
    """AR(1) covariates with rho = 0.5, of which the first five carry the signal."""
    rng = np.random.default_rng(seed)
    noise = rng.standard_normal((n, d))
    noise[:, 1:] *= np.sqrt(0.75)
    x = np.ascontiguousarray(lfilter([1], [1, -0.5], noise, axis=1))
    return x, np.where(rng.random(n) < ndtr(x[:, :5] @ [1, -1, 1, 1, -1]), 1.0, -1.0)


def zhang_sample(n, d, seed=0):
    rng = np.random.default_rng(seed)
    x, y = rng.standard_normal((n, d)), rng.choice([-1.0, 1.0], n)
    root = np.linalg.cholesky(1.2 * np.eye(5) - 0.2)
    x[:, :5] = x[:, :5] @ root.T + np.outer(y, np.arange(1, 6) / 10)
    return x, y


def ours(x, y, loss="hinge", penalty="l1", lambdas=PATH):
    return fit_path(x, y, loss=loss, kernel="linear", penalty=penalty, lambdas=lambdas)


def by_highs(x, y):
    """The programme in (β+, β-, b, ξ). Each λ changes the costs and keeps the basis."""
    n, d = x.shape
    signed = sparse.csr_array(y[:, None] * x)
    A = sparse.hstack([signed, -signed, y[:, None], sparse.eye_array(n)], format="csr")
    lower = np.concatenate([np.zeros(2 * d), [-np.inf], np.zeros(n)])
    highs = highspy.Highs()
    for option in [("output_flag", False), ("solver", "simplex"), ("simplex_strategy", 1)]:
        highs.setOptionValue(*option)
    highs.addVars(len(lower), lower, np.full(len(lower), np.inf))
    highs.addRows(n, np.ones(n), np.full(n, np.inf), A.nnz, A.indptr[:-1], A.indices, A.data)
    objectives = []
    for lam in PATH:
        cost = np.concatenate([np.full(2 * d, n * lam), [0], np.ones(n)])
        highs.changeColsCost(len(cost), np.arange(len(cost)), cost)
        highs.run()
        objectives.append(highs.getObjectiveValue() / n)
    return np.array(objectives)


def by_skglm(x, y, tol):
    solver, x = ProxNewton(tol=tol, max_iter=100, fit_intercept=True), np.asfortranarray(x)
    weights, fits = np.zeros(x.shape[1] + 1), []
    for lam in PATH:
        f = x @ weights[:-1] + weights[-1]
        weights = solver.solve(x, y, Logistic(), L1(lam), weights.copy(), f)[0]
        fits.append(weights)
    return np.array(fits)


def by_liblinear(estimator, x, y, tol):
    """It penalises the intercept, so a large `intercept_scaling` makes that nearly free."""
    settings = {"tol": tol, "intercept_scaling": 1e3, "max_iter": 10_000, "random_state": 0}
    fits = [estimator(C=1 / (len(y) * lam), **settings).fit(x, y) for lam in PATH]
    return np.array([np.append(fit.coef_, fit.intercept_) for fit in fits])


def hinge():
    print_header("n, d", "ours, ms", "HiGHS, ms", "ratio", "greatest difference in J")
    for n, d in SIZES:
        x, y = probit_sample(n, d)
        difference = np.abs(by_highs(x, y) / ours(x, y).objective - 1).max()
        times = in_turns(partial(ours, x, y), partial(by_highs, x, y))
        mine, theirs = 1e3 * np.median(times, axis=0)
        ratio = np.median(times[:, 1] / times[:, 0])
        print_row(
            [f"{n}, {d}", f"{mine:.1f}", f"{theirs:.0f}", f"{ratio:.0f}×", f"{difference:.0e}"]
        )


def smooth():
    logistic = partial(LogisticRegression, l1_ratio=1, solver="liblinear")
    peers = [
        ("logistic", "skglm", by_skglm),
        ("logistic", "liblinear", partial(by_liblinear, logistic)),
        (SQUARED_HINGE, "liblinear", partial(by_liblinear, partial(LinearSVC, penalty="l1"))),
    ]
    print_header("loss", "n, d", "peer", "its tol", "its excess in J", "ours, ms", "ratio")
    for loss, name, peer in peers:
        for n, d in SIZES:
            x, y = probit_sample(n, d)
            least = ours(x, y, loss).objective
            # On the squared hinge liblinear is never that near, so it gets a quick tolerance.
            for tol in 10.0 ** -np.arange(2, 9) if loss == "logistic" else [1e-3]:
                fits = peer(x, y, tol)
                losses = LOSSES.build(loss).value(y * (fits[:, :-1] @ x.T + fits[:, -1:]))
                excess = ((losses.mean(1) + PATH * np.abs(fits[:, :-1]).sum(1)) / least).max() - 1
                if excess <= LIKE:
                    break
            times = in_turns(partial(ours, x, y, loss), partial(peer, x, y, tol))
            mine, ratio = 1e3 * np.median(times[:, 0]), np.median(times[:, 1] / times[:, 0])
            label = "logistic" if loss == "logistic" else "squared hinge"
            cells = [f"{tol:.0e}", f"{excess:.0e}", f"{mine:.0f}", f"{ratio:.1f}×"]
            print_row([label, f"{n}, {d}", name, *cells])


def scad():
    print_header("seed", "L1, ms", "SCAD, ms", "SCAD over L1")
    lambdas = 2.0 ** np.linspace(-1.5, -4, 21)
    for seed in range(3):
        path = partial(ours, *zhang_sample(200, 2000, seed), "hinge", lambdas=lambdas)
        times = in_turns(partial(path, "l1"), partial(path, "scad"))
        ratio = np.median(times[:, 1] / times[:, 0])
        print_row([seed, *(f"{1e3 * each:.0f}" for each in np.median(times, 0)), f"{ratio:.1f}"])


def peak_bytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def wide():
    print_header("n = 100", "d = 10,000, ms", "100,000, ms", "ratio", "MB", "MB", "ratio")
    samples = [probit_sample(100, d) for d in (10_000, 100_000)]
    for loss in ("hinge", "logistic"):
        works = [partial(ours, *sample, loss) for sample in samples]
        times, peaks = in_turns(*works, budget=4), [peak_bytes(work) / 1e6 for work in works]
        cells = [f"{1e3 * each:.0f}" for each in np.median(times, axis=0)]
        cells += [f"{np.median(times[:, 1] / times[:, 0]):.1f}", *(f"{mb:.0f}" for mb in peaks)]
        print_row([loss, *cells, f"{peaks[1] / peaks[0]:.1f}"])


def awkward():
    x, y = probit_sample(200, 3000)
    cases = {
        "L1 hinge, 0/1 features": partial(ours, x > 1, y),
        "L1 hinge, n = 20,000, d = 50": partial(ours, *probit_sample(20_000, 50)),
        "L1 hinge, n = 2,000, d = 2,000": partial(ours, *probit_sample(2000, 2000)),
        "elastic net hinge": partial(ours, x, y, "hinge", "elastic_net"),
        "elastic net logistic, l1_ratio = 0.01": partial(
            ours, x, y, "logistic", {"name": "elastic_net", "l1_ratio": 0.01}
        ),
        "L1 hinge with q = 1.1": partial(ours, x, y, {"name": "hinge", "q": 1.1}),
        "L1 lum with c = 1,000": partial(ours, x, y, {"name": "lum", "c": 1000}),
        "SCAD logistic": partial(ours, x, y, "logistic", "scad"),
    }
    print_header("path (n = 200 and d = 3,000 unless stated)", "seconds", "fits of status 1")
    for label, work in cases.items():
        seconds, fits = timed(work)
        print_row([label, f"{seconds:.2f}", np.count_nonzero(fits.status == 1)])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for loss in ("hinge", "logistic"):
        ours(*probit_sample(30, 40), loss)  # so that nothing is compiled while it is timed
    for name in sys.argv[1:] or ["hinge", "smooth", "scad", "wide", "awkward"]:
        globals()[name]()
