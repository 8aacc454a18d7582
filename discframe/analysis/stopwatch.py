"""Noticing when emulating a simulator costs more than calling it would."""

import logging
from time import perf_counter

from attrs import Factory, define

from discframe.study.record import Study

logger = logging.getLogger(__name__)

_DIRECT_CALLS = 100_000
_PATIENCE = 10  # seconds


@define
class Stopwatch:
    """Times one analysis. It only logs, since no result may depend on the machine's speed."""

    start: float = Factory(perf_counter)
    said: bool = False

    def suggest_direct(self, study: Study) -> None:
        """Say so once, if the time so far would have paid for using the simulator directly."""
        direct = _DIRECT_CALLS * study.runner.pace
        if not self.said and perf_counter() - self.start > max(direct, _PATIENCE):
            self.said = True
            logger.warning(
                "This simulator could make %s runs in %.2g s, less than emulating it has taken. "
                "Mark it as fast, and it will be used directly.",
                f"{_DIRECT_CALLS:,}",
                direct,
            )
