"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import os
import sys
import warnings

import typer

from ..errors import InputError
from . import paper, results, running, scenarios, stores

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
    *(scenarios.new, scenarios.check, running.run, running.submit),
    *(stores.status, stores.verify, stores.replay),
    *(results.summary, results.rates, results.compare, results.report, results.export),
    *(paper.table, paper.reproduce, scenarios.consistency),
):
    app.command()(command)


def main() -> None:
    """Exit 2 is bad input. Exit 1 is an incomplete run, failed fits or a damaged store."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app(prog_name="svmstudy")
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        print(f"{place}{error.strerror or error}", file=sys.stderr)
        sys.exit(1)
