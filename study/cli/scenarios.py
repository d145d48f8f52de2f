"""`list`, `new`, `check` and `consistency`: the commands that need no store."""

import json
import re
import shlex
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from svmstudy.scenarios import shipped_scenarios

from ..errors import require, unknown
from ..paths import user_path
from .common import Format, FormatOption, Replicates, ScenarioArgument, say, show


def list_scenarios() -> None:
    """List the shipped scenarios."""
    for name, path in shipped_scenarios().items():
        print(f"{name:<21}{tomllib.loads(path.read_text('utf-8'))['description']}")


def new(
    file: Annotated[Path, typer.Argument(metavar="FILE")] = Path("study.toml"),
    like: Annotated[
        str | None,
        typer.Option(
            help='Copy a shipped scenario with its code, or "slurm" for a cluster profile.'
        ),
    ] = None,
) -> None:
    """Write a commented scenario to start from."""
    file = user_path(file if file.suffix == ".toml" else f"{file}.toml")
    require(not file.exists(), f"{file} exists already, and is left as it is")
    sources = shipped_scenarios() | {"slurm": files("svmstudy.cluster") / "slurm.toml"}
    require(like is None or like in sources, unknown("scenario", like, sources))
    text = (sources[like] if like else files("svmstudy.cli") / "template.toml").read_text("utf-8")
    name = json.dumps(file.stem, ensure_ascii=False)
    written = [file]
    module = Path(str(sources[like])).with_suffix(".py") if like in shipped_scenarios() else None
    file.parent.mkdir(parents=True, exist_ok=True)
    if module and module.exists():
        written.append(copy := file.with_name(module.name))
        is_free = not copy.exists() or copy.read_bytes() == module.read_bytes()
        require(is_free, f"{copy} exists already, and is left as it is. Choose another folder")
        copy.write_bytes(module.read_bytes())
    file.write_text(
        re.sub(r"(?m)^name = .*", lambda _: f"name = {name}", text, count=1), encoding="utf-8"
    )
    say(
        f"Wrote {' and '.join(map(str, written))}."
        + ("" if like == "slurm" else f" Edit it, then: svmstudy check {shlex.quote(str(file))}")
    )


def check(
    scenario: ScenarioArgument,
    pilot: Annotated[
        bool, typer.Option("--pilot", help="Time a few fits, to estimate the whole.")
    ] = False,
    replicates: Replicates = None,
    format: FormatOption = Format.table,
) -> None:
    """Check a scenario and any code of your own, and print the plan."""
    from svmstudy.analysis import Table

    from ..operations.check import check

    forecast = check(scenario, replicates=replicates, pilot=pilot)
    show(Table(forecast.groups, forecast.notes, forecast.warnings), format)


def consistency(
    losses: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[LOSS]...",
            help='Such as hinge, "hinge q=1.5" or mine:Loss. By default, the standard ones.',
        ),
    ] = None,
    out: Annotated[Path, typer.Option(help="The figure: PNG, PDF or SVG.")] = Path(
        "consistency.png"
    ),
    format: FormatOption = Format.table,
) -> None:
    """Print which losses aim at the Bayes rule, and draw them with their targets."""
    from svmstudy.analysis.figures.consistency import consistency_figure
    from svmstudy.analysis.tables.consistency import STANDARD_LOSSES, consistency_table

    require(out.suffix.lower() in (".png", ".pdf", ".svg"), "--out must end in .png, .pdf or .svg")
    chosen = {text: _loss_from(text) for text in losses} if losses else STANDARD_LOSSES
    show(consistency_table(chosen), format)
    out = user_path(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    consistency_figure(chosen).savefig(out, dpi=130)
    say(f"Wrote {out}")


def _loss_from(text: str) -> object:
    from ..population.binary import POPULATION_LOSSES
    from ..spec.own_code import CodeFinder
    from ..spec.parts import read_part
    from ..spec.places import Place

    name, _, settings = text.strip().partition(" ")
    place = Place(text)
    try:
        table = {
            "name": name,
            **tomllib.loads("\n".join(re.split(r"(?<![=\s])[\s,]+(?![\s=])", settings))),
        }
    except tomllib.TOMLDecodeError:
        table = {"name": name}
        place.report('write parameters as in "hinge q=1.5"')
    part = read_part(table, POPULATION_LOSSES, "", place, CodeFinder(Path.cwd()))
    place.raise_if_any()
    assert part is not None
    require(not part.axes, f"{text}: give one value for each parameter")
    return part.build({})
