import numpy as np
import pytest
import xarray as xr

from helpers import study
from svmstudy import InputError, analysis


def test_the_parts_are_unbiased_and_their_errors_are_their_spread():
    """Each n stands for one repetition of a study of 20 replicates."""
    rng = np.random.default_rng(0)
    target = np.linspace(-1, 1, 8)
    noise = 0.3 * rng.normal(size=(2000, 20, 1)) + 0.4 * rng.normal(size=(2000, 20, 8))
    data = xr.Dataset(
        {"curve": (("n", "replicate", "point"), target + 0.5 + noise)},
        {"curve_target": ("point", target)},
    )
    parts = analysis.bias_variance(data)
    assert parts["quantity"].values.tolist() == ["squared_bias", "variance", "squared_error"]
    assert parts["estimate"].mean("n").values == pytest.approx([0.25, 0.25, 0.5], abs=0.005)
    typical = np.sqrt((parts["se"] ** 2).mean("n"))
    assert typical.values == pytest.approx(parts["estimate"].std("n").values, rel=0.08)
    assert analysis.bias_variance(data.drop_vars("curve_target")).sizes["quantity"] == 1
    pointwise = analysis.bias_variance(data, pointwise=True)["estimate"]
    xr.testing.assert_allclose(pointwise.mean("point"), parts["estimate"])


def test_their_sum_is_the_stored_l2_error(run):
    tree = run(study({"loss": "squared", "metrics": ["default", "curve"]}, replicates=4))
    total = analysis.bias_variance(tree["d/m"]).sel(quantity="squared_error")
    l2 = analysis.summarize(tree["d/m"], "l2_squared")
    assert total["estimate"].values == pytest.approx(l2["estimate"].values, rel=2e-3)
    assert total["se"].values == pytest.approx(l2["se"].values, rel=5e-3)
    assert len(analysis.summary_table(tree, show="bias_variance").frame) == 6
    tuned = analysis.select(tree["d/m"])
    lines = analysis.plots.bias_variance(tuned).lines
    assert [line.get_label() for line in lines] == ["squared bias", "variance", "squared error"]
    mean, target = analysis.plots.mean_curve(tuned.sel(n=40)).lines
    assert mean.get_ydata() == pytest.approx(tuned["curve"].sel(n=40).mean("replicate").values)
    assert target.get_ydata() == pytest.approx(1 - 2 * abs(1 - 2 * target.get_xdata()))
    with pytest.raises(InputError, match='must be listed in "metrics"'):
        analysis.bias_variance(run(study())["d/m"])
