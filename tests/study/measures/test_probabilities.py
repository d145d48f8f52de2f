"""Class-wise rates, AUC and the error in p, against brute force on fine grids."""

import numpy as np
import pytest
from scipy.special import expit, ndtr
from scipy.stats import norm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from helpers import estimator, scored, study
from svmstudy import InputError, fit_path, load_scenario

U = (np.arange(200_000) + 0.5) / 200_000
ERRORS = ["probability_mae", "probability_mse"]
WAVE = {"p": "0.5 + 0.45 * sin(7 * x)"}
P_OF_WAVE = 0.5 + 0.45 * np.sin(7 * U)
GAUSSIAN = {"name": "gaussian", "sigma": 0.1}


def close(expected):
    """The manual's tolerance in one dimension."""
    return pytest.approx(expected, rel=1e-3, abs=1e-9)


def errors(estimate, p):
    return [np.abs(estimate - p).mean(), np.square(estimate - p).mean()]


def weighted_auc(f, p):
    labels = np.repeat([1, 0], len(p))
    return roc_auc_score(labels, np.tile(f, 2), sample_weight=np.concatenate([p, 1 - p]))


@pytest.mark.parametrize(
    ("loss", "kernel", "n_lambda", "link"),
    [
        ("logistic", "spline", 1e-3, expit),
        ("logistic", GAUSSIAN, 1e-6, expit),
        ("exponential", "linear", 1e-3, lambda f: expit(2 * f)),
        ("squared", GAUSSIAN, 1e-3, lambda f: np.clip((1 + f) / 2, 0, 1)),
        ({"name": "hinge", "q": 2}, "spline", 1e-6, lambda f: np.clip((1 + f) / 2, 0, 1)),
        (
            "dwd",
            "spline",
            1e-3,
            lambda f: expit(2 * np.sign(f) * np.log(np.maximum(2 * abs(f), 1))),
        ),
    ],
    ids=["logistic", "steep", "exponential", "squared", "rough", "dwd"],
)
def test_each_integral_on_the_line(loss, kernel, n_lambda, link):
    method = {"loss": loss, "kernel": kernel}
    metrics = [*ERRORS, "auc", "false_positive_rate"]
    found, x, y = scored(method | {"n_lambda": n_lambda, "metrics": metrics}, WAVE, 40)
    f = fit_path(x, y, lambdas=n_lambda / 40, **method).decision_function(U)[0]
    assert [found[name][0] for name in ERRORS] == close(errors(link(f), P_OF_WAVE))
    assert found["auc"][0] == close(weighted_auc(f[5::10], P_OF_WAVE[5::10]))
    assert found["false_positive_rate"][0] == close(np.average(f > 0, weights=1 - P_OF_WAVE))


def test_the_auc_of_a_rare_class_and_of_a_constant_fit():
    rare = {"p": "0.9 * exp(-((x - 0.3) / 0.0005)^2)", "sampling_shares": [0.5, 0.5]}
    method = {"loss": "squared", "kernel": {"name": "gaussian", "sigma": 0.001}}
    found, x, y = scored(method | {"n_lambda": 1, "metrics": "auc", "weighted": False}, rare, 20)
    f = fit_path(x, y, lambdas=1 / 20, **method).decision_function(U)[0]
    assert found["auc"][0] == close(weighted_auc(f, 0.9 * np.exp(-(((U - 0.3) / 0.0005) ** 2))))
    flat = {"kernel": "linear", "n_lambda": 1e-3, "metrics": ["auc", "norm2"]}
    found = scored(flat, {"p": "0.15"}, 60)[0]
    assert found["norm2"] < 1e-20
    assert found["auc"] == pytest.approx(0.5, abs=1e-12)


@pytest.mark.parametrize("dimension", [3, 200])
def test_a_linear_rule_on_gaussian_classes_has_the_normal_auc(dimension):
    method = {"loss": "logistic", "kernel": "linear"}
    metrics = ["auc", "false_positive_rate", *ERRORS]
    twonorm = {"name": "twonorm", "dimension": dimension}
    found, x, y = scored(method | {"n_lambda": 20, "metrics": metrics}, twonorm, 50)
    fits = fit_path(x, y, lambdas=20 / 50, **method)
    beta, b, mean = fits.coef[0] @ x, fits.intercept[0], np.full(dimension, 2 / dimension**0.5)
    length = np.linalg.norm(beta)
    assert found["auc"][0] == pytest.approx(ndtr(2**0.5 * beta @ mean / length), abs=2e-3)
    assert found["false_positive_rate"][0] == pytest.approx(
        ndtr((b - beta @ mean) / length), abs=3e-3
    )
    rng = np.random.default_rng(0)
    t = rng.normal(size=(20_000, dimension)) + rng.choice([-1, 1], (20_000, 1)) * mean
    expected = errors(expit(t @ beta + b), expit(2 * t @ mean))
    assert [found[name][0] for name in ERRORS] == pytest.approx(expected, rel=0.05)


def test_weights_and_bias_are_undone():
    population = {"p": "expit(x)", "design": "norm", "cost": {"false_negative": 4}}
    population["sampling_shares"] = [0.8, 0.2]
    method = {"loss": "logistic", "kernel": "linear", "n_lambda": 1e-3, "metrics": ERRORS}
    for keys in ({}, {"weighted": False}, {"probability": "platt"}):
        assert scored(method | keys, population, 8000)[0]["probability_mae"] < 0.015


@pytest.mark.parametrize("outside", [False, True], ids=["ours", "SVC"])
def test_platts_scaling_equals_scikit_learns(outside):
    peer = SVC(C=1.0, gamma=50, tol=1e-8)
    method = estimator(peer) if outside else {"kernel": GAUSSIAN, "C": 1, "n_lambda": None}
    method |= {"probability": "platt", "metrics": ERRORS}
    found, x, y = scored(method, WAVE, 60)
    folds = PredefinedSplit(load_scenario(study(method, WAVE)).groups[0].replicate(0, 60, 0).folds)
    calibrated = CalibratedClassifierCV(peer, cv=folds, ensemble=False).fit(x, y)
    expected = errors(calibrated.predict_proba(U[5::10, None])[:, 1], P_OF_WAVE[5::10])
    assert [found[name][0] for name in ERRORS] == close(expected)


def test_predict_proba_gives_the_estimate_and_ranks_with_ties():
    peer = KNeighborsClassifier(7)
    found, x, y = scored(estimator(peer, metrics=[*ERRORS, "auc"]), WAVE, 40)
    estimate = peer.fit(x, y).predict_proba(U[2::5, None])[:, 1]
    assert [found[name][0] for name in ERRORS] == close(errors(estimate, P_OF_WAVE[2::5]))
    assert found["auc"][0] == close(weighted_auc(estimate, P_OF_WAVE[2::5]))


def test_three_classes_count_half_the_summed_errors():
    population = {"p": ["ndtr(x) / 2", "0.5", "ndtr(-x) / 2"], "design": "norm"}
    found, x, y = scored(estimator(LogisticRegression(), metrics=ERRORS), population, 60)
    t = norm.ppf(U)[:, None]
    p = np.column_stack([U / 2, 0 * U + 0.5, (1 - U) / 2])
    expected = 3 / 2 * np.array(errors(LogisticRegression().fit(x, y).predict_proba(t), p))
    assert [found[name][0] for name in ERRORS] == close(expected)


@pytest.mark.parametrize(
    ("method", "distribution", "message"),
    [
        ({"metrics": ["default", "probability_mae"]}, None, 'probability = "platt"'),
        (estimator(SVC(), metrics="probability_mae"), None, "predict_proba"),
        ({"loss": "llw", "metrics": ["default", "auc"]}, {"name": "three_classes"}, "two classes"),
        ({"probability": "plat"}, None, 'Did you mean "platt"'),
    ],
)
def test_a_field_that_cannot_apply_is_refused_with_the_reason(method, distribution, message):
    with pytest.raises(InputError, match=message):
        load_scenario(study(method, distribution))


def test_platts_folds_are_in_the_spec():
    method = {"probability": "platt", "metrics": ["default", "probability_mae"]}
    assert load_scenario(study(method, folds=3)).groups[0].canonical()["folds"] == 3
