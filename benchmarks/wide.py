"""A whole replicate in many dimensions, beside drawing its sample and fitting it.

Each row runs in a process of its own, whose peak memory it reports.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
from common import in_turns, print_header, print_row

from svmstudy import load_scenario
from svmstudy.experiment.paths import fit_trials, measure_trials

N = 100
AR1 = {"name": "ar1", "rho": 0.5}
PROBIT = {"p": "ndtr(x1 - x3)", "design": "norm", "correlation": AR1}
CLASSES = {"name": "gaussians", "means": [[-0.5] * 5, [0.5] * 5]}
ONE_FIT = {"loss": "hinge", "kernel": "linear", "n_lambda": 100}
PATH = {"n_lambda": {"from": 14, "to": 2, "base": 2}}
# The last two have no law in few dimensions, and borrow parts of a few whole points.
WORK: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "Gaussian classes": (CLASSES, {}),
    "the same, 13 values of λ": (CLASSES, PATH),
    "the same, AR(1), logistic loss": (CLASSES | {"correlation": AR1}, PATH | {"loss": "logistic"}),
    "`ringnorm`": ({"name": "ringnorm"}, {}),
    "probit on an AR(1) design": (PROBIT, {}),
    "the same, 13 values of λ ": (PROBIT, PATH),
    "the same, Gaussian kernel": (PROBIT, {"kernel": {"name": "gaussian", "sigma": 100}}),
    "p = x1 on a uniform design": ({"p": "x1"}, {}),
}


def row(name: str, dimension: int) -> list[str]:
    distribution, method = WORK[name]
    scenario = {
        "seed": 1,
        "replicates": 1,
        "n": N,
        "distributions": {"d": distribution | {"dimension": dimension}},
        "methods": {"m": ONE_FIT | method},
    }
    started = time.process_time()
    (group,) = load_scenario(scenario).groups
    measures = [*map(group.measure, group.fields)]
    assert group.distribution.source(0).least_risk >= 0
    setup = time.process_time() - started

    def draw_and_fit() -> Any:
        return fit_trials(group, 0, [group.replicate(0, N, 0)], [{}])

    def whole() -> None:
        assert not measure_trials(draw_and_fit(), measures)[..., group.fields.index("status")].any()

    seconds = in_turns(draw_and_fit, whole)[1:]
    return [
        *(f"{1e3 * each:,.0f}" for each in np.median(seconds, axis=0)),
        f"{np.median(seconds[:, 1] / seconds[:, 0]):.1f}×",
        f"{setup:.1f}",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dimension", type=int, default=10_000)
    parser.add_argument("--rows", type=int, default=len(WORK), help="how many")
    parser.add_argument("--skip", type=int, default=0, help="rows to leave out at the start")
    options = parser.parse_args()
    print_header("work", "draw and fit, ms", "replicate, ms", "ratio", "set-up, s", "process, MB")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in [*WORK][options.skip :][: options.rows]:
            print_row([name.strip(), *pool.submit(row, name, options.dimension).result()])


if __name__ == "__main__":
    main()
