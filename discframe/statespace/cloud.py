"""Points of the input space, each with a filter of its own."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from attrs import frozen
from scipy import special

from discframe.core.arrays import Array, Index, Mask
from discframe.statespace.filter import Filter, Swarm
from discframe.statespace.model import on_host
from discframe.statespace.noise import Values
from discframe.statespace.passes import Passes, Tick, blocks_of


class Sizes(NamedTuple):
    """How many particles a filter has, which can double without biasing anything.

    A filter grows by joining an independent twin that has run just as far. The two stood for
    their point equally, so no weight changes. For later proposals to be comparable, they are made
    the same way: as separate filters, which join in pairs at those same steps.

    Attributes:
        first: The particles of each at the start.
        joins: The number of steps after which each doubling came.
    """

    first: int
    joins: tuple[int, ...] = ()

    @property
    def particles(self) -> int:
        """Those of one point, in all."""
        return self.first << len(self.joins)


class Cloud(NamedTuple):
    """Points, and their filters.

    Attributes:
        scores: The normal scores of the points under their priors, (points, inputs).
        swarm: Their filters.
        before: The log likelihood of each before its latest step.
        after: The same after it.
    """

    scores: Array
    swarm: Swarm
    before: Array
    after: Array

    def fit(self, power: float) -> Array:
        """The log likelihood, with the latest step's term times ``power``."""
        return np.asarray(np.where(self.alive, self.before, -np.inf) + power * self.gain)

    @property
    def alive(self) -> Mask:
        """Whether each filter has any weight."""
        return np.isfinite(self.after)

    @property
    def gain(self) -> Array:
        """The latest step's term; zero for a filter with no weight."""
        return np.subtract(self.after, self.before, out=np.zeros(len(self.after)), where=self.alive)

    def take(self, rows: Index) -> "Cloud":
        """Some of the points."""
        swarm = self.swarm.mapped(lambda each: each[rows])
        return Cloud(self.scores[rows], swarm, self.before[rows], self.after[rows])

    def replaced(self, moved: Mask, other: "Cloud") -> "Cloud":
        """With the other's points where they have ``moved``."""
        swarm = Swarm.joined(
            [other.swarm, self.swarm], lambda both: np.where(moved[:, None], *both)
        )
        return Cloud(
            np.where(moved[:, None], other.scores, self.scores),
            swarm,
            np.where(moved, other.before, self.before),
            np.where(moved, other.after, self.after),
        )

    def beside(self, twin: "Cloud") -> "Cloud":
        """The same points, whose filters have gained the particles of their twins."""
        return Cloud(
            self.scores,
            Swarm.joined([self.swarm, twin.swarm], np.hstack),
            np.logaddexp(self.before, twin.before) - np.log(2),
            np.logaddexp(self.after, twin.after) - np.log(2),
        )


@frozen(eq=False)
class Filters:
    """Runs the filters of many points together."""

    filter: Filter
    passes: Passes

    def points(self, scores: Array) -> Array:
        """The inputs that have these normal scores."""
        return self.filter.model.space.from_quantiles(special.ndtr(scores))

    def afresh(self, scores: Array, sizes: Sizes, steps: int, seed: int) -> Cloud:
        """New filters for some points, run for so many steps."""
        return self._run(scores, sizes, steps, seed, lambda _: None)

    def onward(self, cloud: Cloud, sizes: Sizes, seed: int) -> Cloud:
        """The same filters, one step on."""

        def some(rows: slice) -> Swarm:
            return cloud.swarm.mapped(lambda each: each[rows])

        return self._run(cloud.scores, sizes, cloud.swarm.steps + 1, seed, some)

    def _run(
        self,
        scores: Array,
        sizes: Sizes,
        stop: int,
        seed: int,
        swarms: Callable[[slice], Swarm | None],
    ) -> Cloud:
        points, begun = self.points(scores), swarms(slice(0))
        found = self.passes.run(
            partial(_carried, self.filter, sizes, stop),
            lambda rows: {"points": points[rows], "swarm": swarms(rows)},
            blocks_of(len(points), sizes.particles, self.filter.model.block),
            (sizes.particles, 1 if begun else stop),
            seed,
        )
        parts, before, after = zip(*found, strict=True)
        swarm = Swarm.joined(list(parts), np.vstack)
        return Cloud(scores, swarm, np.concatenate(before), np.concatenate(after))


def _carried(
    filter_: Filter,
    sizes: Sizes,
    stop: int,
    seed: int,
    _: Tick,
    points: Array,
    swarm: Swarm | None,
) -> tuple[Swarm, Array, Array]:
    """The filters after ``stop`` steps, and their log likelihoods before and after the last."""
    count, noise = len(points), filter_.model.noise((len(points), sizes.particles), seed)
    swarm = swarm.mapped(filter_.model.arrays.asarray) if swarm else filter_.empty(*noise.shape)

    def in_rows(rows: int) -> Callable[[Values], Values]:
        return lambda each: each.reshape(rows, -1)

    before = np.zeros(count)
    for until in sorted({*sizes.joins, stop - 1, stop}):
        if until > swarm.steps:
            before = swarm.log_likelihood() if until == stop else before
            apart = 2 ** sum(join >= until for join in sizes.joins)
            swarm, own = swarm.mapped(in_rows(count * apart)), points.repeat(apart, axis=0)
            swarm = filter_.advance(swarm, own, until, noise).mapped(in_rows(count))
    return swarm.mapped(on_host), before, swarm.log_likelihood()
