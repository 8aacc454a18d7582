"""Carbon dioxide dissolving into an aquifer of uncertain permeability, after Wilkinson (2018).

Brine crosses a square vertical section from left to right, under a cap of carbon dioxide that
keeps its top saturated. With the permeability K, the head h and the concentration C, the steady
state is::

    ∇·u = 0,    u = -κ K ∇h,    u·∇C = D ∇²C - r C

The flow is driven by a fall in head. Unlike in the talk, dissolving does not make the brine
denser, so there is no convection. The constants are plausible, and describe no real site.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.special import exprel

from discframe.core.arrays import Array
from discframe.core.designs import latin_hypercube
from discframe.core.errors import require_count
from discframe.core.field_parameter import FieldParameter
from discframe.core.space import ParameterSpace
from discframe_adapters import FunctionSimulator

SIDE = 100.0  # m
CONDUCTIVITY = 300.0  # κ: m/yr for one darcy
SATURATION = 50.0  # kg/m³
RUNS = 118  # as in the talk


class Faces(NamedTuple):
    """A value on each face of (rows, columns) square cells. Rows go up, and columns rightwards."""

    up: Array  # (rows + 1, columns)
    right: Array  # (rows, columns + 1)


def flow(permeability: Array, head: float) -> Faces:
    """The discharge through each face (m²/yr), when the head falls by ``head`` (m) to the right."""
    conductance = _conductances(CONDUCTIVITY * permeability)
    conductance.up[[0, -1]] = 0
    outside = np.zeros(np.add(permeability.shape, 2))
    outside[:, 0] = head
    return _balance(conductance, conductance, 0.0, outside)[1]


def transport(discharge: Faces, dispersion: float, decay: float) -> tuple[Array, Faces]:
    """Each cell's concentration (kg/m³), and the carbon through each face (kg/m/yr).

    The top is saturated. Only the flow carries carbon across the other sides, and it brings none
    in. Each flux is exact for steady advection and dispersion along a line (Scharfetter and
    Gummel), so the scheme is of second order and never oscillates.

    Args:
        discharge: As from :func:`flow`.
        dispersion: D, in m²/yr.
        decay: r, in 1/yr.
    """
    shape = len(discharge.right), discharge.up.shape[1]
    conductance = _conductances(np.full(shape, dispersion))
    conductance.up[0] = conductance.right[:, [0, -1]] = 0
    backward = Faces(*map(_against, discharge, conductance))
    forward = Faces(*map(np.add, backward, discharge))
    outside = np.zeros(np.add(shape, 2))
    outside[-1] = SATURATION
    return _balance(forward, backward, decay * (SIDE / shape[0]) ** 2, outside)


def aquifer(
    permeability: Array, head: float = 0.1, dispersion: float = 3.0, decay: float = 0.001
) -> xr.Dataset:
    """The stream function and concentration in each cell, and the carbon that the top takes up.

    Args:
        permeability: (z, x), in darcy.
        head: Its fall across the section, in m.
        dispersion: D, in m²/yr.
        decay: The rate r at which dissolved carbon reacts with the rock, in 1/yr.
    """
    discharge = flow(permeability, head)
    concentration, carbon = transport(discharge, dispersion, decay)
    # The stream function is the discharge that passes below a point.
    below = discharge.right.cumsum(axis=0) - discharge.right / 2
    stream = (below[:, 1:] + below[:, :-1]) / 2
    return xr.Dataset(
        {
            "stream_function": (("z", "x"), stream, {"units": "m²/yr"}),
            "concentration": (("z", "x"), concentration, {"units": "kg/m³"}),
            "surface_flux": ((), -carbon.up[-1].sum() / SIDE, {"units": "kg/m²/yr"}),
        },
        _grid(len(permeability)).coords,
    )


def permeability(cells: int = 100, rank: int | None = None) -> FieldParameter:
    """The prior: log-Gaussian about one darcy, and correlated further across than up."""
    require_count("cells", cells, least=2, most=1000)
    lengths = {"z": 30.0, "x": 50.0}
    return FieldParameter(_grid(cells), lengths, sd=0.7, smoothness=2.5, log=True, rank=rank)


def simulator(cells: int = 100, rank: int | None = None) -> FunctionSimulator:
    """The aquifer on cells x cells; by default, with the modes that hold 95% of the variance."""
    return FunctionSimulator(aquifer, ParameterSpace({"permeability": permeability(cells, rank)}))


def design(space: ParameterSpace, count: int = RUNS, seed: int = 0) -> xr.Dataset:
    """A Latin hypercube of the coefficients that follows their prior, of the talk's size."""
    return latin_hypercube(space, count, seed)


def _grid(cells: int) -> xr.DataArray:
    centres = (np.arange(cells) + 0.5) * SIDE / cells
    coords = {name: (name, centres, {"units": "m"}) for name in ("z", "x")}
    return xr.DataArray(np.zeros((cells, cells)), coords, list(coords))


def _conductances(conductivity: Array) -> Faces:
    """Each face joins two half cells in series, or one to the boundary."""
    half = np.pad(0.5 / conductivity, 1)
    return Faces(1 / (half[:-1] + half[1:])[:, 1:-1], 1 / (half[:, :-1] + half[:, 1:])[1:-1])


def _against(discharge: Array, conductance: Array) -> Array:
    """What crosses a face backwards, for each unit of concentration beyond it."""
    rate, mixing = np.maximum(-discharge, 0), conductance > 0
    rate[mixing] = conductance[mixing] / exprel(discharge[mixing] / conductance[mixing])
    return rate


def _balance(forward: Faces, backward: Faces, sink: float, outside: Array) -> tuple[Array, Faces]:
    """The values at which each cell's net inflow is ``sink`` x its value, and the fluxes.

    A face's flux is ``forward`` x the value before it, less ``backward`` x the value beyond it.
    The rim of ``outside`` (rows + 2, columns + 2) holds the boundary's values, around zeros.
    """

    def fluxes(values: Array) -> Faces:
        return Faces(
            forward.up * values[:-1, 1:-1] - backward.up * values[1:, 1:-1],
            forward.right * values[1:-1, :-1] - backward.right * values[1:-1, 1:],
        )

    leaving = forward.up[1:] + backward.up[:-1] + forward.right[:, 1:] + backward.right[:, :-1]
    cell = np.arange(leaving.size).reshape(leaving.shape)
    entries: Sequence[tuple[np.ndarray, ...]] = [
        (leaving + sink, cell, cell),
        (-forward.up[1:-1], cell[1:], cell[:-1]),
        (-backward.up[1:-1], cell[:-1], cell[1:]),
        (-forward.right[:, 1:-1], cell[:, 1:], cell[:, :-1]),
        (-backward.right[:, 1:-1], cell[:, :-1], cell[:, 1:]),
    ]
    rates, rows, columns = (np.concatenate(part, axis=None) for part in zip(*entries, strict=True))
    imposed = fluxes(outside)
    inflow = -np.diff(imposed.up, axis=0) - np.diff(imposed.right, axis=1)
    solution = spsolve(sparse.csc_array((rates, (rows, columns))), inflow.ravel(), "MMD_AT_PLUS_A")
    values = solution.reshape(cell.shape)
    return values, fluxes(outside + np.pad(values, 1))
