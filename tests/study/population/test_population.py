import cvxpy as cp
import numpy as np
import pytest
from scipy.special import xlogy

from svmstudy import population
from svmstudy.contracts import loss_breaches
from svmstudy.losses import LOSSES, MarginLoss
from svmstudy.losses.minimise import minimise_conditional_risk

FITTED = [
    name
    for name in LOSSES.factories
    if isinstance(LOSSES.build(name), MarginLoss) and name != "hard_margin"
]
POWERS = [{"name": name, "q": q} for name in ("hinge", "absolute") for q in (1.5, 2, 3)]
OTHERS = [
    *({"name": "lum", "a": a, "c": c} for a, c in [(0.3, 0), (1000, 0), (2, 50)]),
    *({"name": "huber", "delta": delta} for delta in (0.3, 1.5, 4)),
    *({"name": "truncated_hinge", "s": s} for s in (0, -3)),
    *({"name": "pinball", "tau": tau} for tau in (0, 1)),
]
P = np.array([0.03, 0.2, 0.45, 0.6, 0.9])
T = np.linspace(0, 1, 11)


@pytest.mark.parametrize("loss", [*FITTED, *POWERS, *OTHERS], ids=str)
def test_every_loss_keeps_the_contract(loss):
    assert not list(loss_breaches(LOSSES.build(loss)))


@pytest.mark.parametrize("loss", [*FITTED, *POWERS, *OTHERS], ids=str)
def test_closed_form_targets_equal_numerical_minimisers(loss):
    built = LOSSES.build(loss)
    assert built.target(P) == pytest.approx(minimise_conditional_risk(built.value, P), abs=1e-6)
    if built.determines_p:
        assert built.probability(built.target(P)) == pytest.approx(P)


@pytest.mark.parametrize(
    ("loss", "assumptions", "c"),
    [
        ("hinge", (True, True, False), 1),
        ({"name": "hinge", "q": 1.5}, (True, True, False), 1),
        ({"name": "hinge", "q": 3}, (True, True, False), 2),
        ("squared", (True, True, True), 1),
        ("logistic", (True, True, True), 0.5),
        ("deviance", (True, True, True), 1),
        ("exponential", (True, True, True), 1),
        ("arc_x4", (True, True, False), 4),
        ("huber", (True, True, False), 1),
        ("pinball", (True, True, False), 1),
        ("truncated_hinge", (True, True, False), 1),
        ("sigmoid", (True, True, False), 0),
        ("psi", (True, False, False), 1),
        ("zero_one", (True, False, False), np.inf),
    ],
    ids=str,
)
def test_the_standard_losses_are_consistent_with_their_known_constants(loss, assumptions, c):
    found = population.properties(loss)
    assert found.fisher_consistent
    assert (found.assumption_i, found.assumption_ii, found.assumption_iii) == assumptions
    assert found.c == pytest.approx(c, rel=1e-5)


def test_the_perceptron_loss_is_not_consistent():
    class Perceptron:
        def value(self, z):
            return np.maximum(-z, 0)

    assert not population.properties(Perceptron()).fisher_consistent
    assert population.psi_transform(Perceptron(), T) == pytest.approx(0 * T)


@pytest.mark.parametrize(
    ("loss", "psi"),
    [
        *((name, T) for name in ("hinge", "absolute", "sigmoid", "psi", "zero_one")),
        ("squared", T**2),
        ("exponential", 1 - np.sqrt(1 - T**2)),
        ("logistic", (xlogy(1 + T, 1 + T) + xlogy(1 - T, 1 - T)) / 2),
    ],
)
def test_psi_transforms_equal_their_closed_forms(loss, psi):
    assert population.psi_transform(loss, T) == pytest.approx(psi, abs=1e-9)


def test_ties_and_infinite_minimisers_are_reported():
    hinge = population.minimiser("hinge", [0.5, 0.7, 1])
    assert (hinge.low.tolist(), hinge.high.tolist()) == ([-1, 1, 1], [1, 1, np.inf])
    assert population.minimiser("logistic", [0, 1]).value.tolist() == [-np.inf, np.inf]


def test_lemma_5_llw_targets_the_code_of_the_class_of_least_cost():
    p = np.random.default_rng(0).dirichlet(np.ones(4), 200)
    found = population.class_minimiser("llw", p)
    assert found.value == pytest.approx((4 * np.eye(4)[p.argmax(axis=1)] - 1) / 3)
    cost = np.random.default_rng(1).uniform(0.5, 2, (4, 4)) * (1 - np.eye(4))
    with_costs = population.class_minimiser("llw", p, cost=cost)
    assert (with_costs.value.argmax(axis=1) == (p @ cost).argmin(axis=1)).all()
    assert with_costs.consistent.all()


def test_lemma_6_weston_watkins_ties_the_two_likelier_classes():
    found = population.class_minimiser("weston_watkins", [0.2, 0.36, 0.44])
    assert found.value - found.value.max() + 1 == pytest.approx([-1, 1, 1])
    assert not found.consistent


@pytest.mark.parametrize("machine", ["llw", "weston_watkins", "crammer_singer"])
@pytest.mark.parametrize("k", [2, 3, 5])
def test_class_minimisers_reach_the_linear_programmes_minimum(machine, k):
    f = cp.Variable(k)
    for p in np.random.default_rng(k).dirichlet(np.ones(k), 4):
        rivals = [[j for j in range(k) if j != y] for y in range(k)]
        losses = {
            "llw": [cp.sum(cp.pos(f[r] + 1 / (k - 1))) for r in rivals],
            "weston_watkins": [cp.sum(cp.pos(f[r] - f[y] + 2)) for y, r in enumerate(rivals)],
            "crammer_singer": [cp.max(cp.pos(f[r] - f[y] + 1)) for y, r in enumerate(rivals)],
        }
        risk = p @ cp.hstack(losses[machine])
        least = cp.Problem(cp.Minimize(risk), [cp.sum(f) == 0]).solve(cp.CLARABEL)
        f.value = population.class_minimiser(machine, p).value
        assert risk.value == pytest.approx(least, abs=1e-6)


def test_the_simplex_maps_show_where_each_machine_fails():
    p, _ = population.simplex_map("llw")
    _, second, first = np.sort(p, axis=1).T
    expected = {
        "llw": first < 0,
        "pairwise": first < 0,
        "one_vs_rest": first < 0.5,
        "crammer_singer": first < 0.5,
        "weston_watkins": (first < 0.5) & (second > 1 / 3),
    }
    for machine, fails in expected.items():
        assert (population.simplex_map(machine)[1] == fails).all()
    assert not population.simplex_map("one_vs_rest", loss="logistic")[1].any()
