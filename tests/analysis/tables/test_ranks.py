import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

from helpers import study
from svmstudy import InputError, analysis, open_results
from svmstudy.analysis.estimates.ranks import nemenyi

# Table 6 of Demšar (JMLR 7, 2006): the AUC of four trees on 14 data sets, in thousandths.
# Two print as 975, and the paper ranks the first of them ahead.
DEMSAR = np.transpose(
    [
        [763, 599, 954, 628, 882, 936, 661, 583, 775, 1000, 940, 619, 972, 957],
        [768, 591, 971, 661, 888, 931, 668, 583, 838, 1000, 962, 666, 981, 978],
        [771, 590, 968, 654, 886, 916, 609, 563, 866, 1000, 965, 614, 975.1, 946],
        [798, 569, 967, 657, 898, 931, 685, 625, 875, 1000, 962, 669, 975, 970],
    ]
)


def tree_of(means, metric="risk"):
    """A distribution for each row, and a method for each column."""

    def group(mean):
        fields = {metric: [[0, 0], [mean, mean]], "status": np.zeros((2, 2))}
        variables = {name: (("n", "replicate"), values) for name, values in fields.items()}
        return xr.Dataset(variables, {"n": [10, 20], "replicate": [0, 1]})

    groups = {f"d{i}/m{j}": group(float(mean)) for (i, j), mean in np.ndenumerate(means)}
    return xr.DataTree.from_dict(groups)


def test_demsars_example_has_his_ranks_and_critical_difference():
    table = analysis.rank_table(tree_of(DEMSAR, "score"), "score", best="higher")
    frame = table.frame.set_index("method").sort_index()
    assert frame["mean_rank"].tolist() == pytest.approx([3.143, 2.000, 2.893, 1.964], abs=5e-4)
    first = frame.iloc[0]
    assert first["critical_difference"] == pytest.approx(1.25, abs=5e-3)
    assert (first["chi2"], first["chi2_p"]) == pytest.approx(stats.friedmanchisquare(*DEMSAR.T))
    # He does not correct for ties. There are three pairs and one set of four.
    assert first["chi2"] * (1 - (3 * 6 + 60) / (14 * 60)) == pytest.approx(9.28, abs=5e-3)
    # F is that of an analysis of variance on the ranks.
    ranks = stats.rankdata(DEMSAR, axis=1)
    one_way = stats.f_oneway(*ranks.T).statistic
    assert first["F"] == pytest.approx(one_way * 39 / 52)
    assert first["F_p"] == pytest.approx(stats.f.sf(first["F"], 3, 39))
    assert frame["best"].all()  # as he finds, Nemenyi's test is too weak to name a pair
    assert "the methods differ" in str(table)
    assert table.warnings == []


@pytest.mark.parametrize(("methods", "q"), [(2, 1.960), (3, 2.343), (4, 2.569), (10, 3.164)])
def test_the_critical_values_are_those_of_demsars_table_5(methods, q):
    scale = np.sqrt(methods * (methods + 1) / 6)
    assert nemenyi(1, methods, 0.05) / scale == pytest.approx(q, abs=1e-3)


def test_two_methods_get_wilcoxons_test():
    table = analysis.rank_table(tree_of(-DEMSAR[:, :2]), "risk")
    expected = stats.wilcoxon(*DEMSAR.T[:2], zero_method="zsplit")
    assert table.frame["wilcoxon_T"].tolist() == [12, 12]  # as in his Table 2
    assert table.frame["wilcoxon_p"][0] == pytest.approx(expected.pvalue)
    assert table.frame.set_index("method")["best"].to_dict() == {"m0": False, "m1": True}


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize("methods", [2, 3])
def test_too_few_distributions_conclude_nothing_however_well_they_agree(rows, methods):
    table = analysis.rank_table(tree_of(np.tile(np.arange(methods), (rows, 1))), "risk")
    assert table.frame["mean_rank"].tolist() == [*range(1, methods + 1)]
    assert not table.frame["best"].any()
    assert "too few distributions to conclude anything" in table.warnings[0]
    assert "methods differ" not in str(table)


@pytest.mark.parametrize("methods", [2, 3])
def test_means_that_differ_by_rounding_tie(methods):
    means = np.tile([0.3, 0.1 + 0.2, 0.3][:methods], (6, 1))
    table = analysis.rank_table(tree_of(means), "risk")
    assert table.frame["mean_rank"].tolist() == [(methods + 1) / 2] * methods
    assert "no difference is shown" in str(table)


def test_a_distribution_that_lacks_a_mean_is_left_out_and_an_infinite_one_is_last():
    table = analysis.rank_table(tree_of([[np.inf, 2, 1], [1, np.nan, 3], [3, 2, 1]]), "risk")
    assert table.frame["method"].tolist() == ["m2", "m1", "m0"]
    assert table.frame["mean_rank"].tolist() == [1, 2, 3]
    assert "d1 lacks m1 at n = 20" in table.warnings[1]


@pytest.mark.parametrize(
    ("means", "metric", "message"),
    [
        ([[1], [2]], "risk", "two methods or more"),
        ([[1, np.nan], [np.nan, 2]], "risk", "no distribution has a mean of every method"),
        ([[1, 2]], "score", "with --best"),
    ],
)
def test_what_cannot_be_ranked_is_refused(means, metric, message):
    with pytest.raises(InputError, match=message):
        analysis.rank_table(tree_of(means, metric), metric)


def test_the_diagram_joins_the_methods_within_the_critical_difference():
    table = analysis.rank_table(tree_of(np.tile(np.arange(4), (8, 1))), "risk")
    assert table.frame["critical_difference"][0] == pytest.approx(1.658, abs=1e-3)
    assert table.frame["best"].tolist() == [True, True, False, False]
    ax = analysis.plots.critical_difference(table, ax=Figure().subplots())
    bars = [[*line.get_xdata()] for line in ax.lines if line.get_gid() == "group"]
    assert bars == [[1, 2], [2, 3], [3, 4]]


def test_the_command_ranks_the_cells_of_sweeps_and_says_that_they_are_related(
    run, command, tmp_path
):
    method = {"loss": {"name": "hinge", "q": [1, 2]}, "title": "$svm"}
    sweep = {"p": "0.5 + a * sin(2*pi*x)", "parameters": {"a": [0.1, 0.2, 0.25, 0.3, 0.35, 0.4]}}
    scenario = study(method, sweep)
    scenario["methods"]["flat"] = {"loss": "hinge", "kernel": "spline", "n_lambda": 100}
    run(scenario, store := tmp_path / "s.zarr")
    swept, flat = (
        analysis.select(leaf)["risk"].sel(n=20).mean("replicate").values
        for leaf in open_results(store).leaves
    )
    expected = stats.rankdata(np.c_[swept, flat].round(12), axis=1).mean(axis=0)
    arguments = "ranks", store, "--metric", "risk", "--where", "n=20"
    printed = command(*arguments, "--format", "csv", "--figure", tmp_path / "cd.pdf")
    frame = pd.read_csv(io.StringIO(printed.out)).sort_values("loss_q")
    assert frame["mean_rank"].tolist() == pytest.approx(expected)
    assert (tmp_path / "cd.pdf").read_bytes().startswith(b"%PDF")
    printed = command(*arguments, "--format", "latex", "--label", "tab:ranks")
    assert r"\caption{Mean ranks over 6 distributions, at n = 20." in printed.out
    assert r"\$svm, loss q = 2 &" in printed.out
    assert "Warning: the 6 distributions come from 1 by sweeps" in printed.err
