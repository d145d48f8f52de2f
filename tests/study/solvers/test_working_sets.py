"""Fits from some columns of K equal those from all of it, whatever the budget."""

import pickle
import tracemalloc

import numpy as np
import pytest
from sklearn.svm import SVC

from helpers import scored, tent_sample
from svmstudy import fit_path
from svmstudy.kernels import KERNELS
from svmstudy.kernels.column_gram import ColumnGram
from svmstudy.kernels.gram import Gram
from svmstudy.learners import LambdaPath, Recipe, learner_for
from svmstudy.losses import LOSSES
from svmstudy.solvers import box, routing, working_set
from svmstudy.solvers.spline_sets import SplineSets
from svmstudy.sources import Sample

GAUSSIAN = {"name": "gaussian", "sigma": 2}


def sample(n, dimension=6, classes=2, apart=2.4):
    rng = np.random.default_rng(n)
    labels = rng.integers(classes, size=n)
    return rng.normal(size=(n, dimension)) + apart * np.eye(classes, dimension)[labels], labels


def assert_same_fits(ours, whole, x):
    assert ours.status.tolist() == whole.status.tolist()
    assert not (ours.gap > 1e-9).any()
    assert ours.objective == pytest.approx(whole.objective, rel=1e-9)
    points = np.vstack([x[:50], x[:50] * 0.9])
    assert ours.decision_function(points) == pytest.approx(
        whole.decision_function(points), abs=2e-9
    )


def set_budget(monkeypatch, points, entries):
    for module in (working_set, box, routing):
        monkeypatch.setattr(module, "MOST_POINTS", points)
    monkeypatch.setattr(working_set, "CACHED_ENTRIES", entries)
    monkeypatch.setattr(working_set, "MOST_NEW", points // 3)
    monkeypatch.setattr(ColumnGram, "held", property(lambda _: pytest.fail("K was held")))


@pytest.mark.parametrize(
    "kernel", [GAUSSIAN, {"name": "gaussian", "sigma": 0.1}, "matern", "polynomial"], ids=str
)
def test_columns_give_the_products_of_the_whole_matrix(kernel):
    x, kernel = sample(700)[0], KERNELS.build(kernel)
    coef = np.random.default_rng(0).normal(size=(3, 700)) * (np.arange(700) % 3 == 0)
    gram, K, some = ColumnGram(kernel, x), kernel(x, x), np.arange(5, 700, 4)
    assert gram.multiply(coef) == pytest.approx(coef @ K, abs=1e-10)
    assert gram.evaluator(x[some])(coef) == pytest.approx(coef @ K[:, some], abs=1e-10)
    assert gram.block(some) == pytest.approx(K[np.ix_(some, some)], abs=1e-11)
    assert not gram.multiply(0 * coef).any()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": {"name": "gaussian", "sigma": 0.7}},
        {"kernel": {"name": "gaussian", "sigma": 6}, "lambdas": [1e-6]},
        {"kernel": {"name": "polynomial", "degree": 4, "offset": 0.5}, "lambdas": [0.1]},
        {"kernel": "distance"},
        {"kernel": "linear"},
        {"loss": "absolute"},
        {"loss": "pinball"},
        {"cost": [[0, 1], [7, 0]]},
        {"sample_weight": np.linspace(0.1, 3, 1400)},
        {"intercept": False},
    ],
    ids=lambda options: str(options)[:60],
)
def test_working_sets_give_the_fit_of_the_whole_matrix(options):
    x, y = sample(1400)
    options = {"loss": "hinge", "kernel": GAUSSIAN, "lambdas": [1e-3, 1e-4]} | options
    ours, whole = (fit_path(x, y, operator=each, **options) for each in ("auto", "dense"))
    assert_same_fits(ours, whole, x)
    assert ours.n_support.tolist() == whole.n_support.tolist()


@pytest.mark.parametrize("sigma", [0.3, 2, 10])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "absolute"},
        {"multiclass": "pairwise", "sample_weight": np.arange(1, 401) / 200},
    ],
    ids=["hinge", "absolute", "pairwise"],
)
def test_a_single_fit_from_zero_is_that_at_the_end_of_a_path(sigma, options):
    x, y = sample(400, classes=4 if "multiclass" in options else 2)
    x[:40], y[:40] = x[40:80], y[40:80]
    options = {"loss": "hinge", "kernel": {"name": "gaussian", "sigma": sigma}} | options
    alone = fit_path(x, y, lambdas=1e-3, **options)
    path = fit_path(x, y, lambdas=[1e-3, 1e-2], operator="dense", **options)
    assert alone.gap < 1e-9
    assert alone.decision_function(x)[0] == pytest.approx(path.decision_function(x)[0], abs=2e-9)
    if "multiclass" not in options:  # twins of unequal weights can share in several ways
        assert alone.n_support[0] == path.n_support[0]


@pytest.mark.parametrize("order", [1, 2])
def test_a_spline_that_freezes_its_inner_points_gives_the_fit_of_the_whole_matrix(
    monkeypatch, order
):
    far_from, frozen = SplineSets._far_from, []
    monkeypatch.setattr(
        SplineSets, "_far_from", lambda *given: frozen.append(far_from(*given)) or frozen[-1]
    )
    x, y = tent_sample(1400)
    lambdas = 2.0 ** -np.array([10, 12, 13]) / len(x)
    options = {"loss": "hinge", "kernel": {"name": "spline", "order": order}, "lambdas": lambdas}
    ours, whole = (fit_path(x, y, operator=each, **options) for each in ("auto", "dense"))
    assert np.any(frozen)
    assert_same_fits(ours, whole, x[::28, None])


def test_repeated_points_give_the_fit_of_the_whole_matrix():
    x, y = sample(1400, 3)
    x, options = x.round(), {"loss": "hinge", "kernel": GAUSSIAN, "lambdas": [1e-2, 1e-4]}
    assert_same_fits(fit_path(x, y, **options), fit_path(x, y, operator="dense", **options), x)


@pytest.mark.parametrize(
    ("loss", "sigma", "lambdas"),
    [
        ("hinge", 2, [1e-3, 1e-4]),
        ("hinge", 0.7, [1e-4]),  # more points are free than a working set can take
        ("psi", 2, [1e-3]),
        ("hard_margin", 1, None),
    ],
)
def test_a_fit_does_not_depend_on_the_budget(monkeypatch, loss, sigma, lambdas):
    x, y = sample(700)
    options = {"loss": loss, "kernel": {"name": "gaussian", "sigma": sigma}, "lambdas": lambdas}
    whole = fit_path(x, y, operator="dense", **options)
    set_budget(monkeypatch, points=300, entries=20 * 700)
    assert_same_fits(fit_path(x, y, **options), whole, x)


@pytest.mark.parametrize("sigma", [0.7, 3])
@pytest.mark.parametrize("loss", [{"name": "hinge", "q": 2}, {"name": "hinge", "q": 3}], ids=str)
def test_a_smooth_loss_that_is_flat_beyond_the_margin_needs_no_matrix(monkeypatch, loss, sigma):
    x, y = sample(700)
    options = {
        "loss": loss,
        "kernel": {"name": "gaussian", "sigma": sigma},
        "lambdas": [1e-2, 1e-3],
    }
    whole = fit_path(x, y, **options)
    monkeypatch.setattr(routing, "MOST_HELD_IF_SMOOTH", 600)
    monkeypatch.setattr(Gram, "matrix", property(lambda _: pytest.fail("K was held")))
    assert_same_fits(fit_path(x, y, **options), whole, x)


def test_a_large_sample_is_fitted_in_a_small_share_of_its_matrix():
    x, y = sample(20_000, apart=4)
    tracemalloc.start()
    fits = fit_path(x, y, loss="hinge", kernel=GAUSSIAN, lambdas=0.5 / len(x))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(x) ** 2 / 10
    assert fits.gap < 1e-10
    wanted = SVC(gamma=1 / 8, tol=1e-6).fit(x, y).decision_function(x[:200])
    for each in (fits, pickle.loads(pickle.dumps(fits))):
        assert each.decision_function(x[:200])[0] == pytest.approx(wanted, abs=1e-4)


def test_the_forecast_of_memory_stops_at_the_budget():
    learner = learner_for(Recipe(LOSSES.build("hinge"), 2))
    assert 1e9 < learner.bytes_needed(KERNELS.build(GAUSSIAN), 10**6, 20) < 1.7e9


@pytest.mark.parametrize("scheme", ["pairwise", "one_vs_rest"])
def test_a_reduction_knows_every_column_at_every_point_of_its_sample(scheme):
    x, y = sample(1600, classes=3)
    path = LambdaPath(KERNELS.build(GAUSSIAN), np.ones(1), len(x))
    ours, whole = (
        learner_for(Recipe(LOSSES.build("hinge"), 3, multiclass=scheme, operator=each)).fit(
            [Sample(x, y)], path
        )[0]
        for each in ("auto", "dense")
    )
    assert ours.solution().norm2 == pytest.approx(whole.solution().norm2)
    assert ours.at_sample() == pytest.approx(whole.values(x), abs=2e-9)


def test_scores_folds_and_left_out_values_are_those_of_a_path_that_holds_the_matrix():
    method = {"kernel": GAUSSIAN, "metrics": ["default", "cv_error", "loo_error", "loo_loss"]}
    twonorm = {"name": "twonorm", "dimension": 5}
    alone = scored(method | {"n_lambda": 0.5}, twonorm, 1300, points=256)[0]
    on_path = scored(method | {"n_lambda": [0.5, 1, 2]}, twonorm, 1300, points=256)[0]
    for field in alone.keys() - {"gap"}:
        assert alone[field][0] == pytest.approx(on_path[field][0], abs=1e-7), field


@pytest.mark.parametrize("n", [150, 900])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "pinball", "lambdas": [1e-3, 1e-1, 1e-3]},
        {"kernel": "distance", "cost": [[0, 1, 1], [4, 0, 4], [2, 2, 0]]},
        {"kernel": {"name": "gaussian", "sigma": 0.5}},
    ],
    ids=lambda options: str(options)[:40],
)
def test_pairs_of_classes_together_give_the_fits_of_each_alone(n, options):
    x, y = sample(n, classes=3)
    weight = np.linspace(0.1, 3, n)
    usual = {"loss": "hinge", "kernel": GAUSSIAN, "lambdas": [1e-2, 1e-3], "sample_weight": weight}
    ours, alone = (
        fit_path(x, y, multiclass="pairwise", operator=each, **usual | options)
        for each in ("auto", "dense")
    )
    assert_same_fits(ours, alone, x)
    assert ours.n_support.tolist() == alone.n_support.tolist()


def test_the_active_set_takes_over_a_spline_path_with_a_whole_class_on_the_margin(monkeypatch):
    """With no signal and a rare class the best fit is -1, which costs 2 at each rare point."""
    monkeypatch.delattr("svmstudy.solvers.box.solve_by_interior_points")
    monkeypatch.setattr("svmstudy.solvers.working_set.MOST_FINE_ROUNDS", 0)  # so the sets give up
    x, y = np.linspace(0, 1, 1201)[:, None], np.where(np.arange(1201) % 12 == 6, 1, -1)
    fits = fit_path(x, y, loss="hinge", kernel="spline", lambdas=np.geomspace(1e-2, 1e-4, 8))
    assert not fits.status.any()
    np.testing.assert_allclose(fits.objective, 2 * np.mean(y > 0), rtol=1e-7)
