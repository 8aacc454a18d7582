"""Gathering what is wrong with a subclass."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from attrs import define, field

from discframe.core.errors import DiscframeError, InputError, counted


class ConformanceError(DiscframeError, AssertionError):
    """A subclass breaks its base class's contract.

    Attributes:
        problems: Each fault, with how to mend it.
    """

    problems: Sequence[str] = ()


@define
class Problems:
    """The faults found so far, and the first exception among them."""

    found: list[str] = field(factory=list)
    cause: Exception | None = None

    def note(self, problem: str) -> None:
        """Record a problem, once however often it is met."""
        if problem not in self.found:
            self.found.append(problem)

    def require(self, holds: object, problem: str) -> bool:
        """Note ``problem`` unless ``holds``, which is returned."""
        if not holds:
            self.note(problem)
        return bool(holds)

    @contextmanager
    def attempt(self, doing: str, advice: str = "") -> Iterator[None]:
        """Note an exception in this block as a problem, so that the other checks go on."""
        try:
            yield
        except Exception as error:  # noqa: BLE001 - it is reported, as the error's cause
            self.cause = self.cause or error
            cause = str(error).rstrip(".")
            self.note(f"{doing} raised {type(error).__name__}: {cause}. {advice}".strip())


@contextmanager
def checking(subject: object, kind: type) -> Iterator[Problems]:
    """Gather the problems of an instance of ``kind``, and raise them together at the end."""
    if not isinstance(subject, kind):
        raise InputError(f"Expected an instance of a subclass of {kind.__name__}, not {subject!r}.")
    problems = Problems()
    with problems.attempt("Using it"):
        yield problems
    if found := problems.found:
        head = f"{type(subject).__name__} has {counted(len(found), 'problem')}:"
        error = ConformanceError("\n- ".join([head, *found]))
        error.problems = tuple(found)
        raise error from problems.cause
