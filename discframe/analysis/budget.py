"""Sharing an assessment's runs between inputs, draws and sources."""

from bisect import bisect
from collections.abc import Callable
from math import sqrt
from typing import NamedTuple

from discframe.core.errors import InputError, counted

MOST_INPUTS = 100
USUAL_DRAWS = 200
USUAL_DRAWS_ALONE = 50
USUAL_BUDGET = 1200
"""The runs for a simulator that is not fast: a tenth of the paper's."""

_LEAST_DRAWS = 4
_SHARE_ALONE = 0.15


class Plan(NamedTuple):
    """How many runs to make, and of what."""

    inputs: int
    draws: int  # of all sources together, at each input
    draws_alone: int  # of each source, at the test point; there, as many are made of all together
    sources: int
    paired: bool  # whether each perturbed run needs an unperturbed one of its own

    @property
    def runs_an_input(self) -> int:
        """The most runs that one more input takes."""
        return 1 + self.draws * (1 + self.paired)

    @property
    def runs(self) -> int:
        """The most runs that it takes, with one at each input unperturbed and one repeated."""
        extra = self.sources * self.draws_alone + max(self.draws_alone - self.draws, 0)
        return 1 + self.inputs * self.runs_an_input + extra * (1 + self.paired)


def within_budget(
    budget: int,
    dimensions: int,
    sources: int,
    paired: bool,
    inputs: int | None,
    draws: int | None,
    draws_alone: int | None,
) -> Plan:
    """Choose whichever of the last three are None.

    Draws at one input inform its neighbours too, so the error depends mostly on the total.
    About sqrt(runs x dimensions) / 2 inputs follow the changes with x, and leave each enough
    draws to show a correlation.
    """
    runs = budget // (1 + paired)
    if draws_alone is None:
        draws_alone = min(int(_SHARE_ALONE * runs / max(sources, 1)), USUAL_DRAWS_ALONE)
        if draws_alone < _LEAST_DRAWS:
            draws_alone = 0
    if not sources:
        draws_alone = 0
    balanced = min(sqrt(runs * dimensions) / 2, runs / (2 * _LEAST_DRAWS), MOST_INPUTS)
    plan = Plan(inputs or max(round(balanced), 1), draws or 2, draws_alone, sources, paired)
    if draws and not inputs:
        plan = plan._replace(inputs=1)
    if plan.runs > budget:
        raise InputError(
            f"A budget of {counted(budget, 'run')} is too small: it takes {plan.runs:,} for "
            f"{counted(plan.inputs, 'input')} with {plan.draws} draws at each, and {draws_alone} "
            "of each source alone."
        )

    def most(count: int, grown: Callable[[int], Plan]) -> Plan:
        return grown(bisect(range(count + 1), budget, key=lambda size: grown(size).runs) - 1)

    if draws is None:
        return most(budget, lambda size: plan._replace(draws=size))
    return plan if inputs else most(MOST_INPUTS, lambda size: plan._replace(inputs=size))
