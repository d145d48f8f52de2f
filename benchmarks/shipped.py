"""`breiman` against SVC with test points, and shipped scenarios against another install.

    python shipped.py [PYTHON]

PYTHON is the interpreter of the other install, such as one of release 1.
"""

import subprocess
import sys
import tempfile
import time

import numpy as np
from common import print_header, print_row
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC

import svmstudy

ROUNDS = 3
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


def svc_replicate(number: int, precomputed: bool) -> float:
    """The fits of one replicate of `breiman`, each scored on labelled points."""
    seconds = 0.0
    scenario = svmstudy.load_scenario("breiman")
    for group in scenario.groups:
        for n in scenario.n:
            replicate = group.replicate(0, n, number)
            x, y, _ = replicate.sample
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


def show(name: str, rival: str, pairs: list[tuple[float, float]]) -> None:
    ours, theirs = np.transpose(pairs)
    spread = f"{(theirs / ours).min():.3g} to {(theirs / ours).max():.3g}"
    ratio = f"{theirs.mean() / ours.mean():.3g}×"
    print_row([name, f"{ours.mean():.3g}", rival, f"{theirs.mean():.3g}", ratio, spread])


def main(other: str | None) -> None:
    print_header("a replicate of", "seconds", "against", "seconds", "ratio", "in single rounds")
    rounds = [
        (timed(sys.executable, "breiman"), svc_replicate(i, False), svc_replicate(i, True))
        for i in range(ROUNDS)
    ]
    show("breiman", "SVC", [(ours, plain) for ours, plain, _ in rounds])
    show("breiman", "SVC, precomputed kernel", [(ours, given) for ours, _, given in rounds])
    for name in [name for name in REPLICATES if name != "breiman"] if other else ():
        pairs = [(timed(sys.executable, name), timed(other, name)) for _ in range(ROUNDS)]
        show(name, "the other install", pairs)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else None)
