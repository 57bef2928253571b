"""Missing values, such as dropped pixels, the rest of a stopped scan or the border left by an alignment."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from engine.afm.noise import noise_nm

MISSING_DATA = "missing data"  # why a frame is left out
_LARGEST_MENDED = 3  # pixels that touch; a larger hole could hide a feature
_MOST_MENDED_SHARE = 0.05  # of a frame; past it, the frame is too much of a guess
_MOST_RANGES = 12
_CORE = 0.3  # of a side from each edge; a gap that reaches further in is no margin
_OUTLINE = 0.25  # of its height: a particle's foot
_CLEAR_OF_NOISE = 3.0  # times the noise, which smoothed noise alone does not reach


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
        if _fill_straight_margin(heights[frame], known[frame]):
            continue
        heights[frame] = _filled(np.where(known[frame], heights[frame], np.nan), known[frame])
        _, holes = cv2.connectedComponents(missing[frame].astype(np.uint8))
        is_isolated = missing[frame] & (np.bincount(holes.ravel()) <= _LARGEST_MENDED)[holes]
        if (count := int(is_isolated.sum())) <= max(_MOST_MENDED_SHARE * holes.size, 1):
            missing[frame] &= ~is_isolated
            pixels += count
    return Mended(heights, pixels, missing if missing.any() else None)


def is_margin(missing: np.ndarray) -> bool:
    """Whether a frame's gaps all lie along its edges, as an alignment leaves them."""
    rows, columns = (int(_CORE * side) for side in missing.shape)
    if not missing.any() or missing[rows : len(missing) - rows, columns : missing.shape[1] - columns].any():
        return False
    joined_to_the_edge = np.pad(missing, 1, constant_values=True).view(np.uint8)
    return bool(cv2.connectedComponents(joined_to_the_edge)[0] == 2)


def lacks_part_of_particle(heights: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """For each frame, whether it has a gap other than a margin that stays clear of the particle in its middle."""
    lacks = missing.any(axis=(1, 2))
    for frame in np.flatnonzero(lacks):
        if min(missing.shape[1:]) < 8 or not is_margin(gap := missing[frame]):
            continue
        smooth = cv2.GaussianBlur(heights[frame], (0, 0), 1.0)
        support, rows, columns = np.quantile(smooth[~gap], 0.25), *(side // 4 for side in gap.shape)
        _, top, _, (x, y) = cv2.minMaxLoc(smooth[rows:-rows, columns:-columns])
        if top - support > _CLEAR_OF_NOISE * noise_nm(heights[frame, rows:-rows, columns:-columns]):
            parts = cv2.connectedComponents((smooth > support + _OUTLINE * (top - support)).view(np.uint8))[1]
            lacks[frame] = (parts[_and_beside(gap)] == parts[y + rows, x + columns]).any()
    return lacks


def _and_beside(mask: np.ndarray) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), np.ones((3, 3), np.uint8)) > 0


def _fill_straight_margin(image: np.ndarray, known: np.ndarray) -> bool:
    """If only whole rows and columns along the edges are missing, give them the height of the rim beside them."""
    rows, columns = np.flatnonzero(known.any(axis=1)), np.flatnonzero(known.any(axis=0))
    inside = image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    if inside.size != np.count_nonzero(known) or image.size - inside.size <= _LARGEST_MENDED or not is_margin(~known):
        return False
    image[~known] = np.median(np.append(inside[[0, -1]], inside[:, [0, -1]]))
    return True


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
