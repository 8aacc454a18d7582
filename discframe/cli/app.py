"""The list of commands, and what they share: progress, and how a mistake ends them."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from discframe.cli.console import findings_shown, say
from discframe.cli.demo import demo
from discframe.cli.design import design
from discframe.cli.emulate import emulate
from discframe.cli.init import init
from discframe.cli.match import match
from discframe.cli.report import report
from discframe.cli.run import run
from discframe.cli.status import status
from discframe.core.errors import DiscframeError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (demo, init, run, status, report, design, emulate, match):
    app.command()(_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"discframe {version('discframe')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """History matching, structural discrepancy and forecasts for imperfect simulators."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. A user's mistake ends in one message, and status 1.

    Args:
        arguments: What follows ``discframe``; by default, the program's own arguments.
    """
    try:
        with findings_shown():
            app(arguments, prog_name="discframe")
    except (DiscframeError, OSError) as error:
        say(f"Error: {_describe(error)}")
        sys.exit(1)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)
