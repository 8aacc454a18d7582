"""The potential energy between two identical, rigid diatomic molecules, of about nitrogen's size.

The inputs are ``closeness``, one over the distance between the centres in ångströms; each
molecule's tilt out of the plane that is square to the line between them; and the ``twist`` of one
against the other about that line. Energies are in kelvin.
"""

from collections.abc import Mapping

import numpy as np
from attrs import frozen

from discframe.core.arrays import Array
from discframe.core.space import ParameterSpace
from discframe.emulators.bounded import BoundedEmulator
from discframe.emulators.known_form import KnownFormEmulator, KnownFunction
from discframe.emulators.symmetric import SymmetricEmulator
from discframe_adapters import FunctionSimulator

BOND = 1.1
WELL_DEPTH = 37.0
WELL_DISTANCE = 3.75
STEEPNESS = 13.0

LEAST_ENERGY = -4 * WELL_DEPTH
"""No pair of atoms can be below the bottom of its well, and there are four pairs."""
DISPERSION = 4 * WELL_DEPTH * STEEPNESS / (STEEPNESS - 6) * WELL_DISTANCE**6
"""Far apart, the energy is -DISPERSION closeness^6, however the molecules are turned."""

SPACE = ParameterSpace(
    {
        "closeness": (1 / 12, 1 / 4.25),
        "first_tilt": (-np.pi / 2, np.pi / 2),
        "second_tilt": (-np.pi / 2, np.pi / 2),
        "twist": (0, np.pi),
    }
)
SYMMETRIES = (
    {"first_tilt": "second_tilt", "second_tilt": "first_tilt"},  # exchange the molecules
    {"first_tilt": "-first_tilt", "twist": "mirror(twist)"},  # exchange one molecule's atoms
)


def distances(closeness: Array, first_tilt: Array, second_tilt: Array, twist: Array) -> Array:
    """From each atom of one molecule to each of the other, (4, points)."""
    first = np.array([np.cos(first_tilt), 0 * twist, np.sin(first_tilt)])
    across = np.cos(second_tilt)
    second = np.array([across * np.cos(twist), across * np.sin(twist), np.sin(second_tilt)])
    apart = np.array([0 * twist, 0 * twist, 1 / closeness])
    gaps = [
        apart + BOND / 2 * (one * first + other * second) for one in (-1, 1) for other in (-1, 1)
    ]
    return np.asarray(np.linalg.norm(gaps, axis=1))


def energy(closeness: Array, first_tilt: Array, second_tilt: Array, twist: Array) -> Array:
    """Exponential repulsion and inverse-sixth-power attraction between each pair of atoms."""
    reach = distances(closeness, first_tilt, second_tilt, twist) / WELL_DISTANCE
    pairs = 6 * np.exp(STEEPNESS * (1 - reach)) - STEEPNESS / reach**6
    return np.asarray(WELL_DEPTH / (STEEPNESS - 6) * pairs.sum(axis=0))


def coarse_energy(closeness: Array, first_tilt: Array, second_tilt: Array, twist: Array) -> Array:
    """A cruder theory: Lennard-Jones atoms, whose well is too shallow and too near."""
    power = (0.98 * WELL_DISTANCE / distances(closeness, first_tilt, second_tilt, twist)) ** 6
    return np.asarray(0.8 * WELL_DEPTH * (power**2 - 2 * power).sum(axis=0))


def simulator(*, coarse: bool = False) -> FunctionSimulator:
    """The model, or its ``coarse`` version. Its one output is ``energy``."""
    function = coarse_energy if coarse else energy
    return FunctionSimulator(function, SPACE, vectorised=True, outputs="energy")


@frozen
class InversePower(KnownFunction):
    """coefficient / distance^power, a term of the expansion at long range."""

    power: float
    coefficient: float = 1.0

    def __call__(self, inputs: Mapping[str, Array]) -> Array:
        """Its value at each point."""
        return self.coefficient * inputs["closeness"] ** self.power


def emulator() -> BoundedEmulator:
    """An emulator that knows the least energy, the asymptote and the symmetries.

    The first term that the asymptote leaves out falls as the eighth power of the distance.
    """
    known = KnownFormEmulator(
        InversePower(6, -DISPERSION), InversePower(8), emulator=SymmetricEmulator(SYMMETRIES)
    )
    return BoundedEmulator(lower=LEAST_ENERGY, emulator=known)
