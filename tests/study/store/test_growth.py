import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from sklearn.neighbors import KNeighborsClassifier

import svmstudy
from helpers import (
    assert_equal,
    assert_identical,
    chunk_files,
    crashes_while_preparing,
    estimator,
    overwrite,
    study,
)
from svmstudy import InputError, load_scenario, open_results
from svmstudy.spec.growth import Overlap
from svmstudy.store.chunks import Address
from svmstudy.store.prepare import prepare_store

DATA = Path(__file__).parents[2] / "data"
PROBIT = {"p": "ndtr(x1 - x3)", "dimension": 4, "design": "norm"}
SPARSE = {"kernel": "linear", "metrics": ["default", "beta"]}


def gaussian(sigma, **keys):
    return {"kernel": {"name": "gaussian", "sigma": sigma}, **keys}


def sloped(a):
    return {"p": "a * x", "parameters": {"a": a}}


def net(ratio):
    return SPARSE | {"penalty": {"name": "elastic_net", "l1_ratio": ratio}}


def neighbours(counts):
    return estimator(KNeighborsClassifier, parameters={"n_neighbors": counts})


def level(f, p, x, power=1):
    return np.abs(f) ** power


def with_levels(*powers):
    return {"metrics": ["default", *({"name": level, "power": k, "as": f"l{k}"} for k in powers)]}


GROWTHS = {
    "ends and middle": (study({"n_lambda": [1, 4]}), study({"n_lambda": [0.5, 1, 2, 4, 8]})),
    "two grids, n and replicates": (
        study(gaussian([0.1, 0.3], n_lambda=[1, 4]), n=20),
        study(gaussian([0.1, 0.2, 0.3], n_lambda=[0.25, 1, 4]), replicates=3),
    ),
    "a scalar": (study(gaussian(0.2)), study(gaussian([0.1, 0.2]))),
    "a default": (study(), study({"loss": {"name": "hinge", "q": [1, 2]}})),
    "a distribution's sweep": (study(None, sloped([0.6, 1])), study(None, sloped([0.6, 0.8, 1]))),
    "a distribution's scalar": (study(None, sloped(1)), study(None, sloped([0.8, 1]))),
    "costs": (
        study(None, {"p": "x", "cost": {"false_negative": 2}}),
        study(None, {"p": "x", "cost": {"false_negative": [2, 3]}}),
    ),
    "k classes": tuple(
        study({"loss": "llw", "n_lambda": grid}, {"name": "three_classes"})
        for grid in ([0.01, 0.1], [0.001, 0.01, 0.1])
    ),
    "an estimator": (study(neighbours([1, 5])), study(neighbours([1, 3, 5]))),
    "a penalty's shape": (study(net(0.3), PROBIT), study(net([0.3, 0.9]), PROBIT)),
    "metrics": (study(), study({"metrics": ["default", "cv_loss", "curve"]})),
    "metrics and a grid": (
        study({"n_lambda": [1, 4]}),
        study({"n_lambda": [1, 2, 4], "metrics": ["default", "auc", "curve"]}),
    ),
    "own metrics": (study(with_levels(1)), study(with_levels(1, 2))),
    "Platt's scaling": (
        study(),
        study({"metrics": ["default", "probability_mae"], "probability": "platt"}),
    ),
}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "s.zarr"


def contents(store):
    return {path: (path.stat().st_ino, path.read_bytes()) for path in chunk_files(store)}


def assert_like_a_fresh_run(grown, fresh):
    assert [leaf.path for leaf in grown.leaves] == [leaf.path for leaf in fresh.leaves]
    for leaf in grown.leaves:
        ours, theirs = (each.to_dataset().load() for each in (leaf, fresh[leaf.path]))
        assert ours["status"].notnull().all()
        assert {*ours.variables} == {*theirs.variables}
        loose = ["gap", "n_support"]
        ours, theirs = (each.drop_vars(loose, errors="ignore") for each in (ours, theirs))
        xr.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=2e-4)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("case", GROWTHS)
def test_a_grown_store_is_a_fresh_run_and_keeps_its_files(run, store, case):
    first, second = GROWTHS[case]
    run(first, store)
    before = contents(store)
    grown = run(second, store)
    assert before.items() <= contents(store).items()
    assert_like_a_fresh_run(grown, run(second))
    assert svmstudy.verify(store).ok
    assert svmstudy.status(store).ok
    xr.open_datatree(store).load()
    after = contents(store)
    run(second, store)
    assert contents(store) == after


def test_only_the_new_cells_are_fitted_and_replay_gives_them_all(run, store, capsys, recwarn):
    run(study(gaussian([0.1, 0.3])), store)
    capsys.readouterr()
    grown = run(study(gaussian([0.1, 0.2, 0.3])), store)["d/m"]
    assert "8 fits to run" in capsys.readouterr().err  # 2 sizes, 2 replicates and 2 values of λ
    one = svmstudy.replay(store, "d/m", n=20, replicate=1)
    assert (one["gckl"] == grown["gckl"].sel(n=20, replicate=1)).all()
    assert not recwarn.list


def test_a_dropped_value_stays(run, store):
    run(study({"n_lambda": [1, 2, 4]}), store)
    assert run(study({"n_lambda": [1, 4]}), store)["d/m"].sizes["n_lambda"] == 3


def test_more_metrics_say_their_cost_and_warn_of_other_fits(run, store, capsys):
    run(study(), store)
    (array,) = prepare_store(store, load_scenario(study())).arrays
    values = array.read(Address(0, 0, 0)).copy()
    values[..., array.fields.index("objective")] *= 1.01  # as another version's solver might
    overwrite(array, Address(0, 0, 0), values)
    with pytest.warns(RuntimeWarning, match="differ from the stored ones in objective"):
        run(study({"metrics": ["default", "train_loss"]}), store)
    assert "so 8 are computed again for train_loss" in capsys.readouterr().err


def test_an_own_metric_cannot_change_its_arguments(run, store):
    run(study(with_levels(1)), store)
    with pytest.raises(InputError, match=r"method\.metrics"):
        run(study({"metrics": ["default", {"name": level, "power": 3, "as": "l1"}]}), store)


def test_a_job_from_before_the_growth_still_stores_its_block(run, store):
    first, second = GROWTHS["ends and middle"]
    run(first, store)
    (old,) = prepare_store(store, load_scenario(first)).arrays
    values = old.read(Address(0, 0, 0))
    chunk_files(store)[0].unlink()
    prepare_store(store, load_scenario(second))
    overwrite(old, Address(0, 0, 0), values)
    assert_like_a_fresh_run(run(second, store), run(second))


@pytest.mark.slow
@pytest.mark.usefixtures("shared_workers")
def test_a_damaged_chunk_of_a_later_piece_is_repaired_bit_for_bit(run, store):
    for scenario in GROWTHS["metrics and a grid"]:
        run(scenario, store)
    whole = {path: path.read_bytes() for path in store.glob("d/m+*/result/c.0.*")}
    for path in whole:
        path.write_bytes(b"spoilt")
    assert not svmstudy.verify(store).ok
    svmstudy.verify(store, repair=True)
    assert {path: path.read_bytes() for path in whole} == whole


def test_replace_sets_every_piece_aside(run, store):
    for scenario in GROWTHS["a scalar"]:
        old = run(scenario, store)["d/m"].to_dataset().load()
    assert "sigma" not in run(study(), store, replace="m")["d/m"].dims
    (aside,) = store.with_name("s.zarr.replaced").iterdir()
    assert_identical(open_results(aside)["d/m"].to_dataset(), old)


def grown_format_1():
    text = (DATA / "format1.toml").read_text()
    text = text.replace("[0.1, 0.2]", "[0.1, 0.15, 0.2]").replace("[0.8, 1]", "[0.8, 0.9, 1]")
    return text + 'metrics = ["default", "train_loss"]\n'


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*last run under other versions")
def test_format_1_keeps_its_number_until_it_grows(run, store, tmp_path):
    shutil.copytree(DATA / "format1.zarr", store)
    assert run(DATA / "format1.toml", store, replicates=4).attrs["svmstudy_format"] == 1
    before = open_results(store).load()
    (scenario := tmp_path / "wider.toml").write_text(grown_format_1())
    grown = run(scenario, store, replicates=4)
    assert grown.attrs["svmstudy_format"] == 2
    assert_like_a_fresh_run(grown, run(scenario, replicates=4))
    for leaf in before.leaves:
        old = leaf.to_dataset()
        now = grown[leaf.path].to_dataset()[[*old]].sel({name: old[name] for name in old.dims})
        assert_equal(now, old)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(killed while it extended|last run under other versions)")
def test_format_1_survives_a_crash_anywhere_in_its_first_growth(run, store, tmp_path):
    (scenario := tmp_path / "wider.toml").write_text(grown_format_1())
    before = open_results(DATA / "format1.zarr").load()
    shutil.copytree(DATA / "format1.zarr", tmp_path / "whole.zarr")
    whole = run(scenario, tmp_path / "whole.zarr").load()
    for survived in itertools.count(0, 17):
        shutil.rmtree(store, ignore_errors=True)
        shutil.copytree(DATA / "format1.zarr", store)
        if not crashes_while_preparing(survived, store, scenario):
            break
        assert json.loads((store / "zarr.json").read_text())["attributes"]["svmstudy_format"] == 1
        xr.open_datatree(store).load()
        assert_equal(open_results(store), before)
        assert_equal(run(scenario, store), whole)
        assert svmstudy.verify(store).ok
    assert survived > 50


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*last run under other versions")
def test_the_format_2_fixture_opens_replays_and_grows(run, store, tmp_path):
    shutil.copytree(DATA / "format2.zarr", store)
    before = open_results(store).load()
    assert before["tent/svm"]["train_loss"].sum() == pytest.approx(13.287850158082378, rel=1e-12)
    assert before["tent/lasso"]["beta"].sum() == pytest.approx(-2.206243873899289, rel=1e-12)
    one = svmstudy.replay(store, "tent/svm", n=17, replicate=1)
    stored = before["tent/svm"].sel(n=17, replicate=1)
    assert one["train_loss"].values == pytest.approx(stored["train_loss"].values, rel=1e-6)
    text = (DATA / "format2.toml").read_text().replace("[1, 0.0625]", "[1, 0.25, 0.0625]")
    (scenario := tmp_path / "wider.toml").write_text(text)
    assert_like_a_fresh_run(run(scenario, store, replicates=4), run(scenario, replicates=4))


def test_an_added_metric_that_raises_fails_those_fits_and_keeps_their_scores(run, store):
    def moody(setting):
        return 1 / ((setting["n"], setting["replicate"]) != (40, 1))

    before = run(study(), store)["d/m"].to_dataset().load()
    with pytest.warns(RuntimeWarning, match="some fits failed"):
        after = run(study({"metrics": ["default", moody]}), store)["d/m"]
    assert after["status"].values.tolist() == [[[0, 0], [0, 0]], [[0, 0], [4, 4]]]
    assert (after["moody"].isnull() == (after["status"] == 4)).all()
    assert_equal(after["risk"], before["risk"])
    assert svmstudy.status(store).failed == 2
    assert "2 of 8 fits failed" in str(svmstudy.analysis.summary_table(store))


def normal(**keys):
    return {"design": {"name": "norm", **keys}}


def correlated(rho):
    return PROBIT | {"correlation": {"name": "ar1", "rho": rho}}


def outliers(share, a):
    return {"p": "x", "outliers": {"share": share, **sloped(a)}}


SPELLINGS = {
    "dist_dimension": (1, lambda v: study(SPARSE, {"p": "x1", "dimension": v})),
    "dist_label_noise": (0, lambda v: study(None, {"p": "x", "label_noise": v})),
    "dist_class1_loc": (0.5, lambda v: study(SPARSE, {"classes": [normal(), normal(loc=v)]})),
    "design_loc": (0, lambda v: study(SPARSE, {"p": "ndtr(x)", **normal(loc=v)})),
    "correlation_rho": (0, lambda v: study(SPARSE, correlated(v))),
    "outliers_share": (0.5, lambda v: study(None, outliers(v, 1))),
    "outliers_dist_a": (0.5, lambda v: study(None, outliers(0.1, v))),
    "decay": (0, lambda v: study({"n_lambda": None, "lambda": {"scale": 0.1, "decay": v}})),
    "est_n_neighbors": (5, lambda v: study(neighbours(v))),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_stored_value_is_found_wherever_a_spec_spells_it(name):
    value, scenario = SPELLINGS[name]
    other = value + (2 if isinstance(value, int) and value else 0.25)
    scalar, grid = (load_scenario(scenario(v)).groups[0] for v in (value, [value, other]))
    for stored, given, held in [(scalar, grid, (value,)), (grid, scalar, (value, other))]:
        both = Overlap(given, stored.canonical(), stored.axes)
        assert both.as_stored.canonical() == stored.canonical()
        whole, stored_values = both.widened
        assert (whole.canonical(), stored_values[name]) == (grid.canonical(), held)
