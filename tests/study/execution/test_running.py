import os
import subprocess
import sys
import tomllib
import warnings
from types import SimpleNamespace

import numba
import numpy as np
import pytest

import svmstudy
from helpers import SMALL_TOML, assert_same_results, chunk_files, overwrite, study
from svmstudy import InputError, load_scenario
from svmstudy.execution.job import Chunk, Job, payload_of, unpack
from svmstudy.execution.local import allotted_cpus, local_client
from svmstudy.execution.plan import Plan, Shard, missing_chunks
from svmstudy.execution.progress import ProgressReport
from svmstudy.numerics import compiled
from svmstudy.store import corrections
from svmstudy.store.chunks import Address
from svmstudy.store.prepare import prepare_store


@pytest.mark.slow
def test_one_worker_and_two_from_a_script_with_no_guard_give_identical_values(run, tmp_path):
    (tmp_path / "s.toml").write_text(SMALL_TOML)
    (tmp_path / "analysis.py").write_text("raise SystemExit('the user’s own file was imported')")
    script = "import svmstudy\nprint('started')\nsvmstudy.run('s.toml', workers=2)\n"
    script += "svmstudy.analysis.select\n"
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "started\n"), done.stderr
    run(tomllib.loads(SMALL_TOML), tmp_path / "one.zarr")
    assert_same_results(tmp_path / "results" / "small.zarr", tmp_path / "one.zarr")


def test_shards_share_out_every_chunk_once_and_evenly(tmp_path):
    scenario = load_scenario(study(replicates=50, n=[10, 20, 40, 80]))
    arrays = prepare_store(tmp_path / "s.zarr", scenario).arrays
    shares = np.array([missing_chunks(scenario, arrays, Shard(i, 4))[0] for i in range(4)])
    assert (shares.sum(axis=0) == 1).all()
    assert np.ptp(shares.sum(axis=(2, 3))) <= 1


def test_a_huge_plan_is_a_byte_a_chunk_and_is_packed_lazily(tmp_path):
    scenario = load_scenario(study(replicates=2_000_000))
    arrays = prepare_store(tmp_path / "s.zarr", scenario).arrays
    plan = Plan(arrays, missing_chunks(scenario, arrays, Shard()))
    assert plan.missing[0].nbytes == 2_000_000
    tasks = plan.tasks([""], lambda: 2)
    for _ in scenario.n:
        (untimed,) = next(tasks)
        plan.record(untimed, 0.125)
    assert len(next(tasks)) == 8


def test_a_worker_with_other_versions_is_refused():
    with pytest.raises(InputError, match=r"numpy 1\.0 here"):
        unpack(payload_of(Job([], [], {"numpy": "1.0"})))


def test_tasks_grow_with_the_cluster_but_not_past_a_megabyte(tmp_path):
    def packed(workers, **method):
        scenario = load_scenario(study(method, n=20, replicates=2_000_000))
        arrays = prepare_store(tmp_path / f"{workers}{len(method)}.zarr", scenario).arrays
        plan = Plan(arrays, missing_chunks(scenario, arrays, Shard()))
        plan.record(Chunk(0, Address(0, 0, 0)), 0.25)
        return len(next(plan.tasks([""], lambda: workers))), 8 * np.prod(arrays[0].chunk_shape)

    assert (packed(50)[0], packed(1000)[0]) == (4, 80)
    chunks, size = packed(1000, n_lambda=np.geomspace(1, 1e-3, 500).tolist())
    assert (chunks - 1) * size < 2**20 <= chunks * size


def test_workers_follow_the_cpus_of_the_job(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert allotted_cpus() == 1


@pytest.mark.slow
class TestAWorkerInAProcessOfItsOwn:
    @pytest.fixture(scope="class")
    @classmethod
    def local(cls):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("VECLIB_MAXIMUM_THREADS", "8")
            with local_client(1) as client:
                yield client
            assert os.environ["VECLIB_MAXIMUM_THREADS"] == "8"

    def test_it_limits_accelerate_to_one_thread_whatever_the_user_set(self, local):
        assert local.submit(os.getenv, "VECLIB_MAXIMUM_THREADS").result() == "1"

    def test_it_stores_nothing_with_another_revision_of_the_engine(self, local, tmp_path):
        local.run(setattr, corrections, "REVISION", 99)
        with pytest.raises(InputError, match="a worker has revision 99 of the engine"):
            svmstudy.run(study(), out=tmp_path / "s.zarr", client=local)
        assert not chunk_files(tmp_path / "s.zarr")


def test_progress_speaks_of_compiling_and_leaves_that_time_out(tmp_path, monkeypatch, capsys):
    scenario = load_scenario(study(replicates=100, n=20, block=1))
    arrays = prepare_store(tmp_path / "s.zarr", scenario).arrays
    plan = Plan(arrays, missing_chunks(scenario, arrays, Shard()))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("svmstudy.execution.progress.time", clock)
    progress = ProgressReport(plan)

    def line_after(seconds, chunks):
        clock.now += seconds
        for _ in range(chunks):
            plan.record(Chunk(0, Address(0, 0, 0)), 1.0)
        progress.update(workers=1)
        return capsys.readouterr().err

    assert line_after(10, 0).endswith(", starting\n")
    line_after(10, 10)
    assert line_after(10, 10).endswith(", about 0:01:20 left\n")
    function = compiled(lambda x: x + 1)
    with function._cache.claim((), function.targetctx):
        assert "compiling" in line_after(100, 0)
    assert line_after(10, 10).endswith(", about 0:01:10 left\n")


@pytest.mark.slow
def test_blas_has_one_thread_until_the_last_task_ends_whichever_threads_they_run_in():
    script = """
from concurrent.futures import ThreadPoolExecutor
import numpy, threadpoolctl
from svmstudy.execution.threads import one_thread

def show():
    print(*{pool["num_threads"] for pool in threadpoolctl.threadpool_info()}, end=" ")

show()
worker = ThreadPoolExecutor(1)
first, second = one_thread(), one_thread()
worker.submit(first.__enter__).result()
second.__enter__()
worker.submit(first.__exit__, None, None, None).result()
show()
second.__exit__(None, None, None)
show()
with one_thread():
    show()
"""
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    counts = subprocess.check_output([sys.executable, "-c", script], env=environment).split()
    assert counts == [counts[0], b"1", counts[0], b"1"]


@pytest.mark.parametrize(
    ("method", "distribution", "cell", "mesh"),
    [
        (
            {"kernel": {"name": "gaussian", "sigma": [0.1, 0.3]}},
            {"name": "tsybakov", "alpha": [1, 2]},
            {"dist_alpha": 2},
            {"at"},
        ),
        ({"loss": "weston_watkins"}, {"name": "three_classes"}, {}, {"at", "label"}),
        ({"loss": "logistic"}, {"p": "x1 * x2", "dimension": 2}, {}, {"at1", "at2"}),
    ],
)
def test_replay_reproduces_the_stored_scores_exactly(
    run, tmp_path, method, distribution, cell, mesh
):
    stored = run(study(method, distribution), tmp_path / "s.zarr")["d/m"].sel(
        n=40, replicate=1, **cell
    )
    with warnings.catch_warnings(action="error"):
        one = svmstudy.replay(tmp_path / "s.zarr", "d/m", n=40, replicate=1, **cell)
    for field in stored.data_vars:
        assert (one[field].values == stored[field].values).all()
    assert {*one["curve"].dims} == {*stored["risk"].dims} | mesh
    assert {*one["target"].dims} == mesh
    assert one["y"].shape == (40,)


def test_replay_warns_if_the_store_holds_other_scores(run, tmp_path):
    run(study(), tmp_path / "s.zarr")
    (array,) = prepare_store(tmp_path / "s.zarr", load_scenario(study())).arrays
    overwrite(array, Address(0, 0, 0), array.read(Address(0, 0, 0)) * 1.01)
    with pytest.warns(RuntimeWarning, match="does not reproduce"):
        svmstudy.replay(tmp_path / "s.zarr", "m", n=20, replicate=0)


def test_a_fit_that_raises_is_recorded_shown_and_retried(run, tmp_path, command):
    store, flag = tmp_path / "s.zarr", str(tmp_path / "broken")

    def moody(s, t):
        if len(s) == len(t) == 40 and (tmp_path / flag).exists():
            raise RuntimeError("out of tea")
        return s @ t.T

    (tmp_path / flag).touch()
    with pytest.warns(RuntimeWarning, match="some fits failed"):
        dataset = run(study({"kernel": moody}), store)["d/m"].to_dataset().load()
    assert (dataset["status"].sel(n=40) == 4).all()
    assert dataset["risk"].notnull().all(["replicate", "n_lambda"]).values.tolist() == [True, False]
    shown = command("status", store, expect=1).out
    assert "RuntimeError: out of tea" in shown
    assert "d/m --n 40 --replicate 0" in shown
    assert "4 of 8 fits failed" in command("summary", store).out
    with pytest.raises(RuntimeError, match="out of tea"):
        svmstudy.replay(store, "m", n=40, replicate=0, scenario=study({"kernel": moody}))
    (tmp_path / flag).unlink()
    assert (run(study({"kernel": moody}), store, retry_failed=True)["d/m"]["status"] == 0).all()
    assert len(list(store.glob("*/*/result/c.*"))) == len(chunk_files(store)) == 2


def test_a_sample_of_one_class_is_scored_as_the_constant_rule_and_not_redrawn(run):
    dataset = run(study(None, {"p": "0.001 * x"}))["d/m"]
    assert (dataset["status"] == 3).all()
    assert dataset["risk"].values == pytest.approx(0.0005)
