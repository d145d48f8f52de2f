"""A user's function is a method, and gets what a built-in one gets."""

import time

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import minimize_scalar
from scipy.special import expit
from scipy.stats import norm
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, PolynomialFeatures, StandardScaler

import svmstudy
from helpers import estimator, group_of, scored, study
from svmstudy import InputError, KernelClassifier, Status, analysis, fit_path
from svmstudy.experiment.block import Outcome, compute_block
from svmstudy.measures.targets import beta_target
from svmstudy.randomness import seeded_globally

TWO = {"name": "twonorm", "dimension": 3}
COSTLY = TWO | {"cost": {"false_negative": 3}}
THREE = {"name": "gaussians", "means": [[0, 0], [2, 0], [0, 2]]}
THREE_COSTLY = THREE | {"cost": [[0, 3, 3], [1, 0, 1], [2, 2, 0]]}
PATH = {"n_lambda": None, "lambda": [0.01, 0.3, 0.1]}


def own(function, **keys):
    return {"loss": None, "kernel": None, "n_lambda": None, "fit": function, **keys}


def wrapping(**machine):
    def method(x, y, lambdas, sample_weight):
        return fit_path(x, y, lambdas=lambdas, sample_weight=sample_weight, **machine)

    return method


@pytest.mark.parametrize(
    ("machine", "around", "distribution"),
    [
        ({"kernel": "spline"}, {}, {"name": "tent"}),
        ({"kernel": "gaussian"}, {"standardize": True, "threshold": 0.2}, COSTLY),
        ({"kernel": "linear", "penalty": "scad"}, {"standardize": True}, COSTLY),
        ({"kernel": "linear", "loss": "logistic"}, {"multiclass": "pairwise"}, THREE_COSTLY),
        ({"kernel": "gaussian"}, {"multiclass": "one_vs_rest"}, THREE_COSTLY),
        ({"kernel": "linear", "loss": "llw"}, {}, THREE_COSTLY),
    ],
)
def test_a_function_that_wraps_fit_path_has_the_fields_of_the_machine(
    machine, around, distribution
):
    machine = {"loss": "hinge"} | machine
    common = PATH | around | {"metrics": ["default", "cv_error"]}
    built_in = scored(machine | common, distribution, 36, points=256)[0]
    method = own(wrapping(**machine), loss=machine["loss"]) | common
    ours = scored(method, distribution, 36, points=256)[0]
    assert built_in.keys() - ours.keys() <= {
        "n_selected",
        "n_signal",
        "n_noise",
        "right_model",
    }
    for field in ours.keys() & built_in.keys():
        assert ours[field] == pytest.approx(built_in[field], abs=1e-9), field


def ridge(x, y, lam):
    centred = x - x.mean(axis=0)
    beta = np.linalg.solve(centred.T @ centred + len(y) * lam * np.eye(x.shape[1]), centred.T @ y)
    return beta, y.mean() - x.mean(axis=0) @ beta


def as_dict(x, y, lam):
    return dict(zip(["beta", "intercept"], ridge(x, y, lam), strict=True))


def as_function(x, y, lambdas):
    fits = [ridge(x, y, lam) for lam in lambdas]
    return lambda at: [at @ beta + intercept for beta, intercept in fits]


def as_list(x, y, lambdas):
    return [as_dict(x, y, lam) for lam in lambdas]


def as_classifier(x, y, lam):
    return KernelClassifier("squared", "linear", lam).fit(x, y)


def as_estimator(x, y, lam):
    return {"f": RidgeClassifier(len(y) * lam).fit(x, y)}


@pytest.mark.parametrize("function", [as_dict, as_function, as_list, as_classifier, as_estimator])
def test_each_kind_of_result_is_scored_as_the_machine_is(function):
    line = TWO | {"dimension": 1}
    asked = PATH | {"loss": "squared", "metrics": ["excess_risk", "cv_loss", "loo_loss", "auc"]}
    wanted = scored(asked | {"kernel": "linear"}, line, 20)[0]
    ours = scored(own(function) | asked, line, 20)[0]
    for field in asked["metrics"]:
        assert ours[field] == pytest.approx(wanted[field], rel=1e-6), field


def test_it_is_given_its_sets_in_the_units_and_labels_of_its_sample():
    def look(x, y, tuning, unlabelled, rng, sample_weight=None):
        assert {*y} == {*tuning.y} == {-1, 1}
        assert (len(tuning.y), len(unlabelled)) == (300, 900)
        assert (sample_weight == np.where(y > 0, 3, 1)).all()
        assert not np.isin(unlabelled, np.vstack([x, tuning.x])).any()
        spread = {"tuned": tuning.x.std(), "others": unlabelled.std(), "chance": rng.random()}
        return {"f": lambda at: at[:, 0], **spread}

    method = own(look, standardize=True, metrics=["tuned", "others", "chance"])
    wide = COSTLY | {"a": 30}
    first, again, second = (
        scored(method, wide, 300, number, unlabelled_n="3*n", points=16)[0] for number in (0, 0, 1)
    )
    assert [first["tuned"], first["others"]] == pytest.approx([1, 1], abs=0.05)
    assert first["chance"] == again["chance"] != second["chance"]


def test_its_status_is_the_worst_of_the_fits_that_it_asked_for():
    def method(x, y, lambdas, power=1):
        fits = fit_path(x, y, loss="hinge", kernel="gaussian", lambdas=lambdas**power)
        return fits.decision_function

    tiny = own(method, **{"lambda": [0.1, 1e-30]}, metrics="excess_risk")
    assert scored(tiny, {"name": "tent"}, 30)[0]["status"].tolist() == [0, Status.INEXACT]
    elsewhere = tiny | {"parameters": {"power": 1.01}}
    assert (scored(elsewhere, {"name": "tent"}, 30)[0]["status"] == Status.INEXACT).all()
    assert scored(own(as_dict, C=1), TWO, 30)[0]["status"] == Status.NO_CERTIFICATE


def test_its_probability_gives_the_fields_of_p():
    def truth(x, y):
        return {"beta": [4], "intercept": 0, "probability": lambda at: expit(4 * at[:, 0]) + 0}

    fields = scored(own(truth, metrics=["risk", "probability_mae"]), TWO | {"dimension": 1}, 9)[0]
    assert fields["probability_mae"] == pytest.approx(0, abs=1e-9)
    assert fields["risk"] == pytest.approx(norm.cdf(-2))


def failing(x, y):
    return 1 / 0


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (own(failing), r"failing raised ZeroDivisionError.*test_own_method.py, line"),
        (own(lambda x, y: None), "returned a NoneType. Expected a function of x"),
        (own(lambda x, y: {"beta": [1, 2], "intercept": 0}), r"shape \(2,\). Expected \(3,\)"),
        (own(lambda x, y: {"beta": x[0], "intercpt": 0}), 'Did you mean "intercept"'),
        (own(lambda x, y: {"beta": x[0]}), r"keys \['beta'\]. Expected"),
        (own(lambda x, y: {"f": np.sum, "model": "a"}), 'unknown key "model"'),
        (own(lambda x, y: lambda at: at), r"shape \(20, 3\). Expected \(20,\)"),
        (own(lambda x, y: {"beta": x[0] * np.nan, "intercept": 0}), "NaN or infinite"),
        (own(lambda x, y, lambdas: as_dict(x, y, 1)) | PATH, r"Expected \(3, 3\)"),
        (own(as_dict, C=1, metrics=["exces_risk"]), 'Did you mean "excess_risk"'),
        (own(lambda x, y: as_dict(x, y, 1) | {"train_error": 0}), "a field of ours"),
        (own(as_function, C=1, metrics="n_selected"), "n_selected needs a linear rule"),
        (own(as_dict, C=1, metrics="probability_mae"), 'returns "probability"'),
        (own(as_dict), 'takes lam, so give "lambda"'),
        (own(failing, C=1), "would never see this λ"),
        (own(lambda x, y, size: 0), "missing a required argument: 'size'"),
        (own(lambda x, y, unlabelled: 0), 'give "unlabelled_n"'),
        (own(LogisticRegression), 'goes under "estimator"'),
        (own(lambda x, y: lambda at: at[:, 0] - at[:, 0].mean()), "depends on the other points"),
        (own(lambda x, y: lambda at: x[:, 0]), r"shape \(20,\). Expected \(7,\)"),
        (own(lambda x, y: RidgeClassifier().fit(x, (y + 1) // 2)), r"of the classes \[0 1\]"),
        (own(lambda x, y, cost, sample_weight: 0), "both sample_weight and cost"),
        (own(lambda x, y, cost: 0, multiclass="pairwise"), "hands costs on as weights"),
        (own(failing, loss="logistic", multiclass="angle"), "to fit_path inside the function"),
    ],
)
def test_a_fault_is_refused_before_the_run(method, message):
    with pytest.raises(InputError, match=message):
        svmstudy.check(study(method, TWO, points=16))


def by_columns(x, y, lambdas):
    beta, intercept = zip(*(ridge(x, y, lam) for lam in lambdas), strict=True)
    return {"beta": np.column_stack(beta), "intercept": intercept}


def by_classes(x, y):
    model = RidgeClassifier().fit(x, y)
    return {"beta": model.coef_, "intercept": model.intercept_}


@pytest.mark.parametrize(
    ("method", "distribution"),
    [
        (own(by_columns) | PATH, TWO),
        (own(by_columns, standardize=True, multiclass="pairwise") | PATH, THREE | {"dimension": 3}),
        (own(by_columns) | PATH, TWO | {"dimension": [1, 3]}),
        (own(by_classes), THREE | {"dimension": 3}),
    ],
)
def test_swapped_axes_are_refused_even_where_their_lengths_are_equal(method, distribution):
    with pytest.raises(InputError, match=r'"beta" with the shape \(3, 4\). Expected \(4, 3\)'):
        svmstudy.check(study(method, distribution, points=16))


def test_a_function_for_one_dimension_alone_passes_where_lengths_are_equal():
    def fixed(x, y, lambdas):
        return {"beta": np.outer(lambdas, x.T @ y).reshape(3, 3), "intercept": 0}

    assert svmstudy.check(study(own(fixed) | PATH, TWO, points=16))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, y: lambda at: expit(at[:, 0]), "all lie from 0 to 1"),
        (lambda x, y: as_dict(x, y, np.random.default_rng().random()), "will not repeat"),
        (lambda x, y: fit_path(2 * x, y, loss="hinge", kernel="linear", lambdas=1), "transformed"),
    ],
)
def test_a_likely_slip_is_warned_of(function, message):
    with pytest.warns(UserWarning, match=message):
        svmstudy.check(study(own(function), TWO, points=16))


def test_a_value_that_is_nan_only_at_test_points_is_never_scored():
    def inside(x, y):
        return lambda at: np.where(at[:, 0] <= x[:, 0].max(), at[:, 0], np.nan)

    with pytest.raises(InputError, match="inside returned a function that is NaN"):
        scored(own(inside), TWO, 20, points=1024)


def test_a_default_stands_unless_it_is_none_and_a_list_is_given_afresh():
    def preset(x, y, steps, lam=0.5, tuning="cv", cost=2, rng=None):
        assert (steps.pop(), lam, tuning, cost) == (1, 0.5, "cv", 2)
        return as_dict(x, y, rng.random())

    method = own(preset, parameters={"steps": [[1]]}, metrics="cv_error")
    group = group_of(TWO, method)
    assert not group.uses_tuning_set
    outcome = Outcome(group, group.fields, 0, 20, range(2))
    compute_block([outcome])
    assert not outcome.failures


@pytest.mark.parametrize(
    "distribution", [THREE | {"cost": [[0, 1, 4], [1, 0, 1], [2, 1, 0]]}, THREE]
)
def test_with_cost_a_joint_machine_is_the_same_even_if_a_class_is_absent(distribution):
    def joint(x, y, lambdas, cost):
        return fit_path(x, y, loss="llw", kernel="linear", lambdas=lambdas, cost=cost)

    rare, machine = distribution | {"shares": [0.5, 0.499, 0.001]}, PATH | {"loss": "llw"}
    wanted, _, labels = scored(machine | {"kernel": "linear"}, rare, 20, points=256)
    assert 2 not in labels
    ours = scored(own(joint) | machine, rare, 20, points=256)[0]
    np.testing.assert_equal(ours, wanted)


def test_a_failure_says_if_its_sample_lacks_a_class():
    with pytest.raises(InputError, match="no point of class 2"):
        scored(own(by_classes), THREE | {"shares": [0.5, 0.499, 0.001]}, 20, points=16)


@pytest.mark.parametrize("weights", [{}, {"penalty_weights": [1, 1, 1]}])
def test_folds_keep_n_lambda_however_l2_is_spelt(weights):
    machine = {"loss": "squared", "kernel": "linear"}
    function = wrapping(**machine, penalty={"name": "L2"}, **weights)
    asked = PATH | {"metrics": ["cv_loss", "excess_risk"]}
    ours = scored(own(function, loss="squared") | asked, TWO, 20)[0]
    assert ours["cv_loss"] == pytest.approx(scored(machine | asked, TWO, 20)[0]["cv_loss"], 1e-5)


def test_an_estimator_that_may_not_be_linear_is_marked_as_scored_on_points():
    curved = make_pipeline(PolynomialFeatures(), LogisticRegression())
    assert group_of(TWO, estimator(curved)).is_noisy("risk")
    assert not group_of(TWO, {"kernel": "linear"}).is_noisy("risk")


WRAPPER = """
import svmstudy

def wrapped(x, y, lambdas, sample_weight, sigma):
    kernel = {"name": "gaussian", "sigma": sigma}
    return svmstudy.fit_path(
        x, y, loss="hinge", kernel=kernel, lambdas=lambdas, sample_weight=sample_weight
    )
"""
BOTH = """
seed = 1
replicates = 2
block = 1
n = 30
points = 256
[distributions.three]
name = "gaussians"
means = [[0, 0], [2, 0], [0, 2]]
cost = [[0, 3, 3], [1, 0, 1], [2, 2, 0]]
""" + "".join(
    f"""[methods.{label}]
{keys}
loss = "hinge"
lambda = LAMBDAS
multiclass = "pairwise"
standardize = true
metrics = ["default", "cv_error"]
"""
    for label, keys in [
        ("ours", 'kernel = { name = "gaussian", sigma = [1, 2] }'),
        ("own", 'fit = "wrapper_of_fit_path:wrapped"\nparameters = { sigma = [1, 2] }'),
    ]
)


@pytest.mark.slow
def test_a_wrapper_stores_what_the_machine_does_when_grown_by_shards(run, command, tmp_path):
    (tmp_path / "wrapper_of_fit_path.py").write_text(WRAPPER)
    file, store = tmp_path / "both.toml", tmp_path / "both.zarr"
    file.write_text(BOTH.replace("LAMBDAS", "[0.1, 0.01]"))
    run(file, store)
    file.write_text(BOTH.replace("LAMBDAS", "[0.3, 0.1, 0.03, 0.01]"))
    for shard in ("0/2", "1/2"):
        command("run", file, "--out", store, "--shard", shard, "--workers", 1)
    ours, wrapped = (svmstudy.open_results(store)[f"three/{label}"] for label in ("ours", "own"))
    assert ours["status"].size == 16
    assert (wrapped["status"] == Status.CERTIFIED).all()
    for field in ours.data_vars:
        assert wrapped[field].values == pytest.approx(ours[field].values, abs=1e-9), field


def test_summaries_show_what_it_returns_and_claim_no_gap_for_it(run, command, tmp_path):
    def counted(x, y, lam):
        return as_dict(x, y, lam) | {"rounds": 3}

    method = own(counted, C=1, loss="squared", metrics=["default", "rounds"])
    node = run(study(method, TWO, points=16), store := tmp_path / "s.zarr")["d/m"]
    assert "rounds" in command("summary", store).out
    assert analysis.health(node)["largest_gap"].isnull().all()


def test_global_generators_are_seeded_as_by_hand_and_given_back_even_when_nested():
    np.random.seed(5)  # noqa: NPY002
    with seeded_globally(1):
        drawn = [np.random.random()]  # noqa: NPY002
        with seeded_globally(2):
            inner = np.random.random()  # noqa: NPY002
        drawn.append(np.random.random())  # noqa: NPY002
    assert drawn == np.random.RandomState(1).random(2).tolist()
    assert inner == np.random.RandomState(2).random()
    assert np.random.random() == np.random.RandomState(5).random()  # noqa: NPY002


def test_under_costs_it_must_take_weights():
    with pytest.raises(InputError, match="as_dict has no parameter sample_weight"):
        group_of(COSTLY, own(as_dict, C=1))


def test_it_grows_and_replays_although_its_seconds_do_not_repeat(run, tmp_path, recwarn):
    def shrunk(x, y, lam, factor=1.0):
        return as_dict(x, y, factor * lam) | {"size": factor * lam}

    def scenario(factors, *more):
        method = own(shrunk, C=[1, 2], parameters={"factor": factors})
        return study(method | {"metrics": ["seconds", *more], "select": "seconds"}, TWO, n=20)

    run(scenario([1.0, 2.0]), store := tmp_path / "s.zarr")
    whole = scenario([1.0, 2.0, 3.0], "size", "risk")
    grown, fresh = run(whole, store)["d/m"], run(whole)["d/m"]
    assert (grown["risk"] == fresh["risk"]).all()
    assert grown["size"].values == pytest.approx(
        (grown.est_factor * grown.lam + 0 * grown["size"]).transpose(*grown["size"].dims).values
    )
    assert ((grown["seconds"] > 0) & (grown["seconds"] < 0.1)).all()
    assert svmstudy.replay(store, "m", n=20, replicate=1, scenario=whole)["risk"].notnull().all()
    assert svmstudy.verify(store).ok
    assert not [warning for warning in recwarn if warning.category is RuntimeWarning]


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


def target_of(loss, distribution, **keys):
    method = {"loss": loss, "kernel": "linear", "n_lambda": 1} | keys
    return beta_target(next(group_of(distribution, method).cases()))


def test_the_target_of_the_logistic_loss_is_the_log_odds():
    correlated = TWO | {"correlation": {"name": "ar1", "rho": 0.5}, "noise_features": 2}
    covariance = 0.5 ** abs(np.subtract.outer(range(3), range(3)))
    fisher = np.linalg.solve(covariance, np.full(3, 4 / 3**0.5))
    assert target_of("logistic", correlated | COSTLY) == pytest.approx([*fisher, 0, 0], abs=1e-6)
    formula = {"p": "expit(1 + 2*x1 - x3)", "design": "norm", "dimension": 50}
    assert target_of("logistic", formula) == pytest.approx(np.pad([2, 0, -1], (0, 47)), abs=1e-5)


def test_the_target_of_the_hinge_minimises_its_risk_in_closed_form():
    def risk(size):
        short = (1 - 2 * size) / size
        return size * (short * norm.cdf(short) + norm.pdf(short))

    size = minimize_scalar(risk, bounds=(0.1, 5), options={"xatol": 1e-10}).x
    assert target_of("hinge", TWO) == pytest.approx([size / 3**0.5] * 3, abs=1e-6)
    separable = {"name": "margin"}
    assert target_of("logistic", separable) is None


@pytest.mark.parametrize("rho", [0, 0.5])
def test_the_target_of_the_hinge_under_a_known_p_is_that_of_its_index(rho):
    columns = np.array([0, 1, 2, 1999])
    spread = np.sqrt((rho ** abs(np.subtract.outer(columns, columns))).sum())

    def risk(size):
        return quad(lambda t: norm.pdf(t, 0, spread) * expit(t) * (1 - size * t), -30, 1 / size)[0]

    size = minimize_scalar(risk, bounds=(0.1, 5)).x
    wide = {"p": "expit(x1 + x2 + x3 + x2000)", "design": "norm", "dimension": 2000}
    found = target_of("hinge", wide | {"correlation": {"name": "ar1", "rho": rho}})
    assert found[columns] == pytest.approx([size] * 4, rel=0.003)
    assert np.count_nonzero(found) == 4


def test_the_target_is_exact_where_classes_hardly_overlap():
    assert target_of("logistic", TWO | {"a": 3}) == pytest.approx([6] * 3, rel=1e-5)


def test_without_an_intercept_the_target_has_none():
    apart = {"name": "gaussians", "means": [[1], [3]]}  # E xy / E x² = 1 / 6
    assert target_of("squared", apart, intercept=False) == pytest.approx([1 / 6])
    square = {"p": "x1", "dimension": 2}
    wanted = np.linalg.solve([[1 / 3, 1 / 4], [1 / 4, 1 / 3]], [1 / 6, 0])
    assert target_of("squared", square, intercept=False) == pytest.approx(wanted, rel=1e-4)


def test_the_error_and_the_coverage_are_taken_from_the_target():
    def stated(x, y):
        return {"beta": [1, 5, 0.1], "intercept": 0, "beta_se": [0.1, 2.1, 0.05]}

    method = own(stated, beta_target=[1, 1], metrics=["beta_error", "beta_covered"])
    fields = scored(method, TWO, 20)[0]
    assert fields["beta_error"] == pytest.approx(np.hypot(4, 0.1))
    assert fields["beta_covered"].tolist() == [[1, 1, 0]]


def test_a_rule_can_tune_a_grid_that_is_kept_by_default(run):
    method = {"loss": {"name": "hinge", "q": [1, 2]}, "n_lambda": 0.01, "metrics": "cv_error"}
    method |= {"select": {"metric": "cv_error", "tune": "loss_q"}, "rules": {"each": "cv_error"}}
    dataset = run(study(method, n=30))["d/m"].to_dataset()
    assert (analysis.select(dataset)["cv_error"] == dataset["cv_error"].min("loss_q")).all()
    assert "loss_q" in analysis.select(dataset, rule="each").dims


def test_a_grid_of_thresholds_costs_no_refit_and_equals_each_alone(run, tmp_path):
    def counted(x, y, lam):
        return as_dict(x, y, lam) | {"stamp": time.perf_counter()}

    def scenario(threshold):
        method = own(counted, C=[1, 9], threshold=threshold, select="cv_error")
        return study(method | {"metrics": ["risk", "cv_error", "stamp"]}, TWO, n=30)

    swept = run(scenario([-0.5, 0, 0.5]))["d/m"]
    assert (swept["stamp"] == swept["stamp"].sel(threshold=0)).all()
    alone = run(scenario(0.5), store := tmp_path / "s.zarr")["d/m"]
    assert (alone["cv_error"] == swept["cv_error"].sel(threshold=0.5)).all()
    assert (run(scenario([-0.5, 0, 0.5]), store)["d/m"]["risk"] == swept["risk"]).all()
    assert "threshold" not in analysis.select(swept).dims
