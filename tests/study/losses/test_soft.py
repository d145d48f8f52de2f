import cvxpy as cp
import numpy as np
import pytest

from helpers import tent_sample
from svmstudy import Status, fit_path, population
from svmstudy.losses import LOSSES

Z = np.linspace(-3, 6, 37)


def test_the_families_hold_their_known_members():
    value = population.loss_value
    assert value("dwd", Z) == pytest.approx(np.where(Z < 0.5, 1 - Z, 0.25 / np.maximum(Z, 0.5)))
    assert value({"name": "lum", "c": 1e4}, Z) == pytest.approx(value("hinge", Z), abs=1e-4)
    assert 10 * value({"name": "huber", "delta": 5}, Z) == pytest.approx(np.maximum(1 - Z, 0) ** 2)
    assert value({"name": "pinball", "tau": 1}, Z) == pytest.approx(value("absolute", Z))
    assert value({"name": "truncated_hinge", "s": 0}, Z) == pytest.approx(value("psi", Z))


@pytest.mark.parametrize("loss", ["dwd", {"name": "lum", "a": 5, "c": 0}, "huber"], ids=str)
def test_the_dual_is_the_least_of_the_tilted_loss(loss):
    built, z = LOSSES.build(loss), np.linspace(-2, 12, 140_001)
    a = np.array([0.02, 0.3, 0.9, 1.0])
    assert built.dual(a) == pytest.approx((built.value(z) + np.outer(a, z)).min(axis=1), abs=1e-8)


def test_a_fit_inside_the_jump_of_the_target_says_one_half():
    assert LOSSES.build("dwd").probability(np.array([-0.4, 0.5, 1])) == pytest.approx(
        [0.5, 0.5, 0.8]
    )


def test_a_slow_tail_still_leaves_no_risk_where_p_is_certain():
    assert population.minimiser({"name": "lum", "a": 0.05}, [0, 1]).risk.max() < 1e-14


def test_a_narrow_huber_corner_is_fitted_as_the_curve_it_is():
    (x, y), delta = tent_sample(40), 1e-4
    w, b, shortfall = cp.Variable(2), cp.Variable(), cp.Variable(40)
    x = np.column_stack([x, np.abs(x - 0.5)])
    objective = cp.sum(cp.huber(shortfall, delta)) / (80 * delta) + 1e-3 * cp.sum_squares(w)
    problem = cp.Problem(cp.Minimize(objective), [shortfall >= 1 - cp.multiply(y, x @ w + b)])
    fits = fit_path(x, y, loss={"name": "huber", "delta": delta}, kernel="linear", lambdas=1e-3)
    assert fits.status[0] == Status.CERTIFIED
    assert fits.objective[0] == pytest.approx(problem.solve(cp.CLARABEL), rel=1e-7)
