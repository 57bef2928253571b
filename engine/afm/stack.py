"""The AFM half's central type."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from engine.afm.recorded import MEAN, Recorded, after_taking, made_from, resolved
from engine.errors import InputError, require_positive
from engine.history import History, Origin
from engine.storing.fingerprint import fingerprint

PER_FRAME = ("times_s", "particles", "movie_frames", "left_out")


@dataclass(frozen=True, eq=False)
class Stack:
    """Height images on square pixels.

    Attributes
    ----------
    heights : ndarray, shape (frame, y, x)
        float32, nm. Row 0 is the lowest y. A single image becomes a stack of one frame.
    pixel_nm : float
        Side of a pixel.
    times_s : ndarray, shape (frame,), optional
        When each frame was taken.
    source : str
        Where it came from, for people: a file's name, never its folder.
    settings : mapping
        What made it, as plain values; saved with it.
    notes : tuple of str
        What the user should be told about how it was read, such as pixels that were mended.
    particles, movie_frames : ndarray of int, shape (frame,), optional
        Which particle each frame shows, and which frame of the movie it was cut from.
    left_out : ndarray of str, shape (frame,), optional
        Why a frame stays out of maps and states; empty for one that is used.
    missing : ndarray of bool, shape (frame, y, x), optional
        Where nothing was measured, if anywhere. `heights` holds stand-ins there, and such a frame is left out.
    recorded : History, or a function that gives it, optional
        Read it as `history`, and set it with `with_history`.
    """

    heights: np.ndarray
    pixel_nm: float
    times_s: np.ndarray | None = None
    source: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    particles: np.ndarray | None = None
    movie_frames: np.ndarray | None = None
    left_out: np.ndarray | None = None
    missing: np.ndarray | None = None
    recorded: Recorded = None

    def __post_init__(self) -> None:
        heights = np.ascontiguousarray(self.heights, dtype=np.float32)
        if heights.ndim == 2:
            heights = heights[None]
        if heights.ndim != 3 or heights.size == 0:
            raise InputError(f"heights must be (frame, y, x) and not empty, got shape {heights.shape}.")
        require_positive(pixel_nm=self.pixel_nm)
        for name, column in self.frame_table.items():
            if len(column) != len(heights):
                raise InputError(f"{name} has {len(column)} entries for {len(heights)} frames.")
        if self.missing is not None and self.missing.shape != heights.shape:
            raise InputError(f"missing has shape {self.missing.shape}, and heights {heights.shape}.")
        object.__setattr__(self, "heights", heights)
        object.__setattr__(self, "pixel_nm", float(self.pixel_nm))

    def __len__(self) -> int:
        return len(self.heights)

    def __getstate__(self) -> dict[str, Any]:
        # Another process may lack the files, or the larger stack, that the history is still to be worked out from.
        return {**vars(self), "recorded": resolved(self.recorded)}

    @cached_property
    def history(self) -> History:
        """Where it came from. That of a stack which was built from arrays starts at their content."""
        if history := resolved(self.recorded):
            return history
        return History.start(Origin(self.source or "stack", fingerprint(self.heights, self.pixel_nm)[:16]))

    def with_history(self, history: History) -> "Stack":
        return replace(self, recorded=history)

    @property
    def frame_table(self) -> dict[str, np.ndarray]:
        """The columns of `PER_FRAME` that are known."""
        return {name: np.asarray(column) for name in PER_FRAME if (column := getattr(self, name)) is not None}

    @property
    def usable(self) -> np.ndarray:
        """A mask of the frames that are not left out."""
        return np.ones(len(self), bool) if self.left_out is None else np.asarray(self.left_out) == ""

    @property
    def frame_counts(self) -> dict[str, Any]:
        """For a history: how many `frames` are used, and how many are `left_out` for each reason."""
        reasons = Counter(() if self.left_out is None else np.asarray(self.left_out)[~self.usable].tolist())
        return {"frames": len(self) - reasons.total(), "left_out": dict(reasons.most_common())}

    def measured_heights(self) -> np.ndarray:
        """The heights, with NaN where nothing was measured."""
        return self.heights if self.missing is None else np.where(self.missing, np.float32(np.nan), self.heights)

    def take(self, frames: np.ndarray | slice) -> "Stack":
        """The frames chosen by indices, a mask or a slice."""
        columns: dict[str, Any] = {name: column[frames] for name, column in self.frame_table.items()}
        missing = self.missing[frames] if self.missing is not None and self.missing[frames].any() else None
        recorded = after_taking(self.recorded, frames, len(self))
        return replace(self, heights=self.heights[frames], missing=missing, recorded=recorded, **columns)

    def without_left_out(self) -> "Stack":
        """The frames that maps and states may use."""
        if (usable := self.usable).all():
            return self
        if not usable.any():
            raise InputError(f"every frame is left out: {self.frame_table['left_out'][0]}.")
        return self.take(usable)

    def as_image(self, heights: np.ndarray, pixel_nm: float | None = None) -> "Stack":
        """An image made from all the frames, such as their mean: of the same source, with no per-frame table."""
        unknown: dict[str, Any] = dict.fromkeys((*PER_FRAME, "missing"))
        return replace(self, heights=heights, pixel_nm=pixel_nm or self.pixel_nm, **unknown)

    def mean(self) -> "Stack":
        """The mean of the usable frames, as a stack of one frame."""
        mean = self.as_image(self.without_left_out().heights.mean(axis=0, dtype=np.float64))
        return replace(mean, recorded=made_from(self, MEAN, **self.frame_counts))
