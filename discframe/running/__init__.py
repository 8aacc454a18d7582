"""Making runs on executors, and keeping them in a study's folder."""

from discframe.running.contents import Contents, inspect

__all__ = ["Contents", "inspect"]
