"""The report's figures, drawn and encoded, in a section for each distribution."""

import base64
import re
from collections.abc import Iterable, Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

from svmstudy.errors import InputError

from ..tables.views import GroupView, one_for_each_group
from .coefficient_figures import coefficient_figures, missing_coefficients
from .curve_figures import curve_figures
from .sample_figures import SampleFigures
from .score_figures import Illustration, distribution_figures, tuning_figures

MOST_DETAILED_GROUPS = 40


class Gallery:
    def __init__(self, replay: Any, pdf_folder: Path | None) -> None:
        self.replay = replay
        self.pdf_folder = pdf_folder
        self.count = 0

    def sections(self, views: list[GroupView]) -> Iterator[dict[str, Any]]:
        detailed = views[:MOST_DETAILED_GROUPS]
        first_rules = one_for_each_group(views)  # the others have the same fits
        for home in dict.fromkeys(view.labels["distribution"] for view in views):
            here = [view for view in views if view.labels["distribution"] == home]
            scores = self._rendered(home, distribution_figures(here))
            probability: list[dict[str, str]] = []
            details = []
            for view in here:
                drawn = []
                note = f"Only the first {MOST_DETAILED_GROUPS} groups are drawn one by one."
                if view in detailed:
                    stored = [*tuning_figures(view), *curve_figures(view)]
                    stored += coefficient_figures(view, with_paths=view in first_rules)
                    drawn, note = self._rendered(view.path, stored), missing_coefficients(view)
                if view in detailed and view in first_rules:
                    try:
                        samples = SampleFigures(view, self.replay)
                        probability = probability or self._rendered(home, samples.probability())
                        drawn += self._rendered(view.path, samples.figures())
                    except InputError as error:
                        note = f"No single samples are drawn: {error}. {note}".strip()
                details.append({"title": view.path, "figures": drawn, "note": note})
            yield {"title": home, "figures": probability + scores, "details": details}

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
