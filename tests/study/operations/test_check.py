import tracemalloc

import pytest

from helpers import scored, study
from svmstudy import InputError, check, load_scenario

THREE = {"name": "three_classes"}


def test_a_study_that_needs_terabytes_is_not_called_valid():
    forecast = check(study({"kernel": "laplace"}, n=[20, 10**6]))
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
