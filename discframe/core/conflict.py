"""Why no matching input was found."""

import numpy as np
import xarray as xr
from attrs import evolve, frozen

from discframe.core.arrays import Array
from discframe.core.cuts import Cuts, worst_score
from discframe.core.errors import listing
from discframe.core.implausibility import GUARD
from discframe.core.sampling import explore, narrow
from discframe.core.wave import Wave

_BINDING_SHARE = 0.02
_MOST_ROUNDS = 3


@frozen(eq=False, repr=False)
class Conflict:
    """What stands between the simulator and the observations, when a region is empty.

    Attributes:
        nearest: The inputs that come nearest to matching, best first, along ``point``. Where
            they can, they meet every target that is not in conflict.
        targets: The targets that cannot all be met.
        factor: How many times greater every target's uncertainty would need to be; for an
            interval, its half-width counts as part of that.
        extra_sd: For each target that the best input misses, the least further discrepancy sd,
            added in quadrature, that would let it match.
    """

    nearest: xr.Dataset
    targets: tuple[str, ...]
    factor: float
    extra_sd: dict[str, float]

    @classmethod
    def find(cls, waves: tuple[Wave, ...], nearest: Array, rng: np.random.Generator) -> "Conflict":
        """Explain from the inputs (points, inputs) at which a search ended, best first."""
        space, blamed = waves[0].predictor.space, _binding(waves, nearest)
        factor = float(worst_score(waves, nearest[:1])[0])
        # Blame as few targets as will do: meet all the others, and come nearest to those.
        separable = all(wave.nth == 1 and not wave.multivariate for wave in waves)
        for _ in range(_MOST_ROUNDS if separable else 0):
            if not (others := _only(waves, blamed, keep=False)):
                break
            rest = explore(Cuts(others, space.fill), len(space), rng)
            if rest.volume:
                found = narrow(Cuts(_only(waves, blamed, keep=True), space.fill, others), rest, rng)
                nearest = space.fill(found.nearest) if len(found.nearest) else nearest
                break
            blamed += _binding(others, space.fill(rest.nearest))
        extra: dict[str, float] = {}
        for wave in waves:
            misfit = wave.misfit(nearest[:1])
            miss, tolerance, emulator_sd = (part[0] for part in misfit)
            if wave.rule == "guarded":
                shortfall = ((np.abs(miss) - GUARD * emulator_sd).clip(0) / wave.cutoff) ** 2
            else:
                shortfall = (miss / wave.cutoff) ** 2 - emulator_sd**2
            for label, variance in zip(
                wave.observations.layout.labels, shortfall - tolerance**2, strict=True
            ):
                if variance > 0:
                    extra[label] = max(extra.get(label, 0), float(np.sqrt(variance)))
        return cls(space.dataset(nearest[:10]), tuple(blamed), factor, extra)

    def to_dataset(self) -> xr.Dataset:
        """``in_conflict`` and ``extra_sd`` along ``output``, and ``nearest`` (point, input)."""
        labels = list(dict.fromkeys([*self.targets, *self.extra_sd]))
        table = {
            "in_conflict": ("output", np.isin(labels, self.targets)),
            "extra_sd": ("output", np.array([self.extra_sd.get(label, 0.0) for label in labels])),
            "nearest": self.nearest.to_dataarray("input").T,
        }
        return xr.Dataset(table, {"output": labels}, {"factor": self.factor})

    def __repr__(self) -> str:
        return f"<Conflict: {self}>"

    def __str__(self) -> str:
        where = listing(
            (f"{name}={values[0].item():.4g}" for name, values in self.nearest.items()), 12
        )
        obstacle = (
            "The targets in conflict are" if len(self.targets) > 1 else "The target out of reach is"
        )
        remedy = f"Every uncertainty would need to be {self.factor:.3g} times as large"
        if self.extra_sd:
            extra = listing((f"{sd:.3g} for {label}" for label, sd in self.extra_sd.items()), 6)
            remedy = f"It would match with a further discrepancy sd of {extra}"
        if not np.isfinite(list(self.extra_sd.values())).all():
            remedy = "Every run that was tried failed, or lacks an observed output"
        return (
            f"No matching input was found. {obstacle} {listing(self.targets)}. "
            f"The nearest input is {where}. {remedy}."
        )


def _binding(waves: tuple[Wave, ...], nearest: Array) -> list[str]:
    """The targets that bound the small cloud about the best input in which a search ends."""
    scores = np.hstack([wave.target_scores(wave.misfit(nearest)) for wave in waves])
    labels = [label for wave in waves for label in wave.observations.layout.labels]
    worst = np.bincount(scores.argmax(axis=1), minlength=len(labels)) / len(nearest)
    binding = (worst >= _BINDING_SHARE) | (scores[0] >= 0.999 * scores[0].max())
    return list(
        dict.fromkeys(labels[at] for at in np.argsort(-worst, kind="stable") if binding[at])
    )


def _only(waves: tuple[Wave, ...], labels: list[str], *, keep: bool) -> tuple[Wave, ...]:
    """The waves with only these targets, or without them."""
    chosen = [
        np.flatnonzero(np.isin(wave.observations.layout.labels, labels) == keep) for wave in waves
    ]
    return tuple(
        evolve(wave, observations=wave.observations.take(at))
        for wave, at in zip(waves, chosen, strict=True)
        if at.size
    )
