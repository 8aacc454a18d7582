"""Whole paths of a state given all the observations, and the bands that hold them."""

import numpy as np
import xarray as xr
from attrs import frozen
from scipy.ndimage import gaussian_filter1d

from discframe.core.arrays import Array
from discframe.core.moments import require_probability

_CELLS = 400
_ROUNDING = 1e-12


@frozen(eq=False, repr=False)
class Paths:
    """Equally weighted draws from the smoothing distribution.

    Attributes:
        draws: Each part of the state, and each output's expectation, along ``path`` and time.
        inputs: The inputs of each path.
        filters: How many independent filters they are worth. Paths of one share their past.
        warning: Any reason to doubt the paths, with advice.
    """

    draws: xr.Dataset
    inputs: xr.Dataset
    filters: int
    warning: str = ""

    @property
    def mean(self) -> xr.Dataset:
        """The mean at each time."""
        return self.draws.mean("path")

    @property
    def sd(self) -> xr.Dataset:
        """The sd at each time."""
        return self.draws.std("path", ddof=1)

    def to_dataset(self) -> xr.Dataset:
        """The draws."""
        return self.draws

    def bands(self, probability: float = 0.95) -> xr.Dataset:
        """The highest-density region at each time, along ``piece`` and ``end`` (lower, upper).

        A region has several pieces where the paths form separate groups. NaN pads the rest.
        """
        require_probability(probability)
        found = {
            name: [highest_density(each, probability, self.filters) for each in values.values.T]
            for name, values in self.draws.items()
        }
        pieces = max(len(each) for regions in found.values() for each in regions)
        (dim,) = set(self.draws.dims) - {"path"}

        def padded(region: Array) -> Array:
            return np.vstack([region, np.full((pieces - len(region), 2), np.nan)])

        return xr.Dataset(
            {
                name: ((dim, "piece", "end"), list(map(padded, each)))
                for name, each in found.items()
            },
            {dim: self.draws[dim], "end": ["lower", "upper"]},
        )

    def covers(self, truth: xr.Dataset, probability: float = 0.95) -> xr.Dataset:
        """Whether each value of a known path, such as ``model.sample`` gives, is in its band."""
        bands = self.bands(probability)
        lower, upper = (bands.sel(end=end, drop=True) for end in ("lower", "upper"))
        return ((lower <= truth) & (truth <= upper)).any("piece")

    def __repr__(self) -> str:
        sizes = " x ".join(f"{size:,} {dim}" for dim, size in self.draws.sizes.items())
        return f"<Paths of {', '.join(map(str, self.draws))}: {sizes}>"


def highest_density(values: Array, probability: float, independent: int) -> Array:
    """The intervals (pieces, 2) that hold this probability in the least length.

    The density is a Gaussian kernel estimate, by Silverman's rule for ``independent`` draws.
    """
    if not (values := np.sort(values[np.isfinite(values)]).astype(float)).size:
        return np.empty((0, 2))
    tail = (1 - probability) / 50
    low, first, third, high = np.quantile(values, [tail, 0.25, 0.75, 1 - tail])
    if high - low <= _ROUNDING * max(abs(low), abs(high)):
        return np.array([[values[0], values[-1]]] if low < high else [[low, high]])
    scale = min(values.std(), (third - first) / 1.34 or np.inf)
    for _ in range(2):
        width = max(0.9 * scale * independent**-0.2, (high - low) / _CELLS)
        pieces = _region(values, probability, width, (low - 3 * width, high + 3 * width))
        if len(pieces) == 1:
            break
        # With separate groups, the spread that matters is that within them.
        groups = np.split(values, values.searchsorted((pieces[:-1, 1] + pieces[1:, 0]) / 2))
        within = sum(each.var() * len(each) for each in groups if len(each)) / len(values)
        scale = min(scale, within**0.5)
    return pieces


def _region(values: Array, probability: float, width: float, span: tuple[float, float]) -> Array:
    counts, edges = np.histogram(values, _CELLS, span)
    density = gaussian_filter1d(
        counts / len(values), width / (edges[1] - edges[0]), mode="constant"
    )
    falling = np.sort(density)[::-1]
    level = falling[min(falling.cumsum().searchsorted(probability), np.count_nonzero(falling) - 1)]
    ends = edges[np.flatnonzero(np.diff(density >= level, prepend=False, append=False))]
    # A gap narrower than the kernel is the sample's noise.
    parted = ends[2::2] - ends[1:-1:2] > width
    kept = np.concatenate([[True], parted.repeat(2), [True]])
    return np.asarray(ends[kept].reshape(-1, 2).clip(values.min(), values.max()))
