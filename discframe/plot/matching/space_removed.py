"""How much of the space each output removes in each wave."""

from collections.abc import Iterator
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from discframe.core.arrays import Array, Mask
from discframe.core.errors import listing
from discframe.core.region import Region
from discframe.core.seeds import generator
from discframe.core.wave import Wave
from discframe.plot.arguments import region_in
from discframe.plot.drawing.sheet import WIDTH, Sheet
from discframe.plot.drawing.style import BLUE, GREY, SKY, plain
from discframe.study.record import Study

MOST_OUTPUTS = 20
MOST_WAVES = 10

_ACROSS = 5
_LEAST_POINTS, _MOST_POINTS = 200, 2000


def space_removed(source: Study | Region) -> Figure:
    """Plot, for each wave, the share of the region before it that each output removes.

    The darker part of a bar is what no other output removes, and so would be kept without it.

    Args:
        source: A study that has been history matched, or its region.
    """
    region, sheet = region_in(source), Sheet()
    waves = region.waves
    samples = list(_before(region))
    shares = [_shares(*each) for each in zip(waves, samples, strict=False)]
    if len(shares) < len(waves):
        sheet.note(f"Nothing was left to remove after wave {len(shares)}.")
    merit = pd.concat([table.sum(axis=1) for table, _ in shares], axis=1).sum(axis=1)
    kept = sheet.best(merit.to_numpy(), MOST_OUTPUTS, "outputs: those that remove most")
    active = [number for number, (_, total) in enumerate(shares) if total] or [0]
    if idle := [number + 1 for number in range(len(shares)) if number not in active]:
        sheet.note(f"Nothing more is removed in wave{'s' * (len(idle) > 1)} {listing(idle)}.")
    labels = merit.index[kept]
    numbers = [active[at] for at in sheet.thin(len(active), MOST_WAVES, "waves")]
    rows = ceil(len(numbers) / _ACROSS)
    across, y = ceil(len(numbers) / rows), np.arange(len(labels)) + 1.3
    grid = sheet.figure.add_gridspec(rows, across)
    for place, number in enumerate(numbers):
        axes, (table, total) = sheet.axes(grid[place]), shares[number]
        table = table.reindex(labels)
        axes.barh([0], [100 * total], 0.75, color=GREY)
        axes.barh(y, 100 * table["any"].fillna(0), 0.75, color=SKY)
        axes.barh(y, 100 * table["only"].fillna(0), 0.75, color=BLUE)
        for unused in y[table["any"].isna()]:
            axes.text(3, unused, "not used", size=7.5, color="#777777", va="center")
        survived = number + 1 < len(shares) or region.volume
        share = "nearly all" if total == 1 and survived else f"{total:.1%}"
        axes.set_title(f"wave {number + 1}: {share}", fontsize=9.5)
        axes.set(xlim=(0, 100), ylim=(y[-1] + 0.7, -0.7), xlabel="% removed", axisbelow=True)
        axes.set_xticks(np.linspace(0, 100, 3 if across > 2 else 5))
        axes.set_yticks(
            [0, *y], ["all together", *(plain(each, 60 - 6 * across, 1) for each in labels)]
        )
        axes.tick_params("y", length=0, labelleft=place % across == 0)
        axes.grid(axis="x", color="#E4E4E4")
    sheet.key("removed by this output", Patch(color=SKY))
    sheet.key("by no other", Patch(color=BLUE))
    fewest = min(map(len, samples))
    sheet.note(f"Each share is of the region before that wave, from at least {fewest:,} points.")
    if any(wave.multivariate for wave in waves):
        sheet.note("A multivariate cut can also remove inputs that no one output would.")
    return sheet.finish(min(3.5 + 2 * across, WIDTH + 1), rows * (1.2 + 0.22 * len(labels)))


def _before(region: Region) -> Iterator[Array]:
    """Uniform points of the region before each wave, for as long as there is one."""
    unit = generator(region.seed, "removed").random((20 * _MOST_POINTS, len(region.space)))
    points = region.space.fill(unit)
    for number in range(len(region.waves)):
        if number:
            points = points[region.waves[number - 1].within(points)]
        # Survivors are uniform already, so a search is needed only when they run short.
        if len(points) < _LEAST_POINTS:
            earlier = Region(region.space, region.waves[:number], region.seed)
            if not earlier.volume:
                return
            points = earlier.witnesses
        yield points[:_MOST_POINTS]


def _shares(wave: Wave, points: Array) -> tuple[pd.DataFrame, float]:
    """By output, the share removed by it (``any``) and by it ``only``; and by the whole wave."""
    removed = ~wave.within(points)
    misses = np.vstack([_misses(wave, points[part]) for part in wave.in_chunks(len(points))])
    misses &= removed[:, None]
    # An output may have several targets.
    counts = pd.DataFrame(misses.T, wave.outputs.labels).groupby(level=0, sort=False).sum()
    only = (counts > 0) & (misses.sum(axis=1) - counts < wave.nth)
    table = pd.DataFrame({"any": (counts > 0).mean(axis=1), "only": only.mean(axis=1)})
    return table, float(removed.mean())


def _misses(wave: Wave, points: Array) -> Mask:
    return (wave.target_scores(wave.misfit(points)) > 1) | wave.absent(points, surely=True)
