"""No score rests on rounding, or on the other cells of a path."""

import numpy as np
import pytest

from helpers import group_of, scored, scored_in
from svmstudy import KernelClassifier, fit_path
from svmstudy.kernels import KERNELS
from svmstudy.learners import LambdaPath, Recipe, learner_for
from svmstudy.losses import LOSSES
from svmstudy.penalties import PENALTIES
from svmstudy.sources import Sample

THREE_VALUES = {"name": "randint", "low": 0, "high": 3}
ATOMS = {"p": "0.1 + 0.6*x - 0.1*x^2", "design": THREE_VALUES}
CUBE = {"p": "expit(x1 + 0.5*x2 - 1.5)", "design": THREE_VALUES, "dimension": 3}
THREE_CLASSES = {"p": ["0.6 - 0.25*x1", "0.3", "0.1 + 0.25*x1"], "design": THREE_VALUES}
RARE = {"name": "gaussians", "means": [[0, 0], [1.5, 1.5]], "shares": [0.98, 0.02]}
LINEAR = {"kernel": "linear", "n_lambda": None}


@pytest.mark.parametrize(
    ("method", "distribution"),
    [
        ({}, ATOMS),
        ({}, CUBE),
        ({"threshold": 1}, CUBE),
        ({"loss": "psi"}, CUBE),
        ({"penalty": "l1"}, CUBE),
        ({"penalty": "elastic_net"}, CUBE),
        ({"loss": "weston_watkins"}, {"p": ["x / 2", "0.5 - x / 2", "0.5"]}),
        ({"loss": "llw"}, THREE_CLASSES | {"dimension": 2}),
        ({"loss": "crammer_singer"}, THREE_CLASSES | {"dimension": 2}),
        ({"multiclass": "pairwise"}, THREE_CLASSES | {"dimension": 2}),
        ({"multiclass": "one_vs_rest"}, THREE_CLASSES | {"dimension": 2}),
    ],
)
def test_a_cell_scores_alone_as_it_does_on_a_path(method, distribution):
    ranked = ["auc"] if isinstance(distribution["p"], str) else []
    method = LINEAR | method | {"metrics": ["default", "cv_error", "n_selected", *ranked]}
    groups = [group_of(distribution, method | {"C": C}, points=64) for C in (1, [0.1, 0.5, 1])]
    for number in range(8):
        alone, on_path = (scored_in(group, 40, number)[0] for group in groups)
        for field in alone.keys() - {"gap", "n_support"}:
            assert alone[field][0] == pytest.approx(on_path[field][2], abs=1e-7), field


@pytest.mark.parametrize("lambdas", [[0.01], [1, 0.1, 0.01]])
def test_an_atom_on_the_boundary_has_f_exactly_zero_and_the_lower_class(lambdas):
    """By symmetry the fit is -1 at 0.1 and +1 at 0.7."""
    x, y = np.repeat([0.1, 0.4, 0.7], [7, 4, 9]), np.repeat([-1, 1], [9, 11])
    fits = fit_path(x, y, loss="hinge", kernel="linear", lambdas=lambdas)
    assert fits.decision_function([0.1, 0.7])[-1] == pytest.approx([-1, 1])
    assert fits.decision_function([0.4])[-1] == 0
    for sign in (1, -1):
        model = KernelClassifier(kernel="linear", lam=0.01).fit(x[:, None], sign * y)
        assert model.predict([[0.4]]) == -1


def test_a_constant_fit_ranks_nothing_selects_nothing_and_has_no_direction():
    method = LINEAR | {"C": 1, "metrics": ["default", "auc", "n_selected", "angle", "beta"]}
    group = group_of(RARE, method, n=400, points=256)
    fits = [scored_in(group, 400, number)[0] for number in range(8)]
    constant = [fields for fields in fits if fields["norm2"] < 1e-12]
    assert len(constant) > 3
    for fields in constant:
        assert (fields["auc"], fields["n_selected"], fields["angle"]) == (0.5, 0, 90)
        assert not fields["beta"].any()
        assert fields["risk"] == pytest.approx(0.02)


def test_a_fit_that_a_large_penalty_has_shrunk_keeps_its_ranking_and_its_slopes():
    method = LINEAR | {
        "loss": "logistic",
        "C": [1e-8, 1e-6],
        "metrics": ["default", "auc", "n_selected"],
    }
    fields = scored(method, RARE | {"shares": [0.7, 0.3]}, 100, points=1024)[0]
    assert fields["auc"][0] == pytest.approx(fields["auc"][1], abs=1e-3)
    assert fields["auc"][0] > 0.9
    assert fields["n_selected"].tolist() == [2, 2]


@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_a_smooth_loss_takes_the_midpoint_of_an_interval_of_intercepts(penalty):
    """With equal classes and all margins on the straight piece, b changes nothing."""
    x, y = np.array([0, 1, 5, 2, 3, 9.0]), np.repeat([-1, 1], 3)
    fits = fit_path(x, y, loss="lum", kernel="linear", penalty=penalty, lambdas=[20, 200])
    h = np.outer(fits.beta, x)
    assert fits.intercept == pytest.approx(-(h[:, :3].min(1) + h[:, 3:].max(1)) / 2, abs=1e-9)


@pytest.mark.parametrize(
    "recipe",
    [{"standardize": True}, {}, {"penalty": PENALTIES.build("none")}],
    ids=["scaled", "plain", "unpenalised"],
)
def test_a_column_that_is_constant_but_for_rounding_is_constant(recipe):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=40)
    clean = np.column_stack([rng.normal(labels), np.full(40, 0.3)])
    rounded = clean.copy()
    rounded[7, 1] = 0.1 + 0.2
    learner = learner_for(Recipe(LOSSES.build("logistic"), 2, **recipe))
    path = LambdaPath(KERNELS.build("linear"), np.ones(1), 40)
    ours, wanted = (learner.fit([Sample(x, labels)], path)[0] for x in (rounded, clean))
    assert ours.values(rounded) == pytest.approx(wanted.values(clean))
    assert ours.slopes()[0, 1, 0] == 0
