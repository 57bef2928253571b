"""The local maxima of a stack's enlarged frames: summed into an image, or listed one by one."""

from dataclasses import dataclass

import numpy as np

from engine import limits
from engine.afm import gpu
from engine.afm.localisation import cpu
from engine.afm.stack import Stack
from engine.errors import InputError
from engine.running.parallel import over_cores

EXPAND = 3
LARGEST_EXPAND = 16


@dataclass(frozen=True, eq=False)
class Peaks:
    """Local maxima, in order of frame. `xy_nm` is (peak, 2), measured from the image's centre."""

    frame: np.ndarray
    xy_nm: np.ndarray
    height_nm: np.ndarray

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, chosen: np.ndarray) -> "Peaks":
        """The peaks chosen by indices or a mask."""
        return Peaks(self.frame[chosen], self.xy_nm[chosen], self.height_nm[chosen])


def find_peaks(stack: Stack, *, expand: int = EXPAND) -> Peaks:
    """The peaks above zero of each frame, enlarged `expand` times, placed to a fraction of an enlarged pixel."""
    expand = checked_expand(expand, stack.heights.shape)
    heights = _read_only(stack.heights)
    runs = over_cores(lambda a, b: _listed(heights, a, b, expand), len(stack), chunk=_chunk(heights))
    table = np.concatenate(runs)
    centre = (expand * np.array(heights.shape[:0:-1]) - 1) / 2
    return Peaks(table[:, 0].astype(np.int64), (table[:, 1:3] - centre) * (stack.pixel_nm / expand), table[:, 3].copy())


def sum_enlarged(heights: np.ndarray, expand: int = EXPAND) -> np.ndarray:
    """Two images, (2, y, x): the sum of the enlarged frames, and the sum of their peaks' heights.

    Heights under zero count as zero. The sums of parts of a stack add up to those of the whole.
    """
    if gpu.worth_trying(heights):
        sums = gpu.attempt(lambda device: gpu.on_host(device.sum_enlarged(heights, expand)))
        if sums is not None:
            return sums
    return sum_on_cpu(gpu.on_host(heights), expand)


def sum_on_cpu(heights: np.ndarray, expand: int) -> np.ndarray:
    """What `sum_enlarged` gives, never from a GPU."""
    expand = checked_expand(expand, heights.shape)
    heights = _read_only(heights)
    runs = over_cores(lambda a, b: _summed(heights[a:b], expand), len(heights), chunk=_chunk(heights))
    return cpu.in_pixel_order(sum(runs[1:], runs[0]), heights.shape[2], expand)


def checked_expand(expand: int, shape: tuple[int, ...]) -> int:
    if not (1 <= expand <= LARGEST_EXPAND and expand == int(expand)):
        raise InputError(f"expand must be a whole number from 1 to {LARGEST_EXPAND}, got {expand}.")
    limits.FRAME_PIXELS.check(shape[-2] * shape[-1] * expand**2)
    return int(expand)


def unusable_heights() -> InputError:
    return InputError("LAFM needs finite heights in nm, but the stack holds NaN, infinite or enormous values.")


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
