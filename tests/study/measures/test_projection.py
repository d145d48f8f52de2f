"""Linear and radial fits in many dimensions are scored on stand-ins for the test points."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import ks_2samp

from helpers import group_of
from svmstudy.experiment.paths import fit_trials, measure_trials
from svmstudy.measures.case import Nodes
from svmstudy.measures.integration.points import values_at_test_points

AR1 = {"name": "ar1", "rho": 0.7}
PROBIT = {"p": "expit(x2 - x9 * x40)", "dimension": 40, "design": {"name": "norm", "loc": 0.3}}
THREE = {"name": "gaussians", "means": [[1], [0, 1], [-1, 0, 1]], "dimension": 40}
LOGISTIC = {"loss": "logistic", "kernel": "linear", "n_lambda": [100, 3]}


def trial_of(distribution, method, **top):
    group = group_of(distribution, method, **top)
    (trial,) = fit_trials(group, 0, [group.replicate(0, 60, 0)], [{}])
    measures = [*map(group.measure, group.fields)]
    return trial, dict(zip(measures, measure_trials([trial], measures)[0].T, strict=True))


@pytest.mark.parametrize(
    ("distribution", "method"),
    [
        (PROBIT | {"correlation": AR1}, {}),
        (PROBIT | {"correlation": {"name": "equal", "rho": 0.3}, "noise_features": 5}, {}),
        ({"name": "threenorm", "dimension": 40, "correlation": AR1}, {}),
        ({"name": "ringnorm", "dimension": 34, "cost": {"false_negative": 2}}, {}),
        ({"name": "twonorm", "dimension": 3, "noise_features": 40}, {}),
        ({"p": "0.1 + 0.8 * x", "noise_features": 40}, {}),
        (THREE | {"covariances": [1, 1.2, 0.8]}, {"loss": "weston_watkins"}),
        (THREE | {"noise_features": 3}, {"multiclass": "pairwise"}),
        (PROBIT, {"standardize": True}),
    ],
)
def test_every_score_agrees_with_its_mean_over_whole_points(distribution, method):
    trial, _ = trial_of(distribution, LOGISTIC | method)
    assert "test_points" not in vars(trial.replicate) or "noise_features" in distribution
    x, _ = trial.case.source.draw(30_000, np.random.default_rng(0))
    nodes, f = Nodes(trial.case, x, trial.case.source.probabilities(x)), trial.fitted.values(x)
    for integrand, found in trial.integrals.items():
        values = integrand.function(f, nodes)
        error = values.std(axis=1) * np.sqrt(1 / 30_000 + 1 / 2**14)
        assert (abs(found - values.mean(axis=1)) < 4 * error).all()
    assert trial.integrals and trial.replicate.projected(trial.case.columns)


WIDE_PROBIT = PROBIT | {"dimension": 1010, "correlation": AR1}
UNIFORM = {"p": "x1 * x7", "dimension": 1010}
SKEWED = {"p": "expit(x3 - 101)", "dimension": 1010, "design": {"name": "expon", "loc": 100}}
UNEQUAL = {"name": "ringnorm", "dimension": 1010}
RADIAL = {"kernel": {"name": "gaussian", "sigma": "median"}, "n_lambda": [1, 0.01]}


@pytest.mark.parametrize(
    ("distribution", "method"),
    [
        (UNIFORM, {}),
        (SKEWED, {"penalty": "l1", "n_lambda": [8, 4]}),
        (UNIFORM | {"p": ["x1 / 2", "x2 / 2", "1 - x1 / 2 - x2 / 2"]}, {"multiclass": "pairwise"}),
        (SKEWED, RADIAL | {"standardize": True}),
        (WIDE_PROBIT, RADIAL),
        (WIDE_PROBIT, RADIAL | {"kernel": {"name": "laplace", "sigma": 30}, "standardize": True}),
        (UNEQUAL, RADIAL),
        (THREE | {"dimension": 1010, "covariances": [1, 1.05, 1]}, RADIAL | {"loss": "llw"}),
        ({"name": "twonorm", "dimension": 3, "noise_features": 1010}, RADIAL),
        (UNIFORM | {"noise_features": 100}, RADIAL),
    ],
)
def test_stand_ins_in_very_many_dimensions_give_the_scores_of_whole_points(distribution, method):
    trial, _ = trial_of(distribution, LOGISTIC | method)
    case, path = trial.case, trial.fitted
    x, _ = case.source.draw(6000, np.random.default_rng(0))
    nodes, f = Nodes(case, x, case.source.probabilities(x)), path.values(x)
    for integrand, found in trial.integrals.items():
        values = integrand.function(f, nodes)
        error = values.std(axis=1) * np.sqrt(1 / 6000 + 1 / 2**14)
        assert (abs(found - values.mean(axis=1)) <= 4 * error + 1e-12).all()
    ((_, ours, at, _),) = values_at_test_points(case, [path], trial.replicate)
    assert trial.integrals and at.x.shape[1] <= 60
    assert ks_2samp(ours[-1, :, 0], f[-1, :, 0]).pvalue > 1e-4


@pytest.mark.parametrize("table", [WIDE_PROBIT, UNEQUAL | {"correlation": AR1}, SKEWED], ids=str)
def test_stand_in_distances_have_the_joint_law_of_those_of_whole_points(table):
    replicate = group_of(table, LOGISTIC).replicate(0, 3, 0)
    x, scale = replicate.sample.x, np.linspace(0.5, 2, 1010)
    ((ours, p, _),) = replicate.source.distances(replicate, x, scale)
    points, their_p = replicate.source.test_points(4096, np.random.default_rng(0))
    theirs = cdist(points / scale, x / scale, "sqeuclidean")
    for form in ([1, 0, 0], [1, -1, 0], [1, 1, -2]):
        assert ks_2samp(ours @ form * p[:, 1], theirs @ form * their_p[:, 1]).pvalue > 1e-4
        assert ks_2samp(ours @ form, theirs @ form).statistic < 0.04


def test_an_own_metric_gets_whole_points_and_changes_no_other_score():
    def last(f, p, x):
        return x[:, 39]

    _, alone = trial_of(PROBIT, LOGISTIC)
    _, fields = trial_of(PROBIT, LOGISTIC | {"metrics": ["default", last]})
    assert [*fields.values()][-1] == pytest.approx(0.3, abs=1e-3)
    assert all((fields[measure] == alone[measure]).all() for measure in alone)


@pytest.mark.slow
@pytest.mark.parametrize(
    "wide", [{"dimension": 1100}, {"dimension": 1, "noise_features": 1099}], ids=str
)
def test_test_points_in_batches_give_the_risk_of_a_rule_that_is_not_known_to_be_linear(wide):
    table = {"name": "gaussians", "means": [-2, 2], **wide}
    method = {"kernel": "linear", "n_lambda": 100}
    exact = next(iter(trial_of(table, method)[1].values()))
    trial, fields = trial_of(table, method | {"kernel": lambda s, t: s @ t.T}, points=4096)
    assert "test_points" not in vars(trial.replicate)
    assert next(iter(fields.values())) == pytest.approx(exact, abs=4 * np.sqrt(exact[0] / 4096))
