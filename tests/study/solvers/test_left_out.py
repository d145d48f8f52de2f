"""Leave-one-out against a new fit for each point."""

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.svm import SVC

from helpers import scored, study, tent_sample
from svmstudy import InputError, fit_path, load_scenario
from svmstudy.kernels import KERNELS
from svmstudy.learners import LambdaPath, Recipe, learner_for
from svmstudy.losses import LOSSES
from svmstudy.sources import Sample

COST = np.array([[0, 1.0], [2.5, 0]])
GAUSSIAN = {"name": "gaussian", "sigma": 0.2}


def refitted(x, y, n_lambdas, rows=None, **method):
    values = []
    for row in range(len(y)) if rows is None else rows:
        lambdas = None if n_lambdas is None else n_lambdas / len(y)
        fits = fit_path(x, y, lambdas=lambdas, sample_weight=np.arange(len(y)) != row, **method)
        values.append(fits.decision_function(x[row : row + 1])[:, 0])
    return np.transpose(values)


def shortcut(x, y, n_lambdas, loss, kernel, cost=None, operator="auto"):
    learner = learner_for(Recipe(LOSSES.build(loss), 2, cost, operator=operator))
    sample = Sample(x.reshape(len(y), -1), (y > 0).astype(int))
    return learner.fit([sample], LambdaPath(KERNELS.build(kernel), n_lambdas, len(sample.x)))[
        0
    ].left_out()[..., 0]


@pytest.mark.parametrize("kernel", ["spline", GAUSSIAN, "linear"], ids=str)
@pytest.mark.parametrize("cost", [None, COST], ids=["equal", "costs"])
@pytest.mark.parametrize("loss", ["hinge", "pinball"])
def test_one_kink_equals_refitting_on_tied_points(loss, kernel, cost):
    x, y = tent_sample(30)
    x, n_lambdas = x.round(1 + (cost is None)), 2.0 ** np.arange(-18, 7, 4)
    method = {"loss": loss, "kernel": kernel, "cost": cost}
    expected = refitted(x, y, n_lambdas, **method)
    assert shortcut(x, y, n_lambdas, **method) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("kernel", ["spline", "linear"])
@pytest.mark.parametrize("loss", ["logistic", {"name": "hinge", "q": 2}, "dwd", "huber"], ids=str)
def test_smooth_losses_equal_refitting(loss, kernel):
    (x, y), n_lambdas = tent_sample(24), np.array([2.0**-10, 0.5])
    method = {"loss": loss, "kernel": kernel, "cost": COST}
    expected = refitted(x, y, n_lambdas, range(0, 24, 3), **method)
    assert shortcut(x, y, n_lambdas, **method)[:, ::3] == pytest.approx(expected, abs=1e-5)


def test_the_hinge_equals_refitting_libsvm():
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], 40)
    x = rng.normal(size=(40, 5)) + y[:, None] / 2
    peer = SVC(C=2.0, gamma=1 / 8, tol=1e-7)
    expected = cross_val_predict(peer, x, y, cv=LeaveOneOut(), method="decision_function")
    found = shortcut(x, y, np.array([0.25]), "hinge", {"name": "gaussian", "sigma": 2})
    assert found[0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_a_fit_by_interior_points_has_them_too():
    (x, y), n_lambdas = tent_sample(800), np.array([2.0**-8])
    expected = refitted(x, y, n_lambdas, range(5), loss="hinge", kernel="spline")
    assert shortcut(x, y, n_lambdas, "hinge", "spline")[:, :5] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("method", "n"),
    [
        ({"loss": {"name": "hinge", "q": 1.5}, "kernel": GAUSSIAN}, 10),
        ({"loss": "squared", "kernel": {"name": "gaussian", "sigma": "median"}}, 10),
        ({"loss": "hinge", "kernel": "spline"}, 3),
    ],
    ids=["no shortcut", "a kernel that follows the sample", "a class of one point"],
)
def test_the_fields_fall_back_on_new_fits(method, n):
    fields, x, labels = scored(method | {"n_lambda": 0.01, "metrics": "loo_loss"}, None, n)
    f = refitted(x, labels, np.array([0.01]), **method)
    losses = LOSSES.build(method["loss"]).value(f * (2 * labels - 1))
    assert 0 < labels.sum() < n
    assert fields["loo_loss"] == pytest.approx(losses.mean(axis=1))


def test_the_hard_margin_has_an_error_and_no_loss():
    method = {"loss": "hard_margin", "kernel": {"name": "laplace", "sigma": 0.1}}
    fields, x, labels = scored(method | {"n_lambda": None, "metrics": "loo_error"}, None, 20)
    assert fields["loo_error"] == np.mean((refitted(x, labels, None, **method) > 0) != labels)


@pytest.mark.parametrize(
    ("method", "n", "message"),
    [({"loss": "psi"}, 20, "a convex loss"), ({"loss": "hinge"}, 20_000, "at most 10,000")],
)
def test_leave_one_out_is_refused_with_the_reason(method, n, message):
    loo = {"metrics": ["default", "loo_error"]}
    assert load_scenario(study(loo | {"loss": "squared"}, n=n))
    with pytest.raises(InputError, match=message):
        load_scenario(study(loo | method, n=n))
