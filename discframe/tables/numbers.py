"""Numbers as people, spreadsheets and Fortran write them."""

import re
from math import inf, nan
from unicodedata import normalize

_MISSING = re.compile(r"|#?n[./]?a\.?|<na>|[+-]?nan|null|none|missing|[-.?\u2013\u2014]", re.I)
_FAILED = re.compile(r"\*+|#+|#[a-z/0]+[!?]|-?nan\(\w*\)|fail(ed)?|error|crash(ed)?", re.I)
_FORTRAN_EXPONENT = re.compile(r"[dq]|(?<=[\d.])(?=[+-])", re.I)

OTHER_MARK = {".": ",", ",": "."}


def _grammar(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{OTHER_MARK[mark]} '\u2019\xa0\u202f]\d{{3}})+"
    # Fortran drops the letter from an exponent of three digits.
    fraction = rf"[{mark}]\d*(?:[+-]\d{{3}}(?![edq]))?"
    return rf"[+\u2212-]?(?=[{mark}]?\d)(?:{grouped}|\d*)(?:{fraction})?(?:[edq][+-]?\d+)?"


_NUMBER = {mark: re.compile(_grammar(mark), re.I) for mark in OTHER_MARK}
_PROOF = {
    mark: re.compile(rf"^ *(?!{_grammar(other)} *$){_grammar(mark)} *$", re.I | re.M)
    for mark, other in OTHER_MARK.items()
}
_PLAIN = {
    mark: str.maketrans({mark: "."} | dict.fromkeys(f"{other} '\u2019"))
    for mark, other in OTHER_MARK.items()
}

TWO_WAYS = re.compile(r"\s*[+-]?[1-9]\d{0,2}[.,]\d{3}\s*")
"""A number whose one mark could part either thousands or decimals."""


def proves(lines: str, mark: str) -> bool:
    """Whether any line is a number only if ``mark`` is the decimal mark."""
    return _PROOF[mark].search(lines) is not None


def number(cell: str, mark: str, *, may_fail: bool = False) -> float | None:
    """A cell's value: NaN if it is missing, and None if it is no number.

    Args:
        cell: The text.
        mark: The decimal mark.
        may_fail: Whether signs of a failed calculation, such as ``*****``, count as infinite.
    """
    if OTHER_MARK[mark] not in cell and "_" not in cell:
        try:
            return float(cell.replace(mark, "."))
        except ValueError:
            pass  # the rarer spellings follow
    cell = normalize("NFKC", cell).strip().replace("\N{MINUS SIGN}", "-")
    if _NUMBER[mark].fullmatch(cell):
        return float(_FORTRAN_EXPONENT.sub("e", cell.translate(_PLAIN[mark])))
    if _MISSING.fullmatch(cell):
        return nan
    return inf if may_fail and _FAILED.fullmatch(cell) else None
