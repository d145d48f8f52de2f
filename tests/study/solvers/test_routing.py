"""Which operator and which solver a problem gets: the tables of docs/architecture.md.

Every route gives the same fit, so only these tests see a change that costs a factor of ten.
"""

import cProfile
import pstats
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

from helpers import tent_sample
from svmstudy import InputError, fit_path, solvers
from svmstudy.kernels import KERNELS
from svmstudy.kernels.column_gram import ColumnGram
from svmstudy.kernels.dense_gram import ConjugateGradients, DenseGram
from svmstudy.kernels.gram import Bordered
from svmstudy.kernels.low_rank_gram import FeatureGram, LowRankGram
from svmstudy.kernels.spline_gram import SplineGram
from svmstudy.losses import LOSSES
from svmstudy.losses.likelihood import Logistic
from svmstudy.solvers.box import active_set_is_cheaper
from svmstudy.solvers.routing import gram_for, solver_for
from svmstudy.solvers.sparse.programme import suits_interior_point


def gaussian(sigma):
    return {"name": "gaussian", "sigma": sigma}


def spline(order):
    return {"name": "spline", "order": order}


def hinge(q):
    return {"name": "hinge", "q": q}


def own_kernel(s, t):
    return np.exp(-np.square(s[:, None] - t).sum(axis=-1) / 5000)


def operator(kernel, n, dimension=1, loss="logistic", path_length=1):
    x = np.random.default_rng(0).random((n, dimension))
    return gram_for(LOSSES.build(loss), KERNELS.build(kernel), x, path_length, "auto")


@pytest.mark.parametrize(
    ("kernel", "n", "dimension", "expected"),
    [
        *((spline(order), 300, 1, SplineGram) for order in (1, 2, 3, 4)),
        (spline(2), 5, 1, SplineGram),
        (spline(2), 300, 2, DenseGram),
        (spline(7), 1000, 1, LowRankGram),
        (spline(5), 199, 1, DenseGram),
        ("linear", 10, 64, FeatureGram),
        ("linear", 10, 65, DenseGram),
        ("linear", 100, 100, FeatureGram),
        ("linear", 100, 101, DenseGram),
        ("linear", 2001, 2000, FeatureGram),
        ("linear", 2001, 2001, DenseGram),
        ({"name": "polynomial", "degree": 2}, 66, 10, FeatureGram),
        ({"name": "polynomial", "degree": 2}, 65, 10, DenseGram),
        (gaussian(1), 200, 1, LowRankGram),
        (gaussian(1), 199, 1, DenseGram),
        (gaussian(0.01), 200, 1, DenseGram),  # whose rank is above n/4
        (gaussian(50), 400, 3, LowRankGram),
        (gaussian(50), 400, 4, DenseGram),
        (own_kernel, 200, 1, LowRankGram),
        (own_kernel, 199, 1, DenseGram),
        (own_kernel, 400, 3, LowRankGram),
        (own_kernel, 400, 4, DenseGram),
        ("matern", 400, 1, DenseGram),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_a_kernel_gets_its_operator(kernel, n, dimension, expected):
    assert type(operator(kernel, n, dimension)) is expected


@pytest.mark.parametrize(
    ("loss", "sigma", "n", "expected"),
    [
        *((loss, 1, 670, DenseGram) for loss in ("hinge", "psi", "hard_margin")),
        *((loss, 1, 671, LowRankGram) for loss in ("hinge", "psi", "hard_margin")),
        ("hinge", 0.01, 4096, ColumnGram),  # whose rank makes a factor dearer than K's columns
        ("hinge", 0.01, 4097, LowRankGram),
        ("llw", 1, 5000, DenseGram),
    ],
)
def test_no_factor_is_made_for_a_solver_that_would_rather_hold_the_matrix(loss, sigma, n, expected):
    assert type(operator(gaussian(sigma), n, loss=loss)) is expected


@pytest.mark.parametrize(
    ("loss", "kernel", "n", "dimension", "path_length", "expected"),
    [
        ("hinge", gaussian(1), 300, 3, 1, DenseGram),
        ("hinge", gaussian(1), 301, 3, 12, ColumnGram),
        ("hinge", gaussian(1), 4000, 3, 13, DenseGram),
        ("hinge", gaussian(1), 4001, 3, 13, ColumnGram),
        ("hinge", gaussian(1), 1000, 2, 1, DenseGram),
        ("hinge", gaussian(1), 1001, 2, 1, ColumnGram),
        ("hinge", gaussian(1), 7001, 5, 100, ColumnGram),
        ("hinge", gaussian(50), 7000, 2, 1, ColumnGram),
        ("hinge", gaussian(50), 7001, 2, 1, LowRankGram),
        ("hinge", {"name": "polynomial", "degree": 3}, 2000, 7, 1, FeatureGram),
        ("hinge", {"name": "polynomial", "degree": 3}, 2000, 8, 1, ColumnGram),
        ("hinge", {"name": "polynomial", "degree": 3, "offset": 30}, 2000, 8, 1, FeatureGram),
        (hinge(2), "matern", 2**15, 5, 1, DenseGram),
        (hinge(2), "matern", 2**15 + 1, 5, 1, ColumnGram),
        ("logistic", "matern", 2**15 + 1, 5, 1, DenseGram),
        ("hinge", own_kernel, 1001, 5, 1, DenseGram),
        *((loss, "matern", 7000, 5, 1, DenseGram) for loss in ("psi", "hard_margin")),
        *((loss, "matern", 7001, 5, 1, ColumnGram) for loss in ("psi", "hard_margin")),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_a_large_problem_gets_columns(loss, kernel, n, dimension, path_length, expected):
    assert type(operator(kernel, n, dimension, loss, path_length)) is expected


@pytest.mark.parametrize(
    ("n", "sigma", "noise", "expected"),
    [
        (400, 3, 1.0, ConjugateGradients),
        (399, 3, 1.0, Bordered),
        (400, 0.1, 0.01, Bordered),  # a factor of rank 48 leaves too much out
        (400, 3, 1e-7, Bordered),
    ],
)
def test_a_large_dense_system_is_solved_by_conjugate_gradients(n, sigma, noise, expected):
    assert type(operator(gaussian(sigma), n, 5).factor(np.full(n, noise))) is expected


@pytest.mark.parametrize(("path_length", "largest"), [(1, 670), (25, 2350), (100, 2500)])
def test_a_longer_path_keeps_the_active_set_to_a_larger_n(path_length, largest):
    assert active_set_is_cheaper(largest, path_length)
    assert not active_set_is_cheaper(largest + 1, path_length)


@pytest.mark.parametrize(
    ("loss", "kernel", "n", "path_length", "expected"),
    [
        *((loss, "spline", 50, 1, "solve_convex_pieces") for loss in ("absolute", "pinball")),
        (hinge(1), "spline", 50, 1, "solve_convex_pieces"),
        (hinge(1.01), "spline", 50, 1, "solve_power_dual"),
        (hinge(1.99), "spline", 50, 1, "solve_power_dual"),
        (hinge(2), "spline", 50, 1, "solve_by_newton"),
        ("squared", "spline", 2**14, 1, "solve_by_factoring"),
        ("squared", "spline", 2**14 + 1, 25, "solve_by_newton"),
        ("squared", "matern", 50, 12, "solve_by_spectrum"),
        ("squared", "matern", 50, 11, "solve_by_newton"),
        ("squared", "linear", 50, 4, "solve_by_spectrum"),
        ("squared", "linear", 50, 3, "solve_by_newton"),
        ("logistic", "linear", 50, 1, "solve_in_features"),
        ("dwd", "gaussian", 200, 1, "solve_in_features"),
        ("dwd", "gaussian", 199, 1, "solve_by_newton"),
        ("hard_margin", "spline", 50, 1, "solve_hard_margin"),
        ("psi", "spline", 50, 1, "solve_nonconvex_pieces"),
        ("truncated_hinge", "spline", 50, 1, "solve_nonconvex_pieces"),
        ("sigmoid", "spline", 50, 1, "solve_smooth_nonconvex"),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_a_loss_gets_its_solver(loss, kernel, n, path_length, expected):
    gram = operator(kernel, n, 1, loss, path_length)
    assert solver_for(LOSSES.build(loss), gram, path_length).__name__ == expected


def test_a_structure_that_no_solver_has_is_refused_by_name():
    class Misspelt(Logistic):
        structure = "smoth"

    with pytest.raises(InputError, match='Did you mean "smooth"'):
        fit_path(*tent_sample(20), loss=Misspelt(), kernel="spline", lambdas=1e-4)


# What really runs. A slow route rescues a fast one that misses its gap, and no value shows that.

ALGORITHMS = {
    ("box", "solve_with_matrix"): "active set",
    ("coordinate_descent", "solve_by_coordinate_descent"): "coordinate descent",
    ("interior_point", "solve_by_interior_point"): "interior point",
    ("growing_set", "solve_on_growing_set"): "growing set",
    ("class_pairs", "solve_class_pairs"): "class pairs",
    ("active_set", "solve_by_active_set"): "from a vertex or a miss",
    ("working_set", "solve"): "working set",
    ("spline_sets", "solve"): "spline sets",
    ("feature_box", "solve"): "row ascent",
    ("feature_box", "solve_soft_by_rows"): "soft ascent",
    ("least_squares", "solve_by_factoring"): "factoring",
    ("least_squares", "solve_by_spectrum"): "spectrum",
    ("newton", "converge"): "Newton",
    ("feature_newton", "_solve_by_hessian"): "Newton in features",
    ("feature_newton", "_solve_by_gradients"): "conjugate gradients",
    ("multicategory", "_attempt"): "multicategory",
    ("multicategory_rows", "_attempt"): "multicategory on features",
    ("multicategory_interior", "solve"): "interior point on weights",
    ("feature_box", "_thinned"): "thinning",
    ("dual_ascent", "solve"): "dual ascent",
    ("compressed", "step_by_descent"): "step by descent",
    ("programme", "_solve_on"): "HiGHS",
    ("interior", "solve"): "interior point on sparse rows",
    ("simplex", "solve"): "simplex",
    ("multipliers", "solve"): "multipliers",
    ("proximal_newton", "solve"): "proximal Newton",
}


def algorithms_run(n, dimension, path_length, loss, kernel, classes=2, form=np.asarray, **options):
    """How often `fit_path` starts each algorithm, as Python's profiler counts it."""
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=n)
    x = rng.normal(size=(n, dimension)) + 2.4 * labels[:, None] / np.sqrt(dimension)
    x = (x - x.min()) / np.ptp(x) if kernel in ("spline", spline(1)) else x
    lambdas = 2.0 ** -np.arange(path_length) / (n if "penalty" not in options else 10)
    lambdas = lambdas if path_length else None
    with cProfile.Profile() as profile:
        fit_path(form(x), labels, loss=loss, kernel=kernel, lambdas=lambdas, **options)
    counts = Counter()
    for (file, _, function), (_, calls, *_) in pstats.Stats(profile).stats.items():
        if Path(file).is_relative_to(solvers.__path__[0]):
            counts[ALGORITHMS.get((Path(file).stem, function))] += calls
    counts["restart"] = counts.pop("from a vertex or a miss", 0) - counts["active set"]
    del counts[None]
    return +counts


@pytest.mark.parametrize(
    ("n", "dimension", "path_length", "loss", "kernel", "expected"),
    [
        (670, 1, 1, "hinge", "spline", {"active set": 1}),
        (671, 1, 1, "hinge", "spline", {"interior point": 1}),
        (1350, 1, 3, "hinge", "spline", {"active set": 1}),
        (1351, 1, 3, "hinge", "spline", {"spline sets": 3, "working set": 3}),
        (4501, 1, 3, "hinge", "spline", {"interior point": 3}),
        (901, 1, 2, "hinge", "spline", {"interior point": 2}),
        (2001, 1, 5, "absolute", "spline", {"active set": 1}),
        (2000, 1, 7, "hinge", "spline", {"active set": 1}),
        (2001, 1, 7, "hinge", "spline", {"spline sets": 7, "working set": 7}),
        (1150, 1, 8, "hinge", "spline", {"active set": 1}),
        (1151, 1, 8, "hinge", "spline", {"spline sets": 8, "working set": 8}),
        (750, 1, 3, "hinge", spline(1), {"active set": 1}),
        (751, 1, 3, "hinge", spline(1), {"spline sets": 3, "working set": 3}),
        (300, 5, 1, "hinge", gaussian(4), {"active set": 1}),
        (301, 5, 1, "hinge", gaussian(4), {"growing set": 1}),
        (301, 5, 1, "hinge", own_kernel, {"growing set": 1}),
        (811, 1, 3, "hinge", gaussian(10), {"interior point": 3}),
        (301, 5, 12, "hinge", gaussian(4), {"growing set": 1}),
        (301, 5, 13, "hinge", gaussian(4), {"active set": 1}),
        (600, 20, 1, "hinge", gaussian(1), {"growing set": 1}),
        (7000, 5, 2, "hinge", gaussian(8), {"growing set": 1}),
        (7001, 5, 2, "hinge", gaussian(8), {"working set": 2}),
        (300, 5, 1, "hinge", "linear", {"active set": 1}),
        (301, 5, 1, "hinge", "linear", {"row ascent": 1}),
        (420, 5, 3, "hinge", "linear", {"active set": 1}),
        (421, 5, 3, "hinge", "linear", {"row ascent": 3}),
        (810, 5, 3, "hinge", "polynomial", {"active set": 1}),
        (811, 5, 3, "hinge", "polynomial", {"working set": 3}),
        (2**15 + 1, 2, 3, "hinge", "polynomial", {"interior point": 1, "working set": 2}),
        (129, 20, 3, "hinge", gaussian(1), {"active set": 1, "coordinate descent": 1}),
        (128, 20, 3, "hinge", gaussian(1), {"active set": 1}),
        (100, 900, 3, "hinge", "linear", {"active set": 1, "coordinate descent": 1}),
        (100, 1, 3, hinge(1.5), "spline", {"interior point": 3}),
        (100, 1, 3, "squared", "spline", {"factoring": 1}),
        (100, 5, 12, "squared", gaussian(2), {"spectrum": 1}),
        (100, 5, 11, "squared", gaussian(2), {"Newton": 11}),
        (100, 1, 3, "logistic", "spline", {"Newton": 3}),
        (500, 5, 3, "logistic", "linear", {"Newton in features": 3}),
        (1100, 63, 3, "logistic", "linear", {"Newton in features": 3}),
        (1100, 64, 2, "logistic", "linear", {"conjugate gradients": 2}),
        (200, 400, 2, "logistic", "linear", {"conjugate gradients": 2}),
        (200, 400, 2, hinge(2), "linear", {"soft ascent": 1}),
        (50, 201, 2, hinge(2), "linear", {"Newton": 2}),
        (512, 64, 2, hinge(2), "linear", {"soft ascent": 1, "Newton in features": 2}),
        (513, 64, 2, hinge(2), "linear", {"Newton in features": 2}),
        (500, 1, 3, hinge(2), gaussian(1), {"Newton in features": 3}),
        (30, 5, 0, "hard_margin", gaussian(1), {"active set": 1}),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_a_binary_fit_runs_its_own_algorithm_and_needs_no_other(
    n, dimension, path_length, loss, kernel, expected
):
    assert algorithms_run(n, dimension, path_length, loss, kernel) == expected


@pytest.mark.parametrize("loss", ["llw", "weston_watkins", "crammer_singer"])
def test_a_multicategory_fit_needs_one_attempt(loss):
    assert algorithms_run(60, 2, 3, loss, gaussian(1), classes=3) == {"multicategory": 3}


@pytest.mark.parametrize(
    ("n", "expected"), [(299, "multicategory"), (300, "multicategory on features")]
)
@pytest.mark.parametrize("loss", ["llw", "weston_watkins", "crammer_singer"])
def test_a_large_linear_multicategory_fit_works_on_the_features(loss, n, expected):
    assert algorithms_run(n, 2, 2, loss, "linear", classes=3) == {expected: 2}


def test_a_crowd_of_ties_gets_an_interior_point():
    counts = algorithms_run(300, 2, 1, "llw", "linear", classes=6, form=lambda x: 30 * x)
    assert counts == {"multicategory on features": 1, "interior point on weights": 1}


@pytest.mark.parametrize(("n", "scale", "ascends"), [(600, 1, 1), (600, 50, 0), (1501, 50, 1)])
def test_a_small_sample_with_one_large_feature_skips_the_ascent(n, scale, ascends):
    units = np.append(scale, np.ones(29))
    counts = algorithms_run(n, 30, 1, "hinge", "linear", form=lambda x: x * units)
    assert counts.get("row ascent", 0) == ascends


@pytest.mark.parametrize("loss", ["hinge", hinge(2), "logistic"], ids=str)
def test_a_ridge_on_sparse_rows_needs_only_dual_ascent(loss):
    assert algorithms_run(40, 400, 3, loss, "linear", form=csr_array) == {"dual ascent": 3}


@pytest.mark.parametrize(
    ("n", "expected"), [(1999, "HiGHS"), (2000, "interior point on sparse rows")]
)
def test_a_programme_with_many_stored_values_gets_an_interior_point(n, expected):
    assert algorithms_run(n, 49, 1, "hinge", "linear", form=csr_array, penalty="l1") == {
        expected: 1
    }


@pytest.mark.parametrize(
    ("features", "points", "expected"),
    [(3000, 5001, True), (3001, 5001, False), (3001, 5000, True)],
)
def test_many_features_with_few_values_at_each_point_stay_with_highs(features, points, expected):
    places = np.arange(100_000)
    z = csr_array((np.ones(len(places)), np.divmod(places, points)), (features, points))
    assert suits_interior_point(z) == expected


@pytest.mark.parametrize(
    ("n", "kernel", "scheme", "expected"),
    [
        (800, gaussian(2), "pairwise", {"class pairs": 1}),
        (801, gaussian(2), "pairwise", {"class pairs": 1, "growing set": 6}),
        (200, "linear", "pairwise", {"active set": 6}),
        (400, gaussian(4), "one_vs_rest", {"active set": 4}),
    ],
    ids=str,
)
def test_pairs_of_classes_go_together_if_k_is_dense(n, kernel, scheme, expected):
    assert algorithms_run(n, 5, 2, "hinge", kernel, classes=4, multiclass=scheme) == expected


def test_psi_learning_is_a_sequence_of_hinge_problems():
    counts = algorithms_run(100, 2, 1, "psi", gaussian(1))
    assert counts.keys() == {"active set"}
    assert 1 < counts["active set"] < 10


@pytest.mark.parametrize(
    ("loss", "penalty", "outer", "inner"),
    [
        ("hinge", "l1", "simplex", None),
        ("hinge", {"name": "elastic_net", "l1_ratio": 0.99}, "multipliers", "proximal Newton"),
        (hinge(1.5), "l1", "multipliers", "proximal Newton"),
        (hinge(2), "l1", "proximal Newton", None),
        ("logistic", "elastic_net", "proximal Newton", None),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_a_convex_penalty_needs_one_solve_for_each_lambda(loss, penalty, outer, inner):
    counts = algorithms_run(60, 20, 3, loss, "linear", penalty=penalty)
    assert counts.keys() == {outer, inner} - {None}
    assert counts[outer] == 3


@pytest.mark.parametrize("penalty", ["scad", "mcp"])
@pytest.mark.parametrize(("loss", "solver"), [("hinge", "simplex"), ("squared", "proximal Newton")])
def test_a_concave_penalty_is_a_sequence_of_weighted_l1_problems(loss, solver, penalty):
    counts = algorithms_run(60, 5, 1, loss, "linear", penalty=penalty)
    assert counts.keys() == {solver}
    assert 1 < counts[solver] < 100
