"""The means of a store, one for each place in it, from which a paper's table is laid out."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from svmstudy.errors import require, unknown
from svmstudy.numerics import FloatArray

from ..estimates.datasets import cells, values_of
from ..estimates.meanings import label_titles, parameter_of, renamed, title_of
from ..estimates.means import summarize
from .layout import Label
from .views import GroupView, set_apart

LABELS = ("distribution", "method", "rule")
SOURCE_PARTS = ("distribution", "design", "cost", "outliers")


@dataclass(frozen=True, eq=False)
class Entry:
    """`place` has the labels, the metric and the dimensions. `scores` has one for each replicate,
    and `ran` counts the replicates that ran, whether or not they gave a score."""

    view: GroupView
    place: dict[str, Any]
    titles: dict[str, str]  # of the labels and the metric
    estimate: float
    se: float
    replicates: int
    ran: int
    inexact: int
    scores: FloatArray

    @property
    def metric(self) -> str:
        return str(self.place["metric"])

    def at(self, factors: Sequence[str]) -> tuple[Any, ...]:
        return tuple(self.place.get(name) for name in factors)

    def label(self, factor: str) -> Label:
        value = self.place.get(factor)
        number = f"{value:.6g}" if isinstance(value, float) else "" if value is None else str(value)
        return Label(value, self.titles.get(factor, number))


class Factor(NamedTuple):
    """What a place varies by. `side` is "source", "setting", "competitor" or "metric"."""

    title: str
    side: str


def labels_of(view: GroupView) -> dict[str, str]:
    return dict(zip(LABELS, view.path.split("/"), strict=False))


def entries_of(view: GroupView, metric: str) -> Iterator[Entry]:
    values = values_of(view.tuned, metric).compute()
    dimensions = [str(name) for name in values.dims if name != "replicate"]
    found = summarize(view.tuned, metric)
    found["ran"] = values_of(view.tuned, "status").count("replicate").compute()
    dimensions += [str(name) for name in found["ran"].dims if name not in dimensions]
    sizes = {name: view.tuned.sizes[name] for name in dimensions}
    counts = ("estimate", "se", "replicates", "ran", "inexact")
    columns = [found[name].variable.set_dims(sizes).values.ravel().tolist() for name in counts]
    count = values.sizes["replicate"]
    scores = values.variable.set_dims(sizes | {"replicate": count}).values.reshape(-1, count)
    place = labels_of(view) | {"metric": metric}
    titles = label_titles(view.whole, view.path) | {"metric": title_of(view.whole, metric)}
    for cell, *numbers in zip(cells(view.tuned, dimensions), *columns, scores, strict=True):
        yield Entry(view, place | cell, titles, *numbers)


def factors_of(entries: Sequence[Entry]) -> dict[str, Factor]:
    """In the order in which a table nests them."""
    sides = {"distribution": "source", "method": "competitor", "rule": "competitor"}
    sides |= {"metric": "metric", "n": "setting"}
    whole = entries[0].view.whole
    factors = {name: Factor(title_of(whole, name), side) for name, side in sides.items()}
    for entry in entries:
        for name in (name for name in entry.place if name not in factors):
            part, _, role = parameter_of(entry.view.whole, name)
            side = "setting" if role == "within" else "competitor"
            side = "source" if part in SOURCE_PARTS else side
            factors[name] = Factor(title_of(entry.view.whole, name), side)
    order = ["source", "setting", "metric", "competitor"]
    return dict(sorted(factors.items(), key=lambda item: order.index(item[1].side)))


def known_factors(views: Sequence[GroupView]) -> list[str]:
    dimensions = (str(name) for view in views for name in view.whole.dims if name != "replicate")
    return [*dict.fromkeys([*LABELS, "metric", *dimensions])]


def narrowed(
    views: Sequence[GroupView], where: Mapping[str, Sequence[Any]], keep: Collection[str] = ()
) -> list[GroupView]:
    """Only the labels and values in `where`. Its dimensions and those in `keep` are not tuned.

    A group that lacks one of those dimensions stays.
    """
    for name, wanted in where.items():
        values = [*dict.fromkeys(value for view in views for value in _values(view, name))]
        for value in wanted:
            require(positions(values, [value]), unknown(name, value, map(str, values)))
    healths: dict[str, xr.Dataset] = {}
    found = (_narrowed(view, where, keep, healths) for view in views)
    return [view for view in found if view]


def _values(view: GroupView, factor: str) -> list[Any]:
    if factor in LABELS:
        return [label for name, label in labels_of(view).items() if name == factor]
    return view.whole[factor].values.tolist() if factor in view.whole.dims else []


def positions(values: Sequence[Any], wanted: Sequence[Any]) -> list[int]:
    """A number may be given as text, and to the six digits that a table shows."""
    found = set()
    for given in wanted:
        hits = [i for i, value in enumerate(values) if value == given or str(value) == str(given)]
        found |= {*(hits or (i for i, value in enumerate(values) if _is_near(value, given)))}
    return sorted(found)


def _is_near(value: Any, given: Any) -> bool:
    try:
        tolerance = 5e-6 if isinstance(value, float) else 0
        return not isinstance(value, str) and math.isclose(value, float(given), rel_tol=tolerance)
    except (TypeError, ValueError):
        return False


def _narrowed(
    view: GroupView,
    where: Mapping[str, Sequence[Any]],
    keep: Collection[str],
    healths: dict[str, xr.Dataset],
) -> GroupView | None:
    whole = view.whole
    for name, wanted in where.items():
        if values := _values(view, name):
            if not (chosen := positions(values, wanted)):
                return None
            whole = whole if name in LABELS else whole.isel({name: np.array(chosen)})
    for name in {*where, *keep} & {*map(str, whole.dims)}:
        if parameter_of(whole, name).role == "tuned":
            kept = whole[name].assign_attrs(role="kept").variable
            whole = set_apart(whole.assign_coords({name: kept}))
    if taken := {"rule", "best"} & {*map(str, whole.dims)}:
        whole = renamed(whole, taken)
    return view if whole is view.whole else replace(view, whole=whole, healths=healths)
