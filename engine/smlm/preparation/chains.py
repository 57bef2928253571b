"""Neighbour searches that take points one after another, as they come in time.

Each cell of a hashed grid chains its points from the newest back. A search follows only so many links, so a bead
with 100,000 localisations on one spot costs no more than any other 100,000 rows.
"""

import numba
import numpy as np

_MOST_LINKS_FOLLOWED = 256
_POINTS_AT_ONCE = 256
_POSITIONS_REMEMBERED = 8  # a track's position is the mean of about this many rows, so that it follows a drifting bead


@numba.njit(cache=True, nogil=True, inline="always")
def _cell(position: float, per_nm: float) -> int:
    return int(np.floor(min(max(position * per_nm, -1e15), 1e15)))


@numba.njit(cache=True, nogil=True, inline="always")
def _slot(column: int, row: int, channel: int, slots: int) -> np.uint32:
    return np.uint32((column + 1_103_515_245 * row + 461_845_907 * channel) & (slots - 1))


def _empty_slots(points: float) -> np.ndarray:
    return np.full(1 << int(np.clip(np.log2(4 * points + 1) + 1, 10, 23)), -1, np.int32)


def link_tracks(
    x: np.ndarray, y: np.ndarray, frames: np.ndarray, channels: np.ndarray, radius_nm: float, frames_apart: int
) -> np.ndarray:
    """Number the rows that are one emitter seen in successive frames, in the order of each track's start.

    A row joins the nearest track of its channel that is within `radius_nm` and was last seen 1 to `frames_apart`
    frames earlier. Two rows of one frame are never one emitter.
    """
    if np.any(frames[1:] < frames[:-1]):
        order, tracks = np.argsort(frames, kind="stable").astype(np.int32), np.empty(len(x), np.int32)
        tracks[order] = _link_in_order(x[order], y[order], frames[order], channels[order], radius_nm, frames_apart)
        return tracks
    return _link_in_order(x.copy(), y.copy(), frames, channels, radius_nm, frames_apart)


def _link_in_order(
    x: np.ndarray, y: np.ndarray, frames: np.ndarray, channels: np.ndarray, radius_nm: float, frames_apart: int
) -> np.ndarray:
    """`x` and `y` are overwritten with the tracks' running positions."""
    starts = np.r_[0, np.flatnonzero(frames[1:] != frames[:-1]) + 1, len(x)] if len(x) else np.zeros(1, int)
    busy = frames[starts[:-1]].astype(np.int64)
    earliest = starts[np.searchsorted(busy, busy - frames_apart)]
    newest = _empty_slots(len(x) * min(1, 8 * (frames_apart + 1) / len(starts)))
    tracks, older, seen = np.empty(len(x), np.int32), np.empty(len(x), np.int32), np.empty(len(x), np.uint8)
    x, y, channels = x.astype(np.float64, copy=False), y.astype(np.float64, copy=False), channels.astype(np.int32)
    _link(x, y, channels, starts, earliest, float(radius_nm), newest, older, seen, tracks)
    return tracks


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _link(
    x: np.ndarray,
    y: np.ndarray,
    channels: np.ndarray,
    starts: np.ndarray,
    earliest: np.ndarray,
    radius: float,
    newest: np.ndarray,
    older: np.ndarray,
    seen: np.ndarray,
    tracks: np.ndarray,
) -> None:
    """Each frame's rows begin at `starts`, and may continue those from `earliest` on.

    `seen` counts the rows behind a track's last row, and is 0 for a row that another has continued.
    """
    per_nm, count = 0.5 / radius, 0  # cells two radii wide: four of them cover the circle
    for frame in range(len(earliest)):
        start, first = starts[frame], earliest[frame]
        for i in range(np.uint32(start), np.uint32(starts[frame + 1])):
            at_x, at_y, channel = x[i], y[i], channels[i]
            left, bottom = _cell(at_x - radius, per_nm), _cell(at_y - radius, per_nm)
            best, nearest = -1, radius * radius
            for corner in range(4):
                j, links = newest[_slot(left + (corner & 1), bottom + (corner >> 1), channel, len(newest))], 0
                while j >= first and links < _MOST_LINKS_FOLLOWED:
                    k = np.uint32(j)
                    squared = (at_x - x[k]) ** 2 + (at_y - y[k]) ** 2
                    if (squared <= nearest) & (seen[k] > 0) & (j < start) & (channels[k] == channel):
                        best, nearest = j, squared
                    j, links = older[k], links + 1
            if best < 0:
                tracks[i], seen[i] = count, 1
                count += 1
            else:
                k = np.uint32(best)
                rows = min(seen[k] + 1, _POSITIONS_REMEMBERED)
                tracks[i], seen[i], seen[k] = tracks[k], rows, 0
                x[i], y[i] = at_x, at_y = x[k] + (at_x - x[k]) / rows, y[k] + (at_y - y[k]) / rows
            slot = _slot(_cell(at_x, per_nm), _cell(at_y, per_nm), channel, len(newest))
            older[i], newest[slot] = newest[slot], i


class GrowingGrid:
    """Points that are added in order, and can be paired with the points of their channel added before them.

    `xy` is kept, not copied: a point may be moved until it is added.
    """

    def __init__(self, xy: np.ndarray, channels: np.ndarray, cell_nm: float) -> None:
        self._grid = (xy, channels, 1 / cell_nm, _empty_slots(len(xy)), np.empty(len(xy), np.int32))

    def add(self, start: int, stop: int) -> None:
        _pair(*self._grid, start, stop, 1, 0.0, 0, True, np.empty((0, 2), np.int32))

    def pairs(
        self, start: int, stop: int, reach_nm: float, *, per_cell: int, most: int, every: int = 1, adding: bool = False
    ) -> np.ndarray:
        """Pairs (point, earlier point) within reach, for one point in `every`, taking each cell's `per_cell` newest."""
        found = np.empty((most, 2), np.int32)
        count = _pair(*self._grid, start, stop, every, float(reach_nm), per_cell, adding, found)
        return found[:count]


@numba.njit(cache=True, nogil=True)
def _pair(
    xy: np.ndarray,
    channels: np.ndarray,
    per_nm: float,
    newest: np.ndarray,
    older: np.ndarray,
    start: int,
    stop: int,
    every: int,
    reach: float,
    per_cell: int,
    adding: bool,
    found: np.ndarray,
) -> int:
    """The chains of many points are followed together, a link at a time, which leaves no branch to mispredict."""
    side = int(2 * reach * per_nm) + 3  # cells, with one to spare for rounding
    points, links = (
        np.empty(_POINTS_AT_ONCE * side * side, np.uint32),
        np.empty(_POINTS_AT_ONCE * side * side, np.int32),
    )
    count = np.uint32(0)
    for first in range(start, stop, every * _POINTS_AT_ONCE):
        chains = np.uint32(0)
        for i in range(first, min(first + every * _POINTS_AT_ONCE, stop), every):
            x, y, channel = xy[i, 0], xy[i, 1], channels[i]
            if per_cell:
                left, right = _cell(x - reach, per_nm), _cell(x + reach, per_nm)
                for row in range(_cell(y - reach, per_nm), _cell(y + reach, per_nm) + 1):
                    for column in range(left, right + 1):
                        points[chains], links[chains] = i, newest[_slot(column, row, channel, len(newest))]
                        chains = np.uint32(chains + (links[chains] >= 0))
            if adding:
                slot = _slot(_cell(x, per_nm), _cell(y, per_nm), channel, len(newest))
                older[i], newest[slot] = newest[slot], i
        for _ in range(per_cell):
            left_over = np.uint32(0)
            for chain in range(chains):
                if count == len(found):
                    return int(count)
                point, j = points[chain], np.uint32(links[chain])
                found[count, 0], found[count, 1] = point, j
                close = (xy[point, 0] - xy[j, 0]) ** 2 + (xy[point, 1] - xy[j, 1]) ** 2 < reach * reach
                count = np.uint32(count + (close & (channels[j] == channels[point])))
                points[left_over], links[left_over] = point, older[j]
                left_over = np.uint32(left_over + (older[j] >= 0))
            chains = left_over
    return int(count)
