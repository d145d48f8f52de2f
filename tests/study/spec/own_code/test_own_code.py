import sys

import numpy as np
import pytest
import xarray as xr
from sklearn.feature_selection import RFE
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import svmstudy
from helpers import estimator, study
from svmstudy import InputError
from svmstudy.analysis import select

MINE = '''
import numpy as np

STEEPNESS = 1.0


def helper(z):
    return np.exp(-STEEPNESS * z)


class Boost:
    """The exponential loss again."""

    def value(self, z):
        return helper(z)

    def derivative(self, z):
        return -STEEPNESS * helper(z)

    def second_derivative(self, z):
        return STEEPNESS**2 * helper(z)


def bell(s, t, width=1.0):
    return np.exp(-((s - t.T) ** 2) / (2 * width**2))


def ramp(x):
    return 0.1 + 0.8 * x[:, 0]


def wrong_side(f, p, x):
    return np.abs(2 * p - 1) * ((f > 0) != (p > 0.5))
'''
SCENARIO = """
seed = 1
replicates = 2
block = 2
n = 40
[distributions.ramp]
name = "mine:ramp"
[methods.own]
loss = "mine:Boost"
kernel = { name = "mine:bell", width = [0.2, 0.4] }
n_lambda = [1, 0.01]
metrics = ["default", "mine:wrong_side"]
[methods.built_in]
loss = "exponential"
kernel = { name = "gaussian", sigma = [0.2, 0.4] }
n_lambda = [1, 0.01]
"""


@pytest.fixture
def scenario(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "s.toml").write_text(SCENARIO)
    return tmp_path / "s.toml"


def edit(scenario, old, new):
    assert old in MINE
    scenario.with_name("mine.py").write_text(MINE.replace(old, new))


@pytest.mark.slow
def test_own_components_beside_a_scenario_equal_their_built_in_twins_on_workers(scenario, tmp_path):
    tree = svmstudy.run(scenario, out=tmp_path / "s.zarr", workers=1)
    own, twin = tree["ramp/own"].to_dataset().load(), tree["ramp/built_in"]
    assert (own["status"] == 0).all()
    for field in ("objective", "excess_risk", "l2_squared", "excess_surrogate_risk"):
        assert own[field].values == pytest.approx(twin[field].values, rel=1e-3)
    assert own["wrong_side"].values == pytest.approx(own["excess_risk"].values)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("STEEPNESS = 1.0", "STEEPNESS = 2.0"),
        ("np.exp(-STEEPNESS * z)", "2 * np.exp(-STEEPNESS * z)"),
        ("0.1 + 0.8", "0.2 + 0.8"),
        ("np.abs(2 * p - 1) * ", "1.0 * "),
    ],
)
@pytest.mark.slow
def test_an_edit_of_own_code_is_refused_like_any_change(scenario, run, tmp_path, old, new):
    run(scenario, tmp_path / "s.zarr")
    edit(scenario, old, new)
    with pytest.raises(InputError, match="holds other results"):
        run(scenario, tmp_path / "s.zarr")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("again.", "once more."),
        ("def ramp", "def unrelated():\n    pass\n\n\ndef ramp"),
        ("return helper(z)", "return helper( z )  # the value"),
    ],
)
def test_comments_and_unrelated_code_are_no_change(scenario, old, new):
    before = svmstudy.load_scenario(scenario).groups[0].canonical()
    edit(scenario, old, new)
    assert svmstudy.load_scenario(scenario).groups[0].canonical() == before


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            "return -STEEPNESS * helper",
            "return STEEPNESS * helper",
            "methods.own.loss: derivative is",
        ),
        ("def second_derivative", "def other", 'needs the method "second_derivative"'),
        ("np.exp(-((s - t.T) ** 2) / (2 * width**2))", "abs(s - t.T)", "positive semi-definite"),
        ("0.1 + 0.8 * x[:, 0]", "x[:, 0] / x.max()", "each point alone"),
        ("0.1 + 0.8 * x[:, 0]", "x[:, 3]", "IndexError"),
        ("np.abs(2 * p - 1) * ((f > 0) != (p > 0.5))", "f[:3]", "one value for each point"),
    ],
)
def test_check_holds_own_components_to_their_contracts(scenario, command, old, new, cause):
    edit(scenario, old, new)
    assert cause in command("check", scenario, expect=2).err


@pytest.mark.slow
def test_a_store_never_imports_the_code_that_it_names(
    scenario, run, tmp_path, command, monkeypatch
):
    store = tmp_path / "s.zarr"
    run(scenario, store)
    assert (
        svmstudy.replay(store, "own", n=40, replicate=1, scenario=scenario)["curve"].notnull().all()
    )
    scenario.with_name("mine.py").write_text("open('imported', 'w')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    command("summary", store)
    command("report", store)
    with pytest.raises(InputError, match="never imported from a store"):
        svmstudy.replay(store, "own", n=40, replicate=1)
    assert not (tmp_path / "imported").exists()
    assert "mine" not in sys.modules


def test_objects_from_python_serve_as_components(run):
    class Squares:
        def __init__(self, scale):
            self.scale = scale

        def value(self, z):
            return self.scale * (1 - z) ** 2

        def derivative(self, z):
            return 2 * self.scale * (z - 1)

        def second_derivative(self, z):
            return 2 * self.scale

    distribution = {"p": lambda x: x[:, 0]}
    own = run(study({"loss": Squares(2), "n_lambda": 0.2}, distribution))["d/m"]
    twin = run(study({"loss": "squared", "n_lambda": 0.1}, distribution))["d/m"]
    assert own["l2_squared"].values == pytest.approx(twin["l2_squared"].values, rel=1e-5)
    codes = {
        svmstudy.load_scenario(study({"loss": Squares(s)})).groups[0].method.loss.code
        for s in (1, 2, 2)
    }
    assert len(codes) == 2


@pytest.mark.slow
def test_an_outside_classifier_sees_the_same_samples_with_a_derived_seed(run, tmp_path):
    grid = {"max_depth": [1, 3], "criterion": ["gini", "entropy"]}
    scenario = study(
        estimator(
            DecisionTreeClassifier(splitter="random"),
            parameters=grid,
            metrics=["default", "cv_error"],
        )
    )
    scenario["methods"]["svm"] = study()["methods"]["m"]
    first, second = run(scenario, tmp_path / "a.zarr")["d/m"], run(scenario)["d/m"]
    xr.testing.assert_equal(first.to_dataset(), second.to_dataset())
    assert (first["status"] == 2).all()
    assert {*np.unique(select(first, "cv_error")["est_criterion"].values)} <= {"gini", "entropy"}
    samples = [
        svmstudy.replay(tmp_path / "a.zarr", m, n=20, replicate=0, scenario=scenario)["x"]
        for m in ("m", "svm")
    ]
    assert (samples[0].values == samples[1].values).all()


def test_an_estimator_parameter_of_1_is_not_that_of_1_point_0(run, tmp_path):
    def trees(share):
        return study(estimator(DecisionTreeClassifier, parameters={"max_features": share}))

    run(trees(1), tmp_path / "s.zarr")
    with pytest.raises(InputError, match=r"max_features: stored 1, now 1\.0"):
        run(trees(1.0), tmp_path / "s.zarr")
    assert run(trees([1, 1.0]))["d/m"]["est_max_features"].values.tolist() == ["1", "1.0"]


def test_class_weights_reach_an_estimator_keyed_by_the_labels(run):
    parameters = {"class_weight": {"0": 1e-6, "1": 1}}
    tree = run(study(estimator("sklearn.linear_model:RidgeClassifier", parameters=parameters)))
    assert tree["d/m"]["risk"].values == pytest.approx(0.5)  # it always predicts +1


@pytest.mark.parametrize("p", [lambda x: x[:, 1], lambda x, dimension: x[:, dimension - 1]])
def test_a_function_takes_its_dimension_from_the_scenario(run, p):
    tree = run(study({}, {"p": p, "dimension": 2}, points=64))
    assert tree["d/m"].attrs["dimension"] == 2
    assert tree["d/m"].attrs["bayes_risk"] == pytest.approx(0.25, abs=1e-4)


@pytest.mark.slow
def test_a_textbook_loss_that_overflows_far_out_equals_the_careful_one(run):
    class Textbook:
        def value(self, z):
            return np.log(1 + np.exp(-z))

        def derivative(self, z):
            return -1 / (1 + np.exp(z))

        def second_derivative(self, z):
            return np.exp(z) / (1 + np.exp(z)) ** 2

    method = {"kernel": {"name": "gaussian", "sigma": 0.1}, "n_lambda": [1, 2**-8, 2**-24]}
    own, twin = (
        run(study(method | {"loss": loss}, n=[20, 33]))["d/m"] for loss in (Textbook, "logistic")
    )
    assert own["objective"].values == pytest.approx(twin["objective"].values, rel=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0.1 + 0.8 * x[:, 0]", "slope * x", r"NameError.*\(mine.py, line \d+\)"),
        ("return 0.1 + 0.8 * x[:, 0]", "import neighbour", "at the top, outside any function"),
    ],
)
def test_an_error_in_own_code_is_located(scenario, old, new, cause):
    scenario.with_name("neighbour.py").touch()
    edit(scenario, old, new)
    with pytest.raises(InputError, match=cause):
        svmstudy.load_scenario(scenario)


RIDGE = {"name": "sklearn.linear_model:RidgeClassifier", "alpha": 9}


@pytest.mark.parametrize(
    ("name", "parameters", "twin"),
    [
        (
            "sklearn.feature_selection:RFE",
            {"estimator": RIDGE, "n_features_to_select": 2},
            RFE(RidgeClassifier(alpha=9), n_features_to_select=2),
        ),
        (
            "sklearn.pipeline:Pipeline",
            {"steps": [[["scale", "sklearn.preprocessing:StandardScaler"], ["fit", RIDGE]]]},
            make_pipeline(StandardScaler(), RidgeClassifier(alpha=9)),
        ),
    ],
    ids=["RFE", "pipeline"],
)
def test_an_estimator_within_another_may_be_written_as_a_table(run, name, parameters, twin):
    scenario = study(estimator(name, parameters=parameters), {"data": "sklearn:wine"}, n=30)
    scenario["methods"]["twin"] = {"estimator": twin}
    tree = run(scenario)
    assert tree["d/m"]["risk"].values.tolist() == tree["d/twin"]["risk"].values.tolist()


@pytest.mark.parametrize(
    ("inner", "cause"),
    [
        ({"C": 1}, '"estimator" takes a class of scikit-learn, as'),
        ("mine:Model", "make the whole estimator in a file"),
        ("sklearn.svm:LinearSCV", 'Did you mean "LinearSVC"'),
        (RIDGE | {"tool": 1}, 'parameter of RidgeClassifier "tool". Did you mean "tol"'),
        (RIDGE | {"alpha": "high"}, "'alpha' parameter of RidgeClassifier"),
    ],
)
def test_a_mistake_in_an_inner_estimator_is_named(inner, cause):
    method = estimator("sklearn.feature_selection:RFE", parameters={"estimator": inner})
    with pytest.raises(InputError, match=cause):
        svmstudy.load_scenario(study(method))
