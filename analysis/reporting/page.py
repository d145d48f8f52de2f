"""The report: one HTML page that needs no other file."""

import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import Any

import jinja2
import xarray as xr

import svmstudy
from svmstudy.errors import InputError
from svmstudy.operations.replay import replayer
from svmstudy.operations.stored import load_beside
from svmstudy.paths import user_path
from svmstudy.store.catalogue import Catalogue
from svmstudy.store.wanted import Ending

from ..estimates.meanings import stored
from ..estimates.scoring import uses_labels
from ..tables.comparisons import comparison_table
from ..tables.formats import Table, as_frame, stacked
from ..tables.paper import main_metric, paper_table
from ..tables.published import table_of
from ..tables.rates import rate_table
from ..tables.remarks import scoring_notes
from ..tables.summaries import summary_table
from ..tables.views import GroupView, one_for_each_group, views_of
from .design import design
from .findings import findings
from .gallery import Gallery
from .overview_figures import main_figures

PROGRESS_SECONDS = 3.0


def report(
    store: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    figures: str | os.PathLike[str] | None = None,
    scenario: Any = None,
) -> Path:
    """Write the report of a store, whatever has failed or has not run.

    Parameters
    ----------
    store : str or path
    out : str or path, optional
        The page; by default NAME.html beside the store.
    figures : str or path, optional
        A folder that also gets each figure as PDF.
    scenario : shipped name, path, dict or Scenario, optional
        Lets the report refit single samples of estimators and of code of your own.

    Returns
    -------
    Path
        That of the page.

    Examples
    --------
    >>> analysis.report("results/lin2002.zarr").name
    'lin2002.html'
    """
    tree = svmstudy.open_results(store)
    views = views_of(tree)
    target = user_path(out) if out else user_path(store).resolve().with_suffix(".html")
    catalogue = Catalogue.at(store)
    study = load_beside(catalogue, scenario) if scenario is not None else None
    replay = replayer(catalogue, tree, study)
    gallery = Gallery(replay, user_path(figures) if figures else None, _progress(len(views)))
    main, tables = main_metric(views), _long_tables(views)
    means, rates = tables["Means"].frame, tables["Rates"].frame
    warnings = [text for table in tables.values() for text in table.warnings]
    ending = Ending.of(tree.attrs) or Ending([], ["The study has not ended: rounds may follow."])
    question, description = stored(tree, "question") or "", tree.attrs.get("description", "")
    page = _template().render(
        name=tree.attrs.get("name", ""),
        question=question,
        description=description,
        main_figure=gallery.rendered("study", main_figures(views, main)),
        wide_tables=[replace(table, warnings=[]) for table in _wide_tables(tree, views, main)],
        findings=[*findings(means, rates), *scoring_notes(views), *ending.achieved],
        warnings=dict.fromkeys(warnings + ending.shortfalls),
        design=design(views, f"{question} {description}".strip(), [main, *means["metric"]]),
        sections=[*gallery.sections(views, main)],
        tables={title: table for title, table in tables.items() if len(table.frame)},
        specs={v.group: json.dumps(stored(v.whole, "spec"), ensure_ascii=False) for v in views},
    )
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(page, encoding="utf-8")
    return target


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    return environment.from_string((files(__package__) / "report.html.jinja").read_text("utf-8"))


def _progress(total: int) -> Callable[[], None]:
    numbers, last = count(1), time.monotonic()

    def drawn() -> None:
        nonlocal last
        done = next(numbers)
        if time.monotonic() - last >= PROGRESS_SECONDS:
            print(f"{done} of {total} groups drawn", file=sys.stderr, flush=True)
            last = time.monotonic()

    return drawn


def _wide_tables(tree: xr.DataTree, views: list[GroupView], metric: str) -> list[Table]:
    tables = [paper_table(views, metric)]
    with suppress(InputError):  # there may be no published figures
        tables.append(table_of(stored(tree, "published") or [], views))
    return tables


def _long_tables(views: list[GroupView]) -> dict[str, Table]:
    rated = [
        view
        for view in views
        if stored(view.whole, "expected")
        or (view.whole.sizes["n"] > 2 and not uses_labels(view.whole))
    ]
    tables = {"Means": summary_table(views), "Rates": rate_table(rated)}
    with suppress(InputError):  # there may be no two methods to compare
        tables["Paired comparisons"] = comparison_table(views)
    with suppress(InputError):  # or no method for which the bounds hold
        tables["Excess risk and its bounds"] = summary_table(views, show="bounds")
    with suppress(InputError):  # or no curve
        tables["Bias and variance"] = summary_table(views, show="bias_variance")
    groups = [replace(view, path=view.group) for view in one_for_each_group(views)]
    health = stacked([as_frame(view.health, **view.labels) for view in groups], "missing")
    note = "The number of fits of each status, over the whole grid."
    return tables | {"Solver health": Table(health, [note])}
