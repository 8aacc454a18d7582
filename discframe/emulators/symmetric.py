"""Emulators of outputs that permuting or reflecting the inputs leaves unchanged."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from attrs import asdict, evolve, field, frozen

from discframe.core.arrays import Array, Mask, group_rows
from discframe.core.errors import InputError
from discframe.core.runs import Runs
from discframe.core.surface import Surface, Training, Wrapper
from discframe.emulators.bayes_linear import BayesLinearEmulator
from discframe.emulators.group import Group
from discframe.emulators.layers import Layer, describe, held_out_errors, require_outputs

MOST_CORRELATIONS = 2 * 10**8

_ROUNDING = 1e-6  # of the output's range: how far runs at each other's images may differ
_LEAST_RUNS_TO_DOUBT = 12
_CONTRADICTION = 3.0  # how many times worse a symmetry must make the held-out errors
_NEGLIGIBLE = 0.02  # of the output's sd


@frozen(eq=False, repr=False)
class SymmetricEmulator(Layer):
    """f(g x) = f(x) for every g in a group, so that each run informs all its images.

    A ``BayesLinearEmulator`` has its regression terms and its kernel averaged over the group,
    k(x, x') = mean over g of corr(x, g x'), and inputs that change places share a length. Any
    other emulator is fitted to every image of every run, and its predictions are averaged.

    Args:
        symmetries: Generators of the group. Each says what replaces the inputs that change:
            ``{"a": "b", "b": "a"}`` is a swap, ``{"a": "-a"}`` a change of sign, and
            ``{"a": "mirror(a)"}`` a reflection about the middle of the range, on its scale.
        outputs: The variables, or labels, that are invariant; all by default.
        verify: Whether to fit without the symmetry too, and refuse it if it makes the held-out
            errors three times as large.
        emulator: What to fit.
    """

    symmetries: Sequence[Mapping[str, str]] = field()
    outputs: Sequence[str] | None = field(default=None, kw_only=True)
    verify: bool = field(default=True, kw_only=True)
    needs_own_units: ClassVar[bool] = False

    @symmetries.validator
    def _check_symmetries(self, _: object, given: object) -> None:
        if not isinstance(given, Sequence) or not all(
            isinstance(each, Mapping) and all(isinstance(text, str) for text in each.values())
            for each in given
        ):
            raise InputError(
                f"symmetries must be a list such as [{{'a': 'b', 'b': 'a'}}], not {given!r}."
            )

    @outputs.validator
    def _check_outputs(self, _: object, given: object) -> None:
        if isinstance(given, str):
            raise InputError(f"outputs must be a list of names, such as [{given!r}].")

    def check_own(self, runs: Runs) -> None:
        """Refuse unknown names, and a symmetry that does not map the ranges to themselves."""
        Group.generated(self.symmetries, runs.space)
        require_outputs(self.outputs or (), runs, "the symmetric outputs")

    def group(self, training: Training) -> Group | None:
        """The group under which this output is invariant, if it is."""
        names = {training.output, training.output.partition("[")[0]}
        if self.outputs is not None and names.isdisjoint(self.outputs):
            return None
        return Group.generated(self.symmetries, training.space)

    def fit_output(self, training: Training) -> Surface:
        """Fit one output."""
        if (group := self.group(training)) is None:
            return self.emulator.fit_output(training)
        if len(group) * len(training.values) ** 2 > MOST_CORRELATIONS:
            raise InputError(
                f"With a group of {len(group)} elements an emulator takes at most "
                f"{int((MOST_CORRELATIONS / len(group)) ** 0.5):,} runs, "
                f"not {len(training.values):,}."
            )
        folded = _folded(training, group)
        if isinstance(self.emulator, BayesLinearEmulator) and self.emulator.prior is None:
            surface = self.emulator.fit_output(folded, group)
        else:
            surface = self._cross_validated(folded, group)
        if self.verify and len(folded.distinct) >= _LEAST_RUNS_TO_DOUBT:
            self._refuse_if_worse(surface, training, group)
        return _Invariant(surface, group)

    def _averaged(self, training: Training, group: Group) -> "_Averaged":
        runs = np.tile(np.arange(len(training.values)), len(group))
        # A run on a mirror plane is its own image, and must not pass for a replicate.
        every_image = np.vstack([*group.unit_images(training.inputs)])
        rows = group_rows(np.column_stack([runs, every_image]))[0]
        runs, inputs = rows[:, 0].astype(int), rows[:, 1:]
        # The copies of a noisy run must together weigh as much as the one run.
        noise = (training.noise * np.bincount(runs))[runs]
        copied = evolve(training, inputs=inputs, values=training.values[runs], noise=noise)
        images = _Images(**asdict(copied, recurse=False), group=group)
        return _Averaged(self.emulator.fit_output(images), group)

    def _cross_validated(self, training: Training, group: Group) -> Surface:
        surface = self._averaged(training, group)
        if len(training.distinct) < _LEAST_RUNS_TO_DOUBT:
            return surface
        mean, variance = np.empty((2, len(training.values)))
        for fold in training.folds():
            blind, inputs = self._averaged(training.take(~fold), group), training.inputs[fold]
            mean[fold], variance[fold] = blind.predict(inputs)
            variance[fold] += blind.scatter(inputs) + training.noise[fold]
        return evolve(surface, validation=(mean, variance))

    def _refuse_if_worse(self, surface: Surface, training: Training, group: Group) -> None:
        ours = held_out_errors(surface, training)
        if ours is None or np.sqrt(np.mean(ours**2)) <= _NEGLIGIBLE * training.values.std():
            return
        free = self.emulator.fit_output(training)
        if (theirs := held_out_errors(free, training)) is None:
            return
        # The free fit may be the better by luck, so it must also be lopsided itself.
        images = [free.predict(each)[0] for each in group.unit_images(training.inputs)]
        lopsided = np.abs(images - training.values).max(axis=0)
        if all(
            average(errors**2) > _CONTRADICTION**2 * average(theirs**2)
            for errors in (ours, lopsided)
            for average in (np.mean, np.median)
        ):
            raise InputError(
                f"The runs of {training.output} contradict the symmetries {self.symmetries}: "
                f"held-out errors average {ours.mean():.3g} with them, and {theirs.mean():.3g} "
                "without. Correct them, or name the outputs that are symmetric."
            )


def _folded(training: Training, group: Group) -> Training:
    """The runs at their representatives, so that runs at each other's images are repeats."""
    folded = evolve(training, inputs=group.representatives(training.inputs))
    if not training.repeatable:
        return folded
    orbit = group_rows(folded.inputs)[1]
    first = np.unique(orbit, return_index=True)[1][orbit]
    values, sd = training.values, np.sqrt(training.noise + training.noise[first])
    if (apart := np.abs(values - values[first]) > 6 * sd + _ROUNDING * np.ptp(values)).any():
        one, other = (
            f"{values[row]:.6g} at {describe(training.space, training.inputs[row])}"
            for row in (first[apart.argmax()], apart.argmax())
        )
        raise InputError(f"{training.output} is {one} but {other}, which contradicts a symmetry.")
    return evolve(folded, values=np.where(sd > 0, values, values[first]))


@frozen(eq=False)
class _Images(Training):
    """Every image of some runs."""

    group: Group = field(kw_only=True)

    def folds(self) -> list[Mask]:
        """Folds that hold out a run with all its images."""
        inputs = self.group.representatives(self.inputs)
        return Training(self.space, self.output, inputs, self.values, self.noise).folds()


@frozen(eq=False)
class _Averaged(Surface):
    """A surface averaged over the images. Their errors count as one, which errs wide."""

    surface: Surface
    group: Group
    validation: tuple[Array, Array] | None = None

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        each = [self.surface.predict(image) for image in self.group.unit_images(inputs)]
        mean, variance = np.mean(each, axis=0)
        return mean, variance

    def covariance(self, inputs: Array, others: Array) -> Array:
        each = map(self.surface.covariance, *map(self.group.unit_images, (inputs, others)))
        return np.asarray(sum(each) / len(self.group))

    def scatter(self, inputs: Array) -> Array:
        each = map(self.surface.scatter, self.group.unit_images(inputs))
        return np.asarray(sum(each) / len(self.group))

    def held_out(self) -> tuple[Array, Array] | None:
        return self.validation


@frozen(eq=False, repr=False)
class _Invariant(Wrapper):
    """An invariant surface, asked at representatives so that it knows the images of its runs."""

    group: Group

    def __repr__(self) -> str:
        return f"{self.surface!r}\n  symmetries: a group of {len(self.group)}"

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        return self.surface.predict(self.group.representatives(inputs))

    def covariance(self, inputs: Array, others: Array) -> Array:
        return self.surface.covariance(*map(self.group.representatives, (inputs, others)))

    def scatter(self, inputs: Array) -> Array:
        return self.surface.scatter(self.group.representatives(inputs))

    def envelope(self, inputs: Array) -> tuple[Array, Array]:
        return self.surface.envelope(self.group.representatives(inputs))
