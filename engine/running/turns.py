"""Threads taking turns at runs of short NumPy calls, so that only their long kernels overlap.

NumPy lets go of Python's lock in every call. Two threads then hand it to and fro so often that they are slower than
one. A thread that waits for its turn is asleep, and asks for nothing.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

_FEWEST_STEPS = 1000  # a shorter kernel is over before another thread has woken
_MOST_ROWS = 50_000  # with more, each call is long enough to be worth another core

_turn, _own = threading.Lock(), threading.local()


def _replace_turn_lost_in_fork() -> None:
    global _turn, _own
    _turn, _own = threading.Lock(), threading.local()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_turn_lost_in_fork)


def in_turn(rows: int = 0) -> AbstractContextManager[None]:
    """Around work on arrays of about so many rows. It must not wait for other threads that take turns."""
    return _holding(rows <= _MOST_ROWS)


def out_of_turn(steps: int = _FEWEST_STEPS) -> AbstractContextManager[None]:
    """Around a `nogil` kernel of about so many steps, during which another thread may have the turn."""
    return _holding(False) if steps >= _FEWEST_STEPS else nullcontext()


@contextmanager
def _holding(wanted: bool) -> Iterator[None]:
    before = _hold(wanted)
    try:
        yield
    finally:
        _hold(before)


def _hold(wanted: bool) -> bool:
    """Take or give up the turn, and say whether this thread had it."""
    had = getattr(_own, "turn", False)
    if wanted and not had:
        _turn.acquire()
    elif had and not wanted:
        _turn.release()
    _own.turn = wanted
    return had
