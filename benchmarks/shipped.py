"""Replicates of shipped scenarios, with scores and store, against SVC and another install."""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np
from common import print_header, print_row, tent_sample
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC
from solvers import GAUSSIAN_GRID, SIGMAS, SPLINE_GRID, svc_paths

import svmstudy
from svmstudy.kernels import KERNELS

TEST_POINTS = 10_000
REPLICATES = {"breiman": 50, "tuning": 200, "lin2002": 200, "rates_tensor": 10, "three_classes": 10}

# The wall time of a run on one worker that has started and compiled, through the public interface.
TIMED_RUN = """
import sys, time, tomllib, svmstudy
from svmstudy.execution.local import local_client
from svmstudy.scenarios import shipped_scenarios

name, replicates, folder = sys.argv[1:]
study = tomllib.loads(shipped_scenarios()[name].read_text())
with local_client(1) as client:
    warm = study | {"block": 1, "n": svmstudy.load_scenario(name).n[:2]}
    svmstudy.run(warm, out=f"{folder}/warm", replicates=1, client=client)
    started = time.perf_counter()
    svmstudy.run(name, out=f"{folder}/timed", replicates=int(replicates), client=client)
    print((time.perf_counter() - started) / int(replicates))
"""


def timed(python: str, name: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-P", "-c", TIMED_RUN, name, str(REPLICATES[name]), folder]
        return float(subprocess.run(command, capture_output=True, check=True).stdout)


def lin2002_by_svc(seed: int) -> float:
    """The 820 fits of one replicate, with the kernel matrices given."""
    seconds = 0.0
    for n in (33, 65, 129, 257):
        x, y = tent_sample(n, seed)
        for kernels, grid in ((["spline"], SPLINE_GRID), (SIGMAS, GAUSSIAN_GRID)):
            matrices = [KERNELS.build(kernel)(x, x) for kernel in kernels]
            started = time.perf_counter()
            svc_paths(matrices, y, grid)
            seconds += time.perf_counter() - started
    return seconds


def breiman_by_svc(number: int, precomputed: bool) -> float:
    """The fits of one replicate, each scored on labelled points."""
    seconds = 0.0
    scenario = svmstudy.load_scenario("breiman")
    for group in scenario.groups:
        for n in scenario.n:
            replicate = group.replicate(0, n, number)
            x, y = replicate.sample[:2]
            points, labels = replicate.source.draw(TEST_POINTS, np.random.default_rng(number))
            started = time.perf_counter()
            for sigma in group.axes.get("sigma", [None]):
                options = {"gamma": 0.5 / sigma**2} if sigma else {"kernel": "linear"}
                train, test = x, points
                if precomputed:
                    options = {"kernel": "precomputed"}
                    train, test = (kernel_matrix(at, x, sigma) for at in (x, points))
                for n_lambda in group.axes["n_lambda"]:
                    SVC(C=0.5 / n_lambda, **options).fit(train, y).score(test, labels)
            seconds += time.perf_counter() - started
    return seconds


def kernel_matrix(s: np.ndarray, t: np.ndarray, sigma: float | None) -> np.ndarray:
    return np.exp(-0.5 / sigma**2 * euclidean_distances(s, t, squared=True)) if sigma else s @ t.T


SVC_LOOPS = {
    "lin2002": {"its SVC fits": lin2002_by_svc},
    "breiman": {
        "SVC, scored": partial(breiman_by_svc, precomputed=False),
        "SVC, scored, precomputed kernel": partial(breiman_by_svc, precomputed=True),
    },
}


def compare(name: str, other: str | None, rounds: int) -> None:
    """A shared machine's speed drifts, so the sides take turns."""
    rivals = dict(SVC_LOOPS.get(name, {}))
    if other:
        rivals["the other install"] = lambda _: timed(other, name)
    ours, *theirs = np.transpose(
        [
            [timed(sys.executable, name), *(rival(turn) for rival in rivals.values())]
            for turn in range(rounds)
        ]
    )
    for rival, seconds in zip(rivals, theirs, strict=True):
        spread = f"{(seconds / ours).min():.3g} to {(seconds / ours).max():.3g}"
        ratio = f"{seconds.mean() / ours.mean():.3g}×"
        print_row([name, f"{ours.mean():.3g}", rival, f"{seconds.mean():.3g}", ratio, spread])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", help="the Python of another install, such as release 1")
    parser.add_argument("--only", choices=REPLICATES, nargs="+")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print_header("a replicate of", "seconds", "against", "seconds", "ratio", "in single rounds")
    for name in options.only or (REPLICATES if options.against else SVC_LOOPS):
        compare(name, options.against, options.rounds)
