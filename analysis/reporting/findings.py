"""The sentences that open the report."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from ..estimates.datasets import describe_cell
from ..tables.formats import rounded

MOST_FINDINGS = 40


def _cell_of(row: dict[Any, Any], end: str) -> str:
    """The swept values of a row, which lie between its metric and the column `end`."""
    names = list(row)
    swept = names[names.index("metric") + 1 : names.index(end)]
    text = describe_cell({name: row[name] for name in swept if pd.notna(row[name])})
    return f"{row['distribution']}/{row['method']}" + (f" ({text})" if text else "")


def findings(means: pd.DataFrame, rates: pd.DataFrame) -> Iterator[str]:
    """Verdicts on predicted rates first, and then each method's excess risk at the largest n."""
    lines = []
    slopes = {}
    for row in rates.to_dict("records"):
        if pd.isna(row["estimate"]):
            continue
        slope = f"{rounded(row['estimate'], row['se'])} (s.e. {rounded(row['se'], row['se'])})"
        slopes[_cell_of(row, "estimate"), row["metric"]] = slope
        if row["verdict"]:
            lines.append(
                f"{_cell_of(row, 'estimate')}: {row['metric']} has the slope {slope}, against "
                f"{row['predicted']:.3g} from {row['source']}: {row['verdict']}."
            )
    scored = means[means["replicates"] > 0]
    for _, own in scored.groupby(["distribution", "method"], sort=False):
        first = own[own["metric"] == own["metric"].iloc[0]]
        for row in first[first["n"] == first["n"].max()].to_dict("records"):
            error = f" (s.e. {rounded(row['se'], row['se'])})" if row["replicates"] > 1 else ""
            slope = slopes.get((_cell_of(row, "n"), row["metric"]), "")
            lines.append(
                f"{_cell_of(row, 'n')}: mean {row['metric']} is "
                f"{rounded(row['estimate'], row['se'])}"
                f"{error} at n = {row['n']}"
                + (f", and its slope on n is {slope}." if slope else ".")
            )
    yield from lines[:MOST_FINDINGS]
    if len(lines) > MOST_FINDINGS:
        yield f"The tables hold {len(lines) - MOST_FINDINGS} more."
