"""A merged store is one run of the whole."""

import itertools
import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli_w

import svmstudy
from helpers import (
    assert_equal,
    assert_identical,
    chunk_files,
    contents,
    estimator,
    overwrite,
    study,
)
from store_parts import RIDGE, SVM, SWEPT, TENT, killed, parsed, plan
from svmstudy import DamagedStoreError, InputError, merge, open_results, status, verify
from svmstudy.analysis import summary_table
from svmstudy.store.catalogue import Catalogue
from svmstudy.store.chunks import Address

pytestmark = pytest.mark.slow
DATA = Path(__file__).parents[2] / "data"


def sigma(*values, **keys):
    grid = [*values] if len(values) > 1 else values[0]
    return SVM | {"kernel": {"name": "gaussian", "sigma": grid}} | keys


def picky(x, y, shift=0.0):
    if x[0, 0] > 0.55:
        raise ValueError(f"it starts at {x[0, 0]:.3f}")
    return {"beta": [1.0], "intercept": shift - x.mean()}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "merged.zarr"


def assert_same(merged, whole, attributes=True):
    ours, theirs = open_results(merged), open_results(whole)
    assert ours.attrs["groups"] == theirs.attrs["groups"]
    for leaf in theirs.leaves:
        assert leaf["status"].notnull().any()
        compare = assert_identical if attributes else assert_equal
        compare(ours[leaf.path].to_dataset(), leaf.to_dataset())
    assert verify(merged).ok


def test_methods_distributions_and_sizes_merge_to_the_files_of_one_run(made, out):
    methods, distributions = {"svm": SVM, "ridge": RIDGE}, {"tent": TENT, "swept": SWEPT}
    parts = [
        made(plan({"svm": SVM}, {"tent": TENT})),
        made(plan(methods, {"swept": SWEPT}, n=20)),
        made(plan({"ridge": RIDGE}, {"tent": TENT})),
        made(plan(methods, {"swept": SWEPT}, n=40)),
    ]
    before, whole = [*map(contents, parts)], made(plan(methods, distributions))
    merge(parts, out=out)
    assert parsed(out) == parsed(whole)
    assert [*map(contents, parts)] == before
    assert summary_table(parts).render("csv") == summary_table(whole).render("csv")


@pytest.mark.parametrize(
    "parts",
    [
        [{"n": [40, 10], "replicates": 1}, {"n": [20, 10]}, {"n": 40}],
        [{"n": 40, "block": 4}, {"n": [20, 10], "block": 6}],
    ],
    ids=["sizes in any order, and replicates", "other blocks"],
)
def test_a_merged_store_is_the_whole_and_grows_like_it(made, run, out, parts):
    metrics = ["default", "curve"]
    whole = plan({"m": SVM | {"metrics": metrics}}, {"d": SWEPT}, n=[10, 20, 40], replicates=3)
    merge([made(whole | part) for part in parts], out=out)
    assert status(out).ok
    assert_same(out, store := made(whole))
    whole |= {"methods": {"m": sigma(0.1, 0.2, 0.4, metrics=[*metrics, "train_loss"])}}
    for each in (out, store):
        run(whole | {"n": [10, 20, 30, 40], "replicates": 5}, each)
    assert_same(out, store)


def test_shards_merge_and_a_missing_one_is_left_to_run(made, command, client, tmp_path, out):
    ridge = RIDGE | {"rules": {"best": "risk"}}
    whole = plan({"svm": SVM, "ridge": ridge}, replicates=6, name="s")
    (file := tmp_path / "s.toml").write_text(tomli_w.dumps(whole))
    parts = [tmp_path / f"shard{i}.zarr" for i in range(3)]
    where = "--scheduler", client.scheduler.address
    for i, part in enumerate(parts):
        command("run", file, "--shard", f"{i}/3", "--out", part, *where)
    said = command("merge", *parts[:2], "--out", tmp_path / "two.zarr").err
    assert "48 of 72 fits done" in said and "To finish it" in said
    assert "72 of 72" in command("merge", tmp_path / "two.zarr", parts[2], "--out", out).err
    store = made(whole)
    assert parsed(out) == parsed(store)
    for words in (["table"], ["export"], ["compare", "ridge/best", "svm"]):
        printed = (command(words[0], *each, *words[1:]).out for each in (parts, [store]))
        assert len({*printed}) == 1


def test_what_follows_n_is_joined_and_shorter_vectors_are_padded(made, out):
    method = RIDGE | {
        "metrics": ["default", "beta", "seconds"],
        "lambda": "1 / n",
        "n_lambda": None,
    }
    whole = study(method, {"name": "twonorm", "dimension": "n / 10"}, n=[20, 30, 40], points=64)
    merge([made(whole | {"n": [20, 30]}), made(whole | {"n": [30, 40]})], out=out)
    ours, theirs = (open_results(each)["d/m"].to_dataset() for each in (out, made(whole)))
    assert (ours["seconds"] != theirs["seconds"]).any() and ours["seconds"].notnull().all()
    assert_identical(ours.drop_vars("seconds"), theirs.drop_vars("seconds"))


@pytest.mark.filterwarnings("ignore:some fits failed", "ignore:.*starts at")
def test_failures_keep_their_messages_through_other_blocks_with_no_code_at_hand(made, out):
    method = {"fit": picky, "parameters": {"shift": [0, 0.1]}}
    whole = plan({"m": method}, {"d": SWEPT}, replicates=6, block=1)
    merge([made(whole | {"n": 20, "block": 3}), made(whole | {"n": 40, "block": 2})], out=out)
    assert_same(out, store := made(whole))
    ours, theirs = ([*Catalogue.at(each)["d/m"].failures()] for each in (out, store))
    assert ours == theirs and 0 < len(ours) == status(out).failed < status(out).fits


def test_a_fit_that_failed_in_one_store_is_taken_from_the_other(made, out):
    good, bad = made(plan()), made(plan())
    array, at = Catalogue.at(bad).array("d/m"), Address(0, 0, 0)
    values = array.read(at).copy()
    values[1] = np.nan
    values[1, ..., array.fields.index("status")] = svmstudy.Status.FAILED
    failure = {"n": 20, "replicate": 1, "cell": {}, "setting": {}, "message": "out of time"}
    overwrite(array, at, values, [failure])
    merge([bad, good], out=out)
    assert parsed(out) == parsed(good)


def test_stores_that_grew_alike_merge_bit_for_bit(made, out):
    steps = [sigma(0.2), sigma(0.2, metrics=["default", "curve"]), sigma(0.1, 0.2, 0.3)]
    grown = [made(*(plan({"m": step}, n=n) for step in steps)) for n in (20, 40, [20, 40])]
    merge(grown[:2], out=out)
    assert parsed(out) == parsed(grown[2])


@pytest.mark.parametrize("order", [1, -1])
def test_stores_that_grew_apart_merge_to_the_union_of_their_grids_and_fields(made, run, out, order):
    more = {"metrics": ["default", "train_loss", "curve"]}
    one = {"p": "a * x^2", "parameters": {"a": 1}}
    whole = plan({"m": sigma(0.1, 0.2, 0.4, **more)}, {"d": SWEPT})
    parts = [
        made(plan({"m": sigma(0.2)}, {"d": one}), plan({"m": sigma(0.2, 0.4)}, {"d": one})),
        made(whole | {"n": 40}),
        made(plan({"m": sigma(0.1, 0.2, **more)}, {"d": SWEPT}, n=20)),
    ]
    with pytest.warns(UserWarning, match="8 fits are left out"):
        merged = merge(parts[::order], out=out)["d/m"].to_dataset().load()
    fresh = open_results(store := made(whole))["d/m"].to_dataset()
    # At n = 20 no store has sigma = 0.4 for a = 0.8, and so that cell's chunk cannot be filled.
    done = merged["status"].notnull()
    assert done.sel(n=40).all() and done.sel(dist_a=1).all()
    assert_equal(merged["risk"], fresh["risk"].where(done))
    assert_equal(merged.drop_vars("fields_pending").sel(n=40), fresh.sel(n=40))
    run(whole, out)
    assert_same(out, store, attributes=False)
    svmstudy.replay(out, "d/m", n=20, replicate=1, dist_a=0.8)


def test_other_paths_of_lambda_agree_and_what_fills_no_chunk_is_reported(made, out):
    low, high = (SVM | {"n_lambda": grid} for grid in ([1, 0.1], [0.1, 0.01, 0.001]))
    parts = [made(plan({"m": low}, n=20)), made(plan({"m": high}))]
    with pytest.warns(UserWarning, match="d/m: 4 fits are left out"):
        merged = merge(parts, out=out)["d/m"]
    assert merged["n_lambda"].values.tolist() == [1, 0.1, 0.01, 0.001]
    assert merged["risk"].notnull().all(["replicate", "sigma"]).values.tolist() == [
        [True] * 4,
        [False, False, True, True],
    ]


def test_own_code_needs_its_scenario_only_where_grids_differ(made, out):
    def knn(*grid):
        name = "sklearn.neighbors:KNeighborsClassifier"
        return study(estimator(name, parameters={"n_neighbors": [*grid]}), points=64)

    parts = [made(knn(1, 3)), made(knn(3, 5))]
    with pytest.raises(
        InputError, match=r"(?s)first has \[1, 3\], the second \[3, 5\].*--scenario"
    ):
        merge(parts, out=out)
    merge(parts, out=out, scenario=knn(1, 3, 5))
    assert_same(out, made(knn(1, 3, 5)), attributes=False)


def test_rounds_keep_their_counts_and_end_with_the_next_run(made, run, out):
    until = {"metric": "risk", "absolute_error": 0.03, "most": 60}
    whole = plan({"m": RIDGE}, until=until, n=[10, 80], block=10, replicates=10)
    merge([made(whole | {"n": n}) for n in (10, 80)], out=out)
    assert_same(out, store := made(whole))
    assert status(out).ending is None
    before = chunk_files(out)
    run(whole, out)
    assert chunk_files(out) == before and status(out).ending == status(store).ending


def test_tables_come_along(made, out):
    rng = np.random.default_rng(0)
    frames = [pd.DataFrame({"x": rng.random(60), "y": [0, 1] * 30}) for _ in range(2)]
    tables = {label: {"data": f, "response": "y"} for label, f in zip("ab", frames, strict=True)}
    parts = [made(plan({"m": RIDGE}, {label: table})) for label, table in tables.items()]
    merge(parts, out=out)
    assert_same(out, made(plan({"m": RIDGE}, tables)))
    svmstudy.replay(out, "b/m", n=20, replicate=0)


@pytest.mark.parametrize("name", ["format1", "format2"])
@pytest.mark.filterwarnings("ignore:.*other versions", "ignore:.*reached")
def test_stores_of_earlier_releases_merge_as_they_grow(made, run, tmp_path, out, name):
    old, scenario = DATA / f"{name}.zarr", tomllib.loads((DATA / f"{name}.toml").read_text())
    merge([old], out=tmp_path / "copy.zarr")
    assert_same(tmp_path / "copy.zarr", old)
    assert open_results(tmp_path / "copy.zarr").attrs == open_results(old).attrs
    before, new = contents(old), made(scenario | {"n": [9, 33]})
    merged = merge([old, new], out=out)
    assert contents(old) == before and verify(out).ok
    for leaf in open_results(old).leaves:
        ours = merged[leaf.path].to_dataset()
        assert ours.attrs.get("revision", 1) == leaf.attrs.get("revision", 1) < 3
        theirs = open_results(new)[leaf.path]
        np.testing.assert_array_equal(ours["risk"].sel(n=9), theirs["risk"].sel(n=9))
        np.testing.assert_array_equal(ours["risk"].sel(n=17), leaf["risk"].sel(n=17))
    run(scenario | {"n": [9, 17, 33, 40]}, out)
    assert status(out).done == status(out).fits


def test_old_fits_keep_their_warning_and_never_mix_with_another_meaning(made, monkeypatch, out):
    lasso = RIDGE | {"penalty": "l1", "metrics": ["default", "cv_error"]}
    scenarios = [plan({"m": method}) for method in (SVM | {"metrics": ["default", "auc"]}, lasso)]
    with monkeypatch.context() as patch:
        patch.setattr("svmstudy.store.describe.REVISION", 2)
        old = [made(scenario | {"n": 20}) for scenario in scenarios]
    with pytest.raises(InputError, match="earlier release, in which the folds"):
        merge([made(scenarios[1] | {"n": 40}), old[1]], out=out)
    tree = merge([made(scenarios[0] | {"n": 40}), old[0]], out=out)
    assert "earlier release" in "".join(summary_table(tree, ["auc"]).warnings)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (plan(seed=2), "has the seed 1 and .* has 2"),
        (plan({"m": SVM | {"loss": "squared"}}), 'first has "hinge", the second "squared"'),
        (plan({"m": sigma(0.3, 0.4)}), r"first has \[0.1, 0.2\], the second \[0.3, 0.4\]"),
        (plan({"m": RIDGE}, {"e": TENT}), r"(?s)in d/m and e/m.*method.loss.name"),
        (plan({"ridge": RIDGE}, {"d": SWEPT}), r"(?s)in d/m and d/ridge.*distribution.p"),
        (plan({"M": SVM}), "only in letter case"),
    ],
)
def test_one_label_for_two_things_is_refused_with_the_difference(made, out, other, message):
    parts = [made(plan()), made(other)]
    with pytest.raises(InputError, match=message):
        merge(parts, out=out)
    with pytest.raises(InputError, match=message):
        summary_table(parts)
    assert not out.exists()


def test_chunks_must_agree_up_to_rounding_and_be_sound(made, tmp_path, out):
    parts = [made(plan()), made(plan())]
    array, at = Catalogue.at(parts[1]).array("d/m"), Address(1, 0, 0)
    values, risk = array.read(at).copy(), array.fields.index("risk")
    values[1, 0, 0, risk] *= 1 + 1e-12
    overwrite(array, at, values)
    merge(parts, out=tmp_path / "rounded.zarr")
    assert_same(tmp_path / "rounded.zarr", parts[0])
    values[1, 0, 0, risk] += 1e-4
    overwrite(array, at, values)
    with pytest.raises(
        InputError, match=r"d/m disagrees at n = 40, replicate 1: risk is 0\.\d+ in"
    ):
        merge(parts, out=out)
    chunk_files(parts[1])[0].write_bytes(b"bad")
    with pytest.raises(DamagedStoreError, match="is damaged"):
        merge(parts, out=out)
    assert not [*tmp_path.glob("merged*")]


def test_the_first_stores_rule_holds_with_a_warning(made, out):
    rules = ("risk", "train_error")
    parts = [
        made(plan({"m": SVM | {"select": r}}, n=n)) for r, n in zip(rules, (20, 40), strict=True)
    ]
    with pytest.warns(UserWarning, match="tuned and shown as in .*part0"):
        assert json.loads(merge(parts, out=out)["d/m"].attrs["select"])["metric"] == "risk"


def test_nothing_is_overwritten(made, tmp_path):
    first, second = made(plan()), made(plan(n=10))
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "a.txt").write_text("mine")
    before = contents(tmp_path)
    for out, message in [
        (first, "never changed"),
        (first / "inner.zarr", "never changed"),
        (second, "never overwritten"),
        (tmp_path / "notes", "never overwritten"),
        (tmp_path / "s.zip", "no zip"),
    ]:
        with pytest.raises(InputError, match=message):
            merge([first], out=out)
    with pytest.raises(InputError, match="a list of stores"):
        merge(str(first), out=tmp_path / "new.zarr")
    assert contents(tmp_path) == before


def test_a_killed_merge_leaves_no_store_and_the_same_command_mends_it(made, tmp_path, out):
    parts = [made(plan({"m": RIDGE}, n=n)) for n in (20, 40)]
    for survived in itertools.count():  # each attempt starts from what the last one left
        if not killed(survived, lambda: merge(parts, out=out)):
            break
        for left in [out, *tmp_path.glob("*.partial")]:
            with pytest.raises(InputError, match=r"no such store|has not finished"):
                verify(left, repair=True)
    assert survived > 10 and [*tmp_path.glob("merged*")] == [out]
    assert parsed(out) == parsed(made(plan({"m": RIDGE})))


def test_an_interrupted_merge_into_s3_leaves_no_store_and_is_mended(s3, monkeypatch, out):
    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Catalogue, "root_file", interrupted)
        merge([DATA / "format1.zarr"], out=s3)
    with pytest.raises(InputError, match="has not finished"):
        open_results(s3)
    merge([DATA / "format1.zarr"], out=s3)
    merge([s3], out=out)
    assert_same(out, DATA / "format1.zarr")
