"""The report: one HTML page of findings, tables and figures, which needs no other file."""

import base64
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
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
from svmstudy.paths import local_namesake, user_path
from svmstudy.store.catalogue import Catalogue, Ending

from ..estimates.coordinates import RATIO, ratio_sweep
from ..estimates.datasets import require_type
from ..estimates.meanings import stored, uses_labels
from ..tables.entries import as_frame, stacked
from ..tables.formats import Table
from ..tables.paper import main_metric, paper_table
from ..tables.published import figures_table
from ..tables.ranks import LEAST_DISTRIBUTIONS, rank_table
from ..tables.remarks import SAID_OF_GROUPS, with_advice_once
from ..tables.summaries import comparison_table, rate_table, summary_table
from ..tables.views import GroupView, Views, by_distribution, one_for_each_group, views_of
from .design import design
from .fields import legend_of_fields
from .findings import findings
from .group_figures import (
    Illustration,
    coefficient_figures,
    curve_figures,
    missing_coefficients,
    tuning_figures,
)
from .overview_figures import (
    MOST_LEADING,
    diagram,
    distribution_figures,
    distribution_title,
    main_figures,
    method_title,
    scored_by_distribution,
)
from .sample_figures import SampleFigures
from .svg import as_svg

PROGRESS_SECONDS = 3.0
MOST_DETAILED_GROUPS = 40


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
        The page; by default NAME.html beside the store, or for S3 in the current folder.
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
    for name, path in {"out": out, "figures": figures}.items():
        require_type(path, str | os.PathLike | None, f"{name} must be a path")
    tree = svmstudy.open_results(store)
    views = views_of(tree)
    catalogue = Catalogue.at(store)
    beside = local_namesake(catalogue.storage.locate()).with_suffix(".html")
    target = user_path(out) if out else beside
    study = load_beside(catalogue, scenario) if scenario is not None else None
    replay = replayer(catalogue, tree, study)
    gallery = Gallery(replay, user_path(figures) if figures else None, _progress(len(views)))
    main, rated = main_metric(views), _rated(views)
    tables = _long_tables(views, rated, main)
    ranks = _ranks(views, main)
    published, unpublished = _published(tree, views)
    wide = [_main_table(views, main), *ranks, *published]
    warnings = [text for table in [*tables.values(), *ranks] for text in table.warnings]
    ending = Ending.of(tree.attrs) or Ending([], ["The study has not ended: rounds may follow."])
    metrics = [main, *(name for view in views for name in view.main_metrics())]
    said: set[str] = set()
    wide = [_with_new_notes(table, said) for table in wide]
    paragraphs = design(views, metrics, said)
    # The design has these in words.
    said |= {n for each in tables.values() for n in each.notes if n.startswith(SAID_OF_GROUPS)}
    page = _template().render(
        name=tree.attrs.get("name", ""),
        question=stored(tree, "question") or "",
        description=tree.attrs.get("description", ""),
        main_figure=gallery.rendered("study", [*main_figures(views, main), *map(diagram, ranks)]),
        wide_tables=wide,
        findings=[*findings(views, main, rated), *ending.achieved],
        warnings=with_advice_once([*unpublished, *warnings, *ending.shortfalls]),
        design=paragraphs,
        sections=[*gallery.sections(views, main)],
        fields=legend_of_fields(views, metrics),
        tables={k: _with_new_notes(table, said) for k, table in tables.items() if len(table.frame)},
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


def _with_new_notes(table: Table, said: set[str]) -> Table:
    """The page says each thing once, and has all warnings in one place."""
    notes = [note for note in table.notes if note not in said]
    said.update(notes)
    return replace(table, notes=notes, warnings=[])


def _main_table(views: Views, metric: str) -> Table:
    by_ratio = len(by_distribution(views)) == 1 and all(ratio_sweep(view.whole) for view in views)
    return paper_table(views, metric, rows=RATIO if by_ratio else None)


def _published(tree: xr.DataTree, views: Views) -> tuple[list[Table], list[str]]:
    """The table of any published figures, or else why it cannot be made."""
    figures = stored(tree, "published")
    try:
        return [figures_table(figures, views)] if figures else [], []
    except InputError as error:
        return [], [f"The published table cannot be shown. {error}."]


def _ranks(views: Views, metric: str) -> list[Table]:
    if len(by_distribution(views)) >= LEAST_DISTRIBUTIONS:
        with suppress(InputError):  # there may be one method, or a metric with no direction
            return [rank_table(views, metric)]
    return []


def _rated(views: Views) -> Views:
    return Views(
        view
        for view in views
        if stored(view.whole, "expected")
        or (view.whole.sizes["n"] > 2 and not (uses_labels(view.whole) or ratio_sweep(view.whole)))
    )


def _long_tables(views: Views, rated: Views, main: str) -> dict[str, Table]:
    means, rates = summary_table(views), rate_table(rated)
    if len(rates.frame):  # the findings say which slopes still move, and the details go here
        own = with_advice_once([*means.warnings, *rates.warnings])[len(means.warnings) :]
        rates = replace(rates, notes=[*rates.notes, *own], warnings=[])
    tables = {"Means": means, "Rates": rates}
    with suppress(InputError):  # there may be no two methods to compare
        tables["Paired comparisons"] = comparison_table(views, main)
    with suppress(InputError):  # or no method for which the bounds hold
        tables["Excess risk and its bounds"] = summary_table(views, show="bounds")
    with suppress(InputError):  # or no curve
        tables["Bias and variance"] = summary_table(views, show="bias_variance")
    groups = [replace(view, path=view.group) for view in one_for_each_group(views)]
    health = stacked([as_frame(view.health, **view.labels) for view in groups], "missing")
    note = "The number of fits of each status, over the whole grid."
    return tables | {"Solver health": Table(health, [note])}


class Gallery:
    """`drawn` is called after each view."""

    def __init__(self, replay: Any, pdf_folder: Path | None, drawn: Callable[[], None]) -> None:
        self.replay = replay
        self.pdf_folder = pdf_folder
        self.drawn = drawn
        self.count = 0

    def sections(self, views: list[GroupView], main: str) -> Iterator[dict[str, Any]]:
        detailed = views[:MOST_DETAILED_GROUPS]
        first_rules = one_for_each_group(views)  # the others have the same fits
        leading = [*scored_by_distribution(views, main)][:MOST_LEADING]
        for distribution, here in by_distribution(views).items():
            scores = self.rendered(
                distribution, distribution_figures(here, main, distribution in leading)
            )
            probability: list[dict[str, str]] = []
            details = []
            for view in here:
                drawn = []
                note = f"Only the first {MOST_DETAILED_GROUPS} groups are drawn one by one."
                if view in detailed:
                    stored = [*tuning_figures(view), *curve_figures(view)]
                    stored += coefficient_figures(view, with_paths=view in first_rules)
                    drawn, note = self.rendered(view.path, stored), missing_coefficients(view)
                if view in detailed and view in first_rules:
                    try:
                        samples = SampleFigures(view, self.replay)
                        probability = probability or self.rendered(
                            distribution, samples.probability()
                        )
                        drawn += self.rendered(view.path, samples.figures())
                    except InputError as error:
                        note = f"No single samples are drawn: {error}. {note}".strip()
                details.append({"title": method_title(view), "figures": drawn, "note": note})
                self.drawn()
            title = distribution_title(here[0])
            yield {"title": title, "figures": probability + scores, "details": details}

    def rendered(self, owner: str, illustrations: Iterable[Illustration]) -> list[dict[str, str]]:
        rendered = []
        for name, caption, figure in illustrations:
            self.count += 1
            data = base64.b64encode(as_svg(figure)).decode()
            if self.pdf_folder:
                self.pdf_folder.mkdir(parents=True, exist_ok=True)
                stem = re.sub(r"[^\w-]+", "-", f"{self.count:02}-{owner[:60]}-{name[:80]}")
                figure.savefig(self.pdf_folder / f"{stem}.pdf")
            rendered.append({"name": name, "caption": caption, "data": data})
        return rendered
