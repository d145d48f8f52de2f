"""What each kind of component must satisfy. `svmstudy check` and the tests run the same checks."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from .distributions.quadrature import probe_count
from .kernels import Kernel
from .losses import MarginLoss
from .numerics import FloatArray
from .sources import Source
from .sources.sampler import Sampler

# Irrational steps, so that no margin falls on a kink.
MARGINS = np.arange(-40, 41) * 0.0997 + 0.0141


def loss_breaches(loss: MarginLoss) -> Iterator[str]:
    values, step = loss.value(MARGINS), 1e-5
    if not (np.isfinite(values).all() and values.min() >= 0):
        yield "value must be finite and not negative"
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
    if np.abs(matrix - matrix.T).max() > slack:
        yield "K(s, t) must equal K(t, s)"
    elif (least := np.linalg.eigvalsh(matrix)[0]) < -slack * len(x):
        yield f"K must be positive semi-definite, and has the eigenvalue {least:.3g}"
    if np.abs(kernel(x[:3], x[5:]) - matrix[:3, 5:]).max() > slack:
        yield "K(s, t) must depend on the two points alone"
    if np.abs(kernel.diag(x) - matrix.diagonal()).max() > slack:
        yield "diag must be the diagonal of the matrix"


def distribution_breaches(source: Source) -> Iterator[str]:
    if source.knows_p:
        x, p = source.probes
        if not np.allclose(source.probabilities(x[10:50]), p[10:50], rtol=0, atol=1e-12):
            yield "p must depend on each point alone, and not on chance or on the other points"
    if isinstance(source.core, Sampler):
        yield from _sampler_breaches(source.core)


def _sampler_breaches(sampler: Sampler) -> Iterator[str]:
    count = probe_count(sampler.dimension)
    (x, labels), again = (sampler.draw_unbiased(count, np.random.default_rng(1)) for _ in range(2))
    if not (np.array_equal(x, again[0]) and np.array_equal(labels, again[1])):
        yield "sample(n, rng) must take all its chance from rng, or no sample could be drawn again"
    another = sampler.draw_unbiased(count, np.random.default_rng(2))
    if np.array_equal(_sorted_rows(x, labels), _sorted_rows(*another)):
        yield "sample(n, rng) gives the same points for every rng. Do not seed it yourself"
    if sampler.knows_p:
        # Given x, these sums have the mean 0 if p is right, and a known variance.
        p = sampler.probabilities(x)
        weights = np.array([np.ones_like(p), p - p.mean(axis=0), 1.0 * (p > p.mean(axis=0))])
        sums = (weights * (np.eye(sampler.classes)[labels] - p)).sum(axis=1)
        if (abs(sums) > 6 * np.sqrt((weights**2 * p * (1 - p)).sum(axis=1)) + 3).any():
            yield (
                f"the labels of {count:,} draws do not follow p(x), which must be P(y = +1 | x), "
                "or have a column for each class"
            )


def _sorted_rows(x: FloatArray, labels: FloatArray) -> FloatArray:
    return np.sort(x.sum(axis=1) + labels)
