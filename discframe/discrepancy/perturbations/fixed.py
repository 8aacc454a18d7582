"""Other values for a setting that is normally fixed: (1) of section 3(a)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from attrs import field, frozen
from attrs.validators import optional
from numpy.typing import ArrayLike

from discframe.core.errors import InputError, listing
from discframe.core.processes import require_drawable
from discframe.discrepancy.perturbations.changes import (
    Change,
    Composable,
    Defaults,
    Draws,
    chances,
    default_of,
    stretched,
)
from discframe.discrepancy.perturbations.sizes import (
    either,
    optional_share,
    optional_size,
    require_one,
)
from discframe.discrepancy.perturbations.targets import (
    Target,
    require_not_zero,
    white_or_correlated,
)


def frozen_distribution(_: object, __: object, value: Any) -> None:
    """An attrs validator for a distribution that has been given its arguments."""
    if callable(value) or not hasattr(value, "rvs"):
        raise InputError(
            f"Expected a frozen scipy.stats distribution, such as stats.norm(9, 1), not {value!r}. "
            "For the size of an error, write sd= in its own units, or relative_sd= as a share."
        )


@frozen(eq=False, repr=False)
class FixedParameter(Composable):
    """Varies a parameter that the simulator normally holds fixed.

    Give one of ``distribution``, ``factor``, ``sd`` and ``relative_sd``.

    Args:
        name: The setting. If its default is an array, each entry gets its own draw.
        distribution: A frozen ``scipy.stats`` distribution of its value.
        factor: Or else one of a factor that multiplies the default.
        sd: Or else the sd of a normal offset from the default, in its units.
        relative_sd: Or else the sd of the log of a factor whose mean is one.
    """

    name: str
    distribution: Any = field(default=None, validator=optional(frozen_distribution))
    factor: Any = field(default=None, kw_only=True, validator=optional(frozen_distribution))
    sd: float | None = optional_size()
    relative_sd: float | None = optional_share()

    def __attrs_post_init__(self) -> None:
        require_one(self, "distribution", "factor", "sd", "relative_sd")

    @property
    def label(self) -> str:
        """The parameter's name."""
        return self.name

    def changes(
        self, count: int, rng: np.random.Generator, defaults: Defaults, size: float
    ) -> dict[str, Change]:
        """Draw values of the parameter."""
        default = default_of(defaults, self.name)
        if self.sd or self.relative_sd:
            # The setting itself changes, even if it could also vary over a grid.
            target = Target.of({self.name: default}, self.name, relative=self.sd is None)
            standard = white_or_correlated(target.grid, count, rng, None)
            return {self.name: target.noise(standard, size * either(self.sd, self.relative_sd))}
        distribution = self.distribution if self.factor is None else self.factor
        values = _sample(distribution, count, np.shape(default), rng)
        support: Any = getattr(distribution, "support", tuple)()
        log = values.dtype.kind == "f" and np.array_equal(support, (0, np.inf))
        if self.factor is None:
            return {self.name: Change(stretched(values, default, size, log=log))}
        require_not_zero(defaults, self.name)
        return {self.name: Change(factor=stretched(values, 1, size, log=log))}


def _sample(
    distribution: Any, count: int, shape: tuple[int, ...], rng: np.random.Generator
) -> Draws:
    """Draws (count, *shape), or whole vectors from a multivariate distribution."""
    require_drawable(count, int(np.prod(shape)))
    size = (count, *shape) if hasattr(distribution, "ppf") else count
    try:
        return np.reshape(distribution.rvs(size=size, random_state=rng), (count, *shape))
    except (TypeError, ValueError) as error:
        reason = str(error).split(".")[0]
        raise InputError(
            f"Its distribution cannot draw values of shape {shape}, or has a negative sd: {reason}."
        ) from None


@frozen(eq=False, repr=False)
class Alternatives(Composable):
    """Gives a setting one of several values, such as the members of an ensemble of forcings.

    Args:
        name: The setting.
        values: The alternatives along the first axis: numbers, text such as file names, or
            arrays like the default. A DataArray has one more dimension than the default, in any
            place, and is matched to it by label.
        weights: The chance of each; equal by default.
    """

    name: str
    values: ArrayLike
    weights: Sequence[float] | None = None

    @property
    def label(self) -> str:
        """Such as ``alternative rainfall``."""
        return f"alternative {self.name}"

    def changes(
        self, count: int, rng: np.random.Generator, defaults: Defaults, size: float
    ) -> dict[str, Change]:
        """Choose a value for each draw."""
        default = default_of(defaults, self.name)
        values = self._aligned(default)
        if (values == np.asarray(default)).all():
            raise InputError(f"Every alternative is the default of {self.name!r}.")
        chosen = rng.choice(len(values), count, p=chances(self.weights, len(values)))
        return {self.name: Change(stretched(values[chosen], default, size))}

    def _aligned(self, default: Any) -> Draws:
        values = self.values
        try:
            if isinstance(values, xr.DataArray) and isinstance(default, xr.DataArray):
                values = values.sel(default.indexes).transpose(..., *default.dims)
            array = np.asarray(values)
            if array.ndim and array.size and array.shape[1:] == np.shape(default):
                return array
        except (KeyError, ValueError):
            pass  # reported below, together with wrong shapes
        labels = (
            f", with all its labels of {listing(default.dims)}" if hasattr(default, "dims") else ""
        )
        raise InputError(
            f"values must be a list of alternatives, each of the shape {np.shape(default)} like "
            f"the default of {self.name!r}{labels}."
        )
