"""A user's ``rates``, bound to the parameters of an ensemble of runs."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np
from attrs import evolve, frozen

from discframe.core.arrays import Array, Index
from discframe.core.errors import InputError, SimulatorError, listing
from discframe_adapters.ode.parameters import Clock, Path, varied
from discframe_adapters.ode.steppers import Rates
from discframe_adapters.signatures import Arguments


def parameters_of(rates: Callable[..., Any]) -> Arguments:
    """The arguments of ``rates`` after the time and the state."""
    arguments = Arguments.of(rates, skip=2)
    names = list(inspect.signature(rates).parameters)
    # With one state, the order of SciPy's odeint would run, and solve another equation.
    if names[1:2] in (["t"], ["time"]):
        raise InputError(
            f"rates must take the time and then the state, but begins with {listing(names[:2])}."
        )
    return arguments


@frozen(eq=False)
class Equations:
    """dy/dt for each run of one call.

    Attributes:
        rates: The user's function.
        states: The states' names, in order.
        shared: The parameters that are the same in every run.
        own: Those that differ between runs, with runs first.
        paths: Those that lie on a grid, such as time.
    """

    rates: Callable[..., Any]
    states: Sequence[str]
    shared: Mapping[str, Any]
    own: Mapping[str, Array]
    paths: Mapping[str, Path]

    @classmethod
    def of(
        cls,
        rates: Callable[..., Any],
        states: Sequence[str],
        parameters: Sequence[str],
        given: Mapping[str, Array],
        defaults: Mapping[str, Any],
        clock: Clock,
        held: Collection[str],
    ) -> Self:
        """Take each parameter from the inputs and changed settings ``given``, or ``defaults``."""
        paths = {
            name: path
            for name in parameters
            if (path := varied(name, given, defaults, clock, held=name in held))
        }
        steady = [name for name in parameters if name not in paths]
        shared = {name: defaults[name] for name in steady if name not in given}
        own = {name: given[name] for name in steady if name in given}
        return cls(rates, states, shared, own, paths)

    def rates_of(self, runs: Index) -> Rates:
        """``rates(time, state)`` for some of the runs."""
        # Runs go last, as in ``state``, so that a parameter with a value a state broadcasts.
        own = {name: np.moveaxis(values[runs], 0, -1) for name, values in self.own.items()}
        steady = {**self.shared, **own}
        moving = {name: path(runs) for name, path in self.paths.items()}

        def rates(time: Array, state: Array) -> Array:
            parameters = steady | {name: at(time) for name, at in moving.items()}
            return self._stacked(self.rates(time, state, **parameters), state.shape)

        return rates

    def _stacked(self, changes: Any, shape: tuple[int, ...]) -> Array:
        rates = np.empty(shape)
        if isinstance(changes, Mapping):
            changes = [changes[state] for state in self.states]
        elif shape[0] == 1 and not isinstance(changes, list | tuple):
            changes = [changes]
        if len(changes) != shape[0]:
            raise SimulatorError(
                f"rates must return {shape[0]} rates, one a state, not {len(changes)}."
            )
        for row, change in enumerate(changes):
            rates[row] = change
        return rates

    def reads_time(self, start: float, initial: Array) -> bool:
        """Whether ``rates`` itself uses its time: it then fails if given something else.

        Trying some times instead could miss the very pulse that is feared.
        """
        blind = evolve(self, rates=lambda _, y, /, **rest: self.rates(object(), y, **rest))
        try:
            with np.errstate(all="ignore"):
                blind.rates_of(np.array([0]))(np.full(1, start), initial[:, :1].copy())
        except Exception:  # noqa: BLE001  # any other cause only makes the solver more careful
            return True
        return False

    def require_independent(self, start: float, initial: Array) -> None:
        """Refuse rates that were written for one run, which may mix runs without any error."""
        # Zeros in the start could hide the mixing, so try a state that has none.
        state = initial[:, :1] + 0.1 * np.abs(initial[:, 0]).max() + 1e-30
        with np.errstate(all="ignore"):
            alone = self.rates_of(np.array([0]))(np.full(1, start), state)
            try:
                beside = self.rates_of(np.array([0, 0]))(np.full(2, start), state * [1, 2])[:, :1]
            except ValueError as error:
                if "truth value" not in str(error):
                    raise
                raise SimulatorError(
                    "rates is given many runs at once, so its time, states and inputs are arrays. "
                    "Write np.where for if, and np.maximum and np.minimum for max and min."
                ) from error
        rounding = 1e-9 * np.abs(np.nan_to_num(alone)).max()
        if not np.allclose(alone, beside, rtol=1e-6, atol=rounding, equal_nan=True):
            raise SimulatorError(
                "rates mixes different runs. Its state is (states, runs), so write "
                "state.sum(axis=0) for state.sum(), and likewise for other reductions."
            )
