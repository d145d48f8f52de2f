import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

from helpers import study
from svmstudy import analysis


def test_plots_draw_the_estimates_on_the_axes_they_are_given(run):
    tuned = analysis.select(run(study(replicates=4))["d/m"])
    ax = Figure().subplots()
    assert analysis.plots.rates(tuned, "excess_risk", slope=-0.5, label="_svm $", ax=ax) is ax
    means, reference = ax.lines
    assert means.get_ydata() == pytest.approx(
        analysis.summarize(tuned, "excess_risk")["estimate"].values
    )
    assert reference.get_ydata()[1] / reference.get_ydata()[0] == pytest.approx(2**-0.5)
    assert len(ax.get_legend().texts) == 2


@pytest.mark.parametrize(("classes", "named"), [(3, 3), (30, 0)])
def test_classes_are_named_in_a_legend_only_while_their_colours_differ(classes, named):
    values = ("at", "label"), np.full((2, classes), 1 / classes)
    one = xr.Dataset({"curve": values, "p": values}, {"at": [0, 1]})
    ax = analysis.plots.fitted(one, ax=Figure().subplots())
    assert (len(ax.lines), len(ax.get_legend_handles_labels()[1])) == (classes, named)
