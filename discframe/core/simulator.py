"""The base class of simulators."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping
from contextlib import closing
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from discframe.core.arrays import Array, Index, Mask, chunks
from discframe.core.calls import Call, Outcome, Runner
from discframe.core.errors import DISK_FULL, DiscframeError, InputError, listing, unknown
from discframe.core.failures import describe_failures
from discframe.core.layout import Layout
from discframe.core.progress import progress
from discframe.core.returned import Returned
from discframe.core.runs import Runs, Settings
from discframe.core.seeds import derive_seed, repeat_seeds
from discframe.core.space import ParameterSpace, Points

logger = logging.getLogger(__name__)

BLOCK_SIZE = 2048
"""The runs in one call of a vectorised simulator. They share a seed, so this is fixed."""

MOST_VALUES = 2 * 10**9
"""The most runs x outputs in one call of :meth:`Simulator.run` (16 GB)."""


class Simulator(ABC):
    """A computer model f. A subclass sets ``space`` and writes :meth:`simulate`.

    Attributes:
        space: The inputs x.
        settings: What perturbations may change, each with its default. The default of a
            setting that is a path or a field is a DataArray, whose coordinates are its grid.
            To let fields among the inputs be perturbed, include ``space.variations``.
        coords: Labels for the axes of outputs that are returned as plain arrays.
        layout: The outputs, if they are known before any run.
        vectorised: Whether :meth:`simulate` makes many runs in one call.
        stochastic: Whether the outputs depend on the seed.
        fast: Whether 100,000 runs are affordable, so that analyses need no emulator.
        version: Change this to make stored runs stale, when something that :meth:`identity`
            cannot see has changed.
    """

    space: ParameterSpace
    settings: Mapping[str, Any] = MappingProxyType({})
    coords: Mapping[str, ArrayLike] = MappingProxyType({})
    layout: Layout | None = None
    vectorised: bool = False
    stochastic: bool = False
    fast: bool = False
    version: str | None = None

    def __repr__(self) -> str:
        kinds = [kind for kind in ("vectorised", "stochastic", "fast") if getattr(self, kind)]
        inputs = getattr(getattr(self, "space", None), "arguments", ())
        parts = [
            f"inputs {listing(inputs)}",
            f"settings {listing(self.settings)}",
            ", ".join(kinds),
        ]
        return f"<{self._title()}: {'; '.join(filter(None, parts))}>"

    def _title(self) -> str:
        return type(self).__name__

    @abstractmethod
    def simulate(self, inputs: Mapping[str, Any], settings: Mapping[str, Any], seed: int) -> Any:
        """Make one run, and return a Dataset, a dict of numbers or arrays, or an array.

        To fail the run, raise or return NaN. If ``vectorised``, each input and each changed
        setting has a leading axis of runs, and so must each output.

        Args:
            inputs: The value of each input, and each field as an array under its own name.
            settings: The value of every setting; an unchanged one is the default itself.
            seed: The seed of all randomness in the call.
        """

    def identity(self) -> object:
        """Everything that decides the outputs, so that a change to any of it makes runs stale.

        By default this is the simulator itself: its attributes and its code, and the functions
        and values that these refer to. Add what they do not show, such as a file's contents.
        """
        fields = {name: field.key for name, field in self.space.fields.items()}
        return [self, fields] if fields else self

    def run(
        self,
        points: Points,
        settings: Mapping[str, ArrayLike] | None = None,
        *,
        seed: int = 0,
        seeds: Index | None = None,
        earlier: Runs | None = None,
        runner: Runner | None = None,
    ) -> Runs:
        """Run at each point. A run that fails is recorded, and the rest go on.

        Args:
            points: The inputs.
            settings: Changes to the settings, each with one leading entry a point.
            seed: A run's own seed follows from this, its inputs and how often they have come
                up before in ``points``. So changing only the settings pairs the seeds.
            seeds: Each run's own seed, in place of those.
            earlier: Runs of this simulator. Any asked for again is reused, and the new ones
                must have the same outputs and gain the same derived outputs.
            runner: Makes the calls, and may keep their runs. A study gives its own.
        """
        inputs = self.space.array(points)
        changes = self.check_settings(settings or {}, len(inputs))
        if not self.stochastic:
            seeds = np.zeros(len(inputs), np.intp)
        elif seeds is None:
            seeds = self._seeds(inputs, seed)
        elif (seeds := np.asarray(seeds, np.intp)).shape != (len(inputs),):
            raise InputError(f"{len(inputs)} runs need as many seeds, not {seeds.shape}.")
        if earlier is None:
            earlier = Runs.none(self.space, self.layout)
        runner = runner or Runner()
        rows = (
            earlier.find(self.space.columns(inputs), changes, seeds)
            if len(earlier)
            else np.full(len(inputs), -1)
        )
        known, new = np.flatnonzero(rows >= 0), np.flatnonzero(rows < 0)
        kept, stored = runner.recall(inputs[new], _take(changes, new), seeds[new])
        recalled, new = new[kept], new[~kept]
        # An empty layout is false, and means that the outputs are not yet known.
        layout = earlier.simulated or self.layout or (stored.layout if stored else None) or None
        due = self._with_their_blocks(new, len(inputs))
        made = self._make(inputs[due], _take(changes, due), seeds[due], layout, runner)
        made = made.take(np.isin(due, new)) if len(due) > len(new) else made
        if not len(known) and not stored and not earlier.derived:
            return made
        fresh = Runs.join([stored, made] if stored else [made])
        fresh = fresh.select(earlier.simulated) if earlier.simulated and fresh.layout else fresh
        both = Runs.join([earlier.take(rows[known]), fresh.derive_like(earlier)])
        return both.take(np.argsort(np.concatenate([known, recalled, new])))

    def check_settings(self, settings: Mapping[str, ArrayLike], count: int) -> Settings:
        """Refuse changes that this simulator would ignore, or that are not one a run."""
        checked = {name: np.asarray(values) for name, values in settings.items()}
        for name, values in checked.items():
            if name in (*self.space, *self.space.fields):
                raise InputError(f"{name!r} is an input of the simulator, not a fixed setting.")
            if name not in self.settings:
                raise InputError(f"In the simulator, {unknown('setting', name, self.settings)}")
            if values.dtype.kind not in "biufU" or (
                values.dtype.kind == "f" and np.isnan(values).any()
            ):
                raise InputError(f"The setting {name!r} must be numbers or text, with no NaN.")
            default = self.settings[name]
            grid = default.shape if isinstance(default, xr.DataArray) else values.shape[1:]
            if values.shape != (count, *grid):
                raise InputError(
                    f"For {count} runs, the setting {name!r} needs the shape {(count, *grid)}, "
                    f"but has {values.shape}."
                )
        return checked

    def _seeds(self, inputs: Array, seed: int) -> Index:
        seeds = repeat_seeds(inputs, seed)
        if self.vectorised:
            # A run's draws depend on its whole block, so it is another run in another block.
            for rows in chunks(len(seeds), BLOCK_SIZE):
                seeds[rows] ^= derive_seed(seeds[rows])
        return seeds

    def _with_their_blocks(self, rows: Index, count: int) -> Index:
        """These of ``count`` runs, and any that must be made with them to give their draws."""
        if not (self.vectorised and self.stochastic):
            return rows
        return np.flatnonzero(np.isin(np.arange(count) // BLOCK_SIZE, rows // BLOCK_SIZE))

    def _make(
        self, inputs: Array, changes: Settings, seeds: Index, layout: Layout | None, runner: Runner
    ) -> Runs:
        errors, done = np.full(len(inputs), "", object), np.zeros(len(inputs), bool)
        values, failures = _blank(len(inputs), layout), 0

        def finished(rows: slice | Mask) -> Runs:
            own = (inputs[rows], values[rows], errors[rows], _take(changes, rows), seeds[rows])
            return Runs(self.space, layout or _NO_OUTPUTS, *own, stochastic=self.stochastic)

        try:
            with (
                progress("Simulating", len(inputs), "run") as bar,
                closing(self.outcomes(inputs, changes, seeds, runner)) as outcomes,
            ):
                for rows, result in outcomes:
                    if isinstance(result, str):
                        errors[rows] = result
                    else:
                        if layout is None:
                            layout = result.layout()
                            values = _blank(len(inputs), layout)
                        values[rows] = result.flatten(layout)
                        errors[rows] = describe_failures(values[rows], layout)
                    done[rows] = True
                    runner.keep(partial(finished, rows))
                    if failed := int((errors[rows] != "").sum()):
                        failures += failed
                        bar.set_postfix(failed=failures, refresh=False)
                    bar.update(rows.stop - rows.start)
        except BaseException as error:
            error.runs = finished(done)  # type: ignore[attr-defined]
            raise
        return finished(slice(None))

    def outcomes(
        self, inputs: Array, changes: Settings, seeds: Index, runner: Runner
    ) -> Generator[tuple[slice, Outcome], None, None]:
        """The rows of each call as it finishes, with its outputs or why it failed."""
        columns = self.space.columns(inputs)

        def call(rows: slice) -> Call:
            seed = derive_seed(seeds[rows]) if self.vectorised else int(seeds[rows.start])
            return Call(rows, self._pick(columns, rows), self._pick(changes, rows), seed)

        blocks = list(chunks(len(inputs), BLOCK_SIZE if self.vectorised else 1))
        while blocks:
            calls, blocks = map(call, blocks), []
            with closing(runner.outcomes(self.call, calls)) as outcomes:
                for (rows, *_), result in outcomes:
                    if isinstance(result, str) and rows.stop - rows.start > 1:
                        # One run may have spoilt the block, so give each its own call.
                        blocks += [slice(row, row + 1) for row in range(rows.start, rows.stop)]
                    else:
                        yield rows, result

    def _pick(self, columns: Settings, rows: slice) -> dict[str, Any]:
        # Copies, so that a simulator that writes to its arguments cannot alter the record.
        if self.vectorised:
            return {name: values[rows].copy() for name, values in columns.items()}
        row = rows.start
        return {
            name: values[row].copy() if values.ndim > 1 else values[row].item()
            for name, values in columns.items()
        }

    def _given(self, call: Call) -> tuple[dict[str, Any], dict[str, Any]]:
        """A call's inputs with the perturbed fields, and the settings that are left to apply."""
        fields, changes = self.space.field_values(call.inputs), dict(call.changes)
        for name, values in fields.items():
            factor, offset = changes.pop(f"variation.{name}", 1), changes.pop(f"offset.{name}", 0)
            fields[name] = values * factor + offset
        return {**call.inputs, **fields}, {**self.settings, **changes}

    def call(self, call: Call) -> Outcome:
        """Make one call of :meth:`simulate`, in whichever process this is."""
        try:
            result = self.simulate(*self._given(call), call.seed)
        except DiscframeError:
            raise
        except (Exception, SystemExit) as error:
            if getattr(error, "errno", None) in DISK_FULL:
                raise  # a full disk is not the run's fault, and must not be stored as its failure
            logger.debug("The run at %s failed.", call.inputs, exc_info=True)
            return f"{type(error).__name__}: {error}"
        if result is None or (isinstance(result, float) and not np.isfinite(result)):
            return f"the simulator returned {result}"
        count = call.rows.stop - call.rows.start
        returned = Returned.read(result, self.coords, count if self.vectorised else None)
        return "every output is NaN or infinite" if returned.empty and count == 1 else returned


_NO_OUTPUTS = Layout.of(xr.Dataset())


def _take(settings: Settings, rows: np.ndarray | slice) -> Settings:
    return {name: values[rows] for name, values in settings.items()}


def _blank(count: int, layout: Layout | None) -> Array:
    outputs = len(layout or ())
    if count * outputs > MOST_VALUES:
        raise InputError(
            f"{count:,} runs of {outputs:,} outputs pass the limit of {MOST_VALUES:,} values."
        )
    return np.full((count, outputs), np.nan)
