"""From stored fits to estimates, tables, plots and the report.

Each function takes a Dataset or a node of the tree that `open_results` returns, and works chunk
by chunk. Plots are in `svmstudy.analysis.plots`.
"""

from importlib import import_module
from typing import Any

from .estimates.choices import choices
from .estimates.comparison import compare
from .estimates.estimation_error import bias_variance, risk_bounds
from .estimates.means import health, quantiles, replicates_needed, summarize
from .estimates.predictions import predicted_rate, verdict
from .estimates.rates import rate
from .estimates.tuning import select
from .tables.export import export
from .tables.formats import Table
from .tables.paper import paper_table
from .tables.published import published_table
from .tables.ranks import rank_table
from .tables.summaries import comparison_table, rate_table, summary_table, table

__all__ = [
    "Table",
    "bias_variance",
    "choices",
    "compare",
    "comparison_table",
    "export",
    "health",
    "paper_table",
    "predicted_rate",
    "published_table",
    "quantiles",
    "rank_table",
    "rate",
    "rate_table",
    "replicates_needed",
    "risk_bounds",
    "select",
    "summarize",
    "summary_table",
    "table",
    "verdict",
]


def __getattr__(name: str) -> Any:
    """Matplotlib is loaded only by those who draw."""
    if name == "plots":
        return import_module(".plots", __name__)
    if name == "report":
        return import_module(".reporting.page", __name__).report
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
