"""A store on a real S3 server is the store that a folder holds."""

import os
import pickle
import random
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import svmstudy
from helpers import SMALL_TOML, assert_identical, chunk_files, study
from s3_server import HALF, KEY_ID, SECRET, SILENCE, free_ports
from svmstudy import InputError, StoreError, analysis, load_scenario, open_results
from svmstudy.store.chunks import Address
from svmstudy.store.prepare import prepare_store
from svmstudy.store.storage import storage_at

pytestmark = pytest.mark.slow

AWKWARD = "swept é 100%25 #1 a+b&c"


def keys_of(store):
    bucket = storage_at(store)
    return {key.removeprefix(f"{bucket.root}/") for key in bucket.client.below(bucket.root)}


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_store_is_made_grown_replaced_and_read_as_in_a_folder(s3, run, tmp_path):
    s3, folder = s3.replace("s.zarr", f"{AWKWARD}.zarr"), tmp_path / "s.zarr"
    wider = {"n_lambda": [2**-4, 2**-7, 2**-10], "metrics": ["default", "curve"]}
    for scenario, replaced in [
        (study(), []),
        (study(wider, replicates=3), []),
        (study({"loss": "absolute"}), ["m"]),
    ]:
        scenario["distributions"] = {"é x": {"name": "tent"}}
        ours, theirs = (run(scenario, store, replace=replaced) for store in (s3, folder))
        assert_identical(ours, theirs)
        assert svmstudy.status(s3).ok
        assert svmstudy.verify(s3).checked == len(chunk_files(folder))
        files = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
        assert keys_of(s3) == files
    (aside,) = storage_at(f"{s3}.replaced").list("")
    (on_disk,) = tmp_path.glob("s.zarr.replaced/*")
    assert_identical(open_results(f"{s3}.replaced/{aside}"), open_results(on_disk))


def test_commands_take_a_url_and_write_their_own_files_here(
    s3, command, shared_workers, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    scenario = SMALL_TOML.replace("[0.1, 0.2]", "0.1").replace("17, 33, 65", "17")
    Path("s.toml").write_text(scenario.partition("n_lambda")[0] + "n_lambda = 1")
    assert f"complete in {s3}\n" in command("run", "s.toml", "--out", f"{s3}/").err
    assert "4 of 4 fits done" in command("status", s3).out
    assert "svm" in command("summary", s3).out
    assert len(command("export", s3).out.splitlines()) == 5
    command("replay", s3, "svm", "--n=17")
    assert command("report", s3).out == f"{tmp_path / 's.html'}\n"
    assert "on this machine" in command("report", s3, "--out", f"{s3}.html", expect=2).err
    jobs = command(
        "submit", "s.toml", "--cluster=slurm", "--out", s3, "--replicates=6", "--dry-run"
    )
    assert f"--out {s3} " in jobs.out
    assert f"--output={tmp_path}/s.zarr.logs/shard" in jobs.out
    assert sorted(os.listdir()) == ["s.html", "s.toml"]

    bucket = storage_at(s3)
    written = [
        jobs.out.encode(),
        pickle.dumps(tree := open_results(s3)),
        Path("s.html").read_bytes(),
    ]
    written += map(bucket.get, keys_of(s3))
    for secret in (KEY_ID, SECRET, os.environ["AWS_ENDPOINT_URL"]):
        assert not any(secret.encode() in each for each in written)
    assert_identical(pickle.loads(written[1]), tree)


def test_a_repair_restores_a_chunk_a_node_and_the_root(s3, run, shared_workers):
    whole, bucket = run(study(), s3).load(), storage_at(s3)
    bucket.put("d/m/result/c.1.0.0.0", b"spoilt")
    bucket.delete("d/m/n/c/0")
    bucket.delete("zarr.json")
    with pytest.raises(svmstudy.DamagedStoreError, match=f"{s3}/zarr.json is lost"):
        open_results(s3)
    damaged = ["zarr.json", "d/m/result/c.1.0.0.0", "d/m/n/c/0"]
    assert svmstudy.verify(s3, repair=True).damaged == [f"{s3}/{key}" for key in damaged]
    assert_identical(open_results(s3)["d/m"].dataset, whole["d/m"].dataset)


def test_plain_xarray_opens_the_url(s3, run):
    from obstore.store import from_url
    from zarr.storage import ObjectStore

    ours = run(study(), s3)["d/m"]
    store = ObjectStore(from_url(s3, client_options={"allow_http": True}), read_only=True)
    theirs = xr.open_datatree(store, engine="zarr")["d/m"]
    np.testing.assert_array_equal(theirs["result"].sel(field="risk"), ours["risk"])


def test_rounds_run_and_then_readers_ask_once_for_each_file_and_many_at_once(s3, proxy, run):
    until = {"metric": "risk", "absolute_error": 0.015, "most": 100}
    method = {"loss": "squared", "n_lambda": 2**-8}
    scenario = study(method, n=[8, 400], replicates=10, block=10, until=until)
    tree = run(scenario, s3)
    assert_identical(tree, run(scenario))
    assert len({*tree["d/m"]["replicates_wanted"].values}) == 2
    files, waiting, most = len(keys_of(s3)), set(), Counter()

    def slowly(request):
        waiting.add(threading.get_ident())
        time.sleep(0.1)
        kind = "chunks" if "/c." in request.path else "others"
        most[kind] = max(most[kind], len(waiting))
        waiting.remove(threading.get_ident())

    proxy.before = slowly
    # Lists are of the root, the distribution and for `status` the results. A summary makes sure,
    # after the chunks of each n, that the group was not replaced meanwhile.
    for read, more in [
        (svmstudy.status, {"LIST": 3, "GET": 0}),
        (analysis.summary_table, {"LIST": 2, "GET": 2}),
    ]:
        proxy.requests.clear()
        most.clear()
        read(s3)
        assert Counter(each.kind for each in proxy.requests) == Counter(more) + Counter(GET=files)
        assert min(most["chunks"], most["others"]) > 2


def test_a_commit_costs_four_requests_and_a_shard_that_changes_nothing_writes_nothing(s3, proxy):
    prepare_store(s3, scenario := load_scenario(study()))
    proxy.requests.clear()
    (array,) = prepare_store(s3, scenario).arrays
    assert {request.kind for request in proxy.requests} == {"GET", "LIST"}
    proxy.requests.clear()
    array.commit(at := Address(0, 0, 0), array.encode(at, np.zeros(array.chunk_shape), []))
    assert [request.kind for request in proxy.requests] == ["PUT", "GET", "COPY", "DELETE"]


def test_passing_errors_and_lost_answers_change_nothing(s3, proxy, run):
    chance, faults = random.Random(0), [500, 503, SILENCE, HALF]
    proxy.before = lambda _: chance.choice(faults[:3]) if chance.random() < 0.04 else None
    proxy.after = lambda _: chance.choice(faults) if chance.random() < 0.08 else None
    run(study(), s3)
    changed = study({"loss": "absolute"})
    assert_identical(run(changed, s3, replace="m"), run(changed))
    assert svmstudy.verify(s3).ok


@pytest.mark.parametrize("header", ["if-match", "if-none-match"])
def test_a_server_that_ignores_a_condition_is_read_but_not_written(s3, s3_port, proxy, header):
    with pytest.MonkeyPatch.context() as direct:
        direct.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{s3_port}")
        prepare_store(s3, load_scenario(study()))
    before, proxy.ignored = keys_of(s3), header
    for scenario in (study(), study(replicates=4)):
        with pytest.raises(StoreError, match="does not honour conditional writes"):
            prepare_store(s3, load_scenario(scenario))
    assert keys_of(s3) == before
    assert svmstudy.status(s3).fits == 8


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("AWS_SECRET_ACCESS_KEY", "mistyped", r"refuses .*SignatureDoesNotMatch.*Check AWS_ACC"),
        ("AWS_ACCESS_KEY_ID", "MISTYPED", r"refuses .*InvalidAccessKeyId.*Check AWS_ACC"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:PORT", r"127.0.0.1:\d+ does not answer"),
        ("bucket", "absent", 'has no bucket "absent"'),
    ],
)
def test_a_wrong_setting_is_named_and_no_key_is_shown(s3, monkeypatch, variable, value, cause):
    monkeypatch.setattr("svmstudy.store.s3_client.FIRST_PATIENCE", 0.2)
    monkeypatch.setenv(variable, value.replace("PORT", str(*free_ports(1))))
    store = s3.replace("studies", value) if variable == "bucket" else f"{s3}-by-region"
    for use in (open_results, lambda url: prepare_store(url, load_scenario(study()))):
        with pytest.raises(StoreError, match=cause) as caught:
            use(store)
        assert caught.value.__suppress_context__
        assert os.environ["AWS_ACCESS_KEY_ID"] not in str(caught.value)


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("AWS_ACCESS_KEY_ID", f"{KEY_ID}\r", "holds a line break"),
        ("AWS_SESSION_TOKEN", "to\nken", "holds a line break"),
        ("AWS_ENDPOINT_URL", "127.0.0.1:PORT", "must be a URL"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:PORT ", "must be a URL"),
    ],
)
def test_a_setting_that_cannot_be_sent_is_named(s3, s3_port, monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value.replace("PORT", str(s3_port)))
    with pytest.raises(InputError, match=f"^{variable} {cause}"):
        open_results(s3)


def test_a_server_that_fails_for_good_stops_a_run_which_later_goes_on(s3, proxy, run, monkeypatch):
    monkeypatch.setattr("svmstudy.store.s3_client.PATIENCE", 0.2)
    proxy.before = lambda request: 503 if "/c.1." in request.path else None
    with pytest.raises(StoreError, match="answers 503"):
        run(study(), s3)
    proxy.before = lambda _: None
    assert_identical(run(study(), s3), run(study()))


def test_a_store_that_is_absent_or_a_strangers_is_named(s3):
    with pytest.raises(InputError, match=f"{s3}: no such store"):
        open_results(s3)
    storage_at(s3).put("notes/a.txt", b"mine")
    with pytest.raises(InputError, match="not an svmstudy store"):
        prepare_store(s3, load_scenario(study()))
    storage_at(s3).delete("notes/a.txt")
    prepare_store(s3, load_scenario(study()))


def test_no_client_is_made_without_keys_or_without_obstore(s3, monkeypatch):
    monkeypatch.setattr("svmstudy.store.s3_client.S3Store", None)  # so that none can be
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(InputError, match="needs AWS_ACCESS_KEY_ID"):
        open_results(s3)
    monkeypatch.delitem(sys.modules, "svmstudy.store.s3")
    monkeypatch.delitem(sys.modules, "svmstudy.store.s3_client")
    monkeypatch.setitem(sys.modules, "obstore.store", None)
    with pytest.raises(InputError, match=r"pip install .svmstudy\[s3\]"):
        open_results(s3)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("gs://bucket/s.zarr", "cannot be gs://"),
        (Path("az://bucket/s.zarr"), "cannot be az://"),
        ("https://me:word@127.0.0.1/s.zarr", "cannot be https://"),
        ("s3://me:word@bucket/s.zarr", "as s3://BUCKET/NAME.zarr"),
        ("s3://bucket", "as s3://BUCKET/NAME.zarr"),
        ("s3://bucket/a/../s.zarr", "as s3://BUCKET/NAME.zarr"),
    ],
)
def test_another_scheme_or_a_broken_url_is_refused(s3, url, cause, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause) as caught:
        run(study(), url)
    assert "word" not in str(caught.value)
    assert not os.listdir()
