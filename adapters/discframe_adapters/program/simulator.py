"""A program as a simulator."""

import errno
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import gettempdir
from typing import Any
from uuid import uuid4
from weakref import finalize

import numpy as np
import xarray as xr
from attrs import asdict, field, frozen
from attrs.validators import optional

from discframe.core.coordinates import as_coords
from discframe.core.errors import (
    DISK_FULL,
    InputError,
    RunFailedError,
    SimulatorError,
    count,
    instance,
    one_of,
    positive,
)
from discframe.core.simulator import Simulator
from discframe.core.space import ParameterSpace
from discframe.tables.source import File
from discframe_adapters.names import check_names, for_model, scalar_inputs
from discframe_adapters.plain import as_settings, described, grids, plain
from discframe_adapters.program.attempts import Attempt, tidy
from discframe_adapters.program.command import Command
from discframe_adapters.program.files import Files, digest, inside, placed, read_exact
from discframe_adapters.program.namelists import Namelist
from discframe_adapters.program.outputs import OutputFile, as_outputs
from discframe_adapters.program.reader import Reader
from discframe_adapters.program.recipe import Recipe
from discframe_adapters.program.templates import Template
from discframe_adapters.varying import Varying


@frozen(eq=False, kw_only=True, repr=False)
class SubprocessSimulator(Simulator):
    """A program, started once a run in a fresh folder. See :doc:`/guide/programs`.

    Each of ``templates``, ``namelists``, ``files`` and ``links`` is a list of paths, or a dict
    from the name in the run's folder to the path.

    Args:
        command: The program and its arguments, which are templates. No shell is used.
        space: The inputs. A field reaches the files whole, as an array on its grid.
        settings: What perturbations may change, each with its default: a number, text, an
            array, or a path, as a DataArray or ``{"time": [...], "values": [...]}``.
        varying: The grid of each input or setting that may vary over time, space or groups, such
            as ``{"rate": {"time": times}}``, or ``{"rate": "time"}`` for one in ``coords``. The
            program always gets it as an array on that grid, perturbed or not.
        templates: Jinja2 templates of input files. An ending ``.jinja`` is dropped.
        namelists: Fortran namelists, whose variables take the values of the same names.
        json_file: The name of a file in which to write every value.
        files: Files or folders to copy.
        links: Files or folders to link to, which the program must only read.
        stdin: The file in the run's folder that is the standard input.
        environment: Environment variables to add, whose values are templates.
        outputs: The files to read: each a name, ``"stdout"``, an :class:`OutputFile` or a dict
            of its arguments.
        parser: A function of the run's folder that returns outputs, as a Dataset or a dict.
        coords: The labels that a whole run has, such as ``{"time": times}`` or
            ``{"time": {"start": 0, "stop": 10, "step": 1}}``. A run that lacks one has failed.
        timeout: The most seconds for each attempt, from the program's start.
        retries: How many more attempts to make if one fails.
        folder: Where to keep the runs' folders, so that a finished run is never made again.
            By default they are temporary, and only those of failed runs remain.
        keep: ``"all"``, or ``"failed"`` to remove each successful run's folder.
        base: Where relative paths start; by default, the current directory.
        stochastic: Whether the program takes a seed, which has the name ``seed``.
        version: Change this to make stored runs stale, when something changes that
            discframe cannot see, such as a shared library.
    """

    command: Sequence[File] = field(kw_only=False)
    space: ParameterSpace = field(kw_only=False, validator=instance(ParameterSpace))
    _settings: Mapping[str, Any] = field(factory=dict, converter=as_settings)
    varying: Mapping[str, Any] = field(factory=dict)
    templates: Files = ()
    namelists: Files = ()
    json_file: str | None = None
    files: Files = ()
    links: Files = ()
    stdin: str | None = None
    environment: Mapping[str, str] = field(factory=dict)
    outputs: tuple[OutputFile, ...] = field(default=(), converter=as_outputs)
    parser: Callable[[Path], Any] | None = None
    coords: Mapping[str, Any] = field(factory=dict, converter=as_coords)
    timeout: float | None = field(default=None, validator=optional(positive))
    retries: int = field(default=0, validator=count(0, 100))
    folder: File | None = None
    keep: str = field(default="all", validator=one_of("all", "failed"))
    base: File = "."
    stochastic: bool = False
    version: str | None = None
    settings: Mapping[str, Any] = field(init=False)
    _root: Path = field(init=False)
    _varying: Varying = field(init=False)
    _recipe: Recipe = field(init=False)
    _reader: Reader = field(init=False)

    def __attrs_post_init__(self) -> None:
        if os.name != "posix":
            raise InputError("SubprocessSimulator needs Linux, macOS or WSL.")
        if not (callable(self.parser) if self.parser else self.outputs):
            raise InputError("Name the outputs, such as 'out.csv' or 'stdout', or give a parser.")
        check_names(self.space, self._settings, stochastic=self.stochastic)
        base, token = Path(self.base).absolute(), uuid4().hex
        root = Path(gettempdir(), f"discframe-{token}") if self.folder is None else self.folder
        object.__setattr__(self, "_root", base / root)
        varying = Varying.of(self.varying, scalar_inputs(self.space), self._settings, self.coords)
        object.__setattr__(self, "_varying", varying)
        object.__setattr__(self, "_recipe", self._prepare(base))
        object.__setattr__(
            self, "settings", {**self._settings, **varying.settings, **self.space.variations}
        )
        self._rehearse()
        # There is no telling whether a parser is the same as in an earlier process.
        reading = digest([self._description(), self.version, self.parser and token])
        record = self._root / f".sizes-{reading}.json"
        object.__setattr__(self, "_reader", Reader(self.outputs, self.parser, self.coords, record))
        if self.folder is None:
            finalize(self, tidy, record)

    def _prepare(self, base: Path) -> Recipe:
        templates = placed("template", self.templates, base, ".jinja")
        namelists = placed("namelist", self.namelists, base)
        copies, links = placed("file", self.files, base), placed("file", self.links, base)
        json_file = self.json_file and inside(self.json_file)
        names = [name for name, _ in (*templates, *namelists, *copies, *links)]
        names += [json_file] if json_file else []
        for name in names:
            if names.count(name) > 1:
                raise InputError(f"Two files would be named {name!r} in a run's folder.")
        for name, path in (*copies, *links):
            if self._root.resolve().is_relative_to(path.resolve()):
                raise InputError(
                    f"The runs' folder cannot be inside {name!r}, which runs are given."
                )
        written = [output.file for output in self.outputs]
        for name, _ in links:
            if any(Path(file).is_relative_to(name) for file in written):
                raise InputError(f"All runs would share the outputs in the link {name!r}.")
        return Recipe(
            Command.of(self.command, base, [*names, *written]),
            {name: Template(f"the template {path}", read_exact(path)) for name, path in templates}
            | {
                name: Namelist(f"the namelist {path}", read_exact(path)) for name, path in namelists
            },
            json_file,
            dict(copies),
            dict(links),
            self.stdin and inside(self.stdin),
            {name: Template(f"${name}", str(text)) for name, text in self.environment.items()},
            grids(
                {**self._settings, **self._varying.grids}
                | {name: each.grid for name, each in self.space.fields.items()}
            ),
            [path for _, path in sorted([*templates, *namelists])],
        )

    def _rehearse(self) -> None:
        """Fill everything in at the middle of the space, to find mistakes before any run."""
        middle = {
            name: (int if parameter.integer else float)(parameter.from_unit(np.array(0.5)))
            for name, parameter in self.space.parameters.items()
        }
        example = self._values(middle | self.space.field_values(middle), self.settings, 1)
        needed = [name for name in (*self.space.arguments, *self.settings) if name in example]
        self._recipe.check(example, needed)

    def identity(self) -> object:
        """What decides the outputs: files by their contents, and no path, time limit or retry."""
        return {**self._description(), "parser": self.parser}

    def _description(self) -> dict[str, Any]:
        outputs = [asdict(output) for output in self.outputs]
        return {**described(self), "recipe": self._recipe.fingerprint(), "outputs": outputs}

    def _values(
        self, inputs: Mapping[str, Any], settings: Mapping[str, Any], seed: int
    ) -> dict[str, Any]:
        applied = self._varying.apply(
            for_model(self.space, {**inputs, **self.settings, **settings}), self.settings
        )
        values = plain(applied, {**inputs, **self.settings})
        return values | ({"seed": int(seed)} if self.stochastic else {})

    def _title(self) -> str:
        return f"{type(self).__name__} of {Path(self.command[0]).name}"

    def simulate(self, inputs: Mapping[str, Any], settings: Mapping[str, Any], seed: int) -> Any:
        """Read the run's folder if it has finished before, and otherwise run the program."""
        self._recipe.require_unchanged()
        values = self._values(inputs, settings, seed)
        key = digest([self._recipe.fingerprint(), self.version, values])
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            found = self._reread(key)
            return self._run(key, values) if found is None else found
        except OSError as error:
            if error.errno in DISK_FULL:
                raise OSError(errno.ENOSPC, error.strerror, str(self._root)) from error
            raise SimulatorError(f"Cannot make a run in {self._root}: {error}.") from error

    def _reread(self, key: str) -> xr.Dataset | None:
        failure = None
        for attempt in Attempt.finished(self._root, key):
            try:
                return self._read(attempt)
            except RunFailedError as error:
                # What was read before more likely has a new mistake in how it is read, so it
                # costs no run until it is asked for once more.
                if attempt.distrust():
                    failure = RunFailedError(attempt.explain(str(error)))
            except FileNotFoundError:
                continue  # an identical run has just removed it
        if failure:
            raise failure
        return None

    def _run(self, key: str, values: Mapping[str, Any]) -> xr.Dataset:
        for _ in range(self.retries + 1):
            attempt = Attempt.fresh(self._root, key)
            try:
                attempt.finish(self._recipe.run(attempt.folder, values, self.timeout))
                outputs = self._read(attempt)
            except RunFailedError as error:
                attempt.require_space(str(error))
                failure = error
            else:
                if not self._keeps:
                    attempt.remove()
                return outputs
        tries = f", on the last of {self.retries + 1} attempts" * bool(self.retries)
        raise RunFailedError(
            attempt.explain(f"{str(failure).removesuffix('.')}{tries}")
        ) from failure

    def _read(self, attempt: Attempt) -> xr.Dataset:
        outputs = self._reader.read(attempt.folder, attempt.untouched())
        if self._keeps:
            attempt.trust()
        return outputs

    @property
    def _keeps(self) -> bool:
        return self.folder is not None and self.keep == "all"
