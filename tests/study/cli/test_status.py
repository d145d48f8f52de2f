import shlex

import pytest

import svmstudy
from helpers import SMALL_TOML, chunk_files, study

UNLUCKY = """\
def score(f, p, x):
    if len(f) > 100:  # more points than the check before a run tries
        raise KeyError("no luck")
    return f
"""


def test_status_counts_what_is_done_and_the_command_prints_the_same(run, tmp_path, command):
    store = tmp_path / "s.zarr"
    run(study(replicates=3), store)
    assert svmstudy.status(store).ok
    chunk_files(store)[-1].unlink()
    found = svmstudy.status(store)
    assert (found.fits, found.done, found.failed, found.ok) == (12, 10, 0, False)
    assert found.frame.values.tolist() == [["d", "m", 20, 6, 6, 0], ["d", "m", 40, 6, 4, 0]]
    assert str(found).endswith("10 of 12 fits done.")
    assert command("status", store, expect=1).out.endswith("10 of 12 fits done.\n")


def test_the_command_shown_for_a_failed_own_metric_replays_it(run, tmp_path, command):
    (tmp_path / "unlucky.py").write_text(UNLUCKY)
    scenario = tmp_path / "s.toml"
    scenario.write_text(SMALL_TOML + 'metrics = ["default", "unlucky:score"]\n')
    with pytest.warns(RuntimeWarning, match="some fits failed"):
        run(scenario, tmp_path / "s.zarr")
    (failure,) = svmstudy.status(tmp_path / "s.zarr").failures
    assert failure.command in command("status", tmp_path / "s.zarr", expect=1).out
    *arguments, placeholder = shlex.split(failure.command)[1:]
    assert placeholder == "SCENARIO"
    with pytest.raises(Exception, match="no luck"):
        command(*arguments, scenario)


def test_the_summary_that_closes_a_run_has_own_metrics(client, tmp_path, command):
    (tmp_path / "sized.py").write_text("def sample_size(sample):\n    return len(sample.y)\n")
    (tmp_path / "s.toml").write_text(SMALL_TOML + 'metrics = ["default", "sized:sample_size"]\n')
    options = ["--out", tmp_path / "s.zarr", "--scheduler", client.scheduler.address]
    rows = map(str.split, command("run", tmp_path / "s.toml", *options).out.splitlines())
    assert sum("sample_size" in row for row in rows) == 3
