"""Status 0 is a proof: with a user's kernel, with a user's loss, and far from the origin."""

import pickle
import warnings
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from helpers import study, tent_sample
from svmstudy import KernelClassifier, Status, fit_path, replay
from svmstudy.kernels import KERNELS
from svmstudy.losses import LOSSES, MarginLoss
from svmstudy.losses.power import Hinge

MACHINES = [
    *({"loss": loss} for loss in ("hinge", "squared", "logistic", "psi", "llw")),
    *({"loss": "hinge", "multiclass": scheme} for scheme in ("one_vs_rest", "pairwise")),
]


def plane(n, machine=None, dimension=2):
    rng = np.random.default_rng(0)
    x = np.round(rng.normal(size=(n, dimension)) * 1024) / 1024  # so that a shift is exact
    many = machine and (machine["loss"] == "llw" or "multiclass" in machine)
    return x, np.digitize(x[:, 0] + rng.normal(size=n) / 2, [-0.5, 0.5] if many else [0])


def gaussian(s, t):
    return np.exp(-np.square(s[:, None] - t).sum(axis=-1) / 2)


def single_precision(s, t):
    return gaussian(s, t).astype(np.float32)


def hyperbolic(s, t):
    return np.tanh(0.5 * s @ t.T + 0.2)


@pytest.mark.filterwarnings("ignore:.*did not reach")
class TestOwnKernels:
    @pytest.mark.parametrize("machine", MACHINES, ids=str)
    def test_an_indefinite_kernel_is_never_certified(self, machine):
        with pytest.warns(RuntimeWarning, match="negative eigenvalue"):
            fits = fit_path(*plane(60, machine), kernel=hyperbolic, lambdas=1.0, **machine)
        assert (fits.status[0], fits.gap[0]) == (Status.INEXACT, np.inf)

    def test_the_classifier_warns_of_an_indefinite_kernel(self):
        with pytest.warns(RuntimeWarning, match="not positive semi-definite"):
            model = KernelClassifier("hinge", hyperbolic, 1e-3).fit(*plane(400))
        assert model.fits_.status[0] == Status.INEXACT

    def test_a_kernel_in_single_precision_is_not_certified(self):
        with pytest.warns(RuntimeWarning, match="float64"):
            fits = fit_path(*plane(150), loss="hinge", kernel=single_precision, lambdas=1e-12)
        assert fits.status[0] == Status.INEXACT

    @pytest.mark.parametrize("symmetric", [True, False])
    def test_one_bad_entry_that_a_low_rank_factor_never_reads_is_found(self, symmetric):
        x, y = tent_sample(400)

        def kernel(s, t):
            bad = (s == x[7]) & (x[11] == t.T) | symmetric & (s == x[11]) & (x[7] == t.T)
            return gaussian(s, t) + 0.01 * bad

        with pytest.warns(RuntimeWarning, match="not positive semi-definite"):
            fits = fit_path(x, y, loss="squared", kernel=kernel, lambdas=1e-2)
        assert fits.status[0] == Status.INEXACT

    @pytest.mark.parametrize("loss", ["hinge", "logistic"])
    @pytest.mark.parametrize("n", [100, 700])
    def test_rounding_in_a_sound_kernel_costs_no_certificate(self, loss, n):
        own, twin = (
            fit_path(*tent_sample(n), loss=loss, kernel=kernel, lambdas=2.0**-12 / n)
            for kernel in (lambda s, t: rbf_kernel(s, t, 50), {"name": "gaussian", "sigma": 0.1})
        )
        assert own.status[0] == Status.CERTIFIED
        assert own.objective == pytest.approx(twin.objective, rel=1e-7)


@pytest.mark.parametrize("machine", MACHINES, ids=str)
@pytest.mark.parametrize(
    ("kernel", "n", "dimension"),
    [("linear", 90, 2), ("linear", 30, 100), ("gaussian", 60, 5), ("matern", 60, 2)],
)
def test_a_shift_of_x_changes_no_fit(machine, kernel, n, dimension):
    x, y = plane(n, machine, dimension)
    near, far = (
        fit_path(x + shift, y, kernel=kernel, lambdas=[1e-2, 1e-6], **machine) for shift in (0, 1e7)
    )
    assert far.status.tolist() == near.status.tolist()
    assert Status.INEXACT not in far.status
    assert far.objective == pytest.approx(near.objective, rel=2e-7)
    restored = pickle.loads(pickle.dumps(far))
    assert restored.decision_function(x + 1e7) == pytest.approx(near.decision_function(x), abs=1e-5)


@pytest.mark.parametrize(("shift", "lam"), [(1e5, 1e-5), (2000, 1e-8)])
def test_least_squares_far_from_the_origin_is_the_ridge_line(shift, lam):
    x, y = tent_sample(200)
    x += shift
    centred = x - x.mean()
    line = y.mean() + centred * (centred @ y) / (centred @ centred + 200 * lam)
    fits = fit_path(x, y, loss="squared", kernel="linear", lambdas=lam)
    assert fits.status[0] == Status.CERTIFIED
    assert fits.decision_function(x)[0] == pytest.approx(line, abs=1e-8)


@pytest.mark.parametrize("kernel", ["linear", {"name": "polynomial", "degree": 1}], ids=str)
def test_the_intercept_of_a_linear_fit_belongs_to_the_uncentred_kernel(kernel):
    x, y = plane(50)
    x += 30
    fits = fit_path(x, y, loss="hinge", kernel=kernel, lambdas=1e-2)
    expanded = fits.intercept + fits.coef @ KERNELS.build(kernel)(x, x)
    assert expanded == pytest.approx(fits.decision_function(x), abs=1e-9)


@pytest.mark.parametrize("shift", [2000, 1e7])
@pytest.mark.parametrize(("loss", "classes"), [("hinge", 2), ("logistic", 2), ("llw", 3)])
@pytest.mark.parametrize("dimension", [3, 200])
def test_the_intercept_and_the_slopes_give_f_far_from_the_origin(shift, loss, classes, dimension):
    y = np.arange(60) % classes
    x = np.random.default_rng(0).normal(size=(60, dimension)) + y[:, None] + shift
    fits = fit_path(x, y, loss=loss, kernel="linear", lambdas=1e-4)
    line = fits.intercept[0] + x @ fits.beta[0]
    assert line == pytest.approx(fits.decision_function(x)[0], abs=1e-13 * shift)


@pytest.mark.filterwarnings("ignore:.*did not reach")
@pytest.mark.parametrize("loss", ["hinge", "squared", "logistic"])
@pytest.mark.parametrize("shift", [30, 300, 2000])
def test_a_polynomial_fit_far_from_the_origin_is_right_or_marked(loss, shift):
    x, y = tent_sample(100)
    x += shift
    kernel = {"name": "polynomial", "degree": 2}
    fits = fit_path(x, y, loss=loss, kernel=kernel, lambdas=np.logspace(0, -8, 5))
    for row in np.flatnonzero(fits.status == Status.CERTIFIED):
        features = np.column_stack([x * x, np.sqrt(2) * x, np.ones(100)]).astype(np.longdouble)
        weights = fits.coef[row] @ features
        losses = LOSSES.build(loss).value(y * (features @ weights + fits.intercept[row]))
        objective = losses.mean() + fits.lambdas[row] * weights @ weights
        assert fits.objective[row] == pytest.approx(objective, rel=2e-7)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["squared", "hinge", "logistic"])
@pytest.mark.parametrize("kernel", ["linear", {"name": "gaussian", "sigma": 0.3}], ids=str)
def test_a_stored_score_far_from_the_origin_is_that_of_the_fit_near_it(run, tmp_path, loss, kernel):
    line = {"p": "0.1 + 0.8 * (x - 100000)", "design": {"name": "uniform", "loc": 1e5}}
    method = {"loss": loss, "kernel": kernel}
    stored = run(study(method | {"n_lambda": 2e-3}, line, n=200), tmp_path / "far")["d/m"]
    sample = replay(tmp_path / "far", "d/m", n=200, replicate=0)
    fits = fit_path(sample["x"].values - 1e5, sample["y"].values, lambdas=1e-5, **method)
    t = (np.arange(10**5) + 0.5) / 10**5
    regret = 1.6 * np.abs(t - 0.5) * ((fits.decision_function(t)[0] > 0) != (t > 0.5))
    assert not stored["status"].any()
    assert stored["excess_risk"].values.flat[0] == pytest.approx(regret.mean(), rel=1e-3, abs=1e-7)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the kernel is not")
def test_a_study_never_certifies_a_kernel_that_is_indefinite_on_its_samples_alone(run):
    def kernel(s, t):
        return gaussian(s, t) - 0.1 * np.isclose(s, 0.35, 0, 1e-12) * np.isclose(
            t.T, 0.35, 0, 1e-12
        )

    tent = {"name": "tent", "design": "equidistant"}
    status = run(study({"kernel": kernel}, tent, n=[20, 21]))["d/m/status"]
    assert (status.sel(n=20) == Status.CERTIFIED).all()
    assert (status.sel(n=21) == Status.INEXACT).all()


@dataclass
class Lines:
    """The largest of the lines (height, slope), and at most `cap`."""

    lines: tuple
    cap: float = np.inf

    def value(self, z):
        return np.minimum(np.max([a + b * z for a, b in self.lines], axis=0), self.cap)


PIECES = {
    "pinball": ((1, -1), (-0.5, 0.5)),
    "late hinge": ((2.3, -1), (0, 0)),
    "raised, with an odd kink": ((1, -3), (0.1 * np.pi, 0)),
    "double hinge": ((1, -4), (1, -1), (0, 0)),
    "insensitive": ((0.7, -1), (0, 0), (-1.3, 1)),
}


@pytest.mark.parametrize("name", PIECES)
@pytest.mark.parametrize("operator", ["auto", "low_rank"])
def test_a_piecewise_linear_loss_reaches_a_conic_solvers_objective(name, operator):
    (x, y), kernel = tent_sample(40), {"name": "matern", "sigma": 0.3}
    root = np.linalg.cholesky(KERNELS.build(kernel)(x[:, None], x[:, None]))
    theta = cp.Variable(40)
    z = cp.multiply(y, root @ theta + cp.Variable())
    loss = cp.sum(cp.maximum(*(a + b * z for a, b in PIECES[name]))) / 40
    best = cp.Problem(cp.Minimize(loss + 1e-3 * cp.sum_squares(theta))).solve(cp.CLARABEL)
    fits = fit_path(x, y, loss=Lines(PIECES[name]), kernel=kernel, lambdas=1e-3, operator=operator)
    assert fits.status[0] == Status.CERTIFIED
    assert fits.objective[0] == pytest.approx(best, rel=1e-6)
    reached = Lines(PIECES[name]).value(y * fits.decision_function(x)).mean()
    assert reached + 1e-3 * fits.norm2[0] == pytest.approx(best, rel=1e-6)


def test_a_loss_that_borrows_the_hinges_solver_is_fitted_as_itself():
    class Late(Hinge):
        def value(self, margin):
            return np.maximum(2 - margin, 0)

    late = fit_path(*tent_sample(50), loss=Late(), kernel="spline", lambdas=1e-4)
    hinge = fit_path(*tent_sample(50), loss="hinge", kernel="spline", lambdas=2e-4)
    assert late.objective == pytest.approx(2 * hinge.objective)


@pytest.mark.parametrize("claim", ["box", "ramp", "quadratic", "smooth_dual", "hard_margin"])
def test_a_solver_refuses_a_loss_that_lacks_what_it_needs(claim):
    class Curved(MarginLoss):
        structure = claim

        def value(self, margin):
            return np.exp(-margin)

    with pytest.raises(ValueError, match=f'the structure "{claim}" must be'):
        fit_path(*tent_sample(20), loss=Curved(), kernel="spline", lambdas=1e-4)


@pytest.mark.parametrize("cap", [1, 2])
def test_a_truncated_hinge_ends_at_a_local_minimum_of_its_own(cap):
    (x, y), loss = plane(100), Lines(((1, -1), (0, 0)), cap)
    y = (2 * y - 1) * np.where(np.arange(100) < 10, -1, 1)
    fits = fit_path(x, y, loss=loss, kernel="linear", lambdas=1e-3)
    line = np.append(fits.coef[0] @ x, fits.intercept)
    nearby = line + np.random.default_rng(0).normal(size=(300, 3)) * 1e-4
    objectives = [
        loss.value(y * (x @ each[:2] + each[2])).mean() + 1e-3 * each[:2] @ each[:2]
        for each in (line, *nearby)
    ]
    assert fits.status[0] == Status.NO_CERTIFICATE
    assert fits.objective[0] == pytest.approx(objectives[0])
    assert np.argmin(objectives) == 0


class Squares:
    def value(self, z):
        return (1 - z) ** 2

    def derivative(self, z):
        return 2 * (z - 1)

    def second_derivative(self, z):
        return 2


def test_a_wrong_derivative_is_not_certified():
    class Wrong(Squares):
        def derivative(self, z):
            return 2 * (z - 1.01)

    with pytest.warns(RuntimeWarning, match="did not reach"):
        fits = fit_path(*tent_sample(50), loss=Wrong(), kernel="spline", lambdas=1e-4)
    assert fits.status[0] == Status.INEXACT


def test_a_corner_between_curves_is_warned_of_before_any_work():
    class Cornered(Squares):
        def value(self, z):
            return super().value(z) + np.abs(z - 0.3)

        def derivative(self, z):
            return super().derivative(z) + np.sign(z - 0.3)

        def second_derivative(self, z):
            raise AssertionError("the fit has begun")

    with warnings.catch_warnings(action="error"):
        with pytest.raises(RuntimeWarning, match=r"corner at z = 0\.3 "):
            fit_path(*tent_sample(50), loss=Cornered(), kernel="spline", lambdas=1e-4)
        fit_path(*tent_sample(50), loss=Squares(), kernel="spline", lambdas=1e-4)
