"""The steps taken on stacks. Their histories are worked out when wanted, as an origin takes a pass through the data."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from engine.history import History
from engine.storing.fingerprint import fingerprint

Recorded = History | Callable[[], History] | None

EXAMPLE, JOINED, EDITED, TAKEN = "simulated example", "joined", "saved by another program", "frames taken"
LEVELLED, PICKED, DROPPED = "levelled", "picked", "picks dropped"
MEAN, LAFM, MOLECULE, FITTED = "mean image", "LAFM map", "one frame", "fitted"
SORTED, RECOUNTED, MERGED = "sorted", "recounted", "merged"
STATE, STATE_MAPS, NOISE_TESTED = "one state", "maps of the states", "noise test"


class HasHistory(Protocol):
    """A Stack or a Movie."""

    @property
    def recorded(self) -> Recorded: ...

    @property
    def history(self) -> History: ...


def made_from(source: HasHistory, step: str, settings: Any = None, **outcome: Any) -> Recorded:
    """`source.history.then(...)`, for when it is wanted."""
    earlier = source.recorded or partial(getattr, source, "history")
    return after(earlier, partial(History.then, step=step, settings=settings, **outcome))


def resolved(recorded: Recorded) -> History | None:
    return recorded() if callable(recorded) else recorded


def after(recorded: Recorded, step: Callable[[History], History]) -> Recorded:
    """`recorded` with one more step, still not worked out. It pickles if `step` does."""
    return recorded and partial(_apply, step, recorded)


def after_taking(recorded: Recorded, frames: np.ndarray | slice, total: int) -> Recorded:
    return after(recorded, partial(_taken, frames if isinstance(frames, slice) else np.array(frames), total))


def _apply(step: Callable[[History], History], recorded: History | Callable[[], History]) -> History:
    return step(recorded() if callable(recorded) else recorded)


def _taken(frames: np.ndarray | slice, total: int, history: History) -> History:
    if np.array_equal(numbers := np.arange(total)[frames], np.arange(total)):
        return history
    return history.then(TAKEN, {"which": fingerprint(numbers)[:16]}, frames=numbers.size, of=total)
