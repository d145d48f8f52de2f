"""The metadata and coordinates of one group, as the files that Zarr would write."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..measures.second_set import SECOND_SET
from ..numerics import FloatArray
from ..sources.base import SAMPLER_VERSION
from ..spec.coordinates import scheduled
from ..spec.model import Group
from ..spec.parts import cell_count
from .chunks import Files, ResultArray
from .corrections import REVISION, versions
from .nodes import array_document, as_file, coordinate_files, group_document


def identity(group: Group, fields: tuple[str, ...], block: int) -> str:
    text = json.dumps([group.canonical(), fields, block], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def changing_attributes(group: Group, array: ResultArray, stored: dict[str, Any]) -> dict[str, Any]:
    history = json.loads(stored.get("versions", "[]"))
    optional: dict[str, Any] = {"rules": group.method.rules, "formulas": group.method.formulas}
    optional |= {"widen": group.method.widen, "wanted": [*array.wanted.items()]}
    return {
        **{key: json.dumps(value) for key, value in optional.items() if value or key in stored},
        "replicates": array.replicates,
        "select": json.dumps(group.method.select),
        "expected": json.dumps(group.method.expected),
        "revision": stored.get("revision", 1) if stored else REVISION,
        "versions": json.dumps(history + [versions()] * (versions() not in history)),
    }


def about(group: Group, fields: tuple[str, ...]) -> dict[str, Any]:
    """The attributes that are set once."""
    spec = json.dumps(group.canonical(), sort_keys=True, ensure_ascii=False)
    facts = _about_the_source(group)[1] | {"measures": _about_the_fields(group, fields)}
    return {"spec": spec, "sampler_version": SAMPLER_VERSION, **facts}


def with_new_sizes(group: Group, attributes: dict[str, Any]) -> dict[str, Any]:
    """Where x gains dimensions with n, a new size can be the first that needs test points."""
    if not group.follows_n:
        return attributes
    measures = json.loads(attributes["measures"])
    for name in measures.keys() & {*group.fields}:
        measures[name]["noisy"] |= group.is_noisy(name)
    renewed = {"measures": json.dumps(measures, ensure_ascii=False)}
    return attributes | renewed | ({"points": group.points} if group.uses_points else {})


def group_files(group: Group, array: ResultArray, attributes: dict[str, Any]) -> Files:
    """All but the chunks of results."""
    files = {f"{array.path}/zarr.json": as_file(group_document(attributes))}
    known = _about_the_source(group, array.sizes)[0]

    def add(name: str, dimensions: list[str], values: Any, **attributes: Any) -> None:
        files.update(coordinate_files(f"{array.path}/{name}", dimensions, values, attributes))

    method, padded = group.method, array.chunk_counts[1] * array.block
    add("n", ["n"], array.sizes, role="kept")
    add("replicate", ["replicate"], np.arange(padded))
    add("field", ["field"], array.fields)
    parts = [*group.distribution.parts, *method.parts.items()]
    for kind, part in parts:
        for name, values in part.axes.items():
            role = "tuned" if name in method.tuned_axes else "kept"
            parameter = name.removeprefix(part.prefix)
            add(name, [name], labels(values), role=role, part=kind, parameter=parameter)
    sweeps = ["n"] * group.distribution.follows_n + [*group.distribution.axes]
    for name, per_cell in known.items():
        add(
            name,
            sweeps,
            per_cell.reshape([-1] * group.distribution.follows_n + [*array.sweep_shape]),
        )
    numbers = scheduled(group, array.sizes)
    owners = {"lam": ("penalty", "lam"), "d": ("distribution", "d")} | {
        name: (kind, name.removeprefix(part.prefix))
        for kind, part in parts
        for name in part.schedules
    }
    origin = {"origin": "formula"} if group.has_formulas else {}
    for name, (dimensions, table) in numbers.items():
        add(name, dimensions, table, part=owners[name][0], parameter=owners[name][1], **origin)
    extra = [*known, *numbers]

    def add_results(name: str, dimensions: list[str], **attributes: Any) -> None:
        block, *within = array.chunk_shape_of(name)
        document = array_document(
            ["n", "replicate", *group.axes, *dimensions],
            (len(array.sizes), padded, *array.sweep_shape, *within),
            (1, block, *[1] * len(array.sweep_shape), *within),
            attributes,
        )
        files[f"{array.path}/{name}/zarr.json"] = as_file(document)

    vectors = {name: group.vectors[name] for name in array.vectors}
    further = {name: each for axes in vectors.values() for name, each in axes.items()}
    for name, positions in further.items():
        add(name, [name], positions, role="within", part="field", parameter=name)
    for field, axes in vectors.items():
        along = _along_vector(group, field, array.sizes)
        for name, (dimensions, table) in along.items():
            add(name, dimensions, table, role="within", part="field", parameter=name)
        add_results(field, [*axes], coordinates=" ".join(along))
    add_results(
        "result",
        ["field"],
        coordinates=" ".join(extra),
        identity=array.identity,
        sizes=list(array.sizes),
        fields=list(array.fields),
        sweeps=len(array.sweep_shape),
        **({"vectors": list(array.vectors)} if array.vectors else {}),
        **({"repeats": array.repeats.partition("/")[2]} if array.repeats else {}),
    )
    return files


def _along_vector(
    group: Group, field: str, sizes: tuple[int, ...]
) -> dict[str, tuple[list[str], FloatArray]]:
    """The dimensions and values of a vector's coordinates. They may differ between cases."""
    measure = group.measure(field)
    shape = group.vector_shapes[field]
    grids = ({"n": sizes} if group.follows_n else {}) | group.distribution.axes
    grids |= group.method.case_axes
    tables: dict[str, FloatArray] = {}
    for row, case in enumerate(group.cases(sizes)):
        for name, values in ({} if measure.lack(case) else measure.coordinates(case)).items():
            if name not in tables:
                tables[name] = np.full((cell_count(grids), *shape[: values.ndim]), np.nan)
            tables[name][row][tuple(map(slice, values.shape))] = values
    return {
        name: (
            [*grids, *[*group.vectors[field]][: table.ndim - 1]],
            table.reshape(*map(len, grids.values()), *table.shape[1:]),
        )
        for name, table in tables.items()
    }


def labels(values: tuple[Any, ...]) -> list[Any]:
    """A grid's values as a coordinate: numbers if all are and stay distinct, and else text."""
    if all(type(value) in (int, float) for value in values) and len({*values}) == len(values):
        return list(values)
    texts = [value if isinstance(value, str) else json.dumps(value) for value in values]
    return texts if len({*texts}) == len(texts) else [*map(json.dumps, values)]


def _about_the_fields(group: Group, fields: tuple[str, ...]) -> str:
    described = {
        measure.name: {
            "title": measure.title,
            "oracle": measure.oracle,
            "better": measure.better,
            "noisy": group.is_noisy(measure.name),
        }
        | ({"shown": measure.shown} if measure.shown else {})
        for measure in map(group.measure, fields)
    }
    for name in fields:
        if group.measure(name).on_second_set and name.removesuffix(SECOND_SET) in described:
            described[name.removesuffix(SECOND_SET)]["second_set"] = name
    return json.dumps(described, ensure_ascii=False)


def _about_the_source(
    group: Group, sizes: Sequence[int] | None = None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Coordinates over the cells, and the attributes that the analysis needs."""
    by_cell = [source.facts() for source in group.sources(sizes)]
    columns = {name: np.array([each[name] for each in by_cell]) for name in by_cell[0]}
    coordinates = {name: columns[name] for name in ("bayes_risk",) if name in columns}
    if np.any(columns.get("bayes_risk_se")):
        coordinates["bayes_risk_se"] = columns["bayes_risk_se"]
    facts = {name: value for name, value in by_cell[-1].items() if "bayes_risk" not in name}
    facts |= {"follows_n": 1} if group.distribution.follows_n else {}
    if np.ptp(group.dimensions):
        facts["dimension"] = sorted(set(group.dimensions))
    if np.ptp(least := columns.get("least_probability", np.zeros(1))):
        axes = [(name, labels(values)) for name, values in group.distribution.axes.items()]
        facts["least_probability"] = float(least.min())
        facts["least_probabilities"] = json.dumps(
            {"axes": axes, "values": least.reshape(-1, group.cells).min(axis=0).tolist()}
        )
    return coordinates, facts | ({"points": group.points} if group.uses_points else {})
