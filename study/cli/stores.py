"""`status`, `verify` and `replay`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import svmstudy

from ..errors import require
from ..paths import user_path
from .common import Format, FormatOption, OwnScenario, StoreArgument, WorkerCount, say, show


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
