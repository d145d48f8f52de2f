"""Reductions, thresholds, scaling and Platt's scaling hold any learner."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from helpers import estimator, scored, study
from svmstudy import InputError, fit_path, load_scenario
from svmstudy.experiment.paths import fit_trials

THREE = {"name": "gaussians", "means": [[0, 0], [2, 0], [0, 20]], "covariances": [[1, 100]] * 3}
TWO = {"name": "twonorm", "dimension": 2}
ASKED = {"metrics": ["default", "cv_error"]}


def fields_of(model, distribution, **keys):
    return scored(estimator(model, **ASKED | keys), distribution, 45, points=256)[0]


@pytest.mark.parametrize(
    ("scheme", "theirs"), [("one_vs_rest", OneVsRestClassifier), ("pairwise", OneVsOneClassifier)]
)
def test_a_reduction_of_an_estimator_equals_that_of_scikit_learn(scheme, theirs):
    ours = fields_of(LogisticRegression(), THREE, multiclass=scheme, standardize=True)
    assert ours == fields_of(make_pipeline(StandardScaler(), theirs(LogisticRegression())), THREE)


@pytest.mark.parametrize("scheme", ["one_vs_rest", "pairwise"])
def test_under_costs_a_reduction_of_an_estimator_equals_that_of_the_same_machine(scheme):
    costly = THREE | {"cost": [[0, 3, 3], [1, 0, 1], [2, 2, 0]], "fixed_counts": True}
    keys = {"multiclass": scheme, "metrics": ["risk", "train_error"]}
    ours = scored({"loss": "logistic", "kernel": "linear", "n_lambda": 0.5} | keys, costly, 45)[0]
    C = 1.5 if scheme == "pairwise" else 1  # a pair keeps λ, on two thirds of the points
    theirs = scored(estimator(LogisticRegression(C=C, tol=1e-10), **keys), costly, 45)[0]
    assert ours["risk"] == pytest.approx(theirs["risk"], abs=1e-4)


@pytest.mark.parametrize(
    ("model", "level", "method"),
    [(LogisticRegression(), 0.8, "decision_function"), (GaussianNB(), 0.9, "predict_proba")],
)
def test_a_threshold_on_an_estimator_equals_that_of_scikit_learn(model, level, method):
    moved = FixedThresholdClassifier(model, threshold=level, response_method=method)
    line = TWO | {"dimension": 1}  # where both are scored exactly
    ours, theirs = fields_of(model, line, threshold=0.8), fields_of(moved, line)
    assert np.ravel([*ours.values()]) == pytest.approx(np.ravel([*theirs.values()]))


def test_a_wrapper_that_needs_scores_says_so():
    class Predicting(CalibratedClassifierCV):
        predict_proba = property()

    for keys in ({"threshold": 0.5}, {"multiclass": "one_vs_rest"}):
        with pytest.raises(InputError, match="needs a classifier with decision_function or"):
            load_scenario(study(estimator(Predicting(), **keys), TWO))


@pytest.mark.parametrize("penalty", ["l1", "scad", "mcp", "l2"])
def test_folds_keep_lambda_under_a_sparse_penalty_and_else_n_lambda(penalty):
    method = {"loss": "logistic", "kernel": "linear", "penalty": penalty}
    method |= {"n_lambda": None, "lambda": 0.15}
    group = load_scenario(study(method, TWO | {"a": 0.5}, n=50)).groups[0]
    (trial,) = fit_trials(group, 0, [replicate := group.replicate(0, 50, 0)], [{}])
    (x, labels), out = replicate.sample[:2], replicate.folds == 0
    lam = 0.15 * 50 / 40 if penalty == "l2" else 0.15
    fold = fit_path(
        x[~out], labels[~out], loss="logistic", kernel="linear", penalty=penalty, lambdas=lam
    )
    assert np.ptp(wanted := fold.decision_function(x[out])) > 0
    assert trial.cross_validation.values[:, out, 0] == pytest.approx(wanted)


def test_every_value_of_a_grid_is_checked():
    method = {"penalty": "l1", "kernel": {"name": "polynomial", "degree": [1, 2]}}
    with pytest.raises(InputError, match='needs kernel = "linear"'):
        load_scenario(study(method))
