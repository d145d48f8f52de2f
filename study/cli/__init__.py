"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import atexit
import gc
import io
import os
import sys
import warnings
from typing import Annotated

import typer

from ..errors import InputError
from ..execution.threads import ONE_THREAD
from . import results, running, scenarios, stores

app = typer.Typer(
    help="Monte Carlo studies of support vector machines. Try: svmstudy run lin2002",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("list")(scenarios.list_scenarios)
for command in (
    *(scenarios.new, scenarios.check, running.run, running.submit, running.cancel),
    *(stores.status, stores.verify, stores.replay, stores.merge, stores.drop, stores.archive),
    *(results.summary, results.rates, results.compare, results.report, results.export),
    *(results.table, results.ranks, results.reproduce, scenarios.consistency),
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"svmstudy {version('svmstudy')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def _print_in_any_locale() -> None:
    """Files and pipes get UTF-8, like all that we write. A terminal gets escapes where it must."""
    if not isinstance(sys.stdout, io.TextIOWrapper):
        return
    if sys.stdout.encoding.lower() == "utf-8" or not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    else:
        sys.stdout.reconfigure(errors="backslashreplace")


def _collect_less() -> None:
    """Collections would take a third of the time of the imports, and Python's exit makes more."""
    gc.set_threshold(20_000, 10, 10)
    atexit.register(gc.freeze)


def main() -> None:
    """Exit 2 is bad input. Exit 1 is an incomplete run, failed fits or a damaged store."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    _print_in_any_locale()
    _collect_less()
    os.environ.update(ONE_THREAD)  # before NumPy loads, since `replay` and `check` fit here
    try:
        app(prog_name="svmstudy")
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except UnicodeEncodeError as error:  # a name that goes into a path or a command
        advice = "Set PYTHONUTF8=1, or use a UTF-8 locale"
        print(f'"{error.object}" cannot be written in {error.encoding}. {advice}', file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        print(f"{place}{error.strerror or error}", file=sys.stderr)
        sys.exit(1)
