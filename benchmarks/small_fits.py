"""The cost of one small call of `fit_path`, as a method that fits many batches pays it.

Give the Python of another installation to time that one too. The two then take turns.
"""

import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
from common import print_header, print_row

from svmstudy import fit_path

ROUNDS = 40
CASES = {
    "l2, one λ": {"lambdas": 0.01},
    "l2, seven λ": {"lambdas": 2.0 ** -np.arange(2, 9)},
    "none": {"penalty": "none", "lambdas": None},
    "l1, one λ": {"penalty": "l1", "lambdas": 0.01},
}


def serve() -> None:
    """For each case that is asked for, print the CPU seconds of a call on n = 100, d = 4."""
    rng = np.random.default_rng(0)
    labels = rng.choice([-1, 1], (100, 100))
    points = labels[..., None] + 2 * rng.normal(size=(100, 100, 4))
    for line in sys.stdin:
        keys, started = [*CASES.values()][int(line)], time.process_time()
        for x, y in zip(points, labels, strict=True):
            fit_path(x, y, loss="hinge", kernel="linear", **keys)
        print((time.process_time() - started) / len(labels), flush=True)


def seconds(side: subprocess.Popen[str], case: int) -> float:
    assert side.stdin
    assert side.stdout
    print(case, file=side.stdin, flush=True)
    return float(side.stdout.readline())


def main(others: list[str]) -> None:
    print_header("penalty", "ms", *(f"{name}, ms" for name in others))
    with ExitStack() as stack:
        sides = [
            stack.enter_context(
                subprocess.Popen(
                    [python, __file__, "--serve"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for python in [sys.executable, *others]
        ]
        for case, name in enumerate(CASES):
            rounds = [[seconds(side, case) for side in sides] for _ in range(ROUNDS)]
            print_row([name, *(f"{1e3 * each:.2f}" for each in np.median(rounds, axis=0))])


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["--serve"] else main(sys.argv[1:])
