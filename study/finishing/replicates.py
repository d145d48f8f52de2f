"""`until` on one distribution: the replicates that each n and each swept cell should have."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from svmstudy.analysis.estimates.datasets import describe_cell

from ..spec.until import Until
from .stopping import Decision, Verdict, decide

MOST_ROWS_NAMED = 10
SHORTFALLS = {
    Verdict.AT_MOST: "stopped at most = {most:,} replicates, short of the target",
    Verdict.ZERO_MEAN: "stopped, since the mean cannot be told from zero. Use an absolute error",
    Verdict.NO_SCORES: "stopped, since most fits failed or gave no score",
    Verdict.INFINITE: "stopped, since a score is infinite",
}


class Row(NamedTuple):
    """One mean of a summary."""

    name: str
    decision: Decision


def judged(
    path: str, scores: xr.DataArray, counts: xr.DataArray, until: Until, least: int, block: int
) -> tuple[xr.DataArray, list[Row]]:
    """The `counts` that one competitor's tuned scores ask for, and the decision on each row."""
    kept = [name for name in scores.dims if name not in (*counts.dims, "replicate")]
    scores = scores.transpose(*counts.dims, *kept, "replicate")
    labels = {str(name): scores[name].values.tolist() for name in scores.dims[:-1]}
    values, wanted, rows = scores.values, counts.values.copy(), []
    for index in np.ndindex(values.shape[:-1]):
        place = index[: counts.ndim]
        decision = decide(values[index][: counts.values[place]], until, least, block)
        wanted[place] = max(wanted[place], decision.replicates)
        cell = {name: each[i] for (name, each), i in zip(labels.items(), index, strict=True)}
        rows.append(Row(f"{path} at {describe_cell(cell)}", decision))
    return counts.copy(data=wanted), rows


def largest(counts: Sequence[xr.DataArray], like: xr.DataArray) -> xr.DataArray:
    """Cell by cell. A store's groups may hold different parts of a distribution's sweeps."""
    found = like
    for other in counts:
        other = other.max([name for name in other.dims if name not in like.dims])
        found = np.maximum(found, other.reindex_like(like, fill_value=0))  # type: ignore[assignment]
    return found.transpose(*like.dims)


def achievements(rows: Sequence[Row], until: Until) -> Iterator[str]:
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


def shortfalls(rows: Sequence[Row], until: Until) -> Iterator[str]:
    for verdict, words in SHORTFALLS.items():
        if found := [row for row in rows if row.decision.verdict is verdict]:
            yield _listed(found, words.format(most=until.most))


def _listed(rows: Sequence[Row], words: str) -> str:
    lines = [f"{len(rows):,} {'mean' if len(rows) == 1 else 'means'} {words}:"]
    for name, (verdict, count, error) in rows[:MOST_ROWS_NAMED]:
        said = f"error {error:.3g}" if verdict is Verdict.AT_MOST else f"{count:,} replicates"
        lines.append(f"  {name} ({said})")
    if len(rows) > MOST_ROWS_NAMED:
        lines.append(f"  and {len(rows) - MOST_ROWS_NAMED:,} more")
    return "\n".join(lines)
