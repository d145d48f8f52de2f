import io
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from scipy import stats

import svmstudy
from helpers import SMALL_TOML, study
from svmstudy import InputError, analysis, load_scenario

HOSTILE = "=a_<b>*$x$* | 5%"


def contest(**top):
    scenario = study({"n_lambda": 2**-10, "title": HOSTILE}, replicates=20, block=10, **top)
    base = {"loss": "hinge", "kernel": "spline"}
    scenario["methods"] |= {"near": base | {"n_lambda": 2**-9}, "flat": base | {"n_lambda": 100}}
    return scenario


@pytest.fixture(scope="module")
def store(stored):
    return stored(contest())


@pytest.fixture(scope="module")
def tree(store):
    return svmstudy.open_results(store).load()


def risks(tree, method, n):
    return tree[f"d/{method}"]["risk"].sel(n=n).values


def test_cells_are_means_and_bold_follows_a_paired_test(tree):
    frame = analysis.paper_table(tree, "risk", rows="n", columns="method", scale=100).frame
    for row in frame.itertuples():
        scores = risks(tree, row.method, row.n)
        best = min((risks(tree, each, row.n) for each in ("m", "near", "flat")), key=np.mean)
        assert (row.estimate, row.se) == pytest.approx(
            (100 * scores.mean(), 100 * stats.sem(scores))
        )
        assert row.best == ((scores == best).all() or stats.ttest_rel(scores, best).pvalue > 0.05)
    assert 2 < frame["best"].sum() < 6


def test_a_metric_has_one_number_of_decimals_and_the_bayes_risk_a_column(tree):
    text = analysis.paper_table(tree, "risk", scale=100, decimals=1, bayes=True).render("text")
    rows = [line for line in text.splitlines() if re.match(r" *[24]0 ", line)]
    assert [len(re.findall(r"\d\d\.\d +\(\d\.\d\)", row)) for row in rows] == [3, 3]
    assert all(row.endswith(" 25.0") for row in rows)
    assert "over 20 replicates" in text


def test_a_title_stays_text_in_every_format(tree):
    table = analysis.paper_table(tree, ["risk", "gckl"], columns="metric,method")
    escaped = "=a_&lt;b&gt;*$x$* | 5%"
    assert escaped in table.render("html") == table._repr_html_()
    assert 'colspan="3"' in table.render("html")
    assert escaped in MarkdownIt("commonmark").enable("table").render(table.render("markdown"))
    sheet = pd.read_csv(io.StringIO(analysis.paper_table(tree, "risk").render("csv")))
    assert sheet[f"'{HOSTILE}"][0] == pytest.approx(risks(tree, "m", 20).mean())


def test_titles_change_no_hash_and_reach_a_stored_study(run, tmp_path, capsys):
    run(study(), store := tmp_path / "s.zarr")
    capsys.readouterr()
    titled = study(None, {"name": "tent", "title": "Tent"}, titles={"risk": "error rate"})
    text = str(analysis.paper_table(run(titled, store), "risk"))
    assert "to run" not in capsys.readouterr().err
    assert "Mean error rate" in text
    assert "Tent" in text


def test_rules_and_a_named_grid_make_rows_and_columns(run):
    tree = run(study({"rules": {"a": "gckl", "b": {"metric": "train_error", "title": "Fit"}}}))
    assert "Fit" in str(table := analysis.paper_table(tree, "risk", rows="rule", columns="n"))
    tuned = analysis.select(tree["d/m"], rule="b")["risk"].mean("replicate").values
    assert table.frame.query("rule == 'b'")["estimate"].values == pytest.approx(tuned)
    held = analysis.paper_table(tree, "risk", rows="n_lambda", where={"n": 20, "rule": "a"}).frame
    means = tree["d/m"]["risk"].sel(n=20).mean("replicate").sortby("n_lambda").values
    assert held["estimate"].values == pytest.approx(means)
    with pytest.raises(InputError, match='Did you mean "method"'):
        analysis.paper_table(tree, rows="methd")


def test_verdicts_allow_for_rounding_and_for_a_missing_error(store, tree, run, tmp_path):
    scores = risks(tree, "m", 40)
    mean, se = scores.mean(), stats.sem(scores)
    figures = [
        {"value": mean + 5 * se, "se": 0.75 * se, "decimals": 15},  # combined, that is 1.25 se
        {"value": mean - 3 * se, "replicates": 5, "decimals": 15},  # theirs is twice ours
        {"value": 0, "se": 0, "decimals": 0},
        {"value": 50.1, "se": 0.1, "scale": 100, "decimals": 1, "erratum": "It is wrong."},
    ]
    shared = {"source": "A paper", "metric": "risk", "method": "m", "n": 40}
    scenario = contest(published=[shared | {"figures": figures}])
    table = analysis.published_table(run(scenario, shutil.copytree(store, tmp_path / "s.zarr")))
    assert table.frame["z"][:3].tolist() == pytest.approx([-4, 3 / 5**0.5, 0])
    assert table.frame["verdict"][1:].tolist() == ["agrees", "agrees", "disagrees"]
    assert "Erratum: It is wrong." in str(table)
    assert "<b>disagrees</b>" in table.render("html")
    assert "With only 20 replicates, our standard errors are rough" in str(table)


def test_a_share_that_never_varied_has_the_error_of_the_published_one(run):
    figure = {"source": "A paper", "metric": "risk > 0", "n": 20, "value": 0.5, "replicates": 100}
    table = analysis.published_table(run(study(published=figure | {"decimals": 15})))
    assert table.frame["z"].item() == pytest.approx(0.5 / np.sqrt(0.25 / 2 + 0.25 / 100))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n": None}, 'the key "n" must say'),
        ({"n": 30}, "value of n"),
        ({"method": None}, "which is meant"),
        ({"method": "nearr"}, 'Did you mean "near"'),
        ({"metric": "auc"}, "stores no auc"),
        ({"vlaue": 1}, 'Did you mean "value"'),
        ({"se": -1}, "cannot be negative"),
    ],
)
def test_a_figure_with_no_clear_place_is_refused(changes, message):
    figure = {"source": "s", "metric": "risk", "method": "m", "n": 40, "value": 0.3} | changes
    with pytest.raises(InputError, match=message):
        load_scenario(contest(published={k: v for k, v in figure.items() if v is not None}))


@pytest.mark.slow
def test_reproduce_prints_a_finished_study_and_refuses_one_with_no_figures(command, run, tmp_path):
    (file := tmp_path / "s.toml").write_text(SMALL_TOML)
    assert "These do: esl_orange" in command("reproduce", file, expect=2).err
    file.write_text(
        SMALL_TOML + '[[published]]\nsource = "S"\nmetric = "risk"\nn = 65\nvalue = 0.9'
    )
    run(file, store := tmp_path / "s.zarr")
    assert "disagrees" in command("reproduce", file, "--out", store).out
    assert "disagrees" in analysis.report(store).read_text()
    assert "| " in command("table", store, "--format", "markdown", "--where", "n=17,33").out
