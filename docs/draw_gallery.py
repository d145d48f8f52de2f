"""Draws the gallery's figures, from a folder with a store of each shipped scenario."""

import sys
from pathlib import Path

from svmstudy.analysis.reporting.overview_figures import main_figures
from svmstudy.analysis.reporting.svg import as_svg
from svmstudy.analysis.tables.paper import main_metric
from svmstudy.analysis.tables.views import views_of
from svmstudy.scenarios import shipped_scenarios

for name in shipped_scenarios():
    views = views_of(Path(sys.argv[1], f"{name}.zarr"))
    main = next(main_figures(views, main_metric(views)))
    (Path(__file__).with_name("figures") / f"{name}.svg").write_bytes(as_svg(main.figure))
