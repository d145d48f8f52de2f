"""`until` and `widen`: when a study has replicates enough, and how far its grids may grow."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from . import limits
from .metrics import metric_name
from .places import Place

if TYPE_CHECKING:
    from .model import Group

ERRORS = ("relative_error", "absolute_error")
DEFAULT_MOST = 10_000
DEFAULT_WIDEN = 16


@dataclass(frozen=True)
class Until:
    """One of the errors is set. With no `metric`, each group has its main score."""

    metric: str | None = None
    relative_error: float | None = None
    absolute_error: float | None = None
    most: int = DEFAULT_MOST

    def table(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    def metric_of(self, group: "Group") -> str:
        return self.metric or ("excess_risk" if group.distribution.source(0).knows_p else "risk")


def read_until(given: Any, groups: Sequence["Group"], least: int, place: Place) -> Until:
    table = place.table(given, ["metric", *ERRORS, "most"])
    errors = {key: place.read(table, key, float) for key in ERRORS if key in table}
    if len(errors) != 1 and isinstance(given, Mapping):
        place.report('give one of "relative_error" and "absolute_error"')
    for key, error in errors.items():
        if error is not None and error <= 0:
            (place / key).report(f"must be positive, got {error:g}")
        elif error is not None and error >= 1 and key == "relative_error":
            (place / key).report(f"it is a share of the mean, such as 0.03 for 3%; got {error:g}")
    most = place.count(table, "most", 1, limits.REPLICATES, max(DEFAULT_MOST, least))
    if most < least:
        (place / "most").report(f'must be at least "replicates", which is {least:,}; got {most:,}')
    metric = None
    if (named := place.read(table, "metric", str, None)) is not None:
        with (place / "metric").checking():
            metric = metric_name(named, [name for g in groups for name in g.method.own_metrics])
    return Until(metric, **errors, most=most)


def read_widen(given: Any, place: Place) -> int:
    """How many values each end of a tuned grid may gain."""
    if isinstance(given, bool):
        return DEFAULT_WIDEN * given
    if not (isinstance(given, int) and 0 <= given <= limits.GRID_VALUES):
        place.report(f"expected true, false or how many values an end may gain; got {given!r:.80}")
        return 0
    return given
