"""Emulating maps and long series through a few patterns."""
