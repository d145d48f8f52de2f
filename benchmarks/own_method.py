"""A function that only wraps `fit_path`, against the same machine built in.

Each side computes a block as a worker does, from the seeds to the default fields.
"""

import sys
from functools import partial
from typing import Any

import numpy as np
from common import in_turns, print_header, print_row

import svmstudy
from svmstudy.experiment.block import Outcome, compute_block

TWO = {"name": "twonorm", "dimension": 10}
THREE = {"name": "gaussians", "means": [[0, 0], [2, 0], [0, 2]], "dimension": 10}
WIDE = {"p": "ndtr(2*x1 - 2*x3)", "design": "norm", "dimension": 500}
GAUSSIAN = {"kernel": {"name": "gaussian", "sigma": 3}}
LINEAR = {"kernel": "linear"}
FOLDS = {"standardize": True, "metrics": ["default", "cv_error"]}
# The distribution, n, what `fit_path` is given, and the keys that both methods have.
CASES: dict[str, tuple[dict[str, Any], int, dict[str, Any], dict[str, Any]]] = {
    "Gaussian kernel, d = 10": (TWO, 200, GAUSSIAN, {}),
    "the same, with costs, scaling and folds": (
        TWO | {"cost": {"false_negative": 3}},
        200,
        GAUSSIAN,
        FOLDS,
    ),
    "the first, with four values of σ": (
        TWO,
        200,
        {"kernel": {"name": "gaussian", "sigma": [2, 3, 4, 6]}},
        {},
    ),
    "three classes, one-vs-rest": (THREE, 200, GAUSSIAN, {"multiclass": "one_vs_rest"}),
    "three classes, pairwise": (THREE, 200, GAUSSIAN, {"multiclass": "pairwise"}),
    "SCAD, d = 500": (WIDE, 100, LINEAR | {"penalty": "scad"}, {}),
    "linear, d = 10": (TWO, 200, LINEAR, {}),
    "linear, with scaling and folds": (TWO, 50, LINEAR, FOLDS),
    "spline, random design": ({"name": "tent"}, 257, {"kernel": "spline"}, {}),
    "spline, equidistant design": (
        {"name": "tent", "design": "equidistant"},
        257,
        {"kernel": "spline"},
        {},
    ),
    "Gaussian kernel, equidistant design": (
        {"name": "tent", "design": "equidistant"},
        257,
        {"kernel": {"name": "gaussian", "sigma": 0.1}},
        {},
    ),
}


def wrapped(
    x: Any, y: Any, lambdas: Any, sample_weight: Any, kernel: Any, penalty: str = "l2"
) -> svmstudy.Fits:
    settings = {"kernel": kernel, "penalty": penalty, "sample_weight": sample_weight}
    return svmstudy.fit_path(x, y, loss="hinge", lambdas=lambdas, **settings)


def block(group: Any, fields: list[str], n: int) -> Any:
    compute_block([outcome := Outcome(group, fields, 0, n, range(10))])
    assert not outcome.failures, outcome.failures[0]
    return outcome.values


def compare(name: str) -> None:
    distribution, n, machine, keys = CASES[name]
    common = keys | {"loss": "hinge", "lambda": {"from": -2, "to": -12, "base": 2}}
    parameters, kernel = dict(machine), machine["kernel"]
    if isinstance(kernel, dict):
        parameters["kernel"] = [kernel | {"sigma": s} for s in np.ravel(kernel["sigma"]).tolist()]
    methods = {"ours": common | machine, "own": common | {"fit": wrapped, "parameters": parameters}}
    scenario = {"seed": 1, "replicates": 10, "n": n, "distributions": {"d": distribution}}
    groups = svmstudy.load_scenario(scenario | {"methods": methods}).groups
    works = [partial(block, group, [*groups[1].fields], n) for group in groups]
    difference = np.nanmax(np.abs(works[0]() - works[1]()))
    ours, own = in_turns(*works, budget=4).T
    ratio = np.median(own / ours)
    print_row([name, n, f"{100 * np.median(ours):.1f}", f"{ratio:.2f}", f"{difference:.0e}"])


if __name__ == "__main__":
    print_header("work", "n", "built in, ms a replicate", "function over built in", "difference")
    for case in CASES:
        if not sys.argv[1:] or sys.argv[1] in case:
            compare(case)
