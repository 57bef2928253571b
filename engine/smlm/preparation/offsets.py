"""Maps of the offsets between two sets of blinks, in which a shift from one to the other shows as a peak."""

from functools import cache

import numba
import numpy as np
import pandas as pd

from engine.smlm.preparation.blinks import Blinks

_PEAK_BINS, _SURROUND_BINS = 1.2, 4.0


def excess_over_chance(counts: np.ndarray) -> np.ndarray:
    """By how many standard deviations the counts about each bin of a disc outnumber those around them."""
    inside, blurs, coverage = _disc(len(counts) // 2)
    peak, surround = blurs @ (counts * inside).astype(np.float32) @ blurs / coverage
    # On the scale of square roots, chance counts scatter alike at every density.
    bins = 4 * np.pi * _PEAK_BINS**2
    return np.asarray(2 * (np.sqrt(bins * peak + 3 / 8) - np.sqrt(bins * surround + 3 / 8)) * inside)


def peak_centre(excess: np.ndarray, peak: np.ndarray) -> np.ndarray:
    """The middle of the peak whose top is in this bin, in bins from the centre of the map."""
    floor = 0.7 * excess[*peak]
    top = np.argwhere(excess > floor)
    top = top[np.hypot(*(top - peak).T) < _SURROUND_BINS]
    return np.asarray(np.average(top, axis=0, weights=excess[*top.T] - floor) - len(excess) // 2)


@cache
def _disc(radius: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bins within reach, the two blurs as matrices, and the share of each blur that falls on those bins."""
    bins = np.arange(-radius, radius + 1)
    inside = np.hypot(bins, bins[:, None]) < radius - 0.5
    widths = np.array([_PEAK_BINS, _SURROUND_BINS])[:, None, None]
    apart = np.abs(bins - bins[:, None]) / widths
    blurs = (np.exp(-(apart**2) / 2) * (apart <= 4) / (np.sqrt(2 * np.pi) * widths)).astype(np.float32)
    return inside, blurs, np.maximum(blurs @ inside.astype(np.float32) @ blurs, 0.3)


def offset_counts(before: Blinks, after: Blinks, reach_nm: float, bin_nm: float, most_pairs: int) -> np.ndarray:
    """Offsets within a channel from `before` to `after`, as (2, x, y): one map for each half of `after`.

    A place counts once however often it blinks, and the halves are tiles, so that no busy spot makes a peak in both.
    """
    (old, old_channels), (new, new_channels) = (_places(blinks, 2 * bin_nm) for blinks in (before, after))
    # Sorted by channel, then band of y, then x, the partners of a place lie in three runs.
    corner = np.minimum(old.min(axis=0), new.min(axis=0)) - 2 * reach_nm
    width, height = np.maximum(old.max(axis=0), new.max(axis=0)) + 2 * reach_nm - corner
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


def _places(blinks: Blinks, cell_nm: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean position and the channel of the blinks in each occupied cell."""
    xy = np.clip(blinks.xy, -1e8, 1e8)
    column, row = np.floor(xy / cell_nm).astype(np.int64).T
    keys = (blinks.channels.astype(np.int64) << 48) + (column << 24) + row
    cells, places = pd.factorize(keys)
    counts = np.bincount(cells)
    return np.column_stack([np.bincount(cells, axis) / counts for axis in xy.T]), (places + (1 << 47)) >> 48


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
