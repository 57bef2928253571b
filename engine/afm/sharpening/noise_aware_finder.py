"""The noise-aware peak finder. It enlarges nothing, so interpolation cannot ring around a pit and make peaks there."""

import math

import cv2
import numba
import numpy as np
from numba.extending import register_jitable

from engine.afm.noise import noise_nm
from engine.afm.sharpening.peaks import Peaks, unusable_heights
from engine.afm.sharpening.settings import THRESHOLD
from engine.afm.stack import Stack
from engine.errors import InputError
from engine.running.parallel import over_cores

WIDEST_SMOOTHING = 2.5  # pixels

_WIDEST_GIVEN = 100  # pixels
_PIXELS_AT_ONCE = 2**18
_ROUNDING = 1e-6
_CURVATURE = -np.array([[1, 4, 1], [4, -20, 4], [1, 4, 1]], np.float32) / 6  # the Laplacian that is most nearly round


def find_peaks_above_noise(
    stack: Stack,
    *,
    threshold: float = THRESHOLD,
    smoothing_nm: float | None = None,
    shoulders: bool = False,
    noise: float | None = None,
) -> Peaks:
    """The local maxima of each usable frame as it was measured, placed to a fraction of a pixel.

    Unless told, frames are smoothed only as much as their `noise` needs. A peak must be above zero, and stand
    `threshold` times the remaining noise above its frame's median. Flat tops and the outermost pixels give no peaks.
    With `shoulders` the maxima are those of curvature, which a bump on a slope has too.
    """
    used = stack.without_left_out()
    noise = stack_noise_nm(used) if noise is None else noise
    sigma = (least_smoothing_nm(noise, stack.pixel_nm) if smoothing_nm is None else smoothing_nm) / stack.pixel_nm
    if sigma > _WIDEST_GIVEN:
        raise InputError(f"the smoothing is over {_WIDEST_GIVEN} pixels wide; check it and the pixel size.")
    kernel = cv2.getGaussianKernel(2 * math.ceil(3 * sigma) + 1, sigma, cv2.CV_32F)
    least_rise_nm = threshold * noise * float((kernel**2).sum())

    def find_in(start: int, stop: int) -> np.ndarray:
        table = _maxima(used.heights[start:stop], kernel, least_rise_nm, shoulders)
        table[:, 0] += start
        return table

    table = np.concatenate(over_cores(find_in, len(used), chunk=max(1, _PIXELS_AT_ONCE // stack.heights[0].size)))
    centre = (np.array(stack.heights.shape[:0:-1]) - 1) / 2
    peaks = Peaks(table[:, 0].astype(np.int64), (table[:, 1:3] - centre) * stack.pixel_nm, table[:, 3].copy())
    return peaks.of_whole(stack.usable)


def stack_noise_nm(stack: Stack) -> float:
    """The noise of a typical frame. Blank frames do not count."""
    frames = stack.heights[:: max(1, len(stack) // 32)]
    if not np.isfinite(frames).all():
        raise unusable_heights()
    return float(np.median([noise_nm(frame) for frame in frames if np.ptp(frame) > 0] or [0.0]))


def least_smoothing_nm(noise: float, pixel_nm: float) -> float:
    """Noise moves a smoothed top by noise × pixel / width², so the width grows just enough to hold that constant."""
    return min(math.sqrt(1.2 * noise / pixel_nm), WIDEST_SMOOTHING) * pixel_nm


def _maxima(heights: np.ndarray, kernel: np.ndarray, least_rise_nm: float, shoulders: bool) -> np.ndarray:
    """Rows of (frame, column, row, height)."""
    if not np.isfinite(heights).all():
        raise unusable_heights()
    frames, rows, cols = heights.shape
    # With mirrored rows between them, all frames are filtered as one tall image.
    gap = len(kernel) // 2 + shoulders
    tall = np.pad(heights, ((0, 0), (gap, gap), (0, 0)), "reflect").reshape(-1, cols)
    tall = cv2.sepFilter2D(tall, -1, kernel, kernel)
    smooth = tall.reshape(frames, -1, cols)
    searched = cv2.filter2D(tall, -1, _CURVATURE).reshape(smooth.shape) if shoulders else smooth
    middle = rows * cols // 2
    medians = np.partition(smooth[:, gap : gap + rows].reshape(frames, -1), middle, axis=1)[:, middle]
    floors = np.maximum(medians + least_rise_nm, 0).astype(np.float32)
    found = np.empty((frames * (rows // 2 + 1) * (cols // 2 + 1), 4))
    return found[: _list(searched, smooth, gap, floors, shoulders, np.zeros(cols, bool), found)].copy()


@numba.njit(cache=True, nogil=True, _nrt=False)
def _list(
    searched: np.ndarray,
    smooth: np.ndarray,
    gap: int,
    floors: np.ndarray,
    shoulders: bool,
    is_top: np.ndarray,
    found: np.ndarray,
) -> int:
    """Put in `found`, and count, the maxima of `searched` at which `smooth` is above its frame's floor.

    Frames have `gap` spare rows on each side.
    """
    frames, rows, cols, count = len(smooth), smooth.shape[1] - 2 * gap, smooth.shape[2], 0
    for frame in range(frames):
        image, heights, floor = searched[frame, gap : gap + rows], smooth[frame, gap : gap + rows], floors[frame]
        for row in range(1, rows - 1):
            below, line, above, level = image[row - 1], image[row], image[row + 1], heights[row]
            for left in range(cols - 2):
                # Of equal neighbours, the first is the top.
                before = max(max(below[left], below[left + 1]), max(below[left + 2], line[left]))
                after = max(max(above[left], above[left + 1]), max(above[left + 2], line[left + 2]))
                is_top[left + 1] = (line[left + 1] > before) & (line[left + 1] >= after) & (level[left + 1] > floor)
            for col in range(1, cols - 1):
                if not is_top[col]:
                    continue
                along = max(line[max(col - 2, 0)], line[min(col + 2, cols - 1)])
                across = max(image[max(row - 2, 0), col], image[min(row + 2, rows - 1), col])
                if line[col] > 0 and line[col] - _ROUNDING * level[col] > max(along, across):
                    x, y = _vertex(image, row, col)
                    found[count, 0], found[count, 1], found[count, 2] = frame, col + x, row + y
                    slope_x, slope_y = level[col + 1] - level[col - 1], heights[row + 1, col] - heights[row - 1, col]
                    # The slope is constant on a shoulder, and falls to nothing on the way to a top.
                    found[count, 3] = level[col] + (slope_x * x + slope_y * y) / (2 if shoulders else 4)
                    count += 1
    return count


@register_jitable
def _vertex(image: np.ndarray, row: int, col: int) -> tuple[float, float]:
    """The offset of the top of the quadratic surface through a pixel and its eight neighbours."""
    top, west, east = 1.0 * image[row, col], 1.0 * image[row, col - 1], 1.0 * image[row, col + 1]  # as float64
    south, north = 1.0 * image[row - 1, col], 1.0 * image[row + 1, col]
    slope_x, slope_y = (east - west) / 2, (north - south) / 2
    bend_x, bend_y = max(2 * top - east - west, 1e-30), max(2 * top - north - south, 1e-30)
    # Limited so that the surface stays a dome, also on a slanting ridge.
    most = 0.8 * math.sqrt(bend_x * bend_y)
    twist = (image[row + 1, col + 1] - image[row + 1, col - 1]) - (image[row - 1, col + 1] - image[row - 1, col - 1])
    twist = min(max(twist / 4, -most), most)
    determinant = bend_x * bend_y - twist**2
    x, y = (bend_y * slope_x + twist * slope_y) / determinant, (bend_x * slope_y + twist * slope_x) / determinant
    return min(max(x, -1.0), 1.0), min(max(y, -1.0), 1.0)
