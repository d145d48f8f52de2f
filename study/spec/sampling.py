"""The keys that any distribution may have beside its own."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ..components import normal_name, require_positive
from ..costs import as_cost_matrix
from ..distributions.designs import Product, ScipyDesign, make_design, shape_names
from ..distributions.rows import RowDesign
from ..errors import require
from . import limits
from .grids import read_parameter, read_values
from .parts import Part, read_arguments
from .places import Place, as_list
from .schedules import read_numbers

CostMatrix = tuple[tuple[float, ...], ...]
ALL_ROWS = "all"


def names_all_rows(given: Any) -> bool:
    return any(isinstance(size, str) and size == ALL_ROWS for size in as_list(given))


def read_sizes(given: Any, place: Place, rows: int | None = None) -> tuple[int, ...]:
    """`rows` is what "all" stands for."""
    with place.checking():
        if names_all_rows(given):
            require(rows, '"all" needs a table with a test file, as in test = { data = "FILE" }')
            given = [rows if size == ALL_ROWS else size for size in as_list(given)]
        sizes = tuple(sorted(read_values(given, int)))
        within = sizes[0] >= 2 and sizes[-1] <= limits.SAMPLE_SIZE
        require(within, f"each size must be from 2 to {limits.SAMPLE_SIZE:,}")
        return sizes
    return ()


def _options(
    fixed_counts: bool = False, noise_features: int = 0, label_noise: float = 0.0
) -> tuple[bool, int, float]:
    require(noise_features >= 0, f"noise_features must not be negative, got {noise_features}")
    require(0 <= label_noise <= 1, f"label_noise must be from 0 to 1, got {label_noise}")
    return fixed_counts, noise_features, label_noise


OPTION_KEYS = ("fixed_counts", "noise_features", "label_noise")


def read_options(table: dict[str, Any], prefix: str, place: Place) -> Part:
    given = {key: table[key] for key in OPTION_KEYS if key in table}
    return _checked(
        Part("options", _options, read_arguments(_options, given, place), prefix), place
    )


def _share(share: float) -> float:
    require(0 <= share <= 1, f"share must be from 0 to 1, got {share}")
    return share


def read_share(table: dict[str, Any], prefix: str, place: Place) -> Part:
    arguments = read_arguments(_share, {key: table[key] for key in {"share"} & {*table}}, place)
    part = Part("share", _share, arguments, prefix)
    return _checked(part, place) if arguments else part


def read_shares(given: Any, place: Place) -> Any:
    with place.checking():
        return read_numbers(given, tuple[float, ...])
    return None


def _checked(part: Part, place: Place) -> Part:
    part.check_cells(place)
    return part


def spelled_design(name: str, arguments: dict[str, Any]) -> Any:
    """A list of laws has their names with commas between them, and arguments such as x2_loc."""
    if "," not in name:
        return {"name": name, **arguments}
    laws = [{"name": each} for each in name.split(",")]
    for key, value in arguments.items():
        coordinate, _, parameter = key.partition("_")
        laws[int(coordinate[1:]) - 1][parameter] = value
    return laws


def build_design(name: str, /, **arguments: float) -> Any:
    if "," not in name:
        return make_design(name, arguments)
    laws = (make_design(law.pop("name"), law) for law in spelled_design(name, arguments))
    uniform = ScipyDesign("uniform", ())
    return Product(tuple(law if isinstance(law, ScipyDesign) else uniform for law in laws))


def _read_laws(given: Sequence[Any], prefix: str, place: Place) -> Part | None:
    """One for each coordinate."""
    mistakes, names = len(place.found), []
    arguments: dict[str, Any] = {}
    for number, entry in enumerate(given, 1):
        at = place / f"x{number}"
        is_table = hasattr(entry, "keys") and "data" in entry
        law = None if is_table else read_design(entry, "", at)
        if is_table or (law and (law.name == "equidistant" or "," in law.name)):
            at.report("a coordinate needs a distribution of scipy.stats")
        names.append(law.name if law else "uniform")
        arguments |= {f"x{number}_{k}": v for k, v in (law.parameters if law else {}).items()}
    if not given:
        place.report("the list is empty")
    if len(place.found) > mistakes:
        return None
    name = ",".join(names)
    return _checked(Part(name, partial(build_design, name), arguments, prefix), place)


def read_design(given: Any, prefix: str, place: Place) -> Part | None:
    """None stands for the default."""
    if isinstance(given, list | tuple):
        one = len(given) == 1
        return read_design(given[0], prefix, place) if one else _read_laws(given, prefix, place)
    if hasattr(given, "dist"):  # a frozen scipy.stats distribution
        keys = [*shape_names(given.dist), "loc", "scale"]
        given = {"name": given.dist.name, **dict(zip(keys, given.args, strict=False)), **given.kwds}
    table = {"name": given} if isinstance(given, str) else place.table(given)
    if "data" in table:  # as Rows, wherever a table may stand
        return Part("table", RowDesign, table)
    name, arguments = place.read(table, "name", str), {}
    for key in table.keys() - {"name"}:
        with (place / key).checking():
            value = read_parameter(table[key], float)
            if (key, value) not in (("loc", 0), ("scale", 1)):
                arguments[key] = value
    if name is None or (normal_name(name) == "uniform" and not arguments):
        return None
    name = "norm" if normal_name(name) == "normal" else normal_name(name)
    if "," in name:
        place.report('list the laws of the coordinates, as in ["norm", "uniform"]')
        return None
    part = Part(name, partial(build_design, name), arguments, prefix)
    return _checked(part, place)


def _binary_cost(false_negative: float = 1.0, false_positive: float = 1.0) -> CostMatrix:
    require_positive("false_negative", false_negative)
    require_positive("false_positive", false_positive)
    return ((0.0, false_positive), (false_negative, 0.0))


def _matrix_cost(matrix: CostMatrix) -> CostMatrix:
    as_cost_matrix(matrix, 2)
    return matrix


def read_cost(given: Any, place: Place) -> Part | None:
    part = None
    if hasattr(given, "keys"):
        arguments = read_arguments(_binary_cost, given, place)
        part = Part("cost", _binary_cost, arguments, "cost_") if arguments else None
    else:
        with place.checking():
            part = Part("cost", _matrix_cost, {"matrix": read_numbers(given, CostMatrix)})
    return _checked(part, place) if part else None
