"""What a coordinate or a field means comes from the store, and not from its name."""

import io
import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

from helpers import study
from svmstudy import InputError, analysis
from svmstudy.analysis.estimates.meanings import meaning_of, parameter_of
from svmstudy.losses.power import Hinge

ORACLE = "(an oracle: it uses the true p)"


def accuracy(f, p, x):
    return np.where(f > 0, p, 1 - p)


def method(f, p, x):
    return np.full_like(p, 7.0)


def kernel(s, t, scale=1.0, low=1.0, loss_x=1.0, method=1.0):
    return low * loss_x * method * np.exp(-np.square(s - t.T) / scale)


@dataclass(frozen=True)
class Scaled:
    """The squared loss times a, whose ψ-transform is a t²."""

    a: float = 1.0

    def value(self, margin):
        return self.a * (1 - margin) ** 2

    def derivative(self, margin):
        return -2 * self.a * (1 - margin)

    def second_derivative(self, margin):
        return np.full_like(margin, 2 * self.a)


def unlabelled(node):
    """As release 1 stored it."""
    dataset = node.to_dataset().copy(deep=True)
    dataset.attrs.pop("measures", None)
    for coordinate in dataset.coords.values():
        coordinate.attrs.pop("part", None)
        coordinate.attrs.pop("parameter", None)
    return dataset


def by_hand(field="score", **attributes):
    return xr.Dataset(
        {field: (("replicate", "grid"), [[1.0, 3, 2], [2, 1, 3]])},
        {"replicate": [0, 1], "grid": [10, 20, 30]},
        {key: json.dumps(value) for key, value in attributes.items()},
    )


def measure(**keys):
    return {"title": "a score", "oracle": None, "better": None, "noisy": False} | keys


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("stated", "rule", "asked", "used"),
    [
        ("higher", None, None, "higher"),
        ("lower", None, None, "lower"),
        (None, "higher", None, "higher"),
        ("lower", "higher", None, "higher"),
        (None, "higher", "lower", "lower"),
        (None, None, "higher", "higher"),
    ],
)
def test_the_direction_is_the_callers_else_the_rules_else_the_measures(stated, rule, asked, used):
    data = by_hand(
        measures={"score": measure(better=stated)},
        select={"metric": "score", "over": "replicate", "better": rule},
    )
    tuned = analysis.select(data, "score", better=asked)
    assert tuned["grid"].values.tolist() == {"lower": [10, 20], "higher": [20, 30]}[used]
    assert tuned.attrs["tuning"].startswith({"lower": "least", "higher": "greatest"}[used])
    on_mean = analysis.select(data, "score", over="mean", better=asked)
    assert on_mean["grid"] == {"lower": 10, "higher": 30}[used]


def test_an_unknown_direction_is_lower_with_a_warning_that_reaches_the_table():
    data = by_hand(select={"metric": "other", "over": "mean", "better": "higher"})
    with pytest.warns(UserWarning, match='assumption that lower is better.*better = "higher"'):
        tuned = analysis.select(data, "score")
    assert tuned["grid"].values.tolist() == [10, 20]
    for result in (analysis.summarize(tuned, "score"), analysis.compare(tuned, tuned, "score")):
        assert "Warning: tuning took the least score" in str(analysis.table(result))
    with pytest.raises(InputError, match='Did you mean "higher"'):
        analysis.select(data, "score", better="high")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*lowest accuracy is taken")
def test_tuning_for_the_greatest_accuracy_is_tuning_for_the_least_risk(run, tmp_path, command):
    keys = {"n_lambda": [10, 2**-6, 2**-16], "metrics": ["default", accuracy], "select": "accuracy"}
    scenario = study(keys, replicates=4, n=[20, 30, 40])
    scenario["methods"]["other"] = study()["methods"]["m"]
    node = run(scenario, tmp_path / "s.zarr")["d/m"]
    best = analysis.select(node, better="higher")
    assert best["risk"].values == pytest.approx(node["risk"].min("n_lambda").values, abs=2e-3)
    assert best.attrs["tuning"] == "greatest accuracy on each replicate"
    for name in ("summary", "rates", "compare"):
        assumed = command(name, tmp_path / "s.zarr").out
        assert "Warning: d/m: tuning took the least accuracy, on the assumption" in assumed
        told = command(name, tmp_path / "s.zarr", "--better", "higher").out
        assert "Tuning of d/m: greatest accuracy on each replicate." in told
        assert "assumption" not in told
        assert "d/other: tuning took the greatest excess_risk, although lower is better" in told


def test_a_heat_map_marks_the_greatest_where_higher_is_better():
    data = xr.Dataset({"score": (("a", "b"), [[1.0, 2], [4, 3]])}, {"a": [1, 2], "b": [5, 7]})
    data.attrs["measures"] = json.dumps({"score": measure(better="higher")})
    (cross,) = analysis.plots.heat_map(data, "score", "a", "b", ax=Figure().subplots()).lines
    assert cross.get_xydata().tolist() == [[2, 5]]


@pytest.mark.parametrize(
    ("field", "measures", "over", "claim"),
    [
        ("score", None, "replicate", ""),
        ("score", None, "mean", "(an oracle: it pools the replicates)"),
        ("score", {"score": measure(oracle=True)}, "replicate", ORACLE),
        ("gckl", None, "replicate", ORACLE),
        ("gckl", {"gckl": measure(oracle=False)}, "replicate", ""),
        ("cv_error", None, "replicate", ""),
    ],
)
def test_a_rule_is_called_an_oracle_only_if_that_is_known(field, measures, over, claim):
    tuned = analysis.select(by_hand(field, measures=measures), field, over=over, better="lower")
    assert "".join(tuned.attrs["tuning"].partition("(")[1:]) == claim


def test_what_a_coordinate_states_beats_its_name():
    data = by_hand("risk").rename(grid="loss_q")
    assert analysis.select(data, "risk").sizes == data.sizes
    data["loss_q"].attrs = {"role": "tuned", "part": "kernel", "parameter": "loss_q"}
    tuned = analysis.select(data, "risk")
    assert tuned["loss_q"].values.tolist() == [10, 20]
    assert parameter_of(tuned, "loss_q")[:2] == ("kernel", "loss_q")


def test_release_1s_stores_get_the_meanings_that_todays_state(run):
    keys = {
        "loss": {"name": "hinge", "q": [1, 2]},
        "kernel": {"name": kernel, "scale": [0.1, 1], "loss_x": [1, 2]},
        "metrics": ["default", "cv_error", accuracy],
    }
    swept = {"p": "a * x", "parameters": {"a": [0.8, 1]}}
    node = run(study(keys, swept, n=8, replicates=1, block=1))["d/m"]
    for dataset in (node.to_dataset(), unlabelled(node)):
        assert {name: parameter_of(dataset, name) for name in node["risk"].dims[2:]} == {
            "dist_a": ("distribution", "a", "kept"),
            "loss_q": ("loss", "q", "kept"),
            "loss_x": ("kernel", "loss_x", "tuned"),
            "scale": ("kernel", "scale", "tuned"),
            "n_lambda": ("penalty", "n_lambda", "tuned"),
        }
        said = {name: meaning_of(dataset, name)[1:3] for name in ("gckl", "cv_error", "accuracy")}
        assert said == {
            "gckl": (True, "lower"),
            "cv_error": (False, "lower"),
            "accuracy": (None, None),
        }


@pytest.mark.slow
def test_a_users_names_never_overwrite_or_clash_with_a_tables_own(run):
    keys = {
        "kernel": {"name": kernel, "low": [1, 2], "method": [1, 3]},
        "select": {"metric": "risk", "keep": "method"},
    }
    scenario = study(keys, n=[8, 10, 12])
    scenario["methods"]["own"] = study({"metrics": ["default", method]})["methods"]["m"]
    tree = run(scenario).load()
    for tuned in (False, True):
        analysis.export(tree, file := io.StringIO(), tuned=tuned)
        frame = pd.read_csv(io.StringIO(file.getvalue())).set_index("method")
        assert {*frame.loc["m", "kernel_method"]} == {1, 3}
        assert frame.loc["own", "metric_method"].values == pytest.approx(7)
    for build in (analysis.summary_table, analysis.rate_table, analysis.comparison_table):
        frame = build(tree).frame
        assert {*frame["method"]} <= {"m", "own"}
        assert {*frame["kernel_method"].dropna()} == {1, 3}
    assert "kernel_low" in str(analysis.summary_table(tree, show="choices"))


@pytest.mark.slow
def test_a_swept_loss_of_ones_own_is_bounded_with_each_cells_parameters(run):
    node = run(study({"loss": {"name": Scaled, "a": [1, 4]}, "n_lambda": 0.1}, n=10))["d/m"]
    expected = np.sqrt(node["excess_surrogate_risk"] / node["loss_a"]).mean("replicate")
    for data, loss in [(node, Scaled), (unlabelled(node), Scaled(9))]:
        found = analysis.risk_bounds(data, loss=loss)["estimate"].sel(quantity="psi_bound")
        assert abs(found / expected - 1).max() < 1e-4
    one = analysis.risk_bounds(node.sel(loss_a=4), loss=Scaled)["estimate"]
    assert one.sel(quantity="psi_bound") == pytest.approx(expected.sel(loss_a=4), rel=1e-4)
    with pytest.raises(InputError, match="must take the stored parameters"):
        analysis.risk_bounds(node, loss=Hinge())


def test_a_metric_that_is_not_stored_gets_the_true_reason(run):
    three = {"p": ["x/2", "(1-x)/2", "0.5"]}
    tree = run(study({"loss": "llw", "kernel": "linear", "n_lambda": 1}, three, n=9))
    for metric, reason in [
        ("gckl", 'although "metrics" asks for it: it has no meaning'),
        ("cv_error", 'must be listed in "metrics"'),
        ("exces_risk", 'Did you mean "excess_risk"'),
    ]:
        with pytest.raises(InputError, match=reason):
            analysis.summarize(tree["d/m"], metric)
        with pytest.raises(InputError, match=reason):
            analysis.summary_table(tree, metric)


@pytest.mark.slow
def test_a_scenarios_direction_reaches_the_tables_and_the_report(run, tmp_path):
    rule = {"metric": "accuracy", "better": "higher"}
    keys = {"kernel": {"name": "gaussian", "sigma": [0.1, 5]}, "metrics": ["risk", accuracy]}
    tree = run(study(keys | {"select": rule}, n=20), tmp_path / "s.zarr")
    table = analysis.summary_table(tree, "accuracy")
    assert table.frame["estimate"].item() == pytest.approx(
        tree["d/m"]["accuracy"].max(["sigma", "n_lambda"]).mean().compute()
    )
    assert not table.warnings
    page = analysis.report(tmp_path / "s.zarr").read_text()
    assert "Tuning: greatest accuracy on each replicate." in page
    assert "The cross marks the greatest." in page
