"""The Earth's orbit, which forces the glacial models."""

from types import ModuleType

import numpy as np
from attrs import frozen

from discframe.core.arrays import Array
from discframe.core.errors import InputError
from discframe.statespace.noise import Values
from discframe.tables.source import File
from discframe.tables.table import Table

OLDEST_KA, LATEST_KA = 6000, -500

_YEARS = np.arange(-1000 * OLDEST_KA, -1000 * LATEST_KA + 1, 50)
_ROWS_A_UNIT = 200  # of model time
_TERMS = 30
# The leading terms of Berger's series, by which each is scaled; the second is in arcseconds.
_PRECESSION, _OBLIQUITY = 0.01864561223205, 2462.2214466


@frozen(eq=False, repr=False)
class Orbit:
    """Precession P, coprecession C and obliquity E, after Berger (1978), each of about unit size.

    Attributes:
        table: (3, times), every 50 years from 6,000 ka to 500,000 years ahead.
    """

    table: np.ndarray

    @classmethod
    def berger(cls) -> "Orbit":
        """From the package ``inso``, which the extra ``glacial`` brings."""
        try:
            from inso.astro import AstroBerger1978
        except ImportError:
            raise InputError(
                "The orbit comes from the package inso: pip install inso. Or give the model "
                "orbit=Orbit.from_terms(...)."
            ) from None
        solution, kyr = AstroBerger1978(), _YEARS / 1000
        # inso measures the perihelion from the opposite equinox.
        size, angle = -solution.eccentricity(kyr) / _PRECESSION, solution.precession_angle(kyr)
        tilt = 3600 * np.degrees(solution.obliquity(kyr) - solution.Obl1) / _OBLIQUITY
        return cls(np.array([size * np.sin(angle), size * np.cos(angle), tilt], np.float32))

    @classmethod
    def from_terms(cls, precession: File, obliquity: File) -> "Orbit":
        """From the first 30 terms of each of Berger's series, as Carson et al. do.

        Args:
            precession: A table of ``amplitude``, ``rate_arcsec_per_yr`` and ``phase_deg``.
            obliquity: The same, with ``amplitude_arcsec``.
        """
        turning = _series(precession, "amplitude") / _PRECESSION
        tilt = _series(obliquity, "amplitude_arcsec").real / _OBLIQUITY
        return cls(np.array([turning.imag, turning.real, tilt], np.float32))

    def at(self, time: Values, arrays: ModuleType = np) -> Values:
        """(P, C, E) at some times of the models, to the nearest 50 years."""
        row = time * _ROWS_A_UNIT + (OLDEST_KA * _ROWS_A_UNIT / 10 + 0.5)
        if not np.ndim(row):
            return self.table[:, int(row)].tolist()
        return arrays.asarray(self.table).take(row.astype(np.intp), axis=1, mode="wrap")

    def __repr__(self) -> str:
        return "<Orbit>"


def _series(path: File, amplitude: str) -> Array:
    """The sum of a exp(i (w t + phase)) over a table's first terms."""
    columns = amplitude, "rate_arcsec_per_yr", "phase_deg"
    table = Table.read(path, columns)
    table.require(columns)
    terms = zip(*(table.finite_numbers(name)[:_TERMS] for name in columns), strict=True)
    return np.asarray(
        sum(size * np.exp(1j * np.radians(rate / 3600 * _YEARS + at)) for size, rate, at in terms)
    )
