import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

import svmstudy
from helpers import study
from svmstudy import analysis

SIGMAS, PENALTIES = [0.1, 0.2, 0.4], [0.01, 0.1, 1]


@pytest.fixture(scope="module")
def store(stored):
    method = {"kernel": {"name": "gaussian", "sigma": SIGMAS}, "n_lambda": PENALTIES}
    return stored(study(method, replicates=4))


@pytest.fixture(scope="module")
def fits(store):
    return svmstudy.open_results(store)["d/m"].to_dataset().load()


@pytest.fixture
def ax():
    return Figure().subplots()


def test_plots_draw_the_estimates_on_the_axes_they_are_given(fits, ax):
    tuned = analysis.select(fits)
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


def test_a_sweep_has_each_mean_within_its_interval(fits, ax):
    cell = fits.sel(n=40, n_lambda=0.1)
    analysis.plots.sweep(analysis.summarize(cell, "gckl"), "sigma", label="SVM", ax=ax)
    (line,), (band,) = ax.lines, ax.collections
    assert line.get_xydata() == pytest.approx(np.c_[SIGMAS, cell["gckl"].mean("replicate")])
    x, y = band.get_paths()[0].vertices.T
    for sigma in SIGMAS:
        interval = stats.ttest_1samp(cell["gckl"].sel(sigma=sigma), 0).confidence_interval()
        assert (y[x == sigma].min(), y[x == sigma].max()) == pytest.approx(interval)
    assert (line.get_label(), ax.get_xlabel(), ax.get_ylabel()) == ("SVM", "σ", "mean gckl")


def test_tuning_curves_have_a_line_for_each_size(fits, ax):
    path = fits.sel(sigma=0.2)
    analysis.plots.tuning_curves(path, "risk", "n_lambda", ax=ax)
    assert [line.get_label() for line in ax.lines] == ["n = 20", "n = 40"]
    for line, means in zip(ax.lines, path["risk"].mean("replicate"), strict=True):
        assert line.get_xydata() == pytest.approx(np.c_[PENALTIES, means])
    assert (ax.get_xlabel(), ax.get_xscale()) == ("nλ", "log")


def test_the_shares_of_chosen_values_are_those_of_each_samples_best_cell(fits, ax):
    analysis.plots.chosen(analysis.select(fits, "gckl"), "sigma", ax=ax)
    best = fits["gckl"].min("n_lambda").argmin("sigma").values
    for line, positions in zip(ax.lines, best, strict=True):
        shares = np.bincount(positions, minlength=3) / 4
        assert line.get_xydata() == pytest.approx(np.c_[SIGMAS, shares])


def test_a_heat_map_colours_each_cell_by_its_mean_and_marks_the_least(fits, ax):
    analysis.plots.heat_map(fits.sel(n=40), "gckl", ax=ax)
    means = fits["gckl"].sel(n=40).mean("replicate").transpose("sigma", "n_lambda").values
    (mesh,), (cross,) = ax.collections, ax.lines
    assert mesh.get_array().filled() == pytest.approx(means)
    corners = mesh.get_coordinates().filled()
    centres = np.sqrt(corners[1:, 1:] * corners[:-1, :-1])  # both axes are logarithmic
    assert centres == pytest.approx(np.dstack(np.meshgrid(PENALTIES, SIGMAS)))
    assert cross.get_xydata()[0] == pytest.approx(centres.reshape(-1, 2)[means.argmin()])


def test_a_fit_is_drawn_against_its_target(store, ax):
    one = svmstudy.replay(store, "d/m", n=40, replicate=0).sel(sigma=0.2, n_lambda=0.1)
    fit, target = analysis.plots.fitted(one, ax=ax).lines
    assert fit.get_xydata() == pytest.approx(np.c_[one["at"], one["curve"]])
    x, y = target.get_data()
    clear = abs(abs(x - 0.5) - 0.25) > 1e-6  # the hinge aims at the sign of p - 1/2
    assert (y == np.where(abs(x - 0.5) < 0.25, 1, -1))[clear].all()


def test_decision_regions_show_the_rule_the_sample_and_the_bayes_boundary(run, tmp_path, ax):
    plane = {"p": "expit(30 * (x1 - 0.3))", "dimension": 2}
    scenario = study({"kernel": "linear", "n_lambda": 0.01}, plane, n=40, replicates=1, points=64)
    run(scenario, tmp_path / "s.zarr")
    one = svmstudy.replay(tmp_path / "s.zarr", "d/m", n=40, replicate=0)
    mesh, *boundaries = analysis.plots.decision_regions(one, ax=ax).collections
    assert (mesh.get_array() == (one["curve"] > 0).transpose("at2", "at1").values).all()
    assert (mesh.get_array()[:, [0, -1]] == [0, 1]).all()
    for dots, label in zip(ax.lines, (-1, 1), strict=True):
        assert (dots.get_xydata() == one["x"].values[one["y"].values == label]).all()
    assert boundaries[0].get_paths()[0].vertices[:, 0] == pytest.approx(0.3, abs=0.02)
