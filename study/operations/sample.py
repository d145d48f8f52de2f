"""`svmstudy.sample`: the data that a study trains on, with no store."""

from typing import Any

from ..components import coerce
from ..errors import InputError, require, unknown
from ..numerics import FloatArray, IntArray
from ..spec import limits
from ..spec.load import ScenarioLike, load_scenario
from ..spec.model import Group
from ..spec.parts import points_of
from ..spec.places import normal_label


def sample(
    scenario: ScenarioLike, distribution: str, *, n: int, replicate: int, **cell: Any
) -> tuple[FloatArray, IntArray]:
    """The training sample that every method of a study gets, with any contamination.

    Parameters
    ----------
    scenario
        A shipped name, a path, a dict or a Scenario.
    distribution
        Its label.
    n, replicate
        Which sample. Replicates count from 0, and neither need be among the scenario's own.
    **cell
        A value of each swept distribution parameter, as in ``dist_a=0.55``.

    Returns
    -------
    x : ndarray
        With the shape (n, dimension), before any `standardize`. A sparse table gives a CSR array.
    y : ndarray
        -1 and +1 for two classes, and else 0 to k - 1.

    Examples
    --------
    >>> x, y = sample("lin2002", "tent", n=33, replicate=0)
    >>> x.shape
    (33, 1)
    """
    groups = {group.path.partition("/")[0]: group for group in load_scenario(scenario).groups}
    if (group := groups.get(normal_label(str(distribution)))) is None:
        raise InputError(unknown("distribution", distribution, groups))
    n = coerce(n, int)
    number = coerce(replicate, int)
    require(2 <= n <= limits.SAMPLE_SIZE, f"n must be from 2 to {limits.SAMPLE_SIZE:,}, got {n}")
    require(number >= 0, f"replicates count from 0, got {number}")
    drawn = group.replicate(cell_index(group, cell), n, number)
    drawn.source.check_size(n)
    x, labels = drawn.sample[:2]
    return x.copy(), 2 * labels - 1 if drawn.source.classes == 2 else labels


def cell_index(group: Group, given: dict[str, Any]) -> int:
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
