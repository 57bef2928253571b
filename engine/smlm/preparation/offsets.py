"""Maps of the offsets between two sets of blinks, in which a shift from one to the other shows as a peak."""

import math
from collections.abc import Sequence
from functools import cache

import numba
import numpy as np

from engine.running.simd import WIDTH, Vector, count_true, load, spread, store
from engine.smlm.preparation.blinks import Blinks

PEAK_FOOT = 0.7  # of its height; what is lower takes no part in its centre
_PEAK_BINS, _SURROUND_BINS = 1.2, 4.0
_PEAK_BLUR, _SURROUND_BLUR = (
    (np.exp(-((np.arange(-int(4 * width), int(4 * width) + 1) / width) ** 2) / 2) / np.sqrt(2 * np.pi) / width).astype(
        "f4"
    )
    for width in (_PEAK_BINS, _SURROUND_BINS)
)


def excess_over_chance(counts: np.ndarray, least: float = -np.inf) -> np.ndarray:
    """By how many standard deviations the counts about each bin of a disc outnumber those around them.

    Values under `least` may be left at 0, which is quicker.
    """
    size = len(counts)
    excess = np.zeros(size * size + WIDTH, np.float32)
    inside, peak_scale, surround_scale = _disc(size // 2)
    counts = np.ascontiguousarray(counts, np.float32)
    peak, surround = (_along_rows(counts, inside, blur) for blur in (_PEAK_BLUR, _SURROUND_BLUR))
    _excess(peak, surround, inside, peak_scale, surround_scale, least, excess)
    return excess[: size * size].reshape(size, size)


@numba.njit(cache=True, nogil=True, _nrt=False)
def _excess(
    peak: np.ndarray,
    surround: np.ndarray,
    inside: np.ndarray,
    peak_scale: np.ndarray,
    surround_scale: np.ndarray,
    least: float,
    excess: np.ndarray,
) -> None:
    """Finish the two blurs, down the columns. On the scale of square roots, chance scatters alike at every density."""
    size, stride = inside.shape
    for i in range(size):
        for j in range(0, size, WIDTH):
            at = i * stride + j
            blurred = _blur_about(peak, at + len(_PEAK_BLUR) // 2 * stride, stride, _PEAK_BLUR)
            high, found = math.sqrt(blurred * load(peak_scale, at) + 3 / 8), spread(0.0)
            if count_true(high >= math.sqrt(3 / 8) + least / 2):
                blurred = _blur_about(surround, at + len(_SURROUND_BLUR) // 2 * stride, stride, _SURROUND_BLUR)
                found = 2 * (high - math.sqrt(blurred * load(surround_scale, at) + 3 / 8)) * load(inside, at)
            store(excess, i * size + j, found)  # what overhangs the row is overwritten by the next


@numba.njit(cache=True, nogil=True)
def _along_rows(counts: np.ndarray, inside: np.ndarray, blur: np.ndarray) -> np.ndarray:
    """The counts inside the disc, blurred along each row, with empty rows above and below for the other axis."""
    (size, stride), reach = inside.shape, len(blur) // 2
    line, blurred = np.zeros(stride + 2 * reach, np.float32), np.zeros((size + 2 * reach) * stride, np.float32)
    for i in range(size):
        for j in range(size):
            line[np.uint32(reach + j)] = counts[i, j] * inside[i, j]
        for j in range(0, size, WIDTH):
            store(blurred, (reach + i) * stride + j, _blur_about(line, reach + j, 1, blur))
    return blurred


@numba.njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def _blur_about(values: np.ndarray, at: int, step: int, blur: np.ndarray) -> Vector:
    reach = len(blur) // 2
    total = blur[reach] * load(values, at)
    for k in range(reach):
        total = total + blur[k] * (load(values, at - (reach - k) * step) + load(values, at + (reach - k) * step))
    return total


def peak_centre(excess: np.ndarray, peak: Sequence[int] | np.ndarray) -> np.ndarray:
    """The middle of the peak whose top is in this bin, in bins from the centre of the map."""
    return np.array(_centroid(np.ascontiguousarray(excess), int(peak[0]), int(peak[1]))) - len(excess) // 2


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _centroid(excess: np.ndarray, row: int, column: int) -> tuple[float, float]:
    floor, reach, rows, columns, total = PEAK_FOOT * excess[row, column], int(_SURROUND_BINS), 0.0, 0.0, 0.0
    for i in range(max(row - reach, 0), min(row + reach + 1, len(excess))):
        for j in range(max(column - reach, 0), min(column + reach + 1, len(excess))):
            height = excess[i, j] - floor
            if height > 0 and (i - row) ** 2 + (j - column) ** 2 < _SURROUND_BINS**2:
                rows, columns, total = rows + i * height, columns + j * height, total + height
    return rows / total, columns / total


@cache
def _disc(radius: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bins within reach, and for each blur what turns it into counts under a peak, allowing for the rim."""
    size = 2 * radius + 1
    down, across = np.arange(size) - radius, np.arange(-(-size // WIDTH) * WIDTH) - radius  # rows of whole vectors
    inside = (np.hypot(across, down[:, None]) < radius - 0.5).astype(np.float32)

    def scale(blur: np.ndarray) -> np.ndarray:
        rows = _along_rows(inside, inside, blur).reshape(-1, len(across))
        covered = sum(weight * rows[k : k + size] for k, weight in enumerate(blur))
        return np.asarray(4 * np.pi * _PEAK_BINS**2 / np.maximum(covered, 0.3), np.float32)

    return inside, scale(_PEAK_BLUR), scale(_SURROUND_BLUR)


def offset_counts(before: Blinks, after: Blinks, reach_nm: float, bin_nm: float, most_pairs: int) -> np.ndarray:
    """Offsets within a channel from `before` to `after`, as (2, x, y): one map for each half of `after`.

    A place counts once however often it blinks, and the halves are tiles, so that no busy spot makes a peak in both.
    """
    (old, old_channels), (new, new_channels) = (_places(each.xy, each.channels, 2 * bin_nm) for each in (before, after))
    # Sorted by channel, then band of y, then x, the partners of a place lie in three runs.
    both = np.hstack([old.T, new.T])
    corner = both.min(axis=1) - 2 * reach_nm
    width, height = both.max(axis=1) + 2 * reach_nm - corner
    old_keys, new_keys = (
        (channels * np.ceil(height / reach_nm) + np.floor((xy[:, 1] - corner[1]) / reach_nm)) * width
        + xy[:, 0]
        - corner[0]
        for xy, channels in ((old, old_channels), (new, new_channels))
    )
    order, new_order = np.argsort(old_keys), np.argsort(new_keys)
    new, new_keys = new[new_order], new_keys[new_order]
    starts, stops = (
        np.searchsorted(old_keys[order], new_keys + width * np.arange(-1, 2)[:, None] + side * reach_nm)
        for side in (-1, 1)
    )
    halves = np.floor(new / (10 * bin_nm)).sum(axis=1).astype(np.int64) & 1
    counts = np.zeros((2, *(2 * round(reach_nm / bin_nm) + 1,) * 2), np.float32)
    _count_runs(old[order], new, halves, starts, stops, 1 + int((stops - starts).sum()) // most_pairs, bin_nm, counts)
    return counts


def _places(xy: np.ndarray, channels: np.ndarray, cell_nm: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean position and the channel of the blinks in each occupied cell."""
    sums, keys, own = np.zeros((len(xy), 3)), np.empty(len(xy), np.int64), np.empty(len(xy), np.int64)
    slots = np.full(2 << (len(xy) + 1).bit_length(), -1, np.int32)
    count = _sum_cells(xy, channels, cell_nm, slots, keys, sums, own)
    return sums[:count, :2] / sums[:count, 2:], own[:count]


@numba.njit(cache=True, nogil=True)
def _sum_cells(
    xy: np.ndarray,
    channels: np.ndarray,
    cell_nm: float,
    slots: np.ndarray,
    keys: np.ndarray,
    sums: np.ndarray,
    own: np.ndarray,
) -> int:
    """`slots` is an open hash table of the cells' numbers. `sums` takes their sums of x and y, and their counts."""
    count = 0
    for i in range(len(xy)):
        x, y = min(max(xy[i, 0], -1e8), 1e8), min(max(xy[i, 1], -1e8), 1e8)
        key = (np.int64(channels[i]) << 48) + (int(np.floor(x / cell_nm)) << 24) + int(np.floor(y / cell_nm))
        slot = (key * 0x5851F42D4C957F2D >> 36) & (len(slots) - 1)
        while slots[slot] >= 0 and keys[slots[slot]] != key:
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            slots[slot], keys[count], own[count] = count, key, channels[i]
            count += 1
        place = slots[slot]
        sums[place, 0] += x
        sums[place, 1] += y
        sums[place, 2] += 1
    return count


@numba.njit(cache=True, nogil=True)
def _count_runs(
    old: np.ndarray,
    new: np.ndarray,
    halves: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    stride: int,
    bin_nm: float,
    counts: np.ndarray,
) -> None:
    size, per_nm = counts.shape[1], 1 / bin_nm
    for i in range(0, len(new), stride):
        for band in range(3):
            for j in range(starts[band, i], stops[band, i]):
                x, y = (new[i, 0] - old[j, 0]) * per_nm + size / 2, (new[i, 1] - old[j, 1]) * per_nm + size / 2
                if 0 <= x < size and 0 <= y < size:
                    counts[halves[i], int(x), int(y)] += 1
