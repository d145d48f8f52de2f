"""A store from before a correction never takes on corrected values in silence."""

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from helpers import estimator, study
from svmstudy import InputError
from svmstudy.analysis import summary_table


def mean_f(f, p, x):
    return f


@pytest.fixture
def run_as_release_1(run, monkeypatch):
    def run_as_release_1(scenario, store):
        with monkeypatch.context() as patch:
            patch.setattr("svmstudy.store.describe.REVISION", 1)
            run(scenario, store)

    return run_as_release_1


def old_fits(tree):
    return [warning for warning in summary_table(tree).warnings if "earlier release" in warning]


def test_a_field_whose_meaning_changed_opens_and_grows_only_after_replace(
    run, run_as_release_1, tmp_path
):
    scenario = study(estimator(LogisticRegression, metrics=["default", mean_f]), n=20)
    run_as_release_1(scenario, store := tmp_path / "s.zarr")
    assert "decision values" in old_fits(run(scenario, store))[0]
    with pytest.raises(InputError, match=r"(?s)earlier release.*--replace m"):
        run(scenario, store, replicates=4)
    assert not old_fits(run(scenario, store, replicates=4, replace="m"))


@pytest.mark.filterwarnings("ignore:.*has no decision_function")
@pytest.mark.parametrize(
    ("method", "distribution", "warned"),
    [
        ({}, None, False),
        ({"kernel": "linear"}, {"p": "0.3", "design": {"name": "norm", "loc": 0.12345}}, False),
        ({"kernel": "linear"}, {"p": "0.3", "design": {"name": "norm", "loc": 2000}}, True),
        ({"kernel": "linear"}, {"p": "0.3", "design": {"name": "poisson", "mu": 1}}, True),
        ({"metrics": ["default", "auc"]}, None, True),
        ({"loss": "llw"}, None, True),
        ({"kernel": "linear"}, {"name": "twonorm", "cost": {"false_negative": 3}}, True),
        ({"kernel": lambda s, t: s @ t.T}, None, True),
        (estimator(KNeighborsClassifier, metrics=["default", mean_f]), None, True),
    ],
)
def test_other_old_groups_grow_and_are_warned_of_if_a_correction_touches_them(
    run, run_as_release_1, tmp_path, method, distribution, warned
):
    scenario = study(method, distribution, n=20)
    run_as_release_1(scenario, tmp_path / "s.zarr")
    assert bool(old_fits(run(scenario, tmp_path / "s.zarr", replicates=4))) == warned


def test_old_folds_of_a_sparse_penalty_are_not_mixed_with_new_ones(run, run_as_release_1, tmp_path):
    scenario = study({"kernel": "linear", "penalty": "scad", "metrics": ["default", "cv_error"]})
    run_as_release_1(scenario, store := tmp_path / "s.zarr")
    with pytest.raises(InputError, match="the folds of a sparse penalty kept nλ"):
        run(scenario, store, replicates=4)
