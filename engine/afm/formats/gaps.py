"""Missing values, such as dropped pixels, the rest of a stopped scan or the border left by an alignment."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

MISSING_DATA = "missing data"  # why a frame is left out
_LARGEST_MENDED = 3  # pixels that touch; a larger hole could hide a feature
_MOST_MENDED_SHARE = 0.05  # of a frame; past it, the frame is too much of a guess
_MOST_RANGES = 12


class Mended(NamedTuple):
    """Finite `heights`, how many isolated `pixels` were mended, and a mask of what is still `missing`, if any."""

    heights: np.ndarray
    pixels: int
    missing: np.ndarray | None


def mend(heights: np.ndarray) -> Mended:
    """Mend the isolated pixels of (frame, y, x) images, and mark larger gaps. Those get values only to be drawn."""
    if (known := np.isfinite(heights)).all():
        return Mended(heights, 0, None)
    heights, missing, pixels = heights.copy(), ~known, 0
    for frame in np.flatnonzero(missing.any(axis=(1, 2))):
        if not known[frame].any():
            heights[frame] = 0.0
            continue
        heights[frame] = _filled(np.where(known[frame], heights[frame], np.nan), known[frame])
        _, holes = cv2.connectedComponents(missing[frame].astype(np.uint8))
        is_isolated = missing[frame] & (np.bincount(holes.ravel()) <= _LARGEST_MENDED)[holes]
        if (count := int(is_isolated.sum())) <= max(_MOST_MENDED_SHARE * holes.size, 1):
            missing[frame] &= ~is_isolated
            pixels += count
    return Mended(heights, pixels, missing if missing.any() else None)


def gap_notes(mended_pixels: int, incomplete: Sequence[int], outcome: str) -> tuple[str, ...]:
    """Sentences on the pixels that were mended, and on the `incomplete` frames and what becomes of them."""
    notes = []
    if mended_pixels:
        pixels = (
            "1 isolated missing pixel was" if mended_pixels == 1 else f"{mended_pixels:,} isolated missing pixels were"
        )
        notes.append(f"{pixels} mended from the scan line.")
    if len(incomplete):
        notes.append(f"Data are missing in frame{'s' * (len(incomplete) > 1)} {frame_ranges(incomplete)}: {outcome}.")
    return tuple(notes)


def frame_ranges(frames: Iterable[int]) -> str:
    """Frame numbers for people, as in "3, 22-31"."""
    numbers = np.array(sorted(frames))
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    listed = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_MOST_RANGES])
    return f"{listed} and more" if len(runs) > _MOST_RANGES else listed


def _filled(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    rows, columns = (np.arange(side) for side in image.shape)
    lag = max(1, len(columns) // 8)
    rises = (image[:, lag:] - image[:, :-lag])[:: max(1, len(rows) // 32)]
    tilt = columns * (np.nanmedian(rises) / lag if np.isfinite(rises).any() else 0.0)
    flat, seen = image - tilt, np.flatnonzero(known.any(axis=1))
    for row in seen[~known[seen].all(axis=1)]:
        values = flat[row, known[row]]
        ends = (np.sort(end)[len(end) // 2] for end in (values[:lag], values[-lag:]))
        flat[row] = np.interp(columns, columns[known[row]], values, *ends)
    if len(seen) < len(rows):
        missing = np.setdiff1d(rows, seen)
        flat[missing] = np.interp(missing, seen, np.median(flat[seen], axis=1))[:, None]
    return np.where(known, image, flat + tilt)
