"""The keys that any distribution may have beside its own."""

from functools import partial
from typing import Any

from ..components import coerce, normal_name, require_positive
from ..costs import as_cost_matrix
from ..distributions.designs import make_design, shape_names
from ..distributions.rows import RowDesign
from ..errors import require
from . import limits
from .grids import read_parameter, read_values
from .parts import Part, read_arguments
from .problems import Place

Matrix = tuple[tuple[float, ...], ...]


def read_sizes(given: Any, place: Place) -> tuple[int, ...]:
    with place.checking():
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


def _checked(part: Part, place: Place) -> Part:
    part.check_cells(place)
    return part


def _design(name: str, /, **arguments: float) -> Any:
    return make_design(name, arguments)


def read_design(given: Any, prefix: str, place: Place) -> Part | None:
    """None stands for the default."""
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
    part = Part(name, partial(_design, name), arguments, prefix)
    return _checked(part, place)


def _binary_cost(false_negative: float = 1.0, false_positive: float = 1.0) -> Matrix:
    require_positive("false_negative", false_negative)
    require_positive("false_positive", false_positive)
    return ((0.0, false_positive), (false_negative, 0.0))


def _matrix_cost(matrix: Matrix) -> Matrix:
    as_cost_matrix(matrix, 2)
    return matrix


def read_cost(given: Any, place: Place) -> Part | None:
    part = None
    if hasattr(given, "keys"):
        arguments = read_arguments(_binary_cost, given, place)
        part = Part("cost", _binary_cost, arguments, "cost_") if arguments else None
    else:
        with place.checking():
            part = Part("cost", _matrix_cost, {"matrix": coerce(given, Matrix)})
    return _checked(part, place) if part else None
