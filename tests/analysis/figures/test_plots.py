import pytest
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
