"""Tables that are never made dense."""

import tracemalloc
import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.linear_model import LogisticRegression

import svmstudy
from helpers import estimator, group_of, scored, study
from svmstudy import InputError, load_scenario
from svmstudy.distributions.rows import Rows
from svmstudy.measures import MEASURES
from svmstudy.spec import limits

LINEAR = {"loss": "hinge", "kernel": "linear", "n_lambda": [1, 0.1]}


def words(rows=80, columns=30, density=0.3, classes=2):
    x = sparse.random_array((rows, columns), density=density, format="csr", rng=0)
    f = x @ np.random.default_rng(0).normal(size=columns)
    return x, np.searchsorted(np.quantile(f, np.arange(1, classes) / classes), f)


def rows_of(**table):
    return group_of(table, LINEAR).distribution.tables


@pytest.mark.slow
def test_a_wide_file_goes_through_a_run_a_replay_and_a_report(run, command, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_BYTES", 10**7)  # which reading reserves, and never touches
    x, y = words(2000, 47_236, 2e-4)
    file, store = tmp_path / "news.svm", tmp_path / "s.zarr"
    dump_svmlight_file(x, y, str(file), zero_based=False)
    scenario = study(LINEAR | {"standardize": True}, {"data": str(file)}, n=[500, 1000])
    tracemalloc.start()
    scored(LINEAR | {"standardize": True}, {"data": str(file)}, 1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 47_236 * 8 / 3
    assert svmstudy.check(scenario).groups["memory_MB"].max() < 500
    assert (run(scenario, store)["d/m"]["status"] == 0).all()
    drawn, labels = svmstudy.sample(scenario, "d", n=500, replicate=1)
    file.unlink()
    with warnings.catch_warnings(action="error"):
        command("replay", store, "m", "--n", 500, "--replicate", 1, "--sample", file)
    written, their_labels = load_svmlight_file(file, n_features=drawn.shape[1])
    assert abs(written - drawn).max() < 1e-15 and (their_labels == labels).all()
    command("verify", store)
    command("report", store, "--out", tmp_path / "report.html")
    assert f"sparse with {x.nnz:,} values" in (tmp_path / "report.html").read_text()


def mean_length(f, p, x):
    return (x * x).sum(axis=1) * (f > 0)


@pytest.mark.filterwarnings("ignore:.*your metrics are given")
@pytest.mark.parametrize(
    ("method", "classes"),
    [
        ({}, 2),
        ({"standardize": True, "loss": "logistic", "penalty": "l1"}, 2),
        ({"standardize": True, "intercept": False, "threshold": 0.1}, 2),
        ({"multiclass": "pairwise", "standardize": True}, 3),
        (estimator(LogisticRegression(tol=1e-10)), 3),
        (estimator("sklearn.naive_bayes:MultinomialNB"), 2),
    ],
)
def test_every_field_is_that_of_the_same_rows_made_dense(method, classes, monkeypatch):
    x, y = words(60, classes=classes)
    x = sparse.hstack([x, np.full((60, 1), 0.1), np.zeros((60, 1))])
    table, method = {"data": (x, y), "fixed_counts": True}, LINEAR | method
    case = next(group_of(table, method).cases())
    names = [name for name, each in MEASURES.items() if not each.lack(case) and name != "seconds"]
    method["metrics"] = [*names, *([mean_length] if classes == 2 else [])]
    found, sample, _ = scored(method, table, 24, tuning_n=12, folds=3)
    assert sparse.issparse(sample)

    (rows,) = group_of(table, method, n=24).distribution.tables
    dense = Rows(rows.x.toarray(), rows.labels, rows.feature_names, rows.class_names)
    monkeypatch.setattr(Rows, "digest", rows.digest)  # so that the splits are the same
    expected, *_ = scored(method, table | {"data": dense}, 24, tuning_n=12, folds=3)
    for name in expected.keys() - {"gap"}:
        np.testing.assert_allclose(found[name], expected[name], 1e-4, 1e-5, err_msg=name)


def test_a_file_a_pair_and_a_matrix_in_any_order_are_one_table(tmp_path):
    x, y = words()
    x.data = x.data.round(3)
    dump_svmlight_file(x, y, str(tmp_path / "a.svm"), zero_based=False)
    tables = [
        {"data": str(tmp_path / "a.svm"), "sparse": True},
        {"data": (x[::-1].tocoo(), [*y[::-1]])},
        {"data": sparse.csc_matrix(sparse.hstack([y[:, None], x])), "response": 1},
        {"data": np.c_[x.toarray(), y], "response": 31, "sparse": True},
    ]
    assert len({rows_of(**table)[0].digest for table in tables}) == 1
    (small,), (made_dense,) = rows_of(data=tables[0]["data"]), rows_of(data=(x, y), sparse=False)
    assert not small.is_sparse and small.digest == made_dense.digest


@pytest.mark.parametrize("is_sparse", [True, False])
def test_a_test_table_gets_the_columns_and_the_form_of_the_training_table(is_sparse):
    x, y = words()
    with pytest.warns(UserWarning, match="lacks are left out: 2"):
        _, test = rows_of(
            data=(x, y), ignore=2, sparse=is_sparse, test={"data": (x[:1, :20], y[:1])}
        )
    expected = np.delete(np.pad(x[:1, :20].toarray(), [(0, 0), (0, 10)]), 1, axis=1)
    assert test.is_sparse == is_sparse and (sparse.csr_array(test.x).toarray() == expected).all()


def test_limits_count_the_stored_values(monkeypatch):
    x, y = words()
    monkeypatch.setattr(limits, "TABLE_VALUES", x.nnz)
    assert rows_of(data=(x, y))[0].x.nnz == x.nnz
    with pytest.raises(InputError, match="80 rows and 30 columns"):
        rows_of(data=(x, y), sparse=False)
    monkeypatch.setattr(limits, "TABLE_VALUES", x.nnz - 1)
    with pytest.raises(InputError, match=f"stores {x.nnz} values"):
        rows_of(data=(x, y))


def test_a_row_with_a_missing_value_is_refused_or_dropped():
    x, y = words()
    x.data[x.indptr[7]] = np.nan
    with pytest.raises(InputError, match="the row with the index 7 lacks a value"):
        rows_of(data=(x, y))
    with pytest.warns(UserWarning, match="1 of 80"):
        assert len(rows_of(data=(x, y), missing="drop")[0]) == 79


def own(x, y):
    return lambda points: points[:, 0]


@pytest.mark.parametrize(
    ("method", "table", "message"),
    [
        ({"kernel": "gaussian"}, {}, "a kernel needs dense points.*sparse = false"),
        (dict.fromkeys(LINEAR) | {"fit": own}, {}, "Write it as an estimator"),
        ({}, {"noise_features": 3}, 'takes no "noise_features"'),
        ({}, {"data": words()[0]}, r"the pair \(x, y\)"),
        ({}, {"data": (words()[0], [0, 1])}, "one class for each"),
        ({}, {"data": (words()[0] * np.inf, words()[1])}, "not finite"),
    ],
)
def test_what_needs_dense_rows_or_cannot_be_read_is_refused(method, table, message):
    with pytest.raises(InputError, match=message):
        load_scenario(study(LINEAR | method, {"data": words()} | table))
