"""The routes that form neither K nor X'X give the fits of those that do."""

import numpy as np
import pytest

from svmstudy import fit_path
from svmstudy.losses import LOSSES


def classes_apart(n, d, classes=2, apart=3.0):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=n)
    means = rng.normal(size=(classes, d)) * apart / np.sqrt(2 * d)
    return (rng.normal(size=(n, d)) + means[y]) * np.exp(0.3 * rng.normal(size=d)), y


def assert_same_fits(ours, theirs, x):
    assert not ours.status.any()
    np.testing.assert_allclose(ours.objective, theirs.objective, rtol=1e-9)
    np.testing.assert_allclose(ours.decision_function(x), theirs.decision_function(x), atol=2e-9)


@pytest.mark.parametrize("loss", ["logistic", {"name": "hinge", "q": 2}], ids=str)
@pytest.mark.parametrize("mixing", [0, 1], ids=["independent", "ill-conditioned"])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_step_of_newtons_does_not_move_a_fit_by_conjugate_gradients(loss, mixing, intercept):
    x, y = classes_apart(400, 160)
    x, y, weight = x.cumsum(axis=1) / 5 if mixing else x, 2 * y - 1, np.linspace(0.2, 2, 400)
    given = {"loss": loss, "kernel": "linear", "lambdas": [1, 0.1, 0.01], "intercept": intercept}
    fits, loss = fit_path(x, y, sample_weight=weight, **given), LOSSES.build(loss)
    assert not fits.status.any()
    z = np.column_stack([x, np.ones((400, int(intercept)))])
    for lam, beta, f in zip(fits.lambdas, fits.beta, fits.decision_function(x), strict=True):
        ridge = np.pad(np.full(160, 800 * lam), (0, int(intercept)))
        gradient = weight * y * loss.derivative(y * f) @ z + ridge * np.resize(beta, len(ridge))
        hessian = z.T * (weight * loss.second_derivative(y * f)) @ z + np.diag(ridge)
        # Where conjugate gradients are slow, the solver with a Hessian takes over.
        assert abs(z @ np.linalg.solve(hessian, gradient)).max() < (2e-8 if mixing else 1e-9)


@pytest.mark.parametrize(
    "machine",
    [
        {"loss": "crammer_singer"},
        {"loss": "crammer_singer", "intercept": False},
        {"loss": "weston_watkins", "sample_weight": np.linspace(0.2, 2, 340)},
        {"loss": "llw", "cost": 1 + np.arange(16).reshape(4, 4) % 3 - 1.0 * np.diag([1, 3, 2, 1])},
        {"loss": "hinge", "multiclass": "angle"},
    ],
    ids=lambda machine: " ".join([machine["loss"], *list(machine)[1:]]),
)
@pytest.mark.parametrize(("d", "apart"), [(2, 0.5), (30, 4)])
def test_joint_machines_on_features_give_the_fit_on_the_matrix(machine, d, apart, monkeypatch):
    x, y = classes_apart(340, d, 4, apart)
    given = {"kernel": "linear", "lambdas": [1, 0.03, 1e-3]} | machine
    monkeypatch.setattr("svmstudy.solvers.multicategory_rows.MANY_OPTIONS", 0)
    ours = fit_path(x, y, **given)
    monkeypatch.setattr("svmstudy.solvers.multicategory_rows.MANY_OPTIONS", np.inf)
    assert_same_fits(ours, fit_path(x, y, **given), x)
