"""Processes that share a store in S3 may stall or be killed at any request."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import numpy as np
import pytest

from helpers import assert_equal, assert_identical, overwrite, study
from svmstudy import StoreError, load_scenario, open_results
from svmstudy.store.chunks import Address
from svmstudy.store.prepare import prepare_store
from svmstudy.store.storage import storage_at

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::UserWarning")]

CHANGED = study({"loss": "absolute"})


@pytest.fixture
def seconds(s3, monkeypatch):
    def seconds(**times):
        for name, value in times.items():
            monkeypatch.setattr(f"svmstudy.store.s3.{name.upper()}_SECONDS", value)

    seconds(settling=0, renewal=0.1, expiry=0.3)
    return seconds


@contextmanager
def stalled(proxy, kind, part, function, *arguments):
    """The function's first such request is held back on its way to the server."""
    first, held, released = threading.Lock(), threading.Event(), threading.Event()

    def hold(request):
        if request.kind == kind and part in request.path and first.acquire(blocking=False):
            held.set()
            released.wait()

    proxy.before = hold
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(function, *arguments)
        try:
            assert held.wait(60)
            yield future
        finally:
            released.set()


@pytest.mark.parametrize("kind", ["PUT", "GET", "COPY"])
def test_a_commit_that_stalls_while_its_group_is_replaced_writes_nothing(s3, proxy, seconds, kind):
    (old,) = prepare_store(s3, load_scenario(study())).arrays
    commit = overwrite, old, Address(0, 0, 0), np.zeros(old.chunk_shape)
    with stalled(proxy, kind, "result", *commit) as late:
        (new,) = prepare_store(s3, load_scenario(CHANGED), ["m"]).arrays
    with pytest.raises(StoreError, match="was replaced while in use"):
        late.result()
    assert not new.present().any()


@pytest.mark.parametrize("key", ["n/c/0", "s.zarr/zarr.json"])
def test_a_holder_that_stalls_undoes_nothing_and_then_does_its_work(s3, proxy, seconds, run, key):
    seconds(renewal=1000)
    prepare_store(s3, load_scenario(study()))
    with stalled(proxy, "COPY", key, prepare_store, s3, load_scenario(study(n=[30]))) as late:
        seconds(renewal=0.1)
        run(study(n=[20, 40, 50]), s3)
    assert late.result().arrays[0].sizes == (20, 40, 50, 30)
    whole = study(n=[20, 30, 40, 50])
    assert_equal(run(whole, s3), run(whole))


def test_a_live_holder_keeps_the_lock_for_longer_than_its_expiry(s3, seconds):
    seconds(expiry=1.5)
    events = []

    def hold(_):
        with storage_at(s3).lock():
            events.append("in")
            time.sleep(2.5 * (len(events) == 1))
            events.append("out")

    with ThreadPoolExecutor(4) as pool:
        [*pool.map(hold, range(4))]
    assert events == ["in", "out"] * 4


def test_runs_that_start_at_once_each_add_their_own(s3, seconds):
    seconds(expiry=6)
    sizes = [20, 21, 22, 23]
    with ThreadPoolExecutor(len(sizes)) as pool:
        [*pool.map(prepare_store, [s3] * 4, [load_scenario(study(n=n)) for n in sizes])]
    assert open_results(s3)["d/m"]["n"].values.tolist() == sizes


def test_a_replacement_that_is_killed_again_and_again_loses_nothing(s3, seconds, run, monkeypatch):
    from svmstudy.store import s3_client  # which needs obstore

    run(study(), s3)
    old = run(study({"metrics": ["default", "curve"]}), s3).load()
    request, chance = s3_client.Client._request, random.Random(0)
    for kills in count():
        requests, fatal = count(), chance.randrange(60, 120) + 15 * kills

        def dying(*arguments, requests=requests, fatal=fatal, **options):
            if next(requests) >= fatal:
                raise StoreError("killed")
            return request(*arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(s3_client.Client, "_request", dying)
            try:
                prepare_store(s3, load_scenario(CHANGED), ["m"])
                break
            except StoreError as error:
                assert str(error) == "killed"
    assert kills > 3
    assert_identical(run(CHANGED, s3), run(CHANGED))
    (aside,) = storage_at(f"{s3}.replaced").list("")
    assert_identical(open_results(f"{s3}.replaced/{aside}"), old)
