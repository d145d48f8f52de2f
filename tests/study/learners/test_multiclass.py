import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.svm import SVC

from helpers import tent_sample
from svmstudy import Status, fit_path
from svmstudy.kernels import KERNELS
from svmstudy.learners.decisions import Votes

JOINT = ["llw", "weston_watkins", "crammer_singer"]
GAUSSIAN = {"name": "gaussian", "sigma": 0.2}


def three_classes(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return x, np.where(rng.random(n) < 0.6, (3 * x).astype(int), rng.integers(0, 3, n))


def loss_by_definition(name, f, y):
    own, rival = f[np.arange(len(y)), y][:, None], np.arange(f.shape[1]) != y[:, None]
    if name == "llw":
        return (rival * np.maximum(f + 1 / (f.shape[1] - 1), 0)).sum(axis=1)
    if name == "weston_watkins":
        return (rival * np.maximum(f - own + 2, 0)).sum(axis=1)
    return (rival * np.maximum(f - own + 1, 0)).max(axis=1)


@settings(max_examples=120)
@given(
    st.sampled_from(JOINT),
    st.sampled_from([GAUSSIAN, "spline", "linear"]),
    st.sampled_from([4, 12, 60]),
    st.integers(3, 5),
    st.integers(0, 10**6),
)
def test_paths_are_certified_on_tied_points_and_absent_classes(loss, kernel, n, k, seed):
    rng = np.random.default_rng(seed)
    x, y = np.round(rng.random((n, 1)), rng.integers(1, 4)), rng.integers(0, k, n)
    y[:2] = 0, 2
    lambdas = 2.0 ** rng.integers(-14, 5, 4) / n
    fits = fit_path(x, y, loss=loss, kernel=kernel, lambdas=lambdas, cost=1 - np.eye(k))
    assert (fits.status == Status.CERTIFIED).all()
    K = KERNELS.build(kernel)(x, x)
    for f, coef, lam, objective in zip(
        fits.decision_function(x), fits.coef, lambdas, fits.objective, strict=True
    ):
        assert f.sum(axis=1) == pytest.approx(0, abs=1e-7)
        direct = loss_by_definition(loss, f, y).mean() + lam / 2 * np.vdot(coef, K @ coef)
        assert objective == pytest.approx(direct, rel=1e-7, abs=1e-12)


@pytest.mark.parametrize(
    ("loss", "lambda_factor", "f_factor", "objective_factor"),
    [("llw", 1, 1, 1), ("weston_watkins", 1 / 2, 1, 2), ("crammer_singer", 1 / 4, 1 / 2, 1)],
)
@pytest.mark.parametrize("n", [12, 50])
def test_two_classes_reduce_to_the_binary_hinge(loss, lambda_factor, f_factor, objective_factor, n):
    (x, y), lambdas = tent_sample(n), np.array([1, 1e-2, 1e-4])
    y = np.where(np.argsort(np.argsort(y + x / 2)) < n // 2, -1, 1)  # balanced, so b is not unique
    joint = fit_path(x, (y + 1) // 2, loss=loss, kernel=GAUSSIAN, lambdas=lambdas)
    binary = fit_path(x, y, loss="hinge", kernel=GAUSSIAN, lambdas=lambda_factor * lambdas)
    assert joint.objective == pytest.approx(objective_factor * binary.objective, rel=1e-7)
    assert joint.decision_function(x)[..., 1] == pytest.approx(
        f_factor * binary.decision_function(x), abs=1e-5
    )


def test_one_vs_rest_is_one_binary_fit_for_each_class():
    x, y = three_classes(60)
    common = {"loss": "logistic", "kernel": GAUSSIAN, "lambdas": 1e-3}
    columns = [fit_path(x, y == j, **common).decision_function(x) for j in range(3)]
    fits = fit_path(x, y, multiclass="one_vs_rest", **common)
    assert fits.decision_function(x) == pytest.approx(np.stack(columns, axis=-1))


def test_pairwise_voting_equals_libsvm_on_equal_classes():
    x, y = (
        np.random.default_rng(0).random(90) + np.repeat([0, 0.5, 1], 30),
        np.repeat([0, 1, 2], 30),
    )
    theirs = SVC(C=1, gamma=1 / (2 * 0.2**2), tol=1e-9).fit(x[:, None], y)
    ours = fit_path(x, y, loss="hinge", kernel=GAUSSIAN, lambdas=1 / 120, multiclass="pairwise")
    assert ours.decision_function(x)[0] == pytest.approx(
        theirs.decision_function(x[:, None]), abs=1e-4
    )


def test_a_cycle_of_votes_goes_to_the_largest_margins_and_then_the_lowest_label():
    assert Votes(3).predict(np.array([[1, -1, 3.0], [1, -1, 1.0]])).tolist() == [2, 0]


@pytest.mark.parametrize(
    "method",
    [
        *({"loss": name} for name in JOINT),
        *({"loss": "hinge", "multiclass": scheme} for scheme in ("one_vs_rest", "pairwise")),
    ],
    ids=str,
)
@pytest.mark.parametrize("present", [[0, 2], [1]])
def test_a_class_that_the_sample_lacks_is_not_predicted(method, present):
    x = np.linspace(0, 1, 20)
    y = np.repeat(present, 20 // len(present))
    fits = fit_path(x, y, kernel=GAUSSIAN, lambdas=1e-5, cost=1 - np.eye(3), **method)
    assert fits.status[0] == (Status.CERTIFIED if len(present) > 1 else Status.ONE_CLASS)
    assert (fits.decision_function(x)[0].argmax(axis=1) == y).all()


def test_only_llw_takes_costs_that_depend_on_the_prediction():
    x, y = three_classes(20)
    with pytest.raises(ValueError, match="only the llw"):
        fit_path(
            x,
            y,
            loss="weston_watkins",
            kernel="linear",
            lambdas=1,
            cost=[[0, 1, 2], [1, 0, 1], [1, 1, 0]],
        )
