"""The base class of state-space models."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, DTypeLike

from discframe.core.arrays import Array
from discframe.core.errors import InputError, listing, require_count
from discframe.core.layout import Layout
from discframe.core.processes import as_numbers
from discframe.core.seeds import derive_seed
from discframe.core.simulator import Simulator
from discframe.core.space import Points
from discframe.statespace.measuring import Outputs, Seen, draw
from discframe.statespace.noise import Noise, Values

State = Mapping[str, Values]
Inputs = Mapping[str, Values]

MOST_TIMES = 10**6

_RESERVED = ("end", "ess", "log_likelihood", "moment", "path", "piece", "run")

TRIAL_SHAPE = (3, 5)
"""The filters and particles on which a model is tried before any costly work."""


class StateSpaceModel(Simulator):
    """A hidden Markov state x(t), with outputs y(t) that depend on it.

    A subclass sets ``space`` and ``times``, and writes :meth:`initial`, :meth:`transition` and
    :meth:`observe`. In them a state is a dict of arrays (filters, particles), and ``inputs`` holds
    each input and setting in a form that broadcasts against them. They must not write into those
    arrays.

    It is also a stochastic simulator, whose runs are draws of the outputs at ``times``.

    Attributes:
        times: Where the outputs are, observed or not, as numbers or dates. Their order and any
            repeats do not matter.
        dim: The name of that dimension.
        clock: The methods are given each time multiplied by this, and dates as days since
            1970. It is negative for ages or depths, which fall as the process goes on.
        precision: The type of the particles' arrays. ``numpy.float32`` is quicker.
        arrays: The module that makes those arrays.
        block: How many particles one call of a method is given, if there are enough.
    """

    times: ArrayLike
    dim: str = "time"
    clock: float = 1.0
    precision: DTypeLike = np.float64
    arrays: ModuleType = np
    block: int = 2**15

    vectorised = stochastic = fast = True

    @abstractmethod
    def initial(self, inputs: Inputs, noise: Noise) -> State:
        """Draw the state at the first time."""

    @abstractmethod
    def transition(
        self, state: State, start: float, end: float, inputs: Inputs, noise: Noise
    ) -> State:
        """Draw the state at ``end``, given that at ``start``."""

    @abstractmethod
    def observe(self, state: State, time: float, inputs: Inputs) -> Outputs:
        """Each output's distribution: a :class:`Normal`, a ``scipy.stats`` one, or exact values."""

    def guided_initial(
        self, inputs: Inputs, noise: Noise, seen: Sequence[Seen]
    ) -> tuple[State, Values]:
        """The first state, drawn with a look at what was ``seen`` then. Every filter uses this.

        Returns:
            The state, and the log of its density under :meth:`initial` over that under this draw.
        """
        return self.initial(inputs, noise), 0.0

    def guided_transition(
        self,
        state: State,
        start: float,
        end: float,
        inputs: Inputs,
        noise: Noise,
        seen: Sequence[Seen],
    ) -> tuple[State, Values]:
        """The same for a transition, which a filter uses if its proposal is ``"bridge"``."""
        raise InputError(
            f"{type(self).__name__} has no bridge: it needs to be an SDEModel, or to have its own "
            'guided_transition. Use proposal="bootstrap".'
        )

    @property
    def labels(self) -> np.ndarray:
        """The distinct ``times``, in the order in which the process meets them."""
        if not hasattr(self, "times") or np.ndim(self.times) != 1 or not np.size(self.times):
            raise InputError(f"{type(self).__name__} needs times: a list of numbers or dates.")
        labels = np.asarray(self.times)
        if labels.dtype.kind in "OU":
            dates = pd.to_datetime(labels.astype(str), format="ISO8601", errors="coerce", utc=True)
            labels = dates.tz_localize(None).to_numpy()
        if labels.dtype.kind not in "iufM" or not np.isfinite(labels := np.unique(labels)).all():
            raise InputError(
                "A model's times must be numbers, or dates such as 2024-01-31, with none missing."
            )
        require_count("The number of a model's times", len(labels), 1, MOST_TIMES)
        return labels if self.clock > 0 else labels[::-1]

    @property
    def instants(self) -> list[float]:
        """Those times as the methods are given them."""
        if not np.isfinite(self.clock) or not self.clock:
            raise InputError(f"A model's clock must be a number other than 0, not {self.clock}.")
        return list((self.clock * as_numbers(self.labels, self.dim)).tolist())

    @property
    def layout(self) -> Layout:  # type: ignore[override]
        """Each output at each time."""
        return self.layout_of(self.trial()[1])

    def layout_of(self, outputs: Outputs) -> Layout:
        """Each of these at each time."""
        blank = (self.dim, np.zeros(len(labels := self.labels)))
        return Layout.of(xr.Dataset(dict.fromkeys(outputs, blank), {self.dim: labels}))

    def noise(self, shape: tuple[int, int], seed: int) -> Noise:
        """Random numbers for (filters, particles)."""
        return Noise(shape, seed, self.arrays, self.precision)

    def inputs_for(self, points: Array) -> dict[str, Values]:
        """What the methods are given for ``points`` (filters, inputs)."""
        return {**self.settings, **self._columns(self.space.columns(points))}

    def _columns(self, values: Mapping[str, np.ndarray]) -> dict[str, Values]:
        typed = {
            name: each.astype(self.precision) if each.dtype.kind == "f" else each
            for name, each in values.items()
        }
        # Arithmetic on one number is several times as quick as on an array of one.
        return {
            name: each[0] if len(each) == 1 else self.arrays.asarray(each[:, None])
            for name, each in typed.items()
        }

    def filled(self, state: State, shape: tuple[int, ...]) -> State:
        """The state with a value for every particle, where a method gave one for many."""
        return {
            name: each if getattr(each, "shape", None) == shape else self._spread(each, shape)
            for name, each in state.items()
        }

    def _spread(self, values: Values, shape: tuple[int, ...]) -> Values:
        """A view of that shape, which cannot be written to."""
        values = self.arrays.asarray(values)
        return self.arrays.broadcast_to(
            values.astype(self.precision) if values.dtype.kind == "f" else values, shape
        )

    def trial(self) -> tuple[State, Outputs]:
        """Try the methods on a few particles, and refuse what they return if it is amiss."""
        if self.space.fields:
            raise InputError("A state-space model cannot have a FieldParameter among its inputs.")
        levels = np.linspace(0.4, 0.6, TRIAL_SHAPE[0])[:, None].repeat(len(self.space), axis=1)
        inputs = self.inputs_for(self.space.from_quantiles(levels))
        inputs |= {name: self._spread(inputs[name], inputs[name].shape) for name in self.space}
        noise = Noise(TRIAL_SHAPE, 0, self.arrays, self.precision, ahead=0)
        times = self.instants[:2]
        try:
            with np.errstate(all="ignore"):
                first = self.checked("initial", self.initial(inputs, noise))
                state = {name: self._spread(each, TRIAL_SHAPE) for name, each in first.items()}
                self._try(state, times, inputs, noise)
                outputs = self.checked("observe", self.observe(state, times[0], inputs))
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            raise InputError(
                f"{type(self).__name__} writes into an array that it was given, which would change "
                "the past too. Write x = x + step in place of x += step, or use np.where."
            ) from error
        if both := state.keys() & outputs.keys():
            raise InputError(f"{listing(both)} cannot name an output and a part of the state too.")
        if taken := (state.keys() | outputs.keys()) & {*_RESERVED, self.dim}:
            raise InputError(f"Results use the name {listing(taken)}, so the model cannot.")
        return state, outputs

    def _try(self, state: State, times: list[float], inputs: Inputs, noise: Noise) -> None:
        if len(times) > 1:
            after = self.transition(dict(state), times[0], times[1], inputs, noise)
            self.checked("transition", after, state)
            if lost := state.keys() - after.keys():
                raise InputError(f"{type(self).__name__}.transition leaves out {listing(lost)}.")

    def checked(self, method: str, found: Any, state: State | None = None) -> State:
        """What a method returned in the trial, if it is a dict of values for parts of ``state``."""
        where = f"{type(self).__name__}.{method}"
        if not isinstance(found, Mapping) or not (found or state):
            raise InputError(f"{where} must return a dict by name, not {found!r:.60}.")
        if state and (extra := found.keys() - state.keys()):
            raise InputError(f"{where} gives {listing(extra)}, but the state has {listing(state)}.")
        for name, each in found.items():
            for part in each if hasattr(each, "_fields") else (each,):
                shape = np.shape(part)
                if shape not in ((), (1, 1), (TRIAL_SHAPE[0], 1), TRIAL_SHAPE):
                    raise InputError(
                        f"For (filters, particles) = {TRIAL_SHAPE}, {where} gives {name!r} the "
                        f"shape {shape}."
                    )
        return found

    def _draws(self, inputs: Inputs, count: int, seed: int) -> Iterator[tuple[State, State]]:
        """At each time, one state and its outputs for each of ``count`` inputs."""
        noise, times = self.noise((count, 1), seed), self.instants
        state = self.initial(inputs, noise)
        for before, time in zip([None, *times], times, strict=False):
            if before is not None:
                state = self.transition(dict(state), before, time, inputs, noise)
            state = self.filled(state, noise.shape)
            outputs = self.observe(state, time, inputs)
            drawn = {name: draw(each, noise) for name, each in outputs.items()}
            yield state, self.filled(drawn, noise.shape)

    def simulate(self, inputs: Mapping[str, Any], settings: Mapping[str, Any], seed: int) -> Any:
        """Draw the outputs at every time, for each of a batch of runs."""
        changed = {name: each for name, each in settings.items() if each is not self.settings[name]}
        given = {**settings, **self._columns({**inputs, **changed})}
        with np.errstate(all="ignore"):
            draws = self._draws(given, len(inputs[self.space.names[0]]), seed)
            return self._labelled([outputs for _, outputs in draws])

    def sample(self, points: Points, seed: int = 0) -> xr.Dataset:
        """A synthetic world for each point: its states and outputs, along ``run`` if several."""
        self.trial()
        inputs = self.space.array(points)
        with np.errstate(all="ignore"):
            draws = self._draws(self.inputs_for(inputs), len(inputs), derive_seed(seed, "world"))
            worlds = self._labelled([{**state, **outputs} for state, outputs in draws])
        return worlds.isel(run=0) if len(inputs) == 1 else worlds

    def _labelled(self, steps: list[State]) -> xr.Dataset:
        return xr.Dataset(
            {
                name: (("run", self.dim), on_host(np.hstack([each[name] for each in steps])))
                for name in steps[0]
            },
            {self.dim: self.labels},
        )


def on_host(values: Values) -> Array:
    """An array as NumPy's, from wherever it was."""
    return np.asarray(values.get() if hasattr(values, "get") else values)
