"""`table` and `reproduce`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import InputError, require
from ..fit_status import Status
from .common import (
    Format,
    FormatOption,
    OutStore,
    Replicates,
    ScenarioArgument,
    StoreArgument,
    WorkerCount,
    say,
    show,
)
from .results import Better, Metrics, Over, Select

if TYPE_CHECKING:
    from svmstudy.analysis import Table

EACH = "One value, or one for each metric with commas between."


def table(
    store: StoreArgument,
    metrics: Metrics = None,
    rows: Annotated[
        str | None,
        typer.Option(help="Of distribution, method, rule, metric, n and any grid, with commas."),
    ] = None,
    columns: Annotated[str | None, typer.Option(help="As --rows. The first is outermost.")] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=A,B", help="Show only these labels or values; may be repeated."),
    ] = None,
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
) -> None:
    """Print a paper's table: means with standard errors, and the best in bold."""
    from svmstudy.analysis import paper_table

    found = paper_table(
        store,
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
    _show(found, format)


def reproduce(
    scenario: ScenarioArgument,
    out: OutStore = None,
    workers: WorkerCount = None,
    replicates: Replicates = None,
    format: FormatOption = Format.text,
) -> None:
    """Run what is missing, and print a paper's figures beside ours."""
    from svmstudy import load_scenario, run
    from svmstudy.analysis import published_table

    from ..scenarios import shipped_scenarios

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
    _show(published_table(tree), format)
    if any((leaf["status"] == Status.FAILED).any() for leaf in tree.leaves):
        raise typer.Exit(1)


def _show(table: "Table", format: Format) -> None:
    """A sheet has no room for the notes."""
    if format in (Format.csv, Format.json):
        say("\n".join([table.layout().caption, *table.notes]))
    show(table, format)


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
