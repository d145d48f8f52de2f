"""What passes between a driver and its workers, and how much of it is held."""

import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import svmstudy
from helpers import assert_same_results, study, wait_for
from svmstudy.execution import compute, dispatch, plan
from svmstudy.store.chunks import ResultArray

SCENARIO = study({"kernel": "linear", "loss": "squared"}, replicates=8)


@pytest.fixture
def sent(monkeypatch):
    """The positions of the chunks that workers have sent."""
    sent, send = [], compute.send_to_driver

    def counted(relay, results):
        sent.extend(position for position, *_ in results)
        send(relay, results)

    monkeypatch.setattr(compute, "send_to_driver", counted)
    return sent


@pytest.mark.parametrize("copies", [0, 2], ids=["lost", "repeated"])
def test_a_result_that_is_lost_or_repeated_is_stored_once(run, tmp_path, monkeypatch, sent, copies):
    run(SCENARIO, tmp_path / "whole.zarr")
    sent.clear()
    send, commit, mishaps, stored = compute.send_to_driver, ResultArray.commit, [], []

    def unreliable(relay, results):
        if goes_wrong := results and len(mishaps) < 3:
            mishaps.append(len(results))
        for _ in range(copies if goes_wrong else 1):
            send(relay, results)

    monkeypatch.setattr(compute, "send_to_driver", unreliable)
    monkeypatch.setattr(ResultArray, "commit", lambda *it: (stored.append(it[1]), commit(*it)))
    run(SCENARIO, tmp_path / "s.zarr")
    assert len(mishaps) == 3
    assert len(stored) == 8
    assert len(sent) == 8 + (sum(mishaps) if copies else 0)
    assert_same_results(tmp_path / "s.zarr", tmp_path / "whole.zarr")


@pytest.mark.slow
def test_workers_wait_for_storage_that_has_stalled(run, monkeypatch, sent):
    commit, moving = ResultArray.commit, threading.Event()
    monkeypatch.setattr(ResultArray, "commit", lambda *it: (moving.wait(), commit(*it)))
    monkeypatch.setattr(plan, "MOST_CHUNKS_IN_TASK", 5)
    with ThreadPoolExecutor(1) as driver:
        running = driver.submit(run, SCENARIO | {"replicates": 120})
        try:
            wait_for(lambda: len(sent) > dispatch.BACKLOG or running.done())
            time.sleep(1)
            assert len(sent) <= dispatch.BACKLOG + 2 * 5
        finally:
            moving.set()
        assert running.result()["d/m"]["status"].notnull().all()
    assert len(sent) == 120


def test_a_run_leaves_nothing_with_the_scheduler_or_the_client(run, client, monkeypatch):
    scheduler, dispatchers, go = client.cluster.scheduler, [], dispatch.Dispatcher.run
    before = {*scheduler.plugins}, {*scheduler.task_metadata}, {*scheduler.get_events()}
    monkeypatch.setattr(
        dispatch.Dispatcher, "run", lambda self: (dispatchers.append(weakref.ref(self)), go(self))
    )
    run(SCENARIO)
    assert ({*scheduler.plugins}, {*scheduler.task_metadata}) == before[:2]
    assert not [name for name in {*scheduler.get_events()} - before[2] if "svmstudy" in name]
    assert wait_for(lambda: gc.collect() >= 0 and dispatchers[0]() is None, 10)


def test_dasks_logs_keep_no_more_than_the_last_results(run, client, monkeypatch, sent):
    monkeypatch.setattr(plan, "MOST_CHUNKS_IN_TASK", 1)
    run(SCENARIO | {"replicates": 40})
    assert len(sent) == 40
    (worker,) = client.cluster.workers.values()
    for stream in (worker.batched_stream, client.cluster.scheduler.client_comms[client.id]):
        messages = [each for batch in stream.recent_message_log for each in batch]
        assert sum("svmstudy-" in str(each) and "topic" in each for each in messages) <= 5


@pytest.mark.slow
def test_a_driver_that_vanishes_leaves_no_job_with_the_scheduler(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch.Relay, "close", lambda _: None)
    with cluster.get_client() as client:
        svmstudy.run(SCENARIO, out=tmp_path / "s.zarr", client=client)
        (name,) = (name for name in cluster.scheduler.task_metadata if "svmstudy" in name)
    wait_for(lambda: name not in cluster.scheduler.task_metadata, 10)
    assert name not in cluster.scheduler.plugins
