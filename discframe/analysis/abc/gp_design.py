"""Where the log likelihood may be high, and so where to estimate it next."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen
from scipy import special

from discframe.analysis.abc.gp_estimates import Estimates
from discframe.analysis.abc.gp_wave import EmulatedLikelihood
from discframe.analysis.entropy import entropy_design
from discframe.analysis.history_match import Design
from discframe.analysis.sampler import weighted_scores
from discframe.core.arrays import Array
from discframe.core.region import Region
from discframe.core.sampling import POPULATION
from discframe.core.seeds import generator


@frozen(eq=False)
class _Hopeful(EmulatedLikelihood):
    """The square root of the likelihood, if that is one sd above what the emulator expects."""

    def _believed(self, values: Array, sd: Array) -> Array:
        return (values + sd) / 2


@frozen(eq=False)
class Survey:
    """A sample that covers the posterior with room to spare, as a wave's emulator sees it.

    Attributes:
        inputs: (points, inputs), in a weighted random order, so the first few are a sample too.
        doubt: The emulator's sd for the log likelihood, averaged over the posterior.
    """

    inputs: Array
    doubt: float

    @classmethod
    def of(cls, likelihood: EmulatedLikelihood, seed: int) -> "Survey":
        """Draw it."""
        hopeful = _Hopeful(likelihood.region, likelihood.wave)
        scores, weights = weighted_scores(hopeful, POPULATION // 2, seed)
        inputs, logs = hopeful.inputs_at(scores[weights > 0]), np.log(weights[weights > 0])
        order = np.argsort(-logs - generator(seed, "survey").gumbel(size=len(logs)))
        posterior = special.softmax(logs + hopeful.log_density(inputs))  # the other square root
        return cls(inputs[order], float(posterior @ likelihood.wave.log_likelihood(inputs)[1]))


def next_inputs(
    region: Region,
    count: int,
    seed: int,
    design: Design,
    survey: Survey | None,
    earlier: Sequence[Estimates],
) -> Array:
    """The next wave's inputs, (count, inputs), all within the region.

    Most of a region has a likelihood too low to matter. So once there is a survey, half of the
    inputs come from that, and only the rest follow ``design``, to test the whole region.
    """
    space = region.space
    chosen = survey.inputs[: count // 2] if survey else np.empty((0, len(space)))
    made = np.vstack([chosen, *(each.inputs for each in earlier)])
    propose = entropy_design if design == "entropy" and survey else Region.propose
    others = propose(region, count - len(chosen), seed, avoid=made)
    chosen = np.vstack([chosen, space.array(others)])
    # Integer inputs may leave too few new ones, and another estimate at an old one still helps.
    return np.vstack([chosen, np.resize(region.witnesses, (count - len(chosen), len(space)))])
