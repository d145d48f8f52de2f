"""The report: one HTML page that needs no other file."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

import svmstudy
from svmstudy.errors import InputError
from svmstudy.operations.stored import load_beside
from svmstudy.paths import user_path
from svmstudy.store.catalogue import Catalogue
from svmstudy.store.wanted import Ending

from ..estimates.datasets import WANTED
from ..estimates.meanings import measure_of, stored
from ..estimates.scoring import scoring_of, uses_labels
from ..tables.comparisons import comparison_table
from ..tables.formats import Table, as_frame, stacked
from ..tables.rates import rate_table
from ..tables.remarks import scoring_notes
from ..tables.summaries import summary_table
from ..tables.views import GroupView, one_for_each_group, views_of
from .findings import findings
from .gallery import Gallery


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
    groups = [replace(view, path=view.group) for view in one_for_each_group(views)]
    target = user_path(out) if out else user_path(store).resolve().with_suffix(".html")
    summary = summary_table(views)
    rates = rate_table(
        [view for view in views if stored(view.whole, "expected") or not uses_labels(view.whole)]
    )
    tables = {"Means": summary, "Rates": rates}
    with suppress(InputError):  # there may be no two methods to compare
        tables["Paired comparisons"] = comparison_table(views)
    with suppress(InputError):  # or no method for which the bounds hold
        tables["Excess risk and its bounds"] = summary_table(views, show="bounds")
    with suppress(InputError):  # or no curve
        tables["Bias and variance"] = summary_table(views, show="bias_variance")
    study = load_beside(Catalogue.at(store), scenario) if scenario is not None else None
    pdf_folder = user_path(figures) if figures else None
    gallery = Gallery(partial(svmstudy.replay, store, scenario=study), pdf_folder)
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    template = environment.from_string(
        (files(__package__) / "report.html.jinja").read_text("utf-8")
    )
    warnings = [text for table in tables.values() for text in table.warnings]
    ending = Ending.of(tree.attrs) or Ending([], ["The study has not ended: rounds may follow."])
    page = template.render(
        name=tree.attrs.get("name", ""),
        description=tree.attrs.get("description", ""),
        findings=[*findings(summary.frame, rates.frame), *scoring_notes(views), *ending.achieved],
        warnings=dict.fromkeys(warnings + ending.shortfalls),
        tables={title: table for title, table in tables.items() if len(table.frame)},
        sections=[*gallery.sections(views)],
        folded=len(views) > 6,
        health=Table(stacked([as_frame(view.health, **view.labels) for view in groups], "missing")),
        methods=_methods(views),
        field_titles=_field_titles(views, tables.values()),
        specs={
            view.path: json.dumps(stored(view.whole, "spec"), ensure_ascii=False) for view in groups
        },
    )
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(page, encoding="utf-8")
    return target


def _field_titles(views: list[GroupView], tables: Iterable[Table]) -> dict[str, str]:
    """Of the fields that the tables show or tune by. An own metric has only its name."""
    shown = {name for table in tables for name in table.frame.get("metric", ())}
    shown |= {view.tuned.attrs.get("tuned_by") for view in views}
    titles = {
        name: measure_of(view.whole, name).title
        for view in views
        for name in map(str, view.whole)
        if name in shown
    }
    return {
        name: title
        for name, title in titles.items()
        if title != name.replace("_", " ") and title != name
    }


def _methods(views: list[GroupView]) -> dict[str, Any]:
    datasets = [view.whole for view in views]
    integrated = [data for data in datasets if not scoring_of(data)]
    tables = [
        f"The table {view.labels['distribution']} has {view.whole.attrs['table']}."
        for view in views
        if "table" in view.whole.attrs
    ]
    versions = [entry for data in datasets for entry in stored(data, "versions")]

    def listed(values: Iterable[Any]) -> str:
        return ", ".join(map(str, sorted(set(values))))

    replicates = listed(data.sizes["replicate"] for data in datasets)
    if any(WANTED in data for data in datasets):
        counts = [np.unique(data.get(WANTED, data.sizes["replicate"])) for data in datasets]
        least, *more = np.unique(np.concatenate(counts)).tolist()
        replicates = f"{least:,} to {more[-1]:,}" if more else f"{least:,}"
    return {
        "seed": listed(stored(data, "spec")["seed"] for data in datasets),
        "replicates": replicates,
        "sizes": listed(n for data in datasets for n in data["n"].values.tolist()),
        "points": listed(data.attrs["points"] for data in integrated if "points" in data.attrs),
        "on_a_line": any("points" not in data.attrs for data in integrated),
        "scoring": [*dict.fromkeys(tables), *scoring_notes(views)],
        "versions": ", ".join(
            f"{name} {listed(v[name] for v in versions)}" for name in versions[0]
        ),
    }
