"""Why no matching input was found."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from attrs import frozen

from discframe.core.arrays import Array
from discframe.core.errors import listing
from discframe.core.wave import Wave

_BINDING_SHARE = 0.02


@frozen(eq=False)
class Conflict:
    """What stands between the simulator and the observations, when a region is empty.

    Attributes:
        nearest: The inputs that come nearest to matching, best first, along ``point``.
        targets: The targets that cannot all be met: near the best input, moving to improve any
            one of them makes another worse.
        factor: How many times greater every target's uncertainty would need to be.
        extra_sd: For each target that the best input misses, the least further discrepancy sd,
            added in quadrature, that would let it match.
    """

    nearest: xr.Dataset
    targets: tuple[str, ...]
    factor: float
    extra_sd: dict[str, float]

    @classmethod
    def find(cls, waves: Sequence[Wave], nearest: Array) -> "Conflict":
        """Explain from the inputs (points, inputs) at which a search ended, best first."""
        misfits = [wave.misfit(nearest) for wave in waves]
        scores = np.hstack(
            [wave.target_scores(each) for wave, each in zip(waves, misfits, strict=True)]
        )
        labels = [label for wave in waves for label in wave.observations.layout.labels]
        # The search ends in a small cloud about the best input, bounded by the binding targets.
        worst = np.bincount(scores.argmax(axis=1), minlength=len(labels)) / len(nearest)
        binding = (worst >= _BINDING_SHARE) | (scores[0] >= 0.999 * scores[0].max())
        extra: dict[str, float] = {}
        for wave, misfit in zip(waves, misfits, strict=True):
            miss, tolerance, emulator_sd = (part[0] for part in misfit)
            if wave.rule == "guarded":
                shortfall = (wave.target_scores(misfit._replace(tolerance=np.ones(1)))[0]) ** 2
            else:
                shortfall = (miss / wave.cutoff) ** 2 - emulator_sd**2
            for label, variance in zip(
                wave.observations.layout.labels, shortfall - tolerance**2, strict=True
            ):
                if variance > 0:
                    extra[label] = max(extra.get(label, 0), float(np.sqrt(variance)))
        return cls(
            waves[0].predictor.space.dataset(nearest[:10]),
            tuple(
                dict.fromkeys(labels[at] for at in np.argsort(-worst, kind="stable") if binding[at])
            ),
            max(float(wave.score(nearest[:1])[0]) for wave in waves),
            extra,
        )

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
