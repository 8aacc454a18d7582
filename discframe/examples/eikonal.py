"""First arrival times of a front on a square grid, by fast sweeping."""

from collections.abc import Iterator

import numpy as np

from discframe.core.arrays import Array, chunks, divide
from discframe.core.errors import InputError

_UNREACHED = 1e30  # finite, so that differences of it are not NaN
_SETTLED = 1e-10
_RUNS_AT_ONCE = 512


def arrival_times(speed: Array, spacing: float, source: tuple[int, int]) -> Array:
    """Solve speed |grad T| = 1, with T = 0 at one node.

    The scheme is first-order upwind. Most of its error comes from the sharp curve of the front at
    the source, so the times are scaled by what it gets wrong at a uniform speed, which is known.

    Args:
        speed: At each node, (..., rows, columns). Leading axes are separate runs.
        spacing: The distance between nodes.
        source: The row and column at which the front starts.

    Returns:
        T, in the shape of ``speed``.
    """
    if not (np.isfinite(speed) & (speed > 0)).all():
        raise InputError("Every speed must be a number above zero.")
    shape = speed.shape[-2:]
    if not all(0 <= index < size for index, size in zip(source, shape, strict=True)):
        raise InputError(f"The source {source} is not on the grid of {shape} nodes.")
    crossing = np.concatenate([np.ones((1, *shape)), spacing / speed.reshape(-1, *shape)])
    times = np.concatenate(
        [_sweep(crossing[part], source) for part in chunks(len(crossing), _RUNS_AT_ONCE)]
    )
    rows, columns = np.indices(shape)
    distance = np.hypot(rows - source[0], columns - source[1])
    return np.reshape(times[1:] * divide(distance, times[0]), speed.shape)


def _sweep(crossing: Array, source: tuple[int, int]) -> Array:
    """Upwind times, given the time to cross each cell: both (runs, rows, columns)."""
    runs, rows, columns = crossing.shape
    width = columns + 2
    # With a border, and runs last, a diagonal and its neighbours are plain slices.
    cost = np.pad(np.moveaxis(crossing, 0, -1), ((1, 1), (1, 1), (0, 0))).reshape(-1, runs)
    times = np.full(cost.shape, _UNREACHED)
    times[(source[0] + 1) * width + source[1] + 1] = 0
    moving = np.arange(runs)
    while moving.size:
        now, own_cost = times.take(moving, axis=1), cost.take(moving, axis=1)
        for nodes in _diagonals(rows, columns):
            _relax(now, own_cost, nodes, width)
        changed = (now < (1 - _SETTLED) * times[:, moving]).any(axis=0)
        times[:, moving] = now
        moving = moving[changed]
    return np.moveaxis(times.reshape(-1, width, runs)[1:-1, 1:-1], -1, 0)


def _diagonals(rows: int, columns: int) -> Iterator[slice]:
    """The four sweeps, from corner to corner. No two nodes of a diagonal are neighbours."""
    width = columns + 2
    rising: list[slice] = []
    falling: list[slice] = []
    for total in range(rows + columns - 1):
        row, column = max(total - columns + 1, 0), min(total, columns - 1)
        count, left = min(rows - row, column + 1), (row + 1) * width + 1
        for lines, start, step in (
            (rising, left + column, width - 1),
            (falling, left + columns - 1 - column, width + 1),
        ):
            lines.append(slice(start, start + (count - 1) * step + 1, step))
    yield from (*rising, *falling, *rising[::-1], *falling[::-1])


def _relax(times: Array, cost: Array, nodes: slice, width: int) -> None:
    """Lower the times at some nodes to what their earlier neighbours imply."""

    def earlier(offset: int) -> Array:
        before, after = (
            times[nodes.start + shift : nodes.stop + shift : nodes.step]
            for shift in (-offset, offset)
        )
        return np.asarray(np.minimum(before, after))

    across, down, step = earlier(1), earlier(width), cost[nodes]
    # A gap of a whole step or more means that the front comes along one axis alone.
    gap = np.minimum(abs(across - down), step)
    arrival = np.minimum(across, down) + (gap + np.sqrt(2 * step**2 - gap**2)) / 2
    np.minimum(times[nodes], arrival, out=times[nodes])
