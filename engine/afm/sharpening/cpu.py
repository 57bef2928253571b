"""Kernels that enlarge each frame by bicubic interpolation and find its local maxima.

An enlarged row is stored by phase: first the pixels at `expand * x`, then those at `expand * x + 1`, and so on, each
phase padded to whole lanes. Every load is then contiguous, whatever the expansion.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numba
import numpy as np
from numba.extending import register_jitable

from engine.afm.sharpening.bicubic import Weights, cubic_weights, interpolate
from engine.running.simd import (
    WIDTH,
    Vector,
    count_true,
    first,
    lane_numbers,
    largest,
    load,
    packed,
    spread,
    store,
    where,
)

TALLEST_NM = 1e12
BAND = 8  # rows; with _GROUP frames at a time, their sums stay in the fastest cache
_GROUP = 16
TINY = 1e-30


class Scratch(NamedTuple):
    """One thread's tables and working space, all float32."""

    weights: Weights
    barred: np.ndarray  # per enlarged column: infinite on the border and the padding, where no peak counts
    floors: np.ndarray  # the least height of a peak, for each frame of a group
    padded: np.ndarray  # a band of a frame's rows, with two more pixels on every side
    widened: np.ndarray  # `padded`, enlarged along x
    enlarged: np.ndarray  # the band, with one more row above and below


def scratch_for(band: int, cols: int, expand: int) -> Scratch:
    """Working space for bands of `band` rows."""
    barred = _barred(cols, expand)
    length = len(barred)
    shapes = (_GROUP,), (band + 4, length // expand + 2 * WIDTH), (band + 4, length), (expand * band + 2, length)
    return Scratch(cubic_weights(expand), barred, *map(aligned_zeros, shapes))


@lru_cache(maxsize=128)
def _barred(cols: int, expand: int) -> np.ndarray:
    column = (expand * np.arange(-(-cols // WIDTH) * WIDTH) + np.arange(expand)[:, None]).ravel()
    return np.where((column > 0) & (column < expand * cols - 1), np.float32(0), np.float32(np.inf))


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Zeros that start on a cache line, so that no load straddles two, with room to overrun at each end."""
    size = math.prod(shape)
    room = np.zeros(size + 3 * WIDTH, np.float32)
    start = WIDTH + -room.ctypes.data // 4 % WIDTH
    return room[start : start + size].reshape(shape)


def in_pixel_order(by_phase: np.ndarray, cols: int, expand: int) -> np.ndarray:
    """Enlarged images (..., y, x) from rows stored by phase, given the width before enlarging."""
    *rest, length = by_phase.shape
    images = np.empty((*rest, expand * cols), by_phase.dtype)
    for phase in range(expand):
        images[..., phase::expand] = by_phase[..., phase * length // expand :][..., :cols]
    return images


@numba.njit(cache=True, nogil=True, _nrt=False)
def sum_frames(heights: np.ndarray, scratch: Scratch, sums: np.ndarray) -> bool:
    """Add the enlarged frames to `sums[0]` and their peaks to `sums[1]`; False if a height is unusable."""
    weights, barred, floors, padded, widened, enlarged = scratch
    frames, rows, _ = heights.shape
    expand, band = len(weights), len(padded) - 4
    for group in range(0, frames, _GROUP):
        for frame in range(group, min(group + _GROUP, frames)):
            floors[frame - group] = _floor(heights, frame, expand)
            if not floors[frame - group] > 0:
                return False
        for top in range(0, rows, band):
            count = min(band, rows - top)
            for frame in range(group, min(group + _GROUP, frames)):
                _pad(heights, frame, top, count, padded)
                _widen(padded, count, weights, widened)
                _heighten(widened, top, count, weights, enlarged, sums)
                _add_peaks(enlarged, expand * top, expand * count, expand, barred, floors[frame - group], sums)
    return True


@numba.njit(cache=True, nogil=True)
def list_peaks(heights: np.ndarray, scratch: Scratch, sums: np.ndarray, found: np.ndarray) -> tuple[int, int]:
    """Fill rows of `found` with (frame, column, row, height) in enlarged pixels, while a frame is sure to fit.

    Each peak is moved to the top of the parabolas through its neighbours. `scratch` must hold a whole frame.
    Returns the number of frames, 0 if a height is unusable, and the number of peaks.
    """
    enlarged, expand = scratch.enlarged[1:-1], len(scratch.weights)
    rows, length = enlarged.shape
    step, count = length // expand, 0
    for frame in range(len(heights)):
        if count + enlarged.size > len(found):
            return frame, count
        if not sum_frames(heights[frame : frame + 1], scratch, sums):
            return 0, 0
        for row in range(1, rows - 1):
            for start in range(0, length, WIDTH):
                at = enlarged.size + row * length + start
                peaks, lanes = load(sums, at), lane_numbers()
                store(sums, at, spread(0))
                while count_true(peaks > 0):
                    lane = int(first(packed(lanes, peaks > 0)))
                    peaks = where(lanes > lane, peaks, 0)
                    stored, col = start + lane, (start % step + lane) * expand + start // step
                    left, right = _sides(start, step, length)
                    top = enlarged[row, stored]
                    found[count, 0], found[count, 3] = frame, top
                    found[count, 1] = col + _vertex(enlarged[row, stored + left], top, enlarged[row, stored + right])
                    found[count, 2] = row + _vertex(enlarged[row - 1, stored], top, enlarged[row + 1, stored])
                    count += 1
    return len(heights), count


@register_jitable
def _vertex(before: float, top: float, after: float) -> float:
    return 0.5 * (after - before) / max((top - before) + (top - after), TINY)


@register_jitable
def _sides(col: int, step: int, length: int) -> tuple[int, int]:
    """How far away a stored column's neighbours are. A row's ends wrap into the next, but only for barred pixels."""
    return -step if col >= step else length - step - 1, step if col + step < length else step - length + 1


@register_jitable(forceinline=True)
def _floor(heights: np.ndarray, frame: int, expand: int) -> float:
    """The least height of a peak in a frame, or 0 if a height is unusable."""
    _, rows, cols = heights.shape
    low = high = total = spread(heights[frame, 0, 0])
    at, end = frame * rows * cols, (frame + 1) * rows * cols
    while at < end:
        if at + WIDTH <= end:
            values, at = load(heights, at), at + WIDTH
        else:
            values, at = spread(heights.flat[at]), at + 1
        low, high, total = min(low, values), max(high, values), total + abs(values)
    if count_true(total < TALLEST_NM * rows * cols) < WIDTH:
        return 0.0
    # A frame's lowest level is no peak; but beside any feature, interpolation dips under that level.
    lowest = -largest(0 - low)
    return np.inf if lowest == largest(high) else max(lowest * (1 + 1e-7) if expand == 1 else 0.0, TINY)


@register_jitable(forceinline=True)
def _pad(heights: np.ndarray, frame: int, top: int, count: int, padded: np.ndarray) -> None:
    """Copy `count` rows of a frame from `top` on, repeating the frame's edges."""
    _, rows, cols = heights.shape
    for row in range(count + 4):
        source = min(max(top + row - 2, 0), rows - 1)
        start, target = (frame * rows + source) * cols, row * padded.shape[1]
        store(padded, target, spread(heights[frame, source, 0]))
        col = 0
        while col < cols:
            if start + col + WIDTH <= heights.size:
                store(padded, target + 2 + col, load(heights, start + col))
                col += WIDTH
            else:
                padded[row, 2 + col] = heights[frame, source, col]
                col += 1
        store(padded, target + 2 + cols, spread(heights[frame, source, cols - 1]))


@register_jitable(forceinline=True)
def _four(array: np.ndarray, at: int, step: int) -> Vector:
    return load(array, at), load(array, at + step), load(array, at + 2 * step), load(array, at + 3 * step)


@register_jitable(forceinline=True)
def _widen(padded: np.ndarray, count: int, weights: Weights, widened: np.ndarray) -> None:
    stride, step = padded.shape[1], widened.shape[1] // len(weights)
    for col in range(0, step, WIDTH):
        at, target = col, col
        while at < (count + 4) * stride:
            five = (*_four(padded, at, 1), load(padded, at + 4))
            for phase in range(len(weights)):
                store(widened, target + phase * step, interpolate(five, weights, phase, True))
            at, target = at + stride, target + widened.shape[1]


@register_jitable(forceinline=True)
def _heighten(
    widened: np.ndarray, top: int, count: int, weights: Weights, enlarged: np.ndarray, sums: np.ndarray
) -> None:
    """Fill `enlarged`, counting heights under zero as zero, and add the band to `sums[0]`."""
    expand, length = len(weights), widened.shape[1]
    to_sums = (expand * top - 1) * length
    for col in range(0, length, WIDTH):
        four = _four(widened, col, length)
        store(enlarged, col, max(interpolate((four[0], *four), weights, expand - 1, False), 0))
        at, target = col + 4 * length, col + length
        while at < (count + 4) * length:
            five = (*four, load(widened, at))
            for phase in range(expand):
                values = max(interpolate(five, weights, phase, False), 0)
                store(enlarged, target, values)
                store(sums, target + to_sums, load(sums, target + to_sums) + values)
                target += length
            four, at = five[1:], at + length
        store(enlarged, target, max(interpolate((*four, four[3]), weights, 0, False), 0))


@register_jitable(forceinline=True)
def _add_peaks(
    enlarged: np.ndarray, top: int, count: int, expand: int, barred: np.ndarray, lowest: float, sums: np.ndarray
) -> None:
    """Add to `sums[1]` each pixel of the band that none of its eight neighbours exceeds, but for the border."""
    _, rows, length = sums.shape
    to_sums = (rows + top - 1) * length
    start, stop = (1 + (top == 0)) * length, (1 + count - (top + count == rows)) * length
    for col in range(0, length, WIDTH):
        left, right = _sides(col, length // expand, length)
        floor = max(load(barred, col), lowest)
        at = start + col
        below = _across(enlarged, at - length, left, right)[1]
        values, beside = _across(enlarged, at, left, right)
        while at < stop:
            values_above, above = _across(enlarged, at + length, left, right)
            peaks = where(values >= max(max(below, beside), max(above, floor)), values, 0)
            store(sums, at + to_sums, load(sums, at + to_sums) + peaks)
            below, beside, values, at = beside, above, values_above, at + length


@register_jitable(forceinline=True)
def _across(enlarged: np.ndarray, at: int, left: int, right: int) -> tuple[Vector, Vector]:
    """Enlarged heights, and the highest of each and its two neighbours in the row."""
    values = load(enlarged, at)
    return values, max(values, max(load(enlarged, at + left), load(enlarged, at + right)))
