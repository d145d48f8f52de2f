"""Refits one stored sample, and keeps what a store leaves out: the data and the functions."""

import os
import warnings
from typing import Any

import numpy as np
import xarray as xr

from ..distributions import Truth
from ..errors import require, unknown
from ..execution.compute import one_thread
from ..execution.samples import Replicate
from ..execution.trial import Trial
from ..fit_status import Status
from ..numerics import FloatArray
from ..population import class_minimiser
from ..scoring.yardstick import Nodes, Yardstick
from ..spec.load import Source
from ..spec.model import Group
from ..spec.parts import points_of
from ..store.catalogue import Catalogue
from ..store.read import open_results
from .stored import find_group, stored_group

MESH_SIDE = {1: 1025, 2: 129}


def replay(
    path: str | os.PathLike[str],
    group: str,
    *,
    n: int,
    replicate: int,
    scenario: Source | None = None,
    **cell: Any,
) -> xr.Dataset:
    """One sample with the fields of its whole grid, computed again.

    `x` and `y` are the sample, and `fitted` is f there. In one dimension `curve`, `p` and `target`
    lie along `at`, and in two over `at1` and `at2`; `predicted` and `bayes` are the classes there.
    Name a value of each swept distribution parameter, as in `dist_a=0.55`. A group with code of
    your own needs its `scenario`. It warns if the stored scores are not reproduced, and a fit that
    failed raises its error again.
    """
    catalogue = Catalogue.at(path)
    name = find_group(catalogue, group)
    spec, array = stored_group(catalogue, name, scenario), catalogue.array(name)
    require(n in array.sizes, f"{name} has n = {sorted(array.sizes)}, not {n}")
    require(
        0 <= replicate < array.replicates, f"{name} has the replicates 0 to {array.replicates - 1}"
    )
    index = _cell_index(spec, cell)
    position = np.unravel_index(index, array.sweep_shape)
    stored = open_results(path)[name].to_dataset().sel(n=n, replicate=replicate)
    stored = stored.isel(dict(zip(spec.distribution.axes, position, strict=True))).load()

    drawn = Replicate(spec.seed, spec.distribution, index, int(n), int(replicate))
    with one_thread():
        dataset = _refit(spec, drawn, array.fields).assign_coords(stored.coords)
    done = np.isfinite(stored["status"]) & (stored["status"] != Status.FAILED)
    for field in sorted({*array.fields} - {"gap", "n_support"}):
        same = np.isclose(dataset[field], stored[field], rtol=1e-6, atol=1e-9, equal_nan=True)
        if (done & ~same).any():
            warnings.warn(
                f"this replay does not reproduce the stored {field} of {name}", RuntimeWarning, 2
            )
            break
    return dataset.assign_attrs(stored.attrs)


def _cell_index(group: Group, given: dict[str, Any]) -> int:
    axes = group.distribution.axes
    for name in given:
        require(name in axes, unknown("distribution parameter", name, axes))
    point = {}
    for name, values in axes.items():
        # The command line gives text.
        matches = [
            value
            for value in values
            if given.get(name) in (value, str(value), f"{value}".removesuffix(".0"))
        ]
        require(matches, f"choose {name} from {', '.join(map(str, values))}")
        point[name] = matches[0]
    return list(points_of(axes)).index(point)


def _mesh(truth: Truth, x: FloatArray) -> tuple[dict[str, FloatArray], FloatArray]:
    """Axes and points that cover a bounded design, or else the sample."""
    if truth.dimension not in MESH_SIDE:
        return {}, x[:1]
    reach = truth.probes[0] if np.ptp(truth.probes[0]) <= 1.5 * np.ptp(x) + 1 else x
    names = ["at"] if truth.dimension == 1 else ["at1", "at2"]
    lines = np.linspace(reach.min(axis=0), reach.max(axis=0), MESH_SIDE[truth.dimension]).T
    points = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, truth.dimension)
    return dict(zip(names, lines, strict=True)), points


def _target(group: Group, yardstick: Yardstick, nodes: Nodes) -> FloatArray | None:
    machine, loss = yardstick.machine, group.method.loss
    if machine is None or loss is None or not machine.loss.penalised:
        return None
    if machine.is_binary:
        return nodes.exact_target
    sampled = nodes.p * yardstick.truth.tilt
    sampled /= sampled.sum(axis=1, keepdims=True)
    name = machine.multiclass or loss.name
    return class_minimiser(name, sampled, loss=machine.loss, cost=machine.cost).value


def _refit(group: Group, replicate: Replicate, fields: tuple[str, ...]) -> xr.Dataset:
    truth, (x, labels) = group.distribution.truth(replicate.cell), replicate.sample
    mesh, points = _mesh(truth, x)
    found: dict[str, list[FloatArray]] = {
        key: [] for key in ("fields", "fitted", "curve", "predicted")
    }
    targets = []
    for setting in points_of(group.method.setting_axes):
        trial = Trial(group, replicate.cell, replicate.n, setting, fields)
        values, learner, trained = trial.run(replicate)
        rule, f = trial.yardstick.rule, trained.functions.through(learner.evaluator_at(points))
        found["fields"].append(values)
        found["fitted"].append(rule.decision(trained.fitted))
        found["curve"].append(rule.decision(f))
        found["predicted"].append(rule.predict(f))
        nodes = Nodes(trial.yardstick, points, truth.distribution.probabilities(points))
        targets.append(_target(group, trial.yardstick, nodes))

    sizes = {name: len(values) for name, values in (group.method.axes | mesh).items()}
    sizes |= {"point": len(x), "label": truth.classes, "field": len(fields)}

    def variable(values: Any, *dimensions: str) -> xr.Variable:
        return xr.Variable(dimensions, np.reshape(values, [sizes[name] for name in dimensions]))

    def coded(classes: Any) -> Any:
        return 2 * np.asarray(classes) - 1 if truth.classes == 2 else classes

    grid, columns = (
        list(group.method.axes),
        [] if trial.yardstick.rule.decision(f).ndim == 2 else ["label"],
    )
    table = variable(found["fields"], *grid, "field")
    variables: dict[str, Any] = {name: table[..., i] for i, name in enumerate(fields)}
    variables["x"] = ("point", x[:, 0]) if truth.dimension == 1 else (("point", "axis"), x)
    variables["y"] = variable(coded(labels), "point")
    variables["fitted"] = variable(found["fitted"], *grid, "point", *columns)
    if mesh:
        variables["curve"] = variable(found["curve"], *grid, *mesh, *columns)
        variables["predicted"] = variable(coded(found["predicted"]), *grid, *mesh)
        variables["bayes"] = variable(coded(nodes.regret.argmin(axis=0)), *mesh)
        binary = truth.classes == 2
        variables["p"] = (
            variable(nodes.p[:, 1], *mesh) if binary else variable(nodes.p, *mesh, "label")
        )
        if targets[0] is not None and group.method.loss:
            target = variable(targets, *group.method.setting_axes, *mesh, *columns)
            kernel_axes = group.method.setting_axes.keys() - group.method.loss.axes.keys()
            variables["target"] = target.isel(dict.fromkeys(kernel_axes, 0))
    return xr.Dataset(variables, coords=mesh)
