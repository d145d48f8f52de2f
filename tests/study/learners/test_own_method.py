"""A user's function is a method, and gets what a built-in one gets."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn.linear_model import RidgeClassifier

from helpers import group_of, scored
from own_methods import (
    COSTLY,
    PATH,
    THREE,
    THREE_COSTLY,
    TWO,
    as_dict,
    as_function,
    by_classes,
    own,
)
from svmstudy import InputError, KernelClassifier, Status, fit_path
from svmstudy.experiment.block import Outcome, compute_block


def wrapping(**machine):
    def method(x, y, lambdas, sample_weight):
        return fit_path(x, y, lambdas=lambdas, sample_weight=sample_weight, **machine)

    return method


@pytest.mark.parametrize(
    ("machine", "around", "distribution"),
    [
        ({"kernel": "spline"}, {}, {"name": "tent"}),
        ({"kernel": "gaussian"}, {"standardize": True, "threshold": 0.2}, COSTLY),
        ({"kernel": "linear", "penalty": "scad"}, {"standardize": True}, COSTLY),
        ({"kernel": "linear", "loss": "logistic"}, {"multiclass": "pairwise"}, THREE_COSTLY),
        ({"kernel": "gaussian"}, {"multiclass": "one_vs_rest"}, THREE_COSTLY),
        ({"kernel": "linear", "loss": "llw"}, {}, THREE_COSTLY),
    ],
)
def test_a_function_that_wraps_fit_path_has_the_fields_of_the_machine(
    machine, around, distribution
):
    machine = {"loss": "hinge"} | machine
    common = PATH | around | {"metrics": ["default", "cv_error"]}
    built_in = scored(machine | common, distribution, 36, points=256)[0]
    method = own(wrapping(**machine), loss=machine["loss"]) | common
    ours = scored(method, distribution, 36, points=256)[0]
    assert built_in.keys() - ours.keys() <= {
        "n_selected",
        "n_signal",
        "n_noise",
        "right_model",
    }
    for field in ours.keys() & built_in.keys():
        assert ours[field] == pytest.approx(built_in[field], abs=1e-9), field


def as_list(x, y, lambdas):
    return [as_dict(x, y, lam) for lam in lambdas]


def as_classifier(x, y, lam):
    return KernelClassifier("squared", "linear", lam).fit(x, y)


def as_estimator(x, y, lam):
    return {"f": RidgeClassifier(len(y) * lam).fit(x, y)}


@pytest.mark.parametrize("function", [as_dict, as_function, as_list, as_classifier, as_estimator])
def test_each_kind_of_result_is_scored_as_the_machine_is(function):
    line = TWO | {"dimension": 1}
    asked = PATH | {"loss": "squared", "metrics": ["excess_risk", "cv_loss", "loo_loss", "auc"]}
    wanted = scored(asked | {"kernel": "linear"}, line, 20)[0]
    ours = scored(own(function) | asked, line, 20)[0]
    for field in asked["metrics"]:
        assert ours[field] == pytest.approx(wanted[field], rel=1e-6), field


def test_it_is_given_its_sets_in_the_units_and_labels_of_its_sample():
    def look(x, y, tuning, unlabelled, rng, sample_weight=None):
        assert {*y} == {*tuning.y} == {-1, 1}
        assert (len(tuning.y), len(unlabelled)) == (300, 900)
        assert (sample_weight == np.where(y > 0, 3, 1)).all()
        assert not np.isin(unlabelled, np.vstack([x, tuning.x])).any()
        spread = {"tuned": tuning.x.std(), "others": unlabelled.std(), "chance": rng.random()}
        return {"f": lambda at: at[:, 0], **spread}

    method = own(look, standardize=True, metrics=["tuned", "others", "chance"])
    wide = COSTLY | {"a": 30}
    first, again, second = (
        scored(method, wide, 300, number, unlabelled_n="3*n", points=16)[0] for number in (0, 0, 1)
    )
    assert [first["tuned"], first["others"]] == pytest.approx([1, 1], abs=0.05)
    assert first["chance"] == again["chance"] != second["chance"]


def test_its_status_is_the_worst_of_the_fits_that_it_asked_for():
    def method(x, y, lambdas, power=1):
        fits = fit_path(x, y, loss="hinge", kernel="gaussian", lambdas=lambdas**power)
        return fits.decision_function

    tiny = own(method, **{"lambda": [0.1, 1e-30]}, metrics="excess_risk")
    assert scored(tiny, {"name": "tent"}, 30)[0]["status"].tolist() == [0, Status.INEXACT]
    elsewhere = tiny | {"parameters": {"power": 1.01}}
    assert (scored(elsewhere, {"name": "tent"}, 30)[0]["status"] == Status.INEXACT).all()
    assert scored(own(as_dict, C=1), TWO, 30)[0]["status"] == Status.NO_CERTIFICATE


def test_its_probability_gives_the_fields_of_p():
    def truth(x, y):
        return {"beta": [4], "intercept": 0, "probability": lambda at: expit(4 * at[:, 0]) + 0}

    fields = scored(own(truth, metrics=["risk", "probability_mae"]), TWO | {"dimension": 1}, 9)[0]
    assert fields["probability_mae"] == pytest.approx(0, abs=1e-9)
    assert fields["risk"] == pytest.approx(norm.cdf(-2))


def test_a_value_that_is_nan_only_at_test_points_is_never_scored():
    def inside(x, y):
        return lambda at: np.where(at[:, 0] <= x[:, 0].max(), at[:, 0], np.nan)

    with pytest.raises(InputError, match="inside returned a function that is NaN"):
        scored(own(inside), TWO, 20, points=1024)


def test_a_default_stands_unless_it_is_none_and_a_list_is_given_afresh():
    def preset(x, y, steps, lam=0.5, tuning="cv", cost=2, rng=None):
        assert (steps.pop(), lam, tuning, cost) == (1, 0.5, "cv", 2)
        return as_dict(x, y, rng.random())

    method = own(preset, parameters={"steps": [[1]]}, metrics="cv_error")
    group = group_of(TWO, method)
    assert not group.uses_tuning_set
    outcome = Outcome(group, group.fields, 0, 20, range(2))
    compute_block([outcome])
    assert not outcome.failures


@pytest.mark.parametrize(
    "distribution", [THREE | {"cost": [[0, 1, 4], [1, 0, 1], [2, 1, 0]]}, THREE]
)
def test_with_cost_a_joint_machine_is_the_same_even_if_a_class_is_absent(distribution):
    def joint(x, y, lambdas, cost):
        return fit_path(x, y, loss="llw", kernel="linear", lambdas=lambdas, cost=cost)

    rare, machine = distribution | {"shares": [0.5, 0.499, 0.001]}, PATH | {"loss": "llw"}
    wanted, _, labels = scored(machine | {"kernel": "linear"}, rare, 20, points=256)
    assert 2 not in labels
    ours = scored(own(joint) | machine, rare, 20, points=256)[0]
    np.testing.assert_equal(ours, wanted)


def test_a_failure_says_if_its_sample_lacks_a_class():
    with pytest.raises(InputError, match="no point of class 2"):
        scored(own(by_classes), THREE | {"shares": [0.5, 0.499, 0.001]}, 20, points=16)


@pytest.mark.parametrize("weights", [{}, {"penalty_weights": [1, 1, 1]}])
def test_folds_keep_n_lambda_however_l2_is_spelt(weights):
    machine = {"loss": "squared", "kernel": "linear"}
    function = wrapping(**machine, penalty={"name": "L2"}, **weights)
    asked = PATH | {"metrics": ["cv_loss", "excess_risk"]}
    ours = scored(own(function, loss="squared") | asked, TWO, 20)[0]
    assert ours["cv_loss"] == pytest.approx(scored(machine | asked, TWO, 20)[0]["cv_loss"], 1e-5)
