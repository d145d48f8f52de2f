"""A loss given as a formula against its built-in twin: a path of fits, and a scored replicate."""

from functools import partial
from typing import Any

import numpy as np
from common import in_turns, print_header, print_row

from svmstudy import fit_path, load_scenario
from svmstudy.experiment.paths import fit_trials, measure_trials

TWINS = {
    "max(1 - z, 0)^2": {"name": "hinge", "q": 2},
    "max(1 - z, (z - 1) / 2)": "pinball",
    "log(1 + exp(-z))": "logistic",
    "exp(-z)": "exponential",
    "where(z < 0.5, 1 - z, 1 / (4*z))": "dwd",
    "where(z < 0, 0.5 - z, max(1 - z, 0)^2 / 2)": "huber",
    "clip(1 - z, 0, 1)": "psi",
    "1 - tanh(z)": "sigmoid",
}
N_LAMBDAS = 2.0 ** np.arange(4, -6, -1)


def path(loss: Any, kernel: Any, n: int, **keys: Any) -> Any:
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], n)
    x = y[:, None] / 2 + rng.normal(size=(n, 5))
    return partial(fit_path, x, y, loss=loss, kernel=kernel, lambdas=N_LAMBDAS / n, **keys)


def replicate(loss: Any, distribution: str, kernel: Any) -> Any:
    method = {"loss": loss, "kernel": kernel, "n_lambda": N_LAMBDAS}
    tables = {"distributions": {"d": {"name": distribution}}, "methods": {"m": method}}
    (group,) = load_scenario({"seed": 1, "replicates": 1, "n": 200} | tables).groups
    measures = [*map(group.measure, group.fields)]
    return lambda: measure_trials(
        fit_trials(group, 0, [group.replicate(0, 200, 0)], [{}]), measures
    )


WORKS = {
    "linear, n = 5,000": partial(path, kernel="linear", n=5000),
    "Gaussian, n = 200": partial(path, kernel={"name": "gaussian", "sigma": 3}, n=200),
    "tent, scored": partial(replicate, distribution="tent", kernel="spline"),
    "twonorm, scored": partial(replicate, distribution="twonorm", kernel="linear"),
}

if __name__ == "__main__":
    print_header("formula's time over its twin's", *WORKS)
    for formula, twin in TWINS.items():
        rounds = [
            in_turns(work({"formula": formula}), work(twin), budget=0.3) for work in WORKS.values()
        ]
        print_row(
            [f"`{formula}`", *(f"{np.median(each[:, 0] / each[:, 1]):.1f}" for each in rounds)]
        )
