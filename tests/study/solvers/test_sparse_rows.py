"""Sparse x gives the fits of the same x made dense, which other solvers find."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from svmstudy import KernelClassifier, fit_path
from svmstudy.errors import InputError
from svmstudy.solvers.sparse import normal_equations, programme

SQUARED_HINGE = {"name": "hinge", "q": 2}


def documents(n, d, words, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    columns = (d ** rng.random(n * words)).astype(int) - 1
    x = sparse.csr_array((rng.random(n * words), (np.repeat(np.arange(n), words), columns)), (n, d))
    scores = x @ rng.normal(size=(d, classes)) + rng.normal(size=(n, classes))
    return x, (scores - scores.mean(axis=0)).argmax(axis=1)


def assert_fits_as_if_dense(x, y, same_values=True, **given):
    given = {"kernel": "linear", "lambdas": [1e-3, 3e-2, 3e-3]} | given
    ours, dense = fit_path(x, y, **given), fit_path(x.toarray(), y, **given)
    assert ours.status.tolist() == dense.status.tolist()
    np.testing.assert_allclose(ours.objective, dense.objective, rtol=1e-8)
    if same_values:
        np.testing.assert_allclose(ours.beta, dense.beta, atol=1e-7)
        np.testing.assert_allclose(ours.intercept, dense.intercept, atol=1e-7)
        expected = dense.decision_function(x.toarray())
        for fits in (ours, dense, pickle.loads(pickle.dumps(ours))):
            np.testing.assert_allclose(fits.decision_function(x), expected, atol=1e-7)
    return ours


@pytest.mark.parametrize("penalty", ["l2", "l1", "elastic_net"])
@pytest.mark.parametrize("loss", ["hinge", SQUARED_HINGE, "logistic", "exponential"], ids=str)
@pytest.mark.parametrize("block", [0, 2**16], ids=["by iteration", "by a factor"])
def test_sparse_rows_give_the_dense_fit(loss, penalty, block, monkeypatch):
    for module in ("proximal_newton", "path"):
        monkeypatch.setattr(f"svmstudy.solvers.sparse.{module}.SMALL_BLOCK", block)
    x, y = documents(120, 200, 8)
    is_unique = (loss, penalty) != ("hinge", "l1")
    if (loss, penalty) == ("exponential", "l2"):  # the same problem, which this settles more finely
        penalty = {"name": "elastic_net", "l1_ratio": 0}
    assert not assert_fits_as_if_dense(x, y, is_unique, loss=loss, penalty=penalty).status.any()


@pytest.fixture
def interior_point(monkeypatch):
    """It takes small problems too, and nothing mends a miss."""
    monkeypatch.setattr("svmstudy.solvers.sparse.path.SMALL_BLOCK", 0)
    monkeypatch.setattr("svmstudy.solvers.sparse.path._second_tries", lambda *_: [])
    monkeypatch.setattr(programme, "LEAST_INTERIOR", 0)


@pytest.mark.parametrize("is_binary", [False, True], ids=["no ties", "ties"])
@pytest.mark.parametrize(
    "more",
    [
        {},
        {"loss": "absolute"},
        {"loss": {"formula": "max(1 - z, 0) + max(-z, 0)"}},
        {"lambdas": [10, 1e-7]},
        {"sample_weight": np.geomspace(0.01, 100, 150)},
        {"penalty_weights": np.r_[0, np.inf, np.linspace(0.5, 2, 298)]},
        {"intercept": False},
    ],
    ids=lambda more: "".join(more),
)
def test_the_interior_point_alone_gives_the_dense_fit(more, is_binary, interior_point, monkeypatch):
    monkeypatch.setattr(programme, "MOST_FOR_VERTEX", -1)
    monkeypatch.delattr(programme.LinearProgramme, "_near")
    x, y = documents(150, 300, 12)
    given = {"loss": "hinge", "penalty": "l1"} | more
    fits = assert_fits_as_if_dense(x.sign() if is_binary else x, y, False, **given)
    assert not fits.status.any()


def test_the_interior_points_zeros_are_exact(interior_point, monkeypatch):
    monkeypatch.delattr(programme.LinearProgramme, "_near")
    x, y = documents(200, 300, 30)
    given = {"loss": "hinge", "kernel": "linear", "penalty": "l1", "lambdas": [1e-2, 3e-3]}
    ours, dense = fit_path(x, y, **given), fit_path(x.toarray(), y, **given)
    np.testing.assert_allclose(ours.beta, dense.beta, rtol=1e-8)
    assert ours.n_support.tolist() == dense.n_support.tolist()


@pytest.mark.parametrize("steps", [3, 100], ids=["from a miss", "from amid the optimal fits"])
def test_tied_fits_end_at_a_vertex(steps, interior_point, monkeypatch):
    """There the margin's points leave no combination of the selected features undetermined."""
    monkeypatch.setattr("svmstudy.solvers.sparse.interior.MOST_STEPS", steps)
    x, y = documents(150, 400, 6)
    x = sparse.hstack([x.sign(), -x[:, :50].sign()], format="csr")
    fits = assert_fits_as_if_dense(x, y, False, loss="hinge", penalty="l1", lambdas=2e-3)
    on_margin = np.isclose((2 * y - 1) * fits.decision_function(x)[0], 1)
    block = x.toarray()[np.ix_(on_margin, fits.beta[0] != 0)]
    assert np.linalg.matrix_rank(block) == block.shape[1] > 30


def test_of_twin_features_the_cheapest_is_selected(interior_point):
    x, y = documents(150, 40, 6)
    given = {"loss": "hinge", "kernel": "linear", "penalty": "l1", "lambdas": 3e-3}
    beta = fit_path(sparse.hstack([x, -2 * x, 2 * x]), y, **given).beta[0]
    assert not beta[:40].any()
    np.testing.assert_allclose(
        beta[80:] - beta[40:80], fit_path(2 * x.toarray(), y, **given).beta[0]
    )


def test_a_constant_column_leaves_the_programmes_level_to_the_intercept(interior_point):
    x, y = documents(200, 6, 2)
    x = sparse.hstack([np.full((200, 1), 3.0), x], format="csr")
    fits = assert_fits_as_if_dense(x, y, False, loss="hinge", penalty="none", lambdas=None)
    assert fits.beta[0, 0] == 0 != fits.intercept[0]


@pytest.mark.parametrize("features", [8, 9, 300])
@pytest.mark.parametrize("affordable", [-1, np.inf], ids=["no factor", "a factor"])
def test_the_normal_equations_are_solved(features, affordable):
    rng = np.random.default_rng(0)
    z = sparse.csr_array(rng.normal(size=(features, 90)) * (rng.random((features, 90)) < 0.3))
    weight, softness, rhs = rng.lognormal(size=90), *rng.lognormal(size=(2, features))
    system = normal_equations.NormalEquations(z, affordable)
    system.prepare(weight, softness, is_late=True)
    expected = np.linalg.solve((z * weight) @ z.T + np.diag(softness), rhs)
    np.testing.assert_allclose(system.solve(rhs, 1e-11), expected, rtol=1e-6, atol=1e-9)
    assert system.products <= 3 or len(system.stiff) < features


def test_a_factor_that_memory_cannot_hold_is_refused(interior_point, monkeypatch):
    monkeypatch.setattr(normal_equations, "ALWAYS_FACTORED", 0)
    monkeypatch.setattr(normal_equations, "available_memory", lambda: 100)
    with pytest.raises(InputError, match=r"selects about \d+ variables.*Raise λ"):
        fit_path(*documents(150, 40, 6), loss="hinge", kernel="linear", penalty="l1", lambdas=1e-3)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize(
    "more",
    [
        {"sample_weight": np.arange(90) % 4},
        {"cost": [[0, 1], [3, 0]]},
        {"intercept": False},
        {"penalty_weights": np.r_[0, np.inf, np.linspace(0.5, 2, 58)]},
        {"penalty_weights": np.r_[np.inf, np.linspace(0.5, 2, 59)]},
        {"multiclass": "one_vs_rest"},
        {"multiclass": "pairwise"},
        {"lambdas": [1e3, 1.0]},
    ],
    ids=lambda more: next(iter(more)),
)
def test_sparse_rows_take_weights_costs_and_reductions(loss, more):
    x, y = documents(90, 60, 6, 3 if "multiclass" in more else 2)
    assert_fits_as_if_dense(x, y, loss=loss, **more)


@pytest.mark.parametrize("loss", ["hinge", "logistic", "squared"])
@pytest.mark.parametrize(("penalty", "lambdas"), [("none", None), ("scad", 0.02), ("l2", 1e-7)])
def test_tall_sparse_rows_take_every_penalty(loss, penalty, lambdas):
    x, y = documents(200, 6, 2)
    assert_fits_as_if_dense(x, y, False, loss=loss, penalty=penalty, lambdas=lambdas)


@pytest.mark.parametrize("kind", [sparse.coo_matrix, sparse.csc_array, sparse.lil_array])
def test_the_estimator_takes_any_sparse_format(kind):
    x, y = documents(60, 40, 5, 3)
    x = (3 * x).astype(int)
    ours = KernelClassifier("logistic", "linear").fit(kind(x), y)
    dense = KernelClassifier("logistic", "linear").fit(x.toarray(), y)
    np.testing.assert_allclose(ours.coef_, dense.coef_, atol=1e-7)
    np.testing.assert_allclose(ours.predict_proba(kind(x)), dense.predict_proba(x), atol=1e-7)


def test_rows_with_no_values_give_a_constant():
    y = [0, 1, 1, 1]
    fits = fit_path(sparse.csr_array((4, 3)), y, loss="logistic", kernel="linear", lambdas=1)
    assert fits.intercept == pytest.approx(np.log(3))


@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_wide_rows_are_never_made_dense(penalty):
    x, y = documents(2000, 100_000, 10)
    given = {"loss": "logistic", "kernel": "linear", "penalty": penalty, "lambdas": 1e-3}
    fit_path(x, y, **given)  # compiling takes memory too
    tracemalloc.start()
    fits = fit_path(x, y, **given)
    fits.decision_function(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fits.gap[0] <= 1e-7
    assert peak < 8 * 2000 * 100_000 / 50


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kernel": "gaussian"}, "a kernel needs dense points"),
        ({"loss": "crammer_singer"}, "joint machine"),
        ({"multiclass": "angle"}, "joint machine"),
        ({"loss": "psi"}, "not convex"),
        ({"loss": "hard_margin", "lambdas": None}, "hard margin"),
        ({"operator": "dense"}, "an operator"),
        ({"x": np.nan * sparse.eye_array(4)}, "NaN"),
        ({"x": 1j * sparse.eye_array(4)}, "complex"),
    ],
)
def test_what_cannot_take_sparse_rows_says_why(changes, message):
    usual = {"x": sparse.eye_array(4), "loss": "hinge", "kernel": "linear", "lambdas": 0.1}
    with pytest.raises(InputError, match=message):
        fit_path(y=[0, 1, 0, 1], **usual | changes)
