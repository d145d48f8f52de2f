import os

# Before NumPy loads: the test processes already take a core each.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import gc
import sys
import uuid
from contextlib import nullcontext
from itertools import count
from pathlib import Path

import dask
import pytest
from distributed import Client
from hypothesis import HealthCheck, settings

import s3_server
import svmstudy
from svmstudy.cli import main
from svmstudy.execution.forking import keep_freed_memory

# Long files go first, so that the workers end together. Those that mostly wait are kept apart.
EARLY = [
    "tests/cluster/test_slurm.py",
    "tests/test_docs.py",
    "tests/scenarios/",
    "tests/study/execution/",
    "tests/analysis/",
    "tests/study/operations/",
    "tests/study/learners/",
    "tests/study/store/",
    "tests/study/solvers/",
    "tests/cluster/",
]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
keep_freed_memory()  # as workers do, since this process is one too


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported stays to the end, so the garbage collector need never walk it. It is not
    turned off, since Dask notes that as it is imported, and then leaves it off."""
    gc.set_threshold(0)
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)  # as the command has it


def pytest_collection_modifyitems(items):
    def turn(item):
        return next((i for i, start in enumerate(EARLY) if item.nodeid.startswith(start)), 99)

    items.sort(key=turn)


@pytest.fixture(scope="session", autouse=True)
def no_syncs():
    """Only a power cut could tell. Processes that a test starts still sync."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)
        yield


@pytest.fixture(scope="session", autouse=True)
def quick_starts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).with_name("startup")), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session", autouse=True)
def no_monitors():
    """An idle Dask cluster would take 4% of a core to watch itself."""
    settings = {
        "distributed.worker.profile.enabled": False,
        "distributed.admin.tick.interval": "1s",
        "distributed.admin.system-monitor.interval": "5s",
    }
    with dask.config.set(settings):
        yield


@pytest.fixture(scope="session")
def client():
    """A real Dask cluster inside the test process, which starts in a moment."""
    options = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with Client(
        processes=False, n_workers=1, threads_per_worker=1, set_as_default=False, **options
    ) as client:
        yield client


@pytest.fixture
def shared_workers(client, monkeypatch):
    """What would start local processes, such as a repair, gets the session's cluster."""
    monkeypatch.setattr("svmstudy.operations.run.local_client", lambda _: nullcontext(client))


@pytest.fixture
def run(client, tmp_path):
    """Runs a scenario, in a new store unless `out` is given."""
    numbers = count()

    def run(scenario, out=None, **options):
        out = out or tmp_path / f"{next(numbers)}.zarr"
        return svmstudy.run(scenario, out=out, client=client, **options)

    return run


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs a command in the test process, and returns what it printed."""

    def command(*arguments, expect=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["svmstudy", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        assert stop.value.code == expect, printed.err
        return printed

    return command


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    with s3_server.seaweed(tmp_path_factory.mktemp("seaweed")) as port:
        yield port


@pytest.fixture
def s3(s3_port, monkeypatch):
    """The URL of a store that does not exist yet. Commands that the test starts reach it too."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3_server.variables(s3_port).items():
        monkeypatch.setenv(name, value)
    return f"s3://{s3_server.BUCKET}/{uuid.uuid4().hex}/s.zarr"


@pytest.fixture
def proxy(s3, s3_port, monkeypatch):
    """All requests for `s3` go through it."""
    with s3_server.Proxy(s3_port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.server_port}")
        yield proxy
