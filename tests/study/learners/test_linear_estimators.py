"""An estimator with coefficients is scored as a linear rule."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, PolynomialFeatures, StandardScaler

import svmstudy
from helpers import estimator, group_of, scored, study
from own_methods import (
    TWO,
)
from svmstudy import InputError


def test_an_estimator_that_may_not_be_linear_is_marked_as_scored_on_points():
    curved = make_pipeline(PolynomialFeatures(), LogisticRegression())
    assert group_of(TWO, estimator(curved)).is_noisy("risk")
    assert not group_of(TWO, {"kernel": "linear"}).is_noisy("risk")


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), SelectKBest(k=2), LogisticRegression()),
        make_pipeline(MinMaxScaler(), RFE(LogisticRegression(), n_features_to_select=2)),
    ],
)
def test_an_estimator_with_coefficients_is_a_linear_rule(model):
    fields, x, labels = scored(estimator(model, metrics=["risk", "beta", "n_selected"]), TWO, 40)
    model.fit(x, labels)
    at_origin, *at_axes = model.decision_function(np.vstack([np.zeros(3), np.eye(3)]))
    beta = np.array(at_axes) - at_origin
    assert fields["beta"][0] == pytest.approx(beta, abs=1e-9)
    assert fields["n_selected"] == 2
    centres = at_origin * np.array([1, -1]) - beta.sum() * 2 / 3**0.5
    assert fields["risk"] == pytest.approx(norm.cdf(centres / np.linalg.norm(beta)).mean())


def test_an_estimator_that_is_not_linear_has_no_coefficients():
    with pytest.raises(InputError, match='"beta" has no meaning'):
        group_of(TWO, estimator(KNeighborsClassifier(), metrics="beta"))
    curved = make_pipeline(PolynomialFeatures(), LogisticRegression())
    with pytest.raises(InputError, match="beta needs a linear rule"):
        svmstudy.check(study(estimator(curved, metrics="beta"), TWO))
