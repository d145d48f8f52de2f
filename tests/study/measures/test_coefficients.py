import numpy as np
import pytest

from helpers import scored, study
from svmstudy import InputError, fit_path, load_scenario, replay

LAMBDAS = [1.0, 0.2, 0.05]
L1 = {"kernel": "linear", "penalty": "l1", "n_lambda": None, "lambda": LAMBDAS}
ALL = {"metrics": ["default", "beta", "intercept", "angle"]}
PROBIT = {"p": "ndtr(3*x1 - 4*x3)", "dimension": 40, "design": "norm"}


def test_the_fields_follow_from_the_coefficients():
    found, x, y = scored(L1 | ALL, PROBIT, 300)
    fits = fit_path(x, y, loss="hinge", kernel="linear", penalty="l1", lambdas=LAMBDAS)
    assert found["beta"] == pytest.approx(fits.beta)
    assert found["intercept"] == pytest.approx(fits.intercept)
    chosen = [set(np.flatnonzero(row)) for row in fits.beta]
    assert found["n_selected"].tolist() == [len(each) for each in chosen]
    assert found["n_signal"].tolist() == [len(each & {0, 2}) for each in chosen]
    assert found["n_noise"].tolist() == [len(each - {0, 2}) for each in chosen]
    assert found["right_model"].tolist() == [each == {0, 2} for each in chosen] == [0, 1, 0]
    cosine = fits.beta[1:, [0, 2]] @ [0.6, -0.8] / np.linalg.norm(fits.beta[1:], axis=1)
    assert found["angle"] == pytest.approx([90, *np.degrees(np.arccos(cosine))])


@pytest.mark.parametrize(
    ("distribution", "used"),
    [
        ({"p": "expit(x2 * x4 + 0 * x1)", "dimension": 5, "design": "norm"}, [2, 4]),
        ({"p": "expit((x1 - 0.5) * (1 + x2))", "dimension": 2}, [1]),  # x2 moves p, not the rule
        ({"name": "twonorm", "dimension": 3, "noise_features": 2}, [1, 2, 3]),
        (
            {
                "name": "gaussians",
                "means": [[-1], [1]],
                "dimension": 6,
                "correlation": {"name": "ar1", "rho": 0.5},
            },
            [1, 2],  # the inverse of an AR(1) covariance is tridiagonal
        ),
    ],
)
def test_the_signal_is_what_the_bayes_rule_uses(run, distribution, used):
    results = run(study(L1 | {"metrics": ["default", "beta"]}, distribution, n=20))["d/m"]
    assert results["feature"][results["bayes_uses"] == 1].values.tolist() == used


def test_coefficients_of_a_standardized_fit_are_in_the_units_of_x():
    wide = PROBIT | {"design": {"name": "norm", "scale": 5}}
    found, x, y = scored(L1 | ALL | {"standardize": True}, wide, 60)
    z = (x - x.mean(0)) / x.std(0)
    fits = fit_path(z, y, loss="hinge", kernel="linear", penalty="l1", lambdas=LAMBDAS)
    f = found["beta"] @ x.T + found["intercept"][:, None]
    assert f == pytest.approx(fits.decision_function(z), abs=1e-7)


@pytest.mark.slow
def test_a_swept_penalty_is_kept_for_k_classes_and_replays(run, tmp_path):
    method = L1 | {"penalty": {"name": "elastic_net", "l1_ratio": [0.5, 1]}}
    method |= {"multiclass": "one_vs_rest", "metrics": ["default", "beta", "cv_error"]}
    three = {"name": "gaussians", "means": [[2, 0], [0, 2], [-2, -2]], "noise_features": 3}
    results = run(study(method, three, n=30, points=256))["d/m"]
    assert results["penalty_l1_ratio"].attrs["role"] == "kept"
    assert (results["status"] == 0).all()
    assert (results["n_selected"] == (results["beta"] != 0).any("column").sum("feature")).all()
    again = replay(next(tmp_path.glob("*.zarr")), "d/m", n=30, replicate=1)
    assert (again["beta"] == results["beta"].sel(n=30, replicate=1)).all()


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (L1 | {"kernel": "gaussian"}, 'needs kernel = "linear"'),
        (L1 | {"penalty": "none"}, "has no size"),
        (L1 | {"penalty": 0.1}, 'is given as "lambda"'),
        (L1 | {"loss": "psi"}, "not convex"),
        ({"kernel": "gaussian", "metrics": ["default", "beta"]}, "linear kernel"),
    ],
)
def test_a_scenario_that_cannot_have_them_says_why(method, message):
    with pytest.raises(InputError, match=message):
        load_scenario(study(method, PROBIT))
