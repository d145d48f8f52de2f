"""Looks at a store that has all its fits, and says what more it needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import xarray as xr

from svmstudy.analysis.estimates.datasets import WANTED, has_metric, values_of
from svmstudy.analysis.estimates.edges import edges, only_choices, with_changes
from svmstudy.analysis.estimates.meanings import parameter_of
from svmstudy.analysis.estimates.rules import Wish, competitors
from svmstudy.analysis.estimates.selection import tune
from svmstudy.analysis.tables.views import set_apart

from ..spec.model import Group, Scenario
from ..store.catalogue import Catalogue
from ..store.growth import widened
from ..store.wanted import Counts
from .replicates import Row, achievements, judged, largest, shortfalls
from .widening import widen

SCORES = "the scores to judge"  # no field can have this name


@dataclass
class Review:
    """`study` has any wider grids, and `steps` says what the next round adds. If it adds nothing,
    `achieved` and `shortfalls` say how the study has ended."""

    study: Scenario
    wanted: dict[str, Counts] = field(default_factory=dict)
    steps: list[str] = field(default_factory=list)
    achieved: list[str] = field(default_factory=list)
    shortfalls: list[str] = field(default_factory=list)


def review(tree: xr.DataTree, catalogue: Catalogue, study: Scenario) -> Review:
    """Each distribution takes one step: its methods get the same replicates, or else wider grids,
    or else more replicates. So grids settle while fits are few."""
    found = Review(study)
    homes: dict[str, dict[Group, xr.Dataset]] = {}
    for group in study.groups:
        dataset = tree[group.path].to_dataset().sel(n=sorted(study.sizes(group)))
        homes.setdefault(group.path.partition("/")[0], {})[group] = dataset
    rows: list[Row] = []
    for home, groups in homes.items():
        counts = {
            group: dataset[WANTED].reset_coords(drop=True) for group, dataset in groups.items()
        }
        if study.until and _ask_for(found, home, counts, [*counts.values()]):
            continue
        tuned = {group: dict(_tuned(study, group, dataset)) for group, dataset in groups.items()}
        gained = [
            _widen(found, group, widened(catalogue, group)[0], tuned[group])
            for group in groups
            if group.method.widen
        ]
        if any(gained) or not study.until:
            continue
        rule, asked = (study.until, study.replicates, study.block), []
        for group in groups:
            for path, each in tuned[group].items():
                if SCORES in each:
                    wanted, more = judged(path, values_of(each, SCORES), counts[group], *rule)
                    asked.append(wanted)
                    rows += more
        _ask_for(found, home, counts, asked)
    if study.until:
        found.achieved += achievements(rows, study.until)
        found.shortfalls += shortfalls(rows, study.until)
    return found


def _tuned(study: Scenario, group: Group, dataset: xr.Dataset) -> Iterator[tuple[str, xr.Dataset]]:
    """Under each of its rules, with no more in memory than the decisions need."""
    metric = study.until and study.until.metric_of(group)
    scored = metric and has_metric(dataset, metric)
    if scored or group.method.widen:
        for path, each in competitors(group.path, set_apart(dataset)).items():
            tuned = tune(with_changes(each, Wish()) if group.method.widen else each, Wish())
            scores = {SCORES: values_of(tuned, metric).variable} if metric and scored else {}
            yield path, only_choices(tuned.assign(scores), scores)


def _widen(found: Review, group: Group, stored: Group, tuned: dict[str, xr.Dataset]) -> bool:
    def ends(settled_too: bool) -> set[tuple[str, str]]:
        return {
            (name, edge.end)
            for each in tuned.values()
            for edge in edges(each, fewest_values=2, settled_too=settled_too)
            if (name := _grid_name(group, each, edge.parameter)) in group.method.numeric_grids
        }

    study, crowded = found.study, ends(False)
    wider, gains, limits = widen(group, stored, crowded, study.sizes(group), study.block)
    found.study = replace(study, groups=tuple(wider if g is group else g for g in study.groups))
    found.steps += gains
    found.shortfalls += limits
    for name in group.method.numeric_grids:
        if len(grid := stored.axes[name]) > len(group.axes[name]):
            span = f"from {min(grid):.6g} to {max(grid):.6g}"
            found.achieved.append(f"{group.path}: {name} now runs {span}, in {len(grid)} values.")
    found.achieved += (
        f"{group.path}: optima lie at the {end} {name}, where the scores have stopped changing."
        for name, end in sorted(ends(True) - crowded)
    )
    return bool(gains)


def _grid_name(group: Group, tuned: xr.Dataset, coordinate: str) -> str:
    """Undoes `set_apart`."""
    part, name, _ = parameter_of(tuned, coordinate)
    return group.method.parts[part].prefix + name if part in group.method.parts else coordinate


def _ask_for(
    found: Review, home: str, counts: dict[Group, xr.DataArray], asked: Sequence[xr.DataArray]
) -> bool:
    """Give every method the most that was asked. False if they have it."""
    raised: dict[int, int] = {}
    for group, now in counts.items():
        wanted = largest(asked, now)
        by_size = {n: wanted.sel(n=n).values.ravel() for n in wanted["n"].values.tolist()}
        if changed := [n for n in by_size if (wanted > now).sel(n=n).any()]:
            found.wanted[group.path] = by_size
            raised |= {n: int(wanted.where(wanted > now, 0).sel(n=n).max()) for n in changed}
    if raised:
        each = ", ".join(f"{count:,} at n = {n}" for n, count in sorted(raised.items()))
        found.steps.append(f"{home}: replicates up to {each}")
    return bool(raised)
