"""The commands that look after stores, and `replay`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

import svmstudy

from ..errors import require
from ..paths import user_path
from .common import (
    Format,
    FormatOption,
    OwnScenario,
    StoreArgument,
    StoresArgument,
    WorkerCount,
    say,
    show,
)


def status(store: StoreArgument, format: FormatOption = Format.table) -> None:
    """Show progress and failures. Exits with 1 unless all is done and well."""
    from svmstudy.analysis import Table

    found = svmstudy.status(store)
    advice = [*map(str, found.failures), "Add --retry-failed to `svmstudy run` to try them again."]
    achieved, shortfalls = found.ending or ([], [])
    warnings = [*shortfalls, *(advice if found.failures else [])]
    show(Table(found.frame, [found.summary, *achieved], warnings), format)
    raise typer.Exit(int(not found.ok))


def verify(
    store: StoreArgument,
    repair: Annotated[bool, typer.Option("--repair", help="Restore what is damaged.")] = False,
    scenario: OwnScenario = None,
    workers: WorkerCount = None,
) -> None:
    """Check every file of a store."""
    found = svmstudy.verify(store, repair=repair, scenario=scenario, workers=workers)
    print(found, flush=True)
    if not found.ok:
        say("Add --repair to compute them again.")
        raise typer.Exit(1)


def replay(
    store: StoreArgument,
    group: Annotated[str, typer.Argument(metavar="GROUP", help="DISTRIBUTION/METHOD.")],
    n: Annotated[int, typer.Option("--n")],
    replicate: int = 0,
    at: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A swept distribution parameter.")
    ] = None,
    scenario: OwnScenario = None,
    sample: Annotated[
        Path | None, typer.Option(help="Write x and y to this CSV file, or as svmlight if sparse.")
    ] = None,
    format: FormatOption = Format.table,
) -> None:
    """Fit one stored sample again, in this process. A fit that failed shows its traceback."""
    import pandas as pd

    from svmstudy.analysis import table

    cell: dict[str, Any] = {}
    for entry in at or ():
        name, equals, value = entry.partition("=")
        require(equals, f'--at takes NAME=VALUE, got "{entry}"')
        cell[name.strip()] = value.strip()
    one = svmstudy.replay(store, group, n=n, replicate=replicate, scenario=scenario, **cell)
    show(table(one[[name for name in one if one[name].dims == one["status"].dims]]), format)
    if sample:
        sample = user_path(sample)
        sample.parent.mkdir(parents=True, exist_ok=True)
        if "entry" in one["x"].dims:
            from scipy.sparse import csr_array
            from sklearn.datasets import dump_svmlight_file

            places = one["x_point"].values, one["x_axis"].values
            rows = csr_array((one["x"].values, places), (n, one.attrs["dimension"]))
            dump_svmlight_file(rows, one["y"].values, str(sample), zero_based=False)
            return
        columns = one["x"].values.reshape(n, -1).T
        names = ["x"] if len(columns) == 1 else [f"x{axis + 1}" for axis in range(len(columns))]
        pd.DataFrame({**dict(zip(names, columns, strict=True)), "y": one["y"]}).to_csv(
            sample, index=False
        )


def merge(
    stores: StoresArgument,
    out: Annotated[str, typer.Option(metavar="STORE", help="The new store.")],
    scenario: Annotated[
        str | None,
        typer.Option(help="Needed if a method with your own code has grown in only one store."),
    ] = None,
) -> None:
    """Join stores in a new one, as if one run had made it."""
    svmstudy.merge(stores, out=out, scenario=scenario)
    found = svmstudy.status(out)
    say(f"Merged into {out}: {found.summary}")
    if found.done < found.fits or found.ending is None:
        say(f"To finish it, run the whole scenario with --out {shlex.quote(out)}")


def drop(
    store: StoreArgument,
    label: Annotated[
        str,
        typer.Argument(metavar="LABEL", help="A method, a distribution or DISTRIBUTION/METHOD."),
    ],
) -> None:
    """Move groups out of a store, and into one of their own."""
    from ..store.catalogue import Catalogue, Ending

    aside = svmstudy.drop(store, label)
    say(f"Moved {', '.join(Catalogue.at(aside).groups)} to {aside}")
    say("Take the label out of the scenario too, or the next run computes it again.")
    if Ending.of(Catalogue.at(store).attributes) is None:
        say("Then run the scenario, so that it judges `until` and `widen` on what is left.")
    back = shlex.join(["svmstudy", "merge", store, str(aside), "--out", "NEW.zarr"])
    say(f"To get it back, run:\n  {back}")


def archive(
    store: StoreArgument,
    out: Annotated[str | None, typer.Option(metavar="ZIP", help="[default: NAME.zip]")] = None,
    scenario: Annotated[
        list[str] | None,
        typer.Option(help="Needed for estimators, code of your own and rounds; may be repeated."),
    ] = None,
    without_data: Annotated[
        bool, typer.Option("--without-data", help="Leave out the tables of data.")
    ] = False,
) -> None:
    """Write one zip with a store and all that it takes to repeat it."""
    written = svmstudy.archive(store, out=out, scenario=scenario, without_data=without_data)
    say(str(written))
    if written.tables:
        say("If you may not share those data, archive the store with --without-data.")
