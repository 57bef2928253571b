"""Histories that are worked out when they are first wanted, since an origin takes a pass through a whole file."""

from collections.abc import Callable
from functools import partial

import numpy as np

from engine.history import History
from engine.storing.fingerprint import fingerprint

Recorded = History | Callable[[], History] | None

TAKEN, MEAN, JOINED, EDITED = "frames taken", "mean image", "joined", "saved by another program"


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
