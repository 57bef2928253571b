"""A stack's mean image and LAFM map, from frames at any angle."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from engine.afm.left_out import left_out_notes
from engine.afm.recorded import LAFM, MEAN, after, made_from
from engine.afm.registration import Poses, register, registered_mean
from engine.afm.registration.poses import rotated
from engine.afm.sharpening import paper
from engine.afm.sharpening.paper_finder import find_peaks
from engine.afm.sharpening.peaks import Peaks, unusable_heights
from engine.afm.sharpening.rendering import expanded, lafm_from_peaks
from engine.afm.sharpening.settings import EXPAND, SIGMA_NM, TUNED, SharpenSettings, checked_expand
from engine.afm.sharpening.tip_correction import Corrected, corrected
from engine.afm.sharpening.tuning import tuned
from engine.afm.spoilt_frames import screened
from engine.afm.stack import Stack
from engine.errors import InputError
from engine.history import History
from engine.running.progress import Progress, part, silent

SMALLEST_SIDE = 8
REGISTRATION_SETTINGS = ("aligned", "symmetry", "seed", "correct_tip")

_SHOULDERS = (
    "The map shows shoulders, where the surface curves most, since bumps on a slope have no tops of their own. The tip "
    "moves a shoulder downhill by up to its radius, so the pattern is wider than the molecule, and may include its rim."
)


@dataclass(frozen=True, eq=False)
class Sharpened:
    """What `sharpen` makes of a stack.

    Attributes
    ----------
    mean, lafm : Stack
        One frame each. The mean image has the stack's pixels, and the map finer ones.
    stack, poses
        All the frames, left out or not, less the image of any second apex; and the pose of each.
    settings, used
        As they were asked for, and with what the data chose filled in.
    sectors : Poses
        That of each symmetry copy.
    notes : tuple of str
        What the user should know about how the result came about.
    correction : Corrected
        The diagnosis of the `tip`, and the frames as they were registered.
    """

    mean: Stack
    lafm: Stack
    stack: Stack
    poses: Poses
    settings: SharpenSettings
    notes: tuple[str, ...]
    correction: Corrected
    used: SharpenSettings
    sectors: Poses
    _listed: Peaks | None = None  # a map whose peaks were only summed lists them if asked

    @cached_property
    def peaks(self) -> Peaks:
        """Each frame's peaks, where they were measured. A left-out frame has none."""
        return _papers_peaks(self.stack, self.used.expand or EXPAND) if self._listed is None else self._listed

    @property
    def frames_used(self) -> int:
        return int(self.stack.usable.sum())


def sharpen(
    stack: Stack,
    settings: SharpenSettings | None = None,
    *,
    poses: Poses | None = None,
    correction: Corrected | None = None,
    progress: Progress = silent,
) -> Sharpened:
    """Register the frames, find their peaks and build the map. Given `poses` from `poses_of`, those are used.

    Spoilt frames are left out. Given the frames' `correction`, they are not screened or the tip diagnosed again.
    """
    settings = settings or SharpenSettings()
    checked_expand(settings.expand or EXPAND, stack.heights.shape)
    given, (stack, notes) = stack, _near_zero(correction.frames if correction else screened(stack))
    correction = (replace(correction, frames=stack) if correction else corrected(stack, settings)).without_blunter()
    if poses is None:
        poses = plain_poses(correction.alike, settings, part(progress, 0.0, 0.8))
    progress(0.8, "Finding peaks")
    stack = correction.frames
    notes += correction.notes + left_out_notes(stack)
    mean, peaks = mean_of(stack, poses), None
    used = settings
    if settings.finder != "paper":
        used, peaks = tuned(correction, poses, mean, settings)
    expand, sigma_nm = used.expand or EXPAND, used.sigma_nm or SIGMA_NM
    used, sectors = replace(used, expand=expand, sigma_nm=sigma_nm), _sectors(mean, settings)
    if peaks is None and settings.symmetry == 1 and not poses.any() and correction.hidden is None:
        lafm = paper.lafm(stack, expand=expand, sigma_nm=sigma_nm)
    else:
        peaks = correction.measured(_papers_peaks(stack, expand)) if peaks is None else peaks
        placed = peaks.on_reference(poses)
        if settings.symmetry > 1:
            mean = registered_mean(Stack(mean.heights.repeat(len(sectors), axis=0), mean.pixel_nm), sectors)
            placed = _copied(_pooled(placed, mean.pixel_nm / expand), sectors)
        lafm = lafm_from_peaks(placed, expanded(mean, expand), sigma_nm=sigma_nm)
    if used.shoulders and used.finder != "paper":
        notes += (_SHOULDERS,)
    if not lafm.heights.any():
        notes += ("No peak stands above zero and above the noise, so the map is empty.",)
    record = {**asdict(used), "frames": int(stack.usable.sum()), "notes": list(notes)}
    mean, lafm = (replace(stack.as_image(image.heights, image.pixel_nm), settings=record) for image in (mean, lafm))
    registration = {name: record[name] for name in REGISTRATION_SETTINGS}
    found = {"notes": notes, "tip": correction.tip and correction.tip.outcome, **stack.frame_counts}
    mean = replace(mean, recorded=made_from(given, MEAN, registration, **found))
    lafm = replace(
        lafm, recorded=made_from(given, LAFM, settings, used={name: record[name] for name in TUNED}, **found)
    )
    return Sharpened(mean, lafm, stack, poses, settings, notes, correction, used, sectors, peaks)


def redrawn(result: Sharpened, sigma_nm: float, expand: int) -> Stack:
    """The map of the same peaks at another width and enlargement, recorded as if all its settings had been given."""
    used, lafm = replace(result.used, sigma_nm=sigma_nm, expand=expand), result.lafm
    if used != result.used:
        placed = _copied(result.peaks.on_reference(result.poses), result.sectors)
        image = lafm_from_peaks(placed, expanded(result.mean, expand), sigma_nm=sigma_nm)
        lafm = replace(lafm, heights=image.heights, pixel_nm=image.pixel_nm)
    recorded = after(lafm.recorded, partial(_as_given, asdict(used)))
    return replace(lafm, settings={**lafm.settings, **asdict(used)}, recorded=recorded)


def _as_given(settings: dict[str, Any], history: History) -> History:
    return replace(history, settings=settings).with_outcome(used={name: settings[name] for name in TUNED})


def poses_of(stack: Stack, settings: SharpenSettings, progress: Progress = silent) -> Poses:
    """Each frame's pose. It depends only on the `REGISTRATION_SETTINGS`."""
    return plain_poses(stack if settings.aligned else corrected(screened(stack), settings).alike, settings, progress)


def plain_poses(stack: Stack, settings: SharpenSettings, progress: Progress = silent) -> Poses:
    """The same for frames that need no correction for the tip."""
    if settings.aligned or stack.usable.sum() == 1 == settings.symmetry:
        return Poses.identity(len(stack))
    if min(stack.heights.shape[1:]) < SMALLEST_SIDE:
        raise InputError(f"frames under {SMALLEST_SIDE} pixels a side are too small to register.")
    return register(stack, symmetry=settings.symmetry, seed=settings.seed, progress=progress)


def _papers_peaks(stack: Stack, expand: int) -> Peaks:
    return find_peaks(stack.without_left_out(), expand=expand).of_whole(stack.usable)


def mean_of(stack: Stack, poses: Poses) -> Stack:
    """The registered mean. Frames that need no moving are not interpolated."""
    return registered_mean(stack, poses) if poses.any() else stack.mean()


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


def _sectors(mean: Stack, settings: SharpenSettings) -> Poses:
    """The pose of each symmetry copy. Registration centres the axis; in an aligned stack it has to be found."""
    off_centre = settings.aligned and settings.symmetry > 1
    axis = plain_poses(mean, replace(settings, aligned=False)).shift_nm if off_centre else np.zeros((1, 2))
    angle_deg = Poses.rotations(settings.symmetry).angle_deg
    return Poses(angle_deg, axis - rotated(axis, angle_deg))


def in_each_sector(xy_nm: np.ndarray, sectors: Poses) -> Iterator[np.ndarray]:
    """The symmetry copies of points on the reference."""
    return (sectors.to_reference(xy_nm, np.array([sector])) for sector in range(len(sectors)))


def _copied(peaks: Peaks, sectors: Poses) -> Peaks:
    xy_nm = np.concatenate(list(in_each_sector(peaks.xy_nm, sectors)))
    return Peaks(np.tile(peaks.frame, len(sectors)), xy_nm, np.tile(peaks.height_nm, len(sectors)))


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
