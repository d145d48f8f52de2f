"""Real processes, really killed."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
import xarray as xr

from helpers import GROWN_TOML, SMALL_TOML, assert_same_results, chunk_files, cli, start, wait_for
from svmstudy import open_results
from svmstudy import run as run_study

pytestmark = pytest.mark.slow

REPLICATES = 200
DEADLY = """
import os

def deadly(s, t):
    if len(s) == len(t) == 65:
        with open("hashes", "a") as file:
            print(hash("text"), file=file)
        os._exit(9)
    return s @ t.T
"""


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, client):
    folder = tmp_path_factory.mktemp("faults")
    (folder / "s.toml").write_text(
        SMALL_TOML.replace("replicates = 4", f"replicates = {REPLICATES}")
    )
    run_study(folder / "s.toml", out=folder / "whole.zarr", client=client)
    return folder / "s.toml", folder / "whole.zarr"


def wait_for_progress(store, chunks=3):
    goal = len(chunk_files(store)) + chunks
    wait_for(lambda: len(chunk_files(store)) >= goal)


def workers_of(driver):
    """Of its descendants, only they have connections."""
    children = psutil.Process(driver.pid).children(recursive=True)
    workers = [child for child in children if child.net_connections()]
    assert workers
    return workers


def has_ended(process):
    try:
        return process.status() == "zombie"
    except psutil.NoSuchProcess:
        return True


def test_kill_9_of_a_driver_a_shard_and_an_extension_loses_nothing(undisturbed, tmp_path, run):
    (scenario, whole), store, rng = undisturbed, tmp_path / "s.zarr", random.Random(0)
    common = ["run", scenario, "--out", store, "--workers", 1]

    driver = start(*common, "--replicates", 80)
    wait_for_progress(store, rng.randrange(1, 20))
    orphans = psutil.Process(driver.pid).children(recursive=True)
    assert {*workers_of(driver)} <= {*orphans}
    driver.kill()
    wait_for(lambda: all(map(has_ended, orphans)), 30)
    xr.open_datatree(store).load()

    for count in (100, 120):
        metadata = store / "tent/svm/zarr.json"
        before, extension = metadata.stat().st_ino, start(*common, "--replicates", count)
        wait_for(lambda metadata=metadata, before=before: metadata.stat().st_ino != before)
        time.sleep(rng.random() / 100)
        os.killpg(extension.pid, signal.SIGKILL)
        extension.communicate()
        xr.open_datatree(store).load()

    shard = start(*common, "--shard", "1/2")
    wait_for_progress(store, rng.randrange(1, 20))
    os.killpg(shard.pid, signal.SIGKILL)
    shard.communicate()
    xr.open_datatree(store).load()
    assert len(chunk_files(store)) < len(chunk_files(whole))

    run(scenario, store)
    assert_same_results(store, whole)


@pytest.mark.filterwarnings("ignore:.*the 2 values that widen allows")
def test_kills_during_growth_and_rounds_change_nothing(tmp_path, run, cluster):
    (scenario := tmp_path / "s.toml").write_text(SMALL_TOML)
    store, whole, rng = tmp_path / "s.zarr", tmp_path / "whole.zarr", random.Random(2)
    run(scenario, whole)
    shutil.copytree(whole, store)
    scenario.write_text(GROWN_TOML.replace("widen = true", "widen = 2").replace("0.02", "0.035"))
    run(scenario, whole)

    common = ["run", scenario, "--out", store]
    shards = [
        start(*common, "--scheduler", cluster.scheduler_address, "--shard", f"{i}/2")
        for i in (0, 1)
    ]
    assert [(shard.communicate(), shard.returncode)[1] for shard in shards] == [0, 0]
    for workers in (1, 2, 1):
        driver = start(*common, "--workers", workers)
        wait_for_progress(store, rng.randrange(1, 30))
        os.killpg(driver.pid, signal.SIGKILL)
        driver.communicate()
        xr.open_datatree(store).load()
    assert len(chunk_files(store)) < len(chunk_files(whole))
    xr.testing.assert_equal(run(scenario, store), open_results(whole))


def test_a_killed_worker_is_replaced_and_the_run_listens_on_loopback_only(undisturbed, tmp_path):
    (scenario, whole), store = undisturbed, tmp_path / "s.zarr"
    driver = start("run", scenario, "--out", store, "--workers", 1)
    wait_for_progress(store, random.Random(1).randrange(1, 40))
    workers = workers_of(driver)
    sockets = [
        s for process in (psutil.Process(driver.pid), *workers) for s in process.net_connections()
    ]
    workers[0].kill()
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
    out, err = driver.communicate(timeout=300)
    assert driver.returncode == 0, err
    assert "certified" in out
    xr.open_datatree(store).load()
    assert_same_results(store, whole)


def test_shards_may_all_start_at_once_on_a_store_that_does_not_exist(
    undisturbed, tmp_path, cluster
):
    (scenario, whole), store = undisturbed, tmp_path / "new" / "s.zarr"
    common = ["run", scenario, "--out", store, "--scheduler", cluster.scheduler_address]
    shards = [start(*common, "--shard", f"{i}/3") for i in range(3)]
    assert [(shard.communicate(), shard.returncode)[1] for shard in shards] == [0, 0, 0]
    assert_same_results(store, whole)


def test_ctrl_c_sigterm_and_a_time_limit_stop_cleanly_and_say_how_to_go_on(
    undisturbed, tmp_path, run, cluster
):
    (scenario, whole), store = undisturbed, tmp_path / "s.zarr"
    common = ["run", scenario, "--out", store]
    for number in (signal.SIGINT, signal.SIGTERM):
        driver = start(*common, "--workers", 1)
        wait_for_progress(store)
        os.killpg(driver.pid, number)  # as a terminal and Slurm do
        _, err = driver.communicate(timeout=60)
        assert driver.returncode == 1
        assert "To go on, run the same command" in err
        assert "Traceback" not in err
    limited = [*common, "--scheduler", cluster.scheduler_address, "--max-time", "0.1s"]
    assert "at the time limit" in cli(*limited, expect=1).stderr
    assert not (open_results(store)["tent/svm"]["status"] == 4).any()
    run(scenario, store)
    assert_same_results(store, whole)


def test_a_task_that_kills_its_worker_is_recorded_and_the_rest_goes_on(tmp_path, command):
    (tmp_path / "mine.py").write_text(DEADLY)
    text = SMALL_TOML.replace('{ name = "gaussian", sigma = [0.1, 0.2] }', '"mine:deadly"')
    (tmp_path / "s.toml").write_text(text)
    cli("run", "s.toml", "--workers", 1, "--replicates", 2, cwd=tmp_path, expect=1)
    status = open_results(tmp_path / "results/small.zarr")["tent/svm"]["status"]
    assert status.mean(["replicate", "n_lambda"]).values.tolist() == [0, 0, 4]
    assert "the worker died" in command("status", tmp_path / "results/small.zarr", expect=1).out
    # Own code finds its sets in the same order in every run.
    seeded = os.environ | {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "6640")}  # Dask's
    fixed = subprocess.check_output([sys.executable, "-c", "print(hash('text'))"], env=seeded)
    assert {*(tmp_path / "hashes").read_bytes().split()} == {fixed.strip()}


def test_a_full_disk_is_a_clear_error_that_damages_nothing(undisturbed, tmp_path, run, command):
    (scenario, whole), disk = undisturbed, tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=200k", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("mounting a small file system needs root")
    try:
        err = cli("run", scenario, "--out", disk / "s.zarr", "--workers", 1, expect=1).stderr
        assert "No space left on device" in err
        assert " 0 damaged" in command("verify", disk / "s.zarr").out
        subprocess.run(["mount", "-o", "remount,size=20m", disk], check=True)
        run(scenario, disk / "s.zarr")
        assert_same_results(disk / "s.zarr", whole)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
