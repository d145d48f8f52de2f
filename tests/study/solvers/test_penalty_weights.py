"""A factor on λ for each variable."""

import pickle

import cvxpy as cp
import numpy as np
import pytest

from helpers import scored, study
from svmstudy import InputError, KernelClassifier, fit_path, load_scenario

RNG = np.random.default_rng(5)
X = RNG.normal(size=(60, 6)) * [1, 3, 0.5, 1, 2, 1] + 1
Y = np.where(X[:, 0] - X[:, 2] + RNG.normal(size=60) > 0, 1, -1)
WEIGHTS = np.array([0, 0.5, 2, np.inf, 1, 30])
KEPT = np.isfinite(WEIGHTS)
LOSSES = [
    ("hinge", lambda z: cp.pos(1 - z)),
    ("logistic", lambda z: cp.logistic(-z)),
    ({"name": "hinge", "q": 1.5}, lambda z: cp.pos(1 - z) ** 1.5),
]


def fit(x=X, y=Y, loss="hinge", lambdas=(0.1, 0.003), **keys):
    return fit_path(x, y, loss=loss, kernel="linear", lambdas=lambdas, **keys)


@pytest.mark.parametrize(("loss", "value"), LOSSES)
@pytest.mark.parametrize(("penalty", "ratio"), [("l1", 1), ("elastic_net", 0.5), ("l2", 0)])
def test_weighted_penalties_reach_the_minimum_that_cvxpy_finds(loss, value, penalty, ratio):
    fits = fit(loss=loss, penalty=penalty, penalty_weights=WEIGHTS)
    assert not fits.status.any()
    assert not fits.beta[:, ~KEPT].any()
    for lam, objective, found in zip(fits.lambdas, fits.objective, fits.beta, strict=True):
        beta, b = cp.Variable(KEPT.sum()), cp.Variable()
        size = WEIGHTS[KEPT] @ (ratio * cp.abs(beta) + (1 - ratio) * cp.square(beta))
        risk = cp.mean(value(cp.multiply(Y, X[:, KEPT] @ beta + b)))
        least = cp.Problem(cp.Minimize(risk + lam * size)).solve(cp.CLARABEL)
        assert objective == pytest.approx(least, rel=1e-6)
        assert found[KEPT] == pytest.approx(beta.value, abs=1e-3)


@pytest.mark.parametrize("penalty", ["l1", "scad", "mcp"])
def test_equal_weights_multiply_lambda(penalty):
    weighted = fit(penalty=penalty, penalty_weights=[4] * 6, lambdas=0.02)
    plain = fit(penalty=penalty, lambdas=0.08)
    assert weighted.beta == pytest.approx(plain.beta, abs=1e-9)
    assert weighted.objective == pytest.approx(plain.objective)


@pytest.mark.parametrize("penalty", ["l1", "scad"])
def test_a_large_lambda_leaves_the_unpenalised_fit_of_the_free_variables(penalty):
    fits = fit(loss="logistic", penalty=penalty, penalty_weights=WEIGHTS, lambdas=100)
    alone = fit(X[:, :1], loss="logistic", penalty="none", lambdas=None)
    assert fits.beta[0] == pytest.approx([alone.beta[0, 0], 0, 0, 0, 0, 0], abs=1e-7)
    assert fits.status[0] == (0 if penalty == "l1" else 2)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_infinity_leaves_a_variable_out_where_there_is_no_penalty(loss):
    keys = {"loss": loss, "penalty": "none", "lambdas": None}
    fits = pickle.loads(pickle.dumps(fit(penalty_weights=WEIGHTS, **keys)))
    expected = fit(X[:, KEPT], **keys).decision_function(X[:, KEPT])
    assert fits.decision_function(X) == pytest.approx(expected)


def test_leaving_out_every_variable_gives_the_log_odds():
    fits = fit(loss="logistic", penalty="l1", penalty_weights=[np.inf] * 6)
    assert not fits.beta.any()
    assert fits.intercept == pytest.approx(np.log((Y > 0).sum() / (Y < 0).sum()))


def test_each_column_of_a_reduction_takes_the_weights():
    labels = np.digitize(X[:, 0] + X[:, 5], [1.3, 2.7])
    keys = {"penalty": "l1", "penalty_weights": WEIGHTS}
    fits = fit(y=labels, multiclass="one_vs_rest", **keys)
    assert np.array_equal(fits.beta[..., 1], fit(y=labels == 1, **keys).beta)


def test_the_classifier_takes_the_weights():
    model = KernelClassifier("squared", "linear", lam=0.1, penalty_weights=WEIGHTS).fit(X, Y)
    x = X[:, KEPT] - X[:, KEPT].mean(axis=0)
    beta = np.linalg.solve(x.T @ x + 6 * np.diag(WEIGHTS[KEPT]), x.T @ Y)
    assert model.coef_[0, KEPT] == pytest.approx(beta)


def test_in_a_scenario_weights_of_one_are_the_kernel_machine_also_on_folds():
    method = {"loss": "logistic", "kernel": "linear", "n_lambda": [4, 1]}
    method |= {"metrics": ["excess_risk", "cv_loss", "loo_loss", "objective"]}
    distribution = {"name": "twonorm", "dimension": 3}
    plain = scored(method, distribution, 20)[0]
    weighted = scored(method | {"penalty_weights": [1, 1, 1]}, distribution, 20)[0]
    for name, values in plain.items():
        assert weighted[name] == pytest.approx(values, rel=1e-6), name


def test_a_study_stores_an_infinite_weight_and_checks_the_number_of_weights(run):
    method = {"kernel": "linear", "penalty": "l1", "penalty_weights": [1, np.inf, 0.5]}
    method |= {"metrics": ["default", "beta"]}
    beta = run(study(method, {"name": "twonorm", "dimension": 3}, n=20))["d/m"]["beta"].load()
    assert beta.any([name for name in beta.dims if name != "feature"]).values.tolist() == [1, 0, 1]
    with pytest.raises(InputError, match="each of the 4 columns"):
        load_scenario(study(method, {"name": "twonorm", "dimension": 4}))


def test_free_variables_that_separate_the_sample_determine_no_fit():
    with pytest.warns(RuntimeWarning, match="penalty weight is 0 separate"):
        fits = fit(y=X[:, 0] > 1, penalty="l1", penalty_weights=WEIGHTS)
    assert fits.status.tolist() == [5, 5]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"penalty_weights": [1, 2]}, "each of the 6 columns"),
        ({"penalty_weights": -WEIGHTS}, "0 or more"),
        ({"penalty_weights": [np.nan] * 6}, "0 or more"),
        ({"loss": "psi"}, "convex binary loss"),
        ({"kernel": "gaussian"}, 'needs kernel = "linear"'),
    ],
)
def test_weights_that_cannot_serve_are_refused(keys, message):
    given = {"loss": "hinge", "kernel": "linear", "lambdas": 1, "penalty_weights": WEIGHTS}
    with pytest.raises(InputError, match=message):
        fit_path(X, Y, **given | keys)
