import io

import numpy as np
import pandas as pd
import pytest

import svmstudy
from helpers import assert_equal, assert_identical, study
from svmstudy import InputError, analysis, load_scenario

# The risk of least squares is far steadier at the larger sizes.
UNTIL = {"metric": "risk", "absolute_error": 0.01, "most": 400}
QUICK = {"loss": "squared", "n_lambda": 2**-8, "metrics": ["risk", "excess_risk"]}


def paired(**top):
    scenario = study(QUICK, n=[8, 100, 400], replicates=10, block=10, until=UNTIL) | top
    scenario["methods"]["rough"] = scenario["methods"]["m"] | {"n_lambda": 2**-14}
    return scenario


@pytest.mark.slow
def test_until_adds_replicates_where_needed_and_all_outputs_follow(run, tmp_path, capsys):
    tree = run(paired(), store := tmp_path / "s.zarr")
    assert "6 of 6 means reached a standard error of 0.01" in capsys.readouterr().err
    means = [analysis.summarize(leaf, "risk") for leaf in tree.leaves]
    counts = means[0]["replicates"].values.tolist()
    assert counts[0] > 4 * counts[2] == 40
    for found in means:
        assert (found["se"] <= 0.01).all()
        assert found["replicates"].values.tolist() == counts
        assert not found["missing"].any()

    fixed = paired(replicates=counts[0])
    del fixed["until"], fixed["methods"]["rough"]
    ours = tree["d/m"]["risk"].reset_coords(drop=True)
    assert_equal(run(fixed)["d/m"]["risk"].reset_coords(drop=True).where(ours >= 0), ours)

    status = svmstudy.status(store)
    assert status.ok
    assert f"{2 * sum(counts):,} of {2 * sum(counts):,} fits" in str(status)
    analysis.export(store, text := io.StringIO())
    assert len(pd.read_csv(io.StringIO(text.getvalue()))) == 2 * sum(counts)
    assert {*analysis.comparison_table(tree).frame["replicates"]} == {*counts}
    logs = np.log(analysis.summarize(tree["d/m"], "excess_risk")["estimate"])
    slope = np.polyfit(np.log([8, 100, 400]), logs, 1)[0]
    assert float(analysis.rate(tree["d/m"], "excess_risk")["estimate"]) == pytest.approx(slope)
    assert "not run" not in analysis.report(store).read_text()


def test_what_stops_at_most_is_named(run):
    with pytest.warns(RuntimeWarning, match=r"stopped at most = 25 (.|\n)*d/m at n = 8"):
        tree = run(paired(), most=25)
    assert analysis.summarize(tree["d/m"], "risk")["replicates"].sel(n=8) == 25


@pytest.mark.slow
def test_each_cell_of_a_sweep_gets_its_own_count(run):
    swept = {"p": "0.5 + a * sign(x - 0.5)", "parameters": {"a": [0.01, 0.4]}}
    tree = run(study(QUICK, swept, n=8, replicates=10, block=10, until=UNTIL))
    flat, steep = analysis.summarize(tree["d/m"], "risk")["replicates"].values.ravel()
    assert flat == 10 < steep


def test_fits_that_always_fail_end_the_study(run):
    def broken(s, t):
        if len(s) == 20:
            raise ValueError("no")
        return s @ t.T

    with pytest.warns(RuntimeWarning) as caught:
        tree = run(study({"kernel": broken}, n=20), relative_error=0.01)
    assert any("most fits failed" in str(each.message) for each in caught)
    assert tree["d/m"].sizes["replicate"] <= 30


@pytest.mark.slow
def test_widen_moves_optima_inside_and_a_second_run_adds_nothing(run, tmp_path, capsys):
    scenario = study(QUICK | {"n_lambda": [1, 0.25, 0.0625], "widen": True}, n=200, replicates=20)
    scenario["methods"]["m"] |= {"metrics": "default", "select": "l2_squared"}
    tree = run(scenario | {"block": 10}, store := tmp_path / "s.zarr")
    grid = tree["d/m"]["n_lambda"].values
    assert grid.tolist() == [4.0**-k for k in range(len(grid))]
    assert grid.min() < np.median(analysis.select(tree["d/m"])["n_lambda"].values) < 0.0625
    assert not analysis.summary_table(tree).warnings
    capsys.readouterr()
    assert_identical(run(scenario, store), tree)
    assert "to run" not in capsys.readouterr().err


def test_widen_ends_at_its_cap_or_where_fits_stop_changing(run, capsys):
    by_norm = {"select": {"metric": "norm2", "better": "lower"}, "n_lambda": [1, 2, 4], "widen": 3}
    with pytest.warns(RuntimeWarning, match="gained the 3 values that widen allows"):
        assert run(study(by_norm))["d/m"]["n_lambda"].values.tolist() == [1, 2, 4, 8, 16, 32]
    capsys.readouterr()
    run(study({"n_lambda": [1e6, 1e7, 1e8], "widen": True}, {"p": "0.9"}))
    assert "the scores have stopped changing" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("until", "message"),
    [
        ({}, "give one of"),
        ({"relative_error": 3}, "such as 0.03"),
        ({"absolute_error": 0}, "must be positive"),
        ({"relative_error": 0.1, "most": 1}, 'at least "replicates"'),
        ({"relative_error": 0.1, "metric": "auc"}, "auc"),
    ],
)
def test_a_target_that_means_nothing_is_refused(until, message):
    with pytest.raises(InputError, match=message):
        load_scenario(study(until=until))


@pytest.mark.parametrize(("metric", "count"), [("risk > 1", 50), ("status", 30)])
def test_until_gives_equal_scores_an_error_only_if_they_are_a_share(run, metric, count):
    until = {"metric": metric, "absolute_error": 0.04}
    tree = run(study(QUICK, n=40, replicates=30, block=10, until=until))
    assert tree["d/m"].sizes["replicate"] == count
