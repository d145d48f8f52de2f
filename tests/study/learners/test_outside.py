"""scikit-learn classifiers as methods, and what a user's code may do to our arrays."""

import random

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from helpers import estimator, scored, study
from svmstudy import InputError, load_scenario

TENT = {"name": "tent"}
RAMP = {"p": "expit(6*x - 3)"}
COSTLY = RAMP | {"cost": {"false_negative": 6}}


def risk_of(model, distribution=TENT, **keys):
    return scored(estimator(model, **keys), distribution, 60)[0]["risk"][0]


@pytest.mark.parametrize("distribution", [TENT, TENT | {"design": "equidistant"}, "twonorm"])
def test_an_estimator_that_overwrites_its_input_scores_as_one_that_copies(run, distribution):
    def risks(copy):
        pipeline = make_pipeline(StandardScaler(copy=copy), SVC())
        method = estimator(pipeline, parameters={"svc__C": [1, 2]})
        return run(study(method, distribution, n=20, points=64))["d/m"]["risk"].values

    assert (risks(False) == risks(True)).all()


def test_own_code_that_overwrites_its_arguments_changes_nothing():
    def spoil(*arrays):
        for array in arrays:
            array[...] = 0

    def fields(after):
        def p(x):
            value = 0.1 + 0.8 * x[:, 0]
            after(x)
            return value

        def kernel(s, t):
            value = np.exp(-abs(s - t.T))
            after(s, t)
            return value

        def first(f, p, x):
            value = f * p * x[:, 0]
            after(f, p, x)
            return value

        def second(f, p, x):
            return f * p * x[:, 0]

        return scored({"kernel": kernel, "metrics": ["default", first, second]}, {"p": p}, 30)[0]

    np.testing.assert_equal(fields(spoil), fields(lambda *_: None))


class Coin(ClassifierMixin, BaseEstimator):
    def fit(self, x, y):
        self.threshold_ = np.random.random()  # noqa: NPY002
        return self

    def predict(self, x):
        return (x[:, 0] > self.threshold_).astype(int)


@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(
            KNeighborsClassifier(), {"n_neighbors": [1, 3, 5]}, cv=StratifiedKFold(2, shuffle=True)
        ),
        GridSearchCV(
            make_pipeline(SVC()), {"svc": [DecisionTreeClassifier(splitter="random")]}, cv=2
        ),
        Coin(),
    ],
    ids=["splitter", "candidate", "global generator"],
)
def test_chance_anywhere_in_an_estimator_follows_the_seed(model):
    before = np.random.get_state()[1].tolist()  # noqa: NPY002
    assert len({risk_of(model) for _ in range(4)}) == 1
    assert np.random.get_state()[1].tolist() == before  # noqa: NPY002


def error_in_p(f, p, x):
    return (1 / (1 + np.exp(-f)) - p) ** 2


def test_an_own_metric_gets_an_estimators_decision_values():
    metrics = ["default", error_in_p]
    ours = {"loss": "logistic", "kernel": "linear", "n_lambda": 0.5, "metrics": metrics}
    theirs = estimator(LogisticRegression(tol=1e-12), metrics=metrics)
    found = [scored(method, RAMP, 80)[0] for method in (ours, theirs)]
    for name in ("error_in_p", "risk"):
        assert found[1][name] == pytest.approx(found[0][name], rel=1e-5)


def test_decision_values_have_a_column_for_each_class_or_the_metric_is_nan():
    def first_column(f, p, x):
        return f[:, 0]

    method = estimator(LogisticRegression(), metrics=["default", first_column])
    found, x, labels = scored(method, {"name": "three_classes"}, 60)
    at_mean = LogisticRegression().fit(x, labels).decision_function([[0.5]])[0, 0]
    assert found["first_column"][0] == pytest.approx(at_mean)
    found = scored(method, {"p": ["x", "1 - x", "0"]}, 60)[0]
    assert np.isnan(found["first_column"][0])
    assert found["risk"][0] < 0.3


def test_an_own_metric_without_decision_values_is_warned_of():
    with pytest.warns(UserWarning, match="KNeighborsClassifier has no decision_function"):
        load_scenario(study(estimator(KNeighborsClassifier, metrics=["default", error_in_p])))


@pytest.mark.parametrize("core", [LogisticRegression(), AdaBoostClassifier(n_estimators=3)])
def test_a_pipeline_hands_the_costs_to_its_classifier(core):
    nested = make_pipeline("passthrough", make_pipeline(core))
    assert risk_of(nested, COSTLY) == risk_of(core, COSTLY) != risk_of(core, COSTLY, weighted=False)


@pytest.mark.parametrize("scoring", [None, "accuracy"])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_search_fits_and_chooses_by_the_costs(scoring, in_pipeline):
    """One candidate's class weights undo the costs. It is the more accurate, and the costlier."""
    core, key = LogisticRegression(C=1e4), "class_weight"
    model = make_pipeline(core) if in_pipeline else core
    grid = {f"logisticregression__{key}" if in_pipeline else key: [{0: 6, 1: 1}, None]}
    method = estimator(GridSearchCV(model, grid, scoring=scoring, cv=2))
    searched, direct = (scored(m, COSTLY, 400)[0]["risk"] for m in (method, estimator(core)))
    assert searched == direct


def test_a_classifier_that_takes_no_weights_is_named_with_what_the_way_out_costs():
    method = estimator(make_pipeline(StandardScaler(), KNeighborsClassifier()))
    with pytest.raises(InputError, match=r"KNeighborsClassifier takes no.*as if costs were equal"):
        load_scenario(study(method, COSTLY))


@pytest.mark.parametrize("label", [np.nan, 2, -1, 0.5, "yes"])
def test_a_prediction_that_is_no_label_is_named(label):
    class Stranger(Coin):
        def predict(self, x):
            return np.full(len(x), label)

    with pytest.raises(ValueError, match=f"Stranger predicted '?{label}'?, and the labels"):
        risk_of(Stranger())


def test_under_costs_a_candidate_or_a_member_that_takes_no_weights_is_refused():
    candidates = {"logisticregression": [LogisticRegression(), KNeighborsClassifier()]}
    search = GridSearchCV(make_pipeline(StandardScaler(), LogisticRegression()), candidates)
    voting = VotingClassifier([("a", LogisticRegression()), ("b", KNeighborsClassifier())])
    for model in (search, voting):
        with pytest.raises(InputError, match="KNeighborsClassifier takes no sample weights"):
            load_scenario(study(estimator(model), COSTLY))


@pytest.mark.parametrize("routing", [False, True])
def test_ensembles_and_pipelines_get_the_weights_with_or_without_routing(routing):
    members = [("a", LogisticRegression()), ("b", LogisticRegression())]
    plain, stacking = risk_of(LogisticRegression(), COSTLY), StackingClassifier(members)
    with config_context(enable_metadata_routing=routing):
        assert risk_of(VotingClassifier(members), COSTLY) == plain
        assert risk_of(make_pipeline("passthrough", LogisticRegression()), COSTLY) == plain
        assert risk_of(stacking, COSTLY) < risk_of(stacking, COSTLY, weighted=False)


def test_an_svc_that_gives_a_column_for_each_pair_is_read_by_class():
    def curve(shape):
        model = make_pipeline(StandardScaler(), SVC(decision_function_shape=shape))
        return scored(estimator(model, metrics=["curve"]), {"name": "three_classes"}, 60)[0]

    assert (curve("ovo")["curve"] == curve("ovr")["curve"]).all()


def test_own_code_that_draws_from_the_global_generators_repeats():
    class RandomWidth:
        def __init__(self):
            self.width = np.random.uniform(0.1, 1)  # noqa: NPY002

        def __call__(self, s, t):
            return np.exp(-abs(s - t.T) / self.width)

    def resampled(sample):
        return np.random.choice(sample.x[:, 0]) + random.random()  # noqa: NPY002

    def fields(number, n_lambda=(1, 0.1)):
        method = {
            "kernel": RandomWidth,
            "n_lambda": [*n_lambda],
            "metrics": ["excess_risk", resampled],
        }
        return {name: values[-1] for name, values in scored(method, TENT, 20, number)[0].items()}

    assert fields(0) == fields(0) == pytest.approx(fields(0, [0.1]))
    assert fields(0)["resampled"] != fields(1)["resampled"]
