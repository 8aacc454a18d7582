"""Saying where in study.toml a mistake is."""

from collections.abc import Iterator
from contextlib import contextmanager

from cattrs import IterableValidationError

from discframe.core.errors import DiscframeError, InputError


class MistakeError(InputError):
    """A cause, and the keys that lead to it."""

    def __init__(self, cause: str, places: tuple[str, ...]) -> None:
        super().__init__(f"{' > '.join(places)}: {cause}")
        self.cause, self.places = cause, places


@contextmanager
def at(place: str | int) -> Iterator[None]:
    """Put a key, or a position in a list, before the message of any mistake in this block."""
    name = f"entry {place + 1}" if isinstance(place, int) else place
    try:
        yield
    except IterableValidationError as group:
        error, note = group.group_exceptions()[0][0]
        with at(name), at(note.index):
            raise error from None
    except MistakeError as error:
        raise MistakeError(error.cause, (name, *error.places)) from None
    except DiscframeError as error:
        raise MistakeError(str(error), (name,)) from None
