"""The check of a simulator."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import cloudpickle
import numpy as np

from discframe.core.arrays import Array
from discframe.core.designs import latin_hypercube
from discframe.core.runs import Runs
from discframe.core.simulator import Simulator
from discframe.core.space import ParameterSpace, Points
from discframe.testing.comparing import close, same, snapshot
from discframe.testing.probe import Probe
from discframe.testing.problems import Problems, checking

_POINTS = 3
_SEED = 1
_IGNORE = "If it matters only elsewhere, name it in ignore=."


def check_simulator(
    simulator: Simulator, points: Points | None = None, *, ignore: Collection[str] = ()
) -> None:
    """Check a simulator, with about ten runs and one more for each input and setting.

    Args:
        simulator: What to check.
        points: A few inputs at which runs succeed; by default, three that spread over the space.
        ignore: Inputs and settings that may rightly change nothing at those points.

    Raises:
        ConformanceError: With every problem found.
    """
    with checking(simulator, Simulator) as problems:
        if not problems.require(
            isinstance(getattr(simulator, "space", None), ParameterSpace),
            "It has no inputs. Set its attribute space to a ParameterSpace.",
        ):
            return
        space, defaults = simulator.space, snapshot(simulator.settings)
        inputs = space.array(latin_hypercube(space, _POINTS, _SEED) if points is None else points)
        runs = Probe(simulator, _SEED).run(inputs)
        if not problems.require(
            not runs.failed.all(),
            f"Every run failed, the first with: {runs.errors[0]}. Mend simulate, or give points= "
            "at which it works.",
        ):
            return
        runs = runs.successful()
        with problems.attempt(
            "Pickling it with cloudpickle",
            "Workers need a copy: open files, locks and connections inside simulate, and do not "
            "keep them as attributes.",
        ):
            cloudpickle.loads(cloudpickle.dumps(simulator))
        # Differences between runs show nothing unless a run can be repeated.
        if _check_seeds(problems, simulator, runs):
            _check_batch(problems, simulator, runs)
            _check_effects(problems, simulator, runs, ignore)
        problems.require(
            same(defaults, simulator.settings),
            "A run changed the default settings. Copy a setting before writing to it.",
        )


def _outputs(
    simulator: Simulator, point: Array, changes: Mapping[str, Any] | None = None, seed: int = _SEED
) -> Array:
    """The outputs of one run; none if it fails."""
    settings = {name: np.asarray(value)[None] for name, value in (changes or {}).items()}
    return Probe(simulator, seed).run(point[None], settings).successful().output_array.ravel()


def _check_seeds(problems: Problems, simulator: Simulator, runs: Runs) -> bool:
    point = runs.input_array[0]
    first, again, other = (_outputs(simulator, point, seed=s) for s in (_SEED, _SEED, _SEED + 1))
    if not problems.require(
        same(first, again),
        "The same inputs and seed gave different outputs. Take all randomness from the seed, as "
        "in np.random.default_rng(seed), and keep no state from one run to the next.",
    ):
        return False
    if simulator.stochastic:
        problems.require(
            not same(first, other),
            "It is declared stochastic, but the seed changes nothing. Use the seed that simulate "
            "is given, or set stochastic = False.",
        )
    else:
        problems.require(
            same(first, other),
            "Its outputs depend on the seed. Set stochastic = True, or every run gets one seed.",
        )
    return True


def _check_batch(problems: Problems, simulator: Simulator, runs: Runs) -> None:
    if not simulator.vectorised or simulator.stochastic:
        return
    for point, batched in zip(runs.input_array, runs.output_array, strict=True):
        alone = _outputs(simulator, point)
        problems.require(
            alone.shape == batched.shape and close(alone, batched, 1e-6 * abs(batched).max()),
            "A run made in a batch differs from the same run made alone. Keep runs along the "
            "first axis, and never sum, sort or scale across it.",
        )


def _check_effects(
    problems: Problems, simulator: Simulator, runs: Runs, ignore: Collection[str]
) -> None:
    point, space = runs.input_array[0], simulator.space
    base = _outputs(simulator, point)
    for at, name in enumerate(space):
        ends = {space[name].lower, space[name].upper} - {point[at]}
        moved = (np.where(np.arange(len(space)) == at, end, point) for end in sorted(ends))
        problems.require(
            name in ignore
            or not ends
            or any(not same(base, _outputs(simulator, x)) for x in moved),
            f"The input {name!r} changes no output. Use it in simulate, or take it out of the "
            f"space. {_IGNORE}",
        )
    others = {name: list(_other_values(value)) for name, value in simulator.settings.items()}
    nudged = {name: values[0] for name, values in others.items() if values}

    def matters(name: str) -> bool:
        if any(not same(base, _outputs(simulator, point, {name: v})) for v in others[name]):
            return True
        # Some act only through another, as the shape of a noise does through its size.
        rest = {other: value for other, value in nudged.items() if other != name}
        return bool(rest) and not same(*(_outputs(simulator, point, s) for s in (rest, nudged)))

    for name in nudged:
        problems.require(
            name in ignore or matters(name),
            f"The setting {name!r} changes no output, so perturbing it would report no "
            "discrepancy. Read it from the settings that simulate is given, or do not declare it. "
            f"{_IGNORE}",
        )


def _other_values(default: Any) -> Iterator[Any]:
    """A small change and then a large one; none for what is not numbers."""
    array = np.asarray(default if np.isscalar(default) or hasattr(default, "shape") else None)
    if array.dtype.kind == "b":
        yield ~array
    elif array.dtype.kind in "iu":
        yield from (array + 1, 2 * array + 10)
    elif array.dtype.kind == "f" and np.isfinite(array).all():
        yield np.where(array == 0, 0.01, 1.1 * array)
        yield np.where(array == 0, 1.0, 1e-3 * array)
