"""A system of ordinary differential equations as a simulator."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from heapq import merge
from typing import Any

import numpy as np
import xarray as xr
from attrs import evolve, field, frozen
from attrs.validators import optional
from numpy.typing import ArrayLike, NDArray

from discframe.core.arrays import Array
from discframe.core.display import brief
from discframe.core.errors import InputError, count, instance, positive, unknown
from discframe.core.layout import Layout
from discframe.core.simulator import Simulator
from discframe.core.space import ParameterSpace
from discframe_adapters.names import as_names, check_names, scalar_inputs
from discframe_adapters.ode.equations import Equations, parameters_of
from discframe_adapters.ode.solver import Jump, Solver
from discframe_adapters.ode.timeline import Timeline, as_times
from discframe_adapters.plain import as_settings, is_series
from discframe_adapters.signatures import Arguments
from discframe_adapters.varying import Varying


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)


@frozen(eq=False, kw_only=True, repr=False)
class ODESimulator(Simulator):
    """Solves dy/dt = rates(t, y) for a whole ensemble at once, with error control for each run.

    Every perturbation applies as it stands, except that series need ``forcing``, and groups or
    space need ``varying``. See :doc:`/guide/perturbations`.

    Args:
        rates: ``rates(time, state, **parameters)`` returns each state's rate of change.
            ``state`` is (states, runs); ``time`` and the inputs are (runs,).
        space: The inputs. Each is an argument of ``rates``, or is named in ``initial``.
        initial: For each state in order, its starting value or the name of the input that is.
        times: When to report the states, along ``time``: increasing numbers or dates. With
            dates, ``rates`` sees days since ``start``.
        settings: Values for arguments of ``rates`` that have no default, or should have another.
        varying: The grid of each parameter that may differ between groups or places, such as
            ``{"contact": {"age": ages}}``; ``rates`` gets it as ``(*grid, runs)``. Put ``time`` in
            the grid if it may vary in time as well. Any other parameter can vary in time.
        forcing: Arguments of ``rates`` that are series: each a pandas Series, a DataArray along
            ``time``, or ``{"time": [...], "values": [...]}``. They are interpolated linearly.
        held: Those of ``forcing`` that instead keep each value until their next time, as doses
            and daily totals do.
        start: When ``initial`` holds; by default, the first of ``times``. It must be given if a
            forcing begins before that.
        stiff: Whether to use an implicit Rosenbrock method in place of Dormand-Prince.
        rtol: The error allowed in a step, relative to each state.
        atol: The error allowed on top of that. By default it is 1e-6 x ``rtol`` x the smallest
            starting value that is not zero, so it follows the states' units. If all are zero, the
            largest output stands in for that, or 1 if it is above 0.001.
        max_step: The longest step, which must be shorter than any pulse written into ``rates``.
            By default it is 1/20 of the span; or if ``rates`` uses its time, 1/200, and the
            solver also stops at each of ``times``.
        intervals: Into how many equal intervals time-varying parameters and noise divide the span.
        fast: Whether 100,000 runs are affordable, so that analyses need no emulator.
        version: Change this to make stored runs stale, as when a file that it reads changes.
    """

    rates: Callable[..., Any] = field(kw_only=False)
    space: ParameterSpace = field(kw_only=False, validator=instance(ParameterSpace))
    initial: Mapping[str, float | str] = field(kw_only=False, validator=instance(Mapping))
    times: NDArray[Any] = field(kw_only=False, converter=as_times)
    _settings: Mapping[str, Any] = field(factory=dict)  # as given; ``settings`` has them all
    varying: Mapping[str, Any] = field(factory=dict, validator=instance(Mapping))
    forcing: Mapping[str, Any] = field(factory=dict, converter=as_settings)
    held: tuple[str, ...] = field(default=(), converter=as_names)
    start: Any = None
    stiff: bool = False
    rtol: float = field(default=1e-7, validator=positive)
    atol: float | None = field(default=None, validator=optional(positive))
    max_step: float | None = field(default=None, validator=optional(positive))
    intervals: int = field(default=100, validator=count(3, 10**5))
    fast: bool = True
    version: str | None = None
    vectorised: bool = field(default=True, init=False)
    settings: Mapping[str, Any] = field(init=False)
    layout: Layout = field(init=False)
    coords: Mapping[str, ArrayLike] = field(init=False)
    _timeline: Timeline = field(init=False)

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "_timeline", Timeline(self.times, self.start))
        self._check_initial()
        self._check_parameters()
        states = dict.fromkeys(self.initial, ("time", np.zeros(len(self.times))))
        object.__setattr__(self, "layout", Layout.of(xr.Dataset(states, {"time": self.times})))
        object.__setattr__(self, "coords", {"time": self.times})
        object.__setattr__(self, "settings", self._defaults())

    def _check_initial(self) -> None:
        if not self.initial:
            raise InputError("initial must name each state, as in {'prey': 100, 'predator': 10}.")
        scalars = scalar_inputs(self.space)
        for state, value in self.initial.items():
            if isinstance(value, str):
                if value not in scalars:
                    raise InputError(f"In initial, {unknown('input', value, scalars)}")
            elif np.ndim(value) or not np.isfinite(np.asarray(value, float)):
                raise InputError(
                    f"In initial, {state!r} needs one finite number or an input's name, not "
                    f"{value!r:.60}."
                )

    def _check_parameters(self) -> None:
        check_names(self.space, self._settings, self.forcing)
        for name in self.held:
            if name not in self.forcing:
                raise InputError(f"In held, {unknown('forcing', name, self.forcing)}")
        starts = [value for value in self.initial.values() if isinstance(value, str)]
        inputs = [n for n in self.space.arguments if n not in starts or self._arguments.takes(n)]
        self._arguments.check([*inputs, *self._settings, *self.forcing])
        if "rtol" in self._parameters:
            raise InputError("'rtol' is the solver's own setting. Rename that argument of rates.")

    @cached_property
    def _arguments(self) -> Arguments:
        return parameters_of(self.rates)

    @cached_property
    def _parameters(self) -> list[str]:
        """What ``rates`` is given by name."""
        inputs = filter(self._arguments.takes, self.space.arguments)
        names = [*inputs, *self._arguments.defaults, *self._settings, *self.forcing]
        return list(dict.fromkeys(names))

    @cached_property
    def _knots(self) -> Array:
        return np.linspace(*self._timeline.span, self.intervals + 1)

    def _defaults(self) -> dict[str, Any]:
        defaults = self._arguments.constants(self.space.arguments)
        constants = {**defaults, **self._settings, **self.forcing}
        # Noise strikes mid-interval, so the variance that has built up is right at each knot.
        quiet = xr.DataArray(
            np.zeros(self.intervals), {"time": (self._knots[1:] + self._knots[:-1]) / 2}
        )
        settings: dict[str, Any] = {"rtol": self.rtol}
        for state, value in self.initial.items():
            if not isinstance(value, str):
                settings[f"initial.{state}"] = float(value)
            settings |= {
                f"initial_factor.{state}": 1.0,
                f"noise.{state}": quiet,
                f"noise_power.{state}": 1.0,
            }
        settings = constants | settings | self._variations(constants) | self.space.variations
        for name in self._parameters:
            grid = self.forcing.get(name, settings.get(f"variation.{name}", settings.get(name)))
            if name in self.forcing or is_series(grid):
                self._timeline.require_covered(name, grid)
            if is_series(settings.get(name)):
                self._timeline.require_start(name, settings[name])
        return settings

    def _variations(self, constants: Mapping[str, Any]) -> dict[str, xr.DataArray]:
        """Each number can vary in time, unless it has been given another grid."""
        names = [name for name in self._parameters if name not in self.space.fields]
        inputs = [name for name in names if name not in constants]
        numbers = [name for name in names if _is_number(constants.get(name, 0.0))]
        grids = {**dict.fromkeys(numbers, "time"), **self.varying}
        steady = {
            name: each for name, each in constants.items() if not isinstance(each, xr.DataArray)
        }
        return Varying.of(grids, inputs, steady, {"time": self._knots}).settings

    def _title(self) -> str:
        return f"{type(self).__name__} of {brief(self.rates)}"

    def simulate(self, inputs: Mapping[str, Any], settings: Mapping[str, Any], seed: int) -> Any:
        """Solve every run."""
        runs = len(next(iter(inputs.values())))
        changed = {
            name: value for name, value in settings.items() if value is not self.settings[name]
        }
        initial = np.empty((len(self.initial), runs))
        for row, (state, value) in enumerate(self.initial.items()):
            start = inputs[value] if isinstance(value, str) else settings[f"initial.{state}"]
            initial[row] = start * settings[f"initial_factor.{state}"]
        rtol = np.broadcast_to(settings["rtol"], runs)
        smallest = np.where(initial == 0, np.inf, np.abs(initial)).min(axis=0)
        atol = self.atol or 1e-6 * rtol * np.where(np.isinf(smallest), 1, smallest)
        equations = Equations.of(
            self.rates,
            list(self.initial),
            self._parameters,
            {**inputs, **changed},
            self.settings,
            self._timeline.elapsed,
            self.held,
        )
        begin, end = self._timeline.span
        equations.require_independent(begin, initial)
        reported = self._timeline.elapsed(self.times)
        # Error control cannot notice a pulse that falls between the times that a step tries.
        wary = self.max_step is None and equations.reads_time(begin, initial)
        solver = Solver(
            equations.rates_of,
            reported,
            rtol,
            np.broadcast_to(atol, initial.shape),
            self.max_step or (end - begin) / (200 if wary else 20),
            self.stiff,
            abrupt=wary or bool(self.held),
        )
        stops = self._stops(reported if wary else [])
        jumps = list(merge(self._jumps(settings, changed), stops, key=lambda jump: jump[0]))
        solution = solver.solve(begin, initial, jumps)
        if self.atol is None and (empty := np.isinf(smallest)).any():
            # An empty start says nothing of the units, so a run that stays small is solved again.
            largest = np.abs(solution).max(axis=(0, 1))
            if (small := empty & (largest > 0) & (largest < 1e-3)).any():
                finer = evolve(solver, atol=solver.atol * np.where(small, largest, 1))
                solution = finer.solve(begin, initial, jumps)
        return {state: solution[:, row].T for row, state in enumerate(self.initial)}

    def _stops(self, also: ArrayLike) -> Iterator[tuple[float, Jump]]:
        """Stops at each time of a forcing, so that no step straddles a corner or misses a pulse."""
        series = [self.settings[n] for n in self._parameters if is_series(self.settings.get(n))]
        times = [self._timeline.elapsed(each["time"].values) for each in series]
        for time in np.unique(np.concatenate([also, *times])):
            if self._knots[0] < time < self._knots[-1]:
                yield time, lambda states: states

    def _jumps(
        self, settings: Mapping[str, Any], changed: Mapping[str, Array]
    ) -> Iterator[tuple[float, Jump]]:
        """Euler-Maruyama increments: each noisy state gains shock x abs(state)^power."""
        noisy = {
            row: state for row, state in enumerate(self.initial) if f"noise.{state}" in changed
        }

        def jump(interval: int, states: Array) -> Array:
            for row, state in noisy.items():
                power, before = settings[f"noise_power.{state}"], states[row]
                after = before + changed[f"noise.{state}"][:, interval] * np.abs(before) ** power
                # Noise that vanishes at zero cannot carry a state across it.
                states[row] = np.where((power > 0) & (after * before < 0), 0, after)
            return states

        for interval in range(self.intervals if noisy else 0):
            yield self._knots[interval : interval + 2].mean(), partial(jump, interval)
