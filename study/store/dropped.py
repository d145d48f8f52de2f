"""What a store holds beyond a scenario. It stays, and a user should know."""

from collections.abc import Iterator
from pathlib import Path

from ..spec.model import Scenario
from .catalogue import Catalogue
from .census import census
from .changes import shown
from .growth import widened


def dropped(root: Path, scenario: Scenario) -> Iterator[str]:
    catalogue = Catalogue.read(root)
    short = set()
    for group in scenario.groups:
        arrays, listed = catalogue.arrays(group.path), scenario.sizes(group)
        if {*arrays[0].sizes} - {*listed}:
            rows = (row for row in census(arrays) if row["n"] not in listed)
            short |= {row["n"] for row in rows if row["done"] < row["fits"]}
        for name, values in widened(catalogue, group)[0].axes.items():
            by_itself = group.method.widen and name in group.method.numeric_grids
            if len(values) > len(group.axes.get(name, [None])) and not by_itself:
                yield (
                    f"{group.path} holds more of {name} than the scenario lists: "
                    f"{shown(list(values))}. Summaries and tuning use them all."
                )
    if short:
        yield (
            f"The store also holds n = {', '.join(map(str, sorted(short)))}, with fewer "
            "replicates or grid values. The rest count as not run until the scenario lists those "
            "sizes again."
        )
