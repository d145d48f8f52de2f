"""Which factors of a paper's table make its rows, and which its columns."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .entries import Entry, Factor

WIDE = 8  # columns


class Arrangement(NamedTuple):
    rows: list[str]
    columns: list[str]


def varying(entries: Sequence[Entry], factors: Mapping[str, Factor]) -> list[str]:
    return [name for name in factors if count(entries, [name]) > 1]


def count(entries: Sequence[Entry], factors: Sequence[str]) -> int:
    return len({entry.at(factors) for entry in entries})


def arranged(
    entries: Sequence[Entry],
    factors: Mapping[str, Factor],
    rows: list[str] | None,
    columns: list[str] | None,
) -> Arrangement:
    """Every factor that varies gets a place, so that no cell holds two means."""
    if rows is None and columns is None:
        return _default(entries, factors)
    given = [*(rows or ()), *(columns or ())]
    found = Arrangement([*(rows or ())], [*(columns or ())])
    for name in varying(entries, factors):
        if name in given:
            continue
        side = factors[name].side
        parent = {"source": "distribution", "competitor": "method"}.get(side)
        if home := next((axis for axis in found if parent in axis and parent in given), None):
            kin = [i for i, other in enumerate(home) if other == parent or other not in given]
            home.insert(max(i for i in kin if factors[home[i]].side == side) + 1, name)
        elif rows is None or columns is None:
            (found.rows if rows is None else found.columns).append(name)
        elif side in ("metric", "competitor"):
            found.columns.insert(0 if side == "metric" else len(found.columns), name)
        else:
            found.rows.append(name)
    return found


def _default(entries: Sequence[Entry], factors: Mapping[str, Factor]) -> Arrangement:
    """Settings down and methods across, unless that is too wide or leaves one method a row."""
    free = varying(entries, factors)
    settings = [name for name in free if factors[name].side in ("source", "setting")]
    competitors = [name for name in free if factors[name].side == "competitor"]
    metrics = [name for name in free if name == "metric"]
    if count(entries, [*settings, *competitors]) == count(entries, settings):
        others = [name for name in [*settings, *competitors] if name != "n"]
        if others and "n" in free and not metrics and _sizes_fit_across(entries, others):
            return Arrangement(others, ["n"])
        return Arrangement([*others, *(name for name in free if name == "n")], metrics)
    if count(entries, [*metrics, *competitors]) <= WIDE:
        return Arrangement(settings, [*metrics, *competitors])
    if metrics:
        return Arrangement([*settings, *competitors], metrics)
    if count(entries, settings) < count(entries, competitors):
        return Arrangement(competitors, settings)
    return Arrangement(settings, competitors)


def _sizes_fit_across(entries: Sequence[Entry], others: list[str]) -> bool:
    sizes = count(entries, ["n"])
    return sizes <= WIDE and 2 * len(entries) > sizes * count(entries, others)


def ordered(entries: Sequence[Entry], factors: Sequence[str]) -> dict[tuple[Any, ...], Entry]:
    """An entry for each combination of values. Numbers ascend, and text keeps the store's order."""
    first: dict[tuple[Any, ...], Entry] = {}
    for entry in entries:
        first.setdefault(entry.at(factors), entry)
    starts = dict.fromkeys(key[: level + 1] for key in first for level in range(len(factors)))
    seen = {start: rank for rank, start in enumerate(starts)}

    def rank(start: tuple[Any, ...]) -> tuple[int, float]:
        value = start[-1]
        return (
            (0, 0) if value is None else (2, seen[start]) if isinstance(value, str) else (1, value)
        )

    order = sorted(first, key=lambda key: [rank(key[: i + 1]) for i in range(len(key))])
    return {key: first[key] for key in order}
