"""A stack's mean image and LAFM map, from frames at any angle."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np

from engine.afm.left_out import left_out_notes
from engine.afm.recorded import LAFM, MEAN, made_from
from engine.afm.registration import Poses, register, registered_mean
from engine.afm.registration.poses import rotated
from engine.afm.sharpening import paper
from engine.afm.sharpening.noise_aware_finder import find_peaks_above_noise
from engine.afm.sharpening.paper_finder import find_peaks
from engine.afm.sharpening.peaks import Peaks, unusable_heights
from engine.afm.sharpening.rendering import expanded, lafm_from_peaks
from engine.afm.sharpening.settings import SharpenSettings, checked_expand
from engine.afm.stack import Stack
from engine.errors import InputError
from engine.running.progress import Progress, part, silent

SMALLEST_SIDE = 8
REGISTRATION_SETTINGS = ("aligned", "symmetry", "seed")


@dataclass(frozen=True, eq=False)
class Sharpened:
    """What `sharpen` makes of a stack.

    Attributes
    ----------
    mean, lafm : Stack
        One frame each. The mean image has the stack's pixels, and the map finer ones.
    stack, poses
        All the frames, left out or not, and the pose of each.
    notes : tuple of str
        What the user should know about how the result came about.
    """

    mean: Stack
    lafm: Stack
    stack: Stack
    poses: Poses
    settings: SharpenSettings
    notes: tuple[str, ...]
    _listed: Peaks | None = None  # a map whose peaks were only summed lists them if asked

    @cached_property
    def peaks(self) -> Peaks:
        """Each frame's peaks, where they were measured. A left-out frame has none."""
        return peaks_of(self.stack, self.settings) if self._listed is None else self._listed

    @property
    def frames_used(self) -> int:
        return int(self.stack.usable.sum())


def sharpen(
    stack: Stack, settings: SharpenSettings | None = None, *, poses: Poses | None = None, progress: Progress = silent
) -> Sharpened:
    """Register the frames, find their peaks and build the map. Given `poses` from `poses_of`, those are used."""
    settings = settings or SharpenSettings()
    checked_expand(settings.expand, stack.heights.shape)
    if poses is None:
        poses = poses_of(stack, settings, part(progress, 0.0, 0.8))
    progress(0.8, "Finding peaks")
    stack, notes = _near_zero(stack)
    notes += left_out_notes(stack)
    mean = mean_of(stack, poses)
    if settings.finder == "paper" and settings.symmetry == 1 and not poses.any():
        peaks, lafm = None, paper.lafm(stack, expand=settings.expand, sigma_nm=settings.sigma_nm)
    else:
        peaks = peaks_of(stack, settings)
        placed = on_reference(peaks, poses)
        if settings.symmetry > 1:
            mean, placed = _symmetrised(mean, placed, settings)
        lafm = lafm_from_peaks(placed, expanded(mean, settings.expand), sigma_nm=settings.sigma_nm)
    if not lafm.heights.any():
        notes += ("No peak stands above zero and above the noise, so the map is empty.",)
    record = {**asdict(settings), "frames": int(stack.usable.sum()), "notes": list(notes)}
    mean, lafm = (replace(stack.as_image(image.heights, image.pixel_nm), settings=record) for image in (mean, lafm))
    registration = {name: record[name] for name in REGISTRATION_SETTINGS}
    mean = replace(mean, recorded=made_from(stack, MEAN, registration, notes=notes, **stack.frame_counts))
    lafm = replace(lafm, recorded=made_from(stack, LAFM, settings, notes=notes, **stack.frame_counts))
    return Sharpened(mean, lafm, stack, poses, settings, notes, peaks)


def poses_of(stack: Stack, settings: SharpenSettings, progress: Progress = silent) -> Poses:
    """Each frame's pose. It depends only on the `REGISTRATION_SETTINGS`."""
    if settings.aligned or stack.usable.sum() == 1 == settings.symmetry:
        return Poses.identity(len(stack))
    if min(stack.heights.shape[1:]) < SMALLEST_SIDE:
        raise InputError(f"frames under {SMALLEST_SIDE} pixels a side are too small to register.")
    return register(stack, symmetry=settings.symmetry, seed=settings.seed, progress=progress)


def peaks_of(stack: Stack, settings: SharpenSettings) -> Peaks:
    """The peaks of the frames that are not left out, by the finder that the settings name."""
    used = stack.without_left_out()
    if settings.finder == "paper":
        peaks = find_peaks(used, expand=settings.expand)
    else:
        peaks = find_peaks_above_noise(used, threshold=settings.threshold)
    return peaks if used is stack else replace(peaks, frame=np.flatnonzero(stack.usable)[peaks.frame])


def mean_of(stack: Stack, poses: Poses) -> Stack:
    """The registered mean. Frames that need no moving are not interpolated."""
    return registered_mean(stack, poses) if poses.any() else stack.mean()


def on_reference(peaks: Peaks, poses: Poses) -> Peaks:
    return replace(peaks, xy_nm=poses.to_reference(peaks.xy_nm, peaks.frame))


def _near_zero(stack: Stack) -> tuple[Stack, tuple[str, ...]]:
    """LAFM weights peaks by height, so a stack that lies wholly under zero, or far above it, is brought to zero."""
    heights = stack.without_left_out().heights
    low, high = float(heights.min()), float(heights.max())
    if not np.isfinite(high - low):
        raise unusable_heights()
    if low == high or (high > 0 and low <= high - low):
        return stack, ()
    floor_nm = float(np.percentile(stack.mean().heights, 5))
    note = f"The stack is not levelled, so heights are measured from its lowest surface, at {floor_nm:.4g} nm."
    return replace(stack, heights=stack.heights - np.float32(floor_nm)), (note,)


def _symmetrised(mean: Stack, peaks: Peaks, settings: SharpenSettings) -> tuple[Stack, Peaks]:
    """Copies in every sector. Registration centres the axis; in an aligned stack it has to be found."""
    count, peaks = settings.symmetry, _pooled(peaks, mean.pixel_nm / settings.expand)
    axis = poses_of(mean, replace(settings, aligned=False)).shift_nm if settings.aligned else np.zeros((1, 2))
    angle_deg = Poses.rotations(count).angle_deg
    sectors = Poses(angle_deg, axis - rotated(axis, angle_deg))
    xy_nm = np.concatenate([sectors.to_reference(peaks.xy_nm, np.array([sector])) for sector in range(count)])
    copies = Stack(mean.heights.repeat(count, axis=0), mean.pixel_nm)
    return registered_mean(copies, sectors), Peaks(np.tile(peaks.frame, count), xy_nm, np.tile(peaks.height_nm, count))


def _pooled(peaks: Peaks, cell_nm: float) -> Peaks:
    """One peak for those in each small square, at their centre and with their summed height, to keep copies cheap."""
    if not len(peaks):
        return peaks
    col, row = (((axis - axis.min()) / cell_nm).astype(np.intp) for axis in peaks.xy_nm.T)
    cell = row * (col.max() + 1) + col
    total = np.bincount(cell, peaks.height_nm)
    used = np.flatnonzero(total > 0)
    moments = np.column_stack([np.bincount(cell, peaks.height_nm * axis)[used] for axis in peaks.xy_nm.T])
    return Peaks(np.zeros(len(used), np.int64), moments / total[used, None], total[used])
