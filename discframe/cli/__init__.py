"""The ``discframe`` command.

Each command has a file of its own, and imports the library only when it runs, so that help
comes at once. Longer work is in a second file, which imports freely: ``matching`` for ``match``.
"""

from discframe.cli.app import main

__all__ = ["main"]
