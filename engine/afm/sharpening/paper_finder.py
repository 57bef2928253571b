"""The paper's peak finder: every local maximum of the enlarged frames, listed one by one or summed into an image."""

import numpy as np

from engine.afm.sharpening import cpu
from engine.afm.sharpening.peaks import Peaks, unusable_heights
from engine.afm.sharpening.settings import EXPAND, checked_expand
from engine.afm.stack import Stack
from engine.running.parallel import over_cores


def find_peaks(stack: Stack, *, expand: int = EXPAND) -> Peaks:
    """The peaks above zero of each frame, enlarged `expand` times, placed to a fraction of an enlarged pixel."""
    expand = checked_expand(expand, stack.heights.shape)
    heights = _read_only(stack.heights)
    runs = over_cores(lambda a, b: _listed(heights, a, b, expand), len(stack), chunk=_chunk(heights))
    table = np.concatenate(runs)
    centre = (expand * np.array(heights.shape[:0:-1]) - 1) / 2
    return Peaks(table[:, 0].astype(np.int64), (table[:, 1:3] - centre) * (stack.pixel_nm / expand), table[:, 3].copy())


def sum_on_cpu(heights: np.ndarray, expand: int) -> np.ndarray:
    """What `paper.sum_enlarged` gives, never from a GPU."""
    expand = checked_expand(expand, heights.shape)
    heights = _read_only(heights)
    runs = over_cores(lambda a, b: _summed(heights[a:b], expand), len(heights), chunk=_chunk(heights))
    return cpu.in_pixel_order(sum(runs[1:], runs[0]), heights.shape[2], expand)


def _read_only(heights: np.ndarray) -> np.ndarray:
    view = np.ascontiguousarray(heights, np.float32).view()
    view.flags.writeable = False  # one compiled kernel then serves read-only input too
    return view


def _chunk(heights: np.ndarray) -> int:
    """Frames in a run: enough to repay its set-up, few enough for float32 sums, and the same on every machine."""
    return min(max(-(-len(heights) // 4), 8, 2**17 // heights[0].size), 1024)


def _summed(heights: np.ndarray, expand: int) -> np.ndarray:
    scratch = cpu.scratch_for(cpu.BAND, heights.shape[2], expand)
    sums = cpu.aligned_zeros((2, expand * heights.shape[1], len(scratch.barred)))
    if not cpu.sum_frames(heights, scratch, sums):
        raise unusable_heights()
    return sums


def _listed(heights: np.ndarray, start: int, stop: int, expand: int) -> np.ndarray:
    """Rows of (frame, column, row, height)."""
    _, rows, cols = heights.shape
    scratch = cpu.scratch_for(rows, cols, expand)
    sums = cpu.aligned_zeros((2, expand * rows, len(scratch.barred)))
    found = np.empty((sums[0].size + 2**14, 4))
    tables = []
    while start < stop:
        frames, count = cpu.list_peaks(heights[start:stop], scratch, sums, found)
        if not frames:
            raise unusable_heights()
        found[:count, 0] += start
        tables.append(found[:count].copy())
        start += frames
    return np.concatenate(tables)
