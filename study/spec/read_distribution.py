"""Reads a `[distributions.LABEL]` table, and tries each of its cells."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..components import normal_name, parameters_of
from ..distributions import DISTRIBUTIONS
from ..distributions.covariance import CORRELATIONS
from ..errors import InputError, require
from ..sources import Sampling, source_for
from . import limits
from .data import names_data, table_part, with_data_read
from .distribution import UNIT_CUBE, DistributionSpec, Outliers
from .formulas import CLASS_KEYS, FORMULA_KEYS, read_classes, read_formula
from .own_code import CodeFinder, located
from .own_code.objects import accepted_keys
from .parts import Part, cell_count, find_object, points_of, read_part
from .problems import Place
from .sampling import OPTION_KEYS, read_cost, read_design, read_options, read_share, read_sizes

COMMON_KEYS = ("design", "cost", "sampling_shares")
# These go to a user's own class or function if it has a parameter of the same name.
YIELDING_KEYS = ("correlation", *OPTION_KEYS, "outliers", "n", "title")


def read_distribution(
    given: Any, place: Place, finder: CodeFinder, prefix: str = ""
) -> DistributionSpec | None:
    """`prefix` starts the name of each swept dimension."""
    mistakes = len(place.found)
    table = place.table(given) if hasattr(given, "keys") else {"name": given}
    if callable(table.get("p")) and "name" not in table:
        table["name"] = table.pop("p")
    if (with_rows := with_data_read(table, place, finder.folder)) is None:
        return None
    table = with_rows
    if _has_huge_matrix(table):
        (place / "covariances").report(
            f"a matrix may have {limits.COVARIANCE_ROWS:,} rows. Beyond that, use "
            '"correlation" or "noise_features"'
        )
        return None
    keys = [*COMMON_KEYS, *(k for k in YIELDING_KEYS if not _is_own_key(k, table, place, finder))]
    common = {key: table[key] for key in keys if key in table}
    own = {key: value for key, value in table.items() if key not in keys}
    family, p = None, None
    if "name" in table:
        family = read_part(own, DISTRIBUTIONS, prefix + "dist_", place, finder, keys)
    elif "classes" in table:
        family = read_classes(place.table(own, [*CLASS_KEYS, *keys]), prefix + "dist_", place)
    elif "data" in table:
        family = table_part(own, keys, place)
    else:
        own = place.table(own, [*FORMULA_KEYS, *keys, "name", "classes", "data"])
        family, p = read_formula(own, prefix + "dist_", place)

    def read(key: str, reader: Callable[[Any, Place], Any]) -> Any:
        return reader(common[key], place / key) if key in common else None

    design = read("design", lambda given, at: read_design(given, prefix + "design_", at))
    if "design" in common and family and family.code:
        design = design or UNIT_CUBE
    beside = (
        design,
        read("cost", read_cost),
        place.read(common, "sampling_shares", tuple[float, ...], None),
        read(
            "correlation",
            lambda given, at: read_part(given, CORRELATIONS, prefix + "correlation_", at, finder),
        ),
        read_options(common, prefix + "dist_", place),
        read("outliers", lambda given, at: _read_outliers(given, family, at, finder, prefix)),
        read("n", read_sizes) or (),
    )
    if family is None or len(place.found) > mistakes:
        return None
    spec = DistributionSpec(family, p, *beside)
    _check_cells(spec, place)
    return spec if len(place.found) == mistakes else None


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
    for key in ("n", "cost", "title"):
        if key in table and not _is_own_key(key, table, place, finder):
            place.report(f'outliers take no "{key}"')
    if _takes_dimension(table) and len(dimensions := _dimensions(host)) == 1:
        table.setdefault("dimension", *dimensions)
    law = read_distribution(table, place, finder, prefix + "outliers_")
    return Outliers(share, law) if law else None


def _takes_dimension(table: dict[str, Any]) -> bool:
    name = table.get("name")
    if name is None:
        return not callable(table.get("p"))
    factory = isinstance(name, str) and DISTRIBUTIONS.factories.get(normal_name(name))
    return bool(factory and "dimension" in parameters_of(factory))


def _dimensions(family: Part) -> set[int]:
    """Empty if the family has a mistake, which checking its cells will report."""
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
    for cell, point in enumerate(points_of(spec.axes)):
        try:
            classes = spec.source(cell).classes
            require(2 <= classes <= limits.CLASSES, f"there must be 2 to {limits.CLASSES} classes")
            for caution in spec.source(cell).cautions():
                place.warn(caution)
        except Exception as error:
            if not spec.has_own_code and not isinstance(error, InputError):
                raise
            cause = error if isinstance(error, InputError) else f"your code raised {located(error)}"
            at_fault = place / "p" if spec.p and str(error).startswith("prob") else place
            at_fault.report(f"{cause} (with {point})" if point else cause)
            return
