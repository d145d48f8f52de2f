"""The figures that a paper printed, beside ours."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from svmstudy.errors import require

from ..estimates.datasets import Results, as_tree
from ..estimates.meanings import scoring_of, stored
from .entries import Entry, entries_of, factors_of, varying, with_scale
from .formats import Table
from .remarks import constants, marks_of, notes_on_entries, replicates_note, views_in, warnings_on
from .tabular import (
    NOTHING,
    Cell,
    Digits,
    Label,
    Tabular,
    breaks_between,
    simple_column,
    stub_columns,
)
from .views import GroupView, narrowed, views_of

VERDICTS = ((3, "agrees"), (4, "doubtful"), (math.inf, "disagrees"))
FEW_REPLICATES = 30
HOW = (
    "z is ours less the published figure in combined standard errors, after allowing for its "
    "rounding. It agrees up to 3, is doubtful up to 4, and disagrees beyond."
)


class Check(NamedTuple):
    """`figure` is as the store's root holds it."""

    figure: dict[str, Any]
    ours: Entry

    @property
    def their_se(self) -> float:
        """If none was printed, that of scores like ours over their replicates."""
        figure, ours = self.figure, self.ours
        if figure["se"] is not None:
            return float(figure["se"])
        count = figure["replicates"] or ours.replicates
        if not ours.replicates:
            return math.nan
        if (spread := self._spread_of_share) is not None:
            return float(figure["scale"] * spread / math.sqrt(count))
        return float(figure["scale"] * ours.own_se * math.sqrt(ours.replicates / count))

    @property
    def _spread_of_share(self) -> float | None:
        """That of one score, if the published share is right. Ours may not show any at all."""
        share, scores = self.figure["value"] / self.figure["scale"], self.ours.scores
        is_share = 0 <= share <= 1 and np.isin(scores[~np.isnan(scores)], (0, 1)).all()
        return math.sqrt(share * (1 - share)) if is_share else None

    @property
    def z(self) -> float:
        scale = self.figure["scale"]
        difference = scale * self.ours.estimate - self.figure["value"]
        own = self.ours.se
        if own == 0 and "statistic" not in self.figure and (spread := self._spread_of_share):
            own = spread / math.sqrt(self.ours.replicates)
        se = math.hypot(scale * own, self.their_se)
        if math.isnan(difference) or (math.isnan(se) and math.isfinite(difference)):
            return math.nan
        beyond = max(abs(difference) - 0.5 * 10.0 ** -self.figure["decimals"], 0)
        size = beyond / se if se > 0 else math.inf if beyond else 0.0
        return math.copysign(size, difference)

    @property
    def verdict(self) -> str:
        return next((word for most, word in VERDICTS if abs(self.z) <= most), "no estimate")

    def label(self, name: str) -> Label:
        key, text = self.ours.label(name)
        return Label(key, with_scale(text, self.figure["scale"]) if name == "metric" else text)

    def cells(self) -> dict[str, Cell]:
        figure, ours = self.figure, self.ours
        se = math.nan if figure["se"] is None else figure["se"]
        finer = Digits(figure["scale"], figure["decimals"] + 1)
        return {
            "published": Digits(1, figure["decimals"]).cell(figure["value"], se),
            "ours": finer.cell(ours.estimate, ours.se, mark=marks_of(ours)),
            "z": Cell(NOTHING if math.isnan(self.z) else Digits(1, 1).text(self.z)),
            "verdict": Cell(self.verdict, bold=self.verdict == "disagrees"),
        }


def published_table(tree: Results) -> Table:
    """The scenario's `published` figures beside ours, each with a verdict.

    Parameters
    ----------
    tree : DataTree or path

    Returns
    -------
    Table
        Its `frame` has both means and errors on the paper's scale, `z` and `verdict`.

    Examples
    --------
    >>> print(analysis.published_table("results/esl_orange.zarr"))
    """
    tree = as_tree(tree)
    return figures_table(stored(tree.root, "published") or [], views_of(tree))


def figures_table(figures: list[dict[str, Any]], views: list[GroupView]) -> Table:
    checks = [*_checks(figures, views)]
    require(figures, 'there are no figures to compare. List them under "published", and run again')
    held = {view.path for view in views}
    absent = ", ".join(dict.fromkeys(f["path"] for f in figures if f["path"] not in held))
    lacked = f"There are published figures for {absent}, which the store lacks"
    require(checks, lacked)
    entries = [check.ours for check in checks]
    factors = factors_of(entries)
    names = sorted(varying(entries, factors), key=lambda name: name != "metric")
    labels = [tuple(map(check.label, names)) for check in checks]
    cells = [check.cells() for check in checks]
    columns = stub_columns([factors[name].title for name in names], labels)
    columns += [simple_column(k, [row[k] for row in cells], k != "verdict") for k in cells[0]]
    sources = "; ".join(dict.fromkeys(check.figure["source"].rstrip(".") for check in checks))
    metric = "Means" if "metric" in names else f"Mean {checks[0].label('metric').text}"
    if any("statistic" in check.figure for check in checks):
        metric = "Statistics" if "metric" in names else f"The {checks[0].label('metric').text}"
    shared = constants(entries, factors, [*names, "metric"])
    caption = (
        f"{sources}. {metric}{f' ({shared})' if shared else ''}, ours {replicates_note(entries)}, "
        "with standard errors in brackets."
    )
    return Table(
        pd.DataFrame(map(_row, checks)),
        [*_notes(checks), *[f"{lacked}."] * bool(absent), *notes_on_entries(entries)],
        warnings_on(
            views_in(entries), [*dict.fromkeys(check.figure["metric"] for check in checks)]
        ),
        Tabular(columns, len(names), breaks_between(labels), caption),
    )


def _checks(figures: list[dict[str, Any]], views: list[GroupView]) -> Iterator[Check]:
    by_path = {view.path: view for view in views}
    held: dict[tuple[str, ...], GroupView] = {}
    for figure in (figure for figure in figures if figure["path"] in by_path):
        at, key = figure["at"], (figure["path"], *figure["at"])
        if key not in held:
            (held[key],) = narrowed([by_path[figure["path"]]], {}, at)
        hits = [entry for entry in entries_of(held[key], figure["metric"]) if _lies_at(entry, at)]
        require(
            len(hits) == 1,
            f"{len(hits)} means of {figure['path']} fit the published {figure['metric']} of "
            f"{figure['value']:g}. Name each grid that the store sweeps, and run again",
        )
        yield Check(figure, _as_statistic(hits[0], figure))


def _as_statistic(entry: Entry, figure: dict[str, Any]) -> Entry:
    """The variance or the squared bias in place of the mean."""
    if (name := figure.get("statistic")) is None:
        return entry
    scores = entry.scores[~np.isnan(entry.scores)]
    estimate = se = math.nan
    if len(scores) > 1 and name == "variance":
        squares = (scores - scores.mean()) ** 2 * len(scores) / (len(scores) - 1)
        estimate, se = squares.mean(), squares.std(ddof=1) / math.sqrt(len(scores))
    elif len(scores) > 1:
        bias = entry.estimate - figure["truth"]
        estimate, se = bias**2, entry.se * math.sqrt(4 * bias**2 + 2 * entry.se**2)
    words = f"{name.replace('_', ' ')} of"
    return replace(
        entry,
        place=entry.place | {"metric": f"{words} {entry.metric}"},
        titles=entry.titles | {"metric": f"{words} {entry.label('metric').text}"},
        estimate=float(estimate),
        se=float(se),
        shared=0.0,
    )


def _lies_at(entry: Entry, at: dict[str, Any]) -> bool:
    """A grid of mixed types is stored as text."""
    return all(entry.place.get(name) in (value, json.dumps(value)) for name, value in at.items())


def _row(check: Check) -> dict[str, Any]:
    figure, ours = check
    scoring = scoring_of(ours.view.whole)
    return ours.place | {
        "published": figure["value"],
        "published_se": math.nan if figure["se"] is None else figure["se"],
        "estimate": ours.estimate * figure["scale"],
        "se": ours.se * figure["scale"],
        "multiplied_by": figure["scale"],
        "replicates": ours.replicates,
        "z": check.z,
        "verdict": check.verdict,
        "source": figure["source"],
        **({"scored_on": scoring.basis} if scoring else {}),
    }


def _notes(checks: Sequence[Check]) -> Iterator[str]:
    counts = Counter(check.verdict for check in checks)
    yield "Verdicts: " + ", ".join(f"{word} {count}" for word, count in counts.most_common()) + "."
    yield HOW
    doubted = [check.ours.replicates for check in checks if abs(check.z) > VERDICTS[0][0]]
    if doubted and min(doubted) < FEW_REPLICATES:
        yield (
            f"With only {min(doubted)} replicates, our standard errors are rough and a large z is "
            "common. Run more before you trust a disagreement."
        )
    lacking = {check.figure["replicates"] for check in checks if check.figure["se"] is None}
    for count in sorted(lacking, key=bool):
        replicates = f"its {count:,} replicates" if count else "as many replicates as ours"
        yield f"Where the paper gives no standard error, one is estimated for {replicates}."
    errata = dict.fromkeys(check.figure["erratum"] for check in checks)
    yield from (f"Erratum: {text}" for text in errata if text)
