"""A search index with no length scale: horizontal strips that hold equally many points, each sorted along x."""

from typing import NamedTuple

import numba
import numpy as np

from engine.errors import InputError
from engine.running.turns import out_of_turn

# Wrappers take as long to compile as a small function itself, so those that only kernels call have none for Python.
kernel = numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
helper = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, no_cpython_wrapper=True)

_INFINITE = int(np.float64(np.inf).view(np.int64))
_FEW = 16  # among fewer neighbours, passing a point along all of them costs less than a mispredicted branch
# Where over one point in so many is wanted, sorting all the distances is quicker, as long as they are few.
_LARGE_SHARE, _MOST_PAIRS = 12, 40_000


class Strips(NamedTuple):
    """The sorted positions, the lowest y in each strip, and the points to a strip."""

    x: np.ndarray
    y: np.ndarray
    bottoms: np.ndarray
    size: int


def build_strips(xy: np.ndarray) -> tuple[Strips, np.ndarray]:
    """The index, and each sorted point's row in `xy`."""
    size = int(2 * np.sqrt(len(xy))) + 1
    order = np.argsort(xy[:, 1])
    y = xy[order, 1]
    for value in set(y[size::size][y[size::size] == y[size - 1 : -1 : size]].tolist()):
        run = slice(y.searchsorted(value), y.searchsorted(value, "right"))  # the rows' order must not settle a tie
        order[run] = order[run][np.argsort(xy[order[run], 0])]
    x = np.append(xy[order, 0], np.full(-len(xy) % size, np.inf)).reshape(-1, size)
    along = (np.argsort(x, axis=1) + size * np.arange(len(x))[:, None]).ravel()[: len(xy)]
    x = x.ravel()[along]
    order, bottoms, y = order[along], y[::size].copy(), y[along]
    if len(tied := np.flatnonzero(x[1:] == x[:-1])):
        tied = np.union1d(tied, tied + 1)
        settled = tied[np.lexsort((y[tied], x[tied], tied // size))]
        order[tied], y[tied] = order[settled], y[settled]
    return Strips(x, y, bottoms, size), order


def nearest(strips: Strips, x: np.ndarray, y: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances and sorted places of the `count` points nearest to each (x, y), nearest first.

    There must be so many. A point whose y has been made infinite is passed over.
    """
    apart, around = np.empty((len(x), count)), np.empty((len(x), count), np.int64)
    x, y = (np.require(axis, np.float64, ["C", "W"]) for axis in (x, y))
    if not np.isfinite(x.sum() + y.sum() + strips.bottoms.sum()):  # the search would not end
        raise InputError("xy must hold only finite numbers.")
    with out_of_turn(len(x) * count):
        _nearest(strips, x, y, (1 << len(strips.x).bit_length()) - 1, np.empty(count, np.int64), apart, around)
    return apart, around


def nearest_rows(xy: np.ndarray, places: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """As `nearest`, for points that have no index yet: the distances and the rows of `xy`."""
    if count * _LARGE_SHARE > len(xy) and len(xy) * len(places) <= _MOST_PAIRS:
        squares = (places[:, :1] - xy[:, 0]) ** 2 + (places[:, 1:] - xy[:, 1]) ** 2
        low_bits = (1 << len(xy).bit_length()) - 1
        rows = np.sort(squares.view(np.int64) & ~low_bits | np.arange(len(xy)))[:, :count] & low_bits
        return np.sqrt(np.take_along_axis(squares, rows, axis=1)), rows
    strips, order = build_strips(xy)
    apart, around = nearest(strips, places[:, 0], places[:, 1], count)
    return apart, order[around]


@kernel
def _nearest(
    strips: Strips, x: np.ndarray, y: np.ndarray, low_bits: int, best: np.ndarray, apart: np.ndarray, around: np.ndarray
) -> None:
    """`best` holds the least squared distances in order, as integers whose `low_bits` are the point."""
    xs, ys, bottoms, size = strips
    count, last = len(best), np.uint64(len(best) - 1)
    for probe in range(len(x)):
        here_x, here_y = x[probe], y[probe]
        for place in range(count):
            best[place] = _INFINITE
        below = above = _first(bottoms, np.int64(1), len(bottoms), here_y) - 1
        strip, bound = below, np.int64(_INFINITE)
        while True:
            start = strip * size
            stop = start + size if start + size < len(xs) else len(xs)
            right = _first(xs, start, stop, here_x)
            for side in range(2):
                point, end, step = right - side, start - 1 if side else stop, 1 - 2 * side
                while point != end:
                    dx2 = (xs[np.uint64(point)] - here_x) ** 2
                    if _bits(dx2) >= bound:
                        break
                    key = _bits(dx2 + (ys[np.uint64(point)] - here_y) ** 2) & ~low_bits | point
                    if count < _FEW:
                        for place in range(count):
                            own = best[place]
                            smaller = own ^ ((own ^ key) & ((key - own) >> 63))
                            best[place], key = smaller, own ^ key ^ smaller
                    elif key < best[last]:
                        at = last
                        while at and best[at - np.uint64(1)] > key:
                            best[at] = best[at - np.uint64(1)]
                            at -= np.uint64(1)
                        best[at] = key
                    bound = best[last] & ~low_bits
                    point += step
            down = (here_y - bottoms[below]) ** 2 if below > 0 else np.inf
            up = (bottoms[above + 1] - here_y) ** 2 if above + 1 < len(bottoms) else np.inf
            if _bits(down) >= bound and _bits(up) >= bound:
                break
            below, above = below - (down < up), above + (down >= up)
            strip = below if down < up else above
        for place in range(count):
            found = around[probe, place] = best[place] & low_bits
            apart[probe, place] = np.sqrt((xs[found] - here_x) ** 2 + (ys[found] - here_y) ** 2)


@helper
def _bits(value: float) -> int:
    """Floats from 0 to infinity have the same order as their bits."""
    return int(np.float64(value).view(np.int64))


@helper
def within(strips: Strips, x: float, y: float, radius: float, found: np.ndarray) -> int:
    """List the points within `radius` in `found`, and return their number."""
    xs, ys, bottoms, size = strips
    count, strip = 0, _first(bottoms, np.int64(1), len(bottoms), y - radius) - 1
    while strip < len(bottoms) and bottoms[strip] <= y + radius:
        stop = min((strip + 1) * size, len(xs))
        point = _first(xs, strip * size, stop, x - radius)
        while point < stop and xs[point] <= x + radius:
            if (xs[point] - x) ** 2 + (ys[point] - y) ** 2 <= radius * radius:
                found[count] = point
                count += 1
            point += 1
        strip += 1
    return count


@helper
def _first(values: np.ndarray, low: int, high: int, least: float) -> int:
    """The first place from `low` up to `high` that holds at least `least`. Its steps need no branch."""
    left = high - low
    while left > 1:
        half = left >> 1
        low += half & -int(values[np.uint64(low + half - 1)] < least)
        left -= half
    return low + (left > 0 and values[np.uint64(low)] < least)
