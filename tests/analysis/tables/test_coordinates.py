"""Tables, figures and rates of studies whose numbers follow n, and anything by d/n."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import norm

import svmstudy
from helpers import study
from svmstudy import InputError, analysis, load_scenario
from svmstudy.analysis.reporting.design import design
from svmstudy.analysis.reporting.overview_figures import main_figures
from svmstudy.analysis.tables.views import views_of

SIZES = [10, 20, 40]
LINEAR = {"loss": "squared", "kernel": "linear"}
TWONORM = {"name": "twonorm", "a": 0.5}


def scenario(distributions, methods, **top):
    basics = {"seed": 1, "replicates": 3, "n": SIZES, "points": 64}
    return basics | {"distributions": distributions, "methods": methods} | top


@pytest.fixture(scope="module")
def tree(stored):
    distributions = {
        "follows": TWONORM | {"dimension": "r * n", "constants": {"r": [0.1, 0.5, 2]}},
        "swept": TWONORM | {"dimension": [1, 4]},
        "padded": TWONORM | {"dimension": 2, "noise_features": [0, 3]},
        "fixed": TWONORM | {"dimension": 5},
    }
    method = LINEAR | {"lambda": "k * d / n", "constants": {"k": [1, 10]}}
    method |= {"metrics": ["default", "risk * n / d"]}
    figure = {"source": "A paper", "distribution": "follows", "metric": "risk / d", "value": 0.1}
    store = stored(scenario(distributions, {"m": method}, published=[figure | {"n": 20, "d": 10}]))
    return svmstudy.open_results(store)


def dimensions(distribution, cell):
    return {
        "follows": lambda: round(cell["dist_r"] * cell["n"]),
        "swept": lambda: cell["dist_dimension"],
        "padded": lambda: 2 + cell["dist_noise_features"],
        "fixed": lambda: 5,
    }[distribution]()


@pytest.mark.parametrize("distribution", ["follows", "swept", "padded", "fixed"])
def test_a_table_and_a_sweep_go_by_d_over_n(tree, distribution):
    where = {"distribution": distribution}
    plain = analysis.paper_table(tree, "risk", where=where).frame.to_dict("records")
    expected = sorted((dimensions(distribution, row) / row["n"], row["estimate"]) for row in plain)

    sheet = analysis.paper_table(tree, "risk", rows="d/n", where=where).render("csv")
    sheet = pd.read_csv(io.StringIO(sheet), index_col="d/n")
    means = sheet[[name for name in sheet if not name.endswith(" se")]].stack().dropna()
    assert sheet.index.is_unique
    assert sheet.index.is_monotonic_increasing
    np.testing.assert_allclose(sorted((at[0], mean) for at, mean in means.items()), expected)

    result = analysis.summarize(analysis.select(tree[f"{distribution}/m"]), "risk")
    ax = analysis.plots.sweep(result, "d/n", ax=Figure().subplots())
    points = [tuple(point) for line in ax.lines for point in line.get_xydata()]
    np.testing.assert_allclose(sorted(points), expected)
    assert ax.get_xlabel() == "d/n"


def test_d_over_n_stands_for_the_constant_and_each_size_has_its_bayes_risk(tree):
    where = {"distribution": "follows"}
    table = analysis.paper_table(tree, rows="d / n", where=where, bayes=True)
    sheet = pd.read_csv(io.StringIO(table.render("csv")), index_col="d/n")
    risks = sheet[[name for name in sheet if name.startswith("Bayes")]]
    np.testing.assert_allclose(risks, norm.cdf(-np.sqrt(np.outer(sheet.index, SIZES)) / 2))
    assert "r = " not in str(table)


def test_a_table_by_a_scheduled_number_shows_n_and_leaves_its_constant_untuned(tree):
    table = analysis.paper_table(tree, "risk", rows="lambda", where={"distribution": "fixed"})
    sheet = pd.read_csv(io.StringIO(table.render("csv")))
    assert sorted(sheet["λ"] * sheet["n"]) == pytest.approx([5] * 3 + [50] * 3)


def test_where_takes_d_over_n_and_unknown_names_are_refused(tree):
    frame = analysis.paper_table(tree, "risk", where={"d/n": 0.5}).frame
    assert sorted(frame["distribution"]) == ["fixed", "follows", "follows", "follows", "padded"]
    for wrong, message in [({"rows": "d/m"}, 'dimension "m"'), ({"where": {"d/n": 7}}, "d/n")]:
        with pytest.raises(InputError, match=f"unknown {message}"):
            analysis.paper_table(tree, **wrong)


def test_a_metric_and_a_published_figure_may_name_d(tree):
    for distribution, d in [("fixed", 5), ("swept", np.array([1, 4]))]:
        tuned = analysis.select(tree[f"{distribution}/m"])
        risk, scaled = (analysis.summarize(tuned, m)["estimate"] for m in ("risk", "risk * n / d"))
        np.testing.assert_allclose(scaled, risk * risk["n"] / d)
    risk = analysis.select(tree["follows/m"])["risk"].sel(n=20, dist_r=0.5).mean()
    assert analysis.published_table(tree).frame["estimate"].item() == pytest.approx(risk / 10)


def test_no_rate_is_claimed_where_the_distribution_follows_n(tree):
    table = analysis.rate_table(tree, "excess_risk")
    said = [text for text in table.warnings if "no rate of convergence" in text]
    assert [text.partition(":")[0] for text in said] == ["follows/m"]


def test_the_report_goes_by_d_over_n_and_states_the_formulas(tree):
    views = views_of(tree)
    figures = [*main_figures(views, "risk")]
    assert [each.figure.axes[0].get_xlabel() for each in figures] == ["d/n", "n", "n", "n"]
    text = design(views, [])
    assert "dimension = r * n), with r = 0.1, 0.5 or 2." in text["Data"]
    assert "at λ = k * d / n, with k = 1 or 10;" in text["Methods"]


@pytest.mark.parametrize(
    ("keys", "along"),
    [({"dimension": 3, "noise_features": "r * n / 3"}, "d/n"), ({"dimension": "r * sqrt(n)"}, "n")],
)
def test_the_main_figure_goes_by_d_over_n_only_if_they_grow_in_proportion(stored, keys, along):
    population = TWONORM | keys | {"constants": {"r": [2, 4]}}
    store = stored(scenario({"d": population}, {"m": LINEAR | {"lambda": 1}}))
    (main,) = main_figures(views_of(store), "risk")
    assert main.figure.axes[0].get_xlabel() == along


def test_a_report_draws_only_the_sizes_at_which_x_can_be_drawn(stored):
    population = TWONORM | {"dimension": "r * n", "constants": {"r": [0.1, 0.2]}}
    page = analysis.report(stored(scenario({"d": population}, {"m": LINEAR | {"lambda": 1}})))
    text = re.sub(r"base64,[^\"]*", "", page.read_text("utf-8"))
    assert "The rule for replicate 0 at n = 20" in text
    assert "slope on n" not in text


def test_theorems_and_bounds_see_what_formulas_come_to(stored):
    spline = {"loss": "squared", "kernel": "spline"}
    methods = {
        "table": spline | {"lambda": {"scale": 0.01, "decay": 0.8}},
        "formula": spline | {"lambda": "0.01 * n^-0.8"},
        "times_n": spline | {"n_lambda": "0.01 * n^0.2"},
        "by_d": spline | {"lambda": {"scale": 0.01, "decay": "4 / (4 + d)"}},
        "log": spline | {"lambda": {"scale": "log(n)", "decay": 0.8}},
        "tuned": spline | {"lambda": "c / n", "constants": {"c": [1, 2]}},
        "stated": spline | {"C": 1, "expected": {"metric": "l2_squared", "slope": "-2 / (3 + d)"}},
        "q": spline | {"loss": {"name": "hinge", "q": "1 + 10 / n"}, "n_lambda": 0.01},
        "q20": spline | {"loss": {"name": "hinge", "q": 1.5}, "n_lambda": 0.01},
    }
    tree = svmstudy.open_results(stored(scenario({"d": {"p": "0.2 + 0.6 * x"}}, methods)))
    tuned = {name: analysis.select(node) for name, node in tree["d"].items()}
    predicted = {name: analysis.predicted_rate(each, "l2_squared") for name, each in tuned.items()}
    slopes = {name: each["slope"].item() for name, each in predicted.items() if each["slope"] < 0}
    assert slopes == pytest.approx(
        dict.fromkeys(["table", "formula", "times_n", "by_d"], -0.8) | {"stated": -0.5}
    )
    assert "not a power of n" in predicted["log"]["source"].item()
    assert "tuned" in predicted["tuned"]["source"].item()
    ours, written_out = (analysis.risk_bounds(tuned[name]).sel(n=20) for name in ("q", "q20"))
    np.testing.assert_allclose(ours["estimate"], written_out["estimate"])


def test_an_expected_slope_cannot_follow_n():
    with pytest.raises(InputError, match="slope: give a number, or a formula of d"):
        load_scenario(study({"expected": {"metric": "risk", "slope": "-1 / n"}}))
