"""Exact leave-one-out along a path, beside the path itself and beside refitting `SVC`.

Refitting takes minutes, so for each C a few refits are timed and stand for all.
"""

import argparse
from functools import partial
from typing import Any

import numpy as np
from common import in_turns, print_header, print_row, tent_sample, timed
from ordinary import N_LAMBDAS, sample
from sklearn.svm import SVC

from svmstudy import fit_path
from svmstudy.kernels import KERNELS
from svmstudy.learners import LambdaPath, Recipe, learner_for
from svmstudy.losses import LOSSES
from svmstudy.measures import Trial
from svmstudy.numerics import FloatArray
from svmstudy.sources import Sample

W1_PATH = 2.0 ** -np.arange(1, 26)
SVC_POINTS = 4


def gaussian(sigma: float) -> dict[str, Any]:
    return {"name": "gaussian", "sigma": sigma}


WORKS: dict[str, tuple[Any, ...]] = {
    "W1": (tent_sample(257), "hinge", "spline", W1_PATH),
    "W1, n = 1025": (tent_sample(1025), "hinge", "spline", W1_PATH),
    "hinge, d = 20, σ = 6": (sample(300, 20), "hinge", gaussian(6), N_LAMBDAS),
    "hinge, d = 20, σ = 1.5": (sample(300, 20), "hinge", gaussian(1.5), N_LAMBDAS),
    "W1, squared hinge": (tent_sample(257), {"name": "hinge", "q": 2}, "spline", W1_PATH),
    "W1, logistic": (tent_sample(257), "logistic", "spline", W1_PATH),
    "logistic, d = 20, σ = 6": (sample(300, 20), "logistic", gaussian(6), N_LAMBDAS),
    "q = 1.5, d = 20": (
        sample(100, 20),
        {"name": "hinge", "q": 1.5},
        gaussian(6),
        N_LAMBDAS,
    ),
}


def left_out(x: FloatArray, y: FloatArray, loss: Any, kernel: Any, n_lambdas: FloatArray) -> Any:
    """The path and its left-out values, by the code that a study runs."""
    learner, model = learner_for(Recipe(LOSSES.build(loss), 2)), KERNELS.build(kernel)
    whole = Sample(x, (y > 0).astype(int))

    def refit(part: Sample) -> Any:
        return learner.fit([part], LambdaPath(model, n_lambdas, len(x)))[0]

    nothing: Any = None
    return Trial(nothing, nothing, refit(whole), refit).left_out


def svc_seconds(x: FloatArray, y: FloatArray, kernel: Any, n_lambdas: FloatArray) -> float:
    """SVC gets K for nothing, and refits only without its support vectors."""
    K, seconds = KERNELS.build(kernel)(x, x), 0.0
    for C in 0.5 / n_lambdas:
        model = SVC(C=C, kernel="precomputed")
        support = model.fit(K, y).support_
        for point in np.random.default_rng(0).choice(support, SVC_POINTS):
            rest = np.arange(len(y)) != point
            refit = partial(model.fit, K[np.ix_(rest, rest)], y[rest])
            seconds += timed(refit, 1e-9)[0] * len(support) / SVC_POINTS
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", default=WORKS)
    print_header("work", "n", "path, ms", "with leave-one-out, ms", "paths", "SVC, s", "ratio")
    for name in parser.parse_args().works:
        (x, y), loss, kernel, n_lambdas = WORKS[name]
        path = partial(fit_path, x, y, loss=loss, kernel=kernel, lambdas=n_lambdas / len(y))
        ours = partial(left_out, x, y, loss, kernel, n_lambdas)
        assert not ours().inexact.any()
        seconds = in_turns(path, ours)
        alone, together = np.median(seconds, axis=0)
        row = [name, len(y), f"{1e3 * alone:,.1f}", f"{1e3 * together:,.0f}"]
        row.append(f"{np.median(seconds[:, 1] / seconds[:, 0]):.0f}")
        peer = svc_seconds(x, y, kernel, n_lambdas) if loss == "hinge" else None
        print_row([*row, *([f"{peer:,.1f}", f"{peer / together:,.0f}×"] if peer else ["", ""])])


if __name__ == "__main__":
    main()
