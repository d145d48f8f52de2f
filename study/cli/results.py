"""`summary`, `rates`, `compare`, `report` and `export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ..errors import require
from .common import Format, FormatOption, OwnScenario, StoreArgument, say, show

Metrics = Annotated[
    list[str] | None,
    typer.Option("--metric", help="A field, or a formula of fields; may be repeated."),
]
Select = Annotated[
    str | None, typer.Option(metavar="METRIC", help="Tune by this, not by the scenario's rule.")
]
Over = Annotated[str | None, typer.Option(help='Tune on each "replicate", or on the "mean".')]
Better = Annotated[
    str | None, typer.Option(help='Whether a "lower" or a "higher" tuning metric is better.')
]


def summary(
    store: StoreArgument,
    metrics: Metrics = None,
    select: Select = None,
    over: Over = None,
    better: Better = None,
    view: Annotated[
        str,
        typer.Option(
            "--show",
            help="means, quantiles, choices (of tuned values), bounds, bias_variance, or needed "
            "(replicates).",
        ),
    ] = "means",
    relative_error: Annotated[
        float, typer.Option(help="For --show needed: the standard error over the mean.")
    ] = 0.02,
    format: FormatOption = Format.table,
) -> None:
    """Print means with their Monte Carlo errors, by method and n."""
    from svmstudy.analysis import summary_table

    table = summary_table(
        store,
        metrics or (),
        select=select,
        over=over,
        better=better,
        show=view,
        relative_error=relative_error,
    )
    show(table, format)


def rates(
    store: StoreArgument,
    metrics: Metrics = None,
    select: Select = None,
    over: Over = None,
    better: Better = None,
    n_min: int | None = None,
    n_max: int | None = None,
    log_power: Annotated[
        float | None, typer.Option(help="A declared power of log n. [default: the predicted one]")
    ] = None,
    local: Annotated[
        bool, typer.Option("--local", help="Slopes between neighbouring sizes.")
    ] = False,
    format: FormatOption = Format.table,
) -> None:
    """Print convergence rates beside the predicted ones."""
    from svmstudy.analysis import rate_table

    table = rate_table(
        store,
        metrics or (),
        select=select,
        over=over,
        better=better,
        n_min=n_min,
        n_max=n_max,
        log_power=log_power,
        local=local,
    )
    require(len(table.frame), "\n".join(table.warnings))
    show(table, format)


def compare(
    store: StoreArgument,
    method: Annotated[
        str | None, typer.Argument(metavar="[METHOD]", help="By default, every method.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Argument(metavar="[BASELINE]", help="By default, the first other method.")
    ] = None,
    metric: Annotated[
        str | None, typer.Option(help="[default: excess_risk, or risk where p is unknown]")
    ] = None,
    against: Annotated[
        str | None, typer.Option("--baseline", help="The baseline for every method.")
    ] = None,
    select: Select = None,
    over: Over = None,
    better: Better = None,
    format: FormatOption = Format.table,
) -> None:
    """Print paired differences and ratios: METHOD less BASELINE."""
    from svmstudy.analysis import comparison_table

    table = comparison_table(
        store,
        metric,
        method=method,
        baseline=baseline or against,
        select=select,
        over=over,
        better=better,
    )
    show(table, format)


def report(
    store: StoreArgument,
    out: Annotated[Path | None, typer.Option(help="[default: NAME.html beside the store]")] = None,
    figures: Annotated[Path | None, typer.Option(help="A folder for the figures as PDF.")] = None,
    scenario: OwnScenario = None,
) -> None:
    """Write one self-contained HTML page of findings, tables and figures."""
    from svmstudy.analysis import report

    print(report(store, out, figures=figures, scenario=scenario))


def export(
    store: StoreArgument,
    out: Annotated[Path | None, typer.Option(help="[default: standard output]")] = None,
    tuned: Annotated[
        bool, typer.Option("--tuned", help="Only the fits that the tuning rule chose.")
    ] = False,
    field: Annotated[
        str | None, typer.Option(help="A field with a dimension of its own: a row for each value.")
    ] = None,
) -> None:
    """Write tidy CSV, with one row for each fit."""
    from svmstudy.analysis import export

    rows = export(store, out or sys.stdout, tuned=tuned, field=field)
    if out:
        say(f"{rows:,} rows written to {out}")
