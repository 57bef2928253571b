"""A rough drift curve, however far the sample went: each stretch of frames is shifted onto those before it."""

import math
from collections.abc import Sequence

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
_AMPLE_STEP = 6.0  # a stretch is sampled as thinly as leaves its peak this clear
_MOST_PAIRS = 500_000


class _Half:
    """Half of the blinks, moved and added to a grid one stretch at a time."""

    def __init__(self, blinks: Blinks, end_frames: np.ndarray) -> None:
        self.xy, self.stops = blinks.xy.copy(), iter(np.searchsorted(blinks.frames, end_frames).tolist())
        self.places = self.xy.view(np.complex128).ravel()  # the same memory, and several times quicker to shift
        self.grid = GrowingGrid(self.xy, blinks.channels, _STEP_REACH_NM)
        self.start = self.stop = 0

    def next_stretch(self) -> None:
        self.grid.add(self.start, self.stop)
        self.start, self.stop = self.stop, next(self.stops)

    def subtract(self, shift: complex) -> None:
        self.places[self.start : self.stop] -= shift

    def offset_excess(self, every: int) -> np.ndarray:
        """A map of how far the offsets from earlier blinks to one in `every` of this stretch's outnumber chance."""
        pairs = self.grid.pairs(self.start, self.stop, _STEP_REACH_NM, per_cell=48, most=_MOST_PAIRS, every=every)
        counts = np.zeros((2 * round(_STEP_REACH_NM / _BIN_NM) + 1,) * 2, np.float32)
        _count_offsets(self.xy, pairs, counts)
        return excess_over_chance(counts)


def follow_drift(halves: Sequence[Blinks], at_frames: np.ndarray) -> np.ndarray:
    """The drift (frame, 2) to within a few tens of nm. It stays put wherever the halves see no clear common shift."""
    frames = np.sort(np.concatenate([half.frames for half in halves]), kind="stable")
    # Stretches are neither very long, where blinks thin out, nor very full, where they crowd.
    progress = np.linspace(0, 0.5, len(frames)) + (frames - frames[0]) / max(frames[-1] - frames[0], 1) / 2
    stretches = int(np.clip(np.sqrt(len(frames)) / 3, 4, 128))
    starts = np.unique(np.searchsorted(frames, np.interp(np.arange(stretches) / stretches, progress, frames)))
    times = np.add.reduceat(frames, starts) / np.diff(starts, append=len(frames))
    moving = [_Half(half, np.r_[frames[starts[1:]], np.inf]) for half in halves]
    shift, shifts, every = 0j, [], 1
    for _ in times:
        for half in moving:
            half.next_stretch()
            half.subtract(shift)
        step, every = _common_peak(moving, every)
        for half in moving:
            half.subtract(step)
        shifts.append(shift := shift + step)
    curve = np.interp(at_frames, times, shifts)
    return np.column_stack([curve.real, curve.imag])


def _common_peak(halves: Sequence[_Half], every: int) -> tuple[complex, int]:
    """The shift as x + iy, or 0, from one blink in `every` if that shows a short one amply; and the next `every`."""
    while True:
        excess = np.minimum(*(half.offset_excess(every) for half in halves))
        peak, middle = divmod(int(excess.argmax()), len(excess)), len(excess) // 2
        height, beyond_nm = (
            float(excess[peak]),
            max(0.0, math.dist(peak, (middle, middle)) * _BIN_NM - SHORTEST_JUMP_NM),
        )
        if every == 1 or (height >= _AMPLE_STEP and not beyond_nm):
            break
        every = (every + 1) // 2
    if height < _CLEAR_STEP + beyond_nm / _NM_PER_DEVIATION:
        return 0j, every
    return complex(*peak_centre(excess, peak)) * _BIN_NM, every + (height > 1.3 * _AMPLE_STEP)


@numba.njit(cache=True, nogil=True)
def _count_offsets(xy: np.ndarray, pairs: np.ndarray, counts: np.ndarray) -> None:
    middle = len(counts) / 2
    for k in range(len(pairs)):
        i, j = pairs[k, 0], pairs[k, 1]
        counts[int((xy[i, 0] - xy[j, 0]) / _BIN_NM + middle), int((xy[i, 1] - xy[j, 1]) / _BIN_NM + middle)] += 1
