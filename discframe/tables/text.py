"""Names and other text in cells."""

import re
from collections import defaultdict
from collections.abc import Sequence
from unicodedata import normalize

# Apostrophes that are there already count too, so that unguarding undoes guarding exactly.
_FORMULA = re.compile(r"'*\s*[=+@-]")
_SIGNED_NUMBER = re.compile(r"\s*[+-]([.,]?\d[\d.,]*([ed][+-]?\d+)?|inf)\s*", re.IGNORECASE)


def guarded(cell: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell) else cell


def unguarded(cell: str) -> str:
    """The inverse of :func:`guarded`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def tidy(cell: str) -> str:
    """A name without stray spaces, and with its accents composed."""
    return normalize("NFC", unguarded(cell.strip()))


def key(name: str) -> str:
    """What two spellings of a name have in common."""
    return " ".join(normalize("NFKC", name).casefold().replace("_", " ").split())


def locate(names: Sequence[str], header: Sequence[str]) -> dict[str, list[int]]:
    """The columns that each name could mean. An exact spelling wins, so R and r may differ."""
    exact: dict[str, list[int]] = defaultdict(list)
    loose: dict[str, list[int]] = defaultdict(list)
    taken = {normalize("NFC", name) for name in names}
    for column, cell in enumerate(header):
        (exact[cell] if cell in taken else loose[key(cell)]).append(column)
    found: dict[str, list[int]] = {}
    for name in names:
        if columns := exact.get(normalize("NFC", name)) or loose.pop(key(name), None):
            found[name] = columns
    return found
