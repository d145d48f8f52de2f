"""The same group on other grids: as a store holds it, with the values of both, or in part."""

import inspect
import json
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, TypeVar

from ..components import coerce, parameters_of
from ..errors import InputError
from .distribution import TEST, DistributionSpec, Outliers, Shift, defaults_of
from .grids import Grid, plain
from .method import MethodSpec
from .metrics import estimates_p, field_named_by
from .model import Group
from .own_code.objects import accepted_keys
from .parts import Axes, Part
from .schedules import Schedule

Spec = TypeVar("Spec", DistributionSpec, MethodSpec, Shift)
Values = tuple[Any, ...]
Edit = Callable[[str, Part], dict[str, Any]]  # from a part's slot and the part to its parameters
LEFT_OUT = object()  # of a canonical form, as a default is
# Defaults that no signature states.
UNSIGNED_DEFAULTS = {
    ("design", "loc"): (0.0,),
    ("design", "scale"): (1.0,),
    ("correlation", "rho"): (0.0,),
}


def as_text(value: Any) -> str:
    """Unlike ==, it tells 1 from 1.0, as some estimators do."""
    return json.dumps(value, sort_keys=True)


def with_grids(group: Group, grids: Axes, scalars: Collection[str] = ()) -> Group:
    """The group with these values in grids that it has. The `scalars` cease to be dimensions.

    Other grids stay grids even with one value, so that each cell keeps its samples.
    """

    def edit(_: str, part: Part) -> dict[str, Any]:
        return part.parameters | {
            name.removeprefix(part.prefix): grids[name][0] if name in scalars else Grid(grids[name])
            for name in part.axes.keys() & grids.keys()
        }

    return _edited(group, edit)


def _edited(group: Group, edit: Edit) -> Group:
    distribution, method = _edited_spec(group.distribution, edit), _edited_spec(group.method, edit)
    return replace(group, distribution=distribution, method=method)


def _edited_spec(spec: Spec, edit: Edit) -> Spec:
    def edited(slot: str, part: Part) -> Part:
        parameters = edit(slot, part)
        same = repr(parameters) == repr(part.parameters)  # == would take 1 for 1.0
        return part if same else replace(part, parameters=parameters)

    changed: dict[str, Any] = {}
    for slot in (each.name for each in fields(spec)):
        if isinstance(part := getattr(spec, slot), Part):
            changed[slot] = edited(slot, part)
        elif isinstance(part, Outliers):
            changed[slot] = Outliers(edited("share", part.share), _edited_spec(part.law, edit))
        elif isinstance(part, Shift):
            changed[slot] = _edited_spec(part, edit)
    # An unchanged spec keeps what it has cached, and stays shared between groups.
    same = all(part == getattr(spec, slot) for slot, part in changed.items())
    return spec if same else replace(spec, **changed)


@dataclass(frozen=True)
class Overlap:
    """A scenario's group beside the canonical form of a stored one, and that one's dimensions."""

    group: Group
    stored: Mapping[str, Any]
    dimensions: Collection[str]

    @cached_property
    def as_stored(self) -> Group:
        """The scenario's group with the stored grids and metrics, as far as those can grow into its
        own. It has the stored canonical form unless something else has changed."""

        def edit(slot: str, part: Part) -> dict[str, Any]:
            parameters = dict(part.parameters)
            for key, old, _ in self._growing(slot, part):
                parameters[key] = Grid(old) if len(old) > 1 else old[0]
                left_out = self._stored_values[_mark(slot, part, key)] is LEFT_OUT
                if left_out and slot != "correlation":  # whose rho must always be given
                    del parameters[key]
            return parameters

        group, listed = _edited(self.group, edit), self._stored_metrics
        held = {field_named_by(name) for name in listed if ":" in name}
        own = {name: part for name, part in group.method.own_metrics.items() if name in held}
        names = (*(name for name in listed if ":" not in name), *own)
        method = replace(group.method, metrics=names, own_metrics=own)
        if not estimates_p(listed):  # then Platt's scaling has touched nothing that is stored
            method = replace(method, platt="probability" in self.stored["method"])
        return replace(group, method=method)

    @cached_property
    def widened(self) -> tuple[Group, Axes]:
        """With all that the scenario or the store has, and the stored values of each grid."""
        held: Axes = {}

        def edit(slot: str, part: Part) -> dict[str, Any]:
            parameters = dict(part.parameters)
            for key, old, whole in self._growing(slot, part):
                parameters[key], held[part.prefix + key] = Grid(whole), old
            return parameters

        group = _edited(self.group, edit)
        built_in = (name for name in self._stored_metrics if ":" not in name)
        metrics = tuple(dict.fromkeys([*group.method.metrics, *built_in]))
        return replace(group, method=replace(group.method, metrics=metrics)), held

    @property
    def _stored_metrics(self) -> list[str]:
        return list(self.stored["method"].get("metrics", ["default"]))

    def _growing(self, slot: str, part: Part) -> Iterator[tuple[str, Values, Values]]:
        """Each parameter that is a grid on either side, with its stored values and all values."""
        for key in self._grid_keys(slot, part):
            if (mark := _mark(slot, part, key)) not in self._stored_values:
                continue
            given, stored = part.parameters.get(key), self._stored_values[mark]
            if isinstance(given, Schedule):  # a formula is no value of a grid
                continue
            if part.prefix + key in self.dimensions and isinstance(stored, list):
                old = tuple(stored)
            elif not isinstance(given, Grid):
                continue
            elif stored is LEFT_OUT:
                old = _default(slot, part, key)
            else:  # for own code, a value that is a list stands in a second list
                old = tuple(stored) if part.code and isinstance(stored, list) else (stored,)
            new = (given,) if key in part.parameters else _default(slot, part, key)
            if whole := united(old, given.values if isinstance(given, Grid) else new):
                yield key, old, whole

    def _grid_keys(self, slot: str, part: Part) -> list[str]:
        """The part's parameters that are grids in the scenario, or may be in the store."""

        def is_taken(key: str) -> bool:
            if part.code:
                return (known := accepted_keys(part.found)) is None or key in known
            return bool(_default(slot, part, key))

        stored = [d.removeprefix(part.prefix) for d in self.dimensions if d.startswith(part.prefix)]
        keys = {key for key, value in part.parameters.items() if isinstance(value, Grid)}
        return sorted(keys | {key for key in stored if key in part.parameters or is_taken(key)})

    @cached_property
    def _stored_values(self) -> dict[str, Any]:
        """By mark. The group is spelt with a mark in place of each grid, and whatever the stored
        form has in that place is the stored value. So nothing here knows how a spec is spelt."""

        def edit(slot: str, part: Part) -> dict[str, Any]:
            keys = self._grid_keys(slot, part)
            return part.parameters | {key: _mark(slot, part, key) for key in keys}

        marked = _edited(self.group, edit)
        form = {"distribution": marked.distribution.spelled(), "method": marked.method.canonical()}
        return dict(_at_marks(form, self.stored))


def _mark(slot: str, part: Part, key: str) -> str:
    return f"\0{slot} {part.prefix}{key}"


def _at_marks(marked: Any, stored: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(marked, str) and marked.startswith("\0"):
        yield marked, stored
    elif isinstance(marked, list) and isinstance(stored, list):
        for pair in zip(marked, stored, strict=False):
            yield from _at_marks(*pair)
    elif isinstance(marked, dict):
        stored = stored if isinstance(stored, Mapping) else {}
        is_own = ":" in str(marked.get("name"))
        if not is_own or marked.get("code") == stored.get("code"):  # other code may not take them
            for key, inner in marked.items():
                yield from _at_marks(inner, stored.get(key, LEFT_OUT))


def _default(slot: str, part: Part, key: str) -> Values:
    """Empty if there is none that a grid could hold."""
    if part.prefix == TEST + "dist_":  # what the test leaves out is as in training
        return ()
    if not part.code:
        known = parameters_of(part.factory).get(key)
        if known is None or known.default is known.empty:
            return UNSIGNED_DEFAULTS.get((slot, key), ())
        return (coerce(known.default, known.annotation),)
    if inspect.isclass(part.found) or inspect.isfunction(part.found):
        defaults = defaults_of(part.found)
    else:
        defaults = part.found.get_params() if hasattr(part.found, "get_params") else {}
    with suppress(InputError, KeyError):
        return (plain(defaults[key]),)
    return ()


def united(old: Values, given: Values) -> Values:
    """Empty if `given` is another grid altogether, or has a stored number in another type."""
    stored, listed = {*map(as_text, old)}, {*map(as_text, given)}
    unlisted = [value for value in old if as_text(value) not in listed]
    new = [value if as_text(value) in stored else rounded_to(unlisted, value) for value in given]
    added = [value for value in new if as_text(value) not in stored]
    if len(added) == len(new) or any(value in unlisted for value in added):
        return ()
    if not added:
        return old
    whole = [*{as_text(value): value for value in (*new, *old)}.values()]
    if not {*map(type, whole)} <= {int, float}:
        return tuple(whole)
    led_by = new if len(new) > 1 else old
    return tuple(sorted(whole, reverse=led_by == sorted(led_by, reverse=True)))


def rounded_to(stored: Iterable[Any], value: Any) -> Any:
    """Two ways to compute one value of a range may differ in the last bits."""
    floats = (each for each in stored if type(each) is type(value) is float)
    return next((each for each in floats if math.isclose(each, value, rel_tol=1e-13)), value)
