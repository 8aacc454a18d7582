"""What the names in study.toml stand for: the user's code, distributions and classes."""

import runpy
import sys
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from inspect import isabstract, isclass
from pathlib import Path
from pkgutil import resolve_name
from traceback import walk_tb
from typing import Any

import numpy as np
from scipy import stats

import discframe
from discframe.core.errors import InputError, listing, unknown


def code(reference: str) -> Any:
    """The object ``file.py:name``, or ``module:name`` from an installed package."""
    file, _, name = reference.rpartition(":")
    if not file or not name:
        raise InputError(f"expected code named as 'file.py:name', found {reference!r}.")
    if not file.endswith(".py"):
        try:
            return resolve_name(reference)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"cannot import {reference!r}: {error}.") from None
    try:
        defined = _defined(file, Path(file).absolute(), Path(file).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}.") from None
    if name not in defined:
        own = [each for each, value in defined.items() if callable(value)]
        raise InputError(f"in {file}, {unknown('name', name, own)}")
    return defined[name]


@cache
def _defined(file: str, path: Path, _text: bytes) -> dict[str, Any]:
    """What a file defines. It is no importable module, so workers are sent its code itself."""
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        return runpy.run_path(file, run_name=f"_study_{path.stem}")
    except (Exception, SystemExit) as error:  # noqa: BLE001 - the user's mistake, whatever it is
        raise mistake_in(file, error) from None


def mistake_in(file: str, error: BaseException) -> InputError:
    """What the user's code raised, with the last line of ``file`` that it came through."""
    steps = walk_tb(error.__traceback__)
    lines = [line for frame, line in steps if frame.f_code.co_filename == file]
    where = f"{file}, line {lines[-1]}," if lines else file
    return InputError(f"{where} raised {type(error).__name__}: {error}.")


def distribution(table: Mapping[str, Any]) -> Any:
    """The frozen ``scipy.stats`` distribution named by ``kind``, with the other keys."""
    kinds = stats.rv_continuous | stats.rv_discrete
    known = {name: each for name, each in vars(stats).items() if isinstance(each, kinds)}
    kind, arguments = split_kind(table, "norm")
    if kind not in known:
        raise InputError(unknown("distribution", kind, known).partition(" The ")[0])
    family = known[kind]
    shapes = (family.shapes or "").replace(",", " ").split()
    keys = [*shapes, "loc", *["scale"] * isinstance(family, stats.rv_continuous)]
    for key in arguments:
        if key not in keys:
            raise InputError(f"for {kind}, {unknown('key', key, keys)}")
    if absent := [key for key in shapes if key not in arguments]:
        raise InputError(f"{kind} needs {listing(absent)}.")
    try:
        frozen = family(**arguments)
        lower, upper = frozen.support()
        if np.all(lower <= upper):  # NaN is how scipy says that the arguments are out of bounds
            return frozen
    except (TypeError, ValueError):
        pass  # they are not numbers
    given = listing(f"{key} = {value!r}" for key, value in arguments.items())
    raise InputError(f"scipy.stats.{kind} cannot have {given}.")


def split_kind(table: Mapping[str, Any], example: str) -> tuple[str, dict[str, Any]]:
    """A table's ``kind``, and its other keys."""
    if not isinstance(kind := table.get("kind"), str):
        near = "".join(
            f", not {key!r}" for key in get_close_matches("kind", table.keys() - {"kind"}, 1)
        )
        raise InputError(f'the key kind is needed{near}, as in kind = "{example}".')
    return kind, {key: value for key, value in table.items() if key != "kind"}


def subclasses(base: type) -> dict[str, type]:
    """The public classes of discframe that can stand for ``base``."""
    public = {name: getattr(discframe, name) for name in dir(discframe) if name[0].isupper()}
    return {
        name: each
        for name, each in public.items()
        if isclass(each) and issubclass(each, base) and not isabstract(each)
    }
