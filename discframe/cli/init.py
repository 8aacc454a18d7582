"""``discframe init``."""

import os
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from discframe.cli.console import command, result
from discframe.cli.files import prepare
from discframe.core.errors import InputError, listing


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder, which may be new.")],
) -> None:
    """Write a working study.toml, and a small model to replace with your own."""
    starter = {each.name: each for each in (files("discframe.cli") / "starter").iterdir()}
    names = sorted(starter, reverse=True)
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        raise InputError(f"{folder} already has {listing(taken)}. Choose another folder.")
    for path in prepare(folder, *names):
        path.write_bytes(starter[path.name].read_bytes())
    result(f"Wrote {listing(names)} in {typer.format_filename(folder)}.")
    result(f"Run it with: {command('run', folder / 'study.toml')}")
