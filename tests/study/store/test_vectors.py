"""Fields with dimensions of their own, from the fit to the export."""

import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import svmstudy
from helpers import assert_same_results, study
from svmstudy import DamagedStoreError, InputError, analysis, fit_path
from svmstudy.measures import MEASURES
from svmstudy.measures.base import measure
from svmstudy.store import read

CURVE = {"metrics": ["default", "curve"], "select": "gckl"}


@pytest.fixture
def first_point():
    def axes(case):
        return {"axis": range(1, case.source.dimension + 1)}

    @measure("the first point", axes=axes)
    def first_point(trial):
        return np.tile(trial.replicate.sample.x[0], (len(trial.fitted.status), 1))

    yield
    del MEASURES["first_point"]


def test_a_curve_is_stored_tuned_replayed_and_exported(run, tmp_path, monkeypatch):
    monkeypatch.setattr(read, "TASK_BYTES", 4096)  # so that it is read in smaller pieces
    store = tmp_path / "s.zarr"
    run(study(CURVE), store)
    data = run(study(CURVE, replicates=5, n=[30, 20]), store)["d/m"].to_dataset()
    assert data["curve"].dims == ("n", "replicate", "n_lambda", "point")
    assert data["curve_x"].values == pytest.approx((np.arange(128) + 0.5) / 128)
    assert (data["curve_target"] == np.where(abs(data["curve_x"] - 0.5) < 0.25, 1, -1)).all()

    one = svmstudy.replay(store, "m", n=30, replicate=4)
    fits = fit_path(one["x"], one["y"], loss="hinge", kernel="spline", lambdas=one["lam"])
    expected = fits.decision_function(data["curve_x"])
    assert data["curve"].sel(n=30, replicate=4).values == pytest.approx(expected, abs=1e-6)
    assert one["metric_curve"].values == pytest.approx(expected, abs=1e-6)
    assert one["curve"].dims == ("n_lambda", "at")
    best = expected[one["gckl"].values.argmin()]
    assert analysis.select(data)["curve"].sel(n=30)[4].values == pytest.approx(best, abs=1e-6)
    plain = xr.open_datatree(store, engine="zarr")["d/m"]["curve"].sel(n=30, replicate=4)
    assert plain.values == pytest.approx(expected, abs=1e-6)

    with pytest.warns(UserWarning, match="--field curve"):
        assert analysis.export(store, io.StringIO()) == 3 * 5 * 2
    analysis.export(store, tmp_path / "c.csv", tuned=True, field="curve")
    rows = pd.read_csv(tmp_path / "c.csv").query("n == 30 and replicate == 4")
    assert rows["point"].tolist() == [*range(1, 129)]
    assert rows["curve"].values == pytest.approx(best, abs=1e-6)
    assert "point" not in analysis.rate_table(store).frame


def test_cells_of_other_lengths_are_padded(first_point, run):
    method = {"kernel": "linear", "metrics": ["default", "first_point"]}
    scenario = study(method, {"name": "tsybakov", "dimension": [3, 2]}, points=16)
    stored = run(scenario)["d/m"]["first_point"].sel(n=20, replicate=1).isel(n_lambda=0)
    group = svmstudy.load_scenario(scenario).groups[0]
    assert stored["axis"].values.tolist() == [1, 2, 3]
    np.testing.assert_array_equal(stored[0], group.replicate(0, 20, 1).sample.x[0])
    np.testing.assert_array_equal(stored[1], [*group.replicate(1, 20, 1).sample.x[0], np.nan])


def test_a_vector_of_a_chunk_that_did_not_commit_has_not_run(run, tmp_path):
    run(study(CURVE), store := tmp_path / "s.zarr")
    (store / "d/m/result/c.0.0.0.0").unlink()
    assert svmstudy.open_results(store)["d/m"]["curve"].sel(n=20).isnull().all()
    assert svmstudy.verify(store).ok


@pytest.mark.slow
@pytest.mark.usefixtures("shared_workers")
def test_lost_vectors_are_noticed_and_computed_again(run, tmp_path):
    for name in ("sound", "hurt"):
        run(study(CURVE), store := tmp_path / f"{name}.zarr")
    (lost := store / "d/m/curve/c.0.0.0.0").unlink()
    with pytest.raises(DamagedStoreError, match="is lost"):
        svmstudy.open_results(store)["d/m"]["curve"].load()
    others = [store / "d/m" / name for name in ("curve/zarr.json", "point/c/0", "curve_x/c/0")]
    for file in others:
        file.unlink()
    assert {*svmstudy.verify(store, repair=True, workers=1).damaged} == {lost, *others}
    assert_same_results(store, tmp_path / "sound.zarr")


def test_vectors_count_in_the_forecast_and_the_limits():
    wide = CURVE | {"n_lambda": {"from": 1, "to": 2, "count": 1000}}
    plain, curves = (
        svmstudy.check(study(wide | {"metrics": m}, block=100)).groups.iloc[0]
        for m in ("default", CURVE["metrics"])
    )
    assert curves["disk_MB"] - plain["disk_MB"] == pytest.approx(2 * 102.4, abs=0.1)
    assert curves["memory_MB"] - plain["memory_MB"] > 102
    with pytest.raises(InputError, match="128,000,000 values of curve"):
        svmstudy.check(study(wide, block=1000))
    with pytest.raises(InputError, match="several values for each fit"):
        svmstudy.check(study(CURVE | {"select": "curve"}))
