"""Angle-based machines, and machines with no intercept."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import helmert
from scipy.optimize import minimize
from scipy.special import softmax

from helpers import scored, study
from svmstudy import InputError, KernelClassifier, fit_path, load_scenario
from svmstudy.kernels import KERNELS
from svmstudy.losses import LOSSES
from svmstudy.population.multicategory import angle_probabilities, angle_target

RNG = np.random.default_rng(3)
X, POINTS = RNG.random((48, 3)), RNG.random((9, 3))
X[0] = 0
NOISY = X[:, 0] + X[:, 1] + RNG.normal(size=48) / 4
CLASSES = {k: np.digitize(NOISY, np.quantile(NOISY, np.arange(1, k) / (k + 1))) for k in (2, 3, 4)}
Y, WEIGHT = 2 * CLASSES[2] - 1, RNG.uniform(0.5, 2, 48)
LAMBDAS = [0.03, 1e-4]
GAUSSIAN = {"name": "gaussian", "sigma": 0.5}
CONVEX = {
    "hinge": ("hinge", lambda z: cp.pos(1 - z)),
    "pinball": ("pinball", lambda z: cp.maximum(1 - z, (z - 1) / 2)),
    "logistic": ("logistic", lambda z: cp.logistic(-z)),
    "squared": ("squared", lambda z: cp.square(1 - z)),
    "power": ({"name": "hinge", "q": 1.5}, lambda z: cp.pos(1 - z) ** 1.5),
    "huber": ("huber", lambda z: cp.huber(cp.pos(1 - z)) / 2),
    "corner": (
        {"formula": "max(1 - z, 0) + max(1 - z, 0)^2 - 1"},
        lambda z: cp.pos(1 - z) + cp.pos(1 - z) ** 2 - 1,
    ),
    "two kinks": (
        {"formula": "max(1 - 2*z, 1 - z, 0) - 1"},
        lambda z: cp.pos(-z) + cp.pos(1 - z) - 1,
    ),
}


def features(kernel, x=X):
    values, vectors = np.linalg.eigh(KERNELS.build(kernel)(x, x))
    return (vectors * np.sqrt(values.clip(0)))[:, values > 1e-13 * values[-1]]


def least_objective(value, kernel, labels, weight, lam, intercept, x=X):
    """In the k - 1 functions of the definition. Returns J, and |h|² at the minimum."""
    k, F = labels.max() + 1, features(kernel, x)
    corners = helmert(k).T * np.sqrt(k / (k - 1))
    theta, b = cp.Variable((F.shape[1], k - 1)), cp.Variable(k - 1)
    margin = cp.sum(cp.multiply(F @ theta, corners[labels]), axis=1)
    margin += intercept * corners[labels] @ b
    objective = weight @ value(margin) / len(x) + lam * cp.sum_squares(theta)
    return cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL), np.square(theta.value).sum()


@pytest.mark.parametrize("name", CONVEX)
@pytest.mark.parametrize(
    ("k", "kernel", "intercept"), [(3, GAUSSIAN, True), (4, "linear", True), (3, "linear", False)]
)
def test_an_angle_based_fit_reaches_the_minimum_that_cvxpy_finds(name, k, kernel, intercept):
    (loss, value), labels, costs = CONVEX[name], CLASSES[k], np.arange(1.0, k + 1)
    keys = {"sample_weight": WEIGHT, "cost": costs[:, None] * (1 - np.eye(k))}
    keys |= {"multiclass": "angle", "intercept": intercept}
    fits = fit_path(X, labels, loss=loss, kernel=kernel, lambdas=LAMBDAS, **keys)
    assert not fits.status.any()
    weight = WEIGHT * costs[labels]
    least = [least_objective(value, kernel, labels, weight, lam, intercept) for lam in LAMBDAS]
    assert fits.objective == pytest.approx(np.transpose(least)[0], rel=1e-6)
    assert fits.norm2 == pytest.approx(np.transpose(least)[1], rel=1e-3, abs=1e-5)
    f = pickle.loads(pickle.dumps(fits)).decision_function(X)
    risk = LOSSES.build(loss).value(f[:, np.arange(len(X)), labels]) @ weight / len(X)
    assert risk + fits.lambdas * fits.norm2 == pytest.approx(fits.objective)
    assert f.sum(axis=-1) == pytest.approx(0, abs=1e-8)
    assert f == pytest.approx(fits.intercept[:, None] + KERNELS.build(kernel)(X, X) @ fits.coef)


@pytest.mark.parametrize("loss", ["hinge", "logistic", "dwd"])
@pytest.mark.parametrize("kernel", ["spline", "distance"])
def test_on_two_classes_the_angle_based_machine_is_the_binary_one(loss, kernel):
    keys = {"loss": loss, "kernel": kernel, "lambdas": [1e-3, 1e-5]}
    binary, angle = (fit_path(X[:, 0], Y, multiclass=each, **keys) for each in (None, "angle"))
    f = binary.decision_function(POINTS[:, 0])
    assert angle.decision_function(POINTS[:, 0]) == pytest.approx(np.stack([-f, f], -1), abs=1e-6)


def test_a_missing_class_lets_the_intercepts_alone_fit_the_sample():
    keys = {"kernel": "linear", "lambdas": 0.1, "multiclass": "angle"}
    fits = fit_path(X, 2 * CLASSES[2], loss="hinge", **keys)
    assert (fits.status[0], fits.objective[0]) == (0, 0)
    assert fits.decision_function(POINTS[:1]).ravel().tolist() == [1, -2, 1]
    with pytest.warns(RuntimeWarning, match="status 1"):
        fit_path(X, 2 * CLASSES[2], loss="logistic", **keys)


@pytest.mark.parametrize("name", CONVEX)
def test_the_target_minimises_the_conditional_risk_and_gives_p_back(name):
    loss, value = LOSSES.build(CONVEX[name][0]), CONVEX[name][1]
    masses = np.array([[0.5, 0.3, 0.15, 0.05], [0.25] * 4, [0.01, 0.9, 0.045, 0.045]])
    targets = angle_target(loss, masses)
    assert targets.sum(axis=1) == pytest.approx(0, abs=1e-12)
    for mass, target in zip(masses, targets, strict=True):
        f = cp.Variable(4)
        least = cp.Problem(cp.Minimize(mass @ value(f)), [cp.sum(f) == 0]).solve(cp.CLARABEL)
        assert mass @ loss.value(target) == pytest.approx(least, abs=1e-7)
    if loss.determines_p:
        assert angle_probabilities(loss, targets) == pytest.approx(masses, abs=1e-4)


def test_the_classifier_estimates_p_from_the_slopes_of_its_loss():
    model = KernelClassifier("exponential", GAUSSIAN, multiclass="angle").fit(X, CLASSES[3])
    model = pickle.loads(pickle.dumps(model))
    assert model.predict_proba(POINTS) == pytest.approx(softmax(model.decision_function(POINTS), 1))


@pytest.mark.parametrize("cost", [None, [[0, 1, 1], [3, 0, 3], [2, 2, 0]]])
def test_a_scenario_scores_an_angle_based_machine_as_quadrature_does(cost):
    p = ["0.1 + 0.6*x", "0.7 - 0.6*x", "0.2 + 0*x"]
    metrics = ["default", "probability_mse", "cross_entropy", "train_loss"]
    method = {"loss": "exponential", "multiclass": "angle", "n_lambda": 0.1, "metrics": metrics}
    fields, x, y = scored(method, {"p": p} | ({"cost": cost} if cost else {}), 60)
    keys = {"loss": "exponential", "kernel": "spline", "multiclass": "angle", "cost": cost}
    fits, t = fit_path(x, y, lambdas=0.1 / 60, **keys), (np.arange(4000) + 0.5) / 4000
    f, weight = fits.decision_function(t)[0], np.max(cost or np.ones((3, 3)), axis=1)
    truth = np.column_stack([0.1 + 0.6 * t, 0.7 - 0.6 * t, 0.2 + 0 * t])
    mass = truth * weight
    excess = (mass * np.exp(-f)).sum(axis=1) - 3 * mass.prod(axis=1) ** (1 / 3)
    error = np.square(softmax(f - np.log(weight), axis=1) - truth).sum(axis=1) / 2
    assert fields["excess_surrogate_risk"] == pytest.approx(excess.mean(), rel=1e-4)
    assert fields["probability_mse"] == pytest.approx(error.mean(), rel=1e-4)
    surprise = -(truth * np.log(softmax(f - np.log(weight), axis=1))).sum(axis=1)
    assert fields["cross_entropy"] == pytest.approx(surprise.mean(), rel=1e-4)
    assert fields["train_loss"] + 0.1 / 60 * fields["norm2"] == pytest.approx(fits.objective)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"loss": "psi"}, "convex binary loss"),
        ({"loss": "llw"}, "convex binary loss"),
        ({"penalty": "l1"}, 'only the penalty "l2"'),
        ({"loss": {"formula": "max(-z, 0)"}}, "falls at z = 0"),
    ],
)
def test_what_an_angle_based_machine_cannot_take_is_refused(keys, message):
    given = {"loss": "hinge", "kernel": "linear", "lambdas": 1, "multiclass": "angle"}
    with pytest.raises(InputError, match=message):
        fit_path(X, CLASSES[3], **given | keys)


# No intercept


@pytest.mark.parametrize("name", CONVEX)
@pytest.mark.parametrize(
    ("kernel", "columns"),
    [(GAUSSIAN, 3), ("linear", 3), ("spline", 1), ({"name": "polynomial", "degree": 1}, 2)],
)
def test_a_fit_with_no_intercept_reaches_the_minimum_that_cvxpy_finds(name, kernel, columns):
    (loss, value), x, points = CONVEX[name], X[:, :columns], POINTS[:, :columns]
    keys = {"lambdas": LAMBDAS, "sample_weight": WEIGHT, "intercept": False}
    fits = fit_path(x, Y, loss=loss, kernel=kernel, **keys)
    assert not fits.status.any()
    assert not fits.intercept.any()
    least = least_objective(value, kernel, CLASSES[2], WEIGHT, LAMBDAS[1], False, x)[0]
    risk = LOSSES.build(loss).value(Y * fits.decision_function(x)) @ WEIGHT / len(X)
    assert fits.objective[1] == pytest.approx(least, rel=1e-6)
    assert risk + fits.lambdas * fits.norm2 == pytest.approx(fits.objective)
    f = pickle.loads(pickle.dumps(fits)).decision_function(points)
    assert f == pytest.approx(fits.coef @ KERNELS.build(kernel)(x, points))


@pytest.mark.parametrize("name", ["hinge", "logistic", "two kinks"])
@pytest.mark.parametrize(("penalty", "ratio"), [("l1", 1), ("elastic_net", 0.5), ("none", None)])
def test_a_sparse_fit_with_no_intercept_reaches_the_minimum(name, penalty, ratio):
    (loss, value), lam = CONVEX[name], None if ratio is None else 0.01
    fits = fit_path(X, Y, loss=loss, kernel="linear", penalty=penalty, lambdas=lam, intercept=False)
    beta = cp.Variable(3)
    size = (
        0 if ratio is None else lam * (ratio * cp.norm1(beta) + (1 - ratio) * cp.sum_squares(beta))
    )
    objective = cp.mean(value(cp.multiply(Y, X @ beta))) + size
    least = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    beta.value = fits.beta[0]
    assert [fits.objective[0], objective.value] == pytest.approx([least, least], rel=1e-6)
    assert (fits.status[0], fits.intercept[0]) == (0, 0)


def test_a_constant_column_that_is_free_stands_for_the_intercept():
    keys = {"loss": "logistic", "kernel": "linear", "penalty": "scad", "lambdas": 0.02}
    x = np.column_stack([X, np.ones(len(X))])
    ours = fit_path(x, Y, penalty_weights=[1, 1, 1, 0], intercept=False, **keys)
    theirs = fit_path(X, Y, **keys)
    assert ours.beta[0] == pytest.approx([*theirs.beta[0], *theirs.intercept], abs=1e-5)


@pytest.mark.parametrize("loss", ["llw", "weston_watkins", "crammer_singer"])
@pytest.mark.parametrize("kernel", ["linear", GAUSSIAN])
def test_a_joint_machine_with_no_intercepts_reaches_the_minimum(loss, kernel):
    labels, F = CLASSES[3], features(kernel)
    fits = fit_path(X, labels, loss=loss, kernel=kernel, lambdas=LAMBDAS, intercept=False)
    theta, own = cp.Variable((F.shape[1], 3)), np.eye(3)[labels]
    f = F @ theta
    lead = f - cp.sum(cp.multiply(f, own), axis=1, keepdims=True)
    total = {
        "llw": cp.sum(cp.multiply(1 - own, cp.pos(f + 0.5))),
        "weston_watkins": cp.sum(cp.multiply(1 - own, cp.pos(lead + 2))),
        "crammer_singer": cp.sum(cp.max(lead + 1 - own, axis=1)),
    }[loss]
    objective = total / len(X) + LAMBDAS[1] / 2 * cp.sum_squares(theta)
    least = cp.Problem(cp.Minimize(objective), [cp.sum(theta, axis=1) == 0]).solve(cp.CLARABEL)
    assert fits.objective[1] == pytest.approx(least, rel=1e-6)
    assert not fits.status.any()
    assert not fits.intercept.any()


def test_the_hard_margin_with_no_intercept_needs_a_plane_through_the_origin():
    keys = {"loss": "hard_margin", "kernel": "linear", "lambdas": None, "intercept": False}
    assert fit_path([-4, 2], [-1, 1], **keys).beta.item() == pytest.approx(0.5)
    with pytest.warns(RuntimeWarning, match="not separable"):
        fit_path([1, 2], [-1, 1], **keys)


@pytest.mark.parametrize("loss", ["sigmoid", "psi"])
def test_a_bounded_loss_with_no_intercept_reaches_a_local_minimum(loss):
    x, value = X - 0.4, LOSSES.build(loss).value
    fits = fit_path(x, Y, loss=loss, kernel="linear", lambdas=0.01, intercept=False)

    def objective(beta):
        return value(Y * (x @ beta)).mean() + 0.01 * beta @ beta

    near = fits.beta[0] + 1e-3 * np.eye(4, 3)
    found = minimize(
        objective, fits.beta[0], method="Nelder-Mead", options={"initial_simplex": near}
    )
    assert fits.status[0] == 2
    assert [objective(fits.beta[0]), found.fun] == pytest.approx([fits.objective[0]] * 2)


@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_each_column_of_a_reduction_has_no_intercept_even_for_a_missing_class(penalty):
    keys = {"loss": "squared", "kernel": "linear", "penalty": penalty, "intercept": False}
    fits = fit_path(X, 2 * CLASSES[2], lambdas=1e-12, multiclass="one_vs_rest", **keys)
    targets = 2 * np.eye(3)[2 * CLASSES[2]] - 1
    assert fits.beta[0] == pytest.approx(np.linalg.lstsq(X, targets)[0], abs=1e-4)


def test_a_scenario_with_no_intercept_scales_without_centring_and_refits_each_point():
    method = {"loss": "squared", "kernel": "linear", "n_lambda": 2.0, "intercept": False}
    distribution = {"p": "expit(x1 - x2)", "dimension": 2}
    fields, x, y = scored(method | {"metrics": ["loo_loss"]}, distribution, 20)
    y, hat = 2 * y - 1, x @ np.linalg.solve(x.T @ x + 2 * np.eye(2), x.T)
    assert fields["loo_loss"] == pytest.approx(np.mean(((y - hat @ y) / (1 - hat.diagonal())) ** 2))
    scaled = method | {"standardize": True, "metrics": ["beta", "intercept"]}
    fields, x, _ = scored(scaled, distribution, 20)
    beta = np.linalg.solve(x.T @ x + 2 * np.diag(x.var(axis=0)), x.T @ y)
    assert fields["beta"].ravel() == pytest.approx(beta)
    assert not fields["intercept"].any()


@pytest.mark.parametrize(
    ("distribution", "target"),
    [
        # Least squares through the origin has β = E[x x']⁻¹ E[x y].
        ({"name": "gaussian_mixture", "means": [[1], [3]]}, [1 / 6]),
        ({"p": "x1", "dimension": 2}, [8 / 7, -6 / 7]),
    ],
)
def test_with_no_intercept_beta_aims_at_the_best_rule_through_the_origin(distribution, target):
    method = {"loss": "squared", "kernel": "linear", "n_lambda": 1, "intercept": False}
    fields = scored(method | {"metrics": ["beta", "beta_error"]}, distribution, 20)[0]
    miss = np.linalg.norm(fields["beta"].ravel() - target)
    assert fields["beta_error"] == pytest.approx(miss, abs=1e-3)


def test_the_classifier_takes_intercept():
    model = KernelClassifier("squared", "linear", lam=0.1, intercept=False).fit(X, Y)
    assert model.coef_[0] == pytest.approx(np.linalg.solve(X.T @ X + 4.8 * np.eye(3), X.T @ Y))


def negative_distance(s, t):
    return -np.abs(s[:, None] - t).sum(axis=-1)


@pytest.mark.parametrize("kernel", ["distance", negative_distance])
def test_a_conditionally_definite_kernel_is_refused_with_no_intercept(kernel):
    with pytest.raises(InputError, match="Keep the intercept"):
        fit_path(X, Y, loss="hinge", kernel=kernel, lambdas=1, intercept=False)
    with pytest.raises(InputError, match="Keep the intercept"):
        load_scenario(study({"kernel": kernel, "intercept": False}))
