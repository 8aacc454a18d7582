"""Long work that goes on from where it was stopped."""

from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any, TypeVar

import numpy as np

from discframe.core.errors import StoreError
from discframe.running.checkpoints import Checkpoint
from discframe.statespace.filter import Filter
from discframe.study.record import Study

Stage = TypeVar("Stage")

_SECONDS_BETWEEN = 10.0
_MOST_SHARE_SAVING = 0.05


def checkpoint_for(study: Study, filter_: Filter, *settings: Any) -> Checkpoint | None:
    """A place for work on a study's model, priors and observations, if it has a folder."""
    if study.folder is None:
        return None
    space, levels = study.space, np.linspace(0.001, 0.999, 101)[:, None]
    priors = space.names, space.from_quantiles(levels.repeat(len(space), axis=1))
    seen = repr(filter_.schedule.seen)
    return study.runner.checkpoint(study.seed, priors, seen, filter_.proposal, *settings)


def to_the_end(
    start: Stage,
    advance: Callable[[Stage], Stage],
    is_done: Callable[[Stage], bool],
    checkpoint: Checkpoint | None,
) -> Stage:
    """Advance from the checkpoint, or else from ``start``. Each stage must decide the next."""
    stage = saved = (checkpoint and checkpoint.load()) or start
    due = monotonic() + _SECONDS_BETWEEN
    try:
        while not is_done(stage):
            stage = advance(stage)
            if checkpoint and ((now := monotonic()) >= due or is_done(stage)):
                checkpoint.save(saved := stage)
                due = now + max(_SECONDS_BETWEEN, (monotonic() - now) / _MOST_SHARE_SAVING)
    except BaseException:
        if checkpoint and stage is not saved:
            with suppress(StoreError):  # the first error matters more
                checkpoint.save(stage)
        raise
    return stage
