"""Reads a `[distributions.LABEL]` table, and tries each of its cells."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ..components import normal_name, parameters_of
from ..distributions import DISTRIBUTIONS
from ..distributions.covariance import CORRELATIONS
from ..errors import InputError, require
from ..sources import Sampling, source_for
from . import limits
from .data import is_labelled_table, names_data, table_part, with_data_read, with_test_data_read
from .distribution import (
    NO_CONSTANTS,
    TEST,
    UNIT_CUBE,
    DistributionSpec,
    Outliers,
    Shift,
    defaults_of,
)
from .formulas import (
    CLASS_KEYS,
    FORMULA_KEYS,
    OF_CLASS,
    read_classes,
    read_formula,
    read_where,
    with_listed_dimension,
    with_named_variables,
)
from .own_code import CodeFinder, located
from .own_code.objects import accepted_keys
from .parts import (
    Part,
    cell_count,
    find_object,
    points_of,
    read_constants,
    read_part,
    report_unused,
)
from .places import Place
from .sampling import (
    OPTION_KEYS,
    read_cost,
    read_design,
    read_options,
    read_share,
    read_shares,
    read_sizes,
)
from .schedules import Schedule, formulas_of

COMMON_KEYS = ("design", "cost", "sampling_shares")
# These go to a user's own class or function if it has a parameter of the same name.
YIELDING_KEYS = ("correlation", *OPTION_KEYS, "outliers", "n", "title", "where", "test")
OF_X = ("design", "correlation", "where")  # those of them that `test` may give


def read_distribution(
    given: Any, place: Place, finder: CodeFinder, sizes: tuple[int, ...] = ()
) -> DistributionSpec | None:
    """`sizes` are the scenario's."""
    mistakes, constants = len(place.found), NO_CONSTANTS
    given = place.table(given) if hasattr(given, "keys") else {"name": given}
    if not _is_own_key("constants", given, place, finder):
        constants = read_constants(given, "dist_", place)
        given.pop("constants", None)
    given = with_named_variables(given, ["n", *constants.parameters])
    with formulas_of(["n", *constants.parameters]):
        spec = _read_distribution(given, place, finder)
    if spec is None or len(place.found) > mistakes:
        return None
    spec = replace(spec, constants=constants, sizes=spec.n or sizes)
    report_unused(constants, spec.schedules.values(), place)
    if spec.sizes or not spec.schedules:  # else "n" is missing, and a message says so
        _check_cells(spec, place)
    return spec if len(place.found) == mistakes and (spec.sizes or not spec.schedules) else None


def _read_distribution(
    given: dict[str, Any], place: Place, finder: CodeFinder, prefix: str = ""
) -> DistributionSpec | None:
    """`prefix` starts the name of each swept dimension."""
    mistakes, table = len(place.found), dict(given)
    if callable(table.get("p")) and "name" not in table:
        table["name"] = table.pop("p")
    if (with_rows := with_data_read(table, place, finder.folder)) is None:
        return None
    as_given, table = table, with_listed_dimension(with_rows)
    if _has_huge_matrix(table):
        (place / "covariances").report(
            f"a matrix may have {limits.COVARIANCE_ROWS:,} rows. Beyond that, use "
            '"correlation" or "noise_features"'
        )
        return None
    keys = [*COMMON_KEYS, *(k for k in YIELDING_KEYS if not _is_own_key(k, table, place, finder))]
    common = {key: table[key] for key in keys if key in table}
    own = {key: value for key, value in table.items() if key not in keys}
    family, p = _read_family(own, [*keys, *["constants"] * (not prefix)], prefix, place, finder)
    design, correlation, where = _read_law_of_x(common, own, prefix, place, finder)
    if "design" in common and family and family.code:
        design = design or UNIT_CUBE
    rows = len(own["data"]) if is_labelled_table(own) and "test" in common else None

    def read(key: str, reader: Callable[[Any, Place], Any]) -> Any:
        return reader(common[key], place / key) if key in common else None

    beside = (
        design,
        read("cost", read_cost),
        read("sampling_shares", read_shares),
        correlation,
        read_options(common, prefix + "dist_", place),
        read("outliers", lambda given, at: _read_outliers(given, family, at, finder, prefix)),
        read("n", lambda given, at: read_sizes(given, at, rows)) or (),
        where,
    )
    if family is None or len(place.found) > mistakes:
        return None
    test = None
    if "test" in common:
        at = place / "test"
        changes = with_test_data_read(at.table(common["test"]), as_given, table, at, finder.folder)
        if changes is not None and len(place.found) == mistakes:
            test = _read_test(changes, own, family, at, finder)
    if len(place.found) > mistakes:
        return None
    return DistributionSpec(family, p, *beside, test)


def _read_family(
    own: dict[str, Any], keys: list[str], prefix: str, place: Place, finder: CodeFinder
) -> tuple[Part | None, Any]:
    """With its p, if that is a formula. `keys` are those that may stand beside its own."""
    prefix += "dist_"
    if "name" in own:
        return read_part(own, DISTRIBUTIONS, prefix, place, finder, keys), None
    if "classes" in own:
        return read_classes(place.table(own, [*CLASS_KEYS, *keys]), prefix, place), None
    if "data" in own:
        return table_part(own, keys, place), None
    own = place.table(own, [*FORMULA_KEYS, *keys, "name", "classes", "data"])
    return read_formula(own, prefix, place)


def _read_law_of_x(
    common: dict[str, Any], own: dict[str, Any], prefix: str, place: Place, finder: CodeFinder
) -> tuple[Part | None, Part | None, str | None]:
    """The design, the correlation and the condition."""
    design, correlation, where = None, None, None
    if "design" in common:
        design = read_design(common["design"], prefix + "design_", place / "design")
    if "correlation" in common:
        given, at = common["correlation"], place / "correlation"
        correlation = read_part(given, CORRELATIONS, prefix + "correlation_", at, finder)
    if "where" in common:
        parameters = {} if "name" in own else own.get("parameters")
        where = read_where(common["where"], parameters, place / "where")
    return design, correlation, where


def _read_test(
    changes: dict[str, Any], own: dict[str, Any], host: Part, place: Place, finder: CodeFinder
) -> Shift | None:
    """`own` are the keys of the training family, `host`."""
    mistakes = len(place.found)
    if not changes:
        place.report("give the keys that differ in the test population")
    if callable(changes.get("p")) and "name" not in changes:
        changes["name"] = changes.pop("p")
    if "name" in changes and changes["name"] == own.get("name"):
        del changes["name"]

    def is_ours(key: str) -> bool:
        named = {"name": own.get("name", "")} | changes
        return key in changes and (key in COMMON_KEYS or not _is_own_key(key, named, place, finder))

    for key in filter(is_ours, (*COMMON_KEYS, *YIELDING_KEYS)):
        if key not in OF_X:
            place.report(f'"{key}" belongs to the distribution, and not to its test population')
    common = {key: changes.pop(key) for key in [*filter(is_ours, OF_X)]}
    if len(place.found) > mistakes:
        return None
    is_new = "name" in changes or ("name" in own and any(map(is_ours, ("p", "classes"))))
    inherits: Any = "parameters"
    if is_new:
        inherits = "dimension" if _takes_dimension(changes) else None
        whole = ({"dimension": sorted(_dimensions(host)) or 1} if inherits else {}) | changes
    else:
        whole = _overlaid(own, changes)
    family, p = _read_family(whole, [*OF_X], TEST, place, finder)
    design, correlation, where = _read_law_of_x(common, whole, TEST, place, finder)
    if design and design.name == "equidistant":
        (place / "design").report('scores are integrals over a law, so write "uniform"')
    if family is None or len(place.found) > mistakes:
        return None
    if "name" not in whole:
        named = re.findall(
            r"\w+", repr([p, whole.get("classes"), where, [*own.get("parameters", ())]])
        )
        for name in sorted({*changes.get("parameters", ())} - {*named}):
            place.report(f'no formula names the parameter "{name}"')
    design = design or (UNIT_CUBE if "design" in common else None)
    keys = [*changes, *["code"] * is_new, *["name"] * is_labelled_table(whole)]
    stated = [*changes] if "name" in whole else [*changes, *changes.get("parameters", ())]
    # A value is kept even if it is the family's default, since the training one may not be.
    values = family.parameters if family.code else defaults_of(family.factory) | family.parameters
    kept = {
        key: value
        for key, value in values.items()
        if key in stated or ("classes" in changes and OF_CLASS.match(key))
    }
    family = replace(family, parameters=kept)
    return Shift(tuple(keys), inherits, family, p, design, correlation, where)


def _overlaid(own: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A family's keys with some changed. The `parameters` of formulas change one by one."""
    if "name" in own:
        return own | changes
    gone = ("classes", "shares") if "p" in changes else ("p",) if "classes" in changes else ()
    whole = {key: value for key, value in own.items() if key not in gone} | changes
    if hasattr(changes.get("parameters"), "keys"):
        whole["parameters"] = {**own.get("parameters", {}), **changes["parameters"]}
    return whole


def _is_own_key(key: str, table: dict[str, Any], place: Place, finder: CodeFinder) -> bool:
    name = table.get("name", "")
    if key in table and not (isinstance(name, str) and ":" not in name):
        with suppress(InputError):  # reading the name will say what
            found = find_object(name, finder)[1]
            accepted = accepted_keys(found)
            if accepted is None and key not in parameters_of(found):
                place.warn(f'your code takes any keyword, so it gets "{key}", and we do not use it')
            return accepted is None or key in accepted
    return False


def _has_huge_matrix(table: dict[str, Any]) -> bool:
    """Of a built-in family, ahead of the seconds that it takes to read and factor it."""
    with suppress(LookupError, TypeError, ValueError):  # reading it will say what
        if isinstance(table["name"], str) and ":" not in table["name"]:
            rows = (c for c in table["covariances"] if hasattr(c, "__len__") and np.ndim(c[0]))
            return any(len(matrix) > limits.COVARIANCE_ROWS for matrix in rows)
    return False


def _read_outliers(
    given: Any, host: Part | None, place: Place, finder: CodeFinder, prefix: str
) -> Outliers | None:
    table = place.table(given)
    if not hasattr(given, "keys") or host is None:
        return None
    if names_data(table):
        place.report("outliers cannot come from a table, whose rows may also be tested on")
        return None
    share = read_share(table, prefix + "outliers_", place)
    table.pop("share", None)
    for key in ("n", "cost", "title", "test"):
        if key in table and not _is_own_key(key, table, place, finder):
            place.report(f'outliers take no "{key}"')
    if _takes_dimension(table) and len(dimensions := _dimensions(host)) == 1:
        table.setdefault("dimension", *dimensions)
    law = _read_distribution(table, place, finder, prefix + "outliers_")
    if law and not law.schedules:
        _check_cells(law, place)
    return Outliers(share, law) if law else None


def _takes_dimension(table: dict[str, Any]) -> bool:
    name = table.get("name")
    if name is None:
        return not callable(table.get("p"))
    factory = isinstance(name, str) and DISTRIBUTIONS.factories.get(normal_name(name))
    return bool(factory and "dimension" in parameters_of(factory))


def _dimensions(family: Part) -> set[Any]:
    """Empty if the family has a mistake, which checking its cells will report."""
    if isinstance(given := family.parameters.get("dimension"), Schedule):
        return {given.written}
    with suppress(Exception):
        built = (family.build(point) for point in points_of(family.axes))
        return {source_for(each, Sampling()).dimension for each in built}
    return set()


def _check_cells(spec: DistributionSpec, place: Place) -> None:
    cells = cell_count(spec.axes)
    if cells > limits.SWEEP_CELLS:
        place.report(f"the sweeps make {cells:,} cells, past the limit of {limits.SWEEP_CELLS:,}")
        return
    if len(spec.axes) < sum(len(part.axes) for _, part in spec.parts):
        place.report("a swept parameter has the name of a swept key. Rename the parameter")
        return
    sizes = spec.sizes if spec.follows_n else [None]
    for n, (cell, point) in product(sizes, enumerate(points_of(spec.axes))):
        try:
            classes = spec.source(cell, n).classes
            require(2 <= classes <= limits.CLASSES, f"there must be 2 to {limits.CLASSES} classes")
            for caution in spec.source(cell, n).cautions():
                place.warn(caution)
        except Exception as error:
            if not spec.has_own_code and not isinstance(error, InputError):
                raise
            cause = error if isinstance(error, InputError) else f"your code raised {located(error)}"
            at_fault = place / "p" if spec.p and str(error).startswith("prob") else place
            cause = f"at n = {n:,}: {cause}" if n else cause
            at_fault.report(f"{cause} (with {point})" if point else cause)
            return
