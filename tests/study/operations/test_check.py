import time
import tracemalloc

import pytest

from helpers import scored, study
from svmstudy import InputError, check, load_scenario

THREE = {"name": "three_classes"}


def test_a_study_that_needs_terabytes_is_not_called_valid():
    forecast = check(study({"loss": "logistic", "kernel": "laplace"}, n=[20, 10**6]))
    assert "is valid" not in str(forecast)
    assert "d/m needs about 33,6" in forecast.warnings[0]
    assert "is valid" in str(check(study(n=[20, 10**6])))


def test_a_listed_field_that_cannot_apply_is_refused_or_warned_of_with_the_reason():
    reason = '"gckl" has no meaning on the distribution "d": it needs a binary machine'
    with pytest.warns(UserWarning, match=reason):
        load_scenario(study({"loss": "llw", "metrics": ["default", "gckl"]}, THREE))
    for keys in ({"metrics": ["excess_risk", "gckl"]}, {"select": "gckl"}):
        with pytest.raises(InputError, match=reason):
            load_scenario(study({"loss": "llw"} | keys, THREE))


def test_a_sample_method_that_is_ignored_is_warned_of():
    class Moons:
        def p(self, x):
            return x[:, 0]

        def sample(self, n):
            raise AssertionError

    with pytest.warns(UserWarning, match='distributions.d: its method "sample" is ignored'):
        check(study(None, {"name": Moons}))


def test_tuning_by_an_own_metric_asks_which_way_is_better():
    def accuracy(f, p, x):
        return abs((f <= 0) - p)

    method = {"metrics": ["default", accuracy]}
    with pytest.warns(UserWarning, match="the lowest accuracy is taken as the best"):
        load_scenario(study(method | {"select": "accuracy"}))
    rule = {"metric": "accuracy", "better": "Higher"}
    stored = load_scenario(study(method | {"select": rule})).groups[0].method.select
    assert stored["better"] == "higher"


def test_a_huge_covariance_matrix_is_refused_before_it_is_read():
    distribution = {"name": "gaussians", "means": "never read", "covariances": [[[0]] * 3000] * 2}
    with pytest.raises(InputError, match=r"^[^\n]*a matrix may have 1,000 rows[^\n]*$"):
        check(study({"kernel": "linear"}, distribution))


@pytest.mark.slow
@pytest.mark.parametrize("method", [{"loss": "llw"}, {"multiclass": "pairwise"}], ids=str)
def test_scoring_many_classes_takes_less_memory_than_is_forecast(method):
    method = {"kernel": "gaussian", "n_lambda": [4, 2, 1]} | method
    classes = {"p": [f"(1 + cos(2*pi*(x - {j}/30))) / 30" for j in range(30)]}
    tracemalloc.start()
    try:
        found = scored(method, classes, 60)[0]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (found["risk"] < 1).all()
    assert peak / 1e6 < check(study(method, classes, n=60)).groups["memory_MB"][0] - 150


@pytest.mark.parametrize("degrees", [[1, 5], [5, 1], [1, 5, 2]], ids=str)
def test_the_memory_of_a_grid_is_that_of_its_most_costly_value(degrees):
    def memory(degree):
        method = {"loss": "logistic", "kernel": {"name": "polynomial", "degree": degree}}
        forecast = check(study(method, {"name": "twonorm"}, n=60_000))
        return forecast.groups["memory_MB"][0]

    assert memory(degrees) == pytest.approx(memory(5), abs=1)
    assert memory(5) > 100 * memory(1)


def test_the_memory_of_a_sweep_is_that_of_its_most_costly_cell():
    def memory(dimension):
        method = {"loss": "logistic", "kernel": "gaussian"}
        scenario = study(method, {"name": "twonorm", "dimension": dimension})
        return check(scenario | {"n": 50_000}).groups["memory_MB"][0]

    assert memory([1, 40]) == memory([40, 1]) == memory(40) > 10 * memory(1)


@pytest.mark.parametrize("slow", [{"c": 3}, {"dist_a": 1}], ids=str)
def test_the_pilot_times_every_value_of_a_grid_and_of_a_sweep(slow):
    def wait(setting):
        time.sleep(0.03 * (slow.items() <= setting.items()))
        return 0

    def kernel(s, t, c=1):
        return c + s @ t.T

    method = {"kernel": {"name": kernel, "c": [1, 2, 3, 4]}, "n_lambda": 1}
    sweep = {"p": "a * x", "parameters": {"a": [0.5, 1]}}
    scenario = study(method | {"metrics": ["default", wait]}, sweep, n=10, replicates=100)
    waiting_fits = 100 * (2 if "c" in slow else 4)
    assert check(scenario, pilot=True).groups["cpu_seconds"][0] >= 0.03 * waiting_fits


@pytest.mark.parametrize(
    ("rule", "listed"),
    [
        ({"select": "cv_error"}, ["cv_error"]),
        ({"select": {"metric": "cv_loss", "one_se": True}}, ["cv_loss"]),
        ({"rules": {"a": "train_loss + cv_loss / n", "b": "gckl"}}, ["train_loss", "cv_loss"]),
        ({"expected": {"metric": "train_loss", "slope": -1}}, ["train_loss"]),
    ],
    ids=str,
)
def test_the_metric_of_a_rule_is_stored_as_if_it_were_listed(rule, listed):
    (unasked,) = load_scenario(study(rule)).groups
    (asked,) = load_scenario(study(rule | {"metrics": ["default", *listed]})).groups
    assert {*listed} <= {*unasked.fields}
    assert (unasked.fields, unasked.canonical()) == (asked.fields, asked.canonical())


def test_a_rule_whose_fields_are_stored_anyway_leaves_the_spec_alone():
    rules = {"a": "gckl", "b": {"metric": "cv_error", "one_se": True}, "c": "cv_error_se"}
    metrics = {"metrics": ["default", "cv_error"]}
    with_rules, without = (load_scenario(study(m)) for m in (metrics | {"rules": rules}, metrics))
    assert with_rules.groups[0].canonical() == without.groups[0].canonical()
