"""The commands that read results: the long tables, a paper's tables, `report` and `export`."""

import gc
import os
import sys
from itertools import dropwhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import InputError, require
from ..fit_status import Status
from ..paths import user_path
from .common import (
    Format,
    FormatOption,
    OutStore,
    OwnScenario,
    Replicates,
    ScenarioArgument,
    StoreArgument,
    StoresArgument,
    WorkerCount,
    say,
    show,
)

if TYPE_CHECKING:
    from svmstudy.analysis import Table

EACH = "One value, or one for each metric with commas between."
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
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=A,B", help="Only these labels or values; may be repeated."),
]
Caption = Annotated[
    str | None, typer.Option(help="Plain text. It makes a LaTeX table a numbered float.")
]
Label = Annotated[str | None, typer.Option(help=r"The float's key for \ref, such as tab:risk.")]


def summary(
    stores: StoresArgument,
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
    caption: Caption = None,
    label: Label = None,
) -> None:
    """Print means with their Monte Carlo errors, by method and n."""
    from svmstudy.analysis import summary_table

    table = summary_table(
        stores,
        metrics or (),
        select=select,
        over=over,
        better=better,
        show=view,
        relative_error=relative_error,
    )
    show(table, format, caption, label)


def rates(
    stores: StoresArgument,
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
    caption: Caption = None,
    label: Label = None,
) -> None:
    """Print convergence rates beside the predicted ones."""
    from svmstudy.analysis import rate_table

    table = rate_table(
        stores,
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
    show(table, format, caption, label)


def _is_store(word: str) -> bool:
    """And not a METHOD or METHOD/RULE."""
    by_name = "://" in word or Path(word).suffix.lower() in (".zarr", ".zip")
    return by_name or os.path.isfile(os.path.join(word, "zarr.json"))


def compare(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="STORE... [METHOD] [BASELINE]",
            help="By default every method, and as its baseline the first other one.",
        ),
    ],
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
    caption: Caption = None,
    label: Label = None,
) -> None:
    """Print paired differences and ratios: METHOD less BASELINE."""
    from svmstudy.analysis import comparison_table

    labels = [*dropwhile(_is_store, words[1:])]
    require(len(labels) <= 2, "after the stores, give at most a method and a baseline")
    method, baseline, *_ = (*labels, None, None)
    table = comparison_table(
        words[: len(words) - len(labels)],
        metric,
        method=method,
        baseline=baseline or against,
        select=select,
        over=over,
        better=better,
    )
    show(table, format, caption, label)


def report(
    store: StoreArgument,
    out: Annotated[
        Path | None, typer.Option(help="[default: NAME.html beside the store, or here for S3]")
    ] = None,
    figures: Annotated[Path | None, typer.Option(help="A folder for the figures as PDF.")] = None,
    scenario: OwnScenario = None,
) -> None:
    """Write one self-contained HTML page of findings, tables and figures."""
    gc.set_threshold(100_000)  # at the usual 700, collections take a quarter of the time
    from svmstudy.analysis import report

    print(report(store, out, figures=figures, scenario=scenario))


def export(
    stores: StoresArgument,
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

    rows = export(stores, out or sys.stdout, tuned=tuned, field=field)
    if out:
        say(f"{rows:,} rows written to {out}")


def table(
    stores: StoresArgument,
    metrics: Metrics = None,
    rows: Annotated[
        str | None,
        typer.Option(help="Of distribution, method, rule, metric, n and any grid, with commas."),
    ] = None,
    columns: Annotated[str | None, typer.Option(help="As --rows. The first is outermost.")] = None,
    where: Where = None,
    scale: Annotated[str, typer.Option(metavar="X", help=f"Multiplies the cells. {EACH}")] = "1",
    decimals: Annotated[str | None, typer.Option(metavar="D", help=EACH)] = None,
    bold: Annotated[
        str, typer.Option(help=f"Which mean is the best: auto, lower, higher or none. {EACH}")
    ] = "auto",
    bayes: Annotated[bool, typer.Option("--bayes", help="Add the Bayes risk.")] = False,
    select: Select = None,
    over: Over = None,
    better: Better = None,
    format: FormatOption = Format.text,
    caption: Caption = None,
    label: Label = None,
) -> None:
    """Print a paper's table: means with standard errors, and the best in bold."""
    from svmstudy.analysis import paper_table

    found = paper_table(
        stores,
        metrics,
        rows=rows,
        columns=columns,
        where=_conditions(where or []),
        scale=_listed(scale, float, "--scale"),
        decimals=_listed(decimals, int, "--decimals") if decimals else None,
        bold=_listed(bold, str, "--bold"),
        bayes=bayes,
        select=select,
        over=over,
        better=better,
    )
    _show(found, format, caption, label)


def ranks(
    stores: StoresArgument,
    metric: Annotated[
        str | None, typer.Option(help="[default: the scenario's main_metric, or excess_risk]")
    ] = None,
    where: Where = None,
    best: Annotated[
        str, typer.Option(help="Which mean gets the rank 1: auto, lower or higher.")
    ] = "auto",
    figure: Annotated[
        Path | None, typer.Option(help="Draw the critical-difference diagram: PNG, PDF or SVG.")
    ] = None,
    select: Select = None,
    over: Over = None,
    better: Better = None,
    format: FormatOption = Format.text,
    caption: Caption = None,
    label: Label = None,
) -> None:
    """Print the methods' mean ranks over the distributions, with Friedman's test."""
    from svmstudy import analysis

    is_image = figure is None or figure.suffix.lower() in (".png", ".pdf", ".svg")
    require(is_image, "--figure must end in .png, .pdf or .svg")
    found = analysis.rank_table(
        stores,
        metric,
        where=_conditions(where or []),
        best=best,
        select=select,
        over=over,
        better=better,
    )
    _show(found, format, caption, label)
    if figure:
        from svmstudy.analysis.figures.ranks import rank_figure

        figure = user_path(figure)
        figure.parent.mkdir(parents=True, exist_ok=True)
        rank_figure(found).savefig(figure, dpi=200, bbox_inches="tight")
        say(f"Wrote {figure}")


def reproduce(
    scenario: ScenarioArgument,
    out: OutStore = None,
    workers: WorkerCount = None,
    replicates: Replicates = None,
    format: FormatOption = Format.text,
    caption: Caption = None,
    label: Label = None,
) -> None:
    """Run what is missing, and print a paper's figures beside ours."""
    from svmstudy import load_scenario, run
    from svmstudy.analysis import published_table

    from ..scenarios import shipped_scenarios

    is_plain = caption is None and label is None
    require(is_plain or format is Format.latex, "--caption and --label need --format latex")
    study = load_scenario(scenario, replicates=replicates)
    if not study.published:
        shipped = shipped_scenarios().items()
        having = [name for name, file in shipped if "[[published]]" in file.read_text("utf-8")]
        raise InputError(f'{study.name} has no "published" figures. These do: {", ".join(having)}')
    try:
        tree = run(study, out=out, workers=workers)
    except KeyboardInterrupt:
        say("Stopped. Finished work is stored. To go on, run the same command.")
        raise typer.Exit(1) from None
    _show(published_table(tree), format, caption, label)
    if any((leaf["status"] == Status.FAILED).any() for leaf in tree.leaves):
        raise typer.Exit(1)


def _show(table: "Table", format: Format, caption: str | None, label: str | None) -> None:
    """A sheet has no room for the notes."""
    if format in (Format.csv, Format.json):
        say("\n".join([table.layout().caption, *table.notes]))
    show(table, format, caption, label)


def _listed(text: str, kind: type, flag: str) -> list[Any]:
    try:
        return [kind(part.strip()) for part in text.split(",")]
    except ValueError:
        wanted = "whole numbers" if kind is int else "numbers"
        raise InputError(f'{flag} takes {wanted} with commas between, got "{text}"') from None


def _conditions(given: list[str]) -> dict[str, list[str]]:
    import csv

    found: dict[str, list[str]] = {}
    for condition in given:
        name, _, values = condition.partition("=")
        require(values.strip(), f'--where takes NAME=VALUE, as in n=100, got "{condition}"')
        # As a line of CSV, so that a label with a comma can be given in double quotes.
        (parts,) = csv.reader([" ".join(values.splitlines())], skipinitialspace=True)
        found.setdefault(name, []).extend(part.strip() for part in parts)
    return found
