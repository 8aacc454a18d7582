"""A few linear summaries that stand for very many observations."""

import logging

import numpy as np
from attrs import evolve, frozen
from scipy.linalg import eigh

from discframe.core.arrays import Array, chunks, divide, group_rows
from discframe.core.discrepancy import Discrepancy
from discframe.core.emulator import Emulator, FittedEmulator
from discframe.core.errors import counted
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.observations import Observations
from discframe.core.runs import Runs
from discframe.core.seeds import generator
from discframe.core.summaries import projected, with_summaries
from discframe.emulators.field.basis import given_patterns, numbered
from discframe.emulators.field.emulator import FieldEmulator
from discframe.emulators.field.ensemble import Ensemble, principal
from discframe.study.record import Study

SUMMARY = "field_summary"
USUAL_SUMMARIES = 20

_SPARE = 15  # further patterns among which to rotate, and the most to add for the observations
_FAINT = 0.25  # a summary whose variance over the runs is less than this share of its error
_FAR = 4.0  # error sds
_LEAST_ERROR = 1e-3  # of a variable's sd over the runs
_UNCORRELATED = 1e-3
_TRIALS = 16


@frozen(eq=False)
class Projection:
    """Summaries s = P (y - centre) of the observed outputs, in units of their error.

    They are the directions in which the runs differ most, relative to the error of the
    observations and the discrepancy. Each run gives its summaries exactly, so these are emulated
    with no truncation error, and whatever they leave out cannot rule an input out.

    Attributes:
        matrix: P, (summaries, observations).
        centre: (observations,).
        outputs: The output that each observation measures.
        discrepancy: That whose expectation of y the runs' summaries are taken of.
        runs: The runs, with their summaries as outputs.
        observations: The observed summaries.
        patterns: Rebuild f from the summaries: (1 + summaries, outputs needed).
        extended: How many summaries were added because the others missed the observations.
        unrepresented: If the observations differ from every combination of the runs by more than
            their errors allow, the ratio of the two; otherwise zero.
    """

    matrix: Array
    centre: Array
    outputs: Layout
    discrepancy: Discrepancy
    runs: Runs
    observations: Observations
    patterns: Array
    extended: int
    unrepresented: float

    @classmethod
    def of(
        cls,
        runs: Runs,
        observed: Observations,
        discrepancy: Discrepancy,
        emulator: FieldEmulator,
        correcting: bool,
    ) -> "Projection":
        """Choose the summaries, starting from the emulator's rank or basis if it has one.

        If ``correcting``, some are added that show only the discrepancy, to adjust a forecast by.
        """
        outputs = runs.layout.take(observed.locate(runs.layout))
        needed = runs.layout.locate(discrepancy.needs(outputs))
        derived = runs.output_array[:, needed[needed >= len(runs.simulated)]]
        runs = runs.take(np.asarray(np.isfinite(derived).all(axis=1)))
        ensemble = _expectations(runs, outputs, discrepancy)
        raw = Ensemble(lambda part: runs.output_array[:, needed[part]], len(runs), len(needed))
        typical = np.concatenate([mean for _, mean, _ in raw.slices()])
        error = _typical_error(runs, observed, discrepancy, outputs)
        centre, weight, gram, along, length = _compare(ensemble, observed, error.variances[0])
        sizes, vectors = principal(gram)
        coordinates = along @ vectors / np.sqrt(sizes)
        rank = emulator.rank or USUAL_SUMMARIES
        # Scatter alone gives directions as strong as this (Marchenko and Pastur).
        faint = (1 + np.sqrt(len(outputs) / len(runs))) ** 2 if runs.stochastic else _FAINT
        if emulator.basis is None:
            far = np.flatnonzero(_reachable(coordinates, sizes / len(runs)))
            chosen = np.union1d(np.arange(len(sizes))[: rank + _SPARE], far[:_SPARE])
            directions = ensemble.combine((vectors / np.sqrt(sizes))[:, chosen].T)
        else:
            directions = given_patterns(outputs, emulator.basis)[: emulator.rank]
            directions /= np.sqrt(np.einsum("kj,kj,j->k", directions, directions, weight))[:, None]
            rank = len(directions)
        if not len(directions):
            directions = np.sqrt(1 / weight[None] / len(weight))  # no run differs from another
        directions *= np.sqrt(weight)
        directions = _with_error_patterns(directions, error, np.sqrt(weight))
        values = ensemble.read_by(directions)
        miss = directions @ (observed.moments.means[0] - centre)
        rotation, rest, extended = _rotation(
            values, projected(error, directions)[0], miss, rank, faint
        )
        if correcting and rest.size:
            noise, axes = np.linalg.eigh(rest.T @ projected(observed.moments, directions)[0] @ rest)
            rotation = np.hstack([rotation, rest @ axes[:, noise < 1 - _FAINT][:, :_SPARE]])
        matrix, values = rotation.T @ directions, values @ rotation
        del directions
        summaries = numbered(runs, SUMMARY, values)
        covariance = projected(observed.moments, matrix)[0]
        return cls(
            matrix,
            centre,
            outputs,
            discrepancy,
            summaries,
            Observations(
                summaries.layout.dataset(miss @ rotation),
                covariance=(covariance + covariance.T) / 2,
            ),
            np.vstack([typical, raw.combine(np.linalg.pinv(values).astype(float))]),
            extended,
            _excess(length - (coordinates**2).sum(), gram, error, weight),
        )

    def of_runs(self, runs: Runs) -> Runs:
        """Other runs, with their summaries as outputs."""
        values = np.zeros((len(runs), len(self.matrix)))
        if len(runs):
            for part, mean, each in _expectations(runs, self.outputs, self.discrepancy).slices():
                values += (each + mean - self.centre[part]) @ self.matrix[:, part].T
        return numbered(runs, SUMMARY, values)

    def appended_to(self, reality: Moments) -> Moments:
        """The moments of reality's outputs, and then of their summaries."""
        columns = reality.layout.locate(self.outputs)
        return with_summaries(reality, columns, self.matrix, self.centre, self.runs.layout)

    def emulated(self, emulator: Emulator, failed_inputs: Array) -> FittedEmulator:
        """Emulators of the summaries, which know where other runs failed."""
        return evolve(emulator.fit(self.runs, lazy=True), failed_inputs=failed_inputs)

    def note(self, study: Study) -> Study:
        """Record how well the summaries represent the observations."""
        summaries = counted(len(self.matrix), "summary", "summaries")
        finding = f"{len(self.outputs):,} observations are used through {summaries}"
        if self.extended:
            added = "1 was" if self.extended == 1 else f"{self.extended} were"
            finding += f", of which {added} added since the rest could not represent them"
        if not self.unrepresented:
            return study.noting(f"{finding}.")
        return study.noting(
            f"{finding}. No combination of the runs comes near the observations: they miss by "
            f"{self.unrepresented:.3g} times the stated error. That part rules nothing out, but "
            "shows that the discrepancy or the observations' error is too small.",
            level=logging.WARNING,
            unrepresented=self.unrepresented,
        )


def reality_at(discrepancy: Discrepancy, at: Runs, values: Array, outputs: Layout) -> Moments:
    """Reality's ``outputs`` at some runs' inputs, if those that it needs had ``values``."""
    exact = Moments.exact(discrepancy.needs(outputs), values)
    reality = discrepancy.apply(at.space.columns(at.input_array), exact)
    return reality.take(np.arange(len(outputs))) if len(exact.layout) > len(outputs) else reality


def _expectations(runs: Runs, outputs: Layout, discrepancy: Discrepancy) -> Ensemble:
    """E y at each run."""

    def read(part: slice) -> Array:
        needed = runs.layout.locate(discrepancy.needs(outputs.take(part)))
        return reality_at(discrepancy, runs, runs.output_array[:, needed], outputs.take(part)).means

    return Ensemble(read, len(runs), len(outputs))


def _typical_error(
    runs: Runs, observed: Observations, discrepancy: Discrepancy, outputs: Layout
) -> Moments:
    """How reality and its observation would differ from the simulator's mean, at a good input."""
    needed, seen = runs.layout.locate(discrepancy.needs(outputs)), observed.moments.means[0]
    own = Ensemble(lambda part: runs.output_array[:, needed[part]], len(runs), len(outputs))
    inputs, group = group_rows(runs.input_array)
    between, within = np.zeros((2, len(outputs)))
    replicates = np.equal.outer(group, group) / np.bincount(group)[group]
    for part, _, departures in own.slices():
        between[part] = np.einsum("ij,ij->j", departures, departures) / len(runs)
        if len(inputs) < len(runs):
            within[part] = ((departures - replicates @ departures) ** 2).sum(axis=0) / (
                len(runs) - len(inputs)
            )
    variable = outputs.variables
    spread = (np.bincount(variable, between) / np.bincount(variable).clip(1))[variable]
    some = slice(None, None, 1 + len(outputs) // 5000)
    misses = (runs.output_array[:, needed[: len(outputs)][some]] - seen[some]) ** 2
    best = runs.take(np.argmin(misses @ divide(spread[some] > 0, spread[some]), keepdims=True))
    # A relative error is as large as the observations make it, where the best run falls short.
    values = best.output_array[:, needed]
    values[0, : len(seen)] = np.where(
        np.abs(seen) > np.abs(values[0, : len(seen)]), seen, values[0, : len(seen)]
    )
    error = reality_at(discrepancy, best, values, outputs) + observed.moments
    # An output with no error at all would have an infinite weight.
    return error.plus(0, np.sqrt(within + (_LEAST_ERROR**2 * spread - error.variances).clip(0)))


def _compare(
    ensemble: Ensemble, observed: Observations, variance: Array
) -> tuple[Array, Array, Array, Array, float]:
    """The runs' mean; weights; and weighted products among runs, with the data, and of the data."""
    centre, weight = np.empty((2, ensemble.outputs))
    products = np.zeros((ensemble.runs + 1, ensemble.runs + 1))
    for part, means, departures in ensemble.slices():
        centre[part] = means
        both = np.vstack([departures, observed.moments.means[0, part] - centre[part]])
        weight[part] = 1 / np.where(variance[part] > 0, variance[part], 1)
        both *= np.sqrt(weight[part])
        products += both @ both.T
    return centre, weight, products[:-1, :-1], products[-1, :-1], products[-1, -1]


def _reachable(misses: Array, variances: Array) -> Array:
    """Where the observations lie far from the runs' mean, but no further than some input might."""
    return np.asarray((np.abs(misses) > _FAR) & (np.abs(misses) < _FAR + 6 * np.sqrt(variances)))


def _with_error_patterns(directions: Array, error: Moments, root: Array) -> Array:
    """Readers of some directions and of the errors that go with them, which they can then cancel.

    ``directions`` (any, outputs) are in units of the error sds ``1 / root``, and are overwritten.
    """
    every = np.arange(len(root))

    def beyond(some: Array) -> Array:
        spread = (
            error.structure.times(np.array([0]), every, every, (some * root).T[None])[0].T * root
        )
        return np.asarray(
            spread
            - np.linalg.lstsq(directions @ directions.T, directions @ spread.T)[0].T @ directions
        )

    if np.linalg.norm(beyond(directions.sum(axis=0, keepdims=True))) > _UNCORRELATED:
        extra = np.vstack([beyond(directions[part]) for part in chunks(len(directions), 8)])
        sizes, vectors = principal(extra @ extra.T)
        extra = (vectors / np.sqrt(sizes))[:, sizes > _UNCORRELATED**2].T @ extra
        directions = np.vstack([directions, extra])
    directions *= root
    return directions


def _rotation(
    values: Array, error: Array, miss: Array, rank: int, faint: float
) -> tuple[Array, Array, int]:
    """Combinations with independent unit errors: those to use, the rest, and how many are extra."""
    signal, rotation = eigh(values.T @ values / len(values), error + 1e-6 * np.eye(len(error)))
    signal, rotation = signal[::-1].clip(0), rotation[:, ::-1]
    leading = np.arange(len(signal)) < np.clip((signal > faint).sum(), 1, rank)
    extra = _reachable(miss @ rotation, signal) & ~leading
    rotation = rotation * np.where(((values @ rotation) ** 3).sum(axis=0) < 0, -1, 1)
    return rotation[:, leading | extra], rotation[:, ~(leading | extra)], int(extra.sum())


def _excess(left: float, gram: Array, error: Moments, weight: Array) -> float:
    """The root of ``left`` over what error alone would leave, if it is plainly more; else zero."""
    rng, every = generator("trials"), np.arange(len(weight))
    trials = [
        error.structure.draw(np.array([0]), every, rng)[0] ** 2 @ weight for _ in range(_TRIALS)
    ]
    # A new run too lies outside the others' span, by about as much as each of these does.
    padded = gram + np.trace(gram) * (1 + 1e-12 * np.eye(len(gram))) + 1e-300 * np.eye(len(gram))
    novelty = (1 / np.linalg.pinv(padded, 1e-15, hermitian=True).diagonal().clip(1e-300)).max()
    expected = np.mean(trials) + novelty
    plain = left > expected + 6 * np.std(trials) + novelty + 1e-8 * np.trace(gram)
    return float(np.sqrt(left / max(expected, 1e-300))) if plain else 0.0
