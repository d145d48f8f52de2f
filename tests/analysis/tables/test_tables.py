import csv
import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

import svmstudy
from helpers import estimator, study
from svmstudy import analysis, load_scenario
from svmstudy.analysis.tables.formats import Table
from svmstudy.analysis.tables.tabular import rounded
from svmstudy.analysis.tables.views import GroupView
from svmstudy.store.prepare import prepare_store

HOSTILE = "=a_<b>$x^$ & 5%"


@pytest.mark.parametrize(
    ("value", "se", "text"),
    [
        (0.123456, 0.00123, "0.1235"),
        (1234.5, 56, "1234"),
        (-1e-5, 0.01, "0.000"),
        (0.5, 0.0999, "0.50"),
        (3.21e-9, 2e-10, "3.21e-09"),
        (0.25, 0, "0.25"),
        (float("nan"), 1, ""),
    ],
)
def test_estimates_are_rounded_by_their_standard_error(value, se, text):
    assert rounded(value, se) == text


def test_labels_stay_text_in_latex_and_csv():
    table = Table(
        pd.DataFrame(
            {"method": [HOSTILE, '[1] \\input{x}, "q"'], "estimate": [-0.5, 1], "se": [0.1, 0.1]}
        )
    )
    latex = table.render("latex")
    assert r"=a\_\textless{}b\textgreater{}\$x\textasciicircum{}\$ \& 5\% & $-0.50$" in latex
    assert r"{[}1] \textbackslash{}input\{x\}" in latex
    rows = list(csv.reader(io.StringIO(table.render("csv"))))
    assert rows[1:] == [[f"'{HOSTILE}", "-0.5", "0.1"], ['[1] \\input{x}, "q"', "1.0", "0.1"]]


def test_export_has_a_row_for_each_fit(run):
    scenario = study(replicates=3)
    scenario["methods"]["other"] = {
        "loss": "psi",
        "kernel": {"name": "gaussian", "sigma": [0.1, 0.2]},
        "C": 1,
    }
    tree, file = run(scenario), io.StringIO()
    assert analysis.export(tree, file) == 24
    frame = pd.read_csv(io.StringIO(file.getvalue()), converters={"risk": float})
    row = frame.query("method == 'other' and n == 40 and replicate == 2 and sigma == 0.2").squeeze()
    assert row["risk"] == tree["d/other"]["risk"].sel(n=40, replicate=2, sigma=0.2)
    assert (row["lam"], row["status"]) == (1 / 80, 2)


def test_summaries_warn_of_edges_and_of_oracles_on_sobol_points(run):
    method = {"kernel": "linear", "n_lambda": [1e4, 1e3, 10], "select": "excess_surrogate_risk"}
    tree = run(study(method, {"name": "twonorm"}, points=256))
    warnings = "\n".join(analysis.summary_table(tree).warnings)
    assert "n_lambda lies on the grid's edge (its least value) in 100% of samples" in warnings
    assert "Sobol" not in warnings
    assert "noise of its 256 Sobol points" in str(analysis.summary_table(tree, select="gckl"))


@pytest.mark.parametrize(("counts", "is_advised"), [([1, 30, 39], False), ([2, 30, 39], True)])
def test_no_grid_is_advised_to_go_below_one_neighbour(run, counts, is_advised):
    method = estimator("sklearn.neighbors:KNeighborsClassifier", parameters={"n_neighbors": counts})
    tree = run(study(method, {"p": "where(sin(12 * x) > 0, 1, 0)"}, n=40))
    (warning,) = analysis.summary_table(tree).warnings
    assert "on the grid's edge (its least value)" in warning
    assert ("--widen" in warning) == is_advised


def test_each_edge_that_holds_an_optimum_is_named_with_its_rows():
    scores = np.array([[1.0, 2, 3], [1, 2, 3], [3, 2, 1], [2, 1, 2]])[:, None, :]
    fields = {"excess_risk": scores, "status": 0 * scores}
    whole = xr.Dataset(
        {name: (("n", "replicate", "lam"), values) for name, values in fields.items()},
        {"n": [10, 20, 40, 80], "replicate": [0], "lam": [1, 2, 4]},
    )
    least, largest = GroupView("d/m", whole).warnings
    assert "(its least value) at n = 10, and in 1 other row." in least
    assert "(its largest value) at n = 40." in largest


def test_estimates_read_a_store_in_bounded_pieces(tmp_path):
    prepare_store(
        tmp_path / "s.zarr",
        load_scenario(study({"n_lambda": {"from": 1, "to": 500}}, replicates=100_000)),
    )
    tuned = analysis.select(svmstudy.open_results(tmp_path / "s.zarr")["d/m"], "gckl")
    assert max(tuned.chunks["replicate"]) * 500 * 12 * 8 <= 2**24


def test_symbols_in_labels_become_latex_commands():
    latex = Table(pd.DataFrame({"method": ["σ ≤ 1_é"]})).render("latex")
    assert r"\ensuremath{\sigma} \ensuremath{\leq} 1\_\'e" in latex


def test_the_side_condition_of_theorem_2_2_is_checked_cell_by_cell(run):
    method = {"loss": {"name": "hinge", "q": 2}, "n_lambda": None, "lambda": {"decay": 0.8}}
    distribution = {"p": "0.5 + a * sin(2*pi*x)", "parameters": {"a": [0.3, 0.5]}}
    predicted = analysis.predicted_rate(run(study(method, distribution))["d/m"], "l2_squared")
    assert predicted["source"].values.tolist() == ["Theorem 2.2", "no theorem: p reaches 0 or 1"]


def test_a_cell_with_few_replicates_does_not_win_on_the_mean():
    scores = [[0.0, 0.0], [np.nan, 0.2], [np.nan, 0.1]]
    data = xr.Dataset({"risk": (("replicate", "degree"), scores)}, {"degree": [1, 5]})
    assert analysis.select(data, "risk", over="mean")["degree"] == 5


def test_functions_take_paths_and_name_what_they_were_wrongly_given(run, tmp_path):
    store = tmp_path / "all" / "s.zarr"
    tree = run(study(), store)
    assert analysis.export(store, tmp_path / "new" / "t.csv") == 8
    assert len(pd.read_csv(tmp_path / "new" / "t.csv")) == 8
    node = tree["d/m"].to_dataset()
    for call, cause in [
        (lambda: analysis.report(tree), "path of a store"),
        (lambda: analysis.summary_table(store.parent), "holds the stores s.zarr"),
        (lambda: analysis.summarize(node, ["risk"]), "one metric"),
        (lambda: analysis.select(node, "cv_error"), 'listed in "metrics"'),
        (lambda: analysis.plots.sweep(node, "n"), "result of summarize"),
        (lambda: analysis.plots.fitted(node), "replay"),
        (lambda: analysis.plots.heat_map(node, "risk", ax=Figure().subplots()), 'grid "sigma"'),
    ]:
        with pytest.raises(svmstudy.InputError, match=cause):
            call()
