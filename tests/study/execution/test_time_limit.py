import os
import time

import pytest

import svmstudy
from helpers import study
from svmstudy import InputError


@pytest.mark.slow
def test_a_block_that_hangs_or_dies_is_named_and_the_rest_is_as_without_a_limit(run, tmp_path):
    def kernel(s, t, width):
        if len(s) == len(t) == 40 and width == 2:
            time.sleep(600)
        if len(s) == len(t) == 30:
            os._exit(7)
        return s @ t.T / width

    method = {"loss": "squared", "kernel": {"name": kernel, "width": [1, 2]}}
    plain = run(study(method, n=20))["d/m"]  # which also compiles, outside the limit
    with pytest.warns(RuntimeWarning, match="some fits failed"):
        limited = run(study(method, n=[20, 30, 40]), tmp_path / "s.zarr", block_time="5s")["d/m"]
    assert (limited["status"].sel(n=[30, 40]) == 4).all()
    assert (limited["risk"].sel(n=[20]).values == plain["risk"].values).all()
    shown = str(svmstudy.status(tmp_path / "s.zarr"))
    assert "time limit of 5 s, at n = 40, replicate 0, width = 2" in shown
    assert "ended with the code 7, at n = 30" in shown


@pytest.mark.parametrize("limit", [0, -1, float("nan"), "soon"])
def test_a_time_limit_must_be_a_time(run, limit):
    with pytest.raises(InputError, match="block_time"):
        run(study(), block_time=limit)
