"""Shards that share a store in S3 are killed at random requests, while the study grows."""

import os
import random
import signal
import time
from contextlib import ExitStack, suppress
from itertools import count

import pytest

import svmstudy
from helpers import assert_same_results, start, write_travelling_study
from s3_server import Proxy, variables
from svmstudy.store.prepare import prepare_store

RADIAL = """
[methods.radial]
loss = "squared"
kernel = { name = "gaussian", sigma = [1, 4] }
C = 1
"""
GROWTH = [
    ("sigma = [1, 4]", "sigma = [1, 2, 3, 4]"),
    ("n = [20, 40]", "n = [20, 30, 40]"),
    ('kernel = "linear"', 'kernel = "linear"\nmetrics = ["default", "train_loss"]'),
    ("[methods.own]", '[methods.lda]\nloss = "squared"\nkernel = "linear"\nC = 1\n[methods.own]'),
]


def write_stages(folder, stages, replicates):
    """Each scenario has more replicates than the last, and one more thing."""
    text = 'name = "killed"\n' + write_travelling_study(folder).read_text() + RADIAL
    for stage, (old, new) in enumerate([("", ""), *GROWTH][:stages]):
        text = text.replace(old, new)
        more = f"replicates = {replicates * (stage + 1)}"
        (file := folder / f"{stage}.toml").write_text(text.replace("replicates = 8", more))
        yield file


def is_of_a_chunk(request):
    return "/result/c." in request.path or "/result/." in request.path


class DoomedShard:
    """It is killed as it waits for the answer to a write, of a chunk or of anything else."""

    def __init__(self, command, proxy, chance):
        self.killed_at = None
        left = {True: count(chance.randrange(24), -1), False: count(chance.randrange(300), -1)}

        def kill(request):
            is_write = request.kind not in ("GET", "LIST")
            if is_write and not self.killed_at and next(left[is_of_a_chunk(request)]) == 0:
                self.killed_at = request
                self.kill()

        proxy.after = kill
        self.process = start(*command, variables=variables(proxy.server_port))

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)


def kill_shards(stages, store, port, *, shards, kills):
    """Gives the request of each kill, or None if the shard finished first. A shard starts
    again with the stage that the study has reached, while the others go on with theirs."""
    chance, running, done = random.Random(0), {}, 0
    with ExitStack() as stack:
        stack.callback(lambda: [each.kill() or each.process.poll(30) for each in running.values()])
        proxies = [stack.enter_context(Proxy(port)) for _ in range(shards)]
        while done < kills:
            for index, proxy in enumerate(proxies):
                if index not in running and done + len(running) < kills:
                    stage = stages[(done + len(running)) * len(stages) // kills]
                    command = ["run", stage, "--out", store, "--workers=1"]
                    command.append(f"--shard={index}/{shards}")
                    running[index] = DoomedShard(command, proxy, chance)
                if (shard := running.get(index)) and shard.process.poll() is not None:
                    errors = running.pop(index).process.communicate()[1]
                    assert shard.process.returncode == (-9 if shard.killed_at else 0), errors
                    assert f"Warning: {store}" not in errors
                    done += 1
                    yield shard.killed_at
            time.sleep(0.05)


@pytest.mark.slow
def test_shards_that_are_killed_while_the_store_grows_give_the_same_bits(
    s3, s3_port, run, tmp_path
):
    stages = [*write_stages(tmp_path, 2, replicates=8)]
    # The folder grows too, since added cells may differ from those of a fresh run in the last bit.
    for store in (s3, tmp_path / "whole.zarr"):
        prepare_store(store, svmstudy.load_scenario(stages[0]))
    killed = [*kill_shards(stages, s3, s3_port, shards=2, kills=3)]
    assert any(killed)
    for store in (s3, tmp_path / "whole.zarr"):
        run(stages[-1], store)
    assert svmstudy.verify(s3).ok
    assert_same_results(s3, tmp_path / "whole.zarr")
