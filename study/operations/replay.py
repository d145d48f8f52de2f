"""Refits one stored sample, and keeps what a store leaves out: the data and the functions."""

import os
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import xarray as xr
from dask.local import get_sync
from scipy.sparse import coo_array, issparse

from ..errors import require
from ..execution.threads import one_thread
from ..experiment.paths import fit_trials, measure_trials, measure_vectors, settings_together
from ..fit_status import Status
from ..learners import Offer
from ..measures import Trial
from ..measures.case import Nodes
from ..numerics import FloatArray
from ..sources.replicate import Replicate
from ..spec.load import ScenarioLike
from ..spec.model import Group
from ..store.catalogue import Catalogue
from ..store.chunks import ResultArray
from ..store.corrections import REVISION
from ..store.growth import split
from ..store.read import assembled, open_results
from .sample import cell_index
from .stored import find_group, stored_group

MESH_SIDE = {1: 1025, 2: 129}


def replay(
    path: str | os.PathLike[str],
    group: str,
    *,
    n: int,
    replicate: int,
    scenario: ScenarioLike | None = None,
    **cell: Any,
) -> xr.Dataset:
    """One sample with the fields of its whole grid, computed again.

    It warns if the stored scores are not reproduced, and a fit that failed raises its error again.

    Parameters
    ----------
    path, group
        The store, and "DISTRIBUTION/METHOD" or the method's label alone.
    n, replicate
        Which sample.
    scenario
        Needed for a group with an estimator or code of your own.
    **cell
        A value of each swept distribution parameter, as in ``dist_a=0.55``.

    Returns
    -------
    xarray.Dataset
        `x` and `y` are the sample, and `fitted` is f there. In one dimension `curve`, `p` and
        `target` lie along `at`, and in two over `at1` and `at2`; `predicted` and `bayes` are the
        classes there. A field with such a name gets the prefix `metric_`, as does its dimension.
        Of a sparse table, `x` has the stored values, and `x_point` and `x_axis` their places.

    Examples
    --------
    >>> replay("results/lin2002.zarr", "spline", n=257, replicate=0)
    """
    catalogue = Catalogue.at(path)
    name = find_group(catalogue, group)
    spec, results = stored_group(catalogue, name, scenario), open_results(path)[name].to_dataset()
    return _replayed(catalogue, spec, results, n, replicate, cell)


def replayer(
    catalogue: Catalogue, tree: xr.DataTree, scenario: ScenarioLike | None
) -> Callable[[str, int, int, dict[str, Any]], xr.Dataset]:
    """For many samples of a store that is open."""
    group = cache(partial(stored_group, catalogue, scenario=scenario))
    return lambda name, *sample: _replayed(catalogue, group(name), tree[name].to_dataset(), *sample)


def _replayed(
    catalogue: Catalogue,
    spec: Group,
    results: xr.Dataset,
    n: int,
    replicate: int,
    cell: dict[str, Any],
) -> xr.Dataset:
    name, array = spec.path, catalogue.array(spec.path)
    require(n in array.sizes, f"{name} has n = {sorted(array.sizes)}, not {n}")
    require(
        0 <= replicate < array.replicates, f"{name} has the replicates 0 to {array.replicates - 1}"
    )
    index = cell_index(spec, cell)
    position = np.unravel_index(index, [*map(len, spec.distribution.axes.values())])
    where = dict(zip(spec.distribution.axes, map(int, position), strict=True))
    stored = results.sel(n=n, replicate=replicate).isel(where).load(scheduler=get_sync)

    with one_thread():
        drawn = spec.replicate(index, int(n), int(replicate))
        scores, functions = _refit_pieces(catalogue, spec, where, drawn, stored)
    scores = scores.assign_coords(stored.coords)
    done = np.isfinite(stored["status"]) & (stored["status"] != Status.FAILED)
    for field in sorted({*map(str, scores)} - {"gap", "n_support", "seconds"}):
        close = np.isclose(scores[field], stored[field], rtol=1e-6, atol=1e-9, equal_nan=True)
        if field not in array.names:  # it was added later, and may not have run yet
            close |= np.isnan(stored[field].values)
        same = close.reshape(*done.shape, -1).all(axis=-1)
        if (done & ~same).any():
            message = f"this replay does not reproduce the stored {field} of {name}"
            if stored.attrs.get("revision", 1) < REVISION:
                message += ", which an earlier release computed, perhaps less exactly"
            warnings.warn(message, RuntimeWarning, 3)
            break
    taken = {*functions, *functions.dims, *(("p", "bayes", "target") if functions.coords else ())}
    own = [*scores, *(name for axes in spec.vectors.values() for name in axes)]
    scores = scores.rename({name: f"metric_{name}" for name in own if name in taken})
    return scores.assign(functions.data_vars).assign_attrs(stored.attrs)


def _mesh(replicate: Replicate) -> tuple[dict[str, FloatArray], FloatArray]:
    """Axes and points that cover a bounded design, or else the sample."""
    x = replicate.sample.x
    dimension = x.shape[1]
    if dimension not in MESH_SIDE:
        return {}, x[:1]
    probes = replicate.source.probes[0]
    reach = probes if np.ptp(probes) <= 1.5 * np.ptp(x) + 1 else x
    names = ["at"] if dimension == 1 else ["at1", "at2"]
    lines = np.linspace(reach.min(axis=0), reach.max(axis=0), MESH_SIDE[dimension]).T
    points = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, dimension)
    return dict(zip(names, lines, strict=True)), points


def _functions(trial: Trial, points: FloatArray) -> dict[str, FloatArray]:
    case, decision = trial.case, trial.case.learner.decision
    f = trial.fitted.values(points)
    found = {
        "fitted": decision.shown(trial.at_sample),
        "curve": decision.shown(f),
        "predicted": decision.predict(f),
    }
    if case.source.knows_p:
        nodes = Nodes(case, points, case.source.probabilities(points))
        found |= {"p": nodes.p, "bayes": nodes.regret.argmin(axis=0)}
        found |= {"target": nodes.minimum.target} if Offer.TARGET in case.offers else {}
    return found


def _refit_pieces(
    catalogue: Catalogue,
    whole: Group,
    where: dict[str, int],
    replicate: Replicate,
    stored: xr.Dataset,
) -> tuple[xr.Dataset, xr.Dataset]:
    """Each piece that holds the cell is fitted along its own paths, as when it was stored."""
    refits = []
    placed, groups = split(catalogue[whole.path], whole)
    for piece, group in zip(placed.pieces, groups, strict=True):
        array, places = piece.array, piece.positions
        if all(place in places[name] for name, place in where.items()):
            cell = 0
            for name, place in where.items():
                cell = cell * len(places[name]) + places[name].index(place)
            refits.append((*_refit(group, cell, replicate, array), places))
    grids = {name: len(values) for name, values in whole.method.axes.items()}
    scores = {}
    for field, like in stored.data_vars.items():
        parts = [
            (fields[field].variable, places) for fields, _, places in refits if field in fields
        ]
        blank = xr.Variable(like.dims, np.full(like.shape, np.nan))
        scores[field] = assembled(
            [*parts, (blank, {k: [*range(v)] for k, v in grids.items()})], grids
        )
    functions = {
        name: assembled(
            [(each[name].variable, places) for _, each, places in refits if name in each], grids
        )
        for name in dict.fromkeys(name for _, each, _ in refits for name in each)
    }
    return xr.Dataset(scores), xr.Dataset(functions, refits[0][1].coords)


def _refit(
    group: Group, cell: int, replicate: Replicate, array: ResultArray
) -> tuple[xr.Dataset, xr.Dataset]:
    """The fields, and the sample with its functions."""
    fields = array.fields
    x, labels = replicate.sample[:2]
    classes = replicate.source.classes
    mesh, points = _mesh(replicate)
    scores, vectors, functions = [], [], []
    for settings in settings_together(group, cell, replicate.n):
        trials = fit_trials(group, cell, [replicate], [setting for _, setting in settings])
        scores.append(measure_trials(trials, [*map(group.measure, fields)]))
        vectors.append(measure_vectors(trials, group, array.vectors))
        functions += [_functions(trial, points) for trial in trials]
    found = {key: np.array([each[key] for each in functions]) for key in functions[0]}

    sizes = {name: len(values) for name, values in (group.method.axes | mesh).items()}
    sizes |= {"point": len(labels), "label": classes, "field": len(fields)}

    def variable(values: Any, *dimensions: str) -> xr.Variable:
        return xr.Variable(dimensions, np.reshape(values, [sizes[name] for name in dimensions]))

    def coded(labels: FloatArray) -> FloatArray:
        return 2 * labels - 1 if classes == 2 else labels

    grid = list(group.method.axes)
    columns = ["label"] if found["curve"].ndim == 4 else []
    table = variable(np.concatenate(scores), *grid, "field")
    variables: dict[str, Any] = {}
    if issparse(x):
        stored = coo_array(x)
        entries = {"x_point": stored.row, "x_axis": stored.col, "x": stored.data}
        variables |= {name: ("entry", values) for name, values in entries.items()}
    else:
        variables["x"] = ("point", x[:, 0]) if x.shape[1] == 1 else (("point", "axis"), x)
    variables["y"] = variable(coded(labels), "point")
    variables["fitted"] = variable(found["fitted"], *grid, "point", *columns)
    if mesh:
        variables["curve"] = variable(found["curve"], *grid, *mesh, *columns)
        variables["predicted"] = variable(coded(found["predicted"]), *grid, *mesh)
    if mesh and "p" in found:
        p = found["p"][0]
        variables["bayes"] = variable(coded(found["bayes"][0]), *mesh)
        variables["p"] = variable(p[:, 1], *mesh) if classes == 2 else variable(p, *mesh, "label")
    if mesh and "target" in found:
        target = variable(found["target"], *group.method.setting_axes, *mesh, *columns)
        variables["target"] = target.isel(
            dict.fromkeys(group.method.model_axes.keys() - group.method.case_axes.keys(), 0)
        )
    measured = {name: table[..., i] for i, name in enumerate(fields)}
    for name, shape in array.vectors.items():
        values = np.concatenate([each[name] for each in vectors]).reshape(*table.shape[:-1], *shape)
        measured[name] = xr.Variable([*grid, *group.vectors[name]], values)
    return xr.Dataset(measured), xr.Dataset(variables, mesh)
