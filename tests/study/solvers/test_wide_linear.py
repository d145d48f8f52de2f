"""The routes that form neither K nor X'X give the fits of those that do."""

import numpy as np
import pytest

from svmstudy import fit_path
from svmstudy.losses import LOSSES
from svmstudy.numerics.lanes import rows_add, rows_dot
from svmstudy.solvers.multicategory_rows import FeatureDual


def classes_apart(n, d, classes=2, apart=3.0):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=n)
    means = rng.normal(size=(classes, d)) * apart / np.sqrt(2 * d)
    return (rng.normal(size=(n, d)) + means[y]) * np.exp(0.3 * rng.normal(size=d)), y


def assert_same_fits(ours, theirs, x):
    assert not ours.status.any()
    least = theirs.objective * (1 - theirs.gap)  # the minimum lies between this and their objective
    assert (least * (1 - 1e-12) <= ours.objective).all()
    assert (ours.objective <= theirs.objective * (1 + 1e-9)).all()
    np.testing.assert_allclose(ours.decision_function(x), theirs.decision_function(x), atol=2e-9)


@pytest.mark.parametrize("loss", ["logistic", {"name": "hinge", "q": 2}], ids=str)
@pytest.mark.parametrize("mixing", [0, 1], ids=["independent", "ill-conditioned"])
@pytest.mark.parametrize(("n", "d"), [(420, 160), (200, 400)])
@pytest.mark.parametrize("cache", [0, 2**20], ids=["each fit begins roughly", "the first does"])
def test_a_step_of_newtons_does_not_move_a_wide_fit(loss, mixing, n, d, cache, monkeypatch):
    monkeypatch.setattr("svmstudy.solvers.feature_newton.BEYOND_CACHE", cache)
    x, y = classes_apart(n, d)
    x, y, weight = x.cumsum(axis=1) / 5 if mixing else x, 2 * y - 1, np.linspace(0.2, 2, n)
    given = {"loss": loss, "kernel": "linear", "lambdas": [1, 0.1, 0.01]}
    fits, loss = fit_path(x, y, sample_weight=weight, **given), LOSSES.build(loss)
    assert not fits.status.any()
    z = np.column_stack([x, np.ones(n)])
    for lam, beta, f in zip(fits.lambdas, fits.beta, fits.decision_function(x), strict=True):
        ridge = np.pad(np.full(d, 2 * n * lam), (0, 1))
        gradient = weight * y * loss.derivative(y * f) @ z + ridge * np.resize(beta, len(ridge))
        hessian = z.T * (weight * loss.second_derivative(y * f)) @ z + np.diag(ridge)
        assert abs(z @ np.linalg.solve(hessian, gradient)).max() < 1e-9


joint_machines = pytest.mark.parametrize(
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


@joint_machines
@pytest.mark.parametrize(("d", "apart"), [(2, 0.5), (30, 4), (350, 4)])
def test_joint_machines_on_features_give_the_fit_on_the_matrix(machine, d, apart, monkeypatch):
    x, y = classes_apart(340, d, 4, apart)
    given = {"kernel": "linear", "lambdas": [1, 0.03, 1e-3]} | machine
    monkeypatch.setattr("svmstudy.solvers.multicategory_rows.MANY_OPTIONS", 0)
    ours = fit_path(x, y, **given)
    monkeypatch.setattr("svmstudy.solvers.multicategory_rows.MANY_OPTIONS", np.inf)
    assert_same_fits(ours, fit_path(x, y, **given), x)


@joint_machines
def test_an_interior_point_on_the_weights_needs_no_help(machine, monkeypatch):
    x, y = classes_apart(340, 2, 4, 0.5)
    given = {"kernel": "linear", "lambdas": [0.03]} | machine
    theirs = fit_path(x, y, **given)
    monkeypatch.setattr(FeatureDual, "_ascend", lambda dual, C, _: dual._restart_inside(C))
    monkeypatch.setattr(FeatureDual, "solve", FeatureDual._attempt)
    assert_same_fits(fit_path(x, y, **given), theirs, x)


@pytest.mark.parametrize(("n", "d"), [(700, 100), (200, 400)])
def test_the_usual_solver_takes_over_where_single_precision_is_not_enough(n, d):
    x, y = classes_apart(n, d)
    x += 1e4 * x[:, :1]
    given = {"loss": "logistic", "kernel": "linear", "lambdas": [1e6, 1.0]}
    fits = fit_path(x, y, **given)
    assert not fits.status.any()
    other = fit_path(x, y, penalty_weights=np.ones(d), **given)
    np.testing.assert_allclose(fits.objective, other.objective, rtol=1e-7)


@pytest.mark.parametrize("length", [0, 1, 7, 8, 9, 43])
def test_arithmetic_in_lanes_misses_no_entry(length):
    a, b = np.random.default_rng(0).integers(-99, 99, (2, 3, length)).astype(float)
    assert rows_dot(a, 2, b, 1) == a[2] @ b[1]
    expected = a + np.outer([0, 3, 0], b[2])
    rows_add(a, 1, b, 2, 3.0)
    assert (a == expected).all()


@pytest.mark.parametrize("loss", ["hinge", "absolute"])
@pytest.mark.parametrize(
    "change",
    [np.asarray, np.sign, np.zeros_like, lambda x: x * np.logspace(-2, 1, 9)],
    ids=["plain", "with twins", "constant", "ill-conditioned"],
)
def test_an_ascent_on_rows_gives_the_fit_on_the_matrix(loss, change):
    x, y = classes_apart(500, 9)
    x, weight = change(x), np.linspace(0.2, 2, 500)
    given = {"loss": loss, "kernel": "linear", "lambdas": [10, 0.1, 0.01], "sample_weight": weight}
    assert_same_fits(fit_path(x, y, **given), fit_path(x, y, operator="dense", **given), x)


@pytest.mark.parametrize("columns", [[0, 1, 2], [0, 1, 1]], ids=["independent", "dependent"])
def test_a_class_within_the_other_gives_a_constant_and_a_vertex(columns, monkeypatch):
    """The rare points are on their bound, so Σβ = 0 asks for about as many of the others."""
    x, y = np.random.default_rng(0).normal(size=(1500, 3))[:, columns], np.arange(1500) < 200
    monkeypatch.delattr("svmstudy.solvers.box.solve_on_working_sets")  # the way round
    fits = fit_path(x, y, loss="hinge", kernel="linear", lambdas=[1e-2, 1e-3])
    assert not fits.status.any()
    np.testing.assert_allclose(fits.decision_function(x), -1, atol=1e-10)
    assert (fits.n_support <= 2 * 200 + 4).all()
