import pickle

import numpy as np
import pandas as pd
import pytest

import svmstudy
from helpers import assert_same_results, chunk_files
from svmstudy import DamagedStoreError, InputError, analysis, load_scenario
from svmstudy.execution.job import Job, payload_of
from svmstudy.store.prepare import prepare_store

SCENARIO = """\
seed = 1
replicates = 4
block = 2
n = 20

[distributions.pets]
data = "pets.csv"
response = "kind"

[distributions.known]
design = { data = "pets.csv", ignore = "kind" }
p = "expit(size)"

[methods.svm]
loss = "hinge"
kernel = "linear"
C = 1
"""
X = np.random.default_rng(0).normal(size=(3000, 3))
PETS = pd.DataFrame(X, columns=["size", "age", "weight"]).assign(kind=X.sum(axis=1) > 0)


@pytest.fixture
def scenario(tmp_path):
    PETS.to_csv(tmp_path / "pets.csv", index=False)
    (tmp_path / "s.toml").write_text(SCENARIO)
    return tmp_path / "s.toml"


def test_a_job_carries_each_table_once_and_nothing_of_where_the_store_lies(scenario, tmp_path):
    loaded = load_scenario(scenario)
    arrays = prepare_store(tmp_path / "private.zarr", loaded).arrays
    payload = payload_of(Job([*loaded.groups] * 3, [*arrays] * 3, {}))
    assert len(payload) < (len(loaded.tables) + 1) * X.nbytes
    assert b"private.zarr" not in payload
    x = pickle.loads(payload).groups[0].distribution.tables[0].x
    assert (x == loaded.tables[0].x).all()
    assert not x.flags.writeable


@pytest.mark.filterwarnings("error:this replay does not reproduce")
def test_a_replay_needs_no_file_and_has_the_sample_of_the_study(scenario, run, tmp_path):
    run(scenario, store := tmp_path / "s.zarr")
    drawn = {home: svmstudy.sample(scenario, home, n=20, replicate=3) for home in ("pets", "known")}
    (tmp_path / "pets.csv").unlink()
    for home, (x, y) in drawn.items():
        for given in (None, scenario):
            one = svmstudy.replay(store, f"{home}/svm", n=20, replicate=3, scenario=given)
            assert (one["x"] == x).all()
            assert (one["y"] == y).all()


def test_a_respelled_table_extends_a_store_and_a_changed_one_is_set_aside(scenario, run, tmp_path):
    run(scenario, store := tmp_path / "s.zarr", replicates=2)
    PETS[::-1].to_csv(tmp_path / "pets.csv", sep=";", decimal=",")
    run(scenario, store)
    PETS.assign(kind=PETS["kind"].where(PETS.index > 0, False)).to_csv(tmp_path / "pets.csv")
    with pytest.raises(InputError, match=r"pets/svm: distribution\.data: the table has other"):
        run(scenario, store)
    run(scenario, store, replace="pets")
    (aside,) = tmp_path.glob("s.zarr.replaced/*")
    assert [len([*each.glob(".tables/*")]) for each in (store, aside)] == [2, 1]
    assert svmstudy.replay(aside, "svm", n=20, replicate=3)["status"] == 0


def test_a_damaged_copy_is_found_and_restored_from_the_scenario(scenario, tmp_path):
    prepare_store(store := tmp_path / "s.zarr", load_scenario(scenario))
    copy = next(store.glob(".tables/*"))
    copy.write_bytes(copy.read_bytes()[:5000] + b"x" + copy.read_bytes()[5001:])
    assert svmstudy.verify(store).damaged == [copy]
    with pytest.raises(DamagedStoreError, match="--scenario"):
        svmstudy.verify(store, repair=True)
    assert svmstudy.verify(store, repair=True, scenario=scenario).repaired
    assert svmstudy.verify(store).damaged == []


@pytest.mark.slow
def test_the_jobs_of_a_submission_need_no_file(scenario, run, command, tmp_path):
    run(scenario, whole := tmp_path / "whole.zarr")
    (profile := tmp_path / "p.toml").write_text(
        'scheduler = "slurm"\njobs = 2\n[options]\ncores = 1\nmemory = "1GB"\n'
    )
    options = ["--out", store := tmp_path / "s.zarr"]
    jobs = command("submit", scenario, "--cluster", profile, "--dry-run", *options)
    assert "--stored-data" in jobs.out
    prepare_store(store, load_scenario(scenario))
    (tmp_path / "pets.csv").unlink()
    command("run", scenario, *options, "--stored-data", "--shard=0/1", "--workers=1")
    assert len(chunk_files(store)) == 4
    assert_same_results(whole, store)
    assert analysis.report(store, scenario=scenario).is_file()
