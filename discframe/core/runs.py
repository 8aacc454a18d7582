"""A table of simulator runs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from attrs import Factory, evolve, field, frozen
from numpy.typing import NDArray

from discframe.core.arrays import Array, Index, Mask, group_rows
from discframe.core.derived import DerivedOutput
from discframe.core.display import SHOWN, as_html
from discframe.core.errors import DerivationError, InputError, counted, listing
from discframe.core.failures import describe_failures
from discframe.core.layout import Layout, Outputs
from discframe.core.run_data import read_runs
from discframe.core.seeds import repeat_seeds
from discframe.core.space import ParameterSpace, Points

Settings = Mapping[str, NDArray[Any]]
"""Changes to a simulator's settings, each with one leading entry a run."""

_PER_RUN = ("input_array", "output_array", "errors", "seeds", "wave")


def _zeros(runs: "Runs") -> Index:
    return np.zeros(len(runs), np.intp)


@frozen(eq=False, repr=False, slots=False)
class Runs:
    """Inputs and outputs, one row a run. A failed run keeps its row.

    :meth:`Simulator.run` makes these; :meth:`from_data` takes runs made elsewhere.

    Attributes:
        space: The inputs' names and ranges.
        layout: The output in each column of ``output_array``.
        input_array: (runs, inputs).
        output_array: (runs, outputs).
        errors: Why each run failed; empty text for one that succeeded.
        settings: The settings that were changed from their defaults.
        seeds: Each run's seed: 0 for a deterministic simulator, and negative if it is not known.
        wave: The wave in which each run was made, from 1; 0 if it was made outside a study.
        stochastic: Whether runs at the same inputs differ.
        derived: What has been applied by :meth:`derive`.
        simulated: The layout before anything was derived.
    """

    space: ParameterSpace
    layout: Layout
    input_array: Array
    output_array: Array
    errors: NDArray[Any]
    settings: Settings = field(factory=dict)
    seeds: Index = Factory(_zeros, takes_self=True)
    wave: Index = Factory(_zeros, takes_self=True)
    stochastic: bool = False
    derived: tuple[DerivedOutput, ...] = ()
    simulated: Layout = Factory(lambda runs: runs.layout, takes_self=True)

    @classmethod
    def none(cls, space: ParameterSpace, layout: Layout | None = None) -> "Runs":
        """No runs yet, of outputs that may not be known."""
        layout = layout or Layout.of(xr.Dataset())
        return cls(
            space,
            layout,
            np.empty((0, len(space))),
            np.empty((0, len(layout))),
            np.empty(0, object),
        )

    @classmethod
    def from_data(
        cls,
        space: ParameterSpace,
        data: xr.Dataset | pd.DataFrame | Mapping[str, Any],
        *,
        stochastic: bool | None = None,
    ) -> "Runs":
        """Take runs made elsewhere. A run with a missing or infinite output has failed.

        Cells of a field that are missing from every run are its mask, and are not outputs.

        Args:
            space: Names the inputs. Every other variable but ``run`` is an output.
            data: A Dataset whose inputs lie along one dimension, or a table with a row a run.
            stochastic: Whether runs at the same inputs differ; by default, whether any here do.
        """
        layout, inputs, values = read_runs(space, data)
        runs = cls(space, layout, inputs, values, describe_failures(values, layout))
        if stochastic is None:
            stochastic = runs.disagree()
        return runs.as_replicates() if stochastic else runs

    def disagree(self) -> bool:
        """Whether any runs at the same inputs have different outputs."""
        group = group_rows(self.input_array)[1]
        repeated = np.bincount(group)[group] > 1
        groups = pd.DataFrame(self.take(repeated).usable_array).groupby(group[repeated])
        least, most = groups.min().to_numpy(), groups.max().to_numpy()
        return bool((most - least > 1e-9 * np.abs(most)).any())

    def as_replicates(self) -> "Runs":
        """These runs as those of a stochastic simulator, whose seeds may not be known."""
        # Told apart by their values, so that reading the same runs twice adds nothing.
        values = self.output_array[:, : len(self.simulated)]
        unknown = -1 - repeat_seeds(np.column_stack([self.input_array, values]), 0)
        return evolve(self, seeds=np.where(self.seeds == 0, unknown, self.seeds), stochastic=True)

    def __len__(self) -> int:
        return len(self.input_array)

    def __repr__(self) -> str:
        return (
            f"<Runs: {len(self)} ({self.failed.sum()} failed) of "
            f"{counted(len(self.space), 'input')} and {counted(len(self.layout), 'output')}>"
        )

    def _repr_html_(self) -> str:
        first, columns = self.take(SHOWN), np.sort(self.layout.glimpse())
        names = [*self.space.names[SHOWN], *self.layout.take(columns).labels]
        values = np.hstack([first.input_array[:, SHOWN], first.output_array[:, columns]])
        table = pd.DataFrame(values, columns=names).rename_axis(columns="run")
        return as_html(repr(self)[1:-1], table)

    @cached_property
    def failed(self) -> Mask:
        """Whether each run failed."""
        return np.asarray(self.errors != "", bool)

    @cached_property
    def usable_array(self) -> Array:
        """``output_array``, with NaN for every output of a failed run."""
        if not self.failed.any():
            return self.output_array
        return np.where(self.failed[:, None], np.nan, self.output_array)

    @cached_property
    def inputs(self) -> xr.Dataset:
        """The inputs, along ``run``."""
        return self.space.dataset(self.input_array, "run")

    @cached_property
    def outputs(self) -> xr.Dataset:
        """The outputs, along ``run``."""
        return self.layout.dataset(self.output_array, "run")

    def to_dataset(self) -> xr.Dataset:
        """Inputs and outputs, with each run's ``failure``, ``seed`` and ``wave`` as coordinates."""
        notes = {"failure": self.errors.astype(str), "seed": self.seeds, "wave": self.wave}
        names = [*self.space, *self.outputs.variables, *notes]
        if shared := sorted({str(name) for name in names if names.count(name) > 1}):
            raise InputError(f"The name {listing(shared)} is used twice; use .inputs and .outputs.")
        both = self.inputs.assign(self.outputs)
        return both.assign_coords({name: ("run", values) for name, values in notes.items()})

    def take(self, rows: Index | Mask | slice) -> "Runs":
        """Some of the runs."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all():
            return self
        changes: dict[str, Any] = {name: getattr(self, name)[rows] for name in _PER_RUN}
        return evolve(self, settings={k: v[rows] for k, v in self.settings.items()}, **changes)

    def successful(self) -> "Runs":
        """The runs that did not fail."""
        return self.take(~self.failed) if self.failed.any() else self

    def select(self, outputs: Outputs) -> "Runs":
        """The same runs, with only some of their outputs."""
        columns = self.layout.columns(outputs)
        if np.array_equal(columns, np.arange(len(self.layout))):
            return self
        return evolve(
            self, layout=self.layout.take(columns), output_array=self.output_array[:, columns]
        )

    @staticmethod
    def join(parts: Sequence["Runs"]) -> "Runs":
        """Stack runs of the same inputs, outputs and changed settings."""
        first = max(parts, key=lambda part: len(part.layout))
        parts = [part._arranged_like(first) for part in parts if len(part)] or [first]
        if len({frozenset(part.settings) for part in parts}) > 1:
            raise InputError("Runs that change different settings cannot be joined.")
        changes: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _PER_RUN
        }
        settings = {k: np.concatenate([p.settings[k] for p in parts]) for k in parts[0].settings}
        return evolve(
            first, settings=settings, stochastic=any(part.stochastic for part in parts), **changes
        )

    def within(self, space: ParameterSpace) -> "Runs":
        """The same runs in a space whose inputs have other ranges, or another order.

        Its fields must be those with which the runs were made.
        """
        if space is self.space:
            return self
        self._require_fields_of(space)
        inputs = self.input_array if space.names == self.space.names else space.array(self.inputs)
        return evolve(self, space=space, input_array=inputs)

    def _require_fields_of(self, space: ParameterSpace) -> None:
        """Coefficients have the same names in any field, but mean nothing outside their own."""
        own = self.space.fields
        if other := [name for name, each in space.fields.items() if own.get(name, each) != each]:
            raise InputError(
                f"These runs were made with another FieldParameter for {listing(other)}, so their "
                "coefficients stand for other fields. Use the same one, or make new runs."
            )

    def _arranged_like(self, other: "Runs") -> "Runs":
        self._require_fields_of(other.space)
        if self.space.names != other.space.names:
            return self.within(other.space)._arranged_like(other)
        if self.layout is other.layout or (
            self.layout.grid.key == other.layout.grid.key
            and np.array_equal(self.layout.cells, other.layout.cells)
        ):
            return self
        # Runs that all failed have no outputs to place, and a derived output may be missing.
        needed = (other.layout.cells < other.simulated.grid.size) & bool(len(self.layout))
        there = needed | (self.layout.grid.find(other.layout.grid)[other.layout.cells] >= 0)
        values = np.full((len(self), len(other.layout)), np.nan)
        values[:, there] = self.output_array[:, self.layout.locate(other.layout.take(there))]
        return evolve(self, output_array=values)

    def derive(self, *outputs: DerivedOutput) -> "Runs":
        """Add derived outputs. Each sees those before it; any already here is skipped."""
        runs = self
        for output in outputs:
            if output not in runs.derived and not runs.failed.all():
                runs = runs._with(output)
        return runs

    def derive_like(self, other: "Runs") -> "Runs":
        """Add the derived outputs of ``other``. One that fails for every run here is missing."""
        runs = self
        for output in other.derived:
            with suppress(DerivationError):
                runs = runs.derive(output)
        return runs

    def _with(self, output: DerivedOutput) -> "Runs":
        good = self.successful()
        new = output.compute(
            good.outputs.assign_coords(input_number=("run", group_rows(good.input_array)[1]))
        )
        new = new.drop_vars("input_number", errors="ignore")
        old = self.layout.grid.template
        if taken := [name for name in new.data_vars if name in old.variables]:
            raise InputError(f"There is already an output named {listing(taken)}.")
        example = new.isel(run=0, drop=True)
        for dim, labels in example.indexes.items():
            if dim in old.dims and not labels.equals(old.get_index(dim)):
                raise InputError(
                    f"The derived output {listing(new)} has other labels along {dim!r} than the "
                    "simulator's outputs. Rename that dimension in the derived output."
                )
        added = Layout.of(example)
        values = np.full((len(self), len(added)), np.nan)
        values[~self.failed] = added.flatten(new, "run")
        values[np.isinf(values)] = np.nan
        return evolve(
            self,
            layout=self.layout.beside(example),
            output_array=np.hstack([self.output_array, values]),
            derived=(*self.derived, output),
        )

    @cached_property
    def _row_of_key(self) -> dict[bytes, int]:
        return {
            key: row
            for row, key in enumerate(run_keys(self.input_array, self.settings, self.seeds))
        }

    def find(
        self, points: Points, settings: Settings | None = None, seeds: Index | None = None
    ) -> Index:
        """The row of the run made with each of these inputs, settings and seeds, or -1."""
        inputs = self.space.array(points)
        seeds = np.zeros(len(inputs), np.intp) if seeds is None else seeds
        rows = self._row_of_key
        return np.array(
            [rows.get(key, -1) for key in run_keys(inputs, settings or {}, seeds)], np.intp
        )

    def lacking(self, others: "Runs") -> "Runs":
        """Those of ``others`` that are not here, or succeed where these failed, without repeats."""
        others._require_fields_of(self.space)
        new: dict[bytes, int] = {}
        for row, key in enumerate(
            run_keys(self.space.array(others.inputs), others.settings, others.seeds)
        ):
            here = self._row_of_key.get(key)
            wanted = here is None or (self.failed[here] and not others.failed[row])
            if wanted and (key not in new or others.failed[new[key]]):
                new[key] = row
        return others.take(np.array(list(new.values()), np.intp))

    def plus(self, others: "Runs") -> "Runs":
        """These runs, then what they lack of ``others``. A retry replaces the failure before it."""
        new = self.lacking(others)
        retried = np.zeros(len(self), bool)
        if self.failed.any():
            rows = self.find(new.inputs, new.settings, new.seeds)
            retried[rows[rows >= 0]] = True
        return Runs.join([self.take(~retried) if retried.any() else self, new])


def run_keys(inputs: Array, settings: Settings, seeds: Index) -> list[bytes]:
    """What identifies each run of a simulator: its inputs, changed settings and seed."""
    keys = [row.tobytes() for row in np.column_stack([inputs, seeds])]
    for name, values in sorted(settings.items()):
        keys = [
            blake2b(key + name.encode() + np.asarray(value).tobytes(), digest_size=20).digest()
            for key, value in zip(keys, values, strict=True)
        ]
    return keys
