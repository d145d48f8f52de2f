"""The arguments and the printing that commands share."""

import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from svmstudy.analysis import Table


class Format(StrEnum):
    table = "table"
    text = "text"
    markdown = "markdown"
    html = "html"
    csv = "csv"
    json = "json"
    latex = "latex"


ScenarioArgument = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A TOML file, or a shipped name.")
]
StoreArgument = Annotated[
    str, typer.Argument(metavar="STORE", help="Such as results/NAME.zarr or s3://BUCKET/NAME.zarr.")
]
StoresArgument = Annotated[
    list[str], typer.Argument(metavar="STORE...", help="Folders, zips or s3:// URLs, read as one.")
]
FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False)]
OutStore = Annotated[
    str | None,
    typer.Option(
        "--out", metavar="STORE", help="A folder or an s3:// URL. [default: results/NAME.zarr]"
    ),
]
Replicates = Annotated[int | None, typer.Option(help="Overrides the scenario's count.")]
WorkerCount = Annotated[
    int | None, typer.Option("--workers", help="Local processes. [default: one for each CPU]")
]
OwnScenario = Annotated[
    str | None, typer.Option("--scenario", help="Needed to refit estimators and code of your own.")
]


def say(text: str) -> None:
    """Anything but results goes to stderr."""
    print(text, file=sys.stderr, flush=True)


def show(
    table: "Table",
    format: Format = Format.table,
    caption: str | None = None,
    label: str | None = None,
) -> None:
    print(table.render(format.value, caption=caption, label=label), flush=True)
    if format in (Format.csv, Format.json, Format.latex):
        for warning in table.warnings:
            say(f"Warning: {warning}")
