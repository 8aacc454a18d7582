"""What ABC refuses before it makes its runs."""

import numpy as np
from numpy.typing import ArrayLike

from discframe.analysis.abc.batches import Batches
from discframe.analysis.abc.kernels import GaussianKernel, Kernel
from discframe.analysis.abc.summaries import Summariser
from discframe.core.arrays import Array
from discframe.core.dependence import learns
from discframe.core.derived import ReplicateMean, ReplicateVariance
from discframe.core.errors import InputError, listing
from discframe.core.seeds import generator
from discframe.core.update import require_adjustable
from discframe.study.record import Study

_TRIED_INPUTS = 16
_REPEATED_INPUTS = 8  # since counts often agree by chance


def check_study(study: Study) -> None:
    """Refuse a study whose observations cannot be compared with single runs."""
    if study.simulator is None or study.observations is None:
        raise InputError("ABC needs a simulator and observations: Study(simulator, observations).")
    if not len(study.observations.measurements()):
        raise InputError("ABC needs an observed value, and every target is one-sided.")
    for output in study.derived:
        if isinstance(output, ReplicateMean | ReplicateVariance):
            name = output.variable + ("_mean" if isinstance(output, ReplicateMean) else "_variance")
            if name in study.observations.layout.grid.cells:
                raise InputError(
                    f"ABC compares single runs, and {name!r} is a statistic of many. Have the "
                    "simulator return as many replicates as were observed."
                )


def checked_scale(scale: ArrayLike, summaries: int) -> Array:
    """A scale for each summary."""
    try:
        each = np.broadcast_to(np.asarray(scale, float), (summaries,))
        if (np.isfinite(each) & (each > 0)).all():
            return each
    except (TypeError, ValueError):
        pass  # reported below
    raise InputError(
        f"scale must be one finite number above zero, or {summaries}: one for each summary."
    )


def _trial(kernel: Kernel, study: Study) -> tuple[Array, Array]:
    """Some inputs, with outputs that stand in for their runs."""
    inputs = study.space.from_quantiles(generator().random((_TRIED_INPUTS, len(study.space))))
    return inputs, np.ones((len(inputs), len(kernel.errors.needed)))


def check_kernel(kernel: Kernel, study: Study) -> None:
    """Try the discrepancy, the summaries and the distance, so that a mistake costs no runs."""
    errors = kernel.errors
    if errors.discrepancy and learns(errors.discrepancy):
        raise InputError(
            "ABC judges each run as it is, so it cannot use a discrepancy that works on emulators, "
            "such as a reified one. Use a Calibration."
        )
    if isinstance(kernel, GaussianKernel):
        require_adjustable(errors.observations)
    inputs, outputs = _trial(kernel, study)
    outputs[:, errors.columns] = errors.observations.moments.means
    kernel.judge(inputs, outputs, generator())


def repeat_calls(study: Study) -> int:
    """The runs that :func:`check_repeatable` makes."""
    return 0 if study.runs.stochastic else 2 * _REPEATED_INPUTS


def check_repeatable(kernel: Kernel, study: Study) -> None:
    """Refuse a simulator that is random without saying so: a stored run would stand for many."""
    if study.runs.stochastic:
        return
    passed = study.runner.checkpoint("repeatable", kernel.errors.needed.labels)
    if passed and passed.load():
        return
    inputs = _trial(kernel, study)[0]
    if study.region.waves:
        inputs = generator().permutation(study.region.witnesses)
    inputs = np.resize(inputs, (_REPEATED_INPUTS, len(study.space)))
    unkept = Batches(study, Summariser(kernel.errors.observations))
    seeds, wanted = unkept.seeds(len(inputs)), kernel.errors.needed
    first, second = (unkept.outputs(inputs, seeds, wanted)[0] for _ in range(2))
    if (np.abs(first - second) > 1e-6 * np.fmax.reduce(np.abs(first))).any():
        raise InputError(
            "The simulator gave different outputs at the same input, but is taken to be "
            "deterministic. If it is a function, add an rng argument and draw from that; "
            "otherwise declare it stochastic, and use the seed that it is given."
        )
    if passed:
        passed.save(True)


def check_ready(kernel: Kernel, study: Study) -> None:
    """Refuse what an earlier step of a pipeline might have mended, and did not."""
    assert study.observations is not None
    errors = kernel.errors
    if not study.region.waves and len(errors.observations) < len(study.observations):
        raise InputError("A one-sided target acts through the region: run a HistoryMatch first.")
    if isinstance(kernel, GaussianKernel):
        variances = errors.reality(*_trial(kernel, study)).variances[:, errors.columns]
        if (exact := (variances + errors.observations.moments.variances == 0).all(axis=0)).any():
            raise InputError(
                f"The Gaussian kernel needs an error on each observation, and there is none on "
                f"{listing(errors.observations.layout.take(exact).labels, 4)}. Give an sd or a "
                "discrepancy, or use a tolerance."
            )
