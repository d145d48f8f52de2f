"""A table counts the right fits, and says what went into its means."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import svmstudy
from helpers import chunk_files, study
from svmstudy import Status, analysis


@pytest.fixture(scope="module")
def tiny(stored):
    """Some samples have one class, and others cannot be separated."""
    hard = {"loss": "hard_margin", "kernel": "linear", "n_lambda": None}
    return svmstudy.open_results(stored(study(hard, {"p": "0.25"}, n=5, replicates=20, block=20)))


def test_tables_say_that_a_mean_includes_samples_of_one_class(tiny):
    count = int((tiny["d/m"]["status"] == Status.ONE_CLASS).sum())
    assert count > 0
    paper = analysis.paper_table(tiny)
    assert paper.layout().rows[0][0].mark == "†§"
    assert f"always predicted: at worst {count} of 20." in str(paper)
    assert f"one class are included: {count}." in str(analysis.summary_table(tiny))


@pytest.mark.parametrize("make", [analysis.summary_table, analysis.paper_table])
def test_a_metric_of_the_status_leaves_no_fit_out(tiny, make):
    count = int((tiny["d/m"]["status"] == Status.NOT_SEPARABLE).sum())
    said = f"d/m: {count} of 20 fits have no solution (not separable), and are "
    table = make(tiny, "status == 5")
    assert table.frame[["estimate", "replicates"]].values.tolist() == [[count / 20, 20]]
    assert table.warnings == [said + "included."]
    assert make(tiny, "risk").warnings == [said + "left out."]
    both = make(tiny, ["risk", "status == 5"])
    assert both.warnings == [said + "left out of all but status == 5."]


def test_methods_of_different_seeds_are_not_called_paired(run):
    first, second = (
        run(study({"n_lambda": 2**-10}, seed=seed, n=20, replicates=6))["d/m"].to_dataset()
        for seed in (1, 2)
    )
    tree = xr.DataTree.from_dict({"d/a": first, "d/b": second})
    table = analysis.comparison_table(tree, "risk")
    welch = stats.ttest_ind(second["risk"][0], first["risk"][0], equal_var=False)
    assert table.frame[["low", "high"]].values[0] == pytest.approx(welch.confidence_interval())
    assert "paired" not in str(table)
    assert "d/b against d/a: the seeds are 2 and 1" in table.warnings[0]
    paper = analysis.paper_table(tree, "risk")
    assert paper.frame["best"].all() == (welch.pvalue > 0.05)
    assert "Welch's between different seeds" in str(paper)


@pytest.mark.parametrize("over", ["replicate", "mean"])
def test_a_replicate_counts_once_all_its_candidates_have_run(run, tmp_path, over):
    def scenario(*grid):
        rule = {"metric": "excess_risk", "over": over}
        return study({"n_lambda": [*grid], "select": rule}, n=100, replicates=8)

    run(scenario(4, 2), store := tmp_path / "s.zarr")
    old = chunk_files(store)
    scores = run(scenario(4, 2, 0.01, 0.001), store)["d/m"]["excess_risk"].values[0]
    for path in [path for path in chunk_files(store) if path not in old][1::2]:
        path.unlink()
    scores = scores[[0, 1, 4, 5]]
    expected = scores.min(axis=1).mean() if over == "replicate" else scores.mean(axis=0).min()
    for table in (analysis.summary_table(store), analysis.paper_table(store)):
        assert table.frame[["estimate", "replicates"]].values[0] == pytest.approx([expected, 4])
        assert "d/m: 4 samples are left out until all the values" in str(table)
    assert "over 4 replicates" in str(table)
    lazy = analysis.select(svmstudy.open_results(store)["d/m"])
    found = analysis.summarize(lazy, "excess_risk").isel(n=0)
    assert (found["estimate"], found["missing"]) == (pytest.approx(expected), 4)


@pytest.mark.parametrize("over", ["replicate", "mean"])
def test_a_sample_waits_until_its_old_fits_have_the_metric_of_a_new_rule(run, tmp_path, over):
    run(study({"n_lambda": [0.01, 0.001]}, n=40, replicates=4), store := tmp_path / "s.zarr")
    rule = {"metric": "auc", "over": over}
    grown = study({"n_lambda": [4, 0.01, 0.001], "select": rule}, n=[20, 40], replicates=4)
    whole = run(grown, store)["d/m"].to_dataset().load()
    (store / "d/m+2/result/c.0.1.0.0").unlink()  # the old cells' auc, at n = 40 in the second block

    table = analysis.summary_table(store, "risk")
    expected = analysis.select(whole.sel(n=40, replicate=[0, 1]))["risk"].mean()
    assert table.frame["estimate"][1] == pytest.approx(expected)
    assert table.frame[["replicates", "missing"]].values.tolist() == [[4, 0], [2, 2]]
    assert "d/m: 2 samples are left out until all the values" in str(table)
    by_old_field = analysis.summary_table(store, ["risk", "auc"], select="risk")
    assert by_old_field.frame["replicates"].tolist()[:2] == [4, 4]
    assert "auc was added later, and has not yet run for 2 fits" in str(by_old_field)
    assert "no meaning" not in str(by_old_field)
    assert "fields_pending" not in run(grown, store)["d/m"].coords


def test_replicates_that_are_added_after_a_grid_was_narrowed_count(run, tmp_path):
    run(study({"n_lambda": [4, 2]}, n=20), store := tmp_path / "s.zarr")
    run(study({"n_lambda": [4, 2, 1]}, n=20), store)
    tree = run(study({"n_lambda": [2, 1]}, n=20, replicates=4), store)
    assert analysis.summary_table(tree).frame["replicates"].tolist() == [4]


def test_a_metric_that_fails_after_it_was_added_is_the_only_one_to_lose_those_fits(run, tmp_path):
    def moody(setting):
        return 0.5 / (setting["replicate"] != 1)

    run(study(n=20, replicates=4), store := tmp_path / "s.zarr")
    with pytest.warns(RuntimeWarning, match="some fits failed"):
        run(study({"metrics": ["default", moody]}, n=20, replicates=4), store)
    table = analysis.summary_table(store, ["risk", "moody"])
    assert table.frame[["replicates", "failed"]].values.tolist() == [[4, 0], [3, 1]]
    assert table.warnings[0].startswith("d/m: 2 of 8 fits failed in a metric that was added later")
    assert "certified" not in str(table)


def test_the_error_of_an_estimated_bayes_risk_is_in_tables_and_stops_until(run):
    unequal = {"name": "gaussians", "means": [[0, 0, 0], [1, 1, 1]]}
    unequal["covariances"] = [np.eye(3).tolist(), np.diag([2, 1, 0.5]).tolist()]
    unequal["cost"] = {"false_negative": 3}
    figure = {"source": "S", "metric": "risk", "value": 0.3, "replicates": 8, "decimals": 15}
    scenario = study({"kernel": "linear", "n_lambda": 1}, unequal, n=30, points=256)
    scenario |= {"until": {"metric": "risk", "absolute_error": 1e-9, "most": 4}}
    scenario |= {"published": [figure]}
    with pytest.warns(RuntimeWarning, match="error of the Bayes risk is alone above the target"):
        tree = run(scenario)
    scores, shared = tree["d/m"]["risk"].values[0], float(tree["d/m"]["bayes_risk_se"])
    assert (len(scores), shared > 0) == (2, True)
    own = stats.sem(scores)
    for make in (analysis.summary_table, analysis.paper_table):
        table = make(tree, "risk")
        assert table.frame["se"].item() ** 2 - own**2 == pytest.approx(shared**2, rel=1e-3, abs=0)
        assert "include that of the Bayes risk" in str(table)
        assert "Bayes risk" not in str(make(tree, "excess_risk"))
    z = (scores.mean() - 0.3) / np.linalg.norm([own, shared, own / 2])
    assert analysis.published_table(tree).frame["z"].item() == pytest.approx(z, rel=1e-10)
