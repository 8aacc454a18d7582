"""A sheet of heart tissue whose conduction velocity is to be found from activation times.

It is paced from three sites in turn, and 16 electrodes record when the wave reaches them. Lengths
are in mm and times in ms, so velocities are in m/s.
"""

import numpy as np
import xarray as xr

from discframe.core.arrays import Array
from discframe.core.field_parameter import FieldParameter
from discframe.core.observations import Observations
from discframe.core.seeds import generator
from discframe.core.space import ParameterSpace
from discframe.discrepancy.external import ExternalDiscrepancy
from discframe.examples.eikonal import arrival_times
from discframe_adapters import FunctionSimulator

SIDE = 40.0
NODES = np.linspace(0, SIDE, 21)
PACING = {"A": (2, 2), "B": (38, 8), "C": (18, 38)}
ELECTRODES = np.array([(x, y) for x in (6, 16, 26, 36) for y in (4, 14, 24, 34)])
SLOW = 0.45
"""Tissue that conducts more slowly than this is taken to be fibrotic."""

TIMING_ERROR = 1.0
DISCREPANCY = ExternalDiscrepancy(relative_sd=0.02)
"""For the coarse grid, and for detail that the field's modes cannot show."""

_COORDS = {"pacing": list(PACING), "electrode": np.arange(1, len(ELECTRODES) + 1)}


def activation(velocity: Array) -> xr.Dataset:
    """When the wave reaches each electrode, and the last of the sheet, from each pacing site.

    Args:
        velocity: (runs, x, y), at nodes that divide the sheet evenly and include the sites.
    """
    spacing = SIDE / (velocity.shape[-1] - 1)
    sites = np.rint(np.array(list(PACING.values())) / spacing).astype(int)
    times = np.stack([arrival_times(velocity, spacing, (x, y)) for x, y in sites], axis=1)
    x, y = np.rint(ELECTRODES.T / spacing).astype(int)
    return xr.Dataset(
        {
            "activation": (("run", "pacing", "electrode"), times[..., x, y], {"units": "ms"}),
            "total_time": (("run", "pacing"), times.max(axis=(-2, -1)), {"units": "ms"}),
        },
        _COORDS,
    )


def prior(rank: int = 100) -> FieldParameter:
    """Velocities about 0.7, within a factor of two, that vary over a centimetre."""
    return FieldParameter(
        {"x": NODES, "y": NODES},
        lengths={"x": 10, "y": 10},
        sd=0.35,
        mean=np.log(0.7),
        smoothness=2.5,
        log=True,
        rank=rank,
    )


def simulator(velocity: FieldParameter | None = None) -> FunctionSimulator:
    """The eikonal model, with this field as its input; by default, :func:`prior`."""
    space = ParameterSpace({"velocity": prior() if velocity is None else velocity})
    return FunctionSimulator(activation, space, vectorised=True, fast=True)


def true_velocity(nodes: Array = NODES) -> xr.DataArray:
    """The world: healthy tissue at 0.75, and an oval patch at 0.3. It is no draw from the prior."""
    x, y = (xr.DataArray(nodes, {name: nodes}) for name in "xy")
    patch = np.exp(-((((x - 24) / 9) ** 2 + ((y - 18) / 7) ** 2) ** 2))
    return xr.DataArray(0.75 - 0.45 * patch, name="velocity", attrs={"units": "m/s"})


def world() -> xr.Dataset:
    """What really happens, from a grid four times as fine as the model's."""
    return activation(true_velocity(np.linspace(0, SIDE, 81)).values[None]).isel(run=0)


def observations(seed: int = 0) -> Observations:
    """The world's activation times, with their errors."""
    exact = world()["activation"]
    errors = generator(seed, "cardiac").normal(0, TIMING_ERROR, exact.shape)
    return Observations(exact.copy(data=exact.values + errors), sd=TIMING_ERROR)
