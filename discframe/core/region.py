"""The inputs that are not yet ruled out."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from attrs import evolve, field, frozen
from scipy.spatial import KDTree

from discframe.core.arrays import WORKING_VALUES, Array, Mask, chunks
from discframe.core.conflict import Conflict
from discframe.core.cuts import Cuts, within_all, worst_score
from discframe.core.designs import latin_hypercube, representative, whitening
from discframe.core.discrepancy import Discrepancy
from discframe.core.display import SHOWN, Tabulated
from discframe.core.errors import EmptyRegionError, counted, require_count
from discframe.core.sampling import REJECTION_VOLUME, Population, draw, narrow, widen
from discframe.core.scouting import explore_thoroughly
from discframe.core.seeds import generator
from discframe.core.space import ParameterSpace, Points
from discframe.core.wave import Rule, Wave


@frozen(eq=False, repr=False, slots=False)
class Region(Tabulated):
    """The part of a space that every wave keeps.

    Uniformity and volume are measured on each input's own scale, linear or log.

    Attributes:
        space: The whole space.
        waves: The cuts, in order.
        seed: Seeds the search that finds and measures the region.
    """

    space: ParameterSpace
    waves: tuple[Wave, ...] = ()
    seed: int = 0
    _origin: "Region | None" = field(default=None, init=False)  # where the search can start

    @property
    def _measured(self) -> bool:
        # Measuring may take a long search, and runs of a simulator that was matched directly.
        return "_population" in vars(self)

    def _heading(self) -> str:
        size = f"{self.volume:.3g} of the space" if self._measured else "not yet measured"
        waves = counted(len(self.waves), "wave")
        return f"Region after {waves}: {size if self.waves else 'the whole space'}"

    def _table(self) -> pd.DataFrame:
        ranges = {
            name: (self.space[name].lower, self.space[name].upper)
            for name in self.space.names[SHOWN]
        }
        table = pd.DataFrame(ranges.values(), list(ranges), ["lower", "upper"])
        if self.waves and self._measured and self.volume:
            found = self.witnesses[:, SHOWN]
            table["least found"], table["greatest found"] = found.min(axis=0), found.max(axis=0)
        return table

    def to_dataset(self) -> xr.Dataset:
        """Inputs that are uniform over the region, along ``point``; none if it is empty.

        Its attributes are ``volume`` and ``volume_se``.
        """
        points = self.space.dataset(self.witnesses if self.volume else self.witnesses[:0])
        return points.assign_attrs(volume=self.volume, volume_se=self.volume_se)

    def to_stored(self) -> tuple[object, ...]:
        """What a study's folder keeps: the search too, which may have been long."""
        return self.space, self.waves, self.seed, self._population

    @classmethod
    def from_stored(cls, stored: tuple[Any, ...]) -> "Region":
        """The inverse of :meth:`to_stored`."""
        region = cls(*stored[:-1])
        object.__setattr__(region, "_population", stored[-1])
        return region

    def cut(self, wave: Wave, widened: Sequence[Wave] | None = None) -> "Region":
        """What is left after one more wave.

        Args:
            wave: The new wave.
            widened: To replace the earlier waves; each must keep all that the one it replaces did.
        """
        region = evolve(self, waves=(*(self.waves if widened is None else widened), wave))
        object.__setattr__(region, "_origin", self)
        return region

    def rejudged(self, discrepancy: Discrepancy, points: Points) -> "Region":
        """The region with ``discrepancy`` in each wave that was bolder than it at ``points``.

        Such a wave may have ruled out valid inputs. It keeps its emulators, so no run is needed.
        If no wave was too bold, the result is this same object.
        """
        inputs = self.space.array(points)
        waves = tuple(
            evolve(wave, discrepancy=discrepancy) if wave.bolder_than(discrepancy, inputs) else wave
            for wave in self.waves
        )
        return self if waves == self.waves else evolve(self, waves=waves)

    def contains(self, points: Points) -> Mask:
        """Whether each point is within the ranges, and ruled out by no wave."""
        inputs = self.space.array(points)
        inside = np.empty(len(inputs), bool)
        for part in chunks(len(inputs), WORKING_VALUES // len(self.space)):
            kept = self.space.contains(inputs[part])
            kept[kept] = within_all(self.waves, inputs[part][kept], 1.0)
            inside[part] = kept
        return inside

    def implausibility(self, points: Points) -> xr.DataArray:
        """The largest implausibility (7.3) of each point, over all targets and waves."""
        inputs = self.space.array(points)
        largest = np.zeros(len(inputs))
        for wave in self.waves:
            for part in wave.in_chunks(len(inputs)):
                largest[part] = np.maximum(
                    largest[part], wave.misfit(inputs[part]).implausibility.max(axis=1)
                )
        return xr.DataArray(largest, dims="point", name="implausibility")

    def score(self, points: Points) -> Array:
        """How far each point is from being kept: the region holds the scores up to one."""
        return worst_score(self.waves, self.space.array(points))

    @cached_property
    def _population(self) -> Population:
        cube, rng = Cuts(self.waves, self.space.fill), generator(self.seed, "region")
        return self._continued(cube, rng) or explore_thoroughly(cube, len(self.space), rng)

    def _continued(self, cube: Cuts, rng: np.random.Generator) -> Population | None:
        """The population, found more quickly from that of the region that was cut."""
        origin = self._origin
        if origin is None or not 0 < origin.volume < REJECTION_VOLUME:
            return None
        inner = evolve(cube, waves=self.waves[-1:], held=origin.waves)
        found = narrow(inner, origin._population, rng)
        if not found.volume:
            return None
        # Repairs to the earlier waves may have given back a little.
        return found if self.waves[:-1] == origin.waves else widen(cube, inner, found, rng)

    @property
    def volume(self) -> float:
        """The share of the space that remains; zero if the search found nothing."""
        return self._population.volume

    @property
    def volume_se(self) -> float:
        """The Monte Carlo standard error of :attr:`volume`."""
        return float(self._population.volume_se)

    @property
    def witnesses(self) -> Array:
        """The points that the search ended on: uniform over the region, or else nearest to it."""
        population = self._population
        return self.space.fill(population.points if self.volume else population.nearest)

    def sample(self, count: int, seed: int = 0, *, prior: bool = False) -> xr.Dataset:
        """Inputs from the region, along ``point``: uniform, or else as the priors weight them."""
        if prior:
            return self.space.dataset(self.space.from_quantiles(self.prior_quantiles(count, seed)))
        return self.space.dataset(self.space.fill(self._draw(count, seed, prior=False)))

    def prior_quantiles(self, count: int, seed: int = 0) -> Array:
        """Draws (count, inputs) from the priors within the region, as each prior's quantiles."""
        if self.waves and not self.space.has_priors and count <= len(self._population.points):
            return generator(seed, "sample").permutation(self._population.points)[:count]
        return self._draw(count, seed, prior=self.space.has_priors)

    def _draw(self, count: int, seed: int, prior: bool) -> Array:
        require_count("The size of a sample", count)
        if not self.volume:
            raise EmptyRegionError(str(self.conflict))
        cube, population = Cuts(self.waves, self.space.fill), self._population
        if prior:
            cube = Cuts(self.waves, self.space.from_quantiles)
            population = explore_thoroughly(cube, len(self.space), generator(self.seed, "prior"))
            if not population.volume:
                raise EmptyRegionError("The priors give the region almost no probability.")
        return draw(cube, population, count, generator(seed, "sample"))

    def propose(self, count: int, seed: int = 0, *, avoid: Points | None = None) -> xr.Dataset:
        """New inputs that, with those in ``avoid``, fill the region evenly.

        There are fewer than ``count`` only if integer inputs leave no more to try.
        """
        require_count("The number of inputs", count, most=10**4)
        existing = np.empty((0, len(self.space))) if avoid is None else self.space.array(avoid)
        if not self.waves and len(existing) < count / 4:
            return latin_hypercube(self.space, count, seed)
        wanted = max(4 * count, 500)
        costly = self.volume < REJECTION_VOLUME or not all(
            wave.predictor.separable for wave in self.waves
        )
        if costly and self.volume and wanted <= len(self.witnesses):
            # The search's own points are uniform already, and new ones would cost another search.
            candidates = generator(seed, "propose").permutation(self.witnesses)[:wanted]
        else:
            candidates = self.space.array(self.sample(wanted, seed))
        unit = self.space.to_unit(candidates)
        whiten = whitening(unit)
        unit, others = unit @ whiten, self.space.to_unit(existing) @ whiten
        # An emulator is exact at a run, so one that missed is a pinhole in the region. It still
        # counts as coverage, and so nearness decides, not membership.
        tree = KDTree(unit)
        spacing = np.quantile(np.asarray(tree.query(unit, k=2)[0])[:, 1], 0.9)
        among = (tree.query(others)[0] <= spacing) | self.contains(existing)
        return self.space.dataset(candidates[representative(unit, count, others[among])])

    @cached_property
    def conflict(self) -> Conflict | None:
        """If no input was found, why not."""
        return (
            None
            if self.volume
            else Conflict.find(self.waves, self.witnesses, generator(self.seed, "conflict"))
        )

    def under(self, rule: Rule) -> "Region":
        """The region that the same waves leave under another rule."""
        if all(wave.rule == rule for wave in self.waves):
            return self
        return evolve(self, waves=tuple(evolve(wave, rule=rule) for wave in self.waves))
