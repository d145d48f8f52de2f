import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from helpers import estimator, scored, study
from svmstudy import InputError, load_scenario
from svmstudy.experiment.paths import fit_trials
from svmstudy.learners import Fitted
from svmstudy.learners.standardized import Scaling
from svmstudy.learners.wrappers import WrappedFit

UNEVEN = {"name": "gaussians", "means": [[0, 500], [1, 700]], "covariances": [[1, 4e4], [1, 4e4]]}
RIDGE = {"loss": "squared", "kernel": "linear", "n_lambda": 8, "standardize": True}


def test_a_linear_fit_and_its_folds_equal_a_pipeline_with_a_scaler():
    group = load_scenario(study(RIDGE, UNEVEN, n=30)).groups[0]
    (trial,) = fit_trials(group, 0, [group.replicate(0, 30, 0)], [{}])
    x, y = trial.replicate.sample.x, 2.0 * trial.labels - 1
    pipeline = make_pipeline(StandardScaler(), Ridge(8)).fit(x, y)
    assert trial.fitted.values(x + 1)[0, :, 0] == pytest.approx(pipeline.predict(x + 1))
    assert trial.fitted.slopes()[0, :, 0] == pytest.approx(pipeline[1].coef_ / pipeline[0].scale_)
    by_fold = cross_val_predict(pipeline, x, y, cv=PredefinedSplit(trial.replicate.folds))
    assert trial.cross_validation.values[0, :, 0] == pytest.approx(by_fold)
    left_out = cross_val_predict(pipeline, x, y, cv=LeaveOneOut())
    assert trial.left_out.values[0, :, 0] == pytest.approx(left_out)


def test_an_estimator_scores_as_its_pipeline_does():
    asked = {"metrics": ["default", "cv_error"]}
    method = estimator(KNeighborsClassifier(), standardize=True, **asked)
    ours = scored(method, UNEVEN, 40, points=256)[0]
    piped = estimator(make_pipeline(StandardScaler(), KNeighborsClassifier()), **asked)
    assert ours == scored(piped, UNEVEN, 40, points=256)[0]
    assert ours != scored(method | {"standardize": False}, UNEVEN, 40, points=256)[0]


@pytest.mark.parametrize(
    "method", [{"loss": "llw"}, {"multiclass": "pairwise"}, {"multiclass": "one_vs_rest"}]
)
def test_in_one_dimension_it_equals_a_kernel_as_wide_as_the_deviation(method):
    classes = {"name": "three_classes"}
    method = method | {"n_lambda": 0.1}
    kernel = {"name": "gaussian", "sigma": 0.3}
    ours, x, _ = scored(method | {"kernel": kernel, "standardize": True}, classes, 30)
    plain = scored(method | {"kernel": kernel | {"sigma": 0.3 * x.std()}}, classes, 30)[0]
    for field in ("risk", "objective", "train_error"):
        assert ours[field] == pytest.approx(plain[field], rel=1e-5)


def test_a_constant_column_becomes_exactly_zero():
    x = np.column_stack([np.full(7, 0.1), np.arange(7.0)])
    assert Scaling.of(x)(x).T.tolist() == [[0] * 7, [-1.5, -1, -0.5, 0, 0.5, 1, 1.5]]


def test_a_spline_is_refused_since_the_points_leave_its_cube():
    with pytest.raises(InputError, match="with standardize = true, the spline kernel"):
        load_scenario(study({"standardize": True}))


def test_every_method_of_a_fitted_path_is_passed_on():
    """One that is inherited would answer in the wrong units, or not at all."""
    assert {name for name in vars(Fitted) if name[0] != "_"} - {"side_by_side"} <= {
        *vars(WrappedFit)
    }
