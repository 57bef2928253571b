"""A rough drift curve, however far the sample went: each stretch of frames is shifted onto those before it."""

from collections.abc import Sequence
from itertools import pairwise

import numba
import numpy as np

from engine.smlm.preparation.blinks import Blinks
from engine.smlm.preparation.chains import GrowingGrid
from engine.smlm.preparation.jumps import SHORTEST_JUMP_NM
from engine.smlm.preparation.offsets import excess_over_chance, peak_centre

_BIN_NM = 20.0
_STEP_REACH_NM = 300.0
# In standard deviations of chance, which each half must reach: a few busy spots can fake a peak in one.
_CLEAR_STEP = 3.0
_NM_PER_DEVIATION = 100.0  # a longer step must be clearer: most chance peaks are far, and jumps were taken out
_MOST_PAIRS = 500_000


class _Half:
    """Half of the blinks, moved and added to a grid one stretch at a time."""

    def __init__(self, blinks: Blinks) -> None:
        self.xy, self.frames = blinks.xy.copy(), blinks.frames
        self.grid = GrowingGrid(self.xy, blinks.channels, _STEP_REACH_NM)
        self.start = self.stop = 0

    def next_stretch(self, end_frame: float) -> None:
        self.grid.add(self.start, self.stop)
        self.start, self.stop = self.stop, int(np.searchsorted(self.frames, end_frame))

    def subtract(self, shift: np.ndarray) -> None:
        self.xy[self.start : self.stop] -= shift

    def offset_excess(self) -> np.ndarray:
        """A map of how far the offsets from earlier blinks to this stretch's outnumber chance."""
        pairs, _ = self.grid.pairs(self.start, self.stop, _STEP_REACH_NM, per_cell=48, most=_MOST_PAIRS)
        counts = np.zeros((2 * round(_STEP_REACH_NM / _BIN_NM) + 1,) * 2)
        _count_offsets(self.xy, pairs, counts)
        return excess_over_chance(counts)


def follow_drift(halves: Sequence[Blinks], at_frames: np.ndarray) -> np.ndarray:
    """The drift (frame, 2) to within a few tens of nm. It stays put wherever the halves see no clear common shift."""
    frames = np.sort(np.concatenate([half.frames for half in halves]))
    # Stretches are neither very long, where blinks thin out, nor very full, where they crowd.
    progress = np.linspace(0, 0.5, len(frames)) + (frames - frames[0]) / max(frames[-1] - frames[0], 1) / 2
    stretches = int(np.clip(np.sqrt(len(frames)) / 3, 4, 128))
    edges = np.unique(np.r_[np.interp(np.arange(stretches) / stretches, progress, frames), np.inf])
    moving = [_Half(half) for half in halves]
    shift, times, shifts = np.zeros(2), [], []
    for first, end in pairwise(edges):
        if not len(these := frames[np.searchsorted(frames, first) : np.searchsorted(frames, end)]):
            continue
        for half in moving:
            half.next_stretch(end)
            half.subtract(shift)
        if (step := _common_peak(moving)) is not None:
            shift = shift + step
            for half in moving:
                half.subtract(step)
        times.append(these.mean())
        shifts.append(shift)
    return np.column_stack([np.interp(at_frames, times, axis) for axis in np.transpose(shifts)])


def _common_peak(halves: Sequence[_Half]) -> np.ndarray | None:
    excess = np.min([half.offset_excess() for half in halves], axis=0)
    peak = np.array(np.unravel_index(np.argmax(excess), excess.shape))
    beyond_nm = max(0.0, np.hypot(*(peak - len(excess) // 2)) * _BIN_NM - SHORTEST_JUMP_NM)
    if excess.max() < _CLEAR_STEP + beyond_nm / _NM_PER_DEVIATION:
        return None
    return peak_centre(excess, peak) * _BIN_NM


@numba.njit(cache=True, nogil=True)
def _count_offsets(xy: np.ndarray, pairs: np.ndarray, counts: np.ndarray) -> None:
    middle = len(counts) / 2
    for k in range(len(pairs)):
        i, j = pairs[k, 0], pairs[k, 1]
        counts[int((xy[i, 0] - xy[j, 0]) / _BIN_NM + middle), int((xy[i, 1] - xy[j, 1]) / _BIN_NM + middle)] += 1
