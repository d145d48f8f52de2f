"""Each file of a store is lost or cut short in turn."""

import json
import shutil
from pathlib import Path

import pytest
import xarray as xr
from sklearn.linear_model import LogisticRegression

import svmstudy
from helpers import SMALL_TOML, assert_identical, assert_same_results, chunk_files, estimator, study
from svmstudy import DamagedStoreError, InputError, open_results, status, verify

RELEASE_1 = Path(__file__).parents[2] / "data" / "format1.zarr"
SWEPT = {"p": "a * x", "parameters": {"a": [0.8, 1]}}
NOISELESS = {"p": "where(x > a, 1, 0)", "parameters": {"a": [0.25, 0.5]}}
HARMS = {
    "lost": Path.unlink,
    "emptied": lambda file: file.write_bytes(b""),
    "halved": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
}


def broken(f, p, x):
    if len(f) > 100:  # more points than the check before a run tries
        raise ValueError("no such luck")
    return f


@pytest.fixture
def store(tmp_path):
    return tmp_path / "format1.zarr"


def files_of(store):
    return {file: file.read_bytes() for file in sorted(store.rglob("*")) if file.is_file()}


def edit_group(store, group, change):
    """Changes a group's attributes in both of their copies."""
    root, own = (json.loads((store / node / "zarr.json").read_text()) for node in ("", group))
    change(root["consolidated_metadata"]["metadata"][group]["attributes"])
    change(own["attributes"])
    (store / "zarr.json").write_text(json.dumps(root))
    (store / group / "zarr.json").write_text(json.dumps(own))


def as_release_1_wrote_it(store, *zeros):
    edit_group(store, "d/m", lambda attributes: attributes.pop("measures", None))
    for name in zeros:
        (store / "d/m" / name).unlink()


@pytest.mark.slow
@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("old", [True, False], ids=["release 1", "today"])
def test_each_file_but_the_results_is_noticed_and_restored(run, store, harm, old):
    if old:
        shutil.copytree(RELEASE_1, store)
    else:
        run(study(None, SWEPT, name="format1"), store)
    before, results = open_results(store).load(), chunk_files(store)
    files = [file for file in files_of(store) if file not in results and "tent" not in file.parts]
    assert len(files) >= 18
    for file in files:
        HARMS[harm](file)
        for reader in (open_results, status):
            with pytest.raises(DamagedStoreError, match="verify --repair") as error:
                reader(store)
            assert str(file) in str(error.value)
        found = verify(store, repair=True)
        assert (found.damaged, found.repaired, found.checked) == ([file], True, len(results))
    assert not verify(store).damaged
    for leaf in before.leaves:
        xr.testing.assert_allclose(open_results(store)[leaf.path].dataset, leaf.dataset, rtol=1e-12)
        assert open_results(store)[leaf.path].attrs == leaf.attrs


@pytest.mark.slow
@pytest.mark.usefixtures("shared_workers")
def test_damaged_results_and_failures_are_computed_again(run, store, tmp_path, command):
    scenario = study(None, SWEPT, replicates=4)
    scenario["methods"]["bad"] = scenario["methods"]["m"] | {"metrics": ["default", broken]}
    with pytest.warns(RuntimeWarning, match="some fits failed"):
        run(scenario, store)
    shutil.copytree(store, tmp_path / "copy.zarr")
    flipped, emptied, halved = chunk_files(store)[-3:]
    data = bytearray(flipped.read_bytes())
    data[len(data) // 2] ^= 1
    flipped.write_bytes(data)
    with pytest.raises(DamagedStoreError, match=f"{flipped.name} is damaged.*verify --repair"):
        open_results(store)["d/m"]["risk"].load()
    assert flipped.name in command("summary", store, expect=1).err
    HARMS["emptied"](emptied)
    HARMS["halved"](halved)
    messages = sorted(store.rglob("*.failure.json"))[:3]
    for file, harm in zip(messages, HARMS.values(), strict=True):
        harm(file)
    with pytest.warns(UserWarning, match="failure.json is lost or damaged") as caught:
        open_results(store)["d/bad"]["risk"].load()
    assert len(caught) == 3
    assert "failure.json is damaged" in command("status", store, expect=1).err

    assert {*verify(store).damaged} == {flipped, emptied, halved, *messages}
    assert "16 chunks checked, 6 damaged" in command("verify", store, expect=1).out
    assert "--scenario" in command("verify", store, "--repair", expect=2).err
    assert str(verify(store, repair=True, scenario=scenario, workers=1)).endswith("\n6 repaired")
    assert_same_results(store, tmp_path / "copy.zarr")
    assert verify(store).ok
    assert status(store).failed == 32


def test_lost_results_read_as_not_run_even_if_their_whole_group_is_lost(run, store):
    run(study(), store)
    chunk_files(store)[0].unlink()
    assert verify(store).ok
    assert (status(store).done, status(store).fits) == (4, 8)
    shutil.rmtree(store / "d")
    assert verify(store, repair=True).repaired
    assert open_results(store)["d/m"]["status"].isnull().all()


@pytest.mark.parametrize("name", ["lam/c/0/0", "result/zarr.json", "zarr.json"])
def test_a_run_writes_the_lost_files_of_its_groups_again(run, store, name):
    before = run(study(), store).load()
    HARMS["emptied"](store / "d/m" / name)
    assert_identical(run(study(), store), before)


def test_a_lost_root_gets_its_name_from_the_scenario_and_needs_the_groups_metadata(run, store):
    scenario = study(name="mine", description="words")
    scenario["methods"]["a"] = scenario["methods"]["m"]
    before = run(scenario, store).load()
    (store / "zarr.json").write_text("{}")
    with pytest.raises(DamagedStoreError):
        run(scenario, store)
    verify(store, repair=True, scenario=scenario)
    assert open_results(store).attrs == before.attrs
    (store / "zarr.json").unlink()
    (store / "d/a/zarr.json").unlink()
    with pytest.raises(DamagedStoreError, match="so is metadata of d/a"):
        verify(store, repair=True)


def test_where_two_copies_of_metadata_differ_neither_is_overwritten(run, store):
    before = run(study(), store).load()
    root = json.loads((store / "zarr.json").read_text())
    root["consolidated_metadata"]["metadata"]["d/m/result"]["attributes"]["sizes"] = [20, 30]
    (store / "zarr.json").write_text(json.dumps(root))
    files = files_of(store)
    with pytest.warns(UserWarning, match="differs from its copy"):
        status(store)
    for attempt in (lambda: verify(store, repair=True), lambda: run(study(), store)):
        with pytest.raises(DamagedStoreError, match="delete the one of the two files"):
            attempt()
    assert files_of(store) == files
    (store / "zarr.json").unlink()
    verify(store, repair=True)
    assert_identical(open_results(store)["d/m"].dataset, before["d/m"].dataset)


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_chunks_of_zeros_that_release_1_left_out_are_no_damage(run, store):
    run(study(None, NOISELESS, replicates=1, block=1), store)
    as_release_1_wrote_it(store, "replicate/c/0", "bayes_risk/c/0")
    assert not open_results(store)["d/m"]["bayes_risk"].any()
    assert verify(store).ok


@pytest.mark.parametrize(("p", "risk"), [("where(x > 0.5, 1, 0)", 0), ("x", 0.25)])
def test_an_absent_bayes_risk_that_no_score_shows_is_settled_by_verify(run, store, p, risk):
    run(study({"metrics": "excess_risk"}, {"p": p}), store)
    as_release_1_wrote_it(store, "bayes_risk/c")
    with pytest.warns(UserWarning, match="reads as a Bayes risk of 0"):
        open_results(store)
    assert verify(store).ok == (risk == 0)
    verify(store, repair=True)
    assert (store / "d/m/bayes_risk/c").exists()
    assert open_results(store)["d/m"]["bayes_risk"] == pytest.approx(risk)


def test_a_repair_never_mixes_a_fields_new_meaning_into_an_old_group(run, store):
    def mean_f(f, p, x):
        return f

    scenario = study(estimator(LogisticRegression, metrics=["default", mean_f]), n=20)
    run(scenario, store)
    edit_group(store, "d/m", lambda attributes: attributes.pop("revision"))
    HARMS["emptied"](chunk_files(store)[0])
    with pytest.raises(InputError, match=r"earlier release.*--replace d/m"):
        verify(store, repair=True, scenario=scenario)


def test_a_folder_that_is_no_store_is_not_repaired(tmp_path):
    (tmp_path / "a/b/result").mkdir(parents=True)
    with pytest.raises(InputError, match="not an svmstudy store"):
        svmstudy.verify(tmp_path, repair=True)


PRESENTED = """\
question = "Does it work?"
main_metric = "risk"
titles = { risk = "error rate" }
published = [{ source = "Table 1", method = "svm", n = 17, metric = "risk", value = 0.3 }]
until = { metric = "risk", absolute_error = 0.001, most = 4 }
"""


def test_a_lost_root_gets_all_that_it_said_from_the_scenario(run, store, tmp_path):
    (scenario := tmp_path / "s.toml").write_text(PRESENTED + SMALL_TOML)
    with pytest.warns(RuntimeWarning, match="most"):
        before = run(scenario, store).attrs
    assert {"question", "main_metric", "titles", "published"} < {*before}
    assert status(store).ending.shortfalls
    (store / "zarr.json").unlink()
    verify(store, repair=True, scenario=scenario)
    assert open_results(store).attrs == before

    (store / "zarr.json").unlink()
    verify(store, repair=True)
    assert status(store).ending is None  # nothing says that the last round has been
    for file in (store / "zarr.json", chunk_files(store)[0]):
        file.unlink()
    verify(store, repair=True, scenario=scenario)
    assert status(store).ending is None


def test_failures_whose_messages_are_lost_are_counted_and_retried(run, store, tmp_path):
    flag = str(tmp_path / "broken")

    def moody(setting):
        return 1 / (setting["n"] == 20 or not Path(flag).exists())

    scenario = study({"metrics": ["default", moody]})
    Path(flag).touch()
    with pytest.warns(RuntimeWarning, match="some fits failed"):
        run(scenario, store)
    (messages,) = store.rglob("*.failure.json")
    messages.unlink()
    with pytest.warns(UserWarning, match=f"{messages.name} is lost"):
        found = status(store)
    assert (found.failed, found.ok) == (4, False)
    Path(flag).unlink()
    run(scenario, store, retry_failed=True)
    assert status(store).ok


def test_status_does_not_count_a_damaged_chunk_as_done(run, store):
    run(study(), store)
    HARMS["halved"](chunk_files(store)[0])
    with pytest.warns(UserWarning, match="is damaged.*verify --repair"):
        found = status(store)
    assert (found.done, found.fits, found.ok) == (4, 8, False)


@pytest.mark.parametrize("copied", ["tent/lasso", "tent/svm+2"])
def test_a_folder_that_was_copied_in_is_named_by_every_reader(store, copied):
    shutil.copytree(RELEASE_1, store)
    shutil.copytree(RELEASE_1.with_name("format2.zarr") / copied, store / copied)
    for reader in (open_results, status, verify):
        with pytest.warns(UserWarning, match="results that the store does not list") as caught:
            reader(store)
        assert [str(each.message).split()[0] for each in caught] == [str(store / copied)]


def test_a_run_says_where_it_put_a_copied_folder_that_was_in_its_way(run, store):
    run(study(), store)
    shutil.copytree(store / "d/m", store / "d/new")
    with pytest.warns(UserWarning, match=r"d/new held results.*now in .*\.replaced"):
        run(study(methods={"new": study()["methods"]["m"]}), store)
    assert len([*store.parent.glob("*.replaced/*/d/new/result/c.*")]) == 2
