"""Solving an ensemble of ODEs at once, under error control for each run.

Each run chooses its own steps, so its result does not depend on which runs are beside it, and
one that blows up costs the others nothing.
"""

from collections.abc import Callable, Iterable

import numpy as np
from attrs import frozen

from discframe.core.arrays import Array, Index
from discframe_adapters.ode.steppers import Rates, Step, dormand_prince, rosenbrock

MOST_STEPS = 20_000
"""A run that needs more attempts than this, beyond those that ``max_step`` forces, fails."""

Jump = Callable[[Array], Array]


@frozen
class Solver:
    """An ensemble's equations, and how closely to solve them.

    Args:
        rates_of: Given which runs are wanted, returns their ``rates(time, state)``.
        times: When to report the state, increasing.
        rtol: The relative tolerance of each run, (runs,).
        atol: The absolute tolerance of each state in each run, (states, runs).
        max_step: The longest step.
        stiff: Whether to use the implicit method.
        abrupt: Whether the rates may jump where the solver stops, so that each stretch must see
            only its own side.
    """

    rates_of: Callable[[Index], Rates]
    times: Array
    rtol: Array
    atol: Array
    max_step: float
    stiff: bool
    abrupt: bool

    def solve(
        self, start: float, initial: Array, jumps: Iterable[tuple[float, Jump]] = ()
    ) -> Array:
        """The states (times, states, runs); NaN from where a run could not be solved.

        Args:
            start: The time of ``initial``.
            initial: (states, runs).
            jumps: Times, increasing, at which a function replaces the state.
        """
        solution = np.full((len(self.times), *initial.shape), np.nan)
        solution[self.times == start] = initial
        state = initial.copy()
        sizes = np.full(initial.shape[1], 1e-3 * self.max_step)
        with np.errstate(all="ignore"):  # overflow rejects a step, and in the end fails a run
            for stop, jump in jumps:
                if stop > start:
                    self._advance(start, stop, state, sizes, solution)
                start, state = stop, jump(state)
            self._advance(start, self.times[-1], state, sizes, solution)
        return solution

    def _advance(
        self, start: float, stop: float, states: Array, sizes: Array, solution: Array
    ) -> None:
        """Move ``states`` and ``sizes`` on to ``stop``, and fill in ``solution`` on the way."""
        stepper, order = (rosenbrock, 4) if self.stiff else (dormand_prince, 5)
        runs = np.flatnonzero(np.isfinite(states).all(axis=0))
        time, state = np.full(len(runs), start), states[:, runs]
        states[:] = np.nan
        if not runs.size:
            return
        rates = self._rates(runs, start, stop)
        rate = rates(time, state)
        for _ in range(MOST_STEPS + int((stop - start) / self.max_step)):
            last = sizes[runs] >= stop - time
            size = np.where(last, stop - time, sizes[runs])
            step = stepper(rates, time, state, rate, size)
            allowed = self.atol[:, runs] + self.rtol[runs] * np.maximum(
                np.abs(state), np.abs(step.state)
            )
            # A pulse that strikes an empty state leaves an error that no step is short enough to
            # bring within tolerance, so cross it once its time is known to within rounding.
            shortest = 1e-14 * np.abs(time) + 1e-30 * self.max_step
            if (cornered := size < 10 * shortest).any():
                allowed[cornered & (np.abs(step.rate) > 100 * np.abs(rate))] = np.inf
            error = np.nan_to_num((np.abs(step.error) / allowed).max(axis=0), nan=np.inf)
            accepted = error <= 1
            reached = np.where(accepted, np.where(last, stop, time + size), time)
            self._report(solution, runs, time, reached, size, state, step)
            time = reached
            state, rate = np.where(accepted, step.state, state), np.where(accepted, step.rate, rate)
            finished = accepted & last
            # A step cut short to land on ``stop`` says nothing about the next size.
            proposed = np.minimum(
                size * np.clip(0.9 * error ** (-1 / order), 0.2, 10), self.max_step
            )
            sizes[runs] = np.where(finished, sizes[runs], proposed)
            states[:, runs[finished]] = state[:, finished]
            going = ~finished & (proposed > 1e-14 * np.abs(time) + 1e-30 * self.max_step)
            if not going.any():
                return
            if not going.all():
                runs, time, state, rate = runs[going], time[going], state[:, going], rate[:, going]
                rates = self._rates(runs, start, stop)

    def _rates(self, runs: Index, start: float, stop: float) -> Rates:
        rates = self.rates_of(runs)
        if not self.abrupt:
            return rates
        first, last = np.nextafter(start, stop), np.nextafter(stop, start)
        return lambda time, state: rates(np.minimum(np.maximum(time, first), last), state)

    def _report(
        self,
        solution: Array,
        runs: Index,
        time: Array,
        reached: Array,
        size: Array,
        state: Array,
        step: Step,
    ) -> None:
        """Interpolate each run at the reporting times that its step passed."""
        first, beyond = self.times.searchsorted([time, reached], side="right")
        counts = beyond - first
        owner = np.repeat(np.arange(len(runs)), counts)
        at = np.arange(len(owner)) + (beyond - counts.cumsum())[owner]
        share = (self.times[at] - time[owner]) / size[owner]
        change = np.zeros((len(state), len(owner)))
        for coefficient in reversed(step.curve):
            change = (change + coefficient.take(owner, axis=1)) * share
        solution[at, :, runs[owner]] = (state.take(owner, axis=1) + change).T
