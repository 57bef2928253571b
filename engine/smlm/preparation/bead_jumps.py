"""Stage jumps from beads: their tracks all end at once, and resume at one offset."""

import numpy as np
from scipy.spatial import KDTree

from engine.smlm.field import Field
from engine.smlm.preparation.beads import FLICKER_FRAMES
from engine.smlm.preparation.blinks import link_rows
from engine.smlm.preparation.jumps import LONGEST_JUMP_NM, SHORTEST_JUMP_NM, Jump, dated_jump, spanning

WINDOW_FRAMES = FLICKER_FRAMES  # on either side of a jump; a bead shows in half of them
_LONG_TRACK = 30  # rows; few molecules reach it
_LEAST_OF_RECORDING = 0.03  # for the longest track, or there is no bead however often it jumped
_SAME_OFFSET_NM = 40.0
_MOST_SPOTS = 200


def find_bead_jumps(field: Field, rows: np.ndarray, pieces: np.ndarray) -> list[Jump]:
    """Jumps in frame order, from the field's `steady_pieces`."""
    if not len(rows):
        return []
    frames = field.table["frame"].to_numpy().astype(np.int64, copy=False)
    lengths, recording = np.bincount(pieces), np.arange(frames.min(), frames.max() + 1)
    if lengths.max() < max(_LONG_TRACK, _LEAST_OF_RECORDING * len(recording)):
        return []
    first, last = np.full(len(lengths), recording[-1]), np.full(len(lengths), recording[0])
    np.minimum.at(first, pieces, frames[rows])
    np.maximum.at(last, pieces, frames[rows])
    long = lengths >= _LONG_TRACK
    first, last = first[long], last[long]
    lasting = spanning(first, last, recording)
    nearby = spanning(first - WINDOW_FRAMES, last + WINDOW_FRAMES, recording)
    suspects = np.intersect1d(np.r_[first, last + 1], recording[1:][3 * lasting[1:] < nearby[1:]])
    if not len(suspects):
        return []
    steady = np.zeros(len(field), bool)
    steady[rows] = long[pieces]
    order = np.argsort(frames, kind="stable")
    # Frames without a row do not count, as a knock blurs some beyond fitting.
    lit, starts = np.unique(frames[order], return_index=True)
    starts = np.r_[starts, len(frames)]
    jumps: list[Jump] = []
    for middle in np.unique(np.searchsorted(lit, suspects)):
        settled = np.searchsorted(lit, jumps[-1].latest) if jumps else 0
        if middle > settled:
            low, high = max(settled, middle - WINDOW_FRAMES), min(len(lit), middle + WINDOW_FRAMES)
            before, after = order[starts[low] : starts[middle]], order[starts[middle] : starts[high]]
            jump = _jump_between(field, before, after, steady, at_end=low == 0 or high == len(lit))
            jumps += [jump] if jump else []
    return jumps


def _spots(field: Field, rows: np.ndarray, steady: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Places (x, y, and the channel as a far distance) lit in half of the rows' frames, and which are long tracks."""
    frames = field.table["frame"].to_numpy()[rows]
    spots = link_rows(field, SHORTEST_JUMP_NM, int(frames[-1]) - int(frames[0]) + 1, rows)
    counts, long = np.bincount(spots), np.bincount(spots, steady[rows]) > 0
    kept = np.flatnonzero(2 * counts >= len(np.unique(frames)))
    places = np.column_stack([np.bincount(spots, axis) / counts for axis in _points(field, rows).T])
    return places[kept], long[kept]


def _points(field: Field, rows: np.ndarray) -> np.ndarray:
    x, y = (field.table[axis].to_numpy()[rows] for axis in "xy")
    return np.column_stack([x, y, field.channels[rows] * 10 * LONGEST_JUMP_NM])


def _jump_between(
    field: Field, before: np.ndarray, after: np.ndarray, steady: np.ndarray, *, at_end: bool
) -> Jump | None:
    """The offset that takes most long tracks on one side to spots on the other, if few spots stay where they were."""
    (old, old_long), (new, new_long) = _spots(field, before, steady), _spots(field, after, steady)
    if not len(old) or not len(new):
        return None
    # Offsets are proposed by the side with more long tracks: the other may be the first or last few frames.
    forward = old_long.sum() >= new_long.sum()
    anchors, others, long = (old[old_long], new, new_long) if forward else (new[new_long], old, old_long)
    anchors, tree = anchors[:_MOST_SPOTS], KDTree(others)
    near = KDTree(anchors).sparse_distance_matrix(tree, LONGEST_JUMP_NM, output_type="ndarray")
    if not len(near):
        return None
    offsets = others[near["j"]] - anchors[near["i"]]
    votes = KDTree(offsets).query_ball_point(offsets, _SAME_OFFSET_NM, return_length=True) + long[near["j"]] / 2
    apart = np.linalg.norm(offsets - offsets[votes.argmax()], axis=1)
    agreed = apart <= _SAME_OFFSET_NM
    shift = np.median(offsets[agreed], axis=0) * (1 if forward else -1)
    stayed = np.isfinite(KDTree(new).query(old, distance_upper_bound=SHORTEST_JUMP_NM)[0]).sum()
    if 2 * agreed.sum() < len(anchors) or 2 * stayed > agreed.sum() or np.linalg.norm(shift) < SHORTEST_JUMP_NM:
        return None
    # One bead that goes dark as some molecule lights up is no jump, and nor is a choice between offsets.
    lone = agreed.sum() == 1 and not (at_end or long[near["j"][agreed]].all())
    if lone or votes[apart > 2 * _SAME_OFFSET_NM].max(initial=0) >= votes.max():
        return None
    origins = anchors[near["i"][agreed]] - (0 if forward else shift)
    return _date(field, np.r_[before, after], origins, shift)


def _date(field: Field, rows: np.ndarray, origins: np.ndarray, shift: np.ndarray) -> Jump:
    """The frame with the most rows at the beads' old places before it, and at their new places from it on."""
    points, frames, tree = _points(field, rows), field.table["frame"].to_numpy()[rows].astype(np.int64), KDTree(origins)
    to_old, to_new = tree.query(points)[0], tree.query(points - shift)[0]
    sides = np.sign(to_new - to_old) * (np.minimum(to_old, to_new) < SHORTEST_JUMP_NM)
    scores = np.cumsum(np.bincount(frames - frames[0], sides))[:-1]
    return dated_jump(shift[:2], np.arange(frames[0] + 1, frames[-1] + 1), scores, margin=0.5)
