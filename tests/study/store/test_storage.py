"""The interface to storage is all that a store needs, and a folder keeps its promises."""

import os
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import svmstudy
from helpers import chunk_files, study
from svmstudy import load_scenario, open_results
from svmstudy.execution.compute import compute_chunks
from svmstudy.execution.job import Chunk, Job
from svmstudy.store.chunks import addresses
from svmstudy.store.prepare import prepare_store
from svmstudy.store.storage import Folder


@dataclass(frozen=True)
class Bucket:
    """Flat keys in a dict, as an object store has them."""

    name: str
    objects: dict = field(default_factory=dict, compare=False)

    def _below(self, key):
        start = f"{self.locate(key)}/"
        return {k: k[len(start) :] for k in self.objects if f"{k}/".startswith(start)}

    def get(self, key):
        return self.objects.get(str(self.locate(key)))

    def put(self, key, data):
        self.objects[str(self.locate(key))] = data

    def put_if(self, key, data, condition):
        if holds := condition():
            self.put(key, data)
        return holds

    def list(self, prefix):
        return iter({rest.partition("/")[0] for rest in self._below(prefix).values() if rest})

    def delete(self, key):
        for each in self._below(key):
            del self.objects[each]

    def move(self, key, to):
        for each, rest in self._below(key).items():
            to.put(f"{key}/{rest}", self.objects.pop(each))

    def beside(self, suffix):
        return Bucket(self.name + suffix, self.objects)

    def lock(self):
        return nullcontext()

    def locate(self, key=""):
        return Path(self.name, key)


def computed(prepared):
    """What a worker returns for the chunks that are missing, each with its array."""
    job = Job(prepared.scenario.groups, prepared.arrays, {})
    chunks = [Chunk(i, at) for i, a in enumerate(job.arrays) for at in addresses(~a.present())]
    batches = compute_chunks(job, chunks)
    return [(job.arrays[c.group], c.address, batch[c]) for batch in batches for c in batch]


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_store_is_made_grown_replaced_and_read_with_no_folder(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bucket, folder = Bucket("bucket/s.zarr"), tmp_path / "s.zarr"
    wider = {"n_lambda": [2**-4, 2**-7, 2**-10], "metrics": ["default", "curve"]}
    for scenario, replaced in [
        (study(), []),
        (study(wider, replicates=3), []),
        (study({"loss": "absolute"}), ["m"]),
    ]:
        prepared = prepare_store(bucket, load_scenario(scenario), replaced)
        for array, address, files in computed(prepared):
            array.commit(address, files)
        xr.testing.assert_identical(open_results(bucket), run(scenario, folder, replace=replaced))
        assert svmstudy.status(bucket).ok
        assert svmstudy.verify(bucket).checked == len(chunk_files(folder))
    (aside,) = bucket.beside(".replaced").list("")
    assert open_results(bucket.beside(f".replaced/{aside}"))["d/m"].sizes["n_lambda"] == 3
    assert not Path("bucket").exists()


def test_a_worker_returns_the_bytes_of_its_chunks_and_writes_nothing(run, tmp_path):
    returned = computed(prepare_store(store := tmp_path / "s.zarr", load_scenario(study())))
    assert not chunk_files(store)
    run(study(), store)
    files = {store / key: data for *_, each in returned for key, data in each.items()}
    assert files == {file: file.read_bytes() for file in chunk_files(store)}


def test_every_new_name_in_a_folder_is_followed_by_a_sync_of_that_folder(tmp_path, monkeypatch):
    unsynced, changes = set(), []

    def watch(name, folders):
        real = getattr(os, name)

        def watched(*arguments):
            real(*arguments)
            changes.append(name)
            unsynced.update(Path(path).parent.stat().st_ino for path in arguments[:folders])

        monkeypatch.setattr(os, name, watched)

    def synced(descriptor, real=os.fsync):
        real(descriptor)
        unsynced.discard(os.fstat(descriptor).st_ino)

    for name, folders in {"replace": 2, "rename": 2, "mkdir": 1}.items():
        watch(name, folders)
    monkeypatch.setattr(os, "fsync", synced)
    for scenario in (study(), study({"loss": "absolute"})):
        (array,) = prepare_store(tmp_path / "new/s.zarr", load_scenario(scenario), ["m"]).arrays
        assert not unsynced
        address = next(addresses(~array.present()))
        array.commit(address, array.encode(address, np.zeros(array.chunk_shape), []))
        assert not unsynced
    assert {*changes} == {"replace", "rename", "mkdir"}


def test_a_put_whose_condition_fails_leaves_nothing_behind(tmp_path):
    folder = Folder(tmp_path)
    folder.put("a/b", b"old")
    assert not folder.put_if("a/b", b"new", lambda: False)
    assert not folder.put_if("gone/b", b"new", lambda: False)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", "b"]
    assert folder.get("a/b") == b"old"
