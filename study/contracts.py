"""What a loss and a kernel must satisfy. `svmstudy check` and the tests run the same checks."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from .errors import InputError
from .kernels import Kernel
from .losses import MarginLoss
from .numerics import FloatArray

# Irrational steps, so that no margin falls on a kink.
MARGINS = np.arange(-40, 41) * 0.0997 + 0.0141


def loss_breaches(loss: MarginLoss) -> Iterator[str]:
    values, step = loss.value(MARGINS), 1e-5
    if not np.isfinite(values).all():
        yield "value must be finite"
        return
    try:
        loss.floor  # noqa: B018
    except InputError as unbounded:
        yield str(unbounded)
        return
    if not np.array_equal(loss.value(np.array([MARGINS] * 2))[1], values):
        yield "value must act on each entry of an array, whatever its shape"
    chain = [  # a piecewise-linear loss is fitted from its values alone
        ("value", loss.value),
        ("derivative", loss.derivative),
        ("second_derivative", loss.second_derivative),
    ]
    for (name, function), (slope_name, slope) in pairwise([] if loss.corners else chain):
        numerical = (function(MARGINS + step) - function(MARGINS - step)) / (2 * step)
        error = np.abs(slope(MARGINS) - numerical) / (1 + np.abs(numerical))
        if not error.max() < 1e-4:
            worst = int(error.argmax())
            yield (
                f"{slope_name} is {slope(MARGINS)[worst]:.6g} at z = {MARGINS[worst]:.4g}, "
                f"where the slope of {name} is {numerical[worst]:.6g}"
            )
    p = np.linspace(0.02, 0.98, 24)
    least = loss.conditional_risk(MARGINS[:, None], p, 1 - p).min(axis=0)
    if not (
        loss.conditional_risk(np.clip(loss.target(p), -1e3, 1e3), p, 1 - p) <= least + 1e-6
    ).all():
        yield "target does not minimise p V(f) + (1 - p) V(-f)"


def kernel_breaches(kernel: Kernel, x: FloatArray) -> Iterator[str]:
    matrix = kernel(x, x)
    slack = 1e-10 * np.abs(matrix).max()
    centred = matrix - matrix.mean(axis=0) - matrix.mean(axis=1)[:, None] + matrix.mean()
    if np.abs(matrix - matrix.T).max() > slack:
        yield "K(s, t) must equal K(t, s)"
    elif (least := np.linalg.eigvalsh(centred)[0]) < -slack * len(x):
        yield (
            "K must be positive semi-definite, at least on coefficients that sum to zero, and has "
            f"the eigenvalue {least:.3g} there"
        )
    if np.abs(kernel(x[:3], x[5:]) - matrix[:3, 5:]).max() > slack:
        yield "K(s, t) must depend on the two points alone"
    if np.abs(kernel.diag(x) - matrix.diagonal()).max() > slack:
        yield "diag must be the diagonal of the matrix"
