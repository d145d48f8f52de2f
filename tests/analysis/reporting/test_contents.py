"""What the report says and draws, checked mostly without rendering it."""

import html
import re
import tomllib
from itertools import combinations

import numpy as np
import pytest
import xarray as xr

from helpers import study
from svmstudy import analysis
from svmstudy.analysis.figures.panels import small_multiples
from svmstudy.analysis.reporting.design import design
from svmstudy.analysis.reporting.overview_figures import distribution_figures, main_figures
from svmstudy.analysis.tables.views import views_of
from svmstudy.scenarios import shipped_scenarios

# The risk is greatest at 0.7, where p is flat. That is the 35th value.
PLACES = [round(0.02 * i, 2) for i in range(1, 41)]
LINEAR = {"loss": "squared", "kernel": "linear", "n_lambda": 0.01, "metrics": ["risk"]}


@pytest.fixture(scope="module")
def swept(stored):
    population = {"p": "0.5 + abs(a - 0.7) * (x - 0.5)", "parameters": {"a": PLACES}}
    return views_of(stored(study(LINEAR, population, n=30, titles={"risk": "error rate"})))


def test_the_main_figure_of_a_sweep_has_every_value_and_so_its_peak(swept):
    (main,) = main_figures(swept, "risk")
    (ax,) = main.figure.axes
    x, y = ax.lines[0].get_data()
    assert list(x) == PLACES
    np.testing.assert_allclose(y, swept[0].whole["risk"].mean("replicate").squeeze())
    assert np.asarray(y)[PLACES.index(0.7)] == pytest.approx(0.5)
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_xscale()) == ("a", "mean error rate", "linear")


def test_no_other_figure_shows_a_part_of_a_long_sweep(swept):
    assert not [*distribution_figures(swept, "risk", leads=True)]


def test_a_short_sweep_has_its_values_as_ticks_and_other_methods_as_levels(stored):
    scenario = study(LINEAR | {"loss": {"name": "hinge", "q": [1, 2, 4]}}, n=20)
    scenario["methods"]["plain"] = LINEAR
    views = views_of(stored(scenario))
    (ax,) = next(main_figures(views, "risk")).figure.axes
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["1", "2", "4"]
    assert ax.get_legend_handles_labels()[1] == ["m", "plain"]
    np.testing.assert_allclose(ax.lines[1].get_ydata(), views[1].whole["risk"].mean())


@pytest.fixture(scope="module")
def titled():
    methods = {
        f"m{i}": LINEAR | {"title": f"ridge {i}", "n_lambda": [0.01, 10.0**i], "select": "risk"}
        for i in (1, 2)
    }
    population = {"name": "ringnorm", "dimension": 3, "title": "the ring"}
    figure = {"method": "m1", "value": 0.4}
    return study(
        None,
        population,
        n=20,
        points=1024,
        methods=methods,
        main_metric="risk",
        titles={"risk": "error rate"},
        published=[{"source": "A paper", "metric": "risk", "figures": [figure]}],
    )


@pytest.fixture(scope="module")
def titled_store(stored, titled):
    return stored(titled)


@pytest.fixture(scope="module")
def page(titled_store):
    return html.unescape(analysis.report(titled_store).read_text())


def test_findings_use_titles_and_the_legend_gives_their_names(page):
    findings = page.partition('<h2 id="findings">')[2].partition("</ul>")[0]
    lines = re.findall(r"<li>(ridge \d): at n = 20 the mean error rate is", findings)
    assert lines == ["ridge 1", "ridge 2"]
    assert "<dt>error rate</dt><dd><code>risk</code>: the error rate on new points" in page
    assert "<dt>ridge 1</dt><dd><code>m1</code></dd>" in page


def test_methods_are_compared_where_no_excess_risk_is_stored(page, titled_store):
    assert "<summary>Paired comparisons</summary>" in page
    assert analysis.comparison_table(titled_store).frame["metric"].tolist() == ["risk"]


def test_the_design_says_once_what_methods_share_and_gives_defaults(stored):
    scenario = study({"kernel": "polynomial"}, {"name": "twonorm"}, n=10, points=256)
    scenario["methods"]["other"] = scenario["methods"]["m"] | {"loss": "squared"}
    text = design(views_of(stored(scenario)), [])
    assert "“twonorm” (dimension = 20)" in text["Data"]
    assert text["Methods"].count("the polynomial kernel (degree = 2)") == 2
    assert text["Methods"].count("nλ = 0.0625 or 0.0009766") == 1


def test_many_fits_share_one_axes_and_each_keeps_its_own_panel():
    """Axes of their own took a quarter of a report's time."""
    at = np.linspace(0, 1, 5)
    fits = [xr.Dataset({"curve": ("at", k * at)}, {"at": at}) for k in range(7)]
    (ax,) = small_multiples(fits, [*"abcdefg"], 3, (2, 2), 10).axes
    lines = [line for line in ax.lines if line.get_label() == "fit"]
    boxes = [line.get_window_extent() for line in lines]
    assert [line.get_ydata()[-1] for line in lines] == [*range(7)]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_the_page_says_each_thing_once(page):
    assert page.count("1,024") == 1
    notes = re.findall(r"<(?:p|li)\b[^>]*>([^<]+)<", page)
    assert len(notes) == len({*notes}) > 10


def test_a_published_table_that_cannot_be_shown_says_why(run, titled, tmp_path):
    """The figure names no dimension, and the store has two."""
    wider = {"d": titled["distributions"]["d"] | {"dimension": [3, 4]}}
    run(titled | {"distributions": wider, "published": []}, store := tmp_path / "s.zarr")
    run(titled, store)
    page = analysis.report(store).read_text()
    assert "The published table cannot be shown. 2 means of d/m1 fit the published risk" in page


@pytest.mark.slow
def test_a_newcomers_first_table_has_no_warnings(run):
    """At degree 1 many optima lie at the least C, where the fits have stopped changing."""
    scenario = tomllib.loads(shipped_scenarios()["esl_orange"].read_text("utf-8"))
    scenario["methods"] = {"degree1": scenario["methods"]["degree1"]}
    (published,) = scenario["published"]
    published["figures"] = [f for f in published["figures"] if f["method"] == "degree1"]
    tree = run(scenario, replicates=10)
    chosen = analysis.select(tree["orange/degree1"])["C"]
    assert (chosen == 1e-4).mean("replicate").max() >= 0.15
    assert analysis.published_table(tree).warnings == []
