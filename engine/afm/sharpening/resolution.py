"""A map's resolution, by Fourier ring correlation (FRC) between halves of the stack that share nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy import fft

from engine.afm.registration import Poses, apply_poses
from engine.afm.registration.poses import rotated
from engine.afm.registration.resampling import coarsened, grid_points
from engine.afm.sharpening.evidence import halves_of, map_maxima
from engine.afm.sharpening.maps import Sharpened, mean_of, plain_poses
from engine.afm.sharpening.profiles import top_of
from engine.afm.sharpening.rendering import expanded, lafm_from_peaks
from engine.afm.sharpening.settings import EXPAND, FEWEST_FRAMES
from engine.afm.sharpening.tuning import widths_nm
from engine.afm.stack import Stack
from engine.ring_correlation import Resolution, ring_correlation
from engine.running.progress import Progress, part, silent

_TRIAL_FRAMES, _TRIAL_SIDE, _TRIAL_ANGLES = 64, 32, 24
_IN_STEP = 0.5  # of 1; by chance, 30 frames reach about 0.2
_SIGNIFICANT = 3.5  # standard errors
_LEAST_ADVANTAGE = 0.2  # over the inverted frames; skewed noise has a little


@dataclass(frozen=True, eq=False)
class Halves:
    """Each frame's `side`, its pose as found within that half alone, and the halves' mean images, laid on each other.

    `shown` says whether the frames show anything but noise.
    """

    side: np.ndarray
    poses: Poses
    means: list[Stack]
    shown: bool


def measure_resolution(result: Sharpened, progress: Progress = silent) -> Resolution:
    """Register each half of the frames by itself, map its peaks without blur or symmetry copies, and correlate."""

    def correlate(halves: Halves) -> Resolution:
        peaks, expand = result.peaks.on_reference(halves.poses), result.settings.expand or EXPAND
        means, side = (expanded(mean, expand) for mean in halves.means), halves.side[peaks.frame]
        return compare_halves(
            *(
                lafm_from_peaks(peaks.take(side == half), mean, sigma_nm=0.1 * mean.pixel_nm)
                for half, mean in enumerate(means)
            )
        )

    return resolution_by(correlate, result, progress)


def resolution_by(correlate: Callable[[Halves], Resolution], result: Sharpened, progress: Progress) -> Resolution:
    """What `correlate` makes of the halves, unless something other than detail would explain it."""
    if result.frames_used < FEWEST_FRAMES:
        return Resolution(None, f"it takes at least {FEWEST_FRAMES} frames to measure")
    halves, finest_nm = _registered_apart(result, progress), 2 * result.stack.pixel_nm
    curve = correlate(halves)
    if not halves.shown:
        return replace(curve, nm=None, remark="the halves agree no better than noise would")
    if curve.nm is not None and _is_one_blob(result):
        return replace(curve, nm=None, remark="the map has no two distinct peaks, so it shows no detail to resolve")
    if curve.nm is not None and curve.nm < finest_nm and _share_one_grid(result):
        remark = "the frames share one pixel grid, which would pass for detail finer than two pixels"
        return replace(curve, nm=finest_nm, remark=remark)
    if curve.nm is not None and curve.nm < finest_nm and result.correction.hidden is not None:
        remark = "one correction for the double tip serves both halves, so finer agreement proves nothing"
        return replace(curve, nm=finest_nm, remark=remark)
    return curve


def _registered_apart(result: Sharpened, progress: Progress) -> Halves:
    stack, settings, side = result.stack, result.settings, halves_of(result.stack.usable)
    members = [np.flatnonzero(side == half) for half in (0, 1)]
    poses, means = Poses.identity(len(stack)), []
    for half, frames in enumerate(members):
        own = stack.take(frames)
        progress(0.45 * half, "Measuring the resolution")
        found = plain_poses(
            result.correction.alike.take(frames), settings, part(progress, 0.45 * half, 0.45 * (half + 1))
        )
        poses = poses.replaced(frames, found)
        means.append(mean_of(own, found))
    progress(0.9, "Comparing the halves")
    offsets = plain_poses(Stack(np.concatenate([mean.heights for mean in means]), stack.pixel_nm), settings)
    laid = [mean_of(mean, offsets.take(np.array([half]))) for half, mean in enumerate(means)]
    shown = _shows(stack, members[1], means[0], searching=not settings.aligned)
    return Halves(side, poses.after(offsets.take(side)), laid, shown)


def _is_one_blob(result: Sharpened) -> bool:
    """The halves of a lone summit agree as finely as it is located, which says nothing of telling two things apart."""
    stack, placed = result.stack, result.peaks.on_reference(result.poses)
    mean, side = expanded(result.mean), halves_of(stack.usable)
    widths = widths_nm(stack.pixel_nm, result.used.smoothing_nm or 0.0)
    return len(max(map_maxima(placed, side, mean, widths), key=lambda each: each.evidence).distinct_nm) < 2


def compare_halves(first: Stack, second: Stack) -> Resolution:
    """The FRC of two images, faded out towards their edges."""
    return ring_correlation(_faded(first.heights[0]), _faded(second.heights[0]), first.pixel_nm)


def _faded(image: np.ndarray) -> np.ndarray:
    """The image about its mean, fading to nothing in the outer quarter of the ellipse that it holds."""
    radius = np.hypot(*(2 * grid_points(image.shape, 1.0) / image.shape[::-1]).T).reshape(image.shape)
    window = np.sin(np.pi / 2 * (4 * (1 - radius)).clip(0, 1)) ** 2
    return (image - np.average(image, weights=window)) * window


def _share_one_grid(result: Sharpened) -> bool:
    """Whether the map's top falls on the same part of a pixel in most frames. Peaks lean towards whole pixels."""
    poses = result.poses.take(result.stack.usable)
    top_nm = rotated(top_of(result.lafm), poses.angle_deg) + poses.shift_nm
    in_step = np.abs(np.exp(2j * np.pi * top_nm / result.stack.pixel_nm).mean(axis=0)).max()
    return bool(in_step > _IN_STEP)


def _shows(stack: Stack, frames: np.ndarray, image: Stack, *, searching: bool) -> bool:
    """Whether the frames match an image that they had no part in better than they would with heights inverted.

    FRC alone cannot tell: registration lines up the bumps of pure noise into the same blob in both halves. Noise looks
    the same upside down, however it is correlated, and a particle does not.
    """
    if searching:
        chosen = stack.take(frames[np.linspace(0, len(frames) - 1, min(len(frames), _TRIAL_FRAMES)).astype(int)])
        pixel_nm = max(stack.heights.shape[1:]) * stack.pixel_nm / _TRIAL_SIDE
        upright, inverted = _best_matches(coarsened(chosen, pixel_nm), coarsened(image, pixel_nm))
    else:
        upright = stack.heights[frames].reshape(len(frames), -1) @ (image.heights - image.heights.mean()).ravel()
        inverted = -upright
    advantage = (upright - inverted).astype(float)
    return bool(advantage.sum() > max(_SIGNIFICANT * np.linalg.norm(advantage), _LEAST_ADVANTAGE * inverted.sum()))


def _best_matches(stack: Stack, image: Stack) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's highest covariance with the image, over all rotations and shifts; and the same for it inverted."""
    trials = Poses.rotations(_TRIAL_ANGLES)
    copies = apply_poses(Stack(image.heights.repeat(_TRIAL_ANGLES, axis=0), image.pixel_nm), trials).heights
    templates = fft.rfft2(np.array([_faded(copy) for copy in copies], np.float32)).conj()
    covariance = fft.irfft2(fft.rfft2(stack.heights)[:, None] * templates, stack.heights.shape[1:])
    return covariance.max(axis=(1, 2, 3)), -covariance.min(axis=(1, 2, 3))
