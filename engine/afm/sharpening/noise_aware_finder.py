"""The noise-aware peak finder. It enlarges nothing, so interpolation cannot ring around a pit and make peaks there."""

import math

import cv2
import numpy as np

from engine.afm.noise import noise_nm
from engine.afm.sharpening.peaks import Peaks, unusable_heights
from engine.afm.sharpening.settings import THRESHOLD
from engine.afm.stack import Stack
from engine.running.parallel import over_cores

WIDEST_SMOOTHING = 2.5  # pixels

_PIXELS_AT_ONCE = 2**18
_ROUNDING = 1e-6
_NEAR = np.arange(-2, 3)


def find_peaks_above_noise(stack: Stack, *, threshold: float = THRESHOLD) -> Peaks:
    """The local maxima of each frame as it was measured, placed to a fraction of a pixel.

    Frames are smoothed only as much as their noise needs. A peak must be above zero, and stand `threshold` times the
    remaining noise above its frame's median. Flat tops and the outermost pixels give no peaks.
    """
    noise = stack_noise_nm(stack)
    kernel = _smoothing_kernel(noise, stack.pixel_nm)
    least_rise_nm = threshold * noise * float((kernel**2).sum())

    def find_in(start: int, stop: int) -> np.ndarray:
        table = _maxima(stack.heights[start:stop], kernel, least_rise_nm)
        table[:, 0] += start
        return table

    table = np.concatenate(over_cores(find_in, len(stack), chunk=max(1, _PIXELS_AT_ONCE // stack.heights[0].size)))
    centre = (np.array(stack.heights.shape[:0:-1]) - 1) / 2
    return Peaks(table[:, 0].astype(np.int64), (table[:, 1:3] - centre) * stack.pixel_nm, table[:, 3].copy())


def stack_noise_nm(stack: Stack) -> float:
    """The noise of a typical frame. Blank frames do not count."""
    frames = stack.heights[:: max(1, len(stack) // 32)]
    if not np.isfinite(frames).all():
        raise unusable_heights()
    return float(np.median([noise_nm(frame) for frame in frames if np.ptp(frame) > 0] or [0.0]))


def _smoothing_kernel(noise: float, pixel_nm: float) -> np.ndarray:
    """Noise moves a smoothed top by noise × pixel / width², so the width grows just enough to hold that constant."""
    sigma = min(math.sqrt(1.2 * noise / pixel_nm), WIDEST_SMOOTHING)
    return cv2.getGaussianKernel(2 * math.ceil(3 * sigma) + 1, sigma, cv2.CV_32F)


def _maxima(heights: np.ndarray, kernel: np.ndarray, least_rise_nm: float) -> np.ndarray:
    """Rows of (frame, column, row, height)."""
    if not np.isfinite(heights).all():
        raise unusable_heights()
    frames, rows, cols = heights.shape
    # With mirrored rows between them, all frames are filtered as one tall image.
    gap = len(kernel) // 2
    tall = np.pad(heights, ((0, 0), (gap, gap), (0, 0)), "reflect").reshape(-1, cols)
    tall = cv2.sepFilter2D(tall, -1, kernel, kernel)
    is_top = tall >= cv2.dilate(tall, None)
    smooth, is_top = (image.reshape(frames, -1, cols)[:, gap : gap + rows] for image in (tall, is_top))
    medians = np.sort(smooth.reshape(frames, -1), axis=1)[:, rows * cols // 2]
    is_top = (is_top & (smooth > np.maximum(medians + least_rise_nm, 0)[:, None, None]))[:, 1:-1, 1:-1]
    frame, row, col = np.unravel_index(np.flatnonzero(is_top), is_top.shape)
    row, col = row + 1, col + 1

    near_rows, near_cols = (row[:, None] + _NEAR).clip(0, rows - 1), (col[:, None] + _NEAR).clip(0, cols - 1)
    around = smooth[frame[:, None, None], near_rows[:, :, None], near_cols[:, None, :]].astype(np.float64)
    top = around[:, 2, 2]
    first_of_equals = top > np.maximum(around[:, 1, 1:4].max(axis=1), around[:, 2, 1])
    falls_away = top * (1 - _ROUNDING) > around[:, [0, 4, 2, 2], [2, 2, 0, 4]].max(axis=1)
    x, y, height = _vertices(around[:, 1:4, 1:4])
    return np.column_stack([frame, col + x, row + y, height])[first_of_equals & falls_away]


def _vertices(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The offset and height of the top of the quadratic surface through each 3 x 3 patch."""
    (sw, south, se), (west, top, east), (nw, north, ne) = patches.transpose(1, 2, 0)
    slope_x, slope_y = (east - west) / 2, (north - south) / 2
    bend_x, bend_y = np.maximum(2 * top - east - west, 1e-30), np.maximum(2 * top - north - south, 1e-30)
    # Limited so that the surface stays a dome, also on a slanting ridge.
    most = 0.8 * np.sqrt(bend_x * bend_y)
    twist = ((ne + sw - nw - se) / 4).clip(-most, most)
    determinant = bend_x * bend_y - twist**2
    x = ((bend_y * slope_x + twist * slope_y) / determinant).clip(-1, 1)
    y = ((bend_x * slope_y + twist * slope_x) / determinant).clip(-1, 1)
    return x, y, top + (slope_x * x + slope_y * y) / 2
