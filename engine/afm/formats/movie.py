"""Calibrated frames that are read when they are wanted."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import cv2
import numpy as np

from engine import limits
from engine.afm.formats.gaps import MISSING_DATA, Mended, gap_notes, lacks_part_of_particle, mend
from engine.afm.recorded import Recorded, after_taking, resolved
from engine.afm.stack import Stack
from engine.errors import naming
from engine.history import History

LEFT_OUT_OF_MAPS = "left out of maps and states"
_CHUNK_PIXELS = 2**22


@dataclass(frozen=True, eq=False)
class Movie:
    """Frames on square pixels, in nm, that need not fit in memory.

    Attributes
    ----------
    read_heights : callable
        `read_heights(start, stop)` gives frames as they are stored: NaN where missing, and oblong pixels as they are.
    assumed : mapping
        The options that the file does not state, and that were taken from its values or from convention.
    notes : tuple of str
        What is known without reading the frames; `read` adds what it finds missing.
    table : mapping of columns
        Those of a Stack's `particles`, `movie_frames` and `left_out` that are known.
    recorded
        As a Stack's.
    """

    shape: tuple[int, ...]
    pixel_nm: float
    read_heights: Callable[[int, int], np.ndarray]
    times_s: np.ndarray | None = None
    source: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    channel: str = ""
    channels: tuple[str, ...] = ()
    assumed: Mapping[str, str] = field(default_factory=dict)
    reopen: Callable[[], "Movie"] | None = None
    notes: tuple[str, ...] = ()
    table: Mapping[str, np.ndarray] = field(default_factory=dict)
    recorded: Recorded = None

    def __reduce__(self) -> tuple[Any, ...]:
        # A job's process opens the files for itself.
        return (self.reopen, ()) if self.reopen else (Movie.of, (self.read(),))

    @classmethod
    def of(cls, stack: "Stack | Movie") -> "Movie":
        """A stack that is in memory, as a movie."""
        if isinstance(stack, Movie):
            return stack
        table, heights = stack.frame_table, stack.measured_heights()
        about = (table.pop("times_s", None), stack.source, stack.settings)
        movie = cls(heights.shape, stack.pixel_nm, lambda a, b: heights[a:b], *about, notes=stack.notes, table=table)
        return replace(movie, recorded=stack.recorded or partial(getattr, stack, "history"))

    @cached_property
    def history(self) -> History:
        """Where it came from. For another program's files, asking for it takes a digest of them."""
        return resolved(self.recorded) or self.read().history

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, start: int = 0, stop: int | None = None) -> Stack:
        """The frames from `start` up to `stop`; all of them by default. Those that lack data are left out."""
        start, stop, _ = slice(start, stop).indices(len(self))
        heights, mended_pixels, missing = self.read_mended(start, stop)
        table: dict[str, Any] = {name: column[start:stop] for name, column in self.table.items()}
        incomplete = np.zeros(len(heights), bool) if missing is None else lacks_part_of_particle(heights, missing)
        if incomplete.any():
            reasons = table.get("left_out", np.full(len(heights), ""))
            table["left_out"] = np.where(incomplete & (reasons == ""), MISSING_DATA, reasons)
        found = gap_notes(mended_pixels, (start + np.flatnonzero(incomplete)).tolist(), LEFT_OUT_OF_MAPS)
        notes = tuple(dict.fromkeys(self.notes + found))
        times_s = None if self.times_s is None else self.times_s[start:stop]
        table |= {"missing": missing, "recorded": after_taking(self.recorded, slice(start, stop), len(self))}
        return Stack(heights, self.pixel_nm, times_s, self.source, self.settings, notes, **table)

    def read_mended(self, start: int, stop: int) -> Mended:
        """Those frames on square pixels, with isolated pixels mended and larger gaps marked."""
        with naming(self.source):
            limits.STACK_PIXELS.check((stop - start) * self.shape[1] * self.shape[2])
        if len(pieces := list(runs(self.shape, start, stop))) == 1:
            return self._mended_run(start, stop)
        heights, pixels, missing = np.empty((max(stop - start, 0), *self.shape[1:]), np.float32), 0, None
        for first, last in pieces:
            piece, where = self._mended_run(first, last), slice(first - start, last - start)
            heights[where], pixels = piece.heights, pixels + piece.pixels
            if piece.missing is not None:
                missing = np.zeros(heights.shape, bool) if missing is None else missing
                missing[where] = piece.missing
        return Mended(heights, pixels, missing)

    def _mended_run(self, start: int, stop: int) -> Mended:
        heights, pixels, missing = mend(self.read_heights(start, stop))
        if missing is not None:
            missing = self.on_square_pixels(missing.astype(np.float32)) > 0
        return Mended(self.on_square_pixels(heights), pixels, missing)

    def on_square_pixels(self, stored: np.ndarray) -> np.ndarray:
        """What `read_heights` gave, resampled if its pixels are oblong."""
        if stored.shape[1:] == self.shape[1:]:
            return stored
        return np.stack([cv2.resize(frame, self.shape[:0:-1], interpolation=cv2.INTER_LINEAR) for frame in stored])

    def chunks(self) -> Iterator[tuple[int, Stack]]:
        """The whole movie in pieces of a few megabytes, each with the number of its first frame."""
        return ((start, self.read(start, stop)) for start, stop in runs(self.shape, 0, len(self)))

    def take(self, frames: np.ndarray) -> "Movie":
        """The frames with these numbers, in this order, still unread."""

        def read_heights(start: int, stop: int) -> np.ndarray:
            wanted = frames[start:stop]
            pieces = np.split(wanted, np.flatnonzero(np.diff(wanted) != 1) + 1)
            return np.concatenate([self.read_heights(int(run[0]), int(run[-1]) + 1) for run in pieces])

        shape, times_s = (len(frames), *self.shape[1:]), None if self.times_s is None else self.times_s[frames]
        table = {name: column[frames] for name, column in self.table.items()}
        taken = replace(self, shape=shape, read_heights=read_heights, times_s=times_s, reopen=None, table=table)
        return replace(taken, recorded=after_taking(self.recorded, frames, len(self)))


def runs(shape: Sequence[int], start: int, stop: int) -> Iterator[tuple[int, int]]:
    """The frames from `start` up to `stop`, as (start, stop) of pieces of a few megabytes."""
    step = max(1, _CHUNK_PIXELS // (shape[1] * shape[2]))
    return ((first, min(first + step, stop)) for first in range(start, stop, step))
