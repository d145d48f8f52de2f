"""The fields of a linear fit f = b + β·x: its coefficients, and the variables that it selects."""

import numpy as np

from ..errors import require
from ..numerics import BoolArray, FloatArray
from ..sources.bayes_rule import BayesRule
from .base import measure
from .case import Case
from .needs import SLOPES, Need
from .targets import beta_target
from .trial import Trial

KNOWN_SIGNAL = Need(
    "a known p, which reads at most 1,000 coordinates unless the classes are Gaussian with one "
    "covariance",
    lambda case: case.source.bayes_rule is not None,
)
LINEAR_BAYES_RULE = Need(
    "a Bayes rule that is linear", lambda case: _bayes_rule(case).direction is not None
)
ONE_COLUMN = Need("a binary machine, on two classes", lambda case: case.columns == 1)
TARGET = Need(
    'the key "beta_target", or else a convex binary loss whose population risk has a minimum that '
    "can be found: on Gaussian classes, or for a known p of at most 32 coordinates",
    lambda case: beta_target(case) is not None,
)
OWN_FUNCTION = Need(
    'a function of your own that returns "beta_se"', lambda case: case.learner.recipe.own_function
)
SELECTION = {"needs": [SLOPES, KNOWN_SIGNAL], "oracle": True, "default_if_sparse": True}


def _bayes_rule(case: Case) -> BayesRule:
    rule = case.source.bayes_rule
    assert rule is not None
    return rule


def _slopes(trial: Trial) -> FloatArray:
    slopes = trial.fitted.slopes()
    assert slopes is not None
    return slopes


def _selected(trial: Trial) -> BoolArray:
    """With more than two classes, the variables that any column uses."""
    return np.asarray(_slopes(trial).any(axis=2))


def _features(case: Case) -> dict[str, range]:
    return {"feature": range(1, case.source.dimension + 1)}


def _columns(case: Case) -> dict[str, range]:
    return {"column": range(case.columns)} if case.columns > 1 else {}


def _without_lone_column(values: FloatArray) -> FloatArray:
    return values[..., 0] if values.shape[-1] == 1 else values


@measure("selected variables", needs=[SLOPES], better=None, default_if_sparse=True, shown="mean")
def n_selected(trial: Trial) -> FloatArray:
    return np.asarray(_selected(trial).sum(axis=1))


@measure("selected signal variables", better="higher", **SELECTION)
def n_signal(trial: Trial) -> FloatArray:
    return np.asarray(_selected(trial)[:, _bayes_rule(trial.case).uses].sum(axis=1))


@measure("selected noise variables", **SELECTION)
def n_noise(trial: Trial) -> FloatArray:
    return np.asarray(_selected(trial)[:, ~_bayes_rule(trial.case).uses].sum(axis=1))


@measure("share of right models", better="higher", shown="mean", **SELECTION)
def right_model(trial: Trial) -> FloatArray:
    return np.asarray((_selected(trial) == _bayes_rule(trial.case).uses).all(axis=1))


@measure(
    "angle to the Bayes rule, in degrees",
    needs=[SLOPES, ONE_COLUMN, KNOWN_SIGNAL, LINEAR_BAYES_RULE],
    oracle=True,
)
def angle(trial: Trial) -> FloatArray:
    """β = 0 counts as 90, the mean of a guess. An arc cosine would lose a small angle's digits."""
    slopes, direction = _slopes(trial)[..., 0], _bayes_rule(trial.case).direction
    assert direction is not None
    along = slopes @ direction
    across = np.linalg.norm(slopes - np.outer(along, direction), axis=1)
    return np.where(slopes.any(axis=1), np.degrees(np.arctan2(across, along)), 90.0)


def _bayes_coordinates(case: Case) -> dict[str, FloatArray]:
    rule = case.source.bayes_rule
    return {} if rule is None else {"bayes_uses": rule.uses.astype(float)}


@measure(
    "coefficient",
    needs=[SLOPES],
    better=None,
    axes=lambda case: _features(case) | _columns(case),
    coordinates=_bayes_coordinates,
)
def beta(trial: Trial) -> FloatArray:
    return _without_lone_column(_slopes(trial))


@measure("intercept", needs=[SLOPES], better=None, axes=_columns)
def intercept(trial: Trial) -> FloatArray:
    origin = np.zeros((1, trial.case.source.dimension))
    return _without_lone_column(trial.fitted.values(origin)[:, 0])


def _miss(trial: Trial) -> FloatArray:
    return np.asarray(_slopes(trial)[..., 0] - beta_target(trial.case))


@measure(
    "distance of β from its target", needs=[SLOPES, ONE_COLUMN, TARGET], oracle=True, shown="rate"
)
def beta_error(trial: Trial) -> FloatArray:
    return np.asarray(np.linalg.norm(_miss(trial), axis=1))


@measure(
    "coverage of the coefficient",
    needs=[SLOPES, ONE_COLUMN, TARGET, OWN_FUNCTION],
    oracle=True,
    better=None,
    axes=_features,
    coordinates=lambda case: {"beta_target": np.asarray(beta_target(case))},
)
def beta_covered(trial: Trial) -> FloatArray:
    miss, errors = _miss(trial), trial.fitted.slope_errors()
    if errors is None:
        require(
            trial.fitted.sample.has_one_class, 'beta_covered needs the key "beta_se" in the dict'
        )
        return miss * np.nan
    return np.where(np.isnan(errors[..., 0]), np.nan, np.abs(miss) <= 1.96 * errors[..., 0])
