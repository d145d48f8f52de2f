"""A real Slurm, used as `nobody`: with no home, a read-only install and a hidden partition."""

import io
import os
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
import xarray as xr

import s3_server
from helpers import (
    COMMAND,
    GROWN_TOML,
    SMALL_TOML,
    assert_same_results,
    chunk_files,
    cli,
    start,
    wait_for,
    write_travelling_study,
)
from svmstudy import analysis, open_results, status
from svmstudy.cluster import slurm as commands
from svmstudy.cluster.slurm import SlurmJob

pytestmark = pytest.mark.slow

AWKWARD = "it's 100% $(touch x) é"
SCENARIO = SMALL_TOML.replace("small", AWKWARD)
PROFILE = """\
scheduler = "slurm"
jobs = {jobs}
[options]
cores = 1
queue = "hidden"
walltime = "20m"
interface = "lo"
job_extra_directives = ["--mem-per-cpu=900M"]
"""
FILTERS = {"SQUEUE_PARTITION": "debug", "SQUEUE_STATES": "PD", "SCANCEL_PARTITION": "debug"}


class Slurm:
    def __init__(self, state):
        self.state = state
        # The temporary folder and the caches of whoever runs the tests are not this user's.
        variables = ["-u", "XDG_CACHE_HOME", "-u", "MPLCONFIGDIR"]
        self.user = [state / "user", "env", *variables, f"TMPDIR={self.new_folder()}"]

    def new_folder(self):
        folder = tempfile.mkdtemp(dir=self.state)
        shutil.chown(folder, "nobody")
        return Path(folder)

    def as_root(self, *command):
        return subprocess.check_output([self.state / "in", *command], text=True)

    def queued(self, format="%i"):
        return self.as_root("squeue", "--noheader", "--array", f"--format={format}").splitlines()

    def wait_until_idle(self):
        wait_for(lambda: time.sleep(0.2) or not self.queued(), 400)


def install():
    """The folders of Python, svmstudy and compiled code. Not a private checkout, but its code."""
    packages = ["svmstudy", "svmstudy.analysis", "svmstudy.cluster", "svmstudy.scenarios"]
    paths = [sys.base_prefix, sys.prefix, *sys.path, os.environ.get("NUMBA_CACHE_DIR", "")]
    paths += [Path(find_spec(package).origin).parent for package in packages]
    folders = {Path(path).resolve() for path in paths if os.path.isdir(path)}
    return sorted(folder for folder in folders if folder.stat().st_mode & stat.S_IXOTH)


@pytest.fixture(scope="module")
def slurm():
    if os.geteuid() or not all(map(shutil.which, ["slurmctld", "munged", "ip"])):
        assert not os.environ.get("REQUIRE_SLURM"), "Slurm is required and cannot be started"
        pytest.skip("needs root, and Debian's slurm-wlm, munge and iproute2")
    scripts = Path(__file__).with_name("slurm")
    # Not in pytest's folders: they are private, which suits neither munge nor another user.
    with tempfile.TemporaryDirectory(dir="/tmp") as state:
        os.chmod(state, 0o755)
        try:
            subprocess.run(["bash", scripts / "up.sh", state, *install()], check=True, timeout=120)
            yield Slurm(Path(state))
        finally:
            subprocess.run(["bash", scripts / "down.sh", state], timeout=120)


@pytest.fixture
def folder(slurm):
    folder = slurm.new_folder() / AWKWARD
    folder.mkdir()
    shutil.chown(folder, "nobody")
    (folder / "s.toml").write_text(SCENARIO)
    return folder


def test_submit_survives_a_cancelled_shard_and_then_does_only_what_is_missing(slurm, folder, run):
    # First, since it leaves compiled code in the install, which the user can read but not write.
    run(folder / "s.toml", folder / "whole.zarr")
    (folder / "p.toml").write_text(PROFILE.format(jobs=2))
    store = folder / "results" / f"{AWKWARD}.zarr"
    submit = ["submit", "s.toml", "--cluster", "p.toml"]
    array = cli(*submit, cwd=folder, prefix=slurm.user).stdout.split()[2].rstrip(":")
    assert slurm.queued("%u %P %l %m") == ["nobody hidden 20:00 900M"] * 3
    slurm.as_root("scancel", f"{array}_1")
    slurm.wait_until_idle()
    assert "have not run" in store.with_suffix(".html").read_text()
    again = cli(*submit, cwd=folder, prefix=slurm.user).stdout
    assert "1 of 2 shards" in again
    slurm.as_root("scancel", again.split()[-1])  # a second report would show nothing more
    slurm.wait_until_idle()
    logs = "".join(log.read_text() for log in folder.glob("results/*.logs/shard-*"))
    assert logs.count("is complete") == 2
    assert_same_results(store, folder / "whole.zarr")
    assert not (folder / "x").exists()


def test_only_a_cancelled_worker_job_is_replaced_and_no_key_or_job_is_left(slurm, folder, run):
    """The job is held at first, so that the driver must find it in the queue."""
    run(folder / "s.toml", folder / "whole.zarr", replicates=200)
    keys = slurm.new_folder()
    store = folder / "s.zarr"
    (folder / "p.toml").write_text(PROFILE.format(jobs=1))
    slurm.as_root("scontrol", "update", "PartitionName=hidden", "State=DOWN")
    arguments = ["run", "s.toml", "--cluster", "p.toml", "--out", store, "--replicates", 200]
    variables = FILTERS | {"TMPDIR": str(keys)}
    driver = start(*arguments, cwd=folder, prefix=slurm.user, variables=variables)
    try:
        wait_for(lambda: time.sleep(0.2) or slurm.queued() or driver.poll() is not None)
        (job,) = slurm.queued()
        time.sleep(1)  # the driver looks at the queue as soon as it has submitted
        assert slurm.queued("%i %u %P %l %m") == [f"{job} nobody hidden 20:00 900M"]
        script = slurm.as_root("scontrol", "write", "batch_script", job, "-")
        assert "tls://" in script
        assert "--tls-key" in script
        assert "--dashboard-address 127.0.0.1:0" in script
        sockets = slurm.as_root("ss", "--listening", "--tcp", "--numeric", "--processes")
        ours = [line.split()[3] for line in sockets.splitlines() if f"pid={driver.pid}," in line]
        assert {address.partition(".")[0] for address in ours} == {"127"}
        key = next(keys.glob("*/*.pem")).read_text().splitlines()[1]
        slurm.as_root("scontrol", "update", "PartitionName=hidden", "State=UP")
        wait_for(lambda: chunk_files(store) or driver.poll() is not None)
        for process in psutil.process_iter(["username"]):
            if process.info["username"] == "nobody":
                with suppress(psutil.NoSuchProcess):
                    assert key not in str([process.cmdline(), process.environ()])
        slurm.as_root("scancel", job)
        _, err = driver.communicate(timeout=400)
    finally:
        driver.kill()
        slurm.as_root("scontrol", "update", "PartitionName=hidden", "State=UP")
    assert driver.returncode == 0, err
    assert "Traceback" not in err
    slurm.wait_until_idle()
    logs = list(folder.glob("s.zarr.logs/worker-*.log"))
    assert len(logs) == 2
    for file in filter(Path.is_file, [*logs, *keys.rglob("*")]):
        assert key.encode() not in file.read_bytes()
    assert_same_results(store, folder / "whole.zarr")


def test_jobs_need_no_sight_of_the_drivers_files(slurm, run, tmp_path):
    """The driver has a file system of its own, which holds its keys and the logs' folder too."""
    private, out = slurm.new_folder(), slurm.new_folder()
    run(write_travelling_study(out), tmp_path / "whole.zarr")
    (out / "p.toml").write_text(PROFILE.format(jobs=1))
    steps = f"""
        mount -t tmpfs tmpfs {private} && cd {private} && mv {out}/* . || exit
        {shlex.join(map(str, slurm.user))} TMPDIR={private} "$@" && cp -r s.zarr {out}
    """
    command = ["unshare", "--mount", "sh", "-c", steps, "sh", *COMMAND]
    command += ["run", "s.toml", "--cluster", "p.toml", "--out", "s.zarr"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    assert "so the next jobs keep none" in done.stderr
    assert_same_results(out / "s.zarr", tmp_path / "whole.zarr")


def test_a_missing_python_is_named_with_no_traceback(slurm, folder):
    (folder / "p.toml").write_text(PROFILE.format(jobs=1) + 'python = "/no/such/python"\n')
    arguments = ["run", "s.toml", "--cluster", "p.toml"]
    err = cli(*arguments, cwd=folder, prefix=slurm.user, expect=1).stderr
    assert 'there is no program "/no/such/python" here' in err
    assert "jobs end before their workers connect" in err
    assert err.endswith("/no/such/python: No such file or directory\n")


def test_a_users_filters_hide_no_job_from_being_seen_or_cancelled(slurm, monkeypatch, tmp_path):
    for program in ("sbatch", "squeue", "scancel"):
        words = [*slurm.user, shutil.which(program)]
        (tmp_path / program).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
        (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.chdir(slurm.new_folder())
    for name, value in (FILTERS | {"SQUEUE_NAMES": "other", "SCANCEL_NAME": "other"}).items():
        monkeypatch.setenv(name, value)
    job = commands.submit(["--partition=hidden", "--hold"], "#!/bin/sh\n")
    never = SlurmJob("999999")
    assert commands.ended([job, never]) == {never}
    commands.cancel(job)
    assert commands.ended([job]) == {job}


def test_each_rounds_last_job_submits_the_next(slurm, folder, run):
    (folder / "s.toml").write_text(GROWN_TOML.replace("[17, 33, 65]", "33") + "most = 8\n")
    whole = run(folder / "s.toml", folder / "whole.zarr")
    assert whole["tent/svm"].sizes["replicate"] > 4 < whole["tent/svm"].sizes["sigma"]
    (folder / "p.toml").write_text(PROFILE.format(jobs=1))
    cli("submit", "s.toml", "--cluster", "p.toml", cwd=folder, prefix=slurm.user)
    slurm.wait_until_idle()
    xr.testing.assert_equal(open_results(folder / "results/small.zarr"), whole)
    assert "1 of 1 means reached" in (folder / "results/small.html").read_text()


ENDLESS = SMALL_TOML + '[until]\nmetric = "risk"\nabsolute_error = 1e-6\n'


@contextmanager
def nothing_starts(slurm):
    slurm.as_root("scontrol", "update", "PartitionName=hidden", "State=DOWN")
    try:
        yield
    finally:
        slurm.as_root("scontrol", "update", "PartitionName=hidden", "State=UP")


def test_submit_knows_its_queued_jobs_and_cancel_ends_those_of_one_store(slurm, folder):
    (folder / "s.toml").write_text(ENDLESS)
    (folder / "p.toml").write_text(PROFILE.format(jobs=2))
    user = partial(cli, cwd=folder, prefix=slurm.user, variables=FILTERS)
    submit = partial(user, "submit", "s.toml", "--cluster", "p.toml", "--out")
    with nothing_starts(slurm):
        submit("other.zarr")
        others = slurm.queued("%F")
        submit("s.zarr")
        ours = sorted({*slurm.queued("%F")} - {*others}, key=int)
        again = submit(folder / "s.zarr").stderr
        assert f"in the queue: {', '.join(ours)}. They have this work in hand" in again
        assert len(slurm.queued()) == 6
        assert "Warning: The store has jobs" in submit("s.zarr", "--replicates=6").stderr
        assert len(slurm.queued()) == 9
        assert user("cancel", "s.zarr").stdout.startswith(f"Cancelled the jobs {ours[0]}, ")
        assert slurm.queued("%F") == others
        assert "no jobs" in user("cancel", "s.zarr").stdout
        assert "no such store" in user("cancel", "z.zarr", expect=2).stderr
        user("cancel", "other.zarr")
        assert not slurm.queued()


def test_an_array_that_is_cancelled_by_hand_ends_the_rounds(slurm, folder):
    (folder / "s.toml").write_text(ENDLESS.replace("replicates = 4", "replicates = 2000"))
    (folder / "p.toml").write_text(PROFILE.format(jobs=1))
    store = folder / "results/small.zarr"
    submitted = cli("submit", "s.toml", "--cluster", "p.toml", cwd=folder, prefix=slurm.user).stdout
    wait_for(lambda: chunk_files(store))
    slurm.as_root("scancel", array := submitted.split()[2].rstrip(":"))
    slurm.wait_until_idle()
    (log,) = folder.glob("results/*.logs/round-*")
    assert f"job {array} was cancelled, so no round follows" in log.read_text()
    assert 0 < status(store).done < status(store).fits
    assert store.with_suffix(".html").is_file()


@pytest.mark.parametrize(
    ("ending", "cancelled"),
    [
        ("", True),
        (" DUE to SIGNAL Terminated", True),
        (" DUE TO TIME LIMIT", False),
        (" DUE TO PREEMPTION", False),
    ],
)
def test_only_a_person_cancels_a_round(tmp_path, ending, cancelled):
    line = f"slurmstepd: error: *** JOB 7 ON node CANCELLED AT 2026-01-02T03:04:05{ending} ***"
    (log := tmp_path / "shard.log").write_text(f"8 fits to run\n{line}\nStopped by SIGTERM.\n")
    assert commands.was_cancelled(log) is cancelled
    assert commands.was_cancelled(tmp_path / "never started.log")


def test_a_study_is_submitted_to_s3_and_no_script_or_log_holds_a_key(slurm, folder, run, tmp_path):
    analysis.export(run(folder / "s.toml"), expected := io.StringIO())
    (folder / "p.toml").write_text(PROFILE.format(jobs=1))
    store = f"s3://{s3_server.BUCKET}/s.zarr"
    with s3_server.seaweed(tmp_path, [slurm.state / "in"]) as port:
        variables = dict.fromkeys(name for name in os.environ if name.startswith("AWS_"))
        variables |= s3_server.variables(port)
        user = partial(cli, cwd=folder, prefix=slurm.user, variables=variables)
        with nothing_starts(slurm):
            user("submit", "s.toml", "--cluster", "p.toml", "--out", store)
            jobs = slurm.queued("%F")
            texts = [slurm.as_root("scontrol", "write", "batch_script", job, "-") for job in jobs]
        slurm.wait_until_idle()
        assert user("export", store).stdout == expected.getvalue()
    texts += [file.read_text() for file in (*folder.glob("s.zarr.logs/*"), folder / "s.html")]
    assert len(texts) == 5
    assert not any(key in text for text in texts for key in (s3_server.KEY_ID, s3_server.SECRET))
