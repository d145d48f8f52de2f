"""A separate test file, which is matched to the training table by names."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import svmstudy
from helpers import estimator, group_of, scored, study
from svmstudy import InputError, analysis, load_scenario

RNG = np.random.default_rng(0)
PETS = pd.DataFrame({"size": RNG.normal(size=90), "age": RNG.normal(size=90)})
PETS["coat"] = RNG.choice(["black", "red", "white"], 90)
PETS["kind"] = np.where(PETS["size"] + (PETS["coat"] == "red") > RNG.normal(size=90), "dog", "cat")
TRAIN, TEST = PETS[:60], PETS[60:]
TABLE = {"data": TRAIN, "response": "kind", "categorical": "coat"}
LINEAR = {"loss": "logistic", "kernel": "linear", "n_lambda": 1}


def rows_to_test_on(test, **keys):
    keys = TABLE | keys | {"test": test if isinstance(test, dict) else {"data": test}}
    return group_of(keys).distribution.tables[1]


def coded(frame):
    coats = [frame["coat"] == coat for coat in ("black", "red", "white")]
    return np.column_stack([frame["size"], frame["age"], *coats])


def assert_holds(rows, x, labels):
    found = np.column_stack([rows.x, rows.labels]).tolist()
    np.testing.assert_allclose(sorted(found), sorted(np.column_stack([x, labels]).tolist()))


def test_a_fit_on_all_the_rows_has_its_error_on_the_test_file():
    method = estimator("sklearn.linear_model:LogisticRegression", metrics=["risk"])
    found, x, _ = scored(method, TABLE | {"test": {"data": TEST}}, 60)
    fit = LogisticRegression().fit(coded(TRAIN), TRAIN["kind"])
    assert len(np.unique(x, axis=0)) == 60
    assert found["risk"] == pytest.approx(1 - fit.score(coded(TEST), TEST["kind"]))


@pytest.mark.parametrize("keys", [{}, {"fixed_counts": True, "noise_features": 2}])
def test_the_samples_are_those_of_the_table_without_a_test_file(keys):
    ours, theirs = (
        group_of(TABLE | keys | test, n=20, tuning_n=10).replicate(0, 20, 1)
        for test in ({"test": {"data": TEST}}, {})
    )
    np.testing.assert_equal(ours.sample[:2], theirs.sample[:2])
    np.testing.assert_equal(ours.tuning_set, theirs.tuning_set)
    assert ours.test_points[0].shape == (30, ours.sample.x.shape[1])


def test_columns_categories_and_classes_are_matched_by_name():
    """Read alone, this file would have other columns, and its one class would be the first."""
    some = TEST[(TEST["coat"] != "black") & (TEST["kind"] == "dog")]
    file = some[["kind", "coat", "age", "size"]].rename(columns={"age": "Age"}).assign(id=7)
    assert_holds(rows_to_test_on(file), coded(some), np.ones(len(some)))
    assert not rows_to_test_on(file, positive="cat").labels.any()


def test_a_test_file_may_be_written_in_another_way(tmp_path):
    numbered = PETS.assign(kind=np.where(PETS["kind"] == "dog", 10, 9))
    file = numbered[60:].astype({"kind": float}).rename(columns={"kind": "y"})
    file.to_csv(tmp_path / "test.csv", sep=";", decimal=",")
    rows = rows_to_test_on({"data": tmp_path / "test.csv", "response": "y"}, data=numbered[:60])
    assert_holds(rows, coded(TEST), TEST["kind"] == "dog")


def test_classes_that_training_joins_or_leaves_out_are_so_in_the_test_file():
    kinds = PETS.assign(kind=np.resize(["cat", "dog", "fox", "owl"], 90))
    with pytest.warns(UserWarning, match="the rows of owl are left out"):
        rows = rows_to_test_on(kinds[60:], data=kinds[:60], positive=["dog", "fox"], negative="cat")
    kept = kinds[60:].query("kind != 'owl'")
    assert_holds(rows, coded(kept), kept["kind"] != "cat")


def test_a_new_category_has_none_of_the_known_ones_and_is_reported():
    file = TEST.assign(coat=TEST["coat"].replace("red", "Red"))
    with pytest.warns(UserWarning, match='"Red" on .* a category that the training table lacks'):
        assert_holds(rows_to_test_on(file), coded(file), file["kind"] == "dog")


def test_a_sparse_file_need_not_list_every_feature(tmp_path):
    (tmp_path / "train.svm").write_text("1 0:1.5 3:2.5\n-1 1:0.5\n1 2:1.5\n")
    (tmp_path / "test.svm").write_text("+1 2:4\n-1 1:3\n")
    table = {"data": tmp_path / "train.svm", "test": {"data": tmp_path / "test.svm"}}
    scenario = load_scenario(study(LINEAR, table, n="all"))
    assert_holds(scenario.tables[1], [[0, 0, 4, 0], [0, 3, 0, 0]], [1, 0])


def test_covariates_are_matched_by_name_too():
    design = {"data": TRAIN, "features": ["size", "age"]}
    test = {"design": {"data": TEST[["age", "size"]]}, "p": "0.4 * (age > 0)"}
    source = group_of({"p": "expit(size)", "design": design, "test": test}).distribution.source(0)
    assert source.least_risk == pytest.approx(0.4 * (TEST["age"] > 0).mean())


def test_all_stands_for_the_rows_of_each_training_table():
    tables = {f"of {n}": TABLE | {"data": TRAIN[:n], "test": {"data": TEST}} for n in (50, 60)}
    tables |= {"own": tables["of 50"] | {"n": "all"}, "other": {"name": "tent", "n": 9}}
    scenario = load_scenario(study(LINEAR, n=[20, "all"]) | {"distributions": tables})
    assert [*map(scenario.sizes, scenario.groups)] == [(20, 50), (20, 60), (50,), (9,)]


@pytest.mark.parametrize(
    ("test", "top", "words"),
    [
        ({"data": TEST.drop(columns="age")}, {}, 'columns of the training table: .*"age"'),
        ({"data": TEST.drop(columns="coat")}, {}, 'columns of the training table: .*"coat"'),
        ({"data": TEST.drop(columns="kind")}, {}, '"response": unknown column "kind"'),
        ({"data": TEST.assign(kind="fox")}, {}, '"fox" on .* training table are cat, dog'),
        ({"data": TEST.assign(coat=1)}, {}, "and none that it has"),
        ({"data": TEST.assign(age="old")}, {}, "which is not a number"),
        ({"data": TEST.assign(age=np.nan)}, {}, '"age" has no value'),
        ({"data": TEST.assign(age=np.inf)}, {}, "not finite"),
        ({"data": TEST, "positive": "cat"}, {}, '"positive" is that of the training table'),
        ({"data": TEST, "design": "norm"}, {}, 'unknown key "design"'),
        ({"p": "0.5"}, {}, "tested on another table"),
        ({"data": TEST}, {"n": 61}, "has 60 rows, so n = 61 needs more"),
        ({"data": TEST}, {"n": "all", "tuning_n": 5}, "a tuning set of 5 need more"),
        (None, {"n": "all"}, '"all" needs a table with a test file'),
    ],
)
def test_a_test_file_that_does_not_match_is_refused(test, top, words):
    with pytest.raises(InputError, match=words):
        group_of(TABLE | ({"test": test} if test else {}), **top)


@pytest.mark.filterwarnings("error:this replay does not reproduce")
def test_a_store_keeps_the_test_table_and_says_what_the_scores_were_taken_on(run, tmp_path):
    TEST.to_csv(file := tmp_path / "test.csv")
    scenario = study(LINEAR, TABLE | {"test": {"data": file}}, n=[20, "all"])
    tree = run(scenario, store := tmp_path / "s.zarr")
    summary = analysis.summary_table(tree)
    assert "one test table of 30 rows" in summary.render("text")
    assert "a separate test table" in summary.render("csv")
    TEST[1:].to_csv(file)
    with pytest.raises(InputError, match=r"distribution\.test\.data: the table has other values"):
        run(scenario, store)
    file.unlink()
    for given in (None, scenario):
        again = svmstudy.replay(store, "m", n=60, replicate=1, scenario=given)
        assert again["risk"] == tree["d/m"]["risk"].sel(n=60, replicate=1)
