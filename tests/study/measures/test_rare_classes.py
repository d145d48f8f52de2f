"""The fields for a rare class, against closed forms and against scikit-learn."""

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import expit, ndtr
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from helpers import estimator, group_of, scored, study
from svmstudy import load_scenario

RATES = ["balanced_error", "precision", "recall", "f1"]
NEW = [*RATES, "cross_entropy", "cv_auc", "tuning_auc"]
LINEAR = {"loss": "logistic", "kernel": "linear", "n_lambda": 0.3}
COEFFICIENTS = ["beta", "intercept"]
LINKS = {"logistic": expit, "squared": lambda f: np.clip((1 + f) / 2, 0, 1)}
CHANGES = {
    "plain": {},
    "costs": {"cost": {"false_negative": 5}},
    "shifted": {"test": {"shares": [0.97, 0.03], "covariances": 2}},
    "both": {"cost": {"false_negative": 5}, "test": {"shares": [0.6, 0.4], "covariances": 2}},
}


def pair(dimension, **keys):
    means = [[0], [2]] if dimension == 1 else [[0, 0], [1.5, 1]]
    return {"name": "gaussians", "means": means, "shares": [0.85, 0.15]} | keys


def normal_laws(population, beta, intercept):
    """The shares of the classes, and the means and the deviation of f in them."""
    tested = population | population.get("test", {})
    spread = np.sqrt(tested.get("covariances", 1)) * np.linalg.norm(beta)
    return np.array(tested["shares"]), np.array(tested["means"]) @ beta + intercept, spread


def closed_forms(population, beta, intercept, link=expit, threshold=0):
    shares, centres, spread = normal_laws(population, beta, intercept)
    alarm, recall = ndtr((centres - threshold) / spread)
    precision = shares[1] * recall / (shares @ [alarm, recall])
    weight = population.get("cost", {}).get("false_negative", 1)

    def surprise(f, label):
        odds = np.array([weight * (1 - link(f)), link(f)])
        density = stats.norm.pdf(f, centres[label], spread)
        return -np.log(max(odds[label] / odds.sum(), 1e-15)) * density

    entropies = [
        integrate.quad(surprise, at - 9 * spread, at + 9 * spread, (label,), points=[-1, 1])[0]
        for label, at in enumerate(centres)
    ]
    return {
        "balanced_error": (alarm + 1 - recall) / 2,
        "precision": precision,
        "recall": recall,
        "f1": 2 / (1 / precision + 1 / recall),
        "cross_entropy": shares @ entropies,
    }


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("dimension", "loss"), [(1, "logistic"), (2, "logistic"), (2, "squared")])
def test_a_linear_rule_on_gaussian_classes_has_the_closed_forms(dimension, loss, change):
    population = pair(dimension, **CHANGES[change])
    method = LINEAR | {"loss": loss, "threshold": -0.25, "metrics": [*NEW[:5], *COEFFICIENTS]}
    found, *_ = scored(method, population, 150, points=16)
    wanted = closed_forms(population, found["beta"][0], found["intercept"][0], LINKS[loss], -0.25)
    for name, value in wanted.items():
        assert found[name] == pytest.approx(value, rel=1e-4 if dimension == 1 else 1e-8), name


@pytest.mark.parametrize("dimension", [1, 2])
def test_a_rule_that_is_not_known_to_be_linear_is_integrated_to_the_same_values(dimension):
    population = pair(dimension, **CHANGES["both"])
    linear, *_ = scored(LINEAR | {"metrics": COEFFICIENTS}, population, 150)
    # The kernel 1 + s·t gives the same fit, since the intercept is free.
    method = LINEAR | {"kernel": one_plus_product, "metrics": NEW[:5]}
    found, *_ = scored(method, population, 150)
    for name, value in closed_forms(population, linear["beta"][0], linear["intercept"][0]).items():
        assert found[name] == pytest.approx(value, rel=1e-4 if dimension == 1 else 1e-2), name


def one_plus_product(s, t):
    return 1 + s @ t.T


def test_the_cross_entropy_of_an_estimate_that_reaches_zero_is_exact_on_the_line():
    method = {"loss": "squared", "kernel": "linear", "n_lambda": 0.3}
    linear, *_ = scored(method | {"metrics": COEFFICIENTS}, pair(1), 150)
    method |= {"kernel": one_plus_product, "metrics": ["cross_entropy"]}
    wanted = closed_forms(pair(1), linear["beta"][0], linear["intercept"][0], LINKS["squared"])
    found, *_ = scored(method, pair(1), 150)
    assert found["cross_entropy"] == pytest.approx(wanted["cross_entropy"], rel=1e-4)


def test_an_estimator_and_platts_scaling_have_a_cross_entropy_too():
    population, listed = pair(2, **CHANGES["both"]), {"metrics": ["cross_entropy", *COEFFICIENTS]}
    found, *_ = scored(
        estimator("sklearn.linear_model:LogisticRegression") | listed, population, 99
    )
    wanted = closed_forms(population, found["beta"][0], found["intercept"][0])
    assert found["cross_entropy"] == pytest.approx(wanted["cross_entropy"], rel=2e-3)
    # With many points, both come near the entropy of the true p.
    exact, *_ = scored(LINEAR | listed, pair(2), 3000)
    found, *_ = scored(LINEAR | listed | {"loss": "squared", "probability": "platt"}, pair(2), 3000)
    assert found["cross_entropy"] == pytest.approx(exact["cross_entropy"], rel=2e-3)


@pytest.mark.parametrize("change", ["plain", "both"])
def test_the_held_out_areas_estimate_the_closed_form_of_the_training_population(change):
    population = pair(2, **CHANGES[change])
    method = LINEAR | {"metrics": ["cv_auc", "tuning_auc", *COEFFICIENTS]}
    found, *_ = scored(method, population, 20_000, tuning_n=100_000)
    _, centres, spread = normal_laws(pair(2), found["beta"][0], 0)
    area = ndtr(np.ptp(centres) / spread / np.sqrt(2))
    assert found["tuning_auc"] == pytest.approx(area, abs=0.004)  # three standard errors
    assert found["cv_auc"] == pytest.approx(area, abs=0.009)


def test_the_held_out_areas_count_the_pairs_within_each_fold_and_in_the_tuning_set():
    method = estimator("sklearn.linear_model:LogisticRegression", metrics=["cv_auc", "tuning_auc"])
    population = pair(2, fixed_counts=True)  # four positives, for five folds
    found, x, labels = scored(method, population, 27)
    replicate = group_of(population, method).replicate(0, 27, 0)
    areas, pairs = [], []
    for out in (replicate.folds == fold for fold in range(5)):
        if labels[out].any():
            f = LogisticRegression().fit(x[~out], labels[~out]).decision_function(x[out])
            areas.append(metrics.roc_auc_score(labels[out], f))
            pairs.append(np.bincount(labels[out]).prod())
    assert 1 < len(areas) < 5
    assert found["cv_auc"] == pytest.approx(np.average(areas, weights=pairs))
    points, answers = replicate.tuning_set
    f = LogisticRegression().fit(x, labels).decision_function(points)
    assert found["tuning_auc"] == pytest.approx(metrics.roc_auc_score(answers, f))


@pytest.mark.parametrize("population", [pair(1), pair(2), {"p": "0.2 * x1", "dimension": 2}])
def test_a_rule_that_predicts_nothing_positive_has_the_precision_zero(population):
    method = {"kernel": "linear", "n_lambda": 1e4, "metrics": RATES}
    found, *_ = scored(method, population, 60)
    assert [found[name][0] for name in RATES] == pytest.approx([0.5, 0, 0, 0], abs=1e-12)


@pytest.mark.parametrize("data", ["breast_cancer", "wine"])
def test_on_a_table_they_are_scikit_learns_scores_of_the_test_rows(data):
    names = NEW[:5] if data == "breast_cancer" else ["balanced_error", "cross_entropy"]
    method = estimator("sklearn.naive_bayes:GaussianNB", parameters={"var_smoothing": 0.01})
    population = {"data": f"sklearn:{data}"}
    found, x, labels = scored(method | {"metrics": names}, population, 60)
    points, p = group_of(population, method).replicate(0, 60, 0).test_points
    fit = GaussianNB(var_smoothing=0.01).fit(x, labels)
    truth, predicted = p.argmax(axis=1), fit.predict(points)
    assert found["balanced_error"] == pytest.approx(
        1 - metrics.balanced_accuracy_score(truth, predicted)
    )
    entropy = metrics.log_loss(truth, fit.predict_proba(points).clip(1e-15))
    assert found["cross_entropy"] == pytest.approx(entropy, rel=1e-6)
    for name in names[1:-1]:
        assert found[name] == pytest.approx(getattr(metrics, f"{name}_score")(truth, predicted))


def test_the_balanced_error_of_three_classes_is_the_risk_where_they_are_equally_likely():
    classes = {"name": "gaussians", "means": [0, 1, 3], "shares": [0.7, 0.2, 0.1]}
    method = LINEAR | {"loss": "llw", "metrics": ["risk", "balanced_error"]}
    found, *_ = scored(method, classes, 60)
    even, *_ = scored(method, classes | {"test": {"shares": [1 / 3] * 3}}, 60)
    assert found["balanced_error"] == pytest.approx(even["risk"], rel=1e-4)


def own_metric(f, p, x):
    return np.full(len(f), 7.0)


@pytest.mark.parametrize("name", [*NEW, "F1", "Recall"])
def test_a_metric_of_your_own_keeps_a_name_that_is_now_a_field(name):
    listed = ["risk", {"name": own_metric, "as": name}, f"1 - {name.lower()}"]
    method = LINEAR | {"metrics": listed, "select": {"metric": name, "better": "lower"}}
    found, *_ = scored(method, pair(2), 30, points=16)
    assert found.keys() == {"risk", "status", name}
    assert found[name] == pytest.approx(7)
    group = load_scenario(study(method, pair(2))).groups[0]
    assert not (group.uses_folds or group.uses_tuning_set)
    assert group.method.formulas == (f"1 - {name}",)
