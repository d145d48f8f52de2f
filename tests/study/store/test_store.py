import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import svmstudy
from helpers import (
    assert_equal,
    assert_identical,
    assert_same_results,
    chunk_files,
    crashes_while_preparing,
    overwrite,
    study,
)
from svmstudy import InputError, StoreError, load_scenario, open_results
from svmstudy.store.chunks import Address
from svmstudy.store.corrections import versions
from svmstudy.store.prepare import prepare_store

DATA = Path(__file__).parents[2] / "data"
SWEPT = {"p": "a * x", "parameters": {"a": [0.8, 1]}}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "s.zarr"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("consolidated", [None, False])
@pytest.mark.slow
def test_plain_xarray_reads_the_same_values(run, store, consolidated):
    ours = run(study({"loss": {"name": "hinge", "q": [1, 2]}}, SWEPT, replicates=3), store)["d/m"]
    plain = xr.open_datatree(store, engine="zarr", consolidated=consolidated)["d/m"]
    assert plain["result"].dims == ("n", "replicate", "dist_a", "loss_q", "n_lambda", "field")
    assert (plain.sizes["replicate"], ours.sizes["replicate"]) == (4, 3)
    assert ours["risk"].chunks is not None
    assert (plain["result"].sel(field="risk").values[:, :3] == ours["risk"].values).all()
    assert plain["lam"].sel(n=20, n_lambda=2**-10) == 2**-10 / 20
    assert ours["bayes_risk"].values == pytest.approx([0.2875, 0.25])
    roles = [ours[name].attrs["role"] for name in ("dist_a", "loss_q", "n_lambda")]
    assert roles == ["kept", "kept", "tuned"]


@pytest.mark.slow
def test_extension_and_block_length_change_no_value(run, store, tmp_path):
    whole = study(None, SWEPT, replicates=5, n=[10, 20, 40], block=3)
    whole["methods"]["other"] = whole["methods"]["m"] | {"loss": "squared"}
    run(study(None, SWEPT, replicates=2, block=2), store)
    before = {path: path.stat().st_mtime_ns for path in chunk_files(store)}
    assert run(whole, store)["d/m"]["n"].values.tolist() == [10, 20, 40]
    assert all(path.stat().st_mtime_ns == time for path, time in before.items())
    run(whole, tmp_path / "whole.zarr")
    assert_same_results(store, tmp_path / "whole.zarr")


def test_what_a_scenario_drops_stays_and_its_rules_update(run, store):
    run(study(replicates=4), store)
    dataset = run(study({"select": "gckl"}, n=20, description="new"), store)["d/m"]
    assert dict(dataset.sizes) == {"n": 2, "replicate": 4, "n_lambda": 2}
    assert json.loads(dataset.attrs["select"])["metric"] == "gckl"
    assert dataset.root.attrs["description"] == "new"


@pytest.mark.parametrize(
    ("changed", "shown"),
    [
        (study(seed=2), "seed: stored 1, now 2"),
        (study({"n_lambda": [1, 2]}), r"method.n_lambda: stored \[0.0625"),
        (study({"loss": "squared"}), "method.loss.name"),
        (study(None, {"p": "x"}), "distribution.p"),
        (study(None, {"p": "x"}, methods={"new": study()["methods"]["m"]}), "distribution.p"),
    ],
)
def test_a_change_under_an_old_label_is_refused_with_the_difference(run, store, changed, shown):
    run(study(), store)
    before = (store / "zarr.json").read_bytes()
    with pytest.raises(InputError, match=shown):
        run(changed, store)
    assert (store / "zarr.json").read_bytes() == before


def test_replace_sets_the_old_group_aside_once(run, store):
    old = run(study(), store)["d/m"].to_dataset().load()
    for _ in range(2):
        new = run(study({"n_lambda": [1, 2, 3]}), store, replace="m")
    assert new["d/m"].sizes["n_lambda"] == 3
    (aside,) = store.with_name("s.zarr.replaced").iterdir()
    assert_identical(open_results(aside)["d/m"].to_dataset(), old)


def test_a_job_of_the_old_spec_cannot_write_into_the_new_group(store, monkeypatch):
    (old,) = prepare_store(store, load_scenario(study())).arrays
    rename = Path.replace

    def replaced_at_the_last_moment(source, target):
        monkeypatch.undo()
        prepare_store(store, load_scenario(study({"loss": "absolute"})), ["m"])
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", replaced_at_the_last_moment)
    for _ in range(2):
        with pytest.raises(StoreError):
            overwrite(old, Address(0, 0, 0), np.zeros(old.chunk_shape))
    assert not chunk_files(store)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(killed while it extended|the store did not list)")
@pytest.mark.parametrize("replacing", [False, True])
def test_a_crash_at_any_rename_of_a_change_leaves_a_store_that_opens_and_resumes(
    run, store, tmp_path, replacing
):
    cheap = {"metrics": ["risk", "excess_risk"]}
    run(study(cheap, replicates=1, block=1, n=8), tmp_path / "before.zarr")
    method = cheap | ({"loss": "absolute"} if replacing else {})
    changed = study(method, replicates=2, block=1, n=[6, 8])
    run(changed, tmp_path / "whole.zarr")
    for survived in itertools.count():
        shutil.rmtree(store, ignore_errors=True)
        shutil.copytree(tmp_path / "before.zarr", store)
        if not crashes_while_preparing(survived, store, changed, ["m"]):
            break
        xr.open_datatree(store).load()
        if not replacing:
            assert_same_results(store, tmp_path / "before.zarr")
        run(changed, store, replace="m")
        assert_same_results(store, tmp_path / "whole.zarr")
        assert svmstudy.verify(store).ok
    assert survived > 10


def test_out_never_overwrites_a_folder_that_is_not_a_store(run, tmp_path):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "chapter.tex").write_text("text")
    with pytest.raises(InputError, match="not an svmstudy store"):
        run(study(), tmp_path / "thesis")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["chapter.tex", "thesis"]


def test_a_newer_format_is_refused(run, store):
    run(study(), store)
    document = json.loads((store / "zarr.json").read_text())
    document["attributes"]["svmstudy_format"] = 3
    (store / "zarr.json").write_text(json.dumps(document))
    for attempt in (lambda: open_results(store), lambda: run(study(), store)):
        with pytest.raises(InputError, match=r"format 3.*Upgrade"):
            attempt()


@pytest.mark.parametrize("name", ["a::b.zarr", "x://y [1]*?#%20.zarr"])
def test_a_path_is_never_read_as_a_url_or_a_pattern(run, tmp_path, name):
    assert (run(study(), tmp_path / name)["d/m"]["status"] == 0).all()
    assert svmstudy.verify(tmp_path / name).ok


@pytest.mark.parametrize(("stored", "twin"), [("d/m", "d/M"), ("d", "D")])
def test_a_label_that_differs_from_a_stored_one_only_in_case_is_refused(run, store, stored, twin):
    before = run(study(), store).load()
    home, _, method = twin.partition("/")
    later = study(
        distributions={home: {"name": "tent"}}, methods={method or "m": study()["methods"]["m"]}
    )
    with pytest.raises(InputError, match=f'"{twin}" differs from "{stored}" only in letter case'):
        run(later, store)
    assert_identical(open_results(store), before)


def test_labels_that_unicode_folds_together_stay_apart(run):
    tree = run(study(distributions={"x²": {"p": "x^2"}, "x2": {"p": "x"}}))
    assert [leaf["bayes_risk"] for leaf in tree.leaves] == pytest.approx([0.195262, 0.25], 1e-5)


def test_grids_that_differ_only_in_case_are_refused_where_the_disk_ignores_it(store):
    def kernel(s, t, c=1.0):
        return c + s @ t.T

    method = {"kernel": {"name": kernel, "c": [1, 2]}, "n_lambda": None, "C": [1, 2]}
    scenario = study(method)
    prepare_store(store, load_scenario(scenario))
    (store / "ZARR.JSON").symlink_to("zarr.json")  # as such a disk shows it
    scenario["methods"] = {"new": scenario["methods"]["m"]}
    with pytest.raises(InputError, match='"d/new/C" differs from "d/new/c"'):
        prepare_store(store, load_scenario(scenario))


@pytest.mark.filterwarnings("ignore:.*last run under other versions")
def test_the_format_1_fixture_opens_replays_and_extends(run, store):
    shutil.copytree(DATA / "format1.zarr", store)
    before = open_results(store).load()
    assert before["tent/svm"]["excess_risk"].sum() == pytest.approx(0.9607330576691958, rel=1e-12)
    one = svmstudy.replay(store, "tent/svm", n=17, replicate=1)
    assert one["gckl"].values == pytest.approx(
        before["tent/svm"]["gckl"].sel(n=17, replicate=1).values, rel=1e-6
    )
    after = run(DATA / "format1.toml", store, replicates=5)
    for leaf in before.leaves:
        assert after[leaf.path]["status"].notnull().all()
        assert_equal(after[leaf.path].to_dataset().isel(replicate=slice(3)), leaf.to_dataset())


def test_a_run_under_other_versions_warns_once_and_names_them(run, store, monkeypatch, recwarn):
    numpy = versions()["numpy"]
    with monkeypatch.context() as patch:
        patch.setitem(versions(), "numpy", "1.26.0")
        prepare_store(store, load_scenario(study()))
    for _ in range(2):
        run(study(), store)
    (warning,) = recwarn.list
    assert f"other versions: numpy 1.26.0 then and {numpy} now. " in str(warning.message)
