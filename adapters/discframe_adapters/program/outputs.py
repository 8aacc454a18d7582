"""Which files hold a program's outputs."""

import re
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from attrs import field, fields_dict, frozen

from discframe.core.display import Described
from discframe.core.errors import InputError, one_of, unknown
from discframe.tables.source import File
from discframe_adapters.names import as_names
from discframe_adapters.program.files import inside
from discframe_adapters.program.process import STDOUT

_FORMATS = {".json": "json", ".nc": "netcdf", ".nc4": "netcdf", ".cdf": "netcdf", ".log": "text"}


def _file(name: File) -> str:
    return STDOUT if name == "stdout" else inside(name)


@frozen(repr=False)
class OutputFile(Described):
    """A file that a program writes, and how to read it.

    Args:
        file: Its name in the run's folder, or ``"stdout"``.
        names: The columns, variables or keys that are wanted; by default, all with numbers.
        index: The columns or keys that label the rest. By default those named in the
            simulator's ``coords``, or else ``time``.
        header: The names of the columns of a table that has no header.
        patterns: For text, a regular expression for each output, whose group is the number.
            Several matches make a series. By default, lines ``name = number`` are read.
        format: ``csv`` (any separator, spaces too), ``netcdf``, ``json`` or ``text``. By default
            it follows from the name: standard output is text, and unknown endings are tables.
        final_newline: Whether a table or text that does not end its last line was cut off.
    """

    file: str = field(converter=_file)
    names: tuple[str, ...] = field(default=(), converter=as_names, kw_only=True)
    index: tuple[str, ...] = field(default=(), converter=as_names, kw_only=True)
    header: tuple[str, ...] = field(default=(), converter=as_names, kw_only=True)
    patterns: Mapping[str, str] = field(factory=dict, kw_only=True)
    format: str = field(validator=one_of("csv", "netcdf", "json", "text"), kw_only=True)
    final_newline: bool = field(default=True, kw_only=True)

    @format.default
    def _format(self) -> str:
        if self.patterns or self.header:
            return "text" if self.patterns else "csv"
        return _FORMATS.get(Path(self.file).suffix.lower(), "csv")

    def __attrs_post_init__(self) -> None:
        for option, needs in (("patterns", "text"), ("header", "csv")):
            if getattr(self, option) and self.format != needs:
                raise InputError(f"For {self.file}, {option} needs the format {needs}.")
        for name, pattern in self.patterns.items():
            try:
                groups = re.compile(pattern).groups
            except re.error as error:
                raise InputError(f"The pattern for {name!r} is not valid: {error}.") from None
            if groups != 1:
                raise InputError(f"The pattern for {name!r} needs one group, such as (\\S+).")


Output = File | Mapping[str, Any] | OutputFile


def as_outputs(given: Output | Iterable[Output]) -> tuple[OutputFile, ...]:
    """One output file or several, each given as a name, a table of options or an OutputFile."""
    single = isinstance(given, str | PathLike | Mapping | OutputFile)
    return tuple(map(_output, [given] if single else given))  # type: ignore[arg-type]


def _output(given: Any) -> OutputFile:
    if isinstance(given, OutputFile):
        return given
    options: dict[str, Any] = dict(given) if isinstance(given, Mapping) else {"file": given}
    for key in options:
        if key not in fields_dict(OutputFile):
            raise InputError(f"In outputs, {unknown('key', key, fields_dict(OutputFile))}")
    if not isinstance(options.get("file"), str | PathLike):
        raise InputError(f"Each of the outputs needs a file, but one is {given!r:.60}.")
    return OutputFile(**options)
