"""A few frames of a stretch, made ready to be asked about the tip."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy import fft

from engine.afm.noise import noise_nm
from engine.afm.registration.poses import Poses
from engine.afm.registration.resampling import coarsened, grid_points, sample
from engine.afm.stack import Stack
from engine.afm.subpixel import vertex
from engine.afm.tips import thresholds


@dataclass(frozen=True, eq=False)
class Survey:
    """Smoothed `frames` with the support at zero, the `noise_nm` left in them, and a typical frame's `top_nm`."""

    frames: Stack
    noise_nm: float
    top_nm: float

    @property
    def has_relief(self) -> bool:
        return self.top_nm > thresholds.LEAST_CONTRAST * self.noise_nm

    @property
    def margin_nm(self) -> float:
        """How far two heights may differ by noise alone."""
        return thresholds.NOISE_MARGIN * 2**0.5 * self.noise_nm


def spread_over(frames: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the frames, evenly spread."""
    return frames if len(frames) <= most else frames[((np.arange(most) + 0.5) * len(frames) / most).astype(int)]


def on_support(heights: np.ndarray) -> np.ndarray:
    """Each frame less the median of its rim."""
    rim = np.concatenate([heights[:, 0], heights[:, -1], heights[:, :, 0], heights[:, :, -1]], axis=1)
    return heights - np.median(rim, axis=1)[:, None, None]


def smoothed(heights: np.ndarray, sigma: float) -> np.ndarray:
    """Frames blurred by a Gaussian of `sigma` pixels."""
    return np.array([cv2.GaussianBlur(image, (0, 0), sigma) for image in heights])


def survey_of(stack: Stack, frames: np.ndarray) -> Survey:
    most = int(np.clip(thresholds.SURVEYED_PIXELS // stack.heights[0].size, 16, thresholds.SURVEYED_FRAMES))
    raw = Stack(on_support(stack.heights[spread_over(frames, most)]), stack.pixel_nm)
    noise, smooth = noise_nm(raw.heights), smoothed(raw.heights, 1.0)
    top = max(float(np.median(smooth.max(axis=(1, 2)))), 1e-6)
    radius = np.sqrt(np.median((smooth > top / 3).sum(axis=(1, 2))) / np.pi)
    coarse = coarsened(raw, stack.pixel_nm * min(radius / thresholds.WIDEST_RADIUS, min(smooth.shape[1:]) / 16))
    # Just enough smoothing to bring white noise to a fiftieth of the top.
    sigma = float(np.clip(50 * noise / top / (2 * np.pi**0.5), 0.6, 1.6))
    width = np.hypot(sigma * coarse.pixel_nm, 0.5 * coarse.pixel_nm * (coarse is not raw)) / stack.pixel_nm
    # Noise that is shared along a line is averaged across lines only.
    along = min(noise_nm(raw.heights.transpose(0, 2, 1)), noise)
    cells = 2 * np.pi**0.5 * width
    left = float(np.sqrt(along**2 / cells**2 + (noise**2 - along**2) / cells))
    heights = smoothed(coarse.heights, sigma)
    return Survey(Stack(heights, coarse.pixel_nm), left, float(np.median(heights.max(axis=(1, 2)))))


def read_at(stack: Stack, offset_nm: np.ndarray | tuple[float, float], fill: float) -> np.ndarray:
    """For each pixel, the height at an (x, y) offset from it: one for all frames, or one for each."""
    poses = Poses.identity(len(stack)).shifted(np.asarray(offset_nm))
    points = grid_points(stack.heights.shape[1:], stack.pixel_nm)
    return sample(stack, np.arange(len(stack)), poses, points, fill).reshape(stack.heights.shape)


def superposed(stack: Stack) -> Stack:
    """The frames shifted, but not rotated, onto their common mean."""
    shape, each = np.array(stack.heights.shape[1:]), np.arange(len(stack))
    spectra, moved = fft.rfft2(stack.heights), stack.heights[:1]
    for _ in range(2):
        covariance = fft.irfft2(spectra * fft.rfft2(moved.mean(axis=0)).conj(), tuple(shape))
        row, col = np.divmod(covariance.reshape(len(stack), -1).argmax(axis=1), shape[1])
        x = col + vertex(*(covariance[each, row, (col + step) % shape[1]] for step in (-1, 0, 1)))
        y = row + vertex(*(covariance[each, (row + step) % shape[0], col] for step in (-1, 0, 1)))
        shifts = (np.column_stack([x, y]) + shape[::-1] / 2) % shape[::-1] - shape[::-1] / 2
        moved = read_at(stack, (shifts - np.median(shifts, axis=0)) * stack.pixel_nm, 0.0)
    return replace(stack, heights=moved)


def variation(stack: Stack, noise: float) -> float:
    """How much superposed frames differ, over how far their mean is from round. Frames at all angles give over 1."""
    mean = stack.heights.mean(axis=0)
    weights = (mean - 0.2 * mean.max()).clip(0).ravel()
    if not weights.any():
        return 0.0
    points = grid_points(mean.shape, 1.0)
    radius = np.hypot(*(points - weights @ points / weights.sum()).T)
    ring = radius.round().astype(int)
    counts = np.bincount(ring)
    radii, profile = (np.bincount(ring, each)[counts > 0] / counts[counts > 0] for each in (radius, mean.ravel()))
    inside = radius <= radius[weights > 0].max()
    unround = np.mean((mean.ravel() - np.interp(radius, radii, profile))[inside] ** 2)
    between = stack.heights.var(axis=0).ravel()[inside].mean() - noise**2
    return float(between / (unround + (thresholds.MODEL_ERROR * mean.max()) ** 2))
