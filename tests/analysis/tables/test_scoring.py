import io

import numpy as np
import pandas as pd
import pytest

import svmstudy
from helpers import study
from svmstudy import InputError, analysis

X = np.random.default_rng(0).normal(size=(80, 2))
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "<b>": np.where(X.sum(1) > 0, "<i>", "no")})
SVM = {"loss": "hinge", "kernel": "linear", "n_lambda": [0.1, 10]}
SAID = "A standard error is that of resampling this table of 80 rows"


@pytest.fixture(scope="module")
def store(stored):
    scenario = study(n=[10, 20, 40], replicates=4)
    table = {"data": FRAME, "response": "<b>"}
    scenario["distributions"] = {"plane": table, "line": table | {"features": "a"}}
    scenario["distributions"]["known"] = {"design": {"data": X}, "p": "expit(x1)"}
    scenario["methods"] = {"svm": SVM, "ridge": SVM | {"loss": "squared", "n_lambda": 1}}
    return stored(scenario)


@pytest.mark.parametrize("make", [analysis.summary_table, analysis.comparison_table])
def test_tables_use_risk_where_p_is_unknown_and_say_how_it_was_scored(store, make):
    table = make(store)
    metrics = dict(table.frame[["distribution", "metric"]].values)
    assert metrics == {"plane": "risk", "line": "risk", "known": "excess_risk"}
    assert SAID in table.render()
    assert SAID in table.render("latex")
    assert "exact sums" in table.render()
    assert "held-out rows of one table" in table.render("csv")


def test_estimates_plots_and_exports_say_so_too(store):
    tree = svmstudy.open_results(store)
    tuned = analysis.select(tree["plane/svm"])
    assert tuned.attrs["tuning"] == "least mean risk (an oracle: it uses the test labels)"
    assert SAID in str(analysis.table(analysis.summarize(tuned, "risk")))
    assert SAID in str(analysis.table(analysis.compare(tuned, tree["plane/ridge"], "risk")))
    assert "held-out rows" in analysis.plots.rates(tuned, "risk").get_ylabel()
    analysis.export(tree["plane"], exported := io.StringIO())
    assert all("held-out rows" in line for line in exported.getvalue().splitlines()[1:])
    with pytest.raises(InputError, match="needs p, which is unknown"):
        analysis.summarize(tuned, "excess_risk")


@pytest.mark.slow
def test_the_report_draws_fits_without_a_truth(store):
    page = analysis.report(store).read_text()
    assert SAID in page
    assert "y = −1 is &lt;i&gt;" in page
    assert "No single samples" not in page
    assert page.count("The black line is the Bayes boundary") == 4  # twice for each known group
