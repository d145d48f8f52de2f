"""A user's function is tried before a run, which refuses its faults and warns of its slips."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, RidgeClassifier

import svmstudy
from helpers import group_of, study
from own_methods import (
    COSTLY,
    PATH,
    THREE,
    TWO,
    as_dict,
    as_function,
    by_classes,
    own,
    ridge,
)
from svmstudy import InputError, fit_path


def failing(x, y):
    return 1 / 0


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (own(failing), r"failing raised ZeroDivisionError.*test_trying.py, line"),
        (own(lambda x, y: None), "returned a NoneType. Expected a function of x"),
        (own(lambda x, y: {"beta": [1, 2], "intercept": 0}), r"shape \(2,\). Expected \(3,\)"),
        (own(lambda x, y: {"beta": x[0], "intercpt": 0}), 'Did you mean "intercept"'),
        (own(lambda x, y: {"beta": x[0]}), r"keys \['beta'\]. Expected"),
        (own(lambda x, y: {"f": np.sum, "model": "a"}), 'unknown key "model"'),
        (own(lambda x, y: lambda at: at), r"shape \(20, 3\). Expected \(20,\)"),
        (own(lambda x, y: {"beta": x[0] * np.nan, "intercept": 0}), "NaN or infinite"),
        (own(lambda x, y, lambdas: as_dict(x, y, 1)) | PATH, r"Expected \(3, 3\)"),
        (own(as_dict, C=1, metrics=["exces_risk"]), 'Did you mean "excess_risk"'),
        (own(lambda x, y: as_dict(x, y, 1) | {"train_error": 0}), "a field of ours"),
        (own(as_function, C=1, metrics="n_selected"), "n_selected needs a linear rule"),
        (own(as_dict, C=1, metrics="probability_mae"), 'returns "probability"'),
        (own(as_dict), 'takes lam, so give "lambda"'),
        (own(failing, C=1), "would never see this λ"),
        (own(lambda x, y, size: 0), "missing a required argument: 'size'"),
        (own(lambda x, y, unlabelled: 0), 'give "unlabelled_n"'),
        (own(LogisticRegression), 'goes under "estimator"'),
        (own(lambda x, y: lambda at: at[:, 0] - at[:, 0].mean()), "depends on the other points"),
        (own(lambda x, y: lambda at: x[:, 0]), r"shape \(20,\). Expected \(7,\)"),
        (own(lambda x, y: RidgeClassifier().fit(x, (y + 1) // 2)), r"of the classes \[0 1\]"),
        (own(lambda x, y, cost, sample_weight: 0), "both sample_weight and cost"),
        (own(lambda x, y, cost: 0, multiclass="pairwise"), "hands costs on as weights"),
        (own(failing, loss="logistic", multiclass="angle"), "to fit_path inside the function"),
    ],
)
def test_a_fault_is_refused_before_the_run(method, message):
    with pytest.raises(InputError, match=message):
        svmstudy.check(study(method, TWO, points=16))


def by_columns(x, y, lambdas):
    beta, intercept = zip(*(ridge(x, y, lam) for lam in lambdas), strict=True)
    return {"beta": np.column_stack(beta), "intercept": intercept}


@pytest.mark.parametrize(
    ("method", "distribution"),
    [
        (own(by_columns) | PATH, TWO),
        (own(by_columns, standardize=True, multiclass="pairwise") | PATH, THREE | {"dimension": 3}),
        (own(by_columns) | PATH, TWO | {"dimension": [1, 3]}),
        (own(by_classes), THREE | {"dimension": 3}),
    ],
)
def test_swapped_axes_are_refused_even_where_their_lengths_are_equal(method, distribution):
    with pytest.raises(InputError, match=r'"beta" with the shape \(3, 4\). Expected \(4, 3\)'):
        svmstudy.check(study(method, distribution, points=16))


def test_a_function_for_one_dimension_alone_passes_where_lengths_are_equal():
    def fixed(x, y, lambdas):
        return {"beta": np.outer(lambdas, x.T @ y).reshape(3, 3), "intercept": 0}

    assert svmstudy.check(study(own(fixed) | PATH, TWO, points=16))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, y: lambda at: expit(at[:, 0]), "all lie from 0 to 1"),
        (lambda x, y: as_dict(x, y, np.random.default_rng().random()), "will not repeat"),
        (lambda x, y: fit_path(2 * x, y, loss="hinge", kernel="linear", lambdas=1), "transformed"),
    ],
)
def test_a_likely_slip_is_warned_of(function, message):
    with pytest.warns(UserWarning, match=message):
        svmstudy.check(study(own(function), TWO, points=16))


def test_under_costs_it_must_take_weights():
    with pytest.raises(InputError, match="as_dict has no parameter sample_weight"):
        group_of(COSTLY, own(as_dict, C=1))
