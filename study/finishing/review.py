"""Looks at a store that has all its fits, and says what more it needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from svmstudy.analysis.estimates.choices import edges, only_choices, with_changes
from svmstudy.analysis.estimates.datasets import WANTED, describe_cell, has_metric, values_of
from svmstudy.analysis.estimates.meanings import parameter_of
from svmstudy.analysis.estimates.means import computed, is_share, moments, shared_error
from svmstudy.analysis.estimates.tuning import Overrides, competitors, tune
from svmstudy.analysis.tables.views import set_apart

from ..spec.model import Group, Scenario
from ..spec.until import Until
from ..store.catalogue import Catalogue
from ..store.group import Counts
from ..store.growth import overlap
from .stopping import StoppingDecision, Verdict, decide
from .widening import widen

SCORES, SHARED = "the scores to judge", "their shared error"  # no field can have these names
MOST_ROWS_NAMED = 10
SHORTFALLS = {
    Verdict.AT_MOST: "stopped at most = {most:,} replicates, short of the target",
    Verdict.ZERO_MEAN: "stopped, since the mean cannot be told from zero. Use an absolute error",
    Verdict.NO_SCORES: "stopped, since most fits failed or gave no score",
    Verdict.INFINITE: "stopped, since a score is infinite",
    Verdict.SHARED_ERROR: "stopped, since the error of the Bayes risk is alone above the target, "
    "and more replicates do not reduce it. Use excess_risk, which is free of it",
}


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
    distributions: dict[str, dict[Group, xr.Dataset]] = {}
    for group in study.groups:
        dataset = tree[group.path].to_dataset().sel(n=sorted(study.sizes(group)))
        distributions.setdefault(group.path.partition("/")[0], {})[group] = dataset
    rows: list[Judged] = []
    for distribution, groups in distributions.items():
        counts = {
            group: dataset[WANTED].reset_coords(drop=True) for group, dataset in groups.items()
        }
        if study.until and _ask_for(found, distribution, counts, [*counts.values()]):
            continue
        tuned = {group: dict(_tuned(study, group, dataset)) for group, dataset in groups.items()}
        gained = [
            _widen(found, group, overlap(catalogue[group.path], group).widened[0], tuned[group])
            for group in groups
            if group.method.widen
        ]
        if any(gained) or not study.until:
            continue
        rule, asked = (study.until, study.replicates, study.block), []
        for group in groups:
            for path, each in tuned[group].items():
                if SCORES in each:
                    share = _is_share(each, groups[group], study.until.metric_of(group))
                    wanted, more = _judged(path, each, counts[group], *rule, share)
                    asked.append(wanted)
                    rows += more
        _ask_for(found, distribution, counts, asked)
    if study.until:
        found.achieved += _achievements(rows, study.until)
        found.shortfalls += _shortfalls(rows, study.until)
    return found


def _tuned(study: Scenario, group: Group, dataset: xr.Dataset) -> Iterator[tuple[str, xr.Dataset]]:
    """Under each of its rules, with no more in memory than the decisions need."""
    metric = study.until and study.until.metric_of(group)
    scored = metric and has_metric(dataset, metric)
    if scored or group.method.widen:
        for path, each in competitors(group.path, set_apart(dataset)).items():
            tuned = tune(
                with_changes(each, Overrides()) if group.method.widen else each, Overrides()
            )
            scores = {}
            if metric and scored:
                scores[SCORES] = values_of(tuned, metric).variable
                scores[SHARED] = abs(shared_error(tuned, metric))
            yield path, only_choices(tuned.assign(scores), scores)


def _is_share(tuned: xr.Dataset, whole: xr.Dataset, metric: str) -> bool:
    """As a summary would have it."""
    scores = values_of(tuned, SCORES).variable
    return is_share(computed(moments(scores, scores.notnull())), whole, metric)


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
    found: Review,
    distribution: str,
    counts: dict[Group, xr.DataArray],
    asked: Sequence[xr.DataArray],
) -> bool:
    """Give every method the most that was asked. False if they have it."""
    raised: dict[int, int] = {}
    for group, now in counts.items():
        wanted = _largest(asked, now)
        by_size = {n: wanted.sel(n=n).values.ravel() for n in wanted["n"].values.tolist()}
        if changed := [n for n in by_size if (wanted > now).sel(n=n).any()]:
            found.wanted[group.path] = by_size
            raised |= {n: int(wanted.where(wanted > now, 0).sel(n=n).max()) for n in changed}
    if raised:
        each = ", ".join(f"{count:,} at n = {n}" for n, count in sorted(raised.items()))
        found.steps.append(f"{distribution}: replicates up to {each}")
    return bool(raised)


class Judged(NamedTuple):
    """One mean of a summary."""

    name: str
    decision: StoppingDecision


def _judged(
    path: str,
    tuned: xr.Dataset,
    counts: xr.DataArray,
    until: Until,
    least: int,
    block: int,
    share: bool,
) -> tuple[xr.DataArray, list[Judged]]:
    """The `counts` that one competitor's tuned scores ask for, and the decision on each row."""
    scores = values_of(tuned, SCORES)
    kept = [name for name in scores.dims if name not in (*counts.dims, "replicate")]
    scores = scores.transpose(*counts.dims, *kept, "replicate")
    labels = {str(name): scores[name].values.tolist() for name in scores.dims[:-1]}
    shared = tuned[SHARED].variable.set_dims({k: len(v) for k, v in labels.items()}).values
    values, wanted, rows = scores.values, counts.values.copy(), []
    for index in np.ndindex(values.shape[:-1]):
        place = index[: counts.ndim]
        own = values[index][: counts.values[place]]
        decision = decide(own, until, least, block, shared[index], share)
        wanted[place] = max(wanted[place], decision.replicates)
        cell = {name: each[i] for (name, each), i in zip(labels.items(), index, strict=True)}
        rows.append(Judged(f"{path} at {describe_cell(cell)}", decision))
    return counts.copy(data=wanted), rows


def _largest(counts: Sequence[xr.DataArray], like: xr.DataArray) -> xr.DataArray:
    """Cell by cell. A store's groups may hold different parts of a distribution's sweeps."""
    found = like
    for other in counts:
        other = other.max([name for name in other.dims if name not in like.dims])
        found = np.maximum(found, other.reindex_like(like, fill_value=0))  # type: ignore[assignment]
    return found.transpose(*like.dims)


def _achievements(rows: Sequence[Judged], until: Until) -> Iterator[str]:
    kind = "relative standard error" if until.relative_error else "standard error"
    target = f"a {kind} of {until.relative_error or until.absolute_error:g}"
    reached = [row for row in rows if row.decision.verdict is Verdict.REACHED]
    counts = sorted({row.decision.replicates for row in reached})
    span = " to ".join(dict.fromkeys(f"{count:,}" for count in counts[:1] + counts[-1:]))
    yield (
        f"{len(reached):,} of {len(rows):,} means reached {target}"
        + (f", with {span} replicates." if reached else ".")
    )
    if constant := [row for row in rows if row.decision.verdict is Verdict.CONSTANT]:
        yield _listed(constant, "had the same score in every replicate, and so no error")


def _shortfalls(rows: Sequence[Judged], until: Until) -> Iterator[str]:
    for verdict, words in SHORTFALLS.items():
        if found := [row for row in rows if row.decision.verdict is verdict]:
            yield _listed(found, words.format(most=until.most))


def _listed(rows: Sequence[Judged], words: str) -> str:
    lines = [f"{len(rows):,} {'mean' if len(rows) == 1 else 'means'} {words}:"]
    for name, (verdict, count, error) in rows[:MOST_ROWS_NAMED]:
        has_error = verdict in (Verdict.AT_MOST, Verdict.SHARED_ERROR)
        said = f"error {error:.3g}" if has_error else f"{count:,} replicates"
        lines.append(f"  {name} ({said})")
    if len(rows) > MOST_ROWS_NAMED:
        lines.append(f"  and {len(rows) - MOST_ROWS_NAMED:,} more")
    return "\n".join(lines)
