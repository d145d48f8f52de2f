import pytest

import svmstudy
from helpers import study


def named(name):
    def metric(f, p, x):
        return p

    metric.__qualname__ = name
    return metric


@pytest.mark.filterwarnings("error:this replay does not reproduce")
def test_an_own_metric_named_like_a_part_of_the_replay_keeps_its_values(run, tmp_path):
    names = ["x", "y", "p", "curve", "target", "fitted", "at", "point"]
    scenario = study({"metrics": ["default", *map(named, names)]}, n=20)
    run(scenario, tmp_path / "s.zarr")
    one = svmstudy.replay(tmp_path / "s.zarr", "m", n=20, replicate=0, scenario=scenario)
    for name in names:
        assert one[f"metric_{name}"].values == pytest.approx(0.5)
    assert one["x"].dims == ("point",)
    assert one["p"].dims == ("at",)
