"""Draws the gallery's figures, from a folder with stores of shipped scenarios."""

import sys
from pathlib import Path

from svmstudy.analysis.reporting.overview_figures import main_figures
from svmstudy.analysis.reporting.svg import as_svg
from svmstudy.analysis.tables.paper import main_metric
from svmstudy.analysis.tables.views import views_of

# These ask what happens as n grows, which the figure against their sweep does not show.
KINDS = {"support_vectors": "rates", "tsybakov": "slopes"}

for store in Path(sys.argv[1]).glob("*.zarr"):
    views = views_of(store)
    figures = main_figures(views, main_metric(views))
    main = next(each for each in figures if each.name.startswith(KINDS.get(store.stem, "")))
    (Path(__file__).with_name("figures") / f"{store.stem}.svg").write_bytes(as_svg(main.figure))
