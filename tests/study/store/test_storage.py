"""A folder keeps the promises of a storage."""

import os
import posix
from pathlib import Path

import numpy as np

from helpers import chunk_files, study
from svmstudy import load_scenario
from svmstudy.execution.compute import compute_chunks
from svmstudy.execution.job import Chunk, Job
from svmstudy.store.chunks import addresses
from svmstudy.store.prepare import prepare_store
from svmstudy.store.storage import Folder


def computed(prepared):
    """What a worker returns for the chunks that are missing, each with its array."""
    job = Job(prepared.scenario.groups, prepared.arrays, {})
    chunks = [Chunk(i, at) for i, a in enumerate(job.arrays) for at in addresses(~a.present())]
    batches = compute_chunks(job, chunks)
    return [(job.arrays[c.group], c.address, batch[c]) for batch in batches for c in batch]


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

    def synced(descriptor, real=posix.fsync):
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
    assert not folder.put_if({"a/b": b"new"}, lambda: False)
    assert not folder.put_if({"gone/b": b"new"}, lambda: False)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", "b"]
    assert folder.get("a/b") == b"old"
