"""Terraces whose edge runs nearly along the scan lines, so that levelling by line takes the step for an offset.

The few lines that cross such an edge show both levels, and so the height of the step.
"""

import cv2
import numpy as np

_FEWEST_LINES = 3  # a tip that jumps in mid-line gives one line with two levels
_WIDEST_PARTICLE = 0.2  # of a line; what is wider counts as a level
_LEAST_ADVANCE = 0.3  # of a line, by which the upper level gains or loses ground while the edge is crossed
_COMPARED_LINES = 12
_MOST_COLUMNS = 128


def restore_terraces(image: np.ndarray, raw: np.ndarray, tolerance: float) -> None:
    """In a levelled frame, in place, give each such step its own height. `tolerance` is a flat level's thickness."""
    step = -(-image.shape[1] // _MOST_COLUMNS)
    smooth = cv2.blur(image, (3 * step, 1))[:, ::step]
    levels = cv2.morphologyEx(
        smooth, cv2.MORPH_OPEN, np.ones((1, int(_WIDEST_PARTICLE * smooth.shape[1]) | 1), np.uint8)
    )
    lows, highs = levels.min(axis=1), levels.max(axis=1)
    crossings = np.flatnonzero(np.diff(highs - lows > 1.5 * tolerance, prepend=False, append=False)).reshape(-1, 2)
    for start, stop in crossings.tolist():
        if stop - start < _FEWEST_LINES or start < 2 or stop > len(image) - 2:
            continue
        rises = highs[start:stop] - lows[start:stop]
        upper_share = (levels[start:stop].mean(axis=1) - lows[start:stop]) / rises
        # A patch or a hole ends as it began.
        if abs(advance := upper_share[-1] - upper_share[0]) < _LEAST_ADVANCE:
            continue
        lower, upper = (_level_near(smooth[start:stop], each[start:stop], tolerance) for each in (lows, highs))
        height = float(np.median((upper - lower)[rises > rises.max() - tolerance]))
        before, after = slice(max(start - _COMPARED_LINES, 0), start - 1), slice(stop + 1, stop + _COMPARED_LINES)
        offsets = (raw[:, ::step] - image[:, ::step]).mean(axis=1)
        first, last = (float(np.median(_level_near(smooth[each], lows[each], tolerance))) for each in (before, after))
        # The heights as measured must bear the step out.
        if np.sign(advance) * (_jump(offsets, before, after) + last - first) < height / 3:
            continue
        base = first if advance > 0 else first - height
        shifts = np.empty(len(image) - start, np.float32)
        shifts[: stop - start] = np.where(upper_share < 0.5, base - lower, base + height - upper)
        shifts[stop - start :] = first + np.sign(advance) * height - last
        for each in (image, smooth, levels):
            each[start:] += shifts[:, None]
        lows, highs = levels.min(axis=1), levels.max(axis=1)


def _level_near(lines: np.ndarray, guesses: np.ndarray, tolerance: float) -> np.ndarray:
    """For each line, the mean of its heights near a guess."""
    near = np.abs(lines - guesses[:, None]) <= tolerance
    return (lines * near).sum(axis=1) / np.maximum(near.sum(axis=1), 1)


def _jump(offsets: np.ndarray, before: slice, after: slice) -> float:
    """How much higher the later lines' offsets are, beyond the tilt from line to line."""
    lag = max(len(offsets) // 16, 1)
    untilted = offsets - np.median(offsets[lag:] - offsets[:-lag]) / lag * np.arange(len(offsets))
    return float(np.median(untilted[after]) - np.median(untilted[before]))
