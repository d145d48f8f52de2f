"""The same distribution or method on other grids: as a store holds it, widened, or in part."""

import inspect
import json
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any, Generic, TypeVar

from ..components import coerce, parameters_of
from ..errors import InputError
from .distribution import DistributionSpec, Outliers, defaults_of
from .grids import Grid, plain
from .method import MethodSpec
from .model import Group
from .own_code.objects import accepted_keys
from .parts import Axes, Part
from .sampling import OPTION_KEYS

Spec = TypeVar("Spec", DistributionSpec, MethodSpec)
Table = Mapping[str, Any]
Values = tuple[Any, ...]
# What is left out of a canonical form, where no signature says it.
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

    def edit(slot: str, part: Part, table: Table) -> Part:
        changed = {
            name.removeprefix(part.prefix): grids[name][0] if name in scalars else Grid(grids[name])
            for name in part.axes.keys() & grids.keys()
        }
        return _with_parameters(part, part.parameters | changed)

    distribution, method = _edited(group.distribution, {}, edit), _edited(group.method, {}, edit)
    return replace(group, distribution=distribution, method=method)


def _edited(spec: Spec, table: Table, edit: Callable[[str, Part, Table], Part]) -> Spec:
    """`edit` is given the name of each part, the part, and what `table` holds of it."""
    changed: dict[str, Any] = {}
    for slot in (each.name for each in fields(spec)):
        if isinstance(part := getattr(spec, slot), Part):
            changed[slot] = edit(slot, part, _parameters_in(table, slot, spec))
        elif isinstance(part, Outliers):
            inner = table.get(slot, {})
            share = edit("share", part.share, {"share": inner.get("share")})
            changed[slot] = Outliers(share, _edited(part.law, inner, edit))
    # An unchanged spec keeps what it has cached, and stays shared between groups.
    same = all(part == getattr(spec, slot) for slot, part in changed.items())
    return spec if same else replace(spec, **changed)


def _with_parameters(part: Part, parameters: dict[str, Any]) -> Part:
    same = repr(parameters) == repr(part.parameters)  # == would take 1 for 1.0
    return part if same else replace(part, parameters=parameters)


def _parameters_in(table: Table, slot: str, spec: DistributionSpec | MethodSpec) -> Table:
    """Undoes `canonical` for one part."""
    part = getattr(spec, slot)
    if isinstance(spec, MethodSpec) and part.name in ("lambda", "n_lambda", "C"):
        return dict.fromkeys(part.parameters, table.get(part.name))
    if isinstance(spec, DistributionSpec) and slot in ("family", "options"):
        family = spec.family
        taken = accepted_keys(family.found) if family.code else []
        options = {key for key in OPTION_KEYS if taken is not None and key not in taken}
        found = {key: table[key] for key in table if (key in options) == (slot == "options")}
        if slot == "family" and not family.code:
            found |= {"dimension": found.get("dimension", 1)} if spec.p else {}
            found |= table.get("parameters", {})
            for label, law in enumerate(table.get("classes", ())):
                found |= {f"class{label}_{key}": value for key, value in law["design"].items()}
        return found
    own = table.get("lambda" if part.name == "schedule" else slot)
    return own if isinstance(own, dict) else {}


def _default(slot: str, part: Part, key: str) -> Values:
    """Empty if there is none that a grid could hold."""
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


@dataclass(frozen=True)
class Comparison(Generic[Spec]):
    """A scenario's `spec` beside the canonical form of a stored one, and that one's dimensions."""

    spec: Spec
    stored: Table
    dimensions: Collection[str]

    def as_stored(self) -> Spec:
        """With the stored values of each grid that can grow, so that only other changes remain."""

        def edit(slot: str, part: Part, table: Table) -> Part:
            parameters = dict(part.parameters)
            for key, old, _ in self._growing(slot, part, table):
                parameters[key] = Grid(old) if len(old) > 1 else old[0]
                if key not in table and slot != "correlation":
                    del parameters[key]
            return _with_parameters(part, parameters)

        return _edited(self.spec, self.stored, edit)

    def widened(self) -> tuple[Spec, Axes]:
        """With the values of both, and the stored values of each of its grids."""
        before: Axes = {}

        def edit(slot: str, part: Part, table: Table) -> Part:
            parameters = dict(part.parameters)
            for key, old, whole in self._growing(slot, part, table):
                parameters[key], before[part.prefix + key] = Grid(whole), old
            return _with_parameters(part, parameters)

        return _edited(self.spec, self.stored, edit), before

    def _growing(self, slot: str, part: Part, table: Table) -> Iterator[tuple[str, Values, Values]]:
        """Each parameter that is a grid on either side, with its stored values and all values."""
        if part.code and table.get("code") != part.code:
            return
        for key in {*table, *part.parameters}:
            given, stored = part.parameters.get(key), table.get(key)
            if part.prefix + key in self.dimensions and isinstance(stored, list):
                old = tuple(stored)
            elif isinstance(given, Grid):
                listed = stored if part.code and isinstance(stored, list) else [stored]
                old = tuple(listed) if key in table else _default(slot, part, key)
            else:
                continue
            new = (given,) if key in part.parameters else _default(slot, part, key)
            if whole := united(old, given.values if isinstance(given, Grid) else new):
                yield key, old, whole


def united(old: Values, given: Values) -> Values:
    """Empty if `given` is another grid altogether, or has a stored number in another type."""
    stored, listed = {*map(as_text, old)}, {*map(as_text, given)}
    unlisted = [value for value in old if as_text(value) not in listed]
    new = [value if as_text(value) in stored else _rounded_to(unlisted, value) for value in given]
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


def _rounded_to(stored: Iterable[Any], value: Any) -> Any:
    """Two ways to compute one value of a range may differ in the last bits."""
    floats = (each for each in stored if type(each) is type(value) is float)
    return next((each for each in floats if math.isclose(each, value, rel_tol=1e-13)), value)
