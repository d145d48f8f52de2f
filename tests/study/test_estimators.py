import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import check_estimator

from svmstudy import KernelClassifier

X, Y = make_blobs(90, centers=3, random_state=1, cluster_std=2)
WEIGHT_EQUIVALENCE = {
    "check_sample_weight_equivalence_on_dense_data": "a gap of 1e-7 gives f to 1e-3 only"
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("loss", ["hinge", "logistic", "squared", "llw"])
@pytest.mark.slow
def test_scikit_learns_checks_pass(loss):
    results = check_estimator(KernelClassifier(loss), expected_failed_checks=WEIGHT_EQUIVALENCE)
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.parametrize("loss", ["hinge", "logistic", "crammer_singer"])
def test_whole_weights_equal_repeated_rows(loss):
    weight = np.random.default_rng(0).integers(0, 4, 90)
    weighted = KernelClassifier(loss).fit(X, Y, sample_weight=weight)
    repeated = KernelClassifier(loss).fit(X.repeat(weight, axis=0), Y.repeat(weight))
    assert weighted.decision_function(X) == pytest.approx(repeated.decision_function(X), abs=1e-3)


def test_it_is_tuned_in_a_pipeline_with_text_labels():
    labels = np.array(["ash", "élm", "oak"])[Y]
    pipeline = make_pipeline(MinMaxScaler(clip=True), KernelClassifier(kernel="spline"))
    search = GridSearchCV(pipeline, {"kernelclassifier__lam": [1e3, 1e-4]}, cv=3).fit(X, labels)
    assert (search.predict(X) == labels).mean() > 0.85


def test_linear_logistic_probabilities_equal_scikit_learns():
    ours = KernelClassifier("logistic", "linear", 1 / (2 * len(X))).fit(X, Y == 1)  # C = 1
    theirs = LogisticRegression(tol=1e-10).fit(X, Y == 1)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=1e-5)


@pytest.mark.parametrize(
    ("loss", "offered"),
    [
        ("hinge", False),
        ("sigmoid", False),
        ("llw", False),
        ({"name": "hinge", "q": 2}, True),
        ("exponential", True),
    ],
)
def test_probabilities_are_offered_only_where_the_target_determines_p(loss, offered):
    assert hasattr(KernelClassifier(loss), "predict_proba") == offered


@pytest.mark.parametrize("kernel", ["gaussian", {"name": "gaussian", "sigma": 7}])
def test_a_search_reaches_the_parameters_of_the_kernel_and_the_loss(kernel):
    grid = {"kernel__sigma": [1e-3, 3], "loss__q": [2]}
    search = GridSearchCV(KernelClassifier(kernel=kernel), grid, cv=3).fit(X, Y)
    plain = KernelClassifier({"name": "hinge", "q": 2}, {"name": "gaussian", "sigma": 3}).fit(X, Y)
    assert (search.decision_function(X) == plain.decision_function(X)).all()
    assert kernel in ("gaussian", {"name": "gaussian", "sigma": 7})
    with pytest.raises(ValueError, match='Did you mean "kernel__sigma"'):
        KernelClassifier(kernel=kernel).set_params(kernel__sigm=1)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_the_predicted_class_has_the_largest_probability_where_clipping_ties_them(loss):
    x, y = make_blobs(100, centers=5, random_state=0)
    far = np.random.default_rng(0).normal(scale=300, size=(500, 2))
    model = KernelClassifier(loss, "linear").fit(x, y)
    assert (model.predict_proba(far).argmax(axis=1) == model.predict(far)).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.filterwarnings("ignore:.*did not reach a local minimum")  # some samples separate
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("penalty", ["l1", "elastic_net", "scad", "mcp"])
def test_scikit_learns_checks_pass_with_a_penalty(loss, penalty):
    model = KernelClassifier(loss, "linear", penalty=penalty)
    results = check_estimator(model, expected_failed_checks=WEIGHT_EQUIVALENCE)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_select_from_model_finds_the_signal():
    x = np.random.default_rng(0).normal(size=(200, 50))
    y = x[:, 3] > x[:, 7]
    model = KernelClassifier("hinge", "linear", 0.2, penalty="l1")
    assert SelectFromModel(model).fit(x, y).get_support(indices=True).tolist() == [3, 7]
    model.fit(x, y)
    assert model.decision_function(x) == pytest.approx(x @ model.coef_[0] + model.intercept_)
    assert not hasattr(KernelClassifier().fit(x, y), "coef_")


def test_probabilities_follow_the_fit_and_not_later_parameters():
    x, y = np.arange(8.0)[:, None], [0, 0, 1, 0, 1, 0, 1, 1]
    model = KernelClassifier("logistic", "linear").fit(x, y)
    p = model.predict_proba(x)
    for later in ({"loss": "exponential"}, {"loss": "hinge"}, {"cost": [[0, 1], [2, 0]]}):
        assert (model.set_params(**later).predict_proba(x) == p).all()
    assert not hasattr(KernelClassifier().fit(x, y).set_params(loss="logistic"), "predict_proba")
