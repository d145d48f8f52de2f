"""Workers that are copies of the command's own process."""

import json
import os
import signal
import subprocess
import sys

import dask
import pytest

from helpers import SMALL_TOML
from svmstudy.execution.forking import workers_forked

SCRIPT = """
import json, os, sys
from svmstudy.execution.forking import workers_forked

def look():
    import resource, numpy, threadpoolctl
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    for _ in range(50):
        [numpy.ones(2**16) for _ in range(20)]
    return {
        "is a copy": hasattr(sys, "mark"),
        "threads": [*{pool["num_threads"] for pool in threadpoolctl.threadpool_info()}],
        "faults": resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before,
    }

sys.mark = True
with workers_forked():
    import psutil
    from svmstudy.execution.local import local_client
    with local_client(1) as client:
        found = client.submit(look).result()
found["left"] = sum("tracker" not in str(each.cmdline()) for each in psutil.Process().children())
print(json.dumps(found | {"variable": os.environ["OMP_NUM_THREADS"]}))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere no copy is safe")
def test_a_copy_has_one_thread_keeps_freed_memory_and_leaves_no_process():
    own = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    own |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "2")
    found = json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT], env=own))
    assert found.pop("faults") < 20_000  # a page once, and not once a round
    assert found == {"is a copy": True, "threads": [1], "left": 0, "variable": "2"}


def test_a_process_that_has_threads_is_not_copied(client):
    with workers_forked():
        assert dask.config.get("distributed.worker.multiprocessing-method") == "spawn"


def test_a_run_puts_back_the_handlers_of_signals(command, shared_workers, tmp_path):
    (scenario := tmp_path / "s.toml").write_text(SMALL_TOML)
    before = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    command("run", scenario, "--out", tmp_path / "s.zarr", "--shard=0/6")
    command("run", tmp_path / "none.toml", expect=2)
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == before
