"""A real scheduler, behind a relay that cuts connections."""

import select
import socket
import socketserver
import threading
from contextlib import suppress

import pytest
from distributed import Client

import svmstudy
from helpers import assert_same_results, study
from svmstudy.execution import workarounds

SCENARIO = study({"kernel": "linear", "loss": "squared"}, replicates=4)


class Relay(socketserver.ThreadingTCPServer):
    """It cuts a connection in place of passing on a message that holds the next word of `cuts`."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), Pipe)
        self.target = target
        self.address = f"tcp://127.0.0.1:{self.server_address[1]}"
        self.cuts = []
        self.ends_after_cuts = False

    @property
    def ended(self):
        return self.ends_after_cuts and not self.cuts


class Pipe(socketserver.BaseRequestHandler):
    def handle(self):
        relay = self.server
        with socket.create_connection(relay.target) as scheduler, suppress(OSError):
            other_end = {self.request: scheduler, scheduler: self.request}
            while not relay.ended:
                for end in select.select(other_end, [], [], 0.05)[0]:
                    if not (data := end.recv(2**20)):
                        return
                    if end is self.request and relay.cuts and relay.cuts[0] in data:
                        relay.cuts.pop(0)
                        return
                    other_end[end].sendall(data)


@pytest.fixture
def relay(cluster):
    with Relay(("127.0.0.1", cluster.scheduler.port)) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.02,), daemon=True).start()
        yield relay
        relay.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize(
    "cuts",
    [
        [b"register-client"],
        [b"ncores"],
        [b"versions", b"subscribe-topic", b"register_scheduler_plugin"],
        [b"update-graph", b"register-client", b"run_chunks", b"run_chunks"],
        [b"close-client"],
    ],
    ids=["connecting", "counting workers", "sending the job", "sending tasks", "leaving"],
)
def test_a_dropped_call_to_the_scheduler_does_not_end_a_run(relay, cuts, run, tmp_path):
    relay.cuts += cuts
    with workarounds.connect(address=relay.address) as client:
        svmstudy.run(SCENARIO, out=tmp_path / "cut.zarr", client=client)
    assert not relay.cuts
    run(SCENARIO, tmp_path / "whole.zarr")
    assert_same_results(tmp_path / "cut.zarr", tmp_path / "whole.zarr")


@pytest.mark.slow
@pytest.mark.parametrize("last_call", [b"ncores", b"register_scheduler_plugin", b"run_chunks"])
def test_a_scheduler_that_is_gone_ends_the_run_with_a_message(relay, last_call, tmp_path):
    relay.cuts.append(last_call)
    relay.ends_after_cuts = True
    with (
        Client(relay.address, timeout=1, set_as_default=False) as client,
        pytest.raises(ConnectionError, match="the Dask scheduler is gone"),
    ):
        svmstudy.run(SCENARIO, out=tmp_path / "cut.zarr", client=client)


@pytest.mark.slow
def test_a_task_that_breaks_every_connection_is_not_sent_for_ever(relay, tmp_path):
    relay.cuts += [b"update-graph"] * 100
    with (
        workarounds.connect(address=relay.address) as client,
        pytest.raises(ConnectionError, match="broke 20 times"),
    ):
        svmstudy.run(SCENARIO, out=tmp_path / "cut.zarr", client=client)
