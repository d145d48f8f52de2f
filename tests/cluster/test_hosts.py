"""A driver, a scheduler and workers on hosts of their own, made of network and mount namespaces.

Their network is a bridge in one more namespace, so nothing reaches this machine's own.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from functools import partial

import pytest

from helpers import assert_same_results, chunk_files, wait_for, write_travelling_study

pytestmark = pytest.mark.slow

REPLICATES = 160
CUT = """
table inet cut {
    chain input { type filter hook input priority 0; iifname eth0 drop; }
    chain output { type filter hook output priority 0; oifname eth0 drop; }
}
"""
# Workers take calls from nobody, as behind a firewall or a router.
FIREWALL = """
table inet firewall {
    chain input { type filter hook input priority 1; iifname eth0 tcp flags == syn drop; }
}
"""


class Host:
    def __init__(self, stack):
        self.stack = stack
        command = ["unshare", "--net", "--mount", "sh", "-c", "echo; exec cat"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = stack.enter_context(subprocess.Popen(command, **pipes))
        assert holder.stdout.readline()
        self.pid = holder.pid
        self.prefix = ["nsenter", f"--target={self.pid}", "--net", "--mount"]
        self.do("ip link set lo up")

    def do(self, commands, **options):
        subprocess.run([*self.prefix, "sh", "-ec", commands], check=True, text=True, **options)

    def start(self, module, *arguments, **options):
        """In a group of its own, which is killed at the end."""
        command = [*self.prefix, sys.executable, "-m", module, *arguments]
        process = subprocess.Popen(command, start_new_session=True, **options)
        self.stack.enter_context(process)
        self.stack.callback(kill, process)
        return process


def kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def new_host():
    if os.geteuid() or not all(map(shutil.which, ["ip", "nft", "unshare", "nsenter"])):
        assert not os.environ.get("REQUIRE_HOSTS"), "hosts are required and cannot be made"
        pytest.skip("needs root, and Debian's iproute2 and nftables")
    with ExitStack() as stack:
        hub = Host(stack)
        hub.do("ip link add hub up type bridge")

        def new_host(number, hidden=None):
            host = Host(stack)
            hub.do(f"ip link add v{number} up master hub type veth peer eth0 netns {host.pid}")
            host.do(f"ip address add 10.0.0.{number}/24 dev eth0; ip link set eth0 up")
            if hidden:
                host.do(f"mount -t tmpfs tmpfs {hidden}; ! test -e {hidden}/s.toml")
            return host

        yield new_host


def test_three_hosts_that_share_no_disk_with_one_killed_and_two_cut_off(new_host, run, tmp_path):
    scenario, store = write_travelling_study(tmp_path), tmp_path / "s.zarr"
    run(scenario, tmp_path / "whole.zarr", replicates=REPLICATES)
    away = partial(new_host, hidden=tmp_path)
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with (log := tmp_path / "scheduler.log").open("w") as file:
        patience = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s"}  # the least that Dask takes
        arguments = ["distributed.cli.dask_scheduler", "--host", "10.0.0.2", *quiet]
        away(2).start(*arguments, stderr=file, env=os.environ | patience)
    hosts = killed, dropped, interrupted = [away(number) for number in (3, 4, 5)]
    workers = {}
    for host in hosts:
        host.do("nft -f -", input=FIREWALL)
        arguments = ["distributed.cli.dask_worker", "10.0.0.2:8786", "--nthreads=1", "--no-nanny"]
        workers[host] = host.start(*arguments, *quiet, env=os.environ | {"PAUSE": "0.05"})
    wait_for(lambda: log.read_text().count("Register worker") == 3)

    arguments = ["--scheduler", "10.0.0.2:8786", "--out", store, f"--replicates={REPLICATES}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    driver = new_host(1).start("svmstudy", "run", scenario, *arguments, **pipes)
    wait_for(lambda: len(chunk_files(store)) > 20 or driver.poll() is not None)
    kill(workers[killed])
    for host in (dropped, interrupted):
        host.do("nft -f -", input=CUT)
    time.sleep(1)
    assert len(chunk_files(store)) < len(chunk_files(tmp_path / "whole.zarr"))
    interrupted.do("nft delete table inet cut")
    _, err = driver.communicate(timeout=300)
    assert driver.returncode == 0, err
    assert log.read_text().count("Remove worker") == 2
    assert_same_results(store, tmp_path / "whole.zarr")
