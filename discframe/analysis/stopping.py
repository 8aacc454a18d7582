"""Whether a history match has anything left to learn from more runs."""

import numpy as np
from attrs import evolve

from discframe.analysis.prediction import new_inputs
from discframe.core.arrays import Array, group_rows
from discframe.core.designs import spread_out
from discframe.core.runs import Runs
from discframe.core.wave import Wave
from discframe.study.record import Study

_CONFIRMING_RUNS = 5
_TRIED_POINTS = 1000
_SETTLED = 0.95  # the share of the region that must match for emulator error not to matter
# With noise, doubling the runs takes only 1 - 1/√2 off the emulators' error, and off the excess.
_SETTLED_WITH_NOISE = 1 - (1 - _SETTLED) / (1 - 0.5**0.5)


def is_confirmed(study: Study) -> bool:
    """Whether runs inside the region confirm the emulators there, and that it does not fail."""
    wave, inputs = study.region.waves[-1], study.region.witnesses[:_TRIED_POINTS]
    inside = study.region.contains(study.runs.input_array) & ~study.runs.failed
    enough = inside.sum() >= min(_CONFIRMING_RUNS, len(group_rows(inputs)[0]))
    return bool(enough and wave.absent(inputs).any(axis=1).mean() <= 0.3)


def keeps_nearly_all(wave: Wave, runs: Runs) -> bool:
    """Whether there are enough ``runs`` to judge by, and nearly all their own outputs pass."""
    passes = (wave.target_scores(wave.misfit_of(runs)) > 1).sum(axis=1) < wave.nth
    return bool(len(runs) >= 10 and passes.mean() >= 0.9)


def is_precise(study: Study) -> bool:
    """Whether the last wave would keep nearly all the region if its emulators had no error."""
    wave, inputs = study.region.waves[-1], study.region.witnesses[:_TRIED_POINTS]
    # Judge a guess at the simulator's own outputs.
    predicted = wave.predictor.predict_array(inputs, wave.needed)
    noise = np.random.default_rng(study.seed).normal(size=predicted.means.shape)
    guess = predicted.resolved(predicted.means + noise * np.sqrt(predicted.reducible))
    enough = _SETTLED_WITH_NOISE if study.runs.stochastic else _SETTLED
    return bool(np.mean(wave.judge(inputs, guess) <= 1) >= enough)


def second_look(study: Study, count: int) -> Array:
    """Inputs to test an empty region: its nearest misses, and more wherever its last wave cut."""
    nearest, waves = study.region.witnesses, study.region.waves
    unit = study.space.to_unit(nearest)
    misses = nearest[[0, *spread_out(unit, min(count, _CONFIRMING_RUNS) - 1, unit[:1])]]
    before = study.replace(region=evolve(study.region, waves=waves[:-1]))
    if len(misses) == count or not before.region.volume:
        return misses
    return np.vstack([misses, new_inputs(before, count - len(misses))])
