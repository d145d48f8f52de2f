"""`status`, `verify` and `replay`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import require
from ..paths import user_path
from .common import Format, FormatOption, OwnScenario, StoreArgument, WorkerCount, say, show

MOST_FAILURES_SHOWN = 10


def status(store: StoreArgument, format: FormatOption = Format.table) -> None:
    """Show progress and failures. Exits with 1 unless all is done and well."""
    import pandas as pd

    from svmstudy.analysis import Table

    from ..store.catalogue import Catalogue
    from ..store.census import census

    catalogue, rows, notes = Catalogue.at(store), [], []
    for path in catalogue.groups:
        array, (distribution, method) = catalogue.array(path), path.split("/")
        rows += [{"distribution": distribution, "method": method, **row} for row in census(array)]
        own = (
            ["--scenario", "SCENARIO"]
            if '"code"' in catalogue.group_attributes(path)["spec"]
            else []
        )
        reasons: dict[str, dict[str, Any]] = {}
        for failure in array.failures():
            if len(reasons) < MOST_FAILURES_SHOWN:
                reasons.setdefault(failure["message"], failure)
        for message, failure in reasons.items():
            cell = [
                part
                for key, value in failure["cell"].items()
                for part in ("--at", f"{key}={value}")
            ]
            where = [
                "--n",
                str(failure["n"]),
                "--replicate",
                str(failure["replicate"]),
                *cell,
                *own,
            ]
            command = shlex.join(["svmstudy", "replay", str(store), path, *where])
            notes.append(f"{path} failed: {message}\n  {command}")
    frame = pd.DataFrame(rows, columns=None if rows else ["fits", "done", "failed"])
    fits, done, failed = (int(frame[name].sum()) for name in ("fits", "done", "failed"))
    total = f"{done:,} of {fits:,} fits done" + (f", of which {failed:,} failed" if failed else "")
    advice = [*notes, "Add --retry-failed to `svmstudy run` to try them again."] if notes else []
    show(Table(frame, [f"{total}."], advice), format)
    raise typer.Exit(int(done < fits or failed > 0))


def verify(
    store: StoreArgument,
    repair: Annotated[bool, typer.Option("--repair", help="Compute damaged chunks again.")] = False,
    scenario: OwnScenario = None,
    workers: WorkerCount = None,
) -> None:
    """Check every chunk against its checksum."""
    import numpy as np

    from ..operations import repair as repairs
    from ..operations.run import local_workers
    from ..store.catalogue import Catalogue
    from ..store.chunks import Address

    catalogue, damaged, checked, count = Catalogue.at(store), {}, 0, 0
    for path in catalogue.groups:
        array = catalogue.array(path)
        chunks = repairs.damaged_chunks(array)
        files = [array.path(Address(*address)) for address in np.argwhere(chunks).tolist()]
        files += [catalogue.root / name for name in repairs.damaged_coordinates(catalogue, path)]
        checked, count = checked + int(array.present().sum()), count + len(files)
        for file in files:
            damaged[path] = chunks
            print(f"damaged: {file}")
    print(f"{checked:,} chunks checked, {count:,} damaged")
    if damaged and not repair:
        say("Add --repair to compute them again.")
        raise typer.Exit(1)
    if damaged:
        repairs.repair(catalogue, damaged, scenario, local_workers(workers))
        print(f"{count:,} repaired")


def replay(
    store: StoreArgument,
    group: Annotated[str, typer.Argument(metavar="GROUP", help="DISTRIBUTION/METHOD.")],
    n: Annotated[int, typer.Option("--n")],
    replicate: int = 0,
    at: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A swept distribution parameter.")
    ] = None,
    scenario: OwnScenario = None,
    sample: Annotated[Path | None, typer.Option(help="Write x and y to this CSV file.")] = None,
    format: FormatOption = Format.table,
) -> None:
    """Fit one stored sample again, in this process. A fit that failed shows its traceback."""
    import pandas as pd

    import svmstudy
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
        columns = one["x"].values.reshape(n, -1).T
        names = ["x"] if len(columns) == 1 else [f"x{axis + 1}" for axis in range(len(columns))]
        pd.DataFrame({**dict(zip(names, columns, strict=True)), "y": one["y"]}).to_csv(
            sample, index=False
        )
