import pytest

from helpers import study
from svmstudy import InputError, analysis

L1 = {"kernel": "linear", "penalty": "l1", "n_lambda": None, "lambda": [0.05, 0.1, 0.4]}
PROBIT = {"p": "ndtr(x1 - x3)", "dimension": 30, "design": "norm"}


@pytest.mark.slow
def test_paths_and_shares_are_those_of_the_stored_coefficients(run, tmp_path):
    results = run(study(L1 | {"metrics": ["default", "beta"]}, PROBIT, replicates=6))["d/m"]
    lines = analysis.plots.coefficient_paths(results.sel(n=40)).lines
    assert [line.get_label() for line in lines[:2]] == ["x1", "x3"]
    means = results["beta"].sel(n=40).mean("replicate").compute()
    assert lines[1].get_ydata() == pytest.approx(means.sel(feature=3).values)
    assert len(lines) == (means != 0).any("lam").sum()

    tuned = analysis.select(results).sel(n=40)
    signal, noise = analysis.plots.selection_shares(tuned).lines
    assert signal.get_xdata().tolist() == [1, 3]
    assert signal.get_ydata().sum() == pytest.approx(float(tuned["n_signal"].mean()))
    assert noise.get_ydata().sum() == pytest.approx(float(tuned["n_noise"].mean()))
    with pytest.raises(InputError, match="select one value of n"):
        analysis.plots.coefficient_paths(results)

    page = analysis.report(next(tmp_path.glob("*.zarr"))).read_text()
    assert "Coefficient paths at n = 40" in page
    assert "How often each variable is chosen after tuning" in page


@pytest.mark.slow
def test_a_report_without_coefficients_says_how_to_get_them(run, tmp_path):
    run(study(L1, PROBIT | {"label_noise": [0, 0.1]}))
    page = analysis.report(next(tmp_path.glob("*.zarr"))).read_text()
    assert "to see coefficient paths" in page
    assert "Mean excess risk against label noise, at n = 40, after tuning" in page
    assert "A nested-loop plot" in page
    assert "training labels were changed with probability 0 or 0.1" in page
