"""What a user's own metric may take and return."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from helpers import estimator, scored, study
from svmstudy import InputError, fit_path, load_scenario

U = (np.arange(100_000) + 0.5) / 100_000


def above(f, p, x, level=0.0):
    return f > level


def upper_decile(f, p, x):
    return np.quantile(f, 0.9)


def smallest_margin(fit, sample):
    return (sample.y * fit.decision_function(sample.x)).min()


def at_bound(fit, setting):
    return np.isclose(abs(fit.coef), setting["C"]).sum()


def far_from_sample(f, p, x, sample):
    return abs(x - sample.x.T).min(axis=1)


def test_metrics_take_arguments_return_one_number_and_ask_for_more():
    metrics = [{"name": above, "level": 0.5}, {"name": above, "as": "positive"}]
    metrics += [upper_decile, smallest_margin, at_bound, far_from_sample, "risk"]
    found, x, y = scored({"loss": "absolute", "metrics": metrics, "select": "risk"}, None, 30)
    fits = fit_path(x, y, loss="absolute", kernel="spline", lambdas=np.array([2**-4, 2**-10]) / 30)
    f = fits.decision_function(U)
    assert found["above"] == pytest.approx((f > 0.5).mean(axis=1), abs=0.01)
    assert found["positive"] == pytest.approx((f > 0).mean(axis=1), rel=1e-3)
    assert found["upper_decile"] == pytest.approx(np.quantile(f, 0.9, axis=1), rel=1e-3)
    assert found["smallest_margin"] == pytest.approx(
        ((2 * y - 1) * fits.decision_function(x)).min(1)
    )
    assert found["at_bound"].tolist() == np.isclose(abs(fits.coef).T, [8, 512]).sum(0).tolist()
    assert found["far_from_sample"] == pytest.approx(abs(U - x).min(axis=0).mean(), rel=1e-3)


def test_the_setting_names_the_cell(run):
    def code(setting):
        return setting["n"] + setting["dist_alpha"] + setting["sigma"] + setting["n_lambda"]

    method = {"kernel": {"name": "gaussian", "sigma": [0.1, 0.2]}, "metrics": ["default", code]}
    data = run(study(method, {"name": "tsybakov", "alpha": [1, 2]}))["d/m"].to_dataset().load()
    expected = data["n"] + data["dist_alpha"] + data["sigma"] + data["n_lambda"]
    assert abs(data["code"] - expected).max() < 1e-12


def test_a_metric_may_read_an_estimator_or_a_linear_fit():
    def leaves(fit):
        return fit.estimator.get_n_leaves()

    def slope(fit):
        return fit.beta[0] - np.diff(fit.decision_function([0, 1]))[0]

    found, x, y = scored(estimator(DecisionTreeClassifier(), metrics=leaves), None, 30)
    assert found["leaves"] == DecisionTreeClassifier().fit(x, y).get_n_leaves()
    method = {"kernel": "linear", "standardize": True, "n_lambda": 1, "metrics": slope}
    assert scored(method, {"p": "x"}, 30)[0]["slope"] == pytest.approx(0, abs=1e-12)


def test_the_first_three_parameters_may_have_any_names():
    def old(fit, p, x, sample=2.0):
        return sample * p

    assert scored({"n_lambda": 1, "metrics": old}, None, 20)[0]["old"] == pytest.approx(1)


def test_arguments_are_part_of_the_spec():
    def metrics(entry):
        method = load_scenario(study({"metrics": ["default", entry]})).groups[0].method
        return method.canonical()["metrics"]

    assert metrics({"name": above}) == metrics(above) != metrics({"name": above, "level": 1})


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"name": above, "levl": 1}, 'Did you mean "level"'),
        ({"name": above, "as": "risk"}, '"risk" is taken'),
        ({"name": "auc", "level": 1}, "only a metric of your own"),
        ({"name": lambda fits: 0, "as": "a"}, "any of fit, sample and setting"),
    ],
)
def test_a_metric_that_cannot_be_called_is_refused(entry, message):
    with pytest.raises(InputError, match=message):
        load_scenario(study({"metrics": ["default", entry]}))
