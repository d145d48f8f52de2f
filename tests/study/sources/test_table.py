import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

import svmstudy
from helpers import estimator, scored, study
from svmstudy import InputError, load_scenario
from svmstudy.sources.replicate import Replicate

RIDGE = {"loss": "squared", "kernel": "linear", "n_lambda": 2}
X = np.random.default_rng(3).normal(size=(60, 2))
FRAME = pd.DataFrame({"age": X[:, 0], "e": X[:, 1], "ill": np.arange(60) % 4 == 0})
TABLE = {"data": FRAME, "response": "ill"}
COVARIATES = {"design": {"data": FRAME, "ignore": "ill"}, "p": "expit(2*age - e)"}


def source_of(distribution):
    return load_scenario(study(RIDGE, distribution)).groups[0].distribution.source(0)


def rest_of(x, y, sample):
    held_out = ~(x[:, None] == sample).all(axis=2).any(axis=1)
    return x[held_out], y[held_out]


@pytest.mark.parametrize("fixed_counts", [False, True])
def test_a_replicate_parts_the_rows_and_each_row_is_as_likely_to_train(fixed_counts):
    source = source_of(TABLE | {"fixed_counts": fixed_counts})
    trained = []
    for number in range(200):
        replicate = Replicate(source, 1, 0, 20, number, 16, 5, tuning_count=8)
        sets = replicate.sample, replicate.tuning_set, replicate.test_points
        ages = [each[0][:, 0] for each in sets]
        assert [*map(len, ages)] == [20, 8, 32]
        assert sorted(np.concatenate(ages)) == sorted(FRAME["age"])
        assert not fixed_counts or [sets[0][1].sum(), sets[1][1].sum()] == [5, 2]
        trained.append(FRAME["age"].isin(ages[0]))
    assert abs(np.mean(trained, axis=0) - 1 / 3).max() < 4 * np.sqrt(2 / 9 / 200)
    untuned = Replicate(source, 1, 0, 20, 199, 16, 5)
    assert (untuned.sample.x == replicate.sample.x).all()


def test_risk_is_the_cost_on_the_other_rows_and_no_field_needs_p():
    x, benign = load_breast_cancer(return_X_y=True)
    table = {"data": "sklearn:breast_cancer", "cost": {"false_negative": 3}}
    method = RIDGE | {"weighted": False, "metrics": ["default", "false_negative_rate"]}
    fields, sample, labels = scored(method, table, 100)
    rest, ill = rest_of(x, benign == 0, sample)
    predicted = Ridge(2).fit(sample, 2 * labels - 1).predict(rest) > 0
    assert len(rest) == 469
    assert fields["risk"] == pytest.approx(np.mean((predicted != ill) * np.where(ill, 3, 1)))
    assert fields["false_negative_rate"] == pytest.approx(1 - predicted[ill].mean())
    assert not fields.keys() & {"excess_risk", "excess_surrogate_risk", "l2_squared", "gckl_design"}


def test_an_estimator_on_three_classes_has_its_own_test_error():
    lda = LinearDiscriminantAnalysis()
    fields, sample, labels = scored(estimator(lda), {"data": "sklearn:wine"}, 30)
    rest = rest_of(*load_wine(return_X_y=True), sample)
    assert fields["risk"] == pytest.approx(1 - lda.fit(sample, labels).score(*rest))


@pytest.mark.parametrize("columns", [["age"], ["e", "age"]])
def test_scores_on_real_covariates_are_sums_over_all_rows(columns):
    design = {"data": FRAME, "features": columns}
    fields, sample, labels = scored(RIDGE, {"design": design, "p": "expit(2*age)"}, 100)
    x, p = FRAME[columns].to_numpy(), expit(2 * X[:, 0])
    f = Ridge(2).fit(sample, 2 * labels - 1).predict(x)
    risk = np.where(f > 0, 1 - p, p).mean()
    assert {*sample[:, -1]} <= {*X[:, 0]}
    assert fields["risk"] == pytest.approx(risk)
    assert fields["excess_risk"] == pytest.approx(risk - np.minimum(p, 1 - p).mean())
    assert fields["l2_squared"] == pytest.approx(np.mean((f - (2 * p - 1)) ** 2))


def test_a_formula_of_names_is_the_formula_of_their_coordinates():
    specs = [
        load_scenario(study(RIDGE, COVARIATES | {"p": p})).groups[0].canonical()
        for p in ("expit(2e0*age - e)", "expit(2*x1 - x2)")
    ]
    assert specs[0] == specs[1]


@pytest.mark.parametrize("distribution", [TABLE, COVARIATES], ids=["table", "covariates"])
def test_contamination_and_noise_features_leave_the_rows_as_they_were(distribution):
    def drawn(**keys):
        return svmstudy.sample(study(RIDGE, distribution | keys), "d", n=40, replicate=1)

    x, y = drawn()
    padded, flipped = drawn(noise_features=3, label_noise=1)
    assert padded.shape == (40, 5)
    assert (padded[:, :2] == x).all()
    assert (flipped == -y).all()
    far = {"share": 0.25, "p": 0.5, "design": {"name": "norm", "loc": 100}}
    assert (drawn(outliers=far)[0] != x).all(axis=1).sum() == 10


@pytest.mark.parametrize(
    ("distribution", "words"),
    [
        (TABLE | {"n": 60}, "60 rows, so n = 60 leaves none"),
        (TABLE | {"n": 59, "fixed_counts": True}, 'no row of the class "True"'),
        (TABLE | {"sampling_shares": [0.5, 0.5]}, 'takes no "sampling_shares"'),
        (TABLE | {"design": "norm"}, 'takes no "design"'),
        (TABLE | {"p": 0.5}, "write design = "),
        (TABLE | {"correlation": {"name": "ar1", "rho": 0.5}}, "needs a Gaussian family"),
        (TABLE | {"outliers": TABLE | {"share": 0.1}}, "outliers cannot come from a table"),
        (TABLE | {"cost": 1 - np.eye(3)}, "the table has 2"),
        ({"classes": [{"design": {"data": FRAME}}, {}]}, "a class needs a distribution"),
        (COVARIATES | {"dimension": 3}, "the design has 2 columns"),
        (COVARIATES | {"parameters": {"age": 1}}, "both a column and a parameter"),
        (COVARIATES | {"p": "age"}, "probabilities must lie in"),
    ],
)
def test_what_has_no_meaning_on_a_table_is_refused(distribution, words):
    with pytest.raises(InputError, match=words):
        load_scenario(study(RIDGE, distribution))


def test_a_tuning_set_takes_its_rows_from_that_method_alone(run):
    scenario = study(RIDGE, TABLE, n=20)
    alone = run(scenario)["d/m"]
    scenario["methods"]["tuned"] = RIDGE | {"metrics": ["default", "tuning_error"]}
    tree = run(scenario)
    assert (tree["d/m"]["risk"] == alone["risk"]).all()
    halves = (tree["d/tuned"]["risk"] + tree["d/tuned"]["tuning_error"]) / 2
    assert halves.values == pytest.approx(alone["risk"].values)
    with pytest.raises(InputError, match="n = 30 and a tuning set of 30 leave none"):
        load_scenario(scenario | {"n": 30})


def test_a_split_that_leaves_few_test_rows_is_warned_of():
    with pytest.warns(UserWarning, match="distributions.d: at n = 59, only 1 of the table's 60"):
        load_scenario(study(RIDGE, TABLE, n=[40, 59]))
