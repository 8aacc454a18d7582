"""The check of a perturbation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from discframe.core.errors import InputError
from discframe.core.perturbation import Perturbation
from discframe.core.simulator import Simulator
from discframe.testing.comparing import same, snapshot
from discframe.testing.problems import Problems, checking

_DRAWS = 53  # unlikely to be the length of another axis


def check_perturbation(perturbation: Perturbation, simulator: Simulator) -> None:
    """Check a perturbation's draws. No run is made.

    Args:
        perturbation: What to check.
        simulator: One whose settings it changes.

    Raises:
        ConformanceError: With every problem found.
    """
    with checking(perturbation, Perturbation) as problems:
        problems.require(
            isinstance(perturbation.label, str) and perturbation.label,
            "Its label must be text, since results and plots name the source by it.",
        )
        defaults = snapshot(simulator.settings)

        def draw(count: int, seed: int) -> Any:
            drawn = perturbation.draw(count, np.random.default_rng(seed), defaults)
            problems.require(
                same(simulator.settings, defaults),
                "Drawing changed the default settings. Copy a default before writing to it.",
            )
            return snapshot(drawn) if isinstance(drawn, Mapping) else drawn

        first = draw(_DRAWS, 1)
        if not _check_form(problems, simulator, first, _DRAWS):
            return
        _check_form(problems, simulator, draw(1, 1), 1)
        problems.require(
            same(first, draw(_DRAWS, 1)),
            "The same rng gave different draws. Take all randomness from rng: with scipy, pass "
            "random_state=rng.",
        )
        other = draw(_DRAWS, 2)
        for name, values in first.items():
            varies = (np.asarray(values) != np.asarray(values)[0]).any()
            problems.require(
                not (varies and same(values, other[name])),
                f"Its draws of {name!r} are the same whatever rng it is given. Draw from rng, "
                "not from a generator with a seed of its own.",
            )
            problems.require(
                varies or same(values, other[name]),
                f"It repeats one draw of {name!r} for every run. Make count independent draws.",
            )


def _check_form(problems: Problems, simulator: Simulator, drawn: Any, count: int) -> bool:
    before = len(problems.found)
    if not problems.require(
        isinstance(drawn, Mapping) and drawn,
        "draw must return a dict, with the values of at least one setting.",
    ):
        return False
    for name, values in drawn.items():
        if problems.require(
            np.asarray(values).dtype.kind in "biufU",
            f"Its draws of {name!r} are not plain data, so they cannot be stored or written to an "
            "input file. Draw numbers, text or arrays: for a function, its values on a grid.",
        ):
            try:
                simulator.check_settings({name: values}, count)
            except InputError as error:
                problems.note(f"The simulator cannot take its draws. {error}")
    return len(problems.found) == before
