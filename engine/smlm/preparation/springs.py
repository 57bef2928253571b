"""Close pairs of blinks as springs, each as stiff as a Gaussian of its length, and the sums that a drift fit needs."""

from dataclasses import dataclass

import numba
import numpy as np

_REACH_IN_WIDTHS = 3.5
_MOST_TRIED = (192, 96, 48, 24, 12, 6, 3)  # partners of one blink; the first that keeps to the budget is used
_FARTHEST_NM = 1e8
_X_BITS, _BAND_BITS = 28, 26  # of a key that sorts by channel, then band of y, then x in whole nm
_BEYOND_ALL_KEYS = np.full(4, np.iinfo(np.int64).max)
_STEPS, _LARGEST_EXPONENT = 256, 12  # of the table below, which is several times quicker than exp
_GAUSSIAN = np.exp(-(np.arange(_STEPS * _LARGEST_EXPONENT + 1) + 0.5) / _STEPS).astype(np.float32)


@dataclass(frozen=True)
class Pull:
    """What springs do to a curve's knots. Their resistance to a shift averages 0 over chance pairs.

    Attributes
    ----------
    forces : ndarray, shape (knot, 2)
    stiffness, resistance : ndarray, shape (knot, knot)
    noise : float
        The variance of the force, for each unit of stiffness.
    repeats : float
        By how many standard deviations the pairs are closer than chance.
    damping : ndarray, shape (pair,)
        Less say for pairs in a crowd: a spot that blinks a thousand times has a million, but is only one spot.
    """

    forces: np.ndarray
    stiffness: np.ndarray
    resistance: np.ndarray
    noise: float
    repeats: float
    damping: np.ndarray


def close_pairs(xy: np.ndarray, channels: np.ndarray, width_nm: float, most: int) -> tuple[np.ndarray, np.ndarray]:
    """An order that keeps neighbours together, and roughly `most` pairs at most, as places in that order.

    Where there are more, the most crowded blinks keep an even sample of their partners, whenever those came.
    """
    reach_nm = _REACH_IN_WIDTHS * width_nm
    keys = _keys(xy, channels, reach_nm)
    order = np.argsort(keys)
    runs, tried = _runs(np.append(keys[order], _BEYOND_ALL_KEYS), int(reach_nm) + 1)
    each = next((each for each in _MOST_TRIED if np.minimum(tried, each).sum() <= 2 * most), _MOST_TRIED[-1])
    pairs = np.empty((np.minimum(tried, each + 2).sum(), 2), np.uint32)
    return order, pairs[: _pair_runs(xy.take(order, axis=0), runs, 1 + tried // (each + 1), reach_nm, pairs)]


def pull_of(xy: np.ndarray, pairs: np.ndarray, width_nm: float, located: tuple[np.ndarray, ...], knots: int) -> Pull:
    """`located` is each blink's place between the knots, from `Knots.locate`."""
    weights, totals = closeness(xy, pairs, width_nm)
    forces, between = np.zeros((knots, 2)), np.zeros((knots, knots, 2))
    own = np.zeros((len(xy), 4))  # the force along x and y, the stiffness and the resistance
    noise, repeats = _sum_springs(xy, pairs, width_nm, weights, totals, located[0], located[1], own, forces, between)
    stiffness, resistance = (-between[..., kind] - between[..., kind].T for kind in range(2))
    return Pull(forces, stiffness, resistance, noise, repeats, weights)


@numba.njit(cache=True, nogil=True)
def _keys(xy: np.ndarray, channels: np.ndarray, reach: float) -> np.ndarray:
    keys = np.empty(len(xy), np.int64)
    for i in range(len(xy)):
        x, y = (min(max(xy[i, 0], -_FARTHEST_NM), _FARTHEST_NM), min(max(xy[i, 1], -_FARTHEST_NM), _FARTHEST_NM))
        band = (np.int64(channels[i]) << _BAND_BITS) + int((y + _FARTHEST_NM) / reach)
        keys[i] = (band << _X_BITS) + int(x + _FARTHEST_NM)
    return keys


@numba.njit(cache=True, nogil=True)
def _runs(keys: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each blink's later partners end in its own band, and start and end in the next; and how many they are."""
    count = len(keys) - len(_BEYOND_ALL_KEYS)
    runs, tried = np.empty((count, 3), np.int32), np.empty(count, np.int32)
    end = start = stop = np.uint64(0)
    for i in range(count):
        end = _passing(keys, end, keys[i] + reach)
        start = _passing(keys, start, keys[i] + (1 << _X_BITS) - reach - 1)
        stop = _passing(keys, stop, keys[i] + (1 << _X_BITS) + reach)
        runs[i, 0], runs[i, 1], runs[i, 2], tried[i] = end, start, stop, np.int64(end + stop - start) - i - 1
    return runs, tried


@numba.njit(cache=True, nogil=True, _nrt=False)
def _passing(keys: np.ndarray, at: np.uint64, key: int) -> np.uint64:
    """The first place from `at` on with a higher key. Going four at a time leaves few branches to mispredict."""
    while True:
        step = 0
        for ahead in range(4):
            step += keys[at + np.uint64(ahead)] <= key
        at += np.uint64(step)
        if step < 4:
            return at


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _pair_runs(xy: np.ndarray, runs: np.ndarray, strides: np.ndarray, reach: float, pairs: np.ndarray) -> int:
    count = np.uint64(0)
    for i in range(len(xy)):
        x, y, end, gap, stride = xy[i, 0], xy[i, 1], runs[i, 0], runs[i, 1] - runs[i, 0], strides[i]
        place, last = i + 1 + i % stride, runs[i, 2] - gap
        while place < last:
            j = np.uint64(place + gap * (place >= end))
            pairs[count, 0], pairs[count, 1] = i, j
            count += np.uint64((x - xy[j, 0]) ** 2 + (y - xy[j, 1]) ** 2 < reach * reach)
            place += stride
    return int(count)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def closeness(xy: np.ndarray, pairs: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian of each pair's distance, and its sum for each point, counting the point itself as 1."""
    weights, totals = np.empty(len(pairs), np.float32), np.ones(len(xy), np.float32)
    scale = _STEPS / (2 * width * width)
    for k in range(len(pairs)):
        i, j = pairs[k, 0], pairs[k, 1]
        step = scale * ((xy[i, 0] - xy[j, 0]) ** 2 + (xy[i, 1] - xy[j, 1]) ** 2)
        weights[k] = weight = _GAUSSIAN[np.uint32(step if step < len(_GAUSSIAN) else len(_GAUSSIAN) - 1)]
        totals[i] += weight
        totals[j] += weight
    return weights, totals


@numba.njit(cache=True, nogil=True)
def count_lengths(
    xy: np.ndarray, pairs: np.ndarray, weights: np.ndarray, every: int, bins_per_nm: float, counts: np.ndarray
) -> None:
    """Add the weight of one pair in `every` to a histogram of their lengths."""
    for k in range(0, len(pairs), every):
        i, j = pairs[k, 0], pairs[k, 1]
        place = np.sqrt((xy[i, 0] - xy[j, 0]) ** 2 + (xy[i, 1] - xy[j, 1]) ** 2) * bins_per_nm
        if place < len(counts):
            counts[np.uint32(place)] += weights[k]


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"}, _nrt=False)
def _sum_springs(
    xy: np.ndarray,
    pairs: np.ndarray,
    width: float,
    weights: np.ndarray,
    totals: np.ndarray,
    before: np.ndarray,
    share: np.ndarray,
    own: np.ndarray,
    forces: np.ndarray,
    between: np.ndarray,
) -> tuple[float, float]:
    """Fill `forces` and `between`, turn `weights` into each pair's damping, and return `noise` and `repeats`."""
    scale, chance, one = 1 / (2 * width * width), 0.0, np.float32(1)
    for k in range(len(pairs)):
        i, j = pairs[k, 0], pairs[k, 1]
        root = np.sqrt((totals[i] - weights[k] + one) * (totals[j] - weights[k] + one))
        damping = one / (root * np.sqrt(root))
        stiff, weights[k] = np.float64(weights[k] * damping), damping
        dx, dy = xy[i, 0] - xy[j, 0], xy[i, 1] - xy[j, 1]
        resisting = stiff * (1 - scale * (dx * dx + dy * dy))
        for blink, sign in ((i, 1.0), (j, -1.0)):
            own[blink, 0] += sign * stiff * dx
            own[blink, 1] += sign * stiff * dy
            own[blink, 2] += stiff
            own[blink, 3] += resisting
        _spread(between, before[i], before[j], share[i], share[j], stiff, resisting)
        chance += resisting * resisting
    squares = stiffness = resistance = 0.0
    for i in range(len(xy)):
        _spread(between, before[i], before[i], share[i], share[i], -own[i, 2] / 2, -own[i, 3] / 2)
        for axis in range(2):
            forces[before[i], axis] += (1 - share[i]) * own[i, axis]
            forces[before[i] + 1, axis] += share[i] * own[i, axis]
            squares += own[i, axis] ** 2
        stiffness, resistance = stiffness + own[i, 2], resistance + own[i, 3]
    return squares / (2 * stiffness + 1e-12) + 1e-4, resistance / 2 / np.sqrt(chance + 1e-12)


@numba.njit(cache=True, nogil=True, fastmath={"contract"}, forceinline=True, _nrt=False)
def _spread(
    between: np.ndarray, row: int, column: int, late_row: float, late_column: float, stiff: float, resisting: float
) -> None:
    """Share a spring among the two knots on either side of each of its ends."""
    for down in range(2):
        for across in range(2):
            part = (late_row if down else 1 - late_row) * (late_column if across else 1 - late_column)
            between[np.uint32(row + down), np.uint32(column + across), 0] += part * stiff
            between[np.uint32(row + down), np.uint32(column + across), 1] += part * resisting
