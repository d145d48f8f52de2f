"""The table of mean ranks: which method does best over many distributions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from svmstudy.errors import require, unknown
from svmstudy.numerics import FloatArray

from ..estimates.datasets import require_type
from ..estimates.ranks import friedman, nemenyi, ranks_of, signed_ranks, wilcoxon
from ..estimates.tuning import BEST, LEAST_COVERAGE, Overrides
from .entries import TEST_LEVEL, Entry, count, factors_of, headings, ordered
from .formats import Table
from .paper import chosen_entries, direction_of
from .remarks import lacking, notes_on_entries, replicates_note, views_in, warnings_on
from .tabular import Cell, Tabular, simple_column
from .views import Study, views_of

# With fewer, a method that beats another every time still has a two-sided p above 5%.
LEAST_DISTRIBUTIONS = 6
MOST_NAMED = 5


def rank_table(
    tree: Study,
    metric: str | None = None,
    *,
    where: Mapping[str, Any] | None = None,
    best: str = "auto",
    select: str | None = None,
    over: str | None = None,
    better: str | None = None,
) -> Table:
    """Each method's mean rank over the distributions, with the tests of Demšar (2006).

    Methods are ranked by their tuned means, at each distribution's largest n. Each rule and each
    cell of a method's sweep competes, and each cell of a distribution's sweep is a distribution.

    Parameters
    ----------
    tree : DataTree or path
    metric : str, optional
        A field or a formula. By default that of `paper_table`.
    where : mapping, optional
        The only labels or values to use, as in ``{"n": 100, "method": ["svm", "lda", "qda"]}``.
    best : {"auto", "lower", "higher"}
        Which mean gets the rank 1. "auto" needs a metric with a known direction.
    select, over, better : str, optional
        Overrule each group's tuning rule. They are `metric`, `over` and `better` of `select`.

    Returns
    -------
    Table
        Its `frame` has a row for each method, with `mean_rank`, the number of `wins`, and whether
        it is among the `best`. Every row repeats Friedman's `chi2` and `chi2_p`, Iman and
        Davenport's `F` and `F_p`, and Nemenyi's `critical_difference`. Two methods have
        `wilcoxon_T` and `wilcoxon_p` in their place.

    Examples
    --------
    >>> print(analysis.rank_table("results/esl_orange.zarr", "risk"))
    """
    require_type(metric, str | None, "metric must be one name")
    require(best in ("auto", *BEST), unknown("value of best", best, ("auto", *BEST)))
    every = views_of(tree, Overrides(select, over, better))
    views, (metric,), entries = chosen_entries(every, metric, where)
    direction = direction_of(views, metric, best)
    require(direction, f'say whether a "lower" or a "higher" {metric} wins, with --best or best=')
    sides = {name: factor.side for name, factor in factors_of(entries).items()}
    settings = [name for name, side in sides.items() if side == "setting"]
    require(settings == ["n"], f"{metric} has several values for each fit, and ranks need one")
    sources, rivals = (
        [name for name in sides if sides[name] == side] for side in ("source", "competitor")
    )
    contests, left_out = _contests(entries, sources, rivals)
    used = [entry for contest in contests for entry in contest]
    means = np.array([[entry.estimate for entry in contest] for contest in contests])
    scores = means if direction == "lower" else -means
    ranks = ranks_of(scores)
    tests = _tests(scores, ranks)

    firsts = contests[0]
    names = [name for name in rivals if any(name in entry.place for entry in firsts)]
    frame = pd.DataFrame([{name: entry.place.get(name) for name in names} for entry in firsts])
    frame = frame.assign(
        metric=metric,
        mean_rank=ranks.mean(axis=0),
        wins=(ranks == ranks.min(axis=1, keepdims=True)).sum(axis=0),
        best=_among_the_best(scores, ranks, tests),
        distributions=len(contests),
        **tests,
    ).sort_values("mean_rank", kind="stable")
    titles = headings([firsts[i] for i in frame.index], names)
    caption = _caption(used, len(contests), BEST[str(direction)])
    notes = [*_test_notes(tests, *ranks.shape), *notes_on_entries(used), *lacking(views, [metric])]
    warnings = [*_doubts(contests), *left_out, *warnings_on(views_in(used), [metric])]
    return Table(frame.reset_index(drop=True), notes, warnings, _tabular(frame, titles, caption))


def _contests(
    entries: Sequence[Entry], sources: list[str], rivals: list[str]
) -> tuple[list[list[Entry]], list[str]]:
    """For each distribution, every method's entry at the largest n. And those that are left out.

    The tests need all methods on all distributions. A mean that lacks many of its replicates
    does not count, since it may have only the easy ones.
    """
    methods, populations = ordered(entries, rivals), ordered(entries, sources)
    require(len(methods) > 1, "ranks need two methods or more, and there is one")
    sizes: dict[tuple[Any, ...], int] = {}
    for entry in entries:
        sizes[entry.at(sources)] = max(sizes.get(entry.at(sources), 0), entry.place["n"])
    sound = {
        (entry.at(sources), entry.at(rivals)): entry
        for entry in entries
        if entry.place["n"] == sizes[entry.at(sources)]
        if entry.replicates >= LEAST_COVERAGE * entry.ran and not math.isnan(entry.estimate)
    }
    contests, gaps = [], []
    titles = dict(zip(methods, headings([*methods.values()], rivals), strict=True))
    for key, name in zip(populations, headings([*populations.values()], sources), strict=True):
        if absent := [titles[method] for method in methods if (key, method) not in sound]:
            gaps.append(f"{name} lacks {_some(absent)} at n = {sizes[key]:,}")
        else:
            contests.append([sound[key, method] for method in methods])
    advice = f"{_some(gaps)}. Choose the methods or n with --where"
    wanted = f"a mean of every method, over {LEAST_COVERAGE:.0%} of its replicates"
    require(contests, f"no distribution has {wanted}: {advice}")
    return contests, [f"distributions without {wanted}, are left out: {advice}."] * bool(gaps)


def _some(items: list[str]) -> str:
    more = len(items) - MOST_NAMED
    return "; ".join(items[:MOST_NAMED]) + (f"; and {more:,} more" if more > 0 else "")


def _tests(scores: FloatArray, ranks: FloatArray) -> dict[str, float]:
    rows, methods = ranks.shape
    if methods == 2:
        return wilcoxon(scores)
    tests = friedman(ranks) | {"critical_difference": nemenyi(rows, methods, TEST_LEVEL)}
    # A few rankings often agree by chance, and F is then infinite.
    return tests if rows >= LEAST_DISTRIBUTIONS else tests | {"F": math.nan, "F_p": math.nan}


def _do_differ(tests: dict[str, float], rows: int) -> bool:
    p_values = (value for name, value in tests.items() if name.endswith("_p"))
    return rows >= LEAST_DISTRIBUTIONS and all(p < TEST_LEVEL for p in p_values)


def _among_the_best(scores: FloatArray, ranks: FloatArray, tests: dict[str, float]) -> Any:
    """None is, unless the methods are shown to differ."""
    if not _do_differ(tests, len(ranks)):
        return False
    if "critical_difference" in tests:
        return ranks.mean(axis=0) < ranks.mean(axis=0).min() + tests["critical_difference"]
    lead = signed_ranks(scores).sum()
    return [lead < 0, lead > 0]


def _caption(used: list[Entry], rows: int, best: str) -> str:
    sizes = {entry.place["n"] for entry in used}
    at = f"n = {min(sizes):,}" if len(sizes) == 1 else "each distribution's largest n"
    return (
        f"Mean ranks over {rows:,} {'distribution' if rows == 1 else 'distributions'}, at {at}. "
        f"Rank 1 has the {best} mean {used[0].titles['metric']} {replicates_note(used)}."
    )


def _tabular(frame: pd.DataFrame, titles: list[str], caption: str) -> Tabular:
    shown = zip(frame["mean_rank"], frame["best"], strict=True)
    columns = [
        simple_column("method", [*map(Cell, titles)], numeric=False),
        simple_column("mean rank", [Cell(f"{rank:.2f}", bold=best) for rank, best in shown]),
        simple_column("wins", [Cell(str(wins)) for wins in frame["wins"]]),
    ]
    bold = "the best mean rank, and any within the critical difference of it."
    bold = bold if "critical_difference" in frame else "the method that Wilcoxon's test favours."
    return Tabular(columns, 1, caption=caption, bold=bold if frame["best"].any() else "")


def _test_notes(tests: dict[str, float], rows: int, methods: int) -> Iterator[str]:
    def p(name: str) -> str:
        return "p < 0.0001" if tests[name] < 1e-4 else f"p = {tests[name]:.3g}"

    if methods == 2:
        yield f"Wilcoxon's signed-rank test: T = {tests['wilcoxon_T']:g}, {p('wilcoxon_p')}."
    elif rows > 1:
        said = f"Friedman's test: χ²({methods - 1}) = {tests['chi2']:.2f}, {p('chi2_p')}."
        if not math.isnan(tests["F"]):
            ratio = "∞" if math.isinf(tests["F"]) else f"{tests['F']:.2f}"
            degrees = f"{methods - 1}, {(methods - 1) * (rows - 1)}"
            said += f" Iman and Davenport's: F({degrees}) = {ratio}, {p('F_p')}."
        yield said
        yield f"Nemenyi's critical difference is {tests['critical_difference']:.2f}."
    if _do_differ(tests, rows):
        yield f"At the {TEST_LEVEL:.0%} level the methods differ."
    elif rows >= LEAST_DISTRIBUTIONS:
        yield f"At the {TEST_LEVEL:.0%} level no difference is shown, though there may be one."
    yield "A win is a first place, alone or shared. Ranks ignore the standard errors of the means."


def _doubts(contests: list[list[Entry]]) -> Iterator[str]:
    rows, labels = len(contests), count([first for first, *_ in contests], ["distribution"])
    if rows < LEAST_DISTRIBUTIONS:
        yield (
            f"too few distributions to conclude anything: {rows}, where the tests need "
            f"{LEAST_DISTRIBUTIONS}. `compare` tests the differences on each one."
        )
    elif labels < rows:
        yield (
            f"the {rows:,} distributions come from {labels:,} by sweeps. The tests take them for "
            "unrelated problems, and so overstate the evidence. Choose one cell with --where."
        )
