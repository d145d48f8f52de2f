"""The report: one HTML page that needs no other file."""

import base64
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

import svmstudy
from svmstudy.errors import InputError
from svmstudy.paths import user_path

from ..estimates.datasets import describe_cell, stored
from ..tables.formats import Table, as_frame, rounded, stacked
from ..tables.overview import comparison_table, rate_table, summary_table
from ..tables.views import GroupView, views_of
from .sample_figures import SampleFigures
from .score_figures import Illustration, distribution_figures, tuning_figures

MOST_DETAILED_GROUPS = 40
MOST_FINDINGS = 40


def report(
    store: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    figures: str | os.PathLike[str] | None = None,
    scenario: Any = None,
) -> Path:
    """Write the report of a store, by default beside it, and return its path.

    figures: a folder that also gets each figure as PDF.
    scenario: lets the report refit single samples of estimators and of code of your own.
    """
    tree = svmstudy.open_results(store)
    views = views_of(tree)
    target = user_path(out) if out else user_path(store).resolve().with_suffix(".html")
    summary, rates = summary_table(views), rate_table(views)
    tables = {"Means": summary, "Rates": rates}
    with suppress(InputError):  # there may be no two methods to compare
        tables["Paired comparisons"] = comparison_table(views)
    with suppress(InputError):  # or no method for which the bounds hold
        tables["Excess risk and its bounds"] = summary_table(views, show="bounds")
    study = svmstudy.load_scenario(scenario) if scenario is not None else None
    pdf_folder = user_path(figures) if figures else None
    gallery = Gallery(partial(svmstudy.replay, store, scenario=study), pdf_folder)
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    template = environment.from_string(
        (files(__package__) / "report.html.jinja").read_text("utf-8")
    )
    page = template.render(
        name=tree.attrs["name"],
        description=tree.attrs["description"],
        findings=[*_findings(summary.frame, rates.frame)],
        warnings=dict.fromkeys([*summary.warnings, *rates.warnings]),
        tables={title: table for title, table in tables.items() if len(table.frame)},
        sections=[*gallery.sections(views)],
        folded=len(views) > 6,
        health=Table(stacked([as_frame(view.health, **view.labels) for view in views], "missing")),
        methods=_methods(views),
        specs={
            view.path: json.dumps(stored(view.whole, "spec"), ensure_ascii=False) for view in views
        },
    )
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(page, encoding="utf-8")
    return target


class Gallery:
    def __init__(self, replay: Any, pdf_folder: Path | None) -> None:
        self.replay, self.pdf_folder, self.count = replay, pdf_folder, 0

    def sections(self, views: list[GroupView]) -> Iterator[dict[str, Any]]:
        for home in dict.fromkeys(view.labels["distribution"] for view in views):
            here = [view for view in views if view.labels["distribution"] == home]
            overview, details = self._rendered(home, distribution_figures(here)), []
            p_shown = False
            for view in here:
                drawn, note = (
                    [],
                    f"Only the first {MOST_DETAILED_GROUPS} groups are drawn one by one.",
                )
                if views.index(view) < MOST_DETAILED_GROUPS:
                    drawn, note = self._rendered(view.path, tuning_figures(view)), ""
                    try:
                        samples = SampleFigures(view, self.replay)
                        if not p_shown:
                            overview += self._rendered(home, samples.probability())
                            p_shown = bool(samples.usable)
                        drawn += self._rendered(view.path, samples.figures())
                    except InputError as error:
                        note = f"No single samples are drawn: {error}."
                details.append({"title": view.path, "figures": drawn, "note": note})
            yield {
                "title": home,
                "figures": sorted(overview, key=lambda f: f["name"] != "p"),
                "details": details,
            }

    def _rendered(self, owner: str, illustrations: Iterable[Illustration]) -> list[dict[str, str]]:
        rendered = []
        for name, caption, figure in illustrations:
            self.count += 1
            if self.pdf_folder:
                self.pdf_folder.mkdir(parents=True, exist_ok=True)
                stem = re.sub(r"[^\w-]+", "-", f"{self.count:02}-{owner[:60]}-{name}")
                figure.savefig(self.pdf_folder / f"{stem}.pdf")
            image = BytesIO()
            figure.savefig(image, format="svg", dpi=150, metadata={"Date": None})
            data = base64.b64encode(image.getvalue()).decode()
            rendered.append({"name": name, "caption": caption, "data": data})
        return rendered


def _cell_of(row: dict[Any, Any], end: str) -> str:
    """The swept values of a row, which lie between its metric and the column `end`."""
    names = list(row)
    swept = names[names.index("metric") + 1 : names.index(end)]
    text = describe_cell({name: row[name] for name in swept if pd.notna(row[name])})
    return f"{row['distribution']}/{row['method']}" + (f" ({text})" if text else "")


def _findings(means: pd.DataFrame, rates: pd.DataFrame) -> Iterator[str]:
    """Verdicts on predicted rates first, and then each method's excess risk at the largest n."""
    lines, slopes = [], {}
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


def _methods(views: list[GroupView]) -> dict[str, Any]:
    datasets = [view.whole for view in views]
    versions = [entry for data in datasets for entry in stored(data, "versions")]

    def listed(values: Iterable[Any]) -> str:
        return ", ".join(map(str, sorted(set(values))))

    return {
        "seed": listed(stored(data, "spec")["seed"] for data in datasets),
        "replicates": listed(data.sizes["replicate"] for data in datasets),
        "sizes": listed(n for data in datasets for n in data["n"].values.tolist()),
        "points": listed(data.attrs["points"] for data in datasets if "points" in data.attrs),
        "on_a_line": any("points" not in data.attrs for data in datasets),
        "versions": ", ".join(
            f"{name} {listed(v[name] for v in versions)}" for name in versions[0]
        ),
    }
