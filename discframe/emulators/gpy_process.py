"""One Gaussian process in GPy. Importing this module imports GPy, which is slow."""

import inspect
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from attrs import evolve, frozen

from discframe.core.arrays import WORKING_VALUES, Array, Mask, chunks
from discframe.core.errors import InputError
from discframe.emulators.correlation import squared_distances


@contextmanager
def _quietly() -> Iterator[None]:
    """GPy overflows harmlessly as it searches, and leaves files open as it loads."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


with _quietly():
    import GPy

logger = logging.getLogger(__name__)

_JITTER = 1e-8


class _Noise(GPy.likelihoods.Likelihood):  # type: ignore[misc]
    """Gaussian errors of variance ``known + shapes @ variance``, where the last is estimated."""

    def __init__(self, known: Array, shapes: Array, start: Array) -> None:
        super().__init__(GPy.likelihoods.link_functions.Identity(), name="noise")
        self.known, self.shapes = known, shapes
        self.variance = GPy.core.Param("variance", start, GPy.constraints.Logexp())
        self.link_parameter(self.variance)

    def gaussian_variance(self, _: object = None) -> Array:
        return np.asarray(self.known + self.shapes @ self.variance.values + _JITTER)

    def exact_inference_gradients(self, by_run: Array, _: object = None) -> Array:
        return np.asarray(np.ravel(by_run) @ self.shapes)

    def update_gradients(self, gradient: Array) -> None:
        self.variance.gradient = gradient


@frozen(eq=False)
class Data:
    """What a process is fitted to.

    Attributes:
        points: (rows, columns that the kernel reads).
        values: (rows,), standardised.
        noise: The known variance of each value's error.
        shapes: (rows, nuggets): how much of each estimated nugget is in each value.
    """

    points: Array
    values: Array
    noise: Array
    shapes: Array

    def take(self, rows: Mask) -> "Data":
        """Some of the rows."""
        return Data(self.points[rows], self.values[rows], self.noise[rows], self.shapes[rows])


@frozen(eq=False)
class Process:
    """A GPy model, with its data and the number of its inducing points if it is sparse."""

    model: Any
    data: Data
    inducing: int | None

    @classmethod
    def fit(cls, data: Data, kernel: Any, nuggets: Array, inducing: int | None, steps: int) -> Self:
        """Maximise the likelihood for at most ``steps``, from a copy of the kernel and nuggets."""
        noise, values = _Noise(data.noise, data.shapes, nuggets.copy()), data.values[:, None]
        with _quietly():
            if inducing is None:
                exact = GPy.inference.latent_function_inference.ExactGaussianInference()
                model = GPy.core.GP(data.points, values, kernel.copy(), noise, None, exact)
            else:
                bound = GPy.inference.latent_function_inference.VarDTC()
                chosen = _spread_out(data.points, inducing)
                model = GPy.core.SparseGP(
                    data.points, values, chosen, kernel.copy(), noise, inference_method=bound
                )
                model.Z.fix(warning=False)
            if steps:
                model.optimize(max_iters=steps)
        return cls(model, data, inducing)

    @property
    def nuggets(self) -> Array:
        """The estimated variance that goes with each column of ``data.shapes``."""
        return np.array(self.model.likelihood.variance)

    @property
    def size(self) -> int:
        """How many parameters the kernel and the nuggets have."""
        return int(self.model.kern.size + self.model.likelihood.size)

    def to_stored(self) -> tuple[Any, ...]:
        """What a study's folder keeps, since GPy itself saves by pickle."""
        return self.data, describe(self.model.kern), self.nuggets, self.inducing

    @classmethod
    def from_stored(cls, stored: tuple[Any, ...]) -> Any:
        """The inverse of :meth:`to_stored`."""
        data, kernel, nuggets, inducing = stored
        kernel = rebuild(kernel)
        return (
            cls.fit(data, kernel, nuggets, inducing, 0)
            if isinstance(kernel, GPy.kern.Kern)
            else kernel
        )

    def refit(self, data: Data, steps: int) -> "Process":
        """A fit to other data that starts from this one."""
        return self.fit(data, self.model.kern, self.nuggets, self.inducing, steps)

    def reshaped(self, shape: Array, steps: int) -> "Process":
        """A fit in which the one nugget is multiplied by ``shape`` (rows,)."""
        return self.refit(evolve(self.data, shapes=shape[:, None]), steps)

    def predict(self, points: Array) -> tuple[Array, Array]:
        """The mean and variance of the process, with no nugget, each (points,)."""
        moments = np.empty((2, len(points), 1))
        with _quietly():
            for part in chunks(len(points), WORKING_VALUES // 16 // len(self.data.values)):
                moments[:, part] = self.model.predict_noiseless(points[part])
        return moments[0, :, 0], moments[1, :, 0].clip(0)

    def covariance(self, points: Array, others: Array) -> Array:
        """Its covariance, (points, others)."""
        both, rows = np.unique(np.vstack([points, others]), axis=0, return_inverse=True)
        with _quietly():
            whole = self.model.predict_noiseless(both, full_cov=True)[1].reshape(len(both), -1)
        return np.asarray(whole[np.ix_(rows[: len(points)], rows[len(points) :])])


def describe(kernel: Any) -> Any:
    """A kernel as plain data; or as it is, with a warning, if that would not give it back."""
    if not isinstance(kernel, GPy.kern.Kern):
        return kernel
    points = np.random.default_rng(0).random((4, max(kernel.active_dims) + 1))
    try:
        description = _description(kernel)
        with _quietly():
            same = np.allclose(rebuild(description).K(points), kernel.copy().K(points))
        reason = "it would come back changed"
    except (InputError, TypeError) as error:
        same, reason = False, str(error)
    if same:
        return description
    logger.warning("The GPy kernel %r cannot be stored: %s", kernel.name, reason)
    return kernel


def _description(kernel: Any) -> dict[str, Any]:
    """Its class, arguments and values. GPy's own ``to_dict`` fails for several of its kernels."""
    kind = type(kernel)
    if kind in (GPy.kern.Add, GPy.kern.Prod):
        return {"kind": kind.__name__, "parts": [_description(part) for part in kernel.parts]}
    names = [name for name in inspect.signature(kind.__init__).parameters if hasattr(kernel, name)]
    given = {name: getattr(kernel, name) for name in names}
    arguments = {
        name: np.array(value) if isinstance(value, np.ndarray) else value
        for name, value in given.items()
    }
    if any(isinstance(value, GPy.kern.Kern) or callable(value) for value in arguments.values()):
        raise InputError("it is built from other code")
    return {"kind": kind.__name__, "arguments": arguments, "values": kernel.param_array.copy()}


def rebuild(description: Any) -> Any:
    """The inverse of :func:`describe`."""
    if not isinstance(description, dict):
        return description
    kind = getattr(GPy.kern, description["kind"], None)
    if not (isinstance(kind, type) and issubclass(kind, GPy.kern.Kern)):
        raise InputError(f"{description['kind']!r} is not a GPy kernel.")
    with _quietly():
        if "parts" in description:
            return kind([rebuild(part) for part in description["parts"]])
        kernel = kind(**description["arguments"])
        kernel[:] = description["values"]
    return kernel


def kernel_for(given: Any, inputs: int) -> Any:
    """Check a kernel, or make one from a function of the number of inputs; None is Matérn 5/2."""
    if given is None:
        return GPy.kern.Matern52(inputs, ARD=True)
    kernel = given(inputs) if callable(given) else given
    if not isinstance(kernel, GPy.kern.Kern):
        raise InputError(f"kernel must be a GPy kernel or a function giving one, not {kernel!r}.")
    if (needed := max(kernel.active_dims) + 1) > inputs:
        raise InputError(f"The kernel reads {needed} inputs, but there are {inputs}.")
    return kernel


def coregionalised(kernel: Any, inputs: int, outputs: int, rank: int) -> Any:
    """The kernel times B[i, j], for a last column that holds the output's number."""
    # GPy would draw these from NumPy's global state. Cosines are as good a start, and independent.
    loadings = 0.5 * np.cos(np.pi / outputs * np.outer(np.arange(outputs) + 0.25, range(rank)))
    between = GPy.kern.Coregionalize(1, outputs, rank, W=loadings, active_dims=[inputs])
    return kernel.copy() * between


def _spread_out(points: Array, count: int) -> Array:
    """Up to ``count`` distinct points, each the furthest from those before it."""
    chosen, gaps = [0], np.full(len(points), np.inf)
    while len(chosen) < count:
        gaps = np.minimum(gaps, squared_distances(points[chosen[-1:]], points)[0])
        if gaps.max() < 1e-12:
            break
        chosen.append(int(gaps.argmax()))
    return points[chosen]
