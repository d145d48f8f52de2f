import pickle

import pytest

from helpers import group_of
from svmstudy import InputError

HINGE = {"loss": "hinge"}


def case_of(group):
    return group.case(0, {})


def test_equal_specs_share_a_source_and_a_case_also_after_travelling():
    first = group_of({"p": "x^2"}, HINGE)
    other = pickle.loads(pickle.dumps(group_of({"p": "x^2"}, HINGE, seed=2, n=30)))
    assert other.distribution.source(0) is first.distribution.source(0)
    assert case_of(other) is case_of(first)
    assert case_of(group_of({"p": "x^2"}, {"loss": "squared"})) is not case_of(first)
    assert case_of(group_of({"p": "x^3"}, HINGE)).source is not case_of(first).source


def test_a_default_that_is_spelt_out_is_still_checked():
    group_of(plane := {"p": "x1", "dimension": 2})
    with pytest.raises(InputError, match="needs a Gaussian family"):
        group_of(plane | {"correlation": {"name": "ar1", "rho": 0}})


def test_a_users_code_is_never_shared():
    def p(x):
        return x[:, 0]

    first, second = (group_of({"name": p}, HINGE) for _ in range(2))
    assert case_of(first).source is not case_of(second).source
