"""`svmstudy.check`: is a scenario sound, and what will it need?"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, partial

import numpy as np
import pandas as pd
import psutil

from ..distributions.base import WIDE
from ..distributions.quadrature import BATCH_ENTRIES
from ..distributions.rows import Rows
from ..errors import InputError
from ..execution.threads import one_thread
from ..experiment.paths import (
    MOST_HELD,
    fit_trials,
    measure_trials,
    measure_vectors,
    replicates_together,
    settings_together,
)
from ..spec.load import ScenarioLike, load_scenario
from ..spec.model import DEFAULT_POINTS, Group, Scenario
from ..spec.parts import Point, cell_count, points_of
from .audit import audit

WORKER_BYTES = 4e8  # the interpreter, its libraries, and one batch of scoring
LONGEST_PILOT_SECONDS = 5.0
PILOT_PATHS = 16


@dataclass(frozen=True, repr=False)
class Forecast:
    """`groups` has a row for each group. Disk is before compression, and memory is one worker's."""

    groups: pd.DataFrame
    notes: list[str]
    warnings: list[str]

    def __repr__(self) -> str:
        warnings = [f"Warning: {warning}" for warning in self.warnings]
        return "\n".join([self.groups.to_string(index=False), *self.notes, *warnings])


def check(
    scenario: ScenarioLike, *, replicates: int | None = None, pilot: bool = False
) -> Forecast:
    """Check a scenario and any code of your own, and forecast what it needs.

    Parameters
    ----------
    scenario
        A shipped name, a path, a dict or a Scenario.
    replicates
        Overrides the scenario's count.
    pilot
        Time a few fits, to estimate the whole.

    Returns
    -------
    Forecast
        With the DataFrame `groups`, and the lists `notes` and `warnings`.

    Raises
    ------
    InputError
        It lists every mistake.

    Examples
    --------
    >>> int(check("lin2002").groups["fits"].sum())
    164000
    """
    study = load_scenario(scenario, replicates=replicates)
    audit(study)
    frame = pd.DataFrame([_needs(study, group) for group in study.groups])
    here = psutil.virtual_memory().total / 1e6
    warnings = [
        f"{row.group} needs about {row.memory_MB:,} MB of memory a worker, and this machine has "
        f"{here:,.0f} MB. Its largest fits will fail here: lower n, or use a larger machine"
        for row in frame[frame["memory_MB"] > here].itertuples()
    ]
    disk = frame["disk_MB"].sum() + sum(map(_table_bytes, study.tables)) / 1e6
    verdict = "does not fit in this machine's memory" if warnings else "is valid"
    notes = [
        f"{study.name} {verdict}: {study.fits:,} fits in {frame['files'].sum():,} files, at most "
        f"{disk:,.1f} MB on disk, and about "
        f"{frame['memory_MB'].max():,} MB of memory a worker."
    ]
    tables = {
        group.path.partition("/")[0]: group.distribution.source(0).facts()["table"]
        for group in study.groups
        if group.distribution.tables
    }
    notes += [f"{label} has {table}." for label, table in tables.items()]
    if pilot:
        frame["cpu_seconds"] = [round(_pilot_seconds(study, group), 1) for group in study.groups]
        total = timedelta(seconds=round(frame["cpu_seconds"].sum()))
        notes.append(
            f"At most about {total} on one core like this one, since methods share some work. "
            "Divide by the workers, and leave a margin."
        )
    return Forecast(frame, notes, warnings)


def _table_bytes(rows: Rows) -> int:
    return sum(array.nbytes for array in rows.arrays.values())


def _needs(study: Scenario, group: Group) -> dict[str, object]:
    files = len(study.sizes(group)) * -(-study.replicates // study.block) * group.cells
    per_value = 8 * study.block * cell_count(group.method.axes)
    chunk = per_value * (len(group.fields) + group.vector_values)
    held = chunk + 2 * per_value * group.vector_values  # vectors are copied as they are coded
    return {
        "group": group.path,
        "grid": " × ".join(f"{name} ({len(values)})" for name, values in group.axes.items()),
        "fits": len(study.sizes(group)) * study.replicates * cell_count(group.axes),
        "files": files * (1 + len(group.vectors)),
        "disk_MB": round(files * max(chunk, 4096) / 1e6, 1),
        "memory_MB": round((WORKER_BYTES + held + _most_fit_bytes(study, group)) / 1e6),
    }


def _most_fit_bytes(study: Scenario, group: Group) -> float:
    """Over every setting, and every cell whose samples have another shape."""
    sources = map(group.distribution.source, range(group.cells))
    cells = {(s.dimension, s.classes, s.fixed_design): cell for cell, s in enumerate(sources)}
    return max(
        _fit_bytes(study, group, cell, setting)
        for cell in cells.values()
        for setting in points_of(group.method.setting_axes)
    )


def _fit_bytes(study: Scenario, group: Group, cell: int, setting: Point) -> float:
    n, case = max(study.sizes(group)), group.case(cell, setting)
    d = case.source.dimension
    path = n * cell_count(group.method.path_axes) * case.columns
    tables = group.distribution.tables
    if any(rows.is_sparse for rows in tables):
        slopes = 4 * d * group.path_values
        return 10.0 * sum(map(_table_bytes, tables)) + 8 * (80 * (n + d) + 12 * path + slopes)
    held = min(2 * MOST_HELD, 2 * study.block * path) if case.source.fixed_design else 0
    entries = BATCH_ENTRIES if d > WIDE else group.points * (d + case.source.classes)
    test_points = 0 if case.line else 4 * entries
    if tables:
        test_points = 3 * sum(map(len, tables)) * (d + case.source.classes)
    numbers = n * (80 + 4 * d) + 12 * path + held + test_points
    numbers += group.tuning_count(n) * (2 * d + 4 * group.path_values)
    if any(group.measure(name).uses_test_points for name in group.fields):
        numbers += 3 * max(group.points, DEFAULT_POINTS) * group.path_values
    numbers += 7 * n * n if group.refits_each_point else 0
    return 8.0 * numbers + case.learner.bytes_needed(group.model(cell, setting), n, d)


def _pilot_seconds(study: Scenario, group: Group) -> float:
    """CPU seconds for the group, from a few fits at each n."""

    @cache
    def runs(cell: int, n: int) -> list[dict[int, Point]]:
        return [*map(dict, settings_together(group, cell, n))]

    @cache
    def timed(cell: int, n: int, run: int) -> float:
        return _time_path(study, group, cell, n, [*runs(cell, n)[run].values()])

    def seconds(cell: int, setting: int, n: int) -> float:
        return timed(cell, n, next(i for i, run in enumerate(runs(cell, n)) if setting in run))

    settings = cell_count(group.method.setting_axes)
    shape = [*map(len, (group.distribution.axes | group.method.setting_axes).values())]
    with one_thread():
        paths = [divmod(position, settings) for position in _spread_over(shape)]
        each = [_over_sizes(partial(seconds, *path), study.sizes(group)) for path in paths]
    replicates = -(-study.replicates // study.block) * study.block
    return float(np.mean(each)) * settings * group.cells * replicates


def _spread_over(shape: Sequence[int]) -> list[int]:
    """Flat positions in the grids: all if they are few, and else a Latin hypercube, which has
    every value of a short grid and runs from end to end of a long one."""
    if (count := int(np.prod(shape))) <= PILOT_PATHS:
        return [*range(count)]
    rng = np.random.default_rng(0)
    index = [np.linspace(0, size, PILOT_PATHS).astype(int).clip(max=size - 1) for size in shape]
    return [*map(int, np.ravel_multi_index([*map(rng.permutation, index)], shape))]


def _over_sizes(seconds_at: Callable[[int], float], sizes: Sequence[int]) -> float:
    """The sum. Past a size that takes several seconds, the growth seen so far is carried on."""
    seconds: list[float] = []
    for done, n in enumerate(sizes):
        if not seconds or seconds[-1] <= LONGEST_PILOT_SECONDS:
            seconds.append(seconds_at(n))
            continue
        power = 2.0
        if done > 1:
            growth = sizes[done - 1] / sizes[done - 2]
            power = np.clip(np.log(seconds[-1] / seconds[-2]) / np.log(growth), 1, 3)
        seconds.append(seconds[-1] * (n / sizes[done - 1]) ** power)
    return sum(seconds)


def _time_path(study: Scenario, group: Group, cell: int, n: int, settings: list[Point]) -> float:
    """The first run may compile and fill caches, so it is left out."""
    count = min(study.block, replicates_together(group, cell, n), 1 + 2**12 // n)
    times: list[float] = []
    while len(times) < 4 and sum(times[1:]) < 0.1:
        started = time.perf_counter()
        replicates = [group.replicate(cell, n, count * len(times) + i) for i in range(count)]
        try:
            trials = fit_trials(group, cell, replicates, settings)
            measure_trials(trials, [*map(group.measure, group.fields)])
            measure_vectors(trials, group)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"{group.path} fails at n = {n}: {cause}") from error
        times.append((time.perf_counter() - started) / len(trials))
    return float(np.mean(times[1:]))
