"""The report's figures, drawn and encoded, in a section for each distribution."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from svmstudy.errors import InputError

from ..tables.views import GroupView, one_for_each_group
from .coefficient_figures import coefficient_figures, missing_coefficients
from .curve_figures import curve_figures
from .overview_figures import (
    MOST_LEADING,
    by_distribution,
    distribution_figures,
    distribution_title,
    scored_by_distribution,
)
from .sample_figures import SampleFigures
from .score_figures import Illustration, tuning_figures
from .svg import as_svg

MOST_DETAILED_GROUPS = 40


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
        for home, here in by_distribution(views).items():
            scores = self.rendered(home, distribution_figures(here, main, home in leading))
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
                        probability = probability or self.rendered(home, samples.probability())
                        drawn += self.rendered(view.path, samples.figures())
                    except InputError as error:
                        note = f"No single samples are drawn: {error}. {note}".strip()
                details.append({"title": view.path, "figures": drawn, "note": note})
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
