"""The base class of analyses, and pipelines of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from textwrap import indent
from typing import ClassVar

from attrs import field, frozen

from discframe.core.display import Described
from discframe.core.errors import InputError
from discframe.study.record import Study


class Analysis(Described, ABC):
    """Takes a study one step on. A subclass writes :meth:`apply`, and may write :meth:`check`.

    Attributes:
        takes_discrepancy: Whether it can run on a study that has a discrepancy.
    """

    takes_discrepancy: ClassVar[bool] = True

    @property
    def leaves_discrepancy(self) -> bool:
        """Whether it gives the study a discrepancy."""
        return False

    @abstractmethod
    def apply(self, study: Study) -> Study:
        """The next study. ``study.layout`` is known, and :meth:`check` has passed."""

    def check(self, study: Study) -> None:
        """Raise InputError for what would fail later.

        This is called before any run, when ``study.layout`` may be None, and again once the
        outputs are known. In a pipeline, ``study`` is the one that the pipeline starts from.
        """

    def run(self, study: Study) -> Study:
        """Check, and then apply. Any exception carries the work so far, as ``error.study``."""
        if not isinstance(study, Study):
            raise InputError(f"An analysis runs on a Study, not on a {type(study).__name__}.")
        with study.kept_on_error():
            self.check(study)
        with study.runner.session() as outermost:
            with study.kept_on_error():
                known = study.with_outputs_known()
            with known.kept_on_error():
                if known is not study:
                    self.check(known)
                result = self.apply(known.without_outdated_waves())
            if not isinstance(result, Study):
                raise InputError(f"{type(self).__name__}.apply must return the next Study.")
            with result.kept_on_error():
                result.save(finished=outermost)
        return result

    def planned_runs(self, study: Study) -> int:
        """The most runs that this would make if none were stored. It makes none to find out."""
        return 0


def _steps(steps: Iterable[Analysis]) -> tuple[Analysis, ...]:
    steps = tuple(steps)
    for number, step in enumerate(steps, 1):
        if not isinstance(step, Analysis):
            raise InputError(
                f"Step {number} of the pipeline must be an Analysis instance, not {step!r}."
            )
    return steps


@frozen(repr=False)
class Pipeline(Analysis):
    """Analyses in order. Every step is checked before the first one makes its runs.

    Args:
        steps: The analyses.
    """

    steps: tuple[Analysis, ...] = field(converter=_steps)

    def __repr__(self) -> str:
        steps = "".join(indent(f"{step!r},\n", "    ") for step in self.steps)
        return f"Pipeline([\n{steps}])"

    def check(self, study: Study) -> None:
        """Check every step, and that it can follow those before it."""
        giver = None
        for step in self._flattened():
            step.check(study)
            if giver and not step.takes_discrepancy:
                raise InputError(
                    f"{type(step).__name__} cannot use the discrepancy that {giver} would leave. "
                    "Run the two apart."
                )
            giver = type(step).__name__ if step.leaves_discrepancy else giver

    def _flattened(self) -> Iterator[Analysis]:
        for step in self.steps:
            yield from step._flattened() if isinstance(step, Pipeline) else [step]

    def planned_runs(self, study: Study) -> int:
        """The sum over the steps."""
        return sum(step.planned_runs(study) for step in self.steps)

    def apply(self, study: Study) -> Study:
        """Run each step on the result of the one before."""
        for step in self.steps:
            study = step.run(study)
        return study
